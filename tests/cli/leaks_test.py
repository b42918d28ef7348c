"""`loam heap` as its users run it: the walks through docs/leaks.md, and files that are not right.

LOAM_BIN is the folder that holds `loam` and `lisp`, and LOAM_PUSHER is pusher.c, built.
"""

import bz2
import gzip
import json
import lzma
import os
import re
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SERVER = HERE.parents[1] / "examples/leaks/server.scm"
SAMPLE = HERE / "samples/version-1.heapsnapshot"
LOAM, LISP = (str(Path(os.environ["LOAM_BIN"], name)) for name in ("loam", "lisp"))
SANITIZERS = os.environ.get("LOAM_SANITIZE", "")


def shape(text: str) -> str:
    """Leaves out the figures, which change with the interpreter's own data."""
    return re.sub(r"[\d. ]+", " ", text)


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def loam(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([LOAM, *arguments], cwd=self.folder, capture_output=True,
                              encoding="utf-8", check=False)

    def findings(self, *files: str) -> Any:
        ran = self.loam("heap", "--json", *files)
        self.assertEqual((ran.returncode, ran.stderr), (0, ""))
        return json.loads(ran.stdout)

    def await_text(self, server: subprocess.Popen[str], ending: str) -> None:
        assert server.stdout
        said = ""
        while not said.endswith(ending):
            letter = server.stdout.read(1)
            if not letter:
                self.fail(f"the server ended with {server.wait()}, having said:\n{said}")
            said += letter


@unittest.skipIf("thread" in SANITIZERS, "ThreadSanitizer holds signals back")
class PlantedLeak(InFolder):
    def serve(self, command: list[str], options: str, loading: str, prompt: str = "") -> None:
        """Signals the server after 10,000 and 50,000 requests, while it waits for input.

        Until its prompt Guile may be in poll(), and ends if any signal interrupts that.
        """
        environment = {**os.environ, "LOAM_OPTIONS": options, "XDG_CACHE_HOME": str(self.folder)}
        with subprocess.Popen(command, cwd=self.folder, env=environment, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as server:
            assert server.stdin
            print(loading, file=server.stdin)
            for number, requests, total in (1, 10000, 10000), (2, 40000, 50000):
                print(f"(serve {requests})", file=server.stdin, flush=True)
                self.await_text(server, f"{total}\n{prompt}")
                server.send_signal(signal.SIGUSR2)
                self.await_text(server, f"/app.{number}.heapsnapshot\n")
            server.communicate()
        self.assertEqual(server.returncode, 0)

    def test_it_is_found_in_the_scheme_example(self) -> None:
        self.serve([LISP], "snapshot=app.heapsnapshot, snapshot-signal=USR2", SERVER.read_text())
        grown = self.findings("app.1.heapsnapshot", "app.2.heapsnapshot")
        [leak] = grown["holders"]
        self.assertEqual((leak["root"], leak["path"][0]["field"]),
                         ("registered roots", "kept_symbols"))
        self.assertEqual(leak["path"][-1],
                         {"field": "global", "name": "pair", "times": 1, "conservative": False})
        self.assertIn({"name": "pair", "objects": 40000, "bytes": 640000}, leak["names"])
        self.assertEqual((grown["added_objects"], grown["added_bytes"]),
                         (160000, leak["added_bytes"]))
        self.assertEqual(self.findings("app.heapsnapshot")["holders"][0]["id"], leak["id"])

        text = self.loam("heap", "app.1.heapsnapshot", "app.2.heapsnapshot").stdout
        self.assertIn(shape(text), shape((HERE.parents[1] / "docs/leaks.md").read_text()))

    def test_it_is_gone_once_mended(self) -> None:
        mended = SERVER.read_text().replace("(set! history (cons reply history))", "")
        self.serve([LISP], "snapshot=app.heapsnapshot, snapshot-signal=USR2", mended)
        grown = self.findings("app.1.heapsnapshot", "app.2.heapsnapshot")
        self.assertEqual((grown["added_objects"], grown["holders"]), (0, []))

    @unittest.skipIf(SANITIZERS, "Guile cannot load a sanitized library")
    def test_it_is_found_in_guile(self) -> None:
        (self.folder / "app.1.heapsnapshot").write_text("from an earlier run")
        self.serve([LOAM, "run", "--snapshot", "app.heapsnapshot", "--snapshot-signal", "USR2",
                    "guile", "-q", "-l", str(SERVER)], "",
                   "(setvbuf (current-output-port) 'none)", "scheme@(guile-user)> ")
        grown = self.findings("app.1.heapsnapshot", "app.2.heapsnapshot")
        # A stale word may point into the list, which then has two holders.
        holders = grown["holders"]
        fields = [step.get("field", "") for holder in holders for step in holder["path"]]
        self.assertTrue([field for field in fields if field.startswith("server.scm.go+")], holders)
        self.assertEqual(holders[0]["names"][0]["name"], "normal 176 B")
        self.assertTrue(holders[0]["path"][-1]["conservative"], holders[0])
        self.assertEqual(grown["names"][0]["name"], "normal 176 B")
        self.assertAlmostEqual(grown["names"][0]["added_objects"], 40000, delta=1000)
        self.assertIn("scm_string_append", " ".join(site["name"] for site in grown["sites"]))
        self.assertGreater(self.findings("app.heapsnapshot")["bytes"], holders[0]["bytes"])


@unittest.skipIf("thread" in SANITIZERS, "ThreadSanitizer holds signals back")
class PushedRoots(InFolder):
    def run_pusher(self, options: str = "", mode: str = "") -> None:
        """Takes a snapshot by a signal, and another at exit."""
        options = f"snapshot=app.heapsnapshot, snapshot-signal=USR2, {options}"
        with subprocess.Popen([os.environ["LOAM_PUSHER"], mode], cwd=self.folder, text=True,
                              env={**os.environ, "LOAM_OPTIONS": options}, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pusher:
            self.await_text(pusher, "ready\n")
            pusher.send_signal(signal.SIGUSR2)
            self.await_text(pusher, "/app.1.heapsnapshot\n")
            pusher.communicate()
        self.assertEqual(pusher.returncode, 0)

    def pushed(self, file: str) -> int:
        """Counts the root's own links, since a stale word may hold one of the objects too."""
        snapshot = json.loads((self.folder / file).read_bytes())
        names, links = snapshot["nodes"][1::7], snapshot["nodes"][4::7]
        return sum(count for name, count in zip(names, links)
                   if snapshot["strings"][name] == "roots from GC_push_other_roots")

    def test_they_are_in_a_snapshot_under_their_own_name(self) -> None:
        for options in "", "verify", "pause=1ms":
            with self.subTest(options):
                self.run_pusher(options)
                for file in "app.1.heapsnapshot", "app.heapsnapshot":
                    self.assertEqual(self.pushed(file), 3)
                    found = self.findings(file)
                    self.assertGreaterEqual(found["bytes"], 300000)
                    self.assertIn("roots from GC_push_other_roots",
                                  [holder["root"] for holder in found["holders"]])
                    (self.folder / file).unlink()

    def test_no_callback_runs_unless_a_collection_could_push(self) -> None:
        for mode in "disable", "push-nothing":
            with self.subTest(mode):
                self.run_pusher(mode=mode)
                self.assertEqual(self.pushed("app.heapsnapshot"), 0)
                (self.folder / "app.1.heapsnapshot").unlink()


class Files(InFolder):
    def refused(self, content: bytes, cause: str) -> None:
        with self.subTest(cause):
            (self.folder / "bad").write_bytes(content)
            ran = self.loam("heap", "bad")
            self.assertEqual((ran.returncode, ran.stdout), (1, ""))
            self.assertRegex(ran.stderr, f"^loam: bad: .*{cause}.*\n$")

    def test_version_1_is_still_read(self) -> None:
        self.assertEqual(self.loam("heap", str(SAMPLE)).stdout,
                         SAMPLE.with_suffix(".txt").read_text(encoding="utf-8"))

    def test_a_file_that_was_saved_again_reads_the_same(self) -> None:
        text = json.dumps(json.loads(SAMPLE.read_bytes()), sort_keys=True, indent=1)
        (self.folder / "again").write_text(text, encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.findings("again"), self.findings(str(SAMPLE)))

    def test_runs_that_differ_are_compared_by_name(self) -> None:
        other = json.loads(SAMPLE.read_bytes())
        other["strings"][other["snapshot"]["loam"]["heap"]] = "another"
        other["nodes"][-4] += 16
        (self.folder / "other").write_text(json.dumps(other))
        change = self.findings("other", str(SAMPLE))
        self.assertEqual((change["same_run"], change["holders"]), (False, []))
        self.assertEqual([row["added_bytes"] for row in change["names"]], [-16])

    def test_a_bad_file_gets_its_cause(self) -> None:
        good = SAMPLE.read_bytes()
        self.refused(b"", "empty")
        self.refused(b"<html>", "not a heap snapshot")
        for encoding in "utf-16", "utf-16-le", "utf-16-be":
            self.refused(good.decode().encode(encoding), "is UTF-16; save it as UTF-8")
        self.refused(good.decode().encode("utf-32"), "is UTF-32")
        self.refused(gzip.compress(good), "is compressed; unpack it with gunzip")
        self.refused(bz2.compress(good), "bunzip2")
        self.refused(lzma.compress(good), "unxz")
        for previews in [7], [8, 1], [7, 9999], [7000000, 1], [14, 1, 7, 1], ["text", 1]:
            self.refused(json.dumps({**json.loads(good), "loam_previews": previews}).encode(),
                         "damaged")
        self.refused(b'{"traceEvents": []}', "not a heap snapshot")
        self.refused(b"[" * 100000, "nests")
        self.refused(b'["' + b"x" * 5000000, "too large")
        self.refused(good[:-20], "cut off")
        self.refused(good.replace(b'"loam"', b'"other"'), "Loam did not write")
        self.refused(good.replace(b'"version":1', b'"version":2'), "version 2")
        for version in b'"1"', b'"one"', b"null", b"true", b"-1", b"1.5", b"[1]", b"{}":
            self.refused(good.replace(b'"version":1', b'"version":' + version),
                         "version is not a whole number")
        self.refused(re.sub(rb'(node_count":)\d+', rb"\g<1>9000000000", good), "too large")
        self.refused(good.replace(b'"nodes":[', b'"nodes":[;'), "damaged at byte")
        for part, index, value, cause in (
                ("nodes", 0, 99, "unknown type"), ("nodes", 1, 9999, "name is missing"),
                ("nodes", 3, -1, "other than a count"), ("nodes", 3, 2**62, "larger than any"),
                ("nodes", 4, 99, "links do not number"), ("edges", 1, 9999, "name is missing"),
                ("edges", 2, 7000000, "no object"), ("edges", 2, 8, "no object"),
                ("strings", 0, None, "not a string")):
            damaged = json.loads(good)
            damaged[part][index] = value
            self.refused(json.dumps(damaged).encode(), cause)
        self.assertIn("No such file", self.loam("heap", "missing").stderr)
        self.assertIn("Is a directory", self.loam("heap", ".").stderr)

    def test_an_object_opens_by_its_number_or_its_id(self) -> None:
        opened = self.findings("--holder", "1", str(SAMPLE))["object"]
        self.assertEqual((opened["name"], opened["objects"], opened["reference_count"]),
                         ("order", 25, 3))
        self.assertEqual([(link["name"], link["weak"]) for link in opened["referrers"]],
                         [("static data of shop", False), ("registered roots", False),
                          ("ephemeron", True), ("weak reference", True)])
        second = opened["references"][0]["id"]
        for spelling in f"@{second}", f"{second}":
            text = self.loam("heap", "--object", spelling, str(SAMPLE)).stdout
            self.assertIn(f"It is retained by @{opened['id']}, order.\n", text)
            self.assertRegex(text, f"REFERRER\n +@{opened['id']} +1.61 KiB  order, at next\n")
        for flag, cause in ("--holder", "the list has 2"), ("--object", "no object @9999"):
            ran = self.loam("heap", flag, "9999", str(SAMPLE))
            self.assertEqual((ran.returncode, ran.stdout), (1, ""))
            self.assertIn(cause, ran.stderr)

    def test_wrappers_are_skipped_by_function_or_by_file(self) -> None:
        for flags, sites in (
                (["--skip", "make_*", "--depth", "1"], {"main": 14}),
                (["--skip", "main, libc.so.6"],
                 {"make_note < main < libc.so.6+0x27249": 13, "__libc_start_main": 1})):
            found = self.findings(*flags, str(SAMPLE))["sites"]
            self.assertEqual({site["name"]: site["objects"] for site in found}, sites)

    @unittest.skipIf(SANITIZERS, "Guile cannot load a sanitized library")
    def test_previews_tell_two_tables_of_guiles_apart(self) -> None:
        sessions, pages = '(table-of "session " 40000)', '(table-of "page " 20000)'
        # Two variables too are on one list, if their names share a bucket of the module's table.
        for keeping in (f"(define sessions {sessions}) (define pages {pages})",
                        f"(define both (list {sessions} {pages}))",
                        f"(define both (list 1 2 (cons 3 {pages}) 4 (cons 5 {sessions}) 6))"):
            self.loam("run", "--snapshot", "s", "--previews", "guile", "-c", """
                (define (table-of word size)
                  (let ((table (make-hash-table)))
                    (do ((i 0 (+ i 1))) ((= i size) table)
                      (hash-set! table i (string-append word (number->string i))))))""" + keeping)
            holders = self.findings("s")["holders"][:2]
            self.assertEqual([{text.split()[0] for text in holder["texts"]} for holder in holders],
                             [{"session"}, {"page"}], keeping)
        self.assertIn('holding "page ', self.loam("heap", "--holder", "2", "s").stdout)

    def test_a_mistake_in_usage_exits_2(self) -> None:
        for arguments in ("heap", "heap a b c", "heap --top 0 a", "run --snapshot-signal 9 true",
                          "heap --object x a", "heap --object 3 --holder 1 a", "heap --depth 0 a"):
            self.assertEqual(self.loam(*arguments.split()).returncode, 2, arguments)


if __name__ == "__main__":
    unittest.main()
