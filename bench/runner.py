"""What every measurement is given, and what it gives."""

import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from tests.harness.cluster import Cluster

from . import workloads
from .nginx import Nginx
from .senders import Angarium, BaselineJob, Sender


class Median(float):
    """The median of several runs, which it keeps."""

    runs: list[float]

    @classmethod
    def of(cls, label: str, runs: Iterable[float]) -> "Median":
        figures = list(runs)
        print(f"  {label}: {', '.join(map(show, figures))}", file=sys.stderr)
        median = cls(statistics.median(figures))
        median.runs = figures
        return median


@dataclass(frozen=True)
class Row:
    label: str
    ours: float
    peer_name: str = ""
    peer: float = 0
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.peer

    def verdict(self) -> str:
        """The target, and how many runs met it against the peer's median."""
        ratios = [run / self.peer for run in (self.ours.runs if isinstance(self.ours, Median) else [self.ours])]
        if self.at_least is not None:
            return f">={self.at_least:g} {sum(ratio >= self.at_least for ratio in ratios)} of {len(ratios)}"
        if self.at_most is not None:
            return f"<={self.at_most:g} {sum(ratio <= self.at_most for ratio in ratios)} of {len(ratios)}"
        return ""


def show(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}"


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    nginx: Nginx
    runs: int
    count: int
    snapshot_seconds: int

    def median(self, label: str, measure: Callable[[], float], *measured: float) -> float:
        return Median.of(label, [*measured, *(measure() for _ in range(self.runs - len(measured)))])

    def in_turns(self, measures: dict[str, Callable[[], float]]) -> list[float]:
        """A median for each. Their runs alternate, so that the machine's drift falls on all alike."""
        rounds = [[measure() for measure in measures.values()] for _ in range(self.runs)]
        return [Median.of(label, runs) for label, runs in zip(measures, zip(*rounds, strict=True), strict=True)]

    def ours(self, endpoints: int = 1, scheme: str = "http", path: str = "", options: str = "") -> Angarium:
        return Angarium(self.cluster, self.nginx.origin(scheme) + path, endpoints, options)

    def drain(self, sender: Sender) -> float:
        return workloads.drain(sender, self.nginx, self.count)

    def best_baseline(self, measure: Callable[[BaselineJob], float], scheme: str = "http") -> float:
        def run(concurrency: int) -> float:
            job = BaselineJob(self.cluster, self.nginx.origin(scheme), 100)
            job.concurrency = concurrency
            return measure(job)

        return self.best_of("baseline job, concurrency", run, (24, 100, 500))

    def best_of(self, label: str, measure: Callable[[int], float], settings: tuple[int, ...]) -> float:
        """Tries each setting once, and gives the median at the best."""
        trials = {setting: measure(setting) for setting in settings}
        best = max(trials, key=trials.__getitem__)
        return self.median(f"{label} {best}", partial(measure, best), trials[best])
