//! Asking a jsonpath about a payload.

use std::ffi::{CStr, CString};
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{AnyElement, direct_function_call_as_datum as call};

use super::datum::Column;

pub struct Path<'a>(Datum, PhantomData<&'a ()>);

impl<'a> Column<'a> for Path<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::JSONPATHOID];

    unsafe fn read(datum: Datum) -> Self {
        Self(datum, PhantomData)
    }
}

/// Raises unless the text is a jsonpath.
pub fn parse(text: &str) {
    let text = CString::new(text).expect("text holds no NUL");
    // SAFETY: jsonpath_in takes one C string.
    unsafe { call(pg_sys::jsonpath_in, &[Some(text.as_ptr().into())]) };
}

/// A jsonb value in the current memory context.
#[derive(Clone, Copy)]
pub struct Jsonb(Datum);

impl Jsonb {
    /// Raises for what jsonb cannot hold, such as `\u0000`.
    pub fn parse(json: &str) -> Self {
        Self::parse_terminated(&CString::new(json).expect("text holds no NUL"))
    }

    fn parse_terminated(json: &CStr) -> Self {
        // SAFETY: jsonb_in takes one C string.
        Self(
            unsafe { call(pg_sys::jsonb_in, &[Some(json.as_ptr().into())]) }.expect("jsonb_in gives a value"),
        )
    }

    /// None if the value has another type.
    pub fn of(value: &AnyElement) -> Option<Self> {
        // SAFETY: jsonb is a varlena.
        let expand = || Self(unsafe { pg_sys::pg_detoast_datum(value.datum().cast_mut_ptr()) }.into());
        (value.oid() == pg_sys::JSONBOID).then(expand)
    }

    /// The first item that the path gives. A missing key or a wrong type gives none.
    pub fn first(self, path: &Path<'_>) -> Option<Self> {
        let (variables, silent) = (Self::parse_terminated(c"{}").0, true.into());
        // SAFETY: the arguments have the function's types.
        unsafe { call(pg_sys::jsonb_path_query_first, &[self.0, path.0, variables, silent].map(Some)) }
            .map(Self)
    }

    pub fn is_false_or_null(self) -> bool {
        // SAFETY: as above.
        let equals =
            |json| unsafe { call(pg_sys::jsonb_eq, &[self.0, Self::parse_terminated(json).0].map(Some)) };
        [c"false", c"null"].into_iter().any(|json| equals(json).is_some_and(|equal| equal.value() != 0))
    }
}
