//! The keys that every cache has.

use warpreel_formats::config::{KIB, Kind, choice, section};

pub(crate) const MAX_WAYS: u32 = 1024;

section! {
    /// What every cache has.
    pub struct CacheConfig {
        /// Capacity. It must be a multiple of the line size times the ways.
        size: u32 = 16 * KIB => Kind::bytes(32, 64 << 20);
        /// Lines in a set.
        ways: u32 = 4 => Kind::count(1, MAX_WAYS as u64);
        /// Size of a line, a power of two.
        line_size: u32 = 128 => Kind::bytes(32, 128);
        /// Which line of a set is evicted.
        replacement: String = "lru".into() => Kind::Policy("replacement policy");
        /// How an address chooses its set.
        index: String = "linear".into() => Kind::Policy("set index");
        /// When a missing line takes its way.
        allocate: Allocate = Allocate::OnMiss;
        /// Misses that can be in flight.
        mshrs: u32 = 64 => Kind::count(1, 4096);
        /// Requests that can wait for one miss.
        mshr_merge: u32 = 8 => Kind::count(1, 1024);
        /// Entries in the queue toward the next level.
        miss_queue: u32 = 8 => Kind::count(2, 4096);
        /// Whether every access hits.
        perfect: bool = false;
    }
}

impl CacheConfig {
    /// The number of sets, which need not be a power of two.
    pub fn sets(&self) -> u32 {
        self.size / (self.ways * self.line_size)
    }
}

choice! {
    /// When a missing line takes its way.
    pub enum Allocate {
        /// At the miss, which reserves the way.
        OnMiss = "on-miss",
        /// When the data arrives.
        OnFill = "on-fill",
    }
}

choice! {
    /// What a store does to a line that is present.
    pub enum WriteHit {
        /// Marks it dirty.
        Back = "back",
        /// Updates it and goes on to the next level.
        Through = "through",
        /// Invalidates it and goes on to the next level.
        Evict = "evict",
        /// `back` for local memory and `evict` for global.
        LocalBack = "local-back",
    }
}

choice! {
    /// What a store does when its line is absent.
    pub enum WriteMiss {
        /// Goes on to the next level.
        NoAllocate = "no-allocate",
        /// Goes on to the next level, and fetches the line.
        Allocate = "allocate",
        /// Allocates, and fetches unless it wrote every byte.
        FetchOnWrite = "fetch-on-write",
        /// Allocates, and fetches only when a partly written line is read.
        FetchOnRead = "fetch-on-read",
    }
}
