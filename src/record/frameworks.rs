//! The environment in which frameworks that compile code at run time can be recorded.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::library::{Library, cache_folder, prepended};

/// The variables that say where each framework keeps what it has compiled and tuned.
///
/// Recordings need caches of their own. A real GPU must never get PTX that stands in for a cubin, nor a choice that was
/// tuned on the emulator's clock, and the emulator cannot run a cubin that was cached without its PTX.
const CACHES: [(&str, &str); 7] = [
    ("CUPY_CACHE_DIR", "cupy"),
    ("NUMBA_CACHE_DIR", "numba"),
    ("PYCUDA_CACHE_DIR", "pycuda"),
    ("PYTORCH_KERNEL_CACHE_PATH", "torch"),
    ("TORCHINDUCTOR_CACHE_DIR", "inductor"),
    ("TRITON_CACHE_DIR", "triton"),
    ("WARP_CACHE_PATH", "warp"),
];

/// JAX imports every module of the package `jax_plugins`, and nothing else does.
const JAX_PLUGIN: (&str, &str) = ("jax_plugins/warpreel.py", include_str!("jax_plugin.py"));

/// Sets a command's variables. `scratch` lasts as long as the command.
pub(super) fn prepare(command: &mut Command, library: &Library, scratch: &Path) -> io::Result<()> {
    for (variable, name) in CACHES {
        // A cache that the user has placed stays there, as a folder inside it.
        let placed = env::var_os(variable)
            .filter(|path| !path.is_empty())
            .map(|path| PathBuf::from(path).join("warpreel"));
        let lasting = placed.or_else(|| Some(cache_folder()?.join("compiled").join(name)));
        let folder = match lasting.filter(|folder| fs::create_dir_all(folder).is_ok()) {
            Some(folder) => std::path::absolute(folder)?,
            None => fs::create_dir(scratch.join(name)).map(|()| scratch.join(name))?,
        };
        command.env(variable, folder);
    }
    command.env("CUPY_COMPILE_WITH_PTX", "1");
    // CuPy's prebuilt CUB kernels carry PTX for the newest GPUs only, so it must compile its own.
    command.env("CUPY_ACCELERATORS", env::var_os("CUPY_ACCELERATORS").unwrap_or_default());

    // Triton links its launchers against the driver.
    command.env("TRITON_LIBCUDA_PATH", library.folder());

    // JAX's check of versions starts CUPTI, which works only with NVIDIA's driver.
    command.env("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1");
    // XLA's tuner would fill the trace with trial runs, to compare them on a clock that measures nothing. Later flags win.
    let flags = ["--xla_gpu_autotune_level=0".into(), env::var_os("XLA_FLAGS").unwrap_or_default()];
    command.env("XLA_FLAGS", flags.join(" ".as_ref()));
    let modules = scratch.join("python");
    let plugin = modules.join(JAX_PLUGIN.0);
    fs::create_dir_all(plugin.parent().unwrap_or(&modules))?;
    fs::write(plugin, JAX_PLUGIN.1)?;
    command.env("PYTHONPATH", prepended(modules.as_ref(), "PYTHONPATH"));
    Ok(())
}
