"""A watch survives what migration tools do to its table, and one that does not is reported."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from .harness.database import refused
from .harness.waiting import wait_for
from .test_watch import events


@pytest.fixture
def orders(db, app):
    """A session of the watched table's owner."""
    db.configure(enabled="off")
    db.endpoint("http://127.0.0.1/", owner=1)
    app.run("""CREATE DOMAIN code AS text; CREATE TABLE orders (
                   id int, account int, note varchar(10), kind code,
                   twice int GENERATED ALWAYS AS (2 * id) STORED, card text)""")
    app.call("watch", "orders", "order", ["note", "id", "kind", "twice"], owner_column="account", ordering_column="id")
    return app


def write(session, table="orders"):
    """Inserts a row, and returns the payloads that it gave."""
    with session.connection.transaction(force_rollback=True):
        session.run(f"INSERT INTO {table} (id, account) VALUES ('1', '1')")
        return [payload["new"] for _, _, payload in events(session)]


def problems(db):
    """What the view, health() and metrics() agree on."""
    found = [problem for (problem,) in db.run("SELECT problem FROM angarium.watches WHERE problem IS NOT NULL")]
    assert ("watches" in db.troubles()) == bool(found)
    assert f"\nangarium_broken_watches {len(found)}\n" in db.call("metrics")[0]
    return found


WHOLE = {"note": None, "id": 1, "kind": None, "twice": 2}


@pytest.mark.parametrize(
    ("migration", "gone"),
    [
        ("ALTER TABLE orders DROP COLUMN note CASCADE", {"note"}),
        ("ALTER TABLE orders DROP note, DROP kind", {"note", "kind"}),
        ("ALTER TABLE IF EXISTS ONLY orders DROP IF EXISTS card", set()),
        ("ALTER TABLE orders ALTER note TYPE varchar(200)", set()),
        ("ALTER TABLE orders ALTER account TYPE text, ALTER note TYPE jsonb USING to_jsonb(note)", set()),
        ("DO $$ BEGIN ALTER TABLE orders ALTER account TYPE bigint; END $$", set()),
        ("DROP DOMAIN code CASCADE", {"kind"}),
        ("ALTER TABLE orders RENAME TO a; ALTER TABLE a DROP twice; ALTER TABLE a RENAME TO orders", {"twice"}),
    ],
)
def test_a_dropped_column_leaves_the_payload_and_a_changed_one_is_sent(db, orders, migration, gone):
    orders.run(migration)
    assert write(orders) == [{key: value for key, value in WHOLE.items() if key not in gone}]
    columns = [column for column in WHOLE if column not in gone]
    assert db.run("SELECT relation::text, events, columns, owner_column, ordering_column FROM angarium.watches") == [
        ("orders", "order", columns, "account", "id")
    ]
    assert problems(db) == []


@pytest.mark.parametrize(
    ("migration", "column", "sent"),
    [
        ("DROP note, ADD note text DEFAULT 'new and secret'", "note", [{"id": 1, "kind": None, "twice": 2}]),
        ("DROP note; ALTER TABLE orders RENAME card TO note", "note", [{"id": 1, "kind": None, "twice": 2}]),
        ("RENAME account TO old; ALTER TABLE orders RENAME card TO account", "account", []),
    ],
)
def test_a_column_that_takes_a_watched_ones_name_is_reported_and_not_sent(db, orders, migration, column, sent):
    orders.run(f"ALTER TABLE orders {migration}")
    assert (write(orders), problems(db)) == (sent, [f"column {column} was replaced, and the new one is not watched"])
    orders.call("watch", "orders", "order", ["id"], owner_column="account")
    assert (write(orders), problems(db)) == ([{"id": 1}], [])


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize(
    ("second", "gone"),
    [("ALTER TABLE orders ALTER account TYPE bigint", set()), ("DROP DOMAIN code CASCADE", {"kind"})],
)
def test_a_migration_that_waits_behind_another_keeps_the_watch(db, orders, isolation, second, gone):
    with db.another() as other, ThreadPoolExecutor() as pool:
        with orders.connection.transaction():
            orders.run("ALTER TABLE orders DROP note")
            waiting = pool.submit(other.run, f"BEGIN ISOLATION LEVEL {isolation}; SELECT; {second}; COMMIT")
            wait_for(lambda: db.run("SELECT FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted"))
        waiting.result()
    assert write(orders) == [{key: value for key, value in WHOLE.items() if key not in {"note", *gone}}]
    assert problems(db) == []


def test_a_migration_that_waits_behind_a_swap_changes_the_new_table(db, orders):
    with db.another() as other, ThreadPoolExecutor() as pool:
        with orders.connection.transaction():
            orders.run("ALTER TABLE orders RENAME TO old; CREATE TABLE orders (LIKE old)")
            orders.call("watch", "orders", "order", ["note"], owner_column="account")
            waiting = pool.submit(other.run, "ALTER TABLE orders ALTER note TYPE text")
            wait_for(lambda: db.run("SELECT FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted"))
        waiting.result()
    assert write(orders) == [{"note": None}]


def test_a_change_to_an_unlisted_column_runs_no_other_command(db, orders):
    db.run("""CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
              CREATE EVENT TRIGGER guard ON ddl_command_start WHEN TAG IN ('DROP TRIGGER') EXECUTE FUNCTION refuse()""")
    orders.run("ALTER TABLE orders ALTER card TYPE varchar(30)")
    assert write(orders) == [WHOLE]


def test_a_typed_table_keeps_its_watch_when_its_type_changes(orders):
    orders.run("CREATE TYPE shape AS (id int, account int, a text); CREATE TABLE typed OF shape")
    orders.call("watch", "typed", "typed", ["a", "id"], owner_column="account")
    orders.run("ALTER TYPE shape ALTER ATTRIBUTE a TYPE varchar(9) CASCADE")
    assert write(orders, "typed") == [{"a": None, "id": 1}]
    orders.run("ALTER TYPE shape DROP ATTRIBUTE a CASCADE")
    assert write(orders, "typed") == [{"id": 1}]


@pytest.mark.parametrize("handover", ["REASSIGN OWNED BY app TO heir", "ALTER TABLE parts OWNER TO heir"])
def test_a_partitioned_tables_new_owner_can_add_partitions_and_mute_them_all(db, orders, handover):
    orders.run("""CREATE TABLE parts (LIKE orders INCLUDING GENERATED) PARTITION BY LIST (id);
                  ALTER TABLE parts ATTACH PARTITION orders FOR VALUES IN (1)""")
    orders.call("watch", "parts", "part", ["id"], owner_column="account")
    assert write(orders) == [{"id": 1}]
    db.run(f"CREATE ROLE heir LOGIN; GRANT CREATE ON SCHEMA public TO heir; {handover}")
    db.run("CREATE TABLE two PARTITION OF parts FOR VALUES IN (2)")
    with db.another("heir") as heir:
        heir.run("CREATE TABLE rest PARTITION OF parts DEFAULT")
        heir.run("SELECT angarium.mute(); INSERT INTO parts (id, account) SELECT generate_series(1, 3), 1")
    assert (events(db), problems(db)) == ([], [])


def test_a_migration_that_fails_or_is_someone_elses_changes_nothing(db, orders):
    with pytest.raises(psycopg.errors.UndefinedColumn):
        orders.run("ALTER TABLE orders DROP note, DROP absent")
    db.run("CREATE ROLE other LOGIN")
    with db.another("other") as other, pytest.raises(psycopg.errors.InsufficientPrivilege):
        other.run("ALTER TABLE orders DROP note")
    assert write(orders) == [WHOLE]


def test_without_its_owner_column_it_sends_nothing_and_writes_go_on(db, orders):
    db.endpoint("http://127.0.0.1/")
    orders.run("ALTER TABLE orders DROP account, ADD account int")
    assert (write(orders), problems(db)) == ([], ["its owner column was dropped, so it sends nothing"])
    orders.call("watch", "orders", "order", ["id"], owner_column="account")
    assert (write(orders), problems(db)) == ([{"id": 1}], [])


def test_a_dropped_ordering_column_takes_its_dependents_and_is_reported(db, orders):
    orders.run("ALTER TABLE orders DROP id CASCADE, ADD id int")
    assert write(orders) == [{"note": None, "kind": None}]
    assert problems(db) == ["its ordering column was dropped, so it sends in no order"]


def test_partitions_follow_and_the_result_can_be_dumped(db, cluster, orders):
    orders.run("""CREATE TABLE parts (id int, account int, a text, b text) PARTITION BY LIST (id);
                  CREATE TABLE one (b text, a text, account int, id int);
                  ALTER TABLE parts ATTACH PARTITION one DEFAULT""")
    orders.call("watch", "parts", "part", ["a", "b"], owner_column="account")
    orders.run("ALTER TABLE parts DROP a, ALTER b TYPE int USING 1, ALTER b SET DEFAULT 5")
    assert write(orders, "one") == [{"b": 5}]
    assert "UPDATE OF b, account ON public.parts" in cluster.run("pg_dump", "-s", db.name)
    orders.run("ALTER TABLE one DISABLE TRIGGER USER")
    assert problems(db) == ["its trigger is disabled"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("ALTER TABLE orders DISABLE TRIGGER USER", "is disabled"),
        ("ALTER TABLE orders DISABLE TRIGGER USER; ALTER TABLE orders DROP note", "is disabled"),
        ("DROP TRIGGER angarium_watch ON orders", "are gone"),
        ("DROP TRIGGER angarium_watch_columns ON orders", "sends nothing"),
        ("CREATE TABLE new (LIKE orders); DROP TABLE orders; ALTER TABLE new RENAME TO orders", "are gone"),
        (
            "CREATE TABLE new (LIKE orders); ALTER TABLE orders RENAME TO old; ALTER TABLE new RENAME TO orders",
            "are gone",
        ),
    ],
)
def test_a_watch_that_is_lost_or_disabled_is_reported_until_it_is_unwatched(db, orders, change, problem):
    orders.run(change)
    (found,) = problems(db)
    assert (write(orders), problem in found) == ([], True)
    assert orders.call("unwatch", "orders")[0] and problems(db) == []


def test_a_swap_is_noticed_also_after_a_rename_and_a_dropped_table_is_no_problem(db, orders):
    orders.run("ALTER TABLE orders RENAME TO sales; CREATE TABLE new (LIKE sales); DROP TABLE sales")
    assert problems(db) == []
    orders.run("ALTER TABLE new RENAME TO sales")
    assert len(problems(db)) == 1


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("ALTER FUNCTION handler RENAME TO renamed", "it does not exist"),
        ("ALTER ROLE app RENAME TO renamed", "its role does not exist"),
        ("CREATE ROLE other; ALTER FUNCTION handler OWNER TO other", "it has another owner"),
    ],
)
def test_a_registered_function_that_cannot_be_called_is_reported(db, app, change, problem):
    db.source()
    app.call("route", "in", "*", app.define("handler", "NULL"))
    db.run("CREATE SCHEMA handlers")
    db.source("other", parser=db.define("parser", "RETURN '{}'", "r angarium.request", "jsonb"))
    db.call("route_schema", "other", "handlers")
    assert db.troubles() == set()
    db.run(change)
    assert db.run("SELECT detail FROM angarium.health() WHERE NOT ok") == [(f"public.handler of source in: {problem}",)]
    assert "\nangarium_broken_functions 1\n" in db.call("metrics")[0]


def test_mute_lasts_for_the_rest_of_its_transaction_and_only_for_watches(db, orders):
    insert = "INSERT INTO orders (id, account) VALUES (%s, 1)"
    with orders.connection.transaction():
        orders.run(insert, 1)
        with orders.connection.transaction(force_rollback=True):
            orders.call("mute")
        orders.run(insert, 2)
        orders.call("mute")
        orders.run("INSERT INTO orders (id, account) SELECT generate_series(3, 20000), 1")
        orders.dispatch(payload='{"new": {"id": "direct"}}', owner=1)
        assert not db.run("SELECT FROM pg_locks WHERE relation = 'orders'::regclass AND mode <> 'RowExclusiveLock'")
    orders.run(insert, 0)
    assert [payload["new"]["id"] for _, _, payload in events(db)] == [1, 2, "direct", 0]


def test_only_the_tables_owner_or_a_manager_can_mute_it(db, orders):
    db.run("CREATE ROLE writer LOGIN; CREATE ROLE manager LOGIN; CREATE ROLE keeper LOGIN")
    db.run("GRANT INSERT ON orders TO PUBLIC; SELECT angarium.allow('manager', 'manage')")
    db.run("ALTER TABLE orders OWNER TO keeper")
    insert = "INSERT INTO orders (id, account) VALUES (1, 1)"
    for role in ("manager", "keeper"):
        with db.another(role) as session:
            session.run(f"SELECT angarium.mute(); {insert}")
    assert events(db) == []
    with db.another("writer") as writer:
        with refused("42501", "permission denied to mute"):
            writer.call("mute")
        writer.run(f"SET angarium.muted = on; {insert}")
    assert len(events(db)) == 1


def test_mute_by_itself_says_that_it_does_nothing(orders):
    notices = []
    orders.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    orders.run("SELECT angarium.mute();")
    assert (notices, write(orders)) == (["mute() has no effect outside a transaction block"], [WHOLE])
