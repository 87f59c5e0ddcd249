//! Turning the engine's values into datums, and datums into those values.

use std::ffi::CStr;
use std::ptr::null_mut;

use angarium_engine::database::{Arg, Type, Value};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, varlena_to_byte_slice};
use uuid::Uuid;

use super::jsonb;

const _: () = assert!(size_of::<usize>() == 8, "8-byte types are passed by value");

pub fn from_sql(id: pgrx::Uuid) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

pub fn to_sql(id: Uuid) -> pgrx::Uuid {
    pgrx::Uuid::from_bytes(id.into_bytes())
}

pub(super) fn type_of(arg: &Arg<'_>) -> Oid {
    let scalar = Oid::from(arg.of_type as u32);
    // SAFETY: a catalog look-up for a built-in type.
    if let Value::Array(_) = arg.value { unsafe { pg_sys::get_array_type(scalar) } } else { scalar }
}

/// A datum of the type that `type_of` gives. It is in the current memory context, or else in `arg`.
pub(super) fn to_datum(Arg { of_type, value }: &Arg<'_>) -> Option<Datum> {
    let Value::Array(items) = value else { return scalar_to_datum(*of_type, value) };
    let item = |item| scalar_to_datum(*of_type, item).map_or((Datum::null(), true), |datum| (datum, false));
    let (mut datums, mut nulls): (Vec<Datum>, Vec<bool>) = items.iter().map(item).unzip();
    let (element, (mut count, mut first_index)) = (Oid::from(*of_type as u32), (datums.len() as i32, 1));
    let (length, by_value, alignment) = layout(element);
    // SAFETY: every datum has the element's type, and the two vectors are equally long.
    let array = unsafe {
        let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_mut_ptr());
        pg_sys::construct_md_array(
            datums,
            nulls,
            1,
            &mut count,
            &mut first_index,
            element,
            length,
            by_value,
            alignment,
        )
    };
    Some(array.into())
}

fn scalar_to_datum(of_type: Type, value: &Value<'_>) -> Option<Datum> {
    match (of_type, value) {
        (_, Value::Null) => None,
        (Type::Bool, &Value::Bool(flag)) => Some(flag.into()),
        (Type::Int4 | Type::Int8 | Type::Timestamptz, &Value::Int(number)) => Some(number.into()),
        (Type::Float8, Value::Float(number)) => Some(number.to_bits().into()),
        (Type::Uuid, Value::Uuid(id)) => Some(copy_of(id.into_bytes())),
        // The two halves of the block's number, and the offset in the block.
        (Type::Tid, &Value::Int(id)) => Some(copy_of([(id >> 32) as u16, (id >> 16) as u16, id as u16])),
        (Type::Text | Type::Json, Value::Text(text)) => text.as_bytes().into_datum(),
        (Type::Bytea, Value::Bytes(bytes)) => bytes.into_datum(),
        (Type::Jsonb, Value::Document(document)) => Some(jsonb::document_datum(document)),
        _ => panic!("a parameter's value is not of its type, {of_type:?}"),
    }
}

fn copy_of<T: Copy>(value: T) -> Datum {
    // SAFETY: palloc gives aligned room for the value, or raises.
    unsafe {
        let copy = pg_sys::palloc(size_of::<T>()).cast::<T>();
        copy.write(value);
        copy.into()
    }
}

fn layout(element: Oid) -> (i32, bool, std::ffi::c_char) {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    // SAFETY: a catalog look-up, which raises for an unknown type.
    unsafe { pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment) };
    (length.into(), by_value, alignment)
}

/// # Safety
/// The datum is not null and has this type. It and the current memory context live for `'a`.
pub(super) unsafe fn to_value<'a>(datum: Datum, type_oid: Oid) -> Value<'a> {
    let word = datum.value();
    // SAFETY: each datum is read as its type says.
    unsafe {
        match type_oid {
            pg_sys::BOOLOID => Value::Bool(word != 0),
            pg_sys::INT4OID => Value::Int((word as i32).into()),
            pg_sys::INT8OID | pg_sys::TIMESTAMPTZOID => Value::Int(word as i64),
            pg_sys::OIDOID | pg_sys::REGPROCOID => Value::Int((word as u32).into()),
            pg_sys::FLOAT8OID => Value::Float(f64::from_bits(word as u64)),
            pg_sys::UUIDOID => Value::Uuid(Uuid::from_bytes(*datum.cast_mut_ptr())),
            pg_sys::TIDOID => {
                let parts = *datum.cast_mut_ptr::<[u16; 3]>();
                Value::Int(parts.into_iter().fold(0, |id, part| id << 16 | i64::from(part)))
            }
            pg_sys::INTERVALOID => Value::Float(seconds(&*datum.cast_mut_ptr())),
            pg_sys::BYTEAOID => Value::Bytes(bytes(datum)),
            pg_sys::JSONBOID => Value::Structure(print(datum, type_oid)),
            pg_sys::TEXTOID | pg_sys::JSONOID => Value::Text(print(datum, type_oid).into()),
            pg_sys::TEXTARRAYOID => array(datum, pg_sys::TEXTOID),
            _ => match pg_sys::get_element_type(type_oid) {
                Oid::INVALID if pg_sys::type_is_rowtype(type_oid) => {
                    let json = pgrx::direct_function_call_as_datum(pg_sys::row_to_json, &[Some(datum)]);
                    json.map_or(Value::Null, |json| Value::Structure(print(json, pg_sys::JSONOID)))
                }
                Oid::INVALID => Value::Text(print(datum, type_oid).into()),
                element => array(datum, element),
            },
        }
    }
}

/// As `extract(epoch FROM ...)` counts them.
fn seconds(interval: &pg_sys::Interval) -> f64 {
    let days = 365.25 * f64::from(interval.month / 12)
        + 30.0 * f64::from(interval.month % 12)
        + f64::from(interval.day);
    days * 86_400.0 + interval.time as f64 / 1e6
}

/// # Safety
/// As for `to_value`, and the datum is a varlena.
unsafe fn bytes<'a>(datum: Datum) -> &'a [u8] {
    // SAFETY: a detoasted copy is in the current context.
    unsafe { varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(datum.cast_mut_ptr())) }
}

/// The value as its type prints it.
///
/// # Safety
/// As for `to_value`.
pub(super) unsafe fn print<'a>(datum: Datum, type_oid: Oid) -> &'a str {
    // SAFETY: text and json are stored as their text. The output function is the type's own.
    let printed = unsafe {
        if [pg_sys::TEXTOID, pg_sys::JSONOID].contains(&type_oid) {
            bytes(datum)
        } else {
            let (mut output, mut is_varlena) = (Oid::INVALID, false);
            pg_sys::getTypeOutputInfo(type_oid, &mut output, &mut is_varlena);
            CStr::from_ptr(pg_sys::OidOutputFunctionCall(output, datum)).to_bytes()
        }
    };
    str::from_utf8(printed).expect("the database's encoding is UTF8")
}

/// # Safety
/// As for `to_value`, and the datum is an array of `element`.
unsafe fn array<'a>(datum: Datum, element: Oid) -> Value<'a> {
    let (length, by_value, alignment) = layout(element);
    let (mut items, mut nulls, mut count) = (null_mut(), null_mut(), 0);
    // SAFETY: it gives `count` items, each with its flag.
    unsafe {
        let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast();
        pg_sys::deconstruct_array(
            array, element, length, by_value, alignment, &mut items, &mut nulls, &mut count,
        );
        let item = |index| if *nulls.add(index) { Value::Null } else { to_value(*items.add(index), element) };
        Value::Array((0..count as usize).map(item).collect())
    }
}
