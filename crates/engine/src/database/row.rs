//! Reading a row into a struct with serde. Each field is the column of its name.

use std::borrow::Cow;

use angarium_core::error::{Error, Result};
use serde::de::value::{Error as Mismatch, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::{Parsed, Value};

pub trait Row {
    /// The column's index. `guess` is where to begin looking.
    fn position(&self, column: &str, guess: usize) -> Option<usize>;

    /// A column is converted only when it is asked for.
    fn value(&self, index: usize) -> Value<'_>;

    /// A `jsonpath` column, ready to be evaluated.
    fn path(&self, column: &str) -> Option<Parsed>;

    fn read<'r, T: Deserialize<'r>>(&'r self) -> Result<T> {
        T::deserialize(Fields { row: self, names: &[], next: 0 }).map_err(unreadable)
    }

    fn get<'r, T: Deserialize<'r>>(&'r self, column: &str) -> Result<T> {
        self.value(self.position(column, 0).ok_or_else(|| unreadable(missing(column)))?).read()
    }

    fn read_only_column<'r, T: Deserialize<'r>>(&'r self) -> Result<T> {
        self.value(0).read()
    }
}

impl<'a> Value<'a> {
    pub fn read<T: Deserialize<'a>>(self) -> Result<T> {
        T::deserialize(self).map_err(unreadable)
    }
}

/// Reads a struct of options from a function's arguments. `argument` gives those that are there.
pub fn read_given<'a, T: Deserialize<'a>>(argument: impl Fn(&str) -> Result<Option<Value<'a>>>) -> Result<T> {
    let mut given = Vec::new();
    for &name in serde_aux::serde_introspection::serde_introspect::<T>() {
        given.extend(argument(name)?.map(|value| (name, value)));
    }
    serde_path_to_error::deserialize(MapDeserializer::<_, Mismatch>::new(given.into_iter())).map_err(|why| {
        Error::invalid(format!("{} {}", why.path(), why.inner()), "See the manual for this option's form.")
    })
}

fn missing(column: &str) -> Mismatch {
    de::Error::custom(format_args!("there is no column {column}"))
}

fn unreadable(why: Mismatch) -> Error {
    Error::internal(format!("could not read a row: {why}"))
}

struct Fields<'r, R: ?Sized> {
    row: &'r R,
    /// Those that are still to be read.
    names: &'static [&'static str],
    /// Queries mostly list their columns in the order of the fields.
    next: usize,
}

impl<'r, R: Row + ?Sized> Deserializer<'r> for Fields<'r, R> {
    type Error = Mismatch;

    fn deserialize_struct<V: Visitor<'r>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_seq(Self { names, ..self })
    }

    fn deserialize_any<V: Visitor<'r>>(self, _: V) -> Result<V::Value, Mismatch> {
        Err(de::Error::custom("only a struct can hold a whole row"))
    }

    forward_to_deserialize_any! {
        <V: Visitor<'r>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'r, R: Row + ?Sized> SeqAccess<'r> for Fields<'r, R> {
    type Error = Mismatch;

    fn next_element_seed<T: DeserializeSeed<'r>>(&mut self, field: T) -> Result<Option<T::Value>, Mismatch> {
        let Some(name) = self.names.split_off_first() else { return Ok(None) };
        let index = self.row.position(name, self.next).ok_or_else(|| missing(name))?;
        self.next = index + 1;
        let within = |why| de::Error::custom(format_args!("column {name}: {why}"));
        field.deserialize(self.row.value(index)).map(Some).map_err(within)
    }
}

impl<'a> Deserializer<'a> for Value<'a> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(flag) => visitor.visit_bool(flag),
            Self::Int(number) => visitor.visit_i64(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Uuid(id) => visitor.visit_bytes(id.as_bytes()),
            Self::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Self::Text(Cow::Owned(text)) => visitor.visit_string(text),
            Self::Structure(json) => reader(json).deserialize_any(visitor).map_err(de::Error::custom),
            Self::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Self::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.into_iter())),
            Self::Document(_) => Err(de::Error::custom("a parsed document is only a parameter")),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if let Self::Null = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self {
            // This is how serde_json's `RawValue` gets the text, with each number's digits intact.
            Self::Structure(json) => {
                reader(json).deserialize_newtype_struct(name, visitor).map_err(de::Error::custom)
            }
            other => visitor.visit_newtype_struct(other),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self {
            Self::Text(word) => visitor.visit_enum(word.into_deserializer()),
            other => other.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

fn reader(json: &str) -> serde_json::Deserializer<serde_json::de::StrRead<'_>> {
    serde_json::Deserializer::from_str(json)
}

impl<'a> IntoDeserializer<'a, Mismatch> for Value<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::value::RawValue;

    use super::*;

    impl Row for Vec<(&str, Value<'_>)> {
        fn position(&self, column: &str, _: usize) -> Option<usize> {
            self.iter().position(|(name, _)| *name == column)
        }

        fn value(&self, index: usize) -> Value<'_> {
            self[index].1.clone()
        }

        fn path(&self, _: &str) -> Option<Parsed> {
            None
        }
    }

    #[derive(Debug, Deserialize)]
    struct Sample<'r> {
        name: &'r str,
        limits: Vec<Option<i32>>,
        schema: Option<Box<RawValue>>,
    }

    #[test]
    fn fields_are_read_by_name_and_a_missing_column_is_an_error() {
        let mut row = vec![
            ("schema", Value::Structure("[1e400]")),
            ("unused", Value::Null),
            ("limits", Value::Array(vec![Value::Int(1), Value::Null])),
            ("name", Value::Text("a".into())),
        ];
        let Sample { name, limits, schema } = row.read().unwrap();
        assert_eq!((name, limits, schema.unwrap().get()), ("a", vec![Some(1), None], "[1e400]"));
        row.remove(0);
        assert_eq!(
            row.read::<Sample>().unwrap_err().message,
            "could not read a row: there is no column schema"
        );
    }
}
