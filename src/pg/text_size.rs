//! How long a value's text would be, found without writing it.
//!
//! Postgres prints a number without an exponent, so the ten stored bytes of `1e131071` become
//! 131 kB, and a small jsonb can print as a gigabyte. The sizes here are lower bounds. The text of
//! a jsonb is at most eight times as long, as `[1, 1]` and escaped control characters come near to.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgTupleDesc, varlena_to_byte_slice};

use super::memory;

// The stored formats of utils/jsonb.h and numeric.c, which pg_upgrade keeps from changing.
const COUNT_OR_LENGTH: u32 = 0x0fff_ffff;
const IS_OBJECT: u32 = 0x2000_0000;
const HAS_OFFSET: u32 = 0x8000_0000;
const ENTRY_TYPE: u32 = 0x7000_0000;
const STRING: u32 = 0;
const NUMERIC: u32 = 0x1000_0000;
const CONTAINER: u32 = 0x5000_0000;

/// # Safety
/// The datum has this type.
pub unsafe fn at_least(datum: Datum, type_oid: Oid) -> usize {
    // SAFETY: each datum is read as its type says, and only a number leaves the scratch context.
    unsafe {
        let expanded = |measure: &dyn Fn(*mut pg_sys::varlena) -> usize| {
            let stored = datum.cast_mut_ptr();
            if pgrx::varatt_is_4b_u(stored) {
                return measure(stored);
            }
            memory::scratch(|memory| measure(memory.enter(|| pg_sys::pg_detoast_datum(stored))))
        };
        match type_oid {
            pg_sys::TEXTOID | pg_sys::JSONOID | pg_sys::VARCHAROID | pg_sys::BYTEAOID => {
                pg_sys::toast_raw_datum_size(datum) - pg_sys::VARHDRSZ
            }
            pg_sys::JSONBOID => expanded(&|value| jsonb(varlena_to_byte_slice(value))),
            pg_sys::NUMERICOID => expanded(&|value| numeric(varlena_to_byte_slice(value))),
            _ if pg_sys::get_typlen(type_oid) != -1 => 1,
            _ => match pg_sys::getBaseType(type_oid) {
                base if base != type_oid => at_least(datum, base),
                _ if pg_sys::type_is_rowtype(type_oid) => expanded(&|value| row(value.cast())),
                _ if pg_sys::get_element_type(type_oid) != Oid::INVALID => {
                    expanded(&|value| array(value.cast()))
                }
                _ if pg_sys::type_is_range(type_oid) => expanded(&|value| range(value.cast())),
                _ if pg_sys::type_is_multirange(type_oid) => expanded(&|value| multirange(value, type_oid)),
                _ => 1,
            },
        }
    }
}

/// # Safety
/// It is an array that is not toasted.
unsafe fn array(array: *mut pg_sys::ArrayType) -> usize {
    let (mut element, mut is_null, mut size) = (Datum::null(), false, 0);
    // SAFETY: each element has the array's element type.
    unsafe {
        let elements = pg_sys::array_create_iterator(array, 0, null_mut());
        while pg_sys::array_iterate(elements, &mut element, &mut is_null) {
            pgrx::check_for_interrupts!();
            size += if is_null { 1 } else { at_least(element, (*array).elemtype) };
        }
        pg_sys::array_free_iterator(elements);
    }
    size
}

/// # Safety
/// It is a composite value that is not toasted.
unsafe fn row(row: pg_sys::HeapTupleHeader) -> usize {
    // SAFETY: the value names its own description, and each field has its column's type.
    unsafe {
        pg_sys::check_stack_depth();
        let kind = (*row).t_choice.t_datum;
        let description =
            PgTupleDesc::from_pg(pg_sys::lookup_rowtype_tupdesc(kind.datum_typeid, kind.datum_typmod));
        let field = |column: &pg_sys::FormData_pg_attribute| {
            let mut is_null = false;
            let datum = pg_sys::GetAttributeByNum(row, column.attnum, &mut is_null);
            if is_null { 1 } else { at_least(datum, column.atttypid) }
        };
        description.iter().filter(|column| !column.attisdropped).map(field).sum()
    }
}

/// # Safety
/// It is a range that is not toasted.
unsafe fn range(range: *mut pg_sys::RangeType) -> usize {
    let (mut lower, mut upper, mut is_empty) =
        (pg_sys::RangeBound::default(), pg_sys::RangeBound::default(), false);
    // SAFETY: the value names its own type, and each finite bound has that type's subtype.
    unsafe {
        let kind = pg_sys::lookup_type_cache((*range).rangetypid, pg_sys::TYPECACHE_RANGE_INFO as i32);
        pg_sys::range_deserialize(kind, range, &mut lower, &mut upper, &mut is_empty);
        let bounds = [lower, upper].into_iter().filter(|bound| !is_empty && !bound.infinite);
        bounds.map(|bound| at_least(bound.val, (*(*kind).rngelemtype).type_id)).sum()
    }
}

/// # Safety
/// It is a multirange of this type that is not toasted.
unsafe fn multirange(multirange: *mut pg_sys::varlena, type_oid: Oid) -> usize {
    // utils/multirangetypes.h, which pgrx does not bind.
    unsafe extern "C-unwind" {
        fn multirange_deserialize(
            kind: *mut pg_sys::TypeCacheEntry,
            multirange: *const pg_sys::varlena,
            count: *mut i32,
            ranges: *mut *mut *mut pg_sys::RangeType,
        );
    }
    let (mut count, mut ranges) = (0, null_mut());
    // SAFETY: it gives that many ranges, in the scratch context.
    memory::scratch(|memory| unsafe {
        let kind = pg_sys::lookup_type_cache(
            pg_sys::get_multirange_range(type_oid),
            pg_sys::TYPECACHE_RANGE_INFO as i32,
        );
        let split = || multirange_deserialize(kind, multirange, &mut count, &mut ranges);
        memory.enter(|| pg_sys::ffi::pg_guard_ffi_boundary(split));
        (0..count as usize).map(|index| range(*ranges.add(index))).sum()
    })
}

fn jsonb(root: &[u8]) -> usize {
    let (mut size, mut next, mut later) = (0, Some(root), Vec::new());
    while let Some(container) = next {
        let (words, _) = container.as_chunks::<4>();
        let header = u32::from_ne_bytes(words[0]);
        let entries = (header & COUNT_OR_LENGTH) as usize * if header & IS_OBJECT == 0 { 1 } else { 2 };
        let (data, mut start) = (&container[4 * (1 + entries)..], 0);
        for entry in words[1..=entries].iter().copied().map(u32::from_ne_bytes) {
            let end = (entry & COUNT_OR_LENGTH) as usize + if entry & HAS_OFFSET == 0 { start } else { 0 };
            let aligned = || &data[start.next_multiple_of(4)..end];
            size += match entry & ENTRY_TYPE {
                STRING => end - start + 2,
                NUMERIC => numeric(&aligned()[pg_sys::VARHDRSZ..]),
                CONTAINER => {
                    later.push(aligned());
                    1
                }
                _ => 4,
            };
            start = end;
        }
        next = later.pop();
    }
    size
}

/// The weight counts groups of four digits before the point, and the scale the digits after it.
fn numeric(stored: &[u8]) -> usize {
    let (words, _) = stored.as_chunks::<2>();
    let header = u16::from_ne_bytes(words[0]);
    let (weight, scale) = match header >> 14 {
        // NaN or an infinity.
        0b11 => (0, 0),
        // The short form, whose weight has a sign bit.
        0b10 => (if header & 0x40 == 0 { header & 0x3f } else { 0 }, header >> 7 & 0x3f),
        _ => (i16::from_ne_bytes(words[1]).max(0) as u16, header & 0x3fff),
    };
    4 * usize::from(weight) + 1 + usize::from(scale)
}
