//! Our own words to standard error, and strangers' text made fit for a terminal.

pub(crate) use warpreel_formats::selection::demangle;

pub(crate) fn warn(message: impl std::fmt::Display) {
    eprintln!("warpreel: warning: {}", printable(&message.to_string()));
}

/// Text from a stranger's file, with the control characters that could drive a terminal escaped.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
