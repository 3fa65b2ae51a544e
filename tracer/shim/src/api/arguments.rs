//! A kernel's arguments, in each way that a program can hand them over.

use super::abi::In;
use crate::context::{Context, Function, modules};
use crate::device;
use crate::error::{Error, Result, valid};
use crate::host::Pointer;

/// The markers in the `extra` array of a launch.
const EXTRA_END: u64 = 0;
const EXTRA_BUFFER: u64 = 1;
const EXTRA_BUFFER_SIZE: u64 = 2;

/// Gathers a kernel's arguments from an array of pointers to them, or from the buffer named in `extra`.
pub(crate) fn gather(function: Function, pointers: In<Pointer>, extra: In<Pointer>) -> Result<Vec<u8>> {
    let parameters = modules::parameters(Context::live()?, function)?;
    let bytes = parameters.iter().map(|parameter| parameter.end as usize).max().unwrap_or(0);
    valid(bytes <= device::MAX_PARAMETER_BYTES && (pointers.is_null() || extra.is_null()))?;
    if !extra.is_null() {
        return read_extra(extra, bytes as u64);
    }
    let mut arguments = vec![0; bytes];
    for (index, parameter) in parameters.iter().enumerate() {
        let (target, pointer) =
            (&mut arguments[parameter.start as usize..parameter.end as usize], pointers.at(index)?);
        valid(!pointer.is_null())?;
        pointer.with_bytes(target.len() as u64, |value| target.copy_from_slice(value));
    }
    Ok(arguments)
}

fn read_extra(extra: In<Pointer>, needed_bytes: u64) -> Result<Vec<u8>> {
    let (mut buffer, mut bytes) = (Pointer::default(), 0);
    for index in (0..).step_by(2) {
        match extra.at(index)?.address() {
            EXTRA_END => break,
            EXTRA_BUFFER => buffer = extra.at(index + 1)?,
            EXTRA_BUFFER_SIZE => {
                bytes = Some(extra.at(index + 1)?)
                    .filter(|size| !size.is_null())
                    .map_or(0, |size| u64::from_le_bytes(size.array()))
            }
            _ => return Err(Error::InvalidValue),
        }
    }
    valid(needed_bytes == 0 || !buffer.is_null() && bytes >= needed_bytes)?;
    Ok(buffer.with_bytes(needed_bytes, <[u8]>::to_vec))
}

/// Copies one argument to its offset among a kernel's arguments.
pub(crate) fn place(arguments: &mut Vec<u8>, offset: u64, value: &[u8]) -> Result {
    let end = (offset as usize).saturating_add(value.len());
    valid(end <= device::MAX_PARAMETER_BYTES)?;
    arguments.resize(arguments.len().max(end), 0);
    arguments[offset as usize..end].copy_from_slice(value);
    Ok(())
}
