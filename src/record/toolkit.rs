//! Finds NVIDIA's compiler, and builds a program with it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};

/// The command that installs a compiler. It needs no GPU.
pub(crate) const INSTALL_COMMAND: &str = "python3 -m pip install 'nvidia-cuda-nvcc==13.0.*' \
    'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-nvvm==13.0.*'";

/// A source whose first line starts like this names its own compiler flags there.
const FLAGS_PREFIX: &str = "// nvcc:";

/// A CUDA toolkit from NVIDIA's installer, conda or pip.
pub(crate) struct Toolkit {
    nvcc: PathBuf,
}

impl Toolkit {
    /// The toolkit that the environment names, or else the one that pip installed.
    pub(crate) fn find() -> Result<Self> {
        if let Some(named) = env::var_os("WARPREEL_NVCC") {
            let nvcc = which::which(&named).with_context(|| format!("WARPREEL_NVCC names {named:?}"))?;
            return Self::at(&nvcc);
        }
        match find_tool("nvcc").or_else(nvcc_from_pip) {
            Some(nvcc) => Self::at(&nvcc),
            None => bail!(
                "there is no nvcc on the PATH, in CUDA_HOME or among pip's packages. \
                 This installs one:\n\n    {INSTALL_COMMAND}\n"
            ),
        }
    }

    fn at(nvcc: &Path) -> Result<Self> {
        // nvcc looks for its parts beside the path that it was started by, even if that is a link.
        Ok(Self { nvcc: fs::canonicalize(nvcc)? })
    }

    /// The compiler's path.
    pub(crate) fn nvcc(&self) -> &Path {
        &self.nvcc
    }

    /// The compiler's release, as in `13.0`.
    pub(crate) fn release(&self) -> Result<String> {
        let output = Command::new(&self.nvcc).arg("--version").output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let release = text.split_once("release ").and_then(|(_, rest)| rest.split_once(','));
        Ok(release.with_context(|| format!("{} reports no release", self.nvcc.display()))?.0.to_owned())
    }

    /// Builds `sources` into `executable`, with PTX for `capability` unless `flags` choose another.
    ///
    /// The compiler's messages go to standard error.
    pub(crate) fn compile(
        &self,
        sources: &[PathBuf],
        flags: &[String],
        capability: u32,
        executable: &Path,
    ) -> Result<()> {
        let names = |options: &[&str]| flags.iter().any(|flag| options.iter().any(|o| flag.starts_with(o)));
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.args(sources).args(flags).arg("-o").arg(executable);
        nvcc.args((!names(&["-O"])).then_some("-O2"));
        nvcc.args((!names(&["-std", "--std"])).then_some("-std=c++17"));
        let names_architecture = names(&["-arch", "-gencode", "--gpu-architecture", "--generate-code"]);
        nvcc.args((!names_architecture).then(|| format!("-arch=sm_{capability}")));
        // The wheels keep their libraries in `lib`, but their nvcc looks in `lib64`.
        nvcc.arg("-L").arg(self.nvcc.with_file_name("../lib"));
        let status = nvcc.stdin(Stdio::null()).stdout(io::stderr()).status();
        let status = status.with_context(|| format!("cannot run {}", self.nvcc.display()))?;
        ensure!(status.success(), "nvcc could not build {}", sources[0].display());
        Ok(())
    }
}

/// The flags that a source names on its first line.
pub(crate) fn flags_of(source: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let flags = text.lines().next().and_then(|line| line.strip_prefix(FLAGS_PREFIX)).unwrap_or_default();
    shlex::split(flags).with_context(|| format!("{}:1: a quote is not closed", source.display()))
}

/// The assembler that goes with the compiler. Asking pip would slow every start, so this does not.
pub(crate) fn find_ptxas() -> Option<PathBuf> {
    let beside_named = env::var_os("WARPREEL_NVCC").map(|nvcc| Path::new(&nvcc).with_file_name("ptxas"));
    beside_named.and_then(|path| fs::canonicalize(path).ok()).or_else(|| find_tool("ptxas"))
}

/// One of the toolkit's programs: on the PATH, in CUDA_HOME, or in the Python environment that we are in.
fn find_tool(name: &str) -> Option<PathBuf> {
    let homes = [env::var_os("CUDA_HOME"), env::var_os("CUDA_PATH")];
    let mut in_homes = homes.into_iter().flatten().map(|home| Path::new(&home).join("bin").join(name));
    which::which(name).ok().or_else(|| in_homes.find(|path| path.is_file())).or_else(|| {
        let environment = glob::Pattern::escape(env::current_exe().ok()?.parent()?.parent()?.to_str()?);
        glob::glob(&format!("{environment}/lib/python3*/*-packages/nvidia/cu13/bin/{name}"))
            .ok()?
            .flatten()
            .next()
    })
}

fn nvcc_from_pip() -> Option<PathBuf> {
    let script = "import nvidia; print(*nvidia.__path__, sep='\\n')";
    let output = Command::new("python3").args(["-c", script]).stdin(Stdio::null()).output().ok()?;
    let folders = String::from_utf8_lossy(&output.stdout);
    folders.lines().map(|folder| Path::new(folder).join("cu13/bin/nvcc")).find(|path| path.is_file())
}
