//! Code that the program loads while it runs. A library is a module, and its kernels are functions.

use super::{call, context};
use crate::api::abi::{Out, Text, entry_points};
use crate::code::{self, LoadError};
use crate::context::{Function, MemoryKind, Module};
use crate::error::{Error, Result, ensure};
use crate::image::{Image, ImageError};
use crate::process;

fn load(out: Out<Module>, image: std::result::Result<Image, ImageError>) -> Result {
    let (out, context) = (out.required()?, context()?);
    out.set(
        image
            .map_err(LoadError::from)
            .and_then(|image| context.load_module(image))
            .map_err(LoadError::report)?,
    )
}

fn variable(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text, managed: bool) -> Result {
    let variable = context()?.variable(library, &name.get()?)?;
    ensure(!managed || variable.kind == MemoryKind::ManagedVariable, Error::SymbolNotFound)?;
    address.offer(variable.address);
    bytes.offer(variable.bytes);
    Ok(())
}

entry_points! { via call;
    // The options that follow these arguments steer a compiler, and there is none here.
    fn cudaLibraryLoadData(out: Out<Module>, image: u64) { load(out, Image::at(image)) }
    fn cudaLibraryLoadFromFile(out: Out<Module>, path: Text) {
        load(out, Image::from_bytes(&std::fs::read(path.path()?).map_err(|_| Error::FileNotFound)?))
    }
    fn cudaLibraryUnload(library: Module) { context()?.unload_module(library) }

    fn cudaLibraryGetKernel(out: Out<Function>, library: Module, name: Text) {
        let (name, known) = (name.get()?, context()?.kernel_names(library)?);
        out.set(context()?.function(library, &name).inspect_err(|_| {
            process::tell_once(format_args!("the library has no kernel {name}; {}", code::list_kernels(known)));
        })?)
    }
    fn cudaLibraryGetKernelCount(out: Out<u32>, library: Module) { out.set(context()?.kernel_names(library)?.len() as u32) }
    fn cudaLibraryEnumerateKernels(out: Out<Function>, capacity: u32, library: Module) {
        let names = context()?.kernel_names(library)?;
        out.set_all(&names.iter().take(capacity as usize).map(|name| context()?.function(library, name)).collect::<Result<Vec<_>>>()?)
    }
    fn cudaLibraryGetGlobal(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text) { variable(address, bytes, library, name, false) }
    fn cudaLibraryGetManaged(address: Out<u64>, bytes: Out<u64>, library: Module, name: Text) { variable(address, bytes, library, name, true) }
}
