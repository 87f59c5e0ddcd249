//! An HTTP/2 connection, which several requests use at once.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use crate::quota::Quota;

/// More requests than this open another connection, whatever the receiver would allow.
const MAX_STREAMS: usize = 100;

/// What the receiver may send ahead of our reading it, which bounds a response's memory.
const WINDOW_BYTES: u32 = 64 * 1024;

/// One request's handle on a shared connection, which closes when the last handle is dropped.
#[derive(Clone)]
pub struct Http2Handle {
    pub requests: http2::SendRequest<Full<Bytes>>,
    /// Its count of references, less the pool's, is the requests under way.
    state: Arc<State>,
}

struct State {
    /// The requests that it takes at once; zero when it takes no more.
    streams: AtomicUsize,
    quota: Quota,
    /// They are aborted on drop. Left to itself, hyper keeps the socket for as long as the receiver stalls.
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Clone)]
struct Spawner(Weak<State>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Spawner {
    fn execute(&self, task: F) {
        let Some(state) = self.0.upgrade() else { return };
        let mut tasks = state.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(task);
    }
}

impl Http2Handle {
    pub async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        quota: Quota,
    ) -> hyper::Result<Self> {
        let state = Arc::new(State { streams: MAX_STREAMS.into(), quota, tasks: Mutex::default() });
        let spawner = Spawner(Arc::downgrade(&state));
        let (requests, mut driver) = http2::Builder::new(spawner.clone())
            // Until the receiver has said how many it takes.
            .initial_max_send_streams(MAX_STREAMS)
            .initial_stream_window_size(WINDOW_BYTES)
            .max_header_list_size(2 * WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        spawner.clone().execute(poll_fn(move |context| {
            let allowed =
                |known| (known > 0).then_some(driver.current_max_send_streams().clamp(1, MAX_STREAMS));
            spawner.0.upgrade().map(|state| state.streams.fetch_update(Relaxed, Relaxed, allowed));
            Pin::new(&mut driver).poll(context).map(drop)
        }));
        Ok(Self { requests, state })
    }

    pub fn quota(&self) -> Quota {
        self.state.quota.clone()
    }

    /// The requests under way, and one for the pool.
    pub fn users(&self) -> usize {
        Arc::strong_count(&self.state)
    }

    /// Call it on the handle that the pool keeps.
    pub fn has_room(&self) -> bool {
        self.users() <= self.state.streams.load(Relaxed)
    }

    pub fn is_open(&self) -> bool {
        self.state.streams.load(Relaxed) > 0 && !self.requests.is_closed()
    }

    /// Lets the requests under way finish, and takes no more.
    pub fn retire(&self) {
        self.state.streams.store(0, Relaxed);
    }
}
