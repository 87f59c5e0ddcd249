//! Defining and setting configuration parameters.

use std::ffi::{CStr, CString, c_char, c_void};

use angarium_core::refusal::Refusal;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};
use pgrx::{GucFlags, GucRegistry, GucSetting, pg_guard};

pub type Text = GucSetting<Option<CString>>;

/// Decides whether a text setting may take a value.
pub trait Check {
    /// `on_request` is true for ALTER SYSTEM, and false when a configuration file is read.
    fn check(value: &str, on_request: bool) -> Result<(), Refusal>;
}

pub fn define_text<C: Check>(
    name: &'static CStr,
    help: &'static CStr,
    setting: &'static Text,
    flags: GucFlags,
) {
    let context = pgrx::GucContext::Sighup;
    // SAFETY: the hook is guarded, and leaves the value as it is.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            name,
            help,
            c"",
            setting,
            context,
            flags,
            Some(hook::<C>),
            None,
            None,
        );
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn hook<C: Check>(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: GucSource::Type,
) -> bool {
    // SAFETY: Postgres passes a pointer to a C string or to null, and reads the two globals
    // when the hook returns false.
    unsafe {
        let text = if (*value).is_null() { c"" } else { CStr::from_ptr(*value) };
        // A parallel worker takes over its leader's settings inside a transaction too.
        let on_request = pg_sys::IsTransactionState() && pg_sys::MyBgworkerEntry.is_null();
        let Err(refusal) = C::check(&text.to_string_lossy(), on_request) else {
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
pub(super) fn set_for_call(name: &CStr, value: &CStr) {
    set(name, value, GucAction::GUC_ACTION_SAVE);
}

fn set(name: &CStr, value: &CStr, action: GucAction::Type) {
    let (context, source) = (GucContext::PGC_SUSET, GucSource::PGC_S_SESSION);
    // SAFETY: as in `pin`.
    unsafe {
        pg_sys::set_config_option(name.as_ptr(), value.as_ptr(), context, source, action, true, 0, false)
    };
}
