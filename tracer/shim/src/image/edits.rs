//! `--dump-ptx` and `--ptx`: PTX goes out to files, and edited files come back in its place.
//!
//! A file is named after a hash of the program's own text, so an edit can never land in another module.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use warpreel_formats::recording::Settings;

use super::{ImageError, Unit};
use crate::process;

static ANY_USED: AtomicBool = AtomicBool::new(false);

/// The file name of a unit with this text: its first kernel, for the reader, and the hash.
pub(super) fn name_for(text: &str) -> String {
    let is_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let kernel =
        text.split_once(".entry ").and_then(|(_, rest)| rest.trim_start().split(|c| !is_name(c)).next());
    let kernel = process::demangled(kernel.unwrap_or("functions"));
    let unqualified = kernel.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
    let label: String = unqualified.chars().filter(|&character| is_name(character)).take(40).collect();
    format!("{label}-{}.ptx", &blake3::hash(text.as_bytes()).to_hex()[..8])
}

/// Dumps the unit and replaces its text, as the settings ask. Returns whether the text changed.
pub(super) fn apply(unit: &mut Unit, settings: &Settings) -> Result<bool, ImageError> {
    let failed =
        |verb, path: &Path, error| ImageError::Edits(format!("cannot {verb} {}: {error}", path.display()));
    if let Some(folder) = &settings.dump_ptx {
        let path = folder.join(&unit.name);
        dump(folder, &path, &unit.text).map_err(|error| failed("write", &path, error))?;
    }
    let Some(path) = settings.ptx.as_ref().map(|folder| folder.join(&unit.name)) else { return Ok(false) };
    let edited = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        read => read.map_err(|error| failed("read", &path, error))?,
    };
    ANY_USED.store(true, Ordering::Relaxed);
    process::tell_once(format_args!("using {} in place of the program's PTX", path.display()));
    let edited = edited.strip_prefix('\u{feff}').unwrap_or(&edited);
    let changed = edited != unit.text;
    (unit.name, unit.text) = (path.display().to_string(), edited.to_owned());
    Ok(changed)
}

/// A file that is already there came from the same text, so it differs only if someone edited it.
fn dump(folder: &Path, path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
        Err(_) if fs::read(path)? != text.as_bytes() => {
            process::tell_once(format_args!("{} has been edited, so it is left as it is", path.display()));
        }
        _ => {}
    }
    Ok(())
}

/// Makes the recording fail if `--ptx` replaced nothing, since its results would pass for the edit's.
pub(crate) fn check_edits_were_used() {
    if let Some(folder) = process::settings().ptx.as_ref().filter(|_| !ANY_USED.load(Ordering::Relaxed)) {
        process::fail(format_args!(
            "no file in {} stands in for PTX that this program loaded; \
             write them with --dump-ptx from this same build, and keep their names",
            folder.display()
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edited_file_replaces_its_unit_and_survives_another_dump() {
        let folder = tempfile::tempdir().unwrap();
        let path = Some(folder.path().to_owned());
        let settings = Settings { dump_ptx: path.clone(), ptx: path, ..Settings::default() };
        let text = ".visible .entry _ZN2ns5saxpyIfEEvi(";
        let original = Unit { name: name_for(text), text: text.into(), max_registers: None };
        assert!(original.name.starts_with("saxpy-"));
        assert!(!apply(&mut original.clone(), &settings).unwrap());

        fs::write(folder.path().join(&original.name), "edited").unwrap();
        let mut unit = original.clone();
        assert!(apply(&mut unit, &settings).unwrap());
        assert_eq!(unit.text, "edited");
    }
}
