//! The container in which nvcc packs a file's PTX and machine code for several architectures.
//!
//! A 16-byte header is followed by entries, each with a header of its own and a payload that may be
//! compressed. All numbers are little-endian.

use std::borrow::Cow;

use super::ImageError;

/// The first four bytes of a container.
pub(super) const MAGIC: u32 = 0xba55_ed50;
/// Enough bytes to learn a container's size from.
pub(super) const HEADER_BYTES: u64 = 16;
/// The most that one entry may unpack to. The largest in NVIDIA's own libraries are under a tenth of it.
const MAX_ENTRY_BYTES: u64 = 1 << 29;
/// LZ4 cannot compress by more than this.
const MAX_LZ4_RATIO: u64 = 255;
/// An entry's header is at least this long, from CUDA 4 on.
const MIN_ENTRY_HEADER_BYTES: u64 = 48;

/// An entry that `nvcc -concat` makes of several, to compress them as one.
const KIND_CONCATENATED: u64 = 0x100;
/// The fixed part of the header of each of those.
const MEMBER_HEADER_BYTES: u64 = 64;

const FLAG_OLD_COMPRESSION: u64 = 0x1000;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAGS_SPECIFIC: u64 = 0x30_0000;

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Ptx,
    Cubin,
    /// Input for link-time optimisation, or something newer.
    Other,
}

/// One architecture's code, still packed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    pub kind: Kind,
    /// As in 75.
    pub capability: u32,
    /// Whether it is for that architecture or its family alone, as `compute_90a` is.
    pub is_specific: bool,
    /// The options that nvcc left for the driver's compiler.
    pub options: &'a [u8],
    /// The header that says how `payload` is packed.
    header: &'a [u8],
    payload: &'a [u8],
    /// Its offset and size in the unpacked payload, if it shares that with others.
    part: Option<(u64, u64)>,
}

/// The size of the whole container that starts with `header`.
pub(super) fn size(header: &[u8]) -> Result<u64, ImageError> {
    number(header, 6, 2)?.checked_add(number(header, 8, 8)?).ok_or(ImageError::Damaged("its size overflows"))
}

/// The entries of a container.
pub(super) fn entries(container: &[u8]) -> Result<Vec<Entry<'_>>, ImageError> {
    if number(container, 0, 4)? != u64::from(MAGIC) {
        return Err(ImageError::Damaged("it does not start with the magic number"));
    }
    let mut rest = span(container, number(container, 6, 2)?, number(container, 8, 8)?)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header_bytes = number(rest, 4, 4)?;
        if header_bytes < MIN_ENTRY_HEADER_BYTES {
            return Err(ImageError::Damaged("an entry's header is too short"));
        }
        let header = span(rest, 0, header_bytes)?;
        let payload = span(rest, header_bytes, number(header, 8, 8)?)?;
        if number(header, 0, 2)? == KIND_CONCATENATED {
            entries.extend(members(header, payload)?);
        } else {
            entries.push(Entry::described_by(header, header, payload)?);
        }
        rest = &rest[header.len() + payload.len()..];
    }
    Ok(entries)
}

/// The parts of a concatenated entry. Its header holds theirs, in which an offset stands for the header's size.
fn members<'a>(header: &'a [u8], payload: &'a [u8]) -> Result<Vec<Entry<'a>>, ImageError> {
    let table = number(header, 20, 4)?;
    let (count, bytes) = (number(header, table, 4)?, number(header, table + 4, 4)?);
    let mut rest = span(header, table + 8, bytes.saturating_sub(8))?;
    let members = (0..count).map(|_| {
        let part = Some((number(rest, 4, 4)?, number(rest, 8, 8)?));
        let member = Entry { part, ..Entry::described_by(rest, header, payload)? };
        let name_end = number(rest, 32, 4)? + number(rest, 36, 4)?;
        let options_end = options_in(rest).map_or(0, |(start, bytes)| start + bytes);
        let end = MEMBER_HEADER_BYTES.max(name_end).max(options_end).next_multiple_of(8);
        rest = rest.get(end as usize..).unwrap_or_default();
        // A text that fills its last word has its terminating zero in another.
        rest = rest.strip_prefix(&[0; 8]).unwrap_or(rest);
        Ok(member)
    });
    members.collect()
}

/// The offset and size of the options in an entry's header, if it has any.
fn options_in(header: &[u8]) -> Option<(u64, u64)> {
    let table = number(header, 20, 4).ok().filter(|&offset| offset != 0)?;
    let (start, bytes) = (number(header, table, 4).ok()?, number(header, table + 4, 4).ok()?);
    Some((start.max(table + 8), bytes))
}

impl<'a> Entry<'a> {
    fn described_by(own: &'a [u8], header: &'a [u8], payload: &'a [u8]) -> Result<Self, ImageError> {
        let kind = match number(own, 0, 2)? {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            _ => Kind::Other,
        };
        Ok(Self {
            kind,
            capability: number(own, 28, 4)? as u32,
            is_specific: number(own, 40, 8)? & FLAGS_SPECIFIC != 0,
            options: options_in(own)
                .and_then(|(start, bytes)| span(own, start, bytes).ok())
                .unwrap_or_default(),
            header,
            payload,
            part: None,
        })
    }

    /// The entry's contents.
    pub(super) fn unpack(&self) -> Result<Cow<'a, [u8]>, ImageError> {
        let whole = self.unpack_payload()?;
        let Some((start, bytes)) = self.part else { return Ok(whole) };
        Ok(span(&whole, start, bytes)?.to_vec().into())
    }

    fn unpack_payload(&self) -> Result<Cow<'a, [u8]>, ImageError> {
        let flags = number(self.header, 40, 8)?;
        if flags & FLAG_OLD_COMPRESSION != 0 {
            return Err(ImageError::OldCompression);
        }
        if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed = span(self.payload, 0, number(self.header, 16, 4)?)?;
        let bytes = number(self.header, 56, 8)?;
        if bytes > MAX_ENTRY_BYTES {
            return Err(ImageError::TooLarge { bytes, limit: MAX_ENTRY_BYTES });
        }
        let unpacked = if flags & FLAG_ZSTD != 0 {
            zstd::bulk::decompress(packed, bytes as usize).ok()
        } else if bytes <= packed.len() as u64 * MAX_LZ4_RATIO {
            lz4_flex::block::decompress(packed, bytes as usize).ok()
        } else {
            None
        };
        unpacked.map(Cow::from).ok_or(ImageError::Damaged("an entry does not decompress"))
    }
}

fn span(bytes: &[u8], start: u64, length: u64) -> Result<&[u8], ImageError> {
    let from_start = bytes.get(start as usize..);
    from_start.and_then(|rest| rest.get(..length as usize)).ok_or(ImageError::Damaged("it is cut short"))
}

fn number(bytes: &[u8], start: u64, length: u64) -> Result<u64, ImageError> {
    Ok(span(bytes, start, length)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub const PLAIN: u64 = 0;

    /// A container of (kind, capability, flags, contents).
    pub fn pack(entries: &[(u16, u32, u64, &[u8])]) -> Vec<u8> {
        let mut body = Vec::new();
        for &(kind, capability, flags, contents) in entries {
            let packed = match flags {
                FLAG_LZ4 => lz4_flex::block::compress(contents),
                FLAG_ZSTD => zstd::bulk::compress(contents, 1).unwrap(),
                _ => contents.to_vec(),
            };
            let padded = packed.len().next_multiple_of(8);
            let mut entry = vec![0; 64 + padded];
            entry[..2].copy_from_slice(&kind.to_le_bytes());
            entry[4] = 64;
            entry[8..16].copy_from_slice(&padded.to_le_bytes());
            entry[16..20].copy_from_slice(&(packed.len() as u32).to_le_bytes());
            entry[28..32].copy_from_slice(&capability.to_le_bytes());
            entry[40..48].copy_from_slice(&flags.to_le_bytes());
            entry[56..64].copy_from_slice(&contents.len().to_le_bytes());
            entry[64..][..packed.len()].copy_from_slice(&packed);
            body.extend(entry);
        }
        [&MAGIC.to_le_bytes()[..], &[1, 0, 16, 0], &body.len().to_le_bytes(), &body].concat()
    }

    const TEXT: &[u8] = b".version 7.0 .target sm_75 .target sm_75";

    fn sample() -> Vec<u8> {
        pack(&[(1, 52, PLAIN, TEXT), (1, 75, FLAG_LZ4, TEXT), (2, 80, FLAG_ZSTD, TEXT)])
    }

    #[test]
    fn plain_lz4_and_zstd_entries_unpack() {
        let container = sample();
        assert_eq!(size(&container[..16]).unwrap(), container.len() as u64);
        let entries = entries(&container).unwrap();
        let kinds: Vec<_> = entries.iter().map(|entry| (entry.kind, entry.capability)).collect();
        assert_eq!(kinds, [(Kind::Ptx, 52), (Kind::Ptx, 75), (Kind::Cubin, 80)]);
        assert!(entries.iter().all(|entry| entry.unpack().unwrap() == TEXT));
    }

    /// Two PTX entries, the first with options, as `nvcc -concat` packs them.
    fn concatenated() -> Vec<u8> {
        let plain = pack(&[(KIND_CONCATENATED as u16, 0, FLAG_ZSTD, b"firstsecond")]);
        let member = |capability: u32, flags: u32, [start, bytes]: [u32; 2], options: &[u8]| {
            let words = [
                1,
                start,
                bytes,
                0,
                0,
                64,
                0,
                capability,
                0,
                0,
                flags,
                0,
                0,
                0,
                0,
                0,
                72,
                options.len() as u32,
            ];
            [words.map(u32::to_le_bytes).as_flattened(), options].concat()
        };
        let members =
            [member(80, 0, [0, 5], b"-maxrregcount=32"), vec![0; 8], member(90, 0x10_0000, [5, 6], b"")]
                .concat();
        let table = [&2u32.to_le_bytes()[..], &(members.len() as u32 + 8).to_le_bytes(), &members].concat();
        let mut container = [&plain[..80], &table, &plain[80..]].concat();
        let body_bytes = container.len() - 16;
        container[8..16].copy_from_slice(&body_bytes.to_le_bytes());
        container[20..24].copy_from_slice(&(64 + table.len() as u32).to_le_bytes());
        container[36] = 64;
        container
    }

    #[test]
    fn a_concatenated_entry_gives_each_of_its_parts() {
        let container = concatenated();
        let [first, second] = entries(&container).unwrap()[..] else { panic!("not two entries") };
        assert_eq!(
            (first.capability, first.is_specific, first.options),
            (80, false, &b"-maxrregcount=32"[..])
        );
        assert_eq!((second.capability, second.is_specific, second.options), (90, true, &b""[..]));
        assert_eq!([first, second].map(|entry| entry.unpack().unwrap()), [&b"first"[..], b"second"]);
    }

    #[test]
    fn every_truncation_is_refused() {
        let container = sample();
        assert!((0..container.len()).all(|length| entries(&container[..length]).is_err()));
    }

    #[test]
    fn an_entry_that_claims_to_be_huge_is_refused_before_it_is_unpacked() {
        let mut container = pack(&[(1, 75, FLAG_ZSTD, TEXT)]);
        container[16 + 56 + 5] = 1;
        assert!(matches!(entries(&container).unwrap()[0].unpack(), Err(ImageError::TooLarge { .. })));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn damage_never_unpacks_beyond_the_limit(changes in prop::collection::vec((0..280usize, any::<u8>()), 1..6), concatenate: bool) {
            let mut container = if concatenate { concatenated() } else { sample() };
            for (at, byte) in changes {
                let at = at % container.len();
                container[at] = byte;
            }
            for entry in entries(&container).unwrap_or_default() {
                prop_assert!(entry.unpack().map_or(0, |contents| contents.len() as u64) <= MAX_ENTRY_BYTES);
            }
        }
    }
}
