"""The results as text."""

from harness.measure import Results
from harness.targets import Target

COLUMNS = {"seconds": "seconds", "processor_s": "processor", "peak_mib": "peak MiB",
           "median_max_ms": "worst ms", "max_ms": "at best", "gc_ns": "ns/object",
           "step_ns": "ns/step", "rss_release": "MiB at end", "locks_per_mib": "locks/MiB",
           "locks_per_1000_calls": "locks/1000 calls", "serial_percent": "% serial"}


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def print_workload(results: Results, workload: str) -> None:
    """Each figure has beside it its ratio to that of the first row, which is Loam's if it ran."""
    cases = [f"{workload}/{peer}" for peer in results.peers(workload)]
    if not cases:
        return
    names = [name for name in COLUMNS if all(name in results.runs[case][0] for case in cases)]
    print(f"  {'':20}" + "".join(f"{COLUMNS[name]:>11}{'ratio':>8}" for name in names))
    for case in cases:
        row = f"  {case.partition('/')[2]:20}"
        for name in names:
            value, first = results.figure(case, name), results.figure(cases[0], name)
            row += f"{number(value):>11}{value / first if first else 1:8.2f}"
        print(row)


def print_targets(groups: dict[str, list[Target]], everything: bool) -> None:
    """Targets that were not measured are listed only if `everything` was meant to be."""
    for title, targets in groups.items():
        shown = [target for target in targets if everything or target.measured is not None]
        if shown:
            print(f"\nTargets: {title}")
        for target in shown:
            measured = "-" if target.measured is None else number(target.measured)
            print(f"  {target.what:60}{measured:>7}  {target.relation:8} {target.bound:<5g}"
                  f" {target.verdict}")
