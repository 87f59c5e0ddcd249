//! `angarium serve`: HTTP in front of the database. Every decision is the database's.

mod body;
mod connections;
mod conninfo;
mod database;
mod inbound;
mod portal;
mod routes;
mod tls;
mod turns;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;

use self::body::Bodies;
use self::database::{Database, Overdue};
use self::inbound::Inbound;
use self::turns::Turns;

#[derive(clap::Args)]
pub struct Options {
    /// A postgresql:// URL or key=value string. What it leaves out comes from the PG* variables.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, default_value = "", hide_default_value = true)]
    database_url: String,
    /// The address and port to listen on.
    #[arg(long, env = "ANGARIUM_LISTEN", default_value = "127.0.0.1:8780")]
    listen: SocketAddr,
    /// Where senders reach this server, such as https://hooks.example.com. Some sign that URL.
    #[arg(long, env = "ANGARIUM_PUBLIC_URL", value_parser = parse_public_url)]
    public_url: Option<String>,
    /// The bearer token for /metrics. Without one, there is no such page.
    #[arg(long, env = "ANGARIUM_METRICS_TOKEN", hide_env_values = true)]
    metrics_token: Option<String>,
    /// Database connections for inbound webhooks that go alone. Batches have a quarter as many, the API half.
    #[arg(long, env = "ANGARIUM_POOL_SIZE", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    pool_size: u16,
    /// Clients at once. More wait to be accepted.
    #[arg(long, env = "ANGARIUM_MAX_CONNECTIONS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// The largest inbound body that is read. angarium.max_inbound_bytes applies as well.
    #[arg(long, env = "ANGARIUM_MAX_BODY_BYTES", default_value_t = 25 << 20)]
    max_body_bytes: u32,
}

/// Inbound requests and the API each have their own connections and memory, so that neither can starve the other.
struct Server {
    inbound: Inbound,
    inbound_bodies: Bodies,
    api: Database,
    api_bodies: Bodies,
    api_answers: Bodies,
    turns: Turns,
    public_url: Option<String>,
    metrics_token: Option<String>,
}

fn parse_public_url(given: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(given.trim()).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().or(url.fragment()).is_none())
        .map(|url| url.as_str().trim_end_matches('/').to_owned())
        .ok_or("give an http or https URL with no query")
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    body::return_memory_promptly();
    let (config, tls) = conninfo::parse(&options.database_url)?;
    let pool = |divisor, overdue| {
        Database::new(config.clone(), tls.clone(), options.pool_size.div_ceil(divisor).into(), overdue)
    };
    let server = Arc::new(Server {
        inbound: Inbound::start(pool(1, Overdue::Await)?, pool(4, Overdue::Await)?, options.max_body_bytes),
        inbound_bodies: Bodies::new(options.max_body_bytes as usize),
        api: pool(2, Overdue::Cancel)?,
        api_bodies: Bodies::new(1 << 20),
        api_answers: Bodies::new(16 << 20),
        turns: Turns::new(options.pool_size.div_ceil(4).into()),
        public_url: options.public_url,
        metrics_token: options
            .metrics_token
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty()),
    });
    let listener = TcpListener::bind(options.listen)
        .await
        .with_context(|| format!("could not listen on {}", options.listen))?;
    let stop = connections::stop_signal()?;
    println!("listening on http://{}", listener.local_addr()?);
    // Says at once if the database cannot be used. It may yet come up, so that is no reason to stop.
    tokio::spawn(routes::health(axum::extract::State(Arc::clone(&server))));
    connections::serve(listener, routes::router(server), options.max_connections, stop).await;
    Ok(())
}
