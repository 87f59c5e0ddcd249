"""Runs each file of pg_test/ in a transaction that is rolled back."""

import pytest

from .harness.cluster import ROOT

FOLDER = ROOT / "pg_test"


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.sql") if file.stem != "expect"))
def test_sql(db, name):
    db.configure(max_endpoints_per_owner=5)
    with db.connection.transaction(force_rollback=True):
        db.run((FOLDER / "expect.sql").read_text())
        db.run((FOLDER / f"{name}.sql").read_text())
        assert db.value("SELECT count(*) FROM pg_temp.checked") > 0
