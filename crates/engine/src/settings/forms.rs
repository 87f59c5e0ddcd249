//! The forms that a setting's value can have, and how each is read from text.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use angarium_core::error::{Error, Result};
use angarium_core::{duration, headers, text};
use angarium_http::Proxy;
use strum::VariantNames;

/// What a host needs to know to offer a setting in its own way.
#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    Integer {
        min: i32,
        max: i32,
        is_bytes: bool,
    },
    /// From 0 to 1.
    Fraction,
    Choice(&'static [&'static str]),
    Text,
}

impl Kind {
    /// The value of a setting of the kind `Integer`.
    pub fn parse_integer(self, value: &str) -> Result<i32> {
        let Self::Integer { min, max, is_bytes } = self else {
            return Err(Error::internal("it is no integer"));
        };
        let as_size = || parse_size::Config::new().with_binary().parse_size(value).ok()?.try_into().ok();
        let number = value.parse().ok().or_else(|| as_size().filter(|_| is_bytes));
        number.filter(|number| (min..=max).contains(number)).ok_or_else(|| {
            Error::invalid(
                format!("{value:?} is out of range"),
                format!("Give a number from {min} to {max}."),
            )
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Someone is waiting to hear whether the value is taken, as with `ALTER SYSTEM`.
    Command,
    File,
}

pub(super) struct Form<T> {
    pub kind: Kind,
    pub is_private: bool,
    pub needs_restart: bool,
    parse: fn(&str, Kind) -> Result<T>,
    /// What a value from a command has to pass as well.
    check_command: fn(&str) -> Result<()>,
}

impl<T> Form<T> {
    const fn new(kind: Kind, parse: fn(&str, Kind) -> Result<T>) -> Self {
        Self { kind, is_private: false, needs_restart: false, parse, check_command: |_| Ok(()) }
    }

    pub const fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    pub const fn after_restart(self) -> Self {
        Self { needs_restart: true, ..self }
    }

    pub fn read(&self, value: &str) -> Result<T> {
        (self.parse)(text::trim(value), self.kind)
    }

    pub fn check(&self, value: &str, origin: Origin) -> Result<()> {
        self.read(value)?;
        if origin == Origin::Command { (self.check_command)(text::trim(value)) } else { Ok(()) }
    }
}

pub const FLAG: Form<bool> = Form::new(Kind::Flag, |value, _| match value {
    "on" => Ok(true),
    "off" => Ok(false),
    _ => Err(Error::invalid(format!("{value:?} is no switch"), "Give on or off.")),
});

pub const FRACTION: Form<f64> = Form::new(Kind::Fraction, |value, _| {
    let fraction = value.parse().ok().filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or_else(|| Error::invalid(format!("{value:?} is out of range"), "Give a number from 0 to 1."))
});

const fn integer(min: i32, max: i32, is_bytes: bool) -> Form<usize> {
    Form::new(Kind::Integer { min, max, is_bytes }, |value, kind| Ok(kind.parse_integer(value)? as usize))
}

/// -1 stands for none.
const fn optional_integer(max: i32, is_bytes: bool) -> Form<Option<usize>> {
    Form::new(Kind::Integer { min: -1, max, is_bytes }, |value, kind| {
        Ok(kind.parse_integer(value)?.try_into().ok())
    })
}

pub const fn count(min: i32, max: i32) -> Form<usize> {
    integer(min, max, false)
}

pub const fn bytes(min: i32, max: i32) -> Form<usize> {
    integer(min, max, true)
}

pub const fn optional_count(max: i32) -> Form<Option<usize>> {
    optional_integer(max, false)
}

pub const fn optional_bytes(max: i32) -> Form<Option<usize>> {
    optional_integer(max, true)
}

pub const fn choice<T: FromStr + VariantNames>() -> Form<T> {
    Form::new(Kind::Choice(T::VARIANTS), |value, _| text::parse_choice("choice", value))
}

// Durations are text, since Postgres's own kind would take a bare number in a unit that no one sees.
pub const OPTIONAL_DURATION: Form<Option<Duration>> =
    Form::new(Kind::Text, |value, _| duration::parse_setting(value));
pub const DURATION: Form<Duration> = Form::new(Kind::Text, |value, _| at_least(Duration::ZERO, value));
pub const TIMEOUT: Form<Duration> =
    Form::new(Kind::Text, |value, _| at_least(Duration::from_millis(1), value));

fn at_least(least: Duration, value: &str) -> Result<Duration> {
    let span = duration::parse_setting(value)?.filter(|&span| span >= least);
    span.ok_or_else(|| Error::invalid(format!("duration is less than {least:?}"), "Give one such as '10s'."))
}

pub const fn parsed<T: FromStr<Err = Error>>() -> Form<T> {
    Form::new(Kind::Text, |value, _| value.parse())
}

/// In place of a bad value in a file, Postgres would use the default, which restricts nothing.
/// So that value is let in, and whatever needs it fails.
pub const fn restriction<T: FromStr<Err = Error>>() -> Form<Result<T>> {
    Form {
        check_command: |value| value.parse::<T>().map(drop),
        ..Form::new(Kind::Text, |value, _| Ok(value.parse()))
    }
}

/// It is a restriction too.
pub const PROXY: Form<Result<Option<Proxy>>> = Form {
    check_command: |value| parse_proxy(value).map(drop),
    ..Form::new(Kind::Text, |value, _| Ok(parse_proxy(value)))
};

fn parse_proxy(url: &str) -> Result<Option<Proxy>> {
    unless_empty(url).map(str::parse).transpose()
}

fn unless_empty(value: &str) -> Option<&str> {
    (!value.is_empty()).then_some(value)
}

pub const OPTIONAL_TEXT: Form<Option<String>> =
    Form::new(Kind::Text, |value, _| Ok(unless_empty(value).map(Into::into)));
pub const OPTIONAL_PATH: Form<Option<PathBuf>> =
    Form::new(Kind::Text, |value, _| Ok(unless_empty(value).map(Into::into)));

/// A file that goes missing later must not keep the server from starting, so only a command reads it.
pub const CA_FILE: Form<Option<PathBuf>> = Form {
    check_command: |path| {
        unless_empty(path).map_or(Ok(()), |path| angarium_http::read_ca_file(Path::new(path)).map(drop))
    },
    ..OPTIONAL_PATH
};

pub const KEY_FILE: Form<PathBuf> = Form::new(Kind::Text, |value, _| {
    let blank = || Error::invalid("key file is blank", "Give a path, absolute or in the data directory.");
    unless_empty(value).map(Into::into).ok_or_else(blank)
});

pub const USER_AGENT: Form<String> =
    Form::new(Kind::Text, |value, _| headers::parse_value("user-agent", value).map(|_| value.to_owned()));
