//! Users' SQL functions, each run with the rights of the role that registered it.

mod hooks;
pub mod inbox;

use pgrx::prelude::*;

use crate::pg::role;
use crate::pg::transaction::Stopped;
use crate::pg::{callers, error, spi};
use crate::settings;

/// Every role that had a say in the current call.
#[pg_extern(sql = false)]
fn callers() -> Vec<pg_sys::Oid> {
    callers::all()
}

/// The role that a function is registered for: the caller whose rights all the others have too.
#[pg_extern(sql = false)]
fn caller() -> pg_sys::Oid {
    let roles = callers::all();
    let least = roles.iter().find(|&&least| roles.iter().all(|&other| role::has_rights_of(other, least)));
    *least.unwrap_or_else(|| {
        error::raise(
            PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
            "cannot register a function through the SECURITY DEFINER function of an unrelated role",
            "Register it directly, or make one of the two roles a member of the other.",
        )
    })
}

/// The session's current role, or that of the user's function which angarium is running.
#[pg_extern(sql = false)]
fn first_caller() -> pg_sys::Oid {
    callers::all()[0]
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
        Err(Stopped::Timeout | Stopped::OutOfMemory) => {
            (None, Some(format!("timed out after {limit:?}")), true, false)
        }
    })
}
