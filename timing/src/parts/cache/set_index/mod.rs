//! Set index policies: which set an address belongs to.

mod fermi_hash;
mod linear;
mod polynomial;
mod xor;

use warpreel_formats::config::Config;

use super::Geometry;
use crate::{Family, Registry};

/// Maps addresses to the sets of one cache.
pub trait SetIndex: Send {
    /// The set of the line that holds `address`. It must be below the number of sets. An L2 slice
    /// gives the address without the part that chose the slice.
    fn set(&self, address: u64) -> usize;
}

impl Family for dyn SetIndex {
    const NAME: &'static str = "set index";
    type Build = fn(&Config, Geometry) -> Box<dyn SetIndex>;
}

pub(crate) fn register(registry: &mut Registry) {
    for plugin in [linear::PLUGIN, fermi_hash::PLUGIN, xor::PLUGIN, polynomial::PLUGIN] {
        registry.add(plugin);
    }
}
