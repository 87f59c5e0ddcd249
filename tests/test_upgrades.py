"""ALTER EXTENSION UPDATE gives the schema of a fresh installation, and keeps what was stored."""

import re
from pathlib import Path

import pytest

from .harness.cluster import ROOT
from .harness.database import Database
from .test_copies import fill_every_table, rows

# A made-up earlier release, which exercises this test's means while there is no real one.
OLDER = "DROP INDEX angarium_internal.queue_by_event; DROP FUNCTION angarium.unwatch;"
UPGRADE = "CREATE INDEX queue_by_event ON angarium_internal.queue (event_id);"

SCHEMA = """
    SELECT pg_describe_object(classid, objid, 0) || ' ' || coalesce(obj_description(objid, classid::regclass::text), '')
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'angarium')
    UNION ALL SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
        WHERE pronamespace::regnamespace::text ^@ 'angarium'
    UNION ALL SELECT concat_ws(' ', c.oid::regclass, reloptions, relacl, pg_get_indexdef(c.oid), pg_get_viewdef(c.oid),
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


@pytest.fixture
def install_script(cluster):
    """Puts a script among the server's extension files for one test."""
    folder = Path(cluster.execute("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")[0][0]) / "extension"
    written = []

    def install(versions, script):
        written.append(folder / f"angarium--{versions}.sql")
        written[-1].write_text(script)
        written[-1].chmod(0o644)

    current = cluster.execute("SELECT default_version FROM pg_available_extensions WHERE name = 'angarium'")[0][0]
    yield install, current, (folder / f"angarium--{current}.sql").read_text()
    for file in written:
        file.unlink()


def test_every_earlier_release_updates_to_a_fresh_schema_with_its_data(db, cluster, receiver, install_script):
    install, current, script = install_script
    earlier = {file.stem: file.read_text() for file in ROOT.glob("sql/releases/*.sql") if file.stem != current}
    earlier["0.0.1"] = script + OLDER
    unwatch = re.search(r"CREATE FUNCTION angarium.unwatch.*?watched\.'\);", script, re.DOTALL)[0]
    install(f"0.0.1--{current}", f"{UPGRADE} {unwatch} REVOKE ALL ON FUNCTION angarium.unwatch FROM PUBLIC;")
    fill_every_table(db, receiver)
    cluster.run("pg_dump", "--data-only", "-f", "data.sql", db.name)

    for number, (version, older) in enumerate(earlier.items()):
        install(version, older)
        cluster.execute(f"CREATE DATABASE old_{number}")
        with Database(cluster, f"old_{number}") as old:
            old.run(f"CREATE EXTENSION angarium VERSION '{version}'")
            cluster.run("psql", "--set=ON_ERROR_STOP=1", "-f", "data.sql", old.name)
            assert schema(old) != schema(db)
            old.run("ALTER EXTENSION angarium UPDATE")
            assert (schema(old), rows(old)) == (schema(db), rows(db))


def test_a_worker_waits_while_the_schema_is_of_another_version(db, receiver, install_script):
    install, current, script = install_script
    install("0.0.2", script)
    install(f"0.0.2--{current}", "")
    db.run("DROP EXTENSION angarium; CREATE EXTENSION angarium VERSION '0.0.2'")
    db.endpoint(receiver.url())
    db.dispatch()
    db.wait_for_activity("ALTER EXTENSION angarium UPDATE")
    assert (db.troubles(), receiver.requests) == ({"version"}, [])
    db.run("ALTER EXTENSION angarium UPDATE")
    db.wait_for_states(succeeded=1)
