//! Replacement policies: which line of a full set is evicted.

mod fifo;
mod lru;
mod srrip;

use warpreel_formats::config::Config;

use super::{Geometry, Line};
use crate::{Family, Registry};

/// Chooses victims for one cache. A line's `place` is its set times the ways, plus its way.
pub trait Replacement: Send {
    /// A new line was put in this place.
    fn insert(&mut self, place: usize);

    /// The line in this place was accessed again.
    fn touch(&mut self, place: usize);

    /// The way to evict from a set with no empty way, whose first place is `first`. It must be a line
    /// that [`Line::is_replaceable`]; `None` if there is none.
    fn victim(&mut self, first: usize, set: &[Line]) -> Option<usize>;
}

impl Family for dyn Replacement {
    const NAME: &'static str = "replacement policy";
    type Build = fn(&Config, Geometry) -> Box<dyn Replacement>;
}

pub(crate) fn register(registry: &mut Registry) {
    for plugin in [lru::PLUGIN, fifo::PLUGIN, srrip::PLUGIN] {
        registry.add(plugin);
    }
}
