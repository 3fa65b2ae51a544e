//! Warp-wide matrix instructions. Each lane holds a fragment of every matrix.

use warpreel_formats::trace::{Space, WARP_SIZE};
use warpreel_ptx::Type;

use crate::numeric::format::{Format, Rounding};

#[derive(Clone, Debug)]
pub(crate) enum Matrix {
    /// `d = a, b, c, metadata?`, each matrix as the registers of its fragment.
    Multiply(Box<Product>),
    /// `fragment? = address, stride, fragment?`. It is `transposed` if lines are not contiguous in memory.
    Transfer { fragment: Fragment, space: Option<Space>, stores: bool, transposed: bool },
    /// `tiles? = address, tiles?`: 8 by 8 tiles of 16-bit elements, of which each lane names a row.
    Tiles { space: Option<Space>, stores: bool, transposed: bool },
    /// Transposes one such tile.
    Transpose,
}

/// `d = a * b + c`
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    /// With the columns that `a` stores, which are half of them if it is sparse.
    pub shape: Shape,
    /// `d`, `a`, `b` and `c`.
    pub fragments: [Fragment; 4],
    pub saturates: bool,
    /// Whether single bits are combined by exclusive or, and not multiplied.
    pub exclusive: bool,
    /// For doubles.
    pub rounding: Rounding,
    /// If `a` keeps two elements of every four: the first lane, among each four, whose metadata says which.
    pub sparse: Option<usize>,
}

impl Product {
    /// Whether each eight lanes make a product of their own, as in `m8n8k4` on halves.
    pub fn in_quads(&self) -> bool {
        self.fragments[0].quads.is_some()
    }

    pub fn multiply_adds(&self) -> u32 {
        let Shape { m, n, k } = self.shape;
        (m * n * k) as u32 * if self.in_quads() { 4 } else { 1 }
    }
}

/// The product of an `m` by `k` and a `k` by `n` matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Float(Format),
    Double,
    Integer { bits: u32, signed: bool },
}

impl Element {
    /// The bits that it takes in a register or in memory.
    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.width.next_power_of_two() as usize,
            Self::Double => 64,
            Self::Integer { bits, .. } => bits as usize,
        }
    }

    pub fn register(self) -> Type {
        if self == Self::Double { Type::B64 } else { Type::B32 }
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }
}

/// A matrix's place in `a * b + c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Left,
    /// Kept transposed, so that its lines run along `k` too.
    Right,
    Sum,
}

/// How a matrix is spread over the registers of a warp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    pub role: Role,
    pub shape: Shape,
    pub element: Element,
    pub registers: usize,
    /// For a product in quads, whether the matrix is row-major.
    pub quads: Option<bool>,
}

impl Fragment {
    /// The count and the length of the matrix's lines.
    pub fn lines(&self) -> (usize, usize) {
        let Shape { m, n, k } = self.shape;
        match self.role {
            Role::Left => (m, k),
            Role::Right => (n, k),
            Role::Sum => (m, n),
        }
    }

    /// The elements that are each lane's share of the matrix.
    pub fn share(&self) -> usize {
        self.lines().0 * self.lines().1 / WARP_SIZE
    }

    /// The neighbouring elements of a line that one lane has.
    pub fn run(&self) -> usize {
        if self.role == Role::Sum { 2 } else { self.element.per_register() }
    }

    /// Whether its registers are as many as its shape and type need.
    pub fn fits(&self) -> bool {
        let held = self.registers * self.element.per_register();
        if self.quads.is_some() {
            return held == self.lines().1;
        }
        // `wmma` has eight registers for a factor of halves, and fills them with copies.
        let copies =
            self.role != Role::Sum && self.element == Element::Float(Format::F16) && self.registers == 8;
        self.lines().1 >= 4 * self.run() && (held == self.share() || (copies && held > self.share()))
    }
}
