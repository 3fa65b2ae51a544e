//! Calls and returns.
//!
//! Every function uses the same registers, so a call saves the caller's live ones. Arguments and results
//! are copied between the two frames, which follow each other in each thread's local memory.

use smallvec::SmallVec;
use warpreel_formats::trace::{LaneMask, WARP_SIZE, lanes};

use super::Machine;
use super::code::{Call, CallTarget, Control, NO_JOIN, Passed, Routine};
use super::paths::{Path, State};
use super::registers::{Row, Values, Width, each_lane, lanes_where};
use crate::fault::{Executed, FaultKind, Trap};
use crate::ir::Callee;
use crate::memory::WINDOW_BYTES;

/// A value on its way between frames: a row for each of its words.
pub(super) type Words = SmallVec<[Row; 2]>;

/// The stack that a thread gets at least, in bytes of frames and again in saved registers. PTX frames are
/// larger than the machine code's that a program's own limit is meant for.
const MIN_STACK_BYTES: u64 = 64 << 10;

impl Machine<'_> {
    /// Calls a function for the executing lanes. The top path waits after the call.
    pub(super) fn call(&mut self, call: &Call) -> Executed {
        let (code, executed) = (self.code(), self.executed);
        self.park(self.pc + 1);
        let pointers = match &call.target {
            CallTarget::Direct(callee) => return self.enter(call, callee, self.warp.paths.all().len() - 1),
            CallTarget::Pointer(pointer) => self.get(*pointer),
        };
        let (caller, mut remaining) = (self.warp.paths.all().len() - 1, executed);
        while remaining != 0 {
            // The lowest lane's function goes on the stack last, and so runs first.
            let lane = remaining.ilog2() as usize;
            self.executed = remaining & lanes_where(|other| pointers[other] == pointers[lane]);
            remaining &= !self.executed;
            let Some(callee) = code.pointers.get(&pointers[lane]) else {
                let what = format!("it calls {:#x}, which is no function of this program", pointers[lane]);
                return Err(Trap::new(FaultKind::IllegalAddress, lane, what));
            };
            self.enter(call, callee, caller)?;
        }
        Ok(())
    }

    /// Starts `callee` for the executing lanes of the path at position `caller`.
    fn enter(&mut self, call: &Call, callee: &Callee, caller: usize) -> Executed {
        let arguments = self.collect(&call.arguments)?;
        let routine = match callee {
            Callee::Routine(routine) => &self.code().routines[*routine as usize],
            Callee::Builtin(builtin) => return self.call_builtin(builtin, call, &arguments),
            Callee::Refused(why) => {
                return Err(Trap::new(FaultKind::Unsupported, self.first_lane(), why.clone()));
            }
        };
        let first_saved = self.warp.paths.mark_calling(caller).saved as usize;
        let saved = first_saved + call.preserved.len();
        if saved as u64 * 4 > self.stack_limit() {
            return Err(self.stack_overflow(self.first_lane()));
        }
        if self.warp.saved.len() < saved {
            self.warp.saved.resize(saved, [0; WARP_SIZE]);
        }
        for (row, &slot) in self.warp.saved[first_saved..].iter_mut().zip(&call.preserved) {
            let values = self.registers.get(slot);
            lanes(self.executed).for_each(|lane| row[lane] = values[lane]);
        }
        let top = self.get(self.code().file.stack_pointer());
        self.start_routine(
            routine,
            &each_lane(|lane| top[lane].next_multiple_of(routine.frame_align.into())),
        )?;
        self.deliver(&routine.parameters, &arguments)?;
        let (pc, lanes) = (routine.entry, self.executed);
        self.warp.paths.push(Path { pc, lanes, join: NO_JOIN, saved: saved as u32, state: State::Ready });
        Ok(())
    }

    /// Gives a new warp the kernel's frame and clean registers.
    #[inline]
    pub(super) fn start_kernel(&mut self) {
        let (kernel, file) = (&self.code().routines[0], &self.code().file);
        self.warp.local_extent = kernel.frame_bytes;
        self.registers.fill(file.frame_pointer(), 0);
        self.registers.fill(file.stack_pointer(), kernel.frame_bytes);
        kernel.uninitialized.iter().for_each(|&slot| self.registers.fill(slot, 0));
    }

    /// Gives the executing lanes a frame and clean registers.
    fn start_routine(&mut self, routine: &Routine, frames: &Values) -> Executed {
        self.grow_stack(&each_lane(|lane| frames[lane] + u64::from(routine.frame_bytes)))?;
        self.set(self.code().file.frame_pointer(), frames);
        routine.uninitialized.iter().for_each(|&slot| self.set(slot, &[0; WARP_SIZE]));
        Ok(())
    }

    /// Returns from a routine, for the executing lanes.
    pub(super) fn leave_function(&mut self, routine: u32) -> Executed {
        let code = self.code();
        let results = self.collect(&code.routines[routine as usize].results)?;
        for caller in self.warp.paths.unwind(self.executed) {
            let Some(Control::Call(call)) =
                code.steps.get(caller.pc.wrapping_sub(1) as usize).map(|step| &step.control)
            else {
                continue;
            };
            self.executed = caller.lanes;
            let saved = self.warp.saved.iter().skip(caller.saved as usize);
            saved.zip(&call.preserved).for_each(|(row, &slot)| self.registers.set(slot, caller.lanes, row));
            self.deliver(&call.results, &results)?;
        }
        Ok(())
    }

    /// Moves the executing lanes' stack pointers.
    pub fn grow_stack(&mut self, tops: &Values) -> Executed {
        let limit = (u64::from(self.code().routines[0].frame_bytes) + self.stack_limit()).min(WINDOW_BYTES);
        for lane in self.lanes() {
            if tops[lane] > limit {
                return Err(self.stack_overflow(lane));
            }
            self.warp.local_extent = self.warp.local_extent.max(tops[lane].next_multiple_of(4) as u32);
        }
        self.set(self.code().file.stack_pointer(), tops);
        Ok(())
    }

    fn stack_limit(&self) -> u64 {
        /// The most that hardware gives a thread.
        const MOST: u64 = 512 << 10;
        MIN_STACK_BYTES.max(4 * self.launch.spec.stack_bytes.min(MOST))
    }

    fn stack_overflow(&self, lane: usize) -> Box<Trap> {
        let what =
            format!("the thread's stack of {} bytes is full; raise cudaLimitStackSize", self.stack_limit());
        Trap::new(FaultKind::IllegalAddress, lane, what)
    }

    /// Reads values from the current frame and registers.
    fn collect(&mut self, values: &[Passed]) -> Executed<SmallVec<[Words; 4]>> {
        let mut collected = SmallVec::new();
        for value in values {
            let mut words = Words::new();
            match *value {
                Passed::InRegister(register) => {
                    for part in register.parts() {
                        let values = self.get(part);
                        let shifts =
                            [0, 32].into_iter().take(if part.width() == Width::Wide { 2 } else { 1 });
                        words.extend(
                            shifts.map(|shift| Row(each_lane(|lane| (values[lane] >> shift) as u32))),
                        );
                    }
                }
                Passed::InFrame { offset, bytes } => {
                    words.resize(bytes.div_ceil(4) as usize, Row::default());
                    self.in_frame(offset, words.len(), |lane, word, cell| words[word].0[lane] = *cell)?;
                }
            }
            collected.push(words);
        }
        Ok(collected)
    }

    /// Writes values to the current frame and registers. What is missing, as with a wrong prototype, is zero.
    pub(super) fn deliver(&mut self, places: &[Passed], values: &[Words]) -> Executed {
        for (place, words) in places.iter().zip(values) {
            let word = |word: usize, lane: usize| words.get(word).map_or(0, |row| row.0[lane]);
            match *place {
                Passed::InRegister(register) => {
                    for (index, part) in register.parts().enumerate() {
                        let both = |lane| {
                            u64::from(word(2 * index, lane)) | u64::from(word(2 * index + 1, lane)) << 32
                        };
                        self.set(part, &each_lane(both));
                    }
                }
                Passed::InFrame { offset, bytes } => {
                    self.in_frame(offset, bytes.div_ceil(4) as usize, |lane, index, cell| {
                        *cell = word(index, lane)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Visits each executing lane's words of a variable in its frame.
    fn in_frame(
        &mut self,
        offset: u32,
        words: usize,
        mut visit: impl FnMut(usize, usize, &mut u32),
    ) -> Executed {
        let (frame_pointer, executed): (_, LaneMask) = (self.code().file.frame_pointer(), self.executed);
        for lane in lanes(executed) {
            let first = (self.registers.word(frame_pointer, lane) as usize + offset as usize) / 4;
            if !self.warp.reach_local(4 * (first + words) as u64) {
                return Err(Trap::new(
                    FaultKind::IllegalAddress,
                    lane,
                    "a call's frame is outside the thread's stack",
                ));
            }
            let cells = self.warp.local[first..first + words].iter_mut();
            cells.enumerate().for_each(|(word, row)| visit(lane, word, &mut row.0[lane]));
        }
        Ok(())
    }
}
