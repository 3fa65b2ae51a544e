//! The parts of the runtime that today's toolkits have dropped, which the classic benchmark suites use.

pub(crate) mod errors;
mod textures;

use std::cell::RefCell;

pub(crate) use self::textures::apply_texture_modes;
use crate::api::abi::{CDim3, entry_points};
use crate::api::runtime::kernels::Configuration;
use crate::api::runtime::{call, registry};
use crate::context::{Context, Launch, Stream, launch};
use crate::error::{Error, valid};
use crate::host::Pointer;

thread_local! {
    /// Launches with their arguments so far. It is a stack, because an argument's expression may launch too.
    static PENDING: RefCell<Vec<(Configuration, Vec<u8>)>> = const { RefCell::new(Vec::new()) };
}

entry_points! { via call;
    fn cudaConfigureCall(grid: CDim3, block: CDim3, shared_bytes: u64, stream: Stream) {
        PENDING.with_borrow_mut(|pending| pending.push((Configuration { grid, block, shared_bytes, stream }, Vec::new())));
        Ok(())
    }

    fn cudaSetupArgument(value: Pointer, bytes: u64, offset: u64) {
        valid(!value.is_null())?;
        PENDING.with_borrow_mut(|pending| {
            let (_, arguments) = pending.last_mut().ok_or(Error::MissingConfiguration)?;
            value.with_bytes(bytes, |value| crate::api::arguments::place(arguments, offset, value))
        })
    }

    fn cudaLaunch | cudaLaunch_ptsz(function: Pointer) {
        let (configuration, arguments) = PENDING.with_borrow_mut(Vec::pop).ok_or(Error::MissingConfiguration)?;
        let Configuration { grid, block, shared_bytes, stream } = configuration;
        let function = registry::function(function)?;
        apply_texture_modes()?;
        let launch = Launch { function, grid: grid.into(), block: block.into(), shared_bytes, arguments, ..Launch::default() };
        launch::enqueue(Context::live()?, launch, stream)
    }

    // The PTX declares shared memory by itself.
    fn __cudaRegisterShared() { Ok(()) }
    fn __cudaRegisterSharedVar() { Ok(()) }
}
