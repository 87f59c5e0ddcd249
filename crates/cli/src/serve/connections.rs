//! Accepting clients, within limits that `axum::serve` does not have.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

/// For a request's head, so also for an idle connection; and for a client that stops reading.
const PATIENCE: Duration = Duration::from_secs(10);

const MAX_HEAD_BYTES: usize = 128 * 1024;

/// Requests under way get this long to finish at a shutdown.
const GRACE: Duration = Duration::from_secs(25);

pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    max_connections: u32,
    stop: impl Future<Output = ()>,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    let (room, shutdown) = (Arc::new(Semaphore::new(max_connections as usize)), GracefulShutdown::new());
    let mut stop = pin!(stop);
    loop {
        let accept =
            async { (Arc::clone(&room).acquire_owned().await, Listener::accept(&mut listener).await) };
        let (place, (socket, _)) = tokio::select! {
            accepted = accept => accepted,
            () = &mut stop => break,
        };
        // A socket that refuses this has closed, which its first read will show.
        let _ = socket.set_nodelay(true);
        let mut stream = TimeoutStream::new(socket);
        stream.set_write_timeout(Some(PATIENCE));
        let service = TowerToHyperService::new(router.clone());
        let connection = shutdown.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        tokio::spawn(async move { (connection.await, drop(place)) });
    }
    drop(listener);
    if tokio::time::timeout(GRACE, shutdown.shutdown()).await.is_err() {
        eprintln!("stopping with requests still under way");
    }
}
