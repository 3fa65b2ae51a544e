//! Checks sync points, and cuts them into records.

use std::io;
use std::ops::Range;

use super::block::PackedBlock;
use crate::trace::codec::compression::Compressors;
use crate::trace::codec::points::{self, RECORD_BYTES};
use crate::trace::error::require;
use crate::trace::{Launch, SyncPoint, TraceError, limits};

/// Appends a warp's points, which are in order, to those of its block.
pub fn put_warp(
    launch: &Launch,
    block: u64,
    warp: usize,
    list: impl ExactSizeIterator<Item = SyncPoint> + Clone,
    out: &mut Vec<u8>,
) -> Result<(), TraceError> {
    let (index, cluster_blocks) = (launch.index, launch.cluster.count());
    let is_possible = list.clone().all(|point| points::is_possible(point.action, cluster_blocks));
    require!(
        is_possible && (warp as u64) < launch.warps_per_block(),
        "block {block} of launch {index} has an impossible sync point"
    );
    points::put_warp(block, warp, list, out);
    require!(
        out.len() <= limits::SYNC_BYTES,
        "the waits of block {block} of launch {index} take more than {} MiB",
        limits::SYNC_BYTES >> 20
    );
    Ok(())
}

/// The payload of the record that comes with a frame, if its blocks have points.
pub fn frame_payload(
    numbers: Range<u64>,
    blocks: &[PackedBlock],
    compressors: &Compressors,
) -> io::Result<Option<Vec<u8>>> {
    if blocks.iter().all(|block| block.points.is_empty()) {
        return Ok(None);
    }
    let mut content = Vec::new();
    blocks.iter().for_each(|block| points::put_block(&block.points, &mut content));
    points::payload(numbers, &content, compressors).map(Some)
}

/// The points that wait for the end of their launch, each with its block and warp.
#[derive(Default)]
pub struct GridPoints(Vec<(u64, usize, SyncPoint)>);

impl GridPoints {
    pub fn add(&mut self, block: u64, warp: usize, point: SyncPoint) {
        self.0.push((block, warp, point));
    }

    /// The count and the records' payloads, for the first `blocks` blocks.
    pub fn finish(
        mut self,
        launch: &Launch,
        blocks: u64,
        compressors: &Compressors,
    ) -> Result<(u64, Vec<Vec<u8>>), TraceError> {
        self.0.retain(|&(block, ..)| block < blocks);
        self.0.sort_by_key(|&(block, warp, point)| (block, warp, point.step));
        let (mut records, mut content, mut numbers) = (Vec::new(), Vec::new(), 0..0);
        for of_block in self.0.chunk_by(|a, b| a.0 == b.0) {
            let block = of_block[0].0;
            if !content.is_empty() && content.len() as u64 + (block - numbers.end) >= RECORD_BYTES as u64 {
                records.push(points::payload(numbers.clone(), &std::mem::take(&mut content), compressors)?);
            }
            if content.is_empty() {
                numbers = block..block;
            }
            (numbers.end..block).for_each(|_| points::put_block(&[], &mut content));
            let mut warps = Vec::new();
            for of_warp in of_block.chunk_by(|a, b| a.1 == b.1) {
                put_warp(launch, block, of_warp[0].1, of_warp.iter().map(|&(.., point)| point), &mut warps)?;
            }
            points::put_block(&warps, &mut content);
            numbers.end = block + 1;
        }
        if !content.is_empty() {
            records.push(points::payload(numbers, &content, compressors)?);
        }
        Ok((self.0.len() as u64, records))
    }
}
