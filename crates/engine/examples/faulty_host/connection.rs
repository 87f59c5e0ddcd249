//! The engine's traits on one connection. What delivering never asks for is refused.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use angarium_core::error::{Error, Result};
use angarium_core::keyring::Keyring;
use angarium_core::metrics::{Metrics, inbound};
use angarium_engine::database::{
    Arg, CommitMode, Function, JsonPaths, Limit, Parsed, Query, Stopped, Transaction,
};
use angarium_engine::host::{Host, Log, Wake};
use angarium_engine::settings::Settings;
use angarium_engine::worker::{Activity, ProcessSlot, Setback, Worker};
use postgres::types::ToSql;
use postgres::{Client, NoTls};
use uuid::Uuid;

use crate::faults::Faults;
use crate::values::{Parameter, ResultRow};

/// No wait is longer, so that a test meets many faults in a second.
const LONGEST_WAIT: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub struct Connection(Rc<Shared>);

struct Shared {
    client: RefCell<Client>,
    faults: RefCell<Faults>,
    settings: Arc<Settings>,
    metrics: Metrics,
}

impl Connection {
    pub fn open(url: &str, settings: Settings, faults: Faults) -> Result<Self, postgres::Error> {
        Ok(Self(Rc::new(Shared {
            client: Client::connect(url, NoTls)?.into(),
            faults: faults.into(),
            settings: settings.into(),
            metrics: Metrics::default(),
        })))
    }

    pub fn is_queue_empty(&self) -> Result<bool, postgres::Error> {
        Ok(self.0.client.borrow_mut().query("SELECT FROM angarium_internal.queue LIMIT 1", &[])?.is_empty())
    }

    fn command(&self, sql: &str) {
        self.0.client.borrow_mut().batch_execute(sql).expect("the server is up");
    }
}

fn unsupported<T>() -> T {
    panic!("the delivery loop has asked for more than statements")
}

impl Transaction for Connection {
    type Host = Self;
    type Row<'r> = ResultRow;

    fn host(&self) -> &Self {
        self
    }

    fn run(
        &self,
        query: &Query,
        args: &[Arg<'_>],
        mut visit: impl FnMut(&ResultRow) -> Result<()>,
    ) -> Result<()> {
        self.0.faults.borrow_mut().maybe_fail(query.sql())?;
        let parameters: Vec<_> = args.iter().map(Parameter::of).collect();
        let typed: Vec<_> =
            parameters.iter().map(|each| (each as &(dyn ToSql + Sync), each.of_type.clone())).collect();
        let rows = self.0.client.borrow_mut().query_typed(query.sql(), &typed);
        let rows = rows.unwrap_or_else(|why| panic!("{why:?} in {}", query.sql()));
        rows.into_iter().try_for_each(|row| visit(&ResultRow(row)))
    }

    fn set_commit_mode(&self, mode: CommitMode) -> Result<()> {
        self.command(match mode {
            CommitMode::Asynchronous => "SET LOCAL synchronous_commit = off",
            CommitMode::Durable => "SET LOCAL synchronous_commit = on",
        });
        Ok(())
    }

    /// The whole transaction has one snapshot.
    fn at_first_snapshot(&self) -> Self {
        self.clone()
    }

    fn savepoint<R>(&self, _: Option<Duration>, _: impl FnOnce() -> Result<R>) -> Result<R, Stopped> {
        unsupported()
    }

    fn run_function(&self, _: &Function, _: &str, _: &str) -> Result<Option<String>, Stopped> {
        unsupported()
    }

    fn check_constraints_now(&self) -> Result<()> {
        unsupported()
    }
}

impl JsonPaths for Connection {
    fn parse_document(&self, _: &str) -> Result<Parsed> {
        unsupported()
    }

    fn parse_path(&self, _: &str) -> Result<Parsed> {
        unsupported()
    }

    fn print_path(&self, _: &Parsed) -> Option<String> {
        unsupported()
    }

    fn first_text(&self, _: &Parsed, _: &Parsed) -> Result<Option<String>> {
        unsupported()
    }

    fn is_first_true(&self, _: &Parsed, _: &Parsed, _: Limit) -> Result<Option<bool>, Stopped> {
        unsupported()
    }
}

impl Host for Connection {
    fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.0.settings)
    }

    fn keys(&self) -> Result<Keyring> {
        Keyring::read(&self.0.settings.key_file)
    }

    fn keys_for_storing(&self) -> Result<Keyring> {
        self.keys()
    }

    fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    fn count_inbound(&self, _: Uuid, _: inbound::Event<'_>) {
        unsupported()
    }

    fn log(&self, entry: Log) {
        match entry {
            Log::Info(message) | Log::Warning(Error { message, .. }) => eprintln!("{message}"),
        }
    }

    /// There are no other workers.
    fn wake_at_commit(&self, _: Wake) {}

    fn is_canceled() -> bool {
        false
    }

    fn stop_if_canceled(&self) {}
}

pub struct FaultyWorker(pub Connection);

pub struct OwnProcess;

impl ProcessSlot for OwnProcess {}

impl Worker for FaultyWorker {
    type Transaction = Connection;
    type Slot = OwnProcess;

    fn host(&self) -> &Connection {
        &self.0
    }

    fn try_transaction<R>(&mut self, work: impl FnOnce(&Connection) -> Result<R>) -> Result<R, Setback> {
        let (connection, faults) = (&self.0, &self.0.0.faults);
        connection.command("BEGIN ISOLATION LEVEL REPEATABLE READ");
        match work(connection).and_then(|result| faults.borrow_mut().maybe_fail("COMMIT").map(|()| result)) {
            Ok(result) => {
                connection.command("COMMIT");
                faults.borrow_mut().maybe_crash("the answer to COMMIT");
                Ok(result)
            }
            Err(error) => {
                assert_eq!(error.message, "an injected error");
                connection.command("ROLLBACK");
                Err(Setback::Failed)
            }
        }
    }

    fn wait(&mut self, _: Option<RawFd>, timeout: Duration) {
        thread::sleep(timeout.min(LONGEST_WAIT));
    }

    fn pause(&mut self, span: Duration) {
        self.wait(None, span);
    }

    fn is_woken(&self) -> bool {
        false
    }

    fn reload_settings(&mut self) -> bool {
        false
    }

    fn show(&mut self, _: Activity<'_>) {}

    fn slot(&self) -> OwnProcess {
        OwnProcess
    }
}
