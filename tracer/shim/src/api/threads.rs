//! The C library's calls by which one thread comes after another. We stand in front of them only to take note.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::pthread_t;

use super::abi::Out;
use crate::context::threads;

/// Calls the C library's function of this name. It may end the thread by unwinding through us.
macro_rules! pass_on {
    ($name:literal ($($argument:ident: $type:ty),*)) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        type Function = Option<unsafe extern "C-unwind" fn($($type),*) -> c_int>;
        // SAFETY: that is the function's signature, and the arguments are those that its caller gave.
        unsafe { std::mem::transmute::<*mut c_void, Function>(next($name, &NEXT)).map_or(libc::ENOSYS, |next| next($($argument),*)) }
    }};
}

fn next(name: &CStr, known: &AtomicPtr<c_void>) -> *mut c_void {
    if known.load(Ordering::Relaxed).is_null() {
        // SAFETY: the name is terminated.
        known.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Ordering::Relaxed);
    }
    known.load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(thread: Out<pthread_t>, attributes: u64, start: u64, data: u64) -> c_int {
    let mut status = 0;
    threads::in_call(|| {
        threads::start(|| {
            status =
                pass_on!(c"pthread_create"(thread: Out<pthread_t>, attributes: u64, start: u64, data: u64));
            (status == 0).then(|| thread.get().ok())?
        });
    });
    status
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_join(thread: pthread_t, result: u64) -> c_int {
    threads::in_call(|| {
        let status = pass_on!(c"pthread_join"(thread: pthread_t, result: u64));
        if status == 0 {
            threads::note_join(thread);
        }
        status
    })
}

/// The last thread to arrive does not sleep, so nothing else would show that it waited.
#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_barrier_wait(barrier: u64) -> c_int {
    let status = pass_on!(c"pthread_barrier_wait"(barrier: u64));
    threads::note_waking();
    status
}
