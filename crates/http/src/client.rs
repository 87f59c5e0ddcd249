//! One attempt, from the look-up to the last byte of the response.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use crate::connection::{self, Connection, ExchangeError};
use crate::pool::{HostPool, Pool};
use crate::proxy::{self, Proxy};
use crate::quota::Socket;
use crate::request::{Site, Target, TokenRequest, Webhook};
use crate::resolver::{Nameservers, Resolver};
use crate::tls::Trust;
use crate::tokens::{Token, Tokens};
use angarium_core::attempt::{Attempt, Failure, Response};
use angarium_core::destination::Destination;
use angarium_core::reservation::Reservation;
use angarium_core::{oauth, text};

/// A closed connection shows within a round trip. One that breaks later had taken the request.
const STALE_WITHIN: Duration = Duration::from_secs(1);

const MAX_ERROR_BYTES: usize = 1024;
const MAX_TOKEN_RESPONSE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct ClientOptions {
    pub nameservers: Nameservers,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Proxy>,
    pub proxy_auth_file: Option<PathBuf>,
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
    trust: OnceLock<Trust>,
    tokens: Tokens,
}

struct Post<'a, H> {
    site: &'a Site,
    /// Called as the request leaves, so that its timestamp is fresh.
    headers: H,
    body: &'a Bytes,
    max_response_bytes: usize,
    max_response_memory: usize,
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
        let (generation, tokens) = (pool.renew(), Tokens::default());
        Self { options, generation, pool, resolver, trust: OnceLock::new(), tokens }
    }

    pub async fn attempt(&self, target: &Target, webhook: &Webhook) -> Attempt {
        let _busy = self.pool.make_room();
        match &target.oauth {
            None => self.deliver(target, webhook, None).await,
            Some(oauth) => Box::pin(self.deliver_with_token(target, webhook, oauth))
                .await
                .unwrap_or_else(Attempt::not_dialled),
        }
    }

    /// A kept token may have been revoked, so a 401 to one gets a second try with a new one.
    async fn deliver_with_token(
        &self,
        target: &Target,
        webhook: &Webhook,
        oauth: &TokenRequest,
    ) -> Result<Attempt, Failure> {
        let began = Instant::now();
        let token = self.token(oauth, None).await?;
        let attempt = self.deliver(target, webhook, Some(&token.header)).await;
        if token.fetched_at >= began || attempt.response().is_none_or(|response| response.status != 401) {
            return Ok(attempt);
        }
        let token = self.token(oauth, Some(&token)).await?;
        Ok(self.deliver(target, webhook, Some(&token.header)).await)
    }

    async fn token(&self, oauth: &TokenRequest, rejected: Option<&Token>) -> Result<Token, Failure> {
        let fetch = async {
            let post = Post {
                site: &oauth.site,
                headers: || oauth.headers.clone(),
                body: &oauth.form,
                max_response_bytes: MAX_TOKEN_RESPONSE_BYTES,
                max_response_memory: usize::MAX,
            };
            oauth::read_token(&self.send(post).await.result?).map_err(Failure::Transport)
        };
        let token = self.tokens.get(oauth.fingerprint, rejected, fetch).await;
        token.map_err(|failure| failure.while_doing("could not get an OAuth2 token"))
    }

    fn deliver<'a>(
        &'a self,
        target: &'a Target,
        webhook: &'a Webhook,
        token: Option<&'a HeaderValue>,
    ) -> impl Future<Output = Attempt> {
        let headers = move || {
            let mut headers = target.signed_headers(webhook, Timestamp::now());
            if let Some(token) = token {
                headers.insert(AUTHORIZATION, token.clone());
            }
            headers
        };
        self.send(Post {
            site: &target.site,
            headers,
            body: &webhook.body,
            max_response_bytes: self.options.max_response_body_bytes,
            max_response_memory: self.options.max_response_memory,
        })
    }

    async fn send(&self, post: Post<'_, impl Fn() -> HeaderMap>) -> Attempt {
        let (site, started) = (post.site, Instant::now());
        let addresses = match self.checked_addresses(site, started + site.open_timeout).await {
            Ok(addresses) => addresses,
            Err(failure) => return Attempt::not_dialled(failure),
        };
        let look_up_time = started.elapsed();
        let host = self.pool.to(&site.pool_key, self.generation);
        let pooled = host.reuse(&addresses).await;
        // Waiting for a connection is no part of the attempt.
        let started = Instant::now() - look_up_time;
        let route = Route { host, addresses, open_by: started + site.open_timeout };
        let result = self.exchange(post, route, pooled).await;
        Attempt { ended_at: Timestamp::now(), duration: Some(started.elapsed()), result }
    }

    /// The only addresses that this attempt may use, whether it dials or reuses a connection.
    async fn checked_addresses(&self, site: &Site, by: Instant) -> Result<Vec<IpAddr>, Failure> {
        let addresses = self.addresses(&site.destination, by).await.map_err(Failure::Unresolvable)?;
        let host = &site.destination.origin.host;
        site.policy.check(host, &addresses).map_err(|why| Failure::Blocked(why.to_string()))?;
        Ok(addresses)
    }

    async fn addresses(&self, destination: &Destination, by: Instant) -> Result<Vec<IpAddr>, String> {
        match destination.literal {
            Some(address) => Ok(vec![address]),
            // Boxed like `dial`, so that a runner does not carry these large futures inline.
            None => Box::pin(self.resolver.look_up(&destination.origin.host, by)).await,
        }
    }

    async fn exchange(
        &self,
        post: Post<'_, impl Fn() -> HeaderMap>,
        Route { host, addresses, mut open_by }: Route<'_>,
        mut pooled: Option<Connection>,
    ) -> Result<Response, Failure> {
        let site = post.site;
        loop {
            let reused = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => host.dial(Box::pin(self.dial(site, &addresses, open_by))).await?,
            };
            let began = Instant::now();
            let request = connection.request(&site.destination, (post.headers)(), post.body.clone());
            let reservation = Reservation::new(&self.pool.response_bytes, post.max_response_memory);
            let result = connection
                .exchange(request, began + site.http_timeout, post.max_response_bytes, reservation)
                .await;
            // A failure may be the connection's own, and an early answer can leave the body stuck in it.
            if result.is_err() || !post.body.is_unique() {
                connection.http2_handle().inspect(|handle| handle.retire());
            }
            host.put(connection, began);
            match result {
                Ok(response) => return Ok(response),
                // The receiver closed the connection while it was idle, which is no failure.
                Err(ExchangeError::Http(error))
                    if reused && !error.is_parse() && began.elapsed() < STALE_WITHIN =>
                {
                    open_by = Instant::now() + site.open_timeout;
                }
                Err(ExchangeError::Http(error)) => return Err(transport("request failed", &error)),
                // It counts as a timeout, which it would have become, so that the breaker opens.
                Err(ExchangeError::Flood) => {
                    return Err(Failure::Timeout(
                        "gave up: the receiver kept sending, with no final status".into(),
                    ));
                }
                Err(ExchangeError::Timeout) => return Err(timed_out("response", site.http_timeout)),
            }
        }
    }

    async fn dial(&self, site: &Site, addresses: &[IpAddr], by: Instant) -> Result<Connection, Failure> {
        let origin = &site.destination.origin;
        let open = async {
            let connect = |address| self.connect(SocketAddr::new(address, origin.port), by);
            let (peer, socket) = connection::connect_any(addresses, by, connect).await?;
            let trust = || self.trust.get_or_init(|| Trust::load(self.options.ca_file.as_deref()));
            let tls = origin.tls.then(|| trust().connector(site.identity.as_ref())).transpose()?;
            Connection::open(peer, socket, &origin.host, tls).await
        };
        let opened = timeout_at(by, open).await.map_err(|_| timed_out("connection", site.open_timeout))?;
        opened.map_err(|error| transport("could not connect", &error))
    }

    async fn connect(&self, peer: SocketAddr, by: Instant) -> io::Result<Socket> {
        let Some(proxy) = &self.options.proxy else { return Socket::connect(peer).await };
        let reach = async {
            let addresses = self.addresses(&proxy.0, by).await.map_err(io::Error::other)?;
            let connect = |address| Socket::connect(SocketAddr::new(address, proxy.0.origin.port));
            connection::connect_any(&addresses, by, connect).await
        };
        // Endpoints' owners read this error, and the proxy's name is not theirs to know.
        let unreachable =
            |error: io::Error| io::Error::other(format!("the proxy is away ({})", error.kind()));
        proxy::tunnel(reach.await.map_err(unreachable)?.1, peer, self.options.proxy_auth_file.as_deref())
            .await
    }
}

fn timed_out(what: &str, limit: Duration) -> Failure {
    Failure::Timeout(format!("timed out: no {what} within {limit:?}"))
}

/// An error can quote the receiver, such as the names in its certificate, so it is cleaned too.
fn transport(what: &str, error: &(dyn Error + 'static)) -> Failure {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let message = causes.fold(what.to_owned(), |message, cause| format!("{message}: {cause}"));
    Failure::Transport(text::storable(message.as_bytes(), MAX_ERROR_BYTES))
}
