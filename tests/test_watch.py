"""watch: a table's writes as events."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness.database import Database, refused
from .harness.waiting import wait_for


@pytest.fixture
def orders(db):
    db.configure(enabled="off")
    db.run("CREATE TABLE orders (id int PRIMARY KEY, account int, total numeric, note text, card text)")
    for owner in (1, 2):
        db.endpoint("http://127.0.0.1/", owner=owner)
    db.call("watch", "orders", "order", ["id", "total", " NOTE"], owner_column="account")
    return db


def events(db):
    return [tuple(row) for row in db.run("SELECT owner, name, payload FROM angarium.events ORDER BY created_at, id")]


def order(total, note=None):
    return {"id": 1, "total": total, "note": note}


def test_each_write_gives_the_listed_columns_and_no_other(orders):
    orders.run("""INSERT INTO orders VALUES (1, 1, 5, NULL, 'secret'), (2, NULL, 5, NULL, NULL), (3, 9, 5, NULL, NULL);
                  ALTER TABLE orders ADD later text DEFAULT 'secret';
                  UPDATE orders SET card = 'other', total = total;
                  UPDATE orders SET total = 6, note = 'é"';
                  DELETE FROM orders""")
    assert events(orders) == [
        ("1", "order.created", {"new": order(5)}),
        ("1", "order.updated", {"new": order(6, 'é"'), "old": order(5)}),
        ("1", "order.deleted", {"old": order(6, 'é"')}),
    ]


def test_a_row_that_changes_hands_shows_neither_owner_the_others(orders):
    orders.run("INSERT INTO orders VALUES (1, 1, 5); UPDATE orders SET account = 2, total = 6")
    orders.run("UPDATE orders SET account = NULL")
    assert events(orders)[1:] == [
        ("1", "order.deleted", {"old": order(5)}),
        ("2", "order.created", {"new": order(6)}),
        ("2", "order.deleted", {"old": order(6)}),
    ]


def test_no_kind_of_write_is_missed_and_none_that_was_undone_is_sent(orders):
    orders.run("CREATE ROLE writer LOGIN; GRANT ALL ON orders TO writer")
    orders.run(
        f"CREATE TRIGGER a BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION "
        f"{orders.define('mark', 'NEW.note := NEW.card; RETURN NEW', '', 'trigger')}()"
    )
    writer = orders.another("writer")
    with writer.connection.cursor().copy("COPY orders (id, account) FROM STDIN") as copy:
        copy.write("1\t1\n")
    writer.run("""INSERT INTO orders VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET total = 1;
                  MERGE INTO orders USING (SELECT) s ON true WHEN MATCHED THEN UPDATE SET total = 2;
                  UPDATE orders SET card = 'set by a trigger'""")
    writer.run("BEGIN; SAVEPOINT s; DELETE FROM orders; ROLLBACK TO s; COMMIT")
    orders.run("SET session_replication_role = replica; DELETE FROM orders")
    assert [name[6:] for _, name, _ in events(orders)] == ["created", "updated", "updated", "updated", "deleted"]


def test_large_values_and_numbers_arrive_whole(orders):
    orders.run("""INSERT INTO orders SELECT 1, 1, 123456789012345678901234567890.10, string_agg(md5(n::text), '')
                  FROM generate_series(1, 9999) n;
                  UPDATE orders SET card = 'a'; UPDATE orders SET note = note || ''; UPDATE orders SET id = 2""")
    sent = orders.run("""SELECT payload -> 'new' ->> 'total' a, payload -> 'new' ->> 'note' = (SELECT note FROM orders)
                         FROM angarium.events""")
    assert sent == [("123456789012345678901234567890.10", True)] * 2


def test_a_renamed_column_keeps_its_key(orders):
    orders.run("""ALTER TABLE orders RENAME total TO amount; ALTER TABLE orders RENAME card TO total;
                  ALTER TABLE orders RENAME account TO tenant; INSERT INTO orders VALUES (1, 1, 5, NULL, 'secret')""")
    assert events(orders) == [("1", "order.created", {"new": order(5)})]
    assert [orders.call("unwatch", "orders")[0] for _ in range(2)] == [True, False]
    orders.run("DELETE FROM orders")
    assert len(events(orders)) == 1


def test_partitions_and_quoted_names_survive_a_dump(db):
    db.configure(enabled="off")
    db.endpoint("http://127.0.0.1/", owner="x")
    db.run("""CREATE ROLE app LOGIN; CREATE SCHEMA "My ""s" AUTHORIZATION app; SET ROLE app; SET search_path = "My ""s";
              CREATE TABLE "T'1" ("Id" int, "a,b'\\" text, "O" char(4)) PARTITION BY LIST ("Id");
              CREATE TABLE one ("O" char(4), gone int, "a,b'\\" text, "Id" int); ALTER TABLE one DROP gone;
              ALTER TABLE "T'1" ATTACH PARTITION one FOR VALUES IN (1); RESET ROLE""")
    db.call("watch", '"T\'1"', "t", ["Id", "a,b'\\"], owner_column='"O"', ordering_column="Id")
    db.run("INSERT INTO one VALUES ('x', 'direct', 1)")

    dump = db.cluster.home / "dump"
    db.cluster.run("pg_dump", "-Fc", "-f", dump, db.name)
    db.cluster.execute("CREATE DATABASE copy")
    db.cluster.run("pg_restore", "--exit-on-error", "-d", "copy", dump)
    with Database(db.cluster, "copy", "app") as app:
        app.run("""SET search_path = "My ""s"; CREATE TABLE two PARTITION OF "T'1" FOR VALUES IN (2);
                   SET search_path = "My ""s"; UPDATE "T'1" SET "Id" = 2""")
    with Database(db.cluster, "copy") as copy:
        assert events(copy) == [
            ("x", "t.created", {"new": {"Id": 1, "a,b'\\": "direct"}}),
            ("x", "t.deleted", {"old": {"Id": 1, "a,b'\\": "direct"}}),
            ("x", "t.created", {"new": {"Id": 2, "a,b'\\": "direct"}}),
        ]
        assert copy.run("SELECT ordering_key FROM angarium.events ORDER BY id") == [("1",), ("1",), ("2",)]


def test_rows_that_logical_replication_applies_are_sent_and_its_first_copy_is_not(own_cluster, receiver):
    cluster = own_cluster(wal_level="logical")
    with Database.create(cluster, "origin") as origin, Database.create(cluster, "replica") as replica:
        for db in (origin, replica):
            db.run("CREATE TABLE t (id int PRIMARY KEY)")
        replica.endpoint(receiver.url())
        replica.call("watch", "t", "t", ["id"])
        origin.run("INSERT INTO t VALUES (0)")
        origin.run("CREATE PUBLICATION p FOR TABLE t")
        origin.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
        url = cluster.url("origin")
        replica.run(f"CREATE SUBSCRIPTION s CONNECTION '{url}' PUBLICATION p WITH (create_slot = off)")
        wait_for(lambda: replica.run("SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'"))
        assert (replica.run("TABLE t"), replica.states()) == ([(0,)], {})
        origin.run("INSERT INTO t VALUES (1)")
        receiver.wait()
        origin.run("UPDATE t SET id = 2 WHERE id = 1; DELETE FROM t WHERE id = 2")
        wait_for(lambda: replica.states() == {"succeeded": 3})


def test_what_cannot_be_watched_is_refused(orders):
    orders.run("""CREATE VIEW v AS SELECT 1 AS id;
                  CREATE TABLE parent (id int, at date); CREATE TABLE child () INHERITS (parent);
                  CREATE ROLE manager LOGIN; SELECT angarium.allow('manager', 'manage')""")
    for state, cause, *arguments in [
        ("42809", "not one of your tables", "v", "v", ["id"]),
        ("42809", "not one of your tables", "angarium_internal.events", "v", ["id"]),
        ("0A000", "child tables", "parent", "p", ["id"]),
        ("42703", "does not exist", "orders", "o", ["id, total"]),
        ("42703", "does not exist", "orders", "o", [None]),
        ("42804", "has type date", "child", "o", ["id"], "at"),
        ("22023", "at least one", "orders", "o", []),
        ("22023", "misplaced", "orders", "o.*", ["id"]),
        ("22023", "reserved", "orders", "angarium", ["id"]),
    ]:
        with refused(state, cause):
            orders.call("watch", *arguments)
    with refused("42501", "must be owner"):
        orders.another("manager").call("watch", "orders", "o", ["card"])


def test_an_ordered_watch_leaves_lastval_alone(orders):
    orders.run("CREATE TABLE t (id serial, account int); SELECT setval('t_id_seq', 70)")
    orders.call("watch", "t", "t", ["id"], owner_column="account", ordering_column="account")
    orders.run("INSERT INTO t (account) VALUES (1)")
    assert (orders.value("SELECT lastval()"), len(events(orders))) == (71, 1)


def test_the_listed_columns_stay_right_while_the_tables_cache_is_rebuilt(orders):
    with orders.another() as other, ThreadPoolExecutor() as pool:
        writing = pool.submit(other.run, "INSERT INTO orders SELECT n, 1, 5, NULL, 'x' FROM generate_series(1, 3e4) n")
        while not writing.done():
            orders.run("GRANT SELECT ON orders TO PUBLIC; REVOKE SELECT ON orders FROM PUBLIC")
        writing.result()
    rows = orders.run("SELECT (payload::jsonb -> 'new') - 'id' AS row, count(*) FROM angarium.events GROUP BY 1")
    assert rows == [({"total": 5, "note": None}, 30000)]


@pytest.mark.parametrize("name", ["a_before_the_watch", "z_after_it"])
def test_a_rows_events_keep_the_order_of_its_writes_when_triggers_write_it_again(db, receiver, name):
    db.endpoint(receiver.url())
    db.run(f"""CREATE TABLE t (id int, step int, unsent int DEFAULT 0);
               SELECT angarium.watch('t', 't', '{{id, step}}', ordering_column => 'id');
               CREATE FUNCTION advance() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                   UPDATE t SET unsent = 1 WHERE unsent = 0;
                   UPDATE t SET step = step + 1 WHERE step < 3;
                   RETURN NULL;
               END $$;
               CREATE TRIGGER {name} AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION advance()""")
    db.run("INSERT INTO t VALUES (1, 0), (2, 0)")
    db.wait_for_states(succeeded=8)
    rows = [request.json["data"]["new"] for request in receiver.requests]
    assert [[row["step"] for row in rows if row["id"] == id] for id in (1, 2)] == [[0, 1, 2, 3]] * 2


@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_writes_by_a_trigger_arrives_in_order(db, receiver, seed):
    chance = random.Random(seed)
    series = [chance.choices(["step = step + 1", "unsent = unsent + 1"], k=chance.randrange(5)) for _ in range(10)]
    cases = "".join(
        f"WHEN {id} THEN {''.join(f'UPDATE t SET {change} WHERE id = {id};' for change in changes)}"
        f"DELETE FROM t WHERE id = {id} AND id % 2 = 0;"
        for id, changes in enumerate(series)
    )
    db.endpoint(receiver.url())
    db.run("""CREATE TABLE t (id int, step int DEFAULT 0, unsent int DEFAULT 0);
              SELECT angarium.watch('t', 't', '{id, step}', ordering_column => 'id')""")
    db.connection.execute(f"""
        CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN CASE NEW.id {cases} END CASE; RETURN NULL; END $$;
        CREATE TRIGGER a_first AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION rewrite();
        INSERT INTO t SELECT generate_series(0, 9)""")
    expected = {
        id: [*range(changes.count("step = step + 1") + 1), *["deleted"] * (id % 2 == 0)]
        for id, changes in enumerate(series)
    }
    db.wait_for_states(succeeded=sum(map(len, expected.values())))
    arrived = {id: [] for id in expected}
    for data in (request.json["data"] for request in receiver.requests):
        arrived[data.get("new", data.get("old"))["id"]].append(data["new"]["step"] if "new" in data else "deleted")
    assert arrived == expected


@pytest.mark.one_server
def test_reordering_a_bulk_write_reads_no_table_in_full(db):
    db.endpoint("http://127.0.0.1/", status="paused")
    db.run("VACUUM ANALYZE")
    db.run("""CREATE TABLE t (id int PRIMARY KEY, step int);
              SELECT angarium.watch('t', 't', '{id, step}', ordering_column => 'id');
              CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql
                  AS $$ BEGIN UPDATE t SET step = 1 WHERE id = NEW.id; RETURN NULL; END $$;
              CREATE TRIGGER a_first AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION rewrite()""")
    with db.connection.transaction():
        db.run("INSERT INTO t SELECT generate_series(1, 500)")
        assert db.value("SELECT seq_tup_read FROM pg_stat_xact_all_tables WHERE relname = 'events'") == 0
