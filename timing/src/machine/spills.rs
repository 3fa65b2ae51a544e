//! Adds the local loads and stores of values that the compiler had no registers for.
//!
//! `ptxas` reports how many bytes of spill code it wrote, but not where. So values are chosen as an allocator
//! chooses them, the least used of those that are live where registers are short, until their loads and stores
//! come to those bytes.

use std::collections::BTreeMap;

use warpreel_formats::trace::{
    CacheOperator, Instruction, Kernel, MemoryOp, OpClass, Register, RegisterRole, Space,
};

use super::{Added, MachineInstruction, Role};

/// A value stays in a register between two instructions of a basic block that are at most this far apart.
const KEPT: usize = 12;
/// How many instructions before its use a value is loaded, and after its definition stored. Together they are at
/// most [`KEPT`], so a load never overtakes the store that it reads.
const HOISTED: usize = 8;
const SUNK: usize = 4;
/// How often a loop is taken to run, as a shift.
const TRIPS: u32 = 3;

/// What an instruction does to a value.
#[derive(Clone, Copy)]
struct Touch {
    index: usize,
    reads: bool,
    writes: bool,
}

struct Value {
    register: Register,
    words: u32,
    /// In the order of the code.
    touches: Vec<Touch>,
    /// Whether the compiler would rather make it again, as it does with literals and arguments.
    is_cheap: bool,
}

/// The basic blocks and loops around each instruction.
struct Flow {
    blocks: Vec<(usize, usize)>,
    depths: Vec<u32>,
    /// The first and last instruction of the outermost loop, or the instruction itself twice.
    loops: Vec<(usize, usize)>,
}

fn ends_block(instruction: &Instruction) -> bool {
    matches!(instruction.class, OpClass::Branch | OpClass::Call | OpClass::Return | OpClass::Exit)
}

impl Flow {
    fn of(code: &[Instruction]) -> Self {
        let (mut starts_block, mut loop_ends) = (vec![false; code.len() + 1], BTreeMap::new());
        for (index, instruction) in code.iter().enumerate() {
            starts_block[index + 1] |= ends_block(instruction);
            for target in instruction.targets.iter().map(|&target| (target as usize).min(code.len())) {
                starts_block[target] = true;
                if instruction.class == OpClass::Branch && target <= index {
                    loop_ends.insert(target, index);
                }
            }
        }
        let mut closed = vec![0; code.len()];
        loop_ends.values().for_each(|&end| closed[end] += 1);
        let (mut depths, mut depth, mut starts_nest) = (Vec::new(), 0, Vec::new());
        for (index, closed) in closed.into_iter().enumerate() {
            starts_nest.push(depth == 0);
            depth += u32::from(loop_ends.contains_key(&index));
            depths.push(depth);
            depth -= closed;
        }
        Self { blocks: runs(&starts_block[..code.len()]), depths, loops: runs(&starts_nest) }
    }

    /// The first and last instruction at which a value is live. One that enters a loop stays to its end.
    fn live_range(&self, value: &Value) -> (usize, usize) {
        let (first, last) = (value.touches[0].index, value.touches[value.touches.len() - 1].index);
        let (start, end) = self.loops[last];
        (first, if first < start { end } else { last })
    }

    /// The accesses that spilling a value would cost, for each instruction over which that frees its register.
    fn cost(&self, value: &Value) -> f64 {
        let (first, last) = self.live_range(value);
        let runs = |touch: &Touch| f64::from(1 << (TRIPS * self.depths[touch.index]).min(30));
        value.touches.iter().map(runs).sum::<f64>() / (last - first + 1) as f64
    }

    fn keeps(&self, earlier: usize, later: usize) -> bool {
        later - earlier <= KEPT && self.blocks[earlier] == self.blocks[later]
    }
}

/// For each position, the first and last of the run that it is in.
fn runs(starts: &[bool]) -> Vec<(usize, usize)> {
    let mut runs = Vec::with_capacity(starts.len());
    for run in starts.chunk_by(|_, &starts| !starts) {
        let first = runs.len();
        runs.resize(first + run.len(), (first, first + run.len() - 1));
    }
    runs
}

/// Every register but the predicates.
fn values(kernel: &Kernel) -> Vec<Value> {
    let mut values = BTreeMap::<u32, Value>::new();
    for (index, instruction) in kernel.instructions.iter().enumerate() {
        let is_cheap = |source: &Register| values.get(&source.id).is_some_and(|value| value.is_cheap);
        let is_argument = instruction.memory.is_some_and(|memory| memory.space == Some(Space::Parameter));
        let makes_cheap = (instruction.class == OpClass::Simple || is_argument)
            && instruction.sources.len() <= 1
            && instruction.sources.iter().all(is_cheap);
        let sources = instruction.sources.iter().map(|register| (register, false));
        for (&register, writes) in
            sources.chain(instruction.destinations.iter().map(|register| (register, true)))
        {
            let bits = kernel.register_bits.get(register.id as usize).copied().unwrap_or(32);
            let words = if bits == 1 { 0 } else { u32::from(bits).div_ceil(32) };
            let register = Register { operand: 0, role: RegisterRole::Scalar, ..register };
            let value = values.entry(register.id).or_insert(Value {
                register,
                words,
                touches: Vec::new(),
                is_cheap: false,
            });
            if writes {
                value.is_cheap = makes_cheap && value.touches.is_empty();
            }
            match value.touches.last_mut().filter(|touch| touch.index == index) {
                Some(touch) => touch.writes |= writes,
                None => value.touches.push(Touch { index, reads: !writes, writes }),
            }
        }
    }
    values.into_values().filter(|value| value.words > 0).collect()
}

/// Puts values in the order in which to spill them: first what the innermost crowded loop cannot keep in
/// `registers`, then what is live where most is, then the rest.
fn rank(values: Vec<Value>, flow: &Flow, registers: u32) -> Vec<Value> {
    let mut pressure = vec![0i64; flow.depths.len() + 1];
    for value in values.iter().filter(|value| !value.is_cheap) {
        let (first, last) = flow.live_range(value);
        pressure[first] += i64::from(value.words);
        pressure[last] -= i64::from(value.words);
    }
    (1..pressure.len()).for_each(|index| pressure[index] += pressure[index - 1]);
    let points = || 0..flow.depths.len();
    let excess = |index: usize| pressure[index] - i64::from(registers);
    let peak = points().max_by_key(|&index| pressure[index]).unwrap_or(0);
    let crowded = points().filter(|&index| excess(index) > 0);
    let hot = crowded.max_by_key(|&index| (flow.depths[index], pressure[index])).unwrap_or(peak);

    let mut costed: Vec<_> = values.into_iter().map(|value| (flow.cost(&value), value)).collect();
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut to_free = excess(hot);
    let mut tiers = [const { Vec::new() }; 4];
    for (_, value) in costed {
        let (first, last) = flow.live_range(&value);
        let tier = if value.is_cheap {
            3
        } else if to_free > 0 && (first..last).contains(&hot) {
            to_free -= i64::from(value.words);
            0
        } else if (first..last).contains(&peak) {
            1
        } else {
            2
        };
        tiers[tier].push(value);
    }
    tiers.into_iter().flatten().collect()
}

fn access(class: OpClass, value: &Value) -> Instruction {
    let element_bytes = 4 * value.words as u8;
    let memory =
        MemoryOp { space: Some(Space::Local), element_bytes, vector_length: 1, cache: CacheOperator::All };
    let mut access = Instruction { class, memory: Some(memory), ..Instruction::default() };
    if class == OpClass::Load { &mut access.destinations } else { &mut access.sources }.push(value.register);
    access
}

/// With `register_limit`, it also spills a value for each register that the kernel has beyond that.
pub(super) fn spills(kernel: &Kernel, register_limit: Option<u32>) -> Vec<MachineInstruction<'static>> {
    let registers = register_limit.unwrap_or(u32::MAX).min(kernel.registers_per_thread);
    let mut words_over = kernel.registers_per_thread - registers;
    let (mut load_bytes, mut store_bytes) = (kernel.spills.load_bytes, kernel.spills.store_bytes);
    let mut added = Vec::new();
    if words_over + load_bytes + store_bytes == 0 || kernel.instructions.is_empty() {
        return added;
    }
    let flow = Flow::of(&kernel.instructions);
    let mut offset = kernel.local_bytes.next_multiple_of(4);
    for value in rank(values(kernel), &flow, registers) {
        let is_forced = words_over > 0;
        let affords =
            |left: &mut u32| is_forced || std::mem::replace(left, left.saturating_sub(4 * value.words)) > 0;
        for (position, &Touch { index, reads, writes }) in value.touches.iter().enumerate() {
            let (first, last) = flow.blocks[index];
            let is_at_hand = position > 0 && flow.keeps(value.touches[position - 1].index, index);
            if reads && !is_at_hand && affords(&mut load_bytes) {
                let (origin, role) =
                    (index.saturating_sub(HOISTED).max(first), Role::Before(Added::Spill(offset)));
                added.push(MachineInstruction::added(origin, role, access(OpClass::Load, &value)));
            }
            let mut soon =
                value.touches[position + 1..].iter().take_while(|next| flow.keeps(index, next.index));
            if writes && !soon.any(|next| next.writes) && affords(&mut store_bytes) {
                let origin = (index + SUNK).min(last);
                let side = if ends_block(&kernel.instructions[origin]) { Role::Before } else { Role::After };
                added.push(MachineInstruction::added(
                    origin,
                    side(Added::Spill(offset)),
                    access(OpClass::Store, &value),
                ));
            }
        }
        (offset, words_over) = (offset + 4 * value.words, words_over.saturating_sub(value.words));
        if words_over + load_bytes + store_bytes == 0 {
            break;
        }
    }
    added
}

#[cfg(test)]
mod tests {
    use warpreel_formats::trace::{Arithmetic, NumberKind, Spills};

    use super::*;

    const ADD: OpClass = OpClass::Arithmetic(Arithmetic::Add, NumberKind::Single);
    /// The first instruction of the loop, and its branch.
    const LOOP: std::ops::RangeInclusive<u32> = 40..=60;

    /// Defines 40 values, updates the last 20 in a loop, and then reads them all.
    fn accumulating(registers_per_thread: u32, load_bytes: u32, store_bytes: u32) -> Kernel {
        let add = |destination: Option<u32>, source: Option<u32>| {
            let register = |id| Register { id, number: id, ..Register::default() };
            let (destinations, sources) = (destination.map(register), source.map(register));
            Instruction {
                class: ADD,
                destinations: destinations.into_iter().collect(),
                sources: sources.into_iter().collect(),
                ..Instruction::default()
            }
        };
        let branch =
            Instruction { class: OpClass::Branch, targets: vec![*LOOP.start()], ..Instruction::default() };
        let instructions = ((0..40).map(|id| add(Some(id), None)))
            .chain((20..40).map(|id| add(Some(id), Some(id))))
            .chain([branch])
            .chain((0..40).map(|id| add(None, Some(id))))
            .collect();
        let spills = Spills { stack_bytes: 0, store_bytes, load_bytes };
        Kernel { instructions, registers_per_thread, spills, ..Kernel::default() }
    }

    /// The loads and stores outside the loop, and those in it.
    fn count(kernel: &Kernel, limit: Option<u32>) -> [usize; 4] {
        let added = spills(kernel, limit);
        [(OpClass::Load, false), (OpClass::Store, false), (OpClass::Load, true), (OpClass::Store, true)].map(
            |kind| {
                added.iter().filter(|it| (it.instruction.class, LOOP.contains(&it.origin)) == kind).count()
            },
        )
    }

    #[test]
    fn a_kernel_that_fits_gets_no_spill() {
        assert_eq!(count(&accumulating(40, 0, 0), Some(63)), [0; 4]);
    }

    #[test]
    fn values_that_the_loop_does_not_use_go_first() {
        assert_eq!(count(&accumulating(30, 40, 40), None), [10, 10, 0, 0]);
    }

    #[test]
    fn the_spill_code_has_the_bytes_that_ptxas_reports() {
        assert_eq!(count(&accumulating(15, 120, 120), None), [25, 25, 5, 5]);
    }

    #[test]
    fn a_kernel_that_is_compiled_down_spills_what_it_loses() {
        assert_eq!(count(&accumulating(40, 0, 0), Some(12)), [28, 28, 8, 8]);
    }
}
