//! Work that the host has asked for and the device has not finished.
//!
//! Work of all streams runs one item at a time in call order. That is an order which CUDA allows, and
//! it makes a recording repeatable. Only when the running work stalls, waiting for the host or for work
//! behind it, may work that does not depend on it overtake.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::regions::{self, Snapshot};
use super::watch::Watch;
use super::work::Work;
use crate::error::{Error, Result};
use crate::host;
use crate::process::lock;

/// The host blocks when it is this many items ahead, as it does on a GPU.
const MAX_WAITING: usize = 4096;
/// Likewise when this much of its data is waiting to be copied.
const MAX_STAGED_BYTES: usize = 256 << 20;

/// An item's place in call order. The default is that of work long finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// What an item must not overtake.
#[derive(Clone, Copy, Debug)]
pub(crate) enum After {
    These([Ticket; 2]),
    Everything,
}

struct Item {
    ticket: Ticket,
    after: After,
    work: Work,
    thread: u32,
    regions: Snapshot,
}

/// An item that a thread is carrying out.
pub(super) struct Job {
    pub ticket: Ticket,
    pub work: Work,
    /// The trace's number for the host thread that asked for it.
    pub thread: u32,
    /// Those that were open when the host asked for it.
    pub regions: Snapshot,
    pub watch: Arc<Watch>,
    /// The fault of earlier work, if any.
    pub status: Result,
}

#[derive(Default)]
struct Items {
    issued: u64,
    waiting: VecDeque<Item>,
    staged_bytes: usize,
    running: Vec<(Ticket, Arc<Watch>)>,
    /// Whether all that is running has stalled.
    stalled: bool,
    fault: Option<(Ticket, Error)>,
    /// What kernels printed. It appears when the host next waits, as on a GPU.
    output: Vec<(Ticket, Vec<u8>)>,
}

impl Items {
    fn is_done(&self, ticket: Ticket) -> bool {
        self.running.iter().all(|&(running, _)| running != ticket)
            && self.waiting.binary_search_by_key(&ticket, |item| item.ticket).is_err()
    }

    fn is_ready(&self, item: &Item) -> bool {
        match item.after {
            After::These(tickets) => tickets.iter().all(|&ticket| self.is_done(ticket)),
            After::Everything => self.is_done_through(Ticket(item.ticket.0 - 1)),
        }
    }

    fn is_done_through(&self, last: Ticket) -> bool {
        self.running.iter().all(|&(ticket, _)| ticket > last)
            && self.waiting.front().is_none_or(|item| item.ticket > last)
    }

    fn first_ready(&self) -> Option<usize> {
        self.waiting.iter().position(|item| self.is_ready(item))
    }

    /// Whether nothing can move until the host does.
    fn is_stuck(&self) -> bool {
        self.stalled && self.first_ready().is_none()
    }

    fn start(&mut self, position: usize) -> Option<Job> {
        let Item { ticket, work, thread, regions, .. } = self.waiting.remove(position)?;
        let watch = Arc::new(Watch::of(&work));
        self.staged_bytes -= work.staged_bytes();
        self.running.push((ticket, Arc::clone(&watch)));
        self.stalled = false;
        Some(Job {
            ticket,
            work,
            thread,
            regions,
            watch,
            status: self.fault.map_or(Ok(()), |(_, error)| Err(error)),
        })
    }
}

/// The queue between host threads and the threads that stand for the device.
#[derive(Default)]
pub(crate) struct Queue {
    items: Mutex<Items>,
    work_is_ready: Condvar,
    work_is_done: Condvar,
}

/// The host's side.
impl Queue {
    pub(crate) fn submit(&self, work: Work, after: After, thread: u32) -> Ticket {
        let mut items = lock(&self.items);
        items.issued += 1;
        let ticket = Ticket(items.issued);
        items.staged_bytes += work.staged_bytes();
        items.waiting.push_back(Item { ticket, after, work, thread, regions: regions::snapshot() });
        if items.running.is_empty() && items.waiting.len() == 1 {
            self.work_is_ready.notify_one();
        }
        ticket
    }

    /// Waits for an item, prints what kernels printed up to it, and returns any fault up to it.
    pub(crate) fn wait(&self, ticket: Ticket) -> Result {
        let items = self.wait_until(|items| items.is_done(ticket));
        let fault = items.fault.filter(|&(faulted, _)| faulted <= ticket);
        drop(items);
        self.print_through(ticket);
        fault.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Waits for an item unless the device is waiting for the host. Returns whether it is done.
    pub(crate) fn reach(&self, ticket: Ticket) -> bool {
        self.wait_until(|items| items.is_done(ticket) || items.is_stuck()).is_done(ticket)
    }

    /// Likewise for everything so far.
    pub(crate) fn settle(&self) -> bool {
        let last = Ticket(lock(&self.items).issued);
        self.wait_until(|items| items.is_done_through(last) || items.is_stuck()).is_done_through(last)
    }

    /// Holds the host back if it is far ahead.
    pub(crate) fn throttle(&self) {
        let within = |items: &Items, share: usize| {
            items.stalled
                || items.waiting.len() <= MAX_WAITING / share
                    && items.staged_bytes <= MAX_STAGED_BYTES / share
        };
        if !within(&lock(&self.items), 1) {
            drop(self.wait_until(|items| within(items, 2)));
        }
    }

    /// Drops the work that has not started, and waits for the kernels that are running to give up.
    pub(super) fn abandon_waiting_work(&self) {
        let mut items = lock(&self.items);
        (items.waiting, items.staged_bytes) = (VecDeque::new(), 0);
        drop(items);
        drop(self.wait_until(|items| items.running.iter().all(|(_, watch)| watch.is_call())));
    }

    /// Lets work run again after a fault.
    pub(super) fn clear_fault(&self) {
        lock(&self.items).fault = None;
    }

    fn wait_until(&self, condition: impl Fn(&Items) -> bool) -> MutexGuard<'_, Items> {
        self.work_is_done
            .wait_while(lock(&self.items), |items| !condition(items))
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Prints what kernels printed, up to an item.
    pub(super) fn print_through(&self, last: Ticket) {
        let due: Vec<_> = lock(&self.items).output.extract_if(.., |(ticket, _)| *ticket <= last).collect();
        due.iter().for_each(|(_, text)| host::print(text));
    }

    pub(super) fn print_all(&self) {
        self.print_through(Ticket(u64::MAX));
    }
}

/// The device's side.
impl Queue {
    /// The next item in call order, once nothing is running.
    pub(super) fn next(&self) -> Option<Job> {
        let not_yet = |items: &mut Items| items.waiting.is_empty() || !items.running.is_empty();
        self.work_is_ready
            .wait_while(lock(&self.items), not_yet)
            .unwrap_or_else(PoisonError::into_inner)
            .start(0)
    }

    /// An item that can overtake the running work, if all of that has stalled.
    pub(super) fn overtake(&self) -> Option<Job> {
        let mut items = lock(&self.items);
        items.stalled =
            !items.running.is_empty() && items.running.iter().all(|(_, watch)| watch.is_stalled());
        if !items.stalled {
            return None;
        }
        self.work_is_done.notify_all();
        let position = items.first_ready()?;
        items.start(position)
    }

    pub(super) fn finish(&self, ticket: Ticket, result: Result, output: Vec<u8>) {
        let mut items = lock(&self.items);
        items.running.retain(|&(running, _)| running != ticket);
        items.stalled = false;
        if let Err(error) = result {
            items.fault.get_or_insert((ticket, error));
        }
        if !output.is_empty() {
            items.output.push((ticket, output));
        }
        drop(items);
        self.work_is_ready.notify_one();
        self.work_is_done.notify_all();
    }
}
