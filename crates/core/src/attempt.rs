//! What came of one try at a delivery.

use std::time::Duration;

use jiff::Timestamp;

use crate::reservation::Reservation;

#[derive(Debug)]
pub struct Attempt {
    pub ended_at: Timestamp,
    /// None when nothing was dialled.
    pub duration: Option<Duration>,
    pub result: Result<Response, Failure>,
}

#[derive(Debug, Default)]
pub struct Response {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: String,
    /// Counts the body against the worker's memory for as long as it is held.
    pub reservation: Reservation,
}

/// Why there was no response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Blocked(String),
    Unresolvable(String),
    Transport(String),
    Timeout(String),
    /// A signer, header source or URL predicate raised an error.
    Hook(String),
    /// The endpoint takes no deliveries, so nothing was tried.
    Canceled(String),
}

impl Failure {
    pub fn while_doing(mut self, what: &str) -> Self {
        use Failure::*;
        let (Blocked(why) | Unresolvable(why) | Transport(why) | Timeout(why) | Hook(why) | Canceled(why)) =
            &mut self;
        *why = format!("{what}: {why}");
        self
    }
}

/// What an attempt shows of the receiver's load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strain {
    Coping,
    Overloaded,
    Unknown,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::IntoStaticStr,
    strum::VariantNames,
    serde::Deserialize,
    serde::Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Failed,
    Gone,
    Blocked,
    Unresolvable,
    Canceled,
    /// The worker stopped before it recorded a result.
    Interrupted,
}

impl Attempt {
    pub fn not_dialled(failure: Failure) -> Self {
        Self { ended_at: Timestamp::now(), duration: None, result: Err(failure) }
    }

    pub fn outcome(&self) -> Outcome {
        match &self.result {
            Ok(Response { status: 200..=299, .. }) => Outcome::Delivered,
            Ok(Response { status: 410, .. }) => Outcome::Gone,
            Ok(_) | Err(Failure::Transport(_) | Failure::Timeout(_) | Failure::Hook(_)) => Outcome::Failed,
            Err(Failure::Blocked(_)) => Outcome::Blocked,
            Err(Failure::Unresolvable(_)) => Outcome::Unresolvable,
            Err(Failure::Canceled(_)) => Outcome::Canceled,
        }
    }

    pub fn strain(&self) -> Strain {
        match self.result {
            Ok(Response { status: 429, .. }) | Err(Failure::Timeout(_)) => Strain::Overloaded,
            Ok(_) => Strain::Coping,
            Err(_) => Strain::Unknown,
        }
    }

    pub fn response(&self) -> Option<&Response> {
        self.result.as_ref().ok()
    }

    pub fn error(&self) -> Option<&str> {
        use Failure::*;
        let (Blocked(why) | Unresolvable(why) | Transport(why) | Timeout(why) | Hook(why) | Canceled(why)) =
            self.result.as_ref().err()?;
        Some(why)
    }
}
