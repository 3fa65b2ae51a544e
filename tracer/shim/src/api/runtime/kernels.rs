//! Launching kernels, and asking about them.

use std::cell::RefCell;

use super::{call, context, only_device, registry, version};
use crate::api::abi::{CDim3, In, Out, entry_points};
use crate::context::clusters::{self, ClusterAttributes, Occupancy};
use crate::context::{Event, Function, Launch, Stream, events, launch, modules};
use crate::device;
use crate::error::{Error, Result, valid};
use crate::host::Pointer;

/// The launch attributes that name an event to record, by CUDA's numbers.
const PROGRAMMATIC_EVENT: u32 = 7;
const COMPLETION_EVENT: u32 = 12;

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Configuration {
    pub grid: CDim3,
    pub block: CDim3,
    pub shared_bytes: u64,
    pub stream: Stream,
}

/// `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ExtendedConfiguration {
    basic: Configuration,
    attributes: In<LaunchAttribute>,
    attribute_count: u32,
}

/// `cudaLaunchParams`: one device's part of a launch over several.
#[derive(Clone, Copy)]
#[repr(C)]
struct DeviceLaunch {
    function: Pointer,
    grid: CDim3,
    block: CDim3,
    arguments: In<Pointer>,
    shared_bytes: u64,
    stream: Stream,
}

/// `cudaLaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct LaunchAttribute {
    id: u32,
    value: [u64; 8],
}

/// The start of `cudaFuncAttributes`, which all versions share.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct FunctionAttributes {
    static_shared_bytes: u64,
    constant_bytes: u64,
    local_bytes: u64,
    max_threads: u32,
    registers: u32,
    ptx_version: u32,
    binary_version: u32,
    caches_globals_in_l1: u32,
    max_dynamic_shared_bytes: u32,
    carveout: i32,
}

thread_local! {
    /// A stack, because an argument of one launch may be an expression that launches.
    static CONFIGURATIONS: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
}

/// A launch of the kernel that a host function stands for.
pub(super) fn describe(
    function: Pointer,
    configuration: Configuration,
    arguments: In<Pointer>,
    extra: In<Pointer>,
) -> Result<Launch> {
    let (function, Configuration { grid, block, shared_bytes, .. }) =
        (registry::function(function)?, configuration);
    crate::api::legacy::apply_texture_modes()?;
    let arguments = crate::api::arguments::gather(function, arguments, extra)?;
    Ok(Launch {
        function,
        grid: grid.into(),
        block: block.into(),
        shared_bytes,
        arguments,
        ..Launch::default()
    })
}

fn start(
    function: Pointer,
    configuration: Configuration,
    arguments: In<Pointer>,
    cooperative: bool,
) -> Result {
    launch::enqueue(
        context()?,
        Launch { cooperative, ..describe(function, configuration, arguments, In::NULL)? },
        configuration.stream,
    )
}

/// Launches with the attributes that the runtime and the driver share.
pub(crate) fn launch_with_attributes(
    mut launch: Launch,
    stream: Stream,
    attributes: &[LaunchAttribute],
) -> Result {
    let mut to_record = Vec::new();
    for &LaunchAttribute { id, value } in attributes {
        launch.set_attribute(id, value)?;
        to_record.extend(matches!(id, PROGRAMMATIC_EVENT | COMPLETION_EVENT).then_some(Event(value[0])));
    }
    launch::enqueue(context()?, launch, stream)?;
    to_record.into_iter().try_for_each(|event| events::record(context()?, event, stream, 0))
}

/// How the clusters of a launch with these attributes fit the device.
pub(crate) fn cluster_occupancy(mut launch: Launch, attributes: &[LaunchAttribute]) -> Result<Occupancy> {
    attributes.iter().try_for_each(|attribute| launch.set_attribute(attribute.id, attribute.value))?;
    clusters::occupancy(context()?, &launch)
}

fn fit_clusters(function: Pointer, configuration: In<ExtendedConfiguration>) -> Result<Occupancy> {
    let ExtendedConfiguration { basic, attributes, attribute_count } = configuration.get()?;
    let (function, Configuration { grid, block, shared_bytes, .. }) = (registry::function(function)?, basic);
    let launch =
        Launch { function, grid: grid.into(), block: block.into(), shared_bytes, ..Launch::default() };
    cluster_occupancy(launch, &attributes.to_vec(attribute_count as usize)?)
}

fn occupancy(out: Out<u32>, function: Pointer, threads: u32, shared_bytes: u64) -> Result {
    out.set(modules::occupancy(context()?, registry::function(function)?, threads, shared_bytes)?)
}

entry_points! { via call;
    fn __cudaPushCallConfiguration(grid: CDim3, block: CDim3, shared_bytes: u64, stream: Stream) {
        CONFIGURATIONS.with_borrow_mut(|stack| stack.push(Configuration { grid, block, shared_bytes, stream }));
        Ok(())
    }
    fn __cudaPopCallConfiguration(grid: Out<CDim3>, block: Out<CDim3>, shared_bytes: Out<u64>, stream: Out<Stream>) {
        let top = CONFIGURATIONS.with_borrow_mut(Vec::pop).ok_or(Error::MissingConfiguration)?;
        grid.set(top.grid).and(block.set(top.block)).and(shared_bytes.set(top.shared_bytes)).and(stream.set(top.stream))
    }

    fn cudaLaunchKernel | cudaLaunchKernel_ptsz(function: Pointer, grid: CDim3, block: CDim3, arguments: In<Pointer>, shared_bytes: u64, stream: Stream) {
        start(function, Configuration { grid, block, shared_bytes, stream }, arguments, false)
    }
    // The program keeps this handle across resets, so it is just the host function.
    fn __cudaGetKernel(out: Out<Pointer>, function: Pointer) { out.set(function) }
    fn __cudaLaunchKernel | __cudaLaunchKernel_ptsz(function: Pointer, grid: CDim3, block: CDim3, arguments: In<Pointer>, shared_bytes: u64, stream: Stream) {
        start(function, Configuration { grid, block, shared_bytes, stream }, arguments, false)
    }
    fn cudaLaunchCooperativeKernel | cudaLaunchCooperativeKernel_ptsz(
        function: Pointer, grid: CDim3, block: CDim3, arguments: In<Pointer>, shared_bytes: u64, stream: Stream,
    ) {
        start(function, Configuration { grid, block, shared_bytes, stream }, arguments, true)
    }
    fn cudaLaunchCooperativeKernelMultiDevice(launches: In<DeviceLaunch>, devices: u32, _flags: u32) {
        valid(devices == 1)?;
        let DeviceLaunch { function, grid, block, arguments, shared_bytes, stream } = launches.get()?;
        start(function, Configuration { grid, block, shared_bytes, stream }, arguments, true)
    }
    fn cudaLaunchKernelExC | cudaLaunchKernelExC_ptsz(configuration: In<ExtendedConfiguration>, function: Pointer, arguments: In<Pointer>) {
        let ExtendedConfiguration { basic, attributes, attribute_count } = configuration.get()?;
        launch_with_attributes(describe(function, basic, arguments, In::NULL)?, basic.stream, &attributes.to_vec(attribute_count as usize)?)
    }

    fn cudaGetKernel(out: Out<Function>, function: Pointer) { out.set(registry::function(function)?) }
    fn cudaGetFuncBySymbol(out: Out<Function>, function: Pointer) { out.set(registry::function(function)?) }
    fn cudaFuncGetName(out: Out<u64>, function: Pointer) { out.set(modules::lend_function_name(context()?, registry::function(function)?)?) }
    fn cudaFuncGetParamInfo(function: Pointer, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        let parameters = modules::parameters(context()?, registry::function(function)?)?;
        let parameter = parameters.get(index).ok_or(Error::InvalidValue)?;
        bytes.offer(parameter.len());
        offset.set(parameter.start as usize)
    }
    fn cudaFuncGetParamCount(function: Pointer, out: Out<usize>) { out.set(modules::parameters(context()?, registry::function(function)?)?.len()) }
    fn cudaFuncGetAttributes(out: Out<FunctionAttributes>, function: Pointer) {
        let info = modules::function_info(context()?, registry::function(function)?)?;
        if version::linked() >= 12_000 {
            // The fields about clusters follow, and then reserved ones.
            out.cast().set([0u8; 144])?;
            out.offset(1).cast::<ClusterAttributes>().set(info.clusters)?;
        }
        out.set(FunctionAttributes {
            static_shared_bytes: info.static_shared_bytes.into(),
            constant_bytes: info.constant_bytes,
            local_bytes: info.local_bytes.into(),
            max_threads: info.max_threads,
            registers: info.registers,
            ptx_version: info.capability,
            binary_version: info.capability.max(device::capability::current()),
            caches_globals_in_l1: 0,
            max_dynamic_shared_bytes: info.max_dynamic_shared_bytes,
            carveout: info.carveout,
        })
    }
    fn cudaFuncSetAttribute(function: Pointer, id: u32, value: i32) { modules::set_function_attribute(context()?, registry::function(function)?, id, value) }
    fn cudaKernelSetAttributeForDevice(function: Pointer, id: u32, value: i32, device: i32) {
        only_device(device).and_then(|()| modules::set_function_attribute(context()?, registry::function(function)?, id, value))
    }
    fn cudaFuncSetCacheConfig(function: Pointer, config: u32) { modules::set_cache_config(context()?, registry::function(function)?, config) }
    fn cudaFuncSetSharedMemConfig(function: Pointer, config: u32) { registry::function(function).and(valid(config <= 2)) }

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(out: Out<u32>, function: Pointer, threads: u32, shared_bytes: u64) {
        occupancy(out, function, threads, shared_bytes)
    }
    fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out: Out<u32>, function: Pointer, threads: u32, shared_bytes: u64, flags: u32) {
        valid(flags <= 1).and_then(|()| occupancy(out, function, threads, shared_bytes))
    }
    fn cudaOccupancyMaxActiveClusters(out: Out<u32>, function: Pointer, configuration: In<ExtendedConfiguration>) {
        out.set(fit_clusters(function, configuration)?.clusters)
    }
    fn cudaOccupancyMaxPotentialClusterSize(out: Out<u32>, function: Pointer, configuration: In<ExtendedConfiguration>) {
        out.set(fit_clusters(function, configuration)?.largest)
    }
    fn cudaOccupancyAvailableDynamicSMemPerBlock(out: Out<u64>, function: Pointer, blocks: u32, threads: u32) {
        out.set(modules::available_shared_bytes(context()?, registry::function(function)?, blocks, threads)?)
    }
}
