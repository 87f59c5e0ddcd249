import argparse
import sys

from tests.harness.cluster import Cluster, scratch, stage

from . import extras, targets
from .nginx import running_nginx
from .pg_net import pg_net
from .runner import Bench, Row, show
from .senders import BaselineJob


def main() -> None:
    groups = targets.GROUPS | {"pg_net": pg_net} | extras.GROUPS
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("--only", choices=groups, nargs="+", default=list(groups))
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--count", type=int, default=100_000, help="deliveries in a backlog")
    parser.add_argument("--snapshot-seconds", type=int, default=600, help="how long a snapshot is held")
    arguments = parser.parse_args()

    rows: list[Row] = []
    with scratch() as folder, running_nginx(folder) as nginx:
        BaselineJob.ca_file = nginx.ca_file
        settings = {"shared_buffers": "1GB", "max_wal_size": "4GB", "angarium.ca_file": nginx.ca_file}
        with Cluster(stage(folder / "postgres"), folder, None, **settings) as cluster:
            bench = Bench(cluster, nginx, arguments.runs, arguments.count, arguments.snapshot_seconds)
            for number, group in enumerate(arguments.only, 1):
                print(f"Measuring {number} of {len(arguments.only)}: {group}", file=sys.stderr)
                rows += groups[group](bench)

    print(f"\n{'':<58}{'angarium':>10}{'peer':>10}{'ratio':>7}  {'target, met':<15}peer")
    for row in rows:
        compared = f"{show(row.peer):>10}{row.ratio:>7.2f}  {row.verdict():<15}{row.peer_name}" if row.peer else ""
        print(f"{row.label:<58}{show(row.ours):>10}{compared}")


if __name__ == "__main__":
    main()
