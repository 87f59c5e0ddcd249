"""The key reaches standbys and upgraded clusters by itself, and can come from the environment or a command."""

import base64
import os
import shutil

import pytest
from standardwebhooks import Webhook

from .harness.cluster import Cluster, scratch
from .harness.database import Database, refused
from .harness.waiting import wait_for


def new_key():
    return base64.b64encode(os.urandom(32)).decode()


def assert_it_signs(db, receiver, endpoint):
    sent = len(receiver.requests)
    db.dispatch()
    request = receiver.wait(sent + 1)[sent]
    assert Webhook(endpoint.signing_secret).verify(request.body, request.headers) and db.troubles() == set()


def preload(cluster):
    cluster.execute("ALTER SYSTEM SET shared_preload_libraries = angarium")
    cluster.stop()
    cluster.start()


def test_a_standby_that_is_older_than_angarium_gets_the_key_which_no_dump_or_wal_shows(own_cluster, receiver):
    primary = own_cluster(shared_preload_libraries="")
    standby = own_cluster(standby_of=primary, shared_preload_libraries="")
    preload(primary)
    with Database.create(primary, "app") as db:
        endpoint = db.endpoint(receiver.url())
        db.call("rotate_key")
        position = db.value("SELECT pg_current_wal_lsn()::text")
    wait_for(lambda: standby.execute(f"SELECT FROM pg_last_wal_replay_lsn() at WHERE at >= '{position}'"))
    key = (primary.data / "angarium.key").read_text().splitlines()[1]
    wal = b"".join(file.read_bytes() for file in (primary.data / "pg_wal").glob("0*"))
    assert key.encode() not in wal and base64.b64decode(key) not in wal
    assert "key_copies" not in primary.run("pg_dump", "app")
    primary.stop("immediate")

    preload(standby)
    standby.execute("SELECT pg_promote()")
    assert_it_signs(Database(standby, "app"), receiver, endpoint)
    assert (standby.data / "angarium.key").read_text().splitlines()[1] == key


@pytest.mark.parametrize("new_has_a_key", [False, True])
def test_pg_upgrade_carries_the_key(own_cluster, receiver, new_has_a_key):
    old = own_cluster()
    with Database.create(old, "app") as db:
        endpoint = db.endpoint(receiver.url())
    old.stop()
    with scratch() as home:
        new = Cluster(old.bin, home)
        if new_has_a_key:
            with new:
                wait_for((new.data / "angarium.key").exists)
                new.stop()
        new.run(
            "pg_upgrade", "--no-sync", "-b", old.bin, "-B", new.bin, "-d", old.data, "-D", new.data, "-U", "postgres"
        )
        shutil.rmtree(old.data)
        with new, Database(new, "app") as upgraded:
            assert_it_signs(upgraded, receiver, endpoint)


def test_pg_upgrade_stops_where_it_cannot(own_cluster):
    old = own_cluster()
    wait_for((old.data / "angarium.key").exists)
    old.stop()
    with scratch() as home:
        new = Cluster(old.bin, home)
        (new.data / "angarium.key").mkdir()
        with pytest.raises(RuntimeError, match="pg_upgrade failed"):
            new.run("pg_upgrade", "-b", old.bin, "-B", new.bin, "-d", old.data, "-D", new.data, "-U", "postgres")
        assert "cannot carry its key file" in next(new.data.rglob("pg_upgrade_server.log")).read_text()


def test_a_key_from_the_environment_seals_and_the_file_still_opens(own_cluster, receiver):
    cluster = own_cluster()
    with Database.create(cluster, "app") as db:
        endpoint = db.endpoint(receiver.url())
    cluster.variables["ANGARIUM_KEY"] = f" {new_key()}, {new_key()}\r\n"
    cluster.stop()
    cluster.start()
    db.reconnect()
    assert_it_signs(db, receiver, endpoint)
    with refused("55000", "cannot add one"):
        db.call("rotate_key")
    db.call("rotate_key", generate=False)
    (cluster.data / "angarium.key").unlink()
    cluster.stop()
    cluster.start()
    db.reconnect()
    assert_it_signs(db, receiver, endpoint)
    assert not (cluster.data / "angarium.key").exists() and not db.run("TABLE angarium_internal.key_copies")


def test_deliveries_wait_while_the_key_command_fails(own_cluster, receiver):
    cluster = own_cluster(**{"angarium.key_command": "cat ../vault"})
    vault = cluster.home / "vault"
    vault.write_text(f"# The fleet's key\n{new_key()}\n")
    db = Database.create(cluster, "app")
    endpoint = db.endpoint(receiver.url())
    hidden = vault.rename(cluster.home / "hidden")
    db.configure()
    db.dispatch()
    db.wait_for_activity("waiting for the key")
    assert "key_command failed" in db.value("SELECT detail FROM angarium.health() WHERE NOT ok")
    hidden.rename(vault)
    db.wait_for_states(succeeded=1)
    wait_for(lambda: not db.troubles())
    assert_it_signs(db, receiver, endpoint)
    assert not (cluster.data / "angarium.key").exists()


@pytest.mark.parametrize("then", ["a secret is sealed", "a worker runs"])
def test_a_key_that_is_put_in_the_file_by_hand_reaches_the_standby(own_cluster, receiver, then):
    primary = own_cluster()
    standby = own_cluster(standby_of=primary)
    with Database.create(primary, "app") as db:
        assert_it_signs(db, receiver, db.endpoint(receiver.url()))
        copies = db.run("TABLE angarium_internal.key_copies")
        key, file = new_key(), primary.data / "angarium.key"
        with db.connection.transaction():
            file.write_text(f"{key}\n{file.read_text()}")
            if then == "a secret is sealed":
                db.source()
                assert db.run("SELECT FROM angarium_internal.key_copies WHERE id <> %s", copies[0].id)
        wait_for(lambda: db.run("TABLE angarium_internal.key_copies") != copies)
    with Database(standby, "app") as replica:
        wait_for(lambda: not replica.troubles() and key in (standby.data / "angarium.key").read_text())
