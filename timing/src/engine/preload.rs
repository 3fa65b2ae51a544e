//! Bringing the L2 to a state in no time: that which a copy leaves, or a launch that is not simulated.

use std::collections::VecDeque;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use warpreel_formats::trace::{Kernel, OpClass, Space, Step, TraceError, WarpCursor, lanes};

use super::Inputs;
use super::machine::Machine;
use super::memory_side::Requests;
use super::plan::Job;
use crate::SEGMENT_BYTES;
use crate::host::lock;
use crate::memory::{Deposit, Partition};

/// The whole L2, held while data is put in it.
pub(super) struct Preloader<'a> {
    requests: MutexGuard<'a, Requests>,
    partitions: Vec<MutexGuard<'a, Partition>>,
    slices_per_channel: usize,
}

impl<'a> Preloader<'a> {
    pub(super) fn new(machine: &'a Machine) -> Self {
        let partitions = machine.partitions.iter().map(|partition| lock(partition)).collect();
        Self { requests: lock(&machine.requests), partitions, slices_per_channel: machine.slices_per_channel }
    }

    /// `bytes` has a bit for each byte of the segment that was touched.
    pub(super) fn put(&mut self, segment: u64, bytes: u128, deposit: Deposit) {
        let slice = self.requests.decoder.slice(segment);
        let (channel, slice) = (slice / self.slices_per_channel, slice % self.slices_per_channel);
        self.partitions[channel].preload(slice, segment, bytes, deposit);
    }

    /// Makes a launch's accesses to global and constant memory. As many warps as the machine holds take
    /// turns, an access each, so that the same data comes last as when they run.
    pub(super) fn run(&mut self, job: &Job, inputs: Inputs, sms: usize) -> Result<(), TraceError> {
        let (reader, launch) = (inputs.trace.launch_reader(&job.traced)?, &job.traced.launch);
        let kernel = inputs.trace.kernel(launch.kernel);
        let (block_warps, mut blocks) = (launch.warps_per_block() as usize, 0..job.blocks());
        let room = (sms * job.occupancy.blocks as usize).max(1) * block_warps;
        let (mut warps, mut ended) = (VecDeque::new(), Vec::<Box<WarpCursor>>::new());
        while !inputs.options.interrupt.load(Relaxed) {
            while warps.len() + block_warps <= room
                && let Some(number) = blocks.next()
            {
                let block = reader.block(number)?;
                for warp in 0..block.warps() {
                    let mut cursor = ended.pop().unwrap_or_default();
                    block.open_warp(warp, &mut cursor);
                    warps.push_back(cursor);
                }
            }
            let Some(mut cursor) = warps.pop_front() else { break };
            if self.take_turn(&mut cursor, kernel)? { warps.push_back(cursor) } else { ended.push(cursor) }
        }
        Ok(())
    }

    /// Goes on to a warp's next access, and makes it. Returns whether there was one.
    fn take_turn(&mut self, cursor: &mut WarpCursor, kernel: &Kernel) -> Result<bool, TraceError> {
        while let Some(step) = cursor.next()? {
            if self.access(&step, kernel) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the step reaches the L2.
    fn access(&mut self, step: &Step, kernel: &Kernel) -> bool {
        let instruction = &kernel.instructions[step.instruction as usize];
        let Some(memory) = instruction.memory else { return false };
        let deposits: &[Deposit] = match instruction.class {
            OpClass::Store => &[Deposit::Written],
            OpClass::Atomic | OpClass::Reduction => &[Deposit::Read, Deposit::Written],
            _ => &[Deposit::Read],
        };
        let lane_bytes = u128::MAX >> (128 - memory.lane_bytes().clamp(1, 128));
        let mut segments = Vec::<(u64, u128)>::new();
        for (space, mask, addresses) in step.detail.accesses(step.executed) {
            for lane in lanes(if matches!(space, Space::Global | Space::Constant) { mask } else { 0 }) {
                let (address, offset) = (addresses.lane(lane), addresses.lane(lane) % SEGMENT_BYTES);
                match segments.last_mut() {
                    Some((segment, bytes)) if *segment == address - offset => *bytes |= lane_bytes << offset,
                    _ => segments.push((address - offset, lane_bytes << offset)),
                }
            }
        }
        for &(segment, bytes) in &segments {
            if !self.requests.link.memory.may_hold(segment) || self.requests.link.touch(segment) {
                deposits.iter().for_each(|&deposit| self.put(segment, bytes, deposit));
            }
        }
        !segments.is_empty()
    }
}
