//! Looking up host names. Unlike `getaddrinfo`, this needs no thread and can be abandoned.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use tokio::time::{Instant, timeout, timeout_at};

use angarium_core::error::Error;

/// The servers to ask. When there are none, those of `/etc/resolv.conf`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nameservers(Vec<SocketAddr>);

impl FromStr for Nameservers {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let parse = |entry: &str| {
            let with_default_port = entry.parse().map(|address| SocketAddr::new(address, 53));
            with_default_port.or_else(|_| entry.parse()).map_err(|_| {
                Error::invalid(
                    format!("nameserver {entry:?} is not an IP address"),
                    "List addresses with optional ports, as in '10.0.0.2, [fd00::2]:5353'.",
                )
            })
        };
        angarium_core::text::list(list).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

pub struct Resolver {
    nameservers: Nameservers,
    built: OnceLock<TokioResolver>,
}

impl Resolver {
    pub fn new(nameservers: Nameservers) -> Self {
        Self { nameservers, built: OnceLock::new() }
    }

    /// At least one address, IPv4 first. An error is a sentence for the attempt log.
    pub async fn look_up(&self, host: &str, deadline: Instant) -> Result<Vec<IpAddr>, String> {
        let answer = timeout_at(deadline, async { self.resolver()?.lookup_ip(host).await }).await;
        let why = match answer {
            Ok(Ok(found)) if found.iter().next().is_some() => return Ok(found.iter().collect()),
            Ok(Err(error)) if !error.is_no_records_found() => error.to_string(),
            Ok(_) => "it has no address".to_owned(),
            Err(_) => "the look-up timed out".to_owned(),
        };
        Err(angarium_core::text::storable(format!("could not resolve {host:?}: {why}").as_bytes(), 1024))
    }

    fn resolver(&self) -> Result<&TokioResolver, NetError> {
        if let Some(resolver) = self.built.get() {
            return Ok(resolver);
        }
        let mut builder = if self.nameservers.0.is_empty() {
            TokioResolver::builder_tokio()?
        } else {
            let config = ResolverConfig::from_name_servers(self.nameservers.0.iter().map(server).collect());
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
        };
        let options = builder.options_mut();
        options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        // One server at a time bounds the sockets; a short timeout leaves time for a second try.
        options.num_concurrent_reqs = 1;
        options.timeout = Duration::from_secs(2);
        options.attempts = 1;
        // A receiver that has just fixed its records should not wait out a long TTL.
        options.negative_max_ttl = Some(Duration::from_secs(5));
        options.positive_max_ttl = Some(Duration::from_secs(300));
        let resolver = builder.build()?;
        Ok(self.built.get_or_init(|| resolver))
    }
}

fn server(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    server
}

/// Looks `host` up on the calling thread. A host that does not resolve in time has no addresses.
///
/// `between` is called every few milliseconds outside the runtime, and may unwind to cancel.
pub fn look_up_blocking(
    host: &str,
    nameservers: Nameservers,
    patience: Duration,
    between: impl Fn(),
) -> std::io::Result<Vec<IpAddr>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let resolver = Resolver::new(nameservers);
    let mut lookup = pin!(resolver.look_up(host, Instant::now() + patience));
    loop {
        match runtime.block_on(async { timeout(Duration::from_millis(20), &mut lookup).await }) {
            Ok(answer) => return Ok(answer.unwrap_or_default()),
            Err(_) => between(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nameservers_take_optional_ports() {
        let Nameservers(servers) = " 127.0.0.1, [::1]:5353 ::1".parse().unwrap();
        let shown: Vec<_> = servers.iter().map(ToString::to_string).collect();
        assert_eq!(shown, ["127.0.0.1:53", "[::1]:5353", "[::1]:53"]);
        assert!("dns.example.com".parse::<Nameservers>().is_err());
    }
}
