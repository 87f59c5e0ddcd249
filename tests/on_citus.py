"""What is particular to Citus. `make test-citus` runs this, and the suites that hold there unchanged."""

import itertools
import json
import subprocess
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from .harness import citus, release
from .harness.database import Database, refused
from .harness.serving import post_stripe, serving
from .harness.waiting import wait_for

OWNERS = 40
FOR_EACH_OWNER = f"FROM generate_series(0, {OWNERS - 1}) n"


@pytest.fixture
def fresh(own_cluster):
    """A database on servers of the test's own, which is not distributed yet."""
    with citus.create_database(citus.start_servers(own_cluster), "app") as db:
        yield db


def give_each_owner_an_endpoint(db, receiver):
    create = "SELECT angarium.create_endpoint(%s || n, owner => n, allow_private_network => true)"
    db.run(f"{create} {FOR_EACH_OWNER}", receiver.url())


def dispatch_to_each_owner(db):
    db.run(f"SELECT angarium.dispatch('a', to_jsonb(n), n) {FOR_EACH_OWNER}")


def owners_by_port(db):
    query = f"""SELECT nodeport, array_agg(n) {FOR_EACH_OWNER}, pg_dist_shard_placement
                WHERE shardid = get_shard_id_for_distribution_column('angarium_internal.queue', n::text) GROUP BY 1"""
    return dict(db.run(query))


def delivered_by_node(db):
    samples = [sample for family in text_string_to_metric_families(db.call("metrics")[0]) for sample in family.samples]
    return {
        sample.labels.get("node"): sample.value
        for sample in samples
        if (sample.name, sample.labels.get("outcome")) == ("angarium_attempts_total", "delivered")
    }


def test_distributing_keeps_history_and_each_node_sends_only_its_own(fresh, receiver):
    db = fresh
    db.run("CREATE ROLE reader LOGIN; SELECT angarium.allow('reader', 'read')")
    db.call("define_event", "a")
    give_each_owner_an_endpoint(db, receiver)
    dispatch_to_each_owner(db)
    db.wait_for_states(succeeded=OWNERS)
    db.configure(enabled="off")
    dispatch_to_each_owner(db)
    reader = db.another("reader")
    views = ["endpoints", "events", "deliveries", "delivery_attempts", "endpoint_stats", "event_types"]
    before = [sorted(map(str, reader.run(f"SELECT * FROM angarium.{view}"))) for view in views]

    db.call("distribute")
    assert [sorted(map(str, reader.run(f"SELECT * FROM angarium.{view}"))) for view in views] == before
    db.configure(enabled="on")
    db.wait_for_states(succeeded=2 * OWNERS)
    shares = {f"127.0.0.1:{port}": len(owners) for port, owners in owners_by_port(db).items()}
    wait_for(lambda: delivered_by_node(db) == {None: OWNERS, **shares})
    assert (len(shares), len(receiver.requests), reader.troubles()) == (2, 2 * OWNERS, set())


def test_a_shards_worker_sends_no_statement_to_a_server_in_its_rounds(fresh, receiver):
    fresh.endpoint(receiver.url())
    fresh.call("distribute")
    for node in fresh.cluster.nodes:
        node.execute("ALTER SYSTEM SET log_statement = 'all'")
        node.reload()
    # In one line, each delivery takes a round of its own.
    fresh.run("SELECT angarium.dispatch('a', '1', ordering_key => 'k') FROM generate_series(1, 400)")
    receiver.wait(400)
    assert sum(node.log().count("LOG:  statement") for node in fresh.cluster.nodes) < 200


def test_dispatch_commits_with_the_applications_writes_on_any_node(db, receiver):
    give_each_owner_an_endpoint(db, receiver)
    db.run("CREATE TABLE orders (account bigint, id int, UNIQUE (account, id) INITIALLY DEFERRED)")
    db.run("SELECT create_distributed_table('orders', 'account')")
    write = f"INSERT INTO orders SELECT n, %s {FOR_EACH_OWNER}"
    with db.connection.transaction():
        db.run(write, 1)
        dispatch_to_each_owner(db)
    # The duplicate shows only when one node prepares.
    with pytest.raises(psycopg.errors.UniqueViolation), db.connection.transaction():
        dispatch_to_each_owner(db)
        db.run("INSERT INTO orders VALUES (7, 1)")
    db.wait_for_states(succeeded=OWNERS)


@pytest.mark.parametrize("how", ["watch", "trigger"])
def test_a_trigger_on_a_distributed_table_dispatches_atomically_and_in_order(db, receiver, how):
    give_each_owner_an_endpoint(db, receiver)
    db.call("define_event", "order.created", schema="true")
    db.call("define_event", "order.updated")
    db.configure(strict_events="on")
    db.run("CREATE ROLE app LOGIN")
    db.call("allow", "app", "dispatch")
    db.run("CREATE TABLE orders (account bigint, step int); GRANT ALL ON orders TO app")
    db.run("SELECT create_distributed_table('orders', 'account', shard_count => 6)")
    if how == "watch":
        db.call("watch", "orders", "order", ["step"], owner_column="account", ordering_column="account")
    else:
        body = """PERFORM angarium.dispatch('order.updated', json_build_object('new', NEW), NEW.account,
                                            ordering_key => 'k'); RETURN NULL"""
        db.define("announce", body, "", "trigger")
        db.run("SET citus.enable_unsafe_triggers = on")
        db.run("CREATE TRIGGER t AFTER INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION announce()")

    app = db.another("app")
    app.run(f"INSERT INTO orders SELECT n, 0 {FOR_EACH_OWNER}")
    app.run("BEGIN; UPDATE orders SET step = -1; ROLLBACK")
    for _ in range(3):
        app.run("UPDATE orders SET step = step + 1")
    db.wait_for_states(succeeded=4 * OWNERS)
    steps = defaultdict(list)
    for request in receiver.requests:
        steps[request.path].append(request.json["data"]["new"]["step"])
    assert list(steps.values()) == [[0, 1, 2, 3]] * OWNERS


def test_serve_receives_and_a_handler_dispatches(db, receiver):
    db.endpoint(receiver.url(), owner=1)
    db.source()
    db.call("route", "in", "a", db.define("forward", "PERFORM angarium.dispatch('b', event, 1)"))
    with serving(db) as (_, origin):
        assert post_stripe(origin).status_code == 200
    assert receiver.wait()[0].json["data"]["id"] == "evt_1"


def test_adding_a_node_and_rebalancing_under_load_loses_nothing(fresh, own_cluster, receiver):
    db, stop, counter = fresh, threading.Event(), itertools.count()
    db.call("distribute", shard_count=6)
    give_each_owner_an_endpoint(db, receiver)

    def load():
        with db.another() as writer:
            while not stop.is_set():
                n = next(counter)
                writer.dispatch(payload=str(n), owner=n % OWNERS, ordering_key="k" if n % 3 else None)

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            node = citus.start_server(own_cluster, db.cluster)
            citus.add_node(db, node)
            db.run("SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')")
            db.call("distribute")
            wait_for(lambda: delivered_by_node(db)[f"127.0.0.1:{node.port}"] > 20)
        finally:
            stop.set()
        loading.result()
    count = next(counter)
    db.wait_for_states(succeeded=count)
    assert {request.json["data"] for request in receiver.requests} == set(range(count))
    for owner in range(OWNERS):
        line = [each.json["data"] for each in receiver.requests if each.path == f"/{owner}" and each.json["data"] % 3]
        assert list(dict.fromkeys(line)) == sorted(set(line))


def test_with_one_node_stopped_the_others_go_on(fresh, receiver):
    db, (stopped, other) = fresh, fresh.cluster.nodes
    db.call("distribute")
    give_each_owner_an_endpoint(db, receiver)
    owners = owners_by_port(db)
    db.configure(enabled="off")
    dispatch_to_each_owner(db)
    db.run("ALTER SYSTEM RESET ALL")
    stopped.execute("ALTER SYSTEM RESET ALL")
    stopped.stop("immediate")
    db.cluster.reload()
    other.configure(enabled="on")

    db.dispatch(payload="-1", owner=owners[other.port][0])
    sent = receiver.wait(len(owners[other.port]) + 1)
    assert {request.json["data"] for request in sent} == {-1, *owners[other.port]}
    (finding,) = db.run("SELECT name, detail FROM angarium.health() WHERE NOT ok")
    assert finding == ("nodes", f"no answer from 127.0.0.1:{stopped.port}")
    assert set(delivered_by_node(db)) == {None, f"127.0.0.1:{other.port}"}
    stopped.start()
    receiver.wait(OWNERS + 1)


def test_health_names_a_node_that_lacks_the_key(fresh, receiver):
    db, node = fresh, fresh.cluster.nodes[0]
    db.call("distribute")
    give_each_owner_an_endpoint(db, receiver)
    db.call("rotate_key")
    (db.cluster.nodes[1].data / "angarium.key").write_text((db.cluster.data / "angarium.key").read_text())
    dispatch_to_each_owner(db)
    waiting = len(owners_by_port(db)[node.port])
    db.wait_for_states(pending=waiting, succeeded=OWNERS - waiting)
    (finding,) = db.run("SELECT * FROM angarium.health() WHERE NOT ok")
    assert finding.detail.startswith(f"node 127.0.0.1:{node.port}: secrets are sealed under key")
    (node.data / "angarium.key").write_text((db.cluster.data / "angarium.key").read_text())
    db.wait_for_states(succeeded=OWNERS)


def test_a_dump_of_the_coordinator_restores_on_one_server(db, own_cluster, receiver):
    give_each_owner_an_endpoint(db, receiver)
    dispatch_to_each_owner(db)
    db.wait_for_states(succeeded=OWNERS)
    single = own_cluster()
    db.cluster.run("pg_dump", "--extension=angarium", "-f", single.home / "dump", db.name)
    single.run("psql", "-f", "dump")
    with Database(single, "postgres") as restored:
        assert restored.states() == {"succeeded": OWNERS}
        with refused("55000", "Citus is not installed"):
            restored.call("distribute")


def test_a_callback_runs_once_on_the_coordinator(db, receiver):
    db.run("CREATE TABLE local_alerts (event jsonb)")
    db.call("on_event", "endpoint_deactivated", db.define("alert", "INSERT INTO public.local_alerts VALUES (event)"))
    receiver.script("/", 410)
    db.run(
        f"SELECT angarium.create_endpoint(%s, owner => n, allow_private_network => true) {FOR_EACH_OWNER}",
        receiver.url(),
    )
    dispatch_to_each_owner(db)
    wait_for(
        lambda: (
            db.row("SELECT count(*) AS runs, count(DISTINCT event ->> 'owner') FROM local_alerts") == (OWNERS, OWNERS)
        )
    )


def test_a_dump_that_is_loaded_into_a_distributed_cluster_is_held_on_every_node(fresh, own_cluster, receiver):
    with Database.create(own_cluster(**{"angarium.enabled": "off"}), "app") as single:
        give_each_owner_an_endpoint(single, receiver)
        dispatch_to_each_owner(single)
        single.cluster.run("pg_dump", "--data-only", "-f", fresh.cluster.home / "dump", "app")
    fresh.call("distribute")
    for server in [fresh.cluster, *fresh.cluster.nodes]:
        (server.data / "angarium.key").write_text((single.cluster.data / "angarium.key").read_text())
    fresh.cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", "dump", "app")
    for node in fresh.cluster.nodes:
        Database(node, "app").wait_for_activity("call angarium.resume()")
    assert not receiver.requests
    fresh.call("resume")
    fresh.wait_for_states(succeeded=OWNERS)


def test_a_physical_copy_is_held_on_every_node_until_the_coordinator_resumes(fresh, receiver):
    fresh.call("distribute")
    give_each_owner_an_endpoint(fresh, receiver)
    for server in [fresh.cluster, *fresh.cluster.nodes]:
        server.stop()
        # All that tells a copy is that this file is another one.
        mark = server.data / "angarium.server"
        subprocess.run(["cp", "--archive", mark, server.data / "copied"], check=True)
        (server.data / "copied").replace(mark)
        server.start()
    with Database(fresh.cluster, "app") as copy:
        dispatch_to_each_owner(copy)
        for node in fresh.cluster.nodes:
            Database(node, "app").wait_for_activity("call angarium.resume()")
        wait_for(lambda: copy.troubles() == {"resumed"})
        assert not receiver.requests and copy.call("resume")[0]
        copy.wait_for_states(succeeded=OWNERS)


@pytest.mark.parametrize("kind", ["json", "jsonb", "text"])
def test_a_toasted_payload_arrives_whole_at_an_endpoint_with_a_filter(db, receiver, kind):
    db.endpoint(receiver.url(), filter="$.n == 1")
    payload = {"n": 1, "text": "abc" * 20_000}
    db.run(f"CREATE TABLE t (payload {kind})")
    db.run("INSERT INTO t VALUES (%s)", json.dumps(payload))
    db.run("SELECT angarium.dispatch('a', payload) FROM t")
    assert receiver.wait()[0].json["data"] == payload


@pytest.mark.parametrize(("ending", "states"), [("COMMIT", {"succeeded": 1}), ("ROLLBACK", {})])
def test_routing_waits_for_an_event_whose_commit_has_not_reached_its_node(db, receiver, ending, states):
    db.endpoint(receiver.url(), owner=1, filter="$.pad")
    db.configure(sending_hosts="elsewhere")
    db.wait_for_activity("sending_hosts")
    db.dispatch(payload=json.dumps({"pad": "x" * 300_000}), owner=1)
    shard, port = (
        db.row("""SELECT 'angarium_internal.events_' || shardid AS shard, nodeport FROM pg_dist_shard_placement
                            WHERE shardid = get_shard_id_for_distribution_column('angarium_internal.events', '1')""")
    )
    with Database(next(node for node in db.cluster.nodes if node.port == port), "app") as there:
        there.run("SET citus.enable_manual_changes_to_shards = on")
        event = there.value(f"DELETE FROM {shard} e RETURNING to_json(e)::text")
        there.run("BEGIN")
        there.run(f"INSERT INTO {shard} SELECT * FROM json_populate_record(NULL::{shard}, %s)", event)
        there.run("PREPARE TRANSACTION 'late'")
        try:
            db.configure(sending_hosts="")
            db.wait_for_activity("waiting for events to route")
            assert db.value("SELECT count(*) FROM angarium_internal.unrouted") == 1
        finally:
            there.run(f"{ending} PREPARED 'late'")
    wait_for(lambda: not db.run("TABLE angarium_internal.unrouted") and db.states() == states)


def test_a_distributed_release_is_updated_on_every_node(own_cluster, receiver):
    coordinator = citus.start_servers(own_cluster)
    release.offer_schema(coordinator)
    coordinator.execute("CREATE DATABASE app")
    with Database(coordinator, "app") as db:
        db.run(f"CREATE EXTENSION angarium VERSION '{release.VERSION}'")
        citus.join_nodes(coordinator, "app")
        db.call("distribute")
        # The library registers no endpoint on the old schema, so they come from another database.
        with Database.create(coordinator, "current") as current:
            give_each_owner_an_endpoint(current, receiver)
            endpoints = current.value("SELECT json_agg(e)::text FROM angarium_internal.endpoints e")
        table = "angarium_internal.endpoints"
        db.run(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", endpoints)
        dispatch_to_each_owner(db)
        db.run("ALTER EXTENSION angarium UPDATE")
        dispatch_to_each_owner(db)
        db.wait_for_states(succeeded=2 * OWNERS)
        assert db.troubles() == set()


def test_a_distributed_tables_watch_survives_a_migration_and_can_be_muted(db, receiver):
    give_each_owner_an_endpoint(db, receiver)
    db.run("CREATE TABLE t (account int, a varchar(2), b text); SELECT create_distributed_table('t', 'account')")
    db.call("watch", "t", "t", ["a", "b"], owner_column="account")
    db.run("ALTER TABLE t ALTER a TYPE text")
    db.run("ALTER TABLE t DROP b")
    with db.connection.transaction():
        db.call("mute")
        db.run(f"INSERT INTO t SELECT n, 'muted' {FOR_EACH_OWNER}")
    db.run(f"INSERT INTO t SELECT n, 'sent' {FOR_EACH_OWNER}")
    db.wait_for_states(succeeded=OWNERS)
    assert all(request.json["data"] == {"new": {"a": "sent"}} for request in receiver.requests) and not db.troubles()
