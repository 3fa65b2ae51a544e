//! The keys and names that policies and mechanisms add to a design.

use warpreel_formats::config::{ConfigError, Schema};

use crate::{Description, Registry};

impl Registry {
    /// The keys and names that configs can use. Refuses a name or a key that is declared twice.
    pub fn schema(&self) -> Result<Schema, ConfigError> {
        let mut schema = super::schema();
        for (position, &Description { family, name, keys, .. }) in self.descriptions().enumerate() {
            if self.descriptions().take(position).any(|other| (other.family, other.name) == (family, name)) {
                return Err(ConfigError::new(format!("the {family} `{name}` is registered twice")));
            }
            schema.add_name(family, name);
            keys.iter().try_for_each(|&key| schema.add_key(key))?;
        }
        Ok(schema)
    }
}
