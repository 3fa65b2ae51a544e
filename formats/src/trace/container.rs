//! The outer layer of the file: a signature, then checksummed records.

use std::fmt::Display;
use std::io::{self, BufRead, Write};
use std::ops::Range;

use super::TraceError;
use super::error::Malformed;

/// The version of the format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// Like PNG's, it shows damage by a text-mode copy.
const MAGIC: [u8; 8] = *b"\x89REEL\r\n\x1a";
/// Where the first record starts: after the magic number and the version.
pub(super) const FIRST_RECORD: usize = MAGIC.len() + 4;
const CHECKSUM_BYTES: usize = 4;
/// A kind, a length and their checksum.
const HEADER_BYTES: usize = 1 + 8 + CHECKSUM_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    Origin = b'O',
    Kernel = b'K',
    Events = b'E',
    Launch = b'L',
    Tails = b'T',
    Frame = b'F',
    BlockPoints = b'W',
    GridPoints = b'G',
    Summary = b'S',
    End = b'Z',
}

impl Kind {
    pub fn from_byte(byte: u8) -> Option<Self> {
        use Kind::*;
        [Origin, Kernel, Events, Launch, Tails, Frame, BlockPoints, GridPoints, Summary, End]
            .into_iter()
            .find(|&kind| kind as u8 == byte)
    }
}

/// It covers the offset, so that a record which was moved, or follows a lost one, fails it.
fn header_checksum(offset: u64, kind: u8, length: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher.update(&[kind]);
    hasher.update(&length.to_le_bytes());
    hasher.finalize()
}

/// Appends records to a file, and hashes all that it writes.
pub(super) struct RecordWriter {
    sink: Box<dyn Write + Send>,
    offset: u64,
    hash: blake3::Hasher,
    /// After a failed write the file may end inside a record, and nothing must follow that.
    failure: Option<(io::ErrorKind, String)>,
}

impl RecordWriter {
    pub fn new(sink: Box<dyn Write + Send>) -> io::Result<Self> {
        let mut writer = Self { sink, offset: 0, hash: blake3::Hasher::new(), failure: None };
        writer.put(&MAGIC)?;
        writer.put(&FORMAT_VERSION.to_le_bytes())?;
        Ok(writer)
    }

    pub fn record(&mut self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        self.record_from(kind, payload.len() as u64, &mut &*payload)
    }

    /// Writes a record whose payload is the next `length` bytes of a reader.
    pub fn record_from(&mut self, kind: Kind, length: u64, payload: &mut dyn BufRead) -> io::Result<()> {
        self.attempt(|writer| {
            let checksum = header_checksum(writer.offset, kind as u8, length);
            writer.put(&[kind as u8])?;
            writer.put(&length.to_le_bytes())?;
            writer.put(&checksum.to_le_bytes())?;
            let mut checksum = crc32fast::Hasher::new();
            let mut left = length;
            while left > 0 {
                let piece = payload.fill_buf()?;
                let bytes = left.min(piece.len() as u64) as usize;
                if bytes == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                checksum.update(&piece[..bytes]);
                writer.put(&piece[..bytes])?;
                payload.consume(bytes);
                left -= bytes as u64;
            }
            writer.put(&checksum.finalize().to_le_bytes())
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.attempt(|writer| writer.sink.flush())
    }

    /// Marks the file complete.
    pub fn finish(&mut self) -> io::Result<()> {
        let hash = self.hash.finalize();
        self.record(Kind::End, hash.as_bytes())?;
        self.flush()
    }

    /// Refuses all further writes, which leaves the file incomplete.
    pub fn abandon(&mut self, reason: impl Display) {
        self.failure.get_or_insert((io::ErrorKind::Other, reason.to_string()));
    }

    /// Fails if an earlier write did.
    pub fn check(&self) -> io::Result<()> {
        self.failure.as_ref().map_or(Ok(()), |(kind, message)| Err(io::Error::new(*kind, message.as_str())))
    }

    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.check()?;
        write(self).inspect_err(|error| self.failure = Some((error.kind(), error.to_string())))
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.offset += bytes.len() as u64;
        self.sink.write_all(bytes)
    }
}

/// Gives the file's version.
pub(super) fn check_signature(file: &[u8]) -> Result<u32, TraceError> {
    let Some(rest) = file.strip_prefix(&MAGIC) else { return Err(TraceError::NotATrace) };
    match rest.first_chunk().map(|version| u32::from_le_bytes(*version)) {
        Some(version @ 1..=FORMAT_VERSION) => Ok(version),
        Some(version) if version > FORMAT_VERSION => Err(TraceError::NewerVersion(version)),
        _ => Err(TraceError::NotATrace),
    }
}

/// A record whose header is sound and whose bytes are all in the file.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub kind: Kind,
    pub payload: Range<usize>,
}

impl Record {
    /// The record at an offset, or `None` if the file ends before it does.
    pub fn at(file: &[u8], offset: usize) -> Result<Option<Self>, TraceError> {
        let Some(&[kind, ref length @ .., a, b, c, d]) =
            file.get(offset..).and_then(<[u8]>::first_chunk::<HEADER_BYTES>)
        else {
            return Ok(None);
        };
        let length = u64::from_le_bytes(*length);
        let corrupt = |problem| Malformed(problem).at(format_args!("the record at byte {offset}"));
        if u32::from_le_bytes([a, b, c, d]) != header_checksum(offset as u64, kind, length) {
            return Err(corrupt("a wrong header checksum"));
        }
        let kind = Kind::from_byte(kind).ok_or_else(|| corrupt("an unknown kind"))?;
        let start = offset + HEADER_BYTES;
        let present = length.saturating_add(CHECKSUM_BYTES as u64) <= (file.len() - start) as u64;
        Ok(present.then(|| Self { kind, payload: start..start + length as usize }))
    }

    pub fn start(&self) -> usize {
        self.payload.start - HEADER_BYTES
    }

    /// Where the next record starts.
    pub fn end(&self) -> usize {
        self.payload.end + CHECKSUM_BYTES
    }

    /// Checks the payload and decodes it. An error says where the record is.
    pub fn decode<'a, T>(
        &self,
        file: &'a [u8],
        decode: impl FnOnce(&'a [u8]) -> Result<T, Malformed>,
    ) -> Result<T, TraceError> {
        let payload = &file[self.payload.clone()];
        if crc32fast::hash(payload).to_le_bytes() != file[self.payload.end..self.end()] {
            return Err(self.corrupt(Malformed("a wrong checksum")));
        }
        decode(payload).map_err(|problem| self.corrupt(problem))
    }

    pub fn corrupt(&self, problem: Malformed) -> TraceError {
        problem.at(format_args!("the {:?} record at byte {}", self.kind, self.start()))
    }
}
