//! The `angarium` command.

mod indent;
mod listen;
mod serve;

use clap::Parser;

/// Tools for angarium, the webhook extension for PostgreSQL.
#[derive(Parser)]
#[command(name = "angarium", version)]
enum Command {
    /// Serve inbound webhooks, the JSON API and the portal.
    Serve(serve::Options),
    /// Receive webhooks on this machine, verify them and print them.
    Listen(listen::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Serve(options) => serve::run(options).await,
        Command::Listen(options) => listen::run(options).await,
    }
}
