//! The operator's egress proxy. It is asked for a tunnel to an address that was checked here,
//! never to a name, so it cannot resolve its way around the check.

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::Request;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::destination::Destination;
use crate::refusal::Refusal;

#[derive(Clone)]
pub struct Proxy(pub(super) Destination);

impl FromStr for Proxy {
    type Err = Refusal;

    fn from_str(url: &str) -> Result<Self, Refusal> {
        let is_plain = |proxy: &Destination| !proxy.origin.tls && proxy.path_and_query == "/";
        Destination::parse(url).ok().filter(is_plain).map(Self).ok_or_else(|| {
            Refusal::invalid(
                "proxy is not an http URL without a path",
                "Give one such as 'http://user:password@proxy.internal:3128'.",
            )
        })
    }
}

impl Proxy {
    /// Turns a socket to the proxy into one to `target`.
    pub(super) async fn tunnel(&self, socket: TcpStream, target: SocketAddr) -> io::Result<TcpStream> {
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(credentials) = &self.0.basic_auth {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let (mut requests, driver) =
            http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        let accepted = async {
            match requests.send_request(request).await.map_err(io::Error::other)?.status() {
                status if status.is_success() => Ok(()),
                status => Err(io::Error::other(format!("the proxy answered {status}"))),
            }
        };
        let released = async { driver.without_shutdown().await.map_err(io::Error::other) };
        let ((), parts) = tokio::try_join!(biased; accepted, released)?;
        Ok(parts.io.into_inner())
    }
}
