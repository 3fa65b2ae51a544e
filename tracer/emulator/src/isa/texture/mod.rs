//! The instructions on textures and surfaces. [`crate::texture`] has their descriptors and their filters.

mod fetch;
mod query;
mod surface;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Emitter;
use crate::fault::{Executed, FaultKind, Trap};
use crate::ir::Texture;
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, texture: Texture) {
    match texture {
        Texture::Fetch(fetch) => fetch::emit(e, fetch),
        Texture::Surface(surface) => surface::emit(e, surface),
        Texture::Query { of_surface, axis } => query::emit(e, of_surface, axis.into()),
    }
}

/// `[handle, {layer, x, y, z}]`
struct Place {
    handle: Slot,
    layer: Slot,
    coordinates: [Slot; 3],
}

impl Place {
    /// The first sources of an instruction, which are so many.
    const SOURCES: usize = 5;

    fn of(e: &mut Emitter) -> Self {
        Self { handle: e.source(0), layer: e.source(1), coordinates: e.sources_from(2) }
    }
}

/// What a handle stands for.
fn look_up<T>(table: &FxHashMap<u64, Arc<T>>, handle: u64, lane: usize) -> Executed<&Arc<T>> {
    table.get(&handle).ok_or_else(|| {
        let what =
            format!("texture or surface {handle:#x} does not exist, or is a reference that is not bound");
        Trap::new(FaultKind::IllegalAddress, lane, what)
    })
}
