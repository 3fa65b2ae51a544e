//! `cp.async` and `cp.async.bulk`

use warpreel_formats::trace::{CacheOperator, Space};
use warpreel_ptx::{Operand, Type};

use super::access::{cache_hint, cache_hints};
use super::{Decoded, Decoder, mbarrier};
use crate::ir::{AsyncCopy, Opcode};

pub(super) fn decode(d: &mut Decoder) -> Decoded<Opcode> {
    if !d.flag("async") || d.flag("tensor") || d.flag("reduce") {
        return Err("tensor copies and bulk reductions are not supported".into());
    }
    let is_bulk = d.flag("bulk");
    let copy = match d.one_of(&["commit_group", "wait_group", "wait_all", "mbarrier", "prefetch"]) {
        Some("commit_group") => AsyncCopy::Commit,
        Some("wait_all") => AsyncCopy::Wait(0),
        Some("wait_group") => {
            d.flag("read");
            AsyncCopy::Wait(d.constant(0)? as u32)
        }
        Some("mbarrier") => return mbarrier::arrive_after_copies(d),
        Some(_) => return cache_hint(d),
        None if is_bulk => bulk_copy(d)?,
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

/// `cp.async.bulk.to.from.completion [to], [from], size{, [mbarrier]}`
fn bulk_copy(d: &mut Decoder) -> Decoded<AsyncCopy> {
    let (spaces, has_barrier) = (d.space().zip(d.space()), d.flag("mbarrier::complete_tx::bytes"));
    let Some((to, from)) = spaces.filter(|_| has_barrier != d.flag("bulk_group")) else {
        return Err("it needs two state spaces and a way to complete".into());
    };
    let hints = cache_hints(d);
    d.expect_operands(3 + usize::from(has_barrier) + hints)?;
    d.address(0, Some(to))?;
    d.address(1, Some(from))?;
    d.source(2, Type::U32)?;
    if has_barrier {
        d.address(3, Some(Space::Shared))?;
    }
    Ok(AsyncCopy::Bulk { to, from })
}
