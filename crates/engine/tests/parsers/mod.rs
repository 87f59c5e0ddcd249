//! Feeds one input to a parser, and checks what has to hold for any input. `make fuzz` searches
//! from the files in `inputs/`; one that it finds goes there too.

use angarium_core::attempt::{Attempt, Response};
use angarium_core::destination::Destination;
use angarium_core::headers::{self, Source};
use angarium_core::hosts::AllowedHosts;
use angarium_core::inbound::{Received, Request, body};
use angarium_core::retry::{RetryOn, RetryPolicy, Schedule};
use angarium_core::signature::Scheme;
use angarium_core::{HeaderMap, event, filter, oauth, text};
use angarium_http::{Identity, Nameservers, Proxy};
use jiff::Timestamp;

/// The input's first line names the parser, and the other lines are its arguments.
pub fn exercise(input: &[u8]) {
    let mut lines = input.splitn(6, |&byte| byte == b'\n');
    // Postgres hands over only valid text without NUL.
    let [parser, a, b, c, d] = [(); 5].map(|()| text::storable(lines.next().unwrap_or_default(), usize::MAX));
    let bytes = lines.next().unwrap_or_default();
    match parser.as_str() {
        "url" => url(&a),
        "signing" => signing(&a, &b, bytes),
        "request" => request(&a, &b, &c, &d, bytes),
        "body" => parse_body(&a, &b, bytes),
        "response" => response(&a, &b, bytes),
        "filter" => drop(filter::check(&a)),
        "headers" => drop(headers::parse(&a, Source::User)),
        "oauth" => drop(a.parse::<oauth::Credentials>()),
        "certificate" => drop(Identity::new(&String::from_utf8_lossy(bytes)).certified_key()),
        "settings" => drop((
            a.parse::<AllowedHosts>().map(|hosts| hosts.check(&b)),
            c.parse::<Nameservers>(),
            d.parse::<Proxy>(),
        )),
        _ => {
            let patterns = event::parse_patterns([a.as_str()].into_iter()).unwrap_or_default();
            assert!(patterns.iter().all(|pattern| event::matches(pattern, &pattern.replace('*', "x"))));
        }
    }
}

/// What is stored reads back as the same place, also as the URI of an HTTP/2 request.
fn url(input: &str) {
    let Ok(first) = Destination::parse(input) else { return };
    let second = Destination::parse(&first.url).expect("a stored URL parses");
    assert_eq!((&first.url, &first.origin, None), (&second.url, &second.origin, second.basic_auth));
    assert!(angarium_core::Uri::try_from(first.url).is_ok());
}

fn signing(scheme: &str, secret: &str, body: &[u8]) {
    let Ok(signer) = scheme.parse().and_then(|scheme: Scheme| scheme.signer(secret)) else { return };
    let mut headers = HeaderMap::new();
    signer.sign("id", Timestamp::UNIX_EPOCH, body, &mut headers);
    assert!(!headers.is_empty());
}

fn request(scheme: &str, options: &str, headers: &str, url: &str, body: &[u8]) {
    let Ok(Some(verifier)) = angarium_engine::receiving::verifier(scheme, options) else { return };
    let request = Request { url: Some(url), headers: &Received::parse(headers), body };
    let (secret, now) = ("whsec_c2VjcmV0", Timestamp::UNIX_EPOCH);
    assert!(verifier.verify(secret, &request, now).is_err(), "a signature was guessed");
    drop(verifier.sign(secret, &request, now));
}

fn parse_body(content_type: &str, url: &str, bytes: &[u8]) {
    if let Ok(json) = body::parse(bytes, content_type, body::Format::Auto, Some("payload")) {
        assert!(!json.contains('\0'));
    }
    assert!(serde_json::from_str::<serde_json::Value>(&body::params(bytes, content_type, url)).is_ok());
}

fn response(schedule: &str, retry_after: &str, body: &[u8]) {
    let Ok(schedule) = schedule.parse::<Schedule>() else { return };
    let (retry_after, body) = (Some(retry_after.to_owned()), text::storable(body, 1000));
    let mut response = Response { status: 200, retry_after, body, ..Response::default() };
    drop(oauth::read_token(&response));
    response.status = 503;
    let policy = RetryPolicy {
        schedule,
        retry_on: RetryOn::All,
        jitter: 1.0,
        max_retry_after: std::time::Duration::MAX,
    };
    policy.decide(&Attempt { ended_at: Timestamp::UNIX_EPOCH, duration: None, result: Ok(response) }, 0);
}
