//! GEMV and GER, as products with one column and with a depth of one.

use super::entry::{routines, wide};
use super::handle::Handle;
use super::level3::Batch;
use super::product::{Matrix, Product};
use super::status::{Result, lacking, require};
use super::types::{Precision, Scalar, element, extent, transposes};
use crate::driver::{self, Scratch};
use crate::kernels::Element;
use crate::pointer::Pointer;

/// An operand's address, and its leading dimension or its increment.
type Given = (Pointer, i64);

fn vector(name: &str, (address, increment): Given, element: Element, length: u32) -> Result<Matrix> {
    require!(increment != 0, "inc{name} is zero");
    Ok(Matrix::column(address.address(), element, length, increment))
}

/// `types` has that of A and x, and last that of y.
fn gemv(
    handle: Handle,
    types: &[u32],
    operation: u32,
    [m, n]: [impl Into<i64>; 2],
    [alpha, beta]: [Pointer; 2],
    [a, x, y]: [Given; 3],
    batch: Batch,
) -> Result {
    let (modes, turned) = (handle.modes()?, transposes("trans", operation)?);
    let (input, output) = (element("A", types[0])?, element("y", types[types.len() - 1])?);
    let [m, n] = [extent("m", m.into())?, extent("n", n.into())?];
    let [rows, depth] = if turned { [n, m] } else { [m, n] };
    if matches!(batch, Batch::Indirect(_)) && x.1.min(y.1) < 0 {
        return Err(lacking("negative increments with arrays of pointers"));
    }
    let a = Matrix::column_major("lda", a.0.address(), input, m, a.1)?.transposed_if(turned);
    let matrices =
        [a, Matrix::column(x.0.address(), input, depth, x.1).transposed(), vector("y", y, output, rows)?];
    let scalars = [modes.scalar("alpha", alpha, input.wide())?, modes.scalar("beta", beta, input.wide())?];
    // Unlike GEMM, an empty GEMV does not scale its result.
    batch.of(Product::plain([rows, depth.min(1), depth], matrices, scalars))?.launch(0, modes.stream)
}

fn ger(
    handle: Handle,
    code: u32,
    [m, n]: [impl Into<i64>; 2],
    alpha: Pointer,
    [x, y, a]: [Given; 3],
) -> Result {
    let (modes, element) = (handle.modes()?, element("A", code)?);
    let [m, n] = [extent("m", m.into())?, extent("n", n.into())?];
    let a = Matrix::column_major("lda", a.0.address(), element, m, a.1)?;
    let matrices = [vector("x", x, element, m)?, vector("y", y, element, n)?, a];
    let (alpha, mut one) = (modes.scalar("alpha", alpha, element)?, Scalar::of(1.0, element));
    // A kernel finds both its factors in the same kind of memory.
    let scratch = alpha.on_device.then(|| Scratch::new(8, modes.stream)).transpose()?;
    if let Some(scratch) = &scratch {
        driver::fill(scratch.address, one.word, modes.stream)?;
        one = Scalar { word: scratch.address, ..alpha };
    }
    let product =
        Product { precision: Precision::Pedantic, ..Product::plain([m, n, 1], matrices, [alpha, one]) };
    product.launch(0, modes.stream)
}

routines! {
    fn cublasSgemv_v2<F32> | cublasDgemv_v2<F64> (
        handle: Handle, trans: u32, m: Int, n: Int, alpha: Pointer, a: Pointer, lda: Int,
        x: Pointer, incx: Int, beta: Pointer, y: Pointer, incy: Int,
    ) {
        let operands = [(a, wide(lda)), (x, wide(incx)), (y, wide(incy))];
        gemv(handle, TYPES, trans, [m, n], [alpha, beta], operands, Batch::Single)
    }

    fn cublasSgemvBatched<F32> | cublasDgemvBatched<F64> | cublasHSHgemvBatched<F16> | cublasHSSgemvBatched<F16, F32>
        | cublasTSTgemvBatched<BF16> | cublasTSSgemvBatched<BF16, F32> (
        handle: Handle, trans: u32, m: Int, n: Int, alpha: Pointer, a: Pointer, lda: Int,
        x: Pointer, incx: Int, beta: Pointer, y: Pointer, incy: Int, count: Int,
    ) {
        let operands = [(a, wide(lda)), (x, wide(incx)), (y, wide(incy))];
        gemv(handle, TYPES, trans, [m, n], [alpha, beta], operands, Batch::Indirect(wide(count)))
    }

    fn cublasSgemvStridedBatched<F32> | cublasDgemvStridedBatched<F64> | cublasHSHgemvStridedBatched<F16>
        | cublasHSSgemvStridedBatched<F16, F32> | cublasTSTgemvStridedBatched<BF16>
        | cublasTSSgemvStridedBatched<BF16, F32> (
        handle: Handle, trans: u32, m: Int, n: Int, alpha: Pointer, a: Pointer, lda: Int, stride_a: i64,
        x: Pointer, incx: Int, stride_x: i64, beta: Pointer, y: Pointer, incy: Int, stride_y: i64, count: Int,
    ) {
        let operands = [(a, wide(lda)), (x, wide(incx)), (y, wide(incy))];
        let batch = Batch::Strided(wide(count), [stride_a, stride_x, stride_y]);
        gemv(handle, TYPES, trans, [m, n], [alpha, beta], operands, batch)
    }

    fn cublasSger_v2<F32> | cublasDger_v2<F64> (
        handle: Handle, m: Int, n: Int, alpha: Pointer, x: Pointer, incx: Int, y: Pointer, incy: Int, a: Pointer, lda: Int,
    ) {
        ger(handle, TYPES[0], [m, n], alpha, [(x, wide(incx)), (y, wide(incy)), (a, wide(lda))])
    }
}
