"""Build and run a program that queries LLVM, and write the tables made from its answers."""

import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DATA = HERE.parent.parent / "src" / "wavefence" / "isa" / "data"

Record = dict[str, Any]
Dump = dict[str, list[Record]]


def run_dumper(llvm: Path, source: str, flags: Sequence[str] = (), given: str = "") -> Dump:
    """Return the program's records, grouped by table. `given` is its standard input."""

    def config(*queries: str) -> list[str]:
        return subprocess.check_output([llvm / "bin" / "llvm-config", *queries], text=True).split()

    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "dumper")
        # Static, because the shared library hides the target's own functions.
        libraries = [*config("--ldflags", "--link-static", "--libs", "amdgpu"), "-lz", "-lzstd"]
        compiler = ["clang++-22", *config("--cxxflags"), "-DNDEBUG", "-fuse-ld=lld"]
        subprocess.run([*compiler, HERE / source, *flags, *libraries, "-o", program], check=True)
        output = subprocess.check_output([program], input=given, text=True)
    dump: Dump = defaultdict(list)
    for line in output.splitlines():
        record = json.loads(line)
        dump[record["table"]].append(record)
    return dump


def write_table(name: str, rows: Mapping[str, str]) -> None:
    """Write rows in the byte order that `wavefence.isa.tables` searches by."""
    lines = sorted(f"{key}\t{value}\n" for key, value in rows.items())
    (DATA / f"{name}.tsv").write_text("".join(lines), newline="\n")


class Pool:
    """Numbers the distinct values of a column, so that each is stored once."""

    def __init__(self) -> None:
        self._numbers: dict[str, str] = {}

    def number(self, value: str) -> str:
        return self._numbers.setdefault(value, str(len(self._numbers)))

    def rows(self) -> dict[str, str]:
        return {number: value for value, number in self._numbers.items()}
