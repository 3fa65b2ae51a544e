//! Walks the records of a trace in order, stepping over the frames.

use std::ops::Range;

use super::Source;
use crate::trace::container::{Kind, Record};
use crate::trace::error::Malformed;
use crate::trace::{Event, Launch, LaunchSummary, Signature, TraceError, limits, metadata};

const OUT_OF_PLACE: Malformed = Malformed("a record out of place");

/// A launch that is in a trace to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracedLaunch {
    /// What the program asked for.
    pub launch: Launch,
    /// What came of it.
    pub summary: LaunchSummary,
    /// Its blocks in order, in a few runs. Their sum is the launch's. A trace of format 1 has none.
    pub signatures: Vec<Signature>,
    /// Where the file has its frames.
    pub(super) frames: Range<usize>,
}

impl TracedLaunch {
    /// The bytes that its warps take in the file.
    pub fn stored_bytes(&self) -> u64 {
        self.frames.len() as u64
    }
}

pub(super) enum Entry {
    Kernel(Record),
    Event(Event),
    Launch(TracedLaunch),
    /// The hash, and the bytes that it covers.
    End(blake3::Hash, usize),
}

pub(super) struct Scanner<'a> {
    source: &'a Source,
    offset: usize,
    wants_events: bool,
    /// The latest batch of events, with its record and how much of it has been read.
    batch: Vec<u8>,
    batch_record: Option<Record>,
    batch_position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a Source, offset: usize) -> Self {
        Self { source, offset, wants_events: true, batch: Vec::new(), batch_record: None, batch_position: 0 }
    }

    pub fn without_events(self) -> Self {
        Self { wants_events: false, ..self }
    }

    /// The end of the last whole entry.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>, TraceError> {
        let file = &self.source.bytes[..];
        loop {
            if let Some(record) =
                self.batch_record.as_ref().filter(|_| self.batch_position < self.batch.len())
            {
                let mut rest = &self.batch[self.batch_position..];
                let event = metadata::take(self.source.version, &mut rest)
                    .map_err(|problem| record.corrupt(problem))?;
                self.batch_position = self.batch.len() - rest.len();
                return Ok(Some(Entry::Event(event)));
            }
            let Some(record) = Record::at(file, self.offset)? else { return Ok(None) };
            if record.kind == Kind::Launch {
                return self.launch(&record);
            }
            self.offset = record.end();
            match record.kind {
                Kind::Kernel => return Ok(Some(Entry::Kernel(record))),
                Kind::Events if self.wants_events => self.load_events(record)?,
                Kind::Events => {}
                Kind::End if self.offset == file.len() => {
                    let hash =
                        record.decode(file, |hash| hash.try_into().map_err(|_| Malformed("no hash")))?;
                    return Ok(Some(Entry::End(blake3::Hash::from_bytes(hash), record.start())));
                }
                Kind::End => return Err(record.corrupt(Malformed("more bytes after the end"))),
                _ => return Err(record.corrupt(OUT_OF_PLACE)),
            }
        }
    }

    fn load_events(&mut self, record: Record) -> Result<(), TraceError> {
        let limit = metadata::BATCH_BYTES + limits::VALUE_BYTES + 8;
        let Source { bytes, decompressors, .. } = self.source;
        record.decode(bytes, |stored| decompressors.decompress(stored, limit, &mut self.batch))?;
        (self.batch_record, self.batch_position) = (Some(record), 0);
        Ok(())
    }

    /// A launch without its summary is the end of an incomplete trace.
    fn launch(&mut self, first: &Record) -> Result<Option<Entry>, TraceError> {
        let file = &self.source.bytes[..];
        let version = self.source.version;
        let launch = first.decode(file, |payload| metadata::decode(version, payload))?;
        let mut offset = first.end();
        while let Some(record) = Record::at(file, offset)? {
            match record.kind {
                Kind::Tails | Kind::Frame | Kind::BlockPoints | Kind::GridPoints => offset = record.end(),
                Kind::Summary => {
                    let metadata::Ending { summary, signatures } =
                        record.decode(file, |payload| metadata::decode(version, payload))?;
                    self.offset = record.end();
                    return Ok(Some(Entry::Launch(TracedLaunch {
                        launch,
                        summary,
                        signatures,
                        frames: first.end()..offset,
                    })));
                }
                _ => return Err(record.corrupt(OUT_OF_PLACE)),
            }
        }
        Ok(None)
    }
}

impl Iterator for Scanner<'_> {
    type Item = Result<Entry, TraceError>;

    /// Ends after an error.
    fn next(&mut self) -> Option<Self::Item> {
        self.next_entry().inspect_err(|_| (self.offset, self.batch_record) = (usize::MAX, None)).transpose()
    }
}
