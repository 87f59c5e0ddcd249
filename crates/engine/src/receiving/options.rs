//! The options of a source: what each is called, and its form.
//!
//! They are stored as one JSON object. A source works by its own, over its parent's, over its preset's.

use std::collections::BTreeMap;
use std::time::Duration;

use angarium_core::error::{Error, Result};
use angarium_core::headers::Source;
use angarium_core::inbound::body::Format;
use angarium_core::inbound::{Scheme, Verifier};
use angarium_core::json::{self, Choice, Flaw, Text};
use angarium_core::retry::Schedule;
use angarium_core::signature::hmac;
use angarium_core::signature::window::Window;
use angarium_core::text;
use serde::{Deserialize, Serialize};
use serde_aux::serde_introspection::serde_introspect;
use serde_json::value::RawValue;

use super::presets::{Check, Preset};
use super::selectors::Places;
use crate::response::{self, Headers, Response};

/// Options by name. Their values stay as they were written, so that a number keeps its digits.
pub type Declared = BTreeMap<String, Box<RawValue>>;

/// All but `challenge_token`, which is sealed, and those that name a [`SourceFunction`].
#[derive(Default, Deserialize, Serialize)]
pub struct SourceOptions {
    pub key: Option<Places>,
    pub id: Option<Places>,
    pub body: Option<Choice<Format>>,
    pub json_field: Option<Text>,
    pub unparseable_status: Option<Status>,
    pub mode: Option<Choice<Mode>>,
    pub otherwise: Option<Choice<Otherwise>>,
    pub retry_schedule: Option<Text>,
    pub response: Option<DeclaredResponse>,
    header: Option<Text>,
    timestamp_header: Option<Text>,
    template: Option<Text>,
    digest: Option<Text>,
    encoding: Option<Text>,
    prefix: Option<Text>,
    unit: Option<Text>,
    tolerance: Option<Seconds>,
    username: Option<Text>,
    pub realm: Option<Text>,
    pub unauthorized_headers: Option<Headers>,
    pub challenge_param: Option<Text>,
    pub challenge_token_param: Option<Text>,
}

/// The options that name a user's function. Each takes an `angarium.request`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SourceFunction {
    Verifier,
    Parser,
    Challenge,
    ChallengeIf,
    ChallengeRequired,
}

impl SourceFunction {
    /// `void` stands for any type.
    pub fn result_type(self) -> &'static str {
        match self {
            Self::Verifier => "void",
            Self::Parser => "jsonb",
            Self::Challenge => "text",
            Self::ChallengeIf | Self::ChallengeRequired => "boolean",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Async,
    Sync,
}

/// What becomes of a message that no route takes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Otherwise {
    Ack,
    Fail,
}

/// As a number or as text.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "Text")]
pub struct Status(pub u16);

impl TryFrom<Text> for Status {
    type Error = &'static str;

    fn try_from(given: Text) -> Result<Self, Self::Error> {
        let status = given.parse().ok().filter(|status| response::STATUSES.contains(status));
        status.map(Self).ok_or("is no status from 200 to 599")
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "serde_json::Value")]
struct Seconds(u64);

impl TryFrom<serde_json::Value> for Seconds {
    type Error = &'static str;

    fn try_from(given: serde_json::Value) -> Result<Self, Self::Error> {
        given.as_u64().map(Self).ok_or("is not a whole number of seconds")
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredResponse {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    headers: Headers,
    /// A string is sent as text, and anything else as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Box<RawValue>>,
}

impl DeclaredResponse {
    pub fn to_response(&self) -> Response {
        Response::shaped(
            self.status.map_or(200, |status| status.0),
            self.headers.clone(),
            self.body.as_deref(),
        )
    }
}

pub fn bad_option(flaw: impl std::fmt::Display) -> Error {
    Error::invalid(
        format!("invalid source option: {flaw}"),
        "See the manual's page on receiving for each option's form.",
    )
}

pub fn malformed(option: &str) -> Error {
    bad_option(format_args!("{option} is malformed"))
}

impl SourceOptions {
    /// Reads and checks one option that is being declared.
    pub fn of_one(option: &str, value: &RawValue) -> Result<Self> {
        let options: Self = json::read_object(&json::print(&BTreeMap::from([(option, value)]))).map_err(
            |flaw| match flaw {
                Flaw::Member { why, .. } => malformed(option).with_detail(format!("It {why}.")),
                unknown => bad_option(unknown).with_detail(format!(
                    "Beside challenge_token and the functions, the options are {}.",
                    serde_introspect::<Self>().join(", ")
                )),
            },
        )?;
        if let Some(schedule) = &options.retry_schedule {
            schedule.parse::<Schedule>()?;
        }
        let mut headers =
            options.unauthorized_headers.iter().chain(options.response.as_ref().map(|shape| &shape.headers));
        let breaks_quotes = |realm: &Text| realm.contains(|c: char| c == '"' || c == '\\' || c.is_control());
        if !headers.all(response::can_be_sent) || options.realm.as_ref().is_some_and(breaks_quotes) {
            return Err(malformed(option));
        }
        Ok(options)
    }

    /// The one option in its usual spelling, as it is stored.
    pub fn value_of(&self, option: &str) -> Option<Box<RawValue>> {
        serde_json::from_str::<Declared>(&json::print(self)).ok()?.remove(option)
    }

    /// The later layers go over the earlier ones.
    pub fn in_effect<'a>(preset: Option<&Preset>, layers: impl Iterator<Item = &'a Declared>) -> Self {
        let mut all: Declared =
            serde_json::from_str(preset.map_or("{}", |preset| preset.options)).unwrap_or_default();
        all.extend(layers.flat_map(Declared::clone));
        // 0.1.0 stored some values unchecked where they had no effect, such as a tolerance beside a user's verifier.
        all.retain(|option, value| {
            serde_json::from_str::<Self>(&json::print(&BTreeMap::from([(option, value)]))).is_ok()
        });
        serde_json::from_str(&json::print(&all)).unwrap_or_default()
    }

    /// None if a user's function verifies.
    pub fn verifier(&self, check: Check) -> Result<Option<Verifier>> {
        let text = |option: &Option<Text>| option.as_ref().map(|text| text.to_string());
        let scheme = match check {
            Check::Function => return Ok(None),
            Check::StandardWebhooks => Scheme::StandardWebhooks,
            Check::Stripe => Scheme::Stripe,
            Check::Twilio => Scheme::Twilio,
            Check::BasicAuth => Scheme::BasicAuth { username: text(&self.username) },
            Check::Hmac => {
                let options = hmac::Options {
                    header: text(&self.header).into(),
                    timestamp_header: text(&self.timestamp_header).into(),
                    template: text(&self.template).into(),
                    digest: text(&self.digest).into(),
                    encoding: text(&self.encoding).into(),
                    prefix: text(&self.prefix).into(),
                };
                let unit = text::choice("unit", self.unit.as_deref()).map_err(bad_option)?;
                Scheme::Hmac(
                    hmac::Scheme::new(options, Source::Signer, |flaw| bad_option(flaw))?.into(),
                    unit,
                )
            }
        };
        Ok(Some(Verifier {
            scheme,
            tolerance: self.tolerance.map_or(Window::USUAL_TOLERANCE, |given| Duration::from_secs(given.0)),
        }))
    }
}

/// The built-in verifier of a source that has this `verify`, and these options as JSON.
pub fn verifier(verify: &str, options: &str) -> Result<Option<Verifier>> {
    let (preset, declared) = (Preset::named(verify)?, serde_json::from_str(options).map_err(bad_option)?);
    SourceOptions::in_effect(Some(preset), std::iter::once(&declared)).verifier(preset.check)
}

#[cfg(test)]
mod tests {
    use super::super::presets::PRESETS;
    use super::*;

    fn stored(option: &str, json: &str) -> Result<String> {
        let options = SourceOptions::of_one(option, &RawValue::from_string(json.to_owned()).unwrap())?;
        Ok(options.value_of(option).unwrap().get().to_owned())
    }

    #[test]
    fn each_vendors_options_are_valid_and_say_where_its_key_is() {
        for preset in
            PRESETS.iter().filter(|preset| !["hmac", "basic_auth", "function"].contains(&preset.name))
        {
            let options: SourceOptions = json::read_object(preset.options).unwrap();
            assert!(
                options.key.is_some() && options.verifier(preset.check).unwrap().is_some(),
                "{}",
                preset.name
            );
        }
    }

    #[test]
    fn an_option_is_stored_in_its_usual_spelling_with_its_digits() {
        assert_eq!(stored("mode", r#"" Sync\n""#).unwrap(), r#""sync""#);
        assert_eq!(stored("unparseable_status", r#""400""#).unwrap(), "400");
        assert_eq!(stored("key", r#""$.type""#).unwrap(), r#""$.type""#);
        assert_eq!(stored("response", r#"{"body": [1.10, 1e400]}"#).unwrap(), r#"{"body":[1.10, 1e400]}"#);
        assert_eq!(stored("mode", r#""soon""#).unwrap_err().detail.unwrap(), "It is not one of async, sync.");
        assert!(stored("tolerence", "null").unwrap_err().message.ends_with("\"tolerence\" is not known"));
    }

    #[test]
    fn no_error_quotes_a_value() {
        for option in serde_introspect::<SourceOptions>() {
            for value in
                [r#""hidden""#, r#"["hidden", 1]"#, r#"{"headers": "hidden"}"#, r#"{"status": "hidden"}"#]
            {
                let shown = stored(option, value).err().and_then(|error| error.detail).unwrap_or_default();
                assert!(!shown.contains("hidden"), "{shown}");
            }
        }
        let detail = stored("tolerance", r#""5m""#).unwrap_err().detail;
        assert_eq!(detail.unwrap(), "It is not a whole number of seconds.");
    }

    #[test]
    fn a_stored_value_that_had_no_effect_costs_no_other_option() {
        let declared = serde_json::from_str(r#"{"tolerance": "soon", "parser": "f", "realm": 7}"#).unwrap();
        assert_eq!(SourceOptions::in_effect(None, std::iter::once(&declared)).realm.as_deref(), Some("7"));
    }
}
