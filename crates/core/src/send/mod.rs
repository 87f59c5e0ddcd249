//! The I/O thread, and the handle by which a worker's main thread feeds it.
//!
//! The main thread puts jobs in an endpoint's [`Outbox`] and starts one runner for each slot that
//! the endpoint was granted. A runner sends jobs from the outbox until it finds none.

mod allowance;
mod client;
mod connection;
mod http2;
mod pool;
mod proxy;
mod quota;
mod resolver;
mod tls;
mod tokens;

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

pub use self::allowance::Allowance;
use self::client::Client;
pub use self::client::ClientOptions;
pub use self::pool::DESCRIPTORS_PER_REQUEST;
use self::pool::Pool;
pub use self::proxy::Proxy;
pub use self::resolver::{Nameservers, look_up_blocking};
pub use self::tls::{Identity, read_ca_file};
use crate::attempt::{Attempt, Failure};
use crate::request::{Target, Webhook};

/// Runners started between two looks at the sockets. Answers are read before more connections
/// are opened, so a fast receiver is served over few of them.
const STARTS_PER_TURN: usize = 32;

/// Timers fire this late, which must not lower a rate of thousands a second.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A webhook to send. The ticket is the caller's, and comes back with the result.
pub struct Job<T> {
    pub ticket: T,
    pub target: Arc<Target>,
    pub webhook: Webhook,
}

/// An endpoint's jobs that are claimed but not yet sent. They can still be taken back.
pub struct Outbox<T> {
    endpoint: Uuid,
    jobs: Mutex<VecDeque<Job<T>>>,
    /// Under a rate limit, when the last request began. Runners line up here.
    last_start: tokio::sync::Mutex<Option<Instant>>,
}

impl<T> Outbox<T> {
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
    pub fn recall_if(&self, condition: impl FnOnce(&T) -> bool) -> Vec<T> {
        let mut jobs = self.jobs.lock();
        if !jobs.front().is_some_and(|job| condition(&job.ticket)) {
            return Vec::new();
        }
        jobs.drain(..).map(|job| job.ticket).collect()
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
    Run(Arc<Outbox<T>>),
}

struct Shared<T> {
    reports: Mutex<Vec<Report<T>>>,
    /// A byte on this socket says that there are reports: only the main thread may set a latch.
    bell: UnixStream,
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
            // A write fails only on a full socket, which is ringing already.
            let _ = (&self.bell).write(&[0]);
        }
    }
}

pub struct Sender<T> {
    commands: mpsc::UnboundedSender<Command<T>>,
    shared: Arc<Shared<T>>,
    ear: UnixStream,
}

impl<T: Send + 'static> Sender<T> {
    /// Starts the I/O thread, which inherits the caller's signal mask.
    pub fn spawn(options: ClientOptions, descriptors: usize) -> io::Result<Self> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let pool = Arc::new(Pool::new(descriptors));
        let shared = Arc::new(Shared { reports: Mutex::default(), bell, unstarted: 0.into(), pool });
        let (commands, inbox) = mpsc::unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = serve(inbox, Arc::clone(&shared), options);
        thread::Builder::new().name("angarium-io".into()).spawn(move || runtime.block_on(serve))?;
        Ok(Self { commands, shared, ear })
    }

    /// Applies to runners that start from now on. Idle connections are closed.
    pub fn configure(&self, options: ClientOptions) {
        self.command(Command::Configure(Box::new(options)));
    }

    pub fn start_runner(&self, outbox: &Arc<Outbox<T>>) {
        self.shared.unstarted.fetch_add(1, Ordering::Relaxed);
        self.command(Command::Run(Arc::clone(outbox)));
    }

    fn command(&self, command: Command<T>) {
        assert!(self.commands.send(command).is_ok(), "the I/O thread has stopped");
    }

    /// Runners that have yet to start or to get a connection: how far the I/O thread is behind.
    pub fn backlog(&self) -> usize {
        self.shared.unstarted.load(Ordering::Relaxed) + self.shared.pool.waiting()
    }

    /// Readable when there are reports to collect.
    pub fn doorbell(&self) -> RawFd {
        self.ear.as_raw_fd()
    }

    pub fn collect(&self) -> Vec<Report<T>> {
        // Silenced first, so that a report which misses this collection rings again.
        let _ = (&self.ear).read(&mut [0; 64]);
        std::mem::take(&mut self.shared.reports.lock())
    }
}

async fn serve<T: Send + 'static>(
    mut inbox: mpsc::UnboundedReceiver<Command<T>>,
    shared: Arc<Shared<T>>,
    options: ClientOptions,
) {
    let pool = &shared.pool;
    tokio::spawn(Arc::clone(pool).close_idle_connections());
    let mut client = Arc::new(Client::new(options, Arc::clone(pool)));
    let mut commands = Vec::new();
    while inbox.recv_many(&mut commands, STARTS_PER_TURN).await > 0 {
        for command in commands.drain(..) {
            match command {
                Command::Configure(options) => client = Arc::new(Client::new(*options, Arc::clone(pool))),
                Command::Run(outbox) => {
                    shared.unstarted.fetch_sub(1, Ordering::Relaxed);
                    // Boxed, or the runtime would copy the large future several times.
                    tokio::spawn(Box::pin(run(outbox, Arc::clone(&client), Arc::clone(&shared))));
                }
            }
        }
        tokio::task::yield_now().await;
    }
}

async fn run<T>(outbox: Arc<Outbox<T>>, client: Arc<Client>, shared: Arc<Shared<T>>) {
    let mut last = None;
    while let Some(Job { ticket, target, webhook }) = outbox.pop() {
        if last.is_some() {
            shared.report(last.take());
        }
        if let Some(interval) = target.interval {
            Box::pin(outbox.keep_distance(interval)).await;
        }
        let started = Instant::now();
        // A panic in a library costs this one attempt, not the runner's slot or the thread.
        let attempt = AssertUnwindSafe(client.attempt(&target, &webhook)).catch_unwind().await;
        let attempt =
            attempt.unwrap_or_else(|_| Attempt::not_dialled(Failure::Transport("internal error".into())));
        last = Some(Report::Attempted(ticket, attempt, started.elapsed()));
    }
    // Reported together, so that the slot can be granted again as the result is recorded.
    shared.report(last.into_iter().chain([Report::Stopped(outbox.endpoint)]));
}
