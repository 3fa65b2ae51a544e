//! An unfinished launch as checkpoints of format 1 hold it: fields by their positions, and registers as rows.
//!
//! These types must never change. They have the names that [`Suspended`](super::Suspended) reads.

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::suspended::SavedRegisters;
use crate::run::registers::{Row, Values};

/// Read it by position and write it by name, and that reads as a [`Suspended`](super::Suspended).
#[derive(Deserialize)]
pub struct SuspendedInFormat1 {
    kernel: String,
    fingerprint: u32,
    shape: ([u32; 3], [u32; 3]),
    workspace: u64,
    state: State,
}

impl Serialize for SuspendedInFormat1 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let warps = self.state.resident.iter().flat_map(|block| &block.warps);
        let warps = warps.map(|warp| (warp.registers.clone(), warp.saved.clone())).collect();
        let mut fields = serializer.serialize_struct("Suspended", 5)?;
        fields.serialize_field("kernel", &self.kernel)?;
        fields.serialize_field("shape", &self.shape)?;
        fields.serialize_field("workspace", &self.workspace)?;
        fields.serialize_field("state", &self.state)?;
        fields
            .serialize_field("registers", &SavedRegisters::Rows { fingerprint: self.fingerprint, warps })?;
        fields.end()
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    next_block: u64,
    resident: Vec<Block>,
    counts: Counts,
    slept: u64,
    has_spun: bool,
    needs_order: bool,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    warp_instructions: u64,
    thread_instructions: u64,
    blocks: u64,
}

#[derive(Serialize, Deserialize)]
struct Block {
    state: BlockState,
    warps: Vec<Warp>,
    live: u32,
    turn: u32,
    turn_end: Option<u64>,
    tenure_end: u64,
    idle_turns: u32,
}

#[derive(Serialize, Deserialize)]
struct BlockState {
    number: u64,
    coordinates: [u32; 3],
    instructions: u64,
    slept: u64,
    shared: Vec<Row>,
    barriers: [Phase; 16],
    latest_barrier: u8,
    used_barriers: u16,
}

#[derive(Serialize, Deserialize)]
struct Phase {
    arrivals: Vec<Arrived>,
    expected: Option<u8>,
    votes: Votes,
}

#[derive(Serialize, Deserialize)]
struct Arrived {
    warp: u32,
    pc: u32,
    lanes: u32,
    blocking: bool,
}

#[derive(Serialize, Deserialize)]
struct Votes {
    yes: u32,
    no: u32,
}

#[derive(Serialize, Deserialize)]
struct Warp {
    number: u32,
    live: u32,
    paths: Vec<Path>,
    #[serde(skip_serializing)]
    registers: Vec<Row>,
    local: Vec<Row>,
    local_extent: u32,
    #[serde(skip_serializing)]
    saved: Vec<Values>,
    waiting: Option<Waiting>,
    spin: Spin,
    launches: u32,
}

#[derive(Serialize, Deserialize)]
struct Path {
    pc: u32,
    lanes: u32,
    join: u32,
    saved: u32,
    state: PathState,
}

#[derive(Serialize, Deserialize)]
enum PathState {
    Ready,
    Calling,
    Blocked,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    barrier: u8,
    voters: Vec<(u32, u32)>,
    outcome: Option<Votes>,
}

#[derive(Serialize, Deserialize)]
struct Spin {
    recent: [u64; 8],
    repeats: u32,
    has_progressed: bool,
    idle: u32,
    impatience: u32,
}
