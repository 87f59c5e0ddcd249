//! What the engine asks of a database.

mod json_path;
mod query;
mod row;
pub mod table;
mod value;

use std::time::Duration;

use angarium_core::error::{Error, Result};
use serde::{Deserialize, Serialize};

pub use self::json_path::{JsonPaths, Limit, Parsed};
pub use self::query::Query;
pub use self::row::{Row, read_given};
use self::table::{Field, Index};
pub use self::value::{Arg, Json, Param, RowId, Type, Value, array, row_literal};
use crate::host::Host;

/// An open transaction. Each statement sees all that has committed before it, as under READ COMMITTED,
/// unless the transaction is the application's own and has another isolation level.
///
/// A statement that fails has aborted the transaction or its savepoint, so its error can only be passed
/// on. A host may therefore unwind with it, up to the nearest [`Transaction::savepoint`].
pub trait Transaction: JsonPaths + Sized {
    type Host: Host;
    type Row<'r>: Row;

    fn host(&self) -> &Self::Host;

    /// Runs a statement, and hands each row of its result to `visit`. [`Query`] has shorter forms.
    fn run(
        &self,
        query: &Query,
        args: &[Arg<'_>],
        visit: impl FnMut(&Self::Row<'_>) -> Result<()>,
    ) -> Result<()>;

    /// Undoes what `work` has written if it fails, or if it takes longer than `limit`.
    fn savepoint<R>(&self, limit: Option<Duration>, work: impl FnOnce() -> Result<R>) -> Result<R, Stopped>;

    /// Runs a query that calls a user's function, with the rights that `function` was registered with,
    /// in a savepoint and under `handler_timeout`. The query has one text parameter and gives one text.
    fn run_function(
        &self,
        function: &Function,
        query: &str,
        argument: &str,
    ) -> Result<Option<String>, Stopped>;

    /// `SET CONSTRAINTS ALL IMMEDIATE`, with the rights of whoever deferred them. What a user's function
    /// defers would otherwise run at the commit, with the rights of whoever commits.
    fn check_constraints_now(&self) -> Result<()>;

    fn set_commit_mode(&self, mode: CommitMode) -> Result<()>;

    /// The same transaction, in which statements see only the commits that came before it began.
    fn at_first_snapshot(&self) -> Self;

    // `dispatch` runs inside the application's transaction, where starting a statement costs more than
    // its work. So the few that it needs are described, and a host may have a quicker way than SQL.

    /// Visits the rows whose indexed column is `key`. Only `columns` can be read from them.
    fn find(
        &self,
        index: &Index<1>,
        key: &str,
        columns: &[&str],
        visit: impl FnMut(&Self::Row<'_>) -> Result<()>,
    ) -> Result<()> {
        table::find(self, index, key, columns, visit)
    }

    /// Whether a row has `keys`, among all that have committed, whatever the isolation level.
    fn contains(&self, index: &Index<2>, keys: [&str; 2]) -> Result<bool> {
        table::contains(self, index, keys)
    }

    /// The greatest `ordinal` of the rows that have `keys`.
    fn last_ordinal(&self, index: &Index<2>, keys: [&str; 2]) -> Result<Option<i64>> {
        table::last_ordinal(self, index, keys)
    }

    /// Adds rows that have the fields in `common`, and each its own. Any other column has to be
    /// nullable, or else be the `xid8` that takes the transaction's id.
    fn insert<const N: usize>(
        &self,
        table: &str,
        common: &[Field<'_>],
        rows: &[[Field<'_>; N]],
    ) -> Result<()> {
        table::insert(self, table, common, rows)
    }
}

/// Why a savepoint was rolled back.
#[derive(Debug)]
pub enum Stopped {
    Error(Error),
    Timeout,
    OutOfMemory,
}

#[derive(Clone, Copy)]
pub enum CommitMode {
    /// The commit need not wait for the disk, since a crash that undoes it does no harm.
    Asynchronous,
    /// The commit waits for the disk, also where the session has turned that off.
    Durable,
}

/// A user's function, with what it runs as. All are names, which survive a dump.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Function {
    /// Quoted and with its schema.
    #[serde(rename = "function")]
    pub name: String,
    #[serde(rename = "function_owner")]
    pub owner: String,
    pub role: String,
    pub search_path: String,
}
