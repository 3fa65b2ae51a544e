//! A warp's registers by their names in the PTX, which mean the same whatever rows lowering gives them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use warpreel_formats::trace::{LaneMask, WARP_SIZE, lanes};

use super::code::Pc;
use super::file::RegisterFile;
use super::paths::State;
use super::registers::{Registers, Row, Slot, Values};
use super::warp::Warp;
use crate::ir::Life;

/// More rows than the largest stack can save.
const MAX_SAVED_ROWS: usize = 1 << 19;

/// Where one lowering of a kernel keeps each register.
pub(crate) struct RegisterMap {
    pub file: RegisterFile,
    /// In the order of their instructions.
    pub functions: Vec<FunctionMap>,
}

pub(crate) struct FunctionMap {
    pub entry: Pc,
    /// Each has a name of its own, with no space in it.
    pub registers: Vec<(String, Slot, Life)>,
}

/// The registers of some lanes in one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Frame {
    /// The position of their path on the reconvergence stack.
    path: usize,
    /// Whether they are in a call that the path has made, and not at its instruction.
    is_caller: bool,
    /// A value for each of the lanes; for 128 bits, all low halves and then all high ones.
    registers: Vec<(String, Vec<u64>)>,
}

/// The lanes of a path that are in one of its two frames.
struct Holders {
    path: usize,
    is_caller: bool,
    lanes: LaneMask,
    /// The instruction at which their registers were last in use.
    pc: Pc,
}

impl RegisterMap {
    /// The registers that a call at `pc` keeps, in the order of its saved rows.
    pub fn preserved(&self, pc: Pc) -> impl Iterator<Item = (&str, Slot)> {
        let function = &self.functions[self.functions.partition_point(|function| function.entry <= pc) - 1];
        let live = function.registers.iter().filter(move |(.., life)| life.spans(pc - function.entry));
        let pointers =
            [("frame pointer", self.file.frame_pointer()), ("stack pointer", self.file.stack_pointer())];
        live.map(|(name, slot, _)| (name.as_str(), *slot)).chain(pointers)
    }

    /// Every frame of a warp whose registers are these rows, and whose callers' are those `saved`. `None` if
    /// there are too few. The warp's paths must fit the kernel.
    pub fn name(&self, warp: &Warp, rows: &[Row], saved: &[Values]) -> Option<Vec<Frame>> {
        if rows.len() != self.file.rows() {
            return rows.is_empty().then(Vec::new);
        }
        let mut rows = rows.to_vec();
        // SAFETY: the rows are a whole file, and the map has only slots of that.
        let file = unsafe { Registers::new(&mut rows, &[], &mut []) };
        let frame = |holders: Holders| {
            let mut stack = saved.iter().skip(warp.paths.all()[holders.path].saved as usize).copied();
            let mut registers = Vec::new();
            for (name, slot) in self.held(&holders) {
                let mut values = Vec::new();
                for part in slot.whole() {
                    let row = if holders.is_caller { stack.next()? } else { file.get(part) };
                    values.extend(lanes(holders.lanes).map(|lane| row[lane]));
                }
                registers.push((name.to_owned(), values));
            }
            Some(Frame { path: holders.path, is_caller: holders.is_caller, registers })
        };
        holders(warp).into_iter().map(frame).collect()
    }

    /// Gives a warp the registers of its frames. `None` if they are not those of its paths.
    ///
    /// Lowerings may differ in which dead registers they count as live, so only those that both know are set.
    pub fn place(&self, warp: &mut Warp, frames: &[Frame]) -> Option<()> {
        (warp.registers, warp.saved) = (Vec::new(), Vec::new());
        let holders = holders(warp);
        if frames.is_empty() {
            // It has not started, or has ended.
            return warp.paths.all().iter().all(|path| (path.pc, path.saved) == (0, 0)).then_some(());
        } else if frames.len() != holders.len() {
            return None;
        }
        warp.registers.resize(self.file.rows(), Row::default());
        // SAFETY: as in `name`.
        let mut file = unsafe { Registers::new(&mut warp.registers, &[], &mut []) };
        // The saved rows that each lane's calls so far have taken.
        let (mut depths, mut next_path) = ([0; WARP_SIZE], 0);
        for (holders, frame) in holders.iter().zip(frames) {
            for path in std::mem::replace(&mut next_path, holders.path + 1)..=holders.path {
                warp.paths.set_saved(path, &depths);
            }
            let mut depth = warp.paths.all()[holders.path].saved as usize;
            let named: FxHashMap<_, _> =
                frame.registers.iter().map(|(name, values)| (name.as_str(), values)).collect();
            for (name, slot) in self.held(holders) {
                let mut values = named.get(name).into_iter().copied().flatten().copied();
                for part in slot.whole() {
                    let mut row = Values::default();
                    lanes(holders.lanes).zip(&mut values).for_each(|(lane, value)| row[lane] = value);
                    if holders.is_caller {
                        warp.saved.resize(warp.saved.len().max(depth + 1), Values::default());
                        lanes(holders.lanes).for_each(|lane| warp.saved[depth][lane] = row[lane]);
                        depth += 1;
                    } else {
                        file.set(part, holders.lanes, &row);
                    }
                }
            }
            if (frame.path, frame.is_caller) != (holders.path, holders.is_caller) || depth > MAX_SAVED_ROWS {
                return None;
            } else if holders.is_caller {
                lanes(holders.lanes).for_each(|lane| depths[lane] = depth as u32);
            }
        }
        Some(())
    }

    /// A call does not keep the carry flag.
    fn held(&self, holders: &Holders) -> impl Iterator<Item = (&str, Slot)> {
        self.preserved(holders.pc).chain((!holders.is_caller).then(|| ("carry flag", self.file.carry())))
    }
}

/// The frames of a warp, from the bottom of its stack up. The top path always has one.
fn holders(warp: &Warp) -> Vec<Holders> {
    let (mut above, mut holders) = (0, Vec::new());
    for (position, path) in warp.paths.all().iter().enumerate().rev() {
        if path.state == State::Calling {
            holders.push(Holders {
                path: position,
                is_caller: true,
                lanes: path.lanes & above,
                pc: path.pc - 1,
            });
        }
        holders.push(Holders { path: position, is_caller: false, lanes: path.lanes & !above, pc: path.pc });
        above |= path.lanes;
    }
    holders.into_iter().rev().filter(|holders| holders.lanes != 0).collect()
}
