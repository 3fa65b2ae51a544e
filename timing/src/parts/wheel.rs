//! A timing wheel.

use crate::NEVER;

const SLOTS: u64 = 64;
const NONE: u16 = u16::MAX;

/// Numbered things, each due at no more than one time. One that is due beyond the wheel's reach
/// comes up early, and its owner puts it back.
pub(crate) struct Wheel {
    /// Nothing is due before this.
    now: u64,
    /// A bit for each slot that holds something.
    occupied: u64,
    first: [u16; SLOTS as usize],
    next: Box<[u16]>,
}

impl Wheel {
    pub(crate) fn new(things: usize) -> Self {
        Self { now: 0, occupied: 0, first: [NONE; SLOTS as usize], next: vec![NONE; things].into() }
    }

    /// Goes on to a time that is no later than [`Self::due`].
    #[inline]
    pub(crate) fn turn_to(&mut self, now: u64) {
        self.now = self.now.max(now);
    }

    #[inline]
    pub(crate) fn schedule(&mut self, thing: usize, at: u64) {
        let slot = (at.max(self.now).min(self.now + SLOTS - 1) % SLOTS) as usize;
        self.next[thing] = std::mem::replace(&mut self.first[slot], thing as u16);
        self.occupied |= 1 << slot;
    }

    #[inline]
    pub(crate) fn due(&self) -> u64 {
        let ahead = self.occupied.rotate_right((self.now % SLOTS) as u32).trailing_zeros();
        if self.occupied == 0 { NEVER } else { self.now + u64::from(ahead) }
    }

    /// Takes one of the things that are due at the wheel's time.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<usize> {
        let slot = (self.now % SLOTS) as usize;
        let thing = usize::from(self.first[slot]);
        let Some(&next) = self.next.get(thing) else {
            self.occupied &= !(1 << slot);
            return None;
        };
        self.first[slot] = next;
        Some(thing)
    }
}
