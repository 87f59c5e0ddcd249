//! Keys from `angarium.key_command` or the variable `ANGARIUM_KEY`, for servers that share no file.

use std::cell::RefCell;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use angarium_core::error::Error;
use angarium_core::keyring::Keyring;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::host::Host;
use crate::settings::Settings;

const VARIABLE: &str = "ANGARIUM_KEY";

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: usize = 64 * 1024;

/// A command that has failed is not run again for this long.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);

struct Answer {
    keys: Result<Keyring, Error>,
    /// A reload makes new ones.
    settings: Arc<Settings>,
    given_at: Instant,
}

thread_local! {
    /// Each process runs the command when it first needs a key, and again after a reload.
    static LAST: RefCell<Option<Answer>> = const { RefCell::new(None) };
}

fn variable() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|keys| !keys.trim().is_empty())
}

pub fn are_configured(settings: &Settings) -> bool {
    settings.key_command.is_some() || variable().is_some()
}

/// None if neither is configured.
pub fn read(host: &impl Host) -> Result<Option<Keyring>, Error> {
    let settings = host.settings();
    let Some(command) = &settings.key_command else {
        return variable().map(|keys| Keyring::from_list(VARIABLE, &keys)).transpose();
    };
    let is_current = |last: &Answer| {
        Arc::ptr_eq(&last.settings, &settings)
            && (last.keys.is_ok() || last.given_at.elapsed() < FAILURE_LIFETIME)
    };
    let answer = LAST.take().filter(is_current).unwrap_or_else(|| {
        let failed = |error| {
            let hint = "See the server's log for what it wrote. Deliveries wait until it works.";
            Error::not_ready(format!("angarium.key_command failed: {error}"), hint)
        };
        let keys = run(host, command)
            .map_err(failed)
            .and_then(|keys| Keyring::from_list("the output of angarium.key_command", &keys));
        Answer { keys, settings: Arc::clone(&settings), given_at: Instant::now() }
    });
    let keys = answer.keys.clone();
    LAST.set(Some(answer));
    keys.map(Some)
}

/// The command is killed when this is dropped, which it also is when a cancellation unwinds.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn run(host: &impl Host, command: &str) -> io::Result<String> {
    let spawned =
        Command::new("sh").args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let mut child = Running(spawned?);
    let began = Instant::now();
    let status = loop {
        match child.0.try_wait()? {
            Some(status) => break status,
            None if began.elapsed() > TIME_LIMIT => {
                return Err(io::Error::other(format!("it took more than {TIME_LIMIT:?}")));
            }
            None => std::thread::sleep(Duration::from_millis(2)),
        }
        host.stop_if_canceled();
    };
    if !status.success() {
        return Err(io::Error::other(format!("it ended with {status}")));
    }
    // A process that it left behind may keep the pipe open, so it is read once, and only if that cannot wait.
    let mut output = child.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let mut bytes = vec![0; MAX_OUTPUT_BYTES];
    let length = output.read(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}
