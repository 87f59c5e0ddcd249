"""The systems under test, behind one interface. Each starts from an empty database."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from tests.harness.cluster import ROOT, Cluster
from tests.harness.waiting import wait_for

DATABASE = "bench"


class Sender(ABC):
    """Sends to `endpoints` paths under `origin`, while it is running."""

    log_table: str

    def __init__(self, cluster: Cluster, origin: str, endpoints: int = 1, options: str = "") -> None:
        self.cluster, self.origin, self.endpoints, self.options = cluster, origin, endpoints, options
        cluster.execute(f"DROP DATABASE IF EXISTS {DATABASE} (FORCE)")
        cluster.execute(f"CREATE DATABASE {DATABASE}")
        self.connection = cluster.connect(DATABASE)
        self.install()

    def value(self, query: str) -> Any:
        return self.connection.execute(query).fetchall()[0][0]

    def logged(self) -> int:
        return int(self.value(f"SELECT count(*) FROM {self.log_table}"))

    def wal_bytes(self) -> int:
        return int(self.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def fill(self, count: int, payload: str) -> None:
        """Queues a backlog, spread over the endpoints."""
        self.value(f"SELECT count({self.enqueue(f'n % {self.endpoints}', payload)}) FROM generate_series(1, {count}) n")

    def forget_log(self) -> None:  # noqa: B027
        """Leaves what was delivered so far out of `logged`, for a sender that is used again."""

    @abstractmethod
    def install(self) -> None: ...

    @abstractmethod
    def enqueue(self, endpoint: str, payload: str) -> str:
        """An SQL expression that queues one webhook, from expressions for its arguments."""

    @abstractmethod
    def running(self) -> AbstractContextManager[None]: ...


class Angarium(Sender):
    # More arguments for dispatch.
    arguments = ""

    def install(self) -> None:
        self.cluster.configure(enabled="off")
        self.connection.execute("CREATE EXTENSION angarium")
        self.forget_log()
        self.connection.execute(
            f"""SELECT angarium.create_endpoint(%s || '/' || n, owner => n, allow_private_network => true{self.options})
               FROM generate_series(0, %s - 1) n""",
            [self.origin, self.endpoints],
        )

    def enqueue(self, endpoint: str, payload: str) -> str:
        return f"angarium.dispatch('invoice.paid', {payload}::jsonb, {endpoint}{self.arguments})"

    def forget_log(self) -> None:
        # Ids begin with their time, so what is older costs the count nothing.
        newest = self.value("SELECT angarium_internal.new_id()")
        self.log_table = (
            f"angarium.delivery_attempts WHERE delivery_id > '{newest}' AND outcome = 'delivered' AND owner <> 'hangs'"
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        self.cluster.configure(enabled="on")
        yield
        self.cluster.configure(enabled="off")


class BaselineJob(Sender):
    log_table = "attempts WHERE status = 200"
    concurrency = 100
    ca_file: Path

    def install(self) -> None:
        # The job makes its own schema when it first starts.
        with self.running():
            pass

    def enqueue(self, endpoint: str, payload: str) -> str:
        return f"(graphile_worker.add_job('deliver', {self.job(endpoint, payload)})).id"

    def fill(self, count: int, payload: str) -> None:
        job = self.job(f"n % {self.endpoints}", payload)
        specs = f"SELECT ('deliver', {job}{', NULL' * 6})::graphile_worker.job_spec FROM generate_series(1, {count}) n"
        self.value(f"SELECT count(*) FROM graphile_worker.add_jobs(ARRAY({specs}))")

    @staticmethod
    def job(endpoint: str, payload: str) -> str:
        return f"json_build_object('path', '/' || {endpoint}, 'event', {payload}::json)"

    @contextmanager
    def running(self) -> Iterator[None]:
        url = f"postgresql://postgres@localhost/{DATABASE}?host={self.cluster.home}&port=5432"
        command = [
            "node",
            str(ROOT / "bench/baseline-job/worker.js"),
            url,
            self.origin,
            str(self.concurrency),
        ]
        path = f"{ROOT}/target/node/bin:{os.environ['PATH']}"
        with subprocess.Popen(command, env={"PATH": path, "NODE_EXTRA_CA_CERTS": str(self.ca_file)}) as job:
            try:
                wait_for(lambda: self.value("SELECT count(*) FROM pg_stat_activity WHERE query ^@ 'LISTEN'"))
                yield
            finally:
                job.kill()
        others = f"datname = '{DATABASE}' AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
        wait_for(lambda: not self.value(f"SELECT count(*) FROM pg_stat_activity WHERE {others}"))
