//! Ranges of device addresses that are free to be used again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Free addresses, handed out by best fit. Neighbouring ranges merge.
#[derive(Clone, Debug, Default)]
pub struct Gaps {
    /// Each gap's end, by its start.
    ends: BTreeMap<u64, u64>,
    /// Each gap's size and start.
    sizes: BTreeSet<(u64, u64)>,
}

impl Gaps {
    /// Adds a range that is in no gap yet.
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        if let Some((&before, _)) = self.ends.range(..start).next_back().filter(|&(_, &stop)| stop == start) {
            self.remove(before);
            start = before;
        }
        end = self.remove(end).unwrap_or(end);
        self.ends.insert(start, end);
        self.sizes.insert((end - start, start));
    }

    /// Each gap, in the order of addresses.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    /// Takes `bytes` bytes that start at a multiple of `alignment`.
    pub(super) fn take(&mut self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        // The tightest gap may be aligned well enough, and one with room to spare always is.
        let (gap, start) = [bytes, bytes.checked_add(alignment)?].into_iter().find_map(|least| {
            let &(size, gap) = self.sizes.range((least, 0)..).next()?;
            let start = gap.checked_next_multiple_of(alignment)?;
            (start - gap <= size - bytes).then_some((gap, start))
        })?;
        let end = self.remove(gap)?;
        self.add(gap..start);
        self.add(start + bytes..end);
        Some(start..start + bytes)
    }

    fn remove(&mut self, start: u64) -> Option<u64> {
        self.ends.remove(&start).inspect(|end| _ = self.sizes.remove(&(end - start, start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_gap_is_taken_and_neighbours_merge() {
        let mut gaps = Gaps::default();
        [0..64, 100..116, 200..232].into_iter().for_each(|range| gaps.add(range));
        assert_eq!(
            [gaps.take(20, 1), gaps.take(16, 16), gaps.take(65, 1)],
            [Some(200..220), Some(0..16), None]
        );
        [0..16, 64..100, 200..220].into_iter().for_each(|range| gaps.add(range));
        assert_eq!(gaps.ranges().collect::<Vec<_>>(), [0..116, 200..232]);
    }
}
