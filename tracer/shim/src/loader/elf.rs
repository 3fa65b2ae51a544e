//! What an executable or library says about its use of CUDA.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, Sym64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};

use super::version::{NEWEST, Release};

/// The length of the jump that replaces the start of a function.
pub(super) const JUMP_BYTES: u64 = 12;
/// NVIDIA's compiler pads functions to this.
pub(super) const FUNCTION_ALIGNMENT: u64 = 16;

/// A function that tells each generation of the runtime from the older ones, newest first, with its last release.
const GENERATIONS: [(&CStr, u32); 5] = [
    (c"cudaGetDeviceProperties_v2", 12_090),
    (c"cudaLibraryLoadData", NEWEST),
    (c"cudaGetFuncBySymbol", 11_080),
    (c"cudaGraphCreate", 10_020),
    (c"cudaGetLastError", 9020),
];

/// A function that a file defines.
pub(crate) struct Function {
    pub(super) address: u64,
    /// Bytes that may be overwritten.
    pub(super) room: u64,
}

pub(crate) type Functions<'a> = BTreeMap<&'a CStr, Function>;

/// A file that may be 64-bit ELF. If it is not, it has no symbols or sections.
pub(crate) struct ElfFile(Mmap);

impl ElfFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // SAFETY: the map is only read, through bounds-checked views, and programs are not edited in place.
        Ok(Self(unsafe { Mmap::map(&File::open(path)?) }?))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The functions of the CUDA runtime and NVRTC that the file defines, exported or not.
    pub(crate) fn cuda_functions(&self) -> Functions<'_> {
        self.functions(&[b"cuda", b"__cuda", b"nvrtc"])
    }

    /// The functions that the file defines whose names start with one of `prefixes`.
    pub(super) fn functions(&self, prefixes: &[&[u8]]) -> Functions<'_> {
        let mut functions = Functions::new();
        self.visit_symbols(prefixes, |name, symbol| {
            if symbol.st_type() == STT_FUNC && !symbol.is_undefined(LE) {
                let (address, size) = (symbol.st_value(LE), symbol.st_size(LE));
                let is_padded = address % FUNCTION_ALIGNMENT == 0;
                let room = if is_padded { size.max(FUNCTION_ALIGNMENT) } else { size };
                functions.insert(name, Function { address, room });
            }
        });
        functions
    }

    /// The release of the runtime that defines `functions`, if they are one.
    pub(crate) fn own_runtime(&self, functions: &Functions) -> Option<Release> {
        let &(_, last) = GENERATIONS.iter().find(|(name, _)| functions.contains_key(name))?;
        let stated = functions.get(c"cudaRuntimeGetVersion").and_then(|function| self.version_in(function));
        Some(Release { version: stated.unwrap_or(last), is_exact: stated.is_some() })
    }

    /// The number that `cudaRuntimeGetVersion` stores. Calling it would start NVIDIA's runtime, so this reads
    /// the few instructions of the function that it calls for that.
    fn version_in(&self, function: &Function) -> Option<u32> {
        const CALL: u8 = 0xe8;
        const STORE_TO_FIRST_ARGUMENT: [u8; 2] = [0xc7, 0x07];
        let (start, text) = self.section(".text")?;
        let code =
            |address: u64, bytes: usize| text.get(address.checked_sub(start)? as usize..)?.get(..bytes);
        let calls = (function.address + 5..).zip(code(function.address, 256)?.windows(5));
        let mut callees = calls.filter_map(|(next, bytes)| match *bytes {
            [CALL, a, b, c, d] => code(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()), 32),
            _ => None,
        });
        callees.find_map(|callee| {
            let stored = callee.windows(6).find_map(|bytes| bytes.strip_prefix(&STORE_TO_FIRST_ARGUMENT))?;
            let version = u32::from_le_bytes(stored.try_into().ok()?);
            ((3000..100_000).contains(&version) && version % 10 == 0).then_some(version)
        })
    }

    /// The libraries that it asks the loader for.
    pub(crate) fn needed_libraries(&self) -> Vec<String> {
        let names = || {
            let sections = self.sections()?;
            let (entries, strings) = sections.dynamic(LE, self.bytes()).ok()??;
            let strings = sections.strings(LE, self.bytes(), strings).ok()?;
            let needed = entries.iter().filter(|entry| entry.tag32(LE) == Some(DT_NEEDED));
            Some(
                needed
                    .filter_map(|entry| {
                        Some(String::from_utf8_lossy(entry.string(LE, strings).ok()?).into_owned())
                    })
                    .collect(),
            )
        };
        names().unwrap_or_default()
    }

    /// The functions that it takes from libraries, among those whose names start with one of `prefixes`.
    pub(crate) fn imports(&self, prefixes: &[&[u8]]) -> BTreeSet<&CStr> {
        let mut names = BTreeSet::new();
        self.visit_symbols(prefixes, |name, symbol| names.extend(symbol.is_undefined(LE).then_some(name)));
        names
    }

    /// A section's address and contents.
    pub(crate) fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        let (_, section) = self.sections()?.section_by_name(LE, name.as_bytes())?;
        Some((section.sh_addr(LE), section.data(LE, self.bytes()).ok()?))
    }

    fn sections(&self) -> Option<SectionTable<'_, FileHeader64<LE>>> {
        FileHeader64::<LE>::parse(self.bytes()).ok()?.sections(LE, self.bytes()).ok()
    }

    fn visit_symbols<'a>(&'a self, prefixes: &[&[u8]], mut visit: impl FnMut(&'a CStr, &Sym64<LE>)) {
        let Some(sections) = self.sections() else { return };
        let mut is_initial = [false; 256];
        prefixes
            .iter()
            .filter_map(|prefix| prefix.first())
            .for_each(|&first| is_initial[usize::from(first)] = true);
        for kind in [SHT_DYNSYM, SHT_SYMTAB] {
            let Ok(table) = sections.symbols(LE, self.bytes(), kind) else { continue };
            let strings =
                sections.section(table.string_section()).and_then(|names| names.data(LE, self.bytes()));
            let Ok(strings) = strings else { continue };
            for symbol in table.iter() {
                // Every library of a process comes through here, so only a match is read to its end.
                let rest = strings.get(symbol.st_name(LE) as usize..).unwrap_or_default();
                if let [first, ..] = *rest
                    && is_initial[usize::from(first)]
                    && prefixes.iter().any(|prefix| rest.starts_with(prefix))
                    && let Ok(name) = CStr::from_bytes_until_nul(rest)
                {
                    visit(name, symbol);
                }
            }
        }
    }
}
