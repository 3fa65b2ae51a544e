//! The layout of a warp's registers, which all functions of a kernel share.

use warpreel_ptx::Type;

use super::registers::{Bank, ROW_BYTES, Slot, Width};
use crate::ir::Register;

#[derive(Clone)]
pub(crate) struct RegisterFile {
    /// Where the positions of each width start.
    starts: [u32; 4],
    rows: usize,
}

impl RegisterFile {
    /// Positions that are set aside: the carry flag, and the frame and stack pointers.
    const RESERVED: [u32; 4] = [1, 2, 0, 0];
    /// The most that one warp's registers may take.
    const MAX_BYTES: u64 = 8 << 20;

    /// A file with so many positions of each width, unless that is too large.
    pub fn holding(counts: [u32; 4]) -> Option<Self> {
        let (mut starts, mut end) = ([0; 4], 0);
        for (index, width) in Width::ALL.into_iter().enumerate() {
            starts[index] = end as u32;
            end += u64::from(counts[index] + Self::RESERVED[index]) * u64::from(width.bytes());
            end = Some(end.next_multiple_of(ROW_BYTES.into())).filter(|&end| end <= Self::MAX_BYTES)?;
        }
        Some(Self { starts, rows: (end / u64::from(ROW_BYTES)) as usize })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn carry(&self) -> Slot {
        self.slot(Type::Pred, 0)
    }

    /// Where the running function's frame starts in local memory.
    pub fn frame_pointer(&self) -> Slot {
        self.slot(Type::U32, 0)
    }

    /// Where it ends.
    pub fn stack_pointer(&self) -> Slot {
        self.slot(Type::U32, 1)
    }

    /// Any register, given where the declared ones are.
    pub fn find(&self, register: Register, declared: impl FnOnce(usize) -> Slot) -> Slot {
        match register {
            Register::Ptx(id) => declared(id.index()),
            Register::Carry => self.carry(),
            Register::FramePointer => self.frame_pointer(),
            Register::StackPointer => self.stack_pointer(),
        }
    }

    /// A declared register, by its position among those of its width.
    pub fn declared(&self, ty: Type, position: u32) -> Slot {
        self.slot(ty, Self::RESERVED[Width::of(ty) as usize] + position)
    }

    fn slot(&self, ty: Type, position: u32) -> Slot {
        let width = Width::of(ty);
        Slot::new(Bank::Warp, self.starts[width as usize] + position * width.bytes(), ty)
    }
}
