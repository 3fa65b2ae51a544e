//! The processes of the memory side: the two crossbars and each partition.

use warpreel_formats::config::{Config, ConfigError};

use super::machine::{Links, Outcome, Step};
use super::mail::Link;
use crate::fabric::counters::{ReplyTraffic, RequestTraffic};
use crate::fabric::crossbar::{Crossbar, Packet, Side};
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
use crate::{Cycle, NEVER, Registry, Request};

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

/// The crossbar from SMs to slices. It runs the window before the SMs'.
pub(super) struct Requests {
    pub(super) crossbar: Crossbar<Request>,
    pub(super) decoder: Decoder,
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
            counts: ByLaunch::default(),
            flits: Flits::new(CrossbarConfig::of(config).flit_size.into()),
            sms_per_port: sms.per_port,
            merged: Vec::new(),
            delivered: vec![Vec::new(); slices.members].into(),
        })
    }

    #[inline(always)]
    pub(super) fn run(&mut self, step: &Step, links: &Links) -> Outcome {
        let Self { crossbar, decoder, counts, flits, merged, delivered, .. } = self;
        crossbar.open_window(step.start(-1));
        let mut inject = |Timed { at, item }: Timed<Request>| {
            let (source, destination) = (item.requester.sm, decoder.slice(item.segment) as u16);
            crossbar.inject(at, Packet { source, destination, flits: flits.of_request(&item), item });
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
        learn_room(crossbar, &links.to_slices, step, step.start(-2));
        crossbar.run(step.start(0), |Packet { destination, flits, item, .. }, at, waited| {
            let counts = counts.of(item.launch);
            counts.packets += 1;
            counts.bytes += packet_bytes(item.carried());
            counts.flits += u64::from(flits);
            counts.waits += waited;
            counts.sectors += u64::from(item.answered_sectors());
            delivered[usize::from(destination)].push(Timed { at, item });
        });
        let messages = pass_on(crossbar, &links.from_sms, delivered, &links.to_slices, step);
        Outcome::of_memory(crossbar.due().saturating_add(step.window), messages)
    }
}

/// The crossbar from slices to SMs. It runs the window after the SMs'.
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
        crossbar.open_window(step.start(1));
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
        learn_room(crossbar, &links.to_sms, step, step.start(0));
        crossbar.run(step.start(2), |Packet { flits, item, .. }, at, waited| {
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
        Outcome::of_memory(earlier(crossbar.due(), step.window), messages)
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

/// Runs a partition, two windows after the SMs'. Its first slice has the number `first`.
#[inline(always)]
pub(super) fn run_partition(partition: &mut Partition, first: usize, step: &Step, links: &Links) -> Outcome {
    let ends = || links.to_slices[first..].iter().zip(&links.from_slices[first..]);
    for (slice, (input, output)) in partition.slices.iter_mut().zip(ends()) {
        input.receive(step, |requests| requests.for_each(|request| slice.arrive(request)));
        slice.output.credit.report(output.drained(step), step.start(1));
        slice.open_window(step.start(2), step.start(3), step.start(-1));
        input.set_drained(step, slice.drained());
    }
    partition.run(step.start(3));
    let slices = partition.slices.iter_mut().zip(ends());
    let messages = slices.map(|(slice, (_, output))| output.post(step, &mut slice.output.sent)).sum();
    Outcome::of_memory(earlier(partition.wake(), 2 * step.window), messages)
}

fn earlier(cycle: Cycle, by: Cycle) -> Cycle {
    if cycle == NEVER { NEVER } else { cycle.saturating_sub(by) }
}
