//! The values of a design's keys.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;

use super::declare::Section;
use super::{Key, Value};

/// A whole GPU design. With no key set, it is the default preset.
#[derive(Debug, Default)]
pub struct Config {
    /// The sections in which a key has been set. The others have their defaults.
    sections: Vec<(TypeId, Box<dyn Section>)>,
    /// The keys of policies and mechanisms that depart from their defaults.
    pub(super) extensions: BTreeMap<&'static str, Value>,
}

impl Config {
    /// The value of a policy's or mechanism's key.
    ///
    /// # Panics
    /// If the key's own default is not of its kind, which [`Schema::add_key`](super::Schema::add_key) refuses.
    pub fn value(&self, key: &Key) -> Value {
        self.extensions.get(key.name).cloned().unwrap_or_else(|| {
            key.kind.parse(key.default).unwrap_or_else(|error| panic!("default of `{}`: {error}", key.name))
        })
    }

    /// The value of a [`Kind::Number`](super::Kind::Number) key.
    ///
    /// # Panics
    /// If the key is of another kind.
    pub fn number(&self, key: &Key) -> u64 {
        let Value::Number(number) = self.value(key) else { panic!("`{}` is no number key", key.name) };
        number
    }

    /// The value of a [`Kind::Flag`](super::Kind::Flag) key.
    ///
    /// # Panics
    /// If the key is of another kind.
    pub fn flag(&self, key: &Key) -> bool {
        let Value::Flag(flag) = self.value(key) else { panic!("`{}` is no flag key", key.name) };
        flag
    }

    /// The section of this type, unless it has its defaults.
    #[doc(hidden)]
    pub fn section<S: Section>(&self) -> Option<&S> {
        (self.find(TypeId::of::<S>())? as &dyn Any).downcast_ref()
    }

    /// The section that has these defaults, to change.
    #[doc(hidden)]
    pub fn section_mut(&mut self, defaults: &dyn Section) -> &mut dyn Section {
        let id = (defaults as &dyn Any).type_id();
        let position = self.sections.iter().position(|(other, _)| *other == id).unwrap_or_else(|| {
            self.sections.push((id, defaults.boxed()));
            self.sections.len() - 1
        });
        &mut *self.sections[position].1
    }

    /// The section that has these defaults.
    pub(super) fn section_like(&self, defaults: &'static dyn Section) -> &dyn Section {
        self.find((defaults as &dyn Any).type_id()).unwrap_or(defaults)
    }

    fn find(&self, id: TypeId) -> Option<&dyn Section> {
        self.sections.iter().find(|(other, _)| *other == id).map(|(_, section)| &**section)
    }

    fn sections_agree_with(&self, other: &Self) -> bool {
        self.sections.iter().all(|(_, section)| section.equals(other.section_like(section.defaults())))
    }
}

impl Clone for Config {
    fn clone(&self) -> Self {
        let sections = self.sections.iter().map(|(id, section)| (*id, section.boxed())).collect();
        Self { sections, extensions: self.extensions.clone() }
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.extensions == other.extensions
            && self.sections_agree_with(other)
            && other.sections_agree_with(self)
    }
}
