//! The C functions that SQL calls. Each reads its arguments, and hands over to the engine.

mod callers;
mod dispatch;
mod endpoints;
mod keys;
mod monitoring;
mod requests;
mod signatures;
mod sources;
