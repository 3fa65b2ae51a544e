//! Tells a model that has stopped from one that is only slow.

use warpreel_formats::config::Config;

use super::step::Outcome;
use crate::Cycle;
use crate::clock::ClockConfig;
use crate::fabric::keys::CrossbarConfig;
use crate::memory::dram::keys::DramConfig;
use crate::memory::l2::keys::L2Config;

/// How long no warp may issue while nothing else is under way. Only a mechanism can hold warps so long.
const SILENCE: Cycle = 1_000_000;

/// While memory is busy, no warp may issue for as long as this many of its slowest accesses take.
const ACCESSES: Cycle = 100_000;

/// The lines of a diagnosis that are shown for each SM or other unit, and in all.
const LINES_PER_UNIT: usize = 4;
const LINES: usize = 24;

pub(super) struct Watchdog {
    patience: Cycle,
    last_issue: Cycle,
    /// The last cycles in which a warp issued or a timer ran, and in which anything was under way.
    last_progress: Cycle,
    last_activity: Cycle,
}

impl Watchdog {
    pub(super) fn new(config: &Config) -> Self {
        let (clock, t) = (ClockConfig::of(config), &DramConfig::of(config).timing);
        let slowest = clock.core.div_ceil(clock.crossbar.min(clock.l2).min(clock.dram));
        let command = [t.ccd, t.ccdl, t.rrd, t.rc, t.rcd, t.ras, t.rp, t.cl, t.wl, t.cdlr, t.wr, t.rtpl]
            .iter()
            .sum::<u32>();
        let access = Cycle::from(
            command
                + CrossbarConfig::of(config).latency
                + L2Config::of(config).latency
                + DramConfig::of(config).latency,
        ) * slowest;
        Self { patience: SILENCE + ACCESSES * access, last_issue: 0, last_progress: 0, last_activity: 0 }
    }

    /// Is told of each step. `awaits_timer` says that a launch or a copy is due at a known time.
    pub(super) fn has_stalled(&mut self, now: Cycle, outcome: &Outcome, awaits_timer: bool) -> bool {
        if outcome.instructions > 0 {
            self.last_issue = now;
        }
        // The engine skips idle time, so what holds now holds until the next step.
        let [progress, activity] = [self.last_progress, self.last_activity].map(|last| last.min(now));
        self.last_progress = if awaits_timer { Cycle::MAX } else { progress.max(self.last_issue) };
        self.last_activity = if outcome.is_busy || outcome.messages > 0 {
            Cycle::MAX
        } else {
            activity.max(self.last_progress)
        };
        now.saturating_sub(self.last_activity) > SILENCE
            || now.saturating_sub(self.last_progress) > self.patience
    }

    pub(super) fn last_issue(&self) -> Cycle {
        self.last_issue
    }
}

/// Some lines of a diagnosis, indented: the first few of each unit, and of the SMs only the first few.
pub(super) fn excerpt(lines: &[String]) -> String {
    let unit = |line: &'_ String| line.split(':').next().unwrap_or_default().to_owned();
    let of_units =
        lines.chunk_by(|a, b| unit(a) == unit(b)).flat_map(|lines| lines.iter().take(LINES_PER_UNIT));
    let (sms, others): (Vec<_>, Vec<_>) = of_units.partition(|line| line.starts_with("SM "));
    let shown: Vec<_> = sms.iter().take(LINES / 2).chain(others.iter().take(LINES / 2)).collect();
    let more =
        (lines.len() > shown.len()).then(|| format!("  and {} more such lines", lines.len() - shown.len()));
    shown.iter().map(|line| format!("  {line}")).chain(more).collect::<Vec<_>>().join("\n")
}
