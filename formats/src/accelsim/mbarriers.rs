//! Finds out what each wait at an mbarrier waited for.
//!
//! The text lists each warp by itself, so the order between warps is gone. Running a cluster's barriers
//! once more, in any order that they allow, brings back which arrivals and copies end each phase.

use std::collections::{BTreeMap, VecDeque};

use super::line::Line;
use super::opcodes::Opcode;
use crate::trace::{Arrival, Gate, RANK_SHIFT, SyncAction, SyncPoint, lanes, limits};

const OFFSET: u32 = (1 << RANK_SHIFT) - 1;
/// `mbarrier.init` stores its count negated in this many bits, above the lowest.
const COUNT_MASK: u32 = (1 << 20) - 1;
/// The number that stands for the cluster's barrier among the blocks' own.
const CLUSTER_BARRIER: (u8, u8) = (u8::MAX, 0);

/// What a step does to a barrier of any kind.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Init {
        address: u32,
        count: u32,
    },
    /// `bytes` are announced if positive, and have landed if negative. `ranks` are those of a multicast.
    Arrive {
        address: u32,
        ranks: u16,
        arrivals: i64,
        bytes: i64,
        after_copies: bool,
    },
    Await {
        address: u32,
        parity: u64,
    },
    Barrier(Arrival),
    ClusterArrive,
    ClusterWait,
}

/// The actions of a line on mbarriers, or `None` if it lacks the values that they depend on.
pub fn actions(line: &Line) -> Option<Vec<Action>> {
    let (opcode, bulk) = (Opcode(&line.fixed.opcode), &line.bulk);
    if line.has_bulk && bulk.barrier != 0 {
        let (address, ranks, bytes) = (bulk.barrier, bulk.ranks, -i64::from(bulk.bytes));
        return Some(vec![Action::Arrive { address, ranks, arrivals: 0, bytes, after_copies: true }]);
    }
    // A wait that cannot block is only a look.
    if !matches!(opcode.mnemonic(), "SYNCS" | "ARRIVES") || opcode.has("PHASECHK") && !opcode.has("TRYWAIT") {
        return Some(Vec::new());
    }
    let mut actions = BTreeMap::new();
    for lane in lanes(line.mask) {
        let address = (line.fixed.lane_bytes > 0).then(|| line.addresses[lane] as u32)?;
        let value = || line.values.get(1).or(line.values.first()).map(|values| values[lane]);
        let action = if opcode.has("EXCH") {
            Action::Init { address, count: (value()? >> 1).wrapping_neg() & COUNT_MASK }
        } else if opcode.has("TRYWAIT") {
            Action::Await { address, parity: value().map(|it| u64::from(it >> 31 == 1 || it == 1))? }
        } else {
            let (mut arrivals, mut bytes) = effect_of_lane(opcode, value().map(i64::from))?;
            if let Some(&Action::Arrive { arrivals: earlier, bytes: earlier_bytes, .. }) =
                actions.get(&address)
            {
                (arrivals, bytes) = (arrivals + earlier, bytes + earlier_bytes);
            }
            Action::Arrive {
                address,
                ranks: 0,
                arrivals,
                bytes,
                after_copies: opcode.mnemonic() == "ARRIVES",
            }
        };
        actions.insert(address, action);
    }
    Some(actions.into_values().collect())
}

/// The arrivals and the bytes of one lane. In `A1T0`, A counts the first and T the second, and R is a register.
fn effect_of_lane(opcode: Opcode, value: Option<i64>) -> Option<(i64, i64)> {
    let form = opcode.modifiers().find(|it| matches!(it.as_bytes(), [b'A', _, b'T', _]));
    Some(match (opcode.mnemonic(), form) {
        ("ARRIVES", _) => (opcode.has("ARVCNT").into(), 0),
        (_, Some("A1T0")) => (1, 0),
        (_, Some("ART0")) => (value?, 0),
        (_, Some("A0TR")) => (0, value?),
        (_, Some("A0TX")) => (0, -value?),
        (_, Some("A0T1")) => (0, 1),
        (_, None | Some("A1TR")) if opcode.has("ARRIVE") => (1, value?),
        _ => (0, 0),
    })
}

/// What is left for a warp to do, each with its step.
pub struct Warp {
    pub block: u64,
    pub number: usize,
    rank: u8,
    pub actions: VecDeque<(u64, Action)>,
    /// The round of the barrier that it has come to and waits in.
    round: Option<u64>,
    cluster_arrivals: u64,
    pub points: Vec<SyncPoint>,
}

impl Warp {
    pub fn new(block: u64, number: usize, rank: u8) -> Self {
        Self {
            block,
            number,
            rank,
            actions: VecDeque::new(),
            round: None,
            cluster_arrivals: 0,
            points: Vec::new(),
        }
    }
}

#[derive(Default)]
struct Mbarrier {
    /// As its own block calls it.
    address: u32,
    expected: i64,
    arrivals: i64,
    bytes: i64,
    phases: u64,
    signals: u64,
    /// The signals up to the end of the last phase.
    signals_of_phases: u64,
}

/// A barrier that counts warps.
#[derive(Default)]
struct Barrier {
    arrived: usize,
    rounds: u64,
    /// `None` is every warp that has not ended.
    warps: Option<usize>,
}

#[derive(Default)]
struct Cluster {
    /// By offset and rank.
    mbarriers: BTreeMap<(u32, u8), Mbarrier>,
    /// By rank and number.
    barriers: BTreeMap<(u8, u8), Barrier>,
    is_one_block: bool,
}

/// Gives the warps of a cluster their points. Returns whether they all came to their end; if not, the
/// points are worthless.
pub fn resolve(warps: &mut [Warp]) -> bool {
    let mut cluster = Cluster { is_one_block: warps.iter().all(|warp| warp.rank == 0), ..Cluster::default() };
    loop {
        let mut moved = false;
        for warp in warps.iter_mut() {
            while let Some(&(step, action)) = warp.actions.front()
                && cluster.act(warp, step, action, &mut moved).is_some()
            {
                warp.actions.pop_front();
                moved = true;
            }
        }
        let live = |rank| {
            let of_rank = warps.iter().filter(|warp| rank == CLUSTER_BARRIER.0 || warp.rank == rank);
            of_rank.filter(|warp| !warp.actions.is_empty()).count()
        };
        for (&(rank, _), barrier) in cluster.barriers.iter_mut().filter(|(_, it)| it.arrived > 0) {
            let needed = barrier.warps.unwrap_or_else(|| live(rank)).max(1);
            if barrier.arrived >= needed {
                (barrier.arrived, barrier.rounds, moved) =
                    (barrier.arrived - needed, barrier.rounds + 1, true);
            }
        }
        if !moved {
            return warps.iter().all(|warp| warp.actions.is_empty());
        }
    }
}

impl Cluster {
    /// `None` if the warp must wait.
    fn act(&mut self, warp: &mut Warp, step: u64, action: Action, moved: &mut bool) -> Option<()> {
        match action {
            Action::Init { address, count } => {
                let barrier = self.mbarriers.entry((address & OFFSET, warp.rank)).or_default();
                *barrier = Mbarrier {
                    address,
                    expected: count.into(),
                    signals: barrier.signals,
                    ..Mbarrier::default()
                };
            }
            Action::Arrive { address, ranks, arrivals, bytes, after_copies } => {
                let ranks = if ranks == 0 { 1 << self.owner(address, warp.rank) } else { ranks };
                let targets = || lanes(ranks.into()).map(|rank| (address & OFFSET, rank as u8));
                targets().all(|target| self.mbarriers.contains_key(&target)).then_some(())?;
                for target @ (_, rank) in targets() {
                    self.mbarriers.get_mut(&target)?.signal(arrivals, bytes);
                    let number = gate_number(address);
                    let gate =
                        if rank == warp.rank { Gate::Block(number) } else { Gate::Cluster { rank, number } };
                    let action = if after_copies {
                        SyncAction::SignalAfterCopies(gate)
                    } else {
                        SyncAction::Signal(gate)
                    };
                    warp.points.push(SyncPoint { step, action });
                }
            }
            Action::Await { address, parity } => {
                let barrier = self
                    .mbarriers
                    .get(&(address & OFFSET, warp.rank))
                    .filter(|it| it.phases % 2 != parity)?;
                let action = SyncAction::Wait(Gate::Block(gate_number(address)), barrier.signals_of_phases);
                warp.points.extend((barrier.phases > 0).then_some(SyncPoint { step, action }));
            }
            Action::Barrier(arrival) => {
                let barrier = self.barriers.entry((warp.rank, arrival.barrier)).or_default();
                let round = *warp.round.get_or_insert_with(|| {
                    (barrier.arrived, barrier.warps, *moved) =
                        (barrier.arrived + 1, arrival.warps.map(usize::from), true);
                    barrier.rounds
                });
                (!arrival.blocking || barrier.rounds > round).then(|| warp.round = None)?;
            }
            Action::ClusterArrive => {
                self.barriers.entry(CLUSTER_BARRIER).or_default().arrived += 1;
                warp.cluster_arrivals += 1;
            }
            Action::ClusterWait => {
                (self.barriers.entry(CLUSTER_BARRIER).or_default().rounds >= warp.cluster_arrivals)
                    .then_some(())?;
            }
        }
        Some(())
    }

    /// The rank of the block that an address leads to.
    fn owner(&self, address: u32, own: u8) -> u8 {
        let is_own = self.mbarriers.get(&(address & OFFSET, own)).is_some_and(|it| it.address == address);
        if is_own || self.is_one_block {
            own
        } else {
            (u64::from(address >> RANK_SHIFT) % limits::CLUSTER_BLOCKS) as u8
        }
    }
}

impl Mbarrier {
    fn signal(&mut self, arrivals: i64, bytes: i64) {
        self.arrivals = self.arrivals.saturating_add(arrivals);
        self.bytes = self.bytes.saturating_add(bytes);
        self.signals += 1;
        if self.arrivals >= self.expected && self.bytes == 0 {
            (self.arrivals, self.phases, self.signals_of_phases) = (0, self.phases + 1, self.signals);
        }
    }
}

/// An mbarrier takes eight bytes.
fn gate_number(address: u32) -> u32 {
    (address & OFFSET) / 8
}
