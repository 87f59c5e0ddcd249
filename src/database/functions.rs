//! Running a user's function with the rights of the role that registered it.

use angarium_core::error::{Error, Result, SqlState};
use angarium_engine::database::{Function, Query, Stopped};
use angarium_engine::{args, queries};

use crate::pg::spi::{self, Snapshot};
use crate::pg::{callers, role, transaction};
use crate::{before_update, settings};

queries!("functions.sql": HAS_OTHER_OWNER, CHECK_CONSTRAINTS);

pub fn run(function: &Function, query: &str, argument: &str) -> Result<Option<String>, Stopped> {
    let is_updated = before_update::is_updated();
    let check = if is_updated { &HAS_OTHER_OWNER } else { &before_update::HAS_OTHER_OWNER };
    let names = args![&function.name, &function.owner, &function.role];
    if spi::value(check, names, Snapshot::PerStatement).map_err(Stopped::Error)? == Some(true) {
        return Err(Stopped::Error(Error::forbidden(
            "its owner is not the one that it was registered with",
            "",
        )));
    }
    let call = || spi::value(&Query::built(query.to_owned()), args![argument], Snapshot::PerStatement);
    let as_role = || role::run_as(role::named(&function.role), &function.search_path, call);
    let result = transaction::savepoint(settings::current().handler_timeout, as_role);
    if is_updated { result } else { result.map_err(before_update::with_typed_signal) }
}

/// It fires the triggers that are deferred so far. In a client's session those are the client's.
pub fn check_constraints_now(is_worker: bool) -> Result<()> {
    let check = || spi::run(&CHECK_CONSTRAINTS, args![], Snapshot::PerStatement, |_| Ok(()));
    if is_worker {
        return check();
    }
    let client = callers::all()[0];
    let as_client = || role::run_as(client, r#""$user", public"#, check);
    transaction::savepoint(settings::current().handler_timeout, as_client).map_err(|stopped| {
        let why = if let Stopped::Error(error) = stopped { error.message } else { "it timed out".to_owned() };
        let hint = "Call receive in a transaction of its own.";
        Error::new(SqlState::CONSTRAINT_VIOLATION, format!("a deferred constraint failed: {why}"), hint)
    })
}
