"""Deliveries with one ordering_key arrive one at a time, in order."""

import itertools
import json
import os
import random
import signal
from collections import defaultdict

import pytest

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for


def send(db, key, n, **options):
    return db.dispatch(payload=json.dumps({"key": key, "n": n}), ordering_key=key, **options)


def numbers(receiver):
    return [request.json["data"]["n"] for request in receiver.requests]


def test_one_key_goes_singly_and_different_keys_at_once(db, receiver):
    receiver.script("/", Reply(held=True))
    db.endpoint(receiver.url())
    with db.connection.transaction():
        for n in range(30):
            send(db, f"key {n % 3}", n)
    db.wait_for_states(delivering=3, pending=27)
    receiver.wait(3)
    receiver.release()
    db.wait_for_states(succeeded=30)
    assert receiver.peak["/"] == 3
    assert sorted(numbers(receiver), key=lambda n: n % 3) == sorted(range(30), key=lambda n: n % 3)


@pytest.mark.parametrize("ending", ["succeeded", "exhausted", "canceled"])
def test_a_retry_holds_back_its_own_key_until_it_ends(db, receiver, ending):
    receiver.script("/", 500, 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1h")
    first = db.delivery_of(send(db, "a", 1)).id
    db.attempts(1)
    behind = send(db, "a", 2)
    send(db, "b", 3)
    db.wait_for_states(pending=2, succeeded=1)
    assert db.delivery_of(behind).next_attempt_at is None

    if ending == "exhausted":
        receiver.script("/", 500, 200)
        db.call("update_endpoint", endpoint.id, retry_schedule="")
    db.call("cancel" if ending == "canceled" else "redeliver", first)
    db.wait_for_states(**{"succeeded": 3} if ending == "succeeded" else {"succeeded": 2, ending: 1})
    assert numbers(receiver) == ([1, 3, 2] if ending == "canceled" else [1, 3, 1, 2])


def test_an_older_transaction_that_commits_later_waits_for_the_request_under_way(db, receiver):
    receiver.script("/", Reply(held=True))
    db.endpoint(receiver.url())
    with db.another() as slow:
        slow.run("BEGIN")
        late = send(slow, "a", 1)
        send(db, "a", 2)
        receiver.wait()
        slow.run("COMMIT")
    wait_for(lambda: db.delivery_of(late).next_attempt_at is None)
    receiver.release()
    db.wait_for_states(succeeded=2)
    assert (numbers(receiver), receiver.peak["/"]) == ([2, 1], 1)


def test_a_line_goes_on_after_its_next_delivery_was_locked(db, receiver):
    receiver.script("/", Reply(held=True))
    db.endpoint(receiver.url())
    send(db, "a", 1)
    behind = send(db, "a", 2)
    wait_for(lambda: db.delivery_of(behind).next_attempt_at is None)
    with db.another() as user:
        user.run("BEGIN")
        user.call("cancel", db.delivery_of(behind).id)
        receiver.release()
        db.wait_for_states(succeeded=1, pending=1)
        user.run("ROLLBACK")
    db.wait_for_states(succeeded=2)


def test_a_long_line_delays_no_other_key_and_is_canceled_with_its_endpoint(db, receiver):
    receiver.script("/", 500, 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1h")
    db.run("SELECT count(angarium.dispatch('test', '{}', ordering_key => 'stuck')) FROM generate_series(1, 5000)")
    db.attempts(1)
    send(db, "free", 0)
    db.wait_for_states(pending=5000, succeeded=1)
    db.call("delete_endpoint", endpoint.id)
    wait_for(lambda: db.value("SELECT count(*) FROM angarium_internal.queue") == 0)
    assert len(receiver.requests) == 2


@pytest.mark.parametrize("seed", [1, 2])
def test_order_holds_through_random_failures_and_restarts(own_cluster, receiver, seed):
    chance, cluster = random.Random(seed), own_cluster()
    db = Database.create(cluster, "ordered")
    for path in ("/a", "/b"):
        replies = [Reply(500), Reply(raw=b"", close=True), Reply(delay=0.01), Reply(), Reply()]
        receiver.script(path, *chance.choices(replies, k=3000), 200)
        db.endpoint(receiver.url(path), retry_schedule=",".join(["5ms"] * 100))

    counter = itertools.count()
    for round_number in range(6):
        for _ in range(20):
            with db.connection.transaction():
                for _ in range(5):
                    send(db, f"key {chance.randrange(6)}", next(counter))
        if round_number % 2:
            cluster.stop(chance.choice(["fast", "immediate"]))
            cluster.start()
            db.reconnect()
        else:
            os.kill(db.worker_pid(), signal.SIGTERM)
    db.wait_for_states(succeeded=1200, timeout=60)

    lines = defaultdict(list)
    for request in receiver.requests:
        lines[request.path, request.json["data"]["key"]].append(request.json["data"]["n"])
    assert all(line == sorted(line) for line in lines.values())
    assert sum(len(set(line)) for line in lines.values()) == 1200
