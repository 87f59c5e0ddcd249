"""A database as a user of 0.1.0 left it, with a row in every table.

`python -m tests.harness.release SOURCE` writes its dump and key file to tests/releases/, with the
extension that was built in SOURCE. So `fill` may use only what 0.1.0 had.
"""

import shutil
import sys
from pathlib import Path

from standardwebhooks import Webhook

from .cluster import ROOT, Cluster, scratch, stage
from .database import Database
from .receiver import Receiver
from .waiting import wait_for

VERSION = "0.1.0"
FOLDER = ROOT / "tests/releases" / VERSION
SECRET = "whsec_cmVsZWFzZSAwLjEuMA=="
ROLES = "CREATE ROLE shop; CREATE ROLE support; CREATE ROLE backup LOGIN"
QUEUED = 20


def offer_schema(cluster):
    """Lets the cluster create the extension with the release's schema."""
    folder = Path(cluster.execute("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")[0][0]) / "extension"
    shutil.copyfile(ROOT / f"sql/releases/{VERSION}.sql", folder / f"angarium--{VERSION}.sql")


def fill(db, receiver):
    """Leaves sending turned off, and a delivery queued for each of the table's orders."""
    db.run("""
        SELECT angarium.allow('shop', 'dispatch'); SELECT angarium.allow('support', 'manage');
        SELECT angarium.allow('backup', 'admin');
        CREATE TABLE orders (id int PRIMARY KEY, account int, note varchar(10), card text);
        CREATE TABLE tokens AS SELECT angarium.create_token(42, '99 years', create_unverified => true) AS token;
        CREATE VIEW open_deliveries AS SELECT * FROM angarium.deliveries WHERE state = 'pending';
        GRANT ALL ON orders TO shop; GRANT SELECT ON ALL TABLES IN SCHEMA public TO backup;
        SELECT angarium.watch('orders', 'order', '{id, note}', owner_column => 'account', ordering_column => 'account');
        CREATE FUNCTION yes(text) RETURNS boolean RETURN true;
        SELECT angarium.set_url_predicate('yes'), angarium.define_event('order.created', schema => 'true')""")
    db.call("on_event", "endpoint_verified", db.define("fails", "RAISE 'no'"))
    options = {"custom_headers": '{"X-Key": "k"}', "filter": "$.new.id > 0", "secret": SECRET}
    endpoint = db.endpoint(receiver.url(), owner=42, status="unverified", **options)
    db.dispatch(payload='{"new": {"id": 1}, "text": "\\t\\\\ é"}', owner=42, idempotency_key="first")
    db.call("ping", endpoint.id)
    db.source(retry_schedule="366d")
    db.call("route", "in", "*", "fails")
    db.receive_signed("in", {"id": "1", "type": "a"})
    wait_for(lambda: db.run("SELECT FROM angarium.callback_failures") and db.inbox()[0].attempt_count)
    db.configure(enabled="off")
    db.run("INSERT INTO orders SELECT n, 42, 'note', 'hidden' FROM generate_series(1, %s) n", QUEUED)


def orders_sent(receiver):
    """The ids of the orders that arrived, each signed with the stored secret and with the stored header."""
    requests = [request for request in receiver.requests if request.json["event"] == "order.created"]
    assert all(request.headers["x-key"] == "k" for request in requests)
    return [Webhook(SECRET).verify(request.body, request.headers)["data"]["new"]["id"] for request in requests]


def write_dump(source):
    with scratch() as home, Receiver() as receiver, Cluster(stage(home / "postgres", source), home) as cluster:
        cluster.execute(ROLES)
        with Database.create(cluster, "app") as db:
            assert db.value("SELECT extversion FROM pg_extension WHERE extname = 'angarium'") == VERSION
            fill(db, receiver)
        (FOLDER / "dump.sql").write_text(cluster.run("pg_dump", "app"))
        shutil.copyfile(cluster.data / "angarium.key", FOLDER / "angarium.key")


if __name__ == "__main__":
    write_dump(Path(sys.argv[1]))
