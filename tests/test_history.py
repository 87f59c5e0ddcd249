"""Retention, erasure, and what can be monitored."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from .harness.database import refused
from .harness.receiver import Reply
from .harness.waiting import wait_for


def sizes(db):
    return [db.value(f"SELECT count(*) FROM angarium.{name}") for name in ["delivery_attempts", "deliveries", "events"]]


def make_history(db, receiver, finished):
    """Some finished deliveries, and one event with a finished and a live one."""
    receiver.script("/live", 500)
    db.endpoint(receiver.url())
    db.endpoint(receiver.url("/live"), "{shared}", retry_schedule="1h")
    db.dispatch("shared")
    db.dispatch_many(finished)
    db.attempts(at_least=finished + 2)


def test_prune_deletes_old_history_and_never_live_work(db, receiver):
    make_history(db, receiver, 2500)
    assert db.call("prune", "1h") == (0, 0, 0, 0)
    assert db.call("prune", "0", attempts_only=True) == (2501, 0, 0, 0)
    assert db.call("prune", "0") == (0, 2501, 2500, 0)
    assert (sizes(db), db.states()) == ([1, 1, 1], {"pending": 1})
    with refused("22023", "older_than"):
        db.call("prune", "-1 day")


def test_prune_neither_waits_for_nor_harms_a_redelivery(db, receiver):
    db.endpoint(receiver.url())
    db.dispatch(payload="[7]")
    db.wait_for_states(succeeded=1)
    with db.another() as user, user.connection.transaction():
        user.call("redeliver", db.delivery().id)
        assert db.call("prune", "0")[1:3] == (0, 0)
    assert receiver.wait(2)[1].json["data"] == [7]


def test_each_retention_setting_prunes_by_itself(db, receiver):
    make_history(db, receiver, 1500)
    db.configure(delivery_attempt_retention="1s", delivery_retention="90d")
    wait_for(lambda: sizes(db) == [1, 1502, 1501])
    db.dispatch()
    db.configure(delivery_attempt_retention=-1, delivery_retention="1s")
    wait_for(lambda: sizes(db) == [1, 1, 1])


@pytest.mark.one_server
def test_delete_owner_leaves_no_row_of_the_tenant_even_with_requests_in_flight(db, receiver):
    receiver.script("/doomed", 200, 500, Reply(held=True))
    deleted = db.endpoint(receiver.url(), owner=1)
    db.endpoint(receiver.url("/doomed"), owner=1)
    db.endpoint(receiver.url(), owner=2)
    db.dispatch(owner=2)
    db.dispatch_many(100, owner=1)
    db.attempts(at_least=103)
    db.call("delete_endpoint", deleted.id)
    db.call("delete_owner", 1)
    receiver.release()
    wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE query = 'waiting for deliveries'"))

    tables = db.run("""SELECT table_name FROM information_schema.columns
                       WHERE table_schema = 'angarium_internal' AND column_name = 'owner'""")
    left = {t: db.run(f"SELECT owner FROM angarium_internal.{t}") for (t,) in tables}
    assert {t: rows for t, rows in left.items() if rows} == {
        name: [("2",)] for name in ["endpoints", "events", "finished", "attempts"]
    }


@pytest.mark.one_server
def test_stats_metrics_and_log_lines_agree_and_show_no_secret_or_body(db, receiver):
    db.configure(log_attempts="failures")
    receiver.script("/?token=hidden", 200, 200, Reply(delay=0.3), Reply(503, b"hidden"))
    endpoint = db.endpoint(receiver.url("/?token=hidden"), retry_schedule="1h", max_concurrency=1)
    for count in range(1, 5):
        db.dispatch("an event", '"hidden"')
        db.attempts(at_least=count)

    stats = db.row("SELECT * FROM angarium.endpoint_stats")
    assert (stats.endpoint_id, stats.attempts, stats.success_rate, stats.backlog) == (endpoint.id, 4, 0.75, 1)
    assert stats.last_error == "HTTP 503" and stats.latency_p50 < stats.latency_p95 < stats.latency_p99

    def samples():
        families = text_string_to_metric_families(db.call("metrics")[0])
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    expected = {
        ("angarium_events_total",): 4,
        ("angarium_deliveries_queued_total",): 4,
        ("angarium_requests_in_flight",): 0,
        ("angarium_attempts_total", "delivered"): 3,
        ("angarium_attempts_total", "failed"): 1,
        ("angarium_attempts_total", "blocked"): 0,
        ("angarium_deliveries_finished_total", "succeeded"): 3,
        ("angarium_attempt_duration_seconds_bucket", "+Inf"): 4,
    }
    wait_for(lambda: samples().items() >= expected.items())
    assert samples()["angarium_attempt_duration_seconds_bucket", "0.25"] <= 3

    (line,) = wait_for(lambda: [line for line in db.cluster.log().splitlines() if "angarium attempt" in line])
    assert f'endpoint={endpoint.id} event="an event" attempt=1 outcome=failed forced=false code=503' in line
    assert "hidden" not in f"{db.cluster.log()}{stats}{samples()}"
