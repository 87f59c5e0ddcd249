//! Owners, which are the application's tenants.
//!
//! They are compared exactly, since trimming or folding a name could merge two tenants. Only a
//! number and a UUID mean the same in any spelling, so those are cleaned.

use std::borrow::Cow;

use angarium_core::error::{Error, Result};
use angarium_core::{pasted, text};

use crate::database::Transaction;
use crate::database::table::Index;

/// The owner of all that is given none.
pub const APPLICATION: &str = "(application)";

pub const HINT: &str = "Pass the tenant's id, or leave owner out for the application's own endpoints.";

pub(crate) const ENDPOINTS_BY_OWNER: Index<1> =
    Index { table: "endpoints", name: "endpoints_by_owner", columns: ["owner"], condition: "NOT one_off" };

/// The checks that need no database.
pub fn check(given: &str) -> Result<&str> {
    text::check_length("owner", given, text::MAX_NAME_CHARS)?;
    if text::trim(given).is_empty() {
        Err(Error::invalid("owner must not be blank", HINT))
    } else {
        Ok(given)
    }
}

/// The owner that a caller means.
pub fn parse<'a>(tx: &impl Transaction, given: &'a str) -> Result<Cow<'a, str>> {
    let name = as_stored(tx, check(given)?)?;
    if pasted::trim(&name).len() != name.len() && !has_endpoints(tx, &name)? {
        return Err(Error::invalid(
            format!("owner {name:?} begins or ends with white space"),
            "Trim it. That is not done for you, since the two could be different tenants.",
        ));
    }
    Ok(name)
}

/// The clean spelling, unless endpoints were stored under this one.
pub fn as_stored<'a>(tx: &impl Transaction, name: &'a str) -> Result<Cow<'a, str>> {
    match pasted::owner(name) {
        Some(clean) if !has_endpoints(tx, name)? => Ok(clean.into()),
        _ => Ok(name.into()),
    }
}

fn has_endpoints(tx: &impl Transaction, name: &str) -> Result<bool> {
    let mut is_found = false;
    tx.find(&ENDPOINTS_BY_OWNER, name, &["id"], |_| {
        is_found = true;
        Ok(())
    })?;
    Ok(is_found)
}
