//! The bulk stores and warpgroup multiply-adds that a warp has in flight, in the groups that it waits for.

use std::collections::VecDeque;

use crate::Cycle;

struct BulkStore {
    access: u32,
    group: u64,
    /// Whether it has read all its data from shared memory.
    has_read: bool,
}

#[derive(Default)]
pub(crate) struct BulkGroups {
    closed: u64,
    stores: Vec<BulkStore>,
}

impl BulkGroups {
    pub fn add(&mut self, access: u32) {
        self.stores.push(BulkStore { access, group: self.closed, has_read: false });
    }

    pub fn note_read(&mut self, access: u32) {
        self.stores.iter_mut().for_each(|store| store.has_read |= store.access == access);
    }

    pub fn remove(&mut self, access: u32) {
        self.stores.retain(|store| store.access != access);
    }

    pub fn close(&mut self) {
        self.closed += 1;
    }

    /// Whether a group before the `latest` closed ones is still at work: at all, or only at reading.
    pub fn are_pending(&self, latest: u32, only_reading: bool) -> bool {
        let before = self.closed.saturating_sub(latest.into());
        self.stores.iter().any(|store| store.group < before && !(only_reading && store.has_read))
    }
}

/// A multiply-add's end is known as it issues, so a group is a time.
#[derive(Default)]
pub(crate) struct MatrixGroups {
    /// When the latest multiply-add ends.
    latest: Cycle,
    /// When each closed group does, oldest first. Those that have ended may be missing.
    closed: VecDeque<Cycle>,
}

impl MatrixGroups {
    pub fn add(&mut self, end: Cycle) {
        self.latest = self.latest.max(end);
    }

    pub fn close(&mut self, now: Cycle) {
        self.closed.retain(|&end| end > now);
        self.closed.push_back(self.latest);
    }

    /// When all groups but the `latest` closed ones have ended.
    pub fn end(&self, latest: u32) -> Cycle {
        self.closed.iter().rev().nth(latest as usize).copied().unwrap_or(0)
    }
}
