//! Runs an instruction that has a part in waits, and logs that part.

use smallvec::SmallVec;
use warpreel_formats::trace::{Gate, LaneMask, RANK_SHIFT, Space, SyncAction, lanes, limits};

use super::log::{Log, Pass, PassKind, WarpName, Write};
use super::test::{Test, nearest};
use super::{Failed, lock};
use crate::fault::Executed;
use crate::run::address::{Direction, Location};
use crate::run::registers::Values;
use crate::run::warp::Turn;
use crate::run::{Machine, Pointer};

/// A semaphore with more is taken to keep nobody out.
const MOST_PERMITS: u64 = 1 << 14;

pub(crate) struct Site {
    pub subject: Subject,
    pub role: Role,
}

/// What the instruction reads or writes.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Memory {
        space: Option<Space>,
        pointer: Pointer,
        element_bytes: u32,
        bytes: u64,
        writes: bool,
    },
    Clock {
        shift: u8,
        counts_cycles: bool,
    },
    /// An mbarrier, which notes its own waits.
    Other,
}

/// As [`Watch`](crate::ir::Watch) describes them.
pub(crate) enum Role {
    Poll { test: Test, retry_steps: Option<u32>, has_ticket: bool, admission: Option<Test> },
    Count(Test),
    Queue,
    Write { is_strong: bool },
    Timer,
}

/// Whose log has an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Global,
    /// The rank is there if the block is not the warp's own.
    Shared {
        block: u64,
        rank: Option<u8>,
    },
    Nowhere,
}

/// A word that some lanes access.
struct Touch {
    home: Home,
    /// In its home.
    address: u64,
    /// As the lanes name it.
    given: u64,
    lanes: LaneMask,
    before: u32,
    after: u32,
}

type Touches = SmallVec<[Touch; 4]>;

impl Site {
    /// How the warp's turn ends after it, if it does.
    #[inline]
    pub(in crate::run) fn ends_turn(&self) -> Option<Turn> {
        let is_own = matches!(self.subject, Subject::Memory { space: Some(Space::Shared), .. });
        matches!(self.role, Role::Queue).then_some(Turn::TookItem { from_grid: !is_own })
    }
}

impl Machine<'_> {
    /// Runs the current instruction, which is a site.
    #[inline(never)]
    pub(in crate::run) fn watch(&mut self, site: &Site) -> Executed {
        let operations = self.code().operations_of(self.pc..self.pc + 1);
        let retry_steps = if let Role::Poll { retry_steps, .. } = site.role { retry_steps } else { None };
        if matches!(site.role, Role::Queue)
            || matches!(site.role, Role::Poll { .. })
                && !self.begin_poll(retry_steps.is_some(), matches!(site.subject, Subject::Clock { .. }))
        {
            return self.operate(operations);
        }
        let (pc, mut addresses, mut touches) = (self.pc, Values::default(), Touches::new());
        if let (Subject::Memory { space, pointer, bytes, .. }, Some(_)) = (site.subject, &self.recorder) {
            addresses = self.addresses(pointer);
            touches =
                self.touches(space, &addresses, bytes, matches!(site.role, Role::Write { is_strong: false }));
        }
        self.operate(operations)?;
        self.pc = pc;
        if let Subject::Memory { space, writes: true, .. } = site.subject {
            touches
                .iter_mut()
                .for_each(|touch| touch.after = self.peek(space, touch.given).unwrap_or(touch.before));
        }
        match &site.role {
            Role::Poll { test, has_ticket, admission, .. } => {
                let failing = test.run(self, |_, _| {});
                if let Subject::Clock { shift, counts_cycles } = site.subject {
                    self.poll_clock(test, failing, (shift, counts_cycles), retry_steps.is_some());
                }
                for touch in &touches {
                    self.poll_word(
                        site.subject,
                        (test, admission.as_ref()),
                        (touch, &addresses),
                        failing,
                        *has_ticket,
                    );
                }
                // A poll that leaves the word as it was is no write.
                touches.retain(|touch| touch.after != touch.before);
                if let Some((step, steps)) = self.step().zip(retry_steps).filter(|_| failing == self.executed)
                {
                    self.warp.polling.failed =
                        Some(Failed { pc, lanes: failing, deadline: step + u64::from(steps) });
                }
            }
            Role::Count(test) if !touches.is_empty() => self.count(test, &touches),
            Role::Count(_) | Role::Queue | Role::Write { .. } => {}
            Role::Timer => {
                self.warp.polling.timer = Some(self.clock());
                self.sync(SyncAction::StartTimer);
            }
        }
        touches.iter().for_each(|touch| self.log_write(touch));
        Ok(())
    }

    /// Adds a sync point to the current instruction, which must not be part of a straight run.
    pub fn sync(&mut self, action: SyncAction) {
        if let Some(recorder) = &mut self.recorder {
            recorder.sync(action);
        }
    }

    /// The number of the current step, if the launch is traced.
    pub(super) fn step(&self) -> Option<u64> {
        self.recorder.as_ref().map(|recorder| recorder.steps())
    }

    pub(super) fn name(&self) -> WarpName {
        WarpName { block: self.block.number, warp: self.warp.number as u8 }
    }

    /// Whose an address is, and what it is called there.
    pub(super) fn home(&self, space: Option<Space>, address: u64) -> (Home, u64) {
        match self.split(space, address) {
            (Space::Global, address) => (Home::Global, address),
            (Space::Shared, address) => (Home::Shared { block: self.block.number, rank: None }, address),
            (Space::Cluster, address) if address >> RANK_SHIFT < self.launch.cluster_blocks as u64 => {
                let (rank, (cluster, _)) = (address >> RANK_SHIFT, self.launch.cluster_of(self.block.number));
                let block = self.launch.block_at(cluster * self.launch.cluster_blocks as u64 + rank);
                (Home::Shared { block, rank: Some(rank as u8) }, address % (1 << RANK_SHIFT))
            }
            _ => (Home::Nowhere, address),
        }
    }

    fn in_log<T: Default>(&self, home: Home, action: impl FnOnce(&mut Log) -> T) -> T {
        match home {
            Home::Global => action(&mut lock(&self.launch.waits.global)),
            Home::Shared { block, .. } => self.launch.waits.in_block(block, |waits| action(&mut waits.log)),
            Home::Nowhere => T::default(),
        }
    }

    /// Takes back the round since this poll last failed, or marks where the next might. False if the lanes are
    /// in the round of another poll that failed, where nothing counts, or if nothing is traced but time.
    fn begin_poll(&mut self, may_retry: bool, is_clock: bool) -> bool {
        let Some(recorder) = &mut self.recorder else { return is_clock };
        let failed = self.warp.polling.failed.take();
        match failed.filter(|failed| failed.lanes == self.executed && recorder.steps() <= failed.deadline) {
            Some(failed) if failed.pc != self.pc => {
                self.warp.polling.failed = Some(failed);
                return false;
            }
            Some(_) if recorder.rewind() => {}
            _ if may_retry => recorder.mark(self.executed),
            _ => {}
        }
        true
    }

    fn peek(&mut self, space: Option<Space>, address: u64) -> Option<u32> {
        match self.locate((space, Direction::Store), self.first_lane(), address, 4) {
            // SAFETY: `locate` checked the range.
            Ok(Location::Host(host, _)) => Some(unsafe { host.cast::<u32>().read_unaligned() }),
            _ => None,
        }
    }

    /// The words that the lanes are about to access. Of a weak store to many, only those that are polled.
    fn touches(&mut self, space: Option<Space>, addresses: &Values, bytes: u64, is_weak: bool) -> Touches {
        let (low, high) = self
            .lanes()
            .fold((u64::MAX, 0), |(low, high), lane| (low.min(addresses[lane]), high.max(addresses[lane])));
        let (mut touches, is_data) = (Touches::new(), is_weak && low != high);
        let ((home, first), (other_home, last)) = (self.home(space, low), self.home(space, high));
        if is_data
            && home == other_home
            && !self.in_log(home, |log| log.may_be_polled(first, last.saturating_add(bytes)))
        {
            return touches;
        }
        for lane in self.lanes() {
            for given in (addresses[lane] & !3..addresses[lane].saturating_add(bytes)).step_by(4) {
                let (home, address) = self.home(space, given);
                if let Some(touch) = touches.iter_mut().rfind(|touch| touch.given == given) {
                    touch.lanes |= 1 << lane;
                } else if home != Home::Nowhere
                    && (!is_data || self.in_log(home, |log| log.is_polled(address)))
                    && let Some(before) = self.peek(space, given)
                {
                    touches.push(Touch { home, address, given, lanes: 1 << lane, before, after: before });
                }
            }
        }
        touches
    }

    fn log_write(&mut self, touch: &Touch) {
        let Some(step) = self.step() else { return };
        let rank = if let Home::Shared { rank, .. } = touch.home { rank } else { None };
        let write = Write {
            by: self.name(),
            step,
            before: touch.before,
            after: touch.after,
            is_remote: rank.is_some(),
        };
        self.in_log(touch.home, |log| log.write(touch.address, write));
        if let Some(rank) = rank {
            self.sync(SyncAction::Signal(Gate::Cluster { rank, number: touch.address as u32 }));
        }
        // The log now names this step, so it must stay.
        self.warp.polling.failed = None;
    }

    fn log_pass(&mut self, touch: &Touch, (seen, needed): (usize, usize), kind: PassKind) {
        let (by, step) = (self.name(), self.step().unwrap_or(0));
        match touch.home {
            // The trace has no wait on another block's memory, which may end before this block does.
            Home::Shared { rank: Some(_), .. } => {}
            home => self.in_log(home, |log| {
                log.poll(touch.address).passes.push(Pass { by, step, seen, needed, kind })
            }),
        }
    }

    /// Finds the earliest write to a word from which on the lanes that passed would have.
    fn poll_word(
        &mut self,
        subject: Subject,
        (test, admission): (&Test, Option<&Test>),
        (touch, addresses): (&Touch, &Values),
        failing: LaneMask,
        has_ticket: bool,
    ) {
        let Subject::Memory { element_bytes, .. } = subject else { return };
        let (seen, latest) = self.in_log(touch.home, |log| {
            let writes = &log.poll(touch.address).writes;
            (writes.len(), writes.last().map(|write| write.after))
        });
        let passing = touch.lanes & !failing;
        if passing == 0 {
            return;
        }
        let holding = |value: u32| {
            move |position: usize, values: &mut Values| {
                for lane in lanes(touch.lanes) {
                    let start = addresses[lane] + position as u64 * u64::from(element_bytes);
                    values[lane] =
                        overlay(values[lane], start..start + u64::from(element_bytes), touch.given, value);
                }
            }
        };
        if let Some(admission) = admission.filter(|_| touch.after != touch.before)
            && let [Some(loaded)] = admission.results[..]
        {
            // How many could change the word as this one did, before one is kept out.
            let (change, own) = (touch.after.wrapping_sub(touch.before), self.get(loaded));
            let keeps_out = |holders: u64| {
                let hold = holding(touch.before.wrapping_add(change.wrapping_mul(holders as u32)));
                let mut values = own;
                hold(0, &mut values);
                self.set(loaded, &values);
                (!admission.run(self, |_, _| {}) | test.run(self, hold)) & passing != 0
            };
            let permits = nearest(if admission.checks.is_empty() { 1 } else { MOST_PERMITS }, keeps_out);
            self.set(loaded, &own);
            if permits != Some(1) {
                return self.log_pass(
                    touch,
                    (seen, 0),
                    PassKind::Shares(permits.map_or(u32::MAX, |it| it as u32)),
                );
            }
        }
        let would_fail = |back: u64| {
            let value =
                self.in_log(touch.home, |log| log.word(touch.address).writes[seen - back as usize].before);
            test.run(self, holding(value)) & passing != 0
        };
        // Otherwise the host or another kernel wrote last.
        let known = if latest == Some(touch.before) { seen } else { 0 };
        let needed = nearest(known as u64, would_fail).map_or(0, |back| seen + 1 - back as usize);
        let kind = match has_ticket {
            _ if touch.after != touch.before => PassKind::Took,
            true => PassKind::Ticket,
            false => PassKind::Read,
        };
        if needed > 0 || kind != PassKind::Read {
            self.log_pass(touch, (seen, needed), kind);
        }
    }

    /// A lane that gets the one special count goes on with what all before it have done.
    fn count(&mut self, test: &Test, touches: &Touches) {
        let [before, own, after] = [u64::MAX, 0, 1].map(|offset| {
            test.run(self, |_, values| {
                values.iter_mut().for_each(|value| *value = value.wrapping_add(offset))
            })
        });
        for touch in touches.iter().filter(|touch| touch.after != touch.before) {
            let seen = self.in_log(touch.home, |log| {
                let word = log.word(touch.address);
                word.is_counter = true;
                word.writes.len()
            });
            if touch.lanes & (before ^ own) & (after ^ own) != 0 && seen > 0 {
                self.log_pass(touch, (seen, seen), PassKind::Read);
            }
        }
    }

    /// Records how long after the timer's start the poll passes. If the loop does nothing else, a poll that fails
    /// moves the clock on to then, traced or not.
    fn poll_clock(
        &mut self,
        test: &Test,
        failing: LaneMask,
        (shift, counts_cycles): (u8, bool),
        is_idle: bool,
    ) {
        let (now, all) = (self.clock(), self.executed);
        let failing_at =
            |machine: &mut Self, time: u64| test.run(machine, |_, values| values.fill(time >> shift));
        if failing == all && is_idle {
            let ahead =
                nearest(limits::WAIT_TIME / 2, |ahead| failing_at(self, now.wrapping_add(ahead)) != all);
            self.block.slept = self.block.slept.wrapping_add(ahead.unwrap_or(0));
        } else if let Some(elapsed) =
            self.warp.polling.timer.map(|start| now.wrapping_sub(start).min(limits::WAIT_TIME))
            && let Some(back) =
                nearest(elapsed, |back| failing_at(self, now.wrapping_sub(back)) & !failing != 0)
        {
            let time = elapsed + 1 - back;
            self.sync(if counts_cycles {
                SyncAction::AwaitCycles(time)
            } else {
                SyncAction::AwaitNanoseconds(time)
            });
        }
    }
}

/// The value of the bytes at `place`, had the word at `address` held `word`.
fn overlay(value: u64, place: std::ops::Range<u64>, address: u64, word: u32) -> u64 {
    let mut bytes = value.to_le_bytes();
    for (byte, at) in bytes.iter_mut().zip(place).filter(|(_, at)| at & !3 == address) {
        *byte = word.to_le_bytes()[at as usize % 4];
    }
    u64::from_le_bytes(bytes)
}
