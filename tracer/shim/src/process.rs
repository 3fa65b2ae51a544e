//! This process's part in a recording: its settings, its report, and our words on standard error.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use warpreel_formats::recording::{Report, SESSION_VARIABLE, Session, Settings};
use warpreel_formats::trace::{FailureKind, RunFailure};

use crate::error::{Error, Result};

/// Failures beyond these are still told, but not kept in the report.
const MAX_REPORTED_FAILURES: usize = 20;

static SESSION: LazyLock<Option<Session>> =
    LazyLock::new(|| std::env::var_os(SESSION_VARIABLE).map(Session::at));

static MEMBERSHIP: Mutex<Option<Membership>> = Mutex::new(None);

static FIRST_FAILURE: OnceLock<RunFailure> = OnceLock::new();

struct Membership {
    /// A forked child inherits this, and must join under a number of its own.
    pid: u32,
    number: u32,
    report: Report,
}

/// Locks a mutex even after a panic, which has been reported by then and makes the recording fail.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `record` asked for. Outside a recording, programs run with the defaults and leave no trace.
pub(crate) fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let stored = SESSION.as_ref().map(Session::settings).transpose();
        stored
            .inspect_err(|error| {
                tell(format_args!("cannot read the settings, so nothing is recorded: {error}"))
            })
            .ok()
            .flatten()
            .unwrap_or_default()
    });
    &SETTINGS
}

/// The program's file name.
pub(crate) fn program_name() -> String {
    std::env::args_os().next().map(|path| file_name(path.as_ref())).unwrap_or_default()
}

/// The last part of a path, as text.
pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Changes this process's report and stores it. Returns the process's number in the session.
pub(crate) fn report(change: impl FnOnce(&mut Report)) -> u32 {
    let Some(session) = SESSION.as_ref() else { return 0 };
    let mut membership = lock(&MEMBERSHIP);
    let pid = std::process::id();
    membership.take_if(|membership| membership.pid != pid);
    let membership = membership.get_or_insert_with(|| Membership {
        pid,
        number: session.join().unwrap_or(pid),
        report: Report { program: program_name(), ..Report::default() },
    });
    change(&mut membership.report);
    // A helper that launched nothing, such as a compiler's worker, may outlive `record` and its folder.
    if let Err(error) = session.write_report(membership.number, &membership.report)
        && (error.kind() != std::io::ErrorKind::NotFound || membership.report.launches > 0)
    {
        tell(format_args!("cannot report to warpreel record: {error}"));
    }
    membership.number
}

/// Says something on standard error.
pub(crate) fn tell(message: impl Display) {
    // One write keeps the message in one piece, and a closed standard error is no reason to stop.
    let _ = std::io::stderr().write_all(format!("warpreel: {message}\n").as_bytes());
}

/// Says something unless it has been said. Returns whether it was new.
pub(crate) fn tell_once(message: impl Display) -> bool {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let message = message.to_string();
    let new = lock(&TOLD).insert(message.clone());
    if new {
        tell(message);
    }
    new
}

/// Says what we could not do, and makes `record` fail even if the program carries on.
pub(crate) fn fail(message: impl Display) {
    fail_as(FailureKind::Other, message);
}

/// Likewise, and keeps the kind of failure for the trace.
pub(crate) fn fail_as(kind: FailureKind, message: impl Display) {
    let message = message.to_string();
    FIRST_FAILURE.get_or_init(|| RunFailure { kind, reason: message.clone() });
    if tell_once(&message) {
        report(|report| {
            if report.failures.len() < MAX_REPORTED_FAILURES {
                report.failures.push(message);
            }
        });
    }
}

/// Why the recording has failed, if it has.
pub(crate) fn failure() -> Option<&'static RunFailure> {
    FIRST_FAILURE.get()
}

/// Names something that CUDA can do and we cannot, makes the recording fail, and gives the status for it.
pub(crate) fn unsupported(what: impl Display) -> Error {
    fail_as(FailureKind::Unsupported, format_args!("{what} is not supported"));
    Error::NotSupported
}

/// A kernel's name as its author wrote it.
pub(crate) fn demangled(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.to_owned())
}

/// The program's arguments.
pub(crate) fn arguments() -> Vec<String> {
    std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect()
}

/// Ends the program from one of our threads, keeping what it has printed. Its exit handlers do not run,
/// since its own threads are in the middle of their work.
pub(crate) fn exit_now(status: i32) -> ! {
    crate::host::print(b"");
    // SAFETY: this only ends the process.
    unsafe { libc::_exit(status) }
}

/// Says why the program cannot go on, and ends it with a failure.
pub(crate) fn stop(why: impl Display) -> ! {
    fail(why);
    exit_now(1)
}

/// Runs `body`, and turns a panic into an error that makes the recording fail.
pub(crate) fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        fail("an internal error stopped a CUDA call; please report the message above");
        Err(Error::Unknown)
    })
}
