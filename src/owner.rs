//! The `owner` argument, which takes text, an integer or a uuid.

use angarium_core::refusal::Refusal;
use angarium_core::text;
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::error::{self, OrRaise};
use crate::pg::memory::{self, Memory};
use crate::pg::value::Value;

pub const APPLICATION: &str = "(application)";

const HINT: &str = "Pass the tenant's id, or leave owner out for the application's own endpoints.";

/// An owner is compared exactly: trimming or folding it could merge two tenants.
pub fn parse<'a>(owner: Option<&'a AnyElement>, memory: &'a Memory) -> &'a str {
    let owner = Value::of(error::required(owner, "owner", HINT));
    let name = || spell(owner, memory);
    match owner.base_type() {
        (pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::UUIDOID, _) | (_, true) => {}
        // Some drivers send every integer as numeric.
        (pg_sys::NUMERICOID, _) if !name().contains(['.', 'N', 'I']) => {}
        _ => error::raise(
            PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH,
            "owner must be text, an integer or a uuid",
            HINT,
        ),
    }
    let name = name();
    text::check_length("owner", name, text::MAX_NAME_CHARS).or_raise();
    match text::trim(name) {
        "" => Err(Refusal::invalid("owner must not be blank", HINT)).or_raise(),
        _ => name,
    }
}

/// The text that a value stands for as an owner.
pub fn spell<'a>(owner: Value<'a>, memory: &'a Memory) -> &'a str {
    match owner.to_text(memory) {
        padded if padded.ends_with(' ') && owner.base_type().0 == pg_sys::BPCHAROID => {
            padded.trim_end_matches(' ')
        }
        text => text,
    }
}

#[pg_extern(sql = false)]
fn parse_owner(owner: Option<AnyElement>) -> String {
    memory::current(|memory| parse(owner.as_ref(), memory).to_owned())
}
