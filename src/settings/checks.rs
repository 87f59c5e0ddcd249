//! What a text setting's value has to pass before Postgres takes it.

use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use angarium_core::refusal::Refusal;
use angarium_core::{duration, headers, text};
use angarium_http::{self as send, Proxy};

use crate::pg::guc::Check;

pub struct Parsed<T>(PhantomData<T>);
pub struct UserAgent;
pub struct CaFile;
pub struct KeyFile;
pub struct OptionalProxy;

// Postgres's own kind of setting would take a bare number in a unit that no one sees.
pub struct OptionalSpan;
pub struct Span;
pub struct Timeout;

impl Check for OptionalSpan {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        duration::parse_setting(value).map(drop)
    }
}

impl Check for Span {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        at_least(Duration::ZERO, value)
    }
}

impl Check for Timeout {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        at_least(Duration::from_millis(1), value)
    }
}

fn at_least(least: Duration, value: &str) -> Result<(), Refusal> {
    match duration::parse_setting(value)? {
        Some(span) if span >= least => Ok(()),
        _ => Err(Refusal::invalid(format!("duration is less than {least:?}"), "Give one such as '10s'.")),
    }
}

/// In place of a bad value in a file, Postgres would use the default, which restricts nothing.
/// So that value is let in, and whatever needs it fails.
pub struct Restriction<C>(PhantomData<C>);

impl<C: Check> Check for Restriction<C> {
    fn check(value: &str, on_request: bool) -> Result<(), Refusal> {
        if on_request { C::check(value, on_request) } else { Ok(()) }
    }
}

impl Check for UserAgent {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        headers::parse_value("user-agent", value).map(drop)
    }
}

impl<T: FromStr<Err = Refusal>> Check for Parsed<T> {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        value.parse::<T>().map(drop)
    }
}

impl Check for CaFile {
    /// A file that goes missing later must not keep the server from starting.
    fn check(value: &str, on_request: bool) -> Result<(), Refusal> {
        match text::trim(value) {
            path if on_request && !path.is_empty() => send::read_ca_file(Path::new(path)).map(drop),
            _ => Ok(()),
        }
    }
}

impl Check for OptionalProxy {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        parse_proxy(value).map(drop)
    }
}

pub fn parse_proxy(url: &str) -> Result<Option<Proxy>, Refusal> {
    Some(text::trim(url)).filter(|url| !url.is_empty()).map(str::parse).transpose()
}

impl Check for KeyFile {
    fn check(value: &str, _: bool) -> Result<(), Refusal> {
        match text::trim(value) {
            "" => {
                Err(Refusal::invalid("key file is blank", "Give a path, absolute or in the data directory."))
            }
            _ => Ok(()),
        }
    }
}
