"""What one endpoint's responses and one owner's tokens can store is bounded, and history's size is reported."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from .harness.receiver import Reply

MEGABYTE = 1 << 20


def body_sizes(db, endpoint):
    return [len(attempt.response_body) for attempt in db.attempts() if attempt.endpoint_id == endpoint.id]


def test_a_failing_retry_keeps_only_the_start_of_its_page(db, receiver):
    receiver.script("/", *[Reply(500, b"x" * 29_000)] * 3, Reply(200, b"y" * 5000))
    endpoint = db.endpoint(receiver.url(), retry_schedule="1ms,1ms,1ms")
    db.dispatch()
    db.wait_for_states(succeeded=1)
    assert body_sizes(db, endpoint) == [29_000, 1024, 1024, 5000]


@pytest.mark.one_server
def test_an_endpoints_bodies_share_an_allowance_that_outlasts_the_worker(db, receiver):
    receiver.script("/", Reply(500, "é".encode() * 32_000))
    noisy, other = (db.endpoint(receiver.url(), owner=owner, retry_schedule="") for owner in (1, 2))
    db.dispatch_many(100, owner=1)
    db.wait_for_states(exhausted=100)
    db.run("SELECT pg_terminate_backend(%s, 5000)", db.worker_pid())
    db.dispatch_many(100, owner=1)
    db.dispatch(owner=2)
    db.wait_for_states(exhausted=201)
    sizes = [2 * size for size in body_sizes(db, noisy)]
    assert 0.9 * MEGABYTE < sum(sizes) - 200 * 256 <= MEGABYTE
    assert (sizes[0], set(sizes[20:]), body_sizes(db, other)) == (64_000, {256}, [32_000])

    db.run("UPDATE angarium_internal.endpoints SET responses_refilled_at = responses_refilled_at - interval '3 hours'")
    db.dispatch(owner=1)
    db.wait_for_states(exhausted=202)
    assert body_sizes(db, noisy)[-1] == 32_000


def test_an_owner_gains_nothing_by_having_many_endpoints(db, receiver):
    db.configure(response_bytes_per_day="100kB")
    receiver.script("/", Reply(500, b"x" * 64_000))
    for _ in range(100):
        db.endpoint(receiver.url(), retry_schedule="")
    db.dispatch_many(2)
    db.wait_for_states(exhausted=200)
    assert 900_000 < sum(len(attempt.response_body) - 256 for attempt in db.attempts()) < 1_030_000


def test_the_allowance_can_be_lifted(db, receiver):
    db.configure(response_bytes_per_day=-1)
    receiver.script("/", Reply(500, b"x" * 60_000))
    endpoint = db.endpoint(receiver.url(), retry_schedule="1ms")
    db.dispatch_many(20)
    db.wait_for_states(exhausted=20)
    assert set(body_sizes(db, endpoint)) == {60_000}


def test_an_owners_tokens_share_one_allowance_for_sending(db, receiver):
    db.configure(enabled="off")
    mine, theirs = (db.endpoint(receiver.url(), owner=owner).id for owner in (1, 2))

    def post(owner, path, body=b""):
        return db.call("api", db.call("create_token", owner)[0], "POST", path, body)

    token = db.call("create_token", 1)[0]
    pings = "SELECT (angarium.api(%s, 'POST', %s)).status, count(*) FROM generate_series(1, 1100) GROUP BY 1"
    assert dict(db.run(pings, token, f"/endpoints/{mine}/ping")) == {202: 1000, 429: 100}
    delivery = db.value("SELECT id FROM angarium.deliveries LIMIT 1")
    for path in (f"/endpoints/{mine}/ping", f"/deliveries/{delivery}/redeliver", f"/endpoints/{mine}/replay"):
        refusal = post(1, path, b'{"since": "2020-01-01T00:00:00Z"}')
        assert refusal.status == 429 and 0 < int(refusal.headers["retry-after"]) <= 864
        assert "daily limit" in json.loads(refusal.body)["details"][0]
    assert (post(1, f"/endpoints/{mine}/pause").status, post(2, f"/endpoints/{theirs}/ping").status) == (200, 202)
    assert db.call("ping", mine)[0]
    db.configure(api_sends_per_day=-1)
    assert post(1, f"/endpoints/{mine}/ping").status == 202


def test_health_and_metrics_report_the_size_and_growth_of_history(db, receiver):
    def figures():
        samples = [
            sample for family in text_string_to_metric_families(db.call("metrics")[0]) for sample in family.samples
        ]
        names = ["angarium_history_bytes", "angarium_history_added_bytes_total"]
        return [sum(sample.value for sample in samples if sample.name == name) for name in names]

    db.endpoint(receiver.url())
    before = figures()
    db.run("""SELECT angarium.dispatch('a', jsonb_agg(sha256((n * 1000 + m)::text::bytea)))
              FROM generate_series(1, 50) n, generate_series(1, 600) m GROUP BY n""")
    db.wait_for_states(succeeded=50)
    assert all(MEGABYTE < now - then < 3 * MEGABYTE for now, then in zip(figures(), before, strict=True))
    findings = db.run("SELECT ok, detail FROM angarium.health() WHERE name = 'history'")
    assert findings and all(
        ok and "history takes" in detail and "was added in the" in detail for ok, detail in findings
    )
