"""The other paths, on inputs small and large. Each is measured once."""

import statistics
import time
from collections.abc import Iterator

from . import inbound, targets, workloads
from .runner import Bench, Row
from .senders import Angarium


def seconds(sender: Angarium, statement: str) -> float:
    started = time.perf_counter()
    sender.connection.execute(statement)
    return time.perf_counter() - started


def shapes(bench: Bench) -> Iterator[Row]:
    for size, share in [(100, 1), (10_000, 4), (100_000, 40), (5_000_000, 2000)]:
        yield Row(
            f"Drain, {size:,} byte payloads, per s",
            workloads.drain(bench.ours(), bench.nginx, bench.count // share, size),
        )
    signing = """, signing => '{"scheme": "ed25519"}'"""
    yield Row("Drain, ed25519, per s", bench.drain(bench.ours(100, options=signing)))

    for fan_out in (1, 10, 1000):
        sender = bench.ours(0)
        create = f"angarium.create_endpoint('{sender.origin}', owner => 0, allow_private_network => true)"
        sender.value(f"SELECT count({create}) FROM generate_series(1, {fan_out})")
        enqueue = sender.enqueue("0", workloads.payload())
        dispatch = f"SELECT count({enqueue}) FROM generate_series(1, {bench.count // fan_out})"
        yield Row(
            f"Dispatch to {fan_out:,} in one transaction, deliveries per s", bench.count / seconds(sender, dispatch)
        )

    for keys, count in [(1, bench.count // 100), (1000, bench.count // 2)]:
        sender = bench.ours()
        sender.arguments = f", ordering_key => (n % {keys})::text"
        yield Row(f"Drain in order, {keys:,} key{'s' * (keys > 1)}, per s", workloads.drain(sender, bench.nginx, count))

    sender = bench.ours(100)
    wal = sender.wal_bytes()
    bench.drain(sender)
    yield Row("Bytes of WAL per delivery, dispatch included", (sender.wal_bytes() - wal) / bench.count)
    sizes = """SELECT sum(pg_total_relation_size('angarium_internal.' || t))
               FROM unnest('{events,finished,attempts}'::text[]) t"""
    yield Row("Bytes of history per delivery", float(sender.value(sizes)) / bench.count)


def bulk(bench: Bench) -> Iterator[Row]:
    sender = bench.ours(100)
    sender.connection.execute("""
        CREATE TABLE watched (id int PRIMARY KEY, account int, total numeric, note text);
        CREATE TABLE plain (LIKE watched INCLUDING ALL);
        CREATE TABLE events (LIKE angarium_internal.events INCLUDING ALL);
        CREATE TABLE queue (LIKE angarium_internal.queue INCLUDING ALL);
        SELECT angarium.watch('watched', 'order', '{id, total, note}', owner_column => 'account')""")
    rows = f"SELECT n, n % 100, n * 1.5, md5(n::text) FROM generate_series(1, {bench.count}) n"
    by_hand = f"""
        WITH written AS (INSERT INTO plain {rows} RETURNING *), stored AS (
            INSERT INTO events (id, created_at, delivery_count, payload_bytes, owner, name, payload)
            SELECT angarium_internal.new_id(), now(), 1, 80, account, 'order.created',
                   json_build_object('new', json_build_object('id', id, 'total', total, 'note', note))
            FROM written RETURNING id, owner, name
        )
        INSERT INTO queue (id, endpoint_id, event_id, payload_bytes, owner, event)
        SELECT angarium_internal.new_id(), e.id, s.id, 80, owner, s.name
        FROM stored s JOIN angarium.endpoints e USING (owner)"""
    watched, set_based = seconds(sender, f"INSERT INTO watched {rows}"), seconds(sender, by_hand)
    yield Row(f"A watched insert of {bench.count:,} rows, s", watched, "the same rows, set-based", set_based)

    count = bench.count * 10
    for name, statement in [
        ("replay", "angarium.replay(id, '-infinity') FROM angarium.endpoints"),
        ("prune", "angarium.prune('0')"),
    ]:
        sender = bench.ours(options=", status => 'paused'")
        sender.fill(count, "'1'")
        yield Row(f"{name} over {count:,} missed events, per s", count / seconds(sender, f"SELECT {statement}"))


def history(bench: Bench) -> Iterator[Row]:
    sender = bench.ours(bench.count // 5)
    sender.connection.execute(targets.HISTORY)
    sender.connection.execute("VACUUM ANALYZE")
    endpoint, event = sender.connection.execute(
        "SELECT endpoint_id, event_id FROM angarium.deliveries LIMIT 1"
    ).fetchall()[0]
    for name, query in {
        "an event's deliveries": f"SELECT * FROM angarium.deliveries WHERE event_id = '{event}'",
        "an endpoint's last attempts": f"""SELECT * FROM angarium.delivery_attempts WHERE endpoint_id = '{endpoint}'
                                           ORDER BY created_at DESC LIMIT 50""",
        "an owner's endpoint_stats": "SELECT * FROM angarium.endpoint_stats WHERE owner = '1'",
        "an owner's attempts": "SELECT * FROM angarium.delivery_attempts WHERE owner = '1'",
        "health()": "SELECT * FROM angarium.health()",
    }.items():
        took = statistics.median(seconds(sender, query) for _ in range(5))
        yield Row(f"Among {bench.count * 10:,} deliveries, {name}, ms", took * 1000)


def handlers(bench: Bench) -> Iterator[Row]:
    for mode in ("sync", "async"):
        yield Row(f"Inbound through serve, handled {mode}, per s", inbound.receive_rate(bench.ours(), mode))


def slow_commit(bench: Bench) -> Iterator[Row]:
    def measure() -> tuple[float, float]:
        return bench.drain(bench.ours(100)), inbound.receive_rate(bench.ours())

    usual = measure()
    for setting in ("commit_delay = 3000", "commit_siblings = 0"):
        bench.cluster.execute(f"ALTER SYSTEM SET {setting}")
    for name, slowed, rate in zip(["Drain", "Inbound"], measure(), usual, strict=True):
        yield Row(f"{name} when each flush takes 3 ms longer, per s", slowed, "usual", rate)
    for name in ("commit_delay", "commit_siblings"):
        bench.cluster.execute(f"ALTER SYSTEM RESET {name}")


GROUPS = {each.__name__: each for each in [shapes, bulk, history, handlers, slow_commit]}
