//! What nvcc's start-up code tells the runtime: fat binaries, and the host addresses that stand for
//! their kernels and variables.
//!
//! Registering starts nothing. A fat binary is read when one of its symbols is first used.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::context;
use crate::api::abi::Text;
use crate::code::{self, LoadError};
use crate::context::{Allocation, Context, Function, MemoryKind, Module, memory, modules};
use crate::device::capability;
use crate::error::{Error, Result};
use crate::host::Pointer;
use crate::image::{self, Image, ImageError};
use crate::loader::patch;
use crate::process;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    binaries: BTreeMap::new(),
    kernels: BTreeMap::new(),
    variables: BTreeMap::new(),
    host_functions: BTreeMap::new(),
});

struct Registry {
    /// By the handle that registration returned.
    binaries: BTreeMap<u64, Binary>,
    /// By host address.
    kernels: BTreeMap<Pointer, Symbol>,
    variables: BTreeMap<Pointer, Symbol>,
    /// The host address of each kernel that has been used.
    host_functions: BTreeMap<Function, Pointer>,
}

#[derive(Default)]
struct Binary {
    code: Pointer,
    /// Toolkits that mark the end of registration no longer let a symbol be given by its name.
    is_modern: bool,
    loaded: Option<Result<Module>>,
    /// The host addresses of its kernels and variables.
    symbols: Vec<Pointer>,
    /// Where the host keeps its pointer to each managed variable.
    managed: Vec<(Pointer, String)>,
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
fn load(context: &Context, code: Pointer) -> Result<Module> {
    let located = |error: ImageError| match patch::library_at(code.address()) {
        Some(library) => LoadError { code: error.code(), message: error.in_library(&library) },
        None => error.into(),
    };
    Image::at(code)
        .map_err(located)
        .and_then(|image| modules::load(context, image))
        .map_err(LoadError::report)
}

impl Registry {
    fn binary(&mut self, handle: u64) -> Result<&mut Binary> {
        self.binaries.get_mut(&handle).ok_or(Error::InvalidResourceHandle)
    }

    fn symbol(&mut self, binary: u64, host_address: Pointer, name: Text) -> Result<Symbol> {
        self.binary(binary)?.symbols.push(host_address);
        Ok(Symbol { binary, name: name.get()? })
    }

    fn module(&mut self, context: &Context, binary: u64) -> Result<Module> {
        let binary = self.binary(binary)?;
        if let Some(loaded) = binary.loaded.filter(|loaded| {
            loaded.is_err() || loaded.is_ok_and(|module| modules::is_loaded(context, module))
        }) {
            return loaded;
        }
        let module = (*binary.loaded.insert(load(context, binary.code)))?;
        for (pointer, name) in &binary.managed {
            pointer.write(&modules::variable(context, module, name)?.address.to_le_bytes());
        }
        Ok(module)
    }

    /// The symbol at a host address or, in an old program, the one whose name is there.
    fn find<'a>(&self, symbols: &'a BTreeMap<Pointer, Symbol>, pointer: Pointer) -> Option<&'a Symbol> {
        symbols.get(&pointer).or_else(|| {
            let is_old =
                |symbol: &&Symbol| self.binaries.get(&symbol.binary).is_some_and(|binary| !binary.is_modern);
            let mut old = symbols.values().filter(is_old).peekable();
            old.peek().filter(|_| !pointer.is_null() && pointer.is_mapped(1))?;
            let name = pointer.text();
            old.find(|symbol| symbol.name == name || process::demangled(&symbol.name) == name)
        })
    }
}

/// The kernel that a host function stands for. A handle from the driver or a library stands for itself.
pub(crate) fn function(pointer: Pointer) -> Result<Function> {
    let (context, mut registry, handle) = (context()?, registry(), Function(pointer.address()));
    if modules::lend_function_name(context, handle).is_ok() {
        return Ok(handle);
    }
    let Some(Symbol { binary, name }) = registry.find(&registry.kernels, pointer).cloned() else {
        let known = code::list_kernels(registry.kernels.values().map(|kernel| &kernel.name));
        process::tell_once(format_args!(
            "the program used a pointer that is not a registered kernel; {known}"
        ));
        return Err(Error::InvalidDeviceFunction);
    };
    let module = registry.module(context, binary)?;
    let function = modules::function(context, module, &name).map_err(|_| {
        let known = code::list_kernels(modules::kernel_names(context, module).unwrap_or_default());
        process::fail(format_args!("the program's PTX lacks the kernel {name}; {known}"));
        Error::InvalidDeviceFunction
    })?;
    registry.host_functions.insert(function, pointer);
    Ok(function)
}

/// The host function that stands for a kernel, or else the kernel's handle.
pub(super) fn host_function(function: Function) -> u64 {
    registry().host_functions.get(&function).map_or(function.0, |pointer| pointer.address())
}

/// The device variable that a host variable stands for.
pub(crate) fn variable(pointer: Pointer) -> Result<Allocation> {
    let (context, mut registry, address) = (context()?, registry(), pointer.address());
    let managed = memory::find(context, address)
        .filter(|found| found.kind == MemoryKind::ManagedVariable && found.address == address);
    if let Some(managed) = managed {
        return Ok(managed);
    }
    let Symbol { binary, name } =
        registry.find(&registry.variables, pointer).ok_or(Error::InvalidSymbol)?.clone();
    modules::variable(context, registry.module(context, binary)?, &name).map_err(|_| Error::InvalidSymbol)
}

/// Resets the device. Managed variables keep their values, as on a GPU, and the host is pointed at
/// them again here, since it asks for them only once.
pub(crate) fn reset(context: &Context) -> Result {
    let _cleared_by_the_reset = context.synchronize();
    let mut registry = registry();
    let mut kept = Vec::new();
    for (&handle, binary) in &registry.binaries {
        let Some(Ok(module)) = binary.loaded else { continue };
        for (pointer, name) in &binary.managed {
            let Ok(variable) = modules::variable(context, module, name) else { continue };
            kept.push((handle, *pointer, pointer.follow().with_bytes(variable.bytes, <[u8]>::to_vec)));
        }
    }
    context.reset();
    kept.into_iter().try_for_each(|(handle, pointer, value)| {
        registry.module(context, handle).map(|_| pointer.follow().write(&value))
    })
}

/// Runs a registration, which has no way to report a failure.
fn register(body: impl FnOnce(&mut Registry) -> Result) {
    let _unreportable = process::guard(|| body(&mut registry()));
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(code: Pointer) -> u64 {
    // The caller may look through the handle, at the address that it gave.
    let handle = Box::into_raw(Box::new(code)) as u64;
    register(|registry| {
        registry.binaries.insert(handle, Binary { code, ..Binary::default() });
        // A library may carry PTX for GPUs beyond those that we emulate, and never use it.
        let matters =
            |&needed: &u32| needed <= image::NEWEST_EMULATED || patch::is_in_program(code.address());
        let _refused_once_it_is_used =
            image::capability_needed_by(code).filter(matters).map(capability::require);
        if process::settings().dump_ptx.is_some() {
            // Reading dumps the PTX, of unused kernels too. An error counts only once the binary is used.
            let _ = Image::at(code);
        }
        Ok(())
    });
    handle
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(binary: u64) {
    register(|registry| registry.binary(binary).map(|binary| binary.is_modern = true));
}

/// The module stays loaded, since queued work may need it and the process is usually ending.
#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(binary: u64) {
    register(|registry| {
        for pointer in registry.binaries.remove(&binary).unwrap_or_default().symbols {
            for symbols in [&mut registry.kernels, &mut registry.variables] {
                // A template's host function may stand for the copy in another binary by now.
                if symbols.get(&pointer).is_some_and(|symbol| symbol.binary == binary) {
                    symbols.remove(&pointer);
                }
            }
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(binary: u64, host_function: Pointer, _: u64, name: Text) {
    register(|registry| {
        registry
            .symbol(binary, host_function, name)
            .map(|symbol| _ = registry.kernels.insert(host_function, symbol))
    });
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn __cudaRegisterVar(binary: u64, host_variable: Pointer, _: u64, name: Text) {
    register(|registry| {
        registry
            .symbol(binary, host_variable, name)
            .map(|symbol| _ = registry.variables.insert(host_variable, symbol))
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(binary: u64, host_pointer: Pointer, _: u64, name: Text) {
    register(|registry| {
        registry.binary(binary)?.managed.push((host_pointer, name.get()?));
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
