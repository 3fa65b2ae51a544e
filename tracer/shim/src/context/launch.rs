//! Checking a kernel launch, and packing it up for the device.

use std::sync::{Arc, LazyLock};

use warpreel_formats::trace::{Dim3, StreamId};

use super::{Context, Function, State, Stream, Task};
use crate::error::{Error, Result, ensure, valid};
use crate::worker::{Environment, GridRequest, HostLaunch};
use crate::{code, device, process};

/// A kernel launch, as the program describes it.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    /// Dynamic shared memory per block.
    pub shared_bytes: u64,
    pub cooperative: bool,
    /// The arguments at their offsets. Missing bytes at the end are zero, and surplus ones are ignored.
    pub arguments: Vec<u8>,
}

impl State {
    /// Checks a launch, and lowers its kernel if this is the first.
    pub(super) fn prepare_launch(&mut self, launch: &Launch) -> Result {
        let function = self.functions.get_mut(launch.function)?;
        let info = function.kernel.info();
        ensure(device::accepts_shape(launch.grid, launch.block), Error::InvalidConfiguration)?;
        valid(launch.shared_bytes <= function.max_dynamic_shared_bytes.into())?;
        valid(info.bounds.max_threads.is_none_or(|most| launch.block.count() <= Dim3(most).count()))?;
        valid(info.bounds.required_threads.is_none_or(|required| launch.block.0 == required))?;
        if !function.lowered {
            code::lower(&function.kernel)?;
            function.lowered = true;
        }
        if launch.cooperative {
            let per_sm = function.code.occupancy(&function.kernel, launch.block.count(), launch.shared_bytes);
            let resident = u64::from(per_sm) * u64::from(process::settings().device.sm_count);
            if launch.grid.count() > resident {
                process::tell_once(format_args!(
                    "a cooperative grid of {} blocks is refused, since the configured GPU holds {resident} at once",
                    launch.grid.count()
                ));
                return Err(Error::CooperativeLaunchTooLarge);
            }
        }
        Ok(())
    }

    pub(super) fn launch_work(&mut self, launch: &Launch, stream: StreamId) -> Result<HostLaunch> {
        self.prepare_launch(launch)?;
        let function = self.functions.get(launch.function)?;
        let mut arguments = launch.arguments.clone();
        arguments.resize(function.kernel.info().parameter_bytes as usize, 0);
        let cache_config =
            if function.cache_config == 0 { self.options.cache_config } else { function.cache_config };
        let request = GridRequest {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes as u32,
            arguments,
            cooperative: launch.cooperative,
            stream,
            cache_preference: device::cache_preference(cache_config)?,
            ..GridRequest::default()
        };
        let environment = Environment {
            code: Arc::clone(&function.code),
            root: function.kernel.clone(),
            stream,
            textures: Arc::clone(&self.textures),
            limits: self.options.limits(),
            cache_config: self.options.cache_config,
            max_shared_bytes: self.options.largest_shared_request.max(device::DEFAULT_SHARED_BYTES),
        };
        Ok(HostLaunch { request, environment })
    }
}

impl Context {
    /// Queues a launch. Under `CUDA_LAUNCH_BLOCKING=1` it also waits for it, so that it returns its own fault.
    pub(crate) fn launch(&self, launch: Launch, stream: Stream) -> Result {
        static BLOCKING: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"));
        self.enqueue(Task::Launch(launch), stream)?;
        if *BLOCKING && self.capture_info(stream)?.is_none() {
            self.synchronize_stream(stream)
        } else {
            Ok(())
        }
    }
}
