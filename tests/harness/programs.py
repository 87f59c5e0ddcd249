"""Real counterparts, run on loopback for the length of a test."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .cluster import ROOT
from .waiting import wait_for

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
worker_rlimit_nofile 16384;
events { worker_connections 16000; }
http {
    client_max_body_size 0;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    %s
}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(program: str, *arguments: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    unpacked = ROOT / "target/debian/usr"
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:{unpacked}/bin:{unpacked}/sbin")
    with subprocess.Popen([found or program, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def nginx_serving(folder: Path, servers: str) -> Iterator[None]:
    (folder / "nginx.conf").write_text(NGINX % servers)
    with running("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
        wait_for((folder / "nginx.pid").exists)
        yield


@contextmanager
def angarium(*arguments: object, **variables: object) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Runs `angarium serve` or `angarium listen`, and gives its process and its origin."""
    program = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/angarium"
    environment = {name: str(value) for name, value in variables.items()}
    with running(str(program), *arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        line = process.stdout.readline().decode()
        if not line:
            raise RuntimeError(process.stderr.read().decode())
        yield process, line.split()[-1]


def process_memory(pid: int, field: str) -> int:
    """A field of the process's status, in bytes: VmHWM is the most that it has held, and VmRSS what it holds now."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024
