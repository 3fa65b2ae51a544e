//! A cheap description of what blocks did, from which a sampler can choose without decoding them.

/// Totals over a run of consecutive blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The blocks in the run.
    pub blocks: u64,
    /// Steps of all their warps.
    pub warp_instructions: u64,
    /// Executed lanes of those steps.
    pub thread_instructions: u64,
    /// The steps of the block that has the most.
    pub longest_block: u64,
    /// Steps that may access global or local memory.
    pub device_accesses: u64,
    /// Steps that access shared memory by name.
    pub shared_accesses: u64,
    /// Steps of division, special functions, double precision and matrices.
    pub long_operations: u64,
    /// Bytes of their coded paths and addresses, which grow with divergence and irregular access.
    pub column_bytes: u64,
}

impl std::ops::AddAssign for Signature {
    fn add_assign(&mut self, other: Self) {
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.warp_instructions = self.warp_instructions.saturating_add(other.warp_instructions);
        self.thread_instructions = self.thread_instructions.saturating_add(other.thread_instructions);
        self.longest_block = self.longest_block.max(other.longest_block);
        self.device_accesses = self.device_accesses.saturating_add(other.device_accesses);
        self.shared_accesses = self.shared_accesses.saturating_add(other.shared_accesses);
        self.long_operations = self.long_operations.saturating_add(other.long_operations);
        self.column_bytes = self.column_bytes.saturating_add(other.column_bytes);
    }
}

impl std::iter::Sum for Signature {
    fn sum<I: Iterator<Item = Self>>(runs: I) -> Self {
        let mut total = Self::default();
        runs.for_each(|run| total += run);
        total
    }
}
