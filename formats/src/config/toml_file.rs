//! Our own config files: TOML with a `base` and the keys that differ from it.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::schema::same_key;
use super::{Config, ConfigError, Kind, Loaded, Schema, Setting, Source, Value};

/// The version of the config format that this build writes, and the newest that it reads.
const FORMAT: u64 = 1;
/// Deeper than any real chain of `base` files, and an end to a cycle of them.
const MAX_BASES: u32 = 16;

/// One `key = value` of a TOML file, under its full dotted name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The dotted name.
    pub name: String,
    /// The parts of the name. A quoted part may hold dots.
    pub path: Vec<String>,
    /// The value as it would be typed on a command line, or each element of an array.
    pub values: Vec<String>,
    /// Whether the value is an array.
    pub is_array: bool,
    /// Whether it is a table with no keys, and so has no value.
    pub is_table: bool,
    /// Where the key stands in the text.
    pub span: Range<usize>,
}

impl Entry {
    /// The whole value as it would be typed on a command line.
    pub fn text(&self) -> String {
        self.values.join(",")
    }
}

impl Source {
    /// Reads the text as TOML, and flattens it. The tables of an array are numbered from 0.
    pub fn toml_entries(&self) -> Result<Vec<Entry>, ConfigError> {
        let mut entries = self.toml_entries_and_empty_tables()?;
        entries.retain(|entry| !entry.is_table);
        Ok(entries)
    }

    /// The same, for a file in which a table means something by being there.
    pub fn toml_entries_and_empty_tables(&self) -> Result<Vec<Entry>, ConfigError> {
        let table = DeTable::parse(self.text()).map_err(|error| {
            self.error(error.span().unwrap_or_default(), format!("not valid TOML: {}", error.message()))
        })?;
        let mut entries = Vec::new();
        flatten(&[], table.get_ref(), &mut entries);
        entries.sort_by_key(|entry| entry.span.start);
        for (index, entry) in entries.iter().enumerate().take(MAX_ENTRIES) {
            if entries[..index].iter().any(|earlier| same_key(&earlier.name, &entry.name)) {
                return Err(
                    self.error(entry.span.clone(), format!("`{}` is given twice; keep one", entry.name))
                );
            }
        }
        match entries.get(MAX_ENTRIES) {
            Some(entry) => {
                Err(self.error(entry.span.clone(), format!("more than the limit of {MAX_ENTRIES} keys")))
            }
            None => Ok(entries),
        }
    }
}

const MAX_ENTRIES: usize = 10_000;

fn flatten(prefix: &[String], table: &DeTable, entries: &mut Vec<Entry>) {
    for (key, value) in table {
        let path = [prefix, &[key.get_ref().to_string()]].concat();
        let (values, is_array) = match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => {
                flatten(&path, inner, entries);
                continue;
            }
            DeValue::Table(_) => (Vec::new(), false),
            DeValue::Array(items)
                if !items.is_empty() && items.iter().all(|item| item.get_ref().is_table()) =>
            {
                for (index, inner) in items.iter().filter_map(|item| item.get_ref().as_table()).enumerate() {
                    flatten(&[&path[..], &[index.to_string()]].concat(), inner, entries);
                }
                continue;
            }
            DeValue::Array(items) => (items.iter().map(|item| as_typed(item.get_ref())).collect(), true),
            scalar => (vec![as_typed(scalar)], false),
        };
        let is_table = value.get_ref().is_table();
        entries.push(Entry { name: path.join("."), path, values, is_array, is_table, span: key.span() });
    }
}

fn as_typed(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| integer.to_string(), |number| number.to_string()),
        DeValue::Float(float) => float.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_typed(item.get_ref())).collect::<Vec<_>>().join("+")
        }
        DeValue::Table(_) => "{...}".to_owned(),
    }
}

pub(super) fn read(
    schema: &Schema,
    source: &Source,
    folder: &Path,
    depth: u32,
) -> Result<Loaded, ConfigError> {
    let entries = source.toml_entries()?;
    if entries.is_empty() {
        // More likely a failed copy or script than a wish for the default design.
        let (name, default) = (source.name(), schema.presets().first().map_or("", |preset| preset.name));
        return Err(ConfigError::new(format!(
            "{name} sets no key; for the default design, write `base = \"{default}\"`"
        )));
    }
    let find = |name| entries.iter().find(|entry| same_key(&entry.name, name));
    if let Some(entry) =
        find("format").filter(|entry| !entry.text().parse().is_ok_and(|format: u64| format <= FORMAT))
    {
        let message = format!(
            "this is config format {}, and this warpreel reads up to {FORMAT}; upgrade it",
            entry.text()
        );
        return Err(source.error(entry.span.clone(), message));
    }
    let mut loaded = match find("base") {
        Some(entry) if depth == MAX_BASES => {
            return Err(
                source.error(entry.span.clone(), "`base` files lead in a circle; end the chain at a preset")
            );
        }
        Some(entry) => schema.load_nested(&entry.text(), folder, depth + 1)?,
        None => Loaded::default(),
    };
    for entry in
        entries.iter().filter(|entry| !same_key(&entry.name, "format") && !same_key(&entry.name, "base"))
    {
        schema
            .set(&mut loaded.config, &entry.name, &entry.text())
            .map_err(|error| source.error(entry.span.clone(), error))?;
    }
    Ok(loaded)
}

pub(super) fn write(schema: &Schema, config: &Config) -> String {
    let mut tables: Vec<(String, String)> = vec![(String::new(), format!("format = {FORMAT}\n"))];
    for setting in schema.settings(config) {
        let (table, key) = setting.name.rsplit_once('.').unwrap_or(("", &setting.name));
        let position = tables.iter().position(|(name, _)| name == table).unwrap_or_else(|| {
            tables.push((table.to_owned(), format!("\n[{table}]\n")));
            tables.len() - 1
        });
        let _ =
            writeln!(tables[position].1, "# {}\n{key} = {}", comment(schema, &setting), literal(&setting));
    }
    tables.into_iter().map(|(_, text)| text).collect()
}

fn comment(schema: &Schema, setting: &Setting) -> String {
    let help = setting.help.replace('\n', " ");
    match (setting.kind, schema.choices(setting.kind)) {
        (Kind::Number(unit, ..), _) if !unit.name().is_empty() => format!("{help} ({})", unit.name()),
        (_, []) => help,
        (_, choices) => format!("{help} ({})", choices.join(", ")),
    }
}

fn literal(setting: &Setting) -> String {
    let typed = setting.kind.format(&setting.value);
    match &setting.value {
        Value::List(names) => toml::Value::from(names.clone()).to_string(),
        Value::Number(_) if typed.parse::<i64>().is_ok() => typed,
        Value::Real(real) => toml::Value::from(*real).to_string(),
        Value::Flag(_) => typed,
        _ => toml::Value::from(typed).to_string(),
    }
}
