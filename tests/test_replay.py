"""replay, and the operational events that tell when it is needed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness.database import refused
from .harness.waiting import wait_for


def replay(db, endpoint, since="-infinity", **options):
    return db.call("replay", endpoint.id, since, **options)[0]


def names(receiver, path="/"):
    return [request.json["event"] for request in receiver.requests if request.path == path]


def test_replay_sends_what_failed_and_what_was_missed_once(db, receiver):
    receiver.script("/", 200, 500, 200)
    endpoint = db.endpoint(receiver.url(), "{a.*}", retry_schedule="", filter="!exists($.skip)")
    other = db.endpoint(receiver.url("/other"), "{a.*, b}", status="paused")
    for count, name in enumerate(["a.succeeded", "a.failed"], 1):
        db.dispatch(name)
        db.attempts(count)
    with db.connection.transaction():
        db.call("cancel", db.delivery_of(db.dispatch("a.withdrawn")).id)
    db.call("pause_endpoint", endpoint.id)
    db.dispatch("a.missed")
    db.dispatch("b")
    db.dispatch("a.filtered", '{"skip": 1}')
    db.dispatch("a.for_another", endpoints=[other.id])
    db.call("enable_endpoint", endpoint.id)
    db.attempts(3)

    assert [replay(db, endpoint), replay(db, endpoint)] == [2, 0]
    db.wait_for_states(succeeded=3, canceled=1)
    assert replay(db, endpoint) == 0
    assert sorted(names(receiver)[2:]) == ["a.failed", "a.missed"] and not names(receiver, "/other")
    assert len({r.headers["webhook-id"] for r in receiver.requests if r.json["event"] == "a.failed"}) == 1


def test_replay_brings_a_retry_forward_but_not_a_scheduled_event(db, receiver):
    receiver.script("/", 500, 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1h")
    db.dispatch("failing")
    db.dispatch("scheduled", deliver_at="2999-01-01")
    db.attempts(1)
    with db.connection.transaction():
        assert [replay(db, endpoint), replay(db, endpoint)] == [1, 0]
    db.wait_for_states(succeeded=1, pending=1)
    assert names(receiver) == ["failing"] * 2


def test_a_span_includes_its_start_and_not_its_end(db, receiver):
    endpoint = db.endpoint(receiver.url(), status="paused")
    db.dispatch_many(5)
    at = [created_at for (created_at,) in db.run("SELECT created_at FROM angarium.events ORDER BY 1")]
    db.call("enable_endpoint", endpoint.id)
    assert replay(db, endpoint, at[1], until=at[3]) == 2
    assert sorted(request.json["data"]["n"] for request in receiver.wait(2)) == [2, 3]
    with refused("22023", "no later than until"):
        replay(db, endpoint, at[3], until=at[1])


@pytest.mark.one_server
def test_two_replays_at_once_keep_the_order_and_send_nothing_twice(db, receiver):
    receiver.script("/", 410, 200)
    endpoint = db.endpoint(receiver.url())
    line = "SELECT angarium.dispatch('a', to_jsonb(n), ordering_key => 'k') FROM generate_series(%s::int, %s) n"
    db.run(line, 1, 10)
    db.wait_for_states(gone=1, canceled=9)
    db.run(line, 11, 20)
    db.dispatch("later", deliver_at="9999-01-01")
    with refused("22023", "endpoint is gone"):
        replay(db, endpoint)

    db.call("enable_endpoint", endpoint.id)
    with db.another() as other, ThreadPoolExecutor() as pool:
        with db.connection.transaction():
            assert replay(db, endpoint) == 21
            second = pool.submit(replay, other, endpoint)
            wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        assert second.result() == 0
    db.wait_for_states(succeeded=20, pending=1)
    assert [request.json["data"] for request in receiver.requests[1:]] == list(range(1, 21))


def test_pruning_leaves_nothing_of_a_missed_event(db, receiver):
    endpoint = db.endpoint(receiver.url(), status="paused")
    db.dispatch(idempotency_key="k")
    assert db.call("prune", "0").events == 1
    assert replay(db, endpoint) == 0
    assert not any(db.run(f"TABLE angarium_internal.{name}") for name in ("missed", "idempotency_keys"))


def test_the_application_hears_of_exhaustion_deactivation_and_recovery(db, receiver):
    db.configure(auto_disable_endpoint_after=2, strict_events="on", max_payload_bytes=10)
    db.call("define_event", "test")
    db.endpoint(receiver.url("/ops"), "{angarium.*}")
    db.endpoint(receiver.url("/all"), "{*}")
    db.endpoint(receiver.url("/tenant"), "{angarium.*}", owner=42)
    endpoint = db.endpoint(receiver.url(), owner=42, retry_schedule="")
    receiver.script("/", 500, 200, 500)
    for heard in (1, 2, 3, 5):
        db.dispatch(owner=42)
        wait_for(lambda heard=heard: len(names(receiver, "/ops")) == heard)
    db.call("enable_endpoint", endpoint.id)
    wait_for(lambda: len(names(receiver, "/ops")) == 6)

    events = db.run("""SELECT substr(name, 10), payload ->> 'reason' a, payload ->> 'owner' b,
                              payload ->> 'endpoint_id' c
                       FROM angarium.events WHERE owner = '(application)' ORDER BY id""")
    assert [event[:2] for event in events] == [
        ("delivery_exhausted", None),
        ("endpoint_recovered", "delivered"),
        ("delivery_exhausted", None),
        ("delivery_exhausted", None),
        ("endpoint_deactivated", "consecutive_failures"),
        ("endpoint_recovered", "enabled"),
    ]
    assert {event[2:] for event in events} == {("42", str(endpoint.id))}
    assert not names(receiver, "/all") + names(receiver, "/tenant")


def test_a_failing_operational_endpoint_starts_no_loop(db, receiver):
    for path in ("/one", "/two"):
        receiver.script(path, *[500, 200] * 50)
        db.endpoint(receiver.url(path), "{angarium.*}", retry_schedule="")
    receiver.script("/", 500)
    db.endpoint(receiver.url(), owner=42, retry_schedule="")
    for count in range(1, 5):
        db.dispatch(owner=42)
        db.attempts(3 * count)
    db.let_worker_catch_up(receiver)
    assert db.value("SELECT count(*) FROM angarium.events WHERE name ^@ 'angarium.'") == 4
