//! Values as numbered fields, in the wire format of Protocol Buffers. A reader skips a field that it does
//! not know, and gives one that is missing its default, so a struct can grow.
//!
//! The macros here put the library's own types on the wire. Generated ones would need a second copy of each.

use crate::trace::codec::bytes::{Input, put_unsigned};
use crate::trace::error::Malformed;

const NUMBER: u64 = 0;
const BYTES: u64 = 2;

pub const UNKNOWN_CHOICE: Malformed = Malformed("a choice that this version does not have");
const WRONG_TYPE: Malformed = Malformed("a field of the wrong type");

/// A field's content.
#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    pub fn number<T: TryFrom<u64>>(self) -> Result<T, Malformed> {
        let Self::Number(number) = self else { return Err(WRONG_TYPE) };
        number.try_into().map_err(|_| Malformed("a number out of range"))
    }

    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_TYPE) }
    }
}

/// What a field can hold.
pub trait Field: PartialEq + Sized {
    /// The value of a field that is left out.
    fn absent() -> Self;
    fn put(&self, tag: u64, out: &mut Vec<u8>);
    /// Takes one occurrence of the field.
    fn merge(&mut self, wire: Wire) -> Result<(), Malformed>;

    fn put_unless_absent(&self, tag: u64, out: &mut Vec<u8>) {
        if *self != Self::absent() {
            self.put(tag, out);
        }
    }

    fn from_wire(wire: Wire) -> Result<Self, Malformed> {
        let mut value = Self::absent();
        value.merge(wire)?;
        Ok(value)
    }
}

/// A value that is made of fields.
pub trait Message: PartialEq + Sized {
    fn empty() -> Self;
    fn put_fields(&self, out: &mut Vec<u8>);
    fn from_fields(bytes: &[u8]) -> Result<Self, Malformed>;
}

pub fn put_number(tag: u64, number: u64, out: &mut Vec<u8>) {
    put_unsigned(out, tag << 3 | NUMBER);
    put_unsigned(out, number);
}

/// Puts a field of the bytes that `content` appends.
pub fn put_bytes(tag: u64, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    put_unsigned(out, tag << 3 | BYTES);
    let start = out.len();
    out.push(0);
    content(out);
    match out.len() - start - 1 {
        length @ ..0x80 => out[start] = length as u8,
        length => {
            let mut prefix = Vec::new();
            put_unsigned(&mut prefix, length as u64);
            out.splice(start..=start, prefix);
        }
    }
}

/// Takes the first field, and gives its tag and content.
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<Option<(u64, Wire<'a>)>, Malformed> {
    let mut input = Input::new(*bytes);
    if input.is_empty() {
        return Ok(None);
    }
    let (key, number) = (input.unsigned()?, input.unsigned()?);
    *bytes = &bytes[input.position..];
    let wire = match key & 7 {
        NUMBER => Wire::Number(number),
        BYTES => Wire::Bytes(bytes.split_off(..number as usize).ok_or(Malformed("data that ends early"))?),
        _ => return Err(WRONG_TYPE),
    };
    Ok(Some((key >> 3, wire)))
}

impl<T: Message> Field for T {
    fn absent() -> Self {
        Self::empty()
    }

    fn put(&self, tag: u64, out: &mut Vec<u8>) {
        put_bytes(tag, out, |out| self.put_fields(out));
    }

    fn merge(&mut self, wire: Wire) -> Result<(), Malformed> {
        *self = Self::from_fields(wire.bytes()?)?;
        Ok(())
    }
}

impl<T: Field> Field for Option<T> {
    fn absent() -> Self {
        None
    }

    fn put(&self, tag: u64, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.put(tag, out));
    }

    fn merge(&mut self, wire: Wire) -> Result<(), Malformed> {
        *self = Some(T::from_wire(wire)?);
        Ok(())
    }
}

impl<T: Field> Field for Vec<T> {
    fn absent() -> Self {
        Vec::new()
    }

    fn put(&self, tag: u64, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.put(tag, out));
    }

    fn merge(&mut self, wire: Wire) -> Result<(), Malformed> {
        self.push(T::from_wire(wire)?);
        Ok(())
    }
}

impl Field for String {
    fn absent() -> Self {
        Self::new()
    }

    fn put(&self, tag: u64, out: &mut Vec<u8>) {
        put_bytes(tag, out, |out| out.extend_from_slice(self.as_bytes()));
    }

    fn merge(&mut self, wire: Wire) -> Result<(), Malformed> {
        *self = str::from_utf8(wire.bytes()?).map_err(|_| Malformed("text that is not UTF-8"))?.into();
        Ok(())
    }
}

/// A type that is stored as a number: its value when absent, and the conversions to and from a `u64`.
macro_rules! number {
    ($name:ty, $absent:expr, $to:expr, $from:expr) => {
        impl Field for $name {
            fn absent() -> Self {
                $absent
            }

            fn put(&self, tag: u64, out: &mut Vec<u8>) {
                let to: fn(Self) -> u64 = $to;
                put_number(tag, to(*self), out);
            }

            fn merge(&mut self, wire: Wire) -> Result<(), Malformed> {
                let from: fn(Wire) -> Result<Self, Malformed> = $from;
                *self = from(wire)?;
                Ok(())
            }
        }
    };
}
pub(super) use number;

number!(u8, 0, u64::from, |wire| wire.number());
number!(u16, 0, u64::from, |wire| wire.number());
number!(u32, 0, u64::from, |wire| wire.number());
number!(u64, 0, |value| value, |wire| wire.number());
number!(bool, false, u64::from, |wire| wire.number().map(|number: u64| number != 0));
number!(i32, 0, |value| u64::from((value << 1 ^ value >> 31) as u32), |wire| {
    wire.number().map(|number: u32| (number >> 1) as i32 ^ -((number & 1) as i32))
});

/// An enum with no fields, as a number. The first variant is the one that can be left out.
macro_rules! numbered {
    ($name:ident { 0 $first:ident $(, $number:literal $variant:ident)* }) => {
        number!(
            $name,
            $name::$first,
            |value| match value { $name::$first => 0, $($name::$variant => $number),* },
            |wire| match wire.number::<u64>()? {
                0 => Ok($name::$first),
                $($number => Ok($name::$variant),)*
                _ => Err(UNKNOWN_CHOICE),
            }
        );
    };
}
pub(super) use numbered;

/// A struct, with a tag for each field. Fields after a semicolon are stored elsewhere.
macro_rules! message {
    ($name:ident { $($tag:literal $field:ident),* $(; $other:ident)? }) => {
        impl Message for $name {
            fn empty() -> Self {
                Self { $($field: Field::absent(),)* $($other: Default::default())? }
            }

            fn put_fields(&self, out: &mut Vec<u8>) {
                $(self.$field.put_unless_absent($tag, out);)*
            }

            #[deny(unreachable_patterns)]
            fn from_fields(mut bytes: &[u8]) -> Result<Self, Malformed> {
                let mut value = Self::empty();
                while let Some((tag, wire)) = next_field(&mut bytes)? {
                    match tag {
                        $($tag => value.$field.merge(wire)?,)*
                        _ => {}
                    }
                }
                Ok(value)
            }
        }
    };
}
pub(super) use message;

/// An enum, as one field: its tag names the variant, and its content is the variant's own fields. Each of
/// those is given as its tag, its member and a name to bind it to. `$empty` is the value of no field.
macro_rules! choice {
    ($name:ident = $empty:expr; $($number:literal $variant:ident { $($tag:literal $member:tt $bound:ident),* })*) => {
        impl Message for $name {
            fn empty() -> Self {
                $empty
            }

            #[allow(unused_variables, reason = "a variant may have no fields")]
            fn put_fields(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant { $($member: $bound),* } => put_bytes($number, out, |out| {
                        $($bound.put_unless_absent($tag, out);)*
                    }),)*
                }
            }

            #[deny(unreachable_patterns)]
            #[allow(unused_variables, reason = "a variant may have no fields")]
            fn from_fields(mut bytes: &[u8]) -> Result<Self, Malformed> {
                let Some((number, wire)) = next_field(&mut bytes)? else { return Ok(Self::empty()) };
                let mut bytes = wire.bytes()?;
                match number {
                    $($number => {
                        $(let mut $bound = Field::absent();)*
                        while let Some((tag, wire)) = next_field(&mut bytes)? {
                            $(if tag == $tag {
                                Field::merge(&mut $bound, wire)?;
                            })*
                        }
                        Ok(Self::$variant { $($member: $bound),* })
                    })*
                    _ => Err(UNKNOWN_CHOICE),
                }
            }
        }
    };
}
pub(super) use choice;
