//! The built-in verifiers. Each can also sign, so that users can test their handlers.

use std::time::Duration;

use jiff::Timestamp;

use super::{Request, twilio};
use crate::error::Error;
use crate::signature::hmac::{self, Digest, Encoding, Key};
use crate::signature::standard::{Secret, SignatureHeaders};
use crate::signature::window::{Rejection, Unit, Window};
use crate::text;

pub enum Scheme {
    StandardWebhooks,
    Hmac(Box<hmac::Scheme>, Unit),
    BasicAuth { username: Option<String> },
    Stripe,
    Twilio,
}

pub struct Verifier {
    pub scheme: Scheme,
    pub tolerance: Duration,
}

/// The URL that a vendor would call, and the headers that it would add.
pub struct Signed {
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Verifier {
    pub fn check_secret(&self, secret: &str) -> Result<(), Error> {
        Key::parse(secret)?;
        match &self.scheme {
            Scheme::StandardWebhooks => Secret::parse_for_verifying(secret).map(drop),
            Scheme::BasicAuth { username: None }
                if secret.split_once(':').is_none_or(|(_, password)| password.trim().is_empty()) =>
            {
                Err(Error::invalid(
                    "basic_auth needs a user and a password",
                    "Give the secret as 'user:password'.",
                ))
            }
            _ => Ok(()),
        }
    }

    pub fn verify(&self, secret: &str, request: &Request<'_>, now: Timestamp) -> Result<(), Rejection> {
        let key = Key::parse(secret).map_err(|_| Rejection::SecretMissing)?;
        let window = Window { now, tolerance: self.tolerance };
        match &self.scheme {
            Scheme::StandardWebhooks => {
                let secret = Secret::parse_for_verifying(secret).map_err(|_| Rejection::SecretMissing)?;
                secret.verify(
                    SignatureHeaders::from_headers(|name| request.headers.get(name)),
                    request.body,
                    window,
                )
            }
            Scheme::Hmac(scheme, unit) => {
                let timestamp = scheme.timestamp_header.as_ref().map(|name| request.header(name.as_str()));
                timestamp.map_or(Ok(()), |timestamp| window.check(timestamp, *unit))?;
                scheme.verify(
                    &key,
                    timestamp.unwrap_or_default(),
                    request.body,
                    request.header(scheme.header.as_str()),
                )
            }
            Scheme::BasicAuth { username } => {
                basic_auth(&credentials(username, secret), request.header("authorization"))
            }
            Scheme::Stripe => {
                let header = request.header("stripe-signature");
                let timestamp =
                    text::list(header).find_map(|field| field.strip_prefix("t=")).unwrap_or_default();
                window.check(timestamp, Unit::Seconds)?;
                Encoding::Hex.verify(&stripe_mac(&key, timestamp, request.body), "v1=", header)
            }
            Scheme::Twilio => twilio::verify(&key, request),
        }
    }

    pub fn sign(&self, secret: &str, request: &Request<'_>, now: Timestamp) -> Result<Signed, Error> {
        let (key, seconds) = (Key::parse(secret)?, now.as_second().to_string());
        let mut url = request.url.map(str::to_owned);
        let headers = match &self.scheme {
            Scheme::StandardWebhooks => {
                let id = request
                    .headers
                    .get("webhook-id")
                    .map_or_else(|| format!("msg_{}", uuid::Uuid::now_v7()), str::to_owned);
                let signature = Secret::parse(secret)?.sign(&id, &seconds, request.body);
                vec![("webhook-id", id), ("webhook-timestamp", seconds), ("webhook-signature", signature)]
            }
            Scheme::Hmac(scheme, unit) => {
                let timestamp = unit.stamp(now).to_string();
                let signature = (scheme.header.as_str(), scheme.sign(&key, &timestamp, request.body));
                [signature]
                    .into_iter()
                    .chain(scheme.timestamp_header.as_ref().map(|name| (name.as_str(), timestamp)))
                    .collect()
            }
            Scheme::BasicAuth { username } => {
                vec![("authorization", crate::headers::basic_auth(credentials(username, secret)))]
            }
            Scheme::Stripe => {
                let mac = Encoding::Hex.encode(&stripe_mac(&key, &seconds, request.body));
                vec![("stripe-signature", format!("t={seconds},v1={mac}"))]
            }
            Scheme::Twilio => {
                let (signed_url, signature) = twilio::sign(&key, request);
                url = Some(signed_url);
                vec![(twilio::HEADER, signature)]
            }
        };
        Ok(Signed {
            url,
            headers: headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        })
    }
}

fn stripe_mac(key: &Key, timestamp: &str, body: &[u8]) -> Vec<u8> {
    Digest::Sha256.mac(key, [timestamp.as_bytes(), b".", body].into_iter())
}

fn credentials(username: &Option<String>, secret: &str) -> String {
    username.as_ref().map_or_else(|| secret.to_owned(), |username| format!("{username}:{secret}"))
}

fn basic_auth(expected: &str, authorization: &str) -> Result<(), Rejection> {
    let offered = authorization
        .split_once(char::is_whitespace)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
        .and_then(|(_, encoded)| Encoding::Base64.decode(encoded.trim()))
        .ok_or(Rejection::CredentialsMissing)?;
    text::is_same_secret(offered, expected).then_some(()).ok_or(Rejection::CredentialsMismatch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use serde_json::{Map, Value};

    use super::*;
    use crate::headers::Source;
    use crate::inbound::Received;

    const HMAC: &str =
        r#"{"header": "S", "timestamp_header": "T", "template": "{timestamp}.{body}", "prefix": "a, b="}"#;

    fn verifier(name: &str) -> Verifier {
        let plain = hmac::Scheme::new(crate::json::read_object(HMAC).unwrap(), Source::Signer, |flaw| {
            Error::internal(flaw)
        });
        let scheme = match name {
            "standard_webhooks" => Scheme::StandardWebhooks,
            "stripe" => Scheme::Stripe,
            "twilio" => Scheme::Twilio,
            "basic_auth" => Scheme::BasicAuth { username: None },
            _ => Scheme::Hmac(plain.unwrap().into(), Unit::Auto),
        };
        Verifier { scheme, tolerance: Window::USUAL_TOLERANCE }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn each_scheme_verifies_what_it_signed_and_no_other_secret_or_body(
            scheme in prop::sample::select(vec!["standard_webhooks", "hmac", "stripe", "twilio", "basic_auth"]),
            body in "[a-c=&{]{0,12}",
            noise in "[ -~]{0,40}",
        ) {
            let verifier = verifier(scheme);
            let (now, none) = (Timestamp::from_second(1_800_000_000).unwrap(), Received::parse("{}"));
            let unsigned = Request { url: Some("https://a.test/in?x=1"), headers: &none, body: body.as_bytes() };
            let Signed { url, headers } = verifier.sign("c2VjcmV0", &unsigned, now).unwrap();
            let verify = |secret, body: &str, value: &dyn Fn(&String) -> String| {
                let fields: Map<_, _> = headers.iter().map(|(name, text)| (name.to_uppercase(), value(text).into())).collect();
                let headers = Received::parse(&Value::from(fields).to_string());
                verifier.verify(secret, &Request { url: url.as_deref(), headers: &headers, body: body.as_bytes() }, now)
            };
            prop_assert_eq!(verify("c2VjcmV0", &body, &|text| format!(" {text} ")), Ok(()));
            prop_assert!(verify("b3RoZXI=", &body, &String::clone).is_err());
            prop_assert!(verify("c2VjcmV0", &body, &|_| noise.clone()).is_err());
            prop_assert_eq!(verify(" ", &body, &String::clone), Err(Rejection::SecretMissing));
            prop_assert_eq!(verify("c2VjcmV0", &(body.clone() + "z"), &String::clone).is_ok(), scheme == "basic_auth");
        }
    }
}
