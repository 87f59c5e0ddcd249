"""rate_limit and the circuit breaker."""

import pytest

from .harness.database import refused
from .harness.receiver import Reply
from .harness.waiting import wait_for


def times(receiver, path="/"):
    return [request.at for request in receiver.requests if request.path == path]


@pytest.mark.parametrize("in_bulk", [True, False])
def test_a_rate_limit_spaces_requests_and_costs_no_attempt(db, receiver, in_bulk):
    db.endpoint(receiver.url(), rate_limit=20)
    for _ in range(1 if in_bulk else 41):
        db.dispatch_many(41 if in_bulk else 1)
    db.wait_for_states(succeeded=41)
    began = db.run("SELECT extract(epoch FROM created_at)::float - duration FROM angarium.delivery_attempts ORDER BY 1")
    assert min(later - earlier for (earlier,), (later,) in zip(began, began[20:], strict=False)) > 0.95
    assert db.outcomes() == ["delivered"] * 41


def test_a_limited_endpoint_delays_no_other_and_a_new_limit_applies_at_once(db, receiver):
    slow = db.endpoint(receiver.url("/slow"), rate_limit=0.01)
    db.endpoint(receiver.url())
    db.dispatch_many(100)
    db.wait_for_states(succeeded=101, pending=99)
    db.call("update_endpoint", slow.id, name="still limited")
    db.let_worker_catch_up(receiver)
    assert len(times(receiver, "/slow")) == 1
    db.call("update_endpoint", slow.id, rate_limit=1000)
    db.wait_for_states(succeeded=201)


def test_a_limit_does_not_slow_cancellation(db, receiver):
    endpoint = db.endpoint(receiver.url(), rate_limit=0.01)
    db.dispatch_many(100)
    receiver.wait()
    db.call("delete_endpoint", endpoint.id)
    wait_for(lambda: db.value("SELECT count(*) FROM angarium_internal.queue") == 0)


@pytest.mark.parametrize("rate", [0, -1, "NaN", "Infinity"])
def test_a_senseless_rate_is_refused(db, rate):
    with refused("22023", "rate_limit"):
        db.endpoint("http://127.0.0.1/", rate_limit=rate)


@pytest.mark.parametrize("trouble", [Reply(429), Reply(delay=1)], ids=["429", "timeout"])
def test_an_overloaded_endpoint_is_probed_singly_and_recovers(db, receiver, trouble):
    receiver.script("/", trouble)
    db.endpoint(receiver.url(), http_timeout="300ms", retry_schedule="10ms,10ms,10ms", max_concurrency=16)
    db.endpoint(receiver.url("/healthy"))
    db.dispatch_many(500)

    def pauses():
        arrived = times(receiver)
        return [later - earlier for earlier, later in zip(arrived, arrived[1:], strict=False) if later - earlier > 0.9]

    wait_for(lambda: len(pauses()) == 2)
    assert pauses()[1] > 1.9 and len(times(receiver)) < 60
    assert len(times(receiver, "/healthy")) == 500

    receiver.script("/", Reply(delay=0.05))
    failed = len(times(receiver))
    db.wait_for_states(succeeded=1000)
    probe, *rest = times(receiver)[failed:]
    assert rest[0] - probe > 0.04 and rest[2] - rest[0] > 0.04
    assert receiver.peak["/"] >= 16


def test_a_ping_does_not_wait_for_the_next_probe(db, receiver):
    receiver.script("/", 429)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1h", max_concurrency=1)
    db.dispatch_many(20)
    # Five strikes, and the probes after 1, 2 and 4 seconds. The next would take 8.
    receiver.wait(8)
    db.attempts(8)
    receiver.script("/", 200)
    db.call("ping", endpoint.id)
    db.wait_for_states(succeeded=13, pending=8)
    assert receiver.requests[8].at - receiver.requests[7].at < 7
