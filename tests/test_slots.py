"""When process slots are short, a request that hangs holds up neither its own database nor others."""

from collections import Counter

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for

# The launchers of angarium and of logical replication take one each.
TAKEN_SLOTS = 2


def test_a_worker_that_waits_for_a_hanging_request_goes_on_sending(own_cluster, receiver):
    db = Database.create(own_cluster(max_worker_processes=TAKEN_SLOTS + 1), "app")
    db.run("CREATE TABLE seen (event jsonb)")
    db.call("on_event", "endpoint_verified", db.define("note", "INSERT INTO public.seen VALUES (event)"))
    receiver.script("/hangs", Reply(held=True))
    db.endpoint(receiver.url("/hangs"), owner="hangs", http_timeout="10min")
    db.dispatch(owner="hangs")
    receiver.wait()
    db.call("verify_endpoint", db.endpoint(receiver.url(), status="unverified").id)
    wait_for(lambda: "slots" in db.troubles())
    db.run("SELECT pg_sleep(4)")
    for sent in range(1, 4):
        db.dispatch()
        db.wait_for_states(succeeded=sent, delivering=1)

    receiver.release()
    wait_for(lambda: db.run("TABLE seen"))
    assert db.outcomes() == ["delivered"] * 4


def test_hanging_requests_keep_no_other_database_waiting_and_still_end(own_cluster, receiver):
    cluster = own_cluster(max_worker_processes=TAKEN_SLOTS + 4)
    databases = [Database.create(cluster, f"app_{n}") for n in range(10)]
    receiver.script("/hangs", Reply(held=True))
    for db in databases:
        db.endpoint(receiver.url("/hangs"), owner="hangs", http_timeout="10min")
        db.endpoint(receiver.url())
    for db in databases:
        db.dispatch(owner="hangs")
    receiver.wait(4)
    for sent in (1, 2):
        for db in databases:
            db.dispatch()
        for db in databases:
            wait_for(lambda db=db, sent=sent: db.states().get("succeeded") == sent, 40)

    receiver.release()
    for db in databases:
        db.wait_for_states(succeeded=3)
    tries = Counter(request.headers["webhook-id"] for request in receiver.requests)
    assert max(tries.values()) <= 2


def test_a_receiver_that_takes_two_seconds_gets_each_event_once(own_cluster, receiver):
    cluster = own_cluster(max_worker_processes=TAKEN_SLOTS + 3)
    databases = [Database.create(cluster, f"app_{n}") for n in range(9)]
    receiver.script("/", Reply(delay=2))
    for db in databases:
        db.endpoint(receiver.url())
    for db in databases:
        db.dispatch()
    for db in databases:
        db.wait_for_states(succeeded=1)
    assert len(receiver.requests) == len(databases)
