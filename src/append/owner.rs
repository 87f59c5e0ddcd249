//! The `owner` argument, which takes text, an integer or a uuid.

use std::borrow::Cow;

use angarium_core::error::{Error, Result, SqlState, present};
use angarium_engine::owners::{self, HINT};
use pgrx::pg_sys;

use crate::citus;
use crate::database::Session;
use crate::pg::memory::Memory;
use crate::pg::value::Value;

/// A trigger on one of Citus's shards cannot look for the owner's endpoints. It keeps the spelling that
/// it was given, here and below, and the relay asks again.
pub fn parse<'a>(owner: Option<Value<'a>>, memory: &'a Memory) -> Result<Cow<'a, str>> {
    let given = as_given(owner, memory)?;
    if citus::is_internal_session() { Ok(given.into()) } else { owners::parse(&Session::CLIENT, given) }
}

pub fn as_stored(name: &str) -> Result<Cow<'_, str>> {
    if citus::is_internal_session() { Ok(name.into()) } else { owners::as_stored(&Session::CLIENT, name) }
}

pub fn as_given<'a>(owner: Option<Value<'a>>, memory: &'a Memory) -> Result<&'a str> {
    let owner = present(owner, "owner", HINT)?;
    let has_fitting_type = match owner.base_type() {
        pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::UUIDOID => true,
        // Some drivers send every integer as numeric. NaN and Infinity are none.
        pg_sys::NUMERICOID => !spell(owner, memory).contains(['.', 'N', 'I']),
        _ => owner.is_string(),
    };
    if !has_fitting_type {
        return Err(Error::new(
            SqlState::DATATYPE_MISMATCH,
            "owner must be text, an integer or a uuid",
            HINT,
        ));
    }
    owners::check(spell(owner, memory))
}

/// The text that a value stands for as an owner.
pub fn spell<'a>(owner: Value<'a>, memory: &'a Memory) -> &'a str {
    match owner.to_text(memory) {
        padded if padded.ends_with(' ') && owner.base_type() == pg_sys::BPCHAROID => {
            padded.trim_end_matches(' ')
        }
        text => text,
    }
}
