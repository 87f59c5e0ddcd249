//! The engine's values in the binary format of Postgres's protocol.

use std::error::Error;

use angarium_engine::database::{Arg, Parsed, Row, Value};
use bytes::{Buf, BufMut, BytesMut};
use postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};
use uuid::Uuid;

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// An argument that has been written out already. None is NULL.
#[derive(Debug)]
pub struct Parameter {
    pub of_type: Type,
    bytes: Option<BytesMut>,
}

impl Parameter {
    pub fn of(Arg { of_type, value }: &Arg<'_>) -> Self {
        Self::new(Type::from_oid(*of_type as u32).expect("a built-in type"), value)
    }

    fn new(mut of_type: Type, value: &Value<'_>) -> Self {
        let mut bytes = BytesMut::new();
        match *value {
            Value::Null => return Self { of_type, bytes: None },
            Value::Bool(flag) => bytes.put_u8(flag.into()),
            Value::Int(number) if of_type == Type::INT4 => bytes.put_int(number, 4),
            Value::Int(place) if of_type == Type::TID => bytes.put_int(place, 6),
            Value::Int(number) => bytes.put_i64(number),
            Value::Float(number) => bytes.put_f64(number),
            Value::Uuid(id) => bytes.put_slice(id.as_bytes()),
            Value::Text(ref text) => bytes.put_slice(text.as_bytes()),
            Value::Bytes(given) => bytes.put_slice(given),
            Value::Array(ref items) => {
                let items: Vec<_> = items.iter().map(|item| Self::new(of_type.clone(), item)).collect();
                of_type = array_of(&of_type);
                items.to_sql(&of_type, &mut bytes).expect("an array of one dimension");
            }
            Value::Structure(_) | Value::Document(_) => panic!("the delivery loop passes no documents"),
        }
        Self { of_type, bytes: Some(bytes) }
    }
}

fn array_of(item: &Type) -> Type {
    const FIRST_USER_OID: u32 = 16384;
    let is_it = |each: &Type| matches!(each.kind(), Kind::Array(of) if of == item);
    (0..FIRST_USER_OID).filter_map(Type::from_oid).find(is_it).expect("each type has an array type")
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        let Some(bytes) = &self.bytes else { return Ok(IsNull::Yes) };
        out.put_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub struct ResultRow(pub postgres::Row);

impl Row for ResultRow {
    fn position(&self, column: &str, _: usize) -> Option<usize> {
        self.0.columns().iter().position(|each| each.name() == column)
    }

    fn value(&self, index: usize) -> Value<'_> {
        self.0.get::<_, Column<'_>>(index).0
    }

    fn path(&self, _: &str) -> Option<Parsed> {
        None
    }
}

struct Column<'a>(Value<'a>);

impl<'a> FromSql<'a> for Column<'a> {
    fn from_sql(of_type: &Type, mut raw: &'a [u8]) -> Converted<Self> {
        Ok(Self(match *of_type {
            Type::BOOL => Value::Bool(raw == [1]),
            Type::INT4 | Type::INT8 | Type::TIMESTAMPTZ | Type::TID => Value::Int(raw.get_int(raw.len())),
            Type::FLOAT8 => Value::Float(raw.get_f64()),
            Type::UUID => Value::Uuid(Uuid::from_slice(raw)?),
            Type::TEXT | Type::JSON => Value::Text(str::from_utf8(raw)?.into()),
            Type::BYTEA => Value::Bytes(raw),
            _ if matches!(of_type.kind(), Kind::Array(_)) => {
                Value::Array(Vec::<Self>::from_sql(of_type, raw)?.into_iter().map(|item| item.0).collect())
            }
            _ => return Err(format!("the tests have no value of type {of_type}").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
