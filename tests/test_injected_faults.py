"""The engine's delivery loop, in a host that fails between any two statements: nothing is lost, and order is kept."""

import itertools
import random
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness.cluster import ROOT
from .harness.database import Database

FAULTY_HOST = ROOT / "target/debug/examples/faulty_host"
CRASHED = 3
ENDPOINTS = ["/a", "/b", "/c"]

# A piece of each statement that changes the queue or the history.
WRITES = ["WITH claimed", "WITH removed", "INSERT INTO angarium_internal.attempts", "retry_at", "COMMIT"]


class Scene:
    """A server whose own workers are held, and a receiver that refuses one request in five."""

    def __init__(self, db, receiver, seed):
        self.db, self.receiver, self.chance = db, receiver, random.Random(seed)
        self.committed, self.faults = [], []
        db.configure(sending_hosts="elsewhere")
        self.answers = {path: self.chance.choices([200, 500], [4, 1], k=20_000) for path in ENDPOINTS}
        for path, answers in self.answers.items():
            receiver.script(path, *answers)
            db.endpoint(receiver.url(path), retry_schedule=",".join(["1ms"] * 20))
        db.wait_for_activity("sending_hosts")

    def dispatch(self, numbers, chance):
        with self.db.another() as writer:
            for number in numbers:
                key, is_undone = chance.choice(["x", "y", "z", None]), chance.random() < 0.1
                with writer.connection.transaction(force_rollback=is_undone):
                    writer.dispatch(payload=f'{{"number": {number}}}', ordering_key=key)
                    # The loop takes snapshots while this transaction is open.
                    writer.run("SELECT pg_sleep(%s)", chance.random() / 200)
                if not is_undone:
                    self.committed.append((number, key))

    def deliver(self, numbers, error_chance, crash_chance):
        url, key_file = self.db.cluster.url("app"), self.db.cluster.data / "angarium.key"
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(self.dispatch, numbers, random.Random(self.chance.random()))
            while not writing.done() or self.db.run("SELECT FROM angarium_internal.queue LIMIT 1"):
                arguments = [url, key_file, self.chance.getrandbits(32), error_chance, crash_chance]
                host = subprocess.run([FAULTY_HOST, *map(str, arguments)], capture_output=True, text=True, timeout=60)
                assert host.returncode in (0, CRASHED), host.stderr
                self.faults += host.stdout.splitlines()
            writing.result()

    def heard(self, path):
        """Each request's event and the answer that it got, in the order of arrival."""
        numbers = [request.json["data"]["number"] for request in self.receiver.requests if request.path == path]
        return list(zip(numbers, self.answers[path], strict=False))

    def assert_nothing_lost_and_order_kept(self):
        assert self.db.states() == {"succeeded": len(self.committed) * len(ENDPOINTS)}
        key_of = dict(self.committed)
        for path in ENDPOINTS:
            assert {number for number, status in self.heard(path) if status == 200} == set(key_of)
            by_key = defaultdict(list)
            for number, status in self.heard(path):
                by_key[key_of[number]].append((number, status))
            for key in "xyz":
                turns = [(number, list(turn)) for number, turn in itertools.groupby(by_key[key], lambda r: r[0])]
                assert [number for number, _ in turns] == [number for number, k in self.committed if k == key]
                assert all((number, 200) in turn for number, turn in turns)

    def deliver_until_each_write_has_met(self, kind, **chances):
        for first in range(0, 2000, 100):
            self.deliver(range(first, first + 100), **chances)
            faults = [fault for fault in self.faults if fault.startswith(kind)]
            if all(any(write in fault for fault in faults) for write in WRITES):
                return
        pytest.fail(f"some write has met no {kind}")


@pytest.fixture(params=range(2))
def scene(own_cluster, receiver, request):
    with Database.create(own_cluster(), "app") as db:
        yield Scene(db, receiver, request.param)


def test_failed_statements_cost_no_delivery_and_no_duplicate(scene):
    scene.deliver_until_each_write_has_met("error", error_chance=0.08, crash_chance=0)
    scene.assert_nothing_lost_and_order_kept()
    heard = Counter(status for path in ENDPOINTS for _, status in scene.heard(path))
    assert heard[200] == len(scene.committed) * len(ENDPOINTS)
    assert Counter(attempt.response_code for attempt in scene.db.attempts()) == heard


def test_crashes_cost_no_delivery_and_each_duplicate_is_logged(scene):
    scene.deliver_until_each_write_has_met("crash", error_chance=0.02, crash_chance=0.02)
    scene.assert_nothing_lost_and_order_kept()
    logged = Counter(str(attempt.delivery_id) for attempt in scene.db.attempts())
    assert Counter(request.headers["webhook-id"] for request in scene.receiver.requests) <= logged
