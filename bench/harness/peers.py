"""The peers that CMake does not build: Go and Java, with toolchains from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "peers"
PACKAGES = ["go-nocgo=1.26", "openjdk=25"]


def prefix(build: Path) -> Path:
    """The folder whose bin/ has go, javac and java."""
    return Path(os.environ.get("BENCH_PEERS") or build / "bench" / "toolchains").resolve()


def attempt(what: str, command: list[str | Path], cwd: Path, **env: str) -> str:
    """Returns the command's output, or says why `what` is skipped and returns nothing."""
    try:
        return subprocess.run(command, cwd=cwd, env={**os.environ, **env}, check=True, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout or "done"
    except OSError as error:
        print(f"Skipping {what}: {error}")
    except subprocess.CalledProcessError as error:
        print(f"Skipping {what}: {error.output.strip()[-400:]}")
    return ""


def build_all(build: Path) -> dict[str, str]:
    """Builds what it can, and returns the version of each of `go` and `jvm` that is ready."""
    tools, out = prefix(build) / "bin", build / "bench"
    if not tools.is_dir():
        if os.environ.get("BENCH_PEERS") or not shutil.which("micromamba"):
            print(f"Skipping Go and Java: there is no {tools}. Install micromamba, or set"
                  " BENCH_PEERS to a prefix that has Go 1.26 and OpenJDK 25.")
            return {}
        print(f"Installing {' and '.join(PACKAGES)} from conda-forge into {tools.parent}")
        if not attempt("Go and Java", ["micromamba", "create", "-qy", "-p", tools.parent,
                                       "-c", "conda-forge", *PACKAGES], out):
            return {}

    versions = {}
    go = {"GOTOOLCHAIN": "local", "GOCACHE": str(out / "go-cache"), "CGO_ENABLED": "0"}
    if attempt("Go", [tools / "go", "build", "-buildvcs=false", "-o", out / "go-peers"],
               SOURCES / "go", **go):
        versions["go"] = attempt("Go", [tools / "go", "version"], out, **go)
    if attempt("Java", [tools / "javac", "-d", "java", *SOURCES.glob("java/*.java")], out):
        versions["jvm"] = attempt("Java", [tools / "java", "--version"], out)
    return {name: text.splitlines()[0] for name, text in versions.items() if text}


def system_versions() -> dict[str, str]:
    """Those of the Debian packages behind the other peers."""
    if not shutil.which("dpkg-query"):
        return {}
    listed = subprocess.run(["dpkg-query", "-W", "libgc-dev", "libmimalloc-dev", "libc6", "gcc"],
                            capture_output=True, text=True).stdout
    return {name: version for name, _, version in (row.partition("\t")
                                                   for row in listed.splitlines())}
