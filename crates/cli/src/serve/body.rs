//! Reading request bodies, within limits on each one's size and time and on the memory of all.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

const TIME_LIMIT: Duration = Duration::from_secs(30);

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// This many of the largest bodies fit in memory at once.
const LARGEST_AT_ONCE: usize = 8;

/// A body this small is not counted, so that large ones cannot keep it out.
const UNCOUNTED_BYTES: usize = 64 * 1024;

pub struct Bodies {
    max_bytes: usize,
    memory: Semaphore,
}

pub struct Read<'a> {
    pub bytes: Vec<u8>,
    _memory: Vec<SemaphorePermit<'a>>,
}

impl Bodies {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, memory: Semaphore::new(max_bytes * LARGEST_AT_ONCE) }
    }

    pub async fn read(&self, body: Body) -> Result<Read<'_>, StatusCode> {
        tokio::time::timeout(TIME_LIMIT, self.collect(body)).await.unwrap_or(Err(StatusCode::REQUEST_TIMEOUT))
    }

    async fn collect(&self, mut body: Body) -> Result<Read<'_>, StatusCode> {
        let (mut bytes, mut memory) = (Vec::new(), Vec::new());
        while bytes.len() as u64 + body.size_hint().lower() <= self.max_bytes as u64 {
            let frame = tokio::time::timeout(LONGEST_PAUSE, body.frame()).await;
            let Some(frame) = frame.map_err(|_| StatusCode::REQUEST_TIMEOUT)? else {
                return Ok(Read { bytes, _memory: memory });
            };
            bytes.extend_from_slice(
                &frame.map_err(|_| StatusCode::BAD_REQUEST)?.into_data().unwrap_or_default(),
            );
            while bytes.len() > (memory.len() + 1) * UNCOUNTED_BYTES {
                let more = self.memory.try_acquire_many(UNCOUNTED_BYTES as u32);
                memory.push(more.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?);
            }
        }
        Err(StatusCode::PAYLOAD_TOO_LARGE)
    }
}
