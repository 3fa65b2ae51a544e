//! The routines on vectors.

use super::entry::{routines, wide};
use super::handle::{Handle, Modes};
use super::product::Matrix;
use super::status::{Result, Status, null};
use super::types::{Scalar, element, extent};
use crate::driver::{self, Arguments, Device, Scratch};
use crate::kernels::reduction::{self, PARTIAL_BYTES, Reduction};
use crate::kernels::vector::{self, DENSE_RUN, Map, THREADS};
use crate::kernels::{Element, Kernel, VECTOR_BYTES};
use crate::pointer::Pointer;

/// A vector as the routines take it: its address, its `cudaDataType`, and its increment.
pub(super) type Given = (Pointer, u32, i64);

/// The one or two vectors of a call.
pub(super) struct Vectors {
    pub modes: Modes,
    pub element: Element,
    length: u32,
    columns: Vec<Matrix>,
}

impl Vectors {
    /// As in every BLAS, a negative length stands for none, and so does a lone vector that does not go forward.
    pub(super) fn new(handle: Handle, length: i64, given: &[Given]) -> Result<Self> {
        let (modes, element) = (handle.modes()?, element("x", given[0].1)?);
        if given.iter().any(|vector| vector.1 != given[0].1) {
            return Err(Status::NotSupported.because("x and y have different types"));
        }
        let length = if let [(_, _, ..=0)] = given { 0 } else { extent("n", length.max(0))? };
        let column =
            |&(address, _, increment): &Given| Matrix::column(address.address(), element, length, increment);
        Ok(Self { modes, element, length, columns: given.iter().map(column).collect() })
    }

    /// Checks the type of an argument of an `Ex` routine.
    fn expect(self, name: &str, code: u32, wanted: fn(Element) -> Element) -> Result<Self> {
        let (found, wanted) = (element(name, code)?, wanted(self.element));
        if found != wanted {
            let cause =
                format!("with vectors of {}, {name} must have the type {wanted}, not {found}", self.element);
            return Err(Status::NotSupported.because(cause));
        }
        Ok(self)
    }

    fn computed_in(self, code: u32) -> Result<Self> {
        self.expect("the computation", code, Element::wide)
    }

    /// The elements that a thread takes at once.
    fn run(&self) -> u32 {
        let bytes = (DENSE_RUN * self.element.bytes()).min(VECTOR_BYTES);
        let dense = |vector: &Matrix| vector.strides[0] == 1 && vector.address.is_multiple_of(bytes.into());
        if self.length.is_multiple_of(DENSE_RUN) && self.columns.iter().all(dense) { DENSE_RUN } else { 1 }
    }

    fn arguments(&self) -> Arguments {
        let mut arguments = Arguments::default();
        arguments.set("n", self.length);
        for (name, vector) in ["x", "y"].into_iter().zip(&self.columns) {
            arguments
                .set(name, vector.address)
                .set(format!("{name}_stride"), vector.bytes(vector.strides[0]));
        }
        arguments
    }

    /// Queues an operation on each element, with its factors by name.
    pub(super) fn map(&self, operation: vector::Operation, factors: &[(&str, Scalar)]) -> Result {
        if self.length == 0 {
            return Ok(());
        }
        Device::current()?;
        let mut arguments = self.arguments();
        factors.iter().for_each(|(name, factor)| _ = arguments.set(*name, factor.word));
        let first = factors.first().map_or(Scalar::of(0.0, self.element), |&(_, factor)| factor);
        let (element, run) = (self.element, self.run());
        let kernel =
            Map { operation, element, scale: first.element, scalars_on_device: first.on_device, run };
        let blocks = self.length.div_ceil(THREADS * DENSE_RUN);
        Ok(driver::launch(Kernel::Vector(kernel), [blocks, 1], &arguments, self.modes.stream)?)
    }

    fn scale(&self, operation: vector::Operation, alpha: Pointer) -> Result {
        let alpha = self.modes.scalar("alpha", alpha, self.element.wide())?;
        if operation == vector::Operation::Axpy && alpha.is_zero() {
            return Ok(());
        }
        self.map(operation, &[("alpha", alpha)])
    }

    fn rotate(&self, c: Pointer, s: Pointer) -> Result {
        let factors = [
            ("c", self.modes.scalar("c", c, self.element)?),
            ("s", self.modes.scalar("s", s, self.element)?),
        ];
        self.map(vector::Operation::Rot, &factors)
    }

    fn sum(&self, operation: reduction::Operation, result: Pointer) -> Result {
        self.reduce(operation, result, self.element.bytes() as usize)
    }

    /// A result on the host is there when this returns.
    fn reduce(&self, operation: reduction::Operation, result: Pointer, bytes: usize) -> Result {
        const ELEMENTS_PER_THREAD: u32 = 16;
        const MOST_BLOCKS: u32 = 1024;
        if result.is_null() {
            return Err(Status::MappingError.because("the place for the result is null"));
        }
        let Modes { stream, scalars_on_device, .. } = self.modes;
        Device::current()?;
        match (self.length, scalars_on_device) {
            (0, true) => return Ok(driver::zero(result.address(), bytes as u64, stream)?),
            (0, false) => return result.write_number(0, bytes).ok_or_else(|| null("result")),
            _ => {}
        }
        let blocks = self.length.div_ceil(THREADS * ELEMENTS_PER_THREAD).min(MOST_BLOCKS);
        // The partial results, and then room for a result that goes on to the host.
        let scratch = Scratch::new(((blocks + 1) * PARTIAL_BYTES).into(), stream)?;
        let spare = scratch.address + u64::from(blocks * PARTIAL_BYTES);
        let mut arguments = self.arguments();
        let mut kernel =
            Reduction { operation, element: self.element, run: self.run(), joins: false, result_bytes: None };
        if blocks > 1 {
            driver::launch(
                Kernel::Reduction(kernel),
                [blocks, 1],
                arguments.set("result", scratch.address),
                stream,
            )?;
            arguments.set("n", blocks).set("x", scratch.address).set("x_stride", PARTIAL_BYTES);
            kernel = Reduction { run: 1, joins: true, ..kernel };
        }
        arguments.set("result", if scalars_on_device { result.address() } else { spare });
        let last = Kernel::Reduction(Reduction { result_bytes: Some(bytes as u32), ..kernel });
        driver::launch(last, [1, 1], &arguments, stream)?;
        if !scalars_on_device {
            let mut value = vec![0; bytes];
            driver::download(&mut value, spare, stream)?;
            result.write(&value);
        }
        Ok(())
    }
}

fn one(
    handle: Handle,
    n: impl Into<i64>,
    x: Pointer,
    code: u32,
    increment: impl Into<i64>,
) -> Result<Vectors> {
    Vectors::new(handle, n.into(), &[(x, code, increment.into())])
}

pub(super) fn two<Int: Into<i64>>(
    handle: Handle,
    n: Int,
    vectors: [(Pointer, u32, Int); 2],
) -> Result<Vectors> {
    Vectors::new(
        handle,
        n.into(),
        &vectors.map(|(address, code, increment)| (address, code, wide(increment))),
    )
}

fn same(element: Element) -> Element {
    element
}

routines! {
    fn cublasScopy_v2<F32> | cublasDcopy_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int) {
        two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?.map(vector::Operation::Copy, &[])
    }

    fn cublasCopyEx<> (handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int) {
        two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?.map(vector::Operation::Copy, &[])
    }

    fn cublasSswap_v2<F32> | cublasDswap_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int) {
        two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?.map(vector::Operation::Swap, &[])
    }

    fn cublasSwapEx<> (handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int) {
        two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?.map(vector::Operation::Swap, &[])
    }

    fn cublasSscal_v2<F32> | cublasDscal_v2<F64> (handle: Handle, n: Int, alpha: Pointer, x: Pointer, incx: Int) {
        one(handle, n, x, TYPES[0], incx)?.scale(vector::Operation::Scal, alpha)
    }

    fn cublasScalEx<> (
        handle: Handle, n: Int, alpha: Pointer, alpha_type: u32, x: Pointer, x_type: u32, incx: Int, compute: u32,
    ) {
        let vectors = one(handle, n, x, x_type, incx)?.computed_in(compute)?;
        vectors.expect("alpha", alpha_type, Element::wide)?.scale(vector::Operation::Scal, alpha)
    }

    fn cublasSaxpy_v2<F32> | cublasDaxpy_v2<F64> (
        handle: Handle, n: Int, alpha: Pointer, x: Pointer, incx: Int, y: Pointer, incy: Int,
    ) {
        two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?.scale(vector::Operation::Axpy, alpha)
    }

    fn cublasAxpyEx<> (
        handle: Handle, n: Int, alpha: Pointer, alpha_type: u32, x: Pointer, x_type: u32, incx: Int,
        y: Pointer, y_type: u32, incy: Int, compute: u32,
    ) {
        let vectors = two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?.computed_in(compute)?;
        vectors.expect("alpha", alpha_type, Element::wide)?.scale(vector::Operation::Axpy, alpha)
    }

    fn cublasSrot_v2<F32> | cublasDrot_v2<F64> (
        handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, c: Pointer, s: Pointer,
    ) {
        two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?.rotate(c, s)
    }

    fn cublasRotEx<> (
        handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        c: Pointer, s: Pointer, cs_type: u32, compute: u32,
    ) {
        let vectors = two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?.computed_in(compute)?;
        vectors.expect("c and s", cs_type, same)?.rotate(c, s)
    }

    fn cublasSdot_v2<F32> | cublasDdot_v2<F64> (
        handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, result: Pointer,
    ) {
        two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?.sum(reduction::Operation::Dot, result)
    }

    fn cublasDotEx<> | cublasDotcEx<> (
        handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        result: Pointer, result_type: u32, compute: u32,
    ) {
        let vectors = two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?.computed_in(compute)?;
        vectors.expect("the result", result_type, same)?.sum(reduction::Operation::Dot, result)
    }

    fn cublasSnrm2_v2<F32> | cublasDnrm2_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, result: Pointer) {
        one(handle, n, x, TYPES[0], incx)?.sum(reduction::Operation::Nrm2, result)
    }

    fn cublasNrm2Ex<> (
        handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Pointer, result_type: u32, compute: u32,
    ) {
        let vectors = one(handle, n, x, x_type, incx)?.computed_in(compute)?;
        vectors.expect("the result", result_type, same)?.sum(reduction::Operation::Nrm2, result)
    }

    fn cublasSasum_v2<F32> | cublasDasum_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, result: Pointer) {
        one(handle, n, x, TYPES[0], incx)?.sum(reduction::Operation::Asum, result)
    }

    fn cublasAsumEx<> (
        handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Pointer, result_type: u32, compute: u32,
    ) {
        let vectors = one(handle, n, x, x_type, incx)?.computed_in(compute)?;
        vectors.expect("the result", result_type, same)?.sum(reduction::Operation::Asum, result)
    }

    fn cublasIsamax_v2<F32> | cublasIdamax_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, result: Pointer) {
        one(handle, n, x, TYPES[0], incx)?.reduce(reduction::Operation::Iamax, result, size_of::<Int>())
    }

    fn cublasIamaxEx<> (handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Pointer) {
        one(handle, n, x, x_type, incx)?.reduce(reduction::Operation::Iamax, result, size_of::<Int>())
    }

    fn cublasIsamin_v2<F32> | cublasIdamin_v2<F64> (handle: Handle, n: Int, x: Pointer, incx: Int, result: Pointer) {
        one(handle, n, x, TYPES[0], incx)?.reduce(reduction::Operation::Iamin, result, size_of::<Int>())
    }

    fn cublasIaminEx<> (handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Pointer) {
        one(handle, n, x, x_type, incx)?.reduce(reduction::Operation::Iamin, result, size_of::<Int>())
    }
}
