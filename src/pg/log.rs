//! Keeping tokens and secrets out of the server's log.
//!
//! `log_statement` and `log_min_duration_statement` write a statement with its parameters, and no
//! setting that a function could make reaches those lines. Nor does one reach an error that comes
//! before the function is called.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use angarium_core::redact;
use pgrx::pg_sys::{self, ErrorData};

static NEXT_HOOK: OnceLock<pg_sys::emit_log_hook_type> = OnceLock::new();

pub fn install() {
    // SAFETY: called once, in the postmaster, while libraries are preloaded.
    unsafe {
        NEXT_HOOK.get_or_init(|| pg_sys::emit_log_hook);
        pg_sys::emit_log_hook = Some(hook);
    }
}

/// # Safety
/// `text` is null or a C string, which nothing else uses for `'a`.
unsafe fn bytes<'a>(text: *mut c_char) -> &'a mut [u8] {
    if text.is_null() {
        return &mut [];
    }
    // SAFETY: as promised by the caller.
    unsafe { std::slice::from_raw_parts_mut(text.cast(), CStr::from_ptr(text).count_bytes()) }
}

/// Not guarded: it runs while an error is reported, and neither allocates nor fails.
unsafe extern "C-unwind" fn hook(line: *mut ErrorData) {
    // SAFETY: the line's texts are its own copies, and the statement is only read.
    unsafe {
        let entry = &mut *line;
        let statement =
            pg_sys::debug_query_string.as_ref().map_or(&[][..], |text| CStr::from_ptr(text).to_bytes());
        // The lines that quote their statement themselves have its parameters as their detail.
        if entry.elevel == pg_sys::LOG as i32
            && entry.hide_stmt
            && redact::takes_secrets(bytes(entry.message))
        {
            entry.detail = std::ptr::null_mut();
        }
        let takes_secrets = redact::takes_secrets(statement);
        if takes_secrets {
            // Both can quote an argument. The client still gets them.
            (entry.hide_stmt, entry.hide_ctx) = (true, true);
        }
        // A plan shows parameters as constants. It can be logged after its statement has ended.
        if !entry.filename.is_null() && CStr::from_ptr(entry.filename) == c"auto_explain.c" {
            entry.output_to_server &= !takes_secrets && !redact::takes_secrets(bytes(entry.message));
        }
        entry.hide_stmt |= redact::has_secret(statement);
        for text in
            [entry.message, entry.detail, entry.detail_log, entry.hint, entry.context, entry.internalquery]
        {
            redact::mask(bytes(text));
        }
        if let Some(Some(next)) = NEXT_HOOK.get() {
            next(line);
        }
    }
}
