//! A step: the window of cycles that each kind of process runs while the others run theirs.
//!
//! A request goes round a ring: SM, request crossbar, partition, reply crossbar, SM. Each stage reads
//! what the one before it wrote in the last step, so it runs one window behind that stage, less as
//! many windows as the link between them delays every message. The ring closes if the links' delays
//! add up to a window for each stage. Only news of room in a buffer goes the other way, and comes late.

use std::ops::Range;

use warpreel_formats::config::Config;

use crate::clock::ClockConfig;
use crate::fabric::keys::CrossbarConfig;
use crate::memory::l2::keys::L2Config;
use crate::{Cycle, NEVER};

/// The kinds of process, in the order of a request's path.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    Sms,
    Requests,
    Partitions,
    Replies,
}

const STAGES: usize = 4;

/// For the link out of each stage, how long a message can be on it before the next stage must know of it.
fn link_latencies(config: &Config) -> [Cycle; STAGES] {
    [0, L2Config::of(config).latency.into(), 0, 0]
}

/// The longest window for which late news of room in a buffer is good enough.
fn credit_limit(config: &Config) -> Cycle {
    let (crossbar, clock) = (CrossbarConfig::of(config), ClockConfig::of(config));
    // Credit is up to two windows old. A buffer must take what a link carries in that time.
    let least_buffer = u64::from(crossbar.output_buffer.min(crossbar.input_buffer + crossbar.send_buffer));
    Cycle::from(crossbar.credit_delay).min(least_buffer * clock.core / clock.crossbar / 2)
}

/// One advance of every process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    /// The first cycle of the SMs' window.
    pub(super) first: Cycle,
    /// The length of a window. It follows from the config alone, so threads cannot change a result.
    pub(super) window: Cycle,
    /// Where the SMs stop: the end of their window, unless the replay stops before it.
    pub(super) end: Cycle,
    /// The side of each link that is written. It alternates.
    pub(super) side: usize,
    /// The cycles by which each stage is ahead of the SMs.
    leads: [i64; STAGES],
}

impl Step {
    /// The step before the first, in which nothing runs.
    pub(super) fn new(config: &Config) -> Self {
        Self::with_links(link_latencies(config), credit_limit(config))
    }

    fn with_links(latencies: [Cycle; STAGES], longest: Cycle) -> Self {
        let closes = |window: &Cycle| latencies.iter().map(|it| it / window).sum::<u64>() >= STAGES as u64;
        let window = (1..=longest).rev().find(closes).unwrap_or(1);
        let (mut lead, mut unabsorbed) = (0, STAGES as u64);
        let leads = latencies.map(|latency| {
            let (own, absorbed) = (lead, unabsorbed.min(latency / window));
            (lead, unabsorbed) = (lead + absorbed as i64 - 1, unabsorbed - absorbed);
            own * window as i64
        });
        Self { first: 0, window, end: 0, side: 0, leads }
    }

    /// The next step: that of the next window, or past idle ones that of the window that holds `wake`.
    pub(super) fn next(self, wake: Cycle, limit: Cycle) -> Self {
        let first = if wake < self.end + self.window { self.end } else { wake - wake % self.window };
        Self { first, end: limit.min(first + self.window), side: self.side ^ 1, ..self }
    }

    /// The cycles that a stage runs in this step.
    #[inline]
    pub(super) fn window_of(&self, stage: Stage) -> Range<Cycle> {
        let lead = self.leads[stage as usize];
        self.first.saturating_add_signed(lead)..(self.first + self.window).saturating_add_signed(lead)
    }

    /// The cycle of the SMs that runs in the same step as this cycle of a stage.
    #[inline]
    pub(super) fn beside(&self, stage: Stage, cycle: Cycle) -> Cycle {
        if cycle == NEVER { NEVER } else { cycle.saturating_add_signed(-self.leads[stage as usize]) }
    }
}

/// What processes did in a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    /// No step is needed before the one whose SMs' window holds this cycle.
    pub(super) wake: Cycle,
    pub(super) instructions: u64,
    pub(super) messages: u64,
    /// Whether something is under way that ends by itself.
    pub(super) is_busy: bool,
}

impl Outcome {
    pub(super) const IDLE: Self = Self { wake: NEVER, instructions: 0, messages: 0, is_busy: false };

    pub(super) fn of_memory(wake: Cycle, messages: u64) -> Self {
        Self { wake, instructions: 0, messages, is_busy: wake != NEVER }
    }

    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.wake = self.wake.min(other.wake);
        self.instructions += other.instructions;
        self.messages += other.messages;
        self.is_busy |= other.is_busy;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_and_the_leads_follow_from_the_links() {
        let schedule = |latencies, longest| {
            let step = Step::with_links(latencies, longest);
            (step.window, step.leads)
        };
        assert_eq!(schedule([0, 120, 0, 0], 100), (30, [0, -30, 60, 30]));
        assert_eq!(schedule([0, 120, 0, 0], 7), (7, [0, -7, 14, 7]));
        assert_eq!(schedule([50, 120, 0, 45], 100), (45, [0, 0, 45, 0]));
    }
}
