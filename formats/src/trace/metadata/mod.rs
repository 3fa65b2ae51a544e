//! The bytes of everything but the warps' streams. Each value is decoded under its own size limit.

mod schema;
mod tagged;
pub(super) mod version_1;

pub(super) use self::tagged::Message;
use super::codec::bytes::{Input, put_unsigned};
use super::error::{Malformed, require};
use super::{Event, Instruction, Kernel, Launch, LaunchSummary, Origin, Signature, TraceError, limits};

/// A batch of events is written once it has this many bytes.
pub(super) const BATCH_BYTES: usize = 64 << 10;

/// The record that ends a launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Ending {
    pub summary: LaunchSummary,
    pub signatures: Vec<Signature>,
}

/// A value that every version of the format stores.
pub(super) trait Stored: Message {
    fn take_version_1(bytes: &mut &[u8]) -> Result<Self, Malformed>;
}

macro_rules! stored {
    ($($name:ident),*) => {$(
        impl Stored for $name {
            fn take_version_1(bytes: &mut &[u8]) -> Result<Self, Malformed> {
                version_1::take::<version_1::$name>(bytes).map(Self::from)
            }
        }
    )*};
}
stored!(Origin, Kernel, Instruction, Event, Launch, Ending);

/// Appends a value after its length.
pub(super) fn put(out: &mut Vec<u8>, value: &impl Message) -> Result<(), TraceError> {
    let mut fields = Vec::with_capacity(128);
    value.put_fields(&mut fields);
    let (bytes, limit) = (fields.len(), limits::VALUE_BYTES);
    require!(bytes <= limit, "a name, text or argument list takes {bytes} bytes, and the limit is {limit}");
    put_unsigned(out, bytes as u64);
    out.extend(fields);
    Ok(())
}

pub(super) fn encode(value: &impl Message) -> Result<Vec<u8>, TraceError> {
    let mut out = Vec::new();
    put(&mut out, value)?;
    Ok(out)
}

pub(super) fn take<T: Stored>(version: u32, bytes: &mut &[u8]) -> Result<T, Malformed> {
    if version == 1 {
        return T::take_version_1(bytes);
    }
    let mut input = Input::new(*bytes);
    let length = input.length(limits::VALUE_BYTES)?;
    let value = T::from_fields(input.take(length)?)?;
    *bytes = &bytes[input.position..];
    Ok(value)
}

pub(super) fn decode<T: Stored>(version: u32, mut bytes: &[u8]) -> Result<T, Malformed> {
    let value = take(version, &mut bytes)?;
    if bytes.is_empty() { Ok(value) } else { Err(Malformed("bytes after the value")) }
}

/// Instructions follow the rest one by one, each with its address relative to the one before.
pub(super) fn encode_kernel(kernel: &Kernel) -> Result<Vec<u8>, TraceError> {
    let mut out = encode(kernel)?;
    let (mut address, mut ptx_line) = (0, 0);
    for instruction in &kernel.instructions {
        let mut relative = instruction.clone();
        relative.address = instruction.address.wrapping_sub(address);
        relative.ptx_line = instruction.ptx_line.wrapping_sub(ptx_line);
        put(&mut out, &relative)?;
        (address, ptx_line) = (instruction.address, instruction.ptx_line);
    }
    Ok(out)
}

pub(super) fn decode_kernel(
    version: u32,
    mut bytes: &[u8],
    most_instructions: usize,
) -> Result<Kernel, Malformed> {
    let mut kernel: Kernel = take(version, &mut bytes)?;
    let (mut address, mut ptx_line) = (0u64, 0u32);
    while !bytes.is_empty() {
        if kernel.instructions.len() >= most_instructions {
            return Err(Malformed("more instructions than a trace can hold"));
        }
        let instruction: Instruction = take(version, &mut bytes)?;
        address = address.wrapping_add(instruction.address);
        ptx_line = ptx_line.wrapping_add(instruction.ptx_line);
        kernel.instructions.push(Instruction { address, ptx_line, ..instruction });
    }
    kernel.instructions.shrink_to_fit();
    Ok(kernel)
}
