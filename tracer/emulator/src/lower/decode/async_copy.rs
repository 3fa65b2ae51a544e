//! `cp.async`

use warpreel_formats::trace::{CacheOperator, Space};
use warpreel_ptx::{Operand, Type};

use super::access::cache_hints;
use super::{Decoded, Decoder, mbarrier};
use crate::ir::{AsyncCopy, Opcode};

pub(super) fn decode(d: &mut Decoder) -> Decoded<Opcode> {
    d.one_of(&["async"]).ok_or("it needs .async")?;
    let copy = match d.one_of(&["commit_group", "wait_group", "wait_all", "mbarrier"]) {
        Some("commit_group") => AsyncCopy::Commit,
        Some("wait_all") => AsyncCopy::Wait(0),
        Some("wait_group") => AsyncCopy::Wait(d.constant(0)? as u32),
        Some(_) => return mbarrier::arrive_after_copies(d),
        None => copy(d)?,
    };
    Ok(Opcode::AsyncCopy(copy))
}

/// `cp.async.{ca,cg}.shared.global [to], [from], size{, bytes to read | ignore}`
fn copy(d: &mut Decoder) -> Decoded<AsyncCopy> {
    let cache = d.choose(&[("ca", CacheOperator::All), ("cg", CacheOperator::Global)]);
    let cache = cache.ok_or("it needs .ca or .cg")?;
    let (to, from, bytes) = (d.space(), d.space(), d.constant(2)?);
    if (to, from) != (Some(Space::Shared), Some(Space::Global)) || ![4, 8, 16].contains(&bytes) {
        return Err("it copies 4, 8 or 16 bytes from global to shared memory".into());
    }
    d.address(0, to)?;
    d.address(1, from)?;
    let hints = cache_hints(d);
    match d.operands().get(3).filter(|_| d.operands().len() > 3 + hints) {
        None => d.literal(Type::U32, bytes as u64),
        Some(operand @ Operand::Immediate(_)) => d.read(operand, Type::U32)?,
        Some(operand) => d.read(operand, Type::Pred).or_else(|_| d.read(operand, Type::U32))?,
    }
    Ok(AsyncCopy::Copy { bytes: bytes as u8, cache })
}
