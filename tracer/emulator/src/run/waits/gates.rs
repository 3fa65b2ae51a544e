//! Turns a finished log into sync points.
//!
//! Blocks run here one after another, so the order in which they got a lock says nothing about a GPU's. Were it
//! kept, the work between two critical sections would be serial too. So a lock is recorded as one.

use warpreel_formats::trace::{Gate, SyncAction, SyncPoint};

use super::log::{Log, PassKind, WarpName, Word};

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
        if let Some(own) = holds_of(word, gate) {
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
    // is left out: the lanes that hold them could let go in an order that the warp's one path cannot.
    holds.sort_unstable();
    let mut outer: Option<Hold> = None;
    for hold in holds {
        outer = match outer.filter(|outer| outer.by == hold.by && hold.first <= outer.last) {
            Some(outer) if outer.first < hold.first => continue,
            Some(outer) => Some(Hold { last: outer.last.max(hold.last), ..outer }),
            None => Some(hold),
        };
        add(hold.by, SyncPoint { step: hold.first, action: SyncAction::Lock(hold.gate) });
        add(hold.by, SyncPoint { step: hold.last, action: SyncAction::Unlock(hold.gate) });
    }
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
