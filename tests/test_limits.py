"""Inputs at each limit work and those past it are refused, with 512 MB for each process and 20 s for each statement."""

import json
import random
import resource
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from .harness.database import Database, refused
from .harness.programs import process_memory
from .harness.waiting import wait_for

MEGABYTE = 1 << 20


@pytest.fixture
def db(own_cluster):
    return Database.create(own_cluster(limits={resource.RLIMIT_DATA: 512 * MEGABYTE}, statement_timeout="20s"), "app")


@pytest.mark.parametrize("cast", ["text", "json", "jsonb"])
def test_payloads(db, receiver, cast):
    db.endpoint(receiver.url(), envelope="raw")
    dispatch = f"""SELECT angarium.dispatch('a', ('"' || repeat('x', %s - 2) || '"')::{cast})"""
    for size in (10 * MEGABYTE + 1, 60 * MEGABYTE):
        with refused("54000", "payload is larger than the limit"):
            db.run(dispatch, size)
    assert not db.states()
    db.run(dispatch, 10 * MEGABYTE)
    assert len(receiver.wait()[0].body) == 10 * MEGABYTE


def test_a_backlog_of_payloads_larger_than_the_workers_memory(db, receiver):
    for _ in range(70):
        db.endpoint(receiver.url())
    db.run("SELECT angarium.dispatch('a', to_json(repeat('x', 9 << 20)))")
    db.wait_for_states(succeeded=70, timeout=90)
    assert set(db.outcomes()) == {"delivered"}


def test_inbound_bodies(db):
    db.source()
    text = '{"id": "1", "a": "%s"}'
    assert db.receive_signed("in", text % ("x" * (25 * MEGABYTE - len(text) + 3))).status == 413
    assert not db.inbox()
    assert db.receive_signed("in", text % ("x" * (25 * MEGABYTE - len(text) + 2))).status == 200
    assert db.receive_signed("in", "[" * MEGABYTE).status == 200
    assert db.run("SELECT state FROM angarium.inbox ORDER BY id") == [("received",), ("unparseable",)]


def test_an_endpoints_options(db):
    base = "https://127.0.0.1/"
    options = {
        "URL": (2048, lambda n: {"url": base + "a" * (n - len(base))}),
        "name": (255, lambda n: {"name": "é" * n}),
        "owner": (255, lambda n: {"owner": "é" * n}),
        "pattern is": (255, lambda n: {"events": ["é" * n]}),
        "patterns": (100, lambda n: {"events": [str(each) for each in range(n)]}),
        "headers": (100, lambda n: {"custom_headers": json.dumps({f"x-{each}": "v" for each in range(n)})}),
        "header": (16_384, lambda n: {"custom_headers": json.dumps({"x": "v" * (n - 1)})}),
        "allowed_networks": (100, lambda n: {"allowed_networks": ["127.0.0.1/32"] * n}),
    }
    for cause, (limit, sized) in options.items():
        db.endpoint(**{"url": base, **sized(limit)})
        for size in (limit + 1, 500_000):
            with refused("54000", cause):
                db.endpoint(**{"url": base, **sized(size)})
    assert db.value("SELECT count(*) FROM angarium.endpoints") == len(options)
    assert db.dispatch("é" * 255)
    with refused("54000", "event name"):
        db.dispatch("é" * 256)


def test_endpoints_of_one_owner_also_when_two_transactions_race(db):
    create = "SELECT angarium.create_endpoint('https://127.0.0.1/', allow_private_network => true)"
    db.run(create + " FROM generate_series(1, 999)")
    with db.another() as other, ThreadPoolExecutor() as pool:
        with db.connection.transaction():
            db.run(create)
            second = pool.submit(other.run, create)
            wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        with refused("54000", "at most 1000 endpoints"):
            second.result()


def peak_megabytes(db):
    return process_memory(db.connection.info.backend_pid, "VmHWM") / MEGABYTE


def tree(depth, leaf):
    return {"kind": "a", "children": [tree(depth - 1, leaf)]} if depth else {"kind": leaf}


def test_a_recursive_schema_gives_its_verdict_in_little_memory(db):
    kinds = [{"properties": {"kind": {"const": kind}, "children": {"items": {"$ref": "#"}}}} for kind in "abc"]
    db.call("define_event", "tree", schema=json.dumps({"oneOf": kinds}))
    db.configure(strict_events="on")
    for depth in (13, 60):
        db.dispatch("tree", json.dumps(tree(depth, "b")))
        with refused("22023", "does not match the schema"):
            db.dispatch("tree", json.dumps(tree(depth, "d")))
    assert peak_megabytes(db) < 100


def test_checking_a_schema_has_a_limit_and_can_be_canceled(db):
    schema = {"items": {"allOf": [{"minProperties": 1, "not": {"required": [str(n)]}} for n in range(2000)]}}
    db.call("define_event", "many", schema=json.dumps(schema))
    db.call("define_event", "unique", schema='{"uniqueItems": true}')
    db.configure(strict_events="on")
    objects = json.dumps([{"a": n} for n in range(490_000)])
    db.dispatch("unique", objects)
    with refused("54000", "more than 1000000 values"):
        db.dispatch("unique", json.dumps([0] * 2_000_000))
    with refused("54000", "too costly to check"):
        db.dispatch("many", json.dumps([{"a": 1}] * 5000))
    db.run("SET statement_timeout = '200ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.dispatch("many", objects)


# 27 kB, which jsonb prints as 393 MB.
SWOLLEN = "[" + ",".join(["1e131071"] * 3000) + "]"


@pytest.mark.parametrize("attribute", ["custom_headers", "name", "rate_limit", "subscribed_events", "other"])
def test_numbers_that_print_long_are_refused_in_an_api_body(db, attribute):
    endpoint, token = db.endpoint("https://127.0.0.1/", owner=1).id, db.call("create_token", 1)[0]
    body = f'{{"endpoint": {{"{attribute}": {{"a": {SWOLLEN}}}}}}}'
    response = db.call("api", token, "PATCH", f"/endpoints/{endpoint}", body.encode())
    assert (response.status, json.loads(response.body)["details"]) == (422, ["the body is larger than 1 MB as text"])
    assert peak_megabytes(db) < 100


def test_numbers_that_print_long_are_refused_in_every_argument(db):
    db.source()
    db.define("handler", "NULL", "a int")
    db.endpoint("https://127.0.0.1/")
    url = "'https://127.0.0.1/', allow_private_network => true"
    calls = [f"create_endpoint({url}, {option} => j)" for option in ("custom_headers", "signing", "oauth")]
    calls += ["dispatch('a', j)", "send('https://app.test/', 'a', j)", "define_event('a', schema => j)"]
    calls += ["update_source('in', j)", "signed_request('in', '', j)", "route('in', '*', 'handler', arguments => j)"]
    calls += ["verify('whsec_YQ', j, '')", f"create_endpoint({url}, filter => p)"]
    given = "(SELECT jsonb_build_object('a', %s::jsonb) AS j, %s::jsonpath AS p) given"
    path = "$[" + ",".join(["1e131071"] * 3000) + "]"
    for call in calls:
        with pytest.raises(
            (psycopg.errors.ProgramLimitExceeded, psycopg.errors.InvalidParameterValue), match="(at most|than)"
        ):
            db.run(f"SELECT angarium.{call} FROM {given}", SWOLLEN, path)
    assert db.value(f"SELECT (angarium.receive('in', '', j)).status FROM {given}", SWOLLEN, path) == 431
    assert not db.value(f"SELECT (angarium.hmac_check('s', '', '', signed_at => j)).ok FROM {given}", SWOLLEN, path)
    assert peak_megabytes(db) < 100


@pytest.mark.parametrize("column", ["jsonb", "numeric[]", "pair", "numrange[]", "nummultirange[]"])
def test_numbers_that_print_long_are_not_printed_for_a_watch(db, column):
    db.endpoint("https://127.0.0.1/")
    db.run(
        f"CREATE TYPE pair AS (n int, j jsonb); CREATE TABLE t (v {column}); SELECT angarium.watch('t', 't', '{{v}}')"
    )
    values = {"jsonb": SWOLLEN, "numeric[]": "{" + SWOLLEN[1:-1] + "}", "pair": f'(1,"{SWOLLEN}")'}
    values |= {"numrange[]": ["[1e131071,)"] * 3000, "nummultirange[]": ["{(,1),[1e131071,)}"] * 3000}
    db.run(f"INSERT INTO t VALUES (%s::text{'[]' * ('range' in column)}::{column})", values[column])
    assert "payload is larger than the limit" in db.attempts()[0].error
    assert peak_megabytes(db) < 100


def test_the_least_size_of_jsonb_is_within_an_eighth_of_its_text(db):
    chance = random.Random(1)

    def value(depth):
        items = [] if depth == 0 else [value(depth - 1) for _ in range(chance.choice([0, 1, 3, 40 // depth**2]))]
        number = f"{chance.randrange(-99, 99)}.{chance.randrange(999)}e{chance.choice([0, 3, -3, -70, 300, -300])}"
        members = ",".join(f'"{"k" * place}": {item}' for place, item in enumerate(items))
        scalars = ["0", "null", "false", number, json.dumps(chance.choice(["", "é", "\x01" * 9]))]
        return chance.choice([f"[{','.join(items)}]", f"{{{members}}}"] * depth + scalars)

    query = "SELECT angarium_internal.least_text_size(j), octet_length(j::text) FROM unnest(%s::jsonb[]) j"
    sizes = db.run(query, [value(3) for _ in range(500)])
    assert all(least <= real <= 8 * max(least, 1) for least, real in sizes)


def test_an_inbound_body_of_millions_of_values_is_kept_unparsed(db):
    db.source()
    assert db.receive_signed("in", "[" + '{"a":1},' * 499_000 + "1]").status == 200
    assert db.receive_signed("in", "[" + "1," * (12 * MEGABYTE) + "1]").status == 200
    assert db.run("SELECT state, error FROM angarium.inbox ORDER BY id") == [
        ("received", None),
        ("unparseable", "the body has more than 1000000 values"),
    ]


def test_a_filter_cannot_fill_memory_with_long_numbers(db):
    db.endpoint("https://127.0.0.1/", filter="$[*] ? (@ + 1 < 0)")
    db.dispatch(payload="[" + ",".join(["1e131071"] * 100_000) + "]")
    assert "it takes more than 256 MB" in db.attempts(at_least=1)[0].error


def test_signing_a_large_body_makes_no_copy_of_it(db):
    secret = "whsk_" + "A" * 43
    signature = db.value("SELECT angarium.sign(%s, 'a', 1, repeat('x', n)) FROM unnest(ARRAY[300 << 20]) n", secret)
    assert signature.startswith("v1a,")


def test_memory_that_runs_out_in_rust_ends_only_its_own_session(own_cluster):
    db = Database.create(own_cluster(limits={resource.RLIMIT_DATA: 150 * MEGABYTE}), "app")
    # The query's 96 MB fit, and the list of ids that is made from them does not.
    ids = "array_fill(gen_random_uuid(), ARRAY[6000000])"
    with db.another() as other, pytest.raises(psycopg.errors.OutOfMemory, match="angarium could not get"):
        other.run(f"SELECT angarium.dispatch('a', '1', endpoints => {ids})")
    assert db.value("SELECT 1") == 1
