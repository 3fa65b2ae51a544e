//! cuBLAS's names for types, operations and sizes, as checked values.

use super::status::{Result, Status, lacking, null, require};
use crate::kernels::Element;
use crate::pointer::Pointer;

// The `cudaDataType`s that the library computes with.
pub(super) const F32: u32 = 0;
pub(super) const F64: u32 = 1;
pub(super) const F16: u32 = 2;
pub(super) const BF16: u32 = 14;

/// The element that a `cudaDataType` names.
pub(super) fn element(name: &str, code: u32) -> Result<Element> {
    match code {
        F32 => Ok(Element::F32),
        F64 => Ok(Element::F64),
        F16 => Ok(Element::F16),
        BF16 => Ok(Element::Bf16),
        4 | 5 => Err(lacking(format_args!("complex types, such as that of {name}"))),
        3 | 10 => Err(lacking(format_args!("integer types, such as that of {name}"))),
        28 | 29 | 33 => Err(lacking(format_args!("floats of 8 bits or fewer, such as those of {name}"))),
        _ => {
            Err(Status::NotSupported
                .because(format!("the type of {name} is {code}, which cuBLAS does not take")))
        }
    }
}

/// A size, which the kernels count in 32 bits.
pub(super) fn extent(name: &str, size: i64) -> Result<u32> {
    // A last tile may reach a little beyond the matrix.
    const LARGEST: i64 = i32::MAX as i64 - 1024;
    require!(size >= 0, "{name} is {size}, which is negative");
    if size > LARGEST {
        return Err(lacking(format_args!("sizes above {LARGEST}, and {name} is {size}")));
    }
    Ok(size as u32)
}

/// Whether a `cublasOperation_t` transposes.
pub(super) fn transposes(name: &str, operation: u32) -> Result<bool> {
    require!(
        operation <= 2,
        "{name} is {operation}, which is none of CUBLAS_OP_N, CUBLAS_OP_T and CUBLAS_OP_C"
    );
    Ok(operation != 0)
}

/// A factor such as alpha.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scalar {
    pub element: Element,
    pub on_device: bool,
    /// Its bits, or its address on the device.
    pub word: u64,
}

impl Scalar {
    pub(super) fn at(name: &str, pointer: Pointer, element: Element, on_device: bool) -> Result<Self> {
        let address = Some(pointer.address()).filter(|&address| address != 0);
        let word = if on_device { address } else { pointer.read(element.bytes() as usize) };
        Ok(Self { element, on_device, word: word.ok_or_else(|| null(name))? })
    }

    /// A number in the wide type of `element`.
    pub(super) fn of(value: f64, element: Element) -> Self {
        let word = if element == Element::F64 { value.to_bits() } else { (value as f32).to_bits().into() };
        Self { element: element.wide(), on_device: false, word }
    }

    /// Whether it is known to be zero, of either sign.
    pub(super) fn is_zero(self) -> bool {
        !self.on_device && self.word << (65 - 8 * self.element.bytes()) == 0
    }
}

/// Which units may multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Precision {
    /// Never tensor cores.
    Pedantic,
    /// Tensor cores for the types that they take as they are.
    Standard,
    /// Also for singles, rounded to tf32.
    Tf32,
}

/// A `cublasComputeType_t`.
#[derive(Clone, Copy)]
pub(super) struct Compute {
    /// The type of alpha and beta. Sums have at least its precision.
    pub scale: Element,
    pub precision: Precision,
}

impl Compute {
    pub(super) const SINGLE: u32 = 68;

    /// The standard way to compute in a `cudaDataType`.
    pub(super) fn code_for(data_type: u32) -> u32 {
        match data_type {
            F16 => 64,
            F64 => 70,
            _ => Self::SINGLE,
        }
    }

    pub(super) fn of(code: u32) -> Result<Self> {
        // Before CUDA 11 this was a data type, and callers in C still pass one.
        let (scale, precision) = match if code <= F16 { Self::code_for(code) } else { code } {
            64 => (Element::F16, Precision::Standard),
            65 => (Element::F16, Precision::Pedantic),
            68 | 78 => (Element::F32, Precision::Standard),
            69 => (Element::F32, Precision::Pedantic),
            // The first two allow rounding to 16 bits, and tf32 is no less exact.
            74 | 75 | 77 => (Element::F32, Precision::Tf32),
            70 | 79 => (Element::F64, Precision::Standard),
            71 => (Element::F64, Precision::Pedantic),
            72 | 73 => return Err(lacking("integer products")),
            _ => return Err(Status::NotSupported.because(format!("{code} is no cublasComputeType_t"))),
        };
        Ok(Self { scale, precision })
    }

    /// Checks that cuBLAS multiplies these types in this way.
    pub(super) fn check(self, a: Element, b: Element, c: Element) -> Result {
        let fits = match self.scale {
            Element::F32 => a.wide() == Element::F32 && (c == a || c == Element::F32),
            scale => a == scale && c == scale,
        };
        if fits && a == b {
            return Ok(());
        }
        let cause =
            format!("cuBLAS does not multiply {a} by {b} to {c} with a compute type of {}", self.scale);
        Err(Status::NotSupported.because(cause))
    }
}
