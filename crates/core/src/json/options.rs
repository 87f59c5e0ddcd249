//! Reading an object of options with serde, with errors that name the option.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use strum::VariantNames;

use crate::text;

#[derive(Debug)]
pub enum Flaw {
    NotAnObject,
    Unknown(String),
    Member { name: String, why: String },
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAnObject => f.write_str("it is not a JSON object"),
            // It is cut short, in case a secret has ended up in a key.
            Self::Unknown(name) => write!(f, "{:?} is not known", text::cut(name, 32)),
            Self::Member { name, why } => write!(f, "{name} {why}"),
        }
    }
}

/// From JSON text. An unknown member is refused.
pub fn read_object<T: DeserializeOwned>(json: &str) -> Result<T, Flaw> {
    if !json.trim_start().starts_with('{') {
        return Err(Flaw::NotAnObject);
    }
    read_strictly(&mut serde_json::Deserializer::from_str(json))
}

/// From an object that is parsed already. An unknown member is refused.
pub fn read_members<T: DeserializeOwned>(members: &Map<String, Value>) -> Result<T, Flaw> {
    read_strictly(members)
}

/// The same, but unknown members are passed over.
pub fn read_known_members<T: DeserializeOwned>(members: &Map<String, Value>) -> Result<T, Flaw> {
    read(members)
}

fn read_strictly<'de, T: Deserialize<'de>>(object: impl Deserializer<'de>) -> Result<T, Flaw> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| unknown = unknown.take().or(Some(path.to_string()));
    let options = read(serde_ignored::Deserializer::new(object, &mut note))?;
    unknown.map_or(Ok(options), |name| Err(Flaw::Unknown(name)))
}

fn read<'de, T: Deserialize<'de>>(object: impl Deserializer<'de>) -> Result<T, Flaw> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let Some(name) = error.path().iter().next().map(ToString::to_string) else {
            return Flaw::NotAnObject;
        };
        // The place is in text that the user has not seen in this form.
        let message = error.inner().to_string();
        let why = message.split(" at line ").next().unwrap_or_default();
        // Only our own messages are shown. serde's quote the value, which may be a secret.
        let is_own = why.starts_with("is ") || why.starts_with("must ");
        Flaw::Member { name, why: if is_own { why } else { "has the wrong form" }.to_owned() }
    })
}

/// A string. A number or a boolean stands for its own text, as it does for `->>`.
#[derive(Clone, Debug, Serialize)]
pub struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(de::Error::custom("is not a string")),
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// One of an enum's names, in any letter case and with any spaces around it.
#[derive(Clone, Copy, Serialize)]
pub struct Choice<T>(pub T);

impl<'de, T: FromStr + VariantNames> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let other = |_| de::Error::custom(format_args!("is not one of {}", T::VARIANTS.join(", ")));
        text::parse_choice("choice", &Text::deserialize(deserializer)?).map(Self).map_err(other)
    }
}
