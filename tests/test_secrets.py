"""Secrets at rest, and the key file."""

import base64

import psycopg
import pytest
from standardwebhooks import Webhook

from .harness.database import Database, refused
from .harness.waiting import wait_for

KEY = b"a very recognisable signing key!"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def test_no_secret_reaches_a_table_the_wal_or_the_log(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    arguments = f"secret => '{SECRET}', custom_headers => '{{\"X-Token\": \"tok-en-123\"}}'"
    url = receiver.url(host="user:pass-word-123@127.0.0.1")
    with refused("22023", "private address"):
        db.run(f"SELECT angarium.create_endpoint('{url}', {arguments})")
    for call in [f"sign('{SECRET}', NULL, 1, '')", f"hmac_check('{SECRET}', '', '', 'crc')"]:
        with pytest.raises(psycopg.DataError):
            db.run(f"SELECT angarium.{call}")
    assert db.value("SHOW log_min_error_statement") == "error"
    db.run(f"SELECT angarium.create_endpoint('{url}', {arguments}, allow_private_network => true)")
    db.dispatch()
    (request,) = receiver.wait()
    assert Webhook(SECRET).verify(request.body, request.headers) and request.headers["x-token"] == "tok-en-123"

    db.wait_for_states(succeeded=1)
    db.cluster.stop()
    secrets = [
        KEY,
        SECRET[6:].encode(),
        b"tok-en-123",
        b"pass-word-123",
        request.headers["authorization"].encode(),
    ]
    for file in filter(lambda path: path.is_file(), db.cluster.home.rglob("*")):
        contents = file.read_bytes()
        assert not [secret for secret in secrets if secret in contents], file


def test_the_key_file_makes_itself_once(own_cluster):
    cluster = own_cluster()
    key_file = cluster.data / "angarium.key"
    wait_for(lambda: "Back it up" in cluster.log())
    key = key_file.read_bytes()
    assert key_file.stat().st_mode & 0o777 == 0o600
    cluster.stop()
    cluster.start()
    Database.create(cluster, "app").endpoint("https://127.0.0.1/")
    assert key_file.read_bytes() == key


def test_deliveries_wait_for_a_missing_key_and_use_no_attempt(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    db.endpoint(receiver.url(), secret=SECRET)
    key_file = db.cluster.data / "angarium.key"
    old_key = key_file.read_text()
    key_file.unlink()
    db.dispatch()
    wait_for(lambda: "wait for the key" in db.cluster.log())

    db.let_worker_catch_up(receiver)
    assert (db.states(), db.outcomes()) == ({"pending": 1, "succeeded": 1}, ["delivered"])
    with key_file.open("a") as keys:
        keys.write(old_key)
    db.wait_for_states(succeeded=2)
    assert Webhook(SECRET).verify(receiver.requests[1].body, receiver.requests[1].headers)


def test_no_error_or_plan_puts_a_secret_in_the_log(db):
    db.run("""LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_verbose = on;
              SET auto_explain.log_nested_statements = on; SET log_parameter_max_length_on_error = -1""")
    create = "angarium.create_endpoint('ftp://a.test/', {} => 'whsec_sesame_1')"
    failing = [
        (f"DO $$ BEGIN PERFORM {create.format('secret')}; END $$",),
        (f"DO $$ BEGIN PERFORM {create.format('mistyped')}; END $$",),
        ("SELECT 1 'whsec_sesame_1'",),
        ("SELECT angarium.pause_endpoint(%s)", "whsec_sesame_1"),
        ("SELECT angarium.create_endpoint('ftp://a.test/', secret => %s)", "sesame"),
        ("SELECT angarium.create_endpoint('https://a.test/', custom_headers => %s)", '{"a": "sesame",}'),
    ]
    for statement in failing:
        with pytest.raises(psycopg.Error):
            db.run(*statement)
    db.endpoint("https://127.0.0.1/", custom_headers='{"a": "sesame"}')
    db.source(verify="github", secret="sesame")
    log = db.cluster.log()
    assert log.count("ERROR") == len(failing) and "sesame" not in log
