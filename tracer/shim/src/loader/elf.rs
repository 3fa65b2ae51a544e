//! What an executable or library says about its use of CUDA.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

/// The length of the jump that replaces the start of a function.
pub(super) const JUMP_BYTES: u64 = 12;
/// NVIDIA's compiler pads functions to this.
pub(super) const FUNCTION_ALIGNMENT: u64 = 16;

/// A function that tells each generation of the runtime from the older ones, newest first, with its last release.
const GENERATIONS: [(&CStr, u32); 5] = [
    (c"cudaGetDeviceProperties_v2", 12_090),
    (c"cudaLibraryLoadData", 13_000),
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

    /// Whether the file takes a function whose name starts with one of `prefixes` from a library.
    pub(crate) fn imports(&self, prefixes: &[&[u8]]) -> bool {
        let mut found = false;
        self.visit_symbols(prefixes, |_, symbol| found |= symbol.is_undefined(LE));
        found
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
        for kind in [SHT_DYNSYM, SHT_SYMTAB] {
            let Ok(table) = sections.symbols(LE, self.bytes(), kind) else { continue };
            let strings =
                sections.section(table.string_section()).and_then(|names| names.data(LE, self.bytes()));
            let Ok(strings) = strings else { continue };
            for symbol in table.iter() {
                // Every library of a process comes through here, so only a match is read to its end.
                let rest = strings.get(symbol.st_name(LE) as usize..).unwrap_or_default();
                if prefixes.iter().any(|prefix| rest.starts_with(prefix))
                    && let Ok(name) = CStr::from_bytes_until_nul(rest)
                {
                    visit(name, symbol);
                }
            }
        }
    }
}

/// The generation of the CUDA runtime that defines `functions`, as in 12090, if they are one.
pub(crate) fn runtime_version(functions: &Functions) -> Option<u32> {
    GENERATIONS.iter().find(|(name, _)| functions.contains_key(name)).map(|&(_, version)| version)
}
