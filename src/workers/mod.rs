//! Starting, waking and stopping the background workers.
//!
//! One launcher per server starts a worker for a database when it has work. A worker exits when
//! it has been idle for a while, or sooner if another database is waiting for its process slot.

mod assignment;
pub mod hold;
pub mod launcher;
mod main;
mod process;
pub mod registry;
mod slot;
pub mod wake;
