"""Each option that `loam report` advises is followed, on a run of workload.c that draws it.

Nothing here depends on the clock. A trace's times are replaced with ones worked out from its counts
of bytes before the report sees it, and runs are compared by those counts.
"""

import json
import os
import subprocess
import tempfile
import unittest
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

KIB, MIB = 1, 1024  # in the workload's unit
# Microseconds for a byte: about what a machine takes.
TRACING, SCANNING, ALLOCATING = 0.3e-3, 0.1e-3, 0.3e-3
STALL = 20e3  # microseconds


@dataclass(frozen=True)
class Workload:
    options: str = ""
    kind: str = "plain"
    kept: int = 0
    recent: int = 64 * KIB
    roots: int = 0
    total: int = 256 * MIB
    leak: int = 0
    effort: float = 1  # how much the program computes for each byte that it allocates
    stall: str = ""  # a phase that takes STALL in every pause


class Run:
    def __init__(self, workload: Workload, folder: Path) -> None:
        sizes = workload.kept, workload.recent, workload.roots, workload.total, workload.leak
        subprocess.run([os.environ["LOAM_WORKLOAD"], workload.kind, *map(str, sizes)], cwd=folder,
                       env={**os.environ, "LOAM_OPTIONS": f"{workload.options},trace=t"},
                       check=True)
        events = json.loads((folder / "t").read_bytes())
        self.end = events[-1]["args"]
        self.pauses: list[float] = []
        (folder / "t").write_text(json.dumps(self.retimed(events, workload)))
        report = subprocess.run([os.environ["LOAM"], "report", "--json", "t"], cwd=folder,
                                capture_output=True, check=True)
        findings = json.loads(report.stdout)["findings"]
        self.text = " ".join(finding["text"] for finding in findings)
        self.advice: list[str] = [finding["try"] for finding in findings if finding["try"]]

    def retimed(self, events: list[Any], workload: Workload) -> list[Any]:
        now = 0.0
        kept = []
        for event in events:
            if event["cat"] not in ("loam", "collection"):
                continue
            now += event["args"].get("allocated", 0) * ALLOCATING * workload.effort
            if event["cat"] == "collection" and event["name"] != "cycle":
                phases = {"roots": workload.roots * 1024 * SCANNING,
                          "mark": event["args"].get("survived", 0) * TRACING}
                if workload.stall:
                    phases[workload.stall] = STALL
                self.pauses.append(sum(phases.values()))
                kept.append({"cat": "pause", "name": event["name"], "ts": now,
                             "dur": self.pauses[-1]})
                for name, length in phases.items():
                    kept.append({"cat": "phase", "name": name, "ts": now, "dur": length})
                    now += length
            kept.append({**event, "ts": now})
        return kept


class Advice(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def follow(self, workload: Workload, start: str) -> tuple[Run, Run]:
        before = Run(workload, self.folder)
        advice = [each for each in before.advice if each.startswith(start)]
        self.assertEqual(len(advice), 1, (before.text, before.advice))
        return before, Run(replace(workload, options=f"{workload.options},{advice[0]}"),
                           self.folder)

    def assert_saves_work(self, workload: Workload, start: str) -> Run:
        before, after = self.follow(workload, start)
        self.assertLess(sum(after.pauses), 0.75 * sum(before.pauses))
        return before

    def assert_saves_memory(self, workload: Workload, start: str) -> None:
        before, after = self.follow(workload, start)
        self.assertLess(after.end["peak_heap"], 0.6 * before.end["peak_heap"])
        self.assertEqual(after.advice, [], "it does not now advise going back")

    def assert_shortens_pauses(self, workload: Workload, start: str) -> None:
        before, after = self.follow(workload, start)
        if after.end["write_tracking_refused"]:
            self.skipTest("the kernel does not track written pages")
        self.assertLess(max(after.pauses), max(before.pauses) / 2)

    def test_a_larger_heap_for_full_collections(self) -> None:
        run = self.assert_saves_work(Workload("growth=1.5", kept=8 * MIB), "min-heap=")
        self.assertIn("Marking or copying took", run.text)

    def test_a_larger_heap_stays_within_the_limit(self) -> None:
        self.assert_saves_work(Workload("max-heap=28m,growth=1.5", kept=8 * MIB), "min-heap=")

    def test_fewer_pauses_and_no_goal_where_roots_dominate(self) -> None:
        run = self.assert_saves_work(Workload("growth=4", kept=8 * MIB, roots=128 * MIB),
                                     "min-heap=")
        self.assertRegex(run.text, r"Scanning roots took 8\d.*pauses took more than")
        self.assertEqual(len(run.advice), 1)

    def test_the_program_is_told_what_to_change_where_no_goal_helps(self) -> None:
        for phase, remedy in ("stop", "GC_do_blocking"), ("roots", "GC_exclude_static_roots"), \
                ("weak", "fewer weak links"):
            with self.subTest(phase):
                run = Run(Workload(kept=4 * MIB, total=64 * MIB, stall=phase), self.folder)
                self.assertEqual(run.text.count(remedy), 1, run.text)
                self.assertNotIn("pause=", " ".join(run.advice))

    def test_a_higher_limit(self) -> None:
        self.assert_saves_work(Workload("max-heap=10m", kept=8 * MIB, total=64 * MIB), "max-heap=")

    def test_a_larger_nursery(self) -> None:
        for collector in "adaptive", "generational":
            with self.subTest(collector):
                self.assert_saves_work(Workload(f"collector={collector},nursery=512k", "barriered",
                                                recent=128 * KIB), "nursery=")

    def test_no_nursery_where_it_all_survives(self) -> None:
        self.assert_saves_work(Workload("collector=generational,nursery=1m,min-heap=48m",
                                        "barriered", recent=2 * MIB), "collector=marksweep")

    def test_a_goal_for_long_marking(self) -> None:
        self.assert_shortens_pauses(Workload(kept=64 * MIB), "pause=")

    def test_another_collector_for_long_marking(self) -> None:
        self.assert_shortens_pauses(Workload("collector=marksweep", "barriered", kept=64 * MIB),
                                    "collector=adaptive,pause=")

    def test_less_of_the_setting_that_made_the_heap_roomy(self) -> None:
        for options, kind in ("min-heap=100m", "plain"), ("growth=25", "plain"), \
                ("nursery=100m", "barriered"):
            with self.subTest(options):
                self.assert_saves_memory(Workload(options, kind, kept=4 * MIB, effort=4),
                                         options.split("=")[0])

    def test_a_snapshot_for_growth(self) -> None:
        self.follow(Workload("growth=1.5", leak=16 * MIB, total=128 * MIB), "snapshot=")
        found = subprocess.run([os.environ["LOAM"], "heap", "--json", "app.heapsnapshot"],
                               cwd=self.folder, capture_output=True, check=True)
        self.assertEqual(json.loads(found.stdout)["holders"][0]["path"][0]["field"], "kept")


if __name__ == "__main__":
    unittest.main()
