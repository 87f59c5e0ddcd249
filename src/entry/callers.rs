//! Who has called into angarium.

use angarium_core::error::Error;
use pgrx::prelude::*;

use crate::pg::{self, error, role};

/// Every role that had a say in the current call.
#[pg_extern(sql = false)]
fn callers() -> Vec<pg_sys::Oid> {
    pg::callers::all()
}

/// The role that a function is registered for: the caller whose rights all the others have too.
#[pg_extern(sql = false)]
fn caller() -> pg_sys::Oid {
    let roles = pg::callers::all();
    let least = roles.iter().find(|&&least| roles.iter().all(|&other| role::has_rights_of(other, least)));
    *least.unwrap_or_else(|| {
        error::raise(Error::forbidden(
            "cannot register a function through the SECURITY DEFINER function of an unrelated role",
            "Register it directly, or make one of the two roles a member of the other.",
        ))
    })
}

/// The session's current role, or that of the user's function which angarium is running.
#[pg_extern(sql = false)]
fn first_caller() -> pg_sys::Oid {
    pg::callers::all()[0]
}
