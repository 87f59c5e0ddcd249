"""An endpoint's statuses, and what they do to its deliveries."""

import random
import uuid

import pytest

from .harness.database import refused
from .harness.receiver import Reply
from .harness.waiting import wait_for


def status(db, endpoint):
    return db.endpoint_row(endpoint).status


def test_a_successful_ping_verifies_and_a_failed_one_does_not(db, receiver):
    receiver.script("/", 500, 200)
    endpoint = db.endpoint(receiver.url(), "{other}", status="unverified")
    db.call("ping", endpoint.id)
    db.wait_for_states(canceled=1)
    assert (status(db, endpoint), db.outcomes()) == ("unverified", ["failed", "canceled"])

    (delivery,) = db.call("ping", endpoint.id, '{"z": 1, "a": 2}')
    db.wait_for_states(canceled=1, succeeded=1)
    assert status(db, endpoint) == "enabled" and db.attempts()[-1].forced
    body = receiver.requests[1].json
    assert (body["id"], body["event"], list(body["data"])) == (str(delivery), "angarium.ping", ["z", "a"])


def test_verifying_promotes_only_an_unverified_endpoint(db, receiver):
    unverified, paused = (db.endpoint(receiver.url(), status=each) for each in ["unverified", "paused"])
    db.call("verify_endpoint", unverified.id)
    db.call("verify_endpoint", paused.id)
    db.call("ping", paused.id)
    db.wait_for_states(succeeded=1)
    assert (status(db, unverified), status(db, paused)) == ("enabled", "paused")


def test_a_pause_holds_what_is_queued_and_costs_no_attempt(db, receiver):
    endpoint = db.endpoint(receiver.url())
    with db.connection.transaction():
        held = db.dispatch()
        db.call("pause_endpoint", endpoint.id)
    assert db.dispatch() is not None
    db.call("ping", endpoint.id, force=False)
    db.call("ping", endpoint.id)
    db.wait_for_states(pending=2, succeeded=1)
    assert (db.delivery_of(held).held, db.delivery_of(held).attempt_count, len(receiver.requests)) == (
        True,
        0,
        1,
    )
    db.call("enable_endpoint", endpoint.id)
    db.wait_for_states(succeeded=3)
    assert db.outcomes() == ["delivered"] * 3


def test_a_pause_stops_what_was_claimed_and_not_yet_sent(db, receiver):
    receiver.script("/", *[200] * 50, Reply(held=True))
    endpoint = db.endpoint(receiver.url(), max_concurrency=1)
    db.dispatch_many(500)
    receiver.wait(51)
    db.call("pause_endpoint", endpoint.id)
    db.let_worker_catch_up(receiver)
    receiver.release()
    db.wait_for_states(succeeded=52, pending=449)
    assert len(receiver.requests) == 52


def test_failed_deliveries_in_a_row_disable_an_endpoint(db, receiver):
    db.configure(auto_disable_endpoint_after=2, retry_schedule="1ms")
    receiver.script("/", 500, 500, 200, 500)
    endpoint = db.endpoint(receiver.url())
    for expected in [(1, "enabled"), (0, "enabled"), (1, "enabled"), (2, "disabled")]:
        event = db.dispatch()
        wait_for(lambda: db.delivery_of(event).state in ("succeeded", "exhausted"))  # noqa: B023
        assert (db.endpoint_row(endpoint).consecutive_failures, status(db, endpoint)) == expected

    db.call("ping", endpoint.id, force=False)
    db.wait_for_states(exhausted=3, succeeded=1, canceled=1)
    assert db.attempts()[-1].error == "canceled: the endpoint is disabled"
    db.call("enable_endpoint", endpoint.id)
    assert (db.endpoint_row(endpoint).consecutive_failures, status(db, endpoint)) == (0, "enabled")


def test_only_an_enabled_endpoint_is_disabled_but_a_410_overrides_any_status(db, receiver):
    db.configure(auto_disable_endpoint_after=1, retry_schedule="")
    receiver.script("/", 500, 410)
    endpoint = db.endpoint(receiver.url(), status="paused")
    db.call("ping", endpoint.id)
    db.wait_for_states(exhausted=1)
    assert status(db, endpoint) == "paused"
    db.call("ping", endpoint.id)
    db.wait_for_states(exhausted=1, gone=1)
    assert status(db, endpoint) == "gone"


def test_a_result_is_recorded_while_a_user_holds_the_endpoint(db, receiver):
    receiver.script("/", 410)
    endpoint = db.endpoint(receiver.url())
    with db.another() as user, user.connection.transaction():
        user.call("update_endpoint", endpoint.id, name="renamed")
        db.dispatch()
        db.wait_for_states(gone=1)
    wait_for(lambda: status(db, endpoint) == "gone", timeout=5)


@pytest.mark.parametrize(
    ("change", "state"),
    [("delete_endpoint", "canceled"), ("pause_endpoint", "pending"), ("ping", "canceled")],
)
def test_a_change_racing_an_attempt_and_an_open_dispatch_strands_neither(db, receiver, change, state):
    receiver.script("/", Reply(500, held=True), 410 if change == "ping" else 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1ms")
    events = [db.dispatch()]
    receiver.wait()
    with db.another() as user, user.connection.transaction():
        events.append(user.dispatch())
        db.call(change, endpoint.id)
        if change == "ping":
            wait_for(lambda: status(db, endpoint) == "gone")
    receiver.release()
    wait_for(lambda: "failed" in db.outcomes())
    if change == "pause_endpoint":
        assert [db.delivery_of(event).state for event in events] == [state] * 2
        db.call("enable_endpoint", endpoint.id)
        state = "succeeded"
    wait_for(lambda: db.value("SELECT count(*) = 0 FROM angarium_internal.queue"))
    assert [db.delivery_of(event).state for event in events] == [state] * 2


def test_deleting_cancels_the_queue_and_keeps_history(db, receiver):
    receiver.script("/", 200, 500)
    endpoint = db.endpoint(receiver.url(), retry_schedule="1h")
    db.dispatch_many(2)
    db.attempts(at_least=2)
    db.call("delete_endpoint", endpoint.id)
    assert db.states() == {"succeeded": 1, "canceled": 1}
    assert db.attempts(at_least=3)[-1].error == "canceled: the endpoint is deleted"
    assert db.dispatch() is None and not db.run("SELECT FROM angarium_internal.endpoints")
    with refused("P0002", "endpoint"):
        db.call("redeliver", db.attempts()[0].delivery_id)


def test_an_update_applies_to_retries_that_are_waiting(db, receiver):
    receiver.script("/old", 500)
    endpoint = db.endpoint(receiver.url("/old", host="u:p@127.0.0.1"), retry_schedule=",".join(["50ms"] * 200))
    db.dispatch()
    receiver.wait()
    db.call("update_endpoint", endpoint.id, url=receiver.url("/new"), custom_headers='{"A": "b"}')
    db.wait_for_states(succeeded=1)
    last = receiver.requests[-1]
    assert (last.path, last.headers["a"], last.headers["authorization"]) == ("/new", "b", "Basic dTpw")


def test_redelivery_starts_a_new_cycle_from_any_state_with_the_same_id(db, receiver):
    receiver.script("/", 500, 500, 500, 200, Reply(held=True), 200)
    db.endpoint(receiver.url(), retry_schedule="1h")
    db.dispatch()
    delivery = db.attempts(at_least=1)[0].delivery_id
    db.call("redeliver", delivery)  # pending
    db.attempts(at_least=2)
    assert db.call("cancel", delivery)[0] and db.states() == {"canceled": 1}
    db.attempts(at_least=3)
    db.call("redeliver", delivery)  # canceled
    db.attempts(at_least=4)
    db.call("redeliver", delivery)
    db.wait_for_states(succeeded=1)
    assert not db.call("cancel", delivery)[0]
    db.call("redeliver", delivery)  # succeeded
    receiver.wait(5)
    db.call("redeliver", delivery)  # delivering
    receiver.release()
    assert [a.attempt for a in db.attempts(at_least=7)] == [1, 1, None, 1, 1, 1, 1]
    assert (db.delivery().state, db.delivery().attempt_count) == ("succeeded", 1)
    assert len({(request.headers["webhook-id"], request.body) for request in receiver.requests}) == 1


def test_force_lasts_for_one_attempt(db, receiver):
    receiver.script("/", 200, 500, 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="0ms")
    db.dispatch()
    db.wait_for_states(succeeded=1)
    db.call("pause_endpoint", endpoint.id)
    delivery = db.delivery()
    db.call("redeliver", delivery.id, force=True)
    db.attempts(at_least=2)
    db.let_worker_catch_up(receiver)
    assert db.delivery_of(delivery.event_id).held
    assert [(a.outcome, a.forced) for a in db.attempts()[:2]] == [("delivered", False), ("failed", True)]


@pytest.mark.parametrize(("answer", "outcomes"), [(200, ["delivered"]), (500, ["failed", "canceled"])])
def test_canceling_in_flight_lets_the_attempt_end_and_stops_retries(db, receiver, answer, outcomes):
    receiver.script("/", Reply(answer, held=True))
    db.endpoint(receiver.url(), retry_schedule="1h")
    db.dispatch()
    receiver.wait()
    db.call("cancel", db.delivery().id)
    receiver.release()
    wait_for(lambda: db.outcomes() == outcomes)
    assert db.states() == {"succeeded" if answer == 200 else "canceled": 1}


def test_canceling_during_the_last_attempt_is_logged(db, receiver):
    receiver.script("/", 500, Reply(500, held=True))
    db.endpoint(receiver.url(), retry_schedule="0ms")
    db.dispatch()
    receiver.wait(2)
    db.call("cancel", db.delivery().id)
    receiver.release()
    wait_for(lambda: db.outcomes() == ["failed", "failed", "canceled"])
    assert db.states() == {"canceled": 1}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.one_server
def test_random_changes_under_load_leave_every_delivery_finished_and_logged(db, receiver, seed):
    chance = random.Random(seed)
    db.configure(auto_disable_endpoint_after=3, retry_schedule="0ms,5ms")
    replies = [Reply(chance.choice([200] * 40 + [500] * 20 + [410]), delay=chance.random() / 200) for _ in range(5000)]
    receiver.script("/", *replies, 200)
    endpoints = [db.endpoint(receiver.url(), max_concurrency=chance.randint(1, 8)).id for _ in range(4)]
    for _ in range(400):
        with db.connection.transaction(force_rollback=chance.random() < 0.2):
            db.dispatch_many(chance.randint(1, 3))
            db.call(
                chance.choice(["pause_endpoint", "enable_endpoint", "enable_endpoint", "ping"]),
                chance.choice(endpoints),
            )
            latest = db.run("SELECT id FROM angarium.deliveries ORDER BY id DESC LIMIT 30")
            db.call(chance.choice(["cancel", "redeliver"]), chance.choice(latest).id)

    def is_drained():
        db.run("SELECT angarium.enable_endpoint(id) FROM angarium.endpoints WHERE status = 'paused'")
        return db.value("SELECT count(*) = 0 FROM angarium_internal.queue")

    wait_for(is_drained)
    sent = sorted(uuid.UUID(request.headers["webhook-id"]) for request in receiver.requests)
    assert sent == sorted(a.delivery_id for a in db.attempts() if a.response_code)
    last_outcome = {a.delivery_id: a.outcome for a in db.attempts()}
    last_outcome |= {a.delivery_id: a.outcome for a in db.attempts() if a.outcome == "delivered"}
    ends = {"succeeded": "delivered", "exhausted": "failed", "gone": "gone", "canceled": "canceled"}
    assert {d.id: ends[d.state] for d in db.run("SELECT * FROM angarium.deliveries")} == last_outcome


@pytest.mark.one_server
def test_what_the_worker_puts_back_is_claimed_in_the_same_transaction(db, receiver):
    receiver.script("/", 500, Reply(held=True))
    db.configure(retry_schedule="0ms")
    db.endpoint(receiver.url())
    db.dispatch()
    receiver.wait(2)
    assert db.value("SELECT q.xmin = a.xmin FROM angarium_internal.queue q, angarium_internal.attempts a")
