//! Who is calling.

use pgrx::prelude::*;

use crate::pg::{error, role};

#[pg_extern(sql = false)]
fn caller() -> pg_sys::Oid {
    role::outer().unwrap_or_else(|| {
        error::raise(
            PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
            "cannot tell the calling role within a security-restricted operation",
            "Call this function from an ordinary statement.",
        )
    })
}
