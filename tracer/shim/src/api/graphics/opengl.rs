//! Reading and writing buffers through the calling thread's OpenGL context.
//!
//! OpenGL is whichever library the program has loaded, so the shim links to none.

use std::ffi::{CStr, c_char, c_void};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::error::{Error, Result, ensure, valid};

const ARRAY_BUFFER: u32 = 0x8892;
const ARRAY_BUFFER_BINDING: u32 = 0x8894;
const BUFFER_SIZE: u32 = 0x8764;

/// Each library that can hold a context, with its calls for the current one and for finding functions.
const WINDOW_SYSTEMS: [(&str, &CStr, &CStr); 3] = [
    ("libEGL.so.1", c"eglGetCurrentContext", c"eglGetProcAddress"),
    ("libGL.so.1", c"glXGetCurrentContext", c"glXGetProcAddressARB"),
    ("libGLX.so.0", c"glXGetCurrentContext", c"glXGetProcAddressARB"),
];

type Finder = unsafe extern "C" fn(*const c_char) -> *mut c_void;

/// The functions of the current context.
pub(super) struct OpenGl {
    is_buffer: unsafe extern "C" fn(u32) -> u8,
    get_integer: unsafe extern "C" fn(u32, &mut u32),
    bind: unsafe extern "C" fn(u32, u32),
    get_parameter: unsafe extern "C" fn(u32, u32, &mut u32),
    read: unsafe extern "C" fn(u32, isize, isize, *mut u8),
    write: unsafe extern "C" fn(u32, isize, isize, *const u8),
}

impl OpenGl {
    pub(super) fn current() -> Result<Self> {
        let find = WINDOW_SYSTEMS.iter().find_map(finder_of).ok_or(Error::InvalidGraphicsContext)?;
        // SAFETY: each field has the signature that OpenGL gives the function of that name.
        unsafe {
            Ok(Self {
                is_buffer: function(find, c"glIsBuffer")?,
                get_integer: function(find, c"glGetIntegerv")?,
                bind: function(find, c"glBindBuffer")?,
                get_parameter: function(find, c"glGetBufferParameteriv")?,
                read: function(find, c"glGetBufferSubData")?,
                write: function(find, c"glBufferSubData")?,
            })
        }
    }

    pub(super) fn size_of(&self, buffer: u32) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the query stores one integer.
        self.with_bound(buffer, || unsafe { (self.get_parameter)(ARRAY_BUFFER, BUFFER_SIZE, &mut bytes) })?;
        Ok(bytes as usize)
    }

    pub(super) fn read(&self, buffer: u32) -> Result<Vec<u8>> {
        let mut data = vec![0; self.size_of(buffer)?];
        // SAFETY: `data` has the length that we pass.
        self.with_bound(buffer, || unsafe {
            (self.read)(ARRAY_BUFFER, 0, data.len() as isize, data.as_mut_ptr())
        })?;
        Ok(data)
    }

    pub(super) fn write(&self, buffer: u32, data: &[u8]) -> Result {
        // SAFETY: `data` has the length that we pass.
        self.with_bound(buffer, || unsafe {
            (self.write)(ARRAY_BUFFER, 0, data.len() as isize, data.as_ptr())
        })
    }

    /// Runs `action` with a buffer bound, and puts the program's own binding back.
    fn with_bound(&self, buffer: u32, action: impl FnOnce()) -> Result {
        let mut before = 0;
        // SAFETY: the context is current, and the query stores one integer.
        unsafe {
            valid((self.is_buffer)(buffer) != 0)?;
            (self.get_integer)(ARRAY_BUFFER_BINDING, &mut before);
            (self.bind)(ARRAY_BUFFER, buffer);
            action();
            (self.bind)(ARRAY_BUFFER, before);
        }
        Ok(())
    }
}

/// A window system's way to find functions, if the program has loaded it and has a context in it.
fn finder_of(&(library, current_context, find): &(&str, &CStr, &CStr)) -> Option<Finder> {
    // SAFETY: with RTLD_NOLOAD no code runs, the program keeps the library loaded, and the types are the functions'.
    unsafe {
        let library = Library::open(Some(library), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        let current_context =
            library.get::<unsafe extern "C" fn() -> usize>(current_context.to_bytes()).ok()?;
        library.get::<Finder>(find.to_bytes()).ok().filter(|_| current_context() != 0).map(|find| *find)
    }
}

/// # Safety
///
/// `F` must be the type of a pointer to the function called `name`.
unsafe fn function<F>(find: Finder, name: &CStr) -> Result<F> {
    // SAFETY: the name is terminated, and the caller vouches for the type.
    unsafe {
        let address = find(name.as_ptr());
        ensure(!address.is_null(), Error::InvalidGraphicsContext).map(|()| std::mem::transmute_copy(&address))
    }
}
