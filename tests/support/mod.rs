//! What the end-to-end tests share: the `warpreel` command, and CUDA programs built once.

#![allow(dead_code, reason = "each test binary uses its own part")]

#[path = "../../src/record/toolkit.rs"]
mod toolkit;
mod traces;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use toolkit::Toolkit;

/// A folder under `target/` that outlives the tests.
const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The `warpreel` command. It keeps its shim under `target/`, not in the user's home.
pub fn warpreel() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpreel"));
    command.env("XDG_CACHE_HOME", CACHE);
    command
}

/// A temporary folder to run commands in.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// Writes a made-up trace whose kernel has the file's name.
    pub fn trace(&self, name: &str, blocks: u32, loads: u64) -> &Self {
        self.trace_of_kernel(name, name, blocks, loads)
    }

    pub fn trace_of_kernel(&self, name: &str, kernel: &str, blocks: u32, loads: u64) -> &Self {
        traces::write_trace(&self.path(name), kernel, blocks, loads);
        self
    }

    /// The rows of a CSV file, each by column name.
    pub fn rows(&self, name: &str) -> Vec<std::collections::HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The names in the folder, in order.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned());
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `warpreel` in this folder, with arguments split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = warpreel();
        command.current_dir(self.0.path()).args(shlex::split(arguments).unwrap());
        command
    }

    /// Runs `warpreel ARGUMENTS`.
    pub fn run(&self, arguments: &str) -> Ran {
        Ran::from(&mut self.command(arguments))
    }

    /// Runs `warpreel record OPTIONS -- PROGRAM ARGUMENTS`.
    pub fn record(&self, options: &str, program: impl AsRef<OsStr>, arguments: &[&str]) -> Ran {
        Ran::from(self.command(&format!("record {options} --")).arg(program).args(arguments))
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<&mut Command> for Ran {
    fn from(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks for a non-zero exit, without a panic, and with `message` on standard error.
    #[track_caller]
    pub fn fails_with(self, message: &str) -> Self {
        assert!(self.status.is_some_and(|status| status != 0), "{self:?}");
        assert!(self.stderr.contains(message) && !self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }

    /// Checks output and exit status against a file under `tests/programs`, as `bench/expected/saxpy.1.txt`.
    #[track_caller]
    pub fn matches(self, expected: &str) -> Self {
        let expected = fs::read_to_string(repository("tests/programs").join(expected)).unwrap();
        let actual = match self.status {
            Some(0) => self.stdout.clone(),
            status => format!("{}[exit status {}]\n", self.stdout, status.unwrap_or(-1)),
        };
        assert!(actual == expected, "expected:\n{expected}\nbut got:\n{actual}\n{}", self.stderr);
        self
    }
}

/// The toolkit that `WARPREEL_NVCC` names, or else the one that `warpreel record` would find.
pub(crate) fn toolkit() -> Toolkit {
    Toolkit::find().unwrap_or_else(|error| panic!("{error:#}\n`tests/run` installs a compiler by itself"))
}

/// Builds `tests/programs/NAME.cu`, or the sources in that folder, against the shared runtime.
pub fn program(name: &str) -> PathBuf {
    program_with(name, &["-cudart", "shared"])
}

/// Builds a program with more flags. With none, it links the runtime statically, as plain `nvcc` does.
pub fn program_with(name: &str, flags: &[&str]) -> PathBuf {
    let path = repository("tests/programs").join(name);
    let sources = if path.is_dir() { files_in(&path, "cu") } else { vec![path.with_extension("cu")] };
    let mut flags: Vec<String> = flags.iter().map(|&flag| flag.to_owned()).collect();
    flags.extend(sources.iter().flat_map(|source| toolkit::flags_of(source).unwrap()));

    let toolkit = toolkit();
    let mut key = blake3::Hasher::new();
    key.update(format!("{:?} {flags:?}", toolkit.nvcc()).as_bytes());
    let headers = [files_in(&path, "h"), files_in(path.parent().unwrap(), "h")].concat();
    for file in sources.iter().chain(&headers) {
        key.update(&fs::read(file).unwrap());
    }
    let folder = Path::new(CACHE).join("programs").join(&key.finalize().to_hex()[..16]);
    let executable = folder.join(path.file_name().unwrap());

    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !executable.exists() {
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        provide_libraries(&toolkit, scratch.path());
        flags.push(format!("-L{}", scratch.path().display()));
        toolkit.compile(&sources, &flags, 75, &scratch.path().join("built")).unwrap();
        fs::rename(scratch.path().join("built"), &executable).unwrap();
    }
    executable
}

/// Links the names that `-lcudart`, `-lcuda` and `-lcublas` look for, which the wheels lack.
fn provide_libraries(toolkit: &Toolkit, folder: &Path) {
    if let Some(cudart) = wheel_runtime(toolkit) {
        symlink(cudart, folder.join("libcudart.so")).unwrap();
    }
    for name in ["libcuda.so", "libcublas.so", "libcublasLt.so"] {
        symlink(concat!(env!("OUT_DIR"), "/shim.so"), folder.join(name)).unwrap();
    }
}

fn wheel_runtime(toolkit: &Toolkit) -> Option<PathBuf> {
    toolkit.nvcc().with_file_name("../lib/libcudart.so.13").canonicalize().ok()
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.collect::<BTreeSet<_>>().into_iter().collect()
}
