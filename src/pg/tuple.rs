//! A row of a result or of a table, as the engine reads it.

use angarium_core::error::Result;
use angarium_engine::database::{Parsed, Row, Value};
use pgrx::PgTupleDesc;
use pgrx::pg_sys::{self, Datum};

use super::memory::{self, Memory};
use super::{datum, jsonb};

pub struct Tuple<'r> {
    description: &'r PgTupleDesc<'r>,
    datums: &'r [Datum],
    nulls: &'r [bool],
    memory: &'r Memory,
}

/// Hands each tuple to `visit`. What is detoasted or printed for one is freed before the next.
///
/// # Safety
/// The tuples have this description, and each stays valid until the next is asked for.
pub(super) unsafe fn visit_each(
    description: pg_sys::TupleDesc,
    tuples: impl Iterator<Item = pg_sys::HeapTuple>,
    mut visit: impl FnMut(&Tuple<'_>) -> Result<()>,
) -> Result<()> {
    let mut tuples = tuples.peekable();
    if tuples.peek().is_none() {
        return Ok(());
    }
    // SAFETY: it is only borrowed.
    let description = unsafe { PgTupleDesc::from_pg_unchecked(description) };
    let (mut datums, mut nulls) = (vec![Datum::null(); description.len()], vec![true; description.len()]);
    memory::scratch(|memory| {
        tuples.try_for_each(|tuple| {
            pgrx::check_for_interrupts!();
            memory.reset();
            // SAFETY: the vectors have room for each of the tuple's columns.
            unsafe {
                pg_sys::heap_deform_tuple(
                    tuple,
                    description.as_ptr(),
                    datums.as_mut_ptr(),
                    nulls.as_mut_ptr(),
                )
            };
            visit(&Tuple { description: &description, datums: &datums, nulls: &nulls, memory })
        })
    })
}

/// The column's index, looking from `guess` on and then from the start.
pub(super) fn position(description: &PgTupleDesc<'_>, name: &str, guess: usize) -> Option<usize> {
    let has_name = |&index: &usize| {
        let Some(column) = description.get(index) else { return false };
        let stored = &column.attname.data;
        stored.get(name.len()) == Some(&0) && name.bytes().zip(stored).all(|(ours, &its)| ours == its as u8)
    };
    (guess..description.len()).find(has_name).or_else(|| (0..guess).find(has_name))
}

impl Tuple<'_> {
    fn column(&self, index: usize) -> Option<(Datum, pg_sys::Oid)> {
        let type_oid = self.description.get(index)?.atttypid;
        (!self.nulls[index]).then(|| (self.datums[index], type_oid))
    }
}

impl Row for Tuple<'_> {
    fn position(&self, column: &str, guess: usize) -> Option<usize> {
        position(self.description, column, guess)
    }

    fn value(&self, index: usize) -> Value<'_> {
        let Some((datum, type_oid)) = self.column(index) else { return Value::Null };
        // SAFETY: the datum goes with its column's type. The tuple and the memory outlive `self`.
        self.memory.enter(|| unsafe { datum::to_value(datum, type_oid) })
    }

    fn path(&self, column: &str) -> Option<Parsed> {
        let (datum, type_oid) = self.column(self.position(column, 0)?)?;
        assert_eq!(type_oid, pg_sys::JSONPATHOID);
        // SAFETY: the type was just checked.
        Some(unsafe { jsonb::copy_path(datum) })
    }
}
