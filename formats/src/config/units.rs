//! Quantities as people write them: `48KiB`, `48 KB`, `924MHz`, `0xC0000000`.

/// What a whole number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Things, with no suffix.
    Count,
    /// Cycles.
    Cycles,
    /// Bytes. `KB` is 1,024 of them, as cache sizes are quoted.
    Bytes,
    /// A frequency.
    Hertz,
    /// A bandwidth. `GB/s` is 10^9, as links are quoted.
    BytesPerSecond,
    /// A device address, shown in hexadecimal.
    Address,
}

/// Below this many bytes a second, a number has lost its unit.
const SLOWEST_PLAIN_BANDWIDTH: u64 = 1_000_000;

type Suffixes = &'static [(&'static str, u64)];

impl Unit {
    /// The suffixes that we write, largest first.
    fn suffixes(self) -> Suffixes {
        match self {
            Self::Count | Self::Cycles | Self::Address => &[],
            Self::Bytes => &[("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)],
            Self::Hertz => &[("MHz", 1_000_000), ("kHz", 1_000), ("Hz", 1)],
            Self::BytesPerSecond => &[("GB/s", 1_000_000_000), ("MB/s", 1_000_000), ("B/s", 1)],
        }
    }

    /// The suffixes that we only read.
    fn other_suffixes(self) -> Suffixes {
        match self {
            Self::Count | Self::Address => &[],
            Self::Cycles => &[("cycles", 1), ("cycle", 1)],
            Self::Bytes => &[
                ("GB", 1 << 30),
                ("MB", 1 << 20),
                ("KB", 1 << 10),
                ("G", 1 << 30),
                ("M", 1 << 20),
                ("K", 1 << 10),
                ("B", 1),
                ("bytes", 1),
            ],
            Self::Hertz => &[("GHz", 1_000_000_000)],
            Self::BytesPerSecond => &[("GiB/s", 1 << 30), ("MiB/s", 1 << 20)],
        }
    }

    /// The name of the unit that plain numbers are in; empty for counts and addresses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count | Self::Address => "",
            Self::Cycles => "cycles",
            Self::Bytes => "bytes",
            Self::Hertz => "Hz",
            Self::BytesPerSecond => "bytes/s",
        }
    }

    /// Reads a quantity, or says why it is none.
    pub fn parse(self, text: &str) -> Result<u64, String> {
        let digits = text.replace('_', "").to_ascii_lowercase();
        if let Some(hex) = digits.strip_prefix("0x") {
            return u64::from_str_radix(hex, 16).map_err(|_| format!("`{text}` is not a hexadecimal number"));
        }
        if self == Self::BytesPerSecond && counts_bits(text.trim()) {
            return Err(format!("`{text}` counts bits; divide by 8, and write bytes as in `8GB/s`"));
        }
        let end = digits.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(digits.len());
        let (number, suffix) = (&digits[..end], digits[end..].trim());
        let mut known = self.suffixes().iter().chain(self.other_suffixes()).chain(&[("", 1)]);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (Some(&(_, scale)), Ok(mantissa)) = (
            known.find(|(name, _)| name.eq_ignore_ascii_case(suffix)),
            format!("{whole}{fraction}").parse::<u64>(),
        ) else {
            return Err(format!("`{text}` is not {}", self.example()));
        };
        if scale == 1 && fraction.len() == 3 {
            return Err(format!("`{text}` may have a point between its thousands; write it without one"));
        }
        if self == Self::BytesPerSecond
            && suffix.is_empty()
            && (1..SLOWEST_PLAIN_BANDWIDTH).contains(&mantissa)
        {
            return Err(format!(
                "`{text}` has no unit, so it would be bytes a second; write it as in `{text}GB/s`"
            ));
        }
        let scaled = u128::from(mantissa) * u128::from(scale);
        match u32::try_from(fraction.len()).ok().and_then(|places| 10u128.checked_pow(places)) {
            Some(divisor) if scaled % divisor == 0 => {
                u64::try_from(scaled / divisor).map_err(|_| format!("`{text}` is too large"))
            }
            _ => Err(format!("`{text}` does not come to a whole number")),
        }
    }

    fn example(self) -> &'static str {
        match self {
            Self::Count => "a whole number",
            Self::Cycles => "a number of cycles",
            Self::Bytes => "a size such as `128` or `48KiB`",
            Self::Hertz => "a frequency such as `924MHz`",
            Self::BytesPerSecond => "a bandwidth such as `8GB/s`",
            Self::Address => "an address such as `0xC0000000`",
        }
    }

    /// Writes a quantity with the largest suffix that keeps it exact.
    pub(super) fn format(self, value: u64) -> String {
        match self.suffixes().iter().find(|&&(_, scale)| value != 0 && value.is_multiple_of(scale)) {
            Some((suffix, scale)) => format!("{}{suffix}", value / scale),
            None if self == Self::Address => format!("{value:#x}"),
            None => value.to_string(),
        }
    }
}

/// `Gb/s`, `Gbit/s` and `Gbps` do. All in lower case, `gb/s` is only hastily typed.
fn counts_bits(text: &str) -> bool {
    let has_capital = text.contains(char::is_uppercase);
    text.to_ascii_lowercase().contains("bit") || text.ends_with("bps") || has_capital && text.ends_with("b/s")
}
