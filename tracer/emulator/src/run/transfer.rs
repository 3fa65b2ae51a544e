//! Loads and stores of a whole warp: the data moves as its [`Plan`] says.

use warpreel_formats::trace::{WARP_SIZE, lanes};
use warpreel_ptx::TypeKind;

use super::address::local_position;
use super::interleave::{gather, scatter};
use super::lanes::{Operation, Vectors};
use super::plan::{Plan, Spread, planner};
use super::registers::{ALL_LANES, ROW_BYTES, Slot, Word, blend, each_lane};
use super::{Access, Machine};
use crate::fault::Executed;

/// A number in memory, and how a row holds it.
trait Element: Copy + Default + 'static {
    type Word: Word;
    fn widen(self) -> Self::Word;
    fn cut(word: Self::Word) -> Self;

    /// # Safety
    ///
    /// `at` must be valid for reads, as must the same lane's next word if this is wider than one.
    #[inline(always)]
    unsafe fn read_local(at: *const u8) -> Self {
        // SAFETY: the caller's promise.
        unsafe { at.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    ///
    /// As for [`Self::read_local`], for writes.
    #[inline(always)]
    unsafe fn write_local(self, at: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { at.cast::<Self>().write_unaligned(self) }
    }
}

macro_rules! narrow_elements {
    ($($element:ty),*) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Element for $element {
            type Word = u32;

            #[inline(always)]
            fn widen(self) -> u32 {
                self as u32
            }

            #[inline(always)]
            fn cut(word: u32) -> Self {
                word as Self
            }
        }
    )*};
}
narrow_elements!(u8, i8, u16, i16, u32);

impl Element for u64 {
    type Word = u64;

    #[inline(always)]
    fn widen(self) -> u64 {
        self
    }

    #[inline(always)]
    fn cut(word: u64) -> Self {
        word
    }

    #[inline(always)]
    unsafe fn read_local(at: *const u8) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            u64::from(u32::read_local(at)) | u64::from(u32::read_local(at.add(ROW_BYTES as usize))) << 32
        }
    }

    #[inline(always)]
    unsafe fn write_local(self, at: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            (self as u32).write_local(at);
            ((self >> 32) as u32).write_local(at.add(ROW_BYTES as usize));
        }
    }
}

/// The operation that loads consecutive elements into `destinations`, which have one type.
pub(crate) fn load(vectors: Vectors, access: Access, destinations: &[Slot]) -> Operation {
    let ty = destinations[0].ty();
    let make = match (ty.bytes(), ty.kind() == TypeKind::Signed) {
        (1, false) => load_of::<u8>,
        (1, true) => load_of::<i8>,
        (2, false) => load_of::<u16>,
        (2, true) => load_of::<i16>,
        (4, _) => load_of::<u32>,
        _ => load_of::<u64>,
    };
    make(vectors, access, destinations.into())
}

/// The operation that stores `sources`, which have one type, as consecutive elements.
pub(crate) fn store(vectors: Vectors, access: Access, sources: &[Slot]) -> Operation {
    let make = match sources[0].ty().bytes() {
        1 => store_of::<u8>,
        2 => store_of::<u16>,
        4 => store_of::<u32>,
        _ => store_of::<u64>,
    };
    make(vectors, access, sources.into())
}

fn load_of<E: Element>(vectors: Vectors, access: Access, destinations: Box<[Slot]>) -> Operation {
    let planner = planner(vectors, &access);
    vectors.compile(
        #[inline(always)]
        move |machine| {
            // SAFETY: the planner is for this access, and it checks every address that is read here. A row is
            // as wide as its elements.
            unsafe {
                let (plan, executed, size) = (planner(machine, &access), machine.executed, size_of::<E>());
                let read = |at: *mut u8| at.cast::<E>().read_unaligned().widen();
                let row = |slot| machine.registers.row(slot).cast::<[E::Word; WARP_SIZE]>();
                match (plan, &destinations[..]) {
                    (Plan::Uniform(place), _) => {
                        for (index, &slot) in destinations.iter().enumerate() {
                            blend(row(slot), executed, &[read(place.add(index * size)); WARP_SIZE]);
                        }
                    }
                    (Plan::Contiguous(first), &[slot]) => {
                        blend(row(slot), executed, &each_lane(|lane| read(first.add(lane * size))))
                    }
                    (Plan::Scattered(first), &[slot]) if executed == ALL_LANES => {
                        let row = row(slot).cast::<E::Word>();
                        for (lane, &offset) in machine.offsets.iter().enumerate() {
                            row.add(lane).write(read(first.offset(offset as isize)));
                        }
                    }
                    (Plan::LocalUniform(offset), &[slot]) => {
                        let words = machine.warp.local.as_ptr().cast::<u8>().add(local_position(offset, 0));
                        blend(
                            row(slot),
                            executed,
                            &each_lane(|lane| E::read_local(words.add(4 * lane)).widen()),
                        );
                    }
                    _ => match plan.spread(machine, &access) {
                        Some(spread) => load_spread::<E>(spread, machine, &destinations),
                        None => return load_by_lane(machine, &access, &destinations),
                    },
                }
            }
            Ok(())
        },
    )
}

fn store_of<E: Element>(vectors: Vectors, access: Access, sources: Box<[Slot]>) -> Operation {
    let planner = planner(vectors, &access);
    vectors.compile(
        #[inline(always)]
        move |machine| {
            // SAFETY: as for loads. No plan is made for a store to the parameters.
            unsafe {
                let (plan, is_whole) = (planner(machine, &access), machine.executed == ALL_LANES);
                if !matches!(plan, Plan::LocalUniform(_) | Plan::LocalScattered(_)) {
                    machine.warp.spin.progress();
                }
                let row = |slot| machine.registers.row(slot).cast::<[E::Word; WARP_SIZE]>().read();
                match (plan, &sources[..]) {
                    (Plan::Contiguous(first), &[slot]) if is_whole => {
                        let words = row(slot);
                        first.cast::<[E; WARP_SIZE]>().write_unaligned(each_lane(|lane| E::cut(words[lane])));
                    }
                    (Plan::Scattered(first), &[slot]) if is_whole => {
                        let row = machine.registers.row(slot).cast::<E::Word>();
                        for (lane, &offset) in machine.offsets.iter().enumerate() {
                            first
                                .offset(offset as isize)
                                .cast::<E>()
                                .write_unaligned(E::cut(row.add(lane).read()));
                        }
                    }
                    (Plan::LocalUniform(offset), &[slot]) if is_whole => {
                        let words = row(slot);
                        let first =
                            machine.warp.local.as_mut_ptr().cast::<u8>().add(local_position(offset, 0));
                        for (lane, word) in words.into_iter().enumerate() {
                            E::cut(word).write_local(first.add(4 * lane));
                        }
                    }
                    _ => match plan.spread(machine, &access) {
                        Some(spread) => store_spread::<E>(spread, machine, &sources),
                        None => return store_by_lane(machine, &access, &sources),
                    },
                }
            }
            Ok(())
        },
    )
}

/// # Safety
///
/// `spread` must be of the current plan, and the slots as wide as the elements.
#[inline(never)]
unsafe fn load_spread<E: Element>(spread: Spread, machine: &Machine, destinations: &[Slot]) {
    let (offsets, local) = (&machine.offsets, machine.warp.local.as_ptr().cast::<u8>());
    if let (Spread::Host(first), 4, ALL_LANES) = (spread, size_of::<E>(), machine.executed) {
        let row = |slot| machine.registers.row(slot);
        // SAFETY: the caller's promise.
        unsafe {
            match *destinations {
                [a, b] => return gather(first, offsets, [row(a), row(b)]),
                [a, b, c, d] => return gather(first, offsets, [row(a), row(b), row(c), row(d)]),
                _ => {}
            }
        }
    }
    for (index, &slot) in destinations.iter().enumerate() {
        let (row, skip) = (machine.registers.row(slot).cast::<E::Word>(), index * size_of::<E>());
        // SAFETY: the caller's promise.
        unsafe {
            match spread {
                Spread::Host(first) => lanes(machine.executed).for_each(|lane| {
                    let at = first.add(skip).offset(offsets[lane % WARP_SIZE] as isize);
                    row.add(lane).write(at.cast::<E>().read_unaligned().widen());
                }),
                Spread::Local(first) => lanes(machine.executed).for_each(|lane| {
                    let offset = (first + skip).wrapping_add_signed(offsets[lane % WARP_SIZE] as isize);
                    row.add(lane).write(E::read_local(local.add(local_position(offset, lane))).widen());
                }),
            }
        }
    }
}

/// The last lane wins where several store to one place.
///
/// # Safety
///
/// As for [`load_spread`].
#[inline(never)]
unsafe fn store_spread<E: Element>(spread: Spread, machine: &mut Machine, sources: &[Slot]) {
    let local = machine.warp.local.as_mut_ptr().cast::<u8>();
    let offsets = &machine.offsets;
    if let (Spread::Host(first), 4, ALL_LANES) = (spread, size_of::<E>(), machine.executed) {
        let row = |slot| machine.registers.row(slot);
        // SAFETY: the caller's promise.
        unsafe {
            match *sources {
                [a, b] => return scatter(first, offsets, [row(a), row(b)]),
                [a, b, c, d] => return scatter(first, offsets, [row(a), row(b), row(c), row(d)]),
                _ => {}
            }
        }
    }
    for (index, &slot) in sources.iter().enumerate() {
        let (row, skip) = (machine.registers.row(slot).cast::<E::Word>(), index * size_of::<E>());
        // SAFETY: the caller's promise.
        unsafe {
            match spread {
                Spread::Host(first) => lanes(machine.executed).for_each(|lane| {
                    let at = first.add(skip).offset(offsets[lane % WARP_SIZE] as isize);
                    at.cast::<E>().write_unaligned(E::cut(row.add(lane).read()));
                }),
                Spread::Local(first) => lanes(machine.executed).for_each(|lane| {
                    let offset = (first + skip).wrapping_add_signed(offsets[lane % WARP_SIZE] as isize);
                    E::cut(row.add(lane).read()).write_local(local.add(local_position(offset, lane)));
                }),
            }
        }
    }
}

/// The most that a lane transfers at once.
type LaneBytes = [u8; 32];

#[inline(never)]
fn load_by_lane(machine: &mut Machine, access: &Access, destinations: &[Slot]) -> Executed {
    machine.pc = access.pc;
    let (addresses, size) = (machine.addresses(access.pointer), destinations[0].ty().bytes() as usize);
    let mut loaded = [LaneBytes::default(); WARP_SIZE];
    for lane in machine.lanes() {
        machine.read(access.space, lane, addresses[lane], &mut loaded[lane][..access.bytes as usize])?;
    }
    machine.record_access(access.space, &addresses);
    for (index, &destination) in destinations.iter().enumerate() {
        let element = |bytes: LaneBytes| {
            bytes[index * size..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        machine.set(destination, &loaded.map(element));
    }
    Ok(())
}

#[inline(never)]
fn store_by_lane(machine: &mut Machine, access: &Access, sources: &[Slot]) -> Executed {
    machine.pc = access.pc;
    let (addresses, size) = (machine.addresses(access.pointer), sources[0].ty().bytes() as usize);
    let mut stored = [LaneBytes::default(); WARP_SIZE];
    for (index, &source) in sources.iter().enumerate() {
        for (bytes, value) in stored.iter_mut().zip(machine.get(source)) {
            bytes[index * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    for lane in machine.lanes() {
        machine.write(access.space, lane, addresses[lane], &stored[lane][..access.bytes as usize])?;
    }
    machine.record_access(access.space, &addresses);
    Ok(())
}
