//! `cp.async` and `cp.async.bulk`. A copy is done at once, which is one of the orders that PTX allows;
//! the trace keeps its groups and waits, so replay gives it its time.

use warpreel_formats::trace::Space;
use warpreel_ptx::Type;

use super::{Emitter, mbarrier};
use crate::fault::{FaultKind, Trap};
use crate::ir::AsyncCopy;
use crate::run::registers::each_lane;

/// The unit of a bulk copy.
const CHUNK_BYTES: usize = 16;

pub(super) fn emit(e: &mut Emitter, copy: AsyncCopy) {
    match copy {
        AsyncCopy::Copy { bytes: 4, .. } => self::copy::<4>(e),
        AsyncCopy::Copy { bytes: 8, .. } => self::copy::<8>(e),
        AsyncCopy::Copy { .. } => self::copy::<16>(e),
        AsyncCopy::Bulk { to, from } => bulk_copy(e, Some(to), Some(from)),
        AsyncCopy::Commit | AsyncCopy::Wait(_) => {}
    }
}

fn copy<const N: usize>(e: &mut Emitter) {
    let ([to, from, limit], pc) = (e.sources_from(0), e.pc());
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let mut wanted = machine.get(limit);
            if limit.ty() == Type::Pred {
                wanted = each_lane(|lane| N as u64 * (1 - wanted[lane]));
            }
            machine.pc = pc;
            machine.copy_async::<N>(&machine.get(to), &machine.get(from), &wanted)
        },
    );
}

/// The trace has its first 16 bytes.
fn bulk_copy(e: &mut Emitter, to_space: Option<Space>, from_space: Option<Space>) {
    let ([to, from, size], barrier) = (e.sources_from(0), e.sources(3..).pop());
    let (traced_space, traced) =
        if to_space == Some(Space::Global) { (to_space, to) } else { (from_space, from) };
    e.warp(move |machine| {
        let (to, from, sizes) = (machine.get(to), machine.get(from), machine.get(size));
        for lane in machine.lanes() {
            if sizes[lane] % CHUNK_BYTES as u64 != 0 {
                let what =
                    format!("a bulk copy of {} bytes, which is no multiple of {CHUNK_BYTES}", sizes[lane]);
                return Err(Trap::new(FaultKind::IllegalInstruction, lane, what));
            }
            for offset in (0..sizes[lane]).step_by(CHUNK_BYTES) {
                let mut bytes = [0; CHUNK_BYTES];
                machine.read(from_space, lane, from[lane].wrapping_add(offset), &mut bytes)?;
                machine.write(to_space, lane, to[lane].wrapping_add(offset), &bytes)?;
            }
            if let Some(barrier) = barrier {
                mbarrier::complete_bytes(machine, lane, machine.get(barrier)[lane], sizes[lane])?;
            }
        }
        machine.record_access(traced_space, &machine.get(traced));
        Ok(())
    });
}
