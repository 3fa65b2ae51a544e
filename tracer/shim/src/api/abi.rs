//! The C boundary: how an entry point is declared, and typed views of the pointers that it gets.
//!
//! Only a C caller can make one of these views. CUDA's contract obliges it to pass null or a valid
//! pointer, which is why their methods are safe.

use std::ffi::{CStr, c_char};

use crate::error::{Error, Result};

/// Exports C functions. Each body is a closure that `via`, a function, runs and turns into a status.
/// A second name after `|` is the variant in which stream 0 is the calling thread's own.
///
/// ```text
/// entry_points! { via call;
///     fn cudaStreamQuery | cudaStreamQuery_ptsz(stream: Stream) { streams::query(Context::live()?, stream) }
/// }
/// ```
macro_rules! entry_points {
    (via $call:path; $($(#[$meta:meta])* fn $name:ident $(| $per_thread:ident)? ($($parameters:tt)*) $body:block)*) => {
        $($crate::api::abi::entry_points!(@function $call, $(#[$meta])* $name [$($per_thread)?] ($($parameters)*) $body);)*
    };
    (@function $call:path, $(#[$meta:meta])* $name:ident [] ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$meta])*
        #[unsafe(no_mangle)]
        #[allow(private_interfaces, reason = "only C sees the parameters")]
        pub(crate) extern "C" fn $name($($parameter: $type),*) -> u32 {
            $call(&mut || $body)
        }
    };
    (@function $call:path, $(#[$meta:meta])* $name:ident [$per_thread:ident] ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        $crate::api::abi::entry_points!(@function $call, $(#[$meta])* $name [] ($($parameter: $type),*) $body);

        #[unsafe(no_mangle)]
        #[allow(private_interfaces, reason = "only C sees the parameters")]
        pub(crate) extern "C" fn $per_thread($($parameter: $type),*) -> u32 {
            $crate::context::with_per_thread_default(&mut || $name($($parameter),*))
        }
    };
}
pub(crate) use entry_points;

/// Exports more names for functions of the same signature, as `new = existing;`. A name after `|` is for
/// the per-thread default stream, and stands for the existing name with `_ptsz`.
macro_rules! aliases {
    ($($name:ident $(| $per_thread:ident)? = $existing:ident;)*) => {$(
        $crate::api::abi::aliases!(@jump $name, $existing, "");
        $($crate::api::abi::aliases!(@jump $per_thread, $existing, "_ptsz");)?
    )*};
    (@jump $name:ident, $existing:ident, $suffix:literal) => {
        // SAFETY: a jump leaves the arguments and the return address as the caller set them.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            std::arch::naked_asm!(concat!("jmp ", stringify!($existing), $suffix, "@PLT"))
        }
    };
}
pub(crate) use aliases;

/// The body of an entry point. It is not generic, so that hundreds of them compile quickly.
pub(crate) type Body<'a> = &'a mut dyn FnMut() -> Result;

/// A pointer to a value or an array that the caller provides.
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

/// A pointer to a value or an array that the caller wants filled.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// A C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl<T> Clone for In<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for In<T> {}

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Out<T> {}

impl<T: Copy> In<T> {
    pub(crate) const NULL: Self = Self(std::ptr::null());

    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, for a struct whose type a tag or a version decides.
    pub(crate) fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    /// The value, or `None` for a null pointer.
    pub(crate) fn optional(self) -> Option<T> {
        self.at(0).ok()
    }

    /// The value. A null pointer is an invalid value.
    pub(crate) fn get(self) -> Result<T> {
        self.at(0)
    }

    /// One element of the array.
    pub(crate) fn at(self, index: usize) -> Result<T> {
        if self.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller of the entry point vouches for the array and its length.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// The first `count` elements. The pointer may be null if there are none.
    pub(crate) fn to_vec(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.at(index)).collect()
    }
}

impl<T: Copy> Out<T> {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());

    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Fails if the pointer is null, for calls that must not act before they know.
    pub(crate) fn required(self) -> Result<Self> {
        if self.is_null() { Err(Error::InvalidValue) } else { Ok(self) }
    }

    /// The same pointer, for a value whose type another argument decides.
    pub(crate) fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// The pointer to one element of the array.
    pub(crate) fn offset(self, index: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    /// What is there now, for a parameter that goes both ways.
    pub(crate) fn get(self) -> Result<T> {
        In(self.0.cast_const()).get()
    }

    /// Stores the value. A null pointer is an invalid value.
    pub(crate) fn set(self, value: T) -> Result {
        self.set_all(&[value])
    }

    /// Stores the value if the caller wants it.
    pub(crate) fn offer(self, value: T) {
        let _unwanted = self.set(value);
    }

    /// Stores the values from the start of the array on.
    pub(crate) fn set_all(self, values: &[T]) -> Result {
        self.required()?;
        for (index, &value) in values.iter().enumerate() {
            // SAFETY: the caller of the entry point vouches for the array and its length.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
        Ok(())
    }
}

impl Out<u8> {
    /// Stores as much of `text` as fits in `capacity` bytes, with a terminating zero.
    pub(crate) fn set_text(self, text: &str, capacity: usize) -> Result {
        let room = capacity.checked_sub(1).ok_or(Error::InvalidValue)?;
        self.set_all(&[&text.as_bytes()[..text.len().min(room)], &[0]].concat())
    }
}

impl Text {
    /// The text. A null pointer is an invalid value.
    pub(crate) fn get(self) -> Result<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The text as a file name.
    pub(crate) fn path(self) -> Result<std::path::PathBuf> {
        self.bytes()
            .map(|bytes| <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into())
    }

    fn bytes(self) -> Result<Vec<u8>> {
        if self.0.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller of the entry point vouches that this is a terminated string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes().to_vec())
    }
}

/// CUDA's `dim3`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct CDim3(pub [u32; 3]);

impl From<CDim3> for warpreel_formats::trace::Dim3 {
    fn from(extent: CDim3) -> Self {
        Self(extent.0)
    }
}

/// An argument whose type depends on the version of CUDA that the caller was built with.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Word(u64);

impl Word {
    pub(crate) fn value(self) -> u64 {
        self.0
    }

    pub(crate) fn output<T>(self) -> Out<T> {
        Out(self.0 as *mut T)
    }
}
