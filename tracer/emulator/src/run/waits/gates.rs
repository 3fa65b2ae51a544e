//! Turns a finished log into sync points.
//!
//! Blocks run here one after another, so the order in which they got a lock says nothing about a GPU's. Were it
//! kept, the work between two critical sections would be serial too. So a lock is recorded as one.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use warpreel_formats::trace::{Gate, SyncAction, SyncPoint};

use super::log::{Log, PassKind, WarpName, Word};

/// A semaphore's permit is named by its number above this bit of the address, where no shared memory is.
const PERMIT_SHIFT: u32 = 24;

/// A warp's hold on a lock, from one step to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    by: WarpName,
    first: u64,
    gate: Gate,
    last: u64,
}

/// `name` makes a gate from a count of the gates so far and the word's address.
pub(super) fn resolve(log: &Log, name: impl Fn(u32, u64) -> Gate, mut add: impl FnMut(WarpName, SyncPoint)) {
    let (mut gates, mut holds) = (0, Vec::new());
    for word in log.words.iter().filter(|word| !word.passes.is_empty()) {
        let gate = name(gates, word.address);
        let permit = |number: u32| name(gates + number, word.address + (u64::from(number) << PERMIT_SHIFT));
        if let Some((own, permits)) = permits_of(word, permit) {
            holds.extend(own);
            gates += permits;
            continue;
        } else if let Some(own) = holds_of(word, gate) {
            holds.extend(own);
        } else if word.passes.iter().any(|pass| pass.needed > 0) {
            for pass in word.passes.iter().filter(|pass| pass.needed > 0) {
                add(
                    pass.by,
                    SyncPoint { step: pass.step, action: SyncAction::Wait(gate, pass.needed as u64) },
                );
            }
            for write in word.writes.iter().filter(|write| !write.is_remote) {
                add(write.by, SyncPoint { step: write.step, action: SyncAction::Signal(gate) });
            }
        } else {
            continue;
        }
        gates += 1;
    }
    // Locks of one step are taken in the order of their gates. One that a warp takes while it holds another
    // is left out if locks are nested in no one order, since the warps' paths could then wait for each other.
    holds.sort_unstable();
    let unordered = nested_in_no_order(&holds);
    let mut outer: Option<Hold> = None;
    for hold in holds {
        outer = match outer.filter(|outer| outer.by == hold.by && hold.first <= outer.last) {
            Some(outer) if outer.first < hold.first && unordered.contains(&hold.gate) => continue,
            Some(outer) => Some(Hold { last: outer.last.max(hold.last), ..outer }),
            None => Some(hold),
        };
        add(hold.by, SyncPoint { step: hold.first, action: SyncAction::Lock(hold.gate) });
        add(hold.by, SyncPoint { step: hold.last, action: SyncAction::Unlock(hold.gate) });
    }
}

/// The locks that are nested in a circle, or inside one of those. `holds` is sorted.
fn nested_in_no_order(holds: &[Hold]) -> FxHashSet<Gate> {
    let (mut inner, mut outer_count) =
        (FxHashMap::<Gate, Vec<Gate>>::default(), FxHashMap::<Gate, usize>::default());
    let mut open: Vec<Hold> = Vec::new();
    for &hold in holds {
        while open.pop_if(|outer| outer.by != hold.by || outer.last < hold.first).is_some() {}
        if let Some(outer) = open.last() {
            inner.entry(outer.gate).or_default().push(hold.gate);
            *outer_count.entry(hold.gate).or_default() += 1;
        }
        open.push(hold);
    }
    let mut ordered: Vec<Gate> =
        inner.keys().copied().filter(|gate| !outer_count.contains_key(gate)).collect();
    while let Some(outer) = ordered.pop() {
        for gate in inner.remove(&outer).unwrap_or_default() {
            let count = outer_count.entry(gate).or_default();
            *count -= 1;
            ordered.extend((*count == 0).then_some(gate));
        }
    }
    outer_count.into_iter().filter(|&(_, count)| count > 0).map(|(gate, _)| gate).collect()
}

/// The holds and the number of their gates, if the word is a semaphore: all that got in changed it alike, and
/// undid that with their next write. Each permit is a lock, and the warps are dealt to them in turn.
fn permits_of(word: &Word, gate: impl Fn(u32) -> Gate) -> Option<(Vec<Hold>, u32)> {
    let room = |kind| if let PassKind::Shares(permits) = kind { Some(permits) } else { None };
    let permits = word.passes.iter().filter_map(|pass| room(pass.kind)).max()?;
    let (mut later, mut next_of_warp) = (BTreeMap::new(), vec![None; word.writes.len()]);
    for (place, write) in word.writes.iter().enumerate().rev() {
        next_of_warp[place] = later.insert(write.by, write);
    }
    let (mut holds, mut warps, mut common) = (Vec::new(), BTreeMap::new(), None);
    for pass in word.passes.iter().filter(|pass| matches!(pass.kind, PassKind::Took | PassKind::Shares(_))) {
        let (take, release) = (word.writes.get(pass.seen)?, next_of_warp[pass.seen]?);
        let change = take.after.wrapping_sub(take.before);
        if *common.get_or_insert(change) != change || release.before.wrapping_sub(release.after) != change {
            return None;
        }
        let count = warps.len() as u32;
        let permit = *warps.entry(pass.by).or_insert(count) % permits;
        holds.push(Hold { by: pass.by, first: pass.step, gate: gate(permit), last: release.step });
    }
    Some(if warps.len() > permits as usize { (holds, permits) } else { (Vec::new(), 0) })
}

/// The critical sections, if the word is a lock: each warp that got it was also the next to write it.
fn holds_of(word: &Word, gate: Gate) -> Option<Vec<Hold>> {
    let mut holds = Vec::new();
    let is_spin_lock = word.passes.iter().any(|pass| pass.kind == PassKind::Took);
    for pass in &word.passes {
        let release = match pass.kind {
            PassKind::Took => {
                let free = word.writes.get(pass.seen)?.before;
                word.writes.get(pass.seen + 1).filter(|release| release.after == free)?
            }
            PassKind::Shares(_) => return None,
            // A look at whether a spin lock is free comes before an attempt to take it.
            _ if is_spin_lock => continue,
            PassKind::Ticket if pass.needed == pass.seen || holds.is_empty() => word.writes.get(pass.seen)?,
            _ => return None,
        };
        if release.by != pass.by || release.is_remote {
            return None;
        }
        holds.push(Hold { by: pass.by, first: pass.step, gate, last: release.step });
    }
    Some(holds)
}
