//! The two crossbars between SMs and L2 slices.

pub(crate) mod counters;
pub(crate) mod crossbar;
pub(crate) mod keys;
