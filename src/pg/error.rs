//! Errors and log lines with a SQLSTATE and a hint.

use angarium_core::refusal::{Kind, Refusal};
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode};

/// Unwinds without the panic hook, which would put a Rust backtrace in the user's DETAIL.
fn throw(report: ErrorReport) -> ! {
    std::panic::resume_unwind(Box::new(report))
}

#[track_caller]
pub fn raise(code: PgSqlErrorCode, message: impl Into<String>, hint: &str) -> ! {
    throw(ErrorReport::new(code, message.into(), "angarium").set_hint(hint))
}

#[track_caller]
pub fn log(level: PgLogLevel, refusal: Refusal) {
    report(refusal).report(level);
}

#[track_caller]
fn report(refusal: Refusal) -> ErrorReport {
    let code = match refusal.kind {
        Kind::Null => PgSqlErrorCode::ERRCODE_NULL_VALUE_NOT_ALLOWED,
        Kind::Invalid => PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
        Kind::Malformed => PgSqlErrorCode::ERRCODE_INVALID_TEXT_REPRESENTATION,
        Kind::OverLimit => PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        Kind::Unavailable => PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
    };
    let report = ErrorReport::new(code, refusal.message, "angarium").set_hint(refusal.hint);
    refusal.detail.into_iter().fold(report, ErrorReport::set_detail)
}

pub trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T, Refusal> {
    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(refusal) => throw(report(refusal)),
        }
    }
}

/// Raises without the calling statement in the server's log, as it may hold a secret.
#[track_caller]
pub fn raise_privately(refusal: Refusal) -> ! {
    // The abort that follows puts the setting back.
    super::guc::set_for_call(c"log_min_error_statement", c"panic");
    throw(report(refusal))
}

pub fn present<T>(value: Option<T>, what: &str, hint: &str) -> Result<T, Refusal> {
    value.ok_or_else(|| Refusal::new(Kind::Null, format!("{what} must not be null"), hint))
}

/// The value of an argument that must not be NULL.
#[track_caller]
pub fn required<T>(value: Option<T>, what: &str, hint: &str) -> T {
    present(value, what, hint).or_raise()
}
