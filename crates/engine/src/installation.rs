//! Telling a database from a copy of it. `sql/installation/resuming.sql` explains how.

use angarium_core::error::Result;
use serde::Deserialize;

use crate::database::Transaction;
use crate::{args, queries};

queries!("installation.sql": READ_STANDING, HAS_FOREIGN_ROWS, TAKE_ID_IF_NEW);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Original,
    /// It must not send until it is resumed.
    Copy,
    /// It has no endpoint or source yet. A restore that has just begun looks like this too.
    Unused,
}

pub fn standing(tx: &impl Transaction) -> Result<Standing> {
    READ_STANDING.value(tx, args![])
}

/// Whether another database's rows were loaded here. It is quick enough to ask in each transaction.
pub fn has_foreign_rows(tx: &impl Transaction) -> Result<bool> {
    HAS_FOREIGN_ROWS.value(tx, args![])
}

/// For just before an endpoint or a source is stored.
pub(crate) fn take_id_if_new(tx: &impl Transaction) -> Result<()> {
    TAKE_ID_IF_NEW.execute(tx, args![])
}
