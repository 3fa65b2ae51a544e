//! `mbarrier`

use warpreel_ptx::Type;

use super::access::order;
use super::{Decoded, Decoder};
use crate::ir::{Mbarrier, MbarrierAction as Action, Opcode, Order};

pub(super) fn decode(d: &mut Decoder) -> Decoded<Opcode> {
    let actions =
        ["init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait"];
    let name = d.one_of(&actions);
    order(d, Order::default());
    d.flag("b64");
    let (action, result, ty) = match name {
        Some("init") => (Action::Init, None, Type::U32),
        Some("expect_tx") => (Action::ExpectBytes, None, Type::U32),
        Some("complete_tx") => (Action::CompleteBytes, None, Type::U32),
        Some("inval") => {
            d.space();
            return Ok(Opcode::Nothing);
        }
        Some(name @ ("arrive" | "arrive_drop")) => {
            d.flag("noComplete");
            let action = Action::Arrive { drops: name == "arrive_drop", expects: d.flag("expect_tx") };
            (action, Some(Type::B64), Type::U32)
        }
        Some(_) => {
            let by_parity = d.flag("parity");
            (Action::Test { by_parity }, Some(Type::Pred), if by_parity { Type::U32 } else { Type::B64 })
        }
        None if d.flag("pending_count") => {
            return d.signature(Type::U32, &[Type::B64]).and(Ok(Opcode::Mbarrier(Mbarrier::PendingCount)));
        }
        None => return Err("an action is missing".into()),
    };
    let (space, address) = (d.space(), usize::from(result.is_some()));
    result.into_iter().try_for_each(|ty| d.destination(0, ty))?;
    d.address(address, space)?;
    match action {
        Action::Arrive { .. } if d.operands().len() == 2 => d.literal(ty, 1),
        _ => d.source(address + 1, ty)?,
    }
    Ok(Opcode::Mbarrier(Mbarrier::Act { action, space }))
}

/// `cp.async.mbarrier.arrive{.noinc} [a]`
pub(super) fn arrive_after_copies(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("arrive");
    d.flag("b64");
    let (space, counts) = (d.space(), d.flag("noinc"));
    d.address(0, space)?;
    d.literal(Type::U32, counts.into());
    Ok(Opcode::Mbarrier(Mbarrier::Act { action: Action::ArriveAfterCopies, space }))
}
