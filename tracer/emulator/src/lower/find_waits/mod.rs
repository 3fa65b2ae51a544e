//! Finds the instructions that threads wait on, and the writes that can end those waits.
//!
//! A poll is a read on a cycle that its result keeps the thread in, while nothing else that the cycle depends
//! on changes. Compilers copy the first round out of such a loop, so a read that leads into one is a poll too.

mod graph;
mod slice;

use warpreel_formats::trace::{CacheOperator, Space};

use self::graph::Graph;
use self::slice::Slice;
use crate::ir::{
    AtomicOperation, Check, Control, Function, Instruction, Kernel, Mbarrier, MbarrierAction, Memory, Opcode,
    Operand, Poll, Register, Value, Watch,
};

/// A plain access this near to a fence or a sleep may be meant for another thread.
const NEAR: usize = 16;

/// What an instruction reads, if a thread could wait on that.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Strong,
    /// A load that only the loop around it marks as a poll.
    Weak,
    Mbarrier,
    Clock,
}

pub(super) fn run(kernel: &mut Kernel) {
    if !kernel.sharing.may_spin && !instructions(kernel).any(Instruction::reads_clock) {
        return;
    }
    for function in &mut kernel.functions {
        for (position, watch) in readers(function) {
            function.instructions[position].watch = Some(Box::new(watch));
        }
    }
    judge_mbarriers(kernel);
    // With polls, blocks that took turns at a queue could wait for later ones, which a design may not hold.
    let polls_global = |instruction: &Instruction| {
        matches!(instruction.watch.as_deref(), Some(Watch::Poll(_)))
            && matches!(space_of(instruction), Some(None | Some(Space::Global)))
    };
    if !instructions(kernel).any(polls_global) {
        for function in &mut kernel.functions {
            for position in queues(&function.instructions) {
                function.instructions[position].watch = Some(Box::new(Watch::Queue));
            }
        }
    }
    let watched = || {
        instructions(kernel).filter(|instruction| {
            instruction.watch.as_deref().is_some_and(|watch| !matches!(watch, Watch::Queue))
        })
    };
    let has_timer = watched().any(Instruction::reads_clock);
    let spaces: Vec<_> = watched().filter_map(space_of).collect();
    let [global, shared] = [true, false].map(|global| {
        spaces.iter().any(|&space| space.is_none_or(|space| (space == Space::Global) == global))
    });
    kernel.sharing.ordered |= global;
    kernel.sharing.order_dependent |= global || shared;
    for function in &mut kernel.functions {
        for position in 0..function.instructions.len() {
            let instruction = &function.instructions[position];
            let reaches = match space_of(instruction) {
                Some(None) => global || shared,
                Some(Some(Space::Global)) => global,
                Some(Some(Space::Shared | Space::Cluster)) => shared,
                _ => false,
            };
            let watch = match instruction.opcode {
                _ if instruction.watch.is_some() => continue,
                _ if has_timer && instruction.reads_clock() => Watch::Timer,
                Opcode::Memory(Memory::Atomic { .. }) if reaches => Watch::Write { is_strong: true },
                Opcode::Memory(Memory::Store(store)) if reaches => {
                    let skips_l1 = matches!(store.cache, CacheOperator::Global | CacheOperator::WriteThrough);
                    let follows_fence =
                        function.instructions[position.saturating_sub(NEAR)..position].iter().any(orders);
                    Watch::Write { is_strong: store.is_strong() || skips_l1 || follows_fence }
                }
                _ => continue,
            };
            function.instructions[position].watch = Some(Box::new(watch));
        }
    }
}

/// A test of an mbarrier decides the path, unless a failure only leads back to it: replay enforces that wait.
fn judge_mbarriers(kernel: &mut Kernel) {
    let (mut has_wait, mut has_choice, mut has_other_read) = (false, false, false);
    for instruction in instructions(kernel) {
        match instruction.opcode {
            Opcode::Mbarrier(Mbarrier::Act { action: MbarrierAction::Test { .. }, .. }) => {
                match instruction.watch.as_deref() {
                    Some(Watch::Poll(Poll { retry_steps: Some(_), .. })) => has_wait = true,
                    _ => has_choice = true,
                }
            }
            Opcode::Memory(Memory::Load(load)) => {
                has_other_read |= load.is_strong() || load.cache == CacheOperator::Global;
            }
            _ => {}
        }
    }
    kernel.sharing.order_dependent |= has_choice;
    kernel.sharing.spins_only_at_mbarriers = has_wait && !has_other_read;
}

fn instructions(kernel: &Kernel) -> impl Iterator<Item = &Instruction> {
    kernel.functions.iter().flat_map(|function| &function.instructions)
}

/// The space of a load, a store or an atomic, which is `None` if that is generic.
fn space_of(instruction: &Instruction) -> Option<Option<Space>> {
    match instruction.opcode {
        Opcode::Memory(Memory::Load(access) | Memory::Store(access) | Memory::Atomic { access, .. }) => {
            Some(access.space)
        }
        _ => None,
    }
}

fn orders(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Memory(Memory::Fence(_)) | Opcode::Control(Control::Sleep))
}

/// The polls and counters of a function, with their positions.
fn readers(function: &Function) -> Vec<(usize, Watch)> {
    let (code, graph) = (&function.instructions[..], Graph::new(&function.instructions));
    let sources: Vec<_> = (0..code.len()).map(|position| source(code, position)).collect();
    let (mut found, mut spins) = (Vec::new(), vec![false; code.len()]);
    let candidates = || (0..code.len()).filter_map(|position| Some((position, sources[position]?)));
    for (position, source) in candidates() {
        let Some(cycle) = graph.shortest_path(position, |end| end == position) else { continue };
        let Some(slice) = Slice::of_branches(code, &cycle) else { continue };
        let is_steady = slice.is_steady();
        if !(is_steady || (source == Source::Strong && slice.is_steady_but_for_a_bound())) {
            continue;
        }
        // A clock that only paces or limits another wait is not what the thread waits for.
        let waits_on_memory = |&at: &usize| matches!(sources[at], Some(Source::Strong | Source::Mbarrier));
        if source == Source::Clock && cycle.iter().any(waits_on_memory) {
            continue;
        }
        // A loop that may run out of tries keeps its rounds.
        let retry_steps =
            graph.retry_steps(position, &slice.turns, |at| sources[at].is_some()).filter(|_| is_steady);
        if retry_steps.is_some() || source != Source::Weak {
            spins[position] = true;
            found.push((position, poll(code, slice, retry_steps, admission(code, &cycle))));
        }
    }
    for (position, source) in candidates().filter(|&(position, _)| !spins[position]) {
        let is_its_loop = |end: usize| spins[end] && sources[end] == Some(source);
        let way_in = graph.shortest_path(position, is_its_loop).filter(|_| source != Source::Mbarrier);
        let first_round = way_in.and_then(|path| Slice::of_branches(code, &path));
        let lead_in: Vec<_> = (position.saturating_sub(NEAR)..=position).collect();
        found.extend(first_round.map(|slice| (position, poll(code, slice, None, admission(code, &lead_in)))));
    }
    for position in (0..code.len()).filter(|&position| counts(&code[position])) {
        found.extend(
            slice::equality(code, &graph.straight_on(position)).map(|test| (position, Watch::Count(test))),
        );
    }
    found
}

/// The atomics that count in one place until the result ends their loop, with the copies before such a loop.
fn queues(code: &[Instruction]) -> Vec<usize> {
    let counters =
        || (0..code.len()).filter(|&position| counts(&code[position]) && !code[position].results.is_empty());
    if counters().next().is_none() {
        return Vec::new();
    }
    let (graph, mut addresses) = (Graph::new(code), Vec::new());
    let loops = graph.loops();
    for position in counters() {
        let (address, branches) =
            (code[position].sources[0], slice::decided_branches(code, &graph.straight_on(position)));
        let is_fixed = |body: &[Instruction]| {
            let moves_it = |instruction: &Instruction| {
                instruction.writes().any(|register| Some(register) == address.register())
            };
            body.iter()
                .filter(|instruction| moves_it(instruction))
                .all(|writer| matches!(writer.opcode, Opcode::Move(_)))
        };
        let mut around = loops.iter().filter(|range| range.contains(&position));
        if around.any(|range| {
            branches.iter().any(|&branch| graph.leaves(branch, range)) && is_fixed(&code[range.clone()])
        }) {
            addresses.push(address);
        }
    }
    counters().filter(|&position| addresses.contains(&code[position].sources[0])).collect()
}

/// [`Poll::admission`] of the last instruction of a path.
fn admission(code: &[Instruction], path: &[usize]) -> Option<(Operand, Vec<Check>)> {
    let (&last, before) = path.split_last()?;
    let swap = &code[last];
    if !matches!(
        swap.opcode,
        Opcode::Memory(Memory::Atomic { operation: AtomicOperation::CompareAndSwap, .. })
    ) {
        return None;
    }
    let expected = swap.sources[1].register()?;
    let start = before.iter().rposition(|&at| code[at].writes().any(|register| register == expected))?;
    let load = &code[path[start]];
    let reads_the_word = matches!(load.opcode, Opcode::Memory(Memory::Load(_)))
        && load.results.len() == 1
        && load.sources[0].value == swap.sources[0].value;
    reads_the_word.then(|| {
        (load.results[0], Slice::of_branches(code, &path[start..]).map_or_else(Vec::new, |slice| slice.test))
    })
}

fn poll(
    code: &[Instruction],
    slice: Slice,
    retry_steps: Option<u32>,
    admission: Option<(Operand, Vec<Check>)>,
) -> Watch {
    Watch::Poll(Poll {
        has_ticket: comes_from_count(code, slice.inputs),
        test: slice.test,
        retry_steps,
        admission,
    })
}

fn source(code: &[Instruction], position: usize) -> Option<Source> {
    let instruction = &code[position];
    match instruction.opcode {
        Opcode::Memory(Memory::Load(load)) => match load.space {
            Some(Space::Local | Space::Constant | Space::Parameter) => None,
            _ if load.is_strong() => Some(Source::Strong),
            _ => {
                let near = &code[position.saturating_sub(NEAR)..code.len().min(position + NEAR)];
                (load.cache == CacheOperator::Global || near.iter().any(orders)).then_some(Source::Weak)
            }
        },
        Opcode::Memory(Memory::Atomic { .. }) if !instruction.results.is_empty() && !counts(instruction) => {
            Some(Source::Strong)
        }
        Opcode::Mbarrier(Mbarrier::Act { action: MbarrierAction::Test { .. }, .. }) => Some(Source::Mbarrier),
        _ => (instruction.reads_clock() && instruction.results.len() == 1).then_some(Source::Clock),
    }
}

/// Whether it is an atomic that moves a number on each time, so that trying again is no mere poll.
fn counts(instruction: &Instruction) -> bool {
    use AtomicOperation::{Add, Decrement, Increment, Xor};
    match instruction.opcode {
        Opcode::Memory(Memory::Atomic { operation: Add | Xor, .. }) => {
            instruction.sources[1].value != Value::Literal(0)
        }
        Opcode::Memory(Memory::Atomic { operation: Increment | Decrement, .. }) => true,
        _ => false,
    }
}

/// Whether one of these registers holds what a counting atomic returned, perhaps moved or masked.
fn comes_from_count(code: &[Instruction], mut registers: Vec<Register>) -> bool {
    const DEPTH: usize = 3;
    for _ in 0..DEPTH {
        let writes_one =
            |instruction: &&Instruction| instruction.writes().any(|register| registers.contains(&register));
        let writers: Vec<_> = code.iter().filter(writes_one).collect();
        if writers.iter().any(|writer| counts(writer)) {
            return true;
        }
        registers = writers
            .into_iter()
            .filter(|writer| slice::is_pure(writer))
            .flat_map(Instruction::reads)
            .collect();
    }
    false
}
