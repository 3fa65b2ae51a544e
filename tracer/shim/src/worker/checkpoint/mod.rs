//! Checkpoint and resume.
//!
//! The host program cannot be saved, so a resumed run starts it again. The file is a journal of all
//! that the host learned from the device on the way: copies back, statuses, `printf` output and changes
//! to memory that both sides see. A resumed run checks that the program asks for the same things,
//! answers from the journal without running a kernel, and at the end restores the device.

mod digest;
pub(crate) mod file;
mod format_1;
pub(crate) mod memory;
pub(crate) mod steps;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, TryLockError};

use serde::{Deserialize, Serialize};
use warpreel_emulator::{Kernel, Memory, Suspended};
use warpreel_formats::recording::{CheckpointRequest, numbered};

use self::file::{FileError, Reader, Stored, Writer, by_name};
use self::memory::Shadow;
use self::steps::{Difference, Step};
use super::device_calls::Requests;
use super::family::Request;
use super::{Counters, Environment, GridRequest, Location, Source, Transfer};
use crate::error::{self, Error};
use crate::process;

/// The first value in the file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    program: String,
    arguments: Vec<String>,
    /// Where the state was saved.
    launch: u64,
    warp_instructions: u64,
    /// Whether each allocation followed the one before, as in every run that descends from format 1.
    packs_addresses: bool,
}

impl Stored for Header {
    type Format1 = format_1::Header;

    fn migrate(old: Self::Format1) -> Result<Self, FileError> {
        let format_1::Header { program, arguments, launch, warp_instructions } = old;
        Ok(Self { program, arguments, launch, warp_instructions, packs_addresses: true })
    }
}

/// What a launch by the host had done when it ended, or when the state was saved.
#[derive(Serialize, Deserialize)]
pub(crate) struct Effects {
    pub output: Vec<u8>,
    pub counters: Counters,
    pub ending: Ending,
}

impl Stored for Effects {
    type Format1 = format_1::Effects;

    fn migrate(old: Self::Format1) -> Result<Self, FileError> {
        by_name(&old)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ending {
    /// With this status.
    Ended(u32),
    /// Here is where to go on. Device memory follows, and ends the file.
    Saved(Box<Position>),
}

/// The unfinished work of a launch by the host.
#[derive(Serialize, Deserialize)]
pub(crate) struct Position {
    /// What has yet to start, with the next last.
    pub stack: Vec<Request>,
    /// The grid that is in the middle of its run, with its number and what it has asked for.
    pub running: Option<(u64, GridRequest, Suspended, Requests)>,
}

/// Why a resumed run cannot go on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Differs(String),
}

impl Refusal {
    fn other_allocations() -> Self {
        Self::Differs("the two allocated other memory".into())
    }
}

struct Saving {
    request: CheckpointRequest,
    writer: Writer,
    /// From before the current launch.
    shadow: Option<Shadow>,
}

struct Resuming {
    path: PathBuf,
    header: Header,
    reader: Reader,
}

/// The checkpoint that is being written and the one that is being read, for as long as they are.
#[derive(Default)]
pub(super) struct Journal {
    saving: Option<Saving>,
    resuming: Option<Resuming>,
}

/// The journal, as the device's threads share it.
pub(super) struct Checkpoints {
    journal: Mutex<Journal>,
    in_use: AtomicBool,
    /// Whether work ran out of call order, which a resumed run could not repeat.
    overtaken: AtomicBool,
    /// The first launch that this run executes.
    pub first_launch: u64,
}

impl Checkpoints {
    /// Opens the files of the process with this number. If that fails, there is no point in running it.
    pub(super) fn open(number: u32, memory: &Memory) -> Self {
        let settings = process::settings();
        let resuming = settings.resume.as_ref().map(|path| Resuming::open(numbered(path, number)));
        let first_launch = resuming.as_ref().map_or(0, |resuming| resuming.header.launch);
        let packs_addresses = resuming.as_ref().is_some_and(|resuming| resuming.header.packs_addresses);
        if packs_addresses {
            memory.pack_addresses();
        }
        let saving = settings.checkpoint.as_ref().map(|request| {
            let request = CheckpointRequest { path: numbered(&request.path, number), ..*request };
            if resuming.as_ref().is_some_and(|from| {
                (request.launch, request.warp_instructions)
                    <= (from.header.launch, from.header.warp_instructions)
            }) {
                process::stop("the new checkpoint must lie after the one that the run resumes from");
            }
            Saving::begin(&request, packs_addresses).unwrap_or_else(|error| {
                process::stop(format_args!("cannot write {}: {error}", request.path.display()))
            })
        });
        let journal = Journal { saving, resuming };
        Self {
            in_use: journal.is_open().into(),
            journal: journal.into(),
            overtaken: false.into(),
            first_launch,
        }
    }

    /// While this holds, the host keeps step with the device, so that it sees the same in both runs.
    pub(super) fn in_use(&self) -> bool {
        self.in_use.load(Ordering::Relaxed)
    }

    /// The journal, if work must still go through it.
    pub(super) fn journal(&self) -> Option<MutexGuard<'_, Journal>> {
        match self.in_use().then(|| self.journal.try_lock())? {
            Ok(journal) => Some(journal),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                self.overtaken.store(true, Ordering::Relaxed);
                None
            }
        }
    }

    /// Lets the host run free if both files are done with.
    pub(super) fn update(&self, journal: &mut Journal) {
        if self.overtaken.load(Ordering::Relaxed) {
            journal.give_up("a kernel before it waited for work in another stream");
        }
        self.in_use.store(journal.is_open(), Ordering::Relaxed);
    }

    /// Makes the recording fail if the program ends before a checkpoint's place.
    pub(super) fn close(&self, launches: u64) {
        let Some(mut journal) = self.journal() else { return };
        if let Some(Resuming { path, header, .. }) = journal.resuming.take() {
            let (path, program, launch) = (path.display(), header.program, header.launch);
            process::fail(format_args!(
                "cannot resume from {path}: {program} saved it at launch {launch}, which this run never reached"
            ));
        }
        journal.give_up(format_args!("the program made only {launches} launches, which count from 0"));
    }
}

impl Saving {
    fn begin(request: &CheckpointRequest, packs_addresses: bool) -> io::Result<Self> {
        let (mut writer, &CheckpointRequest { launch, warp_instructions, .. }) =
            (Writer::beside(&request.path)?, request);
        writer.value(&Header {
            program: process::program_name(),
            arguments: process::arguments(),
            launch,
            warp_instructions,
            packs_addresses,
        })?;
        Ok(Self { request: request.clone(), writer, shadow: None })
    }

    fn write_effects(&mut self, effects: &Effects) -> io::Result<()> {
        self.shadow.take().map_or(Ok(()), |shadow| shadow.write_changes(&mut self.writer))?;
        self.writer.value(effects)
    }
}

impl Resuming {
    fn open(path: PathBuf) -> Self {
        match Reader::open(&path).and_then(|mut reader| Ok((reader.value()?, reader))) {
            Ok((header, reader)) => Self { path, header, reader },
            Err(error) => process::stop(format_args!("cannot resume from {}: {error}", path.display())),
        }
    }

    /// The result of a read that succeeded. After any other, what the program computes would be wrong.
    fn read<T>(&mut self, read: impl FnOnce(&mut Reader) -> Result<T, Refusal>) -> T {
        read(&mut self.reader).unwrap_or_else(|refusal| self.refuse(&refusal))
    }

    fn refuse(&self, refusal: &Refusal) -> ! {
        let command =
            |program: &str, arguments: &[String]| [&[program.to_owned()], arguments].concat().join(" ");
        let (then, now) = (
            command(&self.header.program, &self.header.arguments),
            command(&process::program_name(), &process::arguments()),
        );
        let path = self.path.display();
        match refusal {
            Refusal::File(error) => process::stop(format_args!("cannot resume from {path}: {error}")),
            Refusal::Differs(how) => process::stop(format_args!(
                "cannot resume {now:?} from {path}, which was saved by another program, or with other launches or input ({then:?}): {how}"
            )),
        }
    }

    /// Checks that the checkpoint's run did the same at this point.
    fn expect(&mut self, step: &Step, kernel: Option<&Kernel>) {
        let saved: Step = self.read(|reader| Ok(reader.value()?));
        let is_same_command = || {
            self.header.program == process::program_name() && self.header.arguments == process::arguments()
        };
        match step.difference_from(&saved, kernel) {
            None => {}
            Some(Difference::Certain(how)) => self.refuse(&Refusal::Differs(how)),
            Some(Difference::Possible) if !is_same_command() => {
                self.refuse(&Refusal::Differs(format!("{step} has other data")))
            }
            Some(Difference::Possible) => {
                _ = process::tell_once(format_args!(
                    "warning: {} is from warpreel 0.1, and cannot tell whether the program's data has changed or only its \
                 padding and pointers; the device goes on from the saved data. A new checkpoint can tell",
                    self.path.display()
                ))
            }
        }
    }
}

impl Journal {
    fn is_open(&self) -> bool {
        self.saving.is_some() || self.resuming.is_some()
    }

    /// The launch, and the count of its warp instructions, at which to save.
    pub(super) fn target(&self) -> Option<(u64, u64)> {
        self.saving.as_ref().map(|saving| (saving.request.launch, saving.request.warp_instructions))
    }

    /// Drops the checkpoint that is being written, if any. The program runs on, and the recording fails.
    pub(super) fn give_up(&mut self, why: impl std::fmt::Display) {
        if let Some(Saving { request, .. }) = self.saving.take() {
            process::fail(format_args!(
                "no checkpoint was saved in {} at launch {}: {why}",
                request.path.display(),
                request.launch
            ));
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut Saving) -> io::Result<()>) {
        if let Some(Err(error)) = self.saving.as_mut().map(write) {
            self.give_up(error);
        }
    }

    fn note(&mut self, step: &Step, kernel: Option<&Kernel>) {
        self.resuming.iter_mut().for_each(|resuming| resuming.expect(step, kernel));
        self.write(|saving| saving.writer.value(step));
    }

    /// Carries out a transfer. What it brings from the device comes from the journal, or goes into it.
    pub(super) fn transfer(&mut self, transfer: &Transfer, memory: &Memory) -> error::Result {
        self.note(&Step::of_transfer(transfer, memory), None);
        let from_device = matches!(transfer.from, Source::Memory(from) if from.location == Location::Device);
        if !from_device || transfer.to.location == Location::Device {
            return transfer.run(memory);
        }
        let (to, mut buffer) = (transfer.to, Vec::new());
        if self.resuming.is_none() {
            transfer.run(memory).inspect_err(|_| self.give_up("a copy before it failed"))?;
        }
        for (address, bytes) in to.pieces(transfer.extent) {
            buffer.resize(bytes, 0);
            match &mut self.resuming {
                Some(resuming) => {
                    resuming.read(|reader| Ok(reader.raw(&mut buffer)?));
                    to.write(memory, address, &buffer)?;
                }
                None => to.read(memory, address, &mut buffer)?,
            }
            self.write(|saving| saving.writer.raw(&buffer));
        }
        Ok(())
    }

    /// Notes that the host launches a kernel. Returns what that did in the checkpoint's run, if it is not to run.
    pub(super) fn begin_launch(
        &mut self,
        request: &GridRequest,
        environment: &Environment,
        memory: &Memory,
    ) -> Option<Effects> {
        self.note(&Step::of_launch(request, environment, memory), Some(&environment.root));
        self.saving.iter_mut().for_each(|saving| saving.shadow = Some(Shadow::of(memory)));
        Some(self.resuming.as_mut()?.read(|reader| {
            memory::apply_changes(reader, memory)?;
            let effects: Effects = reader.value()?;
            let is_known = !matches!(effects.ending, Ending::Ended(status) if status != 0 && Error::from_code(status).is_none());
            if is_known && effects.counters.are_plausible() { Ok(effects) } else { Err(FileError::Damaged.into()) }
        }))
    }

    pub(super) fn end_launch(&mut self, effects: &Effects) {
        self.write(|saving| saving.write_effects(effects));
    }

    /// Restores device memory, which ends the resume, provided that the rest then proves `sound`.
    pub(super) fn finish_resuming(&mut self, memory: &Memory, sound: impl FnOnce() -> bool) {
        let Some(mut resuming) = self.resuming.take() else { return };
        resuming.read(|reader| memory::restore(reader, memory));
        if !sound() {
            resuming.refuse(&FileError::Damaged.into());
        }
        process::tell(format_args!(
            "resumed from {} at launch {}",
            resuming.path.display(),
            resuming.header.launch
        ));
    }

    /// Saves the device's state, and completes the file.
    pub(super) fn save(&mut self, effects: &Effects, memory: &Memory) {
        self.write(|saving| {
            saving.write_effects(effects).and_then(|()| memory::save(&mut saving.writer, memory))
        });
        let Some(Saving { request: CheckpointRequest { path, .. }, writer, .. }) = self.saving.take() else {
            return;
        };
        match writer.finish(&path) {
            Ok(()) => _ = process::report(|report| report.checkpoint_saved = true),
            Err(error) => process::fail(format_args!("cannot write {}: {error}", path.display())),
        }
    }
}
