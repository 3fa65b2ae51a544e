//! Arithmetic on floats of up to 32 bits, in any format and mode.

use super::format::{Format, Rounding, rectify, saturate};
use super::rounding::sticky_sum;

/// What the modifiers ask of operands and results of up to 32 bits.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub format: Format,
    pub rounding: Rounding,
    pub flush: bool,
    pub saturate: bool,
    pub relu: bool,
}

impl Mode {
    pub fn new(format: Format, rounding: Rounding, flush: bool) -> Self {
        Self { format, rounding, flush, saturate: false, relu: false }
    }

    #[inline(always)]
    pub fn read(self, bits: u32) -> f64 {
        self.format.decode(if self.flush { self.format.flush(bits) } else { bits })
    }

    #[inline(always)]
    pub fn write(self, value: f64) -> u32 {
        let value = if self.saturate { saturate(value) } else { value };
        let value = if self.relu { rectify(value, f64::INFINITY) } else { value };
        self.format.encode(value, self.rounding, self.flush)
    }

    /// The product of two such floats is exact in a double.
    #[inline(always)]
    pub fn fma(self, a: u32, b: u32, c: u32) -> u32 {
        self.write(sticky_sum(self.read(a) * self.read(b), self.read(c), self.rounding))
    }
}
