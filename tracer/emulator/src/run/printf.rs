//! Device `printf`. As on hardware, the host's C library formats each conversion.

use std::ffi::{CString, c_char, c_int};

use super::Machine;
use crate::fault::Executed;

/// The most output that one host thread holds for the runtime. A GPU holds less, and also drops text.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// The longest string, and the most text of one conversion.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// A conversion's value.
enum Value {
    Integer(u64),
    Real(f64),
    Text(CString),
}

/// The packed arguments of one call, each aligned to its size.
struct Arguments {
    lane: usize,
    next: u64,
    count: u64,
}

impl Machine<'_> {
    /// `vprintf(format, arguments)`, which returns the number of arguments, or -1 without a format.
    pub(super) fn printf(&mut self, lane: usize, format: u64, arguments: u64) -> Executed<u64> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.c_string(lane, format, usize::MAX)?;
        let (mut rest, mut arguments) = (&format[..], Arguments { lane, next: arguments, count: 0 });
        let mut text = Vec::new();
        while let Some(percent) =
            rest.iter().position(|&byte| byte == b'%').filter(|_| text.len() < MAX_OUTPUT_BYTES)
        {
            text.extend(&rest[..percent]);
            let length =
                rest[percent + 1..].iter().position(|byte| !b"-+ #0123456789.*hlLzjt".contains(byte));
            let end = length.map_or(rest.len(), |length| percent + length + 2);
            text.extend(self.convert(&rest[percent..end], &mut arguments)?);
            rest = &rest[end..];
        }
        text.extend(rest);
        self.print(lane, text);
        Ok(arguments.count)
    }

    /// Adds to the block's output.
    pub fn print(&mut self, lane: usize, text: Vec<u8>) {
        if self.host.output_bytes + text.len() > MAX_OUTPUT_BYTES {
            self.warn(self.pc, lane, || {
                format!("printf has written {MAX_OUTPUT_BYTES} bytes, and drops what follows")
            });
        } else {
            self.host.output_bytes += text.len();
            let (cluster, _) = self.launch.cluster_of(self.block.number);
            match self.host.output.last_mut() {
                Some((last, earlier)) if *last == cluster => earlier.extend(text),
                _ => self.host.output.push((cluster, text)),
            }
        }
    }

    /// The bytes at a generic address up to a zero, or up to `limit`.
    pub(super) fn c_string(&mut self, lane: usize, address: u64, limit: usize) -> Executed<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < limit.min(MAX_TEXT_BYTES) {
            let mut byte = [0];
            self.read_unaligned(lane, address.wrapping_add(text.len() as u64), &mut byte)?;
            if byte == [0] {
                break;
            }
            text.extend(byte);
        }
        Ok(text)
    }

    /// The text of one conversion, such as `%-8.3lf`. One that is malformed stands for itself.
    fn convert(&mut self, written: &[u8], arguments: &mut Arguments) -> Executed<Vec<u8>> {
        let Some((&kind, options)) = written[1..].split_last() else { return Ok(written.to_vec()) };
        if kind == b'%' {
            return Ok(b"%".to_vec());
        }
        let Some(options) = Options::parse(options).filter(|_| b"diouxXcpsfFeEgGaA".contains(&kind)) else {
            return Ok(written.to_vec());
        };
        let mut number = |text: &str, absent| -> Executed<c_int> {
            let number = match text {
                "*" => self.next_argument(arguments, 4)? as c_int,
                _ => text.parse().unwrap_or(absent),
            };
            Ok(number.clamp(-(MAX_TEXT_BYTES as c_int), MAX_TEXT_BYTES as c_int))
        };
        let (width, precision) =
            (number(options.width, 0)?, options.precision.map_or(Ok(-1), |text| number(text, 0))?);
        let is_long = options.length.contains(['l', 'L', 'z', 'j', 't']);
        let (length, value) = match kind {
            b'c' => ("", Value::Integer(self.next_argument(arguments, 4)?)),
            b'p' => ("", Value::Integer(self.next_argument(arguments, 8)?)),
            b's' => ("", Value::Text(self.string_argument(arguments, precision)?)),
            _ if b"fFeEgGaA".contains(&kind) => {
                ("", Value::Real(f64::from_bits(self.next_argument(arguments, 8)?)))
            }
            _ if is_long => ("ll", Value::Integer(self.next_argument(arguments, 8)?)),
            _ => (options.length, Value::Integer(self.next_argument(arguments, 4)?)),
        };
        let specification = format!("%{}*.*{length}{}\0", options.flags, char::from(kind));
        Ok(format_value(&specification, width, precision, &value))
    }

    fn string_argument(&mut self, arguments: &mut Arguments, precision: c_int) -> Executed<CString> {
        let text = match self.next_argument(arguments, 8)? {
            0 => b"(null)".to_vec(),
            address => {
                self.c_string(arguments.lane, address, usize::try_from(precision).unwrap_or(usize::MAX))?
            }
        };
        Ok(CString::new(text).unwrap_or_default())
    }

    fn next_argument(&mut self, arguments: &mut Arguments, size: usize) -> Executed<u64> {
        let address = arguments.next.wrapping_add(size as u64 - 1) & !(size as u64 - 1);
        (arguments.next, arguments.count) = (address.wrapping_add(size as u64), arguments.count + 1);
        let mut bytes = [0; 8];
        // A format can ask for more than was passed. A GPU then prints whatever follows.
        if self.read_unaligned(arguments.lane, address, &mut bytes[..size]).is_err() {
            self.warn(self.pc, arguments.lane, || "printf has fewer arguments than its format needs".into());
        }
        Ok(u64::from_le_bytes(bytes))
    }
}

/// What stands between `%` and the conversion's letter.
struct Options<'a> {
    flags: &'a str,
    width: &'a str,
    precision: Option<&'a str>,
    length: &'a str,
}

impl<'a> Options<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        let (flags, text) = text.split_at(text.find(|c| !"-+ #0".contains(c)).unwrap_or(text.len()));
        let (numbers, length) =
            text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let (width, precision) =
            numbers.split_once('.').map_or((numbers, None), |(width, rest)| (width, Some(rest)));
        let is_number = |text: &str| text == "*" || text.bytes().all(|byte| byte.is_ascii_digit());
        let is_length = ["", "h", "hh", "l", "ll", "L", "z", "j", "t"].contains(&length);
        (is_number(width) && precision.is_none_or(is_number) && is_length).then_some(Self {
            flags,
            width,
            precision,
            length,
        })
    }
}

/// Formats one value. `specification` ends in a zero, and takes a width, a precision and that kind of value.
fn format_value(specification: &str, width: c_int, precision: c_int, value: &Value) -> Vec<u8> {
    let print = |into: &mut [u8]| {
        let (start, size, format) =
            (into.as_mut_ptr().cast::<c_char>(), into.len(), specification.as_ptr().cast());
        // SAFETY: we built the format for exactly these arguments. An `int` is passed like a `long`.
        unsafe {
            match value {
                Value::Integer(integer) => libc::snprintf(start, size, format, width, precision, *integer),
                Value::Real(real) => libc::snprintf(start, size, format, width, precision, *real),
                Value::Text(text) => libc::snprintf(start, size, format, width, precision, text.as_ptr()),
            }
        }
    };
    let mut text = vec![0; usize::try_from(print(&mut [])).unwrap_or(0) + 1];
    print(&mut text);
    text.pop();
    text
}
