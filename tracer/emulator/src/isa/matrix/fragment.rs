//! Which lane holds which element of a matrix.
//!
//! A matrix is cut into tiles of eight lines, and a tile takes one register of each lane: four lanes
//! share a line. `wmma` leaves its layout unspecified, and gets the one that `mma` documents.

use warpreel_formats::trace::{WARP_SIZE, lanes};

use crate::ir::{self, Element, Role};
use crate::run::Machine;
use crate::run::registers::{Slot, each_lane};

/// The `bits` bits of a word from bit `at` up.
fn field(word: u64, at: usize, bits: usize) -> u64 {
    word >> at & u64::MAX >> (64 - bits)
}

/// The registers that hold a matrix.
pub(super) struct Fragment {
    slots: Vec<Slot>,
    element: Element,
    /// For each element of a lane's registers, and each lane, its index in the matrix.
    cells: Vec<[u16; WARP_SIZE]>,
    size: usize,
    tiling: Tiling,
}

/// How a matrix is cut into tiles, and in what order registers hold those.
#[derive(Clone, Copy, Default)]
struct Tiling {
    down: usize,
    across: usize,
    /// Tiles go down so many at a time, then across.
    paired: usize,
    /// The registers that hold one tile.
    registers: usize,
    transposed: bool,
}

impl Fragment {
    pub fn new(fragment: ir::Fragment, slots: Vec<Slot>) -> Self {
        let ir::Fragment { role, shape, element, quads, .. } = fragment;
        if let Some(row_major) = quads {
            return Self::in_quads(role, element, row_major, slots);
        }
        // Hardware computes a product with 32 columns as the transpose of one with 32 rows.
        let wide = shape.n == 32;
        let transposed = wide && role == Role::Sum;
        let (lines, length) = if transposed { (shape.n, shape.m) } else { fragment.lines() };
        let run = fragment.run();
        let (down, across) = (lines / 8, length / (4 * run));
        let paired = if role == Role::Right && !wide { 1 } else { down.min(2) };
        let cell = |lane: usize, index: usize| {
            let tile = index / run % (down * across);
            let (y, x) = (tile / (paired * across) * paired + tile % paired, tile / paired % across);
            let (line, position) = (8 * y + lane / 4, (4 * x + lane % 4) * run + index % run);
            if transposed { position * lines + line } else { line * length + position }
        };
        let tiling = Tiling { down, across, paired, registers: run / element.per_register(), transposed };
        Self { tiling, ..Self::with_cells(slots, element, lines * length, cell) }
    }

    /// The fragments of `m8n8k4` on halves, as four matrices one after another.
    fn in_quads(role: Role, element: Element, row_major: bool, slots: Vec<Slot>) -> Self {
        let length = if role == Role::Sum { 8 } else { 4 };
        let cell = |lane: usize, index: usize| {
            let (line, position) = match role {
                Role::Sum if element.bits() == 32 => (lane & 1 | index & 2, index & 5 | lane & 2),
                Role::Left | Role::Right if row_major == (role == Role::Right) => (index, lane % 4),
                _ => (lane % 4, index),
            };
            (lane / 4 % 4 * 8 + lane / 16 * 4 + line) * length + position
        };
        Self::with_cells(slots, element, 4 * 8 * length, cell)
    }

    fn with_cells(
        slots: Vec<Slot>,
        element: Element,
        size: usize,
        cell: impl Fn(usize, usize) -> usize,
    ) -> Self {
        let indices = 0..slots.len() * element.per_register();
        Self {
            slots,
            element,
            cells: indices.map(|index| each_lane(|lane| cell(lane, index) as u16)).collect(),
            size,
            tiling: Tiling::default(),
        }
    }

    /// How many tiles it has down and across.
    pub fn tiles(&self) -> [usize; 2] {
        [self.tiling.down, self.tiling.across]
    }

    /// Whether its lines are the matrix's columns.
    pub fn is_transposed(&self) -> bool {
        self.tiling.transposed
    }

    /// The registers of one tile.
    pub fn tile(&self, y: usize, x: usize) -> &[Slot] {
        let Tiling { across, paired, registers, .. } = self.tiling;
        &self.slots[((y / paired * across + x) * paired + y % paired) * registers..][..registers]
    }

    /// Each register, with the cells of its elements.
    pub fn registers(&self) -> impl DoubleEndedIterator<Item = (&Slot, &[[u16; WARP_SIZE]])> {
        self.slots.iter().zip(self.cells.chunks(self.element.per_register()))
    }

    /// The bits of every element, line after line. Those of lanes that have exited are zero.
    pub fn gather(&self, machine: &Machine) -> Vec<u64> {
        let (mut matrix, bits) = (vec![0; self.size], self.element.bits());
        // In reverse, so that of several copies the first counts.
        for (&slot, cells) in self.registers().rev() {
            let words = machine.get(slot);
            for (position, cells) in cells.iter().enumerate() {
                for lane in lanes(machine.executed) {
                    matrix[usize::from(cells[lane])] = field(words[lane], position * bits, bits);
                }
            }
        }
        matrix
    }

    pub fn scatter(&self, machine: &mut Machine, matrix: &[u64]) {
        for (&slot, cells) in self.registers() {
            let word = |lane: usize| {
                let elements = cells.iter().rev().map(|cells| matrix[usize::from(cells[lane])]);
                elements.fold(0u64, |word, bits| word.unbounded_shl(self.element.bits() as u32) | bits)
            };
            machine.set(slot, &each_lane(word));
        }
    }
}
