//! The pointers that entry points get.

/// A pointer that only a C caller can make. The library's contract obliges the caller to pass null or what the
/// parameter asks for, which is why the methods are safe. Each gives `None` for null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Pointer(*mut u8);

impl Pointer {
    pub(crate) fn address(self) -> u64 {
        self.0 as u64
    }

    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The pointer so many bytes further on.
    pub(crate) fn plus(self, bytes: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(bytes)) }
    }

    /// A little-endian number of at most 8 bytes on the host.
    pub(crate) fn read(self, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        // SAFETY: the caller of the entry point vouches for the value, and the slice has room for it.
        (!self.is_null()).then(|| unsafe { self.0.copy_to(word[..bytes].as_mut_ptr(), bytes) })?;
        Some(u64::from_le_bytes(word))
    }

    pub(crate) fn write(self, bytes: &[u8]) -> Option<()> {
        // SAFETY: the caller of the entry point vouches for the room.
        (!self.is_null()).then(|| unsafe { self.0.copy_from(bytes.as_ptr(), bytes.len()) })
    }

    /// Stores the low `bytes` of a number.
    pub(crate) fn write_number(self, number: u64, bytes: usize) -> Option<()> {
        self.write(&number.to_le_bytes()[..bytes])
    }
}
