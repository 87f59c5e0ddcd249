//! Headers that users add to their requests.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{HeaderMap, HeaderName, HeaderValue};

use crate::error::Error;
use crate::text;

const MAX_HEADERS: usize = 100;
const MAX_HEADER_BYTES: usize = 16 * 1024;

/// Headers that only a signer may set.
const SIGNATURE: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

/// Headers that would change how the request travels.
const TRANSPORT: [&str; 10] = [
    "host",
    "content-length",
    "content-type",
    "transfer-encoding",
    "connection",
    "keep-alive",
    "upgrade",
    "expect",
    "te",
    "trailer",
];

/// Where a set of headers comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    User,
    Signer,
}

pub fn parse_name(input: &str, source: Source) -> Result<HeaderName, Error> {
    // The name is not quoted here: a whole "Authorization: Bearer ..." line is a common slip.
    let name = HeaderName::try_from(text::trim(input)).map_err(|_| {
        Error::invalid(
            "header name is not an HTTP token",
            "Use letters, digits and hyphens in a header name, with no colon or space.",
        )
    })?;
    if TRANSPORT.contains(&name.as_str()) || source == Source::User && SIGNATURE.contains(&name.as_str()) {
        return Err(Error::invalid(
            format!("header \"{name}\" is reserved"),
            "Leave it out: angarium sets the signature and transport headers itself.",
        ));
    }
    Ok(name)
}

pub fn parse_value(name: &str, input: &str) -> Result<HeaderValue, Error> {
    HeaderValue::from_bytes(input.trim_matches([' ', '\t']).as_bytes()).map_err(|_| {
        Error::invalid(
            format!("the value of header \"{name}\" contains a line break or another control character"),
            "Give the value on one line.",
        )
    })
}

/// The value of an Authorization header, from `user:password`.
pub fn basic_auth(credentials: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

pub fn to_texts(headers: &HeaderMap) -> BTreeMap<String, String> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}

/// Reads a JSON object of names and values. No error quotes a value.
pub fn parse(json: &str, source: Source) -> Result<HeaderMap, Error> {
    let too_large = || {
        Error::over_limit(
            format!("custom headers exceed {MAX_HEADERS} headers or {MAX_HEADER_BYTES} bytes"),
            "Send fewer or shorter headers.",
        )
    };
    // Escapes make JSON at most six times as long as the text in it.
    if json.len() > 8 * MAX_HEADER_BYTES {
        return Err(too_large());
    }
    let fields: BTreeMap<String, String> = serde_json::from_str(json).map_err(|_| {
        Error::invalid(
            "custom headers are not a JSON object of strings",
            r#"Give them as '{"Authorization": "Bearer abc123"}'."#,
        )
    })?;
    let bytes: usize = fields.iter().map(|(name, value)| name.len() + value.len()).sum();
    if fields.len() > MAX_HEADERS || bytes > MAX_HEADER_BYTES {
        return Err(too_large());
    }
    let mut headers = HeaderMap::new();
    for (name, value) in &fields {
        let name = parse_name(name, source)?;
        if headers.insert(&name, parse_value(name.as_str(), value)?).is_some() {
            return Err(Error::invalid(
                format!("header \"{name}\" is given twice"),
                "Header names ignore letter case; keep one of the two.",
            ));
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_names_the_cause_and_never_the_value() {
        for (input, cause) in [
            (json!(["hidden"]), "not a JSON object"),
            (json!({"A": 1}), "not a JSON object"),
            (json!({"Authorization: hidden": ""}), "not an HTTP token"),
            (json!({"Webhook-ID": "hidden"}), "reserved"),
            (json!({"A": "hidden\r\nB: c"}), "line break"),
            (json!({"A": "hidden", "a": "hidden"}), "twice"),
            (json!({"A": "hidden".repeat(3000)}), "16384 bytes"),
        ] {
            let refusal = parse(&input.to_string(), Source::User).unwrap_err().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("hidden"), "{refusal}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn no_accepted_header_can_break_its_line(name in "[aB :\r\n-]{0,3}", value in "[aé \r\n\0]{0,4}") {
            for (name, value) in parse(&json!({name: value}).to_string(), Source::User).iter().flatten() {
                let line = [name.as_str().as_bytes(), value.as_bytes()].concat();
                prop_assert!(!line.iter().any(|byte| b"\r\n\0:".contains(byte)));
            }
        }
    }
}
