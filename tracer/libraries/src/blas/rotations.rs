//! Making Givens rotations, and applying the modified kind. Their few numbers are worked out on the host.

use half::{bf16, f16};

use super::entry::{entry_points, routines};
use super::handle::{Handle, Modes};
use super::level1::{Vectors, two};
use super::status::{Result, Status, null};
use super::types::{Scalar, element};
use crate::driver;
use crate::kernels::Element;
use crate::kernels::vector::Operation;
use crate::pointer::Pointer;

// The forms of a modified rotation, by which of its four numbers are stored.
const IDENTITY: f64 = -2.0;
const FULL: f64 = -1.0;
const UNIT_DIAGONAL: f64 = 0.0;
const UNIT_ANTIDIAGONAL: f64 = 1.0;

/// Reads and writes numbers of one type, where the pointer mode has them.
struct Numbers {
    modes: Modes,
    element: Element,
}

impl Numbers {
    fn get(&self, array: Pointer, index: usize) -> Result<f64> {
        let bytes = self.element.bytes() as usize;
        let mut word =
            self.modes.scalar("an argument", array.plus(index * bytes), self.element)?.word.to_le_bytes();
        if self.modes.scalars_on_device {
            let address = u64::from_le_bytes(word);
            driver::download(&mut word[..bytes], address, self.modes.stream)?;
        }
        let bits = u64::from_le_bytes(word);
        Ok(match self.element {
            Element::F16 => f16::from_bits(bits as u16).into(),
            Element::Bf16 => bf16::from_bits(bits as u16).into(),
            Element::F32 => f32::from_bits(bits as u32).into(),
            Element::F64 => f64::from_bits(bits),
        })
    }

    fn set(&self, array: Pointer, index: usize, value: f64) -> Result {
        let word = match self.element {
            Element::F16 => f16::from_f64(value).to_bits().into(),
            Element::Bf16 => bf16::from_f64(value).to_bits().into(),
            wide => Scalar::of(value, wide).word,
        };
        let word = u64::to_le_bytes(word);
        let bytes = &word[..self.element.bytes() as usize];
        let place = array.plus(index * bytes.len());
        if self.modes.scalars_on_device && !place.is_null() {
            return Ok(driver::upload(place.address(), bytes, self.modes.stream)?);
        }
        place.write(bytes).ok_or_else(|| null("an argument"))
    }
}

/// The rotation that turns `(a, b)` into `(r, 0)`, as `[r, z, c, s]`. From z alone, c and s can be found again.
fn givens(a: f64, b: f64) -> [f64; 4] {
    let a_is_larger = a.abs() > b.abs();
    let r = a.hypot(b).copysign(if a_is_larger { a } else { b });
    if r == 0.0 {
        return [0.0, 0.0, 1.0, 0.0];
    }
    let (c, s) = (a / r, b / r);
    let z = match (a_is_larger, c == 0.0) {
        (true, _) => s,
        (_, true) => 1.0,
        _ => 1.0 / c,
    };
    [r, z, c, s]
}

/// A rotation without square roots, which zeroes the second part of `(sqrt(d1) * x, sqrt(d2) * y)`.
#[derive(Debug, PartialEq)]
struct Modified {
    form: f64,
    /// h11, h21, h12 and h22.
    matrix: [f64; 4],
    weights: [f64; 2],
    x: f64,
}

impl Modified {
    /// What a BLAS gives for weights that have no real rotation.
    const IMPOSSIBLE: Self = Self { form: FULL, matrix: [0.0; 4], weights: [0.0; 2], x: 0.0 };

    fn new([d1, d2]: [f64; 2], x: f64, y: f64) -> Self {
        let (first, second) = (d1 * x * x, d2 * y * y);
        if d1 < 0.0 {
            Self::IMPOSSIBLE
        } else if d2 * y == 0.0 {
            Self { form: IDENTITY, matrix: [1.0, 0.0, 0.0, 1.0], weights: [d1, d2], x }
        } else if first.abs() > second.abs() {
            let (growth, matrix) = (1.0 + second / first, [1.0, -y / x, d2 * y / (d1 * x), 1.0]);
            Self { form: UNIT_DIAGONAL, matrix, weights: [d1 / growth, d2 / growth], x: x * growth }
                .rescaled()
        } else if second < 0.0 {
            Self::IMPOSSIBLE
        } else {
            let (growth, matrix) = (1.0 + first / second, [d1 * x / (d2 * y), -1.0, 1.0, x / y]);
            Self { form: UNIT_ANTIDIAGONAL, matrix, weights: [d2 / growth, d1 / growth], x: y * growth }
                .rescaled()
        }
    }

    /// Moves powers of two from the weights to the matrix's rows, until the weights are of a moderate size.
    fn rescaled(mut self) -> Self {
        const STEP: f64 = 4096.0;
        for row in 0..2 {
            while self.weights[row].is_normal() && self.weights[row].abs().log(STEP).abs() >= 2.0 {
                let scale = if self.weights[row].abs() > 1.0 { STEP } else { 1.0 / STEP };
                self.form = FULL;
                self.weights[row] /= scale * scale;
                self.matrix[row] *= scale;
                self.matrix[row + 2] *= scale;
                self.x *= if row == 0 { scale } else { 1.0 };
            }
        }
        self
    }
}

/// The number of a modified rotation's matrix that its form implies, if it is not stored.
fn implied(form: f64, index: usize) -> Option<f64> {
    match (form, index) {
        (IDENTITY, _) => Some([1.0, 0.0, 0.0, 1.0][index]),
        (UNIT_DIAGONAL, 0 | 3) | (UNIT_ANTIDIAGONAL, 2) => Some(1.0),
        (UNIT_ANTIDIAGONAL, 1) => Some(-1.0),
        _ => None,
    }
}

/// The one type that all arguments of an `Ex` routine must have.
fn common(codes: &[u32]) -> Result<Element> {
    if codes.iter().any(|&code| code != codes[0]) {
        return Err(Status::NotSupported.because("the arguments have different types"));
    }
    element("the arguments", codes[0])
}

fn rotg(handle: Handle, element: Element, places: [Pointer; 4]) -> Result {
    let numbers = Numbers { modes: handle.modes()?, element };
    let results = givens(numbers.get(places[0], 0)?, numbers.get(places[1], 0)?);
    places.into_iter().zip(results).try_for_each(|(place, value)| numbers.set(place, 0, value))
}

fn rotmg(handle: Handle, element: Element, [d1, d2, x, y, parameters]: [Pointer; 5]) -> Result {
    let numbers = Numbers { modes: handle.modes()?, element };
    let made =
        Modified::new([numbers.get(d1, 0)?, numbers.get(d2, 0)?], numbers.get(x, 0)?, numbers.get(y, 0)?);
    let results = [(d1, made.weights[0]), (d2, made.weights[1]), (x, made.x), (parameters, made.form)];
    results.into_iter().try_for_each(|(place, value)| numbers.set(place, 0, value))?;
    let mut stored = (0..4).filter(|&index| implied(made.form, index).is_none());
    stored.try_for_each(|index| numbers.set(parameters, index + 1, made.matrix[index]))
}

fn rotm(vectors: &Vectors, parameters: Pointer) -> Result {
    let numbers = Numbers { modes: vectors.modes, element: vectors.element };
    let form = numbers.get(parameters, 0)?;
    let factor = |(index, name)| {
        let value = implied(form, index).map_or_else(|| numbers.get(parameters, index + 1), Ok)?;
        Ok((name, Scalar::of(value, vectors.element)))
    };
    let factors =
        ["h11", "h21", "h12", "h22"].into_iter().enumerate().map(factor).collect::<Result<Vec<_>>>()?;
    if form == IDENTITY { Ok(()) } else { vectors.map(Operation::Rotm, &factors) }
}

entry_points! {
    fn cublasSrotg_v2(handle: Handle, a: Pointer, b: Pointer, c: Pointer, s: Pointer) { rotg(handle, Element::F32, [a, b, c, s]) }
    fn cublasDrotg_v2(handle: Handle, a: Pointer, b: Pointer, c: Pointer, s: Pointer) { rotg(handle, Element::F64, [a, b, c, s]) }

    fn cublasRotgEx(handle: Handle, a: Pointer, b: Pointer, ab_type: u32, c: Pointer, s: Pointer, cs_type: u32) {
        rotg(handle, common(&[ab_type, cs_type])?, [a, b, c, s])
    }

    fn cublasRotmgEx(
        handle: Handle, d1: Pointer, d1_type: u32, d2: Pointer, d2_type: u32, x: Pointer, x_type: u32,
        y: Pointer, y_type: u32, parameters: Pointer, parameter_type: u32,
    ) {
        rotmg(handle, common(&[d1_type, d2_type, x_type, y_type, parameter_type])?, [d1, d2, x, y, parameters])
    }

    fn cublasSrotmg_v2(handle: Handle, d1: Pointer, d2: Pointer, x: Pointer, y: Pointer, parameters: Pointer) {
        rotmg(handle, Element::F32, [d1, d2, x, y, parameters])
    }

    fn cublasDrotmg_v2(handle: Handle, d1: Pointer, d2: Pointer, x: Pointer, y: Pointer, parameters: Pointer) {
        rotmg(handle, Element::F64, [d1, d2, x, y, parameters])
    }
}

routines! {
    fn cublasRotmEx<> (
        handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        parameters: Pointer, parameter_type: u32,
    ) {
        common(&[x_type, parameter_type])?;
        rotm(&two(handle, n, [(x, x_type, incx), (y, y_type, incy)])?, parameters)
    }

    fn cublasSrotm_v2<F32> | cublasDrotm_v2<F64> (
        handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, parameters: Pointer,
    ) {
        rotm(&two(handle, n, [(x, TYPES[0], incx), (y, TYPES[0], incy)])?, parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_has_the_sign_of_the_larger_part() {
        assert_eq!(givens(-4.0, 3.0), [-5.0, -0.6, 0.8, -0.6]);
        assert_eq!(givens(3.0, 4.0), [5.0, 1.0 / 0.6, 0.6, 0.8]);
        assert_eq!(givens(0.0, 2.0), [2.0, 1.0, 0.0, 1.0]);
    }

    #[test]
    fn a_modified_rotation_zeroes_y_and_keeps_the_weighted_length() {
        for (weights, x, y) in [([2.0, 3.0], 5.0, 1.0), ([2.0, 3.0], 1.0, 5.0), ([1e20, 1e-20], 1.0, 7.0)] {
            let made = Modified::new(weights, x, y);
            let [h11, h21, h12, h22] = made.matrix;
            let length = weights[0] * x * x + weights[1] * y * y;
            assert!((h21 * x + h22 * y).abs() <= 1e-12 * (h22 * y).abs());
            assert!(((h11 * x + h12 * y) / made.x - 1.0).abs() < 1e-12);
            assert!((made.weights[0] * made.x * made.x / length - 1.0).abs() < 1e-12);
            assert!(made.weights.iter().all(|weight| (6e-8..2e7).contains(weight)), "{made:?}");
        }
    }
}
