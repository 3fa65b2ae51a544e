//! A recorded block, between its recorders and its frame. Its layout is never in a trace.

use std::io::{self, Read};

use super::WarpRecorder;
use super::recorder::Counts;
use super::spool::{Scratch, Spool};
use crate::trace::Signature;
use crate::trace::codec::bytes::{Input, put_unsigned};
use crate::trace::codec::frame::{ColumnParts, FrameEncoder};
use crate::trace::error::Malformed;

/// A slot and its anchor.
const ANCHOR_BYTES: usize = 9;

#[derive(Clone, Default)]
pub struct PackedBlock {
    /// For each warp, what [`FrameEncoder::warp`] takes.
    heads: Spool,
    pub tails: Spool,
    pub counts: Counts,
    /// Stored bytes of all its columns.
    pub column_bytes: u64,
    /// The coded sync points of its warps.
    pub points: Vec<u8>,
    pub point_count: u64,
}

impl PackedBlock {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut block = Self::default();
        block.heads.buffer.reserve(bytes);
        block
    }

    /// Adds the warp of a closed recorder.
    pub fn add_warp(&mut self, recorder: &mut WarpRecorder) -> io::Result<()> {
        let (out, columns) = (&mut self.heads.buffer, recorder.columns());
        for column in columns {
            put_unsigned(out, column.head.len() as u64);
            put_unsigned(out, column.tail_bytes);
            self.column_bytes += column.head.len() as u64 + column.tail_bytes;
        }
        out.push(recorder.anchors().len() as u8);
        columns.iter().for_each(|column| out.extend_from_slice(column.head));
        for (slot, anchor) in recorder.anchors() {
            out.push(*slot);
            out.extend_from_slice(&anchor.to_le_bytes());
        }
        recorder.move_tails(&mut self.tails)
    }

    pub fn signature(&self) -> Signature {
        let [_, device_accesses, shared_accesses, long_operations] = self.counts.mix;
        Signature {
            blocks: 1,
            warp_instructions: self.counts.warp,
            thread_instructions: self.counts.thread,
            longest_block: self.counts.warp,
            device_accesses,
            shared_accesses,
            long_operations,
            column_bytes: self.column_bytes,
        }
    }

    pub fn head_bytes(&self) -> usize {
        self.heads.len() as usize
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.heads.buffer.capacity() + self.tails.buffer.capacity() + self.points.capacity()
    }

    pub fn spill(&mut self, scratch: &Scratch) -> io::Result<()> {
        self.heads.spill(scratch)?;
        self.tails.spill(scratch)
    }

    pub fn unpack_into(&self, frame: &mut FrameEncoder, scratch: &Scratch) -> io::Result<()> {
        let mut spilled = Vec::new();
        let mut warps = &self.heads.buffer;
        if warps.is_empty() {
            self.heads.reader(scratch).read_to_end(&mut spilled)?;
            warps = &spilled;
        }
        unpack_warps(warps, frame).map_err(|_| io::Error::other("the temporary file changed"))
    }
}

fn unpack_warps(warps: &[u8], frame: &mut FrameEncoder) -> Result<(), Malformed> {
    let mut input = Input::new(warps);
    while !input.is_empty() {
        let (path_bytes, path_tail) = (input.length(warps.len())?, input.unsigned()?);
        let (detail_bytes, detail_tail) = (input.length(warps.len())?, input.unsigned()?);
        let anchor_bytes = usize::from(input.byte()?) * ANCHOR_BYTES;
        let (path, rest) = input.take(path_bytes + detail_bytes + anchor_bytes)?.split_at(path_bytes);
        let (details, anchors) = rest.split_at(detail_bytes);
        let anchors = anchors.as_chunks::<ANCHOR_BYTES>().0.iter();
        frame.warp(
            [
                ColumnParts { head: path, tail_bytes: path_tail },
                ColumnParts { head: details, tail_bytes: detail_tail },
            ],
            anchors.map(|&[slot, anchor @ ..]| (slot, u64::from_le_bytes(anchor))),
        );
    }
    Ok(())
}
