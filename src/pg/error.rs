//! Raising the engine's errors and logging them, and catching those of Postgres.

use angarium_core::error::{Error, Result, SqlState};
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode, PgTryBuilder};

/// Unwinds without the panic hook, which would put a Rust backtrace in the user's DETAIL.
#[track_caller]
pub fn raise(error: Error) -> ! {
    std::panic::resume_unwind(Box::new(report(error)))
}

#[track_caller]
pub fn log(level: PgLogLevel, error: Error) {
    report(error).report(level);
}

#[track_caller]
fn report(Error { state, message, detail, hint }: Error) -> ErrorReport {
    // Postgres packs the five characters into six bits each, with the first lowest.
    let code = state.0.iter().rev().fold(0, |code, character| code << 6 | i32::from(character - b'0'));
    let report = ErrorReport::new(PgSqlErrorCode::from(code), message, "angarium");
    let report = if hint.is_empty() { report } else { report.set_hint(hint) };
    detail.into_iter().fold(report, ErrorReport::set_detail)
}

/// Turns an error that unwinds into one that is returned. The caller then has to roll back.
pub(super) fn catch<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    let convert = |caught| {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = caught;
        let code = report.sql_error_code() as i32;
        let state = SqlState(std::array::from_fn(|place| (code >> (6 * place) & 0x3f) as u8 + b'0'));
        let error = Error::new(state, report.message(), report.hint().unwrap_or_default());
        Err(Error { detail: report.detail().map(str::to_owned), ..error })
    };
    PgTryBuilder::new(std::panic::AssertUnwindSafe(work)).catch_others(convert).execute()
}

pub trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T> {
    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => raise(error),
        }
    }
}
