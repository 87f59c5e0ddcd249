"""pg_net as a second peer, where it is installed. It neither signs nor retries, and its tables are unlogged."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tests.harness.cluster import Cluster, scratch

from .runner import Bench, Row
from .senders import DATABASE, Sender


class PgNet(Sender):
    log_table = "net._http_response WHERE status_code = 200"
    batch_size: int

    def install(self) -> None:
        self.connection.execute("CREATE EXTENSION pg_net")
        self.connection.execute("SELECT net.wait_until_running()")

    def enqueue(self, endpoint: str, payload: str) -> str:
        return f"net.http_post('{self.origin}/' || {endpoint}, {payload}::jsonb, timeout_milliseconds => 60000)"

    @contextmanager
    def running(self) -> Iterator[None]:
        self.connection.execute(f"ALTER SYSTEM SET pg_net.batch_size = {self.batch_size}")
        self.cluster.reload()
        self.connection.execute("SELECT net.wake()")
        yield


def pg_net(bench: Bench) -> Iterator[Row]:
    if not bench.cluster.execute("SELECT FROM pg_available_extensions WHERE name = 'pg_net'"):
        print("  pg_net is not installed, so it is left out", file=sys.stderr)
        return

    def drain(batch_size: int) -> float:
        # It sends nothing until it is given a batch size.
        settings = {"pg_net.database_name": DATABASE, "pg_net.batch_size": 0, "shared_buffers": "1GB"}
        with (
            scratch() as home,
            Cluster(bench.cluster.bin, home, None, shared_preload_libraries="pg_net", **settings) as cluster,
        ):
            sender = PgNet(cluster, bench.nginx.origin("http"), 100)
            sender.batch_size = batch_size
            return bench.drain(sender)

    label = "Drain, 100 endpoints, beside pg_net, per s"
    ours = bench.median(label, lambda: bench.drain(bench.ours(100)))
    yield Row(label, ours, "pg_net", bench.best_of("pg_net, batch_size", drain, (5000, 10_000)))
