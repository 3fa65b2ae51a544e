//! `cp.async` and `cp.async.bulk`. A copy is done at once, which is one of the orders that PTX allows;
//! the trace keeps its groups and waits, so replay gives it its time.

use warpreel_formats::trace::Space;
use warpreel_ptx::Type;

use super::{Emitter, mbarrier};
use crate::fault::{FaultKind, Trap};
use crate::ir::AsyncCopy;

/// The unit of a bulk copy, and the largest plain one.
const CHUNK_BYTES: usize = 16;

pub(super) fn emit(e: &mut Emitter, copy: AsyncCopy) {
    match copy {
        AsyncCopy::Copy { bytes, .. } => self::copy(e, bytes.into()),
        AsyncCopy::Bulk { to, from } => bulk_copy(e, Some(to), Some(from)),
        AsyncCopy::Commit | AsyncCopy::Wait(_) => {}
    }
}

fn copy(e: &mut Emitter, size: usize) {
    let ([to, from, limit], to_space, from_space) =
        (e.sources_from(0), Some(Space::Shared), Some(Space::Global));
    e.warp(move |machine| {
        let (to, from, limits) = (machine.get(to), machine.get(from), machine.get(limit));
        for lane in machine.lanes() {
            let wanted = if limit.ty() == Type::Pred {
                size * (1 - limits[lane] as usize)
            } else {
                limits[lane] as usize
            };
            let mut bytes = [0; CHUNK_BYTES];
            if wanted >= size {
                machine.read(from_space, lane, from[lane], &mut bytes[..size])?;
            } else {
                machine.read_unaligned(lane, from[lane], &mut bytes[..wanted])?;
            }
            machine.write(to_space, lane, to[lane], &bytes[..size])?;
        }
        machine.record_access(from_space, &from);
        Ok(())
    });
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
