//! Loaded modules, their kernels and their variables.

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use warpreel_emulator::Kernel;
use warpreel_formats::trace::{AllocationKind, Awaited};

use super::clusters::ClusterAttributes;
use super::handles::Table;
use super::{Allocation, Context, Function, MemoryKind, Module};
use crate::code::{Code, LoadError};
use crate::device::{self, attributes, sm};
use crate::error::{Error, Result, valid};
use crate::image::Image;

/// The attributes of a kernel that a program can set, by CUDA's numbers.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;

struct ModuleState {
    code: Arc<Code>,
    functions: HashMap<String, Function>,
}

pub(super) struct FunctionState {
    pub module: Module,
    pub code: Arc<Code>,
    pub kernel: Kernel,
    name: CString,
    pub max_dynamic_shared_bytes: u32,
    /// The percentage of the most shared memory that it would like.
    pub carveout: Option<u8>,
    /// By CUDA's number.
    pub cache_config: u32,
    pub clusters: ClusterAttributes,
    /// Whether it is known that we can run it.
    lowered: bool,
}

/// What a program can ask about a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FunctionInfo {
    pub module: Module,
    pub static_shared_bytes: u32,
    pub constant_bytes: u64,
    pub local_bytes: u32,
    /// The largest block that its launch bounds and its registers allow.
    pub max_threads: u32,
    pub registers: u32,
    /// The capability that its PTX targets, as in 75.
    pub capability: u32,
    pub max_dynamic_shared_bytes: u32,
    /// The share of L1 that it would like as shared memory, in percent; -1 for no wish.
    pub carveout: i32,
    pub clusters: ClusterAttributes,
}

#[derive(Default)]
pub(super) struct Modules {
    modules: Table<Module, ModuleState>,
    functions: Table<Function, FunctionState>,
    /// The most shared memory that the program has allowed a block of any kernel.
    largest_shared_request: u32,
}

impl Modules {
    pub(super) fn is_empty(&self) -> bool {
        self.modules.0.is_empty()
    }

    pub(super) fn function(&self, function: Function) -> Result<&FunctionState> {
        self.functions.get(function)
    }

    /// A kernel that is about to be launched, which is lowered if this is the first time.
    pub(super) fn lowered(&mut self, function: Function) -> Result<&FunctionState> {
        let function = self.functions.get_mut(function)?;
        if !function.lowered {
            crate::code::lower(&function.kernel)?;
            function.lowered = true;
        }
        Ok(function)
    }

    /// The most shared memory that a kernel's children may have.
    pub(super) fn shared_bytes_of_children(&self) -> u32 {
        self.largest_shared_request.max(device::DEFAULT_SHARED_BYTES)
    }

    fn find(&mut self, module: Module, name: &str) -> Result<Function> {
        let ModuleState { code, functions } = self.modules.get_mut(module)?;
        if let Some(&function) = functions.get(name) {
            return Ok(function);
        }
        let kernel = code.program.kernel(name).ok_or(Error::SymbolNotFound)?;
        let function = self.functions.add(FunctionState {
            module,
            code: Arc::clone(code),
            name: CString::new(name).unwrap_or_default(),
            max_dynamic_shared_bytes: device::DEFAULT_SHARED_BYTES
                .saturating_sub(kernel.info().static_shared_bytes),
            clusters: ClusterAttributes::of(kernel.info().bounds),
            kernel,
            carveout: None,
            cache_config: 0,
            lowered: false,
        });
        functions.insert(name.to_owned(), function);
        Ok(function)
    }

    fn set_attribute(&mut self, function: Function, id: u32, value: i32) -> Result {
        let function = self.functions.get_mut(function)?;
        match id {
            MAX_DYNAMIC_SHARED_BYTES => {
                let bytes = u32::try_from(value).map_err(|_| Error::InvalidValue)?;
                let allowed = bytes.saturating_add(function.kernel.info().static_shared_bytes);
                valid(allowed <= sm::most_shared_bytes())?;
                function.max_dynamic_shared_bytes = bytes;
                self.largest_shared_request = self.largest_shared_request.max(allowed);
            }
            PREFERRED_CARVEOUT => function.carveout = carveout(value)?,
            _ => function.clusters.set(function.kernel.info().bounds, id, value)?,
        }
        Ok(())
    }
}

/// A carve-out as CUDA gives it: a percentage, or -1 for no wish.
pub(super) fn carveout(value: i32) -> Result<Option<u8>> {
    valid((-1..=100).contains(&value)).map(|()| u8::try_from(value).ok())
}

/// Parses and links an image, and gives its variables their memory and first values.
pub(crate) fn load(context: &Context, image: Image) -> std::result::Result<Module, LoadError> {
    let state = &mut *context.state();
    let code = Arc::new(Code::link(&context.worker.memory, image)?);
    for (_, allocation) in code.program.variables() {
        let managed = allocation.kind() == AllocationKind::Managed;
        let kind = if managed { MemoryKind::ManagedVariable } else { MemoryKind::Variable };
        state.allocations.admit(&state.timeline, allocation, kind, 0);
        state.managed.add(Some(Arc::clone(allocation)));
    }
    Ok(state.modules.modules.add(ModuleState { code, functions: HashMap::new() }))
}

/// Unloads a module, once the device is idle.
pub(crate) fn unload(context: &Context, module: Module) -> Result {
    context.state().modules.modules.get(module)?;
    let waited = context.wait(Awaited::Device, None);
    let state = &mut *context.state();
    let ModuleState { code, functions } = state.modules.modules.remove(module)?;
    functions.values().for_each(|function| _ = state.modules.functions.0.remove(function));
    for (_, allocation) in code.program.variables() {
        state.managed.remove(allocation.pointer());
        state.allocations.release_later(&mut state.timeline, allocation.pointer());
    }
    waited
}

/// Whether a module is still there. A reset unloads them all.
pub(crate) fn is_loaded(context: &Context, module: Module) -> bool {
    context.state().modules.modules.get(module).is_ok()
}

/// The kernel of this name in a module.
pub(crate) fn function(context: &Context, module: Module, name: &str) -> Result<Function> {
    context.state().modules.find(module, name)
}

/// The names of a module's kernels, in the order of its text.
pub(crate) fn kernel_names(context: &Context, module: Module) -> Result<Vec<String>> {
    let state = context.state();
    Ok(state
        .modules
        .modules
        .get(module)?
        .code
        .program
        .kernels()
        .map(|kernel| kernel.name().to_owned())
        .collect())
}

/// The variable of this name in a module. The address of a texture or surface reference is its handle.
pub(crate) fn variable(context: &Context, module: Module, name: &str) -> Result<Allocation> {
    let state = context.state();
    let variable =
        state.modules.modules.get(module)?.code.program.variable(name).ok_or(Error::SymbolNotFound)?;
    state.allocations.starting_at(variable.pointer()).copied()
}

/// A kernel's name in the PTX.
pub(crate) fn function_name(context: &Context, function: Function) -> Result<String> {
    Ok(context.state().modules.function(function)?.kernel.name().to_owned())
}

/// The address of that name as a C string, which lasts as long as its module.
pub(crate) fn lend_function_name(context: &Context, function: Function) -> Result<u64> {
    Ok(context.state().modules.function(function)?.name.as_ptr() as u64)
}

/// Where each parameter of a kernel lies among its arguments.
pub(crate) fn parameters(context: &Context, function: Function) -> Result<Vec<Range<u32>>> {
    Ok(context.state().modules.function(function)?.kernel.info().parameters.clone())
}

pub(crate) fn function_info(context: &Context, function: Function) -> Result<FunctionInfo> {
    let state = context.state();
    let &FunctionState { module, ref code, ref kernel, max_dynamic_shared_bytes, carveout, clusters, .. } =
        state.modules.function(function)?;
    let info = kernel.info();
    Ok(FunctionInfo {
        module,
        static_shared_bytes: info.static_shared_bytes,
        constant_bytes: info.constant_bytes,
        local_bytes: code.local_bytes(kernel),
        max_threads: code.max_threads(kernel),
        registers: code.usage(kernel).0.registers,
        capability: info.capability,
        max_dynamic_shared_bytes,
        carveout: carveout.map_or(-1, i32::from),
        clusters,
    })
}

/// Sets an attribute of a kernel, by the number that the runtime and the driver share.
pub(crate) fn set_function_attribute(context: &Context, function: Function, id: u32, value: i32) -> Result {
    context.state().modules.set_attribute(function, id, value)
}

/// Sets the split of L1 and shared memory that a kernel would like, by CUDA's number.
pub(crate) fn set_cache_config(context: &Context, function: Function, config: u32) -> Result {
    device::cache_preference(config)?;
    context.state().modules.functions.get_mut(function).map(|function| function.cache_config = config)
}

/// How many blocks of a kernel one SM holds at once.
pub(crate) fn occupancy(
    context: &Context,
    function: Function,
    threads: u32,
    dynamic_shared_bytes: u64,
) -> Result<u32> {
    valid(threads > 0 && threads <= i32::MAX as u32)?;
    let state = &mut *context.state();
    state.questions.note(attributes::sizes_behind_occupancy());
    let &FunctionState { ref code, ref kernel, max_dynamic_shared_bytes, .. } =
        state.modules.function(function)?;
    let is_allowed = dynamic_shared_bytes <= max_dynamic_shared_bytes.into();
    Ok(if is_allowed { code.occupancy(kernel, threads.into(), dynamic_shared_bytes) } else { 0 })
}

/// The most dynamic shared memory with which an SM still holds `blocks` blocks of a kernel.
pub(crate) fn available_shared_bytes(
    context: &Context,
    function: Function,
    blocks: u32,
    threads: u32,
) -> Result<u64> {
    valid(blocks > 0 && occupancy(context, function, threads, 0)? >= blocks)?;
    let (info, share) = (function_info(context, function)?, device::design().sm.shared_bytes_for(blocks));
    Ok(share.saturating_sub(info.static_shared_bytes).min(info.max_dynamic_shared_bytes).into())
}
