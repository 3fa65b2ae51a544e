//! NVIDIA's closed libraries, which hold machine code only. cuBLAS is replaced by ours, and the others are refused.
//!
//! Programs load these and ask for their versions without meaning to use them, so each is refused only at the calls with
//! which its work begins.

use std::ffi::CStr;

use super::elf::{Function, Functions, JUMP_BYTES};
use super::exports;
use crate::process;

/// What the names of the libraries' functions start with.
pub(crate) const PREFIXES: [&[u8]; 9] =
    [b"cublas", b"cudnn", b"cufft", b"curand", b"cusolver", b"cusparse", b"cutensor", b"nccl", b"nvjpeg"];

/// A file that defines one of these is cuBLAS or cuBLASLt, or has it linked in.
const SIGNS_OF_CUBLAS: [&CStr; 2] = [c"cublasCreate_v2", c"cublasLtCreate"];

/// The functions of a file that must jump to the shim, and where to.
pub(super) fn jumps<'a>(functions: &'a Functions) -> Vec<(&'a Function, u64)> {
    let is_cublas = SIGNS_OF_CUBLAS.iter().any(|name| functions.contains_key(name));
    let is_cudnn = functions.contains_key(c"cudnnCreate");
    let target = |name: &CStr| match name.to_str().ok()? {
        text if text.starts_with("cublas") => exports::address(name).filter(|_| is_cublas),
        text if text.starts_with("cudnn") => in_cudnn(text).filter(|_| is_cudnn),
        text => refusal(text).map(|refuse| refuse as usize as u64),
    };
    let roomy = functions.iter().filter(|(_, function)| function.room >= JUMP_BYTES);
    roomy.filter_map(|(name, function)| Some((function, target(name)?))).collect()
}

/// Whether a call of this function makes the recording fail.
pub(crate) fn is_refused(function: &CStr) -> bool {
    function.to_str().ok().and_then(refusal).is_some()
}

/// A function that refuses a library, and gives its status for something that is not supported.
macro_rules! refuses {
    ($library:literal, $status:literal, $advice:literal) => {{
        extern "C" fn refuse() -> u32 {
            process::fail(concat!(
                $library,
                " cannot be recorded, since it holds machine code only; ",
                $advice
            ));
            $status
        }
        refuse
    }};
}

fn refusal(function: &str) -> Option<extern "C" fn() -> u32> {
    Some(match function {
        "cufftCreate" | "cufftPlan1d" | "cufftPlan2d" | "cufftPlan3d" | "cufftPlanMany" => {
            refuses!("cuFFT", 16, "transform on the CPU, or with a kernel that is built from source")
        }
        "curandCreateGenerator" => {
            refuses!(
                "cuRAND's host API",
                204,
                "use curandCreateGeneratorHost, or curand_kernel.h in a kernel"
            )
        }
        "cusolverDnCreate" | "cusolverSpCreate" => refuses!("cuSOLVER", 9, "solve on the CPU"),
        "cusparseCreate" => {
            refuses!("cuSPARSE", 10, "use dense matrices, or a kernel that is built from source")
        }
        "cusparseLtInit" => refuses!("cuSPARSELt", 10, "use dense matrices, or CUTLASS's sparse kernels"),
        "cutensorCreate" => refuses!("cuTENSOR", 15, "contract with cuBLAS"),
        "ncclCommInitAll" | "ncclCommInitRank" | "ncclCommInitRankConfig" | "ncclCommInitRankScalable" => {
            refuses!("NCCL", 5, "there is one device, so run without it, or with PyTorch's `gloo` backend")
        }
        "nvjpegCreate" | "nvjpegCreateEx" | "nvjpegCreateSimple" => {
            refuses!("nvJPEG", 9, "decode on the CPU")
        }
        _ => return None,
    })
}

/// XLA compiles nothing without a handle of cuDNN, so there are handles. They are good for nothing.
fn in_cudnn(function: &str) -> Option<u64> {
    extern "C" fn create(handle: Option<&mut u64>) -> u32 {
        const BAD_PARAMETER: u32 = 2000;
        handle.map(|handle| *handle = 16).map_or(BAD_PARAMETER, |()| 0)
    }
    extern "C" fn accept() -> u32 {
        0
    }
    let only_describes =
        ["Version", "Property", "ErrorString", "Callback"].iter().any(|word| function.contains(word));
    let target = match function {
        _ if only_describes => return None,
        "cudnnCreate" => create as *const (),
        "cudnnDestroy" | "cudnnSetStream" => accept as *const (),
        _ => refuses!(
            "cuDNN",
            3000,
            "in PyTorch, set `torch.backends.cudnn.enabled = False`, and it uses kernels of its own"
        ) as *const (),
    };
    Some(target as u64)
}
