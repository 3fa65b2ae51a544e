//! Threads that run a step's tasks.
//!
//! There is no barrier. Threads claim tasks, and whichever ends a step's last task does the serial
//! work and opens the next step, so a thread that the system has put aside between tasks holds up
//! nobody.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use crate::host::lock;

/// The step number that ends the work.
const DONE: u64 = u64::MAX;

/// How long a thread without work spins, and when it stops yielding and sleeps.
const SPIN: Duration = Duration::from_micros(20);
const SLEEP_AFTER: Duration = Duration::from_micros(200);

/// What comes after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// A step for all threads.
    Shared,
    /// A step with too little work to be worth sharing.
    Alone,
    Done,
}

/// Work in steps. Neighbouring tasks tend to stay on one thread.
pub(super) trait Steps: Sync {
    fn tasks(&self) -> usize;

    /// Runs these tasks of the current step, and returns how many they were.
    fn run(&self, tasks: impl Iterator<Item = usize>) -> usize;

    /// Runs alone, before the first step and after each.
    fn between(&self) -> Next;
}

/// Does the work on `threads` threads, of which the caller's is one.
pub(super) fn run(work: &impl Steps, threads: usize) -> std::io::Result<()> {
    let threads = threads.min(work.tasks());
    if threads <= 1 {
        while work.between() != Next::Done {
            work.run(0..work.tasks());
        }
        return Ok(());
    }
    let pool = Pool {
        work,
        threads,
        step: AtomicU64::new(0).into(),
        unfinished: AtomicUsize::new(0).into(),
        claims: (0..work.tasks()).map(|_| AtomicU64::new(0).into()).collect(),
        sleepers: AtomicUsize::new(0).into(),
        bed: (Mutex::new(()), Condvar::new()),
    };
    let outcome = crossbeam::thread::scope(|scope| {
        let caller = Worker { pool: &pool, number: 0 };
        for number in 1..threads {
            let worker = Worker { pool: &pool, number };
            scope.builder().name(format!("replay-{number}")).spawn(move |_| worker.work())?;
        }
        pool.open_step();
        caller.work();
        Ok(())
    });
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Pool<'a, W> {
    work: &'a W,
    threads: usize,
    /// The number of the open step, from 1.
    step: CachePadded<AtomicU64>,
    unfinished: CachePadded<AtomicUsize>,
    /// The last step in which each task was claimed.
    claims: Box<[CachePadded<AtomicU64>]>,
    sleepers: CachePadded<AtomicUsize>,
    bed: (Mutex<()>, Condvar),
}

impl<W: Steps> Pool<'_, W> {
    fn open_step(&self) {
        let next = loop {
            match self.work.between() {
                Next::Alone => _ = self.work.run(0..self.claims.len()),
                Next::Shared => break self.step.load(Relaxed).saturating_add(1),
                Next::Done => break DONE,
            }
        };
        self.unfinished.store(self.claims.len(), Relaxed);
        self.announce(next);
    }

    fn announce(&self, step: u64) {
        self.step.fetch_max(step, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            drop(lock(&self.bed.0));
            self.bed.1.notify_all();
        }
    }

    /// Waits for a step after `seen`.
    fn next_step(&self, seen: u64) -> u64 {
        let mut since = None;
        loop {
            for _ in 0..64 {
                let step = self.step.load(Acquire);
                if step != seen {
                    return step;
                }
                std::hint::spin_loop();
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited > SLEEP_AFTER {
                self.sleepers.fetch_add(1, SeqCst);
                drop(self.bed.1.wait_while(lock(&self.bed.0), |()| self.step.load(SeqCst) == seen));
                self.sleepers.fetch_sub(1, SeqCst);
            } else if waited > SPIN {
                std::thread::yield_now();
            }
        }
    }

    /// Claims tasks for a thread. Threads work in pairs, from the two ends of a share of the tasks, so
    /// that a task stays with one core unless it lies where they meet.
    fn claim(&self, thread: usize, step: u64) -> impl Iterator<Item = usize> {
        let count = self.claims.len();
        let start = (thread + thread % 2) * count / self.threads;
        let order =
            (0..count).map(move |i| if thread.is_multiple_of(2) { start + i } else { start + count - 1 - i });
        let attempts = order.map(move |task| {
            let task = if task >= count { task - count } else { task };
            let claim = &self.claims[task];
            (claim.load(Relaxed) < step && claim.fetch_max(step, Relaxed) < step).then_some(task)
        });
        // When a lone pair meets, nothing is left.
        attempts.take_while(|claimed| claimed.is_some() || self.threads > 2).flatten()
    }
}

struct Worker<'a, W: Steps> {
    pool: &'a Pool<'a, W>,
    number: usize,
}

impl<W: Steps> Worker<'_, W> {
    fn work(&self) {
        let (pool, mut step) = (self.pool, 0);
        loop {
            step = pool.next_step(step);
            if step == DONE {
                return;
            }
            let done = pool.work.run(pool.claim(self.number, step));
            if done > 0 && pool.unfinished.fetch_sub(done, AcqRel) == done {
                pool.open_step();
            }
        }
    }
}

impl<W: Steps> Drop for Worker<'_, W> {
    /// Ends the work for all, after a panic too.
    fn drop(&mut self) {
        self.pool.announce(DONE);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::thread::ThreadId;

    use super::*;

    /// Checks between steps that every task ran once.
    #[derive(Default)]
    struct Checked {
        runs: [AtomicU64; 9],
        steps: AtomicU64,
        threads: Mutex<HashSet<ThreadId>>,
        wanted_threads: usize,
        panic_at: Option<u64>,
    }

    impl Steps for Checked {
        fn tasks(&self) -> usize {
            self.runs.len()
        }

        fn run(&self, tasks: impl Iterator<Item = usize>) -> usize {
            let run = |&task: &usize| {
                assert_ne!(Some(self.runs[task].fetch_add(1, Relaxed)), self.panic_at);
                lock(&self.threads).insert(std::thread::current().id());
                std::thread::yield_now();
            };
            tasks.inspect(run).count()
        }

        fn between(&self) -> Next {
            let steps = self.steps.fetch_add(1, Relaxed);
            assert!(self.runs.iter().all(|runs| runs.load(Relaxed) == steps));
            match steps % 5 {
                _ if steps >= 100 && lock(&self.threads).len() == self.wanted_threads => Next::Done,
                0 => Next::Alone,
                _ => Next::Shared,
            }
        }
    }

    #[test]
    fn every_task_runs_once_a_step_and_every_thread_takes_part() {
        for threads in [1, 2, 3, 8] {
            let work = Checked { wanted_threads: threads, ..Checked::default() };
            run(&work, threads).unwrap();
            assert!(work.steps.into_inner() > 100);
        }
    }

    #[test]
    fn a_panic_in_a_task_ends_all_threads() {
        let work = Checked { panic_at: Some(23), ..Checked::default() };
        assert!(std::panic::catch_unwind(|| run(&work, 4)).is_err());
    }
}
