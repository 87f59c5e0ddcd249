"""idempotency_key, deliver_at and filters."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from .harness.database import Database, refused
from .harness.waiting import wait_for


def test_a_key_gives_its_owners_first_event_until_that_is_pruned(db, receiver):
    endpoint = db.endpoint(receiver.url(), "{test}")
    db.endpoint(receiver.url(), owner=2)
    assert db.dispatch("unwanted", idempotency_key="k") is None
    first = db.dispatch(idempotency_key="k")
    assert db.dispatch(payload='{"other": 1}', idempotency_key="k") == first
    assert db.dispatch("unwanted", idempotency_key="k") == first
    assert len({first, db.dispatch(idempotency_key="k", owner=2), db.dispatch(idempotency_key="K")}) == 3
    db.wait_for_states(succeeded=3)
    db.call("prune", "0")
    assert db.dispatch(idempotency_key="k", endpoints=[endpoint.id]) not in (first, None)


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.one_server
def test_one_key_in_two_transactions_at_once_gives_one_event(db, receiver, ending):
    db.endpoint(receiver.url())
    db.run("CREATE ROLE app LOGIN; SELECT angarium.allow('app', 'dispatch')")
    with db.another("app") as one, db.another("app") as other, ThreadPoolExecutor() as pool:
        one.run("BEGIN")
        first = one.dispatch(idempotency_key="k")
        second = pool.submit(other.dispatch, idempotency_key="k")
        wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        one.run(ending)
        assert (second.result() == first) == (ending == "COMMIT")
    assert db.run("SELECT id FROM angarium.events") == [(second.result(),)]
    db.wait_for_states(succeeded=1)


def test_a_delivery_waits_for_its_time_also_across_a_restart(own_cluster, receiver):
    cluster = own_cluster()
    with Database.create(cluster, "later") as db:
        db.endpoint(receiver.url())
        at = datetime.now(UTC) + timedelta(seconds=2)
        assert db.delivery_of(db.dispatch("later", deliver_at=at)).next_attempt_at == at
        db.dispatch("far", deliver_at="9999-01-01")
        db.dispatch("past", deliver_at="-infinity")
        db.wait_for_states(succeeded=1, pending=2)
    cluster.stop()
    cluster.start()
    request = wait_for(lambda: [request for request in receiver.requests if request.json["event"] == "later"])[0]
    assert 0 <= request.at - at.timestamp() < 5


def test_bad_options_are_refused(db):
    for state, cause, options in [
        ("22023", "must not be blank", {"idempotency_key": " "}),
        ("22023", "must not be blank", {"ordering_key": ""}),
        ("54000", "longer than 255", {"idempotency_key": "é" * 256}),
        ("22023", "infinity", {"deliver_at": "infinity"}),
        ("22023", "reserved", {"event": "angarium.delivery_exhausted"}),
    ]:
        with refused(state, cause):
            db.dispatch(**options)


def test_a_read_only_transaction_cannot_dispatch(db):
    db.endpoint("http://127.0.0.1/", status="paused")
    db.run("SET default_transaction_read_only = on")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.dispatch()


PAYLOAD = {"total": 150, "paid": False, "email": "a@acme.test", "items": [{"n": 1}, {"n": 2}], "was": 100}
FILTERS = {
    "$.total > 100": True,
    "$.total > 200": False,
    '$ ? (@.total > 100 && @.email starts with "a@")': True,
    "$.items[*] ? (@.n == 3)": False,
    "$.items[*].n == 2": True,
    "$.paid": False,
    "$.paid ? (@ == false)": True,
    "$.email": True,
    "!exists($.missing)": True,
    r'$.email like_regex "^[a-z]+@ACME\\.test$" flag "i"': True,
    "strict $.total != $.was": True,
    "$.items.size() * 2 == 4": True,
    "strict $.missing.key == 1": False,
    "$.total / 0 > 1": False,
    "$.email.double() > 1": False,
}


@pytest.mark.parametrize("cast", ["jsonb", "json", "text"])
def test_a_filter_decides_which_endpoints_get_a_delivery(db, cast):
    db.configure(enabled="off")
    for text in FILTERS:
        db.endpoint("http://127.0.0.1/", name=text, filter=text)
    db.run(f"SELECT angarium.dispatch('test', %s::{cast})", json.dumps(PAYLOAD))
    reached = db.run("SELECT name FROM angarium.endpoints WHERE id IN (SELECT endpoint_id FROM angarium.deliveries)")
    assert {name for (name,) in reached} == {text for text, matches in FILTERS.items() if matches}


def test_an_event_that_no_filter_wants_is_not_stored(db, receiver):
    endpoint = db.endpoint(receiver.url(), filter="$.n == 1")
    assert db.dispatch(payload='{"n": 2}') is None
    db.call("update_endpoint", endpoint.id, reset=["filter"])
    assert db.dispatch(payload='{"n": 2}')


@pytest.mark.parametrize(
    "text",
    [
        "$.**.**.** == 1",
        "$[0, 0][0, 0] == 1",
        "$.keyvalue().keyvalue()",
        "$.a[*] ? (exists($.a[*]))",
        "$.a[$.b] == 1",
        "$.a == $.b",
        "strict $.a[*] == $.b.*",
        "$ ? (@.a < @.b[0 to last])",
        "$.a == $variable",
        '$.a.datetime() > "2020-01-01".datetime()',
        r'$.a like_regex "(a*)*\\1"',
        '$.a like_regex "(a{50}){50}"',
        '$.a like_regex "($|^)*a"',
        '$.a like_regex "(?=a)b"',
        " || ".join(["$.a == 1"] * 33),
        "$[*] ? (@" + " + 1" * 17 + " == 0)",
        "$[*] ? (" + " || ".join(f'"" like_regex "a{n}"' for n in range(5)) + ")",
        '$.a like_regex "[!-\\\\\U0010fffd]" flag "i"',
    ],
)
def test_a_filter_that_could_stall_or_fail_a_dispatch_is_refused(db, text):
    with refused("22023", "filter"):
        db.endpoint("http://127.0.0.1/", filter=text)
