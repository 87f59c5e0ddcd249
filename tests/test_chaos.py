"""Dispatches, rollbacks, flaky receivers, endpoint changes and kills, all at once.

CHAOS_EVENTS, CHAOS_KILLS and CHAOS_SEED set its size. Run it with -s to see its figures.
"""

import asyncio
import contextlib
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from standardwebhooks import Webhook

from .harness.database import Database
from .harness.receiver import Receiver, Reply
from .harness.waiting import wait_for

EVENTS, KILLS, SEED = (
    int(os.environ.get(f"CHAOS_{name}", usual)) for name, usual in [("EVENTS", 6000), ("KILLS", 8), ("SEED", 1)]
)
OWNERS, CLIENTS, SECRET = 20, 3, "whsec_c2VjcmV0"

# Each order is committed, or not, together with its event.
WRITE = """
    WITH written AS (INSERT INTO orders SELECT n, n %% %s FROM generate_series(%s::bigint, %s) n RETURNING *)
    SELECT count(angarium.dispatch('order', to_jsonb(n), owner,
                                   ordering_key => CASE WHEN n %% 7 = 0 THEN (n %% 500)::text END))
    FROM written
"""


class Judge(Receiver):
    """Verifies each request, fails some, and keeps counts in place of the requests."""

    def __init__(self):
        super().__init__()
        self.chance, self.verifier = random.Random(SEED), Webhook(SECRET)
        self.seen, self.accepted, self.forged = set(), Counter(), 0

    async def answer(self, request):
        try:
            arrived = self.verifier.verify(request.body, request.headers)["data"], request.path
        except Exception:
            self.forged += 1
            return Reply(400)
        self.seen.add(arrived[0])
        luck = self.chance.random()
        if luck < 0.03:
            return Reply(500) if luck < 0.025 else Reply(raw=b"", close=True)
        if luck < 0.04:
            await asyncio.sleep(0.05)
        self.accepted[arrived] += 1
        return Reply()


def keep_trying(cluster, step):
    """Repeats `step` until it returns false, with a new connection after each crash."""
    while True:
        with (
            contextlib.suppress(psycopg.OperationalError, psycopg.errors.DeadlockDetected),
            Database(cluster, "app") as db,
        ):
            while step(db):
                pass
            return
        time.sleep(0.05)


def write_orders(cluster, client, room):
    chance, last = random.Random(SEED + client), client << 40

    def step(db):
        nonlocal last
        size, commits = chance.choice([1, 1, 10, EVENTS // 200 if EVENTS < 100_000 else 500]), chance.random() < 0.9
        if not room.take(size * commits):
            return False
        first, last = last + 1, last + size
        with db.connection.transaction(force_rollback=not commits):
            db.run(f"SET LOCAL synchronous_commit = {chance.choice(['on', 'off'])}")
            db.run(WRITE, OWNERS, first, last)
        return True

    keep_trying(cluster, step)


def change_endpoints(cluster, room):
    chance = random.Random(SEED)
    changes = [
        "angarium.pause_endpoint(id)",
        "angarium.enable_endpoint(id)",
        "angarium.enable_endpoint(id)",
        "angarium.update_endpoint(id, max_concurrency => 1 + %d)",
        f"angarium.rotate_secret(id, '{SECRET}', '0')",
    ]

    def step(db):
        change = chance.choice(changes).replace("%d", str(chance.randrange(64)))
        db.run(f"SELECT {change} FROM angarium.endpoints WHERE name = '{chance.randrange(OWNERS + 4)}'")
        return not room.closed.wait(0.05)

    keep_trying(cluster, step)


class Room:
    """Spreads the events over the kills."""

    def __init__(self):
        self.left, self.changed, self.closed = 0, threading.Condition(), threading.Event()

    def take(self, count):
        with self.changed:
            self.changed.wait_for(lambda: self.left > 0 or self.closed.is_set())
            self.left -= count
            return not self.closed.is_set()

    def give(self, count):
        with self.changed:
            self.left += count
            self.changed.notify_all()


def kill_something(cluster, chance):
    how = chance.choice(["terminate", "terminate", "kill", "immediate", "fast"])
    if how in ("immediate", "fast"):
        cluster.stop(how)
        cluster.start()
    else:
        pid = wait_for(lambda: cluster.worker_pid("app"))
        os.kill(pid, signal.SIGKILL if how == "kill" else signal.SIGTERM)
        keep_trying(cluster, lambda db: db.run("SELECT FROM pg_stat_activity WHERE pid = %s", pid))
    keep_trying(cluster, lambda _: not cluster.worker_pid("app"))


@pytest.mark.timeout(180 + EVENTS // 300)
def test_every_committed_event_arrives_and_no_other(own_cluster):
    cluster, chance, room = own_cluster(**{"angarium.workers": 2}), random.Random(SEED), Room()
    db = Database.create(cluster, "app")
    db.run("CREATE TABLE orders (n bigint, owner int)")
    with Judge() as judge, ThreadPoolExecutor() as pool:
        # The first four owners have two endpoints.
        paths = {owner: [f"/{n}" for n in (owner, owner + OWNERS) if n < OWNERS + 4] for owner in range(OWNERS)}
        for owner, path in [(each, path) for each in paths for path in paths[each]]:
            db.endpoint(
                judge.url(path), owner=owner, name=path[1:], secret=SECRET, retry_schedule=",".join(["20ms"] * 30)
            )
        running = [pool.submit(write_orders, cluster, client, room) for client in range(CLIENTS)]
        running.append(pool.submit(change_endpoints, cluster, room))
        try:
            for _ in range(KILLS):
                sent, share = len(judge.seen), EVENTS // KILLS
                room.give(share)
                enough = sent + share * chance.uniform(0.1, 0.5)
                wait_for(lambda enough=enough: len(judge.seen) >= enough or room.left <= 0, timeout=120)
                time.sleep(chance.random() / 10)
                kill_something(cluster, chance)
            db.reconnect()
            while (short := EVENTS - db.value("SELECT count(*) FROM orders")) > 0:
                room.give(max(short - room.left, 0))
                wait_for(lambda: room.left <= 0, timeout=600)
        finally:
            room.closed.set()
            room.give(0)
        for each in running:
            each.result()
        db.run("SELECT angarium.enable_endpoint(id), angarium.replay(id, '-infinity') FROM angarium.endpoints")
        wait_for(lambda: not db.run("SELECT FROM angarium_internal.queue LIMIT 1"), 60 + EVENTS / 500, interval=0.5)

    committed = dict(db.connection.execute("SELECT * FROM orders"))
    meant = {(n, path) for n, owner in committed.items() for path in paths[owner]}
    repeats = judge.accepted.total() - len(judge.accepted)
    print(json.dumps({"events": len(committed), "deliveries": len(meant), "kills": KILLS, "repeats": repeats}))
    assert (len(meant - judge.accepted.keys()), len(judge.seen - committed.keys()), judge.forged) == (0, 0, 0)
    assert db.states() == {"succeeded": len(meant)}
