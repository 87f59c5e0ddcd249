//! Running the engine's statements through SPI.
//!
//! pgrx's SPI layer takes a transaction id for any statement that may write, and looks up each
//! value's type in the catalog. The workers can afford neither.

use std::cell::{OnceCell, RefCell};
use std::ffi::c_char;
use std::ptr::null_mut;

use angarium_core::error::Result;
use angarium_engine::database::{Arg, Query, Row};
use pgrx::pg_sys::{self, Datum, Oid, SPIPlanPtr};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::tuple::{self, Tuple};
use super::{datum, memory};

/// What a statement sees of other transactions. It always sees what its own has written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Snapshot {
    /// As the isolation level has it.
    PerStatement,
    /// What the caller's statement sees, or in a worker what its transaction saw when it began.
    Active,
    /// All that has committed, whatever the isolation level.
    Latest,
}

type Rewriter = Box<dyn Fn(&str) -> String>;

thread_local! {
    /// By the address of a named query's text. Postgres plans each again after DDL.
    static PLANS: RefCell<FxHashMap<*const u8, (SPIPlanPtr, Vec<Oid>)>> = RefCell::default();
    static REWRITER: OnceCell<Rewriter> = const { OnceCell::new() };
}

/// From now on, this process runs what `rewrite` makes of each named query.
pub fn rewrite_statements_with(rewrite: impl Fn(&str) -> String + 'static) {
    PLANS.take();
    REWRITER.with(|rewriter| drop(rewriter.set(Box::new(rewrite))));
}

pub fn rewrites_statements() -> bool {
    REWRITER.with(|rewriter| rewriter.get().is_some())
}

/// Each statement has a connection of its own, which frees its parameters and its result.
/// After an error that unwinds, the connection is left to the abort, as Postgres expects.
pub fn run(
    query: &Query,
    args: &[Arg<'_>],
    snapshot: Snapshot,
    visit: impl FnMut(&Tuple<'_>) -> Result<()>,
) -> Result<()> {
    // SAFETY: the plan is for the types that the datums have, and the result is read before the connection
    // ends. Every SQL function and each worker's transaction has an active snapshot.
    unsafe {
        pg_sys::SPI_connect();
        let plan = plan(query, args.iter().map(datum::type_of).collect());
        let as_spi_takes_it = |arg| {
            datum::to_datum(arg).map_or((Datum::null(), b'n' as c_char), |datum| (datum, b' ' as c_char))
        };
        let (mut datums, nulls): (Vec<_>, Vec<_>) = args.iter().map(as_spi_takes_it).unzip();
        let snapshot = match snapshot {
            Snapshot::PerStatement => null_mut(),
            Snapshot::Active => pg_sys::RegisterSnapshot(pg_sys::GetActiveSnapshot()),
            Snapshot::Latest => pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot()),
        };
        let status = pg_sys::SPI_execute_snapshot(
            plan,
            datums.as_mut_ptr(),
            nulls.as_ptr(),
            snapshot,
            null_mut(),
            false,
            true,
            0,
        );
        assert!(status >= 0, "SPI_execute_snapshot failed with {status}");
        pg_sys::UnregisterSnapshot(snapshot);
        let visited = pg_sys::SPI_tuptable.as_ref().map_or(Ok(()), |table| {
            let tuples = std::slice::from_raw_parts(table.vals, table.numvals as usize);
            tuple::visit_each(table.tupdesc, tuples.iter().copied(), visit)
        });
        pg_sys::SPI_finish();
        visited
    }
}

/// The only column of the only row. None if it is NULL.
pub fn value<T: DeserializeOwned>(query: &Query, args: &[Arg<'_>], snapshot: Snapshot) -> Result<Option<T>> {
    let mut value = None;
    run(query, args, snapshot, |row| row.read_only_column().map(|read| value = read))?;
    Ok(value)
}

/// # Safety
/// SPI is connected.
unsafe fn plan(query: &Query, mut types: Vec<Oid>) -> SPIPlanPtr {
    // SAFETY: as promised by the caller. The text is copied.
    let prepare = |sql: &str, types: &mut [Oid]| unsafe {
        let plan = memory::current(|memory| {
            pg_sys::SPI_prepare(memory.terminated(sql).as_ptr(), types.len() as i32, types.as_mut_ptr())
        });
        assert!(!plan.is_null(), "could not prepare a statement");
        plan
    };
    let Some(sql) = query.lasting_sql() else { return prepare(query.sql(), &mut types) };
    let kept =
        PLANS.with_borrow(|plans| plans.get(&sql.as_ptr()).map(|(plan, planned)| (*plan, *planned == types)));
    if let Some((plan, has_same_types)) = kept {
        assert!(has_same_types, "a query is used with two sets of parameter types");
        return plan;
    }
    let rewritten = REWRITER.with(|rewriter| rewriter.get().map(|rewrite| rewrite(sql)));
    let plan = prepare(rewritten.as_deref().unwrap_or(sql), &mut types);
    // SAFETY: the plan was just made, and from here on it lives as long as the process.
    assert!(unsafe { pg_sys::SPI_keepplan(plan) } == 0, "could not keep a plan");
    PLANS.with_borrow_mut(|plans| plans.insert(sql.as_ptr(), (plan, types)));
    plan
}
