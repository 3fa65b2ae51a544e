//! Which of a warp's registers have a write pending.
//!
//! A register takes a byte. The first 256 lie in the warp itself, and nearly every instruction
//! names a few of those, so a check is four loads and no branch.

const NEAR: usize = 256;

/// A register's number in a [`Scoreboard`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RegisterIndex(pub u32);

impl RegisterIndex {
    /// Pads a short list of hazards.
    const NEVER_WRITTEN: Self = Self(0);
    /// Stands for the result of an instruction that has none.
    const NEVER_READ: Self = Self(1);
    /// The first real register.
    pub const FIRST: u32 = 2;
}

/// Nothing if there are more than `N` registers, or one is beyond the first 256.
fn near<const N: usize>(registers: &[RegisterIndex], padding: RegisterIndex) -> Option<[u8; N]> {
    let fit = registers.len() <= N && registers.iter().all(|register| (register.0 as usize) < NEAR);
    fit.then(|| std::array::from_fn(|position| registers.get(position).unwrap_or(&padding).0 as u8))
}

/// An instruction's registers.
#[derive(Clone, Debug)]
pub(crate) struct RegisterLists {
    /// Those that must have no write pending when it issues.
    pub hazards: Box<[RegisterIndex]>,
    pub results: Box<[RegisterIndex]>,
}

/// The same in a few bytes, as far as they fit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedRegisters {
    hazards: Option<[u8; 4]>,
    result: Option<[u8; 1]>,
}

impl RegisterLists {
    pub fn packed(&self) -> PackedRegisters {
        PackedRegisters {
            hazards: near(&self.hazards, RegisterIndex::NEVER_WRITTEN),
            result: near(&self.results, RegisterIndex::NEVER_READ),
        }
    }
}

/// What is going to write a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Producer {
    /// An arithmetic unit, shared memory or the constant cache.
    Short = 1,
    /// Global, local or texture memory.
    Long = 2,
}

/// The kinds of producer that an instruction waits for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Awaited(u8);

impl Awaited {
    #[inline(always)]
    pub fn any(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub fn memory(self) -> bool {
        self.0 & Producer::Long as u8 != 0
    }
}

/// One warp's scoreboard: for each register, 0 or its [`Producer`]. The methods ask for an
/// instruction's `lists` only if its packed registers do not do.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Scoreboard {
    near: [u8; NEAR],
    far: Vec<u8>,
}

impl Default for Scoreboard {
    fn default() -> Self {
        Self { near: [0; NEAR], far: Vec::new() }
    }
}

impl Scoreboard {
    pub fn reset(&mut self, register_count: usize) {
        self.near = [0; NEAR];
        self.far.clear();
        self.far.resize(register_count.saturating_sub(NEAR), 0);
    }

    #[inline(always)]
    pub fn check<'a>(
        &mut self,
        packed: &PackedRegisters,
        lists: impl FnOnce() -> &'a RegisterLists,
    ) -> Awaited {
        let Some([a, b, c, d]) = &packed.hazards else { return self.check_list(&lists().hazards) };
        let producer = |register: &u8| self.near[usize::from(*register)];
        Awaited(producer(a) | producer(b) | producer(c) | producer(d))
    }

    #[inline(always)]
    pub fn reserve<'a>(
        &mut self,
        packed: &PackedRegisters,
        producer: Producer,
        lists: impl FnOnce() -> &'a RegisterLists,
    ) {
        match packed.result {
            Some([register]) => self.near[usize::from(register)] |= producer as u8,
            None => self.set_list(&lists().results, producer as u8),
        }
    }

    #[inline(always)]
    pub fn release<'a>(&mut self, packed: &PackedRegisters, lists: impl FnOnce() -> &'a RegisterLists) {
        match packed.result {
            Some([register]) => self.near[usize::from(register)] = 0,
            None => self.set_list(&lists().results, 0),
        }
    }

    #[inline]
    fn state_of(&mut self, register: RegisterIndex) -> &mut u8 {
        let index = register.0 as usize;
        if index < NEAR { &mut self.near[index] } else { &mut self.far[index - NEAR] }
    }

    #[inline(never)]
    fn check_list(&mut self, hazards: &[RegisterIndex]) -> Awaited {
        Awaited(hazards.iter().fold(0, |producers, &register| producers | *self.state_of(register)))
    }

    #[inline(never)]
    fn set_list(&mut self, registers: &[RegisterIndex], state: u8) {
        registers.iter().for_each(|&register| *self.state_of(register) = state);
    }

    /// Whether any register has a write pending.
    pub fn has_pending_write(&self) -> bool {
        self.near[RegisterIndex::FIRST as usize..].iter().chain(&self.far).any(|&state| state != 0)
    }
}
