"""Input is taken as it was meant, or refused. It never does something else."""

import json
import uuid

import pytest

from .harness.database import refused

URL = "https://127.0.0.1/hook"


def stored(db, endpoint, column):
    return getattr(db.endpoint_row(endpoint), column)


def api(db, method, path, attributes=None, **policy):
    body = json.dumps({"endpoint": attributes} if attributes else {"since": "2020-01-01T00:00:00.5+01:00"})
    response = db.call("api", f"Bearer {db.call('create_token', 1, **policy)[0]}", method, path, body.encode())
    return response.status, json.loads(response.body)


def test_quotes_come_off_a_pattern_and_a_url(db):
    endpoint = db.endpoint(f" <{URL}>\n", "{'invoice.paid', “user.*”}")
    assert (stored(db, endpoint, "url"), stored(db, endpoint, "subscribed_events")) == (URL, ["invoice.paid", "user.*"])
    for patterns in ("{'a.b, c.d'}", ['["a.b"]'], ["a.\u200bb"], ["a.%"], ["a.b;"]):
        with refused("22023", "event pattern"):
            db.endpoint(URL, patterns)
    for url in (f'{URL}"', f"{URL},", f"{URL} {URL}", f"{URL},{URL}", f"{URL}\u200b/a"):
        with refused("22023", "endpoint URL"):
            db.endpoint(url)


def test_a_number_or_a_uuid_is_one_owner_however_it_is_spelt(db):
    db.configure(enabled="off")
    tenant = uuid.uuid4()
    db.endpoint(URL, owner="42\n")
    db.endpoint(URL, owner=str(tenant).upper())
    db.run("CREATE TABLE t (tenant text); SELECT angarium.watch('t', 't', '{tenant}', owner_column => 'tenant')")
    assert all(db.dispatch(owner=owner) for owner in (42, " 42\r\n", tenant, str(tenant).upper()))
    db.run("INSERT INTO t VALUES (%s), ('acme ')", str(tenant).upper())
    assert dict(db.run("SELECT owner, count(*) FROM angarium.deliveries GROUP BY 1")) == {"42": 2, str(tenant): 3}
    for call in (lambda: db.dispatch(owner="acme "), lambda: db.call("create_token", "\ufeffacme")):
        with refused("22023", "white space"):
            call()


@pytest.mark.parametrize("owner", ["42\n", "acme ", str(uuid.UUID(int=0xABC)).upper()])
@pytest.mark.one_server
def test_what_an_earlier_release_stored_keeps_working(db, owner):
    db.configure(enabled="off")
    endpoint = db.endpoint(URL, owner=1)
    as_given = "UPDATE angarium_internal.endpoints SET owner = %s, url = %s, subscribed_events = %s"
    db.run(as_given, owner, f"{URL},", ["'a"])
    db.call("update_endpoint", endpoint.id, name="renamed", url=f"{URL},", subscribed_events=["'a"])
    assert (
        db.delivery_of(db.dispatch("'a", owner=owner)).owner
        == stored(db, db.endpoint(URL, owner=owner), "owner")
        == owner
    )
    db.call("delete_owner", owner)
    assert not db.run("TABLE angarium.endpoints")


@pytest.mark.parametrize(
    "option",
    [
        *({"filter": "$.a"}, {"rate_limit": 5}, {"envelope": "raw"}, {"retry_schedule": "1s"}, {"secret": "s"}),
        *({"events": ["a"]}, {"status": "paused"}, {"owner": 2}),
    ],
)
def test_an_option_that_the_token_may_not_set_is_a_422(db, option):
    endpoint = db.endpoint(URL, owner=1, filter="$.n > 1", rate_limit=0.5).id
    for method, path in [("POST", "/endpoints"), ("PATCH", f"/endpoints/{endpoint}")]:
        status, body = api(db, method, path, {"url": "https://app.test/", **option})
        assert (status, body["details"]) == (422, [f"{next(iter(option))} is not permitted"])
    assert api(db, "PATCH", path, {"filter": None})[0] == 422
    shown = api(db, "GET", path)[1]["endpoint"]
    assert api(db, "PATCH", path, {**shown, "name": "sent back"})[1]["endpoint"]["filter"] == shown["filter"]


def test_respond_takes_a_content_type_from_its_headers(db):
    response = db.call("respond", "<a/>", headers='{"Content-Type": "text/xml", "X-A": "b"}')
    assert response.headers == {"content-type": "text/xml", "x-a": "b"}


def test_a_text_payload_arrives_byte_for_byte(db, receiver):
    db.endpoint(receiver.url(), envelope="raw")
    db.dispatch(payload=' {"a": 1}\r\n')
    assert receiver.wait()[0].body == b' {"a": 1}\r\n'


def test_an_age_needs_its_unit(db):
    for age in ("30", " 1.5 "):
        with refused("22023", "has no unit"):
            db.run(f"SELECT angarium.prune('{age}')")
    assert db.run("SELECT * FROM angarium.prune('30 days')") == db.run("SELECT * FROM angarium.prune('0')")
    db.configure(signing_secret_grace_period="2 Days", delivery_retention="30 days")
    db.call("rotate_secret", db.endpoint(URL).id)
    assert (
        db.value("SELECT round(extract(epoch FROM retired_until[1] - now()) / 3600) FROM angarium_internal.endpoints")
        == 48
    )


@pytest.mark.parametrize(
    "setting",
    [
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "DateStyle = 'SQL, DMY'",
        "bytea_output = escape",
    ],
)
@pytest.mark.one_server
def test_a_sessions_settings_change_no_result(db, receiver, setting):
    db.run(f"DROP EXTENSION angarium; SET {setting}")
    db.run("CREATE EXTENSION angarium")
    endpoint = db.endpoint(receiver.url(), owner=1).id
    assert api(db, "POST", f"/endpoints/{endpoint}/replay") == (202, {"replayed": 0})
    db.source(mode="sync", realm="a b", response={"headers": {"x-a": "r n"}})
    db.call("route", "in", "a", db.define("defers", "PERFORM angarium.retry_later('5s')", "r angarium.request"))
    assert db.receive_signed("in", {"id": "1", "type": "a"})[:2] == (503, {"retry-after": "5"})
    with refused("22023", "cannot be routed to"):
        db.call("route_schema", "in", "public")
    assert "url" in db.call("openapi")[0]["components"]["schemas"]["Endpoint"]["properties"]
    db.run("CREATE TABLE t (a int, b int); SELECT angarium.watch('t', 't', '{a, b}'); ALTER TABLE t DROP b")
    assert (db.value("SELECT columns FROM angarium.watches"), db.troubles()) == (["a"], set())


def test_the_queue_gauge_is_right_at_once(db, receiver):
    def gauge():
        lines = db.call("metrics")[0].splitlines()
        return sum(int(line.split()[-1]) for line in lines if line.startswith("angarium_queue_deliveries"))

    db.configure(enabled="off")
    db.endpoint(receiver.url())
    db.dispatch_many(1000)
    assert gauge() == 1000
    db.configure(enabled="on")
    db.wait_for_states(succeeded=1000)
    assert gauge() == 0
