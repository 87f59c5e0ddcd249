//! A plain HMAC in a header of the user's choice, as GitHub, Slack and Shopify send it.

use base64::prelude::{
    BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine,
};
use hmac::{Hmac, KeyInit, Mac};
use http::header::{HeaderName, USER_AGENT};
use serde::Deserialize;
use strum::{EnumString, VariantNames};
use subtle::ConstantTimeEq;

use super::window::Rejection;
use crate::error::Error;
use crate::json::Member;
use crate::{headers, text};

/// As a user gives them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub header: Member<String>,
    pub timestamp_header: Member<String>,
    pub template: Member<String>,
    pub digest: Member<String>,
    pub encoding: Member<String>,
    pub prefix: Member<String>,
}

#[derive(Clone, Copy, Debug, Default, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Digest {
    #[default]
    Sha256,
    Sha512,
    Sha1,
    Md5,
}

#[derive(Clone, Copy, Debug, Default, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
    Base64Urlsafe,
}

/// The secret's own bytes, not decoded in any way. It is never blank.
pub struct Key(Vec<u8>);

impl Key {
    pub fn parse(secret: &str) -> Result<Self, Error> {
        text::check_length("signing secret", secret, super::MAX_SECRET_CHARS)?;
        match text::trim(secret) {
            "" => {
                Err(Error::invalid("signing secret is blank", "Give the secret that the receiver expects."))
            }
            secret => Ok(Self(secret.into())),
        }
    }
}

impl Digest {
    pub fn mac<'a>(self, key: &Key, parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        fn run<'a, M: Mac + KeyInit>(key: &Key, parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
            let mac = M::new_from_slice(&key.0).expect("HMAC takes any key length");
            parts.fold(mac, Mac::chain_update).finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha256 => run::<Hmac<sha2::Sha256>>(key, parts),
            Self::Sha512 => run::<Hmac<sha2::Sha512>>(key, parts),
            Self::Sha1 => run::<Hmac<sha1::Sha1>>(key, parts),
            Self::Md5 => run::<Hmac<md5::Md5>>(key, parts),
        }
    }
}

impl Encoding {
    /// Takes hex in either case, and base64 with or without padding.
    pub fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            // Longer than any secret or signature.
            _ if text.len() > super::MAX_SECRET_CHARS * 2 => None,
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok(),
            Self::Base64Urlsafe => BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok(),
        }
    }

    /// Whether any token of `header` is `prefix` and then `expected`. Compares in constant time.
    pub fn verify(self, expected: &[u8], prefix: &str, header: &str) -> Result<(), Rejection> {
        let matches = |token: &str| self.decode(token).is_some_and(|offered| offered.ct_eq(expected).into());
        // A prefix may itself hold a space or a comma, so it is found before tokens are split.
        let found = match prefix {
            _ if header.trim().is_empty() => return Err(Rejection::SignatureMissing),
            "" => text::list(header).any(matches),
            _ => header.split(prefix).skip(1).filter_map(|rest| text::list(rest).next()).any(matches),
        };
        found.then_some(()).ok_or(Rejection::SignatureMismatch)
    }

    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => BASE64_STANDARD.encode(bytes),
            Self::Base64Urlsafe => BASE64_URL_SAFE.encode(bytes),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Timestamp,
    Body,
}

/// What is signed: text with the placeholders `{timestamp}` and `{body}`.
#[derive(Clone, Debug)]
struct Template(Vec<Part>);

impl Template {
    fn parse(template: &str) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        for piece in template.split_inclusive('}') {
            let (text, placeholder) = match piece.rsplit_once('{') {
                Some((text, "timestamp}")) => (text, Some(Part::Timestamp)),
                Some((text, "body}")) => (text, Some(Part::Body)),
                _ => (piece, None),
            };
            if text.contains(['{', '}']) {
                return Err("template has a placeholder other than {timestamp} and {body}");
            }
            parts.extend([Part::Text(text.to_owned())].into_iter().chain(placeholder));
        }
        match parts.iter().filter(|part| **part == Part::Body).count() {
            1 => Ok(Self(parts)),
            _ => Err("template must contain {body} once"),
        }
    }

    fn has_timestamp(&self) -> bool {
        self.0.contains(&Part::Timestamp)
    }

    fn fill<'a>(&'a self, timestamp: &'a str, body: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().map(move |part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Timestamp => timestamp.as_bytes(),
            Part::Body => body,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Scheme {
    pub header: HeaderName,
    pub timestamp_header: Option<HeaderName>,
    template: Template,
    digest: Digest,
    encoding: Encoding,
    prefix: String,
}

impl Scheme {
    pub fn new(options: Options, source: headers::Source, refuse: fn(&str) -> Error) -> Result<Self, Error> {
        let header = options.header.given().ok_or_else(|| refuse("header is required"))?;
        let name = |name: &String| headers::parse_name(name, source);
        let scheme = Self {
            header: name(header)?,
            timestamp_header: options.timestamp_header.given().map(name).transpose()?,
            template: Template::parse(options.template.given().map_or("{body}", String::as_str))
                .map_err(refuse)?,
            digest: text::choice("digest", options.digest.given()).map_err(|flaw| refuse(&flaw))?,
            encoding: text::choice("encoding", options.encoding.given()).map_err(|flaw| refuse(&flaw))?,
            prefix: options.prefix.into_given().unwrap_or_default(),
        };
        headers::parse_value(header, &scheme.prefix)?;
        let timestamp_header = scheme.timestamp_header.as_ref();
        if timestamp_header == Some(&scheme.header) {
            Err(refuse("header and timestamp_header are the same"))
        } else if scheme.header == USER_AGENT || timestamp_header == Some(&USER_AGENT) {
            Err(refuse("User-Agent cannot carry a signature or its timestamp"))
        } else if scheme.template.has_timestamp() && timestamp_header.is_none() {
            Err(refuse("a template with {timestamp} needs a timestamp_header"))
        } else {
            Ok(scheme)
        }
    }

    pub fn verify(&self, key: &Key, timestamp: &str, body: &[u8], header: &str) -> Result<(), Rejection> {
        self.encoding.verify(&self.digest.mac(key, self.template.fill(timestamp, body)), &self.prefix, header)
    }

    pub fn sign(&self, key: &Key, timestamp: &str, body: &[u8]) -> String {
        let mac = self.digest.mac(key, self.template.fill(timestamp, body));
        self.prefix.clone() + &self.encoding.encode(&mac)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_template_fills_like_plain_replacement(text in r"(\{body\}|\{timestamp\}|[{}é:]|body){0,6}") {
            let replaced = text.replace("{timestamp}", "1").replace("{body}", "B");
            let is_valid = replaced.matches('B').count() == 1 && !replaced.contains(['{', '}']);
            let filled = Template::parse(&text).ok().map(|template| template.fill("1", b"B").collect::<Vec<_>>().concat());
            prop_assert_eq!(filled, is_valid.then(|| replaced.into_bytes()));
        }
    }
}
