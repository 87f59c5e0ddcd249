//! Arguments and columns whose SQL type is known only at run time.

use std::marker::PhantomData;

use angarium_engine::database::{self, Parsed};
use pgrx::AnyElement;
use pgrx::pg_sys::{self, Datum, Oid};

use super::memory::Memory;
use super::{datum, jsonb, text_size};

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

    pub fn read(self, memory: &'a Memory) -> database::Value<'a> {
        // SAFETY: the datum has this type, and both it and the context live for `'a`.
        memory.enter(|| unsafe { datum::to_value(self.datum, self.type_oid) })
    }

    /// The value as its type prints it.
    pub fn to_text(self, memory: &'a Memory) -> &'a str {
        // SAFETY: as above.
        memory.enter(|| unsafe { datum::print(self.datum, self.type_oid) })
    }

    /// None unless it is a jsonb.
    pub fn to_document(self) -> Option<Parsed> {
        // SAFETY: the type is checked.
        (self.type_oid == pg_sys::JSONBOID).then(|| unsafe { jsonb::copy_document(self.datum) })
    }

    /// None unless it is a jsonpath.
    pub fn to_path(self) -> Option<Parsed> {
        // SAFETY: the type is checked.
        (self.type_oid == pg_sys::JSONPATHOID).then(|| unsafe { jsonb::copy_path(self.datum) })
    }

    /// About how long its text is, found without writing it. See [`text_size`].
    pub fn least_text_size(self) -> usize {
        // SAFETY: the datum has this type.
        unsafe { text_size::at_least(self.datum, self.type_oid) }
    }

    /// Its size in bytes, uncompressed. Zero for a type of a fixed size.
    pub fn stored_size(self) -> usize {
        // SAFETY: the size is asked only of a varlena.
        unsafe {
            if pg_sys::get_typlen(self.type_oid) == -1 { pg_sys::toast_raw_datum_size(self.datum) } else { 0 }
        }
    }

    /// The type under any domains.
    pub fn base_type(self) -> Oid {
        // SAFETY: it raises for an unknown type.
        unsafe { pg_sys::getBaseType(self.type_oid) }
    }

    pub fn is_string(self) -> bool {
        // SAFETY: it raises for an unknown type. A domain has the category of its base type.
        unsafe { pg_sys::TypeCategory(self.type_oid) as u8 == pg_sys::TYPCATEGORY_STRING }
    }
}
