//! Writes a `.reel` as an Accel-Sim trace of tracer version 5, with a line for each step.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use liblzma::write::XzEncoder;

use super::lines::Lines;
use super::opcodes::{nearest_opcode, needs_ampere};
use super::{AccelSimError, COMMAND_LIST, WINDOW_BYTES, import, statics};
use crate::trace::*;

/// Pascal has every opcode that we need for most programs, and runs on any Accel-Sim config.
const PASCAL: u32 = 61;
const AMPERE: u32 = 80;
/// Above any address of a program.
const SHARED_BASE: u64 = 0xff00_0000_0000;
const LOCAL_BASE: u64 = SHARED_BASE + WINDOW_BYTES;
const MAX_DESTINATIONS: usize = 1;
const MAX_SOURCES: usize = 4;
/// R255 always reads as zero.
const REGISTERS: u32 = 255;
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
    let mut instructions = trace.kernels().flat_map(|kernel| &kernel.instructions);
    let version = import::binary_version(trace.origin())
        .unwrap_or_else(|| if instructions.any(|it| needs_ampere(it.class)) { AMPERE } else { PASCAL });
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
    let mut lines = LineWriter::new(kernel);
    write_header(launch, kernel, version, lines.has_source_lines, out)?;
    let (reader, mut second_pass) = (trace.launch_reader(traced)?, WarpCursor::default());
    let (mut all_steps, mut all_lanes) = (0, 0);
    reader.for_each_warp::<Failure>(|block, warp, cursor| {
        if warp == 0 {
            let [x, y, z] = launch.grid.coordinates(block);
            write!(out, "\n#BEGIN_TB\n\nthread block = {x},{y},{z}\n")?;
        }
        // The count comes before the lines, and decoding twice costs less than holding them.
        let steps_before = all_steps;
        while let Some(step) = cursor.next()? {
            all_steps += 1;
            all_lanes += u64::from(step.executed.count_ones());
        }
        write!(out, "\nwarp = {warp}\ninsts = {}\n", all_steps - steps_before)?;
        reader.block(block)?.open_warp(warp, &mut second_pass);
        while let Some(step) = second_pass.next()? {
            out.write_all(lines.line(step)?)?;
        }
        if warp as u64 + 1 == launch.warps_per_block() {
            write!(out, "\n#END_TB\n")?;
        }
        Ok(())
    })?;
    Ok(traced.summary.check_totals(all_steps, all_lanes)?)
}

fn write_header(
    launch: &Launch,
    kernel: &Kernel,
    version: u32,
    lines: bool,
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
        ("accelsim tracer version", "5".into()),
        ("enable lineinfo", u8::from(lines).to_string()),
    ];
    entries.iter().try_for_each(|(key, value)| writeln!(out, "-{key} = {value}"))?;
    writeln!(
        out,
        "\n#traces format = [line] PC mask destinations opcode sources width [mode addresses] immediate"
    )
}

/// The text of an instruction around its mask and its addresses.
struct Template {
    before_mask: String,
    before_addresses: String,
    after_addresses: String,
    /// What makes its addresses generic ones, if its opcode needs those.
    window_base: u64,
}

/// What can change an instruction's opcode from one step to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variant {
    Access(Space),
    /// A barrier that more lanes of an arrived warp came to. Accel-Sim would count it as an arrival.
    IdleBarrier,
}

struct LineWriter<'a> {
    kernel: &'a Kernel,
    has_source_lines: bool,
    templates: rustc_hash::FxHashMap<(u32, Variant), Template>,
    line: Vec<u8>,
}

impl<'a> LineWriter<'a> {
    fn new(kernel: &'a Kernel) -> Self {
        let has_source_lines = kernel.instructions.iter().any(|instruction| instruction.source.is_some());
        Self { kernel, has_source_lines, templates: Default::default(), line: Vec::new() }
    }

    fn line(&mut self, step: Step) -> io::Result<&[u8]> {
        let instruction = &self.kernel.instructions[step.instruction as usize];
        // A line has one space, so it gets the first part: the global side of an asynchronous copy.
        let step = match step.detail.accesses(step.executed).next() {
            Some((space, executed, addresses)) => {
                Step { executed, detail: Detail::Access(space, addresses), ..step }
            }
            None => step,
        };
        let variant = match step.detail {
            Detail::Access(space, _) => Variant::Access(space),
            Detail::None if instruction.class == OpClass::Barrier && step.executed != 0 => {
                Variant::IdleBarrier
            }
            _ => Variant::Access(instruction.memory.and_then(|memory| memory.space).unwrap_or_default()),
        };
        let new_template = || Template::new(self.kernel, instruction, variant, self.has_source_lines);
        let template = self.templates.entry((step.instruction, variant)).or_insert_with(new_template);
        self.line.clear();
        self.line.extend(template.before_mask.bytes());
        self.line.extend(
            (0..8).rev().map(|digit| b"0123456789abcdef"[(step.executed >> (4 * digit)) as usize & 15]),
        );
        self.line.extend(template.before_addresses.bytes());
        match step.detail {
            Detail::Access(_, addresses) => {
                write_addresses(step.executed, addresses, template.window_base, &mut self.line)?
            }
            _ if instruction.memory.is_some() => self.line.extend(b" 1 0x0 0"),
            _ => {}
        }
        self.line.extend(template.after_addresses.bytes());
        Ok(&self.line)
    }
}

impl Template {
    fn new(kernel: &Kernel, instruction: &Instruction, variant: Variant, has_source_lines: bool) -> Self {
        let is_imported = kernel.register_source == RegisterSource::Imported;
        let original = statics::parse_text(&instruction.text).filter(|_| is_imported);
        let (opcode, immediate) = match (original, variant, instruction.class) {
            (Some((opcode, immediate)), ..) => (opcode.into(), immediate),
            (_, Variant::IdleBarrier, _) => ("NOP".into(), 0),
            (_, Variant::Access(space), OpClass::AsyncWait(groups)) => {
                (nearest_opcode(instruction, space), groups.into())
            }
            (_, Variant::Access(space), _) => (nearest_opcode(instruction, space), 0),
        };
        let is_generic =
            original.is_some() && instruction.memory.is_some_and(|memory| memory.space.is_none());
        // A predicate goes among the registers, so that a branch waits for its comparison.
        let guard = instruction.guard.iter().filter(|_| !is_imported);
        let list = |registers: &mut dyn Iterator<Item = &Register>, most| {
            let number = |register: &Register| {
                if is_imported { register.number.min(REGISTERS) } else { register.id % REGISTERS }
            };
            let names: Vec<_> =
                registers.take(most).map(|register| format!(" R{}", number(register))).collect();
            format!("{}{}", names.len(), names.concat())
        };
        let source_line =
            has_source_lines.then(|| format!("{} ", instruction.source.map_or(0, |source| source.line)));
        Self {
            before_mask: format!("{}{:04x} ", source_line.unwrap_or_default(), instruction.address),
            before_addresses: format!(
                " {} {opcode} {} {}",
                list(&mut instruction.destinations.iter(), MAX_DESTINATIONS),
                list(&mut instruction.sources.iter().chain(guard), MAX_SOURCES),
                instruction.memory.map_or(0, |memory| memory.lane_bytes())
            ),
            after_addresses: format!(" {immediate} \n"),
            window_base: match variant {
                Variant::Access(Space::Shared) if is_generic => SHARED_BASE,
                Variant::Access(Space::Local) if is_generic => LOCAL_BASE,
                _ => 0,
            },
        }
    }
}

/// Chooses between a stride and differences as Accel-Sim's tracer does.
fn write_addresses(
    executed: LaneMask,
    addresses: Addresses,
    window_base: u64,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let first = executed.trailing_zeros();
    let base = addresses.lane(first as usize).wrapping_add(window_base);
    let differences = || {
        let pairs = lanes(executed).zip(lanes(executed).skip(1));
        pairs.map(|(before, after)| addresses.lane(after).wrapping_sub(addresses.lane(before)) as i64)
    };
    let is_unbroken = (executed >> first).trailing_ones() == executed.count_ones();
    let stride = differences().next().filter(|&stride| {
        is_unbroken && i32::try_from(stride).is_ok() && differences().all(|difference| difference == stride)
    });
    match stride {
        Some(stride) => write!(out, " 1 {base:#x} {stride}"),
        None => {
            write!(out, " 2 {base:#x}")?;
            differences().try_for_each(|difference| write!(out, " {difference}"))
        }
    }
}
