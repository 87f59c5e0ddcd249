//! Reading and adding rows of angarium's own tables without SQL, as logical replication does.
//!
//! For a single row, starting the executor costs several times the work itself, and `dispatch`
//! pays that inside the application's transaction. No privilege is checked here. A table that Citus
//! has distributed is reached through SQL after all.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgSqlErrorCode, PgTupleDesc};

use super::datum::Param;
use super::memory::{self, Memory};
use super::spi::{Arg, Row};
use super::{citus, error};

/// A column's value in a new row.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub(super) column: &'static CStr,
    pub(super) value: Arg<'a>,
}

impl Memory {
    pub fn field<'a, T: Param + 'a>(&'a self, column: &'static CStr, value: T) -> Field<'a> {
        Field { column, value: Arg::new(value, self) }
    }
}

/// An index, with its first columns, which are text.
pub struct Index<const N: usize> {
    pub table: &'static CStr,
    pub name: &'static CStr,
    pub columns: [&'static CStr; N],
    /// Its WHERE clause.
    pub condition: &'static str,
}

fn missing(name: &CStr) -> ! {
    error::raise(
        PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        format!("angarium's schema does not have {name:?} as its library expects"),
        "Run ALTER EXTENSION angarium UPDATE.",
    )
}

fn look_up(name: &CStr) -> Oid {
    // SAFETY: catalog look-ups inside a transaction.
    unsafe {
        pg_sys::get_relname_relid(
            name.as_ptr(),
            pg_sys::get_namespace_oid(c"angarium_internal".as_ptr(), true),
        )
    }
}

pub fn exists(name: &CStr) -> bool {
    look_up(name) != Oid::INVALID
}

fn find_relation(name: &CStr) -> Oid {
    Some(look_up(name)).filter(|&found| found != Oid::INVALID).unwrap_or_else(|| missing(name))
}

/// # Safety
/// `description` is that of an open table.
unsafe fn find_column(description: pg_sys::TupleDesc, name: &CStr) -> (i32, Oid) {
    // SAFETY: as promised by the caller. It is only borrowed.
    let description = unsafe { PgTupleDesc::from_pg_unchecked(description) };
    let has_name = |column: &&pg_sys::FormData_pg_attribute| {
        name.to_bytes_with_nul().iter().zip(&column.attname.data).all(|(&ours, &its)| ours == its as u8)
    };
    let column = description.iter().find(has_name).unwrap_or_else(|| missing(name));
    (column.attnum.into(), column.atttypid)
}

/// Runs `work` on a table under the snapshot that a new statement would have.
/// After an error, the transaction's abort releases both.
fn with_table(name: &CStr, lock: u32, work: impl FnOnce(pg_sys::Relation)) {
    // SAFETY: called inside a transaction, to whose end the lock is kept.
    unsafe {
        let table = pg_sys::table_open(find_relation(name), lock as _);
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        work(table);
        pg_sys::PopActiveSnapshot();
        pg_sys::table_close(table, pg_sys::NoLock as _);
    }
}

/// # Safety
/// `description` is that of the index's table, which is open.
unsafe fn conditions<const N: usize>(
    description: pg_sys::TupleDesc,
    index: &Index<N>,
    keys: [&str; N],
) -> [pg_sys::ScanKeyData; N] {
    // SAFETY: each key is compared with a column that is checked to be text.
    std::array::from_fn(|place| unsafe {
        let (column, pg_sys::TEXTOID) = find_column(description, index.columns[place]) else {
            missing(index.name)
        };
        let (equal, key) =
            (pg_sys::BTEqualStrategyNumber as _, keys[place].datum().expect("text is not null"));
        let mut condition = pg_sys::ScanKeyData::default();
        pg_sys::ScanKeyInit(&mut condition, column as _, equal, pg_sys::F_TEXTEQ.into(), key);
        condition
    })
}

/// A bigint of the last row that has `keys`, whether or not its transaction has committed.
pub fn last_number<const N: usize>(index: &Index<N>, keys: [&str; N], column: &CStr) -> Option<i64> {
    let mut found = None;
    if citus::is_distributed() {
        citus::select(index, keys, &format!("max({})", column.to_string_lossy()), |mut row| {
            found = row.get()
        });
        return found;
    }
    // SAFETY: only a value that is stored in the tuple itself is read, while the scan pins it.
    with_table(index.table, pg_sys::AccessShareLock, |table| unsafe {
        let (description, any) = ((*table).rd_att, &raw mut pg_sys::SnapshotAnyData);
        let (number, pg_sys::INT8OID) = find_column(description, column) else { missing(column) };
        let mut conditions = conditions(description, index, keys);
        let opened = pg_sys::index_open(find_relation(index.name), pg_sys::AccessShareLock as _);
        let scan = pg_sys::systable_beginscan_ordered(table, opened, any, N as i32, conditions.as_mut_ptr());
        found = pg_sys::systable_getnext_ordered(scan, pg_sys::ScanDirection::BackwardScanDirection)
            .as_mut()
            .map(|tuple| pg_sys::SPI_getbinval(tuple, description, number, &mut false).value() as i64);
        pg_sys::systable_endscan_ordered(scan);
        pg_sys::index_close(opened, pg_sys::AccessShareLock as _);
    });
    found
}

/// Whether a row has `keys`, among this transaction's and all that have committed, whatever the
/// isolation level. The table is one that Citus leaves alone.
pub fn has_committed_row<const N: usize>(index: &Index<N>, keys: [&str; N]) -> bool {
    let mut is_found = false;
    // SAFETY: the keys' types are checked, and the row itself is not read.
    with_table(index.table, pg_sys::AccessShareLock, |table| unsafe {
        let mut conditions = conditions((*table).rd_att, index, keys);
        let (index, latest) = (find_relation(index.name), &raw mut pg_sys::SnapshotSelfData);
        let scan = pg_sys::systable_beginscan(table, index, true, latest, N as i32, conditions.as_mut_ptr());
        is_found = !pg_sys::systable_getnext(scan).is_null();
        pg_sys::systable_endscan(scan);
    });
    is_found
}

/// Hands `visit` the given columns of each row that has `key`.
pub fn find<const N: usize>(
    index: &Index<1>,
    key: &str,
    columns: [&CStr; N],
    mut visit: impl FnMut(Row<'_>),
) {
    if citus::is_distributed() {
        return citus::find(index, key, &columns, visit);
    }
    // SAFETY: the key's type is checked, and a row is used only while the scan pins its tuple.
    with_table(index.table, pg_sys::AccessShareLock, |table| unsafe {
        let description = (*table).rd_att;
        let [mut condition] = conditions(description, index, [key]);
        let snapshot = pg_sys::GetActiveSnapshot();
        let scan =
            pg_sys::systable_beginscan(table, find_relation(index.name), true, snapshot, 1, &mut condition);
        let layout = std::cell::LazyCell::new(|| {
            let found = columns.map(|name| find_column(description, name));
            (found.map(|(number, _)| number), Rc::from(found.map(|(_, type_oid)| type_oid)))
        });
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            pgrx::check_for_interrupts!();
            let (numbers, types) = &*layout;
            let value = |&number| {
                let mut is_null = false;
                Some(pg_sys::SPI_getbinval(tuple, description, number, &mut is_null)).filter(|_| !is_null)
            };
            memory::current(|memory| visit(Row::new(numbers.iter().map(value), Rc::clone(types), memory)));
        }
        pg_sys::systable_endscan(scan);
    });
}

/// Adds rows that share `common`. Constraints and triggers apply, but defaults do not.
pub fn insert<'a, const N: usize>(
    name: &CStr,
    common: &[Field<'a>],
    rows: impl IntoIterator<Item = [Field<'a>; N]>,
) {
    if citus::is_distributed() {
        return citus::insert(name, common, &Vec::from_iter(rows));
    }
    // SAFETY: the steps of a logical replication worker, on datums whose types are checked.
    with_table(name, pg_sys::RowExclusiveLock, |table| unsafe {
        pg_sys::PreventCommandIfReadOnly(c"angarium.dispatch()".as_ptr());
        let state = pg_sys::CreateExecutorState();
        let outer = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
        (*state).es_output_cid = pg_sys::GetCurrentCommandId(true);
        let target = open_target(table);
        let slot = pg_sys::ExecInitExtraTupleSlot(state, (*table).rd_att, &pg_sys::TTSOpsVirtual);
        pg_sys::ExecStoreAllNullTuple(slot);
        let set = |Field { column, value: Arg { type_oid, datum, .. } }: &Field| {
            let (number, found) = find_column((*table).rd_att, column);
            if found != *type_oid {
                missing(column);
            }
            *(*slot).tts_values.add(number as usize - 1) = datum.unwrap_or(Datum::null());
            *(*slot).tts_isnull.add(number as usize - 1) = datum.is_none();
        };
        common.iter().for_each(set);
        pg_sys::AfterTriggerBeginQuery();
        for row in rows {
            pgrx::check_for_interrupts!();
            row.iter().for_each(set);
            pg_sys::ExecSimpleRelationInsert(target, state, slot);
        }
        pg_sys::AfterTriggerEndQuery(state);
        pg_sys::ExecCloseIndices(target);
        pg_sys::ExecCloseResultRelations(state);
        pg_sys::ExecResetTupleTable((*state).es_tupleTable, false);
        pg_sys::CurrentMemoryContext = outer;
        pg_sys::FreeExecutorState(state);
        pg_sys::CommandCounterIncrement();
    });
}

/// # Safety
/// `table` is open, and the current memory context lasts as long as the result is used.
unsafe fn open_target(table: pg_sys::Relation) -> *mut pg_sys::ResultRelInfo {
    // SAFETY: as promised by the caller.
    unsafe {
        let target = pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast();
        pg_sys::InitResultRelInfo(target, table, 0, null_mut(), 0);
        pg_sys::ExecOpenIndices(target, false);
        // The executor would plan each partial index's condition, which the cache has simplified already.
        for number in 0..(*target).ri_NumIndices as usize {
            let index = &mut **(*target).ri_IndexRelationInfo.add(number);
            index.ii_PredicateState = pg_sys::ExecInitQual(index.ii_Predicate, null_mut());
        }
        target
    }
}
