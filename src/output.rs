//! Our own words to standard error, and strangers' text made fit for a terminal.

pub(crate) fn warn(message: impl std::fmt::Display) {
    eprintln!("warpreel: warning: {}", printable(&message.to_string()));
}

/// Text from a stranger's file, with the control characters that could drive a terminal escaped.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A kernel's C++ name without its parameters, or the name itself if it is not mangled.
pub(crate) fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.to_owned())
}
