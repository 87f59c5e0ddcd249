//! An endpoint's URL, taken apart once for checking and for sending.

use std::net::IpAddr;

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Host, Position, Url};

use crate::address::AddressPolicy;
use crate::error::Error;
use crate::hosts::AllowedHosts;
use crate::{pasted, text};

const MAX_URL_CHARS: usize = 2048;

/// What a request line cannot carry. The URL standard also escapes `'`, which would alter a query.
const ILLEGAL_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// What a connection is opened to, and pooled by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone)]
pub struct Destination {
    /// The URL as it is stored and shown: without user, password or fragment.
    pub url: String,
    pub origin: Origin,
    /// The address, when the host is one in any spelling.
    pub literal: Option<IpAddr>,
    /// The value of the Host header.
    pub authority: String,
    pub path_and_query: Uri,
    /// The Authorization value that stands for the URL's user and password.
    pub basic_auth: Option<String>,
}

/// The operator's settings that apply to every URL.
#[derive(Clone, Debug, Default)]
pub struct UrlRules {
    pub block_private_ips: bool,
    pub allow_http: bool,
    pub allowed_hosts: AllowedHosts,
}

/// No error quotes the URL, since it may hold a password.
fn bad_url(flaw: &str) -> Error {
    Error::invalid(format!("endpoint URL {flaw}"), "Give a full URL, such as 'https://example.com/webhooks'.")
}

impl Destination {
    /// For a URL that someone gives now. `parse` would escape what came along with it, and send that too.
    pub fn parse_pasted(input: &str) -> Result<Self, Error> {
        let url = pasted::unwrap(input);
        let destination = Self::parse(url)?;
        if url.contains(pasted::is_invisible) {
            Err(bad_url("contains an invisible character"))
        } else if url.split_whitespace().skip(1).any(|word| word.contains("://"))
            || url.contains(",http") && !url.contains('?')
        {
            Err(bad_url("looks like two URLs"))
        } else if url.ends_with(['"', '\'', '`', '’', '”', '>', ',', ';']) && !url.contains('?') {
            Err(bad_url("ends with a quote or a comma; if that is meant, write it with %"))
        } else {
            Ok(destination)
        }
    }

    pub fn parse(input: &str) -> Result<Self, Error> {
        let input = text::trim(input);
        text::check_length("endpoint URL", input, MAX_URL_CHARS)?;
        let input = input.split_once('#').map_or(input, |(before, _)| before);
        let (base, query) = input.split_at(input.find('?').unwrap_or(input.len()));
        check_spelling(input, base)?;

        let url = Url::parse(base).map_err(|error| bad_url(&format!("is not valid: {error}")))?;
        let (host, literal) = match url.host() {
            Some(Host::Domain(name)) => (name.to_owned(), None),
            Some(Host::Ipv4(address)) => (address.to_string(), Some(address.into())),
            Some(Host::Ipv6(address)) => (address.to_string(), Some(address.into())),
            None => return Err(bad_url("has no host")),
        };
        if literal.is_none() && !is_host_name(&host) {
            return Err(bad_url("has a host that is not a valid name"));
        }
        let port = url.port_or_known_default().filter(|&port| port != 0);
        let port = port.ok_or_else(|| bad_url("has port 0"))?;

        let authority = &url[Position::BeforeHost..Position::AfterPort];
        let target = format!("{}{}", url.path(), utf8_percent_encode(query, ILLEGAL_IN_QUERY));
        let stored = format!("{}://{authority}{target}", url.scheme());
        // Escaping lengthens a URL, and the stored form has to parse again.
        text::check_length("endpoint URL", &stored, MAX_URL_CHARS)?;
        Ok(Self {
            url: stored,
            origin: Origin { tls: url.scheme() == "https", host, port },
            literal,
            authority: authority.to_owned(),
            path_and_query: target.parse().map_err(|_| bad_url("has an invalid path or query"))?,
            basic_auth: basic_auth(&url),
        })
    }

    /// Applies the rules that need no look-up, and returns the policy for the host's addresses.
    pub fn policy(
        &self,
        rules: &UrlRules,
        allow_private_network: bool,
        networks: Vec<ipnet::IpNet>,
    ) -> Result<AddressPolicy, Error> {
        rules.allowed_hosts.check(&self.origin.host)?;
        let allow_private = allow_private_network || !rules.block_private_ips;
        let require_private = !self.origin.tls && !rules.allow_http;
        let policy = AddressPolicy { allow_private, require_private, networks };
        policy.check(&self.origin.host, self.literal.as_slice())?;
        if require_private && !allow_private {
            return Err(Error::invalid(
                "endpoint URL must use https",
                "Use an https URL. Inside your own network, pass allow_private_network => true.",
            ));
        }
        Ok(policy)
    }
}

/// Refuses what a URL parser would repair by guessing.
fn check_spelling(input: &str, base: &str) -> Result<(), Error> {
    let is_web = |scheme: &str| ["https", "http"].iter().any(|s| scheme.eq_ignore_ascii_case(s));
    match base.split_once("://") {
        _ if input.is_empty() => Err(bad_url("is blank")),
        _ if input.contains(char::is_control) => Err(bad_url("contains a control character")),
        None => Err(bad_url("has no scheme, such as https://")),
        Some((scheme, _)) if !is_web(scheme) => Err(bad_url("has a scheme other than https or http")),
        Some((_, rest)) if rest.starts_with('/') => Err(bad_url("has no host")),
        Some((_, rest)) if rest.contains('\\') => Err(bad_url("contains a backslash")),
        Some(_) => Ok(()),
    }
}

fn is_host_name(host: &str) -> bool {
    rustls_pki_types::DnsName::try_from(host).is_ok()
}

fn basic_auth(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(crate::headers::basic_auth(percent_decode_str(&pair).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refusal(url: &str) -> String {
        let defaults = UrlRules { block_private_ips: true, ..UrlRules::default() };
        Destination::parse(url).and_then(|d| d.policy(&defaults, false, vec![])).unwrap_err().message
    }

    #[test]
    fn a_pasted_url_is_cleaned() {
        let parsed = Destination::parse("\u{feff} HTTPS://Example.COM:443/Hook#top\r\n").unwrap();
        assert_eq!(parsed.url, "https://example.com/Hook");
    }

    #[test]
    fn user_and_password_become_basic_auth_and_the_query_is_untouched() {
        let parsed = Destination::parse("https://u:p%40@example.com/?sp=%2Fa&q='x'+{y}").unwrap();
        assert_eq!(parsed.url, "https://example.com/?sp=%2Fa&q='x'+{y}");
        assert_eq!(parsed.path_and_query, "/?sp=%2Fa&q='x'+{y}");
        assert_eq!(parsed.basic_auth.unwrap(), "Basic dTpwQA==");
    }

    #[test]
    fn every_spelling_of_loopback_is_refused() {
        let hosts = "127.1 0x7f000001 2130706433 0177.0.0.1 127.0.0.1. ①②⑦.0.0.1 %31%32%37.1 0 \
            [::1] [::ffff:127.0.0.1] [2002:7f00:1::] example.com@127.0.0.1";
        for host in hosts.split_whitespace() {
            assert!(refusal(&format!("https://{host}/")).contains("private address"), "{host}");
        }
    }

    #[test]
    fn a_refusal_names_the_cause() {
        for (url, cause) in [
            (" ", "blank"),
            ("example.com/hook", "no scheme"),
            ("example.com:8443/hook?next=https://x", "no scheme"),
            ("ftp://example.com", "scheme other than"),
            ("https:///hook", "no host"),
            ("https://", "empty host"),
            ("https://a..b/", "not a valid name"),
            ("https://example.com:0/", "port 0"),
            ("https://example.com:99999/", "invalid port"),
            ("https://example.com\\@other.test/", "backslash"),
            ("https://example.com/a\r\nHost: x", "control character"),
            ("http://example.com/", "must use https"),
        ] {
            assert!(refusal(url).contains(cause), "{url:?}: {}", refusal(url));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_stored_url_parses_to_itself(
            url in "https?://([a-z%]{1,3}:[a-z@]{0,3}@)?[a-zé]{1,3}\\.test(:[0-9]{1,4})?/[ -~é]{0,20}",
        ) {
            if let Ok(first) = Destination::parse(&url) {
                let again = Destination::parse(&first.url).unwrap();
                prop_assert_eq!((again.url, again.origin), (first.url, first.origin));
                prop_assert_eq!(again.basic_auth, None);
            }
        }
    }
}
