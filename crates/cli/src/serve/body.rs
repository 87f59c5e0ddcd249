//! Bodies of requests and responses, within limits on each one's size and time and on the memory of all.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const TIME_LIMIT: Duration = Duration::from_secs(30);

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// This many of the largest bodies fit in memory at once. The driver's copies take as much again.
const LARGEST_AT_ONCE: usize = 4;

/// A further quarter of the largest is kept for bodies up to this size, so that a few stalled uploads cannot keep them out.
const ORDINARY_BYTES: usize = 1 << 20;

/// A body this small is not counted, so that large ones cannot keep it out.
pub const UNCOUNTED_BYTES: usize = 64 * 1024;

pub struct Bodies {
    max_bytes: usize,
    memory: Arc<Semaphore>,
}

/// Bytes that count against the memory of all bodies until they are dropped.
#[derive(Default)]
pub struct Counted {
    bytes: Vec<u8>,
    memory: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Once glibc has freed a large block, it takes the next ones from a heap that it seldom gives back.
/// A fixed threshold keeps each in a mapping of its own.
#[allow(unsafe_code)]
pub fn return_memory_promptly() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a number, before other threads allocate.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 * 1024);
    }
}

impl Bodies {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, memory: Semaphore::new(max_bytes * LARGEST_AT_ONCE + max_bytes / 4).into() }
    }

    pub async fn read(&self, body: Body) -> Result<Counted, StatusCode> {
        tokio::time::timeout(TIME_LIMIT, self.collect(body)).await.unwrap_or(Err(StatusCode::REQUEST_TIMEOUT))
    }

    /// A response, which counts until a client has read it, however slowly.
    pub fn hold(&self, bytes: Vec<u8>) -> Result<Body, StatusCode> {
        let mut body = Counted { bytes, memory: None };
        self.count(&mut body)?;
        Ok(Bytes::from_owner(body).into())
    }

    async fn collect(&self, mut incoming: Body) -> Result<Counted, StatusCode> {
        let mut body = Counted::default();
        while body.bytes.len() as u64 + incoming.size_hint().lower() <= self.max_bytes as u64 {
            let frame = tokio::time::timeout(LONGEST_PAUSE, incoming.frame()).await;
            let Some(frame) = frame.map_err(|_| StatusCode::REQUEST_TIMEOUT)? else { return Ok(body) };
            body.bytes.extend_from_slice(
                &frame.map_err(|_| StatusCode::BAD_REQUEST)?.into_data().unwrap_or_default(),
            );
            self.count(&mut body)?;
        }
        Err(StatusCode::PAYLOAD_TOO_LARGE)
    }

    fn count(&self, body: &mut Counted) -> Result<(), StatusCode> {
        if body.bytes.len() <= UNCOUNTED_BYTES {
            return Ok(());
        }
        // One that is larger than all the memory takes all of it.
        let wanted = body.bytes.len().min(self.max_bytes * LARGEST_AT_ONCE);
        let more = wanted - body.memory.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if wanted > ORDINARY_BYTES && self.memory.available_permits() < more + self.max_bytes / 4 {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        let more = Arc::clone(&self.memory).try_acquire_many_owned(more as u32);
        let more = more.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        match &mut body.memory {
            Some(held) => held.merge(more),
            none => *none = Some(more),
        }
        Ok(())
    }
}
