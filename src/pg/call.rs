//! Functions that read their arguments by the names which their SQL declaration gives them.

use std::ffi::CStr;
use std::ptr::null_mut;

use angarium_core::error::{Error, Result};
use angarium_core::json;
use angarium_engine::database::{self, Value as Converted};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};
use serde::Deserialize;
use uuid::Uuid;

use super::error::OrRaise;
use super::memory::{self, Memory};
use super::value::Value;

/// A path's text cannot be measured before it is printed. With this many stored bytes, printing is safe.
const MAX_PATH_BYTES: usize = 16 * 1024;

/// Exports each Rust function as the C function `<name>_wrapper`, or one function under several names.
macro_rules! sql_functions {
    ($($function:ident),+) => {
        $(sql_functions!($function as $function);)+
    };
    ($function:ident as $($name:ident),+) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name), "_wrapper"))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!(stringify!($name), "_wrapper"))]
            unsafe extern "C-unwind" fn wrapper(info: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
                // SAFETY: only Postgres's function manager calls it.
                unsafe { pgrx::pg_sys::panic::pgrx_extern_c_guard(|| $crate::pg::call::invoke(info, $function)) }
            }
        };
    )+};
}
pub(crate) use sql_functions;

pub struct Call<'a> {
    /// Those that are not NULL.
    arguments: Vec<(&'a str, Value<'a>)>,
    pub memory: &'a Memory,
}

pub enum Returned {
    Null,
    /// The text of each field, which its declared type reads. A scalar is one field.
    Fields(Vec<Option<String>>),
}

impl Returned {
    pub fn nothing() -> Self {
        Self::value("")
    }

    pub fn value(value: impl ToString) -> Self {
        Self::row([value.to_string()])
    }

    pub fn row<const N: usize>(fields: [String; N]) -> Self {
        Self::Fields(fields.map(Some).into())
    }
}

impl<'a> Call<'a> {
    /// None if it is NULL.
    pub fn value(&self, name: &str) -> Option<Value<'a>> {
        self.arguments.iter().find(|(own, _)| *own == name).map(|&(_, value)| value)
    }

    /// The same, for a jsonb or a jsonpath that is about to be printed.
    pub fn printable(&self, name: &str) -> Result<Option<Value<'a>>> {
        match self.value(name) {
            Some(path) if path.type_oid() == pg_sys::JSONPATHOID && path.stored_size() > MAX_PATH_BYTES => {
                Err(Error::over_limit(
                    format!("{name} is longer than 2048 characters"),
                    format!("Use a shorter {name}."),
                ))
            }
            Some(value) => json::check_printed_size(name, value.least_text_size()).map(|()| Some(value)),
            None => Ok(None),
        }
    }

    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<T> {
        self.value(name).map_or(Converted::Null, |value| value.read(self.memory)).read()
    }

    /// NULL counts as empty.
    pub fn text(&self, name: &str) -> Result<&'a str> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// NULL counts as an id that no row has.
    pub fn id(&self, name: &str) -> Result<Uuid> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// A struct, whose fields are the arguments of their names. Those that are NULL are left out.
    pub fn read_given<T: Deserialize<'a>>(&self) -> Result<T> {
        database::read_given(|name| {
            let is_compact = self
                .value(name)
                .is_some_and(|value| [pg_sys::JSONBOID, pg_sys::JSONPATHOID].contains(&value.type_oid()));
            let value = if is_compact { self.printable(name)? } else { self.value(name) };
            Ok(value.map(|value| value.read(self.memory)))
        })
    }
}

/// # Safety
/// `info` is that of a call by the function manager.
pub unsafe fn invoke(info: FunctionCallInfo, function: fn(&Call<'_>) -> Result<Returned>) -> Datum {
    // SAFETY: the arguments and the current context last for the call.
    memory::current(|memory| unsafe {
        match function(&Call { arguments: arguments(info), memory }).or_raise() {
            Returned::Null => pgrx::pg_return_null(info),
            Returned::Fields(fields) => to_result(info, &fields, memory),
        }
    })
}

/// # Safety
/// As for `invoke`. The current context lives for `'a`.
unsafe fn arguments<'a>(info: FunctionCallInfo) -> Vec<(&'a str, Value<'a>)> {
    let (mut types, mut names, mut modes) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the function's row lists its input arguments in the order in which they are passed.
    unsafe {
        let row = pg_sys::SearchSysCache1(
            pg_sys::SysCacheIdentifier::PROCOID as _,
            (*(*info).flinfo).fn_oid.into(),
        );
        let count = pg_sys::get_func_arg_info(row, &mut types, &mut names, &mut modes) as usize;
        pg_sys::ReleaseSysCache(row);
        assert!(count == 0 || !names.is_null(), "the function's arguments have no names");
        let inputs =
            (0..count).filter(|&index| modes.is_null() || *modes.add(index) as u8 != pg_sys::PROARGMODE_OUT);
        let passed = (*info).args.as_slice((*info).nargs as usize);
        let read = |(place, (index, passed)): (usize, (usize, &pg_sys::NullableDatum))| {
            let name = CStr::from_ptr(*names.add(index)).to_str().ok().filter(|_| !passed.isnull)?;
            // A polymorphic argument has its type only in the call.
            let in_call = Some(pg_sys::get_fn_expr_argtype((*info).flinfo, place as i32))
                .filter(|&oid| oid != Oid::INVALID);
            let type_oid =
                if *types.add(index) == pg_sys::ANYCOMPATIBLEOID { in_call? } else { *types.add(index) };
            Some((name, Value::new(passed.value, type_oid)))
        };
        inputs.zip(passed).enumerate().filter_map(read).collect()
    }
}

/// # Safety
/// As for `invoke`.
unsafe fn to_result(info: FunctionCallInfo, fields: &[Option<String>], memory: &Memory) -> Datum {
    let text = |field: &Option<String>| {
        field.as_ref().map_or(null_mut(), |text| memory.terminated(text).as_ptr().cast_mut())
    };
    let (mut texts, mut type_oid, mut description) =
        (Vec::from_iter(fields.iter().map(text)), Oid::INVALID, null_mut());
    // SAFETY: there is a text for each field, which that field's own input function reads.
    unsafe {
        pg_sys::get_call_result_type(info, &mut type_oid, &mut description);
        assert_eq!(description.as_ref().map_or(1, |description| description.natts as usize), texts.len());
        if description.is_null() {
            let (mut input, mut parameter) = (Oid::INVALID, Oid::INVALID);
            pg_sys::getTypeInputInfo(type_oid, &mut input, &mut parameter);
            return pg_sys::OidInputFunctionCall(input, texts[0], parameter, -1);
        }
        let tuple = pg_sys::BuildTupleFromCStrings(
            pg_sys::TupleDescGetAttInMetadata(description),
            texts.as_mut_ptr(),
        );
        pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)
    }
}
