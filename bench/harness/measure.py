"""Running one case, and keeping the figures of all."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field

from harness.plan import Case

LIMIT_S = 600
STARTS = 200

Figures = dict[str, float]


class Wrong(Exception):
    """A run that failed, or printed the wrong checksum."""


def environment(extra: dict[str, str]) -> dict[str, str]:
    """The caller's, without anything that would take a collector off its defaults."""
    tuning = ("LOAM_", "GC_", "BENCH_", "MIMALLOC_", "GOGC", "GOMEMLIMIT", "JAVA_TOOL_OPTIONS")
    return {name: value for name, value in os.environ.items()
            if not name.startswith(tuning)} | extra


def start_time(case: Case) -> float:
    """A program this short is timed many times, and with nothing in between."""
    env, times = environment(case.env), []
    for _ in range(STARTS):
        start = time.perf_counter()
        subprocess.run(case.command, env=env, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(case: Case, limit_s: float = LIMIT_S) -> Figures:
    """Returns `seconds`, `processor_s`, `peak_mib`, and each NAME=NUMBER that was printed."""
    # GNU time reads the peak, because a direct child's would start at this interpreter's size.
    with tempfile.NamedTemporaryFile("r") as peak:
        command = ["time", "-f%M %U %S", "-o", peak.name, *case.command]
        start = time.perf_counter()
        done = subprocess.run(["timeout", "-sKILL", str(limit_s), *command],
                              env=environment(case.env), stdin=subprocess.DEVNULL,
                              capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - start
        if seconds >= limit_s:
            raise Wrong(f"no result after {limit_s:.0f} s")
        if done.returncode:
            raise Wrong(f"exit {done.returncode}: {done.stderr.strip()[-200:]}")
        peak_kib, user, system = map(float, peak.read().split())

    printed = dict(line.split("=") for line in done.stdout.split() if line.count("=") == 1)
    checksum = printed.pop("checksum", "missing")
    if checksum != case.checksum:
        raise Wrong(f"the checksum is {checksum}, not {case.checksum}")
    figures = {name: float(value) for name, value in printed.items()}
    if "gc1_ns" in figures:
        figures["gc_ns"] = (figures["gc1_ns"] + figures["gc2_ns"]) / 2
    if "max_ms" in figures:
        figures["median_max_ms"] = figures["max_ms"]
    if case.workload == "startup":
        seconds = start_time(case)
    return figures | {"seconds": seconds, "processor_s": user + system,
                      "peak_mib": peak_kib / 1024}


@dataclass
class Results:
    """Every run of every case, by the case's name."""
    runs: dict[str, list[Figures]] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)

    def figure(self, case: str, name: str = "seconds") -> float:
        """The median, but for the worst request the best. KeyError if it was not measured."""
        values = [figures[name] for figures in self.runs[case]]
        return min(values) if name == "max_ms" else statistics.median(values)

    def peers(self, workload: str) -> list[str]:
        return [case.partition("/")[2] for case in self.runs if case.startswith(f"{workload}/")]

    def take(self, cases: list[Case], rounds: int) -> None:
        """Runs the cases in turn, so that a change in the machine's speed falls on all alike."""
        for _ in range(rounds):
            for case in cases:
                if case.name in self.wrong:
                    continue
                try:
                    figures = run(case)
                    self.runs.setdefault(case.name, []).append(figures)
                except Wrong as error:
                    self.wrong[case.name] = str(error)
                    self.runs.pop(case.name, None)
                    print(f"  {case.name} is WRONG: {error}")
