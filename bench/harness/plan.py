"""Every case that is measured. A case is named WORKLOAD/PEER; the peer `loam` is the native API at
its default options, and `drop-in` is the binary of `boehm` on Loam's libgc.so.1."""

from dataclasses import dataclass, field
from pathlib import Path

COLLECTORS = ("marksweep compact semispace appel generational beltway older-first incremental "
              "concurrent refcount").split()
WORKLOADS = ["trees", "cache", "graph", "frag", "mixed", "relay"]
APPLICATIONS = ["splay", "hamt", "buffers", "documents", "requests"]
FREED_BY_HAND = [name for name in APPLICATIONS if name != "hamt"]  # whose versions share nodes
SCALES = ("0.1", "4")
HOLDINGS = ["pins", "ephemerons", "weak-slots", "finalizers", "threads", "shared-threads",
            "range"]

# What the builds that free by hand print. `-x10` is a workload at ten times its live data.
# Those of `hamt` are from Boehm's.
CHECKSUMS = {
    "trees": "95404294feb55093", "trees-x10": "8fd6cf0cf55c9e31",
    "cache": "d5d9198460975392", "cache-x10": "0a3adfbaca46c4c7",
    "graph": "b760e33fe30843a5", "graph-x10": "09645cca06ae1d27",
    "frag": "884c30fd67da6f10", "frag-x10": "61253670d1cd8714",
    "mixed": "73efae59e5ba2809", "mixed-x10": "d517d76da5076131",
    "relay": "f7a43f0d270609ea", "relay-x10": "d4826f2b024c8288",
    "trees-2": "95404294feb55093",
    "splay": "36540a04bf3b4104", "splay-x0.1": "1ba1075d6a0bf3c2",
    "splay-x4": "e78a93100c3deda6",
    "hamt": "df382098b529bbc3", "hamt-x0.1": "376c8f236093a5f6",
    "hamt-x4": "7a6d9ef306ecb6b4",
    "buffers": "9cb059e416deee32", "buffers-x0.1": "d7b385ea43b1883e",
    "buffers-x4": "27b7f067482fefd2",
    "documents": "4e00b37a54964e85", "documents-x0.1": "aa290b37de4d04fa",
    "documents-x4": "53a4e63aae51edd5",
    "requests": "55728769eddd33b0", "requests-x0.1": "418ec0afb0eff673",
    "requests-x4": "ade58c2cf5ba6259",
    "scaling": "cbf29ce484222325",
    "tasks": "57d4bbdb84e14ca5", "tasks-500": "24dc878863fd9105",
    "holdings": "f6a6cdb8f010e6b9", "empty-loop": "cbf29ce484222325",
    "startup": "cbf29ce484222325",
}

# The shapes of interpreter.c, which has no peer but Loam's other collectors.
INTERPRETER = {
    "tables": "e49b093c129dba3b", "interning": "2967598a4ce95f75", "weak": "b26ef9159873e147",
    "finalizers": "a640065ba1791f1f", "destructors": "b917197e5d81205f",
    "coroutines": "5397afe99949f4e5",
}
CHECKSUMS |= {f"interpreter-{shape}": checksum for shape, checksum in INTERPRETER.items()}

# The JVM's collectors for each workload, with a heap of three times the live data, or its default.
JVMS = {
    "trees": [(collector, heap) for collector in ("Serial", "Parallel", "G1", "Z", "Shenandoah")
              for heap in ("", "72m")],
    "cache": [("G1", ""), ("Z", ""), ("Shenandoah", "")],
    "graph": [("Parallel", "480m")],
    "frag": [("Shenandoah", "1374m")],
}


@dataclass(frozen=True)
class Case:
    workload: str
    peer: str
    command: list[str]
    checksum: str
    env: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.workload}/{self.peer}"


def default_runs(workload: str) -> int:
    """The worst request is the best of five, and the large heaps take long."""
    if workload.endswith("-x10"):
        return 1
    return 5 if workload in ("cache", "tasks", "empty-loop") else 3


def cases(build: Path, java: Path) -> list[Case]:
    """`java` is the JVM's launcher. Cases of one workload stand together, Loam's first."""
    found: list[Case] = []
    folder = build / "bench"
    drop_in = {"LD_LIBRARY_PATH": str(build / "lib" / "loam")}
    short_pauses = {"LOAM_OPTIONS": "pause=1ms", "BENCH_PAUSES": "1"}

    def add(workload: str, peer: str, program: str, *arguments: str, **env: str) -> None:
        command = [str(folder / program), *arguments]
        found.append(Case(workload, peer, command, CHECKSUMS[workload], env))

    def add_c(workload: str, program: str, *arguments: str) -> None:
        add(workload, "loam", program, *arguments)
        add(workload, "drop-in", f"{program}.boehm", *arguments, **drop_in)
        for peer in ("boehm", "glibc", "mimalloc"):
            add(workload, peer, f"{program}.{peer}", *arguments)

    for name in WORKLOADS:
        add_c(name, name)
        for collector in COLLECTORS:
            add(name, collector, name, LOAM_OPTIONS=f"collector={collector}")
        if name in JVMS:
            add(name, "go", "go-peers", name)
        for collector, heap in JVMS.get(name, []):
            sizes = [f"-Xms{heap}", f"-Xmx{heap}"] if name == "trees" else [f"-Xmx{heap}"]
            add(name, f"jvm-{collector.lower()}{'-3x' if heap else ''}", str(java),
                f"-XX:+Use{collector}GC", *(sizes if heap else []),
                "-cp", str(folder / "java"), name.title())

    for name in APPLICATIONS:
        for workload, scale in (name, "1"), *((f"{name}-x{scale}", scale) for scale in SCALES):
            add(workload, "loam", name, BENCH_SCALE=scale, BENCH_PAUSES="1")
            add(workload, "marksweep", name, BENCH_SCALE=scale, LOAM_OPTIONS="collector=marksweep")
            add(workload, "boehm", f"{name}.boehm", BENCH_SCALE=scale)
            add(workload, "drop-in", f"{name}.boehm", BENCH_SCALE=scale, **drop_in)
        if name in FREED_BY_HAND:
            add(name, "mimalloc", f"{name}.mimalloc")
        for collector in "adaptive", "marksweep":
            found.append(Case(f"{name}-one-core", collector,
                              ["/usr/bin/taskset", "1", str(folder / name)], CHECKSUMS[name],
                              {"LOAM_OPTIONS": f"collector={collector}"}))

    add("scaling", "loam", "scaling")
    add("graph", "tagged", "graph", BENCH_ENCODING="tags=0")
    add("graph", "boxed", "graph", BENCH_ENCODING="boxes=0x0-0x0")
    add("graph", "one-marker", "graph", LOAM_OPTIONS="markers=1,huge-pages=off")
    add("trees", "counted", "trees-counted", LOAM_OPTIONS="collector=refcount")
    for peer in ("floor", "new", "shared"):
        add("trees", peer, f"trees.{peer}")
    found.append(Case("graph", "floor", [str(folder / "graph.floor")], f"{1 << 22:016x}"))
    add("cache", "pause-1ms", "cache", **short_pauses)
    add("cache", "drop-in-incremental", "cache.boehm", **drop_in, GC_ENABLE_INCREMENTAL="1")
    for shape in INTERPRETER:
        add(f"interpreter-{shape}", "loam", "interpreter", shape)
        for collector in ("marksweep", "appel"):
            add(f"interpreter-{shape}", collector, "interpreter", shape,
                LOAM_OPTIONS=f"collector={collector}")
    add("cache", "pause-500us", "cache", LOAM_OPTIONS="pause=500us", BENCH_PAUSES="1")
    add("tasks", "loam", "tasks")
    add("tasks", "shared", "tasks", "50000", "shared")
    add("tasks", "go", "go-peers", "tasks")
    found.append(Case("tasks", "few", [str(folder / "tasks"), "500"], CHECKSUMS["tasks-500"]))
    add("empty-loop", "loam", "holdings", "idle")
    for held in HOLDINGS:
        add("holdings", held, "holdings", held)
    add_c("trees-2", "trees", "2")
    add_c("startup", "startup")
    for name in WORKLOADS:
        add(f"{name}-x10", "loam", name, BENCH_SCALE="10")
    add("cache-x10", "pause-1ms", "cache", BENCH_SCALE="10", **short_pauses)
    return found
