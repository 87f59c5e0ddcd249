//! Twilio signs the public URL and the sorted form fields. For JSON, the URL carries the body's hash.

use std::collections::BTreeSet;

use sha2::{Digest as _, Sha256};
use url::form_urlencoded;

use super::Request;
use crate::signature::hmac::{Digest, Encoding, Key};
use crate::signature::window::Rejection;

pub const HEADER: &str = "x-twilio-signature";

pub fn verify(key: &Key, request: &Request<'_>) -> Result<(), Rejection> {
    let url = request.url.ok_or(Rejection::UrlMissing)?.trim();
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let body_hash = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "bodySHA256");
    let form = if body_hash.is_some() { &[] } else { request.body };
    // The type of the body is not signed, so it must not lead to other fields than those that are.
    let is_multipart = request.header("content-type").to_ascii_lowercase().contains("multipart");
    if body_hash.is_none()
        && (is_multipart || form_urlencoded::parse(form).nth(super::body::MAX_FIELDS).is_some())
    {
        return Err(Rejection::SignatureMismatch);
    }
    let check =
        |url: String| Encoding::Base64.verify(&mac(key, request, &url, form), "", request.header(HEADER));
    let [with_port, without_port] = spellings(url);
    check(with_port).or_else(|_| check(without_port))?;
    body_hash.map_or(Ok(()), |(_, hash)| Encoding::Hex.verify(&Sha256::digest(request.body), "", &hash))
}

/// The URL to call, and its signature.
pub fn sign(key: &Key, request: &Request<'_>) -> (String, String) {
    let (mut url, mut form) =
        (request.url.unwrap_or("https://example.com/webhooks").to_owned(), request.body);
    if super::body::looks_like_json(form) {
        let separator = if url.contains('?') { '&' } else { '?' };
        (url, form) = (format!("{url}{separator}bodySHA256={}", hex::encode(Sha256::digest(form))), &[]);
    }
    let signature = Encoding::Base64.encode(&mac(key, request, &url, form));
    (url, signature)
}

fn mac(key: &Key, request: &Request<'_>, url: &str, form: &[u8]) -> Vec<u8> {
    let settings = request.header("x-twilio-webhooks-signature-settings").to_ascii_uppercase();
    let digest = if settings.contains("ALGORITHM=HMAC_SHA256") { Digest::Sha256 } else { Digest::Sha1 };
    let fields: BTreeSet<_> = form_urlencoded::parse(form).collect();
    let parts = fields.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    digest.mac(key, [url.as_bytes()].into_iter().chain(parts))
}

/// Twilio signs a URL with its port at some times and without at others. Nothing else is altered.
fn spellings(url: &str) -> [String; 2] {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let given = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let (host, port) = given.unwrap_or((authority, if scheme == "https" { "443" } else { "80" }));
    [format!("{scheme}://{host}:{port}{path}"), format!("{scheme}://{host}{path}")]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inbound::Received;

    /// From tests/unit/test_request_validator.py of twilio-python.
    #[test]
    fn the_published_vector() {
        let headers = Received::parse(r#"{"X-Twilio-Signature": "RSOYDt4T1cUTdK1PDd93/VVr8B8="}"#);
        let body = b"To=%2B18005551212&CallSid=CA1234567890ABCDE&Caller=%2B14158675309&Digits=1234&From=%2B14158675309";
        for url in [
            "https://mycompany.com/myapp.php?foo=1&bar=2",
            "https://mycompany.com:8443/myapp.php?foo=1&bar=2",
        ] {
            let request = Request { url: Some(url), headers: &headers, body };
            assert_eq!(verify(&Key::parse("12345").unwrap(), &request), Ok(()));
        }
    }
}
