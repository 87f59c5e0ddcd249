"""A user's function ends at its time limit, whatever it catches and wherever it is called from."""

import json

import psycopg
import pytest

CATCHES_FOR_EVER = """
    LOOP BEGIN
        INSERT INTO seen VALUES ('1');
        LOOP BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN END; END LOOP;
    EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP"""


@pytest.fixture(autouse=True)
def short_limit(db, app):
    db.configure(handler_timeout="200ms")


def test_a_sync_handler_that_catches_its_cancellation_times_out_and_the_session_lives(db, app):
    db.source(mode="sync")
    app.call("route", "in", "*", app.define("stubborn", CATCHES_FOR_EVER))
    assert db.receive_signed("in", {"id": "1", "type": "a"}).status == 500
    assert (db.inbox()[0].error, db.run("TABLE seen")) == ("public.stubborn failed: timed out after 200ms", [])


def test_so_does_a_verifier_a_signer_and_a_url_predicate(db, app):
    app.source(verify="function", verifier=app.define("verifier", CATCHES_FOR_EVER, "r angarium.request", "boolean"))
    assert db.receive("in", "{}").status == 401
    db.configure(enabled="off")
    endpoint = db.endpoint("https://127.0.0.1/", signer=db.define("signer", CATCHES_FOR_EVER, gives="jsonb"))
    with pytest.raises(psycopg.Error, match="timed out after 200ms"):
        db.call("preview", db.call("ping", endpoint.id)[0])
    db.call("set_url_predicate", db.define("predicate", CATCHES_FOR_EVER, "url text", "boolean"))
    with pytest.raises(psycopg.Error, match="timed out after 200ms"):
        db.endpoint("https://127.0.0.1/")


def test_a_shorter_limit_inside_a_handler_holds(db):
    db.configure(handler_timeout="1min")
    slow_to_read = '$.a like_regex "((a|b|^|$){0,40}){0,40}"'
    body = json.dumps({"endpoint": {"url": "https://app.test/", "filter": slow_to_read}})
    token = "angarium.create_token(1, permit_filter => true)"
    call = f"angarium.api({token}, 'POST', '/endpoints', convert_to('{body}', 'UTF8'))"
    db.source(mode="sync")
    db.call("route", "in", "*", db.define("handler", f"RETURN {call}", gives="angarium.response"))
    assert "filter takes too long to read" in db.receive_signed("in", {"id": "1", "type": "a"}).body


def test_an_outer_limit_ends_an_inner_function_and_the_outer_one_too(db, app):
    db.source("inner", mode="sync")
    db.source("outer", mode="sync")
    app.call("route", "inner", "*", app.define("stubborn", CATCHES_FOR_EVER))
    again = """LOOP PERFORM angarium.receive('inner', s.body, s.headers)
               FROM angarium.signed_request('inner', '{"type": "a"}') s; END LOOP"""
    db.call("route", "outer", "*", db.define("again", again))
    assert db.receive_signed("outer", {"id": "1", "type": "a"}).status == 500
    assert [message.error for message in db.inbox()] == ["public.again failed: timed out after 200ms"]
