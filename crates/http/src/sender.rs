//! The I/O thread, and the handle by which a worker's main thread feeds it.
//!
//! The main thread puts jobs in an endpoint's [`SendQueue`] and starts one runner for each slot that
//! the endpoint was granted. A runner sends jobs from the queue until it finds none.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::client::{Client, ClientOptions};
use crate::pool::Pool;
use crate::request::{Target, Webhook};
use angarium_core::attempt::{Attempt, Failure};

/// Runners started between two looks at the sockets. Answers are read before more connections
/// are opened, so a fast receiver is served over few of them.
const STARTS_PER_TURN: usize = 32;

/// Timers fire this late, which must not lower a rate of thousands a second.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A webhook to send. `claim` is the caller's own record of it, which comes back with the result.
pub struct Job<T> {
    pub claim: T,
    pub target: Arc<Target>,
    pub webhook: Webhook,
}

/// An endpoint's jobs that are claimed but not yet sent. They can still be taken back.
pub struct SendQueue<T> {
    endpoint: Uuid,
    jobs: Mutex<VecDeque<Job<T>>>,
    /// Under a rate limit, when the last request began. Runners line up here.
    last_start: tokio::sync::Mutex<Option<Instant>>,
}

impl<T> SendQueue<T> {
    pub fn new(endpoint: Uuid) -> Arc<Self> {
        Arc::new(Self { endpoint, jobs: Mutex::default(), last_start: None.into() })
    }

    pub fn push(&self, job: Job<T>) {
        self.jobs.lock().push_back(job);
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.lock().is_empty()
    }

    fn pop(&self) -> Option<Job<T>> {
        self.jobs.lock().pop_front()
    }

    /// The scheduler spaces claims, but a slow commit would let them leave in a bunch.
    async fn keep_distance(&self, interval: Duration) {
        let mut last_start = self.last_start.lock().await;
        let now = Instant::now();
        let next = last_start.map_or(now, |last| last + interval);
        if next > now {
            tokio::time::sleep_until(next.into()).await;
        }
        *last_start = Some(next.max(Instant::now() - TIMER_SLACK));
    }

    /// Takes back every job, if the one that has waited longest meets `condition`.
    pub fn take_back_if(&self, condition: impl FnOnce(&T) -> bool) -> Vec<T> {
        let mut jobs = self.jobs.lock();
        if !jobs.front().is_some_and(|job| condition(&job.claim)) {
            return Vec::new();
        }
        jobs.drain(..).map(|job| job.claim).collect()
    }
}

pub enum Report<T> {
    /// With the time for which the attempt held its slot.
    Attempted(T, Attempt, Duration),
    /// A runner of this endpoint has ended, and its slot is free.
    Stopped(Uuid),
}

enum Command<T> {
    Configure(Box<ClientOptions>),
    Run(Arc<SendQueue<T>>),
}

struct Shared<T> {
    reports: Mutex<Vec<Report<T>>>,
    /// A byte on this socket wakes the main thread. Postgres lets no other thread set its latch.
    wake_writer: UnixStream,
    unstarted: AtomicUsize,
    pool: Arc<Pool>,
}

impl<T> Shared<T> {
    fn report(&self, new: impl IntoIterator<Item = Report<T>>) {
        let mut reports = self.reports.lock();
        let first = reports.is_empty();
        reports.extend(new);
        drop(reports);
        if first {
            // A write fails only on a full socket, which will wake it anyway.
            let _ = (&self.wake_writer).write(&[0]);
        }
    }
}

pub struct Sender<T> {
    commands: mpsc::UnboundedSender<Command<T>>,
    shared: Arc<Shared<T>>,
    wake_reader: UnixStream,
}

impl<T: Send + 'static> Sender<T> {
    /// Starts the I/O thread, which inherits the caller's signal mask.
    pub fn spawn(options: ClientOptions, descriptors: usize) -> io::Result<Self> {
        let (wake_writer, wake_reader) = UnixStream::pair()?;
        wake_writer.set_nonblocking(true)?;
        wake_reader.set_nonblocking(true)?;
        let pool = Arc::new(Pool::new(descriptors));
        let shared = Arc::new(Shared { reports: Mutex::default(), wake_writer, unstarted: 0.into(), pool });
        let (commands, received) = mpsc::unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = serve(received, Arc::clone(&shared), options);
        thread::Builder::new().name("angarium-io".into()).spawn(move || runtime.block_on(serve))?;
        Ok(Self { commands, shared, wake_reader })
    }

    /// Applies to runners that start from now on. Idle connections are closed.
    pub fn configure(&self, options: ClientOptions) {
        self.command(Command::Configure(Box::new(options)));
    }

    pub fn start_runner(&self, queue: &Arc<SendQueue<T>>) {
        self.shared.unstarted.fetch_add(1, Ordering::Relaxed);
        self.command(Command::Run(Arc::clone(queue)));
    }

    fn command(&self, command: Command<T>) {
        assert!(self.commands.send(command).is_ok(), "the I/O thread has stopped");
    }

    /// Runners that have yet to start or to get a connection: how far the I/O thread is behind.
    pub fn backlog(&self) -> usize {
        self.shared.unstarted.load(Ordering::Relaxed) + self.shared.pool.waiting()
    }

    /// Readable when there are reports to collect.
    pub fn wake_socket(&self) -> RawFd {
        self.wake_reader.as_raw_fd()
    }

    pub fn collect(&self) -> Vec<Report<T>> {
        // The socket is emptied first, so that a report which misses this collection wakes the thread again.
        let _ = (&self.wake_reader).read(&mut [0; 64]);
        std::mem::take(&mut self.shared.reports.lock())
    }
}

async fn serve<T: Send + 'static>(
    mut received: mpsc::UnboundedReceiver<Command<T>>,
    shared: Arc<Shared<T>>,
    options: ClientOptions,
) {
    let pool = &shared.pool;
    tokio::spawn(Arc::clone(pool).close_idle_connections());
    let mut client = Arc::new(Client::new(options, Arc::clone(pool)));
    let mut commands = Vec::new();
    while received.recv_many(&mut commands, STARTS_PER_TURN).await > 0 {
        for command in commands.drain(..) {
            match command {
                Command::Configure(options) => client = Arc::new(Client::new(*options, Arc::clone(pool))),
                Command::Run(queue) => {
                    shared.unstarted.fetch_sub(1, Ordering::Relaxed);
                    // Boxed, or the runtime would copy the large future several times.
                    tokio::spawn(Box::pin(run(queue, Arc::clone(&client), Arc::clone(&shared))));
                }
            }
        }
        tokio::task::yield_now().await;
    }
}

async fn run<T>(queue: Arc<SendQueue<T>>, client: Arc<Client>, shared: Arc<Shared<T>>) {
    let mut last = None;
    while let Some(Job { claim, target, webhook }) = queue.pop() {
        if last.is_some() {
            shared.report(last.take());
        }
        if let Some(interval) = target.interval {
            Box::pin(queue.keep_distance(interval)).await;
        }
        let started = Instant::now();
        // A panic in a library costs this one attempt, not the runner's slot or the thread.
        let attempt = AssertUnwindSafe(client.attempt(&target, &webhook)).catch_unwind().await;
        let attempt =
            attempt.unwrap_or_else(|_| Attempt::not_dialled(Failure::Transport("internal error".into())));
        last = Some(Report::Attempted(claim, attempt, started.elapsed()));
    }
    // Reported together, so that the slot can be granted again as the result is recorded.
    shared.report(last.into_iter().chain([Report::Stopped(queue.endpoint)]));
}
