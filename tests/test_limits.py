"""Inputs at each limit work and those past it are refused, with 512 MB for each process and 20 s for each statement."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness.database import Database, refused
from .harness.waiting import wait_for

MEGABYTE = 1 << 20


@pytest.fixture
def db(own_cluster):
    return Database.create(own_cluster(limits={resource.RLIMIT_DATA: 512 * MEGABYTE}, statement_timeout="20s"), "app")


@pytest.mark.parametrize("cast", ["text", "json", "jsonb"])
def test_payloads(db, receiver, cast):
    db.endpoint(receiver.url(), envelope="raw")
    dispatch = f"""SELECT angarium.dispatch('a', ('"' || repeat('x', %s - 2) || '"')::{cast})"""
    for size in (10 * MEGABYTE + 1, 60 * MEGABYTE):
        with refused("54000", "payload is larger than the limit"):
            db.run(dispatch, size)
    assert not db.states()
    db.run(dispatch, 10 * MEGABYTE)
    assert len(receiver.wait()[0].body) == 10 * MEGABYTE


def test_a_backlog_of_payloads_larger_than_the_workers_memory(db, receiver):
    for _ in range(70):
        db.endpoint(receiver.url())
    db.run("SELECT angarium.dispatch('a', to_json(repeat('x', 9 << 20)))")
    db.wait_for_states(succeeded=70, timeout=90)
    assert set(db.outcomes()) == {"delivered"}


def test_inbound_bodies(db):
    db.source()
    text = '{"id": "1", "a": "%s"}'
    assert db.receive_signed("in", text % ("x" * (25 * MEGABYTE - len(text) + 3))).status == 413
    assert not db.inbox()
    assert db.receive_signed("in", text % ("x" * (25 * MEGABYTE - len(text) + 2))).status == 200
    assert db.receive_signed("in", "[" * MEGABYTE).status == 200
    assert db.run("SELECT state FROM angarium.inbox ORDER BY id") == [("received",), ("unparseable",)]


def test_an_endpoints_options(db):
    base = "https://127.0.0.1/"
    options = {
        "URL": (2048, lambda n: {"url": base + "a" * (n - len(base))}),
        "name": (255, lambda n: {"name": "é" * n}),
        "owner": (255, lambda n: {"owner": "é" * n}),
        "pattern is": (255, lambda n: {"events": ["é" * n]}),
        "patterns": (100, lambda n: {"events": [str(each) for each in range(n)]}),
        "headers": (100, lambda n: {"custom_headers": json.dumps({f"x-{each}": "v" for each in range(n)})}),
        "header": (16_384, lambda n: {"custom_headers": json.dumps({"x": "v" * (n - 1)})}),
        "allowed_networks": (100, lambda n: {"allowed_networks": ["127.0.0.1/32"] * n}),
    }
    for cause, (limit, sized) in options.items():
        db.endpoint(**{"url": base, **sized(limit)})
        for size in (limit + 1, 500_000):
            with refused("54000", cause):
                db.endpoint(**{"url": base, **sized(size)})
    assert db.value("SELECT count(*) FROM angarium.endpoints") == len(options)
    assert db.dispatch("é" * 255)
    with refused("54000", "event name"):
        db.dispatch("é" * 256)


def test_endpoints_of_one_owner_also_when_two_transactions_race(db):
    create = "SELECT angarium.create_endpoint('https://127.0.0.1/', allow_private_network => true)"
    db.run(create + " FROM generate_series(1, 999)")
    with db.another() as other, ThreadPoolExecutor() as pool:
        with db.connection.transaction():
            db.run(create)
            second = pool.submit(other.run, create)
            wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        with refused("54000", "at most 1000 endpoints"):
            second.result()
