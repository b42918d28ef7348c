"""examples.py SOURCE LIBRARIES COMPILER [FLAG...]: checks each C block in the README and docs/.

A block is one of three things:
- a quotation from a file in examples/, include/ or src/, which the build compiles;
- a program, if it defines main();
- statements, which run inside a main() that has made `heap` and `self`.
The last two, and programs in C++, must compile without a warning and succeed under every collector.
If the next block comes straight after the word "prints:", it is what they must print.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COLLECTORS = ("adaptive marksweep compact semispace appel generational beltway older-first "
              "incremental concurrent refcount").split()
BLOCK = re.compile(r"^```c(?:pp)?\n(?P<code>.*?)^```\n"
                   r"(?:(?:(?!```).)*?prints:\s*```\w*\n(?P<output>.*?)^```)?", re.M | re.S)
AROUND_STATEMENTS = """#include <loam/loam.h>
#include <stdio.h>
int main(void) {
    loam_heap *heap = loam_heap_create(NULL);
    loam_thread *self = loam_attach(heap);
%s
    loam_heap_destroy(heap);
}
"""


def squeezed(code: str) -> str:
    return " ".join(code.split())


def run(command: list[str], options: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False,
                          env={**os.environ, "LOAM_OPTIONS": options})


def fault_in(code: str, output: str | None, compiler: list[str], libraries: Path) -> str | None:
    """Builds and runs one example, and says what is wrong with it."""
    if not re.search(r"\bmain\(", code):
        code = AROUND_STATEMENTS % code
        compiler = [*compiler, "-Wno-unused"]
    link = [str(libraries / "libloam.a")]
    every = min(int(os.environ.get("LOAM_TEST_THIN") or 1), len(COLLECTORS))
    settings = [f"collector={name},verify" for name in COLLECTORS[len(code) % every::every]]
    if re.search(r"#include <gc[./]", code):
        link = [str(libraries / "loam/libgc.so.1"), f"-Wl,-rpath,{libraries / 'loam'}"]
        settings = []
    is_cxx = "<loam/loam.hpp>" in code
    if is_cxx:
        if not os.environ.get("CXX"):
            return None  # as on musl, which has no C++ library here
        compiler = [os.environ["CXX"], "-std=c++17", *compiler[1:]]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "example.cc" if is_cxx else "example.c")
        source.write_text(code, encoding="utf-8")
        program = str(source.with_suffix(""))
        built = run([*compiler, str(source), *link, "-pthread", "-o", program])
        if built.returncode:
            return f"is no quotation, and does not compile:\n{built.stderr}"
        for options in ["", *settings]:
            ran = run([program], options)
            if ran.returncode or output not in (None, ran.stdout):
                return (f"with LOAM_OPTIONS={options} exits with {ran.returncode} and prints:\n"
                        f"{ran.stdout}{ran.stderr}")
    return None


def main() -> int:
    root, libraries = Path(sys.argv[1]), Path(sys.argv[2])
    compiler = [*sys.argv[3:], "-O2", "-Wall", "-Wextra", "-Werror", f"-I{root / 'include'}"]
    quotable = [squeezed(path.read_text(encoding="utf-8"))
                for folder in ("examples", "include", "src")
                for path in (root / folder).rglob("*.[ch]")]
    blocks = faults = 0
    for page in sorted([*root.glob("README.md"), *root.glob("docs/**/*.md")]):
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            blocks += 1
            code = block["code"]
            if "main(" not in code and any(squeezed(code) in file for file in quotable):
                continue
            if fault := fault_in(code, block["output"], compiler, libraries):
                line = text.count("\n", 0, block.start()) + 1
                print(f"{page}:{line}: the example {fault}")
                faults += 1
    print(f"{blocks} examples, {faults} at fault")
    return 1 if faults or not blocks else 0


if __name__ == "__main__":
    sys.exit(main())
