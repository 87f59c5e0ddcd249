//! One attempt, from the look-up to the last byte of the response.

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http_body_util::Full;
use hyper::{Method, Request};
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use super::Allowance;
use super::connection::{Connection, ExchangeError};
use super::pool::{HostPool, Pool};
use super::resolver::{Nameservers, Resolver};
use super::tls;
use crate::attempt::{Attempt, Failure, Response};
use crate::request::{Target, Webhook};
use crate::text;

/// A closed connection shows within a round trip. One that breaks later had taken the request.
const STALE_WITHIN: Duration = Duration::from_secs(1);

const MAX_ERROR_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct ClientOptions {
    pub nameservers: Nameservers,
    pub ca_file: Option<PathBuf>,
    pub max_response_body_bytes: usize,
    /// For the bodies of all responses that are not recorded yet.
    pub max_response_memory: usize,
}

pub struct Client {
    options: ClientOptions,
    pool: Arc<Pool>,
    generation: usize,
    resolver: Resolver,
    /// Built on first use, since reading the system's roots takes milliseconds.
    tls: OnceLock<TlsConnector>,
}

struct Route<'a> {
    host: HostPool<'a>,
    addresses: Vec<IpAddr>,
    open_by: Instant,
}

impl Client {
    /// Connections that earlier clients opened are not reused: they may rest on other roots.
    pub fn new(options: ClientOptions, pool: Arc<Pool>) -> Self {
        let resolver = Resolver::new(options.nameservers.clone());
        Self { options, generation: pool.renew(), pool, resolver, tls: OnceLock::new() }
    }

    pub async fn attempt(&self, target: &Target, webhook: &Webhook) -> Attempt {
        let _busy = self.pool.make_room();
        let started = Instant::now();
        let addresses = match self.checked_addresses(target, started + target.open_timeout).await {
            Ok(addresses) => addresses,
            Err(failure) => return Attempt::not_dialled(failure),
        };
        let look_up_time = started.elapsed();
        let host = self.pool.to(&target.destination.origin, self.generation);
        let pooled = host.reuse(&addresses).await;
        // Waiting for a connection is no part of the attempt.
        let started = Instant::now() - look_up_time;
        let route = Route { host, addresses, open_by: started + target.open_timeout };
        let result = self.post(target, webhook, route, pooled).await;
        Attempt { ended_at: Timestamp::now(), duration: Some(started.elapsed()), result }
    }

    /// The only addresses that this attempt may use, whether it dials or reuses a connection.
    async fn checked_addresses(&self, target: &Target, by: Instant) -> Result<Vec<IpAddr>, Failure> {
        let host = &target.destination.origin.host;
        let addresses = match target.destination.literal {
            Some(address) => vec![address],
            // Boxed like `dial`, so that a runner does not carry these large futures inline.
            None => Box::pin(self.resolver.look_up(host, by)).await.map_err(Failure::Unresolvable)?,
        };
        target.policy.check(host, &addresses).map_err(|why| Failure::Blocked(why.to_string()))?;
        Ok(addresses)
    }

    async fn post(
        &self,
        target: &Target,
        webhook: &Webhook,
        Route { host, addresses, mut open_by }: Route<'_>,
        mut pooled: Option<Connection>,
    ) -> Result<Response, Failure> {
        loop {
            let reused = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => host.dial(Box::pin(self.dial(target, &addresses, open_by))).await?,
            };
            let began = Instant::now();
            let max_body = self.options.max_response_body_bytes;
            let allowance = Allowance::new(&self.pool.response_bytes, self.options.max_response_memory);
            match connection
                .exchange(request(target, webhook), began + target.http_timeout, max_body, allowance)
                .await
            {
                Ok(response) => {
                    host.put(connection, began);
                    return Ok(response);
                }
                // The receiver closed the connection while it was idle, which is no failure.
                Err(ExchangeError::Http(error))
                    if reused && !error.is_parse() && began.elapsed() < STALE_WITHIN =>
                {
                    open_by = Instant::now() + target.open_timeout;
                }
                Err(ExchangeError::Http(error)) => return Err(transport("request failed", &error)),
                Err(ExchangeError::Timeout) => {
                    let limit = target.http_timeout;
                    return Err(Failure::Transport(format!("timed out: no response within {limit:?}")));
                }
            }
        }
    }

    async fn dial(&self, target: &Target, addresses: &[IpAddr], by: Instant) -> Result<Connection, Failure> {
        let origin = &target.destination.origin;
        let tls =
            origin.tls.then(|| self.tls.get_or_init(|| tls::connector(self.options.ca_file.as_deref())));
        match timeout_at(by, Connection::open(origin, addresses, tls, by)).await {
            Ok(opened) => opened.map_err(|error| transport("could not connect", &error)),
            Err(_) => {
                let limit = target.open_timeout;
                Err(Failure::Transport(format!("timed out: no connection within {limit:?}")))
            }
        }
    }
}

fn request(target: &Target, webhook: &Webhook) -> Request<Full<bytes::Bytes>> {
    let mut request = Request::new(Full::new(webhook.body.clone()));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = target.destination.path_and_query.clone();
    *request.headers_mut() = target.signed_headers(webhook, Timestamp::now());
    request
}

/// An error can quote the receiver, such as the names in its certificate, so it is cleaned too.
fn transport(what: &str, error: &(dyn Error + 'static)) -> Failure {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let message = causes.fold(what.to_owned(), |message, cause| format!("{message}: {cause}"));
    Failure::Transport(text::storable(message.as_bytes(), MAX_ERROR_BYTES))
}
