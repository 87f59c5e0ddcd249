//! The operator's list of hosts that endpoints may have.

use std::str::FromStr;

use url::Host;

use crate::error::Error;
use crate::text;

/// Exact hosts, and suffixes that begin with a dot. An empty list allows any host.
#[derive(Clone, Debug, Default)]
pub struct AllowedHosts(Vec<String>);

impl FromStr for AllowedHosts {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let parse = |entry: &str| {
            let (dot, name) = entry.strip_prefix("*.").map_or(("", entry), |suffix| (".", suffix));
            // The URL parser spells the entry as it spells an endpoint's host.
            match Host::parse(name).or_else(|_| Host::parse(&format!("[{name}]"))) {
                Ok(Host::Domain(name)) if !name.contains('*') && !name.starts_with('.') => {
                    Ok(format!("{dot}{}", name.trim_end_matches('.')))
                }
                Ok(Host::Ipv4(address)) if dot.is_empty() => Ok(address.to_string()),
                Ok(Host::Ipv6(address)) if dot.is_empty() => Ok(address.to_string()),
                _ => Err(Error::invalid(
                    format!("allowed host {entry:?} is not a host name"),
                    "List hosts without scheme or port, as in 'hooks.example.com, *.example.org'.",
                )),
            }
        };
        text::list(list).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl AllowedHosts {
    pub fn check(&self, host: &str) -> Result<(), Error> {
        let name = host.trim_end_matches('.');
        let matches = |entry: &String| name == entry || entry.starts_with('.') && name.ends_with(entry);
        if self.0.is_empty() || self.0.iter().any(matches) {
            return Ok(());
        }
        Err(Error::invalid(
            format!("endpoint host {host:?} is not in angarium.allowed_hosts"),
            "Use an allowed host, or add this one to the setting.",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_takes_subdomains_but_not_the_bare_suffix() {
        let hosts: AllowedHosts = "Hooks.A.test., *.b.test,\nbücher.test ::1".parse().unwrap();
        for host in ["hooks.a.test", "hooks.a.test.", "x.b.test", "y.x.b.test", "xn--bcher-kva.test", "::1"] {
            assert!(hosts.check(host).is_ok(), "{host}");
        }
        for host in ["a.test", "x.hooks.a.test", "b.test", "xb.test", "x.b.test.c.test"] {
            assert!(hosts.check(host).is_err(), "{host}");
        }
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused() {
        for entry in ["*", "*.", "a.*.test", "*a.test", ".a.test", "https://a.test", "a.test:443", "*.0.0.1"]
        {
            assert!(entry.parse::<AllowedHosts>().is_err(), "{entry}");
        }
    }
}
