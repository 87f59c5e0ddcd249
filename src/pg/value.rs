//! Arguments whose SQL type is known only when the function is called.

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::heap_tuple::PgHeapTuple;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{AllocatedByRust, AnyElement, IntoDatum, PgSqlErrorCode, PgTryBuilder, PgTupleDesc};

use super::datum::{Column, Param};
use super::memory::{self, Memory};

/// A value that is not NULL, and that lives for `'a`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    datum: Datum,
    type_oid: Oid,
    origin: PhantomData<&'a ()>,
}

impl<'a> Value<'a> {
    pub fn of(argument: &'a AnyElement) -> Self {
        Self { datum: argument.datum(), type_oid: argument.oid(), origin: PhantomData }
    }

    /// # Safety
    /// The datum has this type, and lives for `'a`.
    pub(super) unsafe fn new(datum: Datum, type_oid: Oid) -> Self {
        Self { datum, type_oid, origin: PhantomData }
    }

    pub fn type_oid(self) -> Oid {
        self.type_oid
    }

    /// None if it has another type.
    pub fn read<T: Column<'a>>(self, memory: &'a Memory) -> Option<T> {
        // SAFETY: the type is checked, and both the datum and the context live for `'a`.
        T::TYPES.contains(&self.type_oid).then(|| memory.enter(|| unsafe { T::read(self.datum) }))
    }

    /// The value as its type prints it.
    pub fn to_text(self, memory: &'a Memory) -> &'a str {
        // SAFETY: the datum has the type that it is read as, and what is allocated is in `memory`.
        memory.enter(|| unsafe {
            if [pg_sys::TEXTOID, pg_sys::JSONOID].contains(&self.type_oid) {
                return <&str>::read(self.datum);
            }
            let (mut output, mut is_varlena) = (Oid::INVALID, false);
            pg_sys::getTypeOutputInfo(self.type_oid, &mut output, &mut is_varlena);
            let printed = CStr::from_ptr(pg_sys::OidOutputFunctionCall(output, self.datum));
            printed.to_str().expect("the database's encoding is UTF8")
        })
    }

    /// About how long its text is, found without writing it. See [`super::text_size`].
    pub fn least_text_size(self) -> usize {
        // SAFETY: the datum has this type.
        unsafe { super::text_size::at_least(self.datum, self.type_oid) }
    }

    /// The type under any domains, and whether it is one of the string types.
    pub fn base_type(self) -> (Oid, bool) {
        // SAFETY: both raise for an unknown type.
        unsafe {
            let base = pg_sys::getBaseType(self.type_oid);
            (base, pg_sys::TypeCategory(base) as u8 == pg_sys::TYPCATEGORY_STRING)
        }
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
        let parse = || {
            memory::scratch(|memory| {
                let terminated = memory.terminated(text).as_ptr().into();
                // SAFETY: json_in takes one C string.
                memory.enter(|| unsafe {
                    pgrx::direct_function_call_as_datum(pg_sys::json_in, &[Some(terminated)])
                });
            });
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
