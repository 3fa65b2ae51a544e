//! The history of the words of one memory that threads may wait on.

use rustc_hash::FxHashMap;

/// The writes that a log takes before it forgets words on which nobody has waited.
const ALLOWANCE: usize = 1 << 20;
/// A word that is written this often and never read by a poll is data, such as a bin of a histogram.
const BUSY_WRITES: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WarpName {
    pub block: u64,
    pub warp: u8,
}

/// A step that wrote a word, in any number of lanes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub by: WarpName,
    pub step: u64,
    pub before: u32,
    pub after: u32,
    /// Whether it came from another block of the cluster, and so is a signal in the trace already.
    pub is_remote: bool,
}

/// A poll that passed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub by: WarpName,
    pub step: u64,
    /// The writes before it.
    pub seen: usize,
    /// The fewest of those that would have let it pass.
    pub needed: usize,
    pub kind: PassKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PassKind {
    Read,
    /// It changed the word, as the one that takes a spin lock does.
    Took,
    /// It changed the word and left room for others, as at a semaphore. The count includes its own permit.
    Shares(u32),
    /// It saw its ticket come up.
    Ticket,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub address: u64,
    pub writes: Vec<Write>,
    pub passes: Vec<Pass>,
    pub is_polled: bool,
    /// Whether an atomic counts arrivals in it.
    pub is_counter: bool,
    /// The log's count of writes after its latest.
    written_at: usize,
}

#[derive(Clone, Default)]
pub(super) struct Log {
    /// In order of first use, which numbers the gates.
    pub words: Vec<Word>,
    places: FxHashMap<u64, usize>,
    /// The lowest and the highest address that was polled.
    polled: Option<(u64, u64)>,
    writes: usize,
    /// That count, and the writes that were kept, when it last forgot words.
    forgot_at: usize,
    kept: usize,
}

impl Log {
    pub fn word(&mut self, address: u64) -> &mut Word {
        let place = *self.places.entry(address).or_insert(self.words.len());
        if place == self.words.len() {
            self.words.push(Word { address, ..Word::default() });
        }
        &mut self.words[place]
    }

    pub fn poll(&mut self, address: u64) -> &mut Word {
        let (low, high) = self.polled.unwrap_or((address, address));
        self.polled = Some((low.min(address), high.max(address)));
        let word = self.word(address);
        word.is_polled = true;
        word
    }

    /// Whether a range overlaps the span of the polled words.
    pub fn may_be_polled(&self, first: u64, last: u64) -> bool {
        self.polled.is_some_and(|(low, high)| first <= high + 3 && last >= low)
    }

    pub fn is_polled(&self, address: u64) -> bool {
        self.places.get(&address).is_some_and(|&place| self.words[place].is_polled)
    }

    pub fn write(&mut self, address: u64, write: Write) {
        if self.writes - self.forgot_at >= ALLOWANCE.max(self.kept) {
            self.forget();
        }
        self.writes += 1;
        let writes = self.writes;
        let word = self.word(address);
        word.writes.push(write);
        word.written_at = writes;
    }

    #[cold]
    fn forget(&mut self) {
        let recent = self.writes - ALLOWANCE / 2;
        self.words.retain(|word| {
            word.is_polled
                || (word.written_at > recent && (word.is_counter || word.writes.len() < BUSY_WRITES))
        });
        self.places = self.words.iter().enumerate().map(|(place, word)| (word.address, place)).collect();
        (self.forgot_at, self.kept) = (self.writes, self.words.iter().map(|word| word.writes.len()).sum());
    }
}
