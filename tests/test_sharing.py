"""Several delivery workers on one database."""

import os
import signal
from collections import defaultdict

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for


def workers(db):
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'angarium delivery worker' AND datname = 'app'"
    return [pid for (pid,) in db.run(query)]


def senders(db):
    return db.value("SELECT count(DISTINCT claimed_by) FROM angarium_internal.queue")


def test_workers_share_the_endpoints_and_keep_each_cap_rate_and_order(own_cluster, receiver):
    db = Database.create(own_cluster(**{"angarium.workers": 3}), "app")
    for n in range(40):
        receiver.script(f"/{n}", Reply(held=True))
        db.endpoint(receiver.url(f"/{n}"), max_concurrency=2)
    db.endpoint(receiver.url("/limited"), rate_limit=20)
    db.run("SELECT angarium.dispatch('a', to_jsonb(n), ordering_key => (n % 3)::text) FROM generate_series(1, 30) n")
    db.wait_for_states(delivering=80, pending=1120, succeeded=30)
    assert senders(db) == 3
    wait_for(lambda: "angarium_requests_in_flight 80" in db.call("metrics")[0])
    receiver.release()
    db.wait_for_states(succeeded=1230)

    lines = defaultdict(list)
    for request in receiver.requests:
        lines[request.path, request.json["data"] % 3].append(request.json["data"])
    assert all(line == sorted(line) for line in lines.values()) and len(receiver.requests) == 1230
    assert {receiver.peak[f"/{n}"] for n in range(40)} == {2}
    limited = [request.at for request in receiver.requests if request.path == "/limited"]
    assert limited[-1] - limited[0] > 1.3


def test_a_workers_death_and_a_new_number_of_them_strand_nothing(own_cluster, receiver):
    db = Database.create(own_cluster(**{"angarium.workers": 4}), "app")
    receiver.script("/", Reply(held=True))
    for _ in range(60):
        db.endpoint(receiver.url(), max_concurrency=1, http_timeout="1min")
    db.dispatch_many(5)
    receiver.wait(60)
    os.kill(workers(db)[0], signal.SIGTERM)
    interrupted = len(db.attempts(1))
    receiver.wait(60 + interrupted)
    assert 0 < interrupted < 60 and senders(db) == 4

    for count in (2, 5):
        db.run(f"ALTER SYSTEM SET angarium.workers = {count}")
        db.cluster.stop()
        sent = len(receiver.requests)
        db.cluster.start()
        db.reconnect()
        receiver.wait(sent + 60)
        assert senders(db) == count
    receiver.release()
    db.wait_for_states(succeeded=300)


def test_hooks_and_the_url_predicate_reach_every_worker(own_cluster, receiver):
    db = Database.create(own_cluster(**{"angarium.workers": 3}), "app")
    db.run('CREATE FUNCTION source(jsonb) RETURNS jsonb RETURN \'{"X-A": "b"}\'::jsonb')
    db.run("CREATE FUNCTION no(text) RETURNS boolean RETURN false")
    for n in range(30):
        db.endpoint(receiver.url(), header_source="source" if n % 2 else None, rate_limit=0.5)
    db.dispatch_many(2)
    receiver.wait(30)
    db.call("set_url_predicate", "no")
    db.wait_for_states(succeeded=30, blocked=30)
    assert sum("x-a" in request.headers for request in receiver.requests) == 15
