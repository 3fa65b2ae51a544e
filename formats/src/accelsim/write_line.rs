//! Writes a step as a line.

use std::io::{self, Write};

use super::line::{Layout, MachineRegister, RegisterFile, StaticPart};
use super::nearest::nearest_opcode;
use super::opcodes::Opcode;
use super::{WINDOW_BYTES, statics};
use crate::trace::*;

/// Above any address of a program.
pub const SHARED_BASE: u64 = 0xff00_0000_0000;
pub const LOCAL_BASE: u64 = SHARED_BASE + WINDOW_BYTES;
const MAX_DESTINATIONS: usize = 1;
const MAX_SOURCES: usize = 4;
/// The largest element that a bulk copy is cut into.
const BULK_ELEMENT_BYTES: u32 = 16;

/// The text of an instruction around its mask and its addresses.
struct Template {
    before_mask: String,
    before_width: String,
    immediates: [i64; 2],
    /// What makes its addresses generic ones, if its opcode needs those.
    window_base: u64,
}

/// What can change an instruction's opcode from one step to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variant {
    Access(Space),
    /// A barrier that more lanes of an arrived warp came to. Accel-Sim would count it as an arrival.
    IdleBarrier,
    /// An arrival at a barrier that does not wait.
    Arrival,
}

pub struct LineWriter<'a> {
    kernel: &'a Kernel,
    layout: Layout,
    templates: rustc_hash::FxHashMap<(u32, Variant), Template>,
    text: Vec<u8>,
}

/// Whether an instruction closes the group of the multiply-add just before it, whose line has a flag for that.
fn is_flag(kernel: &Kernel, index: usize) -> bool {
    let at = |index| kernel.instructions.get(index);
    at(index).is_some_and(|it| it.class == OpClass::GroupCommit(Group::Matrix))
        && at(index.wrapping_sub(1)).is_some_and(|it| it.matrix.is_some_and(|matrix| matrix.warpgroup))
}

impl<'a> LineWriter<'a> {
    pub fn new(kernel: &'a Kernel, layout: Layout) -> Self {
        Self { kernel, layout, templates: Default::default(), text: Vec::new() }
    }

    /// How many lines a step takes. A line has one space, so an access to several takes several.
    pub fn count(&self, step: Step) -> usize {
        let index = step.instruction as usize;
        match step.detail {
            Detail::Parts(parts) if self.kernel.instructions[index].class != OpClass::AsyncCopy => {
                parts.len()
            }
            _ => usize::from(!is_flag(self.kernel, index)),
        }
    }

    pub fn text(&mut self, step: Step) -> io::Result<&[u8]> {
        self.text.clear();
        let whole = |(space, executed, addresses)| Step {
            executed,
            detail: Detail::Access(space, addresses),
            ..step
        };
        let mut parts = step.detail.accesses(step.executed).map(whole);
        match step.detail {
            Detail::Parts(_)
                if self.kernel.instructions[step.instruction as usize].class == OpClass::AsyncCopy =>
            {
                let global = parts.find(|part| matches!(part.detail, Detail::Access(Space::Global, _)));
                self.write(global.unwrap_or(Step { executed: 0, detail: Detail::None, ..step }))?;
            }
            Detail::Parts(_) => parts.try_for_each(|part| self.write(part))?,
            _ if self.count(step) > 0 => self.write(step)?,
            _ => {}
        }
        Ok(&self.text)
    }

    fn write(&mut self, step: Step) -> io::Result<()> {
        let (kernel, layout, out) = (self.kernel, self.layout, &mut self.text);
        let instruction = &kernel.instructions[step.instruction as usize];
        let variant = match step.detail {
            Detail::Access(space, _) => Variant::Access(space),
            Detail::Barrier(arrival) if !arrival.blocking && layout.version >= 6 => Variant::Arrival,
            Detail::None if instruction.class == OpClass::Barrier && step.executed != 0 => {
                Variant::IdleBarrier
            }
            _ => Variant::Access(instruction.memory.and_then(|memory| memory.space).unwrap_or_default()),
        };
        let new_template = || Template::new(kernel, step.instruction as usize, variant, layout);
        let template = self.templates.entry((step.instruction, variant)).or_insert_with(new_template);
        out.extend(template.before_mask.bytes());
        out.extend(
            (0..8).rev().map(|digit| b"0123456789abcdef"[(step.executed >> (4 * digit)) as usize & 15]),
        );
        out.extend(template.before_width.bytes());
        let mut immediates = template.immediates;
        match (step.detail, instruction.class, instruction.memory) {
            (Detail::Bulk(copies), OpClass::BulkCopy(kind), _) => write_bulk(copies, kind, out)?,
            (_, OpClass::BulkCopy(kind), _) => write_bulk(&[], kind, out)?,
            (Detail::Access(space, addresses), _, Some(memory)) => {
                write!(out, " {}", memory.lane_bytes())?;
                // Another block's shared memory becomes the same place in the warp's own.
                let first = addresses.lane(step.executed.trailing_zeros() as usize);
                let rank = if space == Space::Cluster { first >> RANK_SHIFT << RANK_SHIFT } else { 0 };
                write_addresses(step.executed, addresses, template.window_base.wrapping_sub(rank), out)?;
            }
            (_, _, Some(memory)) => write!(out, " {} 1 0x0 0", memory.lane_bytes())?,
            (Detail::Barrier(Arrival { barrier, warps, .. }), ..) if layout.version >= 6 => {
                immediates = [barrier.into(), WARP_SIZE as i64 * i64::from(warps.unwrap_or(0))];
                out.extend(b" 0");
            }
            _ => out.extend(b" 0"),
        }
        match immediates {
            [first, second] if layout.version >= 6 => writeln!(out, " {first} {second} NoVal "),
            [first, _] => writeln!(out, " {first} "),
        }
    }
}

impl Template {
    fn new(kernel: &Kernel, index: usize, variant: Variant, layout: Layout) -> Self {
        let instruction = &kernel.instructions[index];
        // Accel-Sim stops at an mbarrier's line that has no values, which a trace does not keep.
        let original = statics::original(instruction).filter(|it| {
            kernel.register_source == RegisterSource::Imported && !it.opcode.starts_with("SYNCS")
        });
        let is_generic =
            original.is_some() && instruction.memory.is_some_and(|memory| memory.space.is_none());
        let fixed = original.unwrap_or_else(|| nearest_line(instruction, variant));
        let list = |registers: &[MachineRegister], most| {
            let known = registers.iter().filter(|it| layout.version >= 6 || it.file == RegisterFile::General);
            let names: Vec<_> = known.take(most).map(|register| format!(" {register}")).collect();
            format!("{}{}", names.len(), names.concat())
        };
        let source_line =
            layout.has_source_lines.then(|| format!("{} ", instruction.source.map_or(0, |it| it.line)));
        let has_flag = layout.version >= 6 && Opcode(&fixed.opcode).is_warpgroup_matrix();
        let flag = has_flag.then(|| format!(" {}", u8::from(is_flag(kernel, index + 1))));
        Self {
            before_mask: format!("{}{:04x} ", source_line.unwrap_or_default(), instruction.address),
            before_width: format!(
                " {} {} {}{}",
                list(&fixed.destinations, MAX_DESTINATIONS),
                fixed.opcode,
                list(&fixed.sources, MAX_SOURCES),
                flag.unwrap_or_default()
            ),
            immediates: fixed.immediates,
            window_base: match variant {
                Variant::Access(Space::Shared) if is_generic => SHARED_BASE,
                Variant::Access(Space::Local) if is_generic => LOCAL_BASE,
                _ => 0,
            },
        }
    }
}

fn nearest_line(instruction: &Instruction, variant: Variant) -> StaticPart {
    let file = RegisterFile::General;
    let folded = |it: &Register| MachineRegister { file, number: (it.id % u32::from(file.constant())) as u8 };
    let groups = match instruction.class {
        OpClass::AsyncWait(groups) | OpClass::GroupWait(_, groups) => groups,
        _ => 0,
    };
    StaticPart {
        opcode: match variant {
            Variant::IdleBarrier => "NOP".into(),
            Variant::Arrival => "BAR.ARV".into(),
            Variant::Access(Space::Cluster) => nearest_opcode(instruction, Space::Shared),
            Variant::Access(space) => nearest_opcode(instruction, space),
        },
        destinations: instruction.destinations.iter().map(folded).collect(),
        // A predicate goes among the registers, so that a branch waits for its comparison.
        sources: instruction.sources.iter().chain(&instruction.guard).map(folded).collect(),
        immediates: [groups.into(), 0],
        ..StaticPart::default()
    }
}

/// It names no mbarrier, since an export has no waits.
fn write_bulk(copies: &[BulkCopy], kind: BulkKind, out: &mut Vec<u8>) -> io::Result<()> {
    let global = copies.iter().filter(|_| kind != BulkKind::BetweenBlocks);
    let sizes = global.clone().fold(BULK_ELEMENT_BYTES, |sizes, copy| sizes | copy.row_bytes);
    let element = 1u32 << sizes.trailing_zeros();
    let mut addresses = global.flat_map(|copy| {
        let offsets = (0..u64::from(copy.row_bytes)).step_by(element as usize);
        copy.rows().flat_map(move |row| offsets.clone().map(move |offset| row.wrapping_add(offset)))
    });
    let in_global = |copy: &BulkCopy| copy.rows().count() as u64 * u64::from(copy.row_bytes);
    let inside: u64 = copies.iter().filter(|_| kind != BulkKind::BetweenBlocks).map(in_global).sum();
    let bytes = copies.iter().map(|copy| u64::from(copy.shared_bytes)).sum::<u64>().max(inside);
    write!(out, " {element} 0x0 ")?;
    match copies.first().map_or(0, |copy| copy.ranks) {
        0 => write!(out, "0")?,
        ranks => write!(out, "1 {ranks:#x}")?,
    }
    let mut before = addresses.next().unwrap_or(0);
    write!(out, " {bytes} {} 4 {before:#x} {}", bytes - inside, inside / u64::from(element))?;
    addresses.try_for_each(|address| {
        write!(out, " {}", address.wrapping_sub(std::mem::replace(&mut before, address)) as i64)
    })
}

/// Chooses between a stride and differences as Accel-Sim's tracer does.
fn write_addresses(
    executed: LaneMask,
    addresses: Addresses,
    window_base: u64,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let first = executed.trailing_zeros();
    let base = addresses.lane(first as usize).wrapping_add(window_base);
    let differences = || {
        let pairs = lanes(executed).zip(lanes(executed).skip(1));
        pairs.map(|(before, after)| addresses.lane(after).wrapping_sub(addresses.lane(before)) as i64)
    };
    let is_unbroken = (executed >> first).trailing_ones() == executed.count_ones();
    let stride = differences().next().filter(|&stride| {
        is_unbroken && i32::try_from(stride).is_ok() && differences().all(|difference| difference == stride)
    });
    match stride {
        Some(stride) => write!(out, " 1 {base:#x} {stride}"),
        None => {
            write!(out, " 2 {base:#x}")?;
            differences().try_for_each(|difference| write!(out, " {difference}"))
        }
    }
}
