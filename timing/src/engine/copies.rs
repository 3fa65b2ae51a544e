//! Copies and memsets: how long they take, and what they leave in the L2.

use rustc_hash::FxHashMap;
use warpreel_formats::config::Config;
use warpreel_formats::trace::{Transfer, TransferKind};

use super::machine::Machine;
use super::streams::Queue;
use crate::clock::ClockConfig;
use crate::fabric::keys::CopyConfig;
use crate::host::lock;
use crate::memory::dram::keys::DramConfig;
use crate::memory::l2::keys::L2Config;
use crate::{Cycle, SECTOR_BYTES, SEGMENT_BYTES};

/// Of a long copy only the end, this many times the L2's size, is put in the L2. The rest would be evicted.
const CAPACITIES_KEPT: u64 = 4;

/// The link in each direction, and the engine that copies within the device. Each does one transfer at a time.
#[derive(Default)]
pub(super) struct CopyEngines {
    free: [Cycle; 3],
    /// The transfer at the head of each queue, until it ends.
    held: FxHashMap<Queue, Transfer>,
}

pub(super) fn bytes(transfer: &Transfer) -> u64 {
    transfer.row_bytes.saturating_mul(transfer.rows)
}

impl CopyEngines {
    pub(super) fn hold(&mut self, queue: Queue, transfer: Transfer) {
        self.held.insert(queue, transfer);
    }

    pub(super) fn take(&mut self, queue: Queue) -> Option<Transfer> {
        self.held.remove(&queue)
    }

    /// The cycles in which a transfer that is ready `now` starts and has ended.
    pub(super) fn schedule(&mut self, now: Cycle, transfer: &Transfer, config: &Config) -> (Cycle, Cycle) {
        let (copy, dram) = (CopyConfig::of(config), DramConfig::of(config));
        let link = u128::from(copy.bandwidth);
        let peak = u128::from(dram.channels * dram.bus_width * dram.data_rate)
            * u128::from(ClockConfig::of(config).dram);
        let (engine, latency, rate) = match transfer.kind {
            TransferKind::ToDevice | TransferKind::ToSymbol => (0, copy.latency, link),
            TransferKind::ToHost | TransferKind::FromSymbol => (1, copy.latency, link),
            TransferKind::OnDevice => (2, 0, peak / 2),
            TransferKind::Fill => (2, 0, peak),
        };
        let moving = if link == 0 {
            0
        } else {
            (u128::from(bytes(transfer)) * u128::from(ClockConfig::of(config).core)).div_ceil(rate)
        };
        let start = self.free[engine].max(now);
        self.free[engine] =
            start.saturating_add((moving + u128::from(latency)).try_into().unwrap_or(Cycle::MAX));
        (start, self.free[engine])
    }
}

/// Leaves the data of a copy to or from the host in the L2, in order of address.
pub(super) fn fill_l2(transfer: &Transfer, config: &Config, machine: &Machine) {
    let crosses_link = matches!(transfer.kind, TransferKind::ToDevice | TransferKind::ToHost);
    if !(crosses_link && CopyConfig::of(config).fills_l2 && L2Config::of(config).enabled)
        || transfer.row_bytes == 0
    {
        return;
    }
    let slices = machine.partitions.len() * machine.slices_per_channel;
    let kept = CAPACITIES_KEPT * slices as u64 * u64::from(L2Config::of(config).slice.size);
    let (row_bytes, rows) =
        (transfer.row_bytes.min(kept), kept.div_ceil(transfer.row_bytes.max(SECTOR_BYTES)));
    let requests = lock(&machine.requests);
    let mut partitions: Vec<_> = machine.partitions.iter().map(|partition| lock(partition)).collect();
    for row in transfer.rows.saturating_sub(rows)..transfer.rows {
        let end = transfer
            .address
            .saturating_add(row.saturating_mul(transfer.pitch))
            .saturating_add(transfer.row_bytes);
        let (start, last) = (end - row_bytes, end - 1);
        for segment in (start / SEGMENT_BYTES..=last / SEGMENT_BYTES).map(|segment| segment * SEGMENT_BYTES) {
            let [low, high] = [start.max(segment), last].map(|byte| ((byte - segment) / SECTOR_BYTES).min(3));
            let slice = requests.decoder.slice(segment);
            let (channel, slice) = (slice / machine.slices_per_channel, slice % machine.slices_per_channel);
            partitions[channel].take_copy(slice, segment, (2 << high) - (1 << low));
        }
    }
}
