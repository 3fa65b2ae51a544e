//! The opaque values by which a program names the context's objects.
//!
//! A handle is a number that is never used again, so a stale one is an error and not a crash.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};

/// Handles look like pointers, but lie where Linux maps nothing by itself.
static NEXT: AtomicU64 = AtomicU64::new(0x4000_0000_0000);

/// A kind of handle.
pub(crate) trait Handle: Copy + Ord {
    /// The status for a handle that names nothing.
    const UNKNOWN: Error;

    fn from_bits(bits: u64) -> Self;

    /// A handle that no object has had.
    fn fresh() -> Self {
        Self::from_bits(NEXT.fetch_add(16, Ordering::Relaxed))
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident or $unknown:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub(crate) struct $name(pub u64);

        impl Handle for $name {
            const UNKNOWN: Error = Error::$unknown;

            fn from_bits(bits: u64) -> Self {
                Self(bits)
            }
        }
    )*};
}

handles! {
    /// A stream. 0 is the call's default stream, 1 the legacy stream and 2 the calling thread's own.
    Stream or InvalidResourceHandle;
    Event or InvalidResourceHandle;
    /// A loaded and linked image.
    Module or InvalidResourceHandle;
    /// A kernel of a module.
    Function or InvalidDeviceFunction;
    Array or InvalidResourceHandle;
    Mipmap or InvalidResourceHandle;
    /// A memory pool.
    Pool or InvalidValue;
    /// Memory that can be mapped into reserved addresses.
    Physical or InvalidValue;
    Graph or InvalidValue;
    /// A node of a graph.
    Node or InvalidValue;
    /// An instantiated graph.
    Executable or InvalidValue;
    /// A resource of the program's whose life is tied to graphs.
    UserObject or InvalidValue;
    /// The value that steers a conditional node.
    Condition or InvalidValue;
    /// A texture object or a surface object.
    View or InvalidValue;
}

/// The objects of one kind, in the order that they were made.
#[derive(Clone, Debug)]
pub(super) struct Table<H, T>(pub BTreeMap<H, T>);

impl<H, T> Default for Table<H, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<H: Handle, T> Table<H, T> {
    pub(super) fn add(&mut self, object: T) -> H {
        let handle = H::fresh();
        self.0.insert(handle, object);
        handle
    }

    pub(super) fn get(&self, handle: H) -> Result<&T> {
        self.0.get(&handle).ok_or(H::UNKNOWN)
    }

    pub(super) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or(H::UNKNOWN)
    }

    pub(super) fn remove(&mut self, handle: H) -> Result<T> {
        self.0.remove(&handle).ok_or(H::UNKNOWN)
    }
}
