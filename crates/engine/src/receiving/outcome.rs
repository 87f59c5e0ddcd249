//! What can become of a message.

use crate::functions::{Cause, Failure, Signal};
use crate::response::Response;

/// The names are the states of `angarium.inbox`.
#[derive(Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Its source has no routes.
    Received,
    /// It waits for an async handler, with the error of its last run if it has had one.
    Pending(Option<String>),
    /// With the response, if the handler has shaped one.
    Handled(Option<Response>),
    /// No route takes it, and its source acknowledges such messages.
    Ignored {
        has_key: bool,
    },
    Declined(String),
    /// It is asked for again, in so many seconds if that is given.
    Deferred {
        why: String,
        retry_after: Option<u32>,
    },
    Failed(String),
    Unparseable(String),
}

impl Outcome {
    pub fn state(&self) -> &'static str {
        self.into()
    }

    /// For the column `error`.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Received | Self::Handled(_) | Self::Ignored { has_key: true } => None,
            Self::Ignored { has_key: false } => Some("it has no key"),
            Self::Pending(why) => why.as_deref(),
            Self::Declined(why) | Self::Deferred { why, .. } | Self::Failed(why) | Self::Unparseable(why) => {
                Some(why)
            }
        }
    }

    pub fn counts_as_attempt(&self) -> bool {
        !matches!(self, Self::Received | Self::Ignored { .. })
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure.cause {
            Cause::Signal(Signal::RetryLater(retry_after)) => {
                Self::Deferred { why: "retry_later".to_owned(), retry_after }
            }
            Cause::Signal(Signal::Decline(reason)) => Self::Declined(reason),
            Cause::Error | Cause::Timeout => Self::Failed(failure.message),
        }
    }
}
