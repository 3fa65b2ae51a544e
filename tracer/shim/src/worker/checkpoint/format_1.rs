//! The values of a checkpoint of format 1, which has their fields by position.
//!
//! These types must never change. Their names are those of today's, so that one is migrated by writing it by name
//! and reading it back. What it lacks then gets its default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpreel_emulator::SuspendedInFormat1;

type Dim3 = [u32; 3];
type StreamId = u32;
type MarkId = u64;

#[derive(Deserialize)]
pub(crate) struct Header {
    pub program: String,
    pub arguments: Vec<String>,
    pub launch: u64,
    pub warp_instructions: u64,
}

#[derive(Deserialize)]
pub(crate) struct Step {
    pub action: Action,
    /// A hash of a transfer's data, or of the arguments that are not among a launch's scalars.
    pub data: [u8; 16],
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Action {
    Transfer { kind: Option<TransferKind>, address: u64, extent: [u64; 3] },
    Launch { kernel: String, grid: Dim3, block: Dim3, shared_bytes: u32, scalars: Vec<u64>, ptx: [u8; 32] },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum TransferKind {
    ToDevice,
    ToHost,
    ToSymbol,
    FromSymbol,
    OnDevice,
    Fill,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Patch {
    allocation: u64,
    offset: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    pools: Pools,
    allocations: Vec<(u64, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Pools {
    heap: Pool,
    buffers: Pool,
}

#[derive(Serialize, Deserialize)]
struct Pool {
    bytes: u64,
    started: bool,
    blocks: BTreeMap<u64, u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Effects {
    output: Vec<u8>,
    counters: Counters,
    ending: Ending,
}

#[derive(Serialize, Deserialize)]
struct Counters {
    launches: u64,
    clock: u64,
    streams: u32,
    marks: u64,
    conditions: BTreeMap<u64, u32>,
    heap_was_used: bool,
}

#[derive(Serialize, Deserialize)]
enum Ending {
    Ended(u32),
    Saved(Box<Position>),
}

#[derive(Serialize, Deserialize)]
struct Position {
    stack: Vec<Request>,
    running: Option<(u64, GridRequest, SuspendedInFormat1, Requests)>,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Launch(GridRequest),
    Transfer(StreamId, Transfer),
    Record(Event),
}

#[derive(Serialize, Deserialize)]
struct GridRequest {
    kernel: Option<u64>,
    grid: Dim3,
    block: Dim3,
    shared_bytes: u32,
    arguments: Vec<u8>,
    cooperative: bool,
    stream: StreamId,
    cache_preference: CachePreference,
    parent: Option<Parent>,
    depth: u64,
}

#[derive(Serialize, Deserialize)]
enum CachePreference {
    None,
    Shared,
    L1,
    Equal,
}

#[derive(Serialize, Deserialize)]
struct Parent {
    launch: u64,
    block: u64,
    warp: u32,
    ordinal: u32,
    tail: bool,
}

#[derive(Serialize, Deserialize)]
struct Transfer {
    to: Region,
    from: Source,
    extent: [u64; 3],
    kind: Option<TransferKind>,
}

#[derive(Serialize, Deserialize)]
struct Region {
    address: u64,
    canonical: u64,
    pitch: u64,
    slice_pitch: u64,
    location: Location,
}

#[derive(Serialize, Deserialize)]
enum Location {
    Pageable,
    Pinned,
    Managed,
    Device,
}

#[derive(Serialize, Deserialize)]
enum Source {
    Memory(Region),
    Bytes(Vec<u8>),
    Pattern(Vec<u8>),
}

/// Kernels ask only for the last two.
#[derive(Serialize, Deserialize)]
enum Event {
    Allocate(Never),
    Free(Never),
    Transfer(Never),
    Launch(Never),
    Mark(StreamId, MarkId),
    StreamWait(StreamId, MarkId),
}

#[derive(Serialize, Deserialize)]
enum Never {}

#[derive(Serialize, Deserialize)]
struct Requests {
    queued: BTreeMap<u64, Vec<Request>>,
    tail: Vec<Request>,
    tail_stream: Option<StreamId>,
    block_streams: BTreeMap<u64, StreamId>,
    events: Vec<Option<MarkId>>,
    configured: BTreeMap<u64, GridRequest>,
    errors: BTreeMap<(u64, u32, u32), u32>,
    texts: BTreeMap<Vec<u8>, u64>,
}
