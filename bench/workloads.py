"""One measurement each. Every workload that delivers checks that all of it arrived and was logged."""

import json
import random
import re
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.waiting import wait_for

from .nginx import Nginx
from .senders import DATABASE, Angarium, Sender

CLIENTS = 8


def payload(size: int = 1000) -> str:
    """An SQL literal of JSON, with fields like an invoice's lines that do not compress away."""
    words = random.Random(1)
    fields = {f"field_{n:05}": words.randbytes(16).hex() for n in range(max(1, size // 51))}
    return f"'{json.dumps(fields)}'"


def private_megabytes(pid: int) -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def finish(sender: Sender, nginx: Nginx, before: int, count: int, is_alone: bool = True) -> None:
    wait_for(lambda: nginx.received() - before >= count, timeout=600, interval=0.02)
    wait_for(lambda: sender.logged() >= count, timeout=60, interval=0.001)
    if sender.logged() != count or is_alone and nginx.received() - before != count:
        raise RuntimeError(f"queued {count}, received {nginx.received() - before}, logged {sender.logged()}")


def steady_rate(sender: Angarium, count: int) -> float:
    """Deliveries per second over the middle of a backlog, without the ramp at either end."""
    sender.fill(count, payload())
    with sender.running():
        wait_for(lambda: sender.value("SELECT NOT EXISTS (SELECT FROM angarium_internal.queue)"), 600, interval=2)
    if sender.logged() != count:
        raise RuntimeError(f"queued {count}, logged {sender.logged()}")
    ends = "percentile_disc('{0.1, 0.9}'::float8[]) WITHIN GROUP (ORDER BY created_at)"
    first, last = sender.value(f"SELECT {ends} FROM angarium.delivery_attempts")
    return float(0.8 * count / (last - first).total_seconds())


def drain(sender: Sender, nginx: Nginx, count: int, size: int = 1000, is_alone: bool = True) -> float:
    """Deliveries per second, from the first request to the last row of the log."""
    sender.forget_log()
    sender.fill(count, payload(size))
    sender.connection.execute("VACUUM ANALYZE")
    sender.connection.execute("CHECKPOINT")
    before = nginx.received()

    def first_request() -> float:
        wait_for(lambda: nginx.received() > before, interval=0.002)
        return time.perf_counter()

    with ThreadPoolExecutor() as pool:
        started = pool.submit(first_request)
        with sender.running():
            started.result()
            finish(sender, nginx, before, count, is_alone)
            return count / (time.perf_counter() - started.result())


def pgbench(sender: Sender, statement: str, count: int, more: str = "") -> float:
    """Transactions per second, for `count` of them over all clients."""
    script = sender.cluster.home / "script.sql"
    script.write_text(statement)
    script.chmod(0o644)
    sender.connection.execute("CHECKPOINT")
    options = f"-n -M prepared -c {CLIENTS} -j 2 -t {count // CLIENTS} -f {script} {more} {DATABASE}"
    return float(re.findall(r"tps = ([\d.]+)", sender.cluster.run("pgbench", *options.split()))[0])


def enqueue_rate(sender: Sender, count: int) -> float:
    return pgbench(sender, f"SELECT {sender.enqueue('0', payload())}", count)


def insert_rate(sender: Sender, count: int) -> float:
    sender.connection.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload jsonb)")
    return pgbench(sender, f"INSERT INTO plain (payload) VALUES ({payload()})", count)


def enqueue_and_deliver(sender: Sender, nginx: Nginx, count: int) -> float:
    count -= count % CLIENTS
    with sender.running():
        before, started = nginx.received(), time.perf_counter()
        enqueue_rate(sender, count)
        finish(sender, nginx, before, count)
        return count / (time.perf_counter() - started)


def trigger_time(sender: Sender, body: str, count: int) -> float:
    """Microseconds to insert one row into a table whose trigger runs `body`."""
    sender.connection.execute(f"""
        CREATE TABLE accounts AS SELECT n AS id FROM generate_series(1, 10000) n;
        CREATE INDEX ON accounts (id);
        CREATE TABLE invoices (id int, account int, data jsonb);
        CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM {body}; RETURN NULL; END $$;
        CREATE TRIGGER fire AFTER INSERT ON invoices FOR EACH ROW EXECUTE FUNCTION fire();
        ANALYZE""")
    started = time.perf_counter()
    sender.connection.execute(f"INSERT INTO invoices SELECT n, -n, {payload()} FROM generate_series(1, {count}) n")
    return (time.perf_counter() - started) / count * 1e6


class Stopwatch:
    """A receiver that notes when each request begins to arrive."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.arrivals: list[float] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=self.listener.accept()[:1], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            while stream.readline():
                self.arrivals.append(time.perf_counter())
                head = b"".join(iter(stream.readline, b"\r\n")).lower()
                stream.read(int(re.findall(rb"content-length: (\d+)", head)[0]))
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")


def latency(sender: Sender, stopwatch: Stopwatch, count: int) -> tuple[float, float]:
    """p50 and p99 in milliseconds, from the enqueueing statement to the receiver, at 20 a second."""
    warm_up, statement, sent = 20, f"SELECT {sender.enqueue('0', payload())}", []
    stopwatch.arrivals.clear()
    with sender.running():
        for _ in range(warm_up + count):
            time.sleep(0.05)
            sent.append(time.perf_counter())
            sender.connection.execute(statement)
        wait_for(lambda: sender.logged() == len(sent))
    spans = [(end - start) * 1000 for start, end in zip(sent, stopwatch.arrivals, strict=True)]
    percentiles = statistics.quantiles(spans[warm_up:], n=100, method="inclusive")
    return percentiles[49], percentiles[98]
