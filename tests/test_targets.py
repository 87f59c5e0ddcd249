"""The catalogue, chosen endpoints, one-off sends, and waiting for a result."""

import json

from standardwebhooks import Webhook

from .harness.database import refused
from .harness.receiver import Reply

SCHEMA = {
    "required": ["id"],
    "properties": {"id": {"$ref": "#/$defs/id"}},
    "$defs": {"id": {"type": "integer"}},
}


def test_the_wire_type_is_sent_and_matched_and_stays_the_same_on_retries(db, receiver):
    db.call("define_event", "invoice_paid", "An invoice was paid.", "invoice.paid")
    for patterns in ["{invoice.*}", "{invoice_paid}", "{other}"]:
        db.endpoint(receiver.url(), patterns)
    with db.connection.transaction():
        db.dispatch("invoice_paid")
        db.call("define_event", "invoice_paid", wire_type="changed")
    db.wait_for_states(succeeded=2)
    assert [request.json["event"] for request in receiver.requests] == ["invoice.paid"] * 2
    assert db.row("SELECT name, delivery_count FROM angarium.events") == ("invoice_paid", 2)
    assert db.row("SELECT description, wire_type FROM angarium.event_types") == (None, "changed")


def test_strict_events_refuses_unknown_events_and_payloads_that_miss(db, receiver):
    db.call("define_event", "invoice.paid", schema=json.dumps(SCHEMA))
    endpoint = db.endpoint(receiver.url())
    db.dispatch("invoice.paid", "{}")
    db.configure(strict_events="on")
    with refused("22023", 'event "invoice.payed" is not defined') as caught:
        db.dispatch("invoice.payed", owner="has no endpoint")
    assert "invoice.paid" in caught.value.diag.message_detail
    with refused("22023", "does not match the schema") as caught:
        db.dispatch("invoice.paid", '{"id": "7"}')
    assert "/id" in caught.value.diag.message_detail
    db.dispatch("invoice.paid", '{"id": 7}')
    db.call("define_event", "invoice.paid", schema='{"type": "array"}')
    db.dispatch("invoice.paid", "[]")
    db.call("ping", endpoint.id)
    db.wait_for_states(succeeded=4)
    assert db.call("undefine_event", "invoice.paid")[0]
    with refused("22023", "is not defined"):
        db.dispatch("invoice.paid", "[]")


def test_a_remote_ref_is_refused_and_not_fetched(db, receiver):
    with refused("22023", "JSON Schema is not valid"):
        db.call("define_event", "a", schema=json.dumps({"$ref": receiver.url("/schema")}))
    assert receiver.connections == 0


def test_chosen_endpoints_replace_the_subscribers(db, receiver):
    db.endpoint(receiver.url("/subscriber"))
    chosen = db.endpoint(receiver.url("/chosen"), "{}").id
    paused = db.endpoint(receiver.url("/paused"), status="paused").id
    stranger = db.endpoint(receiver.url("/stranger"), owner="other").id
    with refused("22023", "does not exist for owner"):
        db.dispatch(endpoints=[chosen, stranger])
    assert db.dispatch(endpoints=[]) is None
    db.dispatch(endpoints=[chosen, chosen, paused])
    db.wait_for_states(succeeded=1)
    assert [request.path for request in receiver.requests] == ["/chosen"]


def test_a_one_off_send_is_checked_signed_and_retried(db, receiver):
    with refused("22023", "private address"):
        db.call("send", receiver.url(), "a", "{}")
    receiver.script("/", 500, 200)
    sent = db.call("send", receiver.url(), "a", "[1]", 7, allow_private_network=True, retry_schedule="1ms")
    db.wait_for_states(succeeded=1)
    body = Webhook(sent.signing_secret).verify(receiver.requests[1].body, receiver.requests[1].headers)
    assert (body["id"], body["data"], db.delivery().owner) == (str(sent.delivery_id), [1], "7")
    assert not db.run("SELECT FROM angarium.endpoints") and db.dispatch("a", owner=7) is None
    db.call("prune", "0")
    assert not db.run("SELECT FROM angarium_internal.endpoints")


def test_wait_for_commits_and_returns_the_result(db, receiver):
    receiver.script("/", Reply(500, b"no"), Reply(201, b"yes"), Reply(503, b"later"), Reply(held=True))
    endpoint = db.endpoint(receiver.url(), retry_schedule="300ms").id
    db.run("CREATE ROLE app LOGIN")
    db.call("allow", "app", "manage")
    app = db.another("app")
    assert app.row("CALL angarium.wait_for(angarium.ping(%s))", endpoint) == ("succeeded", 201, "yes", None)
    first = app.row("CALL angarium.wait_for(angarium.ping(%s), first_attempt => true)", endpoint)
    assert (first.response_code, first.response_body) == (503, "later")
    late = app.row("CALL angarium.wait_for(angarium.ping(%s), '200ms')", endpoint)
    assert late.state in ("pending", "delivering") and late.response_code is None
    with refused("P0002", "does not exist"):
        app.run("CALL angarium.wait_for(%s)", endpoint)
