//! Execution contexts, from CUDA 13.1 on. The only one is the whole device's.

use super::{call, context, only_device};
use crate::api::abi::{Out, entry_points};
use crate::context::{Context, Event, Stream, events, streams};
use crate::error::{Error, Result, valid};

const WHOLE_DEVICE: u64 = 0x3ffe_0000_0000;

fn named(handle: u64) -> Result<&'static Context> {
    valid(handle == WHOLE_DEVICE).and_then(|()| context())
}

entry_points! { via call;
    fn cudaDeviceGetExecutionCtx(out: Out<u64>, device: i32) { only_device(device).and_then(|()| out.set(WHOLE_DEVICE)) }
    fn cudaExecutionCtxGetDevice(out: Out<i32>, handle: u64) { named(handle).and_then(|_| out.set(0)) }
    fn cudaExecutionCtxGetId(handle: u64, out: Out<u64>) { named(handle).and_then(|_| out.set(1)) }
    fn cudaExecutionCtxSynchronize(handle: u64) { named(handle)?.synchronize() }
    fn cudaExecutionCtxStreamCreate(out: Out<Stream>, handle: u64, flags: u32, priority: i32) {
        out.required()?.set(streams::create(named(handle)?, flags, priority)?)
    }
    fn cudaExecutionCtxRecordEvent(handle: u64, event: Event) { events::record_everything(named(handle)?, event) }
    fn cudaExecutionCtxWaitEvent(handle: u64, event: Event) { events::await_everywhere(named(handle)?, event) }
    // Only one that the program has made can be destroyed.
    fn cudaExecutionCtxDestroy(_handle: u64) { Err(Error::InvalidValue) }
}
