//! A member of an object of options, for which absent and null are not the same.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use crate::error::Result;

/// It is absent only in a struct that has `#[serde(default)]`.
#[derive(Debug, Default)]
pub enum Member<T> {
    #[default]
    Absent,
    Null,
    Given(T),
}

/// What to call a type in an error. serde's own messages quote the value, which may be a secret.
pub trait JsonType {
    const NAME: &str;
}

macro_rules! json_types {
    ($($type:ty => $name:literal),+) => {
        $(impl JsonType for $type {
            const NAME: &str = $name;
        })+
    };
}

json_types! {
    () => "null",
    bool => "boolean",
    i64 => "integer",
    f64 => "number",
    String => "string",
    Vec<Option<String>> => "array of strings",
    Map<String, Value> => "object",
    Value => "object"
}

impl<'de, T: Deserialize<'de> + JsonType> Deserialize<'de> for Member<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong_type = |_| de::Error::custom(format_args!("must be a JSON {}", T::NAME));
        Option::deserialize(deserializer).map(Self::from).map_err(wrong_type)
    }
}

impl<T: JsonSchema> JsonSchema for Member<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

impl<T> From<Option<T>> for Member<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::Given)
    }
}

impl<T> Member<T> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn given(&self) -> Option<&T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }

    pub fn into_given(self) -> Option<T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }

    /// Puts into `field` what `check` makes of a given value. Null puts the field's default there.
    pub fn set<F: Default>(&self, field: &mut F, check: impl FnOnce(&T) -> Result<F>) -> Result<()> {
        match self {
            Self::Absent => {}
            Self::Null => *field = F::default(),
            Self::Given(value) => *field = check(value)?,
        }
        Ok(())
    }

    pub fn set_optional<F>(&self, field: &mut Option<F>, check: impl FnOnce(&T) -> Result<F>) -> Result<()> {
        self.set(field, |value| check(value).map(Some))
    }
}
