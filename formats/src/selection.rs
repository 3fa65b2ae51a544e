//! Choosing launches by their kernel's name and by region, as `record` and `replay` both do.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::trace::Event;

/// The name of the region between `cudaProfilerStart` and `cudaProfilerStop`.
pub const PROFILER_REGION: &str = "cudaProfilerStart";

/// A kernel's C++ name without its parameters, or the name itself if it is not mangled.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.to_owned())
}

/// A regular expression for kernels' names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KernelPattern(Regex);

impl KernelPattern {
    /// Whether it is found in the name as tables show it, or is the name in the PTX. It is not looked for
    /// in a mangled name, where a letter for a parameter's type could match it.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(&demangle(name)) || self.0.as_str() == name
    }
}

impl FromStr for KernelPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| format!("`{text}` is not a regular expression: {error}"))
    }
}

impl TryFrom<String> for KernelPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<KernelPattern> for String {
    fn from(pattern: KernelPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for KernelPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl PartialEq for KernelPattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for KernelPattern {}

/// The regions that are open at some point of a program, whichever thread opened them.
#[derive(Debug, Default)]
pub struct OpenRegions {
    /// The profiler's has no id.
    by_id: HashMap<Option<u64>, String>,
    depths: HashMap<String, usize>,
}

impl OpenRegions {
    /// Takes the program's next event.
    pub fn follow(&mut self, event: &Event) {
        let (id, opened) = match event {
            Event::RegionStart { id, name } => (Some(*id), Some(name.as_str())),
            Event::RegionEnd(id) => (Some(*id), None),
            Event::Profiling(is_on) => (None, is_on.then_some(PROFILER_REGION)),
            _ => return,
        };
        if let Some(closed) = self.by_id.remove(&id)
            && let Some(depth @ 2..) = self.depths.remove(&closed)
        {
            self.depths.insert(closed, depth - 1);
        }
        if let Some(name) = opened {
            self.by_id.insert(id, name.to_owned());
            *self.depths.entry(name.to_owned()).or_default() += 1;
        }
    }

    /// Whether a region of this name is open.
    pub fn contains(&self, name: &str) -> bool {
        self.depths.contains_key(name)
    }

    /// Their names, each once and in no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.depths.keys().map(String::as_str)
    }
}

/// Names for a message: the first few in order, each cut short.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let names: std::collections::BTreeSet<_> = names.into_iter().collect();
    let mut shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{}`", shortened(name))).collect();
    shown.extend((names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN)));
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

/// A kernel's name for a message. That of a template can take a page.
pub fn short_name(name: &str) -> String {
    shortened(&demangle(name))
}

fn shortened(name: &str) -> String {
    const WIDTH: usize = 60;
    match name.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_looked_for_in_the_readable_name() {
        let matches = |pattern: &str| pattern.parse::<KernelPattern>().unwrap().matches("_ZN2ns4workIfEEvPi");
        assert_eq!(
            ["work", "^ns::work<float>$", "_ZN2ns4workIfEEvPi", "Pi", "^work"].map(matches),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn a_name_is_open_until_all_its_regions_have_ended() {
        let mut open = OpenRegions::default();
        let start = |id| Event::RegionStart { id, name: "step".into() };
        let events = [start(1), start(2), Event::RegionEnd(1), Event::RegionEnd(7), Event::RegionEnd(2)];
        let after = |event| {
            open.follow(&event);
            open.contains("step")
        };
        assert_eq!(events.map(after), [true, true, true, true, false]);
    }
}
