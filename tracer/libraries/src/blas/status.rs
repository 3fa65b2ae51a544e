//! How a call fails: the status that the program gets, and the cause that the user is told.

use std::ffi::CStr;

use crate::driver;

/// A `cublasStatus_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    NotInitialized = 1,
    AllocFailed = 3,
    InvalidValue = 7,
    MappingError = 11,
    ExecutionFailed = 13,
    InternalError = 14,
    NotSupported = 15,
}

/// The name and the meaning of any status.
pub(super) fn describe(status: u32) -> [&'static CStr; 2] {
    match status {
        0 => [c"CUBLAS_STATUS_SUCCESS", c"success"],
        1 => [c"CUBLAS_STATUS_NOT_INITIALIZED", c"the library has no such handle"],
        3 => [c"CUBLAS_STATUS_ALLOC_FAILED", c"there is not enough memory"],
        7 => [c"CUBLAS_STATUS_INVALID_VALUE", c"an argument is not valid"],
        8 => [c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"],
        11 => [c"CUBLAS_STATUS_MAPPING_ERROR", c"device memory could not be accessed"],
        13 => [c"CUBLAS_STATUS_EXECUTION_FAILED", c"a kernel could not run"],
        14 => [c"CUBLAS_STATUS_INTERNAL_ERROR", c"the library failed inside"],
        15 => [c"CUBLAS_STATUS_NOT_SUPPORTED", c"the operation is not supported"],
        16 => [c"CUBLAS_STATUS_LICENSE_ERROR", c"a licence is missing"],
        _ => [c"<unknown>", c"<unknown>"],
    }
}

#[derive(Debug)]
pub(super) struct Failure {
    pub status: Status,
    pub cause: String,
    /// Whether NVIDIA's library would have carried the call out.
    pub is_ours: bool,
}

pub(super) type Result<T = ()> = std::result::Result<T, Failure>;

impl Status {
    /// A mistake of the program.
    pub(super) fn because(self, cause: impl Into<String>) -> Failure {
        Failure { status: self, cause: cause.into(), is_ours: false }
    }
}

impl From<driver::Error> for Failure {
    fn from(error: driver::Error) -> Self {
        Status::ExecutionFailed.because(error.to_string())
    }
}

/// Something that NVIDIA's library has and ours lacks.
pub(super) fn lacking(what: impl std::fmt::Display) -> Failure {
    let cause = format!(
        "warpreel's cuBLAS does not have {what}. It has GEMM, GEMV, GER, GEAM and level 1 for real floating-point types \
         of 16 bits or more; use those, a kernel of your own, or the CPU for this step"
    );
    Failure { status: Status::NotSupported, cause, is_ours: true }
}

pub(super) fn null(name: &str) -> Failure {
    Status::InvalidValue.because(format!("{name} is null"))
}

/// Returns `CUBLAS_STATUS_INVALID_VALUE` with a cause unless the condition holds.
macro_rules! require {
    ($condition:expr, $($cause:tt)*) => {
        if !$condition {
            return Err($crate::blas::status::Status::InvalidValue.because(format!($($cause)*)));
        }
    };
}
pub(super) use require;
