//! The reconvergence stack: where each lane of a warp is, and where it will meet the others again.
//!
//! The top path runs. A path below it either has lanes of its own that have yet to start, or is a join: it
//! holds the lanes of paths above it, which it takes back as they arrive. That is Fermi's stack, with one
//! addition for threads that wait on each other: any lanes that are not above can be brought to the top.

use serde::{Deserialize, Serialize};
use warpreel_formats::trace::{LaneMask, WARP_SIZE, lanes};

use super::code::{Code, NO_JOIN, Pc};

/// Lanes that are at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Path {
    pub pc: Pc,
    pub lanes: LaneMask,
    /// The path ends when it gets here.
    pub join: Pc,
    /// How many of the warp's saved rows belong to the calls that these lanes are in.
    pub saved: u32,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Ready,
    /// The instruction before `pc` is a call, from which the lanes above have yet to return.
    Calling,
    /// The instruction at `pc` needs other lanes of the warp.
    Blocked,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Paths(Vec<Path>);

impl Paths {
    /// Starts again with these lanes at the kernel's first instruction.
    pub fn reset(&mut self, lanes: LaneMask) {
        self.0.clear();
        self.0.push(Path { pc: 0, lanes, join: NO_JOIN, saved: 0, state: State::Ready });
    }

    #[inline(always)]
    pub fn top(&mut self) -> Option<&mut Path> {
        self.0.last_mut()
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.0.pop();
    }

    #[inline(always)]
    pub fn push(&mut self, path: Path) {
        self.0.push(path);
    }

    pub fn all(&self) -> &[Path] {
        &self.0
    }

    /// Each path's position, from the top down, with only the lanes that are at its instruction now.
    pub fn present(&self) -> impl Iterator<Item = (usize, Path)> {
        let mut above = 0;
        self.0.iter().enumerate().rev().filter_map(move |(position, path)| {
            let lanes = path.lanes & !above;
            above |= path.lanes;
            (lanes != 0).then_some((position, Path { lanes, ..*path }))
        })
    }

    /// Those of [`Self::present`] that could end another's spinning if they ran.
    pub fn useful(&self, code: &Code) -> impl Iterator<Item = (usize, Path)> {
        self.present().filter(|(_, path)| path.state != State::Blocked && !code.only_waits(path.pc))
    }

    /// Replaces the top path with `sides`, of which the last runs first, until they meet at `join`.
    #[inline(always)]
    pub fn diverge(&mut self, join: Pc, sides: impl IntoIterator<Item = (Pc, LaneMask)>) {
        let Some(parent) = self.0.pop() else { return };
        // In a loop, the join is on the stack from the first trip on.
        let join = if join == NO_JOIN { parent.join } else { join };
        if join != parent.join {
            self.0.push(Path { pc: join, ..parent });
        }
        for (pc, lanes) in sides {
            if pc != join {
                self.0.push(Path { pc, lanes, join, ..parent });
            }
        }
    }

    /// Moves some of the lanes that are present at a path to the top, ready to run.
    pub fn bring_up(&mut self, position: usize, lanes: LaneMask) {
        let path = self.0[position];
        self.0[position].lanes &= !lanes;
        if path.lanes == lanes {
            self.0.remove(position);
        }
        self.0.push(Path { lanes, state: State::Ready, ..path });
    }

    /// Notes that lanes of the path at `position` have made the call before its `pc`.
    pub fn mark_calling(&mut self, position: usize) -> Path {
        self.0[position].state = State::Calling;
        self.0[position]
    }

    /// Gives the path at `position` as many saved rows as the calls of any of its lanes have taken.
    pub fn set_saved(&mut self, position: usize, taken: &[u32; WARP_SIZE]) {
        let path = &mut self.0[position];
        path.saved = lanes(path.lanes).map(|lane| taken[lane]).max().unwrap_or(0);
    }

    /// Takes lanes that have exited out of every path.
    #[inline]
    pub fn remove(&mut self, lanes: LaneMask) {
        self.0.retain_mut(|path| {
            path.lanes &= !lanes;
            path.lanes != 0
        });
    }

    /// Takes returning lanes out of the paths of their function. Gives each call that some return to.
    pub fn unwind(&mut self, mut lanes: LaneMask) -> smallvec::SmallVec<[Path; 1]> {
        let mut calls = smallvec::SmallVec::new();
        for path in self.0.iter_mut().rev() {
            if path.state == State::Calling && path.lanes & lanes != 0 {
                calls.push(Path { lanes: path.lanes & lanes, ..*path });
                lanes &= !path.lanes;
            }
            path.lanes &= !lanes;
            if lanes == 0 {
                break;
            }
        }
        self.0.retain(|path| path.lanes != 0);
        calls
    }

    /// Lets blocked lanes go on after their instruction. Those that then differ only in their lanes merge.
    pub fn release(&mut self, lanes: LaneMask) {
        let mut released: Vec<Path> = Vec::new();
        self.0.retain_mut(|path| {
            if path.state == State::Blocked && path.lanes & lanes != 0 {
                let next = Path { pc: path.pc + 1, lanes: path.lanes & lanes, state: State::Ready, ..*path };
                match released.iter_mut().find(|other| Path { lanes: other.lanes, ..next } == **other) {
                    Some(same) => same.lanes |= next.lanes,
                    None => released.push(next),
                }
                path.lanes &= !lanes;
            }
            path.lanes != 0
        });
        // The lanes that blocked first had the first right to run.
        self.0.extend(released.into_iter().rev());
    }
}
