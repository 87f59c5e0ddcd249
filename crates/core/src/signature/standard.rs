//! The Standard Webhooks scheme: HMAC-SHA256 (`v1`) or ed25519 (`v1a`) over `id.timestamp.body`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::ed25519::signature::{MultipartSigner, MultipartVerifier};
use ed25519_dalek::{Signature, SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::hmac::Encoding;
use super::window::{Rejection, Unit, Window};
use crate::error::Error;
use crate::text;

/// Each one costs a pass over the body, and anyone can send them.
const MAX_ED25519_SIGNATURES: usize = 8;

/// A decoded key, which is never empty.
#[derive(Clone)]
pub struct Secret(Key);

#[derive(Clone)]
enum Key {
    Shared(Hmac<Sha256>),
    Private(Box<SigningKey>),
    Public(Box<VerifyingKey>),
}

/// What a request claims about itself. A header that is absent is an empty string.
#[derive(Clone, Copy, Debug)]
pub struct SignatureHeaders<'a> {
    pub id: &'a str,
    pub timestamp: &'a str,
    pub signature: &'a str,
}

impl<'a> SignatureHeaders<'a> {
    /// Reads the `webhook-*` headers, or else their `svix-*` twins.
    /// `header` is asked for lower-case names.
    pub fn from_headers(header: impl Fn(&str) -> Option<&'a str>) -> Self {
        let field = |name: &str| {
            let value = ["webhook", "svix"].iter().find_map(|family| header(&format!("{family}-{name}")));
            value.unwrap_or_default()
        };
        Self { id: field("id"), timestamp: field("timestamp"), signature: field("signature") }
    }
}

/// Makes a secret from 32 random bytes.
pub fn generate_secret(ed25519: bool) -> Result<String, Error> {
    let kind = if ed25519 { "whsk" } else { "whsec" };
    Ok(format!("{kind}_{}", BASE64_STANDARD.encode(crate::keyring::random::<32>()?)))
}

/// The `whpk_` key that verifies what a `whsk_` key signs.
pub fn public_key(secret: &str) -> Option<String> {
    let Secret(Key::Private(key)) = Secret::parse(secret).ok()? else { return None };
    Some(format!("whpk_{}", BASE64_STANDARD.encode(key.verifying_key())))
}

impl Secret {
    /// Reads a key that can sign: `whsec_` or `whsk_`, then base64. As in the official libraries,
    /// `whsec_` and padding are optional.
    pub fn parse(input: &str) -> Result<Self, Error> {
        match Self::parse_for_verifying(input)? {
            Self(Key::Public(_)) => Err(bad_secret("is a public key, which cannot sign")),
            secret => Ok(secret),
        }
    }

    /// Also reads a `whpk_` public key.
    pub fn parse_for_verifying(input: &str) -> Result<Self, Error> {
        text::check_length("signing secret", input, super::MAX_SECRET_CHARS)?;
        let input = text::trim(input);
        let (kind, encoded) = input.split_once('_').unwrap_or(("whsec", input));
        let bytes = Encoding::Base64.decode(encoded).ok_or_else(|| bad_secret("is not valid base64"))?;
        let key = match (kind, bytes.len(), bytes.first_chunk()) {
            (_, 0, _) => return Err(bad_secret("is blank")),
            ("whsec", ..) => {
                Some(Key::Shared(Hmac::new_from_slice(&bytes).expect("HMAC takes any key length")))
            }
            ("whsk", 32 | 64, Some(seed)) => Some(Key::Private(SigningKey::from_bytes(seed).into())),
            ("whpk", 32, Some(point)) => {
                // Anyone can sign for a weak key.
                VerifyingKey::from_bytes(point)
                    .ok()
                    .filter(|key| !key.is_weak())
                    .map(|key| Key::Public(key.into()))
            }
            _ => None,
        };
        key.map(Self).ok_or_else(|| bad_secret("is not a whsec_, whsk_ or whpk_ key"))
    }

    /// One token of the `webhook-signature` header.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let parts = signed_parts(id, timestamp, body);
        match &self.0 {
            Key::Shared(key) => "v1,".to_owned() + &BASE64_STANDARD.encode(mac(key, parts)),
            Key::Private(key) => {
                "v1a,".to_owned() + &BASE64_STANDARD.encode(key.multipart_sign(&parts).to_bytes())
            }
            Key::Public(_) => unreachable!("parse refuses a public key"),
        }
    }

    pub fn verify(&self, given: SignatureHeaders<'_>, body: &[u8], window: Window) -> Result<(), Rejection> {
        window.check(given.timestamp, Unit::Seconds)?;
        if given.id.trim().is_empty() || given.signature.trim().is_empty() {
            return Err(Rejection::SignatureMissing);
        }
        let parts = signed_parts(given.id.trim(), given.timestamp.trim(), body);
        // A header that was sent twice arrives with a comma between its values.
        let offered = |version: &'static str| {
            given.signature.split_whitespace().filter_map(move |token| {
                Encoding::Base64.decode(token.strip_prefix(version)?.trim_end_matches(','))
            })
        };
        let signed_by = |key: &VerifyingKey| {
            let signatures = offered("v1a,").filter_map(|bytes| Signature::from_slice(&bytes).ok());
            signatures
                .take(MAX_ED25519_SIGNATURES)
                .any(|signature| key.multipart_verify(&parts, &signature).is_ok())
        };
        let matched = match &self.0 {
            Key::Shared(key) => {
                let expected = mac(key, parts);
                offered("v1,").any(|tag| tag.ct_eq(&expected).into())
            }
            Key::Private(key) => signed_by(&key.verifying_key()),
            Key::Public(key) => signed_by(key),
        };
        matched.then_some(()).ok_or(Rejection::SignatureMismatch)
    }
}

fn bad_secret(flaw: &str) -> Error {
    Error::invalid(format!("signing secret {flaw}"), "A secret is 'whsec_' followed by its key in base64.")
}

fn signed_parts<'a>(id: &'a str, timestamp: &'a str, body: &'a [u8]) -> [&'a [u8]; 5] {
    [id.as_bytes(), b".", timestamp.as_bytes(), b".", body]
}

fn mac(key: &Hmac<Sha256>, parts: [&[u8]; 5]) -> [u8; 32] {
    parts.into_iter().fold(key.clone(), Mac::chain_update).finalize().into_bytes().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn secret() -> Secret {
        Secret::parse("whsec_c2VjcmV0LWtleQ==").unwrap()
    }

    fn verify(timestamp: &str, signature: &str, body: &[u8]) -> Result<(), Rejection> {
        let given = SignatureHeaders { id: "msg", timestamp, signature };
        secret().verify(
            given,
            body,
            Window { now: jiff::Timestamp::from_second(NOW).unwrap(), tolerance: Window::USUAL_TOLERANCE },
        )
    }

    fn verify_signed_at(timestamp: &str) -> Result<(), Rejection> {
        verify(timestamp, &secret().sign("msg", timestamp, b""), b"")
    }

    #[test]
    fn the_window_is_inclusive_in_both_directions() {
        for (edge, skew) in [(300, 301), (-300, -301)] {
            assert_eq!(verify_signed_at(&(NOW - edge).to_string()), Ok(()));
            let late = Rejection::ReplayWindow { skew, suggested_unit: None };
            assert_eq!(verify_signed_at(&(NOW - skew).to_string()), Err(late));
        }
    }

    #[test]
    fn the_timestamp_is_digits_only() {
        for timestamp in ["", "+1800000000", "1800000000.0", "18e8", "99999999999999999999999"] {
            assert_eq!(verify_signed_at(timestamp), Err(Rejection::ReplayTimestampInvalid));
        }
    }

    #[test]
    fn any_token_may_match_but_only_in_full() {
        let now = NOW.to_string();
        let good = secret().sign("msg", &now, b"{}");
        assert_eq!(verify(&now, &format!("v2,abc junk\tv1,AAAA  {good}"), b"{}"), Ok(()));
        assert_eq!(verify(&now, " ", b"{}"), Err(Rejection::SignatureMissing));
        for bad in ["v1,", &good[..23], &good[3..], &good.replace("v1,", "v2,")] {
            assert_eq!(verify(&now, bad, b"{}"), Err(Rejection::SignatureMismatch), "{bad}");
        }
    }

    #[test]
    fn a_secret_reads_the_same_however_it_is_pasted() {
        for pasted in ["whsec_c2VjcmV0LWtleQ", "c2VjcmV0LWtleQ==", " whsec_c2VjcmV0LWtleQ==\r\n"] {
            assert_eq!(Secret::parse(pasted).unwrap().sign("a", "1", b""), secret().sign("a", "1", b""));
        }
        for unusable in ["", " ", "whsec_", "whsec_==", "whsec_not base64"] {
            assert!(Secret::parse(unusable).is_err(), "{unusable:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn only_the_signed_body_verifies(body: Vec<u8>, other: Vec<u8>) {
            let now = NOW.to_string();
            let signature = secret().sign("msg", &now, &body);
            prop_assert!(verify(&now, &signature, &body).is_ok());
            prop_assert_eq!(verify(&now, &signature, &other).is_ok(), body == other);
        }
    }
}
