//! Warp-wide matrix instructions. Each lane holds a fragment of every matrix.

mod aligned;
mod fragment;
mod memory;
mod product;
mod sparse;
#[cfg(target_arch = "x86_64")]
mod vector;

use self::fragment::Fragment;
use self::product::Product;
use self::sparse::Sparsity;
use super::Emitter;
use crate::ir::{self, Matrix};

pub(super) fn emit(e: &mut Emitter, matrix: &Matrix) {
    match *matrix {
        Matrix::Multiply(ref product) => multiply(e, **product),
        Matrix::Transfer { fragment, space, stores, transposed } => {
            memory::transfer_matrix(e, fragment, space, stores, transposed)
        }
        Matrix::Tiles { space, stores, transposed } => memory::transfer_tiles(e, space, stores, transposed),
        Matrix::Transpose => memory::transpose(e),
    }
}

fn multiply(e: &mut Emitter, asked: ir::Product) {
    let ir::Product { shape, fragments: [result, sources @ ..], saturates, exclusive, rounding, sparse } =
        asked;
    let elements = asked.fragments.map(|fragment| fragment.element);
    let product = Product { shape, in_order: asked.in_quads(), elements, saturates, exclusive, rounding };
    let (result, mut next) = (Fragment::new(result, e.results()), 0);
    let [a, b, c] = sources.map(|fragment| {
        next += fragment.registers;
        Fragment::new(fragment, e.sources(next - fragment.registers..next))
    });
    let sparsity =
        sparse.map(|first_lane| Sparsity { metadata: e.source(next), first_lane, bits: elements[1].bits() });
    #[cfg(target_arch = "x86_64")]
    let quick = vector::VectorProduct::new(&asked, [&result, &a, &b, &c]).filter(|_| e.vectors().uses_avx2());
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            #[cfg(target_arch = "x86_64")]
            if let Some(quick) = quick.as_ref().filter(|_| machine.executed == crate::run::registers::ALL_LANES)
                // SAFETY: it is made only if the processor has what it needs.
                && unsafe { quick.run(&mut machine.registers) }
            {
                return Ok(());
            }
            let mut sums = c.gather(machine);
            let (a, b) = (a.gather(machine), b.gather(machine));
            match &sparsity {
                None => product.accumulate(&a, &b, &mut sums),
                Some(sparsity) => sparsity.accumulate(machine, product, &a, &b, &mut sums),
            }
            result.scatter(machine, &sums);
            Ok(())
        },
    );
}
