//! From cuBLASLt's descriptors to a product, and to the sum that is its bias gradient.

use super::descriptors::{self as key, Descriptor, LIKE_OUTPUT};
use crate::blas::product::{Matrix, Product};
use crate::blas::status::{Result, Status, lacking, require};
use crate::blas::types::{Compute, Scalar, element, extent, transposes};
use crate::driver::Stream;
use crate::kernels::Element;
use crate::kernels::gemm::Activation;
use crate::pointer::Pointer;

const FULL_FILL: u32 = 2;
const POINTER_ARRAY: u32 = 1;

/// What an epilogue does with the bias vector.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bias {
    Unused,
    Added,
    /// These write the sums of a matrix's rows to it.
    GradientOfD,
    GradientOfA,
    GradientOfB,
}

/// The parts of a `cublasLtEpilogue_t`.
fn epilogue(code: u32) -> Result<(Activation, Bias)> {
    const BIAS: u32 = 4;
    const BIAS_GRADIENT: u32 = 16;
    let forward = if code & BIAS == 0 { Bias::Unused } else { Bias::Added };
    let backward = if code & BIAS_GRADIENT == 0 { Bias::Unused } else { Bias::GradientOfD };
    Ok(match code {
        1 | 4 => (Activation::None, forward),
        2 | 6 => (Activation::Relu, forward),
        130 | 134 => (Activation::ReluAux, forward),
        32 | 36 => (Activation::Gelu, forward),
        160 | 164 => (Activation::GeluAux, forward),
        136 | 152 => (Activation::ReluGradient, backward),
        192 | 208 => (Activation::GeluGradient, backward),
        256 => (Activation::None, Bias::GradientOfA),
        512 => (Activation::None, Bias::GradientOfB),
        _ => return Err(Status::NotSupported.because(format!("{code} is no cublasLtEpilogue_t"))),
    })
}

/// A matrix with what its layout says.
struct Described {
    matrix: Matrix,
    extents: [u32; 2],
    batches: u32,
    indirect: bool,
}

impl Described {
    fn new(name: &str, layout: Descriptor, address: u64, turned: bool) -> Result<Self> {
        require!(!layout.is_null(), "the layout of {name} is null");
        let size = |what, attribute| extent(&format!("the {what} of {name}"), layout.get(attribute)?);
        let [rows, columns] = [size("height", key::ROWS)?, size("width", key::COLS)?];
        let by_rows = match layout.code(key::ORDER)? {
            order @ (0 | 1) => order == 1,
            _ => return Err(lacking(format_args!("the tiled order of {name}"))),
        };
        let (element, leading) = (element(name, layout.code(key::TYPE)?)?, layout.get(key::LD)?);
        let line = if by_rows { columns } else { rows };
        // A leading dimension of zero repeats one line, which is how programs broadcast a vector.
        let matrix = match leading {
            0 if name != "D" => Matrix { address, element, strides: [1, 0], batch_stride: 0 },
            _ => Matrix::column_major(
                &format!("the leading dimension of {name}"),
                address,
                element,
                line,
                leading,
            )?,
        };
        let matrix = Matrix {
            batch_stride: layout.get(key::STRIDED_BATCH_OFFSET)?,
            ..matrix.transposed_if(by_rows != turned)
        };
        let mode = layout.code(key::BATCH_MODE)?;
        if mode > POINTER_ARRAY {
            return Err(lacking("grouped products"));
        }
        let extents = if turned { [columns, rows] } else { [rows, columns] };
        Ok(Self {
            matrix,
            extents,
            batches: size("batch count", key::BATCH_COUNT)?,
            indirect: mode == POINTER_ARRAY,
        })
    }
}

/// All the work of one call.
pub(super) struct Matmul {
    pub product: Product,
    bias_gradient: Option<Product>,
}

impl Matmul {
    /// Checks the descriptors of A, B, C and D. Without scalars, both are taken to be one.
    pub(super) fn new(
        matmul: Descriptor,
        layouts: [Descriptor; 4],
        addresses: [u64; 4],
        scalars: Option<[Pointer; 2]>,
    ) -> Result<Self> {
        require!(!matmul.is_null(), "the matmul's descriptor is null");
        let turned = [
            transposes("TRANSA", matmul.code(key::TRANSA)?)?,
            transposes("TRANSB", matmul.code(key::TRANSB)?)?,
        ];
        if matmul.code(key::TRANSC)? != 0 {
            return Err(Status::NotSupported.because("C cannot be transposed"));
        }
        if matmul.code(key::FILL_MODE)? != FULL_FILL {
            return Err(lacking("products that fill a triangle"));
        }
        let described = |index: usize, turned| {
            Described::new(["A", "B", "C", "D"][index], layouts[index], addresses[index], turned)
        };
        let (a, b) = (described(0, turned[0])?, described(1, !turned[1])?);
        let (c, d) = (described(2, false)?, described(3, false)?);
        let ([m, k], [n, depth]) = (a.extents, b.extents);
        require!(k == depth, "op(A) is {m} by {k}, and op(B) is {depth} by {n}");
        for (name, [rows, columns]) in [("C", c.extents), ("D", d.extents)] {
            require!(
                [rows, columns] == [m, n],
                "the product is {m} by {n}, and {name} is {rows} by {columns}"
            );
        }
        let (batches, indirect) = (d.batches, d.indirect);
        require!(
            [&a, &b, &c].iter().all(|it| it.batches == batches),
            "the matrices have different batch counts"
        );
        require!(
            [&a, &b, &c].iter().all(|it| it.indirect == indirect),
            "the matrices have different batch modes"
        );

        let compute = Compute::of(matmul.code(key::COMPUTE_TYPE)?)?;
        compute.check(a.matrix.element, b.matrix.element, d.matrix.element)?;
        if c.matrix.element != d.matrix.element {
            return Err(Status::NotSupported.because("C and D have different types"));
        }
        let scalars = Self::scalars(matmul, compute.scale, scalars)?;
        let plain = Product::plain([m, n, k], [a.matrix, b.matrix, c.matrix], scalars);
        Self::with_epilogue(
            Product { d: d.matrix, batches, indirect, precision: compute.precision, ..plain },
            matmul,
        )
    }

    fn scalars(matmul: Descriptor, wanted: Element, pointers: Option<[Pointer; 2]>) -> Result<[Scalar; 2]> {
        let scale = element("alpha and beta", matmul.code(key::SCALE_TYPE)?)?;
        require!(scale == wanted, "the scale type is {scale}, and the compute type needs {wanted}");
        let on_device = match matmul.code(key::POINTER_MODE)? {
            mode @ (0 | 1) => mode == 1,
            _ => return Err(lacking("vectors as alpha or beta")),
        };
        let Some([alpha, beta]) = pointers else { return Ok([Scalar::of(1.0, scale); 2]) };
        Ok([Scalar::at("alpha", alpha, scale, on_device)?, Scalar::at("beta", beta, scale, on_device)?])
    }

    fn with_epilogue(mut product: Product, matmul: Descriptor) -> Result<Self> {
        let ([m, n, k], (activation, role)) = (product.extents, epilogue(matmul.code(key::EPILOGUE)?)?);
        if product.indirect && (activation != Activation::None || role != Bias::Unused) {
            return Err(Status::NotSupported.because("arrays of pointers go with the default epilogue only"));
        }
        let output = product.d.element;
        let matrix = |name, [address, code, batch_stride]: [key::Attribute; 3], leading| -> Result<Matrix> {
            let element =
                if matmul.get(code)? == LIKE_OUTPUT { output } else { element(name, matmul.code(code)?)? };
            if element.wide() != output.wide() {
                return Err(
                    Status::NotSupported.because(format!("{name} is of {element}, and D is of {output}"))
                );
            }
            let (address, batch_stride) = (matmul.get(address)? as u64, matmul.get(batch_stride)?);
            Ok(Matrix { address, element, strides: [1, leading], batch_stride })
        };
        product.activation = activation;
        if activation.has_aux() {
            let keys =
                [key::EPILOGUE_AUX_POINTER, key::EPILOGUE_AUX_DATA_TYPE, key::EPILOGUE_AUX_BATCH_STRIDE];
            let aux = matrix("aux", keys, matmul.get(key::EPILOGUE_AUX_LD)?)?;
            let (leading, unit) = (aux.strides[1], if activation.has_mask() { 128 } else { 8 });
            require!(leading >= m.into(), "EPILOGUE_AUX_LD is {leading}, and D has {m} rows");
            let whole = leading % unit == 0 && aux.batch_stride % unit == 0;
            require!(whole, "EPILOGUE_AUX_LD and EPILOGUE_AUX_BATCH_STRIDE must be multiples of {unit}");
            product.aux = Some(aux);
        }
        let keys = [key::BIAS_POINTER, key::BIAS_DATA_TYPE, key::BIAS_BATCH_STRIDE];
        let bias = (role != Bias::Unused).then(|| matrix("the bias", keys, 0)).transpose()?;
        let is_stray =
            role == Bias::Unused && activation != Activation::None && matmul.get(key::BIAS_POINTER)? != 0;
        require!(!is_stray, "there is a BIAS_POINTER, and the epilogue has no bias");
        product.bias = bias.filter(|_| role == Bias::Added);
        let summed = match role {
            Bias::Unused | Bias::Added => None,
            Bias::GradientOfD => Some((product.d, [m, n])),
            Bias::GradientOfA => Some((product.a, [m, k])),
            Bias::GradientOfB => product.b.map(|b| (b, [n, k])),
        };
        let sums = |((matrix, extents), bias)| Product::row_sums(matrix, extents, bias, product.batches);
        Ok(Self { product, bias_gradient: summed.zip(bias).map(sums) })
    }

    pub(super) fn launch(&self, choice: usize, stream: Stream) -> Result {
        let Product { bias, aux, .. } = self.product;
        let bias = bias.or(self.bias_gradient.map(|gradient| gradient.d));
        require!(bias.is_none_or(|bias| bias.address != 0), "the epilogue needs a BIAS_POINTER");
        if aux.is_some_and(|aux| aux.address == 0) {
            return Err(Status::NotSupported.because("the epilogue needs an EPILOGUE_AUX_POINTER"));
        }
        self.product.launch(choice, stream)?;
        self.bias_gradient.map_or(Ok(()), |gradient| gradient.launch(0, stream))
    }
}
