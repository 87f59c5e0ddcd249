"""A steady load with retention on. It prints what could grow, and fails if the end is above the middle."""

import argparse
import re
import subprocess
import sys
import time

from tests.harness.cluster import Cluster, scratch, stage
from tests.harness.waiting import wait_for

from .nginx import running_nginx
from .senders import DATABASE, Angarium
from .workloads import payload, private_megabytes

SAMPLES, ALLOWED_GROWTH = 30, 1.25

SIZE = (
    "SELECT sum({}(oid)) / 1e6 FROM pg_class WHERE relnamespace = 'angarium_internal'::regnamespace AND relkind = 'r'"
)

# One event in ten has keys, and one owner in a hundred has an endpoint that fails.
SCRIPT = f"""\\set n random(0, 999999999)
SELECT angarium.dispatch('a', {payload()}::jsonb, :n % 100, CASE WHEN :n % 1000 < 100 THEN CAST(:n AS text) END,
                         ordering_key => CASE WHEN :n % 1000 < 100 THEN CAST(:n % 5000 AS text) END)"""


def sample(sender: Angarium) -> dict[str, float]:
    pid = wait_for(lambda: sender.cluster.worker_pid(DATABASE))
    return {
        "worker MB": private_megabytes(pid),
        "descriptors": sender.value(f"SELECT count(*) FROM pg_ls_dir('/proc/{pid}/fd')"),
        "tables MB": float(sender.value(SIZE.format("pg_table_size"))),
        "indexes MB": float(sender.value(SIZE.format("pg_indexes_size"))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=300, help="events a second")
    arguments = parser.parse_args()
    seconds = int(arguments.minutes * 60)

    with scratch() as folder, running_nginx(folder) as nginx, Cluster(stage(folder / "postgres"), folder) as cluster:
        sender = Angarium(cluster, nginx.origin("http"), 100)
        failing = f"{nginx.origin('http')}/fails"
        sender.value(f"SELECT angarium.create_endpoint('{failing}', owner => 7, allow_private_network => true)")
        cluster.configure(enabled="on", delivery_retention="1min", retry_schedule="1s,5s")
        (folder / "script.sql").write_text(SCRIPT)
        command = f"{cluster.bin}/pgbench -h {folder} -U postgres -n -c4 -R{arguments.rate} -T{seconds} -f script.sql"
        samples = []
        with subprocess.Popen([*command.split(), DATABASE], cwd=folder, stdout=subprocess.PIPE, text=True) as load:
            for number in range(1, SAMPLES + 1):
                time.sleep(seconds / SAMPLES)
                samples.append(sample(sender))
                print(
                    f"{number:>2}/{SAMPLES}",
                    *(f"{name} {value:.1f}" for name, value in samples[-1].items()),
                    sep="  ",
                    flush=True,
                )
            print(re.findall(r"actually processed: (\d+)", load.communicate()[0])[0], "events")

    third = SAMPLES // 3
    peaks = {
        name: [max(each[name] for each in part) for part in (samples[third:-third], samples[-third:])]
        for name in samples[0]
    }
    grown = [name for name, (middle, end) in peaks.items() if end > middle * ALLOWED_GROWTH]
    sys.exit(f"still growing: {', '.join(grown)}" if grown else None)


if __name__ == "__main__":
    main()
