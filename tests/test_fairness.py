"""Caps, shares and bounds while receivers are slow."""

import resource
from pathlib import Path

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for


def test_a_hanging_receiver_delays_no_other_and_no_transaction_stays_open(db, receiver):
    receiver.script("/hang", Reply(held=True))
    for path in ["/hang"] + ["/"] * 99:
        db.endpoint(receiver.url(path))
    db.dispatch()
    db.wait_for_states(delivering=1, succeeded=99)
    activity = "SELECT state, query, xact_start, backend_xmin, backend_xid FROM pg_stat_activity WHERE pid = %s"
    worker = db.worker_pid()
    wait_for(lambda: db.row(activity, worker) == ("idle", "sending: 1 requests in flight", None, None, None))
    receiver.release()
    db.wait_for_states(succeeded=100)


def test_requests_in_flight_reach_but_never_pass_each_endpoints_cap(db, receiver):
    for path, options in {"/default": {}, "/own": {"max_concurrency": 3}}.items():
        receiver.script(path, *[Reply(held=True)] * 64, Reply(delay=0.005))
        db.endpoint(receiver.url(path), **options)
    db.dispatch_many(500)
    receiver.wait(67)
    db.wait_for_states(delivering=67, pending=933)
    receiver.release()
    db.wait_for_states(succeeded=1000)
    assert receiver.peak == {"/default": 64, "/own": 3}
    assert db.outcomes() == ["delivered"] * 1000


def test_one_owner_with_thousands_in_flight_starves_no_other(db, receiver):
    db.configure(http_timeout="2min")
    receiver.script("/hang", Reply(held=True))
    for _ in range(500):
        db.endpoint(receiver.url("/hang"), owner="slow")
    db.endpoint(receiver.url("/"), owner="healthy")
    db.dispatch_many(10, owner="slow")
    receiver.wait(2000)
    db.dispatch_many(1000, owner="healthy")
    wait_for(lambda: db.states().get("succeeded") == 1000)
    assert receiver.peak["/hang"] < 2560
    receiver.release()
    db.wait_for_states(succeeded=6000)


def test_what_was_claimed_ahead_goes_back_when_the_receiver_hangs(db, receiver):
    receiver.script("/", *[200] * 200, Reply(held=True))
    db.endpoint(receiver.url(), max_concurrency=2)
    db.dispatch_many(1000)
    db.wait_for_states(succeeded=200, delivering=2, pending=798)
    db.let_worker_catch_up(receiver)
    assert db.states() == {"succeeded": 201, "delivering": 2, "pending": 798}
    receiver.release()
    db.wait_for_states(succeeded=1001)
    assert len(receiver.requests) == len(db.attempts()) == 1001


def test_payloads_in_flight_stay_within_their_budget(db, receiver):
    db.configure(max_bytes_in_flight="16MB")
    receiver.script("/", Reply(delay=0.02))
    for _ in range(20):
        db.endpoint(receiver.url())
    db.run("SELECT angarium.dispatch('big', to_json(repeat('x', 1 << 20))) FROM generate_series(1, 10)")
    db.wait_for_states(succeeded=200, timeout=60)
    assert 2 <= receiver.peak["/"] <= 16
    status = Path(f"/proc/{db.worker_pid()}/status").read_text()
    assert int(status.split("RssAnon:")[1].split()[0]) < 64 * 1024


def test_slow_deliveries_fit_a_limit_of_1024_descriptors(own_cluster, receiver):
    db = Database.create(own_cluster(limits={resource.RLIMIT_NOFILE: 1024}), "app")
    receiver.script("/", Reply(delay=0.2))
    for n in range(100):
        # Each host has idle connections of its own, which count against the limit too.
        db.endpoint(receiver.url(host=["127.0.0.1", "localhost", f"{n}.localhost"][n % 3]))
    worker = db.worker_pid()
    db.dispatch_many(50)
    db.wait_for_states(succeeded=5000, timeout=60)
    assert (db.outcomes(), db.worker_pid()) == (["delivered"] * 5000, worker)
    assert receiver.peak["/"] > 300


def test_a_row_that_a_user_has_locked_holds_up_no_other(db, receiver):
    receiver.script("/held", Reply(held=True))
    db.endpoint(receiver.url("/held"), "{held}")
    db.endpoint(receiver.url(), "{test}")
    db.dispatch("held")
    receiver.wait()
    db.configure(enabled="off")
    db.dispatch()
    with db.another() as locker, locker.connection.transaction():
        locker.run("SELECT FROM angarium_internal.queue FOR UPDATE")
        db.configure(enabled="on")
        receiver.release()
        db.dispatch_many(10)
        db.wait_for_states(succeeded=10, pending=1, delivering=1)
    db.wait_for_states(succeeded=12, timeout=5)
    assert len(receiver.requests) == 12
