//! The values that go into statements, and that come out of them.

use std::borrow::Cow;

use uuid::Uuid;

use super::Parsed;
use crate::time::Time;

/// The type of a parameter. The numbers are Postgres's own OIDs for it, which never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
pub enum Type {
    Bool = 16,
    Bytea = 17,
    Int8 = 20,
    Int4 = 23,
    Text = 25,
    Tid = 27,
    Json = 114,
    Float8 = 701,
    Timestamptz = 1184,
    Uuid = 2950,
    Jsonb = 3802,
}

/// A column's type decides which of these it is read as. One that is not named here is read as its text.
#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// An integer or an OID, a [`Time`] or a [`RowId`].
    Int(i64),
    /// A `double precision`, or the seconds of an `interval`.
    Float(f64),
    Uuid(Uuid),
    /// Text, or the text of a `json`, which is never parsed.
    Text(Cow<'a, str>),
    /// A `jsonb` or a composite value as JSON, which is read into a type of that shape.
    Structure(&'a str),
    Bytes(&'a [u8]),
    Array(Vec<Value<'a>>),
    Document(Parsed),
}

/// A parameter: one value of a type, or an array of them.
#[derive(Clone)]
pub struct Arg<'a> {
    pub of_type: Type,
    pub value: Value<'a>,
}

pub trait Param<'a> {
    const TYPE: Type;

    fn into_value(self) -> Value<'a>;
}

impl<'a, T: Param<'a>> From<T> for Arg<'a> {
    fn from(value: T) -> Self {
        Self { of_type: T::TYPE, value: value.into_value() }
    }
}

pub fn array<'a, T: Param<'a>>(items: impl IntoIterator<Item = T>) -> Arg<'a> {
    Arg { of_type: T::TYPE, value: Value::Array(items.into_iter().map(T::into_value).collect()) }
}

/// A row's `ctid`, with the block number above the low 16 bits. It holds only within one transaction.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct RowId(pub i64);

/// Text that Postgres has accepted as `json` before.
pub struct Json<'a>(pub &'a str);

impl<'a, T: Param<'a>> Param<'a> for Option<T> {
    const TYPE: Type = T::TYPE;

    fn into_value(self) -> Value<'a> {
        self.map_or(Value::Null, T::into_value)
    }
}

macro_rules! params {
    ($($rust:ty as $sql:ident: $given:pat => $value:expr;)+) => {$(
        impl<'a> Param<'a> for $rust {
            const TYPE: Type = Type::$sql;

            fn into_value(self) -> Value<'a> {
                let $given = self;
                $value
            }
        }
    )+};
}

params! {
    bool as Bool: flag => Value::Bool(flag);
    i32 as Int4: number => Value::Int(number.into());
    i64 as Int8: number => Value::Int(number);
    f64 as Float8: number => Value::Float(number);
    Uuid as Uuid: id => Value::Uuid(id);
    Time as Timestamptz: Time(micros) => Value::Int(micros);
    RowId as Tid: RowId(place) => Value::Int(place);
    &'a str as Text: text => Value::Text(text.into());
    &'a String as Text: text => Value::Text(text.into());
    String as Text: text => Value::Text(text.into());
    Json<'a> as Json: Json(text) => Value::Text(text.into());
    &'a [u8] as Bytea: bytes => Value::Bytes(bytes);
    Parsed as Jsonb: document => Value::Document(document);
}

/// The text of a composite value. A field is quoted, with its quotes and backslashes doubled. NULL is nothing at all.
pub fn row_literal(fields: &[Option<&str>]) -> String {
    let mut literal = String::with_capacity(fields.iter().flatten().map(|field| field.len() + 8).sum());
    for (index, field) in fields.iter().enumerate() {
        literal.push(if index == 0 { '(' } else { ',' });
        let Some(field) = field else { continue };
        literal.push('"');
        for piece in field.split_inclusive(['"', '\\']) {
            literal.push_str(piece);
            literal.extend(piece.chars().next_back().filter(|last| matches!(last, '"' | '\\')));
        }
        literal.push('"');
    }
    literal + ")"
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_can_end_its_field() {
        let literal = super::row_literal(&[None, Some(r#"a",b\"#), Some(""), None]);
        assert_eq!(literal, r#"(,"a"",b\\","",)"#);
    }
}
