"""A throwaway PostgreSQL cluster, run from a private copy of the installation."""

import os
import pwd
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from .waiting import wait_for

ROOT = Path(__file__).parents[2]

# Postgres refuses to run as root.
SERVER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that the server's user owns. Its path is short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="angarium-", dir="/tmp") as folder:
        shutil.chown(folder, SERVER_USER.pw_uid)
        yield Path(folder)


def stage(folder: Path, source: Path = ROOT) -> Path:
    """Copies the installation and the extension that was built in `source` into the folder. Returns the bin folder."""
    return Path(subprocess.check_output([source / "scripts/stage", folder], text=True).strip())


class Cluster:
    def __init__(self, bin_folder: Path, home: Path, standby_of: "Cluster | None" = None, **settings: object) -> None:
        self._place(bin_folder, home, settings.get("port", 5432))
        is_small = settings.pop("small_wal_files", False) is True
        if standby_of:
            standby_of.run("pg_basebackup", "-D", self.data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        else:
            options = "-Upostgres -Atrust -EUTF8 --no-locale --no-sync -k" + " --wal-segsize=1" * is_small
            self.run("initdb", self.data, *options.split())
        settings = {
            "listen_addresses": "",
            "unix_socket_directories": home,
            "shared_preload_libraries": "angarium",
            **settings,
        }
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _place(self, bin_folder: Path, home: Path, port: object) -> None:
        self.bin = bin_folder
        self.home = home
        self.port = port
        self.data = home / "data"
        self.log_file = home / "server.log"
        # If this is a Citus coordinator, its other nodes.
        self.nodes: list[Cluster] = []
        self.limits: dict[int, int] = {}
        self.variables: dict[str, str] = {}

    @classmethod
    def around(cls, bin_folder: Path, home: Path) -> "Cluster":
        """For a data directory that the caller puts in place."""
        cluster = cls.__new__(cls)
        cluster._place(bin_folder, home, 5432)
        return cluster

    def __enter__(self) -> "Cluster":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")

    def run(self, program: str, *arguments: object) -> str:
        """Runs one of the installation's programs as the server's user, against this cluster."""

        def apply_limits() -> None:
            for limit, value in self.limits.items():
                resource.setrlimit(limit, (value, value))

        address = {"PGHOST": str(self.home), "PGPORT": str(self.port), "PGUSER": "postgres"}
        done = subprocess.run(
            [self.bin / program, *map(str, arguments)],
            user=SERVER_USER.pw_uid if os.geteuid() == 0 else None,
            cwd=self.home,
            env={"PATH": os.environ["PATH"], **address, **self.variables},
            preexec_fn=apply_limits,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def start(self) -> None:
        self.run("pg_ctl", "start", "-D", self.data, "-l", self.log_file)

    def stop(self, mode: str = "fast") -> None:
        self.run("pg_ctl", "stop", "-D", self.data, "-m", mode, "-t", 20)

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def url(self, database: str, user: str = "postgres") -> str:
        return f"postgresql://{user}@/{database}?host={self.home}&port={self.port}"

    def connect(self, database: str = "postgres", user: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(database, user), autocommit=True)

    def execute(self, statement: str | sql.Composed) -> list[Any]:
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description is not None else []

    def configure(self, **settings: object) -> None:
        """Sets angarium's settings, and returns once the server has read them."""
        for name, value in settings.items():
            self.execute(sql.SQL("ALTER SYSTEM SET angarium.{} = {}").format(sql.Identifier(name), str(value)))
        self.reload()
        for node in self.nodes:
            node.configure(**settings)

    def reload(self) -> None:
        ((before, _),) = self.execute("SELECT pg_conf_load_time(), pg_reload_conf()")
        wait_for(lambda: self.execute("SELECT pg_conf_load_time()") != [(before,)])

    def worker_pid(self, database: str) -> int | None:
        query = sql.SQL(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'angarium delivery worker' AND datname = {}"
        )
        return next((pid for (pid,) in self.execute(query.format(database))), None)
