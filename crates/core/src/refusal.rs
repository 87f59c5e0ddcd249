//! Why an input was refused, in the shape of a Postgres error.

use std::fmt;

/// The class of a refusal, which becomes its SQLSTATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Invalid,
    Malformed,
    OverLimit,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: Kind,
    /// The cause: short and lower-case. It never quotes a secret.
    pub message: String,
    pub detail: Option<String>,
    /// The fix, as a sentence.
    pub hint: String,
}

impl Refusal {
    pub fn new(kind: Kind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, message: message.into(), detail: None, hint: hint.into() }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message, hint)
    }

    pub fn over_limit(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::OverLimit, message, hint)
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{}: {}", self.message, detail.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Refusal {}
