//! Block dispatchers: which SM takes a grid's next block.

mod fill_first;
mod groups;
pub(crate) mod keys;
mod least_loaded;
pub(crate) mod occupancy;
mod round_robin;

use warpreel_formats::config::Config;

pub(crate) use self::groups::SmGroups;
use crate::{Cycle, Family, Registry};

/// An SM that has room for a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacancy {
    /// The SM.
    pub sm: u32,
    /// The blocks that it has.
    pub resident: u32,
}

/// Places blocks, which go out in order of their numbers. An SM takes at most one in a cycle.
/// Of a cluster it places the first block, and the others go to the emptiest SMs of the same group.
pub trait BlockDispatcher: Send {
    /// The position in `vacancies`, which is not empty and is in order of SM, of the one that takes
    /// the next block. `None` ends the dispatch for this cycle; it is asked again in the next.
    fn choose(&mut self, now: Cycle, vacancies: &[Vacancy]) -> Option<usize>;
}

impl Family for dyn BlockDispatcher {
    const NAME: &'static str = "block dispatcher";
    type Build = fn(&Config) -> Box<dyn BlockDispatcher>;
}

pub(crate) fn register(registry: &mut Registry) {
    for plugin in [round_robin::PLUGIN, least_loaded::PLUGIN, fill_first::PLUGIN] {
        registry.add(plugin);
    }
}
