//! The regions that the program has open: NVTX ranges, and the profiler's.
//!
//! They live outside the context, since a range may open before the first CUDA call. Each launch takes
//! a snapshot, so a range with no launch in it never reaches the trace.

use std::sync::{Arc, LazyLock, Mutex};

use crate::process::lock;

/// Characters of a name that are kept.
const MAX_NAME: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct Region {
    pub id: u64,
    /// The profiler's has none.
    pub name: Option<Arc<str>>,
}

/// The open regions, the oldest first.
pub(super) type Snapshot = Arc<Vec<Region>>;

#[derive(Default)]
struct Regions {
    open: Snapshot,
    last_id: u64,
}

static REGIONS: LazyLock<Mutex<Regions>> = LazyLock::new(Mutex::default);

impl Regions {
    fn start(&mut self, name: Option<Arc<str>>) -> u64 {
        self.last_id += 1;
        Arc::make_mut(&mut self.open).push(Region { id: self.last_id, name });
        self.last_id
    }
}

/// Opens a range, and returns what [`end`] calls it.
pub(crate) fn start(name: &str) -> u64 {
    lock(&REGIONS).start(Some(String::from_iter(name.chars().take(MAX_NAME)).into()))
}

pub(crate) fn end(id: u64) {
    Arc::make_mut(&mut lock(&REGIONS).open).retain(|region| region.id != id || region.name.is_none());
}

pub(crate) fn set_profiling(is_on: bool) {
    let mut regions = lock(&REGIONS);
    if !is_on {
        Arc::make_mut(&mut regions.open).retain(|region| region.name.is_some());
    } else if regions.open.iter().all(|region| region.name.is_some()) {
        regions.start(None);
    }
}

pub(super) fn snapshot() -> Snapshot {
    lock(&REGIONS).open.clone()
}
