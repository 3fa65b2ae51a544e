//! The processes of the memory side: the two crossbars and each partition.

use warpreel_formats::config::{Config, ConfigError};

use super::machine::Links;
use super::mail::Link;
use super::step::{Outcome, Stage, Step};
use crate::fabric::counters::{ReplyTraffic, RequestTraffic};
use crate::fabric::crossbar::{Crossbar, Packet, Side};
use crate::fabric::host_link::HostLink;
use crate::fabric::keys::CrossbarConfig;
use crate::memory::address_map::Decoder;
use crate::memory::dram::keys::DramConfig;
use crate::memory::l2::keys::L2Config;
use crate::memory::{Partition, Waiter};
use crate::message::{Reply, sector_count};
use crate::parts::credit::Credit;
use crate::parts::packet::{Flits, Timed, packet_bytes};
use crate::sm::keys::SmConfig;
use crate::statistics::ByLaunch;
use crate::{Cycle, Registry, Request};

pub(super) fn sm_side(config: &Config) -> Side {
    Side {
        members: SmConfig::of(config).count as usize,
        per_port: CrossbarConfig::of(config).sms_per_port as usize,
    }
}

pub(super) fn slice_side(config: &Config) -> Side {
    Side {
        members: (DramConfig::of(config).channels * L2Config::of(config).slices_per_channel) as usize,
        per_port: 1,
    }
}

/// The crossbar from SMs to slices, and the link to the host, which sees every request here.
pub(super) struct Requests {
    pub(super) crossbar: Crossbar<Request>,
    pub(super) decoder: Decoder,
    pub(super) link: HostLink,
    pub(super) counts: ByLaunch<RequestTraffic>,
    flits: Flits,
    sms_per_port: usize,
    /// The requests of the SMs that share a port, while they are put in order.
    merged: Vec<Timed<Request>>,
    delivered: Box<[Vec<Timed<Request>>]>,
}

impl Requests {
    pub(super) fn new(config: &Config, registry: &Registry, window: Cycle) -> Result<Self, ConfigError> {
        let (sms, slices) = (sm_side(config), slice_side(config));
        let room = Credit::new(CrossbarConfig::of(config).output_buffer.into(), window);
        Ok(Self {
            crossbar: Crossbar::new(config, sms, slices, &room),
            decoder: Decoder::new(config, registry)?,
            link: HostLink::new(config),
            counts: ByLaunch::default(),
            flits: Flits::new(CrossbarConfig::of(config).flit_size.into()),
            sms_per_port: sms.per_port,
            merged: Vec::new(),
            delivered: vec![Vec::new(); slices.members].into(),
        })
    }

    #[inline(always)]
    pub(super) fn run(&mut self, step: &Step, links: &Links) -> Outcome {
        let Self { crossbar, decoder, link, counts, flits, merged, delivered, .. } = self;
        let window = step.window_of(Stage::Requests);
        crossbar.open_window(window.start);
        let mut enter = |at: Cycle, item: Request| {
            let (source, destination) = (item.requester.sm, decoder.slice(item.segment) as u16);
            crossbar.inject(at, Packet { source, destination, flits: flits.of_request(&item), item });
        };
        while let Some(requests) = link.release(window.start) {
            requests.into_iter().for_each(|request| enter(window.start, request));
        }
        let mut inject = |Timed { at, item }: Timed<Request>| {
            if !link.holds(&item, at) {
                enter(at, item);
            }
        };
        for port in links.from_sms.chunks(self.sms_per_port) {
            if let [link] = port {
                link.receive(step, |requests| requests.for_each(&mut inject));
            } else {
                port.iter().for_each(|link| link.receive(step, |requests| merged.extend(requests)));
                merged.sort_by_key(|request| request.at);
                merged.drain(..).for_each(&mut inject);
            }
        }
        // A slice lets a packet through its port in the step after the one that delivered it.
        learn_room(crossbar, &links.to_slices, step, window.start.saturating_sub(step.window));
        crossbar.run(window.end, |Packet { destination, flits, item, .. }, at, waited| {
            let counts = counts.of(item.launch);
            counts.packets += 1;
            counts.bytes += packet_bytes(item.carried());
            counts.flits += u64::from(flits);
            counts.waits += waited;
            counts.sectors += u64::from(item.answered_sectors());
            delivered[usize::from(destination)].push(Timed { at, item });
        });
        let messages = pass_on(crossbar, &links.from_sms, delivered, &links.to_slices, step);
        // The link lets requests go at the start of a window.
        let due = crossbar.due().min(link.due().saturating_add(step.window - 1));
        Outcome::of_memory(step.beside(Stage::Requests, due), messages)
    }
}

/// The crossbar from slices to SMs.
pub(super) struct Replies {
    pub(super) crossbar: Crossbar<Waiter>,
    pub(super) counts: ByLaunch<ReplyTraffic>,
    flits: Flits,
    delivered: Box<[Vec<Reply>]>,
}

impl Replies {
    pub(super) fn new(config: &Config, window: Cycle) -> Self {
        let (sms, buffers) = (sm_side(config), CrossbarConfig::of(config));
        let room = (buffers.output_buffer + buffers.sm_buffer).div_ceil(buffers.sms_per_port);
        Self {
            crossbar: Crossbar::new(config, slice_side(config), sms, &Credit::new(room.into(), window)),
            counts: ByLaunch::default(),
            flits: Flits::new(buffers.flit_size.into()),
            delivered: vec![Vec::new(); sms.members].into(),
        }
    }

    #[inline(always)]
    pub(super) fn run(&mut self, step: &Step, links: &Links) -> Outcome {
        let Self { crossbar, counts, flits, delivered } = self;
        let window = step.window_of(Stage::Replies);
        crossbar.open_window(window.start);
        for (source, link) in (0..).zip(&links.from_slices) {
            link.receive(
                step,
                #[inline(always)]
                |answers| {
                    for Timed { at, item } in answers {
                        let (destination, flits) = (item.sm, flits.of_reply(&item.reply(at)));
                        crossbar.inject(at, Packet { source, destination, flits, item });
                    }
                },
            );
        }
        learn_room(crossbar, &links.to_sms, step, step.window_of(Stage::Sms).start);
        crossbar.run(window.end, |Packet { flits, item, .. }, at, waited| {
            // It spends a cycle in the SM's buffer.
            let (counts, reply) = (counts.of(item.launch), item.reply(at + 1));
            counts.packets += 1;
            counts.bytes += packet_bytes(reply.carried());
            counts.flits += u64::from(flits);
            counts.waits += waited;
            counts.sectors += u64::from(sector_count(reply.sectors));
            delivered[usize::from(reply.sm)].push(reply);
        });
        let messages = pass_on(crossbar, &links.from_slices, delivered, &links.to_sms, step);
        Outcome::of_memory(step.beside(Stage::Replies, crossbar.due()), messages)
    }
}

fn learn_room<T, U>(crossbar: &mut Crossbar<T>, outputs: &[Link<U>], step: &Step, as_of: Cycle) {
    for (credit, link) in crossbar.credits.iter_mut().zip(outputs) {
        credit.report(link.drained(step), as_of);
    }
}

/// Posts credit to the senders and packets to the receivers, and counts the packets.
fn pass_on<T, I, O>(
    crossbar: &Crossbar<T>,
    inputs: &[Link<I>],
    delivered: &mut [Vec<O>],
    outputs: &[Link<O>],
    step: &Step,
) -> u64 {
    for (link, &drained) in inputs.iter().zip(&crossbar.drained) {
        link.set_drained(step, drained);
    }
    outputs.iter().zip(delivered).map(|(link, packets)| link.post(step, packets)).sum()
}

/// Runs a partition. Its first slice has the number `first`.
#[inline(always)]
pub(super) fn run_partition(partition: &mut Partition, first: usize, step: &Step, links: &Links) -> Outcome {
    let [window, requests, replies] =
        [Stage::Partitions, Stage::Requests, Stage::Replies].map(|stage| step.window_of(stage));
    let ends = || links.to_slices[first..].iter().zip(&links.from_slices[first..]);
    for (slice, (input, output)) in partition.slices.iter_mut().zip(ends()) {
        input.receive(step, |requests| requests.for_each(|request| slice.arrive(request)));
        slice.output.credit.report(output.drained(step), replies.start);
        slice.open_window(window.start, window.end, requests.start);
        input.set_drained(step, slice.drained());
    }
    partition.run(window.end);
    let slices = partition.slices.iter_mut().zip(ends());
    let messages = slices.map(|(slice, (_, output))| output.post(step, &mut slice.output.sent)).sum();
    Outcome::of_memory(step.beside(Stage::Partitions, partition.wake()), messages)
}
