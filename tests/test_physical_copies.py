"""A copy of the data directory is held, and the server itself and its standbys never are."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from .harness.cluster import SERVER_USER, Cluster, scratch
from .harness.database import Database
from .harness.waiting import wait_for


@pytest.fixture
def production(own_cluster, receiver):
    """It has a delivery queued and a message waiting, which a copy must leave alone."""
    db = Database.create(own_cluster(), "app")
    db.run("CREATE TABLE seen (event jsonb)")
    db.source()
    db.call("route", "in", "*", db.define("handler", "INSERT INTO public.seen VALUES (event)"))
    db.endpoint(receiver.url())
    db.configure(sending_hosts="elsewhere")
    db.wait_for_activity("sending_hosts")
    db.dispatch()
    db.receive_signed("in", {"id": "1", "type": "a"})
    return db


@contextmanager
def copy_of(original, how):
    with scratch() as home:
        copy = Cluster.around(original.bin, home)
        if how == "pg_basebackup":
            original.run("pg_basebackup", "-D", copy.data, "--checkpoint=fast", "--no-sync")
        else:
            original.stop()
            subprocess.run(["cp", "--archive", original.data, copy.data], check=True)
        (copy.data / "postgresql.auto.conf").write_text(f"unix_socket_directories = '{home}'\n")
        with copy:
            yield copy


def assert_it_works(db, receiver):
    db.configure(sending_hosts="")
    wait_for(lambda: db.run("TABLE seen"))
    db.wait_for_states(succeeded=1)
    assert (db.troubles(), len(receiver.requests)) == (set(), 1)


@pytest.mark.parametrize("how", ["pg_basebackup", "cp"])
def test_a_copy_is_held_also_after_a_restart_until_it_is_resumed(production, receiver, how):
    with copy_of(production.cluster, how) as cluster:
        for _ in range(2):
            with Database(cluster, "app") as copy:
                copy.wait_for_activity("call angarium.resume()")
                assert (copy.troubles(), copy.run("TABLE seen"), receiver.requests) == ({"resumed"}, [], [])
            cluster.stop()
            cluster.start()
        with Database.create(cluster, "new") as new:
            new.source()
            assert new.troubles() == set()
        with Database(cluster, "app") as copy:
            assert copy.call("resume")[0]
            assert_it_works(copy, receiver)
        with copy_of(cluster, how) as second, Database(second, "app") as again:
            assert again.troubles() == {"resumed"}


def test_a_restart_a_crash_and_a_new_mount_point_hold_nothing(production, receiver):
    cluster = production.cluster
    for mode in ("fast", "immediate"):
        cluster.stop(mode)
        # What a container's entry point does to its volume.
        cluster.data = cluster.data.rename(cluster.home / mode)
        for file in [cluster.data, *cluster.data.iterdir()]:
            shutil.chown(file, SERVER_USER.pw_uid)
            file.chmod(0o700)
        cluster.start()
    production.reconnect()
    assert_it_works(production, receiver)


@pytest.mark.parametrize("how", ["pg_promote", "by removing standby.signal"])
def test_a_promoted_standby_is_not_held(production, own_cluster, receiver, how):
    cluster = own_cluster(standby_of=production.cluster)
    production.cluster.stop()
    if how == "pg_promote":
        cluster.execute("SELECT pg_promote()")
    cluster.stop()
    (cluster.data / "standby.signal").unlink(missing_ok=True)
    cluster.start()
    assert_it_works(Database(cluster, "app"), receiver)


def test_only_the_listed_hosts_send_and_handle(production, receiver):
    assert (production.troubles(), production.call("resume")[0]) == ({"host"}, False)
    assert (production.run("TABLE seen"), receiver.requests) == ([], [])
    production.configure(sending_hosts=f"elsewhere, {socket.gethostname().upper()}")
    production.wait_for_states(succeeded=1)


def test_a_backup_that_has_not_run_as_a_primary_can_still_become_a_standby(production, receiver):
    original = production.cluster
    with scratch() as home:
        standby = Cluster.around(original.bin, home)
        original.run("pg_basebackup", "-D", standby.data, "--checkpoint=fast", "--no-sync")
        standby.run("postgres", "-D", standby.data, "-C", "shared_memory_size_in_huge_pages")
        (standby.data / "postgresql.auto.conf").write_text(f"unix_socket_directories = '{home}'\n")
        (standby.data / "standby.signal").touch()
        with standby:
            standby.execute("SELECT pg_promote()")
            assert_it_works(Database(standby, "app"), receiver)
