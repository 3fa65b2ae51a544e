//! Every key that a build knows, and the way between text and a [`Config`].

use std::collections::BTreeMap;
use std::path::Path;

use super::declare::Section;
use super::key::require_known;
use super::{Config, ConfigError, Key, Kind, Source, Value, suggest, toml_file};

/// The keys, policies, mechanisms and presets of a build.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// The defaults of each part's section.
    sections: Vec<&'static dyn Section>,
    /// The keys of those sections, in order.
    members: Vec<Member>,
    rules: Vec<Rule>,
    presets: &'static [Preset],
    dialects: Vec<Dialect>,
    keys: Vec<Key>,
    names: BTreeMap<&'static str, Vec<&'static str>>,
}

/// A key of a section.
#[derive(Clone, Debug)]
struct Member {
    default: Setting,
    section: &'static dyn Section,
    slot: usize,
}

/// A rule between keys, which no single key's range can state.
pub type Rule = fn(&Config) -> Result<(), ConfigError>;

/// A design that is built in.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// What `--config` calls it.
    pub name: &'static str,
    /// Its TOML, which opens with a comment.
    pub text: &'static str,
}

impl Preset {
    /// What it models, in a line.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

/// The reader of another simulator's config files.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// Whether a file is one of them.
    pub recognises: fn(&Source) -> bool,
    /// Reads one. Files that it names count from the folder.
    pub read: fn(&Schema, &Source, &Path) -> Result<Loaded, ConfigError>,
}

/// A key with its value in some config.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// The dotted name.
    pub name: String,
    /// What it does.
    pub help: &'static str,
    /// The values that it takes.
    pub kind: Kind,
    /// Its value.
    pub value: Value,
}

impl Setting {
    fn of(key: &Key, config: &Config) -> Self {
        Self { name: key.name.to_owned(), help: key.help, kind: key.kind, value: config.value(key) }
    }
}

/// A config as read from a preset or a file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Loaded {
    /// The design, not yet checked: settings may follow.
    pub config: Config,
    /// What the file asks for that is not modelled.
    pub warnings: Vec<String>,
}

impl Schema {
    /// A schema with these presets, the default first, and no keys yet.
    pub fn new(presets: &'static [Preset]) -> Self {
        Self { presets, ..Self::default() }
    }

    /// Adds the keys of a part of the model.
    #[doc(hidden)]
    pub fn add_section<S: Section + Default>(&mut self) {
        let mut defaults = S::default();
        let (section, first) = (defaults.defaults(), self.members.len());
        defaults.keys(&mut |name, help, kind, storage| {
            let default = Setting { name: name.to_owned(), help: help.trim(), kind, value: storage.get() };
            self.members.push(Member { default, section, slot: self.members.len() - first });
        });
        self.sections.push(section);
    }

    /// Adds a rule that [`Self::check`] holds every design to.
    pub fn add_rule(&mut self, rule: Rule) {
        self.rules.push(rule);
    }

    /// Adds a kind of file that [`Self::load`] reads.
    pub fn add_dialect(&mut self, dialect: Dialect) {
        self.dialects.push(dialect);
    }

    /// Every preset, the default first.
    pub fn presets(&self) -> &'static [Preset] {
        self.presets
    }

    /// Refuses a design whose keys contradict each other.
    pub fn check(&self, config: &Config) -> Result<(), ConfigError> {
        self.rules.iter().try_for_each(|rule| rule(config))
    }

    /// Adds the key of a policy or mechanism. Refuses a bad default, and a name that another key has.
    pub fn add_key(&mut self, key: Key) -> Result<(), ConfigError> {
        if self.keys.contains(&key) {
            return Ok(());
        }
        let refuse =
            |why: &str| Err(ConfigError::new(format!("cannot declare the key `{}`: {why}", key.name)));
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
        if !key.name.contains('.')
            || key.name.split('.').any(|part| part.is_empty() || !part.chars().all(plain))
        {
            return refuse("name it `table.key`, in lower case");
        }
        let within =
            |inner: &str, table: &str| inner.strip_prefix(table).is_some_and(|rest| rest.starts_with('.'));
        let clashes =
            |name: &str| same_key(name, key.name) || within(name, key.name) || within(key.name, name);
        if self.keys.iter().any(|other| clashes(other.name))
            || self.members.iter().any(|other| clashes(&other.default.name))
        {
            return refuse("another key has that name");
        }
        if let Err(why) = key.kind.parse(key.default) {
            return refuse(&why);
        }
        self.keys.push(key);
        Ok(())
    }

    /// Adds a name to a family such as `warp scheduler`. A family with no names accepts any.
    pub fn add_name(&mut self, family: &'static str, name: &'static str) {
        self.names.entry(family).or_default().push(name);
    }

    /// The words that a key of this kind takes; none if it takes no words.
    pub fn choices(&self, kind: Kind) -> &[&'static str] {
        match kind {
            Kind::Choice(words) => words,
            Kind::Policy(family) | Kind::Policies(family) => {
                self.names.get(family).map_or(&[], Vec::as_slice)
            }
            _ => &[],
        }
    }

    /// Every key with its value in `config`, in the order of declaration.
    pub fn settings(&self, config: &Config) -> Vec<Setting> {
        let values = self.sections.iter().flat_map(|&section| {
            config.section_like(section).boxed().storage().iter().map(|slot| slot.get()).collect::<Vec<_>>()
        });
        let members =
            self.members.iter().zip(values).map(|(key, value)| Setting { value, ..key.default.clone() });
        members.chain(self.keys.iter().map(|key| Setting::of(key, config))).collect()
    }

    /// One key with its value in `config`. The error for an unknown key lists those near it.
    pub fn setting(&self, config: &Config, name: &str) -> Result<Setting, ConfigError> {
        let name = name.trim();
        let is_named = |other: &str| other.len() == name.len() && same_key(other, name);
        if let Some(key) = self.members.iter().find(|key| is_named(&key.default.name)) {
            let value = config.section_like(key.section).boxed().storage()[key.slot].get();
            return Ok(Setting { value, ..key.default.clone() });
        }
        let added = self.keys.iter().find(|key| is_named(key.name));
        added.map(|key| Setting::of(key, config)).ok_or_else(|| unknown_key(name, &self.settings(config)))
    }

    /// Sets a key to a value as a user types it, and returns the setting in its canonical form.
    pub fn set(&self, config: &mut Config, name: &str, text: &str) -> Result<Setting, ConfigError> {
        let mut setting = self.setting(config, name)?;
        setting.value = self
            .parse(setting.kind, text)
            .map_err(|why| ConfigError::new(format!("`{}`: {why}", setting.name)))?;
        self.apply(config, &setting);
        Ok(setting)
    }

    /// Stores a setting that this schema gave.
    pub fn apply(&self, config: &mut Config, setting: &Setting) {
        if let Some(key) = self.keys.iter().find(|key| key.name == setting.name) {
            // Only departures from the default are kept, so that equal designs compare equal.
            config.extensions.remove(key.name);
            if config.value(key) != setting.value {
                config.extensions.insert(key.name, setting.value.clone());
            }
            return;
        }
        if let Some(key) = self.members.iter().find(|key| key.default.name == setting.name) {
            config.section_mut(key.section).storage()[key.slot].set(setting.value.clone());
        }
    }

    fn parse(&self, kind: Kind, text: &str) -> Result<Value, String> {
        let value = kind.parse(text)?;
        let known = self.choices(kind);
        let (family, names) = match (kind, &value) {
            (Kind::Policy(family), Value::Text(name)) => (family, std::slice::from_ref(name)),
            (Kind::Policies(family), Value::List(names)) => (family, names.as_slice()),
            _ => return Ok(value),
        };
        if !known.is_empty() {
            names.iter().try_for_each(|name| require_known(family, name, known))?;
        }
        Ok(value)
    }

    /// Loads a preset by name, a TOML file or one in a [`Dialect`]. A path counts from `folder`.
    pub fn load(&self, name: &str, folder: &Path) -> Result<Loaded, ConfigError> {
        self.load_nested(name, folder, 0)
    }

    pub(super) fn load_nested(&self, name: &str, folder: &Path, depth: u32) -> Result<Loaded, ConfigError> {
        if let Some(preset) = self.presets.iter().find(|preset| preset.name.eq_ignore_ascii_case(name.trim()))
        {
            // The first preset only spells out the defaults.
            if preset.name == self.presets[0].name {
                return Ok(Loaded::default());
            }
            return toml_file::read(self, &Source::new(preset.name, preset.text), folder, depth);
        }
        let path = folder.join(name);
        if !path.exists() {
            let names: Vec<_> = self.presets.iter().map(|preset| preset.name).collect();
            return Err(ConfigError::new(format!(
                "the config `{name}` is neither a file nor a preset{}; the presets are {}",
                suggest(name, &names),
                names.join(", ")
            )));
        }
        self.read(&Source::read(&path)?, path.parent().unwrap_or(folder), depth)
    }

    /// Reads the text of a config file. Files that it names count from `folder`.
    pub fn parse_file(&self, source: &Source, folder: &Path) -> Result<Loaded, ConfigError> {
        self.read(source, folder, 0)
    }

    fn read(&self, source: &Source, folder: &Path, depth: u32) -> Result<Loaded, ConfigError> {
        if let Some(dialect) = self.dialects.iter().find(|dialect| (dialect.recognises)(source)) {
            return (dialect.read)(self, source, folder);
        }
        toml_file::read(self, source, folder, depth)
    }

    /// The whole config as commented TOML, which loads to the same design.
    pub fn to_toml(&self, config: &Config) -> String {
        toml_file::write(self, config)
    }

    /// The whole config as nested JSON objects, with numbers in their plain units.
    pub fn to_json(&self, config: &Config) -> serde_json::Value {
        let mut root = serde_json::json!({});
        for Setting { name, value, .. } in self.settings(config) {
            *name.split('.').fold(&mut root, |table, part| &mut table[part]) = serde_json::json!(value);
        }
        root
    }
}

/// Keys match whatever their case, and with `-` for `_`.
pub(super) fn same_key(a: &str, b: &str) -> bool {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    a.trim().bytes().map(fold).eq(b.trim().bytes().map(fold))
}

fn unknown_key(name: &str, settings: &[Setting]) -> ConfigError {
    let names: Vec<&str> = settings.iter().map(|setting| setting.name.as_str()).collect();
    let members = |prefix: &str| {
        let mut members: Vec<&str> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.split('.').next()).collect();
        let mut seen = std::collections::BTreeSet::new();
        members.retain(|member| seen.insert(*member));
        members.join(", ")
    };
    let table = name.rsplit_once('.').map_or(name, |(table, _)| table).to_lowercase();
    let known = match members(&format!("{table}.")) {
        keys if keys.is_empty() => format!("keys start with {}", members("")),
        keys => format!("`{table}` has {keys}"),
    };
    ConfigError::new(format!("there is no key `{name}`{}; {known}", suggest(name, &names)))
}
