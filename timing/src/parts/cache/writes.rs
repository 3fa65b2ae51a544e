//! What a write does under each policy for hits and for misses.

use super::Line;
use super::keys::{WriteHit, WriteMiss};

/// A cache's write policies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WritePolicy {
    pub hit: WriteHit,
    pub miss: WriteMiss,
    /// Whether DRAM comes next. Such a cache keeps all writes but those that it must write through, even
    /// in a sector that is awaited or partly written.
    pub is_last_level: bool,
}

/// What a write is to do. Unless the cache `keeps` the data, the write goes on to the next level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plan {
    /// It hits, and the data stays present.
    Update { keeps: bool },
    /// It hits, and the data goes.
    Invalidate,
    /// It misses, and leaves the cache as it is.
    PassOn,
    /// It misses, and the data is fetched.
    Fetch { keeps: bool },
    /// It misses, and takes a line without a fetch.
    Allocate { keeps: bool },
}

impl WritePolicy {
    /// `part` is the write's bit in the masks of `line`. `is_whole` asks whether it stores every byte of that.
    #[inline(always)]
    pub(super) fn plan(self, line: Line, part: u8, is_local: bool, is_whole: impl Fn() -> bool) -> Plan {
        let hit = match self.hit {
            WriteHit::LocalBack if is_local => WriteHit::Back,
            WriteHit::LocalBack => WriteHit::Evict,
            policy => policy,
        };
        if (line.valid | if self.is_last_level { line.dirty } else { 0 }) & part != 0 {
            return if hit == WriteHit::Evict {
                Plan::Invalidate
            } else {
                Plan::Update { keeps: hit == WriteHit::Back }
            };
        }
        let keeps = hit == WriteHit::Back || (self.is_last_level && hit == WriteHit::Evict);
        let joins_fetch = line.reserved & part != 0 && !self.is_last_level;
        match self.miss {
            WriteMiss::NoAllocate => Plan::PassOn,
            WriteMiss::Allocate => Plan::Fetch { keeps: false },
            _ if joins_fetch => Plan::Fetch { keeps },
            WriteMiss::FetchOnWrite if !is_whole() => Plan::Fetch { keeps },
            WriteMiss::FetchOnRead if self.is_last_level && !keeps && !is_whole() => Plan::PassOn,
            WriteMiss::FetchOnWrite | WriteMiss::FetchOnRead => Plan::Allocate { keeps },
        }
    }
}
