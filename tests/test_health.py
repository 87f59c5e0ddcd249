"""Each way that deliveries get stuck: health() names it, and the worker waits and recovers."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

from .harness.cluster import SERVER_USER
from .harness.database import Database
from .harness.programs import free_port, is_listening, running
from .harness.serving import post_stripe, serving
from .harness.waiting import wait_for


def test_sending_that_is_turned_off_and_an_old_backlog(db, receiver):
    db.configure(enabled="off")
    db.endpoint(receiver.url())
    paused = db.endpoint(receiver.url(), owner=2)
    db.dispatch(owner=2)
    db.call("pause_endpoint", paused.id)
    db.dispatch(deliver_at="9999-01-01")
    assert db.troubles("0") == {"enabled"}
    db.dispatch()
    assert (db.troubles(), db.troubles("0")) == ({"enabled"}, {"enabled", "backlog"})
    db.configure(enabled="on")
    wait_for(lambda: not db.troubles("0"))


@pytest.mark.parametrize(("slots", "trouble"), [(0, "worker"), (1, "slots")])
def test_no_room_for_the_launcher_or_for_a_worker(own_cluster, receiver, slots, trouble):
    db = Database.create(own_cluster(max_worker_processes=slots, max_logical_replication_workers=0), "app")
    db.endpoint(receiver.url())
    db.source()
    db.call("route", "in", "*", db.define("handler", "NULL"))
    db.dispatch()
    db.receive_signed("in", {"id": "1"})
    wait_for(lambda: db.troubles("0") == {trouble, "backlog", "inbox"})


def test_a_key_file_that_is_missing(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    db.endpoint(receiver.url())
    (db.cluster.data / "angarium.key").unlink()
    assert db.troubles() == {"key"}


def wakeups_in_a_second(pid):
    def wakeups():
        return sum(
            int(line.split()[1]) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "ctxt" in line
        )

    before = wakeups()
    time.sleep(1)
    return wakeups() - before


def test_a_read_only_server_makes_the_worker_wait(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    db.endpoint(receiver.url())
    db.run("ALTER SYSTEM SET default_transaction_read_only = on")
    db.configure()
    db.wait_for_activity("default_transaction_read_only is on")
    db.run("BEGIN READ WRITE; SELECT angarium.dispatch('a', '1'); COMMIT")
    assert wakeups_in_a_second(db.worker_pid()) < 30
    assert (db.troubles(), receiver.requests) == ({"writable"}, [])
    db.run("ALTER SYSTEM RESET ALL")
    db.configure()
    db.wait_for_states(succeeded=1)


def test_a_full_disk_makes_the_worker_wait(own_cluster, receiver):
    db = Database.create(own_cluster(small_wal_files=True), "app")
    db.endpoint(receiver.url())
    worker = db.worker_pid()

    def limit_files_to(size):
        user = SERVER_USER if os.geteuid() == 0 else None
        command = ["prlimit", f"--pid={worker}", f"--fsize={size}:"]
        subprocess.run(command, user=user and user.pw_uid, check=True)

    # The worker's writes to a table beyond its first megabyte now fail, and WAL files are no larger.
    db.configure(enabled="off")
    limit_files_to(1 << 20)
    db.dispatch_many(20_000)
    db.run("CHECKPOINT")
    db.configure(enabled="on")
    db.wait_for_activity("waiting after an error")
    wait_for(lambda: wakeups_in_a_second(worker) < 30)
    assert db.troubles() == {"worker"} and db.cluster.log().count("will try again") < 5

    limit_files_to("unlimited")
    db.wait_for_states(succeeded=20_000, timeout=60)
    assert (db.worker_pid(), len(receiver.requests), db.troubles()) == (worker, 20_000, set())


def test_everything_works_behind_pgbouncer_in_transaction_mode(db, receiver):
    port, home = free_port(), db.cluster.home
    (home / "users").write_text('"postgres" ""\n')
    (home / "pgbouncer.ini").write_text(f"""[databases]\n* = host={home}\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {home}/users
pool_mode = transaction\ndefault_pool_size = 2\nserver_reset_query_always = 1\n""")
    as_user = ["--user", SERVER_USER.pw_name] if os.geteuid() == 0 else []
    url = f"postgresql://postgres@127.0.0.1:{port}/{db.name}"
    with running("pgbouncer", "--quiet", *as_user, home / "pgbouncer.ini"):
        wait_for(lambda: is_listening(port))
        db.cluster.run(
            "psql",
            url,
            "--set=ON_ERROR_STOP=1",
            "-c",
            f"""
            SELECT angarium.create_endpoint('{receiver.url()}', allow_private_network => true),
                   angarium.create_source('in', 'stripe', 'whsec_c2VjcmV0')""",
        )
        (home / "script").write_text("SELECT angarium.dispatch('a', '1', idempotency_key => random()::text)")
        db.cluster.run("pgbench", "-n", "-c8", "-t25", "-f", "script", url)
        db.wait_for_states(succeeded=200)
        with serving(db, DATABASE_URL=url) as (_, origin):
            assert {post_stripe(origin, f'{{"id": "{n}"}}').status_code for n in range(20)} == {200}
    assert len(db.inbox()) == 20


def test_a_reload_another_drop_and_a_fast_stop_are_prompt_under_load(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    Database.create(db.cluster, "other").connection.close()
    db.endpoint(receiver.url())
    db.dispatch_many(100_000)
    receiver.wait(500)
    worker = db.worker_pid()
    db.configure(user_agent="reloaded")
    wait_for(lambda: receiver.requests[-1].headers["user-agent"] == "reloaded", timeout=5)
    db.run("SET statement_timeout = '10s'")
    db.run("DROP DATABASE other")
    os.kill(worker, signal.SIGINT)
    sent = len(receiver.wait(len(receiver.requests) + 500))
    db.cluster.run("pg_ctl", "stop", "-D", db.cluster.data, "-t", 10)
    assert sent < 100_000


@pytest.mark.parametrize("setting", ["allowed_hosts", "nameservers", "proxy"])
def test_a_mistyped_network_setting_in_a_file_lifts_no_restriction(own_cluster, receiver, setting):
    db = Database.create(own_cluster(), "app")
    db.endpoint(receiver.url())
    db.cluster.stop()
    file = db.cluster.data / "postgresql.auto.conf"
    file.write_text(f"angarium.{setting} = 'a/b:c'\n")
    db.cluster.start()
    db.reconnect()
    db.dispatch()
    wait_for(lambda: db.troubles() == {"worker"})
    with pytest.raises(psycopg.DataError):
        db.endpoint(receiver.url())
    assert not receiver.requests
    file.write_text("")
    db.cluster.reload()
    db.wait_for_states(succeeded=1)
