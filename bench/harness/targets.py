"""What Loam aims for, each beside the figure that was measured."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.measure import Results
from harness.plan import APPLICATIONS, FREED_BY_HAND, SCALES, WORKLOADS

AT_LEAST, AT_MOST = "at least", "at most"
FIVE_PROGRAMS = ("guile", "nix", "crystal", "w3m", "poke")

# The figure that times a workload's objects, and how many more it covers at ten times the live
# data. `trees` only keeps more trees, and `graph` prints its time for each object.
SCALED = {"trees": ("seconds", 1.137), "cache": ("seconds", 10), "graph": ("gc_ns", 1),
          "frag": ("work_s", 10), "mixed": ("seconds", 10), "relay": ("seconds", 10)}


@dataclass(frozen=True)
class Target:
    what: str
    measured: float | None
    relation: str
    bound: float

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        margin = self.measured - self.bound
        return "met" if (margin >= 0 if self.relation == AT_LEAST else margin <= 0) else "MISSED"


def target(what: str, relation: str, bound: float, measure: Callable[[], float]) -> Target:
    try:
        return Target(what, measure(), relation, bound)
    except (KeyError, ValueError, ZeroDivisionError):  # a case is missing, or all of a kind are
        return Target(what, None, relation, bound)


class Targets:
    """Each public method gives the targets of one part of Loam."""

    def __init__(self, results: Results, clients: list[str]) -> None:
        self.results, self.figure, self.clients = results, results.figure, clients

    def _faster(self, workload: str, peer: str, other: str, bound: float,
                name: str = "seconds") -> Target:
        """The speed of `peer`, where that of `other` is 1."""
        return target(f"{workload}: speed of {peer} over {other}", AT_LEAST, bound,
                      lambda: self.figure(f"{workload}/{other}", name)
                      / self.figure(f"{workload}/{peer}", name))

    def _within(self, workload: str, peer: str, other: str, bound: float, name: str) -> Target:
        words = {"seconds": "time", "peak_mib": "peak memory", "max_ms": "worst request",
                 "gc_ns": "full collection"}
        return target(f"{workload}: {words[name]} of {peer} over {other}", AT_MOST, bound,
                      lambda: self.figure(f"{workload}/{peer}", name)
                      / self.figure(f"{workload}/{other}", name))

    def _over_clients(self, name: str, only: tuple[str, ...] = ("",)) -> list[float]:
        return [self.figure(f"clients/{client}", name) for client in self.clients
                if client.startswith(only)]

    def _ratios(self, workloads: list[str], peer: str, other: str, suffix: str = "",
                name: str = "seconds") -> list[float]:
        return [self.figure(f"{workload}{suffix}/{peer}", name)
                / self.figure(f"{workload}{suffix}/{other}", name) for workload in workloads]

    def applications(self) -> Iterator[Target]:
        mean, ratios, each = statistics.geometric_mean, self._ratios, APPLICATIONS
        yield target("mean time over marksweep's", AT_MOST, 1,
                     lambda: mean(ratios(each, "loam", "marksweep")))
        yield target("most time over marksweep's", AT_MOST, 1.15,
                     lambda: max(ratios(each, "loam", "marksweep")))
        yield target("mean time over marksweep's, on one core", AT_MOST, 1.1,
                     lambda: mean(ratios(each, "adaptive", "marksweep", "-one-core")))
        yield target("mean speed over Boehm's", AT_LEAST, 2.3,
                     lambda: mean(ratios(each, "boehm", "loam")))
        yield target("mean time over mimalloc's", AT_MOST, 1.1,
                     lambda: mean(ratios(FREED_BY_HAND, "loam", "mimalloc")))
        for scale in SCALES:
            for other, bound in ("boehm", 1), ("marksweep", 1.25):
                yield target(f"most time over {other}'s, at scale {scale}", AT_MOST, bound,
                             lambda: max(ratios(each, "loam", other, f"-x{scale}")))
        for peer, bound in ("loam", 0.95), ("drop-in", 1):
            yield target(f"mean peak memory of {peer} over Boehm's", AT_MOST, bound,
                         lambda: mean(ratios(each, peer, "boehm", name="peak_mib")))
        yield target("most peak memory of drop-in over Boehm's, at scale 0.1", AT_MOST, 1.3,
                     lambda: max(ratios(each, "drop-in", "boehm", "-x0.1", "peak_mib")))

    def drop_in(self) -> Iterator[Target]:
        for workload, bound, name in (("trees", 2.5, "seconds"), ("cache", 1.8, "seconds"),
                                      ("graph", 6, "gc_ns")):
            yield self._faster(workload, "drop-in", "boehm", bound, name)
            yield self._within(workload, "drop-in", "boehm", 1.25, "peak_mib")
        mean, over = statistics.geometric_mean, self._over_clients
        yield target("Guile, Nix, Crystal, w3m and poke: mean speed", AT_LEAST, 1.3,
                     lambda: mean(over("speed", FIVE_PROGRAMS)))
        yield target("Guile, Nix, Crystal, w3m and poke: mean peak memory", AT_MOST, 1.25,
                     lambda: mean(over("memory", FIVE_PROGRAMS)))
        for aim, speed, memory in (("", 1.4, 1.15), (", the further aim", 1.6, 1)):
            yield target(f"all real programs: mean speed{aim}", AT_LEAST, speed,
                         lambda: mean(over("speed")))
            yield target(f"all real programs: mean peak memory{aim}", AT_MOST, memory,
                         lambda: mean(over("memory")))
        yield target("all real programs: least speed", AT_LEAST, 0.95, lambda: min(over("speed")))

    def moving(self) -> Iterator[Target]:
        figure = self.figure
        for collector, bound in ("appel", 2), ("compact", 2.5):
            yield target(f"most time of {collector} over marksweep's", AT_MOST, bound,
                         lambda: max(self._ratios(WORKLOADS, collector, "marksweep")))
        yield target("mean time of beltway over appel's", AT_MOST, 1,
                     lambda: statistics.geometric_mean(self._ratios(WORKLOADS, "beltway", "appel")))
        yield self._within("cache", "beltway", "appel", 0.5, "max_ms")
        yield self._faster("trees", "appel", "mimalloc", 1)
        yield self._faster("trees", "appel", "new", 4)
        yield target("frag: memory of compact after release, over live data", AT_MOST, 1.3,
                     lambda: figure("frag/compact", "rss_release") * 2**20
                     / figure("frag/compact", "live_bytes"))
        for unit in ("time", "instructions"):
            yield target(f"Scheme: the barrier's percentage of {unit}", AT_MOST, 3,
                         lambda: figure(f"scheme/{unit}", "percent"))

    def pauses(self) -> Iterator[Target]:
        figure, paced = self.figure, "cache/pause-1ms"
        for name, bound in (("max_ms", 0.5), ("seconds", 1), ("peak_mib", 1)):
            yield self._within("cache", "loam", "go", bound, name)
        for collector in ("incremental", "concurrent"):
            yield self._within("cache", collector, "marksweep", 0.25, "max_ms")
        yield target("cache: percentage of pauses within pause=1ms", AT_LEAST, 99,
                     lambda: 100 * figure(paced, "pauses_within_1ms") / figure(paced, "pauses"))
        yield target("cache: growth of the longest such pause at 10x live data", AT_MOST, 1,
                     lambda: figure("cache-x10/pause-1ms", "longest_pause_ms")
                     / figure(paced, "longest_pause_ms"))
        yield self._within("cache", "drop-in-incremental", "boehm", 0.1, "max_ms")
        yield self._within("cache", "drop-in-incremental", "boehm", 1, "seconds")

    def holdings(self) -> Iterator[Target]:
        figure = self.figure
        yield self._within("tasks", "loam", "go", 0.5, "max_ms")
        yield self._within("tasks", "loam", "few", 4, "max_ms")
        yield target("tasks: peak MiB", AT_MOST, 350, lambda: figure("tasks/loam", "peak_mib"))
        for name, bound in (("max_ms", 0.2), ("seconds", 1), ("peak_mib", 1)):
            yield self._within("cache", "pause-500us", "go", bound, name)
        for held in ("pins", "ephemerons", "weak-slots", "threads"):
            case = f"holdings/{held}"
            yield target(f"{held}: percentage of pauses within pause=1ms", AT_LEAST, 99.9,
                         lambda: 100 * figure(case, "pauses_within_1ms") / figure(case, "pauses"))
            yield target(f"{held}: most processor time in a pause, ms", AT_MOST, 2,
                         lambda: figure(case, "busiest_pause_ms"))

    def counting(self) -> Iterator[Target]:
        yield self._faster("trees", "counted", "shared", 1.5)
        yield self._within("trees", "counted", "shared", 0.5, "peak_mib")

    def default(self) -> Iterator[Target]:
        figure = self.figure
        jvms = [f"trees/{peer}" for peer in self.results.peers("trees") if peer.startswith("jvm")]
        yield self._within("trees", "loam", "floor", 2.5, "seconds")
        yield self._faster("trees", "loam", "mimalloc", 1.5)
        yield target("trees: speed of loam over the JVM's best", AT_LEAST, 2,
                     lambda: min(map(figure, jvms)) / figure("trees/loam"))
        yield target("trees: peak MiB", AT_MOST, 64, lambda: figure("trees/loam", "peak_mib"))
        yield target("trees: speed of two threads over one", AT_LEAST, 1.6,
                     lambda: figure("trees/loam") / figure("trees-2/loam"))
        yield self._within("graph", "loam", "floor", 1.25, "gc_ns")
        for peer in "tagged", "boxed":
            yield self._within("graph", peer, "loam", 1.15, "gc_ns")
        yield target("64 threads: serial percentage of a full collection", AT_MOST, 10,
                     lambda: figure("scaling/loam", "serial_percent"))
        yield self._within("cache", "loam", "glibc", 1, "seconds")
        yield self._faster("frag", "loam", "jvm-shenandoah-3x", 1)
        yield target("frag: peak MiB", AT_MOST, 900, lambda: figure("frag/loam", "peak_mib"))
        yield target("frag: MiB after release", AT_MOST, 124,
                     lambda: figure("frag/loam", "rss_release"))
        for peer in ("loam", "drop-in"):
            yield self._within("startup", peer, "boehm", 1, "seconds")
            yield target(f"startup: MiB of {peer} beyond boehm", AT_MOST, 1,
                         lambda: figure(f"startup/{peer}", "peak_mib")
                         - figure("startup/boehm", "peak_mib"))
        for workload, (name, objects) in SCALED.items():
            yield target(f"{workload}: growth of an object's cost at 10x live data", AT_MOST, 1.5,
                         lambda: figure(f"{workload}-x10/loam", name) / objects
                         / figure(f"{workload}/loam", name))


def all_targets(results: Results, clients: list[str]) -> dict[str, list[Target]]:
    of = Targets(results, clients)
    return {"The drop-in, against Debian's libgc": list(of.drop_in()),
            "Applications, under the default collector": list(of.applications()),
            "Moving collectors": list(of.moving()),
            "Short pauses": list(of.pauses()),
            "Short pauses, whatever the program holds": list(of.holdings()),
            "Reference counting": list(of.counting()),
            "The default collector": list(of.default())}
