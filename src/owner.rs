//! The `owner` argument, which takes text, an integer or a uuid.
//!
//! Owners are compared exactly, since trimming or folding a name could merge two tenants. Only a
//! number and a UUID mean the same in any spelling, so those are cleaned.

use std::borrow::Cow;

use angarium_core::refusal::Refusal;
use angarium_core::{pasted, text};
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::citus;
use crate::pg::error::{self, OrRaise};
use crate::pg::memory::{self, Memory};
use crate::pg::table::{self, Index};
use crate::pg::value::Value;

pub const APPLICATION: &str = "(application)";

pub const ENDPOINTS_BY_OWNER: Index<1> =
    Index { table: c"endpoints", name: c"endpoints_by_owner", columns: [c"owner"], condition: "NOT one_off" };

const HINT: &str = "Pass the tenant's id, or leave owner out for the application's own endpoints.";

pub fn parse<'a>(owner: Option<&'a AnyElement>, memory: &'a Memory) -> Cow<'a, str> {
    let name = as_stored(as_given(owner, memory));
    if pasted::trim(&name).len() != name.len() && !has_endpoints(&name) {
        let message = format!("owner {name:?} begins or ends with white space");
        let hint = "Trim it. That is not done for you, since the two could be different tenants.";
        Err(Refusal::invalid(message, hint)).or_raise()
    }
    name
}

fn as_given<'a>(owner: Option<&'a AnyElement>, memory: &'a Memory) -> &'a str {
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

/// The clean spelling, unless endpoints were stored under this one.
pub fn as_stored(name: &str) -> Cow<'_, str> {
    match pasted::owner(name) {
        Some(clean) if !has_endpoints(name) => clean.into(),
        _ => name.into(),
    }
}

/// A trigger on one of Citus's shards cannot look. It keeps the spelling, and the relay asks again.
fn has_endpoints(name: &str) -> bool {
    let mut is_found = citus::is_internal_session();
    if !is_found {
        table::find(&ENDPOINTS_BY_OWNER, name, [c"id"], |_| is_found = true);
    }
    is_found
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
    memory::current(|memory| parse(owner.as_ref(), memory).into_owned())
}

/// Each spelling that the owner's rows may be stored under.
#[pg_extern(sql = false)]
fn owner_spellings(owner: Option<AnyElement>) -> Vec<String> {
    memory::current(|memory| {
        let given = as_given(owner.as_ref(), memory);
        let mut spellings = vec![given.to_owned(), as_stored(given).into_owned()];
        spellings.dedup();
        spellings
    })
}
