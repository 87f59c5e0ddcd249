//! An HTTP/2 connection, which several requests use at once.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

/// More requests than this open another connection, whatever the receiver would allow.
const MAX_STREAMS: usize = 100;

/// What the receiver may send ahead of our reading it, which bounds a response's memory.
const WINDOW_BYTES: u32 = 64 * 1024;

/// One request's share of the connection, which closes when the last share is dropped.
#[derive(Clone)]
pub struct Share {
    pub requests: http2::SendRequest<Full<Bytes>>,
    /// The requests that it takes at once; zero when it takes no more. The count of references,
    /// less the pool's, is the requests that it has.
    streams: Arc<AtomicUsize>,
}

impl Share {
    pub async fn open(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> hyper::Result<Self> {
        let (requests, mut driver) = http2::Builder::new(TokioExecutor::new())
            // Until the receiver has said how many it takes.
            .initial_max_send_streams(MAX_STREAMS)
            .initial_stream_window_size(WINDOW_BYTES)
            .max_header_list_size(2 * WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        let streams = Arc::new(AtomicUsize::new(MAX_STREAMS));
        let shared = Arc::downgrade(&streams);
        tokio::spawn(poll_fn(move |context| {
            let allowed =
                |known| (known > 0).then_some(driver.current_max_send_streams().clamp(1, MAX_STREAMS));
            shared.upgrade().map(|streams| streams.fetch_update(Relaxed, Relaxed, allowed));
            Pin::new(&mut driver).poll(context)
        }));
        Ok(Self { requests, streams })
    }

    /// Asked of the pool's share.
    pub fn has_room(&self) -> bool {
        Arc::strong_count(&self.streams) <= self.streams.load(Relaxed)
    }

    pub fn is_open(&self) -> bool {
        self.streams.load(Relaxed) > 0 && !self.requests.is_closed()
    }

    /// Lets the requests under way finish, and takes no more.
    pub fn retire(&self) {
        self.streams.store(0, Relaxed);
    }
}
