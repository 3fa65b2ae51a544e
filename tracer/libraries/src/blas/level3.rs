//! GEMM, plain, with explicit types and in batches, and GEAM, which adds and transposes.

use super::entry::{routines, wide};
use super::handle::Handle;
use super::product::{Matrix, Product};
use super::status::{Result, Status, lacking, require};
use super::types::{Compute, Scalar, element, extent, transposes};
use crate::pointer::Pointer;

/// A matrix as the routines take it: its address, its `cudaDataType`, and its leading dimension.
pub(super) type Given = (Pointer, u32, i64);

/// How many products a call asks for, and where their three operands are.
#[derive(Clone, Copy)]
pub(super) enum Batch {
    Single,
    Strided(i64, [i64; 3]),
    /// Each operand is an array of pointers.
    Indirect(i64),
}

impl Batch {
    /// Makes a batch of a product of one.
    pub(super) fn of(self, mut product: Product) -> Result<Product> {
        let (count, strides) = match self {
            Self::Single => (1, [0; 3]),
            Self::Strided(count, strides) => (count, strides),
            Self::Indirect(count) => (count, [0; 3]),
        };
        // NVIDIA's library gets as far as a launch with a negative count.
        if count < 0 {
            return Err(Status::ExecutionFailed.because(format!("batchCount is {count}, which is negative")));
        }
        product.a.batch_stride = strides[0];
        product.b = product.b.map(|b| Matrix { batch_stride: strides[1], ..b });
        (product.c.batch_stride, product.d.batch_stride) = (strides[2], strides[2]);
        Ok(Product {
            batches: extent("batchCount", count)?,
            indirect: matches!(self, Self::Indirect(_)),
            ..product
        })
    }
}

fn gemm(
    handle: Handle,
    operations: [u32; 2],
    [m, n, k]: [impl Into<i64>; 3],
    [alpha, beta]: [Pointer; 2],
    [a, b, c]: [Given; 3],
    compute: u32,
    batch: Batch,
) -> Result {
    let modes = handle.modes()?;
    let turned = [transposes("transa", operations[0])?, transposes("transb", operations[1])?];
    let [m, n, k] = [extent("m", m.into())?, extent("n", n.into())?, extent("k", k.into())?];
    let matrix = |name, leading, (address, code, stride): Given, rows| {
        Matrix::column_major(leading, address.address(), element(name, code)?, rows, stride)
    };
    let a = matrix("A", "lda", a, if turned[0] { k } else { m })?.transposed_if(turned[0]);
    let b = matrix("B", "ldb", b, if turned[1] { n } else { k })?.transposed_if(!turned[1]);
    let (c, compute) = (matrix("C", "ldc", c, m)?, modes.compute(compute)?);
    compute.check(a.element, b.element, c.element)?;
    let scalars = [modes.scalar("alpha", alpha, compute.scale)?, modes.scalar("beta", beta, compute.scale)?];
    let product = Product { precision: compute.precision, ..Product::plain([m, n, k], [a, b, c], scalars) };
    batch.of(product)?.launch(0, modes.stream)
}

/// Each term is the C of a product without depth, and the second has the first as its bias.
fn geam(
    handle: Handle,
    operations: [u32; 2],
    [m, n]: [impl Into<i64>; 2],
    factors: [Pointer; 2],
    given: [Given; 3],
) -> Result {
    let (modes, element) = (handle.modes()?, element("C", given[2].1)?);
    let [m, n] = [extent("m", m.into())?, extent("n", n.into())?];
    let c = Matrix::column_major("ldc", given[2].0.address(), element, m, given[2].2)?;
    let term = |index: usize, [operation, leading, factor]: [&str; 3]| -> Result<Product> {
        let (turned, (address, _, stride)) = (transposes(operation, operations[index])?, given[index]);
        let matrix =
            Matrix::column_major(leading, address.address(), element, if turned { n } else { m }, stride)?;
        let lies_like_c = !turned && stride == given[2].2;
        require!(
            matrix.address != c.address || lies_like_c,
            "C is also an input, with another {leading} or transposed"
        );
        let factor: Scalar = modes.scalar(factor, factors[index], element)?;
        Ok(Product { d: c, ..Product::plain([m, n, 0], [matrix.transposed_if(turned); 3], [factor; 2]) })
    };
    let mut terms = [term(0, ["transa", "lda", "alpha"])?, term(1, ["transb", "ldb", "beta"])?];
    terms.sort_by_key(|term| (term.beta.is_zero(), term.c.address != c.address));
    if terms[1].beta.is_zero() {
        return terms[0].launch(0, modes.stream);
    }
    if terms[1].c.address == c.address {
        return Err(lacking("a GEAM whose three matrices are one"));
    }
    terms[0].launch(0, modes.stream)?;
    Product { bias: Some(c), ..terms[1] }.launch(0, modes.stream)
}

/// The three matrices of a routine whose name gives their type.
fn alike(code: u32, matrices: [(Pointer, impl Into<i64>); 3]) -> [Given; 3] {
    matrices.map(|(address, leading)| (address, code, leading.into()))
}

routines! {
    fn cublasHgemm<F16> | cublasSgemm_v2<F32> | cublasDgemm_v2<F64> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, lda: Int, b: Pointer, ldb: Int, beta: Pointer, c: Pointer, ldc: Int,
    ) {
        let matrices = alike(TYPES[0], [(a, lda), (b, ldb), (c, ldc)]);
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, Compute::code_for(TYPES[0]), Batch::Single)
    }

    fn cublasHgemmBatched<F16> | cublasSgemmBatched<F32> | cublasDgemmBatched<F64> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, lda: Int, b: Pointer, ldb: Int, beta: Pointer, c: Pointer, ldc: Int, count: Int,
    ) {
        let (matrices, batch) = (alike(TYPES[0], [(a, lda), (b, ldb), (c, ldc)]), Batch::Indirect(wide(count)));
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, Compute::code_for(TYPES[0]), batch)
    }

    fn cublasHgemmStridedBatched<F16> | cublasSgemmStridedBatched<F32> | cublasDgemmStridedBatched<F64> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, lda: Int, stride_a: i64, b: Pointer, ldb: Int, stride_b: i64, beta: Pointer,
        c: Pointer, ldc: Int, stride_c: i64, count: Int,
    ) {
        let matrices = alike(TYPES[0], [(a, lda), (b, ldb), (c, ldc)]);
        let batch = Batch::Strided(wide(count), [stride_a, stride_b, stride_c]);
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, Compute::code_for(TYPES[0]), batch)
    }

    fn cublasSgeam<F32> | cublasDgeam<F64> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, alpha: Pointer, a: Pointer, lda: Int,
        beta: Pointer, b: Pointer, ldb: Int, c: Pointer, ldc: Int,
    ) {
        geam(handle, [transa, transb], [m, n], [alpha, beta], alike(TYPES[0], [(a, lda), (b, ldb), (c, ldc)]))
    }

    fn cublasSgemmEx<> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, a_type: u32, lda: Int, b: Pointer, b_type: u32, ldb: Int, beta: Pointer,
        c: Pointer, c_type: u32, ldc: Int,
    ) {
        let matrices = [(a, a_type, wide(lda)), (b, b_type, wide(ldb)), (c, c_type, wide(ldc))];
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, Compute::SINGLE, Batch::Single)
    }

    // The last argument of these three, an algorithm, has no effect on recent GPUs.
    fn cublasGemmEx<> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, a_type: u32, lda: Int, b: Pointer, b_type: u32, ldb: Int, beta: Pointer,
        c: Pointer, c_type: u32, ldc: Int, compute: u32,
    ) {
        let matrices = [(a, a_type, wide(lda)), (b, b_type, wide(ldb)), (c, c_type, wide(ldc))];
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, compute, Batch::Single)
    }

    fn cublasGemmBatchedEx<> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, a_type: u32, lda: Int, b: Pointer, b_type: u32, ldb: Int, beta: Pointer,
        c: Pointer, c_type: u32, ldc: Int, count: Int, compute: u32,
    ) {
        let matrices = [(a, a_type, wide(lda)), (b, b_type, wide(ldb)), (c, c_type, wide(ldc))];
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, compute, Batch::Indirect(wide(count)))
    }

    fn cublasGemmStridedBatchedEx<> (
        handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: Pointer,
        a: Pointer, a_type: u32, lda: Int, stride_a: i64, b: Pointer, b_type: u32, ldb: Int, stride_b: i64,
        beta: Pointer, c: Pointer, c_type: u32, ldc: Int, stride_c: i64, count: Int, compute: u32,
    ) {
        let matrices = [(a, a_type, wide(lda)), (b, b_type, wide(ldb)), (c, c_type, wide(ldc))];
        let batch = Batch::Strided(wide(count), [stride_a, stride_b, stride_c]);
        gemm(handle, [transa, transb], [m, n, k], [alpha, beta], matrices, compute, batch)
    }
}
