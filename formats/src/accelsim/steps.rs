//! Turns a warp's lines into its steps.

use super::kernel_file::Header;
use super::line::{BulkPart, Line};
use super::mbarriers::{self, Action};
use super::opcodes::Opcode;
use crate::trace::*;

/// A warp that is being imported.
pub struct WarpSteps<'a> {
    pub recorder: &'a mut WarpRecorder,
    pub active: LaneMask,
    pub barriers: mbarriers::Warp,
    /// Whether it has used an mbarrier.
    pub has_mbarriers: bool,
    /// Whether a line lacked what its use of one depends on.
    pub lacks_values: bool,
}

impl WarpSteps<'_> {
    /// A line has only the executed lanes. The active ones stay as they were if a guard can explain the mask.
    pub fn push(&mut self, header: &Header, index: u32, instruction: &Instruction, line: &mut Line) {
        let executed = line.mask;
        if instruction.guard.is_none() || executed & !self.active != 0 {
            self.active = executed;
        }
        if executed != 0 {
            self.note_waits(header, instruction.class, line);
        }
        let (step, commits) = (
            Step { instruction: index, active: self.active, executed, detail: Detail::None },
            line.fixed.commits,
        );
        let (parts, copies);
        let detail = match (instruction.class, instruction.memory) {
            _ if executed == 0 => Detail::None,
            (OpClass::BulkCopy(_), _) => {
                copies = bulk_copies(&line.bulk);
                Detail::Bulk(&copies)
            }
            (_, Some(MemoryOp { space: Some(space), .. })) => {
                repeat_rows(line);
                Detail::Access(space, Addresses::Lanes(&line.addresses))
            }
            (_, Some(_)) => {
                parts = generic_parts(header, line);
                match &parts[..] {
                    [only] => Detail::Access(only.space, only.addresses()),
                    several => Detail::Parts(several),
                }
            }
            (OpClass::Barrier, _) => Detail::Barrier(arrival(header, line)),
            _ => Detail::None,
        };
        self.recorder.push(Step { detail, ..step });
        if commits == Some(true) {
            self.recorder.push(Step { instruction: index + 1, ..step });
        }
    }

    fn note_waits(&mut self, header: &Header, class: OpClass, line: &Line) {
        let action = match class {
            OpClass::Barrier => Action::Barrier(arrival(header, line)),
            OpClass::ClusterArrive => Action::ClusterArrive,
            OpClass::ClusterWait => Action::ClusterWait,
            OpClass::Simple if line.fixed.opcode == "NANOSLEEP" && line.fixed.immediates[0] > 0 => {
                return self
                    .recorder
                    .sync(SyncAction::Sleep((line.fixed.immediates[0] as u64).min(limits::WAIT_TIME)));
            }
            _ => {
                let (actions, step) = (mbarriers::actions(line), self.recorder.steps());
                self.lacks_values |= actions.is_none();
                self.has_mbarriers |= actions.as_ref().is_none_or(|actions| !actions.is_empty());
                return self
                    .barriers
                    .actions
                    .extend(actions.into_iter().flatten().map(|action| (step, action)));
            }
        };
        self.barriers.actions.push_back((self.recorder.steps(), action));
    }
}

/// Before version 6 a line has no number and no count, so Accel-Sim too takes it for a barrier of the whole block.
fn arrival(header: &Header, line: &Line) -> Arrival {
    if header.layout.version < 6 {
        return Arrival { barrier: 0, warps: None, blocking: true };
    }
    let lane = line.mask.trailing_zeros() as usize % WARP_SIZE;
    let [first, second] = line.fixed.immediates.map(|it| it as u32);
    // Either may be in a register. A count of threads is a multiple of 32, and a number is less.
    let (number, threads) = match line.values[..] {
        [number, threads, ..] => (number[lane], threads[lane]),
        [value] => (value[lane].min(first), value[lane].max(first)),
        [] => (first, second),
    };
    let (number, threads) = match (number, threads) {
        (0, 1..32) => (threads, 0),
        (32.., 0) => (0, number),
        both => both,
    };
    Arrival {
        barrier: (number % u32::from(limits::BARRIERS)) as u8,
        warps: Some(threads / WARP_SIZE as u32)
            .filter(|warps| (1..=32).contains(warps))
            .map(|warps| warps as u8),
        blocking: !Opcode(&line.fixed.opcode).has("ARV"),
    }
}

/// A load of fewer than four matrices ignores the addresses of its upper lanes, which then touch nothing new.
fn repeat_rows(line: &mut Line) {
    let rows = Opcode(&line.fixed.opcode).matrices_moved().map_or(WARP_SIZE, |count| 8 * count as usize);
    if line.mask == LaneMask::MAX {
        (rows..WARP_SIZE).for_each(|lane| line.addresses[lane] = line.addresses[lane % rows]);
    }
}

fn generic_parts(header: &Header, line: &mut Line) -> Vec<AccessPart> {
    let mut spaces = [(Space::Global, 0), (Space::Shared, 0), (Space::Local, 0)];
    for lane in lanes(line.mask) {
        let (space, base) = header.window_of(line.addresses[lane]);
        line.addresses[lane] -= base;
        spaces.iter_mut().filter(|it| it.0 == space).for_each(|it| it.1 |= 1 << lane);
    }
    let reached = spaces.into_iter().filter(|&(_, lanes)| lanes != 0);
    reached.map(|(space, lanes)| AccessPart::new(space, lanes, Addresses::Lanes(&line.addresses))).collect()
}

/// Joins elements to rows, and like rows at equal distances to pieces. The text has no address in shared memory.
fn bulk_copies(bulk: &BulkPart) -> Vec<BulkCopy> {
    let mut copies: Vec<BulkCopy> = Vec::new();
    for row in bulk.addresses.chunk_by(|a, b| b.wrapping_sub(*a) == u64::from(bulk.element_bytes)) {
        let (address, row_bytes) = (row[0], row.len() as u32 * bulk.element_bytes);
        if let Some(last) = copies.last_mut().filter(|last| last.row_bytes == row_bytes) {
            let (Repeat { count, stride }, distance) =
                (last.repeats[0], address.wrapping_sub(last.address) as i64);
            if count == 1 || distance == stride.wrapping_mul(count.into()) {
                last.repeats[0] =
                    Repeat { count: count + 1, stride: if count == 1 { distance } else { stride } };
                last.shared_bytes += row_bytes;
                continue;
            }
        }
        let shared_address = copies.last().map_or(0, |last| last.shared_address + last.shared_bytes);
        copies.push(BulkCopy {
            address,
            row_bytes,
            shared_address,
            shared_bytes: row_bytes,
            ranks: bulk.ranks,
            ..BulkCopy::default()
        });
    }
    let moved = copies.last().map_or(0, |last| last.shared_address + last.shared_bytes);
    let filled = BulkCopy {
        shared_address: moved,
        shared_bytes: bulk.bytes - moved,
        ranks: bulk.ranks,
        ..BulkCopy::default()
    };
    copies.extend((filled.shared_bytes > 0 || copies.is_empty()).then_some(filled));
    copies
}
