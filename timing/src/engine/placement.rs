//! Giving SMs to launches, and blocks to SMs. An SM runs blocks of one launch at a time.

use warpreel_formats::config::ConfigError;

use super::Inputs;
use super::children::Waiter;
use super::launches::Launches;
use super::layout::LaunchCounters;
use super::ledger::Ledger;
use super::machine::Machine;
use super::sm_process::SmProcess;
use super::step::{Outcome, Step};
use super::swap::SwapSpace;
use crate::dispatch::keys::LaunchConfig;
use crate::dispatch::{BlockDispatcher, Vacancy};
use crate::host::lock;
use crate::message::LaunchSlot;
use crate::sm::{Assignment, Core};
use crate::{Cycle, NEVER, ReplayError};

/// What the dispatcher knows of an SM.
#[derive(Default)]
struct Occupant {
    /// The index of the launch that it belongs to.
    launch: Option<u64>,
    swapped: SwapSpace,
}

pub(super) struct Placement<'a> {
    inputs: Inputs<'a>,
    machine: &'a Machine,
    dispatcher: Box<dyn BlockDispatcher>,
    sms: Box<[Occupant]>,
    /// SMs that belong to no launch.
    idle: usize,
    /// SMs to let go on after this cycle.
    touched: Vec<usize>,
    vacancies: Vec<Vacancy>,
}

impl<'a> Placement<'a> {
    pub(super) fn new(inputs: Inputs<'a>, machine: &'a Machine) -> Result<Self, ConfigError> {
        let Inputs { config, registry, .. } = inputs;
        Ok(Self {
            inputs,
            machine,
            dispatcher: registry.get::<dyn BlockDispatcher>(&LaunchConfig::of(config).dispatch)?(config),
            sms: machine.sms.iter().map(|_| Occupant::default()).collect(),
            idle: machine.sms.len(),
            touched: Vec::new(),
            vacancies: Vec::new(),
        })
    }

    pub(super) fn launch_on(&self, sm: usize) -> Option<u64> {
        self.sms[sm].launch
    }

    /// Sees to an SM that paused after cycle `now`. Returns the launch whose last block that ended.
    pub(super) fn take_pause(
        &mut self,
        sm: usize,
        now: Cycle,
        launches: &mut Launches,
        ledger: &mut Ledger,
    ) -> Result<Option<u64>, ReplayError> {
        let Some(index) = self.sms[sm].launch else { return Ok(None) };
        let (mut process, running) = (lock(&self.machine.sms[sm]), &launches[index]);
        if let Some(error) = process.error.take() {
            return Err(error.into());
        }
        (process.is_paused, process.pause_after) = (false, NEVER);
        process.sm.take_retired().for_each(|block| ledger.note_block(&running.job, sm, block));
        self.touched.push(sm);
        if running.has_blocks_to_dispatch() {
            self.vacancies.extend(vacancy(sm, &*process.sm, running.slot()));
        } else if process.is_quiet() {
            drop(process);
            self.unbind(sm, index, now, launches, ledger);
        }
        Ok((launches[index].sms == 0).then_some(index))
    }

    /// Hands out blocks at the end of cycle `now`, at most one to each SM. Returns whether idle SMs
    /// can take one in the next.
    pub(super) fn dispatch(
        &mut self,
        now: Cycle,
        launches: &mut Launches,
        ledger: &mut Ledger,
    ) -> Result<bool, ReplayError> {
        if self.idle > 0 && self.launch_for_idle_sm(launches).is_some() {
            let idle = (0..).zip(&self.sms).filter(|(_, occupant)| occupant.launch.is_none());
            self.vacancies.extend(idle.map(|(sm, _)| Vacancy { sm, resident: 0 }));
        }
        self.vacancies.sort_by_key(|vacancy| vacancy.sm);
        while !self.vacancies.is_empty()
            && let Some(chosen) =
                self.dispatcher.choose(now, &self.vacancies).filter(|&at| at < self.vacancies.len())
        {
            let sm = self.vacancies.remove(chosen).sm as usize;
            let Some(index) = self.sms[sm].launch.or_else(|| self.launch_for_idle_sm(launches)) else {
                continue;
            };
            if self.sms[sm].launch.is_none() {
                self.bind(sm, index, now, launches, ledger)?;
            }
            if !self.start_block(sm, index, now, launches)? {
                self.drop_vacancies_with_no_block(now, launches, ledger);
            }
        }
        // The dispatcher passed these over.
        for Vacancy { sm, .. } in self.vacancies.drain(..) {
            if self.sms[sm as usize].launch.is_some() {
                lock(&self.machine.sms[sm as usize]).pause_after = now + 1;
            }
        }
        Ok(self.idle > 0 && self.launch_for_idle_sm(launches).is_some())
    }

    /// Takes back the vacancies that no block is left for, and frees those SMs that are empty.
    fn drop_vacancies_with_no_block(&mut self, now: Cycle, launches: &mut Launches, ledger: &mut Ledger) {
        let mut vacancies = std::mem::take(&mut self.vacancies);
        for Vacancy { sm, .. } in vacancies.iter().filter(|vacancy| vacancy.resident == 0) {
            let sm = *sm as usize;
            if let Some(index) = self.sms[sm].launch
                && !launches[index].has_blocks_to_dispatch()
                && lock(&self.machine.sms[sm]).is_quiet()
            {
                self.unbind(sm, index, now, launches, ledger);
            }
        }
        let idle_is_wanted = self.launch_for_idle_sm(launches).is_some();
        vacancies.retain(|vacancy| match self.sms[vacancy.sm as usize].launch {
            // An SM that has just taken back parked blocks offers itself in the next cycle.
            Some(index) => {
                launches[index].has_blocks_to_dispatch()
                    && lock(&self.machine.sms[vacancy.sm as usize]).pause_after == NEVER
            }
            None => idle_is_wanted,
        });
        self.vacancies = vacancies;
    }

    fn launch_for_idle_sm(&self, launches: &Launches) -> Option<u64> {
        let index = launches.most_urgent()?;
        let running = &launches[index];
        // A cooperative grid starts only when all of it can.
        let room = self.idle as u64 * u64::from(running.job.occupancy.blocks);
        let must_wait =
            running.job.traced.launch.cooperative && running.slot().is_none() && room < running.job.blocks();
        (!must_wait).then_some(index)
    }

    /// Gives an idle SM to a launch at the end of cycle `now`.
    fn bind(
        &mut self,
        sm: usize,
        index: u64,
        now: Cycle,
        launches: &mut Launches,
        ledger: &mut Ledger,
    ) -> Result<(), ReplayError> {
        let process = &mut *lock(&self.machine.sms[sm]);
        if ledger.oldest() != Some(index) {
            ledger.charge_sm(process, None, now + 1);
        }
        let job = &launches[index].job;
        let (warps_per_block, blocks_per_sm) =
            (job.traced.launch.warps_per_block() as u32, job.occupancy.blocks);
        let placed = launches.place(index)?;
        let (launch, code) = (placed.slot, placed.code.clone());
        process.sm.assign(&Assignment { launch, code, warps_per_block, blocks_per_sm });
        process.is_bound = true;
        launches[index].sms += 1;
        self.sms[sm].launch = Some(index);
        self.idle -= 1;
        Ok(())
    }

    /// Takes an SM from a launch that has nothing more for it, at the end of cycle `now`.
    fn unbind(&mut self, sm: usize, index: u64, now: Cycle, launches: &mut Launches, ledger: &mut Ledger) {
        let (process, occupant) = (&mut *lock(&self.machine.sms[sm]), &mut self.sms[sm]);
        ledger.charge_sm(process, Some(index), now + 1);
        process.sm.release(launches[index].slot().unwrap_or_default());
        launches[index].sms -= 1;
        occupant.launch = occupant.swapped.swap_in(process, ledger, now);
        match occupant.launch {
            Some(_) => {
                process.pause_after = now + 1;
                self.touched.push(sm);
            }
            None => (process.is_bound, self.idle) = (false, self.idle + 1),
        }
    }

    /// Returns whether the launch has more blocks.
    fn start_block(
        &mut self,
        sm: usize,
        index: u64,
        now: Cycle,
        launches: &mut Launches,
    ) -> Result<bool, ReplayError> {
        let (running, SmProcess { sm: core, pause_after, .. }) =
            (&mut launches[index], &mut *lock(&self.machine.sms[sm]));
        let (number, block) = running.next_block()?;
        let cut = running.job.cut.as_ref().filter(|cut| cut.whole_blocks == number);
        core.start_block(
            now,
            running.slot().unwrap_or_default(),
            number,
            &block,
            cut.map_or(&[], |cut| &cut.steps),
        )?;
        let has_more = running.has_blocks_to_dispatch();
        if has_more && vacancy(sm, &**core, running.slot()).is_some() {
            *pause_after = now + 1;
        }
        self.touched.push(sm);
        Ok(has_more)
    }

    /// When children find no SM, an SM whose blocks can only wait puts them aside.
    pub(super) fn swap_out_waiting_parents(
        &mut self,
        now: Cycle,
        launches: &mut Launches,
        ledger: &mut Ledger,
    ) -> Result<(), ReplayError> {
        for sm in 0..self.sms.len() {
            let Some(child) = launches.most_urgent().filter(|_| self.idle == 0) else { break };
            let (mut process, occupant) = (lock(&self.machine.sms[sm]), &mut self.sms[sm]);
            let Some(parent) = occupant.launch.filter(|_| process.is_stuck(now)) else { continue };
            if launches[child].depth() <= launches[parent].depth() || occupant.swapped.is_full() {
                continue;
            }
            ledger.charge_sm(&mut process, Some(parent), now + 1);
            ledger.charge(parent, LaunchCounters { swaps: 1, ..LaunchCounters::default() });
            occupant.swapped.swap_out(&mut process, parent, self.inputs, ledger, now)?;
            drop(process);
            self.idle += 1;
            self.bind(sm, child, now, launches, ledger)?;
            self.start_block(sm, child, now, launches)?;
        }
        Ok(())
    }

    /// Frees a block of a launch from its wait at the end of cycle `now`.
    pub(super) fn release(&mut self, launch: u64, Waiter { sm, slot }: Waiter, now: Cycle) {
        if !self.sms[sm].swapped.release(launch, slot) {
            lock(&self.machine.sms[sm]).sm.resume_block_waiters(now, slot);
            self.touched.push(sm);
        }
    }

    /// Lets the SMs that it has seen to go on to the end of the window.
    pub(super) fn resume(&mut self, step: &Step, outcome: &mut Outcome) {
        for sm in self.touched.drain(..) {
            outcome.add(lock(&self.machine.sms[sm]).resume(step, self.machine));
        }
    }

    /// Charges every SM's counts of the cycles before `until`.
    pub(super) fn charge_all(&self, until: Cycle, ledger: &mut Ledger) {
        for (process, occupant) in self.machine.sms.iter().zip(&self.sms) {
            ledger.charge_sm(&mut lock(process), occupant.launch, until);
        }
    }

    pub(super) fn charge_idle(&self, until: Cycle, ledger: &mut Ledger) {
        for (process, _) in self.machine.sms.iter().zip(&self.sms).filter(|(_, it)| it.launch.is_none()) {
            ledger.charge_sm(&mut lock(process), None, until);
        }
    }

    pub(super) fn diagnose(&self, out: &mut Vec<String>) {
        self.sms.iter().for_each(|occupant| occupant.swapped.diagnose(out));
    }
}

fn vacancy(id: usize, sm: &dyn Core, launch: Option<LaunchSlot>) -> Option<Vacancy> {
    sm.can_start(launch?).then(|| Vacancy { sm: id as u32, resident: sm.resident_blocks() })
}
