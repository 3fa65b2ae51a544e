//! The banks of the register file that an instruction reads and writes.

use super::WarpSlot;

/// A set of register banks. The pattern repeats through the word, so that one rotation moves it
/// from a register's number to that number plus the warp slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BankSet(pub u64);

impl BankSet {
    /// The banks of the registers with these numbers in warp slot 0. `banks` is a power of two.
    pub fn of(numbers: impl IntoIterator<Item = u32>, banks: u32) -> Self {
        let bank_zero: u64 = (0..64).step_by(banks as usize).map(|bit| 1 << bit).sum();
        Self(numbers.into_iter().fold(0, |set, number| set | bank_zero.rotate_left(number % banks)))
    }

    #[inline]
    pub fn for_warp(self, warp: WarpSlot) -> Self {
        Self(self.0.rotate_left(warp.0.into()))
    }
}

/// How many reads an instruction still needs from each bank, as the bit planes of counts up to 7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reads([u64; 3]);

impl Reads {
    pub fn of(numbers: &[u32], banks: u32) -> Self {
        let mut planes = [0; 3];
        for &number in numbers {
            let mut carry = BankSet::of([number], banks).0 & !(planes[0] & planes[1] & planes[2]);
            for plane in &mut planes {
                (*plane, carry) = (*plane ^ carry, *plane & carry);
            }
        }
        Self(planes)
    }

    #[inline]
    pub fn for_warp(self, warp: WarpSlot) -> Self {
        let [ones, twos, fours] = self.0;
        let moved = |plane| BankSet(plane).for_warp(warp).0;
        Self([moved(ones), moved(twos), moved(fours)])
    }

    #[inline]
    pub fn banks(&self) -> BankSet {
        BankSet(self.0[0] | self.0[1] | self.0[2])
    }

    pub fn has_repeats(&self) -> bool {
        self.0[1] | self.0[2] != 0
    }

    /// Makes one read of each bank that is not `taken`, and takes them all. Says whether that was the last.
    #[inline]
    pub fn serve(&mut self, taken: &mut BankSet) -> bool {
        let wanted = self.banks().0;
        let mut borrow = wanted & !taken.0;
        taken.0 |= wanted;
        for plane in &mut self.0 {
            *plane ^= borrow;
            borrow &= *plane;
        }
        self.banks().0 == 0
    }
}
