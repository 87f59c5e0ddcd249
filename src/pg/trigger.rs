//! The rows that a trigger is fired for.

use std::ffi::CString;

use pgrx::pg_sys::{self, Datum};
use pgrx::{PgTrigger, PgTupleDesc};

use super::memory::Memory;
use super::value::Value;
use super::{catalog, datum};

#[derive(Clone, Copy)]
pub struct Record<'a> {
    tuple: &'a pg_sys::HeapTupleData,
    description: pg_sys::TupleDesc,
}

/// Where a version of a row is stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version(pg_sys::Oid, [u16; 3]);

/// The row before the write, and after it.
pub fn records<'a>(trigger: &PgTrigger<'a>) -> (Option<Record<'a>>, Option<Record<'a>>) {
    let (data, event) = (trigger.trigger_data(), trigger.event());
    // SAFETY: the table is open, and each tuple is null or lasts for the trigger's call.
    let record = |tuple: pg_sys::HeapTuple| unsafe {
        tuple.as_ref().map(|tuple| Record { tuple, description: (*data.tg_relation).rd_att })
    };
    match event.fired_by_insert() {
        true => (None, record(data.tg_trigtuple)),
        false => (record(data.tg_trigtuple), record(data.tg_newtuple).filter(|_| event.fired_by_update())),
    }
}

/// The table's owner, and for a partition that of the whole table.
pub fn table_owners(trigger: &PgTrigger<'_>) -> impl Iterator<Item = pg_sys::Oid> {
    // SAFETY: the table is open while its trigger runs. The function takes a regclass, and gives one or NULL.
    let (own, root) = unsafe {
        let table = &*trigger.trigger_data().tg_relation;
        let root =
            pgrx::direct_function_call::<pg_sys::Oid>(pg_sys::pg_partition_root, &[Some(table.rd_id.into())]);
        ((*table.rd_rel).relowner, root)
    };
    std::iter::once(own).chain(root.and_then(catalog::table_owner))
}

/// Whether the running trigger was fired by a statement of another one.
pub fn is_nested() -> bool {
    // SAFETY: the function takes nothing, and gives an integer.
    unsafe { pgrx::direct_function_call::<i32>(pg_sys::pg_trigger_depth, &[]) > Some(1) }
}

/// The `UPDATE OF` list of the table's other trigger with this function.
pub fn columns_of_twin(trigger: &PgTrigger<'_>) -> Option<Vec<i16>> {
    // SAFETY: a table whose trigger fires has a trigger description. The list is copied, since
    // taking any lock can rebuild that.
    unsafe {
        let all = &*(*trigger.trigger_data().tg_relation).trigdesc;
        let all = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize);
        let found = all.iter().find(|each| each.tgfoid == trigger.trigger().tgfoid && each.tgnattr > 0)?;
        Some(std::slice::from_raw_parts(found.tgattr, found.tgnattr as usize).to_vec())
    }
}

// utils/datum.h, which pgrx does not bind.
unsafe extern "C-unwind" {
    fn datum_image_eq(one: Datum, other: Datum, by_value: bool, length: i32) -> bool;
}

impl<'a> Record<'a> {
    pub fn version(self) -> Version {
        let pg_sys::ItemPointerData { ip_blkid: block, ip_posid } = self.tuple.t_self;
        Version(self.tuple.t_tableOid, [block.bi_hi, block.bi_lo, ip_posid])
    }

    pub fn is_from_this_transaction(self) -> bool {
        // SAFETY: a trigger's row is a heap tuple, with its header.
        unsafe { pg_sys::TransactionIdIsCurrentTransactionId((*self.tuple.t_data).t_choice.t_heap.t_xmin) }
    }

    fn datum(self, column: i16) -> Option<Datum> {
        let (tuple, mut is_null) = (std::ptr::from_ref(self.tuple).cast_mut(), false);
        // SAFETY: the tuple has this description, and a column that it lacks reads as NULL.
        Some(unsafe { pg_sys::SPI_getbinval(tuple, self.description, column.into(), &mut is_null) })
            .filter(|_| !is_null)
    }

    pub fn get(self, column: i16) -> Option<Value<'a>> {
        // SAFETY: the datum is paired with its own type, and lasts as long as the row.
        unsafe {
            Some(Value::new(self.datum(column)?, pg_sys::SPI_gettypeid(self.description, column.into())))
        }
    }

    /// Whether the column holds the same bytes in both versions of a row.
    pub fn agrees_with(self, other: Self, column: i16) -> bool {
        match (self.datum(column), other.datum(column)) {
            // SAFETY: both datums are of this column, and the guard catches an error in detoasting.
            (Some(one), Some(other)) => unsafe {
                let description = PgTupleDesc::from_pg_unchecked(self.description);
                let layout = description.get(column as usize - 1).expect("the row has the column");
                let (by_value, length) = (layout.attbyval, layout.attlen.into());
                pg_sys::ffi::pg_guard_ffi_boundary(|| datum_image_eq(one, other, by_value, length))
            },
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// The columns under the given names, as `row_to_json` writes them.
    pub fn to_json<'m>(self, columns: &[i16], names: &[String], memory: &'m Memory) -> &'m str {
        assert_eq!(columns.len(), names.len());
        let (mut datums, mut nulls): (Vec<_>, Vec<_>) = columns
            .iter()
            .map(|&column| self.datum(column).map_or((Datum::null(), true), |datum| (datum, false)))
            .unzip();
        // SAFETY: each datum goes with its column's type.
        memory.enter(|| unsafe {
            let description = pg_sys::CreateTemplateTupleDesc(columns.len() as i32);
            for ((number, &column), name) in (1..).zip(columns).zip(names) {
                let name = CString::new(name.as_str()).expect("a name holds no NUL");
                let type_oid = pg_sys::SPI_gettypeid(self.description, column.into());
                pg_sys::TupleDescInitEntry(description, number, name.as_ptr(), type_oid, -1, 0);
            }
            let description = pg_sys::BlessTupleDesc(description);
            let tuple = pg_sys::heap_form_tuple(description, datums.as_mut_ptr(), nulls.as_mut_ptr());
            let row = pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data);
            let json = pgrx::direct_function_call_as_datum(pg_sys::row_to_json, &[Some(row)]);
            datum::print(json.expect("row_to_json gives a value"), pg_sys::JSONOID)
        })
    }
}
