//! Keeps records in the order in which their launches began, while several launches are open.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::spool::{Scratch, Spool};
use crate::trace::container::{Kind, RecordWriter};
use crate::trace::validate::Validator;

/// The state stays sound if a thread panics, and the panic reaches the owner by its own way.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A stretch of the file that one writer fills.
#[derive(Clone, Copy)]
pub struct SegmentId(u64);

#[derive(Default)]
struct Segment {
    /// Each record's kind, length and payload, until the segments before this one are closed.
    held: Spool,
    open: bool,
}

/// What a trace's writer shares with those of its launches.
pub struct Output {
    pub records: RecordWriter,
    pub validator: Validator,
    scratch: Arc<Scratch>,
    /// The first is open, and writes straight to the file.
    segments: VecDeque<Segment>,
    segments_written: u64,
}

impl Output {
    pub fn new(records: RecordWriter, scratch: Arc<Scratch>) -> Self {
        Self {
            records,
            validator: Validator::default(),
            scratch,
            segments: VecDeque::new(),
            segments_written: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.segments.is_empty()
    }

    /// Starts a stretch after all that are begun.
    pub fn open(&mut self) -> SegmentId {
        match self.segments.back_mut() {
            Some(last) if !last.open => last.open = true,
            _ => self.segments.push_back(Segment { open: true, ..Segment::default() }),
        }
        SegmentId(self.segments_written + self.segments.len() as u64 - 1)
    }

    pub fn write(&mut self, segment: SegmentId, kind: Kind, payload: &[u8]) -> io::Result<()> {
        self.write_from(segment, kind, payload.len() as u64, &mut &*payload)
    }

    pub fn write_from(
        &mut self,
        segment: SegmentId,
        kind: Kind,
        length: u64,
        payload: &mut dyn BufRead,
    ) -> io::Result<()> {
        match (segment.0 - self.segments_written) as usize {
            0 => self.records.record_from(kind, length, payload),
            position => {
                self.records.check()?;
                let result = hold(&mut self.segments[position].held, kind, length, payload, &self.scratch);
                result.inspect_err(|error| self.records.abandon(error))
            }
        }
    }

    /// Ends a stretch, and writes those that waited for it.
    pub fn close(&mut self, segment: SegmentId) -> io::Result<()> {
        self.segments[(segment.0 - self.segments_written) as usize].open = false;
        while self.segments.front().is_some_and(|first| !first.open) {
            self.segments.pop_front();
            self.segments_written += 1;
            if let Some(next) = self.segments.front_mut() {
                let result =
                    release(&std::mem::take(&mut next.held), &self.scratch, |kind, length, payload| {
                        self.records.record_from(kind, length, payload)
                    });
                // The check below reports it, once the segments are in order.
                result.unwrap_or_else(|error| self.records.abandon(error));
            }
        }
        self.records.check()?;
        if self.is_idle() { self.scratch.clear() } else { Ok(()) }
    }
}

/// Puts a record aside.
pub fn hold(
    held: &mut Spool,
    kind: Kind,
    length: u64,
    payload: &mut dyn BufRead,
    scratch: &Scratch,
) -> io::Result<()> {
    held.buffer.push(kind as u8);
    held.buffer.extend(length.to_le_bytes());
    while payload.take(64 << 10).read_to_end(&mut held.buffer)? > 0 {
        held.spill_if_large(scratch)?;
    }
    Ok(())
}

/// Gives `write` each record that was put aside: its kind, its length and its payload.
pub fn release(
    held: &Spool,
    scratch: &Scratch,
    mut write: impl FnMut(Kind, u64, &mut dyn BufRead) -> io::Result<()>,
) -> io::Result<()> {
    let mut held = BufReader::new(held.reader(scratch));
    while !held.fill_buf()?.is_empty() {
        let mut header = [0; 9];
        held.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let kind = Kind::from_byte(kind).ok_or(io::ErrorKind::InvalidData)?;
        write(kind, u64::from_le_bytes(length), &mut held)?;
    }
    Ok(())
}
