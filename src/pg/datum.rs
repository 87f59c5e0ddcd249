//! The Rust types that pass in and out of statements.

use std::ops::{Add, Deref};
use std::time::Duration;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, varlena_to_byte_slice};
use uuid::Uuid;

/// A value that can be a statement's parameter, or an element of one.
pub trait Param {
    const TYPE: Oid;

    /// Allocates in the current memory context. None is NULL.
    fn datum(&self) -> Option<Datum>;
}

/// A type that can be read from a result that lives for `'a`.
pub trait Column<'a>: Sized {
    const TYPES: &'static [Oid];

    /// # Safety
    /// `datum` is a non-null value of one of `TYPES`. It and the current memory context live for `'a`.
    unsafe fn read(datum: Datum) -> Self;

    fn null() -> Self {
        panic!("unexpected NULL in a result")
    }
}

impl<T: Param> Param for Option<T> {
    const TYPE: Oid = T::TYPE;

    fn datum(&self) -> Option<Datum> {
        self.as_ref()?.datum()
    }
}

impl<T: Param + ?Sized> Param for &T {
    const TYPE: Oid = T::TYPE;

    fn datum(&self) -> Option<Datum> {
        T::datum(self)
    }
}

impl<'a, T: Column<'a>> Column<'a> for Option<T> {
    const TYPES: &'static [Oid] = T::TYPES;

    unsafe fn read(datum: Datum) -> Self {
        // SAFETY: the caller's promise is the same.
        Some(unsafe { T::read(datum) })
    }

    fn null() -> Self {
        None
    }
}

macro_rules! by_value {
    ($type:ty, $oid:ident, $to_word:expr, $from_word:expr) => {
        impl Param for $type {
            const TYPE: Oid = pg_sys::$oid;

            fn datum(&self) -> Option<Datum> {
                Some(Datum::from($to_word(*self)))
            }
        }

        impl Column<'_> for $type {
            const TYPES: &'static [Oid] = &[pg_sys::$oid];

            unsafe fn read(datum: Datum) -> Self {
                $from_word(datum.value())
            }
        }
    };
}

const _: () = assert!(size_of::<usize>() == 8, "8-byte types are passed by value");

by_value!(bool, BOOLOID, |value| value, |word| word != 0);
by_value!(i32, INT4OID, |value| value, |word| word as i32);
by_value!(i64, INT8OID, |value| value, |word| word as i64);
by_value!(f64, FLOAT8OID, f64::to_bits, |word| f64::from_bits(word as u64));
by_value!(Oid, OIDOID, |value| value, |word| Oid::from(word as u32));
by_value!(Time, TIMESTAMPTZOID, |time: Time| time.0, |word| Time(word as i64));

by_value!(TransactionId, XID8OID, |id: TransactionId| id.0, |word| TransactionId(word as u64));

/// An `xid8`.
#[derive(Clone, Copy)]
pub struct TransactionId(u64);

impl TransactionId {
    /// As `pg_current_xact_id()`.
    pub fn current() -> Self {
        // SAFETY: raises outside a transaction that can write.
        Self(unsafe { pg_sys::GetTopFullTransactionId() }.value)
    }
}

macro_rules! by_bytes {
    ($type:ty, $oid:ident, $to_bytes:expr, $from_bytes:expr) => {
        impl Param for $type {
            const TYPE: Oid = pg_sys::$oid;

            fn datum(&self) -> Option<Datum> {
                let bytes = $to_bytes(*self);
                // SAFETY: palloc returns room for exactly these bytes, or raises.
                unsafe {
                    let copy = pg_sys::palloc(bytes.len());
                    copy.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    Some(Datum::from(copy))
                }
            }
        }

        impl Column<'_> for $type {
            const TYPES: &'static [Oid] = &[pg_sys::$oid];

            unsafe fn read(datum: Datum) -> Self {
                // SAFETY: the datum points at a value of this fixed size.
                $from_bytes(unsafe { datum.cast_mut_ptr::<[u8; size_of::<$type>()]>().read() })
            }
        }
    };
}

by_bytes!(Uuid, UUIDOID, Uuid::into_bytes, Uuid::from_bytes);
by_bytes!(Tid, TIDOID, |tid: Tid| tid.0, Tid);

/// A row's place in its table. It holds only within one transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tid([u8; 6]);

/// A `timestamptz`: microseconds since 2000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub const EARLIEST: Self = Self(i64::MIN);
    pub const LATEST: Self = Self(i64::MAX);
    const UNIX_OFFSET: i64 = 946_684_800_000_000;

    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    /// Zero if `self` is not ahead of `earlier`.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_microsecond() - Self::UNIX_OFFSET)
    }
}

impl From<Time> for jiff::Timestamp {
    fn from(time: Time) -> Self {
        let beyond = if time.0 < 0 { Self::MIN } else { Self::MAX };
        Self::from_microsecond(time.0.saturating_add(Time::UNIX_OFFSET)).unwrap_or(beyond)
    }
}

impl Param for str {
    const TYPE: Oid = pg_sys::TEXTOID;

    fn datum(&self) -> Option<Datum> {
        self.into_datum()
    }
}

impl Param for String {
    const TYPE: Oid = pg_sys::TEXTOID;

    fn datum(&self) -> Option<Datum> {
        self.as_str().datum()
    }
}

impl Param for [u8] {
    const TYPE: Oid = pg_sys::BYTEAOID;

    fn datum(&self) -> Option<Datum> {
        self.into_datum()
    }
}

impl<'a> Column<'a> for &'a [u8] {
    const TYPES: &'static [Oid] = &[pg_sys::BYTEAOID];

    unsafe fn read(datum: Datum) -> Self {
        // SAFETY: the datum is a varlena. A detoasted copy is in the current context.
        unsafe { varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(datum.cast_mut_ptr())) }
    }
}

impl<'a> Column<'a> for &'a str {
    const TYPES: &'static [Oid] = &[pg_sys::TEXTOID];

    unsafe fn read(datum: Datum) -> Self {
        // SAFETY: text is laid out like bytea.
        str::from_utf8(unsafe { <&[u8]>::read(datum) }).expect("the database's encoding is UTF8")
    }
}

impl Column<'_> for String {
    const TYPES: &'static [Oid] = &[pg_sys::TEXTOID];

    unsafe fn read(datum: Datum) -> Self {
        // SAFETY: the caller's promise is the same.
        unsafe { <&str>::read(datum) }.to_owned()
    }
}

/// The text of a `json` value. A detoasted copy is freed on drop, since it may be megabytes.
pub struct JsonText<'a> {
    bytes: &'a [u8],
    copy: Option<*mut pg_sys::varlena>,
}

impl<'a> Column<'a> for JsonText<'a> {
    const TYPES: &'static [Oid] = &[pg_sys::JSONOID];

    unsafe fn read(datum: Datum) -> Self {
        let stored = datum.cast_mut_ptr();
        // SAFETY: the datum is a varlena, and `bytes` is not handed out for longer than `self`.
        unsafe {
            let plain = pg_sys::pg_detoast_datum_packed(stored);
            Self { bytes: varlena_to_byte_slice(plain), copy: (plain != stored).then_some(plain) }
        }
    }
}

impl Deref for JsonText<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl Drop for JsonText<'_> {
    fn drop(&mut self) {
        if let Some(copy) = self.copy {
            // SAFETY: `read` made this copy, and nothing else points at it.
            unsafe { pg_sys::pfree(copy.cast()) }
        }
    }
}

/// An array without NULLs, of a type that [`Element`] names.
impl<'a, T: Column<'a> + Element> Column<'a> for Vec<T> {
    const TYPES: &'static [Oid] = &[T::ARRAY];

    unsafe fn read(datum: Datum) -> Self {
        let (mut length, mut by_value, mut alignment) = (0, false, 0);
        let (mut elements, mut count) = (std::ptr::null_mut(), 0);
        // SAFETY: the datum is an array of T. Asking for no null flags makes a NULL an error.
        unsafe {
            let (array, element) = (pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast(), T::TYPES[0]);
            pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment);
            pg_sys::deconstruct_array(
                array,
                element,
                length.into(),
                by_value,
                alignment,
                &mut elements,
                std::ptr::null_mut(),
                &mut count,
            );
            (0..count as usize).map(|index| T::read(*elements.add(index))).collect()
        }
    }
}

pub trait Element {
    const ARRAY: Oid;
}

impl Element for Uuid {
    const ARRAY: Oid = pg_sys::UUIDARRAYOID;
}

impl Element for Time {
    const ARRAY: Oid = pg_sys::TIMESTAMPTZARRAYOID;
}

impl Element for &str {
    const ARRAY: Oid = pg_sys::TEXTARRAYOID;
}

impl Element for &[u8] {
    const ARRAY: Oid = pg_sys::BYTEAARRAYOID;
}

pub fn from_sql(id: pgrx::Uuid) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

pub fn to_sql(id: Uuid) -> pgrx::Uuid {
    pgrx::Uuid::from_bytes(id.into_bytes())
}
