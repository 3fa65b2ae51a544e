//! Writes a `.reel` as an Accel-Sim trace with a line for each step: tracer version 5, or 6 for Hopper.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use liblzma::write::XzEncoder;

use super::line::Layout;
use super::lines::Lines;
use super::nearest::{needs_ampere, needs_hopper};
use super::write_line::{LOCAL_BASE, LineWriter, SHARED_BASE};
use super::{AccelSimError, COMMAND_LIST, import};
use crate::trace::*;

/// Pascal has every opcode that we need for most programs, and runs on any Accel-Sim config.
const PASCAL: u32 = 61;
const AMPERE: u32 = 80;
const HOPPER: u32 = 90;
/// The level of Accel-Sim's own tracer.
const XZ_LEVEL: u32 = 1;

/// Accel-Sim skips a key that it does not know.
const PART_LINE: &str = "-warpreel export = part";

/// How to export.
#[derive(Default)]
pub struct ExportOptions<'a> {
    /// The launches to write, if not all.
    pub launches: Option<&'a LaunchList>,
    /// Mark the files as holding less than the whole program.
    pub is_part: bool,
    /// Compress each launch's file.
    pub xz: bool,
    /// Is given each launch once it is written.
    pub progress: Option<&'a dyn Fn(&TracedLaunch)>,
}

/// Writes [`COMMAND_LIST`] and a file for each launch into a folder that exists.
pub fn export(trace: &Trace, folder: &Path, options: &ExportOptions) -> Result<(), AccelSimError> {
    let version = binary_version(trace);
    write_file(&folder.join(COMMAND_LIST), false, |list| {
        let mut launches = trace.launches();
        for event in trace.events() {
            match event? {
                Event::Transfer(copy)
                    if matches!(copy.kind, TransferKind::ToDevice | TransferKind::ToSymbol) =>
                {
                    let bytes = copy.rows.checked_sub(1).map_or(0, |rows| rows * copy.pitch + copy.row_bytes);
                    writeln!(list, "MemcpyHtoD,{:#018x},{bytes}", copy.address)?;
                }
                Event::Launch(Launch { index, .. }) => {
                    let Some(traced) = launches.next().transpose()? else { break };
                    if options.launches.is_none_or(|chosen| chosen.contains(index)) {
                        let name = file_name(index, options.xz);
                        write_file(&folder.join(&name), options.xz, |out| {
                            if options.is_part {
                                writeln!(out, "{PART_LINE}")?;
                            }
                            write_launch(trace, &traced, version, out)
                        })?;
                        writeln!(list, "{name}")?;
                        options.progress.inspect(|progress| progress(&traced));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    })
}

/// The name of the file that a launch is exported to.
pub fn file_name(launch: u64, xz: bool) -> String {
    format!("kernel-{}.traceg{}", u128::from(launch) + 1, if xz { ".xz" } else { "" })
}

/// Whether a launch's file is of the export of a whole program; `None` if we did not write it.
pub fn is_whole_export(path: &Path) -> Option<bool> {
    let (mut lines, mut is_whole) = (Lines::open(path).ok()?, true);
    while lines.advance().ok()? && lines.current().starts_with('-') {
        is_whole &= lines.current() != PART_LINE;
        if lines.current() == "-nvbit version = none" {
            return Some(is_whole);
        }
    }
    None
}

/// Lets `?` take both kinds of error until the file's name is at hand.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Write(#[from] io::Error),
    Read(#[from] TraceError),
    Named(#[from] AccelSimError),
}

fn write_file(
    path: &Path,
    xz: bool,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
) -> Result<(), AccelSimError> {
    let result = File::create(path).map_err(Failure::from).and_then(|file| {
        if !xz {
            let mut out = BufWriter::new(file);
            return write(&mut out).and_then(|()| Ok(out.flush()?));
        }
        let mut out = BufWriter::new(XzEncoder::new(file, XZ_LEVEL));
        write(&mut out)?;
        Ok(out.into_inner().map_err(io::Error::from)?.try_finish()?)
    });
    result.map_err(|failure| match failure {
        Failure::Write(error) => AccelSimError::Io(path.into(), error),
        Failure::Read(error) => error.into(),
        Failure::Named(error) => error,
    })
}

fn write_launch(
    trace: &Trace,
    traced: &TracedLaunch,
    version: u32,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (launch, kernel) = (&traced.launch, trace.kernel(traced.launch.kernel));
    let has_source_lines = kernel.instructions.iter().any(|instruction| instruction.source.is_some());
    let layout = Layout { version: if version >= HOPPER { 6 } else { 5 }, has_source_lines };
    let mut lines = LineWriter::new(kernel, layout);
    write_header(launch, kernel, version, layout, out)?;
    let (reader, mut second_pass) = (trace.launch_reader(traced)?, WarpCursor::default());
    let (mut all_steps, mut all_lanes) = (0, 0);
    reader.for_each_warp::<Failure>(|block, warp, cursor| {
        if warp == 0 {
            let [x, y, z] = launch.grid.coordinates(block);
            write!(out, "\n#BEGIN_TB\n\nthread block = {x},{y},{z}\n")?;
            if layout.version >= 6 {
                write_cluster(launch, block, out)?;
            }
        }
        // The count comes before the lines, and decoding twice costs less than holding them.
        let mut count = 0;
        while let Some(step) = cursor.next()? {
            count += lines.count(step);
            all_steps += 1;
            all_lanes += u64::from(step.executed.count_ones());
        }
        write!(out, "\nwarp = {warp}\ninsts = {count}\n")?;
        reader.block(block)?.open_warp(warp, &mut second_pass);
        while let Some(step) = second_pass.next()? {
            out.write_all(lines.text(step)?)?;
        }
        if warp as u64 + 1 == launch.warps_per_block() {
            write!(out, "\n#END_TB\n")?;
        }
        Ok(())
    })?;
    Ok(traced.summary.check_totals(all_steps, all_lanes)?)
}

fn write_cluster(launch: &Launch, block: u64, out: &mut dyn Write) -> io::Result<()> {
    let (position, rank) = (launch.grid.coordinates(block), launch.cluster_of(block).1);
    let [x, y, z] = [0, 1, 2].map(|axis| position[axis] / u64::from(launch.cluster.0[axis]));
    let [i, j, k] = launch.cluster.coordinates(rank.into());
    writeln!(out, "cluster id = {x},{y},{z}\ncluster cta = {i},{j},{k}\ncluster rank = {rank}")
}

/// The oldest machine that has an opcode for each instruction, or the one that the trace was imported from.
fn binary_version(trace: &Trace) -> u32 {
    let instructions = || trace.kernels().flat_map(|kernel| &kernel.instructions);
    let has_clusters = || trace.launches().flatten().any(|traced| traced.launch.cluster.count() > 1);
    match import::binary_version(trace.origin()) {
        Some(version) => version,
        None if instructions().any(needs_hopper) || has_clusters() => HOPPER,
        None if instructions().any(|it| needs_ampere(it.class)) => AMPERE,
        None => PASCAL,
    }
}

fn write_header(
    launch: &Launch,
    kernel: &Kernel,
    version: u32,
    layout: Layout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let triple = |Dim3([x, y, z])| format!("({x},{y},{z})");
    let entries = [
        ("kernel name", kernel.name.replace(char::is_control, "_")),
        ("kernel id", (launch.index + 1).to_string()),
        ("grid dim", triple(launch.grid)),
        ("block dim", triple(launch.block)),
        ("shmem", (kernel.static_shared_bytes + launch.dynamic_shared_bytes).to_string()),
        ("nregs", kernel.registers_per_thread.to_string()),
        ("binary version", version.to_string()),
        ("cuda stream id", launch.stream.0.to_string()),
        ("shmem base_addr", format!("{SHARED_BASE:#018x}")),
        ("local mem base_addr", format!("{LOCAL_BASE:#018x}")),
        ("nvbit version", "none".into()),
        ("accelsim tracer version", layout.version.to_string()),
        ("enable lineinfo", u8::from(layout.has_source_lines).to_string()),
    ];
    entries.iter().try_for_each(|(key, value)| writeln!(out, "-{key} = {value}"))?;
    writeln!(
        out,
        "\n#traces format = [line] PC mask destinations opcode sources width [mode addresses] immediate"
    )
}
