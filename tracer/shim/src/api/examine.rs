//! Tells `warpreel doctor` whether a program can be recorded, from its file alone.

use std::path::Path;

use warpreel_formats::recording::Examination;

use crate::api::abi::{Out, Text};
use crate::error::{Error, status};
use crate::image::{self, Image, ImageError};
use crate::loader::elf::ElfFile;
use crate::process;

/// Why a runtime without a symbol table cannot be redirected, and what to do about it.
pub(crate) const STRIPPED_RUNTIME: &str = "it holds a copy of the CUDA runtime without a symbol table, which \
    warpreel cannot take over; link it with nvcc's -cudart shared, or do not strip it";

/// The sections in which nvcc puts fat binaries: linked code, and code before a device link.
const DEVICE_SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];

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
    let sections: Vec<_> = DEVICE_SECTIONS.iter().filter_map(|name| Some(file.section(name)?.1)).collect();
    let runtime = if let Some(version) =
        file.own_runtime(&file.cuda_functions()).map(|release| release.version)
    {
        format!("CUDA {}, linked statically", version / 1000)
    } else if !file.imports(&[b"cuda", b"__cuda"]).is_empty() {
        "the shared runtime library".into()
    } else if !sections.is_empty() {
        return Err(STRIPPED_RUNTIME.into());
    } else if !file.imports(&[b"cuInit", b"cuGetProcAddress"]).is_empty() {
        "none; it uses the driver API".into()
    } else {
        return Err(
            "it makes no CUDA call itself; `record` finds out whether it loads a library that does".into()
        );
    };
    note("runtime", runtime);
    if sections.is_empty() {
        return Ok("can be recorded if the device code that it loads is PTX; it holds none itself".into());
    }
    examine_device_code(&sections, note)
}

fn examine_device_code(sections: &[&[u8]], note: Note) -> Result<String, String> {
    let mut image = Image::default();
    let mut missing_ptx = None;
    for section in sections {
        for container in image::containers(section).map_err(|error| error.to_string())? {
            match Image::from_bytes(container) {
                Ok(part) => image.link(part),
                // Linking adds a fat binary of machine code alone, so only a total lack of PTX is fatal.
                Err(error @ ImageError::NoPtx(_)) => missing_ptx = Some(error),
                Err(error) => return Err(error.to_string()),
            }
        }
    }
    let mut kernels = 0;
    for unit in &image.units {
        let module = warpreel_ptx::parse(&unit.text).map_err(|error| format!("in {}: {error}", unit.name))?;
        kernels += module.functions.iter().filter(|function| function.is_kernel).count();
    }
    if let Some(error) = missing_ptx.filter(|_| kernels == 0) {
        return Err(error.to_string());
    }
    note("modules", image.units.len().to_string());
    note("kernels", kernels.to_string());
    Ok("can be recorded".into())
}
