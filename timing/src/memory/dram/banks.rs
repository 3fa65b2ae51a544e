//! The banks of a channel, and the least times between their commands. Time here is in DRAM cycles.

use super::keys::{BankGroupBits, DramConfig};
use super::standard::{Command, Rule, SCOPES, Scope, gddr5};

/// The first cycle for each command, indexed by [`Command`].
type Earliest = [u64; 4];

/// The most that a config can have. Arrays of this size need no bounds checks.
pub(super) const MAX_BANKS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Bank {
    open_row: Option<u64>,
    group: usize,
    earliest: Earliest,
}

pub(super) struct Banks {
    /// For each command and [`Scope`], the cycles that must follow it.
    gaps: [[Earliest; SCOPES]; 4],
    banks: [Bank; MAX_BANKS],
    groups: [Earliest; MAX_BANKS],
    channel: Earliest,
}

impl Banks {
    pub(super) fn new(dram: &DramConfig) -> Self {
        let mut gaps = [[[0; 4]; SCOPES]; 4];
        for Rule { after, before, scope, cycles } in gddr5(dram) {
            for (&first, &second) in after.iter().flat_map(|first| before.iter().map(move |it| (first, it))) {
                let gap = &mut gaps[first as usize][scope as usize][second as usize];
                *gap = u64::from(cycles).max(*gap);
            }
        }
        let group = |bank| match dram.bank_group_bits {
            BankGroupBits::Low => bank % dram.bank_groups,
            BankGroupBits::High => bank * dram.bank_groups / dram.banks,
        };
        let banks =
            std::array::from_fn(|bank| Bank { group: group(bank as u32) as usize, ..Bank::default() });
        Self { gaps, banks, groups: [[0; 4]; MAX_BANKS], channel: [0; 4] }
    }

    #[inline]
    pub(super) fn open_row(&self, bank: usize) -> Option<u64> {
        self.banks[bank % MAX_BANKS].open_row
    }

    /// The command that an access to a row needs next.
    #[inline]
    pub(super) fn next_command(&self, bank: usize, row: u64, is_write: bool) -> Command {
        match self.open_row(bank) {
            Some(open) if open != row => Command::Precharge,
            Some(_) if is_write => Command::Write,
            Some(_) => Command::Read,
            None => Command::Activate,
        }
    }

    #[inline]
    pub(super) fn earliest(&self, bank: usize, command: Command) -> u64 {
        let (bank, command) = (&self.banks[bank % MAX_BANKS], command as usize);
        bank.earliest[command].max(self.groups[bank.group % MAX_BANKS][command]).max(self.channel[command])
    }

    /// No bank can take the command before this.
    #[inline]
    pub(super) fn earliest_in_channel(&self, command: Command) -> u64 {
        self.channel[command as usize]
    }

    #[inline(always)]
    pub(super) fn issue(&mut self, bank: usize, command: Command, row: u64, now: u64) {
        let bank = &mut self.banks[bank % MAX_BANKS];
        if !command.is_column() {
            bank.open_row = (command == Command::Activate).then_some(row);
        }
        let hold = |earliest: &mut Earliest, scope: Scope| {
            let gaps = &self.gaps[command as usize][scope as usize];
            *earliest = std::array::from_fn(|next| earliest[next].max(now + gaps[next]));
        };
        hold(&mut bank.earliest, Scope::Bank);
        hold(&mut self.groups[bank.group % MAX_BANKS], Scope::Group);
        hold(&mut self.channel, Scope::Channel);
    }
}

#[cfg(test)]
mod tests {
    use super::Command::{Activate, Precharge, Read, Write};
    use super::*;

    #[test]
    fn each_command_holds_the_next_for_its_gddr5_time() {
        // The first command goes to bank 0. Bank 4 shares its group, and bank 1 does not.
        for (first, second, bank, gap) in [
            (Read, Read, 1, 2),
            (Read, Read, 4, 3),
            (Read, Write, 1, 12),
            (Write, Read, 1, 11),
            (Read, Precharge, 0, 2),
            (Write, Precharge, 0, 18),
            (Activate, Read, 0, 12),
            (Activate, Write, 0, 7),
            (Activate, Precharge, 0, 28),
            (Activate, Activate, 1, 6),
            (Activate, Activate, 0, 40),
            (Precharge, Activate, 0, 12),
        ] {
            let mut banks = Banks::new(&DramConfig::default());
            banks.issue(0, first, 7, 100);
            assert_eq!(banks.earliest(bank, second), 100 + gap, "{first:?} to {second:?} in bank {bank}");
        }
    }
}
