//! What nvcc's start-up code tells the runtime: fat binaries, and the host addresses that stand for
//! their kernels and variables.
//!
//! Registering starts nothing. A fat binary is read when one of its symbols is first used.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::context;
use crate::api::abi::Text;
use crate::code::{self, LoadError};
use crate::context::{Allocation, Context, Function, MemoryKind, Module};
use crate::error::{Error, Result};
use crate::image::Image;
use crate::{host, process};

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { binaries: BTreeMap::new(), kernels: BTreeMap::new(), variables: BTreeMap::new() });

struct Registry {
    /// By the handle that registration returned.
    binaries: BTreeMap<u64, Binary>,
    /// By host address.
    kernels: BTreeMap<u64, Symbol>,
    variables: BTreeMap<u64, Symbol>,
}

struct Binary {
    address: u64,
    /// Toolkits that mark the end of registration no longer let a symbol be given by its name.
    is_modern: bool,
    loaded: Option<Result<Module>>,
    /// Where the host keeps its pointer to each managed variable.
    managed: Vec<(u64, String)>,
}

#[derive(Clone)]
struct Symbol {
    binary: u64,
    name: String,
}

fn registry() -> MutexGuard<'static, Registry> {
    process::lock(&REGISTRY)
}

/// Loads an image, and makes the recording fail if that is not possible.
fn load(context: &Context, address: u64) -> Result<Module> {
    Image::at(address)
        .map_err(LoadError::from)
        .and_then(|image| context.load_module(image))
        .map_err(LoadError::report)
}

impl Registry {
    fn module(&mut self, context: &Context, binary: u64) -> Result<Module> {
        let binary = self.binaries.get_mut(&binary).ok_or(Error::InvalidResourceHandle)?;
        if let Some(loaded) = binary
            .loaded
            .filter(|loaded| loaded.is_err() || loaded.is_ok_and(|module| context.is_loaded(module)))
        {
            return loaded;
        }
        let module = (*binary.loaded.insert(load(context, binary.address)))?;
        for (pointer, name) in &binary.managed {
            host::write(*pointer, &context.variable(module, name)?.address.to_le_bytes());
        }
        Ok(module)
    }

    /// The symbol at a host address or, in an old program, the one whose name is there.
    fn find<'a>(&self, symbols: &'a BTreeMap<u64, Symbol>, address: u64) -> Option<&'a Symbol> {
        symbols.get(&address).or_else(|| {
            let is_old =
                |symbol: &&Symbol| self.binaries.get(&symbol.binary).is_some_and(|binary| !binary.is_modern);
            let mut old = symbols.values().filter(is_old).peekable();
            old.peek().filter(|_| address != 0 && host::is_mapped(address, 1))?;
            let name = host::text(address);
            old.find(|symbol| symbol.name == name || process::demangled(&symbol.name) == name)
        })
    }
}

/// The kernel that a host function stands for. A handle from the driver or a library stands for itself.
pub(crate) fn function(address: u64) -> Result<Function> {
    let (context, mut registry) = (context()?, registry());
    if context.function_name(Function(address)).is_ok() {
        return Ok(Function(address));
    }
    let Some(Symbol { binary, name }) = registry.find(&registry.kernels, address).cloned() else {
        let known = code::list_kernels(registry.kernels.values().map(|kernel| &kernel.name));
        process::tell_once(format_args!(
            "the program used a pointer that is not a registered kernel; {known}"
        ));
        return Err(Error::InvalidDeviceFunction);
    };
    let module = registry.module(context, binary)?;
    context.function(module, &name).map_err(|_| {
        let known = code::list_kernels(context.kernel_names(module).unwrap_or_default());
        process::fail(format_args!("the program's PTX lacks the kernel {name}; {known}"));
        Error::InvalidDeviceFunction
    })
}

/// The host function that stands for a kernel, or else the kernel's handle.
pub(super) fn host_function(function: Function) -> Result<u64> {
    let (context, registry) = (context()?, registry());
    let stands_for_it = |symbol: &Symbol| {
        let module = registry.binaries.get(&symbol.binary).and_then(|binary| binary.loaded?.ok());
        module.is_some_and(|module| context.function(module, &symbol.name) == Ok(function))
    };
    let name = host::text(context.function_name(function)?);
    let mut kernels = registry.kernels.iter();
    Ok(kernels
        .find(|(_, symbol)| symbol.name == name && stands_for_it(symbol))
        .map_or(function.0, |(&address, _)| address))
}

/// The device variable that a host variable stands for.
pub(crate) fn variable(address: u64) -> Result<Allocation> {
    let (context, mut registry) = (context()?, registry());
    let managed = context
        .allocation(address)
        .filter(|found| found.kind == MemoryKind::ManagedVariable && found.address == address);
    if let Some(managed) = managed {
        return Ok(managed);
    }
    let Symbol { binary, name } =
        registry.find(&registry.variables, address).ok_or(Error::InvalidSymbol)?.clone();
    context.variable(registry.module(context, binary)?, &name).map_err(|_| Error::InvalidSymbol)
}

/// Resets the device. Managed variables keep their values, as on a GPU, and the host is pointed at
/// them again here, since it asks for them only once.
pub(crate) fn reset(context: &Context) -> Result {
    let _cleared_by_the_reset = context.synchronize();
    let mut registry = registry();
    let mut kept = Vec::new();
    for (&handle, binary) in &registry.binaries {
        let Some(Ok(module)) = binary.loaded else { continue };
        for (pointer, variable) in binary
            .managed
            .iter()
            .flat_map(|(pointer, name)| Ok::<_, Error>((*pointer, context.variable(module, name)?)))
        {
            kept.push((handle, pointer, host::read(variable.address, variable.bytes)));
        }
    }
    context.reset();
    kept.into_iter().try_for_each(|(handle, pointer, value)| {
        registry.module(context, handle).map(|_| host::write(host::word(pointer), &value))
    })
}

/// Runs a registration, which has no way to report a failure.
fn register(body: impl FnOnce(&mut Registry) -> Result) {
    let _unreportable = process::guard(|| body(&mut registry()));
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(address: u64) -> u64 {
    // The caller may look through the handle, at the address that it gave.
    let handle = Box::into_raw(Box::new(address)) as u64;
    register(|registry| {
        registry
            .binaries
            .insert(handle, Binary { address, is_modern: false, loaded: None, managed: Vec::new() });
        if process::settings().dump_ptx.is_some() {
            // Reading dumps the PTX, of unused kernels too. An error counts only once the binary is used.
            let _ = Image::at(address);
        }
        Ok(())
    });
    handle
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(binary: u64) {
    register(|registry| {
        registry.binaries.get_mut(&binary).map(|binary| binary.is_modern = true).ok_or(Error::InvalidValue)
    });
}

/// The module stays loaded, since queued work may need it and the process is usually ending.
#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(binary: u64) {
    register(|registry| {
        registry.binaries.remove(&binary);
        registry.kernels.retain(|_, symbol| symbol.binary != binary);
        registry.variables.retain(|_, symbol| symbol.binary != binary);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(binary: u64, host_function: u64, _: u64, name: Text) {
    register(|registry| {
        name.get().map(|name| _ = registry.kernels.insert(host_function, Symbol { binary, name }))
    });
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn __cudaRegisterVar(binary: u64, host_variable: u64, _: u64, name: Text) {
    register(|registry| {
        name.get().map(|name| _ = registry.variables.insert(host_variable, Symbol { binary, name }))
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(binary: u64, host_pointer: u64, _: u64, name: Text) {
    register(|registry| {
        registry
            .binaries
            .get_mut(&binary)
            .ok_or(Error::InvalidValue)?
            .managed
            .push((host_pointer, name.get()?));
        Ok(())
    });
}

/// The host calls this before it first touches a managed variable. It is about to follow the pointer,
/// so if the variable cannot be made, the program cannot go on.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(binary: u64) -> bool {
    match process::guard(|| registry().module(Context::get()?, binary)) {
        Ok(_) => true,
        Err(Error::CudartUnloading) => false,
        Err(_) => process::stop("the program's managed variables cannot be created, so it is stopped"),
    }
}
