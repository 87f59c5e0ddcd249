"""What 0.1.0 stored opens whole, and ALTER EXTENSION UPDATE gives the schema of a fresh installation."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness import release
from .harness.database import Database
from .harness.waiting import wait_for

SCHEMA = """
    SELECT pg_describe_object(classid, objid, 0) || ' ' || coalesce(obj_description(objid, classid::regclass::text), '')
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'angarium')
    UNION ALL SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
        WHERE pronamespace::regnamespace::text ^@ 'angarium' AND proname <> 'extension_id'
    UNION ALL SELECT concat_ws(' ', c.oid::regclass, reloptions, coalesce(relacl, acldefault('r', relowner)),
            pg_get_indexdef(c.oid), pg_get_viewdef(c.oid),
            c.oid = ANY (e.extconfig),
            (SELECT string_agg(concat_ws(' ', attname, atttypid::regtype, attnotnull, attcollation::regcollation,
                        attcompression, pg_get_expr(adbin, adrelid)), ',' ORDER BY attnum)
             FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
            (SELECT string_agg(pg_get_triggerdef(oid), ',' ORDER BY tgname) FROM pg_trigger WHERE tgrelid = c.oid))
        FROM pg_class c, pg_extension e WHERE relnamespace::regnamespace::text ^@ 'angarium' AND extname = 'angarium'
"""


def schema(db):
    return {line for (line,) in db.run(SCHEMA)}


def stored(db, columns):
    return {table: db.run(f"SELECT ({names})::text FROM {table} ORDER BY 1") for table, names in columns.items()}


def dumped_columns():
    """The columns of each of the tables in the release's dump."""
    lines = (release.FOLDER / "dump.sql").read_text().splitlines()
    copies = (line.removeprefix("COPY ").removesuffix(") FROM stdin;") for line in lines if line.startswith("COPY "))
    return dict(copy.split(" (") for copy in copies)


def grants(db):
    return sorted(line for line in db.cluster.run("pg_dump", "-s", db.name).splitlines() if line.startswith("GRANT"))


@pytest.fixture
def restore(own_cluster, receiver):
    """Restores the release's dump into a new database, with the schema of the given version."""
    cluster = own_cluster(**{"angarium.enabled": "off"})
    cluster.execute(release.ROLES)
    wait_for((cluster.data / "angarium.key").exists)
    with (cluster.data / "angarium.key").open("a") as keys:
        keys.write((release.FOLDER / "angarium.key").read_text())
    release.offer_schema(cluster)

    def restore(name, version=None):
        cluster.execute(f"CREATE DATABASE {name}")
        db = Database(cluster, name)
        dump, create = (release.FOLDER / "dump.sql").read_text(), "EXISTS angarium WITH SCHEMA angarium"
        (cluster.home / "dump.sql").write_text(
            dump.replace(create, f"{create} VERSION '{version}'") if version else dump
        )
        cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", "dump.sql", name)
        db.run("UPDATE angarium_internal.endpoints SET url = %s", receiver.url())
        return db

    return restore


def test_the_releases_dump_restores_and_all_in_it_works(restore, receiver):
    db = restore("app")
    assert [table for table, rows in stored(db, dumped_columns()).items() if not rows] == []
    db.run("SET ROLE shop; INSERT INTO orders VALUES (21, 42); RESET ROLE")
    assert db.dispatch(owner=42, idempotency_key="first") == db.value(
        "SELECT id FROM angarium.events ORDER BY id LIMIT 1"
    )
    db.configure(enabled="on")
    assert db.call("resume")[0]
    db.wait_for_states(succeeded=release.QUEUED + 2)
    assert release.orders_sent(receiver) == list(range(1, 22))
    db.cluster.run("pg_dump", "-Ubackup", db.name)
    db.run("ALTER TABLE orders ALTER note TYPE text")
    assert db.run("SELECT columns, problem FROM angarium.watches") == [(["id", "note"], None)]
    assert db.value("SELECT (angarium.api(token, 'GET', '/endpoints')).status FROM tokens") == 200
    assert (db.receive_signed("in", {"id": "2"}).status, db.troubles()) == (200, set())


def test_an_update_gives_a_fresh_schema_and_keeps_rows_and_grants(restore):
    old, fresh = restore("old", release.VERSION), restore("fresh")
    rows, granted = stored(old, dumped_columns()), grants(old)
    old.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO shop")
    old.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO shop")
    assert schema(old) != schema(fresh)
    old.run("ALTER EXTENSION angarium UPDATE")
    assert stored(old, dumped_columns()) == rows
    assert set(granted) | {"GRANT SELECT ON TABLE angarium.watches TO support;"} <= set(grants(old))
    old.cluster.run("pg_dump", "-Ubackup", old.name)
    for db in (old, fresh):
        db.run("DROP OWNED BY shop, support, backup")
    assert schema(old) == schema(fresh)


def test_the_application_writes_before_and_during_the_update(restore, receiver):
    db = restore("app", release.VERSION)
    db.call("resume")
    db.configure(enabled="on", strict_events="on")
    with db.another() as shop, ThreadPoolExecutor() as pool:
        shop.run("SET ROLE shop; SET lock_timeout = '1s'; INSERT INTO orders VALUES (21, 42)")
        too_long_for_now = json.dumps({"new": {"id": 22}, "pad": "x" * 300_000})
        shop.dispatch("order.created", too_long_for_now, owner=42, ordering_key="42", idempotency_key="k")
        assert db.receive_signed("in", {"id": "2"}).status == 200
        db.wait_for_activity("ALTER EXTENSION angarium UPDATE")
        assert (db.troubles("100 years"), receiver.requests) == ({"version"}, [])

        # An open transaction holds the update up, which must not hold up other writers in turn.
        with db.another() as slow, slow.connection.transaction():
            slow.run("SELECT FROM angarium.deliveries")
            update = pool.submit(db.run, "ALTER EXTENSION angarium UPDATE")
            wait_for(lambda: update.done() or slow.run("SELECT FROM pg_locks WHERE NOT granted"))
            shop.run("INSERT INTO orders VALUES (23, 42)")
            slow.run("INSERT INTO orders VALUES (24, 42)")
        update.result()
        shop.run("INSERT INTO orders VALUES (25, 42)")
    db.wait_for_states(succeeded=26)
    assert release.orders_sent(receiver) == list(range(1, 26))
