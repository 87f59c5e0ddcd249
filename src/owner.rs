//! The `owner` argument, which takes text, an integer or a uuid.

use angarium_core::refusal::Refusal;
use angarium_core::text;
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::error::{self, OrRaise};
use crate::pg::value;

const HINT: &str = "Pass the tenant's id, or leave owner out for the application's own endpoints.";

/// An owner is compared exactly: trimming or folding it could merge two tenants.
pub fn parse(owner: Option<&AnyElement>) -> &str {
    let owner = error::required(owner, "owner", HINT);
    let name = match value::base_type(owner) {
        (pg_sys::BPCHAROID, _) => value::to_text(owner).trim_end_matches(' '),
        (pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::UUIDOID, _) | (_, true) => {
            value::to_text(owner)
        }
        // Some drivers send every integer as numeric.
        (pg_sys::NUMERICOID, _) if !value::to_text(owner).contains(['.', 'N', 'I']) => value::to_text(owner),
        _ => error::raise(
            PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH,
            "owner must be text, an integer or a uuid",
            HINT,
        ),
    };
    text::check_length("owner", name, text::MAX_NAME_CHARS).or_raise();
    match text::trim(name) {
        "" => Err(Refusal::invalid("owner must not be blank", HINT)).or_raise(),
        _ => name,
    }
}

#[pg_extern(sql = false)]
fn parse_owner(owner: Option<AnyElement>) -> String {
    parse(owner.as_ref()).to_owned()
}
