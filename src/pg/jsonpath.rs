//! jsonb values, and asking a jsonpath about them.

use std::ffi::{CStr, CString};
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{AnyElement, direct_function_call_as_datum as call};

use super::datum::{Column, Param};

pub struct Path<'a>(Datum, PhantomData<&'a ()>);

impl<'a> Column<'a> for Path<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::JSONPATHOID];

    unsafe fn read(datum: Datum) -> Self {
        Self(datum, PhantomData)
    }
}

/// A path that outlives its memory context. Words keep it aligned.
pub struct KeptPath(Vec<u64>);

impl KeptPath {
    /// Raises unless the text is a jsonpath.
    pub fn parse(text: &str) -> Self {
        let text = CString::new(text).expect("text holds no NUL");
        // SAFETY: jsonpath_in takes one C string, and gives a plain varlena, which is copied whole.
        unsafe {
            let path =
                call(pg_sys::jsonpath_in, &[Some(text.as_ptr().into())]).expect("jsonpath_in gives a value");
            let size = pgrx::varsize_any(path.cast_mut_ptr());
            let mut words = vec![0_u64; size.div_ceil(8)];
            words.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(path.cast_mut_ptr(), size);
            Self(words)
        }
    }

    pub fn borrow(&self) -> Path<'_> {
        Path(self.0.as_ptr().into(), PhantomData)
    }
}

/// A jsonb value in the current memory context.
#[derive(Clone, Copy)]
pub struct Jsonb(Datum);

impl Param for Jsonb {
    const TYPE: Oid = pg_sys::JSONBOID;

    fn datum(&self) -> Option<Datum> {
        Some(self.0)
    }
}

impl Column<'_> for Jsonb {
    const TYPES: &'static [Oid] = &[pg_sys::JSONBOID];

    unsafe fn read(datum: Datum) -> Self {
        Self(datum)
    }
}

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

    /// As `#>> '{}'` gives it. The text is in the current memory context.
    pub fn as_text<'a>(self) -> Option<&'a str> {
        // SAFETY: the function takes jsonb and an array of text, and gives text.
        unsafe {
            let whole = pg_sys::construct_empty_array(pg_sys::TEXTOID).into();
            call(pg_sys::jsonb_extract_path_text, &[self.0, whole].map(Some)).map(|text| <&str>::read(text))
        }
    }

    pub fn is_false_or_null(self) -> bool {
        // SAFETY: as above.
        let equals =
            |json| unsafe { call(pg_sys::jsonb_eq, &[self.0, Self::parse_terminated(json).0].map(Some)) };
        [c"false", c"null"].into_iter().any(|json| equals(json).is_some_and(|equal| equal.value() != 0))
    }
}
