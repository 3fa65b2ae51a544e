//! Turns an Accel-Sim trace into a `.reel`.
//!
//! The text is read twice, a line at a time: first for each kernel's instructions, which a `.reel`
//! stores before their launches, and then for the warps.

use std::collections::BTreeMap;
use std::path::Path;

use super::AccelSimError;
use super::kernel_file::{Header, KernelFile};
use super::line::Line;
use super::list::{Command, for_each_command};
use super::statics::Statics;
use crate::trace::*;

/// How to import.
#[derive(Default)]
pub struct ImportOptions<'a> {
    /// Accept launches that lack blocks or have empty warps, and mark them as capped.
    pub allow_incomplete: bool,
    /// Is told the passes over launch files that are done, and how many there are.
    pub progress: Option<&'a dyn Fn(u64, u64)>,
}

/// One kernel of the trace, over all its launches.
#[derive(Default)]
struct Imported {
    statics: Statics,
    /// Set at its first launch.
    stored: Option<(KernelId, Kernel)>,
}

/// What the first pass finds.
#[derive(Default)]
struct Survey {
    /// By name and registers per thread.
    kernels: BTreeMap<(String, u32), Imported>,
    instructions: usize,
    binary_version: u32,
    tracer_version: u32,
}

impl Survey {
    fn kernel(&mut self, header: &Header) -> &mut Imported {
        self.kernels.entry((header.name.clone(), header.registers)).or_default()
    }

    fn add_launch(&mut self, path: &Path, options: &ImportOptions) -> Result<(), AccelSimError> {
        let mut file = KernelFile::open(path)?;
        self.binary_version = self.binary_version.max(file.header.binary_version);
        self.tracer_version = self.tracer_version.max(file.header.tracer_version);
        let (mut instructions, mut blocks) = (self.instructions, 0);
        let statics = &mut self.kernel(&file.header).statics;
        while file.read_block(|_, line| {
            instructions += usize::from(statics.learn(line)?);
            let too_many =
                || format!("the trace has more than {} different instructions", limits::INSTRUCTIONS);
            if instructions > limits::INSTRUCTIONS { Err(too_many()) } else { Ok(()) }
        })? {
            blocks += 1;
        }
        self.instructions = instructions;
        match shortfall(&file, blocks) {
            Some(shortfall) if !options.allow_incomplete => Err(file.lines.error(format!(
                "{shortfall}, so the recording or the copy is incomplete; --allow-incomplete imports it anyway"
            ))),
            _ => Ok(()),
        }
    }
}

fn shortfall(file: &KernelFile, blocks: u64) -> Option<String> {
    let grid_blocks = file.header.launch.grid.count();
    if blocks < grid_blocks {
        return Some(format!("the file has {blocks} of the grid's {grid_blocks} blocks"));
    }
    file.has_empty_warp.then(|| "a warp has no instructions".into())
}

/// Imports the trace whose `kernelslist.g` is at `list`, and writes it at `output`.
pub fn import(list: &Path, output: &Path, options: &ImportOptions) -> Result<(), AccelSimError> {
    let folder = list.parent().unwrap_or(Path::new(""));
    let (mut launches, mut passes) = (0, 0);
    let end = for_each_command(list, |command| {
        launches += u64::from(matches!(command, Command::Launch(_)));
        Ok(())
    })?;
    if launches == 0 {
        return Err(end.error("no line names a launch's file; give the path of a kernelslist.g"));
    }
    let mut count_pass = || {
        passes += 1;
        options.progress.inspect(|progress| progress(passes, 2 * launches));
    };

    let mut survey = Survey::default();
    for_each_command(list, |command| match command {
        Command::Launch(path) => survey.add_launch(&path, options).map(|()| count_pass()),
        Command::Copy { .. } => Ok(()),
    })?;
    let writer = TraceWriter::create(output, &origin(folder, &survey))?;
    let mut importer =
        Importer { writer, survey, streams: BTreeMap::from([(0, StreamId(0))]), stream: 0, launches: 0 };
    for_each_command(list, |command| match command {
        Command::Launch(path) => importer.launch(&path).map(|()| count_pass()),
        Command::Copy { kind, address, bytes } => Ok(importer.copy(kind, address, bytes)?),
    })?;
    Ok(importer.writer.finish()?)
}

fn origin(folder: &Path, survey: &Survey) -> Origin {
    let folder = folder.join(".").canonicalize().unwrap_or_default();
    Origin {
        program: folder.file_name().unwrap_or_default().to_string_lossy().into(),
        toolkit: format!("sm_{} from Accel-Sim's tracer {}", survey.binary_version, survey.tracer_version),
        recorder: env!("CARGO_PKG_VERSION").into(),
        ..Origin::default()
    }
}

/// The binary version that an import put in a trace's origin.
pub(super) fn binary_version(origin: &Origin) -> Option<u32> {
    origin.toolkit.strip_prefix("sm_")?.split(' ').next()?.parse().ok()
}

/// The second pass.
struct Importer {
    writer: TraceWriter,
    survey: Survey,
    streams: BTreeMap<u64, StreamId>,
    /// The stream handle of the last command.
    stream: u64,
    launches: u64,
}

impl Importer {
    /// The text holds no synchronisation, so only running commands one at a time is sure to be right.
    fn enter_stream(&mut self, handle: u64) -> Result<StreamId, TraceError> {
        if std::mem::replace(&mut self.stream, handle) != handle {
            self.writer.event(&Event::HostWait(Awaited::Device))?;
        }
        let fresh = StreamId(self.streams.len() as u32);
        Ok(*self.streams.entry(handle).or_insert(fresh))
    }

    fn copy(&mut self, kind: TransferKind, address: u64, bytes: u64) -> Result<(), TraceError> {
        let stream = self.enter_stream(0)?;
        self.writer.event(&Event::Transfer(Transfer {
            stream,
            kind,
            address,
            row_bytes: bytes,
            rows: 1,
            pitch: bytes,
            source: None,
        }))
    }

    fn launch(&mut self, path: &Path) -> Result<(), AccelSimError> {
        let mut file = KernelFile::open(path)?;
        let header = file.header.clone();
        let stream = self.enter_stream(header.stream)?;
        let Imported { statics, stored } = self.survey.kernel(&header);
        let (id, kernel) = match stored {
            Some(stored) => stored,
            None => {
                let kernel = statics.build_kernel(&header);
                stored.insert((self.writer.kernel(&kernel)?, kernel))
            }
        };
        let launch = Launch { index: self.launches, kernel: *id, stream, ..header.launch };
        self.launches += 1;
        let sink = self.writer.begin_launch(&launch)?;
        let mut recorders: Vec<_> = (0..launch.warps_per_block()).map(|_| sink.recorder()).collect();
        let mut blocks = 0;
        loop {
            let mut active: Vec<_> = (0..recorders.len()).map(|warp| launch.lanes_of_warp(warp)).collect();
            if !file.read_block(|warp, line| {
                let index = statics.index_of(line).ok_or("the file changed while it was read")?;
                recorders[warp].push(step(
                    &header,
                    index,
                    &kernel.instructions[index as usize],
                    line,
                    &mut active[warp],
                ));
                Ok(())
            })? {
                break;
            }
            sink.submit(blocks, &mut recorders)?;
            blocks += 1;
        }
        sink.finish(
            false,
            if shortfall(&file, blocks).is_some() { Outcome::Capped } else { Outcome::Finished },
        )?;
        Ok(())
    }
}

/// A line has only the executed lanes. The active ones stay as they were if a guard can explain the mask.
fn step<'a>(
    header: &Header,
    index: u32,
    instruction: &Instruction,
    line: &'a mut Line,
    active: &mut LaneMask,
) -> Step<'a> {
    let executed = line.mask;
    if instruction.guard.is_none() || executed & !*active != 0 {
        *active = executed;
    }
    let detail = match instruction.memory {
        _ if executed == 0 => Detail::None,
        Some(memory) => {
            let first = line.addresses[executed.trailing_zeros() as usize];
            let (space, base) = memory.space.map_or_else(|| header.window_of(first), |space| (space, 0));
            line.addresses.iter_mut().for_each(|address| *address = address.wrapping_sub(base));
            Detail::Access(space, Addresses::Lanes(&line.addresses))
        }
        // Lines have no barrier numbers, so Accel-Sim too takes each for one of the whole block.
        None if instruction.class == OpClass::Barrier => {
            Detail::Barrier(Arrival { barrier: 0, warps: None, blocking: true })
        }
        None => Detail::None,
    };
    Step { instruction: index, active: *active, executed, detail }
}
