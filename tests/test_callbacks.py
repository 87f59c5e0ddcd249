"""on_event, and the runner for users' functions."""

import os
import signal

import pytest

from .harness.database import refused
from .harness.waiting import wait_for

SEEN = "INSERT INTO seen VALUES (event, current_user)"


def register(session, body, names=("endpoint_verified",), function="callback"):
    session.define(function, body)
    for name in names:
        session.call("on_event", name, function)


def verify_an_endpoint(db):
    db.call("verify_endpoint", db.endpoint("https://127.0.0.1/", "{}", status="unverified").id)


def failure(db):
    return wait_for(lambda: db.run("SELECT error FROM angarium.callback_failures"))[0].error


def wait_until_all_ran(db):
    wait_for(lambda: not db.run("SELECT FROM angarium_internal.callback_runs WHERE failed_at IS NULL"))


def test_each_change_calls_back_once_as_the_role_that_registered(db, app, receiver):
    db.configure(auto_disable_endpoint_after=1, retry_schedule="")
    register(app, SEEN, ["delivery_exhausted", "endpoint_deactivated", "Endpoint_Verified"])
    receiver.script("/fail", 500)
    receiver.script("/gone", 410)
    failing, gone = (db.endpoint(receiver.url(path), name=path) for path in ["/fail", "/gone"])
    new = db.endpoint(receiver.url(), status="unverified", name="new")
    with db.connection.transaction(force_rollback=True):
        db.call("verify_endpoint", new.id)
    with db.connection.transaction():
        for endpoint in [failing, gone, new] * 3:
            db.call("ping", endpoint.id)
    db.wait_for_states(exhausted=3, gone=3, succeeded=3)
    wait_until_all_ran(db)

    seen = db.run("SELECT * FROM seen")
    assert {role for _, role in seen} == {"app"}
    assert sorted((e["callback"], e["endpoint_id"], e.get("reason", "")) for e, _ in seen) == [
        *[("delivery_exhausted", str(failing.id), "")] * 3,
        ("endpoint_deactivated", str(failing.id), "consecutive_failures"),
        ("endpoint_deactivated", str(gone.id), "gone"),
        ("endpoint_verified", str(new.id), ""),
    ]


def test_a_failure_is_undone_and_logged_and_other_callbacks_run(db, app):
    register(app, f"{SEEN}; RAISE 'no mail server'", function="broken")
    register(app, SEEN)
    verify_an_endpoint(db)
    wait_until_all_ran(db)
    assert failure(db) == "public.broken failed: no mail server" and "no mail server" in db.cluster.log()
    assert db.value("SELECT count(*) FROM seen") == 1
    assert app.call("off_event", "endpoint_verified", "Broken")[0]
    assert db.run("SELECT * FROM angarium.callbacks") == [("endpoint_verified", "public.callback", "app")]


def test_a_hanging_callback_delays_no_delivery_and_times_out(db, app, receiver):
    db.configure(handler_timeout="2s")
    register(app, "SET statement_timeout = 0; PERFORM pg_sleep(60)")
    verify_an_endpoint(db)
    wait_for(lambda: db.run("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    db.let_worker_catch_up(receiver)
    assert not db.run("SELECT FROM angarium.callback_failures")
    assert failure(db) == "public.callback failed: timed out after 2s"


def test_a_callback_that_swallows_its_timeout_still_times_out(db, app):
    db.configure(handler_timeout="10ms")
    register(app, "LOOP BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP")
    verify_an_endpoint(db)
    assert failure(db) == "public.callback failed: timed out after 10ms"


def test_a_callback_that_ends_its_worker_is_given_up_on(db):
    register(db, "PERFORM pg_terminate_backend(pg_backend_pid())")
    verify_an_endpoint(db)
    assert failure(db) == "public.callback failed: its worker stopped each time"


def test_a_callback_whose_worker_is_stopped_takes_effect_once(db, app):
    register(app, f"{SEEN}; PERFORM pg_advisory_lock(1)")
    db.run("SELECT pg_advisory_lock(1)")
    verify_an_endpoint(db)
    waiting = wait_for(lambda: db.run("SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'"))
    os.kill(waiting[0].pid, signal.SIGTERM)
    wait_for(lambda: not db.run("SELECT FROM pg_stat_activity WHERE pid = %s", waiting[0].pid))
    db.run("SELECT pg_advisory_unlock(1)")
    wait_until_all_ran(db)
    assert db.row("SELECT count(*), pg_try_advisory_lock(1) FROM seen") == (1, True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("INSERT INTO private VALUES (1)", "permission denied"),
        ("RESET ROLE; INSERT INTO private VALUES (1)", "cannot set parameter"),
        ("RESET SESSION AUTHORIZATION; INSERT INTO private VALUES (1)", "cannot set parameter"),
        ("CREATE TEMP TABLE left_behind ()", "security-restricted"),
        (f"SET CONSTRAINTS ALL DEFERRED; {SEEN}", "security-restricted"),
        (
            "PERFORM angarium.create_endpoint('https://127.0.0.1', allow_private_network => true)",
            "private network",
        ),
    ],
)
def test_a_callback_gains_none_of_the_workers_rights(db, app, body, cause):
    app.run("CREATE TABLE roles (name text PRIMARY KEY); INSERT INTO roles VALUES ('app')")
    app.run("ALTER TABLE seen ADD FOREIGN KEY (role) REFERENCES roles DEFERRABLE")
    register(app, body)
    verify_an_endpoint(db)
    assert cause in failure(db)


def test_a_callback_can_write_under_a_deferred_constraint(db, app):
    app.run("CREATE TABLE roles (name text PRIMARY KEY); INSERT INTO roles VALUES ('app')")
    app.run("ALTER TABLE seen ADD FOREIGN KEY (role) REFERENCES roles INITIALLY DEFERRED")
    register(app, SEEN)
    verify_an_endpoint(db)
    wait_for(lambda: db.run("SELECT FROM seen"))


def test_a_function_that_was_dropped_is_logged(db, app):
    register(app, SEEN)
    app.run("DROP FUNCTION callback")
    verify_an_endpoint(db)
    assert "does not exist" in failure(db)


def test_an_unfit_handler_is_refused(db, app):
    db.run("CREATE FUNCTION closed(jsonb) RETURNS int RETURN 1; REVOKE ALL ON FUNCTION closed FROM PUBLIC")
    with refused("42501", "permission denied for function"):
        app.call("on_event", "endpoint_verified", "closed")
    with refused("42P13", "signature"):
        app.call("on_event", "endpoint_verified", "now")
    with refused("22023", "invalid callback"):
        db.call("on_event", "invoice.paid", "closed")
    with refused("22004", "must not be null"):
        db.call("on_event", "endpoint_verified", None)


def test_a_stranger_cannot_take_over_a_dropped_function(db, app):
    register(db, "NULL")
    db.run("DROP FUNCTION callback")
    app.run("CREATE FUNCTION callback(jsonb) RETURNS void LANGUAGE sql AS 'INSERT INTO private VALUES (1)'")
    verify_an_endpoint(db)
    assert "its owner is not the one" in failure(db)


def test_a_trigger_that_a_cascade_fires_cannot_register_as_the_sessions_role(db, app):
    register(app, SEEN, names=[])
    app.run("""
        CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE children (id int REFERENCES parents ON DELETE CASCADE);
        INSERT INTO parents VALUES (1); INSERT INTO children VALUES (1);
        CREATE FUNCTION enlist() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN PERFORM angarium.on_event('endpoint_verified', 'callback'); RETURN OLD; END $$;
        CREATE TRIGGER enlist BEFORE DELETE ON children FOR EACH ROW EXECUTE FUNCTION enlist();
    """)
    with refused("42501", "cannot tell the calling role"):
        db.run("DELETE FROM parents")
