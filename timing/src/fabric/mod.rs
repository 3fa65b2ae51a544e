//! The two crossbars between SMs and L2 slices, and the link to the host.

pub(crate) mod counters;
pub(crate) mod crossbar;
pub(crate) mod host_link;
pub(crate) mod host_memory;
pub(crate) mod keys;
