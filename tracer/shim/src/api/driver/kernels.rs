//! A kernel's attributes and occupancy, and every way to launch it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use warpreel_formats::trace::{Dim3, WARP_SIZE};

use super::{after_init, in_context};
use crate::api::abi::aliases;
use crate::api::abi::{In, Out, entry_points};
use crate::api::arguments;
use crate::api::runtime::kernels::{LaunchAttribute, cluster_occupancy, launch_with_attributes};
use crate::context::clusters::{self, Occupancy};
use crate::context::{Context, Function, Launch, Module, Stream, launch, modules, questions};
use crate::device::attributes::SM_COUNT;
use crate::device::capability;
use crate::error::{Error, Result, valid};
use crate::host::Pointer;
use crate::process::lock;

const LOADED: u32 = 1;

/// The launches that programs of CUDA 3 and earlier describe a step at a time.
static DRAFTS: Mutex<BTreeMap<Function, Launch>> = Mutex::new(BTreeMap::new());

/// The size of a launch, as the driver's structs hold it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

/// A `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Config {
    shape: Shape,
    stream: Stream,
    attributes: In<LaunchAttribute>,
    attribute_count: u32,
}

/// The program's way to tell the dynamic shared memory of a block of some size.
type SharedBytesOf = Option<extern "C" fn(u32) -> u64>;

impl Shape {
    pub(super) fn with(
        self,
        function: Function,
        pointers: In<Pointer>,
        extra: In<Pointer>,
    ) -> Result<Launch> {
        Ok(Launch {
            function,
            grid: Dim3(self.grid),
            block: Dim3(self.block),
            shared_bytes: self.shared_bytes.into(),
            arguments: arguments::gather(function, pointers, extra)?,
            ..Launch::default()
        })
    }
}

fn attribute(function: Function, id: u32) -> Result<u32> {
    let info = modules::function_info(Context::live()?, function)?;
    Ok(match id {
        0 => info.max_threads,
        1 => info.static_shared_bytes,
        2 => info.constant_bytes as u32,
        3 => info.local_bytes,
        4 => info.registers,
        5 => info.capability,
        6 => capability::current(),
        8 => info.max_dynamic_shared_bytes,
        9 => info.carveout as u32,
        clusters::MUST_BE_SET..=clusters::POLICY => info.clusters.get(id),
        7 | 16 | 17 => 0, // The cache mode, and features of later GPUs.
        _ => return Err(Error::InvalidValue),
    })
}

fn fit_clusters(function: Function, config: In<Config>) -> Result<Occupancy> {
    let Config { shape: Shape { grid, block, shared_bytes }, attributes, attribute_count, .. } =
        config.get()?;
    let (grid, block, shared_bytes) = (Dim3(grid), Dim3(block), shared_bytes.into());
    let launch = Launch { function, grid, block, shared_bytes, ..Launch::default() };
    cluster_occupancy(launch, &attributes.to_vec(attribute_count as usize)?)
}

/// The size of block that puts most threads on an SM, and how many such blocks the device holds.
fn best_block(function: Function, shared_bytes: impl Fn(u32) -> u64, limit: u32) -> Result<(u32, u32)> {
    let context = Context::live()?;
    let largest =
        modules::function_info(context, function)?.max_threads.min(if limit == 0 { u32::MAX } else { limit });
    let mut best = (0, 0);
    for warps in (1..=largest.div_ceil(WARP_SIZE as u32)).rev() {
        let threads = largest.min(warps * WARP_SIZE as u32);
        let blocks = modules::occupancy(context, function, threads, shared_bytes(threads))?;
        if threads * blocks > best.0 * best.1 {
            best = (threads, blocks);
        }
    }
    Ok((best.0, best.1 * questions::attribute(context, SM_COUNT)?))
}

fn draft<T>(function: Function, access: impl FnOnce(&mut Launch) -> T) -> Result<T> {
    modules::parameters(Context::live()?, function)?;
    let blank = Launch { function, ..Launch::default() };
    Ok(access(lock(&DRAFTS).entry(function).or_insert(blank)))
}

fn set_argument(function: Function, offset: u32, value: &[u8]) -> Result {
    draft(function, |launch| arguments::place(&mut launch.arguments, offset.into(), value))?
}

fn launch_draft(function: Function, width: u32, height: u32, stream: Stream) -> Result {
    let launch = draft(function, |launch| Launch { grid: Dim3([width, height, 1]), ..launch.clone() })?;
    launch::enqueue(Context::live()?, launch, stream)
}

entry_points! { via after_init;
    fn cuFuncGetAttribute(value: Out<u32>, id: u32, function: Function) { value.set(attribute(function, id)?) }
    fn cuFuncSetAttribute(function: Function, id: u32, value: i32) { modules::set_function_attribute(Context::live()?, function, id, value) }
    fn cuKernelSetAttribute(id: u32, value: i32, kernel: Function) { modules::set_function_attribute(Context::live()?, kernel, id, value) }
    fn cuFuncSetCacheConfig(function: Function, config: u32) { modules::set_cache_config(Context::live()?, function, config) }
    fn cuFuncSetSharedMemConfig(function: Function, config: u32) { modules::parameters(Context::live()?, function).and(valid(config <= 2)) }
    fn cuFuncGetName(name: Out<u64>, function: Function) { name.set(modules::lend_function_name(Context::live()?, function)?) }
    fn cuFuncGetModule(module: Out<Module>, function: Function) { module.set(modules::function_info(Context::live()?, function)?.module) }
    fn cuFuncLoad(function: Function) { modules::parameters(Context::live()?, function).map(drop) }
    fn cuFuncIsLoaded(state: Out<u32>, function: Function) { modules::parameters(Context::live()?, function).and_then(|_| state.set(LOADED)) }

    fn cuKernelGetFunction(function: Out<Function>, kernel: Function) {
        modules::parameters(Context::live()?, kernel).and_then(|_| function.set(kernel))
    }

    fn cuFuncGetParamCount(function: Function, count: Out<usize>) { count.set(modules::parameters(Context::live()?, function)?.len()) }

    fn cuFuncGetParamInfo(function: Function, index: usize, offset: Out<u64>, bytes: Out<u64>) {
        let parameters = modules::parameters(Context::live()?, function)?;
        let parameter = parameters.get(index).ok_or(Error::InvalidValue)?;
        bytes.offer(parameter.len() as u64);
        offset.set(parameter.start.into())
    }
}

entry_points! { via in_context;
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out<u32>, function: Function, threads: u32, shared_bytes: u64) {
        blocks.set(modules::occupancy(Context::live()?, function, threads, shared_bytes)?)
    }

    fn cuOccupancyMaxActiveClusters(clusters: Out<u32>, function: Function, config: In<Config>) {
        clusters.set(fit_clusters(function, config)?.clusters)
    }

    fn cuOccupancyMaxPotentialClusterSize(blocks: Out<u32>, function: Function, config: In<Config>) {
        blocks.set(fit_clusters(function, config)?.largest)
    }

    fn cuOccupancyAvailableDynamicSMemPerBlock(bytes: Out<u64>, function: Function, blocks: u32, threads: u32) {
        bytes.set(modules::available_shared_bytes(Context::live()?, function, blocks, threads)?)
    }

    fn cuOccupancyMaxPotentialBlockSize(
        blocks: Out<u32>, threads: Out<u32>, function: Function, varying: SharedBytesOf, fixed: u64, limit: u32,
    ) {
        let best = best_block(function, |threads| varying.map_or(fixed, |bytes_of| bytes_of(threads)), limit)?;
        threads.set(best.0).and(blocks.set(best.1))
    }

    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        function: Function, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared_bytes: u32,
        stream: Stream, pointers: In<Pointer>, extra: In<Pointer>,
    ) {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
        launch::enqueue(Context::live()?, shape.with(function, pointers, extra)?, stream)
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: Function, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32, shared_bytes: u32,
        stream: Stream, pointers: In<Pointer>,
    ) {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
        launch::enqueue(Context::live()?, Launch { cooperative: true, ..shape.with(function, pointers, In::NULL)? }, stream)
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(config: In<Config>, function: Function, pointers: In<Pointer>, extra: In<Pointer>) {
        let Config { shape, stream, attributes, attribute_count } = config.get()?;
        launch_with_attributes(shape.with(function, pointers, extra)?, stream, &attributes.to_vec(attribute_count as usize)?)
    }

    fn cuFuncSetBlockShape(function: Function, x: u32, y: u32, z: u32) { draft(function, |it| it.block = Dim3([x, y, z])) }
    fn cuFuncSetSharedSize(function: Function, bytes: u32) { draft(function, |it| it.shared_bytes = bytes.into()) }
    fn cuParamSetSize(function: Function, bytes: u32) { set_argument(function, bytes, &[]) }
    fn cuParamSeti(function: Function, offset: u32, value: u32) { set_argument(function, offset, &value.to_le_bytes()) }
    fn cuParamSetf(function: Function, offset: u32, value: f32) { set_argument(function, offset, &value.to_le_bytes()) }

    fn cuParamSetv(function: Function, offset: u32, value: Pointer, bytes: u32) {
        valid(!value.is_null())?;
        value.with_bytes(bytes.into(), |value| set_argument(function, offset, value))
    }

    fn cuLaunch(function: Function) { launch_draft(function, 1, 1, Stream::DEFAULT) }
    fn cuLaunchGrid(function: Function, width: u32, height: u32) { launch_draft(function, width, height, Stream::DEFAULT) }
    fn cuLaunchGridAsync(function: Function, width: u32, height: u32, stream: Stream) { launch_draft(function, width, height, stream) }
}

// These add only a last argument that changes nothing here: the device, or a flag about caching.
aliases! {
    cuKernelGetAttribute = cuFuncGetAttribute;
    cuKernelGetLibrary = cuFuncGetModule;
    cuKernelGetName = cuFuncGetName;
    cuKernelGetParamCount = cuFuncGetParamCount;
    cuKernelGetParamInfo = cuFuncGetParamInfo;
    cuKernelSetCacheConfig = cuFuncSetCacheConfig;
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cuOccupancyMaxActiveBlocksPerMultiprocessor;
    cuOccupancyMaxPotentialBlockSizeWithFlags = cuOccupancyMaxPotentialBlockSize;
}
