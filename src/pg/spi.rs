//! Prepared statements with typed parameters and results.
//!
//! pgrx's SPI layer takes a transaction id for any statement that may write, and looks up each
//! value's type in the catalog. The paths that use this module can afford neither.

use std::ffi::{CString, c_char};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::{Column, Param};
use super::memory::{self, Memory};

/// Declares a statement from the `.sql` file of that name beside the calling module.
macro_rules! statement {
    ($name:ident = $file:literal) => {
        static $name: $crate::pg::spi::Statement = $crate::pg::spi::Statement::new(include_str!($file));
    };
}
pub(crate) use statement;

/// Planned on first use, for the parameter types of that use. Postgres replans it after DDL.
pub struct Statement {
    sql: &'static str,
    plan: AtomicPtr<pg_sys::_SPI_plan>,
}

impl Statement {
    pub const fn new(sql: &'static str) -> Self {
        Self { sql, plan: AtomicPtr::new(null_mut()) }
    }
}

static REWRITER: OnceLock<String> = OnceLock::new();

/// From now on, what this process prepares is the text that `query` gives for a statement's own.
pub fn rewrite_statements_with(query: String) {
    REWRITER.get_or_init(|| query);
}

/// An open SPI connection. Parameters and results live until it ends.
pub struct Spi<'c> {
    /// Null for a new snapshot at each statement.
    snapshot: pg_sys::Snapshot,
    memory: &'c Memory,
    subtransaction: pg_sys::SubTransactionId,
}

pub fn connect<R>(work: impl FnOnce(&Spi) -> R) -> R {
    connect_with(null_mut(), work)
}

/// For a function that is not SECURITY DEFINER, since most of its calls run no statement.
pub fn connect_as_superuser<R>(work: impl FnOnce(&Spi) -> R) -> R {
    super::role::as_superuser(|| {
        // This may be a trigger on a shard of Citus's in the client's own session, which can reach any node.
        if super::citus::is_loaded() {
            super::guc::set_for_call(c"citus.allow_nested_distributed_execution", c"on");
        }
        connect(work)
    })
}

/// Every statement sees the others' writes, but of other transactions only what the current
/// snapshot shows.
pub fn connect_at_snapshot<R>(work: impl FnOnce(&Spi) -> R) -> R {
    // SAFETY: `transaction::run` and every SQL function have a snapshot, which outlives `work`.
    connect_with(unsafe { pg_sys::GetActiveSnapshot() }, work)
}

/// After an error the connection is left to the transaction's abort, as Postgres expects.
fn connect_with<R>(snapshot: pg_sys::Snapshot, work: impl FnOnce(&Spi) -> R) -> R {
    // SAFETY: connecting raises on misuse. It makes the connection's memory the current context.
    let subtransaction = unsafe {
        pg_sys::SPI_connect();
        pg_sys::GetCurrentSubTransactionId()
    };
    let result = memory::current(|memory| work(&Spi { snapshot, memory, subtransaction }));
    // SAFETY: `result` cannot borrow from the connection.
    unsafe { pg_sys::SPI_finish() };
    result
}

#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub(super) type_oid: Oid,
    pub(super) datum: Option<Datum>,
    memory: PhantomData<&'a Memory>,
}

impl<'a> Arg<'a> {
    /// Some types are passed as they are and not copied, so the value has to live as long.
    pub(super) fn new<T: Param + 'a>(value: T, memory: &'a Memory) -> Self {
        Self { type_oid: T::TYPE, datum: memory.enter(|| value.datum()), memory: PhantomData }
    }
}

/// As SPI takes them: the datums, and a letter for each that says whether it is null.
fn unpack(args: &[Arg<'_>]) -> (Vec<Datum>, Vec<c_char>) {
    args.iter()
        .map(|arg| arg.datum.map_or((Datum::null(), b'n' as c_char), |datum| (datum, b' ' as c_char)))
        .unzip()
}

impl Spi<'_> {
    /// The same connection, with a new snapshot for each statement.
    pub fn latest(&self) -> Self {
        Self { snapshot: null_mut(), ..*self }
    }

    pub fn memory(&self) -> &Memory {
        self.memory
    }

    /// A result belongs to the innermost connection and subtransaction, and goes when they end.
    fn assert_innermost(&self) {
        // SAFETY: a plain read of this backend's state.
        let is_same_subtransaction = self.subtransaction == unsafe { pg_sys::GetCurrentSubTransactionId() };
        assert!(self.memory.is_current() && is_same_subtransaction, "an outer SPI connection is used");
    }

    pub fn arg<'a, T: Param + 'a>(&'a self, value: T) -> Arg<'a> {
        Arg::new(value, self.memory)
    }

    pub fn array<T: Param>(&self, values: impl IntoIterator<Item = T>) -> Arg<'_> {
        self.assert_innermost();
        let element = |value: T| value.datum().map_or((Datum::null(), true), |datum| (datum, false));
        let (mut datums, mut nulls): (Vec<Datum>, Vec<bool>) = values.into_iter().map(element).unzip();
        let (mut length, mut by_value, mut alignment) = (0, false, 0);
        // SAFETY: every datum is of type T::TYPE, and the two vectors are equally long.
        unsafe {
            pg_sys::get_typlenbyvalalign(T::TYPE, &mut length, &mut by_value, &mut alignment);
            let array = pg_sys::construct_md_array(
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
                1,
                &mut (datums.len() as i32),
                &mut 1,
                T::TYPE,
                length.into(),
                by_value,
                alignment,
            );
            Arg { type_oid: pg_sys::get_array_type(T::TYPE), datum: Some(array.into()), memory: PhantomData }
        }
    }

    /// An array of one value for each of `rows`.
    pub fn column<'a, R, T: Param>(&self, rows: &'a [R], value: impl FnMut(&'a R) -> T) -> Arg<'_> {
        self.array(rows.iter().map(value))
    }

    pub fn run(&self, statement: &Statement, args: &[Arg<'_>]) -> Rows<'_> {
        self.assert_innermost();
        let plan = self.plan(statement, args);
        let (mut datums, nulls) = unpack(args);
        // SAFETY: `plan` checked that the arguments have the types that it was prepared for.
        unsafe {
            let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_ptr());
            let status =
                pg_sys::SPI_execute_snapshot(plan, datums, nulls, self.snapshot, null_mut(), false, true, 0);
            assert!(status >= 0, "SPI_execute_snapshot failed with {status}");
            Rows::new(pg_sys::SPI_tuptable, self.memory)
        }
    }

    /// Runs a statement that is made at run time.
    pub fn run_once(&self, sql: &str, args: &[Arg<'_>]) -> Rows<'_> {
        self.assert_innermost();
        let sql = CString::new(sql).expect("a statement holds no NUL");
        let (mut datums, nulls) = unpack(args);
        let mut types: Vec<Oid> = args.iter().map(|arg| arg.type_oid).collect();
        // SAFETY: each parameter has the type that is given.
        unsafe {
            let (count, types, datums) = (types.len() as i32, types.as_mut_ptr(), datums.as_mut_ptr());
            let status =
                pg_sys::SPI_execute_with_args(sql.as_ptr(), count, types, datums, nulls.as_ptr(), false, 0);
            assert!(status >= 0, "SPI_execute_with_args failed with {status}");
            Rows::new(pg_sys::SPI_tuptable, self.memory)
        }
    }

    /// The first value of a query on one text parameter.
    pub fn query_once(&self, sql: &str, argument: &str) -> Option<&str> {
        self.run_once(sql, &[self.arg(argument)]).next()?.get()
    }

    /// Sees all that has committed, whatever the isolation level.
    pub fn at_latest_commit<R>(&self, work: impl FnOnce(&Self) -> R) -> R {
        // SAFETY: the snapshot is registered while it is used. After an error the abort releases it.
        unsafe {
            let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
            let result = work(&Self { snapshot, ..*self });
            pg_sys::UnregisterSnapshot(snapshot);
            result
        }
    }

    fn plan(&self, statement: &Statement, args: &[Arg<'_>]) -> pg_sys::SPIPlanPtr {
        let mut plan = statement.plan.load(Ordering::Relaxed);
        let mut types: Vec<Oid> = args.iter().map(|arg| arg.type_oid).collect();
        // SAFETY: SPI is connected, and a kept plan lives as long as the process.
        unsafe {
            if plan.is_null() {
                let rewritten = REWRITER.get().and_then(|rewriter| self.query_once(rewriter, statement.sql));
                let sql = CString::new(rewritten.unwrap_or(statement.sql)).expect("a statement holds no NUL");
                plan = pg_sys::SPI_prepare(sql.as_ptr(), types.len() as i32, types.as_mut_ptr());
                assert!(!plan.is_null() && pg_sys::SPI_keepplan(plan) == 0, "could not prepare a statement");
                statement.plan.store(plan, Ordering::Relaxed);
            }
            let planned =
                (0..pg_sys::SPI_getargcount(plan)).map(|index| pg_sys::SPI_getargtypeid(plan, index));
            assert!(planned.eq(types), "a statement is used with two sets of parameter types");
        }
        plan
    }
}

pub struct Rows<'spi> {
    tuples: std::slice::Iter<'spi, pg_sys::HeapTuple>,
    description: pg_sys::TupleDesc,
    types: Rc<[Oid]>,
    memory: &'spi Memory,
}

impl<'spi> Rows<'spi> {
    /// # Safety
    /// `table` is null or a result of the current SPI connection.
    unsafe fn new(table: *mut pg_sys::SPITupleTable, memory: &'spi Memory) -> Self {
        // SAFETY: as promised by the caller.
        unsafe {
            let Some(table) = table.as_ref() else {
                return Self { tuples: [].iter(), description: null_mut(), types: [].into(), memory };
            };
            let columns = 1..=(*table.tupdesc).natts;
            Self {
                tuples: std::slice::from_raw_parts(table.vals, table.numvals as usize).iter(),
                description: table.tupdesc,
                types: columns.map(|column| pg_sys::SPI_gettypeid(table.tupdesc, column)).collect(),
                memory,
            }
        }
    }

    /// The row of a statement that always returns one.
    pub fn one(mut self) -> Row<'spi> {
        self.next().expect("the statement returns a row")
    }
}

impl<'spi> Iterator for Rows<'spi> {
    type Item = Row<'spi>;

    fn next(&mut self) -> Option<Row<'spi>> {
        let tuple = *self.tuples.next()?;
        let (mut datums, mut nulls) = ([Datum::null(); MAX_COLUMNS], [true; MAX_COLUMNS]);
        assert!(self.types.len() <= MAX_COLUMNS);
        // SAFETY: the tuple has this description, and the arrays have room for its columns.
        unsafe {
            pg_sys::heap_deform_tuple(tuple, self.description, datums.as_mut_ptr(), nulls.as_mut_ptr())
        };
        Some(Row { datums, nulls, types: self.types.clone(), next: 0, memory: self.memory })
    }
}

const MAX_COLUMNS: usize = 24;

/// Its columns are read from left to right.
pub struct Row<'spi> {
    datums: [Datum; MAX_COLUMNS],
    nulls: [bool; MAX_COLUMNS],
    types: Rc<[Oid]>,
    next: usize,
    memory: &'spi Memory,
}

impl<'spi> Row<'spi> {
    /// # Safety
    /// The values have these types, and live for `'spi`.
    pub(super) unsafe fn new(
        values: impl Iterator<Item = Option<Datum>>,
        types: Rc<[Oid]>,
        memory: &'spi Memory,
    ) -> Self {
        let (mut datums, mut nulls) = ([Datum::null(); MAX_COLUMNS], [true; MAX_COLUMNS]);
        for (column, value) in values.enumerate() {
            (datums[column], nulls[column]) = (value.unwrap_or(Datum::null()), value.is_none());
        }
        Self { datums, nulls, types, next: 0, memory }
    }

    pub fn get<T: Column<'spi>>(&mut self) -> T {
        let column = self.next;
        self.next += 1;
        assert!(T::TYPES.contains(&self.types[column]), "column {} has an unexpected type", self.next);
        if self.nulls[column] {
            return T::null();
        }
        // SAFETY: the type was just checked, and the tuple lives as long as the connection.
        self.memory.enter(|| unsafe { T::read(self.datums[column]) })
    }
}
