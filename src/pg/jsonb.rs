//! jsonb values, and asking a jsonpath about them.

use std::marker::PhantomData;

use pgrx::direct_function_call_as_datum as call;
use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::{Column, Param};
use super::memory::{self, Memory};
use super::value::Value;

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
        // SAFETY: jsonpath_in takes one C string, and gives a plain varlena, which is copied whole.
        memory::scratch(|memory| unsafe {
            let text = memory.terminated(text).as_ptr().into();
            let path = memory.enter(|| call(pg_sys::jsonpath_in, &[Some(text)]));
            let path = path.expect("jsonpath_in gives a value");
            let size = pgrx::varsize_any(path.cast_mut_ptr());
            let mut words = vec![0_u64; size.div_ceil(8)];
            words.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(path.cast_mut_ptr(), size);
            Self(words)
        })
    }

    pub fn borrow(&self) -> Path<'_> {
        Path(self.0.as_ptr().into(), PhantomData)
    }
}

#[derive(Clone, Copy)]
pub struct Jsonb<'a>(Datum, PhantomData<&'a Memory>);

impl Param for Jsonb<'_> {
    const TYPE: Oid = pg_sys::JSONBOID;

    fn datum(&self) -> Option<Datum> {
        Some(self.0)
    }
}

impl<'a> Column<'a> for Jsonb<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::JSONBOID];

    unsafe fn read(datum: Datum) -> Self {
        // SAFETY: jsonb is a varlena. It is expanded once here, and not for each path.
        Self(unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) }.into(), PhantomData)
    }
}

impl<'a> Jsonb<'a> {
    /// Raises for what jsonb cannot hold, such as `\u0000`.
    pub fn parse(json: &str, memory: &'a Memory) -> Self {
        let json = memory.terminated(json).as_ptr().into();
        // SAFETY: jsonb_in takes one C string.
        let parsed = memory.enter(|| unsafe { call(pg_sys::jsonb_in, &[Some(json)]) });
        Self(parsed.expect("jsonb_in gives a value"), PhantomData)
    }

    /// None if the value has another type.
    pub fn of(value: Value<'a>, memory: &'a Memory) -> Option<Self> {
        value.read(memory)
    }

    /// A copy of the first item that the path gives. A missing key or a wrong type gives none.
    pub fn first<'m>(self, path: &Path<'_>, memory: &'m Memory) -> Option<Jsonb<'m>> {
        let (variables, silent) = (Jsonb::parse("{}", memory).0, true.into());
        let arguments = [self.0, path.0, variables, silent].map(Some);
        // SAFETY: the arguments have the function's types.
        let found = memory.enter(|| unsafe { call(pg_sys::jsonb_path_query_first, &arguments) });
        found.map(|item| Jsonb(item, PhantomData))
    }

    /// As `#>> '{}'` gives it.
    pub fn as_text(self, memory: &Memory) -> Option<&str> {
        // SAFETY: the function takes jsonb and an array of text, and gives new text.
        memory.enter(|| unsafe {
            let whole = pg_sys::construct_empty_array(pg_sys::TEXTOID).into();
            call(pg_sys::jsonb_extract_path_text, &[self.0, whole].map(Some)).map(|text| <&str>::read(text))
        })
    }

    pub fn is_false_or_null(self) -> bool {
        memory::scratch(|memory| {
            // SAFETY: the function takes two jsonb values.
            let equals =
                |json| unsafe { call(pg_sys::jsonb_eq, &[self.0, Jsonb::parse(json, memory).0].map(Some)) };
            ["false", "null"].into_iter().any(|json| equals(json).is_some_and(|equal| equal.value() != 0))
        })
    }
}
