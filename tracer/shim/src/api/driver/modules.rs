//! Loading code. A library is a module, and its kernels are that module's functions.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{after_init, in_context, linking};
use crate::api::abi::aliases;
use crate::api::abi::{In, Out, Text, entry_points};
use crate::code::list_kernels;
use crate::context::{Context, Function, Module};
use crate::error::{Error, Result, valid};
use crate::image::{Image, ImageError};
use crate::{host, process};

/// The options of the driver's compiler that get an answer.
const WALL_TIME: u32 = 2;
const INFO_LOG: u32 = 3;
const INFO_LOG_BYTES: u32 = 4;
const ERROR_LOG: u32 = 5;
const ERROR_LOG_BYTES: u32 = 6;

const LAZY_LOADING: u32 = 2;

static LIBRARY_LOADED: AtomicBool = AtomicBool::new(false);
static LOAD_FAILED: AtomicBool = AtomicBool::new(false);

pub(super) fn any_library_loaded() -> bool {
    LIBRARY_LOADED.load(Ordering::Relaxed)
}

/// The buffer in which a program wants to be told why its code was refused.
#[derive(Default)]
pub(super) struct Logs {
    errors: u64,
    error_bytes: usize,
}

impl Logs {
    /// Finds the logs among a call's options, and empties them.
    pub(super) fn open(count: u32, options: In<u32>, values: Out<u64>) -> Result<Self> {
        let options = options.to_vec(count as usize)?;
        let slot =
            |wanted| options.iter().position(|&option| option == wanted).map(|index| values.offset(index));
        let value = |wanted| slot(wanted).map_or(Ok(0), Out::get);
        let log =
            |buffer, bytes| Ok(Self { errors: value(buffer)?, error_bytes: value(bytes)? as u32 as usize });
        log(INFO_LOG, INFO_LOG_BYTES)?.write("");
        slot(WALL_TIME).inspect(|time| time.offer(0));
        log(ERROR_LOG, ERROR_LOG_BYTES).inspect(|errors| errors.write(""))
    }

    fn write(&self, text: &str) {
        if self.errors != 0 && self.error_bytes > 0 {
            host::write(
                self.errors,
                &[&text.as_bytes()[..text.len().min(self.error_bytes - 1)], &[0]].concat(),
            );
        }
    }

    /// Bad PTX may be the program's own test, but code that a GPU would run makes the recording fail.
    pub(super) fn refuse_image(&self, error: &ImageError) -> Error {
        self.write(&error.to_string());
        if error.code() == Error::NoKernelImageForDevice {
            process::fail(error)
        } else {
            process::tell(error)
        }
        error.code()
    }

    fn load(&self, image: std::result::Result<Image, ImageError>) -> Result<Module> {
        let image = image.and_then(linking::unbundle).map_err(|error| self.refuse_image(&error))?;
        Context::live()?.load_module(image).map_err(|error| {
            LOAD_FAILED.store(true, Ordering::Relaxed);
            self.write(&error.message);
            process::tell(error.message);
            error.code
        })
    }

    fn load_at(&self, module: Out<Module>, image: u64) -> Result {
        valid(image != 0)?;
        module.required()?.set(self.load(Image::at(image))?)
    }

    fn load_file(&self, module: Out<Module>, path: Text) -> Result {
        module.required()?.set(self.load(Image::from_bytes(&read_file(path)?))?)
    }
}

pub(super) fn read_file(path: Text) -> Result<Vec<u8>> {
    Some(path.path()?)
        .filter(|path| path.is_file())
        .and_then(|path| std::fs::read(path).ok())
        .ok_or(Error::FileNotFound)
}

fn find_function(module: Module, name: &str) -> Result<Function> {
    let context = Context::live()?;
    context.function(module, name).inspect_err(|_| match context.kernel_names(module) {
        Ok(names) => {
            _ = process::tell_once(format_args!("the module has no kernel {name}; {}", list_kernels(names)))
        }
        Err(_) if LOAD_FAILED.load(Ordering::Relaxed) => {
            process::fail(format_args!(
                "the program goes on to use kernel {name}, although its module did not load"
            ));
        }
        Err(_) => {}
    })
}

entry_points! { via in_context;
    fn cuModuleLoad(module: Out<Module>, path: Text) { Logs::default().load_file(module, path) }
    fn cuModuleLoadData(module: Out<Module>, image: u64) { Logs::default().load_at(module, image) }

    fn cuModuleLoadDataEx(module: Out<Module>, image: u64, count: u32, options: In<u32>, values: Out<u64>) {
        Logs::open(count, options, values)?.load_at(module, image)
    }
}

entry_points! { via after_init;
    fn cuLibraryLoadData(library: Out<Module>, image: u64, options: In<u32>, values: Out<u64>, count: u32) {
        LIBRARY_LOADED.store(true, Ordering::Relaxed);
        Logs::open(count, options, values)?.load_at(library, image)
    }

    fn cuLibraryLoadFromFile(library: Out<Module>, path: Text, options: In<u32>, values: Out<u64>, count: u32) {
        LIBRARY_LOADED.store(true, Ordering::Relaxed);
        Logs::open(count, options, values)?.load_file(library, path)
    }

    fn cuLibraryGetModule(module: Out<Module>, library: Module) {
        valid(Context::live()?.is_loaded(library)).and_then(|()| module.set(library))
    }

    fn cuModuleUnload(module: Module) { Context::live()?.unload_module(module) }
    fn cuModuleGetLoadingMode(mode: Out<u32>) { mode.set(LAZY_LOADING) }

    fn cuModuleGetFunction(function: Out<Function>, module: Module, name: Text) {
        function.set(find_function(module, &name.get()?)?)
    }

    fn cuModuleGetFunctionCount(count: Out<u32>, module: Module) {
        count.set(Context::live()?.kernel_names(module)?.len() as u32)
    }

    fn cuModuleEnumerateFunctions(functions: Out<Function>, capacity: u32, module: Module) {
        let names = Context::live()?.kernel_names(module)?;
        let found = names.iter().take(capacity as usize).map(|name| find_function(module, name));
        functions.set_all(&found.collect::<Result<Vec<_>>>()?)
    }

    fn cuModuleGetGlobal_v2(address: Out<u64>, bytes: Out<u64>, module: Module, name: Text) {
        let variable = Context::live()?.variable(module, &name.get()?)?;
        address.offer(variable.address);
        bytes.offer(variable.bytes);
        Ok(())
    }
}

aliases! {
    cuLibraryEnumerateKernels = cuModuleEnumerateFunctions;
    cuLibraryGetGlobal = cuModuleGetGlobal_v2;
    cuLibraryGetKernel = cuModuleGetFunction;
    cuLibraryGetKernelCount = cuModuleGetFunctionCount;
    cuLibraryGetManaged = cuModuleGetGlobal_v2;
    cuLibraryUnload = cuModuleUnload;
    cuModuleLoadFatBinary = cuModuleLoadData;
}
