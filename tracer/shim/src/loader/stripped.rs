//! Finds the functions of a runtime whose symbol table was stripped, as in cuda-python's.
//!
//! Each public function loads the address of its own name, for profilers, and the table for unwinding
//! says where functions start. The private ones that register kernels load no name, so this serves only
//! a library that holds no device code.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::elf::{ElfFile, FUNCTION_ALIGNMENT, Function, Functions};

/// Fewer names than this are not a runtime, but code that mentions one.
const MIN_NAMES: usize = 200;
/// A library with more code is a compiler or the like, and would be slow to search.
const MAX_CODE_BYTES: usize = 16 << 20;
/// The header of an unwinding table whose entries are two 32-bit offsets from its start.
const TABLE_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const LEA_BYTES: usize = 7;

pub(super) fn runtime_functions(file: &ElfFile) -> Option<Functions<'_>> {
    let (code_address, code) = file.section(".text").filter(|(_, code)| code.len() <= MAX_CODE_BYTES)?;
    // NVIDIA's runtime uses this rare function, which spares most libraries the search.
    if file.section(".nv_fatbin").is_some() || file.imports(&[b"dlvsym"]).is_empty() {
        return None;
    }
    let (starts, (texts_address, texts)) = (function_starts(file)?, file.section(".rodata")?);
    let mut users: BTreeMap<&CStr, Vec<u64>> = BTreeMap::new();
    for (address, instruction) in (code_address..).zip(code.windows(LEA_BYTES)) {
        let Some(target) = loaded_address(address, instruction) else { continue };
        let text =
            texts.get(target.wrapping_sub(texts_address) as usize..).filter(|text| text.starts_with(b"cuda"));
        let Some(name) = text.and_then(|text| CStr::from_bytes_until_nul(text).ok()) else { continue };
        users
            .entry(name)
            .or_default()
            .extend(starts[..starts.partition_point(|&start| start <= address)].last());
    }

    // The runtime's code is in one piece, and the library's own may use a name too.
    let mut all: Vec<u64> = users.values().flatten().copied().collect();
    all.sort_unstable();
    let middle = *all.get(all.len() / 2).filter(|_| users.len() >= MIN_NAMES)?;
    let nearest = |(name, users): (_, Vec<u64>)| {
        let address = users.into_iter().min_by_key(|user| user.abs_diff(middle))?;
        Some((name, Function { address, room: FUNCTION_ALIGNMENT }))
    };
    Some(users.into_iter().filter_map(nearest).collect())
}

/// What `lea register, [rip + offset]` loads, if these bytes are that instruction.
fn loaded_address(address: u64, bytes: &[u8]) -> Option<u64> {
    let &[0x48 | 0x4c, 0x8d, operands, a, b, c, d] = bytes else { return None };
    let next = address.wrapping_add(LEA_BYTES as u64);
    (operands & 0xc7 == 5).then(|| next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

/// In rising order.
fn function_starts(file: &ElfFile) -> Option<Vec<u64>> {
    let (address, table) = file.section(".eh_frame_hdr")?;
    let (offsets, _) = table.strip_prefix(&TABLE_FORMAT)?.as_chunks();
    let start = |&offset| address.wrapping_add_signed(i32::from_le_bytes(offset).into());
    Some(offsets.iter().skip(2).step_by(2).map(start).collect())
}
