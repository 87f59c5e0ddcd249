"""The launcher and the workers through crashes, restarts and DDL."""

import os
import signal
from pathlib import Path

import psycopg
import pytest

from .harness.database import Database, refused
from .harness.receiver import Reply
from .harness.waiting import wait_for


def test_more_databases_than_worker_slots_all_deliver(own_cluster, receiver):
    cluster = own_cluster(max_worker_processes=4)
    databases = [Database.create(cluster, f"app_{n}") for n in range(6)]
    for db in databases:
        db.endpoint(receiver.url(), retry_schedule="500ms")
    receiver.script("/", *[500] * 6, 200)
    for db in databases:
        db.dispatch()
    for db in databases:
        db.wait_for_states(succeeded=1)


def test_busy_databases_take_turns_and_the_log_says_why(own_cluster, receiver):
    cluster = own_cluster(max_worker_processes=3)
    busy, other = Database.create(cluster, "busy"), Database.create(cluster, "other")
    receiver.script("/slow", Reply(delay=0.1))
    busy.endpoint(receiver.url("/slow"), max_concurrency=1)
    other.endpoint(receiver.url())
    busy.dispatch_many(1000)
    receiver.wait()
    other.dispatch()
    other.wait_for_states(succeeded=1)
    receiver.wait(len(receiver.requests) + 2)
    assert set(busy.outcomes()) == {"delivered"}
    assert 'no free background worker slot for database "other"' in cluster.log()


@pytest.mark.parametrize("how", ["immediate", "fast", "kill", "terminate"])
def test_interrupted_deliveries_go_out_again_by_themselves(own_cluster, receiver, how):
    db = Database.create(own_cluster(), "app")
    receiver.script("/", *[Reply(held=True)] * 64, 200)
    db.endpoint(receiver.url(), retry_schedule="")
    db.dispatch_many(100)
    receiver.wait(64)
    if how in ("immediate", "fast"):
        db.cluster.stop(how)
        db.cluster.start()
    else:
        os.kill(db.worker_pid(), signal.SIGKILL if how == "kill" else signal.SIGTERM)
    receiver.wait(164)
    db.reconnect()
    db.wait_for_states(succeeded=100)
    assert db.outcomes() == ["interrupted"] * 64 + ["delivered"] * 100
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 100


def test_a_new_launcher_takes_over_running_workers(db, receiver):
    db.endpoint(receiver.url())
    worker = db.worker_pid()
    launchers = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'angarium launcher'"
    old = db.run(launchers)
    os.kill(old[0].pid, signal.SIGTERM)
    wait_for(lambda: db.run(launchers) not in ([], old))
    db.dispatch()
    db.wait_for_states(succeeded=1)
    assert db.worker_pid() == worker
    os.kill(worker, signal.SIGTERM)
    db.dispatch()
    db.wait_for_states(succeeded=2)


def test_workers_exit_when_the_postmaster_dies(own_cluster):
    db = Database.create(own_cluster(), "app")
    db.worker_pid()
    processes = db.run("SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'angarium%'")
    db.connection.close()
    pid_file = db.cluster.data / "postmaster.pid"
    os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
    pid_file.unlink()

    def is_running(pid):
        try:
            return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return False

    assert len(processes) >= 2
    wait_for(lambda: not any(is_running(pid) for (pid,) in processes))


def test_nothing_is_sent_before_a_synchronous_standby_has_it_and_the_server_still_stops(own_cluster, receiver):
    db = Database.create(own_cluster(synchronous_standby_names="absent", synchronous_commit="off"), "app")
    db.endpoint(receiver.url())
    db.dispatch()
    wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
    db.cluster.stop("fast")
    assert receiver.connections == 0


@pytest.mark.parametrize(
    "command",
    [
        "DROP DATABASE app",
        "DROP DATABASE app (FORCE)",
        "ALTER DATABASE app RENAME TO renamed",
        "CREATE DATABASE copy TEMPLATE app",
    ],
)
def test_a_busy_worker_makes_way_for_the_databases_owner_only(cluster, receiver, command):
    receiver.script("/", Reply(held=True))
    with Database.create(cluster, "app") as db:
        db.run("CREATE ROLE app_owner LOGIN CREATEDB; CREATE ROLE stranger LOGIN CREATEDB")
        db.run("ALTER DATABASE app OWNER TO app_owner")
        db.endpoint(receiver.url())
        db.dispatch()
        receiver.wait()
        worker = db.worker_pid()
    with cluster.connect(user="stranger") as stranger, pytest.raises(psycopg.errors.InsufficientPrivilege):
        stranger.execute(command)
    assert cluster.worker_pid("app") == worker
    wait_for(lambda: cluster.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = 'app'") == [(1,)])
    with cluster.connect(user="app_owner") as owner:
        owner.execute("SET statement_timeout = '4s'")
        owner.execute(command)
    if not command.startswith("DROP"):
        receiver.wait(2)


def test_the_extension_can_be_dropped_and_created_again_under_load(db, receiver):
    db.endpoint(receiver.url("/old"))
    db.dispatch_many(5000)
    receiver.wait(100)
    db.run("DROP EXTENSION angarium; CREATE EXTENSION angarium")
    db.endpoint(receiver.url("/new"))
    db.dispatch()
    db.wait_for_states(succeeded=1)


def test_a_locked_table_only_makes_the_worker_wait(db, receiver):
    receiver.script("/", Reply(held=True))
    db.endpoint(receiver.url())
    db.dispatch_many(100)
    receiver.wait(64)
    with db.another() as locker, locker.connection.transaction():
        locker.run("LOCK angarium_internal.events")
        receiver.release()
        wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE query LIKE 'waiting after an error%'"))
    db.wait_for_states(succeeded=100)
    assert len(receiver.requests) == 100


def test_a_databases_own_settings_do_not_reach_the_worker(db, receiver):
    db.run("CREATE ROLE nobody")
    for setting in [
        "default_transaction_isolation = serializable",
        "default_transaction_read_only = on",
        "statement_timeout = 1",
        "search_path = nowhere",
        "role = nobody",
    ]:
        db.run(f"ALTER DATABASE {db.name} SET {setting}")
    os.kill(db.worker_pid(), signal.SIGTERM)
    db.endpoint(receiver.url())
    db.dispatch()
    db.wait_for_states(succeeded=1)


def test_a_schema_without_the_extension_makes_no_noise(own_cluster):
    cluster = own_cluster()
    cluster.execute("CREATE SCHEMA angarium")
    cluster.stop()
    cluster.log_file.write_text("")
    cluster.start()
    Database.create(cluster, "app").worker_pid()
    wait_for(lambda: not cluster.worker_pid("postgres"))
    assert not [word for word in ("angarium ", "WARNING", "ERROR", "FATAL") if word in cluster.log()]


def test_an_idle_worker_takes_no_transaction_ids(own_cluster, receiver):
    db = Database.create(own_cluster(autovacuum="off"), "app")
    db.let_worker_catch_up(receiver)
    worker, next_id = db.worker_pid(), db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())")
    polls = set()
    last_poll = "SELECT query_start FROM pg_stat_activity WHERE pid = %s AND state = 'idle'"
    wait_for(lambda: polls.update(db.run(last_poll, worker)) or len(polls) >= 3)
    assert db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())") == next_id


def test_errors_of_other_commands_keep_their_fields(db):
    db.run("CREATE TABLE t (n int CONSTRAINT positive CHECK (n > 0))")
    with pytest.raises(psycopg.errors.CheckViolation) as caught:
        db.run("DO $$ BEGIN INSERT INTO t VALUES (0); END $$")
    assert caught.value.diag.constraint_name == "positive" and "line 1" in caught.value.diag.context


def test_an_unfit_server_or_database_is_refused_with_the_fix(own_cluster, cluster):
    with refused("55000", "not in shared_preload_libraries"):
        Database.create(own_cluster(shared_preload_libraries=""), "app")
    cluster.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with refused("0A000", "UTF8"), cluster.connect("latin") as connection:
        connection.execute("CREATE EXTENSION angarium")


@pytest.mark.parametrize(
    "setting",
    [
        "retry_schedule = '5'",
        "nameservers = 'dns'",
        "ca_file = '/none'",
        "user_agent = E'a\\x01'",
        "key_file = ''",
        "delivery_retention = 30",
        "http_timeout = 10",
        "http_timeout = 0",
        "signing_secret_grace_period = -1",
    ],
)
def test_a_bad_setting_is_refused_when_it_is_set(db, setting):
    with refused("22023", "invalid value for parameter"):
        db.run(f"ALTER SYSTEM SET angarium.{setting}")


def test_a_database_that_refused_connections_for_a_while_is_served_again(db, receiver):
    db.endpoint(receiver.url())
    worker = db.worker_pid()
    db.cluster.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS false")
    os.kill(worker, signal.SIGTERM)
    wait_for(lambda: not db.cluster.worker_pid(db.name))
    db.dispatch()
    with Database.create(db.cluster, "other") as other:
        other.let_worker_catch_up(receiver)
    db.cluster.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS true")
    db.wait_for_states(succeeded=1)


def test_databases_with_hooks_all_deliver_when_slots_are_short(own_cluster, receiver):
    cluster = own_cluster(max_worker_processes=4)
    databases = [Database.create(cluster, f"app_{n}") for n in range(3)]
    for db in databases:
        db.run("CREATE FUNCTION source(jsonb) RETURNS jsonb RETURN NULL::jsonb")
        db.endpoint(receiver.url(), header_source="source")
    for db in databases:
        db.dispatch()
    for db in databases:
        db.wait_for_states(succeeded=1, timeout=40)


def test_workers_that_make_way_for_a_command_leave_no_error_in_the_log(own_cluster, receiver):
    db = Database.create(own_cluster(), "app")
    db.let_worker_catch_up(receiver)
    db.connection.close()
    db.cluster.execute("CREATE DATABASE clone TEMPLATE app")
    db.worker_pid()
    db.cluster.execute("DROP DATABASE app")
    assert not [word for word in ("FATAL", "exit code") if word in db.cluster.log()]


def test_a_canceled_wait_for_a_synchronous_standby_sends_nothing(own_cluster, receiver):
    db = Database.create(own_cluster(synchronous_standby_names="absent", synchronous_commit="off"), "app")
    db.endpoint(receiver.url())
    db.dispatch()
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type LIKE '%delivery%'"
    ((worker,),) = wait_for(lambda: db.run(waiting))
    for _ in range(3):
        db.run("SELECT pg_cancel_backend(%s), pg_sleep(0.2)", worker)
    assert (db.run(waiting), receiver.connections) == ([(worker,)], 0)
    db.run("ALTER SYSTEM SET synchronous_standby_names = ''")
    db.configure()
    db.wait_for_states(succeeded=1)
    assert db.outcomes() == ["delivered"]
