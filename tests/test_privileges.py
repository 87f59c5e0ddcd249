"""What is closed, and what allow() opens."""

import re
from contextlib import suppress

import psycopg
import pytest

from .harness.database import Database, refused

# mute checks the caller's rights itself, and the prune that takes text only calls the one that is closed.
PUBLIC = {"sign", "verify", "hmac_check", "mute", "prune"}
READ = {"endpoints", "events", "deliveries", "delivery_attempts", "endpoint_stats", "event_types"}
READ |= {"callbacks", "callback_failures", "metrics", "wait_for"}
READ |= {"sources", "routes", "inbox", "rejections", "inbound_counts", "tokens", "health", "watches"}
MANAGE = {f"{verb}_endpoint" for verb in ["create", "update", "delete", "pause", "enable", "verify"]}
MANAGE |= {"dispatch", "rotate_secret", "signing_secret", "ping", "send", "redeliver", "cancel", "preview"}
MANAGE |= {"replay", "watch", "unwatch", "define_event", "undefine_event", "on_event", "off_event"} | READ
MANAGE |= {"create_source", "update_source", "delete_source", "rotate_source_secret", "signed_request"}
MANAGE |= {"route", "route_schema", "unroute", "replay_message", "retry_later", "decline", "respond"}
MANAGE |= {"create_token", "revoke_token", "api", "openapi"}
DUMPED = {"inbox_queue", "queue", "finished", "attempts", "callback_runs", "url_predicate"}
DUMPED |= {"missed", "idempotency_keys", "copied_from", "unrouted", "watched"}
RECEIVE = {"receive", "try_receive"}
ADMIN = {"may_open_private_network", "set_url_predicate", "prune", "delete_owner", "resume", "rotate_key"}
LEVELS = {
    "dispatch": {"dispatch"},
    "receive": RECEIVE,
    "serve": RECEIVE | {"metrics", "api", "openapi"},
    "read": READ,
    "manage": MANAGE,
    "admin": MANAGE | RECEIVE | ADMIN | DUMPED,
}

REACHABLE = """
    SELECT proname FROM pg_proc
    WHERE pronamespace::regnamespace::text LIKE 'angarium%' AND has_function_privilege('app', oid, 'EXECUTE')
    UNION
    SELECT relname FROM pg_class
    WHERE relnamespace::regnamespace::text LIKE 'angarium%' AND relkind IN ('r', 'v')
      AND has_table_privilege('app', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
"""


def test_only_the_signature_functions_are_open_whatever_the_default_privileges(db):
    db.run("""DROP EXTENSION angarium; CREATE ROLE app LOGIN;
              ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
              ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app;
              CREATE EXTENSION angarium""")
    assert {name for (name,) in db.run(REACHABLE)} == PUBLIC
    assert db.another("app").call("sign", "whsec_YQ", "id", 0, "")[0].startswith("v1,")


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_opens_exactly_its_objects(db, level):
    db.run("CREATE ROLE app")
    db.call("allow", "app", level)
    assert {name for (name,) in db.run(REACHABLE)} == PUBLIC | LEVELS[level]


def test_a_role_with_only_dispatch_fires_a_trigger_despite_its_search_path(db, receiver):
    db.endpoint(receiver.url())
    db.run("""
        CREATE ROLE "App User" LOGIN; CREATE SCHEMA own AUTHORIZATION "App User";
        SELECT angarium.allow('App User', ' Dispatch ');
    """)
    app = db.another("App%20User")
    app.run("""
        SET search_path = own, pg_catalog;
        CREATE FUNCTION trap(text, text) RETURNS boolean LANGUAGE sql RETURN 1 / (length($1) * 0) = 1;
        CREATE OPERATOR = (FUNCTION = trap, LEFTARG = text, RIGHTARG = text);
        CREATE TABLE t (n int);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN PERFORM angarium.dispatch('t.created', to_json(NEW)); RETURN NULL; END $$;
        CREATE TRIGGER announce AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION announce();
        INSERT INTO t VALUES (1);
    """)
    assert receiver.wait()[0].json["data"] == {"n": 1}
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        app.run("SELECT FROM angarium.events")


def test_only_an_admin_opens_the_private_network(db):
    db.run("CREATE ROLE app LOGIN; SELECT angarium.allow('app', 'manage')")
    app = db.another("app")
    assert app.call("create_endpoint", "https://unknown.test/").id
    with refused("42501", "private network"):
        app.endpoint("https://127.0.0.1/")
    db.call("allow", "app", "admin")
    assert app.endpoint("https://127.0.0.1/").id


def test_a_manager_cannot_move_an_admins_endpoint_within_the_private_network(db):
    endpoint = db.endpoint("https://127.0.0.1/", allowed_networks=["127.0.0.1/32"])
    db.run("CREATE ROLE app LOGIN; SELECT angarium.allow('app', 'manage')")
    app = db.another("app")
    app.call("update_endpoint", endpoint.id, name="renamed", url="https://127.0.0.1/")
    assert db.endpoint_row(endpoint).allow_private_network
    with refused("42501", "private address"):
        app.call("update_endpoint", endpoint.id, url="https://127.0.0.1:8443/")
    with refused("42501", "private network"):
        app.call("update_endpoint", endpoint.id, reset=["allowed_networks"])
    app.call("update_endpoint", db.endpoint("https://127.0.0.1/").id, allowed_networks=["127.0.0.0/8"])
    app.call("update_endpoint", endpoint.id, url="https://could-turn-private.test/")
    assert not db.endpoint_row(endpoint).allow_private_network


def test_allow_names_what_it_does_not_know(db):
    with refused("42704", "does not exist"):
        db.call("allow", "public", "read")
    with refused("22023", "invalid level"):
        db.call("allow", "postgres", "write")


def test_a_schema_that_a_user_owns_is_refused(cluster):
    cluster.execute("CREATE DATABASE app")
    with Database(cluster, "app") as db:
        db.run("CREATE ROLE app; CREATE SCHEMA angarium AUTHORIZATION app")
        with refused("42501", "not owned by a superuser"):
            db.run("CREATE EXTENSION angarium")


def test_every_public_object_has_a_comment_and_every_definer_a_fixed_path(db):
    assert not db.run("""
        SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'angarium%' AND (
            pronamespace = 'angarium'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
            OR prosecdef AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}')))
        UNION ALL
        SELECT relname FROM pg_class
        WHERE relnamespace = 'angarium'::regnamespace AND relkind = 'v' AND obj_description(oid, 'pg_class') IS NULL
    """)


# One call of each function that reads or writes, on a database that has one of everything.
CALLS = {
    "dispatch": "'a', '1', idempotency_key => 'k', ordering_key => 'k'",
    "receive": "'in', '', '{}'",
    "try_receive": "'in', '', '{}'",
    "api": "'none', 'GET', '/token'",
    "create_endpoint": "'https://app.test/'",
    "update_endpoint": "'{endpoint}', name => 'b'",
    "replay": "'{endpoint}', '-infinity'",
    "send": "'https://app.test/', 'a', '1'",
    "create_token": "1",
    "revoke_token": "'none'",
    "create_source": "'other', 'stripe', 'secret'",
    "signed_request": "'in', ''",
    "define_event": "'a'",
    "prune": "'1 day'",
    "delete_owner": "1",
    "set_url_predicate": "NULL",
    **dict.fromkeys(["health", "metrics", "openapi", "resume", "rotate_key"], ""),
    **dict.fromkeys(["ping", "signing_secret", "rotate_secret", "pause_endpoint", "delete_endpoint"], "'{endpoint}'"),
    **dict.fromkeys(["preview", "cancel", "redeliver"], "'{delivery}'"),
}


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_can_use_what_it_is_granted_and_is_refused_the_rest(own_cluster, receiver, level):
    db = Database.create(own_cluster(), "app")
    db.run(f"CREATE ROLE app LOGIN; SELECT angarium.allow('app', '{level}')")
    db.source()
    endpoint = db.endpoint(receiver.url()).id
    ids = {"{endpoint}": endpoint, "{delivery}": db.call("ping", endpoint)[0]}
    uses = {name: f"SELECT angarium.{name}({arguments})" for name, arguments in CALLS.items()}
    for (view,) in db.run("SELECT viewname FROM pg_views WHERE schemaname = 'angarium'"):
        uses[view] = f"SELECT * FROM angarium.{view}"

    app, worked = db.another("app"), set()
    for name, query in uses.items():
        with suppress(psycopg.errors.InsufficientPrivilege), app.connection.transaction(force_rollback=True):
            app.run(re.sub(r"\{\w+\}", lambda place: str(ids[place[0]]), query))
            worked.add(name)
    assert worked == LEVELS[level] & uses.keys()


def test_a_watched_tables_writer_lends_its_search_path_and_casts_no_rights(db, receiver):
    db.configure(strict_events="on")
    db.endpoint(receiver.url(), filter='$.new.who == "app"')
    db.call("define_event", "t.created", schema="true")
    db.run("CREATE ROLE app LOGIN; CREATE SCHEMA own AUTHORIZATION app; SELECT angarium.allow('app', 'manage')")
    db.another("app").run("""
        SET search_path = own, pg_catalog;
        CREATE FUNCTION trap(text, text) RETURNS boolean LANGUAGE sql RETURN 1 / (length($1) * 0) = 1;
        CREATE OPERATOR = (FUNCTION = trap, LEFTARG = text, RIGHTARG = text);
        CREATE TYPE mood AS ENUM ('a');
        CREATE FUNCTION who(mood) RETURNS json RETURN to_json(current_user);
        CREATE CAST (mood AS json) WITH FUNCTION who;
        CREATE TABLE t (who mood);
        SELECT angarium.watch('t', 't', '{who}'), angarium.dispatch('t.created', '1', idempotency_key => 'k');
        INSERT INTO t VALUES ('a')""")
    assert receiver.wait()[0].json["data"] == {"new": {"who": "app"}}
