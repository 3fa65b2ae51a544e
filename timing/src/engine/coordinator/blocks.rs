//! Giving SMs to launches, and blocks to SMs. An SM runs blocks of one launch at a time.

use std::sync::Arc;

use super::children::Parked;
use super::launches::Priority;
use super::{Coordinator, Event};
use crate::dispatch::Vacancy;
use crate::dispatch::keys::LaunchConfig;
use crate::engine::sm_process::SmProcess;
use crate::host::lock;
use crate::message::LaunchSlot;
use crate::sm::{KernelCode, Sm};
use crate::{Cycle, NEVER, ReplayError};

/// What the coordinator knows of an SM.
#[derive(Default)]
pub(super) struct Seat {
    /// The index of the launch that it belongs to.
    pub(super) launch: Option<u64>,
    /// Its warp and thread instructions when they were last charged.
    pub(super) issued: (u64, u64),
    /// What it has put aside to run children, innermost last, and states left over from that.
    pub(super) parked: Vec<Parked>,
    pub(super) spares: Vec<Parked>,
}

impl Coordinator<'_> {
    /// Sees to an SM that paused after cycle `now`.
    pub(super) fn take_pause(&mut self, sm: usize, now: Cycle) -> Result<(), ReplayError> {
        let Some(index) = self.seats[sm].launch else { return Ok(()) };
        let (mut process, running) = (lock(&self.machine.sms[sm]), &self.running[&index]);
        if let Some(error) = process.error.take() {
            return Err(error.into());
        }
        (process.is_paused, process.pause_after) = (false, NEVER);
        process.sm.retired.drain(..).for_each(|block| self.ledger.note_block(&running.job, sm, block));
        self.touched.push(sm);
        if running.has_blocks_to_dispatch() {
            self.vacancies.extend(vacancy(sm, &process.sm, running.job.occupancy.blocks));
        } else if process.is_quiet() {
            drop(process);
            self.unbind(sm, index, now)?;
        }
        Ok(())
    }

    /// Hands out blocks at the end of cycle `now`, at most one to each SM.
    pub(super) fn dispatch(&mut self, now: Cycle) -> Result<(), ReplayError> {
        let offers_idle = self.idle > 0 && self.launch_for_idle_sm().is_some();
        if offers_idle {
            let idle = (0..).zip(&self.seats).filter(|(_, seat)| seat.launch.is_none());
            self.vacancies.extend(idle.map(|(sm, _)| Vacancy { sm, resident: 0 }));
        }
        self.vacancies.sort_by_key(|vacancy| vacancy.sm);
        while !self.vacancies.is_empty()
            && let Some(chosen) =
                self.dispatcher.choose(now, &self.vacancies).filter(|&at| at < self.vacancies.len())
        {
            let sm = self.vacancies.remove(chosen).sm as usize;
            let Some(index) = self.seats[sm].launch.or_else(|| self.launch_for_idle_sm()) else { continue };
            if self.seats[sm].launch.is_none() {
                self.bind(sm, index, now)?;
            }
            if !self.start_block(sm, index, now)? {
                self.drop_vacancies_with_no_block(now)?;
            }
        }
        // The dispatcher passed these over.
        for Vacancy { sm, .. } in self.vacancies.drain(..) {
            if self.seats[sm as usize].launch.is_some() {
                lock(&self.machine.sms[sm as usize]).pause_after = now + 1;
            }
        }
        if self.idle > 0 && self.launch_for_idle_sm().is_some() {
            self.schedule(now + 1, Event::Offer);
        }
        Ok(())
    }

    /// Takes back the vacancies that no block is left for, and frees those SMs that are empty.
    fn drop_vacancies_with_no_block(&mut self, now: Cycle) -> Result<(), ReplayError> {
        let mut vacancies = std::mem::take(&mut self.vacancies);
        for Vacancy { sm, .. } in vacancies.iter().filter(|vacancy| vacancy.resident == 0) {
            let sm = *sm as usize;
            if let Some(index) = self.seats[sm].launch
                && !self.running[&index].has_blocks_to_dispatch()
                && lock(&self.machine.sms[sm]).is_quiet()
            {
                self.unbind(sm, index, now)?;
            }
        }
        let idle_is_wanted = self.launch_for_idle_sm().is_some();
        vacancies.retain(|vacancy| match self.seats[vacancy.sm as usize].launch {
            // An SM that has just taken back parked blocks offers itself in the next cycle.
            Some(index) => {
                self.running[&index].has_blocks_to_dispatch()
                    && lock(&self.machine.sms[vacancy.sm as usize]).pause_after == NEVER
            }
            None => idle_is_wanted,
        });
        self.vacancies = vacancies;
        Ok(())
    }

    fn launch_for_idle_sm(&self) -> Option<u64> {
        let Priority { index, .. } = self.most_urgent_launch()?;
        let running = &self.running[&index];
        // A cooperative grid starts only when all of it can.
        let room = self.idle as u64 * u64::from(running.job.occupancy.blocks);
        let must_wait =
            running.job.traced.launch.cooperative && running.slot.is_none() && room < running.job.blocks();
        (!must_wait).then_some(index)
    }

    /// The launch that should get the next free SM.
    pub(super) fn most_urgent_launch(&self) -> Option<Priority> {
        let placed = || self.placed.iter().map(|priority| &self.running[&priority.index]);
        let unfinished =
            placed().find(|running| running.has_blocks_to_dispatch()).map(|running| running.priority);
        // Parents do not count, since they may be waiting for the launch that they would keep out.
        let is_admitted = |_: &&Priority| {
            placed().filter(|running| !running.offspring.any()).count()
                < LaunchConfig::of(self.inputs.config).max_concurrent as usize
        };
        unfinished.into_iter().chain(self.ready.first().filter(is_admitted).copied()).min()
    }

    /// Gives an idle SM to a launch at the end of cycle `now`.
    pub(super) fn bind(&mut self, sm: usize, index: u64, now: Cycle) -> Result<(), ReplayError> {
        if self.running.keys().next() != Some(&index) {
            self.charge_sm(sm, now + 1);
        }
        let Some(running) = self.running.get_mut(&index) else { return Ok(()) };
        let (launch, inputs) = (&running.job.traced.launch, self.inputs);
        if self.ready.remove(&running.priority) {
            running.slot = self.free_slots.pop_first().or(Some(self.placed.len() as LaunchSlot));
            running.reader = Some(inputs.trace.launch_reader(&running.job.traced)?);
            self.placed.insert(running.priority);
        }
        let decode = || Arc::new(KernelCode::new(inputs.trace.kernel(launch.kernel), inputs.config));
        let code = self.code.entry(launch.kernel).or_insert_with(decode);
        let process = &mut *lock(&self.machine.sms[sm]);
        process.sm.assign(code, launch.warps_per_block() as u32, running.job.occupancy.blocks);
        (process.is_bound, process.port.launch) = (true, running.slot.unwrap_or_default());
        running.sms += 1;
        self.seats[sm].launch = Some(index);
        self.idle -= 1;
        Ok(())
    }

    /// Takes an SM from a launch that has nothing more for it, at the end of cycle `now`.
    fn unbind(&mut self, sm: usize, index: u64, now: Cycle) -> Result<(), ReplayError> {
        self.charge_sm(sm, now + 1);
        lock(&self.machine.sms[sm]).is_bound = false;
        self.seats[sm].launch = None;
        self.idle += 1;
        self.swap_in_parent(sm, now);
        let Some(running) = self.running.get_mut(&index) else { return Ok(()) };
        running.sms -= 1;
        if running.sms == 0 { self.end_blocks(index, now + 1) } else { Ok(()) }
    }

    /// Returns whether the launch has more blocks.
    pub(super) fn start_block(&mut self, sm: usize, index: u64, now: Cycle) -> Result<bool, ReplayError> {
        let Some(running) = self.running.get_mut(&index) else { return Ok(false) };
        let Some(reader) = &running.reader else { return Ok(false) };
        let (number, SmProcess { sm: core, pause_after, .. }) =
            (running.dispatched, &mut *lock(&self.machine.sms[sm]));
        let cut = running.job.cut.as_ref().filter(|cut| cut.whole_blocks == number);
        core.start_block(now, number, &reader.block(number)?, cut.map_or(&[], |cut| &cut.steps))?;
        running.dispatched += 1;
        let has_more = running.has_blocks_to_dispatch();
        if has_more && vacancy(sm, core, running.job.occupancy.blocks).is_some() {
            *pause_after = now + 1;
        }
        self.touched.push(sm);
        Ok(has_more)
    }
}

/// An empty SM has room whatever its mechanisms say, or a launch could never end.
fn vacancy(id: usize, sm: &Sm, blocks_per_sm: u32) -> Option<Vacancy> {
    let resident = sm.resident_blocks();
    (resident < blocks_per_sm.min(sm.block_cap().max(1))).then_some(Vacancy { sm: id as u32, resident })
}
