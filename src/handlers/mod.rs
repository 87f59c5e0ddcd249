//! Users' SQL functions, each run with the rights of the role that registered it.

pub mod chores;
mod hooks;
pub mod inbox;
mod relay;
mod retention;

use std::time::Duration;

use pgrx::prelude::*;

use crate::pg::datum::Time;
use crate::pg::role;
use crate::pg::transaction::Stopped;
use crate::pg::{error, process, spi};
use crate::settings;
use crate::workers::Shift;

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
    (name!(result, Option<String>), name!(error, Option<String>), name!(timed_out, bool)),
> {
    let limit = settings::handler_timeout();
    let call = || spi::connect(|spi| spi.query_once(query, argument).map(str::to_owned));
    TableIterator::once(match role::run_as(role, search_path, limit, call) {
        Ok(result) => (result, None, false),
        Err(Stopped::Error(error)) => (None, Some(error.message), false),
        Err(Stopped::Timeout) => (None, Some(format!("timed out after {limit:?}")), true),
    })
}

/// What a worker that runs users' functions found to do.
pub enum Progress {
    Busy,
    /// Nothing before this time, unless it is woken.
    IdleUntil(Time),
}

impl Progress {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::IdleUntil(one), Self::IdleUntil(other)) => Self::IdleUntil(one.min(other)),
            _ => Self::Busy,
        }
    }
}

/// The loop of such a worker. `step` does one piece of work, and is told of a reload.
pub fn serve(mut shift: Shift, idle_text: &str, mut step: impl FnMut(&mut Shift, bool) -> Progress) {
    loop {
        let next_work = match step(&mut shift, process::reload_settings()) {
            Progress::Busy if shift.is_over() => return shift.end(Time::now()),
            Progress::Busy => {
                process::flush_statistics(false);
                continue;
            }
            Progress::IdleUntil(next_work) => next_work,
        };
        process::report_activity(false, idle_text);
        if shift.may_rest(next_work) {
            return shift.end(next_work);
        }
        if !shift.is_woken() {
            process::wait(None, next_work.since(Time::now()).min(Duration::from_secs(2)));
            process::flush_statistics(!shift.is_woken());
        }
    }
}
