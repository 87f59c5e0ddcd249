//! Arguments whose SQL type is known only when the function is called.

use std::ffi::{CStr, CString};

use pgrx::heap_tuple::PgHeapTuple;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{AllocatedByRust, AnyElement, IntoDatum, PgSqlErrorCode, PgTryBuilder, PgTupleDesc};

use super::datum::{Column, Param, Time};

/// The value as its type prints it.
pub fn to_text(value: &AnyElement) -> &str {
    // SAFETY: the datum has the type that it is read as, and what is allocated outlives the call.
    unsafe {
        if [pg_sys::TEXTOID, pg_sys::JSONOID].contains(&value.oid()) {
            return <&str>::read(value.datum());
        }
        let (mut output, mut is_varlena) = (Oid::INVALID, false);
        pg_sys::getTypeOutputInfo(value.oid(), &mut output, &mut is_varlena);
        let printed = CStr::from_ptr(pg_sys::OidOutputFunctionCall(output, value.datum()));
        printed.to_str().expect("the database's encoding is UTF8")
    }
}

/// A row of `angarium.verdict`.
pub fn verdict(
    ok: bool,
    reason: Option<&str>,
    skew: Option<i64>,
    unit: Option<String>,
) -> PgHeapTuple<'static, AllocatedByRust> {
    let description =
        PgTupleDesc::for_composite_type("angarium.verdict").expect("the extension defines the type");
    let fields = [ok.into_datum(), reason.into_datum(), skew.into_datum(), unit.into_datum()];
    // SAFETY: the datums have the types of the fields, in their order.
    unsafe { PgHeapTuple::from_datums(description, fields) }.expect("the type has four fields")
}

/// None unless the value is a `timestamptz`.
pub fn to_time(value: &AnyElement) -> Option<Time> {
    (value.oid() == pg_sys::TIMESTAMPTZOID).then(|| Time(value.datum().value() as i64))
}

/// The uncompressed size of a text, json or jsonb value, found without reading it.
pub fn stored_size(value: &AnyElement) -> usize {
    assert!([pg_sys::TEXTOID, pg_sys::JSONOID, pg_sys::JSONBOID].contains(&value.oid()));
    // SAFETY: these types are varlenas.
    unsafe { pg_sys::toast_raw_datum_size(value.datum()) - pg_sys::VARHDRSZ }
}

/// The type under any domains, and whether it is one of the string types.
pub fn base_type(value: &AnyElement) -> (Oid, bool) {
    // SAFETY: both raise for an unknown type.
    unsafe {
        let base = pg_sys::getBaseType(value.oid());
        (base, pg_sys::TypeCategory(base) as u8 == pg_sys::TYPCATEGORY_STRING)
    }
}

/// Text that Postgres accepts as `json`.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a str);

impl Param for Json<'_> {
    const TYPE: Oid = pg_sys::JSONOID;

    fn datum(&self) -> Option<Datum> {
        self.0.datum()
    }
}

impl<'a> Json<'a> {
    /// Uses Postgres's own parser, so that what is stored can be restored from a dump.
    /// The error says what is wrong; the caller has to raise one in turn.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let terminated = CString::new(text).expect("text holds no NUL");
        let parse = || {
            // SAFETY: json_in takes one C string.
            unsafe {
                pgrx::direct_function_call_as_datum(pg_sys::json_in, &[Some(terminated.as_ptr().into())])
            };
            Ok(Self(text))
        };
        let explain = |error| match error {
            CaughtError::PostgresError(report) => Err(report.detail().unwrap_or(report.message()).to_owned()),
            other => other.rethrow(),
        };
        PgTryBuilder::new(parse)
            .catch_when(PgSqlErrorCode::ERRCODE_INVALID_TEXT_REPRESENTATION, explain)
            .catch_when(PgSqlErrorCode::ERRCODE_STATEMENT_TOO_COMPLEX, |_| {
                Err("It is nested too deeply.".into())
            })
            .execute()
    }
}
