"""delete_owner leaves nothing of the tenant."""

import json

import pytest

from .harness.waiting import wait_for

TENANT = "tenant-to-erase"


def traces(db):
    tables = db.run("SELECT tablename FROM pg_tables WHERE schemaname = 'angarium_internal'")
    found = "SELECT FROM angarium_internal.{} t WHERE strpos(t::text, %s) > 0"
    return [table for (table,) in tables if db.run(found.format(table), TENANT)]


def wait_until_erased(db):
    wait_for(lambda: not db.run("TABLE angarium_internal.erasures") and not traces(db))


def test_operational_events_about_the_tenant_go_and_others_stay(db, receiver):
    receiver.script("/gone", 410)
    receiver.script("/fails", 500)
    db.endpoint(receiver.url("/fails"), "{angarium.*}", retry_schedule="1h")
    db.endpoint(receiver.url(), "{angarium.*}")
    db.endpoint(receiver.url(), "{angarium.*}", status="paused")
    for owner in (TENANT, "other"):
        db.endpoint(receiver.url("/gone"), owner=owner)
        db.dispatch(owner=owner)
    db.wait_for_states(gone=2, succeeded=2, pending=2)
    db.attempts(at_least=6)
    db.call("delete_owner", TENANT)
    assert (db.states(), len(db.attempts())) == ({"gone": 1, "succeeded": 1, "pending": 1}, 3)
    assert db.value("SELECT count(*) FROM angarium_internal.missed") == 1
    wait_until_erased(db)


@pytest.mark.parametrize("how", ["open", "prepared", "old snapshot"])
@pytest.mark.one_server
def test_what_an_open_transaction_writes_is_erased_and_a_new_tenant_of_that_name_is_kept(db, receiver, how):
    for options in ({}, {"status": "paused"}, {"filter": "$.n == 1"}):
        db.endpoint(receiver.url(), owner=TENANT, **options)
    db.source(owner=TENANT)

    def write():
        app.dispatch(owner=TENANT, idempotency_key="a")
        app.dispatch(payload=json.dumps({"n": 1, "pad": "x" * 300_000}), owner=TENANT, idempotency_key="b")
        app.receive_signed("in", {"id": "1"})

    with db.another() as app:
        app.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        if how != "old snapshot":
            write()
        if how == "prepared":
            app.run("PREPARE TRANSACTION 'p'")
        db.call("delete_owner", TENANT)
        wait_for(lambda: db.run("SELECT FROM angarium_internal.erasures WHERE noticed_at < now() - interval '1.5s'"))
        if how == "old snapshot":
            write()
        app.run("COMMIT PREPARED 'p'" if how == "prepared" else "COMMIT")
    wait_until_erased(db)
    assert receiver.requests == []

    db.endpoint(receiver.url(), owner=TENANT)
    with db.connection.transaction():
        db.call("delete_owner", TENANT)
        db.endpoint(receiver.url(), owner=TENANT)
        db.dispatch(owner=TENANT)
    wait_for(lambda: not db.run("TABLE angarium_internal.erasures"))
    db.wait_for_states(succeeded=1)


@pytest.mark.parametrize("how", ["deleted endpoint", "send"])
def test_an_open_write_is_erased_also_if_the_tenant_has_no_endpoint_left(db, receiver, how):
    with db.another() as app, app.connection.transaction():
        if how == "send":
            app.call("send", receiver.url(), "a", "{}", owner=TENANT, allow_private_network=True)
        else:
            endpoint = db.endpoint(receiver.url(), owner=TENANT)
            app.dispatch(owner=TENANT, idempotency_key="a")
            db.call("delete_endpoint", endpoint.id)
        db.call("delete_owner", TENANT)
    wait_until_erased(db)
