//! Back-pressure between two processes that run at the same time.

use crate::{Cycle, NEVER};

/// A sender's view of a buffer that another process drains.
///
/// The sender learns once a window how much had drained a window earlier. It takes the drain to
/// have gone on at the same rate since, so a steady flow sees the buffer's true size.
#[derive(Clone, Debug)]
pub(crate) struct Credit {
    capacity: u64,
    sent: u64,
    /// How many flits in all there was room for at the last report.
    allowed: u64,
    /// Totals drained at the last three reports, newest first.
    drained: [u64; 3],
    reported_at: Cycle,
    window: Cycle,
}

impl Credit {
    pub(crate) fn new(capacity: u64, window: Cycle) -> Self {
        Self { capacity, sent: 0, allowed: capacity, drained: [0; 3], reported_at: 0, window }
    }

    /// Notes that `drained` flits in all had left the buffer before cycle `at`.
    #[inline]
    pub(crate) fn report(&mut self, drained: u64, at: Cycle) {
        let consecutive = at == self.reported_at + self.window;
        self.drained = if consecutive { [drained, self.drained[0], self.drained[1]] } else { [drained; 3] };
        (self.reported_at, self.allowed) = (at, self.capacity + drained);
    }

    /// Whether there was room for `flits` even at the last report.
    #[inline]
    pub(crate) fn has_room(&self, flits: u32) -> bool {
        self.sent + u64::from(flits) <= self.allowed
    }

    /// The first cycle from `now` with room for `flits`, as far as the last report tells.
    #[inline]
    pub(crate) fn room_at(&self, now: Cycle, flits: u32) -> Cycle {
        if self.has_room(flits) { now } else { self.expected_room_at(now, flits) }
    }

    fn expected_room_at(&self, now: Cycle, flits: u32) -> Cycle {
        let flits = u64::from(flits);
        // A packet longer than the buffer goes when the buffer is empty.
        let excess = (self.sent + flits).saturating_sub(self.capacity.max(flits) + self.drained[0]);
        if excess == 0 {
            return now;
        }
        let (drained, span) = (self.drained[0] - self.drained[2], 2 * self.window);
        if excess * span <= drained * now.saturating_sub(self.reported_at) {
            now
        } else if drained == 0 {
            NEVER
        } else {
            self.reported_at + (excess * span).div_ceil(drained)
        }
    }

    #[inline]
    pub(crate) fn spend(&mut self, flits: u32) {
        self.sent += u64::from(flits);
    }

    /// Flits sent and not known to have drained.
    pub(crate) fn unreturned(&self) -> u64 {
        self.sent - self.drained[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_buffer_that_does_not_drain_never_has_room() {
        let mut credit = Credit::new(8, 10);
        credit.spend(7);
        assert_eq!(credit.room_at(5, 1), 5);
        assert_eq!(credit.room_at(5, 2), NEVER);
    }

    #[test]
    fn the_drain_is_taken_to_go_on_at_its_last_rate() {
        let mut credit = Credit::new(8, 10);
        credit.spend(18);
        credit.report(5, 10);
        credit.report(10, 20);
        assert_eq!(credit.room_at(21, 1), 22);
        assert_eq!(credit.room_at(21, 4), 28);
    }
}
