//! Loading code while the program runs, with the options that it gives the driver's compiler.

use std::sync::atomic::{AtomicBool, Ordering};

use super::linking;
use crate::api::abi::{In, Out, Text};
use crate::code::{self, LoadError};
use crate::context::{Context, Function, Module, modules};
use crate::error::{Error, Result, valid};
use crate::host::Pointer;
use crate::image::{Image, ImageError};
use crate::process;

/// The options that have an effect or get an answer.
const MAX_REGISTERS: u32 = 0;
const THREADS_PER_BLOCK: u32 = 1;
const WALL_TIME: u32 = 2;
const INFO_LOG: u32 = 3;
const INFO_LOG_BYTES: u32 = 4;
const ERROR_LOG: u32 = 5;
const ERROR_LOG_BYTES: u32 = 6;

static LIBRARY_LOADED: AtomicBool = AtomicBool::new(false);
static LOAD_FAILED: AtomicBool = AtomicBool::new(false);

pub(super) fn any_library_loaded() -> bool {
    LIBRARY_LOADED.load(Ordering::Relaxed)
}

/// A buffer of the program's for the compiler's messages, and its size.
#[derive(Clone, Copy, Default)]
struct Log(Pointer, usize);

impl Log {
    fn write(self, text: &str) {
        if !self.0.is_null() && self.1 > 0 {
            self.0.write(&[&text.as_bytes()[..text.len().min(self.1 - 1)], &[0]].concat());
        }
    }
}

/// What a program asks of the driver's compiler.
#[derive(Clone, Copy, Default)]
pub(crate) struct CompilerOptions {
    errors: Log,
    pub max_registers: Option<u32>,
}

impl CompilerOptions {
    /// Reads a call's options, and empties its logs.
    pub(super) fn read(count: u32, options: In<u32>, values: Out<Pointer>) -> Result<Self> {
        let options = options.to_vec(count as usize)?;
        let slot =
            |wanted| options.iter().position(|&option| option == wanted).map(|index| values.offset(index));
        let value = |wanted| slot(wanted).map_or(Ok(Pointer::default()), Out::get);
        let number =
            |wanted| value(wanted).map(|value| Some(value.address() as u32).filter(|&number| number > 0));
        let log = |buffer, bytes| Ok(Log(value(buffer)?, number(bytes)?.unwrap_or(0) as usize));
        let errors = log(ERROR_LOG, ERROR_LOG_BYTES)?;
        [log(INFO_LOG, INFO_LOG_BYTES)?, errors].into_iter().for_each(|log| log.write(""));
        slot(WALL_TIME).inspect(|time| time.offer(Pointer::default()));
        let for_threads = number(THREADS_PER_BLOCK)?.map(|threads| code::registers_for(threads.into()));
        Ok(Self { errors, max_registers: number(MAX_REGISTERS)?.into_iter().chain(for_threads).min() })
    }

    /// Likewise for a library, which outlives contexts.
    pub(crate) fn of_library(options: In<u32>, values: Out<Pointer>, count: u32) -> Result<Self> {
        LIBRARY_LOADED.store(true, Ordering::Relaxed);
        Self::read(count, options, values)
    }

    /// Bad PTX may be the program's own test, but code that a GPU would run makes the recording fail.
    pub(super) fn refuse(&self, error: LoadError) -> Error {
        LOAD_FAILED.store(true, Ordering::Relaxed);
        self.errors.write(&error.message);
        if error.code == Error::NoKernelImageForDevice {
            return error.report();
        }
        process::tell(error.message);
        error.code
    }

    pub(crate) fn load_at(&self, module: Out<Module>, image: Pointer) -> Result {
        valid(!image.is_null())?;
        module.required()?.set(self.load(Image::at(image))?)
    }

    pub(crate) fn load_file(&self, module: Out<Module>, path: Text) -> Result {
        module.required()?.set(self.load(Image::from_bytes(&read_file(path)?))?)
    }

    fn load(&self, image: std::result::Result<Image, ImageError>) -> Result<Module> {
        let (context, image) = (Context::live()?, image.and_then(linking::unbundle).map_err(LoadError::from));
        image
            .and_then(|image| modules::load(context, image.capped(self.max_registers)))
            .map_err(|error| self.refuse(error))
    }
}

pub(super) fn read_file(path: Text) -> Result<Vec<u8>> {
    Some(path.path()?)
        .filter(|path| path.is_file())
        .and_then(|path| std::fs::read(path).ok())
        .ok_or(Error::FileNotFound)
}

/// The kernel of this name in a module. If there is none, the user is told which there are.
pub(crate) fn find_function(module: Module, name: &str) -> Result<Function> {
    let context = Context::live()?;
    modules::function(context, module, name).inspect_err(|_| match modules::kernel_names(context, module) {
        Ok(names) => {
            _ = process::tell_once(format_args!(
                "the module has no kernel {name}; {}",
                code::list_kernels(names)
            ))
        }
        Err(_) if LOAD_FAILED.load(Ordering::Relaxed) => {
            process::fail(format_args!(
                "the program goes on to use kernel {name}, although its module did not load"
            ));
        }
        Err(_) => {}
    })
}
