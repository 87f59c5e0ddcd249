"""Bodies, routes and handlers."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for

SEEN = "INSERT INTO seen VALUES (event, current_user)"
MULTIPART = (
    '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\né\r\n'
    '--b\r\nContent-Disposition: form-data; name="f"; filename="x.bin"\r\n\r\n123\r\n--b--\r\n'
)


def seen(db):
    return [event for (event,) in db.run("SELECT event FROM seen")]


@pytest.mark.parametrize(
    ("body", "content_type", "payload"),
    [
        ('\ufeff{"t": "a\\u0000"}\r\n', "application/json", {"t": "a\ufffd"}),
        ('{"a": 1}', "application/x-www-form-urlencoded", {"a": 1}),
        ("a=%C3%A9+x&a=%00", "application/x-www-form-urlencoded", {"a": ["é x", ""]}),
        (
            MULTIPART,
            "multipart/form-data; boundary=b",
            {"a": "é", "f": {"filename": "x.bin", "content_type": None, "size": 3}},
        ),
        (MULTIPART[:-9], "multipart/form-data; boundary=b", None),
        ("", "application/json", None),
        ("{", "application/json", None),
        ("\0", "application/json", None),
        ("[" * 100_000, "application/json", None),
        ("1e9999999", "application/json", None),
    ],
    ids=range(10),
)
def test_the_raw_bytes_are_kept_whether_or_not_the_body_parses(db, body, content_type, payload):
    db.source(unparseable_status=422, body="auto")
    assert db.receive_signed("in", body, {"content-type": content_type}).status == (200 if payload else 422)
    (message,) = db.inbox()
    assert (message.body, message.payload) == (body.encode(), payload)
    assert (message.state, bool(message.error)) == (("received", False) if payload else ("unparseable", True))


def test_no_request_makes_receive_raise(db):
    db.configure(max_inbound_bytes=10)
    db.source()
    for arguments, status in [
        ("NULL, NULL, NULL", 404),
        ("'other', '', '{}'", 404),
        ("'in', NULL, NULL, NULL, NULL", 401),
        ("'in', '\\xff00', '[1]', '::'", 401),
        ("""'in', '', '{"Stripe-Signature": {"a": 1}}'""", 401),
        ("'in', '01234567890', '{}'", 413),
        ("'in', '', '{}', repeat('a', 200000)", 431),
    ]:
        assert db.row(f"SELECT * FROM angarium.receive({arguments})") == (status, {}, "")


def test_a_users_parser_can_fail_or_defer(db, app):
    parser = """IF r.body = 'later' THEN PERFORM angarium.retry_later('5s'); END IF;
                RETURN jsonb_build_object('type', (xpath('name(/*)', convert_from(r.body, 'UTF8')::xml))[1])"""
    app.source(parser=app.define("parser", parser, "r angarium.request", "jsonb"))
    answers = [db.receive_signed("in", body)[:2] for body in ["<paid/>", "<", "later"]]
    assert answers == [(200, {}), (200, {}), (503, {"retry-after": "5"})]
    assert [(m.state, m.key) for m in db.inbox()] == [("received", "paid"), ("unparseable", None), ("deferred", None)]


def test_the_status_table_for_sync_handlers(db, app):
    app.source(mode="sync", response={"body": "Hello API Event Received"})
    for key, body in {
        "ok": "NULL",
        "declined": "PERFORM angarium.decline('unknown (old) lead')",
        "later": "PERFORM angarium.retry_later(after => '30s')",
        "soon": "PERFORM angarium.retry_later()",
        "crash": "PERFORM FROM pg_authid",
        "dropped": "NULL",
    }.items():
        app.call("route", "in", key, app.define(f"on_{key}", f"{SEEN}; {body}"))
    app.run("DROP FUNCTION on_dropped")
    db.run("CREATE ROLE web LOGIN; SELECT angarium.allow('web', 'receive')")
    web, ack = db.another("web"), (200, {"content-type": "text/plain; charset=utf-8"}, "Hello API Event Received")

    def answer(body):
        return web.receive("in", *db.call("signed_request", "in", body.encode())[:2])

    expected = {"ok": ack, "declined": ack, "later": (503, {"retry-after": "30"}, ""), "soon": (503, {}, "")}
    expected |= dict.fromkeys(["crash", "dropped", "unknown"], (500, {}, ""))
    assert {key: answer(json.dumps({"type": key})) for key in expected} == expected
    app.call("update_source", "in", '{"otherwise": "ack"}')
    assert (answer('{"type": "unknown"}'), answer("{")) == (ack, ack)

    assert db.run("SELECT * FROM seen") == [({"type": "ok"}, "app")]
    db.wait_for_inbox("handled", "declined", "deferred", "deferred", *["failed"] * 3, "ignored", "unparseable")
    assert db.inbox()[1].error == "unknown (old) lead" and "permission denied" in db.inbox()[4].error
    families = {family.name: family.samples for family in text_string_to_metric_families(db.call("metrics")[0])}
    runs = {sample.labels["outcome"]: sample.value for sample in families["angarium_handler_runs"]}
    assert runs == {"handled": 1, "declined": 1, "deferred": 2, "failed": 1}
    assert all(sample.value > 0 for sample in families["angarium_handler_seconds"])


def test_one_source_mixes_a_shaped_response_with_async_routes(db, app):
    app.source(owner=7, key="X-Kind")
    shaped = "RETURN angarium.respond(format('<a>%s %s</a>', r.owner, r.payload ->> 'n'), 'text/xml', 201)"
    app.call("route", "in", "call", app.define("on_call", shaped, "r angarium.request", "angarium.response"))
    projected = "INSERT INTO seen VALUES (jsonb_build_array(lead_id + 1, tags, note), current_user)"
    app.define("on_lead", projected, "lead_id bigint, tags jsonb, note text DEFAULT 'none'")
    app.call("route", "in", "lead", "on_lead", arguments='{"lead_id": "$.lead.id", "tags": "$.tags"}')
    app.call("route", "in", "*", app.define("otherwise", SEEN))

    assert db.receive_signed("in", {"n": 1}, {"X-KIND": "call"}) == (201, {"content-type": "text/xml"}, "<a>7 1</a>")
    assert db.receive_signed("in", {"lead": {"id": "41"}, "tags": ["a"]}, {"X-Kind": "lead"}) == (200, {}, "")
    assert db.receive_signed("in", {"n": 3}) == (200, {}, "")
    db.wait_for_inbox(*["handled"] * 3)
    assert db.run("SELECT * FROM seen") == [([42, ["a"], "none"], "app"), ({"n": 3}, "app")]


def test_a_schema_routes_by_name_or_through_via(db, app):
    app.run("CREATE SCHEMA hooks")
    app.define("hooks.connection_updated", SEEN)
    app.define("hooks.on_ping", SEEN)
    app.source()
    app.call("route_schema", "in", "hooks", "sync")
    keys = ["Connection.updated", "ping", 'x"); DROP TABLE seen; --', None]
    assert [db.receive_signed("in", {"type": key}).status for key in keys] == [200, 500, 500, 500]
    app.call("route_schema", "in", "hooks", via=app.define("name_for", "RETURN 'on_' || key", "key text", "text"))
    assert db.receive_signed("in", {"type": "ping"}).status == 200
    wait_for(lambda: seen(db) == [{"type": "Connection.updated"}, {"type": "ping"}])


def test_an_async_handler_backs_off_fails_visibly_and_can_be_replayed(db, app):
    app.source(retry_schedule="50ms,100ms")
    app.run("CREATE TABLE ready ()")
    app.call("route", "in", None, app.define("handler", f"{SEEN}; PERFORM 1 / count(*) FROM ready"))
    assert db.receive_signed("in", {"id": 1}).status == 200
    db.wait_for_inbox("failed")
    (message,) = db.inbox()
    assert (message.attempt_count, message.error, seen(db)) == (3, "public.handler failed: division by zero", [])
    app.run("INSERT INTO ready DEFAULT VALUES")
    app.call("replay_message", message.id)
    db.wait_for_inbox("handled")
    assert (seen(db), db.inbox()[0].error) == ([{"id": 1}], None)


def test_retry_later_sets_an_async_handlers_next_run(db, app):
    app.source()
    app.call("route", "in", "*", app.define("handler", "PERFORM angarium.retry_later('1h')"))
    db.receive_signed("in", {})
    (message,) = wait_for(lambda: [message for message in db.inbox() if message.attempt_count])
    assert message.state == "pending" and 3600 <= (message.next_attempt_at - message.received_at).seconds < 3630


def test_a_slow_handler_holds_up_neither_other_sources_nor_a_repeat(db, app):
    db.configure(handler_timeout="1min")
    for name, body in {"slow": "PERFORM pg_advisory_xact_lock(1)", "quick": SEEN}.items():
        app.source(name)
        app.call("route", name, "*", app.define(name, body))
    db.run("SELECT pg_advisory_lock(1)")
    for n in range(5):
        db.receive_signed("slow", {"id": n})
    wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"))
    assert [db.receive_signed(name, {"id": 0}).status for name in ("slow", "quick")] == [200, 200]
    db.wait_for_inbox(*["pending"] * 5, "handled")
    db.run("SELECT pg_advisory_unlock(1)")
    db.wait_for_inbox(*["handled"] * 6)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_copies_that_arrive_at_once_are_handled_once(db, app, mode):
    app.source()
    app.call("route", "in", "*", app.define("handler", f"{SEEN}; PERFORM pg_sleep(0.01)"), mode)

    def send_all(_):
        with db.another() as session:
            return {session.receive_signed("in", {"id": n}).status for n in range(20)}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(send_all, range(6))) == [{200}] * 6
    db.wait_for_inbox(*["handled"] * 20)
    assert sorted(event["id"] for event in seen(db)) == list(range(20))


def test_a_repeat_is_handled_until_one_run_succeeds(db, app):
    app.run("CREATE SEQUENCE runs")
    app.source()
    body = f"""{SEEN}; CASE nextval('runs')
               WHEN 1 THEN RAISE 'no'; WHEN 2 THEN PERFORM angarium.retry_later(); ELSE END CASE"""
    app.call("route", "in", "*", app.define("handler", body), "sync")
    assert [db.receive_signed("in", {"id": "x" * 5000}).status for _ in range(4)] == [500, 503, 200, 200]
    assert (len(seen(db)), [(m.state, m.attempt_count) for m in db.inbox()]) == (1, [("handled", 3)])


def test_one_database_delivers_to_another_once_despite_duplicates_and_a_crash(own_cluster, receiver):
    cluster = own_cluster(synchronous_commit="off", wal_writer_delay="10s")
    sender, db = Database.create(cluster, "sender"), Database.create(cluster, "app")
    secret = sender.endpoint(receiver.url(), retry_schedule=",".join(["50ms"] * 100)).signing_secret
    db.source("in", "standard_webhooks", secret)
    db.run("CREATE TABLE seen (event jsonb, role text); CREATE TABLE gate ()")
    db.call("route", "in", "order.placed", db.define("handler", f"{SEEN}; LOCK gate IN SHARE MODE"))
    db.run("BEGIN; LOCK gate")

    # The receiver plays the web framework, and loses its first answers.
    def forward(request):
        with db.another() as web:
            assert web.receive("in", request.body, request.headers).status == 200

    receiver.script("/", Reply(500), Reply(500), Reply(held=True), 200)
    sender.dispatch("order.placed", '{"n": 1}')
    for request in receiver.wait(3):
        forward(request)
    blocked = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'relation'"
    os.kill(wait_for(lambda: cluster.execute(blocked))[0][0], signal.SIGKILL)
    forward(receiver.wait(4)[3])
    db.reconnect()
    db.wait_for_inbox("handled")
    assert [event["data"] for event in seen(db)] == [{"n": 1}]


def test_an_acknowledged_message_survives_a_crash_with_synchronous_commit_off(own_cluster):
    db = Database.create(own_cluster(synchronous_commit="off"), "app")
    db.source()
    with db.connection.transaction():
        assert db.receive_signed("in", {}).status == 200
        assert db.value("SHOW synchronous_commit") == "on"
    db.cluster.stop("immediate")
    db.cluster.start()
    db.reconnect()
    assert len(db.inbox()) == 1


def test_retention_and_erasure_cover_the_inbox(db, app):
    app.source(owner=1, otherwise="ack")
    app.call("route", "in", "later", app.define("handler", "PERFORM angarium.retry_later('1h')"))
    for key in ["later", "other"]:
        db.receive_signed("in", {"type": key})
    assert db.call("prune", "0").messages == 1
    db.receive_signed("in", {})
    db.configure(inbox_retention="1s")
    db.wait_for_inbox("pending")
    db.call("delete_owner", 1)
    assert not any(db.run(f"TABLE angarium_internal.{name}") for name in ["sources", "routes", "inbox", "inbox_queue"])


def test_a_message_that_did_not_parse_is_parsed_again_when_it_is_replayed(db, app):
    app.run("CREATE TABLE ready ()")
    app.source(parser=app.define("parser", "RETURN 7 / count(*) FROM ready", "r angarium.request", "jsonb"))
    app.call("route", "in", "*", app.define("handler", SEEN))
    db.receive_signed("in", "raw")
    app.call("replay_message", db.inbox()[0].id)
    db.wait_for_inbox("unparseable")
    app.run("INSERT INTO ready DEFAULT VALUES")
    app.call("replay_message", db.inbox()[0].id)
    db.wait_for_inbox("handled")
    assert seen(db) == [7]


def test_a_sync_handler_does_not_lend_the_callers_deferred_triggers_any_rights(db, app):
    app.source()
    app.call("route", "in", "*", app.define("handler", SEEN), "sync")
    signed = app.call("signed_request", "in", b"{}")
    db.run("CREATE ROLE web LOGIN; SELECT angarium.allow('web', 'receive')")
    web = db.another("web")
    web.run("CREATE TEMP TABLE bait (); CREATE TEMP TABLE ran_as (role text)")
    web.define("pg_temp.note", "INSERT INTO pg_temp.ran_as VALUES (current_user); RETURN NULL", "", "trigger")
    web.run("""CREATE CONSTRAINT TRIGGER note AFTER INSERT ON bait INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION pg_temp.note()""")
    with web.connection.transaction():
        web.run("INSERT INTO bait DEFAULT VALUES")
        assert web.receive("in", signed.body, signed.headers).status == 200
    assert web.run("TABLE ran_as") == [("web",)]


def test_an_error_that_quotes_a_signal_or_a_response_that_cannot_be_sent_is_a_failure(db, app):
    app.source(mode="sync")
    app.call("route", "in", "quotes", app.define("quotes", "RAISE '%', event ->> 'text'"))
    for text in ["angarium.decline(x)", "y failed: angarium.retry_later(1)"]:
        assert db.receive_signed("in", {"type": "quotes", "text": text}).status == 500
    app.define("answers", f"{SEEN}; RETURN angarium.respond(status => 100)", gives="angarium.response")
    app.call("route", "in", "answers", "answers")
    assert db.receive_signed("in", {"type": "answers"}).status == 500
    db.wait_for_inbox(*["failed"] * 3)
    assert "invalid status" in db.inbox()[2].error and seen(db) == []
