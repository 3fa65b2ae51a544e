//! The fundamental types and state spaces.

use std::fmt;

macro_rules! types {
    ($($variant:ident $name:literal $bits:literal $kind:ident,)*) => {
        /// A fundamental type, as in `.u32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Type {
            $(#[doc = concat!("`.", $name, "`")] $variant,)*
        }

        impl Type {
            /// The type that a modifier names, given without its dot.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name, without its dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The width. A predicate has one bit.
            #[inline]
            pub fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }

            /// How the bits are read.
            #[inline]
            pub fn kind(self) -> TypeKind {
                match self {
                    $(Self::$variant => TypeKind::$kind,)*
                }
            }
        }
    };
}

types! {
    Pred "pred" 1 Predicate,
    B8 "b8" 8 Bits,
    B16 "b16" 16 Bits,
    B32 "b32" 32 Bits,
    B64 "b64" 64 Bits,
    B128 "b128" 128 Bits,
    U8 "u8" 8 Unsigned,
    U16 "u16" 16 Unsigned,
    U32 "u32" 32 Unsigned,
    U64 "u64" 64 Unsigned,
    S8 "s8" 8 Signed,
    S16 "s16" 16 Signed,
    S32 "s32" 32 Signed,
    S64 "s64" 64 Signed,
    F16 "f16" 16 Float,
    F16x2 "f16x2" 32 Float,
    Bf16 "bf16" 16 Float,
    Bf16x2 "bf16x2" 32 Float,
    F32 "f32" 32 Float,
    F64 "f64" 64 Float,
    TexRef "texref" 64 Opaque,
    SamplerRef "samplerref" 64 Opaque,
    SurfRef "surfref" 64 Opaque,
}

impl Type {
    /// The size in memory.
    #[inline]
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether it is an integer or plain bits, of up to 64.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), TypeKind::Bits | TypeKind::Signed | TypeKind::Unsigned) && self.bits() <= 64
    }

    /// Whether it is a two's complement integer.
    #[inline]
    pub fn is_signed(self) -> bool {
        self.kind() == TypeKind::Signed
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.name())
    }
}

/// How the bits of a [`Type`] are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// True or false.
    Predicate,
    /// Untyped bits.
    Bits,
    /// An unsigned integer.
    Unsigned,
    /// A two's complement integer.
    Signed,
    /// A float, or a packed pair of them.
    Float,
    /// A reference to a texture, sampler or surface.
    Opaque,
}

/// The memory that a variable lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StateSpace {
    /// `.global`, and the old `.tex`.
    Global,
    /// `.const`
    Const,
    /// `.shared`
    Shared,
    /// `.local`
    Local,
    /// `.param`
    Param,
}
