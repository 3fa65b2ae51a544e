//! `wgmma`. Each warp computes its 16 rows at once, which is one of the orders that PTX allows; the trace keeps
//! the groups and waits, so replay gives a product its time.
//!
//! The columns go in panels of 16, whose order within a panel is that of the accumulator registers.

mod descriptor;
mod sum;
#[cfg(target_arch = "x86_64")]
mod vector_sum;

use warpreel_formats::trace::WARP_SIZE;

use self::descriptor::{Chunk, Descriptor};
use self::sum::{COLUMNS, Floats, Left, Line, MAX_DEPTH, MAX_TERMS, ROWS};
use super::Emitter;
use crate::fault::{Executed, FaultKind, Trap};
use crate::ir::{Element, Warpgroup, WarpgroupProduct};
use crate::run::registers::{ALL_LANES, Slot, each_lane};
use crate::run::{Machine, WARPGROUP_WARPS};

/// The words that a product takes of each row of A.
const ROW_WORDS: usize = 8;

pub(super) fn emit(e: &mut Emitter, warpgroup: Warpgroup) {
    match warpgroup {
        Warpgroup::Multiply(form) => {
            let ([keep, right, metadata], mut left) = (e.sources_from(0), e.sources(3..));
            let addends = left.split_off(if form.left_in_shared { 1 } else { 4 });
            let product = Product { form, keep, right, metadata, left, addends, results: e.results() };
            e.vector_warp(
                #[inline(always)]
                move |machine| product.run(machine),
            );
        }
        Warpgroup::Commit => e.warp(|machine| {
            machine.warp.meetings.commit_products();
            Ok(())
        }),
        Warpgroup::Wait(pending) => e.warp(move |machine| {
            machine.warp.meetings.wait_for_products(pending);
            Ok(())
        }),
    }
}

struct Product {
    form: WarpgroupProduct,
    keep: Slot,
    right: Slot,
    metadata: Slot,
    left: Vec<Slot>,
    addends: Vec<Slot>,
    results: Vec<Slot>,
}

impl Product {
    #[inline(always)]
    fn run(&self, machine: &mut Machine) -> Executed {
        let group_end = (machine.warp.number as usize + 1).next_multiple_of(WARPGROUP_WARPS);
        if machine.executed != ALL_LANES || machine.launch.spec.block.count() < (group_end * WARP_SIZE) as u64
        {
            let what = "a wgmma needs all 128 threads of a warpgroup";
            return Err(Trap::new(FaultKind::IllegalInstruction, machine.first_lane(), what));
        }
        let left = self.left(machine).map_err(|address| outside(machine, "A", address))?;
        let (form, keeps) = (self.form, machine.registers.predicate(self.keep) & 1 != 0);
        let descriptor = Descriptor::new(machine.get(self.right)[0], form.transposed[1]);
        let mut adder = Adder::new(form, &left, machine.launch.code.uses_avx2);
        let mut right = [Line::default(); MAX_DEPTH];
        let right = &mut right[..form.depth() * form.right.bits() / field_bits(form.right)];
        let registers = COLUMNS * form.sum.bits() / 64;
        for (panel, results) in self.results.chunks(registers).enumerate() {
            let columns = panel * COLUMNS..form.columns.min((panel + 1) * COLUMNS);
            let shared = bytemuck::cast_slice(machine.shared_memory());
            match form.right.bits() {
                16 if form.transposed[1] => read_transposed(shared, descriptor, columns, right),
                16 => read_columns::<u16>(shared, descriptor, columns, right, u32::from),
                8 => read_columns::<u8>(shared, descriptor, columns, right, u32::from),
                32 => read_columns::<u32>(shared, descriptor, columns, right, |bits| bits >> TF32_SHIFT),
                _ => read_columns::<u32>(shared, descriptor, columns, right, u32::from),
            }
            .map_err(|address| outside(machine, "B", address))?;
            let mut sums = [Line::default(); ROWS];
            if keeps {
                let addends = &self.addends[panel * registers..][..results.len()];
                gather(machine, addends, form.sum, &mut sums);
            }
            adder.add(right, &mut sums);
            scatter(machine, results, form.sum, &sums);
        }
        machine.warp.spin.progress();
        Ok(())
    }

    /// The warp's rows of A. The error is an address outside shared memory.
    #[inline(always)]
    fn left(&self, machine: &Machine) -> Result<Left, u64> {
        let (form, bits) = (self.form, field_bits(self.form.left));
        let (unused, sign) = match form.left {
            Element::Float(format) => {
                (bits as u32 - format.width, if form.negates { format.sign() } else { 0 })
            }
            _ => (0, 0),
        };
        let in_order = std::array::from_fn(|term| term as u8);
        let mut left =
            Left { elements: [[0; MAX_TERMS]; ROWS], picks: [in_order; ROWS], terms: 32 * ROW_WORDS / bits };
        for (words, elements) in self.left_words(machine)?.iter().zip(&mut left.elements) {
            for (term, element) in elements[..left.terms].iter_mut().enumerate() {
                let field = words[term * bits / 32] >> (term * bits % 32) & u32::MAX >> (32 - bits);
                *element = field >> unused ^ sign;
            }
        }
        if let Some(first_lane) = form.sparse {
            let metadata = machine.registers.words(self.metadata);
            for (row, picks) in left.picks.iter_mut().enumerate() {
                for (term, pick) in picks[..left.terms].iter_mut().enumerate() {
                    *pick = sparse_pick(&metadata[row % 8 * 4 + first_lane..], row / 8, term, bits);
                }
            }
        }
        Ok(left)
    }

    #[inline(always)]
    fn left_words(&self, machine: &Machine) -> Result<[[u32; ROW_WORDS]; ROWS], u64> {
        let mut rows = [[0; ROW_WORDS]; ROWS];
        if !self.form.left_in_shared {
            for (index, &register) in self.left.iter().enumerate() {
                for (row, words) in machine.registers.words(register).chunks_exact(4).enumerate() {
                    rows[index % 2 * 8 + row][index / 2 * 4..][..4].copy_from_slice(words);
                }
            }
            return Ok(rows);
        }
        let (shared, is_transposed) =
            (bytemuck::cast_slice(machine.shared_memory()), self.form.transposed[0]);
        let descriptor = Descriptor::new(machine.get(self.left[0])[0], is_transposed);
        let first_row = machine.warp.number as usize % WARPGROUP_WARPS * ROWS;
        let halves: &mut [[u16; 2 * ROW_WORDS]; ROWS] = bytemuck::cast_mut(&mut rows);
        for (line, index) in (0..2 * ROWS).map(|chunk| (chunk / 2, chunk % 2)) {
            if is_transposed {
                let chunk: [u16; 8] =
                    bytemuck::cast(*descriptor.chunk(shared, line, first_row / 8 + index)?);
                halves[8 * index..].iter_mut().zip(chunk).for_each(|(row, element)| row[line] = element);
            } else {
                let chunk: [u16; 8] = bytemuck::cast(*descriptor.chunk(shared, first_row + line, index)?);
                halves[line][8 * index..][..8].copy_from_slice(&chunk);
            }
        }
        Ok(rows)
    }
}

/// tf32 sits at the top of its word.
const TF32_SHIFT: u32 = 13;

/// The bits of a term. Single bits are taken a word at a time.
fn field_bits(element: Element) -> usize {
    if element.bits() == 1 { 32 } else { element.bits() }
}

#[cold]
fn outside(machine: &Machine, factor: &str, address: u64) -> Box<Trap> {
    let bytes = machine.launch.shared_bytes;
    let what = format!(
        "the descriptor of {factor} reaches {address:#x}, outside the block's {bytes} bytes of shared memory"
    );
    Trap::new(FaultKind::IllegalAddress, 0, what)
}

/// The row of B for a stored element of A. `metadata` starts at the first lane that has the row's, with two
/// bits for each kept unit of one byte or two.
fn sparse_pick(metadata: &[u32], half: usize, term: usize, bits: usize) -> u8 {
    let unit_bits = bits.min(16);
    let unit = term * bits / unit_bits;
    // A word covers 16 bytes of one row, or 16 bytes of two rows that are eight apart.
    let (lane, field) =
        if bits == 8 { (unit / 16 * 2 + half, unit % 16) } else { (unit / 8, half * 8 + unit % 8) };
    let index = (metadata[lane] >> (2 * field) & 3) as usize;
    ((unit / 2 * 4 + index) * unit_bits / bits) as u8
}

/// Where a column is in its panel: among the four that one register has.
#[inline(always)]
fn position(column: usize) -> usize {
    column & 8 | (column % 2 * 4) | (column % 8 / 2)
}

/// Reads columns of B that are contiguous in shared memory.
#[inline(always)]
fn read_columns<E: bytemuck::Pod>(
    shared: &[Chunk],
    descriptor: Descriptor,
    columns: std::ops::Range<usize>,
    panel: &mut [Line],
    widen: impl Fn(E) -> u32,
) -> Result<(), u64> {
    for (index, lines) in panel.chunks_exact_mut(size_of::<Chunk>() / size_of::<E>()).enumerate() {
        for column in columns.clone() {
            let (chunk, position) = (descriptor.chunk(shared, column, index)?, position(column));
            for (line, element) in lines.iter_mut().zip(chunk.chunks_exact(size_of::<E>())) {
                line[position] = widen(bytemuck::pod_read_unaligned(element));
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn read_transposed(
    shared: &[Chunk],
    descriptor: Descriptor,
    columns: std::ops::Range<usize>,
    panel: &mut [Line],
) -> Result<(), u64> {
    for (depth, line) in panel.iter_mut().enumerate() {
        for (index, line) in (columns.start / 8..columns.end / 8).zip(line.chunks_exact_mut(8)) {
            let chunk: [u16; 8] = bytemuck::cast(*descriptor.chunk(shared, depth, index)?);
            for (column, element) in chunk.into_iter().enumerate() {
                line[position(column)] = element.into();
            }
        }
    }
    Ok(())
}

/// The first row and position of a lane's accumulator `index` in a panel. Lanes fill eight rows of four.
#[inline(always)]
fn corner(index: usize) -> (usize, usize) {
    (index / 2 % 2 * 8, (index / 4 * 2 + index % 2) * 4)
}

#[inline(always)]
fn gather(machine: &Machine, registers: &[Slot], element: Element, sums: &mut [Line; ROWS]) {
    let mut put = |index: usize, words: [u32; WARP_SIZE]| {
        let (row, position) = corner(index);
        for (line, words) in sums[row..].iter_mut().zip(words.chunks_exact(4)) {
            line[position..][..4].copy_from_slice(words);
        }
    };
    for (index, &register) in registers.iter().enumerate() {
        let words = machine.registers.words(register);
        if element.bits() == 32 {
            put(index, words);
        } else {
            put(2 * index, each_lane(|lane| words[lane] & 0xffff));
            put(2 * index + 1, each_lane(|lane| words[lane] >> 16));
        }
    }
}

#[inline(always)]
fn scatter(machine: &mut Machine, registers: &[Slot], element: Element, sums: &[Line; ROWS]) {
    let take = |index: usize| {
        let ((row, position), mut words) = (corner(index), [0; WARP_SIZE]);
        for (line, words) in sums[row..].iter().zip(words.chunks_exact_mut(4)) {
            words.copy_from_slice(&line[position..][..4]);
        }
        words
    };
    for (index, &register) in registers.iter().enumerate() {
        let words = if element.bits() == 32 {
            take(index)
        } else {
            let (low, high) = (take(2 * index), take(2 * index + 1));
            each_lane(|lane| low[lane] | high[lane] << 16)
        };
        machine.registers.set_words(register, &words);
    }
}

/// The arithmetic for a product's types.
struct Adder<'a> {
    form: WarpgroupProduct,
    left: &'a Left,
    floats: Option<Floats>,
    #[cfg(target_arch = "x86_64")]
    vectors: Option<vector_sum::VectorSum<'a>>,
}

impl<'a> Adder<'a> {
    #[inline(always)]
    fn new(form: WarpgroupProduct, left: &'a Left, uses_avx2: bool) -> Self {
        let floats = match [form.left, form.right, form.sum] {
            [Element::Float(left), Element::Float(right), Element::Float(sum)] => {
                Some(Floats { left, right, sum })
            }
            _ => None,
        };
        Self {
            form,
            left,
            floats,
            // SAFETY: a kernel uses AVX2 only if the processor has that and F16C.
            #[cfg(target_arch = "x86_64")]
            vectors: floats
                .filter(|_| uses_avx2)
                .map(|floats| unsafe { vector_sum::VectorSum::new(floats, left) }),
        }
    }

    #[inline(always)]
    fn add(&mut self, right: &[Line], sums: &mut [Line; ROWS]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = &mut self.vectors {
            // SAFETY: as when it was made.
            return unsafe { vectors.add(right, sums) };
        }
        let (form, left) = (self.form, self.left);
        if let Some(floats) = self.floats {
            floats.add(left, right, sums);
        } else if form.left.bits() == 1 {
            left.add_integers(right, sums, false, |a, b| (a & b).count_ones() as i32);
        } else {
            let sign =
                |element| if matches!(element, Element::Integer { signed: true, .. }) { 0x80 } else { 0 };
            let (signs, value) =
                ([form.left, form.right].map(sign), |bits: u32, sign| (bits as i32 ^ sign) - sign);
            left.add_integers(right, sums, form.saturates, |a, b| value(a, signs[0]) * value(b, signs[1]));
        }
    }
}
