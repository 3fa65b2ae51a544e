//! The arithmetic units. An instruction books its write-back cycle when it starts, so a pipeline
//! is a slot in a timing wheel and nothing moves until then.

use std::collections::VecDeque;

use super::operands::{InFlight, Path};
use crate::sm::code::Code;
use crate::sm::keys::SmConfig;
use crate::sm::register_banks::BankSet;
use crate::sm::unit_class::UnitClass;
use crate::{Cycle, NEVER};

/// Slots in the timing wheel. It is small so that it stays in the host's cache; the few slow
/// operations wait outside until their cycle is near.
const WHEEL: u64 = 32;
/// From the end of a unit's pipeline to the register file.
const WRITE_BACK_DELAY: u64 = 2;

/// The most arithmetic units that an SM can have.
const MAX_UNITS: usize = 64;

const MAX_BUSES: usize = 32;

/// One cycle of the wheel.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// A bit for each unit that finishes in it.
    units: u64,
    write_banks: BankSet,
}

/// Every arithmetic unit of an SM, and the result buses that they share.
#[repr(C)]
pub(super) struct Units {
    /// A bit for each slot of the wheel that has a result.
    booked: u32,
    buses: u32,
    /// The first unit of each class, and the end of the last.
    first_unit: [u8; UnitClass::COUNT + 1],
    /// Results beyond the wheel, with their cycle and unit, soonest first.
    distant: VecDeque<(Cycle, usize, InFlight)>,
    slots: [Slot; WHEEL as usize],
    /// The cycle from which each unit takes another instruction.
    free_at: [Cycle; MAX_UNITS],
    /// For each bus and slot.
    results: [[InFlight; WHEEL as usize]; MAX_BUSES],
}

impl Units {
    pub fn new(config: &SmConfig) -> Self {
        let mut first_unit = [0; UnitClass::COUNT + 1];
        for class in UnitClass::ALL {
            let units = if class == UnitClass::LoadStore { 0 } else { class.config(config).units as u8 };
            first_unit[class as usize + 1] = first_unit[class as usize] + units;
        }
        Self {
            booked: 0,
            buses: config.result_buses,
            first_unit,
            distant: VecDeque::new(),
            slots: Default::default(),
            free_at: [0; MAX_UNITS],
            results: Default::default(),
        }
    }

    /// Hands over the results of this cycle, and returns the banks that they write. Call it first in
    /// every cycle in which anything starts or is due.
    #[inline(always)]
    pub fn finish(&mut self, now: Cycle, code: &Code, mut write: impl FnMut(InFlight)) -> BankSet {
        if !self.distant.is_empty() {
            self.book_nearing(now, code);
        }
        let index = (now % WHEEL) as usize;
        let Slot { mut units, write_banks } = std::mem::take(&mut self.slots[index]);
        self.booked &= !(1 << index);
        let mut bus = 0;
        while units != 0 {
            write(self.results[bus % MAX_BUSES][index]);
            (units, bus) = (units & (units - 1), bus + 1);
        }
        write_banks
    }

    /// The banks that are written in a near cycle.
    #[inline(always)]
    pub fn write_banks(&self, cycle: Cycle) -> BankSet {
        self.slots[(cycle % WHEEL) as usize].write_banks
    }

    #[inline(always)]
    fn of_class(&self, class: UnitClass) -> std::ops::Range<usize> {
        self.first_unit[class as usize].into()..self.first_unit[class as usize + 1].into()
    }

    /// Lets each unit of a class start the oldest instruction of its ready latch.
    #[inline(always)]
    pub fn start(&mut self, now: Cycle, class: UnitClass, path: &mut Path, code: &Code) {
        let mut units = self.of_class(class);
        while let Some(oldest) = path.oldest_ready()
            && let Some(unit) = units.next()
        {
            if self.free_at[unit % MAX_UNITS] > now {
                continue;
            }
            let op = code.op(oldest.warp(), oldest.instruction());
            let delay = u64::from(op.latency) + WRITE_BACK_DELAY;
            if delay < WHEEL {
                let booked = self.slots[((now + delay) % WHEEL) as usize].units;
                if booked >> (unit % MAX_UNITS) & 1 != 0 || booked.count_ones() == self.buses {
                    continue;
                }
                self.book(now + delay, unit, oldest, op.write_banks);
            } else if !self.book_distant(now + delay, unit, oldest) {
                continue;
            }
            self.free_at[unit % MAX_UNITS] = now + u64::from(op.interval);
            path.take_ready();
        }
    }

    #[inline(always)]
    fn book(&mut self, cycle: Cycle, unit: usize, instruction: InFlight, write_banks: BankSet) {
        let index = (cycle % WHEEL) as usize;
        let slot = &mut self.slots[index];
        self.results[slot.units.count_ones() as usize % MAX_BUSES][index] = instruction;
        slot.units |= 1 << (unit % MAX_UNITS);
        slot.write_banks.0 |= write_banks.for_warp(instruction.warp()).0;
        self.booked |= 1 << index;
    }

    #[inline(never)]
    fn book_distant(&mut self, cycle: Cycle, unit: usize, instruction: InFlight) -> bool {
        let place = self.distant.partition_point(|&(other, ..)| other < cycle);
        let mut same_cycle = self.distant.range(place..).take_while(|&&(other, ..)| other == cycle);
        let free = same_cycle.clone().count() < self.buses as usize
            && same_cycle.all(|&(_, other, _)| other != unit);
        if free {
            self.distant.insert(place, (cycle, unit, instruction));
        }
        free
    }

    /// Moves the distant results that have come within its reach to the wheel.
    #[inline]
    fn book_nearing(&mut self, now: Cycle, code: &Code) {
        while let Some(&(cycle, unit, instruction)) = self.distant.front()
            && cycle - now < WHEEL
        {
            self.book(
                cycle,
                unit,
                instruction,
                code[instruction.warp()].ops[instruction.instruction()].write_banks,
            );
            self.distant.pop_front();
        }
    }

    /// The first cycle after `now` in which a result is written.
    #[inline(always)]
    pub fn next_result(&self, now: Cycle) -> Cycle {
        match self.booked.rotate_right((now % WHEEL) as u32) {
            0 => self.distant.front().map_or(NEVER, |&(cycle, ..)| cycle),
            ahead => now + u64::from(ahead.trailing_zeros()),
        }
    }

    /// The first cycle in which a unit of this class is free.
    #[inline(always)]
    pub fn next_free(&self, class: UnitClass) -> Cycle {
        self.of_class(class).fold(NEVER, |next, unit| next.min(self.free_at[unit % MAX_UNITS]))
    }
}
