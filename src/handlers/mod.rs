//! Users' SQL functions, each run with the rights of the role that registered it.

mod hooks;
pub mod inbox;

use pgrx::prelude::*;

use crate::pg::role;
use crate::pg::transaction::Stopped;
use crate::pg::{error, spi};
use crate::settings;

#[pg_extern(sql = false)]
fn caller() -> pg_sys::Oid {
    role::caller().unwrap_or_else(|| {
        error::raise(
            PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
            "cannot tell the calling role within a maintenance command or a foreign key's action",
            "Call this function from an ordinary statement.",
        )
    })
}

/// Runs `query` on `argument` as `role`. It returns the failure, if any, and raises none.
#[pg_extern(sql = false)]
fn run_as(
    role: &str,
    search_path: &str,
    query: &str,
    argument: &str,
) -> TableIterator<
    'static,
    (
        name!(result, Option<String>),
        name!(error, Option<String>),
        name!(timed_out, bool),
        name!(is_signal, bool),
    ),
> {
    let limit = settings::handler_timeout();
    let call = || spi::connect(|spi| spi.query_once(query, argument).map(str::to_owned));
    TableIterator::once(match role::run_as(role, search_path, limit, call) {
        Ok(result) => (result, None, false, false),
        Err(Stopped::Error(error)) => {
            let is_signal = error.code == PgSqlErrorCode::ERRCODE_SQL_ROUTINE_EXCEPTION;
            (None, Some(error.message), false, is_signal)
        }
        Err(Stopped::Timeout) => (None, Some(format!("timed out after {limit:?}")), true, false),
    })
}
