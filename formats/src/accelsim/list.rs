//! The command list. Accel-Sim skips a line that it does not know, and so loses launches in silence.
//! Here every line is read or refused.

use std::path::{Component, Path, PathBuf};

use super::AccelSimError;
use super::line::parse_hex;
use super::lines::Lines;
use crate::trace::TransferKind;

pub enum Command {
    Copy { kind: TransferKind, address: u64, bytes: u64 },
    Launch(PathBuf),
}

/// Gives each command to `visit`, and returns the list at its end.
pub fn for_each_command(
    list: &Path,
    mut visit: impl FnMut(Command) -> Result<(), AccelSimError>,
) -> Result<Lines, AccelSimError> {
    let (mut lines, folder) = (Lines::open(list)?, list.parent().unwrap_or(Path::new("")));
    while lines.advance()? {
        if lines.current().contains('\r') {
            return Err(
                lines.error("lines end in a carriage return alone; save the list with Unix line ends")
            );
        }
        let line = lines.current().split('#').next().unwrap_or_default().trim();
        if !line.is_empty() {
            visit(parse(line, folder).map_err(|problem| lines.error(problem))?)?;
        }
    }
    Ok(lines)
}

/// The launches' files that a list names, in order.
pub fn listed_files(list: &Path) -> Result<Vec<PathBuf>, AccelSimError> {
    let mut files = Vec::new();
    for_each_command(list, |command| {
        if let Command::Launch(path) = command {
            files.push(path);
        }
        Ok(())
    })?;
    Ok(files)
}

fn parse(line: &str, folder: &Path) -> Result<Command, String> {
    let fields: Vec<_> = line.split(',').map(str::trim).collect();
    let copies = [("MemcpyHtoD", TransferKind::ToDevice), ("MemcpyDtoH", TransferKind::ToHost)];
    if let Some(&(name, kind)) = copies.iter().find(|(name, _)| name.eq_ignore_ascii_case(fields[0])) {
        let numbers = match fields[1..] {
            [address, bytes] => parse_hex(address).zip(bytes.parse().ok()),
            _ => None,
        };
        let (address, bytes) = numbers.ok_or_else(|| format!("expected {name},ADDRESS,BYTES"))?;
        return Ok(Command::Copy { kind, address, bytes });
    }
    let is_one_name = fields.len() == 1 && !line.contains('\t');
    match line.trim_end_matches(".xz").rsplit('.').next() {
        Some("trace") => {
            Err("this is raw tracer output; run Accel-Sim's post-traces-processing on it".into())
        }
        Some("traceg" | "tracez") if is_one_name => launch_file(line, folder).map(Command::Launch),
        _ if is_one_name && line.starts_with("kernel") => launch_file(line, folder).map(Command::Launch),
        _ => Err(format!(
            "{:?} is neither a copy nor a launch's file; give each a line, or put `#` before this one to leave it out",
            line.chars().take(80).collect::<String>()
        )),
    }
}

/// A stranger's list must not make us read files elsewhere.
fn launch_file(name: &str, folder: &Path) -> Result<PathBuf, String> {
    let absolute = folder.join(".").canonicalize().unwrap_or_default();
    let relative = Path::new(name).strip_prefix(absolute).unwrap_or(Path::new(name));
    let parts = relative.components().filter(|part| *part != Component::CurDir);
    match parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(folder.join(parts.collect::<PathBuf>())),
        false => Err("a launch's file must be in the list's own folder, or in one below it".into()),
    }
}
