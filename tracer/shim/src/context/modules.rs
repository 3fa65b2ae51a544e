//! Loaded modules, their kernels and their variables.

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use warpreel_emulator::Kernel;
use warpreel_formats::trace::{AllocationKind, Awaited};

use super::memory::Allocation;
use super::{Context, Function, MemoryKind, Module, State};
use crate::code::{Code, LoadError};
use crate::error::{Error, Result, valid};
use crate::image::Image;
use crate::{device, process};

/// The attributes of a kernel that a program can set, by CUDA's numbers.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;
const CLUSTER_ATTRIBUTES: Range<u32> = 10..16;

pub(super) struct ModuleState {
    code: Arc<Code>,
    functions: HashMap<String, Function>,
}

pub(super) struct FunctionState {
    pub module: Module,
    pub code: Arc<Code>,
    pub kernel: Kernel,
    name: CString,
    pub max_dynamic_shared_bytes: u32,
    carveout: i32,
    /// By CUDA's number.
    pub cache_config: u32,
    /// Whether it is known that we can run it.
    pub lowered: bool,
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
}

impl State {
    fn function_of(&mut self, module: Module, kernel: Kernel) -> Result<Function> {
        let ModuleState { code, functions } = self.modules.get_mut(module)?;
        let function = functions.entry(kernel.name().to_owned()).or_insert_with(|| {
            self.functions.add(FunctionState {
                module,
                code: Arc::clone(code),
                name: CString::new(kernel.name()).unwrap_or_default(),
                max_dynamic_shared_bytes: device::DEFAULT_SHARED_BYTES
                    .saturating_sub(kernel.info().static_shared_bytes),
                kernel,
                carveout: -1,
                cache_config: 0,
                lowered: false,
            })
        });
        Ok(*function)
    }
}

impl Context {
    /// Parses and links an image, and gives its variables their memory and first values.
    pub(crate) fn load_module(&self, image: Image) -> std::result::Result<Module, LoadError> {
        let mut state = self.state();
        let code = Arc::new(Code::link(&self.worker.memory, image)?);
        for (_, allocation) in code.program.variables() {
            let managed = allocation.kind() == AllocationKind::Managed;
            state.admit(
                allocation,
                if managed { MemoryKind::ManagedVariable } else { MemoryKind::Variable },
                0,
            );
        }
        Ok(state.modules.add(ModuleState { code, functions: HashMap::new() }))
    }

    /// Unloads a module, once the device is idle.
    pub(crate) fn unload_module(&self, module: Module) -> Result {
        self.state().modules.get(module)?;
        let waited = self.wait(Awaited::Device, None);
        let mut state = self.state();
        let ModuleState { code, functions } = state.modules.remove(module)?;
        functions.values().for_each(|function| _ = state.functions.0.remove(function));
        code.program.variables().for_each(|(_, allocation)| state.release(allocation.pointer()));
        waited
    }

    /// Whether a module is still there. A reset unloads them all.
    pub(crate) fn is_loaded(&self, module: Module) -> bool {
        self.state().modules.get(module).is_ok()
    }

    /// The kernel of this name in a module.
    pub(crate) fn function(&self, module: Module, name: &str) -> Result<Function> {
        let mut state = self.state();
        let ModuleState { code, functions } = state.modules.get(module)?;
        if let Some(&function) = functions.get(name) {
            return Ok(function);
        }
        let kernel = code.program.kernel(name).ok_or(Error::SymbolNotFound)?;
        state.function_of(module, kernel)
    }

    /// The names of a module's kernels, in the order of its text.
    pub(crate) fn kernel_names(&self, module: Module) -> Result<Vec<String>> {
        Ok(self
            .state()
            .modules
            .get(module)?
            .code
            .program
            .kernels()
            .map(|kernel| kernel.name().to_owned())
            .collect())
    }

    /// The variable of this name in a module. The address of a texture or surface reference is its handle.
    pub(crate) fn variable(&self, module: Module, name: &str) -> Result<Allocation> {
        let state = self.state();
        let variable = state.modules.get(module)?.code.program.variable(name).ok_or(Error::SymbolNotFound)?;
        state.allocation_starting_at(variable.pointer()).copied()
    }

    /// The address of a kernel's name as a C string, which lasts as long as its module.
    pub(crate) fn function_name(&self, function: Function) -> Result<u64> {
        Ok(self.state().functions.get(function)?.name.as_ptr() as u64)
    }

    /// Where each parameter of a kernel lies among its arguments.
    pub(crate) fn parameters(&self, function: Function) -> Result<Vec<Range<u32>>> {
        Ok(self.state().functions.get(function)?.kernel.info().parameters.clone())
    }

    pub(crate) fn function_info(&self, function: Function) -> Result<FunctionInfo> {
        let state = self.state();
        let &FunctionState { module, ref code, ref kernel, max_dynamic_shared_bytes, carveout, .. } =
            state.functions.get(function)?;
        let (info, (registers, _)) = (kernel.info(), code.registers(kernel));
        Ok(FunctionInfo {
            module,
            static_shared_bytes: info.static_shared_bytes,
            constant_bytes: info.constant_bytes,
            local_bytes: info.local_bytes,
            max_threads: code.max_threads(kernel),
            registers,
            capability: info.capability,
            max_dynamic_shared_bytes,
            carveout,
        })
    }

    /// Sets an attribute of a kernel, by the number that the runtime and the driver share.
    pub(crate) fn set_function_attribute(&self, function: Function, id: u32, value: i32) -> Result {
        let mut state = self.state();
        let function = state.functions.get_mut(function)?;
        match id {
            MAX_DYNAMIC_SHARED_BYTES => {
                let room =
                    device::MAX_SHARED_BYTES.saturating_sub(function.kernel.info().static_shared_bytes);
                function.max_dynamic_shared_bytes =
                    u32::try_from(value).ok().filter(|&bytes| bytes <= room).ok_or(Error::InvalidValue)?;
                let allowed = function.max_dynamic_shared_bytes + function.kernel.info().static_shared_bytes;
                state.options.largest_shared_request = state.options.largest_shared_request.max(allowed);
            }
            PREFERRED_CARVEOUT => valid((-1..=100).contains(&value)).map(|()| function.carveout = value)?,
            _ if CLUSTER_ATTRIBUTES.contains(&id) && value <= 1 => {}
            _ if CLUSTER_ATTRIBUTES.contains(&id) => {
                return Err(super::unsupported("a cluster of thread blocks"));
            }
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    /// Sets the split of L1 and shared memory that a kernel would like, by CUDA's number.
    pub(crate) fn set_cache_config(&self, function: Function, config: u32) -> Result {
        device::cache_preference(config)?;
        self.state().functions.get_mut(function).map(|function| function.cache_config = config)
    }

    /// How many blocks of a kernel one SM holds at once.
    pub(crate) fn occupancy(
        &self,
        function: Function,
        threads: u32,
        dynamic_shared_bytes: u64,
    ) -> Result<u32> {
        valid(threads > 0 && threads <= i32::MAX as u32)?;
        let mut state = self.state();
        for id in device::OCCUPANCY_ATTRIBUTES {
            state.attribute(id)?;
        }
        let &FunctionState { ref code, ref kernel, max_dynamic_shared_bytes, .. } =
            state.functions.get(function)?;
        let is_allowed = dynamic_shared_bytes <= max_dynamic_shared_bytes.into();
        Ok(if is_allowed { code.occupancy(kernel, threads.into(), dynamic_shared_bytes) } else { 0 })
    }

    /// The most dynamic shared memory with which an SM still holds `blocks` blocks of a kernel.
    pub(crate) fn available_shared_bytes(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
    ) -> Result<u64> {
        valid(blocks > 0 && self.occupancy(function, threads, 0)? >= blocks)?;
        let info = self.function_info(function)?;
        let share = process::settings().device.shared_bytes_per_sm / blocks;
        Ok(share.saturating_sub(info.static_shared_bytes).min(info.max_dynamic_shared_bytes).into())
    }
}
