//! The way from a channel's slices to its scheduler, in which reads of one burst become one request.

use warpreel_formats::config::Config;

use super::keys::DramConfig;
use super::standard::burst_grain;
use super::{Completion, DramRequest};
use crate::compat::CompatConfig;
use crate::parts::ring::Ring;
use crate::{NEVER, SECTOR_BYTES};

/// Bursts that it remembers, by their low bits.
const REMEMBERED: usize = 256;

pub(super) struct DelayLine {
    requests: Ring<DramRequest>,
    /// The DRAM cycle from which the front can leave.
    due: u64,
    /// A burst holds 2 to this power sectors.
    burst_shift: u32,
    /// Requests that have left, and the number in that count of the last read of each burst.
    left: usize,
    last_reads: [usize; REMEMBERED],
}

impl DelayLine {
    pub(super) fn new(config: &Config) -> Self {
        let burst = burst_grain(DramConfig::of(config));
        let burst_shift = if CompatConfig::of(config).burst_per_sector { 0 } else { burst.0.ilog2() };
        Self { requests: Ring::new(), due: NEVER, burst_shift, left: 0, last_reads: [0; REMEMBERED] }
    }

    /// The most reads that can become one.
    pub(super) fn reads_per_burst(&self) -> u32 {
        1 << self.burst_shift
    }

    #[inline]
    pub(super) fn due(&self) -> u64 {
        self.due
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut DramRequest> {
        self.requests.iter_mut()
    }

    /// Returns whether the request takes a place of its own.
    #[inline(always)]
    pub(super) fn push(&mut self, request: DramRequest) -> bool {
        if self.burst_shift > 0
            && let Completion::Fill(mshr) = request.completion
        {
            let burst = request.sector >> self.burst_shift;
            let last = &mut self.last_reads[usize::from(burst) % REMEMBERED];
            if let Some(first) = self.requests.get_mut(last.wrapping_sub(self.left))
                && matches!(first.completion, Completion::Fill(_))
                && (first.sector >> self.burst_shift, first.bank, first.row)
                    == (burst, request.bank, request.row)
                && (first.slice, first.launch) == (request.slice, request.launch)
                && u64::from(first.bytes) + u64::from(request.bytes) <= SECTOR_BYTES << self.burst_shift
            {
                first.riders.push(mshr);
                first.bytes += request.bytes;
                return false;
            }
            *last = self.left + self.requests.len();
        }
        self.due = self.due.min(request.since);
        self.requests.push_back(request);
        true
    }

    /// Takes the front, if it can leave in this cycle.
    #[inline(always)]
    pub(super) fn pop(&mut self, now: u64) -> Option<DramRequest> {
        if self.due > now {
            return None;
        }
        self.left += 1;
        self.due = self.requests.get(1).map_or(NEVER, |next| next.since);
        self.requests.pop_front()
    }
}

/// The MSHRs of the reads that joined a request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Riders {
    mshrs: [u16; 3],
    count: u8,
}

impl Riders {
    fn push(&mut self, mshr: u16) {
        self.mshrs[usize::from(self.count)] = mshr;
        self.count += 1;
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = u16> {
        self.mshrs.into_iter().take(self.count.into())
    }
}
