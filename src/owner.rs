//! The `owner` argument, which takes text, an integer or a uuid.

use angarium_core::refusal::Refusal;
use angarium_core::text;
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::error::{self, OrRaise};
use crate::pg::value;

pub const APPLICATION: &str = "(application)";

const HINT: &str = "Pass the tenant's id, or leave owner out for the application's own endpoints.";

/// An owner is compared exactly: trimming or folding it could merge two tenants.
pub fn parse(owner: Option<&AnyElement>) -> &str {
    let owner = error::required(owner, "owner", HINT);
    let name = spell(owner);
    match value::base_type(owner) {
        (pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::UUIDOID, _) | (_, true) => {}
        // Some drivers send every integer as numeric.
        (pg_sys::NUMERICOID, _) if !name.contains(['.', 'N', 'I']) => {}
        _ => error::raise(
            PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH,
            "owner must be text, an integer or a uuid",
            HINT,
        ),
    }
    text::check_length("owner", name, text::MAX_NAME_CHARS).or_raise();
    match text::trim(name) {
        "" => Err(Refusal::invalid("owner must not be blank", HINT)).or_raise(),
        _ => name,
    }
}

/// The text that a value stands for as an owner.
pub fn spell(owner: &AnyElement) -> &str {
    match value::to_text(owner) {
        padded if padded.ends_with(' ') && value::base_type(owner).0 == pg_sys::BPCHAROID => {
            padded.trim_end_matches(' ')
        }
        text => text,
    }
}

#[pg_extern(sql = false)]
fn parse_owner(owner: Option<AnyElement>) -> String {
    parse(owner.as_ref()).to_owned()
}
