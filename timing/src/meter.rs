//! Measures where the wall time of a replay goes, which says what more cores would give.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::host::lock;

/// Wall times that replays have added up. Measure on one thread of an idle machine.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct WallTimes {
    /// Windows that were run. Idle ones are skipped.
    pub windows: u64,
    /// In the SMs, while they could run in parallel.
    pub sms: Duration,
    /// In both crossbars.
    pub crossbars: Duration,
    /// In the slices and channels.
    pub partitions: Duration,
    /// Between windows: dispatch, SMs that go on after it, copies and statistics.
    pub serial: Duration,
    /// In the longest process of each window. With `serial`, it is the time on unlimited cores.
    pub longest: Duration,
}

/// Give one to [`Options`](crate::Options) to have a replay timed.
#[derive(Debug, Default)]
pub struct Meter(Mutex<(WallTimes, Duration)>);

impl Meter {
    /// The times so far.
    pub fn read(&self) -> WallTimes {
        lock(&self.0).0
    }

    pub(crate) fn add_process(&self, started: Instant, part: impl FnOnce(&mut WallTimes) -> &mut Duration) {
        let (elapsed, (times, longest)) = (started.elapsed(), &mut *lock(&self.0));
        *part(times) += elapsed;
        *longest = elapsed.max(*longest);
    }

    pub(crate) fn end_window(&self, serial_started: Instant) {
        let (elapsed, (times, longest)) = (serial_started.elapsed(), &mut *lock(&self.0));
        times.windows += 1;
        times.serial += elapsed;
        times.longest += std::mem::take(longest);
    }
}
