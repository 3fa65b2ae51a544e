//! What the program asks about the device. The trace keeps the sizes that it knew before a launch.

use std::collections::BTreeSet;

use warpreel_formats::trace::Event;

use super::Context;
use super::timeline::Timeline;
use crate::device::attributes::{self, Size};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Questions {
    known: BTreeSet<Size>,
    /// Those that can have sized no launch yet.
    unused: Vec<Size>,
}

impl Questions {
    pub(super) fn note(&mut self, sizes: impl IntoIterator<Item = Size>) {
        self.unused.extend(sizes.into_iter().filter(|&size| self.known.insert(size)));
    }

    /// Tells the trace what the program has learnt, since it is about to launch.
    pub(super) fn record(&mut self, timeline: &Timeline) {
        for (key, value) in self.unused.drain(..) {
            timeline.note(Event::PropertyQuery { key: key.into(), value: value.into() });
        }
    }
}

/// A device attribute, by CUDA's number.
pub(crate) fn attribute(context: &Context, id: u32) -> Result<u32> {
    context.state().questions.note(attributes::size_behind(id));
    attributes::value(id).ok_or(Error::InvalidValue)
}
