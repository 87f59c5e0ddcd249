//! The `angarium` command.

mod listen;

use clap::Parser;

/// Tools for angarium, the webhook extension for PostgreSQL.
#[derive(Parser)]
#[command(name = "angarium", version)]
enum Command {
    /// Receive webhooks on this machine, verify them and print them.
    Listen(listen::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Listen(options) => listen::run(options).await,
    }
}
