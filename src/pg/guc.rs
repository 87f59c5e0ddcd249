//! Defining and setting configuration parameters.

use std::ffi::{CStr, CString, c_char, c_void};

use angarium_engine::settings::{Definition, Kind, Origin, Setting};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};

pub fn c_string(text: &str) -> CString {
    CString::new(text).expect("text holds no NUL")
}

/// Postgres keeps pointers to a parameter's texts and to its value, so all of them are leaked.
pub fn define<S: Setting>(name: &str) {
    fn leak<T>(value: T) -> *mut T {
        Box::into_raw(Box::new(value))
    }
    let text = |text: &str| c_string(text).into_raw().cast_const();
    let Definition { default, description, kind, is_private, needs_restart, .. } = S::DEFINITION;
    let (name, help, more) = (text(name), text(description[0].trim()), std::ptr::null());
    let context = if needs_restart { GucContext::PGC_POSTMASTER } else { GucContext::PGC_SIGHUP };
    let flags = if is_private { pg_sys::GUC_SUPERUSER_ONLY as i32 } else { 0 };
    // SAFETY: each pointer lives as long as the process. The hook is guarded, and leaves the value as it is.
    unsafe {
        match kind {
            Kind::Flag => {
                let on = default == "on";
                pg_sys::DefineCustomBoolVariable(
                    name,
                    help,
                    more,
                    leak(on),
                    on,
                    context,
                    flags,
                    None,
                    None,
                    None,
                );
            }
            Kind::Integer { min, max, is_bytes } => {
                let number = kind.parse_integer(default).expect("a default is valid");
                let flags = flags | if is_bytes { pg_sys::GUC_UNIT_BYTE as i32 } else { 0 };
                pg_sys::DefineCustomIntVariable(
                    name,
                    help,
                    more,
                    leak(number),
                    number,
                    min,
                    max,
                    context,
                    flags,
                    None,
                    None,
                    None,
                );
            }
            Kind::Fraction => {
                let part = default.parse().expect("a default is valid");
                pg_sys::DefineCustomRealVariable(
                    name,
                    help,
                    more,
                    leak(part),
                    part,
                    0.0,
                    1.0,
                    context,
                    flags,
                    None,
                    None,
                    None,
                );
            }
            Kind::Choice(words) => {
                let entry = |(val, word): (i32, &&str)| pg_sys::config_enum_entry {
                    name: text(word),
                    val,
                    hidden: false,
                };
                let entries =
                    Vec::from_iter((0..).zip(words).map(entry).chain([Default::default()])).leak().as_ptr();
                let chosen =
                    words.iter().position(|&word| word == default).expect("a default is valid") as i32;
                pg_sys::DefineCustomEnumVariable(
                    name,
                    help,
                    more,
                    leak(chosen),
                    chosen,
                    entries,
                    context,
                    flags,
                    None,
                    None,
                    None,
                );
            }
            Kind::Text => {
                let (value, check) = (leak(std::ptr::null_mut()), Some(check_text::<S> as _));
                pg_sys::DefineCustomStringVariable(
                    name,
                    help,
                    more,
                    value,
                    text(default),
                    context,
                    flags,
                    check,
                    None,
                    None,
                );
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn check_text<S: Setting>(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: GucSource::Type,
) -> bool {
    // SAFETY: Postgres passes a pointer to a C string or to null, and reads the two globals
    // when the hook returns false.
    unsafe {
        let text = if (*value).is_null() { c"" } else { CStr::from_ptr(*value) };
        // A parallel worker takes over its leader's settings inside a transaction too.
        let is_command = pg_sys::IsTransactionState() && pg_sys::MyBgworkerEntry.is_null();
        let Err(refusal) =
            S::check(&text.to_string_lossy(), if is_command { Origin::Command } else { Origin::File })
        else {
            return true;
        };
        let keep = |text: String| {
            let text = CString::new(text).unwrap_or_default();
            pg_sys::MemoryContextStrdup(pg_sys::ErrorContext, text.as_ptr())
        };
        pg_sys::GUC_check_errdetail_string = keep(refusal.to_string());
        pg_sys::GUC_check_errhint_string = keep(refusal.hint);
        false
    }
}

/// Makes a misspelt setting under this prefix an error.
pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: the string is copied.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}

/// Fixes a parameter for this process, whatever the database or a reload says.
pub fn pin(name: &CStr, value: &CStr) {
    // SAFETY: the strings are copied, and a bad one raises.
    unsafe {
        pg_sys::SetConfigOption(
            name.as_ptr(),
            value.as_ptr(),
            GucContext::PGC_SUSET,
            GucSource::PGC_S_OVERRIDE,
        )
    }
}

/// None if there is no such parameter.
pub fn get(name: &CStr) -> Option<String> {
    // SAFETY: the value is null or a C string, and is copied at once.
    unsafe {
        let value = pg_sys::GetConfigOption(name.as_ptr(), true, false).as_ref()?;
        Some(CStr::from_ptr(value).to_string_lossy().into_owned())
    }
}

/// `SET LOCAL`.
pub fn set_local(name: &CStr, value: &CStr) {
    set(name, value, GucAction::GUC_ACTION_LOCAL);
}

/// As a function's SET clause does it, until the current nest level ends.
pub fn set_for_call(name: &CStr, value: &CStr) {
    set(name, value, GucAction::GUC_ACTION_SAVE);
}

fn set(name: &CStr, value: &CStr, action: GucAction::Type) {
    let (context, source) = (GucContext::PGC_SUSET, GucSource::PGC_S_SESSION);
    // SAFETY: as in `pin`.
    unsafe {
        pg_sys::set_config_option(name.as_ptr(), value.as_ptr(), context, source, action, true, 0, false)
    };
}
