//! Calling users' functions: handlers, verifiers, signers, callbacks and the like.

use angarium_core::error::{Result, SqlState};
use angarium_core::text;
use serde::Deserialize;

use crate::database::{Function, Stopped, Transaction};
use crate::host::Host;
use crate::{args, queries};

queries!("functions.sql": REGISTER, RELEASE_ADVISORY_LOCKS);

/// A try is counted in a transaction of its own before the function runs. So one that takes its
/// worker down is given up on after this many.
pub const MAX_TRIES: i32 = 3;

const MAX_ERROR_CHARS: usize = 1000;

pub struct Call<'a> {
    function: &'a Function,
    /// SQL that makes the function's arguments from `$1`.
    arguments: &'a str,
    /// The text of `$1`.
    input: &'a str,
    gives_json: bool,
    secret: Option<&'a str>,
}

/// Why a function gave no result. What it had written is undone.
#[derive(Clone)]
pub struct Failure {
    pub cause: Cause,
    /// For users to read. Unless it is a signal, it begins with the function's name.
    pub message: String,
    /// The same without the name.
    pub reason: String,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Cause {
    Error,
    Timeout,
    Signal(Signal),
}

/// `angarium.retry_later` and `angarium.decline` raise an error that has one of these as its detail.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// After this many seconds, if it says.
    RetryLater(Option<u32>),
    Decline(String),
}

impl<'a> Call<'a> {
    pub fn new(function: &'a Function, arguments: &'a str, input: &'a str) -> Self {
        Self { function, arguments, input, gives_json: false, secret: None }
    }

    pub fn with_text(function: &'a Function, text: &'a str) -> Self {
        Self::new(function, "$1::pg_catalog.text", text)
    }

    pub fn with_jsonb(function: &'a Function, json: &'a str) -> Self {
        Self::new(function, "$1::pg_catalog.jsonb", json)
    }

    /// Has the result come as JSON, whatever its type.
    pub fn giving_json(self, gives_json: bool) -> Self {
        Self { gives_json, ..self }
    }

    /// An error may quote the function's input, so a secret that is in there has to be named.
    pub fn hiding(self, secret: Option<&'a str>) -> Self {
        Self { secret, ..self }
    }

    /// The function's result as text. None is NULL.
    pub fn run(self, tx: &impl Transaction) -> Result<Option<String>, Failure> {
        let call = format!("{}({})", self.function.name, self.arguments);
        let result = if self.gives_json { format!("pg_catalog.to_jsonb({call})") } else { call };
        let query = format!("SELECT {result}::pg_catalog.text");
        tx.run_function(self.function, &query, self.input).map_err(|stopped| match stopped {
            Stopped::Error(error) => {
                let detail = error.detail.filter(|_| error.state == SqlState::SQL_ROUTINE_EXCEPTION);
                let signal = detail.and_then(|detail| serde_json::from_str(&detail).ok());
                Failure::new(
                    self.function,
                    signal.map_or(Cause::Error, Cause::Signal),
                    &self.hide(&error.message),
                )
            }
            Stopped::Timeout | Stopped::OutOfMemory => {
                let limit = tx.host().settings().handler_timeout;
                Failure::new(self.function, Cause::Timeout, &format!("timed out after {limit:?}"))
            }
        })
    }

    fn hide(&self, message: &str) -> String {
        let bare = self.secret.map(|secret| secret.trim_start_matches("whsec_").trim_end_matches('='));
        match bare {
            Some(secret) if !secret.is_empty() => message.replace(secret, "(secret)"),
            _ => message.to_owned(),
        }
    }
}

impl Failure {
    pub fn new(function: &Function, cause: Cause, reason: &str) -> Self {
        let reason = text::cut(reason, MAX_ERROR_CHARS).to_owned();
        let message = match cause {
            Cause::Signal(_) => reason.clone(),
            Cause::Error | Cause::Timeout => format!("{} failed: {reason}", function.name),
        };
        Self { cause, message, reason }
    }
}

/// Checks a function's signature and the caller's right to it, and notes that it is to run as the caller.
pub fn register(tx: &impl Transaction, oid: i64, takes: &str, gives: &str) -> Result<Function> {
    REGISTER.value(tx, args![oid, takes, gives])
}

/// A worker's session outlasts the functions that it runs, and must keep no lock of theirs.
pub fn release_advisory_locks(tx: &impl Transaction) -> Result<()> {
    RELEASE_ADVISORY_LOCKS.execute(tx, args![])
}
