//! One connection to an address that was already checked.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper::header::{HOST, RETRY_AFTER};
use hyper::{HeaderMap, Method, Request};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use crate::http2::Http2Handle;
use crate::quota::{self, Quota, Socket};
use angarium_core::attempt::Response;
use angarium_core::destination::Destination;
use angarium_core::reservation::Reservation;
use angarium_core::text;

/// Bounds what a receiver can make a connection hold, and so the size of a response's head.
const MAX_BUFFER_BYTES: usize = 128 * 1024;
const MAX_RESPONSE_HEADERS: usize = 512;

/// Such as `100 Continue` and `103 Early Hints`. Each takes far longer to parse than to send.
const MAX_INTERIM_RESPONSES: usize = 16;

/// hyper's half of a connection. It is polled by the request that uses it, not by a task of its
/// own, so dropping a connection closes its socket at once and descriptors can be counted.
struct Driver(Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>);

impl Driver {
    fn poll(&mut self, context: &mut Context<'_>) {
        // An error here also reaches the request that it concerns.
        if self.0.as_mut().is_some_and(|driver| driver.as_mut().poll(context).is_ready()) {
            self.0 = None;
        }
    }

    async fn run<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.poll(context);
            work.as_mut().poll(context)
        })
        .await
    }
}

pub struct Connection {
    pub peer: IpAddr,
    protocol: Protocol,
    quota: Quota,
    /// Holds nothing for HTTP/2, which runs in a task of its own.
    driver: Driver,
}

enum Protocol {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(Http2Handle),
}

pub enum ExchangeError {
    Http(hyper::Error),
    Timeout,
    /// The receiver kept sending, and never came to a status.
    Flood,
}

impl Connection {
    pub async fn open(
        peer: IpAddr,
        socket: Socket,
        host: &str,
        tls: Option<TlsConnector>,
    ) -> io::Result<Self> {
        let quota = socket.quota.clone();
        let Some(tls) = tls else { return Self::http1(peer, socket, quota).await };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let stream = tls.connect(name, socket).await?;
        match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => {
                Ok(Self::http2(peer, Http2Handle::open(stream, quota).await.map_err(io::Error::other)?))
            }
            _ => Self::http1(peer, stream, quota).await,
        }
    }

    pub fn http2(peer: IpAddr, handle: Http2Handle) -> Self {
        Self { peer, quota: handle.quota(), protocol: Protocol::Http2(handle), driver: Driver(None) }
    }

    async fn http1(
        peer: IpAddr,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        quota: Quota,
    ) -> io::Result<Self> {
        // The status line decides an outcome, so a sloppy header must not turn a 200 into a retry.
        let (requests, driver) = http1::Builder::new()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_RESPONSE_HEADERS)
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        Ok(Self { peer, quota, protocol: Protocol::Http1(requests), driver: Driver(Some(Box::pin(driver))) })
    }

    pub fn is_reusable(&self) -> bool {
        match &self.protocol {
            Protocol::Http1(requests) => self.driver.0.is_some() && requests.is_ready(),
            Protocol::Http2(handle) => handle.is_open(),
        }
    }

    /// Some, if other requests can use the connection at the same time.
    pub fn http2_handle(&self) -> Option<&Http2Handle> {
        let Protocol::Http2(handle) = &self.protocol else { return None };
        Some(handle)
    }

    pub fn request(&self, to: &Destination, mut headers: HeaderMap, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = match self.protocol {
            Protocol::Http1(_) => to.path_and_query.clone(),
            // The host travels in the URI, and some servers refuse it twice.
            Protocol::Http2(_) => {
                headers.remove(HOST);
                to.url.parse().expect("a stored URL is a valid URI")
            }
        };
        *request.headers_mut() = headers;
        let (quota, seen) = (self.quota.clone(), AtomicUsize::new(0));
        hyper::ext::on_informational(&mut request, move |_| {
            if seen.fetch_add(1, Relaxed) >= MAX_INTERIM_RESPONSES {
                quota.revoke();
            }
        });
        request
    }

    /// Once the status has arrived there is a response, however the body ends.
    pub async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
        deadline: Instant,
        max_body_bytes: usize,
        mut reservation: Reservation,
    ) -> Result<Response, ExchangeError> {
        // Framing may take as much again as a body, and HTTP/2 acknowledges what it is sent.
        let sent = hyper::body::Body::size_hint(request.body()).lower() as usize;
        let bytes = quota::HEAD_BYTES + 2 * max_body_bytes + sent / 16;
        self.quota.grant(bytes, self.http2_handle().map_or(1, Http2Handle::users));
        let (mut head, mut body, mut complete) = (None, Vec::new(), false);
        let talk = async {
            let response = match &mut self.protocol {
                Protocol::Http1(requests) => requests.send_request(request).await,
                Protocol::Http2(handle) => handle.requests.send_request(request).await,
            };
            let (parts, mut incoming) = response?.into_parts();
            head = Some(parts);
            while let Some(frame) = incoming.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                let kept = reservation.take(data.len().min(max_body_bytes - body.len()));
                body.extend_from_slice(&data[..kept]);
                let is_full = kept < data.len() || body.len() == max_body_bytes;
                if is_full && !hyper::body::Body::is_end_stream(&incoming) {
                    return Ok(());
                }
            }
            complete = true;
            Ok(())
        };
        let ended = timeout_at(deadline, self.driver.run(talk)).await;
        if complete {
            // One more turn lets hyper say whether it can take another request.
            self.driver.run(poll_fn(|_| Poll::Ready(()))).await;
        } else {
            self.driver.0 = None;
        }
        match (head, ended) {
            (Some(head), _) => Ok(Response {
                status: head.status.as_u16(),
                retry_after: head.headers.get(RETRY_AFTER).map(|value| text::storable(value.as_bytes(), 64)),
                body: text::storable(&body, max_body_bytes),
                reservation,
            }),
            (None, _) if self.quota.is_spent() => Err(ExchangeError::Flood),
            (None, Ok(Err(error))) => Err(ExchangeError::Http(error)),
            (None, _) => Err(ExchangeError::Timeout),
        }
    }
}

/// Tries the addresses in turn. Each gets half the time that is left, and the last gets all of it.
pub async fn connect_any<F: Future<Output = io::Result<Socket>>>(
    addresses: &[IpAddr],
    deadline: Instant,
    connect: impl Fn(IpAddr) -> F,
) -> io::Result<(IpAddr, Socket)> {
    let (&last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let mut first_error = None;
    for &address in others {
        let patience = deadline.saturating_duration_since(Instant::now()) / 2;
        match tokio::time::timeout(patience, connect(address)).await {
            Ok(Ok(socket)) => return Ok((address, socket)),
            Ok(Err(error)) => first_error.get_or_insert(error),
            Err(elapsed) => first_error.get_or_insert(elapsed.into()),
        };
    }
    let socket = connect(last).await;
    Ok((last, socket.map_err(|error| first_error.unwrap_or(error))?))
}
