//! Tells `warpreel doctor` whether a program can be recorded, from its file and those of its libraries.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use warpreel_emulator::Memory;
use warpreel_formats::recording::Examination;

use super::abi::{Out, Text};
use super::unsupported;
use crate::code::Code;
use crate::error::{Error, status};
use crate::image::{self, Image, ImageError};
use crate::loader::elf::ElfFile;
use crate::loader::{exports, libraries};
use crate::process::{self, demangled};

/// Why a runtime without a symbol table cannot be redirected, and what to do about it.
pub(crate) const STRIPPED_RUNTIME: &str = "it holds a copy of the CUDA runtime without a symbol table, which \
    warpreel cannot take over; link it with nvcc's -cudart shared, or do not strip it";

/// The sections in which nvcc puts fat binaries: linked code, and code before a device link.
const LINKED_CODE: &str = ".nv_fatbin";
const UNLINKED_CODE: &str = "__nv_relfatbin";
/// The libraries that are replaced, or whose device code never runs.
const NVIDIA_LIBRARIES: [&str; 5] = ["libcuda.", "libcudart.", "libnvidia-", "libnvJitLink.", "libnvrtc"];
const MAX_LISTED: usize = 10;

/// Writes the [`Examination`] of a file as JSON.
#[unsafe(no_mangle)]
extern "C" fn warpreelExamine(path: Text, answer: Out<u8>, capacity: usize) -> u32 {
    status(process::guard(|| {
        let mut facts = Vec::new();
        let verdict = examine(&path.path()?, &mut |topic, fact| facts.push((topic.into(), fact)));
        let json = serde_json::to_string(&Examination { facts, verdict }).map_err(|_| Error::Unknown)?;
        answer.set_text(&json, capacity)
    }))
}

type Note<'a> = &'a mut dyn FnMut(&str, String);

fn examine(path: &Path, note: Note) -> Result<String, String> {
    let file = ElfFile::open(path).map_err(|error| error.to_string())?;
    if file.bytes().starts_with(b"#!") {
        return Ok("a script; each CUDA program that it starts is recorded, so examine those".into());
    }
    if file.section(".text").is_none() {
        return Err("it is no x86-64 Linux program or library".into());
    }
    if file.section(".dynamic").is_none() {
        return Err(
            "it is linked statically, so the shim cannot be loaded into it; link it without -static".into()
        );
    }
    let runtime = runtime_of(&file)?;
    runtime.iter().for_each(|runtime| note("runtime", runtime.clone()));
    check_calls(&file, note)?;
    let cuda_libraries = examine_libraries(path, note)?;
    if has_device_code(&file) {
        return lower_kernels(path, &file, note).map(|()| "can be recorded".into());
    }
    match (runtime, cuda_libraries) {
        (None, 0) => {
            Err("it makes no CUDA call itself; `record` finds out whether it loads a library that does"
                .into())
        }
        (_, 0) => Ok("can be recorded if the device code that it loads is PTX; it holds none itself".into()),
        _ => Ok("its libraries hold PTX; examine each to learn whether all its kernels can run".into()),
    }
}

fn has_device_code(file: &ElfFile) -> bool {
    file.section(LINKED_CODE).or(file.section(UNLINKED_CODE)).is_some()
}

fn containers<'a>(file: &'a ElfFile, section: &str) -> Result<Vec<&'a [u8]>, ImageError> {
    let all = image::containers(file.section(section).map_or(&[], |(_, bytes)| bytes))?;
    Ok(all
        .into_iter()
        .filter(|container| section == LINKED_CODE || !image::holds_device_runtime(container))
        .collect())
}

/// How a file calls CUDA, if it does.
fn runtime_of(file: &ElfFile) -> Result<Option<String>, String> {
    if let Some(release) = file.own_runtime(&file.cuda_functions()) {
        let minor =
            if release.is_exact { format!(".{}", release.version % 1000 / 10) } else { String::new() };
        Ok(Some(format!("CUDA {}{minor}, linked statically", release.version / 1000)))
    } else if !file.imports(&[b"cuda", b"__cuda"]).is_empty() {
        Ok(Some("the shared runtime library".into()))
    } else if has_device_code(file) {
        Err(STRIPPED_RUNTIME.into())
    } else {
        Ok((!file.imports(&[b"cuInit", b"cuGetProcAddress"]).is_empty())
            .then(|| "none; it uses the driver API".into()))
    }
}

/// Fails if a file calls a closed library. Notes the CUDA functions that it may call and we lack.
fn check_calls(file: &ElfFile, note: Note) -> Result<(), String> {
    let text = |name: &CStr| name.to_string_lossy().into_owned();
    let closed: Vec<_> = file
        .imports(&libraries::PREFIXES)
        .into_iter()
        .filter(|name| libraries::is_refused(name))
        .map(text)
        .collect();
    if !closed.is_empty() {
        return Err(format!(
            "it uses libraries of NVIDIA's that hold machine code only: it calls {}",
            listed(&closed, ", ")
        ));
    }
    let is_cuda = |name: &str| {
        name.strip_prefix("cuda")
            .or(name.strip_prefix("cu"))
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let is_lacking = |name: &&CStr| {
        is_cuda(&text(name)) && (exports::address(name).is_none() || unsupported::contains(&text(name)))
    };
    let lacking: Vec<_> = file.imports(&[b"cu"]).into_iter().filter(is_lacking).map(text).collect();
    if !lacking.is_empty() {
        note("lacking", format!("{}; a recording can fail if it calls one", listed(&lacking, ", ")));
    }
    Ok(())
}

/// Fails if a library that a program needs cannot be recorded. Returns how many hold device code.
fn examine_libraries(program: &Path, note: Note) -> Result<usize, String> {
    let mut with_code = 0;
    for (name, path) in libraries_of(program) {
        let is_closed = |prefix: &&[u8]| {
            name.as_bytes().strip_prefix(b"lib").is_some_and(|rest| rest.starts_with(prefix))
        };
        if NVIDIA_LIBRARIES.iter().any(|prefix| name.starts_with(prefix)) || name.starts_with("libcublas") {
            continue;
        }
        let path = path
            .ok_or_else(|| format!("it needs {name}, which the loader does not find; set LD_LIBRARY_PATH"))?;
        if libraries::PREFIXES.iter().any(is_closed) {
            note("library", format!("{name} is closed; a recording fails if it is used"));
        } else if let Some(file) = ElfFile::open(&path).ok().filter(has_device_code) {
            runtime_of(&file).map_err(|why| format!("in {name}: {why}"))?;
            check_for_ptx(&file).map_err(|error| error.in_library(&path))?;
            note("library", format!("{} holds PTX", path.display()));
            with_code += 1;
        }
    }
    Ok(with_code)
}

/// Each library that the loader would load with a program, and where it finds that. None of their code runs.
fn libraries_of(program: &Path) -> Vec<(String, Option<PathBuf>)> {
    let listing = std::path::absolute(program)
        .and_then(|program| Command::new("ldd").arg(program).stdin(Stdio::null()).output());
    let listing =
        listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let library = |line: &str| {
        let (name, place) = line.split_once(" => ").unwrap_or((line, line));
        let path = place.rsplit_once(" (0x").map(|(path, _)| PathBuf::from(path.trim()));
        let name = process::file_name(name.split(" (0x").next()?.trim().as_ref());
        (path.is_some() || place == "not found").then_some((name, path))
    };
    listing.lines().filter_map(library).collect()
}

/// Fails if a file has kernels without PTX. A device link keeps only machine code, so then what went into it counts.
fn check_for_ptx(file: &ElfFile) -> Result<(), ImageError> {
    let unlinked = containers(file, UNLINKED_CODE)?;
    let sources = if unlinked.is_empty() { containers(file, LINKED_CODE)? } else { unlinked };
    sources.into_iter().try_for_each(image::check_for_ptx)
}

/// Fails unless every kernel of a file can run.
fn lower_kernels(path: &Path, file: &ElfFile, note: Note) -> Result<(), String> {
    let is_library = process::file_name(path).contains(".so");
    let explain = |error: ImageError| if is_library { error.in_library(path) } else { error.to_string() };
    check_for_ptx(file).map_err(explain)?;
    let mut unlinked = Image::default();
    for container in containers(file, UNLINKED_CODE).map_err(explain)? {
        unlinked.link(Image::from_bytes(container).unwrap_or_default());
    }
    let whole = containers(file, LINKED_CODE).map_err(explain)?;
    let is_device_linked = !unlinked.units.is_empty();
    let whole = whole.into_iter().filter(|container| !is_device_linked || image::has_ptx_entry(container));
    let images = whole.filter_map(|container| match Image::from_bytes(container) {
        Err(ImageError::NoPtx(_)) => None,
        read => Some(read),
    });

    let (mut modules, mut kernels, mut refusals) = (0, 0, Vec::new());
    for image in images.chain([Ok(unlinked)]) {
        let image = image.map_err(explain)?;
        modules += image.units.len();
        let code = Code::link(&Arc::new(Memory::new(u64::MAX)), image).map_err(|error| error.message)?;
        for kernel in code.program.kernels() {
            kernels += 1;
            refusals.extend(
                kernel.describe().err().map(|fault| format!("{}: {fault}", demangled(kernel.name()))),
            );
        }
    }
    note("modules", modules.to_string());
    note("kernels", kernels.to_string());
    match refusals.len() {
        0 => Ok(()),
        count => Err(format!(
            "{count} of its kernels cannot run, and a recording fails if it launches one: {}",
            listed(&refusals, "; ")
        )),
    }
}

fn listed(items: &[String], separator: &str) -> String {
    let more =
        items.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    items.iter().take(MAX_LISTED).chain(&more).map(String::as_str).collect::<Vec<_>>().join(separator)
}
