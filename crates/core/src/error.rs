//! Errors, in the shape that Postgres gives them.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The five characters of an SQLSTATE.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SqlState(pub [u8; 5]);

impl SqlState {
    pub const WARNING: Self = Self(*b"01000");
    pub const FEATURE_NOT_SUPPORTED: Self = Self(*b"0A000");
    pub const NULL_VALUE: Self = Self(*b"22004");
    pub const INVALID_PARAMETER: Self = Self(*b"22023");
    pub const INVALID_TEXT: Self = Self(*b"22P02");
    pub const CONSTRAINT_VIOLATION: Self = Self(*b"23000");
    pub const SQL_ROUTINE_EXCEPTION: Self = Self(*b"2F000");
    pub const EXTERNAL_ROUTINE_EXCEPTION: Self = Self(*b"38000");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self(*b"42501");
    pub const SYNTAX_ERROR: Self = Self(*b"42601");
    pub const UNDEFINED_OBJECT: Self = Self(*b"42704");
    pub const DUPLICATE_OBJECT: Self = Self(*b"42710");
    pub const DATATYPE_MISMATCH: Self = Self(*b"42804");
    pub const LIMIT_EXCEEDED: Self = Self(*b"54000");
    /// `object_not_in_prerequisite_state`, as when a key is missing.
    pub const NOT_READY: Self = Self(*b"55000");
    pub const LOCK_NOT_AVAILABLE: Self = Self(*b"55P03");
    pub const QUERY_CANCELED: Self = Self(*b"57014");
    pub const NOT_FOUND: Self = Self(*b"P0002");
    pub const INTERNAL: Self = Self(*b"XX000");

    /// Whether the same input would fail again: a data exception, or one of the limits.
    pub fn is_about_the_data(self) -> bool {
        matches!(&self.0[..2], b"22" | b"54")
    }

    /// Whether it is about the moment: a read-only server, a conflict, a full disk or a missing key.
    pub fn may_pass(self) -> bool {
        matches!(&self.0[..2], b"25" | b"40" | b"53" | b"55")
    }
}

impl fmt::Debug for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().to_string().fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub state: SqlState,
    /// The cause: short and lower-case. It never quotes a secret.
    pub message: String,
    pub detail: Option<String>,
    /// The fix, as a sentence. It is empty where no user would see it.
    pub hint: String,
}

impl Error {
    pub fn new(state: SqlState, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { state, message: message.into(), detail: None, hint: hint.into() }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::INVALID_PARAMETER, message, hint)
    }

    pub fn over_limit(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::LIMIT_EXCEEDED, message, hint)
    }

    pub fn not_ready(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::NOT_READY, message, hint)
    }

    pub fn not_found(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::NOT_FOUND, message, hint)
    }

    pub fn forbidden(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::INSUFFICIENT_PRIVILEGE, message, hint)
    }

    pub fn warning(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::WARNING, message, hint)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(SqlState::INTERNAL, message, "This is a fault in angarium. Please report it.")
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// The value of an argument that must not be NULL.
pub fn present<T>(value: Option<T>, what: &str, hint: &str) -> Result<T> {
    value.ok_or_else(|| Error::new(SqlState::NULL_VALUE, format!("{what} must not be null"), hint))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{}: {}", self.message, detail.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
