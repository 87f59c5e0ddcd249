"""What predicts Citus's speed-up: how a drain spreads over the nodes, and what it costs the coordinator."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.harness import citus
from tests.harness.cluster import Cluster, scratch, stage
from tests.harness.waiting import wait_for

from .nginx import running_nginx
from .senders import DATABASE, Angarium
from .workloads import cpu_seconds, finish, payload, pgbench

COUNT, DISPATCHES, OWNERS, SHARDS = 200_000, 20_000, 1000, 4
DELIVERED = r'angarium_attempts_total\{(?=[^}]*"delivered")[^}]*node="([^"]+)"[^}]*\} (\d+)'


def server_cpu(server: Cluster) -> float:
    """Seconds used by all of a server's processes, those that have ended included."""
    postmaster = (server.data / "postmaster.pid").read_text().split()[0]
    reaped = sum(map(int, Path(f"/proc/{postmaster}/stat").read_text().split()[15:17])) / os.sysconf("SC_CLK_TCK")
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    return reaped + sum(cpu_seconds(int(pid)) for pid in [postmaster, *children])


def main() -> None:
    with scratch() as folder, running_nginx(folder) as nginx, ExitStack() as stack:
        programs = stage(folder / "postgres")

        def start(**settings: Any) -> Cluster:
            home = stack.enter_context(scratch())
            return stack.enter_context(Cluster(programs, home, None, shared_buffers="512MB", **settings))

        coordinator = citus.start_servers(start)
        servers = [coordinator, *coordinator.nodes]
        sender = Angarium(coordinator, nginx.origin("http"), OWNERS)
        sender.fill(COUNT, payload())
        citus.join_nodes(coordinator, DATABASE)
        sender.value(f"SELECT angarium.distribute({SHARDS})")
        sender.connection.execute("VACUUM ANALYZE")
        # The statements that reach a node's log are those that other nodes sent it.
        for server in servers:
            server.execute("CHECKPOINT")
            server.execute("ALTER SYSTEM SET log_statement = 'all'")

        before = nginx.received()
        with sender.running():
            logs, cpu = [len(server.log()) for server in servers], [server_cpu(server) for server in servers]
            first = nginx.received()
            wait_for(lambda: nginx.received() - before >= COUNT, timeout=600, interval=0.02)
            measured = nginx.received() - first
            queries = sum(
                len(re.findall("LOG:  (?:statement|execute)", s.log()[n:])) for s, n in zip(servers, logs, strict=True)
            )
            cpu = [server_cpu(server) - spent for server, spent in zip(servers, cpu, strict=True)]
            finish(sender, nginx, before, COUNT)
            shares = re.findall(DELIVERED, sender.value("SELECT angarium.metrics()"))

        for server in servers:
            server.execute("ALTER SYSTEM RESET log_statement")
            server.reload()
        dispatch = f"SELECT {sender.enqueue(f'(random() * {OWNERS - 1})::int', payload())}"
        before_dispatch = [server_cpu(server) for server in servers]
        rate = pgbench(sender, dispatch, DISPATCHES)
        wait_for(lambda: sender.value("SELECT count(*) FROM angarium_internal.queue") == DISPATCHES)
        each = [(server_cpu(s) - spent) / DISPATCHES * 1e6 for s, spent in zip(servers, before_dispatch, strict=True)]

    for node, count in shares:
        print(f"{node} delivered {int(count) / COUNT:.1%}")
    print(
        f"CPU per delivery: coordinator {cpu[0] / measured * 1e6:.2f} µs, nodes {sum(cpu[1:]) / measured * 1e6:.1f} µs"
    )
    print(f"Statements between servers: {queries} for {measured:,} deliveries")
    print(f"Dispatch: {rate:,.0f} per s; CPU for each: coordinator {each[0]:.0f} µs, nodes {sum(each[1:]):.0f} µs")


if __name__ == "__main__":
    main()
