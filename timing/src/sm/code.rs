//! A kernel's instructions, decoded once for one design into what each pipeline stage needs.

use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;
use warpreel_formats::config::Config;
use warpreel_formats::trace::{
    Arithmetic, Instruction, Kernel, MemoryOp, NumberKind, OpClass, Register, RegisterRole, Space,
};

use super::register_banks::{BankSet, Reads};
use super::scoreboard::{PackedRegisters, RegisterIndex, RegisterLists};
use super::statistics::Work;
use super::unit_class::UnitClass;
use super::{MAX_WARPS, WarpSet, WarpSlot};
use crate::machine;
use crate::sm::keys::{ArithmeticCycles, OpCycles, SmConfig};

/// Multiply-adds in the matrix instruction that the config gives times for.
const REFERENCE_MATRIX: u64 = 16 * 16 * 16;
/// Scalar sources that the usual scoreboard checks.
const CHECKED_SOURCES: usize = 3;

/// What an instruction does at issue, besides entering a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    Memory,
    Exit,
    Barrier,
    Fence,
    AsyncCommit,
    AsyncWait,
    DeviceRuntime,
}

/// What every execution of an instruction needs, in one line of the host's cache.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub(crate) struct Op {
    pub read_banks: BankSet,
    pub write_banks: BankSet,
    pub registers: PackedRegisters,
    pub address: u32,
    /// The address that fetch goes on to.
    pub next_address: u32,
    pub latency: u16,
    pub interval: u16,
    pub unit: UnitClass,
    pub effect: Effect,
    pub work: Work,
    /// Whether it reads a bank more than once.
    pub has_bank_conflict: bool,
    pub read_count: u8,
    pub write_count: u8,
    pub class: OpClass,
    pub memory: Option<MemoryOp>,
}

const _: () = assert!(size_of::<Op>() == 64);

/// What only some executions of an instruction need.
#[derive(Clone, Debug)]
pub(crate) struct OpDetail {
    pub reads: Reads,
    pub registers: RegisterLists,
    /// The sources that hold data and not an address.
    pub data_sources: Box<[RegisterIndex]>,
}

/// A kernel as the SMs of one design run it.
#[derive(Debug, Default)]
pub(crate) struct KernelCode {
    pub kernel: Arc<Kernel>,
    pub ops: Vec<Op>,
    pub details: Vec<OpDetail>,
    /// For each op, the index of the traced instruction that it stands for.
    origins: Vec<u32>,
    /// One more than the highest [`RegisterIndex`].
    pub register_count: usize,
}

impl KernelCode {
    pub fn new(kernel: &Arc<Kernel>, config: &Config) -> Self {
        let mut decoder = Decoder { sm: SmConfig::of(config), indices: Default::default() };
        let (layout, machine_code) = (Layout::of(kernel), machine::translate(kernel));
        let (ops, details) =
            machine_code.iter().map(|each| decoder.decode(&each.instruction, &layout)).unzip();
        Self {
            kernel: kernel.clone(),
            ops,
            details,
            origins: machine_code.iter().map(|each| each.origin).collect(),
            register_count: RegisterIndex::FIRST as usize + decoder.indices.len(),
        }
    }

    /// The index in the traced kernel of an op.
    #[inline(always)]
    pub fn origin(&self, op: u32) -> u32 {
        self.origins.get(op as usize).copied().unwrap_or(op)
    }
}

/// The code that each warp slot of an SM runs.
pub(crate) struct Code([Arc<KernelCode>; MAX_WARPS]);

impl Default for Code {
    fn default() -> Self {
        let none = Arc::<KernelCode>::default();
        Self(std::array::from_fn(|_| none.clone()))
    }
}

impl Code {
    pub fn give(&mut self, warps: WarpSet, code: &Arc<KernelCode>) {
        for warp in warps.iter() {
            // Threads would fight over the count of references.
            if !Arc::ptr_eq(&self.0[warp.index()], code) {
                self.0[warp.index()] = code.clone();
            }
        }
    }
}

impl Index<WarpSlot> for Code {
    type Output = KernelCode;

    #[inline(always)]
    fn index(&self, warp: WarpSlot) -> &KernelCode {
        &self.0[warp.index()]
    }
}

/// Where a kernel's instructions lie.
struct Layout {
    addresses: Vec<u64>,
    instruction_bytes: u64,
}

impl Layout {
    fn of(kernel: &Kernel) -> Self {
        let mut addresses: Vec<u64> =
            kernel.instructions.iter().map(|instruction| instruction.address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let instruction_bytes = addresses.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap_or(8);
        Self { addresses, instruction_bytes }
    }

    /// Machine code can have a control word between two instructions, which fetch steps over.
    fn next_address(&self, address: u64) -> u64 {
        let next = self.addresses.get(self.addresses.partition_point(|&other| other <= address));
        let near = next.filter(|&&next| (next - address) / 2 <= self.instruction_bytes);
        near.copied().unwrap_or(address.wrapping_add(self.instruction_bytes))
    }
}

struct Decoder<'a> {
    sm: &'a SmConfig,
    /// By [`Register::id`]. Numbering them again bounds the scoreboard by the kernel's length.
    indices: rustc_hash::FxHashMap<u32, RegisterIndex>,
}

impl Decoder<'_> {
    fn decode(&mut self, instruction: &Instruction, layout: &Layout) -> (Op, OpDetail) {
        let sm = self.sm;
        let is_argument = instruction.class == OpClass::Load
            && instruction.memory.is_some_and(|memory| memory.space == Some(Space::Parameter));
        let class =
            if is_argument && sm.arguments_are_operands { OpClass::Simple } else { instruction.class };
        let Operands { read, checked, written } = Operands::of(instruction, sm.full_scoreboard);

        let mut numbers: SmallVec<[u32; 8]> = read.iter().map(|register| register.number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let hazards = self.indices(checked.iter().copied().chain(written).chain(&instruction.guard));
        let registers = RegisterLists { hazards, results: self.indices(written.iter()) };
        let reads = Reads::of(&numbers, sm.register_banks);
        let data_sources =
            self.indices(instruction.sources.iter().filter(|source| source.role != RegisterRole::Address));
        let op = Op {
            read_banks: reads.banks(),
            has_bank_conflict: reads.has_repeats(),
            write_banks: BankSet::of(written.iter().map(|register| register.number), sm.register_banks),
            registers: registers.packed(),
            address: instruction.address as u32,
            next_address: layout.next_address(instruction.address) as u32,
            latency: cycles(class, &sm.latency),
            interval: cycles(class, &sm.interval),
            unit: unit(class, sm),
            effect: effect(class),
            work: work(class),
            read_count: numbers.len().try_into().unwrap_or(u8::MAX),
            write_count: registers.results.len().try_into().unwrap_or(u8::MAX),
            class,
            memory: instruction.memory,
        };
        (op, OpDetail { reads, registers, data_sources })
    }

    /// The scoreboard's indices of some registers, each once.
    fn indices<'r>(&mut self, registers: impl Iterator<Item = &'r Register>) -> Box<[RegisterIndex]> {
        let mut indices: Vec<_> = registers
            .map(|register| {
                let next = RegisterIndex(RegisterIndex::FIRST + self.indices.len() as u32);
                *self.indices.entry(register.id).or_insert(next)
            })
            .collect();
        indices.sort_unstable();
        indices.dedup();
        indices.into()
    }
}

/// An instruction's registers, by what the hardware does with them.
struct Operands<'a> {
    read: SmallVec<[&'a Register; 8]>,
    checked: SmallVec<[&'a Register; 8]>,
    written: &'a [Register],
}

impl<'a> Operands<'a> {
    /// Unless `full`, the scoreboard overlooks what GPGPU-Sim's does: scalar sources after the third,
    /// the address of an atomic, and the result of a vote, which it takes for a source.
    fn of(instruction: &'a Instruction, full: bool) -> Self {
        let Instruction { class, sources, destinations, .. } = instruction;
        let mut read: SmallVec<_> = sources.iter().collect();
        let mut written = &destinations[..];
        if full {
            return Self { checked: read.clone(), read, written };
        }
        if *class == OpClass::Atomic {
            read.retain(|register| register.role != RegisterRole::Address);
        } else if *class == OpClass::Vote {
            read.insert_many(0, std::mem::take(&mut written));
        }
        let mut scalars = 0;
        let mut checked = read.clone();
        checked.retain(|register| {
            scalars += usize::from(register.role == RegisterRole::Scalar);
            register.role != RegisterRole::Scalar || scalars <= CHECKED_SOURCES
        });
        Self { read, checked, written }
    }
}

/// Looks a class up in the table of latencies or of intervals.
fn cycles(class: OpClass, table: &OpCycles) -> u16 {
    let arithmetic = |operation, row: &ArithmeticCycles| match operation {
        Arithmetic::Add => row.add,
        Arithmetic::MinMax => row.min_max,
        Arithmetic::Multiply => row.multiply,
        Arithmetic::MultiplyAdd => row.multiply_add,
        // The 32-bit multiplier does these, with a step to mask its inputs.
        Arithmetic::Multiply24 => row.multiply + 1,
        Arithmetic::MultiplyAdd24 => row.multiply_add + 1,
        Arithmetic::Divide => row.divide,
    };
    let cycles = match class {
        OpClass::Arithmetic(operation, NumberKind::Integer | NumberKind::Half) => {
            arithmetic(operation, &table.int).into()
        }
        OpClass::Arithmetic(operation, NumberKind::Single) => arithmetic(operation, &table.fp32).into(),
        OpClass::Arithmetic(operation, NumberKind::Double) => arithmetic(operation, &table.fp64).into(),
        OpClass::Special(_) => table.special.into(),
        OpClass::Shuffle => table.shuffle.into(),
        OpClass::Matrix(products) => {
            (u64::from(table.matrix) * u64::from(products)).div_ceil(REFERENCE_MATRIX)
        }
        _ => table.simple.into(),
    };
    cycles.clamp(1, u16::MAX.into()) as u16
}

fn unit(class: OpClass, sm: &SmConfig) -> UnitClass {
    let or = |wanted: UnitClass, otherwise| if wanted.config(sm).units > 0 { wanted } else { otherwise };
    match class {
        _ if work(class) == Work::Memory => UnitClass::LoadStore,
        OpClass::Special(_) | OpClass::Arithmetic(Arithmetic::Divide, _) => UnitClass::Sfu,
        OpClass::Arithmetic(_, NumberKind::Double) => or(UnitClass::Dp, UnitClass::Sfu),
        OpClass::Arithmetic(_, NumberKind::Single) => UnitClass::Sp,
        OpClass::Matrix(_) => or(UnitClass::Matrix, UnitClass::Sp),
        _ => or(UnitClass::Int, UnitClass::Sp),
    }
}

fn effect(class: OpClass) -> Effect {
    match class {
        OpClass::Exit => Effect::Exit,
        OpClass::Barrier => Effect::Barrier,
        OpClass::Fence => Effect::Fence,
        OpClass::AsyncCommit => Effect::AsyncCommit,
        OpClass::AsyncWait(_) => Effect::AsyncWait,
        OpClass::DeviceRuntime | OpClass::LaunchDependents | OpClass::WaitForPrerequisite => {
            Effect::DeviceRuntime
        }
        _ if work(class) == Work::Memory => Effect::Memory,
        _ => Effect::None,
    }
}

fn work(class: OpClass) -> Work {
    use OpClass::*;
    match class {
        Simple | Shuffle | Vote => Work::Simple,
        Arithmetic(_, NumberKind::Integer) => Work::Integer,
        Arithmetic(_, NumberKind::Half | NumberKind::Single) => Work::Single,
        Arithmetic(_, NumberKind::Double) => Work::Double,
        Special(_) => Work::Special,
        Matrix(_) => Work::Matrix,
        Branch | Call | Return | Exit | Barrier | AsyncCommit | AsyncWait(_) | DeviceRuntime => Work::Control,
        Fence | Load | Store | Atomic | Reduction | Texture | AsyncCopy => Work::Memory,
        _ => Work::Control,
    }
}
