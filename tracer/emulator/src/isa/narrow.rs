//! The forms of `cvt` that serve machine learning: pairs of halves, 8-bit floats, tf32 and packed integers.

use super::Emitter;
use super::convert::nearest_half;
use super::float::join_halves;
use crate::ir::Narrowing;
use crate::numeric::format::{Format, Rounding};
use crate::numeric::integer::{clamp, number};
use crate::numeric::mode::Mode;

pub(super) fn convert(
    e: &mut Emitter,
    Narrowing { to, from, count, rounding, ties_away, relu, finite }: Narrowing,
) {
    let (result_type, mode) = (e.result_type(), Mode { relu, ..Mode::new(to, rounding, false) });
    let limit = if finite { to.decode(to.largest) } else { f64::INFINITY };
    if (to.width, count, from, rounding) == (16, 2, Format::F32, Rounding::Nearest) && !relu && !finite {
        let (result, [upper, lower]) = e.signature();
        let halves = [lower, upper].map(|source| {
            let half = e.temporary(result_type);
            nearest_half(e, half, source, to == Format::BF16);
            half
        });
        join_halves(e, result, halves);
        return;
    }
    if ties_away && !relu && !finite {
        // Half a last place more, then truncation, which may give an infinity.
        let nan = to.nan() << 13;
        return e
            .unary(move |a: f32| if a.is_nan() { nan } else { a.to_bits().wrapping_add(0x1000) & !0x1fff });
    }
    let element = move |bits: u64| {
        let value = from.decode(bits as u32);
        // Half a last place more, then truncation.
        let value = if ties_away && value.is_finite() {
            from.decode((bits as u32 + 0x1000) & !0x1fff)
        } else {
            value
        };
        u64::from(mode.write(value.clamp(-limit, limit)))
    };
    // tf32 sits at the top of its word.
    let shift = result_type.bits() - count * to.width;
    e.per_lane(move |x| match *x {
        [upper, lower] => element(upper) << to.width | element(lower),
        _ if count == 2 => element(x[0] >> from.width) << to.width | element(x[0]),
        _ => element(x[0]) << shift,
    })
}

pub(super) fn pack(e: &mut Emitter, signed: bool, width: u32) {
    e.per_lane(move |x| {
        let field = |bits| clamp(number(bits, 32, true), width, signed) as u64 & ((1 << width) - 1);
        (x.get(2).unwrap_or(&0) << width | field(x[0])) << width | field(x[1])
    })
}
