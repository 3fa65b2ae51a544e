//! The way from device code to the CUDA runtime, for dynamic parallelism.

use super::Machine;
use crate::fault::{Fault, Trap};

/// Answers the `cuda*` and `__cuda*` functions that a kernel calls and no module defines.
///
/// A kernel with such calls runs its blocks in order on the thread that called
/// [`Grid::run`](crate::Grid::run), so they come in the same order every time. An answer may run other grids.
pub trait DeviceRuntime {
    /// Answers one thread's call. An error stops the kernel, and gets the place added to its message.
    fn call(&mut self, call: &mut DeviceCall<'_, '_>) -> Result<DeviceReply, Fault>;
}

/// One thread's call.
pub struct DeviceCall<'a, 'm> {
    /// The function's name.
    pub name: &'a str,
    /// The bytes of each argument.
    pub arguments: &'a [Vec<u8>],
    /// The block's number in its grid.
    pub block: u64,
    /// The warp's number in its block.
    pub warp: u32,
    /// The thread's lane in its warp.
    pub lane: u32,
    /// How many kernels the warp has launched so far.
    pub ordinal: u32,
    pub(crate) machine: &'a mut Machine<'m>,
}

impl DeviceCall<'_, '_> {
    /// Reads at a generic address, as the thread would.
    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        self.machine.read_unaligned(self.lane as usize, address, into).map_err(|trap| unplaced(*trap))
    }

    /// Adds to what the grid has printed, such as the output of children that ran during this call.
    pub fn print(&mut self, text: &[u8]) {
        self.machine.print(self.lane as usize, text.to_vec());
    }

    /// Writes at a generic address, as the thread would.
    pub fn write(&mut self, address: u64, from: &[u8]) -> Result<(), Fault> {
        self.machine.write_unaligned(self.lane as usize, address, from).map_err(|trap| unplaced(*trap))
    }
}

fn unplaced(trap: Trap) -> Fault {
    Fault::new(trap.kind, trap.what)
}

/// The answer to a [`DeviceCall`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceReply {
    /// What the function returns.
    pub value: u64,
    /// Whether it launched a kernel.
    pub launched: bool,
    /// Whether it waited for the kernels that the block has launched.
    pub waits: bool,
}
