//! Code that the program loads while it runs. A library is a module, and its kernels are functions.

use super::{call, context};
use crate::api::abi::{In, Out, Text, entry_points};
use crate::api::driver::loading::{CompilerOptions, find_function};
use crate::context::{Function, MemoryKind, Module, modules};
use crate::error::{Error, Result, ensure};
use crate::host::Pointer;

fn variable(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text, managed: bool) -> Result {
    let variable = modules::variable(context()?, library, &name.get()?)?;
    ensure(!managed || variable.kind == MemoryKind::ManagedVariable, Error::SymbolNotFound)?;
    address.offer(variable.address);
    bytes.offer(variable.bytes);
    Ok(())
}

entry_points! { via call;
    fn cudaLibraryLoadData(out: Out<Module>, image: Pointer, options: In<u32>, values: Out<Pointer>, count: u32) {
        CompilerOptions::of_library(options, values, count)?.load_at(out, image)
    }
    fn cudaLibraryLoadFromFile(out: Out<Module>, path: Text, options: In<u32>, values: Out<Pointer>, count: u32) {
        CompilerOptions::of_library(options, values, count)?.load_file(out, path)
    }
    fn cudaLibraryUnload(library: Module) { modules::unload(context()?, library) }

    fn cudaLibraryGetKernel(out: Out<Function>, library: Module, name: Text) { out.set(find_function(library, &name.get()?)?) }
    fn cudaLibraryGetKernelCount(out: Out<u32>, library: Module) { out.set(modules::kernel_names(context()?, library)?.len() as u32) }
    fn cudaLibraryEnumerateKernels(out: Out<Function>, capacity: u32, library: Module) {
        let names = modules::kernel_names(context()?, library)?;
        out.set_all(&names.iter().take(capacity as usize).map(|name| modules::function(context()?, library, name)).collect::<Result<Vec<_>>>()?)
    }
    fn cudaLibraryGetGlobal(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text) { variable(address, bytes, library, name, false) }
    fn cudaLibraryGetManaged(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text) { variable(address, bytes, library, name, true) }
}
