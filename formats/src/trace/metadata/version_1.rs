//! The values of format 1, which bincode stored by position. These definitions never change, and the enums
//! that they borrow grow only at their ends.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::trace::error::Malformed;
use crate::trace::{
    self, AllocationKind, Awaited, CacheOperator, CachePreference, Dim3, KernelId, MarkId, OpClass, Outcome,
    RegisterRole, RegisterSource, Space, StreamId, TransferKind, limits,
};

pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Malformed> {
    let config = bincode::config::standard().with_limit::<{ limits::VALUE_BYTES }>();
    let (value, used) = bincode::serde::decode_from_slice(bytes, config)
        .map_err(|_| Malformed("a value that does not decode"))?;
    *bytes = &bytes[used..];
    Ok(value)
}

#[derive(Deserialize)]
pub struct Origin(String, Vec<String>, String, String);

impl From<Origin> for trace::Origin {
    fn from(Origin(program, arguments, toolkit, recorder): Origin) -> Self {
        Self { program, arguments, toolkit, recorder, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct Kernel {
    name: String,
    registers_per_thread: u32,
    register_source: RegisterSource,
    static_shared_bytes: u32,
    local_bytes: u32,
    _zero: u8,
    source_files: Vec<String>,
}

impl From<Kernel> for trace::Kernel {
    fn from(old: Kernel) -> Self {
        Self {
            name: old.name,
            registers_per_thread: old.registers_per_thread,
            register_source: old.register_source,
            static_shared_bytes: old.static_shared_bytes,
            local_bytes: old.local_bytes,
            source_files: old.source_files,
            ..Self::default()
        }
    }
}

type Register = (u32, u32, u8, RegisterRole);

#[derive(Deserialize)]
pub struct Instruction {
    address: u64,
    class: OpClass,
    guard: Option<Register>,
    destinations: Vec<Register>,
    sources: Vec<Register>,
    memory: Option<(Option<Space>, u8, u8, CacheOperator)>,
    text: String,
    ptx_line: u32,
    source: Option<(u32, u32)>,
}

impl From<Instruction> for trace::Instruction {
    fn from(old: Instruction) -> Self {
        let register = |(id, number, operand, role)| trace::Register { id, number, operand, role };
        Self {
            address: old.address,
            class: old.class,
            guard: old.guard.map(register),
            destinations: old.destinations.into_iter().map(register).collect(),
            sources: old.sources.into_iter().map(register).collect(),
            memory: old.memory.map(|(space, element_bytes, vector_length, cache)| trace::MemoryOp {
                space,
                element_bytes,
                vector_length,
                cache,
            }),
            text: old.text,
            ptx_line: old.ptx_line,
            source: old.source.map(|(file, line)| trace::SourceLine { file, line }),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub enum Event {
    Allocate(u64, u64, AllocationKind),
    Free(u64),
    Transfer(StreamId, TransferKind, u64, u64, u64, u64),
    Launch(Launch),
    Mark(StreamId, MarkId),
    StreamWait(StreamId, MarkId),
    HostWait(Awaited),
    PropertyQuery(String, u64),
}

impl From<Event> for trace::Event {
    fn from(old: Event) -> Self {
        match old {
            Event::Allocate(address, bytes, kind) => Self::Allocate { address, bytes, kind },
            Event::Free(address) => Self::Free(address),
            Event::Transfer(stream, kind, address, row_bytes, rows, pitch) => {
                Self::Transfer(trace::Transfer {
                    stream,
                    kind,
                    address,
                    row_bytes,
                    rows,
                    pitch,
                    source: None,
                })
            }
            Event::Launch(launch) => Self::Launch(launch.into()),
            Event::Mark(stream, mark) => Self::Mark(stream, mark),
            Event::StreamWait(stream, mark) => Self::StreamWait(stream, mark),
            Event::HostWait(awaited) => Self::HostWait(awaited),
            Event::PropertyQuery(key, value) => Self::PropertyQuery { key, value },
        }
    }
}

#[derive(Deserialize)]
pub struct Launch {
    index: u64,
    kernel: KernelId,
    stream: StreamId,
    grid: Dim3,
    block: Dim3,
    dynamic_shared_bytes: u32,
    parameter_bytes: u32,
    cache_preference: CachePreference,
    cooperative: bool,
    parent: Option<(u64, u64, u32, u32, bool)>,
}

impl From<Launch> for trace::Launch {
    fn from(old: Launch) -> Self {
        let parent =
            |(launch, block, warp, ordinal, tail)| trace::Parent { launch, block, warp, ordinal, tail };
        Self {
            index: old.index,
            kernel: old.kernel,
            stream: old.stream,
            grid: old.grid,
            block: old.block,
            dynamic_shared_bytes: old.dynamic_shared_bytes,
            parameter_bytes: old.parameter_bytes,
            cache_preference: old.cache_preference,
            cooperative: old.cooperative,
            parent: old.parent.map(parent),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub struct Ending(u64, u64, u64, bool, Outcome);

impl From<Ending> for super::Ending {
    fn from(
        Ending(blocks, warp_instructions, thread_instructions, order_dependent, outcome): Ending,
    ) -> Self {
        let summary = trace::LaunchSummary {
            blocks,
            warp_instructions,
            thread_instructions,
            order_dependent,
            outcome,
            ..Default::default()
        };
        Self { summary, signatures: Vec::new() }
    }
}
