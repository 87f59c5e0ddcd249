"""Filters that dispatch has no time for are decided by a worker: none is skipped, and order holds."""

import json

import pytest

from .harness.database import Database, refused
from .harness.waiting import wait_for

# Too long to parse inside dispatch.
PADDING = "x" * 270_000


def endpoints(db, receiver, count, filter):
    create = """SELECT angarium.create_endpoint(%s || n, allow_private_network => true,
                                                filter => format(%s, n)::jsonpath)
                FROM generate_series(1, %s) n"""
    db.run(create, receiver.url(), filter, count)


def wait_until_routed(db):
    wait_for(lambda: not db.run("SELECT FROM angarium_internal.unrouted"), 60)


@pytest.mark.parametrize("cast", ["jsonb", "json"])
def test_a_thousand_filters_on_a_large_payload_each_decide(db, receiver, cast):
    endpoints(db, receiver, 1000, "$.lines[*].n == %s")
    lines = [{"n": -1, "note": "a line of an order"}] * 7000 + [{"n": 7}, {"n": 993}]
    event = db.value(f"SELECT angarium.dispatch('a', %s::{cast})", json.dumps({"lines": lines}))
    wait_until_routed(db)
    db.wait_for_states(succeeded=2)
    assert sorted(request.path for request in receiver.requests) == ["/7", "/993"]
    assert db.value("SELECT delivery_count FROM angarium.events WHERE id = %s", event) == 2


def test_a_transaction_leaves_slow_filters_to_the_worker_and_keeps_only_what_is_wanted(db, receiver):
    endpoints(db, receiver, 100, '$.new.name like_regex "^(a|b|[c-z]+)*-%s$" flag "i"')
    db.run("CREATE TABLE t (name text); SELECT angarium.watch('t', 't', '{name}')")
    with db.connection.transaction():
        db.run("INSERT INTO t SELECT 'row-' || n FROM generate_series(1, 800, 2) n")
        assert db.value("SELECT count(*) FROM angarium_internal.unrouted") > 200
    wait_until_routed(db)
    db.wait_for_states(succeeded=50)
    assert all(request.json["data"]["new"]["name"] == "row-" + request.path[1:] for request in receiver.requests)
    assert db.value("SELECT count(*) FROM angarium.events") == 50


def test_later_events_of_a_key_wait_for_one_that_is_undecided(db, receiver):
    filtered = db.endpoint(receiver.url("/filtered"), filter="$.n != 3")
    db.endpoint(receiver.url("/plain"))
    with db.another() as session, db.connection.transaction():
        session.dispatch(payload=json.dumps({"n": 0}), ordering_key="k")
        for n in range(1, 7):
            chosen = {"endpoints": [filtered.id]} if n == 5 else {}
            db.dispatch(payload=json.dumps({"n": n, "pad": PADDING * (n % 3 == 1)}), ordering_key="k", **chosen)
    db.wait_for_states(succeeded=12)
    sent = {
        path: [r.json["data"]["n"] for r in receiver.requests if r.path == path] for path in ("/filtered", "/plain")
    }
    assert sent == {"/filtered": [0, 1, 2, 4, 5, 6], "/plain": [0, 1, 2, 3, 4, 6]}


def test_an_escape_that_jsonb_lacks_is_no_reason_to_skip_a_filter(db, receiver):
    db.endpoint(receiver.url(), filter="$.n == 1", envelope="raw")
    wanted, unwanted = (rf'{{"n": {n}, "a": "\u0000\ud800"}}' for n in (1, 2))
    db.dispatch(payload=unwanted)
    db.dispatch(payload=wanted)
    wait_until_routed(db)
    db.wait_for_states(succeeded=1)
    assert receiver.requests[0].body == wanted.encode()


def test_what_cannot_be_decided_is_recorded_and_sent_only_on_request(db, receiver):
    endpoint = db.endpoint(receiver.url(), filter="$.n == 1", envelope="raw")
    db.dispatch(payload='{"a": 1e999999}')
    db.wait_for_states(blocked=1)
    assert "filter could not be decided: value overflows" in db.attempts()[0].error
    assert (db.call("replay", endpoint.id, "-infinity")[0], receiver.requests) == (0, [])
    db.call("redeliver", db.delivery().id)
    assert receiver.wait()[0].body == b'{"a": 1e999999}'


def test_a_paused_endpoint_misses_only_what_its_filter_wants(db, receiver):
    endpoint = db.endpoint(receiver.url(), filter="$.n == 1", status="paused")
    for n in (1, 2):
        db.dispatch(payload=json.dumps({"n": n, "pad": PADDING}))
    wait_until_routed(db)
    db.call("enable_endpoint", endpoint.id)
    assert db.call("replay", endpoint.id, "-infinity")[0] == 1
    assert receiver.wait()[0].json["data"]["n"] == 1


@pytest.mark.one_server
def test_an_undecided_event_outlasts_a_prepared_transaction_pruning_and_a_dump(db, cluster, receiver):
    db.endpoint(receiver.url(), filter="$.n == 1")
    payload = json.dumps({"n": 1, "pad": PADDING})
    db.run("BEGIN")
    db.dispatch(payload=payload)
    db.run("PREPARE TRANSACTION 'p'")
    db.run("COMMIT PREPARED 'p'")
    db.wait_for_states(succeeded=1)

    db.configure(sending_hosts="elsewhere")
    db.wait_for_activity("sending_hosts")
    db.dispatch(payload=payload)
    assert (db.call("prune", "0").events, db.troubles("0")) == (1, {"host", "routing"})
    cluster.run("pg_dump", "-f", "undecided", db.name)
    db.run("DROP EXTENSION angarium")
    db.configure(sending_hosts="")
    cluster.execute("CREATE DATABASE copy")
    cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", "undecided", "copy")
    with Database(cluster, "copy") as copy:
        copy.call("resume")
        copy.wait_for_states(succeeded=1)


@pytest.mark.parametrize("strict", ["on", "off"])
def test_a_watched_row_that_is_too_large_is_recorded_and_its_write_goes_on(db, receiver, strict):
    db.configure(max_payload_bytes=1000, strict_events=strict)
    db.call("define_event", "t.created", schema='{"type": "object"}')
    endpoint = db.endpoint(receiver.url())
    db.run("CREATE TABLE t (note text); SELECT angarium.watch('t', 't', '{note}')")
    db.run("INSERT INTO t VALUES (repeat('x', 2000)), (repeat('\"', 600)), ('short')")
    db.wait_for_states(blocked=2, succeeded=1)
    errors = db.run("SELECT delivery_id, error FROM angarium.delivery_attempts WHERE outcome = 'blocked'")
    assert {error for _, error in errors} == {"payload is larger than the limit of 1000 bytes"}
    assert db.call("replay", endpoint.id, "-infinity")[0] == 0
    with refused("22023", "too large to keep"):
        db.call("redeliver", errors[0].delivery_id)


def test_whether_dispatch_refuses_a_large_payload_does_not_depend_on_subscribers(db):
    db.configure(max_payload_bytes=1000)
    with refused("54000", "larger than the limit"):
        db.run("SELECT angarium.dispatch('a', to_jsonb(repeat('\"', 600)))")


def test_an_event_that_waits_goes_by_its_endpoints_as_they_were_at_dispatch(db, receiver):
    def endpoint(name, **options):
        return db.endpoint(receiver.url(f"/{name}"), **options).id

    narrowed, paused, enabled = endpoint("narrowed"), endpoint("paused"), endpoint("enabled", status="paused")
    wanting, refusing = endpoint("wanting", filter="$.n > 0"), endpoint("refusing", filter="$.n < 0")
    restless = endpoint("restless", filter="$.n > 0")
    with db.connection.transaction():
        for n in (1, 2):
            db.dispatch(payload=json.dumps({"n": n, "pad": "x" * 300_000}), ordering_key="k")
        db.call("update_endpoint", narrowed, subscribed_events=["other"])
        db.call("pause_endpoint", paused)
        db.call("enable_endpoint", enabled)
        db.call("update_endpoint", refusing, reset=["filter"])
        for changed, filter in [(wanting, "$.n < 0"), (refusing, "$.n > 0"), (restless, "$.a"), (restless, "$.b")]:
            db.call("update_endpoint", changed, filter=filter)
    db.wait_for_states(succeeded=4, pending=2, blocked=2)
    assert sorted(request.path for request in receiver.requests) == ["/narrowed"] * 2 + ["/wanting"] * 2
    assert db.call("replay", enabled, "-infinity")[0] == 2


MISPRINTED = ["($.new - $.old).abs() > 10", "($.new / 100).floor() == 0", "(-$.old).abs() == 50"]


@pytest.mark.parametrize("filter", MISPRINTED)
def test_a_filter_is_refused_unless_it_keeps_its_meaning_as_text(db, receiver, filter):
    token = db.call("create_token", 1, permit_filter=True)[0]
    endpoint = db.endpoint(receiver.url(), owner=1, status="paused").id
    with refused("22023", "would not survive a dump"):
        db.call("update_endpoint", endpoint, filter=filter)
    body = json.dumps({"endpoint": {"filter": filter}}).encode()
    answer = db.call("api", token, "PATCH", f"/endpoints/{endpoint}", body)
    assert answer.status == 422 and "would not survive a dump" in answer.body


@pytest.mark.parametrize(
    "filter", ["$.a > 1e3", "$.a == -0.50 + .5", '$."é" <> "x"', "-$.a < 1 || !($.b.abs() == 1 && $.c == (1).abs())"]
)
def test_other_spellings_of_a_filter_are_taken(db, receiver, filter):
    endpoint = db.endpoint(receiver.url(), filter=filter)
    assert db.endpoint_row(endpoint).filter == db.value("SELECT %s::jsonpath::text", filter)


@pytest.mark.parametrize("filter", MISPRINTED)
@pytest.mark.one_server
def test_a_stored_filter_is_untouched_by_other_changes(db, receiver, filter):
    endpoint = db.endpoint(receiver.url(), filter="$.a")
    db.run("UPDATE angarium_internal.endpoints SET filter = %s", filter)
    db.call("update_endpoint", endpoint.id, name="renamed")
    db.call("rotate_secret", endpoint.id)
    db.dispatch(payload='{"new": 0, "old": 50}')
    db.wait_for_states(succeeded=1)
    db.call("update_endpoint", endpoint.id, reset=["filter"])
    assert db.endpoint_row(endpoint).filter is None
