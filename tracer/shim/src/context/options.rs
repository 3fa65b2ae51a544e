//! The settings that a program can change for the whole device.

use super::Context;
use crate::device::{self, Limits};
use crate::error::{Result, valid};

const MAX_STACK_BYTES: u64 = 512 << 10;
/// The last of the schedules for a waiting host thread, and the other flags that a device takes.
const SCHEDULE_MASK: u32 = 7;
const KNOWN_FLAGS: u32 = 0xff;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    flags: u32,
    /// The cache preference of kernels that have none of their own, by CUDA's number.
    pub cache_config: u32,
    limits: Limits,
}

impl Options {
    pub(crate) fn flags(&self) -> u32 {
        self.flags
    }

    pub(crate) fn set_flags(&mut self, flags: u32) -> Result {
        valid(flags & !KNOWN_FLAGS == 0 && (flags & SCHEDULE_MASK).count_ones() <= 1)
            .map(|()| self.flags = flags)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }
}

/// Reads or changes the device's settings.
pub(crate) fn access<T>(context: &Context, access: impl FnOnce(&mut Options) -> Result<T>) -> Result<T> {
    access(&mut context.state().options)
}

pub(crate) fn set_limit(context: &Context, id: u32, value: u64) -> Result {
    let fits = value <= device::design().memory_bytes;
    valid(match id {
        Limits::STACK_BYTES => value <= MAX_STACK_BYTES,
        Limits::HEAP_BYTES => fits && context.worker.set_heap_bytes(value),
        _ => fits,
    })?;
    context.state().options.limits.set(id, value)
}
