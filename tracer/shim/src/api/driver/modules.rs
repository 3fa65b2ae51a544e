//! Loading code. A library is a module, and its kernels are that module's functions.

use super::loading::{CompilerOptions, find_function};
use super::{after_init, in_context};
use crate::api::abi::{In, Out, Text, aliases, entry_points};
use crate::context::{Context, Function, Module, modules};
use crate::error::{Result, valid};
use crate::host::Pointer;

const LAZY_LOADING: u32 = 2;

entry_points! { via in_context;
    fn cuModuleLoad(module: Out<Module>, path: Text) { CompilerOptions::default().load_file(module, path) }
    fn cuModuleLoadData(module: Out<Module>, image: Pointer) { CompilerOptions::default().load_at(module, image) }

    fn cuModuleLoadDataEx(module: Out<Module>, image: Pointer, count: u32, options: In<u32>, values: Out<Pointer>) {
        CompilerOptions::read(count, options, values)?.load_at(module, image)
    }
}

entry_points! { via after_init;
    fn cuLibraryLoadData(library: Out<Module>, image: Pointer, options: In<u32>, values: Out<Pointer>, count: u32) {
        CompilerOptions::of_library(options, values, count)?.load_at(library, image)
    }

    fn cuLibraryLoadFromFile(library: Out<Module>, path: Text, options: In<u32>, values: Out<Pointer>, count: u32) {
        CompilerOptions::of_library(options, values, count)?.load_file(library, path)
    }

    fn cuLibraryGetModule(module: Out<Module>, library: Module) {
        valid(modules::is_loaded(Context::live()?, library)).and_then(|()| module.set(library))
    }

    fn cuModuleUnload(module: Module) { modules::unload(Context::live()?, module) }
    fn cuModuleGetLoadingMode(mode: Out<u32>) { mode.set(LAZY_LOADING) }

    fn cuModuleGetFunction(function: Out<Function>, module: Module, name: Text) {
        function.set(find_function(module, &name.get()?)?)
    }

    fn cuModuleGetFunctionCount(count: Out<u32>, module: Module) {
        count.set(modules::kernel_names(Context::live()?, module)?.len() as u32)
    }

    fn cuModuleEnumerateFunctions(functions: Out<Function>, capacity: u32, module: Module) {
        let names = modules::kernel_names(Context::live()?, module)?;
        let found = names.iter().take(capacity as usize).map(|name| find_function(module, name));
        functions.set_all(&found.collect::<Result<Vec<_>>>()?)
    }

    fn cuModuleGetGlobal_v2(address: Out<u64>, bytes: Out<u64>, module: Module, name: Text) {
        let variable = modules::variable(Context::live()?, module, &name.get()?)?;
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
