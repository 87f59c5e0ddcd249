//! The life of a background process: signals, waiting, threads and descriptors.

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use angarium_engine::time::Time;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use pgrx::{check_for_interrupts, pg_sys};

use super::guc;

// pgrx's bindings of these are wrapped for calls from Rust, which a signal handler must not be.
unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
}

/// The descriptors that Postgres may keep for its own files in a worker.
const POSTGRES_DESCRIPTORS: c_int = 128;

/// Beyond the budgets: standard streams, the latch, the runtime, the key file and the like.
const SPARE_DESCRIPTORS: usize = 64;

pub fn is_preloading() -> bool {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn is_binary_upgrade() -> bool {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::IsBinaryUpgrade }
}

pub fn in_recovery() -> bool {
    // SAFETY: callable in any process that is attached to shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}

pub fn id() -> i32 {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::MyProcPid }
}

/// Whether the next check for interrupts would end the statement or the process.
pub fn is_canceled() -> bool {
    // SAFETY: plain reads on the main thread, volatile since signal handlers set the flags.
    unsafe {
        let is_pending = (&raw const pg_sys::QueryCancelPending).read_volatile() != 0
            || (&raw const pg_sys::ProcDiePending).read_volatile() != 0;
        is_pending && pg_sys::InterruptHoldoffCount == 0 && pg_sys::QueryCancelHoldoffCount == 0
    }
}

/// Installs Postgres's own handlers, which also end a wait for a lock or for a standby.
pub fn handle_signals() {
    #[cfg(not(feature = "pg18"))]
    use pg_sys::pqsignal;
    #[cfg(feature = "pg18")]
    use pg_sys::pqsignal_be as pqsignal;
    // SAFETY: both are async-signal-safe handlers, installed before signals are unblocked.
    unsafe {
        pqsignal(pg_sys::SIGTERM as c_int, Some(die));
        pqsignal(pg_sys::SIGHUP as c_int, Some(SignalHandlerForConfigReload));
        pg_sys::BackgroundWorkerUnblockSignals();
    }
}

/// Connects as the superuser, to a database or to the shared catalogs alone, and overrides
/// what `ALTER DATABASE ... SET` could otherwise impose on a worker.
pub fn connect(database: Option<pg_sys::Oid>) {
    let server_is_read_only = is_read_only();
    pgrx::bgworkers::BackgroundWorker::connect_worker_to_spi_by_oid(database, None);
    // The server's own setting is obeyed.
    if is_read_only() && !server_is_read_only {
        guc::pin(c"default_transaction_read_only", c"off");
    }
    let pinned: &[(&CStr, &CStr)] = &[
        (c"role", c"none"),
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"default_transaction_isolation", c"read committed"),
        (c"exit_on_error", c"off"),
        (c"quote_all_identifiers", c"off"),
        (c"synchronous_commit", c"on"),
        // Below deadlock_timeout, so that in a deadlock the worker gives way and not the user.
        (c"lock_timeout", c"500ms"),
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        (c"transaction_timeout", c"0"),
    ];
    pinned.iter().for_each(|(name, value)| guc::pin(name, value));
}

/// Whether new transactions are read-only, as some hosts make them when the disk fills.
pub fn is_read_only() -> bool {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::DefaultXactReadOnly }
}

/// Sleeps until the latch is set, `socket` is readable or the time is up, then handles interrupts.
pub fn wait(socket: Option<RawFd>, timeout: Duration) {
    let mut events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    if socket.is_some() {
        events |= pg_sys::WL_SOCKET_READABLE;
    }
    let millis = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as _;
    // SAFETY: MyLatch is this process's own.
    unsafe {
        let socket = socket.unwrap_or(pg_sys::PGINVALID_SOCKET);
        pg_sys::WaitLatchOrSocket(
            pg_sys::MyLatch,
            events as c_int,
            socket,
            millis,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
        if !pg_sys::MyBgworkerEntry.is_null() {
            // A waiting worker has no query to cancel.
            pg_sys::QueryCancelPending = 0;
        }
    }
    check_for_interrupts!();
    exit_if_asked();
}

static EXIT_FLAG: OnceLock<&AtomicBool> = OnceLock::new();

/// Once `flag` is set, this process ends quietly at its next wait or transaction.
pub fn exit_on(flag: &'static AtomicBool) {
    EXIT_FLAG.get_or_init(|| flag);
}

pub(super) fn exit_if_asked() {
    if EXIT_FLAG.get().is_some_and(|flag| flag.load(Ordering::SeqCst)) {
        exit();
    }
}

// Only some versions' bindings say that proc_exit does not return.
#[allow(unreachable_code)]
pub fn exit() -> ! {
    // SAFETY: the ordinary way out, which runs Postgres's exit callbacks.
    unsafe { pg_sys::proc_exit(0) };
    unreachable!()
}

/// Reads the configuration files again if a reload was asked for, and says whether it did.
pub fn reload_settings() -> bool {
    // SAFETY: the flag is written by a signal handler, hence the volatile accesses.
    unsafe {
        let pending = &raw mut pg_sys::ConfigReloadPending;
        let reload = pending.read_volatile() != 0;
        if reload {
            pending.write_volatile(0);
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
        reload
    }
}

pub fn settings_read_at() -> Time {
    // SAFETY: a plain read on the main thread.
    Time(unsafe { pg_sys::PgReloadTime })
}

/// A random secret that `initdb` put in the control file. Every standby has it, and no dump or WAL does.
pub fn cluster_secret() -> [u8; 32] {
    // SAFETY: the nonce has MOCK_AUTH_NONCE_LEN bytes, and never changes.
    unsafe { pg_sys::GetMockAuthenticationNonce().cast::<[u8; 32]>().read() }
}

/// Sets this process's row in `pg_stat_activity`.
pub fn report_activity(busy: bool, text: &str) {
    let state = if busy { pg_sys::BackendState::STATE_RUNNING } else { pg_sys::BackendState::STATE_IDLE };
    let text = CString::new(text).unwrap_or_default();
    // SAFETY: the text is copied.
    unsafe { pg_sys::pgstat_report_activity(state, text.as_ptr()) }
}

/// Publishes table statistics, which autovacuum goes by. Unless forced, at most once a second.
pub fn flush_statistics(force: bool) {
    // SAFETY: workers call this outside any transaction.
    unsafe { pg_sys::pgstat_report_stat(force) };
}

/// Runs `spawn` with every signal blocked, so that Postgres's handlers never run on a new thread.
pub fn with_signals_blocked<R>(spawn: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    let previous = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let spawned = spawn();
    previous.thread_set_mask()?;
    spawned
}

/// Runs `work` with SIGINT held back, and drops a cancellation that came meanwhile.
pub(super) fn ignoring_cancellation(work: impl FnOnce()) {
    struct Unblock(SigSet);
    impl Drop for Unblock {
        fn drop(&mut self) {
            self.0.thread_unblock().expect("SIGINT is a valid signal");
            // SAFETY: a plain write on the main thread, after the handler has run.
            unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) };
        }
    }
    let signal = Unblock(Signal::SIGINT.into());
    signal.0.thread_block().expect("SIGINT is a valid signal");
    // SAFETY: a plain write on the main thread.
    unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) };
    work();
}

/// Raises this process's descriptor limit as far as it may, and returns the number for sockets.
pub fn reserve_descriptors() -> io::Result<usize> {
    let limit = rlimit::increase_nofile_limit(1 << 20)? as usize;
    // SAFETY: Postgres closes cached files as needed to stay under this number.
    let for_postgres = unsafe {
        pg_sys::max_safe_fds = POSTGRES_DESCRIPTORS.min(pg_sys::max_safe_fds);
        pg_sys::max_safe_fds
    };
    Ok(limit.saturating_sub(for_postgres as usize + SPARE_DESCRIPTORS))
}
