"""A connection with short forms for what tests do all the time."""

import json
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from .waiting import wait_for


class Database:
    def __init__(self, cluster, name, user="postgres"):
        self.cluster, self.name, self.user = cluster, name, user
        self.reconnect()

    @classmethod
    def create(cls, cluster, name):
        cluster.execute(f"CREATE DATABASE {name}")
        database = cls(cluster, name)
        database.run("CREATE EXTENSION angarium")
        return database

    def reconnect(self):
        self.connection = self.cluster.connect(self.name, self.user)
        self.connection.row_factory = namedtuple_row

    def another(self, user="postgres"):
        return Database(self.cluster, self.name, user)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def run(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description is not None else None

    def row(self, query, *parameters):
        (row,) = self.run(query, *parameters)
        return row

    def value(self, query, *parameters):
        return self.row(query, *parameters)[0]

    def call(self, function, *arguments, **named):
        """Calls angarium.<function> and returns its row."""
        places = ["%s"] * len(arguments) + [f"{name} => %s" for name in named]
        query = f"SELECT * FROM angarium.{function}({', '.join(places)})"
        return self.row(query, *arguments, *named.values())

    def endpoint(self, url, events="{*}", **options):
        return self.call("create_endpoint", url, events, **{"allow_private_network": True, **options})

    def dispatch(self, event="test", payload="{}", **options):
        return self.call("dispatch", event, payload, **options)[0]

    def dispatch_many(self, count, event="test", owner="(application)"):
        query = "SELECT count(angarium.dispatch(%s, jsonb_build_object('n', n), %s)) FROM generate_series(1, %s) n"
        self.run(query, event, owner, count)

    def receive(self, source, body, headers=None, **options):
        body = body.encode() if isinstance(body, str) else body
        return self.call("receive", source, body, json.dumps(headers or {}), **options)

    def receive_signed(self, source, body, headers=None):
        """Signs the request as the source's sender would."""
        body = json.dumps(body) if isinstance(body, dict) else body
        signed = self.call("signed_request", source, body.encode(), json.dumps(headers or {}))
        return self.receive(source, signed.body, signed.headers, url=signed.url)

    def source(
        self, name="in", verify="stripe", secret="whsec_c2VjcmV0", parent=None, owner="(application)", **options
    ):
        return self.call("create_source", name, verify, secret, owner, json.dumps(options), parent)

    def define(self, name, body, takes="event jsonb", gives="void"):
        self.run(f"CREATE FUNCTION {name}({takes}) RETURNS {gives} LANGUAGE plpgsql AS $$ BEGIN {body}; END $$")
        return name

    def inbox(self):
        return self.run("SELECT * FROM angarium.inbox ORDER BY received_at")

    def wait_for_inbox(self, *states):
        wait_for(lambda: [message.state for message in self.inbox()] == list(states))

    def states(self):
        return dict(self.run("SELECT state, count(*) FROM angarium.deliveries GROUP BY 1"))

    def wait_for_states(self, timeout=20, **counts):
        try:
            wait_for(lambda: self.states() == counts, timeout)
        except TimeoutError:
            pytest.fail(f"expected {counts}, found {self.states()}; last attempts: {self.attempts()[-3:]}")

    def attempts(self, at_least=0):
        wait_for(lambda: self.value("SELECT count(*) FROM angarium.delivery_attempts") >= at_least)
        return self.run("SELECT * FROM angarium.delivery_attempts ORDER BY created_at, id")

    def outcomes(self):
        return [attempt.outcome for attempt in self.attempts()]

    def delivery_of(self, event):
        return self.row("SELECT * FROM angarium.deliveries WHERE event_id = %s", event)

    def delivery(self):
        return self.row("SELECT * FROM angarium.deliveries")

    def endpoint_row(self, endpoint):
        return self.row("SELECT * FROM angarium.endpoints WHERE id = %s", endpoint.id)

    def troubles(self, *arguments):
        """The checks of health() that fail. Each has to say how to fix it."""
        failed = [
            row
            for row in self.run(f"SELECT * FROM angarium.health({', '.join(['%s'] * len(arguments))})", *arguments)
            if not row.ok
        ]
        assert all(row.hint and row.detail for row in failed)
        return {row.name for row in failed}

    def wait_for_activity(self, text):
        query = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_type ^@ 'angarium'"
        wait_for(lambda: self.run(query + " AND strpos(query, %s) > 0", text))

    def worker_pid(self):
        return wait_for(lambda: self.cluster.worker_pid(self.name))

    def let_worker_catch_up(self, receiver):
        """Delivers a webhook of its own, after which the worker has seen every earlier commit."""
        if not self.run("SELECT FROM angarium.endpoints WHERE owner = 'probe'"):
            self.endpoint(receiver.url("/probe"), owner="probe")
        event = self.dispatch(owner="probe")
        wait_for(lambda: self.delivery_of(event).state == "succeeded")

    def configure(self, **settings):
        self.cluster.configure(**settings)
        loaded = self.cluster.execute("SELECT pg_conf_load_time()")[0][0]
        # A session reads its settings between statements, a moment after the postmaster.
        wait_for(lambda: self.value("SELECT pg_conf_load_time() >= %s", loaded))


@contextmanager
def refused(sqlstate, cause):
    """Expects an error with this SQLSTATE, a message that names the cause, and a hint."""
    with pytest.raises(psycopg.Error) as caught:
        yield caught
    error = caught.value.diag
    assert (error.sqlstate, cause in error.message_primary) == (sqlstate, True), error.message_primary
    assert error.message_hint
