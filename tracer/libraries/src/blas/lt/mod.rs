//! cuBLASLt: products that are described by descriptors, with epilogues and a choice of algorithm.
//!
//! An algorithm is a place in the ranking of the kernels that suit a product, so every algorithm suits every product.

mod descriptors;
mod matmul;

use self::descriptors::{ALGORITHM_ID, Descriptor};
use self::matmul::Matmul;
use super::entry::entry_points;
use super::handle::{Handle, give};
use super::status::{Result, null, require};
use super::tiles::MOST_CHOICES;
use crate::driver::Stream;
use crate::pointer::Pointer;

/// The size of a `cublasLtMatmulHeuristicResult_t`, and of the algorithm that it starts with.
const RESULT_BYTES: usize = 96;
const ALGORITHM_BYTES: usize = 64;

/// An algorithm's first word. The rest of it, and of a result, is zero: no workspace, and success.
fn algorithm(choice: u32, bytes: usize) -> Vec<u8> {
    choice.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(bytes).collect()
}

/// How many kernels suit the descriptors, if the matrices turn out to be aligned.
fn choices(handle: Handle, matmul: Descriptor, layouts: [Descriptor; 4]) -> Result<u32> {
    handle.modes()?;
    Ok(Matmul::new(matmul, layouts, [0; 4], None)?.product.choices()? as u32)
}

entry_points! {
    fn cublasLtMatmul(
        handle: Handle, matmul: Descriptor, alpha: Pointer, a: u64, a_layout: Descriptor, b: u64, b_layout: Descriptor,
        beta: Pointer, c: u64, c_layout: Descriptor, d: u64, d_layout: Descriptor, algorithm: Descriptor,
        _workspace: u64, _workspace_bytes: u64, stream: Stream,
    ) {
        handle.modes()?;
        let matmul = Matmul::new(matmul, [a_layout, b_layout, c_layout, d_layout], [a, b, c, d], Some([alpha, beta]))?;
        matmul.launch(algorithm.code(ALGORITHM_ID).unwrap_or_default() as usize, stream)
    }

    fn cublasLtMatmulAlgoGetHeuristic | cublasLtMatmulAlgoGetHeuristicForStream(
        handle: Handle, matmul: Descriptor, a: Descriptor, b: Descriptor, c: Descriptor, d: Descriptor,
        preference: Descriptor, wanted: i32, results: Pointer, count: Pointer,
    ) {
        give(count, 0)?;
        require!(wanted > 0, "requestedAlgoCount is {wanted}, which is not positive");
        require!(!preference.is_null(), "the preference is null");
        let found = choices(handle, matmul, [a, b, c, d])?.min(wanted as u32);
        let all: Vec<u8> = (0..found).flat_map(|choice| algorithm(choice, RESULT_BYTES)).collect();
        results.write(&all).ok_or_else(|| null("the array for the results"))?;
        give(count, found)
    }

    fn cublasLtMatmulAlgoGetIds(
        handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32, wanted: i32, ids: Pointer, count: Pointer,
    ) {
        handle.modes()?;
        require!(wanted > 0, "requestedAlgoCount is {wanted}, which is not positive");
        let found = MOST_CHOICES.min(wanted as u32);
        (0..found).try_for_each(|id| give(ids.plus(4 * id as usize), id)).and_then(|()| give(count, found))
    }

    fn cublasLtMatmulAlgoInit(handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32, id: u32, result: Pointer) {
        handle.modes()?;
        result.write(&algorithm(id, ALGORITHM_BYTES)).ok_or_else(|| null("algo"))
    }

    fn cublasLtMatmulAlgoCheck | cublasLtMatmulAlgoCheckForStream(
        handle: Handle, matmul: Descriptor, a: Descriptor, b: Descriptor, c: Descriptor, d: Descriptor,
        _algorithm: Pointer, result: Pointer,
    ) {
        choices(handle, matmul, [a, b, c, d])?;
        result.plus(ALGORITHM_BYTES).write(&[0; RESULT_BYTES - ALGORITHM_BYTES]).ok_or_else(|| null("result"))
    }
}
