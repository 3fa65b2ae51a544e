//! An access whose bytes go to or come from a buffer, with each lane's piece after that of the lane before.

use warpreel_formats::trace::{Space, WARP_SIZE};

use super::lanes::Vectors;
use super::plan::{Plan, Planner, Spread, planner};
use super::registers::ALL_LANES;
use super::{Access, Machine};
use crate::fault::Executed;
use crate::memory::space_of;

pub(crate) struct Pieces {
    access: Access,
    planner: Planner,
}

impl Pieces {
    pub fn new(vectors: Vectors, access: Access) -> Self {
        Self { access, planner: planner(vectors, &access) }
    }

    /// Reads the pieces of the executing lanes below `lanes`. Every executing lane's address is traced.
    #[inline(always)]
    pub fn read(&self, machine: &mut Machine, into: &mut [u8], lanes: usize) -> Executed {
        let (Access { space, bytes, .. }, into) =
            (self.access, &mut into[..lanes * self.access.bytes as usize]);
        let Some(first) = self.first_place(machine) else {
            return self.by_lane(machine, lanes, |machine, lane, address| {
                machine.read(space, lane, address, &mut into[lane * bytes as usize..][..bytes as usize])
            });
        };
        let mut copy = |bytes: usize| {
            for (piece, &offset) in into.chunks_exact_mut(bytes).zip(&machine.offsets) {
                // SAFETY: the plan has checked every lane's range.
                unsafe { first.offset(offset as isize).copy_to_nonoverlapping(piece.as_mut_ptr(), bytes) };
            }
        };
        // A constant size makes each copy one instruction.
        if bytes == 16 {
            copy(16)
        } else {
            copy(bytes as usize)
        }
        Ok(())
    }

    /// Like [`Self::read`].
    pub fn write(&self, machine: &mut Machine, from: &[u8], lanes: usize) -> Executed {
        let (space, bytes) = (self.access.space, self.access.bytes as usize);
        machine.warp.spin.progress();
        let Some(first) = self.first_place(machine) else {
            return self.by_lane(machine, lanes, |machine, lane, address| {
                machine.write(space, lane, address, &from[lane * bytes..][..bytes])
            });
        };
        for (piece, &offset) in from.chunks_exact(bytes).zip(&machine.offsets).take(lanes) {
            // SAFETY: as for reads.
            unsafe { first.offset(offset as isize).copy_from_nonoverlapping(piece.as_ptr(), bytes) };
        }
        Ok(())
    }

    /// Where lane 0's piece is, if a whole warp's are checked and traced at once.
    #[inline(always)]
    fn first_place(&self, machine: &mut Machine) -> Option<*mut u8> {
        let access = &self.access;
        let space = access.space.unwrap_or_else(|| space_of(machine.addresses(access.pointer)[0]));
        let plan = match space {
            // SAFETY: the planner is for this access.
            Space::Global | Space::Shared if machine.executed == ALL_LANES => unsafe {
                (self.planner)(machine, access)
            },
            _ => Plan::ByLane,
        };
        match plan.spread(machine, access)? {
            Spread::Host(first) => Some(first),
            Spread::Local(_) => None,
        }
    }

    #[inline(never)]
    fn by_lane(
        &self,
        machine: &mut Machine,
        lanes: usize,
        mut transfer: impl FnMut(&mut Machine, usize, u64) -> Executed,
    ) -> Executed {
        machine.pc = self.access.pc;
        let addresses = machine.addresses(self.access.pointer);
        for lane in machine.lanes().take_while(|&lane| lane < lanes.min(WARP_SIZE)) {
            transfer(machine, lane, addresses[lane])?;
        }
        machine.record_access(self.access.space, &addresses);
        Ok(())
    }
}
