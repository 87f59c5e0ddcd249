"""From dispatch to the receiver and into the log."""

import json
import re

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from .harness.receiver import Reply
from .harness.waiting import wait_for


def test_a_trigger_delivers_a_webhook_that_the_official_library_verifies(db, receiver):
    endpoint = db.endpoint(receiver.url("/hook"), "{invoice.*}", owner=7)
    db.run("""
        CREATE TABLE invoices (id int, account int);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN PERFORM angarium.dispatch('invoice.paid', to_jsonb(NEW), NEW.account); RETURN NULL; END $$;
        CREATE TRIGGER announce AFTER INSERT ON invoices FOR EACH ROW EXECUTE FUNCTION announce();
        INSERT INTO invoices VALUES (1, 7), (2, 8);
    """)
    db.wait_for_states(succeeded=1)

    (request,), delivery, (attempt,) = receiver.requests, db.delivery(), db.attempts()
    body = Webhook(endpoint.signing_secret).verify(request.body, request.headers)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", body.pop("created_at"))
    assert body == {"id": str(delivery.id), "event": "invoice.paid", "data": {"id": 1, "account": 7}}
    assert request.line == "POST /hook HTTP/1.1"
    assert request.headers["webhook-id"] == str(delivery.id)
    assert request.headers["content-type"] == "application/json"
    assert request.headers["user-agent"] == "Angarium/0.2.0"
    with pytest.raises(WebhookVerificationError):
        Webhook(endpoint.signing_secret).verify(request.body + b" ", request.headers)
    assert db.call("verify", endpoint.signing_secret, json.dumps(request.headers), request.body)[0]

    assert (delivery.owner, delivery.attempt_count, delivery.next_attempt_at) == ("7", 1, None)
    assert delivery.last_attempt_at == attempt.created_at
    assert (attempt.delivery_id, attempt.endpoint_id, attempt.event) == (
        delivery.id,
        endpoint.id,
        "invoice.paid",
    )
    assert (attempt.attempt, attempt.outcome, attempt.error) == (1, "delivered", None)
    assert (attempt.response_code, attempt.response_body) == (200, "ok")
    assert 0 < attempt.duration < 10


def test_each_endpoint_gets_its_own_id_and_signature(db, receiver):
    secrets = {f"/{n}": db.endpoint(receiver.url(f"/{n}")).signing_secret for n in range(700)}
    db.dispatch()
    db.wait_for_states(succeeded=700)
    assert sorted(request.path for request in receiver.requests) == sorted(secrets)
    ids = {Webhook(secrets[r.path]).verify(r.body, r.headers)["id"] for r in receiver.requests}
    assert len(ids) == 700
    assert db.value("SELECT count(*) FROM angarium.events") == 1


@pytest.mark.parametrize(
    "payload",
    [
        '{"zz":1,"a":2,"a":3}',
        '{"big":1e400,"long":123456789012345678901234567890,"exact":0.10}',
        r'{"text":"é\u00e9\u0000😀\"\\"}',
        "[" * 5000 + "]" * 5000,
        '"' + "0123456789" * 1_000_000 + '"',
    ],
    ids=["key order", "numbers", "text", "nesting", "10 MB"],
)
def test_the_payload_arrives_byte_for_byte(db, receiver, payload):
    db.endpoint(receiver.url())
    db.dispatch('say "hi" \\ ☃', payload)
    (request,) = receiver.wait()
    head, data = request.body.split(b',"data":', 1)
    assert data == payload.encode() + b"}"
    assert json.loads(head + b"}")["event"] == 'say "hi" \\ ☃'


def test_user_and_password_become_basic_auth_and_the_query_is_untouched(db, receiver):
    db.endpoint(receiver.url("/?sp=%2Fa&q='x'", host="u:p@127.0.0.1"))
    db.dispatch()
    (request,) = receiver.wait()
    assert (request.path, request.headers["authorization"]) == ("/?sp=%2Fa&q='x'", "Basic dTpw")


def test_only_what_commits_is_sent(db, receiver):
    db.endpoint(receiver.url())
    with db.connection.transaction(force_rollback=True):
        db.dispatch("rolled.back")
    with db.connection.transaction():
        with db.connection.transaction(force_rollback=True):
            db.dispatch("savepoint.rolled.back")
        with db.connection.transaction():
            db.dispatch("savepoint.kept")
    db.let_worker_catch_up(receiver)
    db.wait_for_states(succeeded=2)
    assert [r.json["event"] for r in receiver.requests if r.path == "/"] == ["savepoint.kept"]


def test_a_prepared_transaction_is_sent_when_it_commits(db, receiver):
    db.endpoint(receiver.url())
    for name in ["kept", "dropped"]:
        db.run(f"BEGIN; SELECT angarium.dispatch('{name}', '1'); PREPARE TRANSACTION '{name}'")
    db.let_worker_catch_up(receiver)
    assert [request.path for request in receiver.requests] == ["/probe"]
    db.run("ROLLBACK PREPARED 'dropped'")
    db.run("COMMIT PREPARED 'kept'")
    db.wait_for_states(succeeded=2, timeout=5)
    assert receiver.requests[1].json["event"] == "kept"


def test_a_transaction_that_commits_after_later_ones_is_not_missed(db, receiver):
    db.endpoint(receiver.url())
    with db.another() as slow, slow.connection.transaction():
        slow.dispatch("early")
        db.dispatch_many(100)
        db.wait_for_states(succeeded=100)
    db.wait_for_states(succeeded=101, timeout=5)


def test_dispatch_touches_no_network_and_does_not_wait_for_the_worker(db, receiver, nameserver):
    nameserver.zone["app.test"] = ["127.0.0.1"]
    db.endpoint(receiver.url(host="app.test"))
    db.configure(enabled="off")
    nameserver.queries.clear()
    db.dispatch()
    paused = "SELECT FROM pg_stat_activity WHERE query = 'paused: angarium.enabled is off'"
    wait_for(lambda: db.run(paused))
    assert (db.states(), nameserver.queries, receiver.connections) == ({"pending": 1}, [], 0)
    db.configure(enabled="on")
    db.wait_for_states(succeeded=1)


def test_connections_are_kept_alive_and_a_closed_one_costs_no_attempt(db, receiver):
    receiver.script("/", 200, 200, Reply(close=True), 200, Reply(raw=b"", close=True), 200)
    db.endpoint(receiver.url())
    for count in range(1, 6):
        db.dispatch()
        db.wait_for_states(succeeded=count)
    assert [request.connection for request in receiver.requests] == [1, 1, 1, 2, 2, 3]
    assert db.outcomes() == ["delivered"] * 5


def test_the_worker_publishes_statistics_for_autovacuum(db, receiver):
    db.endpoint(receiver.url())
    db.dispatch_many(10_000)
    db.wait_for_states(succeeded=10_000, timeout=60)
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == len(receiver.requests)
    counted = "SELECT n_tup_del, n_tup_hot_upd FROM pg_stat_user_tables WHERE relname = 'queue'"
    wait_for(lambda: db.row(counted).n_tup_del == 10_000, timeout=5)
    assert db.row(counted).n_tup_hot_upd >= 10_000
    db.run("ALTER SYSTEM SET autovacuum_naptime = 1")
    db.dispatch_many(500)
    db.configure()
    wait_for(lambda: db.value("SELECT autovacuum_count FROM pg_stat_user_tables WHERE relname = 'queue'"), timeout=90)
