//! Machine code. It never runs, but it says what NVIDIA's assembler gave each kernel, and may hold its PTX.

use std::collections::HashMap;

use object::elf::{FileHeader64, SectionHeader64};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolIndex};
use warpreel_formats::trace::Spills;

use super::ImageError;

/// Enough bytes to find the tables that end a cubin.
pub(super) const HEADER_BYTES: u64 = size_of::<FileHeader64<LE>>() as u64;
/// With line information, a section whose name starts like this holds the PTX of each source file.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

/// In `.nv.info`, the format of a record whose header is followed by data.
const FORMAT_SIZED: u8 = 4;
/// The attributes whose data is a symbol's index and a number.
const FRAME_BYTES: u8 = 0x11;
const REGISTER_COUNT: u8 = 0x2f;
/// The attribute that lists instructions by kind and offset, and the kind that is a spill or a refill.
const ANNOTATIONS: u8 = 0x55;
const SPILL: u32 = 1;
/// From Volta on: the low 12 bits of a store to local memory, and the bytes that each size of access moves.
const STORE_LOCAL: u128 = 0x387;
const ACCESS_BYTES: [u32; 8] = [1, 1, 2, 2, 4, 8, 16, 16];

/// What a kernel's machine code takes of each thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub registers: u32,
    /// Only newer assemblers mark the loads and stores, so older code may show just a stack frame.
    pub spills: Spills,
}

/// The size of the cubin that starts with `header`, whose tables of sections and segments come last.
pub(super) fn size(header: &[u8]) -> Result<u64, ImageError> {
    let (header, _) = object::from_bytes::<FileHeader64<LE>>(header)
        .map_err(|()| ImageError::Damaged("it is cut short"))?;
    let sections = u64::from(header.e_shnum.get(LE)) * size_of::<SectionHeader64<LE>>() as u64;
    let segments = u64::from(header.e_phnum.get(LE)) * u64::from(header.e_phentsize.get(LE));
    Ok(header.e_shoff.get(LE).saturating_add(sections).max(header.e_phoff.get(LE).saturating_add(segments)))
}

/// The PTX of each source file, if the cubin holds that.
pub(super) fn ptx(cubin: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(cubin) else { return Vec::new() };
    let sections =
        file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(PTX_SECTION)));
    sections
        .filter_map(|section| Some(String::from_utf8_lossy(section.data().ok()?).replace('\0', "\n")))
        .collect()
}

/// The usage of each function, by name. A damaged cubin gives those that can be read.
pub(super) fn usages(cubin: &[u8]) -> HashMap<String, Usage> {
    let mut usages = HashMap::<String, Usage>::new();
    let Ok(file) = object::File::parse(cubin) else { return usages };
    let sections: HashMap<&str, &[u8]> =
        file.sections().filter_map(|section| section.name().ok().zip(section.data().ok())).collect();
    let section = |name: &str| sections.get(name).copied().unwrap_or_default();
    for (attribute, words) in records(section(".nv.info")) {
        if let (REGISTER_COUNT | FRAME_BYTES, &[symbol, value]) = (attribute, words)
            && let Ok(symbol) = file.symbol_by_index(SymbolIndex(u32::from_le_bytes(symbol) as usize))
            && let Ok(name) = symbol.name()
        {
            let (usage, value) = (usages.entry(name.to_owned()).or_default(), u32::from_le_bytes(value));
            match attribute {
                REGISTER_COUNT => usage.registers = value.min(u8::MAX.into()),
                _ => usage.spills.stack_bytes = value,
            }
        }
    }
    usages.retain(|_, usage| usage.registers > 0);
    for (name, usage) in &mut usages {
        count_spills(
            section(&format!(".nv.info.{name}")),
            section(&format!(".text.{name}")),
            &mut usage.spills,
        );
    }
    usages
}

/// Each record of a section of attributes, with its data as words.
fn records(mut section: &[u8]) -> impl Iterator<Item = (u8, &[[u8; 4]])> {
    std::iter::from_fn(move || {
        let (&[format, attribute, low, high], rest) = section.split_first_chunk()?;
        let length = if format == FORMAT_SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let data;
        (data, section) = rest.split_at_checked(length)?;
        Some((attribute, data.as_chunks().0))
    })
}

/// Adds up the accesses that a function's attributes mark as spills. The sums are those of `ptxas -v`.
fn count_spills(attributes: &[u8], code: &[u8], spills: &mut Spills) {
    let marks = records(attributes).filter(|&(attribute, _)| attribute == ANNOTATIONS);
    for mark in marks.flat_map(|(_, words)| words.as_chunks().0) {
        let [SPILL, offset] = mark.map(u32::from_le_bytes) else { continue };
        let Some(&bytes) = code.get(offset as usize..).and_then(<[u8]>::first_chunk) else { continue };
        let instruction = u128::from_le_bytes(bytes);
        let sum =
            if instruction & 0xfff == STORE_LOCAL { &mut spills.store_bytes } else { &mut spills.load_bytes };
        *sum = sum.saturating_add(ACCESS_BYTES[(instruction >> 73) as usize & 7]);
    }
}
