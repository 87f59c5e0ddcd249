"""Users' functions as signer, header source and URL predicate."""

import hashlib

import pytest
from standardwebhooks import Webhook

from .harness.database import refused
from .harness.waiting import wait_for


@pytest.fixture
def app(db):
    db.run("CREATE ROLE app LOGIN; SELECT angarium.allow('app', 'admin'); GRANT CREATE ON SCHEMA public TO app")
    with db.another("app") as session:
        yield session


def define(session, name, body, takes="request jsonb", gives="jsonb"):
    return session.define(name, body, takes, gives)


def test_a_signer_signs_each_attempt_with_its_own_roles_rights(db, app, receiver):
    signer = define(
        app,
        "signer",
        """RETURN jsonb_build_object('X-Role', current_user, 'X-Time', request ->> 'timestamp', 'X-Sig',
           md5(concat_ws('.', request ->> 'secret', request ->> 'id', request ->> 'attempt', request ->> 'body')))""",
    )
    receiver.script("/", 500, 200)
    app.endpoint(receiver.url(), signer=signer, secret="plain secret", retry_schedule="1ms")
    db.dispatch(payload='{"z": 1e400, "a": "\\u0000é"}')
    db.wait_for_states(succeeded=1)
    for attempt, request in enumerate(receiver.requests, 1):
        signed = f"plain secret.{request.headers['webhook-id']}.{attempt}.".encode() + request.body
        assert (request.headers["x-sig"], request.headers["x-role"]) == (
            hashlib.md5(signed).hexdigest(),
            "app",
        )
        assert abs(int(request.headers["x-time"]) - request.at) < 5 and "webhook-signature" not in request.headers
    assert db.call("preview", db.delivery().id).headers["x-role"] == "app"


@pytest.mark.one_server
def test_a_header_source_runs_once_for_each_attempt_beside_the_built_in_signature(db, app, receiver):
    app.run("CREATE SEQUENCE tokens")
    source = define(app, "source", "RETURN jsonb_build_object('Authorization', nextval('tokens')::text)")
    secret = app.endpoint(receiver.url(), header_source=source, custom_headers='{"authorization": "0"}')[1]
    db.dispatch_many(500)
    db.wait_for_states(succeeded=500)
    assert sorted(int(request.headers["authorization"]) for request in receiver.requests) == list(range(1, 501))
    assert all(Webhook(secret).verify(request.body, request.headers) for request in receiver.requests)
    assert not db.run("SELECT FROM angarium_internal.hook_calls")


@pytest.mark.parametrize(
    ("option", "body", "cause"),
    [
        ("signer", "RETURN NULL", "it returned no header"),
        ("signer", "RETURN (request ->> 'secret')::int", 'type integer: "whsec_(secret)="'),
        ("signer", "PERFORM FROM pg_authid", "permission denied"),
        ("header_source", """RETURN '{"webhook-signature": "v1,"}'""", "reserved"),
        ("header_source", """RETURN '{"a": "b\\r\\nc: d"}'""", "line break"),
        ("header_source", "RETURN '[]'", "not a JSON object"),
    ],
)
def test_a_hook_that_fails_costs_an_attempt_and_nothing_is_sent(db, app, receiver, option, body, cause):
    app.endpoint(receiver.url(), retry_schedule="1ms", **{option: define(app, "hook", body)})
    db.dispatch()
    db.wait_for_states(exhausted=1)
    assert [(a.outcome, cause in a.error) for a in db.attempts()] == [("failed", True)] * 2
    assert receiver.connections == 0
    with refused("38000", cause):
        db.call("preview", db.delivery().id)


@pytest.mark.one_server
def test_a_hanging_hook_delays_no_plain_endpoint_and_others_only_once(db, app, receiver):
    db.configure(handler_timeout="1s", retry_schedule="1h")
    app.endpoint(receiver.url(), "{slow}", header_source=define(app, "slow", "PERFORM pg_sleep(60)"))
    app.endpoint(receiver.url(), "{quick}", header_source=define(app, "quick", "RETURN NULL"))
    db.dispatch_many(50, "slow")
    wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    db.let_worker_catch_up(receiver)
    assert db.states() == {"delivering": 50, "succeeded": 1}
    db.dispatch("quick")
    db.wait_for_states(pending=50, succeeded=2, timeout=10)


@pytest.mark.one_server
def test_a_pause_stops_a_delivery_that_waits_for_its_hook(db, app, receiver):
    source = define(app, "source", "PERFORM pg_advisory_xact_lock(1); RETURN NULL")
    endpoint = app.endpoint(receiver.url(), header_source=source)
    db.run("SELECT pg_advisory_lock(1)")
    db.dispatch()
    db.wait_for_states(delivering=1)
    db.call("pause_endpoint", endpoint.id)
    db.wait_for_states(pending=1)
    db.run("SELECT pg_advisory_unlock(1)")
    db.call("enable_endpoint", endpoint.id)
    db.wait_for_states(succeeded=1)
    assert len(receiver.requests) == 1


def test_the_url_predicate_holds_at_registration_and_at_delivery(db, app, receiver):
    early = db.endpoint(receiver.url("/no"))
    body = "RETURN CASE WHEN url LIKE '%/yes' THEN current_user = 'app' END"
    app.call("set_url_predicate", define(app, "allowed", body, "url text", "boolean"))
    good = db.endpoint(receiver.url("/yes"))
    for function, *arguments in [
        ("create_endpoint", receiver.url("/no")),
        ("update_endpoint", good.id, receiver.url("/no")),
        ("send", receiver.url("/no"), "a", "{}"),
    ]:
        with refused("22023", "URL is refused"):
            db.call(function, *arguments, allow_private_network=True)
    db.dispatch()
    db.wait_for_states(succeeded=1, blocked=1)

    db.call("set_url_predicate", None)
    db.call("ping", early.id)
    db.wait_for_states(succeeded=2, blocked=1)
    assert [request.path for request in receiver.requests] == ["/yes", "/no"]
