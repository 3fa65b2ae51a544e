//! Instructions that exchange values between the lanes of a warp.

use warpreel_formats::trace::{LaneMask, lanes};

use super::Emitter;
use crate::ir::{Collective, Fold, Shuffle, Vote};
use crate::numeric::integer::value_of;
use crate::run::Machine;
use crate::run::registers::{Slot, Values, each_lane, lanes_where};

pub(super) fn emit(e: &mut Emitter, collective: Collective) {
    match collective {
        Collective::Shuffle(mode) => shuffle(e, mode),
        Collective::Vote(tally) => vote(e, tally),
        Collective::Match { unanimous } => match_values(e, unanimous),
        Collective::Reduce(fold) => reduce(e, fold),
        Collective::ActiveMask => active_mask(e),
        Collective::Elect => elect(e),
    }
}

/// For each executing lane, `function` of the executing lanes in its mask. Each group is computed once.
#[inline(always)]
fn per_group(machine: &Machine, members: Slot, function: impl Fn(LaneMask) -> u64) -> Values {
    let masks = machine.get(members);
    let mut results = Values::default();
    let mut left = machine.executed;
    while left != 0 {
        let mask = masks[left.trailing_zeros() as usize];
        let (alike, result) =
            (lanes_where(|lane| masks[lane] == mask), function(mask as LaneMask & machine.executed));
        results = each_lane(|lane| if masks[lane] == mask { result } else { results[lane] });
        left &= !alike;
    }
    results
}

/// The ISA leaves open what a lane that is not executing gives; here it is zero.
fn shuffle(e: &mut Emitter, mode: Shuffle) {
    let (result, flag, [value, distance, control]) = (e.result(0), e.optional_result(1), e.sources_from(1));
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let (values, distances, controls) =
                (machine.get(value), machine.get(distance), machine.get(control));
            let sources = each_lane(
                #[inline(always)]
                |lane| mode.source(lane as i32, distances[lane] as i32, controls[lane] as i32),
            );
            let offered = each_lane(
                #[inline(always)]
                |lane| values[lane] as u32 & (machine.executed >> lane & 1).wrapping_neg(),
            );
            let chosen = each_lane(
                #[inline(always)]
                |lane| if sources[lane] < 0 { lane as i32 } else { sources[lane] },
            );
            machine.set(
                result,
                &each_lane(
                    #[inline(always)]
                    |lane| offered[chosen[lane] as usize & 31].into(),
                ),
            );
            if let Some(flag) = flag {
                machine.registers.set_predicate(
                    flag,
                    machine.executed,
                    lanes_where(|lane| sources[lane] >= 0),
                );
            }
            Ok(())
        },
    );
}

fn vote(e: &mut Emitter, tally: Vote) {
    let tally: fn(LaneMask, LaneMask) -> u64 = match tally {
        Vote::All => |ayes, voters| (ayes == voters).into(),
        Vote::Any => |ayes, _| (ayes != 0).into(),
        Vote::Uniform => |ayes, voters| (ayes == 0 || ayes == voters).into(),
        Vote::Ballot => |ayes, _| ayes.into(),
    };
    let (result, [members, votes]) = e.signature();
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let ayes = machine.registers.predicate(votes);
            machine.set(result, &per_group(machine, members, |voters| tally(ayes & voters, voters)));
            Ok(())
        },
    );
}

fn match_values(e: &mut Emitter, unanimous: bool) {
    let ((result, [members, value]), flag) = (e.signature(), e.optional_result(1));
    e.warp(move |machine| {
        let (values, groups) = (machine.get(value), per_group(machine, members, u64::from));
        let matches = each_lane(|lane| {
            let equal = u64::from(lanes_where(|other| values[other] == values[lane])) & groups[lane];
            if unanimous && equal != groups[lane] { 0 } else { equal }
        });
        machine.set(result, &matches);
        if let Some(flag) = flag {
            machine.set(flag, &each_lane(|lane| (matches[lane] != 0).into()));
        }
        Ok(())
    });
}

fn reduce(e: &mut Emitter, fold: Fold) {
    let (result, [members, value]) = e.signature();
    e.warp(move |machine| {
        let values = machine.get(value);
        let terms = |group| lanes(group).map(|lane| value_of(values[lane], value.ty()));
        let folded = |group| terms(group).reduce(|a, b| fold.apply(a, b)).unwrap_or(0) as u64;
        machine.set(result, &per_group(machine, members, folded));
        Ok(())
    });
}

fn active_mask(e: &mut Emitter) {
    let result = e.result(0);
    e.warp(move |machine| {
        machine.set(result, &each_lane(|_| machine.executed.into()));
        Ok(())
    });
}

/// The lowest member leads.
fn elect(e: &mut Emitter) {
    let ((result, [members]), flag) = (e.signature(), e.result(1));
    e.warp(move |machine| {
        let leaders = per_group(machine, members, |group| group.trailing_zeros().into());
        machine.set(result, &leaders);
        machine.set(flag, &each_lane(|lane| (leaders[lane] == lane as u64).into()));
        Ok(())
    });
}
