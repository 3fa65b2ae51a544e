//! The functions of cuBLAS and cuBLASLt 12 and 13 that we lack.
//!
//! Each exists, so that every program loads. A call names the function and makes the recording fail. To add one to the
//! library, delete its name here.

use super::entry::call;
use super::status::lacking;

/// Exports `cublas` + each prefix + each stem + each suffix.
macro_rules! missing {
    (@stem [$($prefix:literal)*] $stem:ident $suffixes:tt) => { $(missing!(@name $prefix $stem $suffixes);)* };
    (@name $prefix:literal $stem:ident [$($suffix:literal)*]) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("cublas", $prefix, stringify!($stem), $suffix))]
            extern "C" fn entry_point() -> u32 {
                refuse(concat!("cublas", $prefix, stringify!($stem), $suffix))
            }
        };
    )*};
    ($prefixes:tt $suffixes:tt $($stem:ident)*) => { $(missing!(@stem $prefixes $stem $suffixes);)* };
}

#[inline(never)]
fn refuse(name: &str) -> u32 {
    call(name, &mut || Err(lacking("this function")))
}

// A name that also has a `_v2` belongs to the interface without handles, of `cublas.h`.
missing! { ["S" "D" "C" "Z"] ["" "_64"]
    dgmm gbmv_v2 symm_v2 symv_v2 syr2_v2 syr2k_v2 syr_v2 syrk_v2 syrkx tbmv_v2 tbsv_v2 tpmv_v2 tpsv_v2
    trmm_v2 trmv_v2 trsmBatched trsm_v2 trsv_v2
}

missing! { ["C" "Z"] ["" "_64"]
    axpy_v2 copy_v2 dotc_v2 dotu_v2 geam gemm3m gemmBatched gemmStridedBatched gemm_v2 gemvBatched
    gemvStridedBatched gemv_v2 gerc_v2 geru_v2 hbmv_v2 hemm_v2 hemv_v2 her2_v2 her2k_v2 her_v2 herk_v2 herkx
    hpmv_v2 hpr2_v2 hpr_v2 rot_v2 scal_v2 swap_v2
}

missing! { ["S" "D"] ["" "_64"]
    gemmGroupedBatched sbmv_v2 spmv_v2 spr2_v2 spr_v2
}

missing! { ["S" "D" "C" "Z"] [""]
    axpy copy gbmv gelsBatched gemm gemv geqrfBatched getrfBatched getriBatched getrsBatched matinvBatched
    rot rotg scal swap symm syr2k syrk tbmv tbsv tpmv tpsv tpttr trmm trmv trsm trsv trttp
}

missing! { ["C" "Z"] [""]
    dotc dotu gerc geru hbmv hemm hemv her her2 her2k herk hpmv hpr hpr2 rotg_v2
}

missing! { ["S" "D"] [""]
    asum dot ger nrm2 rotm rotmg sbmv spmv spr spr2 symv syr syr2
}

missing! { [""] ["" "_64"]
    Cgemm3mBatched Cgemm3mEx Cgemm3mStridedBatched CgemmEx Cherk3mEx CherkEx Csrot_v2 Csscal_v2 Csyrk3mEx
    CsyrkEx Dzasum_v2 Dznrm2_v2 GemmGroupedBatchedEx Icamax_v2 Icamin_v2 Izamax_v2 Izamin_v2 Scasum_v2
    Scnrm2_v2 Zdrot_v2 Zdscal_v2
}

missing! { [""] [""]
    Alloc Csrot Csscal Dzasum Dznrm2 Free GetEmulationSpecialValuesSupport GetError
    GetFixedPointEmulationMantissaBitCountPointer GetFixedPointEmulationMantissaBitOffset
    GetFixedPointEmulationMantissaControl GetFixedPointEmulationMaxMantissaBitCount Icamax Icamin Idamax
    Idamin Init Isamax Isamin Izamax Izamin LtEmulationDescCreate LtEmulationDescDestroy
    LtEmulationDescGetAttribute LtEmulationDescInit_internal LtEmulationDescSetAttribute
    LtGroupedMatrixLayoutCreate LtGroupedMatrixLayoutInit_internal LtMatmulAlgoCapGetAttribute
    LtMatrixTransform LtMatrixTransformDescCreate LtMatrixTransformDescDestroy
    LtMatrixTransformDescGetAttribute LtMatrixTransformDescInit_internal LtMatrixTransformDescSetAttribute
    Scasum Scnrm2 SetEmulationSpecialValuesSupport SetFixedPointEmulationMantissaBitCountPointer
    SetFixedPointEmulationMantissaBitOffset SetFixedPointEmulationMantissaControl
    SetFixedPointEmulationMaxMantissaBitCount SetKernelStream Shutdown Uint8gemmBias Xerbla XtCgemm XtChemm
    XtCher2k XtCherk XtCherkx XtCreate XtCspmm XtCsymm XtCsyr2k XtCsyrk XtCsyrkx XtCtrmm XtCtrsm XtDestroy
    XtDeviceSelect XtDgemm XtDspmm XtDsymm XtDsyr2k XtDsyrk XtDsyrkx XtDtrmm XtDtrsm XtGetBlockDim
    XtGetNumBoards XtGetPinningMemMode XtMaxBoards XtSetBlockDim XtSetCpuRatio XtSetCpuRoutine
    XtSetPinningMemMode XtSgemm XtSspmm XtSsymm XtSsyr2k XtSsyrk XtSsyrkx XtStrmm XtStrsm XtZgemm XtZhemm
    XtZher2k XtZherk XtZherkx XtZspmm XtZsymm XtZsyr2k XtZsyrk XtZsyrkx XtZtrmm XtZtrsm Zdrot Zdscal
}
