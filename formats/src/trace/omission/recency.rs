//! When each line was last read, and last written.
//!
//! The two are kept apart because only the cache's size decides whether a line that was written and later read is
//! still dirty.

use rustc_hash::FxHashMap;

use crate::trace::{Footprint, FootprintKind, limits};

const LINE_SECTORS: u64 = 4;
const PAGE_LINES: u64 = 32;
pub const PAGE_SECTORS: u64 = PAGE_LINES * LINE_SECTORS;
/// Of reads, and of writes, this many of the latest lines are kept: more than any L2 holds.
const KEPT_LINES: usize = (limits::FOOTPRINT_BYTES / Footprint::SECTOR_BYTES / LINE_SECTORS) as usize;
/// With this many pages in a table, 64 MiB of memory, their older half is forgotten.
const MAX_PAGES: usize = 1 << 18;
/// More blocks than a GPU has SMs.
const MAX_BLOCKS: u64 = 1 << 12;

/// The last use of a line, or of a page.
#[derive(Clone, Copy)]
pub struct Use {
    pub time: u64,
    pub kind: FootprintKind,
    /// Its first sector, and a bit for each of the line's that was used.
    pub sector: u64,
    mask: u8,
    /// Zero unless SMs keep it.
    pub blocks: u32,
}

impl Use {
    /// The sectors that were used, or the first of a page.
    pub fn starts(&self) -> impl Iterator<Item = u64> + use<> {
        let Self { sector, mask, .. } = *self;
        (0..LINE_SECTORS).filter(move |bit| mask >> bit & 1 != 0).map(move |bit| sector + bit)
    }
}

/// For each line, its time above the mask of its sectors.
type Page = [u64; PAGE_LINES as usize];

#[derive(Default)]
pub struct Recency {
    pub has_managed: bool,
    time: u64,
    /// The pages that were read, and those that were written.
    tables: [FxHashMap<u64, Box<Page>>; 2],
    /// With managed memory, the time of every page.
    pages: FxHashMap<u64, u64>,
    /// The lines that SMs keep, and the sectors of those that the current launch has used.
    private: FxHashMap<(FootprintKind, u64), Use>,
    current: FxHashMap<(FootprintKind, u64), u8>,
}

impl Recency {
    pub fn now(&self) -> u64 {
        self.time
    }

    pub fn is_empty(&self) -> bool {
        self.time == 0
    }

    /// Notes a use of the bytes from `first` to `last`.
    pub fn touch(&mut self, kind: FootprintKind, first: u64, last: u64) {
        let (first, last) = (first / Footprint::SECTOR_BYTES, last / Footprint::SECTOR_BYTES);
        for line in first / LINE_SECTORS..last / LINE_SECTORS + 1 {
            let [low, high] = [first, last].map(|it| it.saturating_sub(line * LINE_SECTORS).min(3));
            let mask = 0xf << low & 0xf >> (3 - high);
            match kind {
                FootprintKind::Read | FootprintKind::Written => self.touch_global(kind, line, mask),
                _ if self.current.len() < KEPT_LINES => {
                    *self.current.entry((kind, line)).or_default() |= mask
                }
                _ => {}
            }
        }
    }

    fn touch_global(&mut self, kind: FootprintKind, line: u64, mask: u8) {
        self.time += 1;
        let table = &mut self.tables[usize::from(kind == FootprintKind::Written)];
        let entry = &mut table.entry(line / PAGE_LINES).or_default()[(line % PAGE_LINES) as usize];
        *entry = self.time << LINE_SECTORS | *entry & 0xf | u64::from(mask);
        if table.len() >= MAX_PAGES {
            let newest = |page: &Page| page.iter().copied().fold(0, u64::max);
            let mut times: Vec<_> = table.values().map(|page| newest(page)).collect();
            let median = *times.select_nth_unstable(MAX_PAGES / 2).1;
            table.retain(|_, page| newest(page) >= median);
        }
        if self.has_managed {
            self.pages.insert(line / PAGE_LINES, self.time);
        }
    }

    /// Ends a launch of this many blocks.
    pub fn end_launch(&mut self, blocks: u64) {
        self.time += 1;
        for ((kind, line), mask) in self.current.drain() {
            let new = Use { time: 0, kind, sector: line * LINE_SECTORS, mask, blocks: 0 };
            let known = self.private.entry((kind, line)).or_insert(new);
            let blocks = (u64::from(known.blocks) + blocks).clamp(1, MAX_BLOCKS) as u32;
            *known = Use { time: self.time, mask: known.mask | mask, blocks, ..new };
        }
    }

    /// Takes all that is worth keeping, oldest first.
    pub fn take(&mut self) -> Vec<Use> {
        let fresh = Self { has_managed: self.has_managed, ..Self::default() };
        let Self { tables, pages, private, .. } = std::mem::replace(self, fresh);
        let mut uses = Vec::new();
        for (table, kind) in tables.into_iter().zip([FootprintKind::Read, FootprintKind::Written]) {
            let mut lines = Vec::new();
            for (number, page) in table {
                for (line, &entry) in
                    (number * PAGE_LINES..).zip(page.iter()).filter(|(_, entry)| **entry != 0)
                {
                    let (time, mask) = (entry >> LINE_SECTORS, entry as u8 & 0xf);
                    lines.push(Use { time, kind, sector: line * LINE_SECTORS, mask, blocks: 0 });
                }
                if lines.len() > 2 * KEPT_LINES {
                    keep_latest(&mut lines);
                }
            }
            keep_latest(&mut lines);
            uses.append(&mut lines);
        }
        // A page's last use is missing if no line has its time.
        uses.sort_unstable_by_key(|it| it.time);
        let is_missing = |time: &u64| uses.binary_search_by_key(time, |it| it.time).is_err();
        let paged = |(page, time): (u64, u64)| Use {
            time,
            kind: FootprintKind::Paged,
            sector: page * PAGE_SECTORS,
            mask: 1,
            blocks: 0,
        };
        let missing: Vec<_> = pages.into_iter().filter(|(_, time)| is_missing(time)).map(paged).collect();
        uses.extend(missing.into_iter().chain(private.into_values()));
        uses.sort_by_key(|it| it.time);
        uses
    }
}

fn keep_latest(lines: &mut Vec<Use>) {
    if lines.len() > KEPT_LINES {
        lines.select_nth_unstable_by_key(KEPT_LINES, |it| std::cmp::Reverse(it.time));
        lines.truncate(KEPT_LINES);
    }
}
