"""The measurements that have a target."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from tests.harness.waiting import wait_for

from . import inbound, workloads
from .runner import Bench, Median, Row
from .senders import DATABASE, Angarium, BaselineJob

JOB = "baseline job"


def drain(bench: Bench) -> Iterator[Row]:
    # The job has no notion of an endpoint, so one figure of it serves each scheme.
    baseline = cache(lambda scheme: bench.best_baseline(bench.drain, scheme))
    memory = []

    def ours(scheme: str, endpoints: int) -> float:
        rate = bench.drain(bench.ours(endpoints, scheme))
        memory.append(workloads.private_megabytes(wait_for(lambda: bench.cluster.worker_pid(DATABASE))))
        return rate

    for scheme, endpoints, target in [("http", 1, 3), ("http", 100, 3), ("http", 10_000, 3), ("https", 100, 2.5)]:
        label = f"Drain, {endpoints:,} endpoint{'s' * (endpoints > 1)}, {scheme}, per s"
        yield Row(label, bench.median(label, partial(ours, scheme, endpoints)), JOB, baseline(scheme), at_least=target)
    yield Row("The worker's private memory after those, most MB", max(memory), "the limit", 32, at_most=1)


def live(bench: Bench) -> Iterator[Row]:
    label = "Dispatch and deliver at once, per s"
    measure = partial(workloads.enqueue_and_deliver, nginx=bench.nginx, count=bench.count // 5)
    yield Row(label, bench.median(label, lambda: measure(bench.ours())), JOB, bench.best_baseline(measure), at_least=3)


def beside_plain_inserts(bench: Bench, label: str, measure: Callable[[], float], at_least: float) -> Row:
    peer = "plain INSERT"
    ours, theirs = bench.in_turns({label: measure, peer: lambda: workloads.insert_rate(bench.ours(), bench.count // 2)})
    return Row(label, ours, peer, theirs, at_least=at_least)


def dispatch(bench: Bench) -> Iterator[Row]:
    label, count = "Dispatch to one endpoint, per s", bench.count // 2
    yield beside_plain_inserts(bench, label, lambda: workloads.enqueue_rate(bench.ours(), count), 0.8)

    def trigger(body: str) -> float:
        return workloads.trigger_time(bench.ours(1000), body, count)

    label = "Trigger with no subscriber, µs per row"
    ours, look_up = bench.in_turns(
        {
            label: partial(trigger, "angarium.dispatch('invoice.paid', NEW.data, NEW.account)"),
            "one look-up": partial(trigger, "FROM accounts WHERE id = NEW.account"),
        }
    )
    yield Row(label, ours, "one look-up", look_up, at_most=1.5)


def latency(bench: Bench) -> Iterator[Row]:
    stopwatch = workloads.Stopwatch()

    def beside_a_backlog() -> Angarium:
        sender = Angarium(bench.cluster, stopwatch.origin)
        add_hanging_backlog(bench, sender, bench.count)
        return sender

    senders: list[Callable[[], Angarium | BaselineJob]] = [
        partial(Angarium, bench.cluster, stopwatch.origin),
        partial(BaselineJob, bench.cluster, stopwatch.origin),
        beside_a_backlog,
    ]
    rounds = [[workloads.latency(make(), stopwatch, 300) for make in senders] for _ in range(bench.runs)]
    ours, theirs, crowded = (
        [Median.of(name, each) for name, each in zip(["p50", "p99"], zip(*runs, strict=True), strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    for index, name in enumerate(["p50", "p99"]):
        yield Row(f"Enqueue to receiver at 20/s, {name} ms", ours[index], JOB, theirs[index], at_most=0.5)
    yield Row("The same p99 beside a hanging endpoint's backlog", crowded[1], "alone", ours[1], at_most=3)


def add_hanging_backlog(bench: Bench, sender: Angarium, count: int) -> None:
    url = f"{bench.nginx.origin('http')}/hangs"
    sender.value(f"SELECT angarium.create_endpoint('{url}', owner => 'hangs', allow_private_network => true)")
    sender.value(f"SELECT count(angarium.dispatch('hangs', '1'::json, 'hangs')) FROM generate_series(1, {count})")


def slow(bench: Bench) -> Iterator[Row]:
    label = "Receivers that take 200 ms, 500 endpoints, per s"
    rate = bench.median(label, lambda: workloads.steady_rate(bench.ours(500, path="/slow"), bench.count * 3 // 2))
    yield Row(label, rate, "max_concurrency / 0.2 s", 2560 / 0.2, at_least=0.9)

    def beside(backlog: int) -> float:
        sender = bench.ours(99)
        add_hanging_backlog(bench, sender, backlog)
        return workloads.drain(sender, bench.nginx, bench.count, is_alone=False)

    crowded = {
        f"Drain beside a hanging endpoint with {backlog:,} queued": partial(beside, backlog)
        for backlog in (bench.count // 100, bench.count * 10)
    }
    alone, *rates = bench.in_turns({"99 endpoints alone": partial(beside, 0), **crowded})
    for label, rate in zip(crowded, rates, strict=True):
        yield Row(label, rate, "alone", alone, at_least=0.9)


HISTORY = """
    WITH made AS MATERIALIZED (
        SELECT angarium_internal.new_id() AS id, e.id AS endpoint, e.owner
        FROM angarium.endpoints e, generate_series(1, 50)
    ), ended AS (
        INSERT INTO angarium_internal.finished
        SELECT id, endpoint, id, now(), now(), now(), 1, false, owner, 'old', 'succeeded' FROM made
    )
    INSERT INTO angarium_internal.attempts
    SELECT id, id, endpoint, now(), 0.01, 1, 200, false, owner, 'old', 'delivered', 'ok' FROM made"""


def large(bench: Bench) -> Iterator[Row]:
    """Ten times the usual size. The history is written straight into the tables."""

    def measure(name: str, sender: Angarium) -> tuple[float, float]:
        sender.endpoints = 100
        rate = bench.median(f"drain, {name}", lambda: bench.drain(sender))
        return rate, bench.median(f"API pages, {name}", lambda: inbound.page_time(sender))

    small = measure("small", bench.ours(100))
    sender = bench.ours(bench.count)
    sender.connection.execute(HISTORY)
    later = f"angarium.dispatch('later', '1'::json, n % {bench.count}, deliver_at => now() + interval '1 day')"
    sender.value(f"SELECT count({later}) FROM generate_series(1, {bench.count * 10}) n")
    rate, pages = measure("large", sender)
    yield Row("Drain at ten times the size, per s", rate, "usual size", small[0], at_least=0.8)
    yield Row("API pages at ten times the size, ms", pages, "usual size", small[1], at_most=2)


def snapshot(bench: Bench) -> Iterator[Row]:
    usual = bench.median("drain", lambda: bench.drain(bench.ours(100)))
    sender, rate = bench.ours(100), 1000
    with bench.cluster.connect(DATABASE) as holder, sender.running():
        holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        statement = f"SELECT {sender.enqueue('(random() * 99)::int', workloads.payload())}"
        workloads.pgbench(sender, statement, rate * bench.snapshot_seconds, f"-R {rate}")
        wait_for(lambda: sender.logged() == rate * bench.snapshot_seconds, timeout=600, interval=1)
        bench.cluster.configure(enabled="off")
        held = bench.median("drain under the snapshot", lambda: bench.drain(sender))
    yield Row(f"Drain after {bench.snapshot_seconds} s of load under one snapshot", held, "usual", usual, at_least=0.7)


def serve(bench: Bench) -> Iterator[Row]:
    label = "Inbound through serve, 32 connections, per s"
    yield beside_plain_inserts(bench, label, lambda: inbound.receive_rate(bench.ours()), 0.45)


def idle(bench: Bench) -> Iterator[Row]:
    sender, seconds = bench.ours(), 20
    sender.connection.execute("ALTER SYSTEM SET autovacuum = off")
    with sender.running():
        sender.fill(1, "'1'")
        wait_for(sender.logged)
        pid = wait_for(lambda: bench.cluster.worker_pid(DATABASE))
        next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        cpu, transactions, wal = workloads.cpu_seconds(pid), sender.value(next_id), sender.wal_bytes()
        time.sleep(seconds)
        yield Row("Idle, % of a core", (workloads.cpu_seconds(pid) - cpu) / seconds * 100, "the limit", 0.1, at_most=1)
        yield Row("Idle, transaction ids in 20 s", sender.value(next_id) - transactions)
        yield Row("Idle, bytes of WAL in 20 s, the server's own included", sender.wal_bytes() - wal)
        sender.connection.execute("ALTER SYSTEM RESET autovacuum")


GROUPS = {each.__name__: each for each in [drain, live, dispatch, latency, slow, serve, idle, large, snapshot]}
