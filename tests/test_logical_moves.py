"""Moving to another server by logical replication sends each event once. This is the manual's recipe."""

import pytest

from .harness.database import Database, refused
from .harness.waiting import wait_for


@pytest.mark.parametrize("same_oid", [True, False])
def test_a_move_of_all_tables_sends_each_event_once(own_cluster, receiver, same_oid):
    old, cluster = Database.create(own_cluster(wal_level="logical"), "app"), own_cluster()
    old.run("CREATE TABLE t (id int PRIMARY KEY); SELECT angarium.watch('t', 't', '{id}')")
    old.endpoint(receiver.url())
    rows = iter(range(1000))

    def write(db, count):
        for _ in range(count):
            db.run("INSERT INTO t VALUES (%s)", next(rows))

    write(old, 20)
    old.run("CREATE PUBLICATION move FOR ALL TABLES")
    oid = old.value("SELECT oid FROM pg_database WHERE datname = 'app'")
    cluster.execute(f"CREATE DATABASE app OID = {oid + (not same_oid)}")
    old.cluster.run("pg_dump", "--schema-only", "--no-publications", "-f", cluster.home / "schema", "app")
    cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", "schema", "app")
    with (cluster.data / "angarium.key").open("a") as keys:
        keys.write((old.cluster.data / "angarium.key").read_text())
    new = Database(cluster, "app")
    new.run(f"CREATE SUBSCRIPTION move CONNECTION '{old.cluster.url('app')}' PUBLICATION move")
    write(old, 10)
    wait_for(lambda: not new.run("SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r'"), 60)
    write(old, 10)
    old.wait_for_states(succeeded=40)
    new.wait_for_states(succeeded=40)
    assert new.troubles() == {"resumed"}
    with refused("55000", 'subscription "move" still writes'):
        new.call("resume")

    old.configure(enabled="off")
    write(old, 5)
    new.wait_for_states(succeeded=40, pending=5)
    new.run("DROP SUBSCRIPTION move")
    assert (new.troubles(), len(receiver.requests)) == ({"resumed"}, 40)
    assert new.call("resume")[0]
    write(new, 5)
    new.wait_for_states(succeeded=50)
    assert sorted(request.json["data"]["new"]["id"] for request in receiver.requests) == list(range(50))
    assert "ERROR" not in cluster.log().replace('ERROR:  subscription "move"', "") and new.troubles() == set()


def test_a_subscribers_watch_that_no_longer_fires_for_replicated_rows_is_reported(own_cluster):
    old, new = (Database.create(own_cluster(wal_level="logical"), "app") for _ in range(2))
    old.run("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t")
    new.run("CREATE TABLE t (id int PRIMARY KEY); SELECT angarium.watch('t', 't', '{id}')")
    new.run(f"CREATE SUBSCRIPTION s CONNECTION '{old.cluster.url('app')}' PUBLICATION p")
    assert new.troubles() == set()
    new.run("ALTER TABLE t DISABLE TRIGGER ALL; ALTER TABLE t ENABLE TRIGGER ALL")
    assert "misses replicated changes" in new.value("SELECT problem FROM angarium.watches")
