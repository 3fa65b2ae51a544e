//! Finds out whether blocks that ran on different host threads shared data, and undoes what they wrote.
//!
//! Blocks that race through plain accesses must give what they give in order, on one thread. So a run on several
//! threads is only an attempt. Each thread marks the words of global memory that it reads and writes, and if two
//! threads' marks meet, the grid takes the attempt back.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use warpreel_formats::trace::{Space, lanes};

use super::Machine;
use super::address::{Direction, Window};
use super::registers::{ALL_LANES, lanes_where};
use crate::memory::Allocation;

/// Memory is marked and saved in pieces of this many bytes, counted from the start of its allocation.
const PIECE: usize = 16 << 10;
/// Threads that write different pieces seldom want the same lock.
const SHARDS: usize = 64;

/// A bit for each word of a piece.
type Words = [u64; PIECE / 4 / 64];

/// The words that were accessed in each [`Direction`].
type Marks = [Words; 3];

/// What the threads of an attempt share.
pub(crate) struct Attempt {
    /// The allocations, by where they start in this process, that are taken to be only read, and so are not marked.
    inputs: FxHashSet<usize>,
    has_written_input: AtomicBool,
    /// The pieces that were written, as they were before, by where they start. One of zeros is empty.
    originals: [Mutex<FxHashMap<usize, Box<[u8]>>>; SHARDS],
}

/// What one host thread has accessed.
#[derive(Default)]
pub(crate) struct Footprint {
    /// Without one, it only finds out which allocations are read and which are written.
    attempt: Option<Arc<Attempt>>,
    is_written: FxHashMap<usize, bool>,
    /// Each piece's length and marks, and whether its original is saved.
    pieces: FxHashMap<usize, (usize, Box<Marks>, bool)>,
    /// Keeps those pieces alive.
    pub(super) held: Vec<Arc<Allocation>>,
}

impl Attempt {
    /// `start` has the accesses of the launch's first instructions, if those are to be trusted.
    pub fn new(start: Option<&Footprint>) -> Arc<Self> {
        let allocations = start.into_iter().flat_map(|start| &start.is_written);
        Arc::new(Self {
            inputs: allocations.filter(|(_, is_written)| !**is_written).map(|(&start, _)| start).collect(),
            has_written_input: AtomicBool::new(false),
            originals: std::array::from_fn(|_| Mutex::default()),
        })
    }

    /// Whether it has missed reads that matter, and so cannot tell if there was a race.
    pub fn is_blind(&self) -> bool {
        self.has_written_input.load(Ordering::Relaxed)
    }

    fn originals(&self, piece: usize) -> std::sync::MutexGuard<'_, FxHashMap<usize, Box<[u8]>>> {
        self.originals[piece / PIECE % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn save(&self, piece: usize, length: usize) {
        self.originals(piece).entry(piece).or_insert_with(|| {
            // SAFETY: the piece is inside an allocation that the thread holds. No thread of the attempt has written
            // it, since each comes here first.
            let bytes = unsafe { std::slice::from_raw_parts(piece as *const u8, length) };
            if bytes.iter().fold(0, |any, byte| any | byte) == 0 { Box::default() } else { bytes.into() }
        });
    }

    /// Puts back the words that the threads wrote, and no others: the host may be using those.
    pub fn undo(&self, footprints: &[Footprint]) {
        for (&piece, (length, marks, _)) in footprints.iter().flat_map(|footprint| &footprint.pieces) {
            let originals = self.originals(piece);
            let Some(original) = originals.get(&piece) else { continue };
            let [_, stored, updated] = &**marks;
            let is_written =
                |offset: usize| (stored[offset / 256] | updated[offset / 256]) >> (offset / 4 % 64) & 1 != 0;
            for offset in (0..*length).filter(|&offset| is_written(offset)) {
                // SAFETY: the footprint holds the allocation, and the attempt's threads have ended.
                unsafe { (piece as *mut u8).add(offset).write(original.get(offset).copied().unwrap_or(0)) };
            }
        }
    }
}

/// Whether one thread's accesses could have changed what another's did. Atomics that run in parallel commute.
pub(crate) fn have_raced(footprints: &[Footprint]) -> bool {
    let mut earlier = FxHashMap::<usize, std::borrow::Cow<Marks>>::default();
    for (&piece, (_, marks, _)) in footprints.iter().flat_map(|footprint| &footprint.pieces) {
        match earlier.entry(piece) {
            Entry::Vacant(entry) => _ = entry.insert(std::borrow::Cow::Borrowed(marks)),
            Entry::Occupied(mut entry) => {
                let all = entry.get_mut().to_mut();
                for index in 0..all[0].len() {
                    let ([load, store, update], own) = (
                        all.each_ref().map(|words| words[index]),
                        marks.each_ref().map(|words| words[index]),
                    );
                    if own[0] & (store | update) | own[1] & (load | store | update) | own[2] & (load | store)
                        != 0
                    {
                        return true;
                    }
                    all.iter_mut().zip(own).for_each(|(words, own)| words[index] |= own);
                }
            }
        }
    }
    false
}

impl Footprint {
    pub fn new(attempt: Option<Arc<Attempt>>) -> Self {
        Self { attempt, ..Self::default() }
    }

    /// Whether its attempt is lost already.
    pub fn is_blind(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_blind())
    }

    /// Marks ranges of an allocation, each an offset and a size, before they are accessed.
    #[inline(always)]
    fn mark(&mut self, window: &Window, direction: Direction, ranges: impl Iterator<Item = (usize, usize)>) {
        let (start, writes) = (window.host as usize, direction != Direction::Load);
        let Some(attempt) = &self.attempt else {
            *self.is_written.entry(start).or_default() |= writes;
            return;
        };
        if attempt.inputs.contains(&start) {
            if !writes {
                return;
            }
            attempt.has_written_input.store(true, Ordering::Relaxed);
        }
        let mut current: Option<(usize, &mut Words)> = None;
        for (offset, bytes) in ranges {
            let (mut word, end) = (offset / 4, (offset + bytes).div_ceil(4));
            while word < end {
                let piece = 4 * word / PIECE * PIECE;
                let words = match current.take() {
                    Some((known, words)) if known == piece => words,
                    _ => {
                        let new = || (PIECE.min(window.bytes as usize - piece), Box::new([[0; _]; 3]), false);
                        let (length, marks, is_saved) = self.pieces.entry(start + piece).or_insert_with(new);
                        if writes && !std::mem::replace(is_saved, true) {
                            attempt.save(start + piece, *length);
                        }
                        &mut marks[direction as usize]
                    }
                };
                let count = (end - word).min(64 - word % 64);
                words[word % (PIECE / 4) / 64] |= u64::MAX >> (64 - count) << (word % 64);
                (word, current) = (word + count, Some((piece, words)));
            }
        }
    }
}

impl Machine<'_> {
    /// Marks the bytes at a place in a window, before they are accessed.
    #[inline(always)]
    pub(crate) fn mark_range(&mut self, window: &Window, direction: Direction, place: *mut u8, bytes: u64) {
        #[inline(never)]
        fn mark(footprint: &mut Footprint, window: Window, direction: Direction, place: *mut u8, bytes: u64) {
            footprint.mark(
                &window,
                direction,
                std::iter::once((place as usize - window.host as usize, bytes as usize)),
            );
        }
        if let Some(footprint) = self.host.footprint.as_mut().filter(|_| window.space == Space::Global) {
            mark(footprint, *window, direction, place, bytes);
        }
    }

    /// Likewise for each executing lane, at its [offset](Machine::offsets) from the first one's place.
    #[inline(always)]
    pub(super) fn mark_lanes(
        &mut self,
        window: &Window,
        access: &super::Access,
        first: *mut u8,
        stride: Option<i32>,
    ) {
        #[inline(never)]
        fn mark(machine: &mut Machine, window: Window, access: &super::Access, first: *mut u8, is_row: bool) {
            let (executed, offsets, bytes) = (machine.executed, &machine.offsets, access.bytes as usize);
            let Some(footprint) = &mut machine.host.footprint else { return };
            // The lanes whose bytes follow those of the lane before are marked together with it.
            let is_next =
                |lane: usize| offsets[lane].wrapping_sub(offsets[lane.saturating_sub(1)]) == bytes as i32;
            let following = executed & executed << 1 & if is_row { ALL_LANES } else { lanes_where(is_next) };
            let ranges = lanes(executed & !following).map(|lane| {
                let count = 1 + (following >> 1 >> lane).trailing_ones() as usize;
                (first.wrapping_offset(offsets[lane] as isize) as usize - window.host as usize, count * bytes)
            });
            footprint.mark(&window, access.direction, ranges);
        }
        if self.host.footprint.is_some() && window.space == Space::Global {
            mark(self, *window, access, first, stride == Some(access.bytes as i32));
        }
    }
}
