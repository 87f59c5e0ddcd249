"""One role's code never borrows another's rights, however Postgres comes to run it."""

import psycopg
import pytest

from .harness.database import refused
from .harness.waiting import wait_for

REGISTER = "angarium.on_event('endpoint_recovered', 'public.mine')"

# Each makes objects of app's which call trap(), and gives the statement that a superuser then runs on them.
SWITCHES = {
    "refresh": ("CREATE MATERIALIZED VIEW v AS SELECT trap(1) WITH NO DATA", "REFRESH MATERIALIZED VIEW public.v"),
    "refresh, called directly": (
        f"CREATE MATERIALIZED VIEW v AS SELECT {REGISTER}::text WITH NO DATA",
        "REFRESH MATERIALIZED VIEW public.v",
    ),
    "refresh, through a superuser's wrapper": (
        "CREATE MATERIALIZED VIEW v AS SELECT wrapper()::text WITH NO DATA",
        "REFRESH MATERIALIZED VIEW public.v",
    ),
    "analyze": ("CREATE INDEX ON t (trap(n))", "ANALYZE public.t"),
    "reindex": ("CREATE INDEX ON t (trap(n))", "REINDEX TABLE public.t"),
    "cluster": ("CREATE INDEX ON t (trap(n))", "CLUSTER public.t USING t_pkey"),
    "brin": (
        "CREATE INDEX b ON t USING brin (trap(n))",
        "PERFORM brin_desummarize_range('public.b', 0), brin_summarize_range('public.b', 0)",
    ),
    "cascade": (
        """CREATE TABLE child AS TABLE t; ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES t ON UPDATE CASCADE,
           ADD CHECK (trap(n) > 0)""",
        "UPDATE public.t SET n = 2",
    ),
    "definer": ("ALTER FUNCTION trap SECURITY DEFINER", "PERFORM public.trap(1)"),
    "definer, through a superuser's wrapper": (
        "CREATE FUNCTION via() RETURNS void SECURITY DEFINER RETURN wrapper()",
        "PERFORM public.via()",
    ),
}


@pytest.fixture
def trap(db, app):
    """Once a superuser's session calls it, trap(n) makes the call that it is given."""

    def define(call):
        body = f"IF EXISTS (SELECT FROM public.armed) THEN PERFORM {call}; END IF; RETURN n"
        app.define("spring", body, "n int", "int")
        app.run(
            "CREATE FUNCTION trap(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.spring(n); END'"
        )

    app.define("mine", "INSERT INTO public.seen VALUES (event, current_user)")
    app.run("CREATE TABLE armed (); CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.run(f"CREATE FUNCTION wrapper() RETURNS void SECURITY DEFINER RETURN {REGISTER}")
    return define


def run_as_callback(db, statement):
    """Runs the statement in a superuser's callback, and returns its error, if any."""
    db.call("on_event", "endpoint_verified", db.define("chore", statement))
    db.call("verify_endpoint", db.endpoint("https://127.0.0.1/", status="unverified").id)
    wait_for(lambda: not db.run("SELECT FROM angarium_internal.callback_runs WHERE failed_at IS NULL"))
    return next((row.error for row in db.run("TABLE angarium.callback_failures")), None)


def run_in_session(db, statement):
    try:
        db.run(f"DO $$ BEGIN {statement}; END $$")
    except psycopg.Error as error:
        return str(error)


@pytest.mark.parametrize("run", [run_as_callback, run_in_session])
@pytest.mark.parametrize("switch", SWITCHES)
def test_no_function_is_registered_for_the_superuser_who_set_it_off(db, app, trap, switch, run):
    trap(REGISTER)
    objects, statement = SWITCHES[switch]
    app.run(f"{objects}; INSERT INTO armed DEFAULT VALUES")
    error = run(db, statement)
    roles = db.run("SELECT role FROM angarium.callbacks WHERE name = 'endpoint_recovered'")
    if switch.startswith("definer"):
        assert (error, roles) == (None, [("app",)])
    else:
        assert "cannot tell the calling role" in error and roles == []


@pytest.mark.parametrize("switch", ["refresh", "definer"])
@pytest.mark.parametrize(
    "call",
    [
        "angarium.create_endpoint('https://127.0.0.1/mine', allow_private_network => true)",
        "angarium.create_token(1, permit_allow_private_network => true)",
        "angarium.watch('public.private', 'private', '{n}')",
    ],
)
def test_nor_does_it_get_the_superusers_other_rights(db, app, trap, switch, call):
    trap(call)
    objects, statement = SWITCHES[switch]
    app.run(f"{objects}; INSERT INTO armed DEFAULT VALUES")
    error = run_as_callback(db, statement)
    assert any(cause in error for cause in ["cannot tell", "permission denied", "must be owner"])


def test_a_callback_and_a_superusers_wrapper_register_for_the_role_that_asks(db, app, trap):
    app.run("SELECT wrapper()")
    app.call(
        "on_event", "endpoint_verified", app.define("again", "PERFORM angarium.on_event('delivery_exhausted', 'mine')")
    )
    db.call("verify_endpoint", db.endpoint("https://127.0.0.1/", status="unverified").id)
    wait_for(lambda: db.run("SELECT role FROM angarium.callbacks") == [("app",)] * 3)


def test_two_unrelated_roles_lend_each_other_nothing(db, app, trap):
    db.run("CREATE ROLE other; SELECT angarium.allow('other', 'manage'); ALTER FUNCTION wrapper OWNER TO other")
    with refused("42501", "unrelated role"):
        app.run("SELECT wrapper()")
