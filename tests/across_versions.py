"""pg_upgrade from the server in PG_CONFIG to the one in NEW_BIN. `make test-versions` runs it."""

import os
from pathlib import Path

from .harness.cluster import Cluster, scratch
from .harness.database import Database
from .test_copies import fill_every_table, rows


def test_pg_upgrade_keeps_everything_and_sends_only_afterwards(own_cluster, receiver, nameserver):
    db = Database.create(own_cluster(), "app")
    db.run("CREATE TABLE t (n int); SELECT angarium.watch('t', 't', '{n}')")
    fill_every_table(db, receiver)
    db.run("SELECT angarium.update_endpoint(id, reset => '{filter}') FROM angarium.endpoints")
    before, old = rows(db), db.cluster
    # 15.20 stamps every column of every table with this option, and 18.6, which is older, refuses it.
    db.run("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ '^{pg_attver=[0-9]+}$'")
    old.stop()
    (old.data / "postgresql.auto.conf").write_text("")

    new_bin = Path(os.environ["NEW_BIN"])
    with scratch() as home:
        new = Cluster(new_bin, home, **{"angarium.nameservers": nameserver.address})
        new.run("pg_upgrade", "-b", old.bin, "-B", new_bin, "-d", old.data, "-D", new.data, "-U", "postgres")
        assert len(receiver.requests) == 1
        (new.data / "postgresql.auto.conf").write_text("angarium.enabled = off")
        with new, Database(new, "app") as upgraded:
            assert (upgraded.troubles(), rows(upgraded)) == ({"enabled"}, before)
            upgraded.configure(enabled="on")
            upgraded.run("INSERT INTO t VALUES (1)")
            upgraded.wait_for_states(succeeded=22)
