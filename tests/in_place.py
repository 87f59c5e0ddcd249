"""Updating the data directory of a running 0.1.0, which was built in RELEASE_SOURCE. `make test-upgrade` runs it."""

import os
from pathlib import Path

from .harness import release
from .harness.cluster import Cluster, scratch, stage
from .harness.database import Database
from .test_upgrades import schema


def test_a_releases_data_directory_is_updated_with_deliveries_queued(installation, receiver):
    with scratch() as home, Cluster(stage(home / "postgres", Path(os.environ["RELEASE_SOURCE"])), home) as cluster:
        cluster.execute(release.ROLES)
        with Database.create(cluster, "app") as db:
            assert db.value("SELECT detail FROM angarium.health() WHERE name = 'version'") == release.VERSION
            release.fill(db, receiver)
        cluster.stop()
        cluster.bin = installation
        cluster.start()

        with Database(cluster, "app") as db, Database.create(cluster, "fresh") as fresh:
            db.configure(enabled="on")
            db.run("SET ROLE shop; INSERT INTO orders VALUES (21, 42); RESET ROLE")
            assert db.troubles() == {"version"}
            db.run("ALTER EXTENSION angarium UPDATE")
            db.run("SET ROLE shop; INSERT INTO orders VALUES (22, 42); RESET ROLE")
            db.wait_for_states(succeeded=23)
            assert (release.orders_sent(receiver), db.troubles()) == (list(range(1, 23)), set())
            db.run("DROP OWNED BY shop, support, backup")
            assert schema(db) == schema(fresh)
