//! Several instructions as one operation.

use warpreel_formats::trace::WARP_SIZE;
use warpreel_ptx::Type;

use super::Placement;
use crate::ir::{Instruction, Operand};
use crate::numeric::rounding::single;
use crate::run::lanes::Operation;
use crate::run::registers::{ALL_LANES, Bank, Slot, Width, blend, each_lane};

/// The operation for a row of instructions that are [fused](Instruction::is_fused).
pub(crate) fn fused_products(instructions: &[Instruction], placement: Placement) -> Operation {
    let offsets = |instruction: &Instruction| {
        let registers = instruction.results.iter().chain(&instruction.sources).filter_map(Operand::register);
        let mut slots = registers.map(|register| placement.slot(register));
        [(); 4].map(|()| {
            slots.next().filter(|slot| slot.width() == Width::Narrow).map(Slot::offset).expect("a single")
        })
    };
    let products: Box<[[u32; 4]]> = instructions.iter().map(offsets).collect();
    placement.vectors.compile(
        #[inline(always)]
        move |machine| {
            let (file, executed) =
                (machine.registers.row(Slot::new(Bank::Warp, 0, Type::F32)), machine.executed);
            // The loop for a whole warp has no branch on the mask.
            if executed == ALL_LANES {
                for &product in &products {
                    // SAFETY: each offset is that of a narrow slot in the warp's bank.
                    unsafe { multiply_add(file, product, ALL_LANES) }
                }
            } else {
                for &product in &products {
                    // SAFETY: as above.
                    unsafe { multiply_add(file, product, executed) }
                }
            }
            Ok(())
        },
    )
}

/// # Safety
///
/// Each offset from `file` must be that of a row.
#[inline(always)]
unsafe fn multiply_add(file: *mut u8, [d, a, b, c]: [u32; 4], executed: u32) {
    let row = |offset: u32| file.wrapping_add(offset as usize).cast::<[f32; WARP_SIZE]>();
    // SAFETY: the caller's promise, and every lane is read before any is written.
    unsafe {
        let (a, b, c) = (&*row(a), &*row(b), &*row(c));
        let sums = each_lane(
            #[inline(always)]
            |lane| single(a[lane].mul_add(b[lane], c[lane])).to_bits(),
        );
        blend(row(d).cast(), executed, &sums);
    }
}
