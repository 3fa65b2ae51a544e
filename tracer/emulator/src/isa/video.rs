//! The video instructions, which compute on bytes and halves of words.
//!
//! Today's GPUs emulate them, and depart from the ISA's text in the places noted here.

use super::Emitter;
use super::bits::limit;
use crate::ir::{CountMode, Part, Video, VideoFunction as Function};
use crate::numeric::integer::{clamp, number};

pub(super) fn emit(e: &mut Emitter, video: Video) {
    match video {
        Video::Scalar { function, parts, count, saturate, secondary } => {
            e.per_lane(move |x| scalar(x, function, parts, count, saturate, secondary))
        }
        Video::MultiplyAdd { factors: [a, b], negate_product, negate_addend, plus_one, saturate, shift } => {
            let signed = a.signed || b.signed || negate_product || negate_addend;
            e.per_lane(move |x| {
                let signed_by = |negate, value: i128| if negate { -value } else { value };
                // The addend is extended by its sign even when all types are unsigned.
                let addend = signed_by(negate_addend, number(x[2], 32, true)) + i128::from(plus_one);
                let sum = signed_by(negate_product, read(a, x[0]) * read(b, x[1])) + addend;
                let value = number((number(sum as u64, 64, signed) >> shift) as u64, 64, true);
                (if saturate { clamp(value, 32, signed) } else { value }) as u64
            })
        }
        Video::Packed { function, width, signed, saturate, accumulate, written, picked } => {
            e.per_lane(move |x| {
                let (both, part) =
                    (x[1] << 32 | x[0], |at: u8, signed| Part { start: at * width, width, signed });
                (0..32 / width).filter(|element| written >> element & 1 != 0).fold(x[2], |word, element| {
                    let pick =
                        |side: usize| read(part(picked[side][usize::from(element)], signed[1 + side]), both);
                    let (value, result) = (apply(function, pick(0), pick(1)), part(element, signed[0]));
                    let value =
                        (if saturate { clamp(value, width.into(), result.signed) } else { value }) as u64;
                    if accumulate {
                        word.wrapping_add(value)
                    } else {
                        merge(result, word, value << result.start)
                    }
                })
            })
        }
    }
}

fn apply(function: Function, a: i128, b: i128) -> i128 {
    match function {
        Function::Add => a + b,
        Function::Subtract => a - b,
        Function::Average => (a + b + i128::from(a + b >= 0)) >> 1,
        Function::AbsoluteDifference => (a - b).abs(),
        Function::Min => a.min(b),
        Function::Max => a.max(b),
        // The shifted value has only 34 bits.
        Function::ShiftLeft => number((a << b) as u64, 34, true),
        Function::ShiftRight => a >> b,
        Function::Equal => (a == b).into(),
        Function::NotEqual => (a != b).into(),
        Function::Less => (a < b).into(),
        Function::LessOrEqual => (a <= b).into(),
        Function::Greater => (a > b).into(),
        Function::GreaterOrEqual => (a >= b).into(),
    }
}

fn read(part: Part, word: u64) -> i128 {
    number(word >> part.start, part.width.into(), part.signed)
}

/// `word`, with the bits of one part taken from `other`.
fn merge(part: Part, word: u64, other: u64) -> u64 {
    word ^ (word ^ other) & ((1 << part.width) - 1) << part.start
}

fn scalar(
    x: &[u64],
    function: Function,
    [result, a, b]: [Part; 3],
    count: Option<CountMode>,
    saturate: bool,
    secondary: Option<Function>,
) -> u64 {
    let (width, signed) = (u32::from(result.width), result.signed);
    let is_sum = matches!(function, Function::Add | Function::Subtract | Function::AbsoluteDifference);
    let right = count.map_or(read(b, x[1]), |mode| limit(mode)(read(b, x[1]) as u32).into());
    let value = match apply(function, read(a, x[0]), right) {
        value if !saturate => value,
        // An unsigned sum or difference is not clamped from above.
        value if is_sum && !signed && width == 32 => value.max(0),
        // For a byte or a half, a negative result counts as a large one.
        ..0 if width < 32 => clamp(i128::MAX, width, signed),
        value => clamp(value, width, signed),
    } as u64;
    match secondary {
        // The first result is cut to a word before the second operation.
        Some(then) => apply(then, number(value, 32, signed), number(x[2], 32, signed)) as u64,
        None if width == 32 => value,
        // `.h1` takes the upper half of the result, where a byte selector takes the lowest byte.
        None => merge(result, x[2], if width == 8 { value << result.start } else { value }),
    }
}
