import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from tests.harness.cluster import Cluster, scratch, stage

from . import workloads
from .nginx import Nginx, running_nginx
from .senders import Angarium, BaselineJob

Row = tuple[str, float, str, float]


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    nginx: Nginx
    runs: int
    count: int

    def median(self, label: str, measure: Callable[[], float], *measured: float) -> float:
        figures = [*measured, *(measure() for _ in range(self.runs - len(measured)))]
        print(f"  {label}: {', '.join(map(show, figures))}", file=sys.stderr)
        return statistics.median(figures)

    def ours(self, scheme: str = "http", endpoints: int = 1) -> Angarium:
        return Angarium(self.cluster, self.nginx.origin(scheme), endpoints)

    def best_baseline(self, measure: Callable[[BaselineJob], float], scheme: str = "http") -> float:
        def run(concurrency: int) -> float:
            job = BaselineJob(self.cluster, self.nginx.origin(scheme), 100)
            job.concurrency = concurrency
            return measure(job)

        trials = {concurrency: run(concurrency) for concurrency in (24, 100, 500)}
        best = max(trials, key=trials.__getitem__)
        return self.median(f"baseline job, concurrency {best}", partial(run, best), trials[best])

    def drain(self) -> Iterator[Row]:
        drain = partial(workloads.drain, nginx=self.nginx, count=self.count)
        # The job has no notion of an endpoint, so one figure of it serves each scheme.
        baseline = cache(lambda scheme: self.best_baseline(drain, scheme))

        def ours(scheme: str, endpoints: int) -> float:
            return drain(self.ours(scheme, endpoints))

        for scheme, endpoints in [("http", 1), ("http", 100), ("http", 10_000), ("https", 100)]:
            label = f"Drain, {endpoints:,} endpoint{'s' * (endpoints > 1)}, {scheme}, per s"
            yield (
                label,
                self.median(label, partial(ours, scheme, endpoints)),
                "baseline job",
                baseline(scheme),
            )

    def live(self) -> Iterator[Row]:
        label = "Dispatch and deliver at once, per s"
        live = partial(workloads.enqueue_and_deliver, nginx=self.nginx, count=self.count // 5)
        yield label, self.median(label, lambda: live(self.ours())), "baseline job", self.best_baseline(live)

    def dispatch(self) -> Iterator[Row]:
        label, count = "Dispatch to one endpoint, per s", self.count // 2
        ours = self.median(label, lambda: workloads.enqueue_rate(self.ours(), count))
        plain = self.median("plain INSERT", lambda: workloads.insert_rate(self.ours(), count))
        yield label, ours, "plain INSERT", plain

        def trigger(body: str) -> float:
            return workloads.trigger_time(self.ours(endpoints=1000), body, count)

        label = "Trigger with no subscriber, µs per row"
        ours = self.median(label, partial(trigger, "angarium.dispatch('invoice.paid', NEW.data, NEW.account)"))
        look_up = self.median("one look-up", partial(trigger, "FROM accounts WHERE id = NEW.account"))
        yield label, ours, "one look-up", look_up

    def latency(self) -> Iterator[Row]:
        stopwatch = workloads.Stopwatch()
        ours, theirs = (
            [workloads.latency(kind(self.cluster, stopwatch.origin), stopwatch, 300) for _ in range(self.runs)]
            for kind in (Angarium, BaselineJob)
        )
        for index, name in enumerate(["p50", "p99"]):
            mine, other = (statistics.median(run[index] for run in runs) for runs in (ours, theirs))
            yield f"Enqueue to receiver at 20/s, {name} ms", mine, "baseline job", other


def show(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}"


def main() -> None:
    groups = ["drain", "live", "dispatch", "latency"]
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("--only", choices=groups, nargs="+", default=groups)
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--count", type=int, default=100_000, help="deliveries in a backlog")
    arguments = parser.parse_args()

    rows: list[Row] = []
    with scratch() as folder, running_nginx(folder) as nginx:
        BaselineJob.ca_file = nginx.ca_file
        settings = {"shared_buffers": "1GB", "max_wal_size": "4GB", "angarium.ca_file": nginx.ca_file}
        with Cluster(stage(folder / "postgres"), folder, **settings) as cluster:
            bench = Bench(cluster, nginx, arguments.runs, arguments.count)
            for group in arguments.only:
                print(f"Measuring: {group}", file=sys.stderr)
                rows += getattr(bench, group)()

    print(f"\n{'':<42}{'angarium':>10}{'peer':>10}{'ratio':>8}  peer")
    for label, ours, peer, theirs in rows:
        print(f"{label:<42}{show(ours):>10}{show(theirs):>10}{ours / theirs:>8.2f}  {peer}")


if __name__ == "__main__":
    main()
