//! A bound on the bytes that are read from a peer.
//!
//! It sits on the socket, below TLS and HTTP, so it holds whatever the peer sends: handshake
//! records, interim responses, chunk extensions, trailers or HTTP/2's own frames.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Room for a response's head at its largest, or for a proxy's answer and a TLS handshake.
pub const HEAD_BYTES: usize = 160 * 1024;

/// The bytes that a connection may still read.
#[derive(Clone)]
pub struct Quota(Arc<AtomicUsize>);

impl Quota {
    /// Adds what one request may read. What earlier ones have left is not saved up beyond `requests` of them.
    pub fn grant(&self, bytes: usize, requests: usize) {
        let left = self.0.load(Relaxed);
        let kept = if requests > 1 { left.min(bytes.saturating_mul(requests)) } else { 0 };
        self.0.store(kept + bytes, Relaxed);
    }

    pub fn revoke(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

pub struct Socket {
    stream: TcpStream,
    pub quota: Quota,
}

impl Socket {
    pub async fn connect(address: std::net::SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, quota: Quota(Arc::new(HEAD_BYTES.into())) })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.quota.is_spent() {
            return Poll::Ready(Err(io::Error::other("the peer sent too much")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let left = self.quota.0.load(Relaxed).saturating_sub(buffer.filled().len() - before);
        self.quota.0.store(left, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
