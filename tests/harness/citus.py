"""A Citus coordinator and its nodes, on loopback."""

from collections.abc import Callable

import pytest

from .cluster import Cluster
from .database import Database
from .programs import free_port
from .waiting import wait_for

# The suites that use only the SQL and HTTP interfaces, which are the same under Citus.
SHARED = ["allowances", "api", "dispatch_options", "endpoint_life", "history", "hooks", "ordering"]
SHARED += ["replay", "requests", "retries", "routing", "erasure", "pasted_input", "targets", "throttling"]

USERS_OBJECTS = """
    SELECT 'SCHEMA ' || oid::regnamespace FROM pg_namespace WHERE nspname !~ '^(pg_|public|angarium|citus|information_)'
    UNION ALL SELECT 'ROUTINE IF EXISTS ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION ALL SELECT 'TABLE IF EXISTS ' || quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public'
"""


def applies_to(test):
    is_shared = test.path.stem.removeprefix("test_") in SHARED and "own_cluster" not in test.fixturenames
    return test.path.stem == "on_citus" or is_shared and not test.get_closest_marker("one_server")


def start_server(start: Callable[..., Cluster], coordinator: Cluster | None = None) -> Cluster:
    settings = {
        "port": free_port(),
        "listen_addresses": "127.0.0.1",
        "wal_level": "logical",
        "max_worker_processes": 24,
    }
    settings["citus.node_conninfo"] = "sslmode=disable"
    try:
        server = start(shared_preload_libraries="citus, angarium", max_prepared_transactions=100, **settings)
    except RuntimeError as error:
        pytest.exit(f"A server with Citus did not start. Is Citus installed for PG_CONFIG? {error}", 1)
    wait_for((server.data / "angarium.key").exists)
    if coordinator:
        (server.data / "angarium.key").write_text((coordinator.data / "angarium.key").read_text())
        coordinator.nodes.append(server)
    return server


def start_servers(start: Callable[..., Cluster]) -> Cluster:
    coordinator = start_server(start)
    for _ in range(2):
        start_server(start, coordinator)
    return coordinator


def add_node(db, node):
    node.execute(f"CREATE DATABASE {db.name}")
    with Database(node, db.name) as there:
        there.run("CREATE EXTENSION citus")
    db.run("SELECT citus_add_node('127.0.0.1', %s)", node.port)


def join_nodes(coordinator: Cluster, name: str) -> None:
    with Database(coordinator, name) as db:
        db.run("CREATE EXTENSION citus")
        db.run("SELECT citus_set_coordinator_host('127.0.0.1', %s)", coordinator.port)
        for node in coordinator.nodes:
            add_node(db, node)


def create_database(coordinator, name):
    db = Database.create(coordinator, name)
    join_nodes(coordinator, name)
    return db


def empty_database(coordinator):
    """Much quicker than making a new one on every node."""
    with Database(coordinator, "app") as db:
        db.run("""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                  WHERE datname = 'app' AND backend_type = 'client backend' AND pid <> pg_backend_pid()""")
        for (thing,) in db.run(USERS_OBJECTS):
            db.run(f"DROP {thing} CASCADE")
        for (role,) in db.run("SELECT quote_ident(rolname) FROM pg_roles WHERE oid >= 16384"):
            db.run(f"DROP OWNED BY {role}")
            db.run(f"DROP ROLE {role}")
        for (owner,) in db.run("SELECT DISTINCT owner FROM angarium_internal.endpoints"):
            db.call("delete_owner", owner)
        for (table,) in db.run("SELECT unnest(extconfig)::regclass::text FROM pg_extension WHERE extname = 'angarium'"):
            db.run(f"DELETE FROM {table}")
        reset = "SELECT angarium_internal.reset_metrics()"
        db.run(f"{reset}, run_command_on_workers('{reset}')")
