//! Signing requests and checking their signatures.

pub mod hmac;
pub mod standard;
pub mod window;

use std::str::FromStr;

use http::header::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::error::Error;
use crate::headers::Source;
use crate::{json, text};

const MAX_SECRET_CHARS: usize = 4096;

const WEBHOOK_TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const WEBHOOK_SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

/// An endpoint's `signing` option.
#[derive(Clone, Debug, Default)]
pub enum Scheme {
    #[default]
    Standard,
    /// Standard Webhooks, with a key that has to be an ed25519 one.
    Ed25519,
    Hmac(Box<hmac::Scheme>),
}

fn bad_signing(flaw: impl std::fmt::Display) -> Error {
    Error::invalid(
        format!("invalid signing option: {flaw}"),
        r#"For a plain HMAC give '{"header": "X-Signature"}', with any of timestamp_header, template, digest, encoding and prefix."#,
    )
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        text::check_length("signing option", json, 4096)?;
        let mut options: Map<String, Value> =
            serde_json::from_str(json).map_err(|_| bad_signing("it is not a JSON object"))?;
        options.retain(|_, value| !value.is_null());
        let named =
            options.remove("scheme").map(|name| name.as_str().unwrap_or_default().trim().to_lowercase());
        match named.as_deref() {
            None | Some("standard_webhooks") if options.is_empty() => Ok(Self::Standard),
            Some("ed25519") if options.is_empty() => Ok(Self::Ed25519),
            Some(name @ ("standard_webhooks" | "ed25519")) => {
                Err(bad_signing(format_args!("{name} takes no options")))
            }
            None | Some("hmac") => {
                let options = json::read_members(&options).map_err(bad_signing)?;
                Ok(Self::Hmac(hmac::Scheme::new(options, Source::User, |flaw| bad_signing(flaw))?.into()))
            }
            Some(_) => Err(bad_signing("scheme is none of standard_webhooks, ed25519 and hmac")),
        }
    }
}

impl Scheme {
    /// The headers that the user chose for this scheme.
    pub fn own_headers(&self) -> Vec<&HeaderName> {
        match self {
            Self::Standard | Self::Ed25519 => Vec::new(),
            Self::Hmac(scheme) => [&scheme.header].into_iter().chain(&scheme.timestamp_header).collect(),
        }
    }

    pub fn signer(self, secret: &str) -> Result<Signer, Error> {
        Ok(match self {
            Self::Ed25519 if standard::public_key(secret).is_none() => {
                let hint = "Give a 'whsk_' key, or leave secret out to have one made.";
                return Err(Error::invalid("signing secret is not an ed25519 private key", hint));
            }
            Self::Standard | Self::Ed25519 => {
                Signer::Standard(vec![(standard::Secret::parse(secret)?, Timestamp::MAX)])
            }
            Self::Hmac(scheme) => Signer::Hmac(scheme, vec![(hmac::Key::parse(secret)?, Timestamp::MAX)]),
        })
    }
}

/// A scheme with its keys, newest first, each with the time at which it stops signing.
pub enum Signer {
    Standard(Vec<(standard::Secret, Timestamp)>),
    Hmac(Box<hmac::Scheme>, Vec<(hmac::Key, Timestamp)>),
}

impl Signer {
    /// Also signs with a rotated secret, unless it was made for another scheme and does not fit.
    pub fn add_retired(&mut self, secret: &str, until: Timestamp) {
        match self {
            Self::Standard(keys) => keys.extend(standard::Secret::parse(secret).map(|key| (key, until))),
            Self::Hmac(_, keys) => keys.extend(hmac::Key::parse(secret).map(|key| (key, until))),
        }
    }

    pub fn sign(&self, id: &str, now: Timestamp, body: &[u8], headers: &mut HeaderMap) {
        let timestamp = now.as_second().to_string();
        let (timestamp_header, header, signatures) = match self {
            Self::Standard(keys) => (
                Some(WEBHOOK_TIMESTAMP),
                WEBHOOK_SIGNATURE,
                join(keys, now, |key| key.sign(id, &timestamp, body)),
            ),
            Self::Hmac(scheme, keys) => {
                let signatures = join(keys, now, |key| scheme.sign(key, &timestamp, body));
                (scheme.timestamp_header.clone(), scheme.header.clone(), signatures)
            }
        };
        let value = |text: String| {
            HeaderValue::from_bytes(text.as_bytes()).expect("a prefix is checked, and the rest is ASCII")
        };
        if let Some(timestamp_header) = timestamp_header {
            headers.insert(timestamp_header, value(timestamp));
        }
        headers.insert(header, value(signatures));
    }
}

fn join<K>(keys: &[(K, Timestamp)], now: Timestamp, sign: impl Fn(&K) -> String) -> String {
    let tokens = keys.iter().filter(|(_, until)| now < *until).map(|(key, _)| sign(key));
    tokens.reduce(|all, token| all + " " + &token).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign(signer: &Signer, second: i64, body: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        signer.sign("id", Timestamp::from_second(second).unwrap(), body.as_bytes(), &mut headers);
        headers
    }

    #[test]
    fn githubs_published_vector() {
        let scheme: Scheme = r#"{"header": "X-Hub-Signature-256", "prefix": "sha256="}"#.parse().unwrap();
        let headers = sign(&scheme.signer("It's a Secret to Everybody").unwrap(), 0, "Hello, World!");
        let expected = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert_eq!((headers.len(), headers["x-hub-signature-256"].to_str().unwrap()), (1, expected));
    }

    #[test]
    fn a_retired_secret_signs_until_its_time() {
        let mut signer = Scheme::Standard.signer("whsec_YQ").unwrap();
        signer.add_retired("whsec_Yg", Timestamp::from_second(100).unwrap());
        let tokens =
            |second| sign(&signer, second, "")[WEBHOOK_SIGNATURE].to_str().unwrap().split(' ').count();
        assert_eq!((tokens(99), tokens(100)), (2, 1));
    }

    #[test]
    fn a_flawed_declaration_is_refused_with_its_cause() {
        for (json, cause) in [
            ("[]", "not a JSON object"),
            (r#"{"scheme": "rsa"}"#, "scheme is none of"),
            (r#"{"scheme": "hmac"}"#, "header is required"),
            (r#"{"scheme": "standard_webhooks", "header": "X"}"#, "takes no options"),
            (r#"{"header": "X", "secret": "hidden"}"#, "\"secret\" is not known"),
            (r#"{"header": 1}"#, "header must be a JSON string"),
            (r#"{"header": "X Y"}"#, "not an HTTP token"),
            (r#"{"header": "Content-Type"}"#, "reserved"),
            (r#"{"header": "User-Agent"}"#, "User-Agent"),
            (r#"{"header": "X", "timestamp_header": "x"}"#, "the same"),
            (r#"{"header": "X", "template": "{timestamp}.{body}"}"#, "needs a timestamp_header"),
            (r#"{"header": "X", "template": "{id}.{body}"}"#, "placeholder"),
            (r#"{"header": "X", "template": "body"}"#, "{body}"),
            (r#"{"header": "X", "digest": "crc32"}"#, "digest"),
            (r#"{"header": "X", "encoding": "rot13"}"#, "encoding"),
            (r#"{"header": "X", "prefix": "a\r\n"}"#, "line break"),
        ] {
            let message = json.parse::<Scheme>().unwrap_err().message;
            assert!(message.contains(cause) && !message.contains("hidden"), "{json}: {message}");
        }
    }
}
