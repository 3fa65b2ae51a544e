//! The banks of a channel, and the least times between their commands. Time here is in DRAM cycles.

use crate::memory::dram::keys::{BankGroupBits, DramConfig};

/// What a bank does next for its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    Precharge,
    Activate,
    Read,
    Write,
}

impl Command {
    #[inline]
    pub(super) fn is_column(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}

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

/// Cycles that must follow a command, as the config's timings give them.
struct Gaps {
    column: u64,
    column_in_group: u64,
    read_to_write: u64,
    write_to_read: u64,
    read_to_precharge: u64,
    read_to_precharge_in_group: u64,
    write_to_precharge: u64,
    activate: u64,
    activate_in_bank: u64,
    activate_to_read: u64,
    activate_to_write: u64,
    activate_to_precharge: u64,
    precharge_to_activate: u64,
}

pub(super) struct Banks {
    gaps: Gaps,
    banks: [Bank; MAX_BANKS],
    groups: [Earliest; MAX_BANKS],
    channel: Earliest,
}

/// DRAM cycles for which a column command has the data bus.
pub(super) fn burst_cycles(dram: &DramConfig) -> u32 {
    dram.burst_length.div_ceil(dram.data_rate)
}

impl Banks {
    pub(super) fn new(dram: &DramConfig) -> Self {
        /// Idle cycles on the data bus when it turns from reading to writing.
        const TURNAROUND: u32 = 2;
        let (t, burst) = (&dram.timing, burst_cycles(dram));
        let gaps = Gaps {
            column: t.ccd.max(burst).into(),
            column_in_group: t.ccdl.into(),
            read_to_write: (t.cl + burst + TURNAROUND).saturating_sub(t.wl).into(),
            write_to_read: (t.wl + burst + t.cdlr).into(),
            read_to_precharge: burst.into(),
            read_to_precharge_in_group: t.rtpl.into(),
            write_to_precharge: (t.wl + burst + t.wr).into(),
            activate: t.rrd.into(),
            activate_in_bank: t.rc.into(),
            activate_to_read: t.rcd.into(),
            activate_to_write: t.rcd.saturating_sub(t.wl + 1).into(),
            activate_to_precharge: t.ras.into(),
            precharge_to_activate: t.rp.into(),
        };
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
        use Command::{Activate, Precharge, Read, Write};
        let (bank, gaps, channel) = (&mut self.banks[bank % MAX_BANKS], &self.gaps, &mut self.channel);
        let group = &mut self.groups[bank.group % MAX_BANKS];
        let hold = |earliest: &mut Earliest, command: Command, gap: u64| {
            earliest[command as usize] = earliest[command as usize].max(now + gap);
        };
        match command {
            Precharge => {
                bank.open_row = None;
                hold(&mut bank.earliest, Activate, gaps.precharge_to_activate);
            }
            Activate => {
                bank.open_row = Some(row);
                hold(channel, Activate, gaps.activate);
                hold(&mut bank.earliest, Activate, gaps.activate_in_bank);
                hold(&mut bank.earliest, Read, gaps.activate_to_read);
                hold(&mut bank.earliest, Write, gaps.activate_to_write);
                hold(&mut bank.earliest, Precharge, gaps.activate_to_precharge);
            }
            Read | Write => {
                for column in [Read, Write] {
                    hold(channel, column, gaps.column);
                    hold(group, column, gaps.column_in_group);
                }
                if command == Read {
                    hold(channel, Write, gaps.read_to_write);
                    hold(group, Precharge, gaps.read_to_precharge_in_group);
                    hold(&mut bank.earliest, Precharge, gaps.read_to_precharge);
                } else {
                    hold(channel, Read, gaps.write_to_read);
                    hold(&mut bank.earliest, Precharge, gaps.write_to_precharge);
                }
            }
        }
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
