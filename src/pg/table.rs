//! Reading and adding rows of angarium's own tables without SQL, as logical replication does.
//!
//! For a single row, starting the executor costs several times the work itself, and `dispatch`
//! pays that inside the application's transaction. No privilege is checked here.

use std::ptr::null_mut;

use angarium_core::error::{Error, Result};
use angarium_engine::database::table::{Field, Index};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, PgTupleDesc};

use super::tuple::{self, Tuple};
use super::{datum, error};

fn missing(name: &str) -> ! {
    let message = format!("angarium's schema does not have {name:?} as its library expects");
    error::raise(Error::not_ready(message, "Run ALTER EXTENSION angarium UPDATE."))
}

fn look_up(name: &str) -> Option<Oid> {
    let mut terminated = [0; pg_sys::NAMEDATALEN as usize];
    terminated.split_last_mut()?.1.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    // SAFETY: catalog look-ups inside a transaction.
    let found = unsafe {
        pg_sys::get_relname_relid(
            terminated.as_ptr().cast(),
            pg_sys::get_namespace_oid(c"angarium_internal".as_ptr(), true),
        )
    };
    (found != Oid::INVALID).then_some(found)
}

pub fn exists(name: &str) -> bool {
    look_up(name).is_some()
}

fn find_relation(name: &str) -> Oid {
    look_up(name).unwrap_or_else(|| missing(name))
}

/// The column's index. It raises unless there is one of this name and type.
fn find_column(description: &PgTupleDesc<'_>, name: &str, type_oid: Oid) -> usize {
    let has_type = |&index: &usize| description.get(index).is_some_and(|column| column.atttypid == type_oid);
    tuple::position(description, name, 0).filter(has_type).unwrap_or_else(|| missing(name))
}

/// Runs `work` on a table under the snapshot that a new statement would have.
/// After an error, the transaction's abort releases both.
fn with_table<R>(name: &str, lock: u32, work: impl FnOnce(pg_sys::Relation, &PgTupleDesc<'_>) -> R) -> R {
    // SAFETY: called inside a transaction, to whose end the lock is kept. The description is only borrowed.
    unsafe {
        let table = pg_sys::table_open(find_relation(name), lock as _);
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work(table, &PgTupleDesc::from_pg_unchecked((*table).rd_att));
        pg_sys::PopActiveSnapshot();
        pg_sys::table_close(table, pg_sys::NoLock as _);
        result
    }
}

fn conditions<const N: usize>(
    description: &PgTupleDesc<'_>,
    index: &Index<N>,
    keys: [&str; N],
) -> [pg_sys::ScanKeyData; N] {
    std::array::from_fn(|place| {
        let number = find_column(description, index.columns[place], pg_sys::TEXTOID) as i16 + 1;
        let (mut condition, key) =
            (pg_sys::ScanKeyData::default(), keys[place].into_datum().expect("text is not null"));
        // SAFETY: text is compared with a column that was checked to be text.
        unsafe {
            pg_sys::ScanKeyInit(
                &mut condition,
                number,
                pg_sys::BTEqualStrategyNumber as _,
                pg_sys::F_TEXTEQ.into(),
                key,
            )
        };
        condition
    })
}

/// The `ordinal` of the last row that has `keys`, whether or not its transaction has committed.
pub fn last_ordinal(index: &Index<2>, keys: [&str; 2]) -> Option<i64> {
    // SAFETY: only a bigint that is stored in the tuple itself is read, while the scan pins it.
    with_table(index.table, pg_sys::AccessShareLock, |table, description| unsafe {
        let number = find_column(description, "ordinal", pg_sys::INT8OID) as i32 + 1;
        let (mut conditions, any) = (conditions(description, index, keys), &raw mut pg_sys::SnapshotAnyData);
        let opened = pg_sys::index_open(find_relation(index.name), pg_sys::AccessShareLock as _);
        let scan = pg_sys::systable_beginscan_ordered(table, opened, any, 2, conditions.as_mut_ptr());
        let last =
            pg_sys::systable_getnext_ordered(scan, pg_sys::ScanDirection::BackwardScanDirection).as_mut();
        let ordinal = last.map(|tuple| {
            pg_sys::SPI_getbinval(tuple, description.as_ptr(), number, &mut false).value() as i64
        });
        pg_sys::systable_endscan_ordered(scan);
        pg_sys::index_close(opened, pg_sys::AccessShareLock as _);
        ordinal
    })
}

/// Whether a row has `keys`, among this transaction's and all that have committed, whatever the isolation level.
pub fn contains(index: &Index<2>, keys: [&str; 2]) -> bool {
    // SAFETY: the keys' types are checked, and the row itself is not read.
    with_table(index.table, pg_sys::AccessShareLock, |table, description| unsafe {
        let (mut conditions, latest) =
            (conditions(description, index, keys), &raw mut pg_sys::SnapshotSelfData);
        let scan = pg_sys::systable_beginscan(
            table,
            find_relation(index.name),
            true,
            latest,
            2,
            conditions.as_mut_ptr(),
        );
        let is_found = !pg_sys::systable_getnext(scan).is_null();
        pg_sys::systable_endscan(scan);
        is_found
    })
}

/// Hands `visit` each row that has `key`.
pub fn find(index: &Index<1>, key: &str, visit: impl FnMut(&Tuple<'_>) -> Result<()>) -> Result<()> {
    // SAFETY: the key's type is checked, and the scan pins each tuple until it gives the next.
    with_table(index.table, pg_sys::AccessShareLock, |table, description| unsafe {
        let ([mut condition], snapshot) =
            (conditions(description, index, [key]), pg_sys::GetActiveSnapshot());
        let scan =
            pg_sys::systable_beginscan(table, find_relation(index.name), true, snapshot, 1, &mut condition);
        let tuples =
            std::iter::from_fn(|| Some(pg_sys::systable_getnext(scan)).filter(|tuple| !tuple.is_null()));
        let visited = tuple::visit_each(description.as_ptr(), tuples, visit);
        pg_sys::systable_endscan(scan);
        visited
    })
}

/// Adds rows that have `common` alike. Constraints and triggers apply. Defaults do not, except that an
/// `xid8` column takes the transaction's id.
pub fn insert<const N: usize>(name: &str, common: &[Field<'_>], rows: &[[Field<'_>; N]]) {
    // SAFETY: the steps of a logical replication worker, on datums whose types are checked.
    with_table(name, pg_sys::RowExclusiveLock, |table, description| unsafe {
        pg_sys::PreventCommandIfReadOnly(c"angarium.dispatch()".as_ptr());
        let state = pg_sys::CreateExecutorState();
        let outer = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
        (*state).es_output_cid = pg_sys::GetCurrentCommandId(true);
        let target = open_target(table);
        let slot = pg_sys::ExecInitExtraTupleSlot(state, description.as_ptr(), &pg_sys::TTSOpsVirtual);
        pg_sys::ExecStoreAllNullTuple(slot);
        let put = |index: usize, datum: Option<Datum>| {
            *(*slot).tts_values.add(index) = datum.unwrap_or(Datum::null());
            *(*slot).tts_isnull.add(index) = datum.is_none();
        };
        let set = |(column, value): &Field<'_>| {
            put(find_column(description, column, datum::type_of(value)), datum::to_datum(value))
        };
        if let Some(stamp) = description.iter().position(|column| column.atttypid == pg_sys::XID8OID) {
            put(stamp, Some(pg_sys::GetTopFullTransactionId().value.into()));
        }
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
