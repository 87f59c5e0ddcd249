//! The operator's egress proxy. It is asked for a tunnel to an address that was checked here,
//! never to a name, so it cannot resolve its way around the check.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::Request;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;

use crate::quota::Socket;
use angarium_core::destination::Destination;
use angarium_core::error::Error;
use angarium_core::{headers, text};

#[derive(Clone)]
pub struct Proxy(pub(crate) Destination);

impl FromStr for Proxy {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        let is_plain = |proxy: &Destination| {
            !proxy.origin.tls && proxy.path_and_query == "/" && proxy.basic_auth.is_none()
        };
        Destination::parse(url).ok().filter(is_plain).map(Self).ok_or_else(|| {
            Error::invalid(
                "proxy is not an http URL without a user or a path",
                "Give one such as 'http://proxy.internal:3128', and any password in angarium.proxy_auth_file.",
            )
        })
    }
}

/// Turns a socket to the proxy into one to `target`.
pub(crate) async fn tunnel(
    socket: Socket,
    target: SocketAddr,
    auth_file: Option<&Path>,
) -> io::Result<Socket> {
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(file) = auth_file {
        let unreadable =
            |error| io::Error::other(format!("could not read angarium.proxy_auth_file: {error}"));
        let credentials = std::fs::read_to_string(file).map_err(unreadable)?;
        request = request.header(PROXY_AUTHORIZATION, headers::basic_auth(text::trim(&credentials)));
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut requests, driver) = http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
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
