"""The measurements that are more than a list of cases. Each prints its own table."""

import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness.measure import Results, Wrong, environment, run
from harness.plan import CHECKSUMS, Case

ROOT = Path(__file__).resolve().parents[2]
TIGHT_WORKLOADS = ["trees", "mixed"]
TIGHT_FACTORS = [1.25, 1.5, 2, 3]


def capped(build: Path, workload: str, collector: str, mib: float, peer: str = "") -> Case:
    options = f"collector={collector}, max-heap={mib:.0f}m"
    return Case(f"tight-{workload}", peer, [str(build / "bench" / workload)], CHECKSUMS[workload],
                {"LOAM_OPTIONS": options})


def least_heap(build: Path, workload: str) -> float:
    """The least max-heap, in MiB and to about 5%, in which `appel` finishes without thrashing."""
    low, high = 4.0, 1024.0
    limit_s = 20 * run(capped(build, workload, "appel", high))["seconds"]
    while high > 1.05 * low:
        middle = statistics.geometric_mean([low, high])
        try:
            run(capped(build, workload, "appel", middle), limit_s)
            high = middle
        except Wrong:
            low = middle
    return high


def tight_heaps(results: Results, build: Path, workload: str, rounds: int) -> None:
    """`beltway` against `appel`, in heaps a little above the least that works."""
    try:
        least = least_heap(build, workload)
    except Wrong as error:
        results.wrong[f"tight-{workload}"] = str(error)
        return
    print(f"  {'heap':>6}{'MiB':>7}{'appel, s':>11}{'beltway, s':>12}{'ratio':>8}")
    for factor in TIGHT_FACTORS:
        pair = [capped(build, workload, collector, least * factor, f"{collector}-{factor}x")
                for collector in ("appel", "beltway")]
        results.take(pair, rounds)
        if all(case.name in results.runs for case in pair):
            appel, beltway = (results.figure(case.name) for case in pair)
            print(f"  {factor:5}x{least * factor:7.0f}{appel:11.2f}{beltway:12.2f}"
                  f"{beltway / appel:8.2f}")


def clients(results: Results, build: Path, names: list[str], rounds: int) -> None:
    """The real programs. Their figures are ratios to Debian's libgc: `speed` and `memory`."""
    with tempfile.NamedTemporaryFile("r") as saved:
        subprocess.run([ROOT / "bench/clients/compare", build / "lib/loam", f"--runs={rounds}",
                        f"--only=^({'|'.join(map(re.escape, names))})$", f"--json={saved.name}",
                        f"--work={build / 'bench/clients'}"], env=environment({}))
        outcomes = json.loads(saved.read() or "{}")
    for name in names:
        outcome = outcomes.get(name, {"wrong": "it was not run"})
        if "wrong" in outcome:
            results.wrong[f"clients/{name}"] = outcome["wrong"]
        else:
            results.runs[f"clients/{name}"] = [outcome]


def scheme(results: Results, build: Path, rounds: int) -> None:
    """The write barrier's share of the Scheme programs, as a percentage averaged over them."""
    for unit in ("instructions", "time"):
        done = subprocess.run([ROOT / "examples/lisp/barrier/measure", f"--build={build}",
                               f"--runs={10 * rounds}", f"--only={unit}"],
                              env=environment({}), stdout=subprocess.PIPE, text=True)
        print(done.stdout, end="")
        shares = re.findall(r"^\S+ +\S+ +(-?[\d.]+)%", done.stdout, re.MULTILINE)
        if done.returncode or not shares:
            results.wrong[f"scheme/{unit}"] = f"exit {done.returncode}"
        else:
            results.runs[f"scheme/{unit}"] = [{"percent": statistics.mean(map(float, shares))}]
