//! The loop of a worker that does one piece of work at a time.

use std::time::Duration;

use super::Shift;
use crate::pg::datum::Time;
use crate::pg::process;

/// What a step found to do.
pub enum Progress {
    Busy,
    /// Nothing before this time, unless it is woken.
    IdleUntil(Time),
}

impl Progress {
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::IdleUntil(one), Self::IdleUntil(other)) => Self::IdleUntil(one.min(other)),
            _ => Self::Busy,
        }
    }
}

/// `step` does one piece of work, and is told of a reload.
pub fn serve(mut shift: Shift, idle_text: &str, mut step: impl FnMut(&mut Shift, bool) -> Progress) {
    loop {
        let next_work = match step(&mut shift, process::reload_settings()) {
            Progress::Busy if shift.is_over() => return shift.end(Time::now()),
            Progress::Busy => {
                process::flush_statistics(false);
                continue;
            }
            Progress::IdleUntil(next_work) => next_work,
        };
        process::report_activity(false, idle_text);
        if shift.may_rest(next_work) {
            return shift.end(next_work);
        }
        if !shift.is_woken() {
            process::wait(None, next_work.since(Time::now()).min(Duration::from_secs(2)));
            process::flush_statistics(!shift.is_woken());
        }
    }
}
