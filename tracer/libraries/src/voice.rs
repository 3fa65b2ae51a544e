//! How the libraries' messages reach the user.

use std::io::Write;
use std::sync::OnceLock;

/// The host's ways to speak.
pub struct Voice {
    /// For a mistake of the program, which gets the status that NVIDIA's library would give.
    pub tell: fn(&str),
    /// For what NVIDIA's library does and ours does not. The run is then not the program's real one.
    pub fail: fn(&str),
}

static VOICE: OnceLock<Voice> = OnceLock::new();

/// Sends messages to the host, and not straight to standard error. Only the first call counts.
pub fn speak_with(voice: Voice) {
    VOICE.get_or_init(|| voice);
}

pub(crate) fn voice() -> &'static Voice {
    fn print(message: &str) {
        let _unreportable = writeln!(std::io::stderr(), "warpreel: {message}");
    }
    VOICE.get().unwrap_or(&Voice { tell: print, fail: print })
}
