//! Bytes that wait for their turn in the file, on disk once they are many.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::trace::codec::compression::Compressors;

/// What the recorders of one trace share.
pub struct Scratch {
    pub compressors: Compressors,
    folder: PathBuf,
    file: OnceLock<File>,
    file_bytes: AtomicU64,
}

impl Scratch {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            compressors: Compressors::default(),
            folder,
            file: OnceLock::new(),
            file_bytes: AtomicU64::new(0),
        }
    }

    fn file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile_in(&self.folder)?;
        Ok(self.file.get_or_init(|| file))
    }

    /// Gives the disk space back, once no spool is left that needs it.
    pub fn clear(&self) -> io::Result<()> {
        if self.file_bytes.swap(0, Ordering::Relaxed) == 0 { Ok(()) } else { self.file()?.set_len(0) }
    }
}

/// A string of bytes whose start may be in the scratch file.
#[derive(Clone, Debug, Default)]
pub struct Spool {
    spilled: Vec<Range<u64>>,
    spilled_bytes: u64,
    /// The end of the string.
    pub buffer: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.spilled_bytes + self.buffer.len() as u64
    }

    /// Spills at a size that grows with the spool, which keeps the buffer and the list both short.
    pub fn spill_if_large(&mut self, scratch: &Scratch) -> io::Result<()> {
        let large = (self.spilled_bytes / 256).clamp(4 << 10, 256 << 10);
        if self.buffer.len() as u64 >= large { self.spill(scratch) } else { Ok(()) }
    }

    pub fn spill(&mut self, scratch: &Scratch) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        let bytes = buffer.len() as u64;
        if bytes > 0 {
            let start = scratch.file_bytes.fetch_add(bytes, Ordering::Relaxed);
            scratch.file()?.write_all_at(&buffer, start)?;
            self.spilled.push(start..start + bytes);
            self.spilled_bytes += bytes;
        }
        Ok(())
    }

    /// Keeps only the first `length` bytes.
    pub fn truncate(&mut self, length: u64) {
        self.buffer.truncate(length.saturating_sub(self.spilled_bytes) as usize);
        while let Some(last) = self.spilled.last_mut().filter(|_| self.spilled_bytes > length) {
            let cut = (self.spilled_bytes - length).min(last.end - last.start);
            (last.end, self.spilled_bytes) = (last.end - cut, self.spilled_bytes - cut);
            self.spilled.pop_if(|last| last.is_empty());
        }
    }

    /// Moves all of `other` to the end of this one.
    pub fn append(&mut self, other: &mut Self, scratch: &Scratch) -> io::Result<()> {
        if !other.spilled.is_empty() {
            self.spill(scratch)?;
            self.spilled.append(&mut other.spilled);
            self.spilled_bytes += std::mem::take(&mut other.spilled_bytes);
        }
        self.buffer.append(&mut other.buffer);
        Ok(())
    }

    pub fn reader<'a>(&'a self, scratch: &'a Scratch) -> impl Read + 'a {
        Spilled { scratch, current: 0..0, later: self.spilled.iter() }.chain(&self.buffer[..])
    }
}

/// Reads the part of a spool that is on disk.
struct Spilled<'a> {
    scratch: &'a Scratch,
    current: Range<u64>,
    later: std::slice::Iter<'a, Range<u64>>,
}

impl Read for Spilled<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            let Some(next) = self.later.next() else { return Ok(0) };
            self.current = next.clone();
        }
        let bytes = out.len().min((self.current.end - self.current.start) as usize);
        self.scratch.file()?.read_exact_at(&mut out[..bytes], self.current.start)?;
        self.current.start += bytes as u64;
        Ok(bytes)
    }
}
