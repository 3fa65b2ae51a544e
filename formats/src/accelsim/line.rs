//! One instruction line.

use std::fmt;
use std::str::{FromStr, SplitAsciiWhitespace};

use super::opcodes::Opcode;
use crate::trace::{LaneMask, WARP_SIZE, lanes, limits};

/// A register of the machine, as in `R4` or `UP1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineRegister {
    pub file: RegisterFile,
    pub number: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RegisterFile {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
}

impl RegisterFile {
    const ALL: [Self; 4] = [Self::General, Self::Uniform, Self::Predicate, Self::UniformPredicate];

    fn prefix(self) -> &'static str {
        ["R", "UR", "P", "UP"][self as usize]
    }

    /// The last register of each file is a constant: it reads as zero or true, and ignores writes.
    pub fn constant(self) -> u8 {
        [255, 63, 7, 7][self as usize]
    }
}

impl MachineRegister {
    pub fn parse(name: &str) -> Option<Self> {
        let in_file =
            |file: RegisterFile| Some(Self { file, number: name.strip_prefix(file.prefix())?.parse().ok()? });
        RegisterFile::ALL.into_iter().find_map(in_file)
    }
}

impl fmt::Display for MachineRegister {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.file.prefix(), self.number)
    }
}

/// The part of a line that is the same each time the instruction runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StaticPart {
    pub pc: u64,
    pub source_line: u32,
    pub opcode: String,
    pub destinations: Vec<MachineRegister>,
    pub sources: Vec<MachineRegister>,
    /// As the line states it. It is 0 for a bulk copy.
    pub lane_bytes: u32,
    pub immediates: [i64; 2],
    /// For a warpgroup's multiply-add, whether it closes a group. Older tracers do not say.
    pub commits: Option<bool>,
}

/// What the line of a bulk copy adds.
#[derive(Debug, Default)]
pub struct BulkPart {
    pub element_bytes: u32,
    /// The mbarrier that counts its bytes; 0 if it has none.
    pub barrier: u32,
    /// The blocks that a multicast reaches.
    pub ranks: u16,
    /// With those that are filled in.
    pub bytes: u32,
    /// Of each element in global memory.
    pub addresses: Vec<u64>,
}

/// What a file's header says about its lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub version: u32,
    pub has_source_lines: bool,
}

/// A parsed line. Parsing into a used one allocates nothing.
#[derive(Debug, Default)]
pub struct Line {
    pub fixed: StaticPart,
    pub mask: LaneMask,
    pub addresses: [u64; WARP_SIZE],
    /// Whether `bulk` is of this line.
    pub has_bulk: bool,
    pub bulk: BulkPart,
    /// Each source's value in each lane, if the tracer noted them.
    pub values: Vec<[u32; WARP_SIZE]>,
}

#[derive(Clone)]
struct Fields<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Fields<'a> {
    fn parse<T>(&mut self, what: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<T, String> {
        let field = self.0.next().ok_or_else(|| format!("the line ends where {what} should be"))?;
        parse(field).ok_or_else(|| format!("expected {what}, found {field:?}"))
    }

    /// Takes the next field only if it parses.
    fn optional<T>(&mut self, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        parse(self.0.clone().next()?).inspect(|_| _ = self.0.next())
    }

    fn decimal<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        self.parse(what, |field| field.parse().ok())
    }

    fn at_most(&mut self, what: &str, most: u32) -> Result<u32, String> {
        self.parse(what, |field| field.parse().ok().filter(|&number| number <= most))
    }

    fn hex<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T, String> {
        self.parse(what, |field| parse_hex(field)?.try_into().ok())
    }

    fn registers(&mut self, out: &mut Vec<MachineRegister>) -> Result<(), String> {
        out.clear();
        for _ in 0..self.decimal::<u8>("a count of registers")? {
            out.push(self.parse("a register such as R0 or UR4, up to R255", MachineRegister::parse)?);
        }
        Ok(())
    }
}

pub fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// Tracers print it signed or unsigned.
fn parse_immediate(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| text.parse().ok().map(u64::cast_signed))
}

fn is_opcode(text: &str) -> bool {
    text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
}

/// Whether a line only marks the start or the end of a spin loop, and is no instruction.
pub fn is_marker(text: &str) -> bool {
    text.contains(" REPLAY_START ") || text.contains(" REPLAY_END ")
}

impl Line {
    pub fn parse(&mut self, text: &str, layout: Layout) -> Result<(), String> {
        let (mut fields, fixed) = (Fields(text.split_ascii_whitespace()), &mut self.fixed);
        fixed.source_line = if layout.has_source_lines { fields.decimal("a source line")? } else { 0 };
        fixed.pc = fields.parse("a PC", |field| parse_hex(field).filter(|&pc| pc < limits::CODE_BYTES))?;
        self.mask = fields.parse("a mask", |field| LaneMask::from_str_radix(field, 16).ok())?;
        fields.registers(&mut fixed.destinations)?;
        fixed.opcode.clear();
        fixed.opcode += fields.parse("an opcode", |field| is_opcode(field).then_some(field))?;
        fields.registers(&mut fixed.sources)?;
        // Tracers gained Hopper's fields before they changed their version.
        let is_new = layout.version >= 6;
        self.parse_rest(fields.clone(), layout, is_new)
            .or_else(|problem| self.parse_rest(fields, layout, !is_new).map_err(|_| problem))
    }

    fn parse_rest(
        &mut self,
        mut fields: Fields,
        layout: Layout,
        has_hopper_fields: bool,
    ) -> Result<(), String> {
        let opcode = Opcode(&self.fixed.opcode);
        let has_flag = has_hopper_fields && opcode.is_warpgroup_matrix();
        self.has_bulk = has_hopper_fields && opcode.bulk_kind().is_some();
        self.fixed.commits =
            has_flag.then(|| fields.at_most("a commit flag", 1)).transpose()?.map(|flag| flag == 1);
        let width = fields.at_most("an access width", limits::LANE_BYTES)?;
        self.fixed.lane_bytes = if self.has_bulk { 0 } else { width };
        if self.has_bulk {
            self.bulk.parse(&mut fields, width)?;
        } else if width > 0 {
            self.parse_addresses(&mut fields)?;
        }
        // The first came without a change of version.
        self.fixed.immediates = [fields.optional(parse_immediate).unwrap_or(0), 0];
        self.values.clear();
        if layout.version >= 6 {
            self.fixed.immediates[1] = fields.optional(parse_immediate).unwrap_or(0);
            if fields.optional(|field| ["NoVal", "Val"].iter().position(|it| *it == field)) == Some(1) {
                self.parse_values(&mut fields)?;
            }
        }
        fields.0.next().map_or(Ok(()), |field| Err(format!("{field:?} is one field too many")))
    }

    fn parse_addresses(&mut self, fields: &mut Fields) -> Result<(), String> {
        let mode = fields.at_most("an address mode from 0 to 2", 2)?;
        let mut address = if mode == 0 { 0 } else { fields.hex("an address")? };
        let stride = if mode == 1 { fields.decimal("a stride")? } else { 0 };
        for (position, lane) in lanes(self.mask).enumerate() {
            address = match mode {
                0 => fields.hex("an address")?,
                _ if position == 0 => address,
                1 => u64::wrapping_add_signed(address, stride),
                _ => u64::wrapping_add_signed(address, fields.decimal("an address difference")?),
            };
            self.addresses[lane] = address;
        }
        Ok(())
    }

    fn parse_values(&mut self, fields: &mut Fields) -> Result<(), String> {
        let destinations = self.fixed.destinations.len();
        for operand in 0..destinations + self.fixed.sources.len() {
            let count = fields.parse("a count of 1 or 32 values", |field| {
                field.parse().ok().filter(|it| [1, WARP_SIZE].contains(it))
            })?;
            let mut values = [fields.hex("a value")?; WARP_SIZE];
            for value in &mut values[1..count] {
                *value = fields.hex("a value")?;
            }
            self.values.extend((operand >= destinations).then_some(values));
        }
        Ok(())
    }
}

impl BulkPart {
    fn parse(&mut self, fields: &mut Fields, element_bytes: u32) -> Result<(), String> {
        self.element_bytes = element_bytes;
        self.barrier = fields.hex("a barrier's address")?;
        self.ranks =
            if fields.at_most("a multicast flag", 1)? == 1 { fields.hex("a mask of blocks")? } else { 0 };
        let stated = fields.at_most("a count of bytes", limits::BULK_BYTES)?;
        let outside = fields.at_most("a count of bytes outside the tensor", limits::BULK_BYTES)?;
        let is_list = fields
            .parse("the address mode 3 or 4", |field| ["4", "3"].iter().position(|it| *it == field))?
            == 1;
        let mut address = if is_list { 0 } else { fields.hex("an address")? };
        let count = fields.at_most("a count of addresses", limits::BULK_BYTES / element_bytes.max(1))?;
        self.addresses.clear();
        for position in 0..count {
            address = match position {
                _ if is_list => fields.hex("an address")?,
                0 => address,
                _ => u64::wrapping_add_signed(address, fields.decimal("an address difference")?),
            };
            self.addresses.push(address);
        }
        self.bytes = stated.max(count * element_bytes + outside).min(limits::BULK_BYTES);
        Ok(())
    }
}
