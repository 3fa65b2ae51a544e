//! Instructions that exchange values between the lanes of a warp.
//!
//! The `.sync` forms run once the lanes of their member masks have arrived. The old forms have no mask, and
//! see whichever lanes are executing.

use warpreel_formats::trace::LaneMask;
use warpreel_ptx::Type;

use super::operands::destination_and_flag;
use super::{Decoded, Decoder};
use crate::ir::{Collective, Fold, Opcode, Shuffle, Vote};

/// Takes `.sync` and the member mask, which follows `count` other operands.
fn members(d: &mut Decoder, count: usize) -> Decoded {
    if !d.flag("sync") {
        return d.expect_operands(count).map(|()| d.literal(Type::B32, LaneMask::MAX.into()));
    }
    d.expect_operands(count + 1)?;
    d.synchronize(count)?;
    d.source(count, Type::B32)
}

/// `shfl`
pub(super) fn shuffle(d: &mut Decoder) -> Decoded<Opcode> {
    members(d, 4)?;
    let modes =
        [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
    let mode = d.choose(&modes).ok_or("it needs .up, .down, .bfly or .idx")?;
    let ty = d.type_among(&[Type::B32])?;
    destination_and_flag(d, ty)?;
    (1..=3).try_for_each(|index| d.source(index, ty))?;
    Ok(Opcode::Collective(Collective::Shuffle(mode)))
}

/// `vote`
pub(super) fn vote(d: &mut Decoder) -> Decoded<Opcode> {
    members(d, 2)?;
    let tallies = [("all", Vote::All), ("any", Vote::Any), ("uni", Vote::Uniform), ("ballot", Vote::Ballot)];
    let tally = d.choose(&tallies).ok_or("it needs .all, .any, .uni or .ballot")?;
    let ty = d.type_among(&[Type::Pred, Type::B32])?;
    d.destination(0, ty)?;
    d.source(1, Type::Pred)?;
    Ok(Opcode::Collective(Collective::Vote(tally)))
}

/// `match`
pub(super) fn match_values(d: &mut Decoder) -> Decoded<Opcode> {
    members(d, 2)?;
    let unanimous = d.choose(&[("any", false), ("all", true)]).ok_or("it needs .any or .all")?;
    let ty = d.type_among(&[Type::B32, Type::B64])?;
    destination_and_flag(d, Type::B32)?;
    d.source(1, ty)?;
    Ok(Opcode::Collective(Collective::Match { unanimous }))
}

/// `redux`
pub(super) fn reduce(d: &mut Decoder) -> Decoded<Opcode> {
    members(d, 2)?;
    let fold = d.choose(&Fold::NAMES).ok_or("it needs an operation")?;
    let ty = d.type_among(&[Type::U32, Type::S32, Type::B32])?;
    d.destination(0, ty)?;
    d.source(1, ty)?;
    Ok(Opcode::Collective(Collective::Reduce(fold)))
}

/// `activemask`
pub(super) fn active_mask(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::B32])?;
    d.signature(ty, &[])?;
    Ok(Opcode::Collective(Collective::ActiveMask))
}

/// `elect`
pub(super) fn elect(d: &mut Decoder) -> Decoded<Opcode> {
    members(d, 1)?;
    if !destination_and_flag(d, Type::B32)? {
        return Err("it needs a predicate result, as in `d|p`".into());
    }
    Ok(Opcode::Collective(Collective::Elect))
}
