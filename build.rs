//! Builds the CUDA shim as a shared library, for the executable to carry.
//!
//! `cargo install` installs only executables, and stable Cargo cannot depend on a `cdylib`. So this
//! runs a second Cargo on a one-line crate that wraps `warpreel-shim`.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crates inside the shim. Each has a build script that tells where its source is.
const CRATES: [&str; 5] = ["shim", "libraries", "emulator", "ptx", "formats"];

const MANIFEST: &str = r#"
[package]
name = "warpreel-cuda"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["cdylib"]

[dependencies]
warpreel-shim = "*"

[workspace]

[profile.dev]
opt-level = 1
debug = false
package.zstd-sys.opt-level = 3
# Its hundreds of entry points are slow to optimise, and none is hot.
package.warpreel-shim.opt-level = 0

[profile.release]
package.warpreel-shim.opt-level = 1

[patch.crates-io]
"#;

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=WARPREEL_SHIM");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let library = if env::var_os("CLIPPY_ARGS").is_some() {
        Vec::new() // Nothing that Clippy checks is ever run.
    } else if let Ok(ready_made) = env::var("WARPREEL_SHIM") {
        println!("cargo::rerun-if-changed={ready_made}");
        fs::read(&ready_made).map_err(|error| format!("WARPREEL_SHIM names {ready_made}: {error}"))?
    } else {
        // OUT_DIR changes with the kind of build, but all builds of a profile can share one shim.
        let profile_dir = out_dir.ancestors().nth(3).unwrap_or(&out_dir);
        fs::read(build_shim(&profile_dir.join("shim"))?)?
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=WARPREEL_SHIM_HASH={:016x}", hasher.finish());
    Ok(fs::write(out_dir.join("shim.so"), library)?)
}

/// Builds the library in `folder`, and returns its path.
fn build_shim(folder: &Path) -> Result<PathBuf> {
    write_wrapper_crate(folder)?;
    let target = env::var("TARGET")?;
    let cargo = |subcommand: &str| {
        let mut command = Command::new(env!("CARGO"));
        command.current_dir(folder).args([subcommand, "--offline", "--target", &target]);
        command.env("CARGO_TARGET_DIR", folder).env("CARGO_BUILD_BUILD_DIR", folder);
        command
    };

    // Without `--locked`, `cargo install` downloads newer crates than the lock file names.
    let lock_file = folder.join("Cargo.lock");
    if fs::copy("Cargo.lock", &lock_file).is_ok() && !cargo("fetch").output()?.status.success() {
        fs::remove_file(&lock_file)?;
    }

    let profile = env::var("PROFILE")?;
    let mut build = cargo("rustc");
    build.args((profile == "release").then_some("--release"));
    build.args(["--", "-Clink-arg=-Wl,-soname,libcuda.so.1"]);
    let versions = source_of("shim")?.join("versions.map");
    build.arg(format!("-Clink-arg=-Wl,--version-script={}", versions.display()));
    if !build.status()?.success() {
        return Err("the CUDA shim did not build; Cargo's messages are above".into());
    }
    Ok(folder.join(target).join(profile).join("libwarpreel_cuda.so"))
}

fn write_wrapper_crate(folder: &Path) -> Result<()> {
    let mut manifest = MANIFEST.to_owned();
    for name in CRATES {
        let source = source_of(name)?;
        println!("cargo::rerun-if-changed={}", source.join("src").display());
        println!("cargo::rerun-if-changed={}", source.join("Cargo.toml").display());
        manifest += &format!("warpreel-{name}.path = {source:?}\n");
    }
    fs::create_dir_all(folder)?;
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("lib.rs", "extern crate warpreel_shim;\n")] {
        // An untouched file spares Cargo a rebuild.
        if fs::read_to_string(folder.join(name)).ok().as_deref() != Some(text) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(())
}

fn source_of(name: &str) -> Result<PathBuf> {
    Ok(env::var(format!("DEP_WARPREEL_{}_SOURCE", name.to_uppercase()))?.into())
}
