//! Consecutive lines go to consecutive sets.

use super::SetIndex;
use crate::Plugin;
use crate::parts::cache::Geometry;

pub(super) const PLUGIN: Plugin<dyn SetIndex> =
    Plugin::<dyn SetIndex>::new("linear", "The line's number modulo the sets.", |_, geometry| {
        Box::new(Linear(geometry))
    });

struct Linear(Geometry);

impl SetIndex for Linear {
    fn set(&self, address: u64) -> usize {
        self.0.wrap(self.0.line_number(address))
    }
}
