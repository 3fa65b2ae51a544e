//! `cp.async`. A copy is done at once, which is one of the orders that PTX allows;
//! the trace keeps its groups and waits, so replay gives it its time.

use warpreel_ptx::Type;

use super::Emitter;
use crate::ir::AsyncCopy;
use crate::run::registers::each_lane;

pub(super) fn emit(e: &mut Emitter, copy: AsyncCopy) {
    match copy {
        AsyncCopy::Copy { bytes: 4, .. } => self::copy::<4>(e),
        AsyncCopy::Copy { bytes: 8, .. } => self::copy::<8>(e),
        AsyncCopy::Copy { .. } => self::copy::<16>(e),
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
