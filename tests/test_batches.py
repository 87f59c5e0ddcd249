"""Inbound requests that share a transaction in angarium serve."""

import hmac
import json
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from .harness.serving import http, serving
from .harness.waiting import wait_for


def post(origin, number, source="in", secret="secret", size=0):
    """Sends a request, and leaves its answer unread."""
    body = json.dumps({"n": number, "padding": "x" * size}).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"x-hub-signature-256": signature, "x-github-delivery": str(number), "x-github-event": "push"}
    client = HTTPConnection(origin.removeprefix("http://"), timeout=30)
    client.request("POST", f"/in/{source}", body, headers)
    return client


def statuses(clients):
    return [client.getresponse().status for client in clients]


@contextmanager
def gathering(db, origin):
    """Keeps the only connection for batches busy, so that what is posted meanwhile has to wait together."""
    with db.connection.transaction():
        db.run("SELECT pg_advisory_xact_lock(0)")
        first = post(origin, "first")
        wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        yield
        # Connections are read in the order in which they came.
        assert http.get(f"{origin}/openapi.json").status_code == 200
    assert statuses([first]) == [200]


def transactions(db, source):
    """The number of its messages, and of the transactions that stored them."""
    return db.row("SELECT count(*), count(DISTINCT began) AS distinct FROM stored WHERE source = %s", source)


@pytest.fixture
def origin(db):
    db.source(verify="github", secret="secret")
    db.run("CREATE TABLE stored (source text, began xid8)")
    note = "INSERT INTO public.stored SELECT NEW.source, pg_current_xact_id() FROM pg_advisory_xact_lock_shared(0)"
    db.define("note", f"{note}; RETURN NEW", "", "trigger")
    db.run("""CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON angarium_internal.inbox INITIALLY DEFERRED
              FOR EACH ROW EXECUTE FUNCTION note()""")
    with serving(db, "--pool-size", 4) as (_, origin):
        yield origin


def test_waiting_requests_share_a_transaction_and_each_has_its_own_answer(db, origin):
    db.call("create_source", "other", "github", "secret", options='{"response": {"status": 202}}')
    with gathering(db, origin):
        good = [post(origin, number) for number in range(10)]
        odd = [post(origin, 3), post(origin, 20, secret="wrong"), post(origin, 21, "none"), post(origin, 3, "OTHER")]
        large = post(origin, 22, size=100_000)
    assert (statuses(good), statuses(odd), statuses([large])) == ([200] * 10, [200, 401, 404, 202], [200])
    assert {message.message_id for message in db.inbox()} == {"first", "22", *map(str, range(10))}
    assert (transactions(db, "in"), transactions(db, "other")) == ((12, 3), (1, 1))


def test_a_request_that_fails_or_hangs_up_costs_its_batch_nothing(db, origin):
    db.run("ALTER TABLE angarium_internal.inbox ADD CHECK (message_id <> '1')")
    with gathering(db, origin):
        clients = [post(origin, number) for number in range(4)]
        clients.pop(2).close()
    assert statuses(clients) == [200, 500, 200]
    assert {message.message_id for message in db.inbox()} - {"2"} == {"first", "0", "3"}


def test_a_sync_handler_has_a_transaction_to_itself_and_holds_up_no_batch(db, origin):
    db.call("create_source", "slow", "github", "secret")
    db.call("route", "slow", "push", db.define("wait", "PERFORM pg_advisory_xact_lock_shared(1)"), mode="sync")
    db.run("SELECT pg_advisory_lock(1)")
    with gathering(db, origin):
        slow = [post(origin, number, "slow") for number in range(8)]
        quick = post(origin, 0)
    wait_for(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == 4)
    assert statuses([quick, post(origin, 1)]) == [200, 200]
    db.run("SELECT pg_advisory_unlock(1)")
    assert (statuses(slow), transactions(db, "slow")) == ([200] * 8, (8, 8))


def test_a_repeat_that_waits_for_a_lock_holds_up_no_other(db, origin):
    assert statuses([post(origin, 0)]) == [200]
    with db.another() as other, other.connection.transaction(force_rollback=True):
        other.run("DELETE FROM angarium_internal.inbox")
        with gathering(db, origin):
            repeat, *others = [post(origin, number) for number in range(4)]
        assert statuses([*others, post(origin, 4)]) == [200] * 4
    assert (statuses([repeat]), len(db.inbox())) == ([200], 6)


def try_receive(db):
    query = """SELECT (angarium.try_receive('in', body, headers)).status
               FROM angarium.signed_request('in', '{}', '{"X-GitHub-Event": "push"}')"""
    return db.value(query)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("route('in', 'push', 'keep')", 200),
        ("route('in', 'push', 'keep', 'sync')", None),
        ("route('in', 'push', 'keep'), angarium.update_source('parent', '{\"mode\": \"sync\"}')", None),
        ("route('in', 'push', 'answer')", None),
        ("route('in', 'push', 'answer', 'async')", 200),
        ("route_schema('in', 'hooks')", None),
        ("route_schema('in', 'hooks', 'async')", 200),
        ("route_schema('in', 'hooks', 'async', 'rename')", None),
        ("update_source('parent', '{\"parser\": \"parse\"}')", None),
    ],
)
def test_try_receive_stores_nothing_where_a_function_could_run_at_once(db, change, status):
    db.source("parent", "github", "secret")
    db.call("create_source", "in", parent="parent")
    db.run("CREATE SCHEMA hooks")
    db.define("keep", "NULL")
    db.define("hooks.push", "NULL")
    db.define("answer", "RETURN angarium.respond()", "jsonb", "angarium.response")
    db.define("rename", "RETURN 'a'", "text", "text")
    db.define("parse", "RETURN '1'", "angarium.request", "jsonb")
    db.run(f"SELECT angarium.{change}")
    assert try_receive(db) == status
    # Not even a row that was rolled back.
    assert (db.value("SELECT pg_relation_size('angarium_internal.inbox')") > 0) == (status == 200)


def test_try_receive_runs_no_handler_that_became_sync_behind_its_route(db):
    db.configure(enabled="off")
    db.source(verify="github", secret="secret")
    db.call("route", "in", "push", db.define("keep", "NULL"))
    assert try_receive(db) == 200
    db.run("DROP FUNCTION keep")
    db.define("keep", "RETURN angarium.respond()", "jsonb", "angarium.response")
    assert (try_receive(db), len(db.inbox())) == (None, 1)
