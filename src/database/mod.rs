//! The current transaction as the engine sees it: statements go through SPI, and `dispatch` writes directly.

pub mod functions;

use std::time::Duration;

use angarium_core::error::Result;
use angarium_engine::database::table::{self, Field, Index};
use angarium_engine::database::{
    Arg, CommitMode, Function, JsonPaths, Limit, Parsed, Query, Stopped, Transaction,
};

use crate::citus::detection as citus;
use crate::host::Extension;
use crate::pg::spi::{self, Snapshot};
use crate::pg::tuple::Tuple;
use crate::pg::{self, jsonb, role, transaction};

#[derive(Clone, Copy)]
pub struct Session {
    snapshot: Snapshot,
    caller: Caller,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Worker,
    Definer,
    Client,
}

impl Session {
    /// In a worker, outside any function.
    pub const WORKER: Self = Self { snapshot: Snapshot::PerStatement, caller: Caller::Worker };

    /// In a function that is SECURITY DEFINER, or is called only by such functions.
    pub const DEFINER: Self = Self { caller: Caller::Definer, ..Self::WORKER };

    /// In a function that runs with its caller's rights, since most of its calls need no statement.
    /// Each statement then runs as a superuser.
    pub const CLIENT: Self = Self { caller: Caller::Client, ..Self::WORKER };

    /// Statements then see all that has committed, whatever the isolation level.
    pub const fn at_latest_commit(self) -> Self {
        Self { snapshot: Snapshot::Latest, ..self }
    }
}

impl Transaction for Session {
    type Host = Extension;
    type Row<'r> = Tuple<'r>;

    fn host(&self) -> &Extension {
        &Extension
    }

    fn run(
        &self,
        query: &Query,
        args: &[Arg<'_>],
        visit: impl FnMut(&Tuple<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.caller != Caller::Client {
            return spi::run(query, args, self.snapshot, visit);
        }
        role::as_superuser(|| {
            citus::allow_nested_statements();
            spi::run(query, args, self.snapshot, visit)
        })
    }

    fn savepoint<R>(&self, limit: Option<Duration>, work: impl FnOnce() -> Result<R>) -> Result<R, Stopped> {
        transaction::savepoint(limit.unwrap_or(Duration::MAX), work)
    }

    fn run_function(
        &self,
        function: &Function,
        query: &str,
        argument: &str,
    ) -> Result<Option<String>, Stopped> {
        functions::run(function, query, argument)
    }

    fn check_constraints_now(&self) -> Result<()> {
        functions::check_constraints_now(self.caller == Caller::Worker)
    }

    fn set_commit_mode(&self, mode: CommitMode) -> Result<()> {
        match mode {
            // A shard's worker always flushes, since the move of a shard copies only flushed WAL.
            CommitMode::Asynchronous if spi::rewrites_statements() => {}
            CommitMode::Asynchronous => transaction::commit_asynchronously(),
            CommitMode::Durable => transaction::commit_durably(),
        }
        Ok(())
    }

    fn at_first_snapshot(&self) -> Self {
        Self { snapshot: Snapshot::Active, ..*self }
    }

    // A table that Citus has distributed is reached through SQL after all.

    fn find(
        &self,
        index: &Index<1>,
        key: &str,
        columns: &[&str],
        visit: impl FnMut(&Tuple<'_>) -> Result<()>,
    ) -> Result<()> {
        if citus::is_distributed() {
            table::find(self, index, key, columns, visit)
        } else {
            pg::table::find(index, key, visit)
        }
    }

    fn contains(&self, index: &Index<2>, keys: [&str; 2]) -> Result<bool> {
        // It is asked only of a table that stays on its node, and that the schema of 0.1.0 lacks.
        Ok(pg::table::exists(index.table) && pg::table::contains(index, keys))
    }

    fn last_ordinal(&self, index: &Index<2>, keys: [&str; 2]) -> Result<Option<i64>> {
        if citus::is_distributed() {
            table::last_ordinal(self, index, keys)
        } else {
            Ok(pg::table::last_ordinal(index, keys))
        }
    }

    fn insert<const N: usize>(
        &self,
        name: &str,
        common: &[Field<'_>],
        rows: &[[Field<'_>; N]],
    ) -> Result<()> {
        if citus::is_distributed() {
            return table::insert(self, name, common, rows);
        }
        pg::table::insert(name, common, rows);
        Ok(())
    }
}

impl JsonPaths for Session {
    fn parse_document(&self, json: &str) -> Result<Parsed> {
        Ok(jsonb::parse_document(json))
    }

    fn parse_path(&self, path: &str) -> Result<Parsed> {
        Ok(jsonb::parse_path(path))
    }

    fn print_path(&self, path: &Parsed) -> Option<String> {
        let printed = jsonb::print_path(path);
        let read_back = self.savepoint(None, || self.parse_path(&printed)).ok()?;
        jsonb::is_same_path(path, &read_back).then_some(printed)
    }

    fn first_text(&self, document: &Parsed, path: &Parsed) -> Result<Option<String>> {
        Ok(jsonb::first_text(document, path))
    }

    fn is_first_true(&self, document: &Parsed, path: &Parsed, limit: Limit) -> Result<Option<bool>, Stopped> {
        pg::memory::scratch(|memory| {
            let limit = pg::timeout::Limit { time: limit.time, memory: Some((memory, limit.bytes)) };
            transaction::savepoint(limit, || Ok(jsonb::is_first_true(document, path, memory)))
        })
    }
}
