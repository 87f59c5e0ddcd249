"""Dumps, clones, standbys and the key file."""

import pytest
from standardwebhooks import Webhook

from .harness.database import Database
from .harness.receiver import Reply
from .harness.waiting import wait_for

UNDUMPED = {
    "installation",
    "endpoint_changes",
    "hook_calls",
    "outbox",
    "announcements",
    "api_allowances",
    "erasures",
    "key_copies",
}
# The routing worker empties it at once. test_routing.py dumps it.
UNDUMPED |= {"unrouted"}


def rows(db):
    tables = db.run("SELECT tablename FROM pg_tables WHERE schemaname = 'angarium_internal'")
    return {
        table: db.run(f"SELECT t::text FROM angarium_internal.{table} t ORDER BY 1")
        for (table,) in tables
        if table not in UNDUMPED
    }


def fill_every_table(db, receiver):
    """Leaves 20 deliveries queued, with sending turned off."""
    db.run("CREATE FUNCTION yes(text) RETURNS boolean RETURN true")
    db.define("fails", "RAISE 'no'")
    db.call("set_url_predicate", "yes")
    db.call("on_event", "endpoint_verified", "fails")
    db.call("define_event", "test", schema="true")
    db.call("create_token", 1)
    db.run("CREATE TABLE quiet (n int); GRANT SELECT ON quiet TO PUBLIC; SELECT angarium.watch('quiet', 'q', '{n}')")
    endpoint = db.endpoint(receiver.url(), status="unverified", custom_headers='{"X-Key": "k"}', filter="$.n > 0")
    db.dispatch(payload='{"n": 1, "t": "\\u0000\\t\\\\"}', idempotency_key="k")
    db.call("ping", endpoint.id)
    db.source(retry_schedule="1h")
    db.call("route", "in", "*", "fails")
    db.receive_signed("in", {"id": "1", "type": "a"})
    wait_for(lambda: db.run("SELECT FROM angarium.callback_failures") and db.inbox()[0].attempt_count)
    db.configure(enabled="off")
    db.run("""SELECT angarium.dispatch('test', jsonb_build_object('n', n), ordering_key => 'k')
              FROM generate_series(1, 20) n""")
    return endpoint


def copy_by(how, cluster, name):
    if how == "template":
        return cluster.execute(f"CREATE DATABASE copy TEMPLATE {name}")
    cluster.execute("CREATE DATABASE copy")
    dump = f"{name}.dump"
    options = {"plain": [], "inserts": ["--inserts"], "custom": ["-Fc"], "parallel": ["-Fd", "-j2"]}[how]
    cluster.run("pg_dump", "-Ubackup", "-f", dump, *options, name)
    if how in ("plain", "inserts"):
        return cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", dump, "copy")
    return cluster.run("pg_restore", "--exit-on-error", f"-j{4 if how == 'parallel' else 1}", "-d", "copy", dump)


@pytest.mark.parametrize("how", ["plain", "inserts", "custom", "parallel", "template"])
def test_a_copy_has_every_row_and_sends_nothing_until_it_is_resumed(db, cluster, receiver, how):
    db.run("CREATE ROLE app; SELECT angarium.allow('app', 'dispatch')")
    db.run("CREATE ROLE backup LOGIN; SELECT angarium.allow('backup', 'admin')")
    endpoint = fill_every_table(db, receiver)
    original = rows(db)
    assert [table for table, found in original.items() if not found] == []
    db.connection.close()
    copy_by(how, cluster, db.name)
    cluster.execute(f"DROP DATABASE {db.name}")

    with Database(cluster, "copy") as copy:
        copy.configure(enabled="on", delivery_retention="1s")
        assert rows(copy) == original
        copy.run("""SET ROLE app; SELECT angarium.dispatch('test', '{"n": 21}', ordering_key => 'k'); RESET ROLE""")
        copy.wait_for_activity("call angarium.resume()")
        assert (copy.troubles(), len(receiver.requests)) == ({"resumed"}, 1)
        assert "is waiting: the database is a restored or cloned copy" in cluster.log()
        assert copy.states() == {"succeeded": 1, "pending": 21}

        assert [copy.call("resume")[0], copy.call("resume")[0], copy.troubles()] == [True, False, set()]
        sent = [Webhook(endpoint.signing_secret).verify(each.body, each.headers) for each in receiver.wait(22)[1:]]
        assert [body["data"]["n"] for body in sent] == list(range(1, 22))


def test_a_restore_that_has_loaded_only_the_queue_cancels_nothing(db, cluster, receiver):
    db.configure(enabled="off")
    db.endpoint(receiver.url())
    db.dispatch_many(5)
    cluster.run("pg_dump", "-Fc", "-f", "partial", db.name)
    with Database.create(cluster, "copy") as copy:
        db.run("DROP EXTENSION angarium")
        cluster.run("pg_restore", "--data-only", "--table=queue", "-d", "copy", "partial")
        copy.configure(enabled="on")
        copy.wait_for_activity("call angarium.resume()")
        assert copy.value("SELECT count(*) FROM angarium_internal.queue") == 5


def test_data_loaded_into_a_database_in_use_is_held_too(db, cluster, receiver):
    db.endpoint(receiver.url())
    cluster.run("pg_dump", "-Fc", "-f", "rows", db.name)
    with Database.create(cluster, "staging") as staging:
        staging.let_worker_catch_up(receiver)
        cluster.run("pg_restore", "--data-only", "--exit-on-error", "-d", "staging", "rows")
        staging.wait_for_activity("call angarium.resume()")


def test_a_new_database_from_an_empty_template_needs_no_resume(cluster, receiver):
    Database.create(cluster, "base").connection.close()
    cluster.execute("CREATE DATABASE app TEMPLATE base")
    with Database(cluster, "app") as db:
        assert db.troubles() == set()
        db.let_worker_catch_up(receiver)


def test_a_dump_on_another_server_waits_for_the_old_key(db, own_cluster, receiver):
    db.configure(enabled="off")
    endpoint = db.endpoint(receiver.url())
    db.dispatch()
    other = own_cluster()
    db.cluster.run("pg_dump", "-f", other.home / "dump", db.name)
    other.run("psql", "--set=ON_ERROR_STOP=1", "-f", "dump")
    with Database(other, "postgres") as moved:
        moved.call("resume")
        moved.wait_for_activity("waiting for the key file")
        assert (moved.troubles(), moved.attempts()) == ({"key"}, [])
        with (other.data / "angarium.key").open("a") as keys:
            keys.write((db.cluster.data / "angarium.key").read_text())
        request = receiver.wait()[0]
        assert Webhook(endpoint.signing_secret).verify(request.body, request.headers) and not moved.troubles()


def test_after_a_rotation_the_old_key_can_go(own_cluster, receiver, authority):
    db = Database.create(own_cluster(), "app")
    endpoint = db.endpoint(receiver.url().replace("//", "//u:p@"), custom_headers='{"X-Key": "k"}')
    db.call("rotate_secret", endpoint.id)
    pem = authority.issue_cert("a.test").private_key_and_cert_chain_pem.bytes().decode()
    oauth = '{"token_url": "https://127.0.0.1/", "client_id": "a", "client_secret": "b"}'
    db.endpoint("https://127.0.0.1/", "{}", client_certificate=pem, oauth=oauth)
    db.source(challenge_param="c", challenge_token_param="t", challenge_token="token")
    db.call("rotate_source_secret", "in", "whsec_new")
    file = db.cluster.data / "angarium.key"
    old = file.read_text().split()[-1]

    db.run("BEGIN; SELECT angarium.rotate_key(); ROLLBACK")
    assert not db.troubles()
    shown, key_id = db.endpoint_row(endpoint), db.call("rotate_key")[0]
    assert db.endpoint_row(endpoint) == shown
    assert db.value("SELECT detail FROM angarium.health() WHERE name = 'key'") == f"keys in use: {key_id}"
    assert (file.stat().st_mode & 0o777, len(file.read_text().splitlines()), file.read_text().split()[-1]) == (
        0o600,
        4,
        old,
    )
    file.write_text(file.read_text().splitlines()[1])

    db.dispatch()
    request = receiver.wait()[0]
    assert Webhook(endpoint.signing_secret).verify(request.body, request.headers) and request.headers["x-key"] == "k"
    assert (db.receive_signed("in", {"id": "1"}).status, db.troubles()) == (200, set())


def test_a_standby_answers_sends_nothing_and_takes_over_when_promoted(own_cluster, receiver):
    primary = Database.create(own_cluster(), "app")
    receiver.script("/", 200, Reply(held=True), 200)
    primary.endpoint(receiver.url(), max_concurrency=1)
    primary.dispatch()
    primary.wait_for_states(succeeded=1)
    standby = Database(own_cluster(standby_of=primary.cluster), "app")
    primary.dispatch_many(10)
    receiver.wait(2)
    wait_for(lambda: standby.states() == primary.states())
    assert not standby.run("SELECT FROM pg_stat_activity WHERE backend_type ^@ 'angarium'")
    assert (standby.outcomes(), standby.troubles()) == (["delivered"], set()) and standby.call("metrics")[0]

    primary.call("rotate_key")
    key = "SELECT ok, detail FROM angarium.health() WHERE name = 'key'"
    wait_for(lambda: standby.run(key) == primary.run(key))
    primary.cluster.stop("immediate")
    assert len(receiver.requests) == 2
    standby.run("SELECT pg_promote()")
    standby.wait_for_states(succeeded=11)
    assert standby.troubles() == set()


def test_rows_that_are_loaded_just_after_a_delivery_are_held(db, receiver):
    db.endpoint(receiver.url())
    db.dispatch()
    db.wait_for_states(succeeded=1)
    with db.connection.transaction():
        db.run("INSERT INTO angarium_internal.copied_from VALUES (gen_random_uuid())")
        db.dispatch()
    db.wait_for_activity("call angarium.resume()")
    assert len(receiver.requests) == 1


def test_resume_says_that_a_new_database_was_not_held(db):
    assert db.call("resume")[0] is False


@pytest.mark.parametrize("options", [[], ["--inserts"], ["--disable-triggers"]], ids=["copy", "inserts", "no triggers"])
def test_a_restore_of_data_is_held_from_its_first_table_and_sends_nothing_for_watched_rows(
    db, cluster, receiver, options
):
    watched = "CREATE TABLE t (n int); SELECT angarium.watch('t', 't', '{n}')"
    db.run(watched)
    db.endpoint(receiver.url(), owner="customer")
    db.configure(enabled="off")
    db.run("INSERT INTO t VALUES (1)")
    db.dispatch(owner="customer")
    cluster.run("pg_dump", "-Fc", "-f", "rows", *options, db.name)
    db.run("DROP EXTENSION angarium CASCADE")
    with Database.create(cluster, "staging") as staging:
        staging.run(watched)
        staging.endpoint(receiver.url())
        staging.configure(enabled="on")
        staging.let_worker_catch_up(receiver)
        for table in ("t", "events", "endpoints", "queue"):
            flags = [option for option in options if option != "--inserts"]
            cluster.run("pg_restore", "--data-only", "--exit-on-error", *flags, "-t", table, "-d", "staging", "rows")
        staging.wait_for_activity("call angarium.resume()")
        assert (staging.states(), staging.run("TABLE t")) == ({"succeeded": 1, "pending": 1}, [(1,)])


def test_resume_warns_of_a_key_that_is_missing(db, own_cluster):
    db.source()
    other, notices = own_cluster(), []
    db.cluster.run("pg_dump", "-f", other.home / "dump", db.name)
    other.run("psql", "--set=ON_ERROR_STOP=1", "-f", "dump")
    with Database(other, "postgres") as moved:
        moved.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert moved.call("resume")[0] and "which this server lacks" in notices[0]


DUMP_SETTINGS = "SELECT set_config('search_path', '', false); SET check_function_bodies = off; SET row_security = off"


@pytest.mark.parametrize("form", [[], ["--inserts"]])
def test_restored_rows_are_no_news_to_a_trigger_with_its_own_search_path(db, cluster, form):
    db.run("""CREATE TABLE t AS SELECT 1 AS id;
              CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$ BEGIN
                  PERFORM angarium.dispatch('a', to_jsonb(NEW)); RETURN NULL;
              END $$;
              CREATE TRIGGER announce AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION announce()""")
    db.endpoint("http://127.0.0.1/", status="paused")
    cluster.run("pg_dump", "--data-only", "--table=t", *form, "-f", f"{db.name}.sql", db.name)
    cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", f"{db.name}.sql", db.name)
    assert (db.value("SELECT count(*) FROM t"), db.run("TABLE angarium.events")) == (2, [])


def test_a_dumps_settings_silence_only_the_owners_inserts_and_say_so(db):
    db.run("CREATE TABLE t (id int); SELECT angarium.watch('t', 't', '{id}')")
    db.run("CREATE ROLE writer LOGIN; GRANT INSERT ON t TO writer")
    db.endpoint("http://127.0.0.1/", status="paused")
    notices = []
    with db.another("writer") as writer, db.another() as owner:
        owner.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        for session in (writer, owner, owner):
            session.run(f"{DUMP_SETTINGS}; INSERT INTO public.t VALUES (1)")
        owner.run("UPDATE public.t SET id = 2")
        assert owner.dispatch()
    assert db.value("SELECT count(*) FROM angarium.events") == 5
    assert notices == ["angarium sends no events for rows that this session restores from a dump"]


LOAD = "INSERT INTO pg_temp.own VALUES (1)"
WRITE = "INSERT INTO public.t VALUES (1)"


@pytest.mark.parametrize(
    "statements",
    [
        f"{LOAD}; {WRITE}",
        f"{LOAD}; RESET ALL; {WRITE}",
        f"WITH written AS ({WRITE}) {LOAD}",
        "INSERT INTO public.t SELECT pg_temp.load()",
        f"{LOAD}; SELECT pg_temp.write()",
    ],
)
def test_loading_ones_own_table_silences_no_other(db, statements):
    db.run("CREATE TABLE t (id int); SELECT angarium.watch('t', 't', '{id}')")
    db.run("CREATE ROLE writer LOGIN; GRANT INSERT ON t TO writer")
    db.endpoint("http://127.0.0.1/", status="paused")
    with db.another("writer") as writer:
        writer.run("CREATE TEMP TABLE own (id int)")
        for name, statement in [("load", LOAD), ("write", WRITE)]:
            writer.run(f"CREATE FUNCTION pg_temp.{name}() RETURNS int LANGUAGE sql AS '{statement} ; SELECT 1'")
        writer.run(f"{DUMP_SETTINGS}; {statements}")
    assert db.value("SELECT count(*) FROM angarium.events") == 1


def test_a_load_ends_with_its_transaction_also_within_one_message(db):
    db.run("CREATE TABLE t (id int); SELECT angarium.watch('t', 't', '{id}')")
    db.endpoint("http://127.0.0.1/", status="paused")
    db.run(f"BEGIN; {DUMP_SETTINGS}; {WRITE}; COMMIT; RESET ALL; SELECT angarium.dispatch('a', '{{}}')")
    assert db.value("SELECT array_agg(name) FROM angarium_internal.events") == ["a"]
