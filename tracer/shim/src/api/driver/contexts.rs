//! Driver contexts and each thread's stack of them.
//!
//! All of them share the one device, so an object made in one works in any other. What a context made is
//! discarded when the last context goes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{after_init, before_init, in_context, loading};
use crate::api::abi::aliases;
use crate::api::abi::{In, Out, entry_points};
use crate::api::runtime::only_device;
use crate::context::{Context, Event, Stream, events, streams};
use crate::error::{Error, Result, ensure, valid};
use crate::process::lock;

/// The handle of the context that the runtime uses. Those that the program creates follow it.
pub(super) const PRIMARY: u64 = 0x3fff_0000_0000;
const KNOWN_FLAGS: u32 = 0xff;
/// The version of the API that every current context reports.
const API_VERSION: u32 = 3020;

static INITIALIZED: AtomicBool = AtomicBool::new(false);
/// Whether the runtime holds the primary context.
static RUNTIME_STARTED: AtomicBool = AtomicBool::new(false);
static CONTEXTS: Mutex<Contexts> =
    Mutex::new(Contexts { flags: BTreeMap::new(), primary_flags: 0, primary_holders: 0, last: PRIMARY });

thread_local! {
    // It has no destructor, since exit handlers call CUDA after those of the main thread have run.
    static STACK: ManuallyDrop<RefCell<Vec<u64>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

struct Contexts {
    /// The flags of each live context that the program created.
    flags: BTreeMap<u64, u32>,
    primary_flags: u32,
    primary_holders: u64,
    last: u64,
}

impl Contexts {
    fn primary_is_active(&self) -> bool {
        self.primary_holders > 0 || RUNTIME_STARTED.load(Ordering::Relaxed)
    }

    fn flags_of(&mut self, context: u64) -> Result<&mut u32> {
        match context {
            PRIMARY => Ok(&mut self.primary_flags),
            _ if (PRIMARY..=self.last).contains(&context) => {
                self.flags.get_mut(&context).ok_or(Error::ContextIsDestroyed)
            }
            _ => Err(Error::DeviceUninitialized),
        }
    }

    /// Ends the work of a context that has gone.
    fn retire(&self) {
        let Some(device) = Context::started() else { return };
        let faulted = device.synchronize().is_err();
        // Libraries outlive contexts, and a reset would unload them.
        if self.flags.is_empty() && !self.primary_is_active() && (faulted || !loading::any_library_loaded()) {
            device.reset();
        }
    }
}

fn stack<T>(access: impl FnOnce(&mut Vec<u64>) -> T) -> T {
    STACK.with(|stack| access(&mut stack.borrow_mut()))
}

/// Does what a call of the runtime does: starts the driver, and gives the thread a context if it has none.
pub(crate) fn use_primary_context() {
    INITIALIZED.store(true, Ordering::Relaxed);
    stack(|stack| {
        if stack.is_empty() {
            stack.push(PRIMARY);
        }
        RUNTIME_STARTED.fetch_or(stack.last() == Some(&PRIMARY), Ordering::Relaxed);
    });
}

pub(super) fn check_initialized() -> Result {
    ensure(INITIALIZED.load(Ordering::Relaxed), Error::InitializationError)
}

/// The calling thread's context.
pub(super) fn current() -> Result<u64> {
    let context = stack(|stack| stack.last().copied()).ok_or(Error::DeviceUninitialized)?;
    lock(&CONTEXTS).flags_of(context).map(|_| context)
}

/// A context that a call names, where null is the current one.
fn named(context: u64) -> Result<u64> {
    if context == 0 { current() } else { lock(&CONTEXTS).flags_of(context).map(|_| context) }
}

fn create(context: Out<u64>, flags: u32, device: i32) -> Result {
    only_device(device)?;
    valid(flags & !KNOWN_FLAGS == 0 && !context.is_null())?;
    let mut contexts = lock(&CONTEXTS);
    contexts.last += 16;
    let handle = contexts.last;
    contexts.flags.insert(handle, flags);
    stack(|stack| stack.push(handle));
    context.set(handle)
}

entry_points! { via before_init;
    fn cuInit(flags: u32) { valid(flags == 0).map(|()| INITIALIZED.store(true, Ordering::Relaxed)) }
}

entry_points! { via after_init;
    fn cuCtxCreate_v2(context: Out<u64>, flags: u32, device: i32) { create(context, flags, device) }

    fn cuCtxCreate_v3(context: Out<u64>, _affinities: u64, count: i32, flags: u32, device: i32) {
        ensure(count == 0, Error::UnsupportedExecAffinity)?;
        create(context, flags, device)
    }

    /// The parameters start with a pointer to affinities.
    fn cuCtxCreate_v4(context: Out<u64>, parameters: In<u64>, flags: u32, device: i32) {
        ensure(parameters.optional().unwrap_or(0) == 0, Error::UnsupportedExecAffinity)?;
        create(context, flags, device)
    }

    fn cuCtxDestroy_v2(context: u64) {
        valid(context != 0)?;
        let mut contexts = lock(&CONTEXTS);
        contexts.flags.remove(&context).ok_or(Error::DeviceUninitialized)?;
        stack(|stack| stack.pop_if(|top| *top == context));
        contexts.retire();
        Ok(())
    }

    fn cuCtxPushCurrent_v2(context: u64) {
        valid(context != 0)?;
        named(context).map(|context| stack(|stack| stack.push(context)))
    }

    fn cuCtxPopCurrent_v2(context: Out<u64>) {
        stack(Vec::pop).map(|popped| context.offer(popped)).ok_or(Error::DeviceUninitialized)
    }

    fn cuCtxSetCurrent(context: u64) {
        let context = (context != 0).then(|| named(context)).transpose()?;
        stack(|stack| {
            stack.pop();
            stack.extend(context);
        });
        Ok(())
    }

    fn cuCtxGetCurrent(context: Out<u64>) { context.set(stack(|stack| stack.last().copied().unwrap_or(0))) }
    fn cuCtxGetDevice(device: Out<i32>) { current().and_then(|_| device.set(0)) }
    fn cuCtxGetDevice_v2(device: Out<i32>, context: u64) { named(context).and_then(|_| device.set(0)) }
    fn cuCtxGetId(context: u64, id: Out<u64>) {
        // A reset makes the context another, as libraries that keep modules in it must know.
        id.set(Context::started().map_or(0, Context::resets) << 32 | ((named(context)? - PRIMARY) / 16 + 1))
    }
    fn cuCtxGetApiVersion(context: u64, version: Out<u32>) { named(context).and_then(|_| version.set(API_VERSION)) }
    fn cuCtxSynchronize() { current().and_then(|_| Context::live()?.synchronize()) }
    fn cuCtxSynchronize_v2(context: u64) { named(context).and_then(|_| Context::live()?.synchronize()) }

    fn cuCtxGetFlags(flags: Out<u32>) {
        let context = current()?;
        flags.set(*lock(&CONTEXTS).flags_of(context)?)
    }

    fn cuCtxSetFlags(flags: u32) {
        valid(flags & !KNOWN_FLAGS == 0)?;
        let context = current()?;
        lock(&CONTEXTS).flags_of(context).map(|stored| *stored = flags)
    }

    fn cuCtxRecordEvent(context: u64, event: Event) {
        named(context).and_then(|_| events::record_everything(Context::live()?, event))
    }

    fn cuCtxWaitEvent(context: u64, event: Event) {
        named(context).and_then(|_| events::await_everywhere(Context::live()?, event))
    }

    fn cuDevicePrimaryCtxRetain(context: Out<u64>, device: i32) {
        only_device(device)?;
        context.set(PRIMARY).map(|()| lock(&CONTEXTS).primary_holders += 1)
    }

    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        only_device(device)?;
        let mut contexts = lock(&CONTEXTS);
        ensure(contexts.primary_is_active(), Error::DeviceUninitialized)?;
        contexts.primary_holders = contexts.primary_holders.saturating_sub(1);
        if !contexts.primary_is_active() {
            contexts.retire();
        }
        Ok(())
    }

    fn cuDevicePrimaryCtxReset_v2(device: i32) {
        only_device(device)?;
        Context::started().filter(|_| lock(&CONTEXTS).flags.is_empty()).inspect(|device| device.reset());
        Ok(())
    }

    fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) {
        only_device(device)?;
        valid(flags & !KNOWN_FLAGS == 0).map(|()| lock(&CONTEXTS).primary_flags = flags)
    }

    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<u32>) {
        only_device(device)?;
        let contexts = lock(&CONTEXTS);
        flags.set(contexts.primary_flags).and(active.set(contexts.primary_is_active().into()))
    }
}

entry_points! { via in_context;
    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(stream: Stream, context: Out<u64>) {
        streams::info(Context::live()?, stream, |_| ())?;
        context.set(current()?)
    }

    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(stream: Stream, context: Out<u64>, green_context: Out<u64>) {
        streams::info(Context::live()?, stream, |_| green_context.offer(0))?;
        context.set(current()?)
    }

    fn cuStreamGetGreenCtx(stream: Stream, green_context: Out<u64>) {
        streams::info(Context::live()?, stream, |_| green_context.set(0))?
    }
}

aliases! {
    cuCtxCreate = cuCtxCreate_v2;
    cuCtxDestroy = cuCtxDestroy_v2;
    cuCtxDetach = cuCtxDestroy_v2;
    cuCtxPopCurrent = cuCtxPopCurrent_v2;
    cuCtxPushCurrent = cuCtxPushCurrent_v2;
    cuDevicePrimaryCtxRelease = cuDevicePrimaryCtxRelease_v2;
    cuDevicePrimaryCtxReset = cuDevicePrimaryCtxReset_v2;
    cuDevicePrimaryCtxSetFlags = cuDevicePrimaryCtxSetFlags_v2;
}
