//! Loads, stores, fences and prefetches.

use std::sync::atomic::{self, Ordering};

use warpreel_formats::trace::{MemoryScope, Space};

use super::Emitter;
use crate::ir::Memory;
use crate::run::registers::Slot;
use crate::run::transfer;

pub(super) fn emit(e: &mut Emitter, memory: Memory) {
    match memory {
        Memory::Load(load) => {
            let (access, destinations) = (e.access(0, load.space, load.bytes()), rows(e.results()));
            e.push(transfer::load(e.vectors(), access, &destinations));
            if load.is_strong() && load.space != Some(Space::Local) {
                e.polls(destinations.into_iter().chain(access.pointer.base).collect());
            }
        }
        Memory::Store(store) => {
            let (access, sources) = (e.access(0, store.space, store.bytes()), rows(e.sources(1..)));
            e.push(transfer::store(e.vectors(), access, &sources));
        }
        Memory::Atomic { access, operation, .. } => super::atomic::emit(e, access, operation),
        Memory::Fence(order) => {
            // A block runs on one host thread, and so do blocks that synchronise with each other.
            let order = if order.scope == MemoryScope::System { Ordering::SeqCst } else { Ordering::AcqRel };
            e.warp(move |_| {
                atomic::fence(order);
                Ok(())
            });
            e.polls(Vec::new());
        }
        Memory::ProxyFence => {}
        Memory::Prefetch { space, .. } => {
            let address = e.source(0);
            e.warp(move |machine| {
                machine.record_prefetch(space, &machine.get(address));
                Ok(())
            });
        }
    }
}

/// The rows that the elements go to or come from, with a 128-bit one split in two.
pub(super) fn rows(elements: Vec<Slot>) -> Vec<Slot> {
    elements.into_iter().flat_map(Slot::parts).collect()
}
