//! Device code as programs carry it: fat binaries of every generation, cubins and PTX text.
//!
//! Whatever the form, an [`Image`] keeps the PTX to run and what any machine code says about its kernels.

mod choice;
mod cubin;
mod edits;
mod fatbin;
pub(crate) mod ptxas;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use self::choice::NEWEST_EMULATED;
use self::choice::Wishes;
pub(crate) use self::cubin::Usage;
pub(crate) use self::edits::check_edits_were_used;
use self::fatbin::{Entry, Kind};
use crate::device::capability;
use crate::error::Error;
use crate::host::Pointer;
use crate::process;

/// nvcc's wrapper around a container, from CUDA 4 on.
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// A wrapper of this version also lists the containers that were linked into it.
const LINKED_WRAPPER_VERSION: u32 = 2;
/// The record of toolkits before CUDA 4.
const OLD_RECORD_MAGIC: u32 = 0x1ee5_5a01;
/// Where that record points to its array of profile names and PTX texts.
const OLD_RECORD_PTX_OFFSET: u64 = 48;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");

/// A comment with which PTX text carries its cap on registers, which follows.
const CAP_COMMENT: &str = "// warpreel: -maxrregcount=";
/// The most files that one image may link, and the most profiles that an old record may list.
const MAX_PARTS: u64 = 1 << 16;
/// The largest container.
const MAX_CONTAINER_BYTES: u64 = 1 << 32;

/// Why device code cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ImageError {
    #[error("the fat binary is damaged: {0}")]
    Damaged(&'static str),
    #[error("the fat binary has a part of {bytes} bytes, and the limit is {limit}")]
    TooLarge { bytes: u64, limit: u64 },
    #[error(
        "the fat binary has a compression that only old toolkits read; rebuild with -Xfatbin -compress=false"
    )]
    OldCompression,
    #[error(
        "the device code holds no PTX, only machine code, which warpreel cannot run; \
         add this flag to nvcc: -gencode arch=compute_{0},code=compute_{0}"
    )]
    NoPtx(u32),
    #[error("the oldest PTX in the fat binary is for compute_{oldest}, beyond --max-capability {limit}")]
    TooNew { oldest: u32, limit: u32 },
    #[error("{0}")]
    Edits(String),
}

impl ImageError {
    /// The message for code in a library, whose user seldom holds the compiler's flags.
    pub(crate) fn in_library(&self, library: &Path) -> String {
        let name = process::file_name(library);
        match self {
            Self::NoPtx(_) if name.starts_with("libtorch") => format!(
                "{name} holds no PTX, only machine code, which warpreel cannot run. The PyTorch wheels that pip installs \
                 are built so; conda-forge's build has PTX: conda install -c conda-forge pytorch-gpu"
            ),
            _ => format!("in {name}: {self}"),
        }
    }

    /// The status that CUDA gives for such code.
    pub(crate) fn code(&self) -> Error {
        match self {
            Self::NoPtx(_) | Self::TooNew { .. } => Error::NoKernelImageForDevice,
            _ => Error::InvalidKernelImage,
        }
    }
}

/// The PTX of one source file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unit {
    /// What messages call it, which is also its name under `--dump-ptx`.
    pub name: String,
    pub text: String,
    /// The most registers that the program lets the driver's compiler give a thread.
    pub max_registers: Option<u32>,
}

impl Unit {
    /// Text from which [`Image::from_ptx`] makes this unit again.
    pub(crate) fn into_text(self) -> String {
        match self.max_registers {
            Some(most) => format!("{}\n{CAP_COMMENT}{most}\n", self.text),
            None => self.text,
        }
    }
}

/// The units that are linked into one module.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    pub units: Vec<Unit>,
    /// By kernel name, from the machine code beside the PTX.
    pub usages: HashMap<String, Usage>,
}

impl Image {
    /// Reads code of any form that the program holds.
    pub(crate) fn at(code: Pointer) -> Result<Self, ImageError> {
        if code.is_null() {
            return Err(ImageError::Damaged("its address is null"));
        }
        match leading_word(code) {
            WRAPPER_MAGIC => Self::from_wrapper(code),
            OLD_RECORD_MAGIC => Self::from_old_record(code),
            fatbin::MAGIC => with_entries(code, Self::from_entries),
            ELF_MAGIC => with_whole(code, cubin::HEADER_BYTES, cubin::size, Self::from_bytes),
            _ => Self::from_ptx(code.text()),
        }
    }

    /// Reads a file's bytes: a fat binary, a cubin or PTX.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, ImageError> {
        match bytes.first_chunk().map(|&magic| u32::from_le_bytes(magic)) {
            Some(fatbin::MAGIC) => Self::from_entries(&fatbin::entries(bytes)?),
            Some(ELF_MAGIC) => Self::from_cubin(bytes, capability::current()),
            _ => Self::from_ptx(text_of(bytes)),
        }
    }

    /// PTX text, or what stands in for it under `--ptx`.
    pub(crate) fn from_ptx(text: String) -> Result<Self, ImageError> {
        let max_registers = number_after(&text, CAP_COMMENT);
        Ok(Self::from_texts(vec![text], HashMap::new())?.capped(max_registers))
    }

    /// Adds another image's units to this one's.
    pub(crate) fn link(&mut self, other: Self) {
        self.units.extend(other.units);
        self.usages.extend(other.usages);
    }

    /// With a cap on registers, if one is given, for the kernels that have no machine code.
    pub(crate) fn capped(mut self, max_registers: Option<u32>) -> Self {
        self.units.iter_mut().for_each(|unit| unit.max_registers = max_registers.or(unit.max_registers));
        self
    }

    fn from_texts(texts: Vec<String>, mut usages: HashMap<String, Usage>) -> Result<Self, ImageError> {
        let units = texts.into_iter().map(|text| {
            let mut unit = Unit { name: edits::name_for(&text), text, max_registers: None };
            if edits::apply(&mut unit, process::settings())? {
                usages.clear();
            }
            Ok(unit)
        });
        Ok(Self { units: units.collect::<Result<_, _>>()?, usages })
    }

    fn from_cubin(cubin: &[u8], capability: u32) -> Result<Self, ImageError> {
        let texts = Some(cubin::ptx(cubin)).filter(|texts| !texts.is_empty());
        Self::from_texts(texts.ok_or(ImageError::NoPtx(capability))?, cubin::usages(cubin))
    }

    fn from_wrapper(wrapper: Pointer) -> Result<Self, ImageError> {
        let Some(members) = members_of(wrapper) else {
            return with_entries(wrapper.offset(8).follow(), Self::from_entries);
        };
        // Linking keeps only machine code, so the PTX comes from the containers that went into it.
        let mut image = Self::default();
        let mut missing_ptx = None;
        for member in members {
            let part = with_entries(member, |entries| match is_device_runtime(entries) {
                true => Ok(Self::default()),
                false => Self::from_entries(entries),
            });
            match part {
                Ok(part) => image.link(part),
                Err(error @ ImageError::NoPtx(_)) => missing_ptx = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = missing_ptx.filter(|_| image.units.is_empty()) {
            return Err(error);
        }
        // A kernel's count includes the functions that it calls only once it is linked.
        let linked = with_entries(wrapper.offset(8).follow(), |entries| {
            Ok(usages_near(entries, entries.first().map_or(0, |entry| entry.capability)))
        })?;
        for (name, usage) in linked {
            image.usages.entry(name).and_modify(|unlinked| *unlinked = usage);
        }
        Ok(image)
    }

    fn from_entries(entries: &[Entry]) -> Result<Self, ImageError> {
        let Some(ptx) = choose(entries)? else {
            let cubin = nearest_cubin(entries, capability::current());
            let cubin = cubin.ok_or(ImageError::NoPtx(
                entries.first().map_or(capability::current(), |entry| entry.capability),
            ))?;
            return Self::from_cubin(&cubin.unpack()?, cubin.capability);
        };
        let options = String::from_utf8_lossy(ptx.options);
        let max_registers =
            number_after(&options, "-maxrregcount=").or_else(|| number_after(&options, "-maxrregcount "));
        Ok(Self::from_texts(vec![text_of(&ptx.unpack()?)], usages_near(entries, ptx.capability))?
            .capped(max_registers))
    }

    fn from_old_record(record: Pointer) -> Result<Self, ImageError> {
        let array = record.offset(OLD_RECORD_PTX_OFFSET).follow();
        let (capabilities, texts): (Vec<u32>, Vec<Pointer>) =
            (0..if array.is_null() { 0 } else { MAX_PARTS })
                .map(|index| [0, 8].map(|field| array.offset(16 * index + field)))
                .take_while(|fields| fields.iter().all(|field| !field.follow().is_null()))
                .filter_map(|[name, text]| {
                    Some((name.follow().text().rsplit('_').next()?.parse::<u32>().ok()?, text.follow()))
                })
                .unzip();
        let chosen = Wishes::current().choose(&capabilities, &[])?;
        let position = capabilities.iter().rposition(|&capability| Some(capability) == chosen);
        Self::from_ptx(texts[position.ok_or(ImageError::NoPtx(10))?].text())
    }
}

/// The capability that the PTX in nvcc's wrapper will need. Only headers are read.
pub(crate) fn capability_needed_by(wrapper: Pointer) -> Option<u32> {
    if wrapper.is_null() || leading_word(wrapper) != WRAPPER_MAGIC {
        return None;
    }
    let containers = members_of(wrapper).unwrap_or_else(|| vec![wrapper.offset(8).follow()]);
    let needed = |entries: &[Entry]| {
        let chosen = choose(entries)?.map(|entry| entry.capability);
        Ok(chosen.filter(|&needed| needed > capability::current() && !is_device_runtime(entries)))
    };
    containers.into_iter().filter_map(|container| with_entries(container, needed).ok()?).max()
}

/// Fails if a container has kernels, and no PTX for them.
pub(crate) fn check_for_ptx(container: &[u8]) -> Result<(), ImageError> {
    let entries = fatbin::entries(container)?;
    if choose(&entries)?.is_some() {
        return Ok(());
    }
    match Image::from_entries(&entries) {
        Err(ImageError::NoPtx(_)) if usages_near(&entries, capability::current()).is_empty() => Ok(()),
        read => read.map(drop),
    }
}

/// Whether a container has PTX beside its machine code.
pub(crate) fn has_ptx_entry(container: &[u8]) -> bool {
    fatbin::entries(container).is_ok_and(|entries| entries.iter().any(|entry| entry.kind == Kind::Ptx))
}

/// Whether a container is NVIDIA's `libcudadevrt`.
pub(crate) fn holds_device_runtime(container: &[u8]) -> bool {
    fatbin::entries(container).is_ok_and(|entries| is_device_runtime(&entries))
}

/// The containers that were linked into a wrapper's, if it lists them.
fn members_of(wrapper: Pointer) -> Option<Vec<Pointer>> {
    let list = wrapper.offset(16).follow();
    let members =
        (0..MAX_PARTS).map(|index| list.offset(8 * index).follow()).take_while(|member| !member.is_null());
    (leading_word(wrapper.offset(4)) == LINKED_WRAPPER_VERSION && !list.is_null()).then(|| members.collect())
}

/// The first four bytes, read so as to stop at the end of a very short text.
fn leading_word(code: Pointer) -> u32 {
    let bytes = (0..4).map(|offset| code.offset(offset).array::<1>()[0]).take_while(|&byte| byte != 0);
    bytes.enumerate().fold(0, |word, (index, byte)| word | u32::from(byte) << (8 * index))
}

/// Lends something whose header gives its size, once it is certain that the process has that much memory there.
fn with_whole<T>(
    start: Pointer,
    header_bytes: u64,
    size: fn(&[u8]) -> Result<u64, ImageError>,
    read: impl FnOnce(&[u8]) -> Result<T, ImageError>,
) -> Result<T, ImageError> {
    let mapped =
        |bytes| start.is_mapped(bytes).then_some(bytes).ok_or(ImageError::Damaged("it is cut short"));
    match start.with_bytes(mapped(header_bytes)?, size)? {
        bytes @ ..=MAX_CONTAINER_BYTES => start.with_bytes(mapped(bytes)?, read),
        bytes => Err(ImageError::TooLarge { bytes, limit: MAX_CONTAINER_BYTES }),
    }
}

fn with_entries<T>(
    container: Pointer,
    read: impl FnOnce(&[Entry]) -> Result<T, ImageError>,
) -> Result<T, ImageError> {
    with_whole(container, fatbin::HEADER_BYTES, fatbin::size, |bytes| read(&fatbin::entries(bytes)?))
}

/// The PTX to run. Of two for one capability, the one that may use all of that architecture.
fn choose<'a>(entries: &[Entry<'a>]) -> Result<Option<Entry<'a>>, ImageError> {
    let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
    let [ptx, cubins] =
        [Kind::Ptx, Kind::Cubin].map(|kind| of_kind(kind).map(|entry| entry.capability).collect::<Vec<_>>());
    let chosen = Wishes::current().choose(&ptx, &cubins)?;
    Ok(of_kind(Kind::Ptx)
        .filter(|entry| Some(entry.capability) == chosen)
        .max_by_key(|entry| entry.is_specific)
        .copied())
}

fn nearest_cubin<'a>(entries: &[Entry<'a>], capability: u32) -> Option<Entry<'a>> {
    let cubins = entries.iter().filter(|entry| entry.kind == Kind::Cubin);
    cubins.min_by_key(|entry| (entry.capability.abs_diff(capability), !entry.is_specific)).copied()
}

fn usages_near(entries: &[Entry], capability: u32) -> HashMap<String, Usage> {
    let cubin = nearest_cubin(entries, capability).and_then(|entry| entry.unpack().ok());
    cubin.map(|cubin| cubin::usages(&cubin)).unwrap_or_default()
}

/// The number after the last `marker` in a text, unless it is 0.
fn number_after(text: &str, marker: &str) -> Option<u32> {
    text.rsplit_once(marker)?.1.split_whitespace().next()?.parse().ok().filter(|&number| number > 0)
}

/// Whether this is NVIDIA's `libcudadevrt`, whose functions we provide ourselves.
fn is_device_runtime(entries: &[Entry]) -> bool {
    const PRIVATE_NAME: &[u8] = b"cnpLaunchDevice";
    let code = entries.first().and_then(|entry| entry.unpack().ok());
    code.is_some_and(|code| code.windows(PRIVATE_NAME.len()).any(|window| window == PRIVATE_NAME))
}

/// The containers in a section of an executable, where they follow one another with padding between.
pub(crate) fn containers(mut section: &[u8]) -> Result<Vec<&[u8]>, ImageError> {
    let mut containers = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let bytes = fatbin::size(&section[start..])?.max(fatbin::HEADER_BYTES);
        let split = section[start..]
            .split_at_checked(bytes as usize)
            .ok_or(ImageError::Damaged("it is cut short"))?;
        containers.push(split.0);
        section = split.1;
    }
    Ok(containers)
}

/// Text up to its terminating zero, if it has one.
fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::fatbin::tests::{PLAIN, pack};
    use super::*;

    #[test]
    fn machine_code_alone_names_the_flag_to_add() {
        let error = Image::from_bytes(&pack(&[(2, 86, PLAIN, b"\x7fELF")])).unwrap_err();
        assert!(error.to_string().contains("-gencode arch=compute_86,code=compute_86"));
        assert_eq!(error.code(), Error::NoKernelImageForDevice);
    }

    #[test]
    fn a_container_that_claims_more_memory_than_there_is_is_refused() {
        let mut container = pack(&[(1, 75, PLAIN, b"text")]);
        // SAFETY: the header is there, and the reader checks for the rest.
        let read = |container: &[u8]| Image::at(unsafe { Pointer::new(container.as_ptr() as u64) });
        assert_eq!(read(&container).unwrap().units[0].text, "text");
        container[11] = 0xff;
        assert!(read(&container).is_err());
    }
}
