//! The Standard Webhooks scheme: HMAC-SHA256 over `id.timestamp.body`.

use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::refusal::{Kind, Refusal};
use crate::text;

const SECRET_PREFIX: &str = "whsec_";
const VERSION_PREFIX: &str = "v1,";

/// A decoded signing key, which is never empty.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

/// What a request claims about itself. A header that is absent is an empty string.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub id: &'a str,
    pub timestamp: &'a str,
    pub signature: &'a str,
}

/// Why a request does not verify, in the order of checking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    ReplayTimestampInvalid,
    ReplayWindow,
    SignatureMissing,
    SignatureMismatch,
}

impl<'a> Claim<'a> {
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
pub fn generate_secret() -> Result<String, Refusal> {
    Ok(format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(crate::keyring::random::<32>()?)))
}

impl Secret {
    /// Reads `whsec_<base64>`. As in the official libraries, prefix and padding are optional.
    pub fn parse(input: &str) -> Result<Self, Refusal> {
        let refuse = |flaw: &str| {
            let hint = "A secret is 'whsec_' followed by its key in base64.";
            Refusal::new(Kind::Invalid, format!("signing secret {flaw}"), hint)
        };
        let input = text::trim(input);
        let encoded = input.strip_prefix(SECRET_PREFIX).unwrap_or(input);
        match decode(encoded) {
            Some(key) if key.is_empty() => Err(refuse("is blank")),
            Some(key) => Ok(Self(Hmac::new_from_slice(&key).expect("HMAC takes any key length"))),
            None => Err(refuse("is not valid base64")),
        }
    }

    fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        let parts = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body];
        parts.into_iter().fold(self.0.clone(), Mac::chain_update)
    }

    /// One `v1,...` token of the `webhook-signature` header.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let mut token = VERSION_PREFIX.to_owned();
        let tag = self.mac(id, timestamp, body).finalize().into_bytes();
        BASE64_STANDARD.encode_string(tag, &mut token);
        token
    }

    pub fn verify(
        &self,
        claim: Claim<'_>,
        body: &[u8],
        tolerance: Duration,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let timestamp = claim.timestamp.trim();
        let signed_at = Some(timestamp)
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
            .and_then(|digits| digits.parse::<i64>().ok())
            .ok_or(Rejection::ReplayTimestampInvalid)?;
        if now.as_second().abs_diff(signed_at) > tolerance.as_secs() {
            return Err(Rejection::ReplayWindow);
        }
        let id = claim.id.trim();
        if id.is_empty() || claim.signature.trim().is_empty() {
            return Err(Rejection::SignatureMissing);
        }
        let expected = self.mac(id, timestamp, body);
        let mut offered = claim
            .signature
            .split_whitespace()
            .filter_map(|token| decode(token.strip_prefix(VERSION_PREFIX)?));
        // verify_slice compares in constant time, and refuses a shortened tag.
        let matched = offered.any(|tag| expected.clone().verify_slice(&tag).is_ok());
        matched.then_some(()).ok_or(Rejection::SignatureMismatch)
    }
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).ok()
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
        let claim = Claim { id: "msg", timestamp, signature };
        secret().verify(claim, body, Duration::from_secs(300), Timestamp::from_second(NOW).unwrap())
    }

    fn verify_signed_at(timestamp: &str) -> Result<(), Rejection> {
        verify(timestamp, &secret().sign("msg", timestamp, b""), b"")
    }

    #[test]
    fn the_window_is_inclusive_in_both_directions() {
        for (skew, expected) in [(300, Ok(())), (301, Err(Rejection::ReplayWindow))] {
            assert_eq!(verify_signed_at(&(NOW + skew).to_string()), expected);
            assert_eq!(verify_signed_at(&(NOW - skew).to_string()), expected);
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
