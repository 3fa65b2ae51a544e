//! The kernels of our cuBLAS, as generators of PTX. Each is written for one variant when that is first used.
//!
//! Nothing here knows of the C interface or of a driver.

mod element;
pub(crate) mod gemm;
mod ptx;
pub(crate) mod reduction;
pub(crate) mod vector;

pub(crate) use self::element::{Element, VECTOR_BYTES};
pub(crate) use self::ptx::{SIGNATURE, Source};

/// The oldest architecture whose PTX has everything that the plain kernels use.
const BASE_CAPABILITY: u32 = 52;

/// One variant of one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    Gemm(gemm::Gemm),
    Vector(vector::Map),
    Reduction(reduction::Reduction),
}

impl Kernel {
    pub(crate) fn source(&self) -> Source {
        match self {
            Self::Gemm(kernel) => kernel.source(),
            Self::Vector(kernel) => kernel.source(),
            Self::Reduction(kernel) => kernel.source(),
        }
    }
}

/// The oldest target that has `capability` and can round to each of `elements`.
fn target(capability: u32, elements: &[Element]) -> String {
    let rounds = if elements.contains(&Element::Bf16) { 80 } else { BASE_CAPABILITY };
    format!("sm_{}", capability.max(rounds))
}
