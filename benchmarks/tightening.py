"""Waits and estimated stall cycles before and after --tighten: one row of the table in docs/figures.md.

LLVM IR is first compiled by llc, for a GPU drawn by --seed. Assembly goes through `fix`, and its result
must check clean and assemble. Binaries are never patched, so they are tightened in memory.
"""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from inputs import COMPARED_GPUS, compiled_for

import wavefence
from wavefence.formats.load import open_unit, units_of
from wavefence.formats.program import ReadOptions
from wavefence.graph.cloning import draft_of
from wavefence.ir.function import Function
from wavefence.llvm.tools import find_tool
from wavefence.repair.stalls import estimate
from wavefence.repair.tighten import tighten


def _functions(content: bytes, gpu: str) -> Iterator[Function]:
    for unit in units_of("input", content):
        yield from open_unit(unit, ReadOptions(gpu)).functions()


def _assembles(content: bytes) -> bool:
    """By llvm-mc itself, with the descriptor and metadata that `fix` leaves out when it reads."""
    named = re.search(rb'amdgcn_target\s+"[^"]*?-(gfx\w+)', content)
    flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={named[1].decode() if named else ''}", "-filetype=obj"]
    done = subprocess.run([find_tool("llvm-mc").path, *flags, "-o", "-"], input=content, capture_output=True)
    sys.stderr.write(done.stderr.decode()[:500] * (done.returncode != 0))
    return done.returncode == 0


def _pairs(path: Path, gpu: str, keep: Path | None) -> list[tuple[Function, Function]]:
    """Each function before and after."""
    content = compiled_for(path, gpu) if gpu else path.read_bytes()
    if path.suffix not in (".ll", ".s"):
        functions = _functions(content, gpu)
        return [(each, draft_of(each, [move.edit for move in tighten(each, set())])) for each in functions]
    if not content:
        return []
    repaired = wavefence.fix(content, gpu).content
    tightened = wavefence.fix(repaired, gpu, tighten=True).content
    if not wavefence.check(tightened, gpu).ok:
        sys.exit(f"{path} does not check clean once tightened")
    if path.suffix == ".s" and not _assembles(tightened):
        sys.exit(f"{path} does not assemble once tightened")
    print(f"{path.name}: {'tightened' if tightened != repaired else 'no change'}", file=sys.stderr)
    if keep and tightened != repaired:
        (keep / f"{path.stem}.{gpu}.s").write_bytes(tightened)
    return list(zip(_functions(repaired, gpu), _functions(tightened, gpu), strict=True))


def _tally(before: Function, after: Function) -> dict[str, float]:
    old, new = estimate(before), estimate(after)
    tally: dict[str, float] = {"functions": 1, "raised": new.stall_cycles > old.stall_cycles}
    tally |= {"old waits": old.waits, "new waits": new.waits}
    if before.is_entry and old.has_loops and old.stall_cycles:
        tally |= {"looping": 1, "old stalls": old.stall_cycles, "new stalls": new.stall_cycles}
        tally["savings"] = 1 - new.stall_cycles / old.stall_cycles
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the assembly that changed")
    arguments = parser.parse_args()
    draw = random.Random(arguments.seed)
    total = Counter[str]()
    for path in sorted(arguments.files):
        try:
            for pair in _pairs(
                path, draw.choice(COMPARED_GPUS) if path.suffix == ".ll" else "", arguments.keep
            ):
                total.update(_tally(*pair))  # type: ignore[arg-type]
        except wavefence.WavefenceError as error:
            print(f"left out {path}: {error}", file=sys.stderr)
    old, new, looping = total["old stalls"], total["new stalls"], total["looping"]
    print(f"{total['functions']:,} functions, {total['raised']} with a higher estimate")
    print(f"waits: {total['old waits']:,} before, {total['new waits']:,} after")
    if looping:
        print(f"stall cycles of the {looping:,} kernels with loops: {old:,} before, {new:,} after")
        print(f"saved: {1 - new / old:.1%} of the sum, {total['savings'] / looping:.1%} in the mean kernel")
    return int(total["raised"] > 0)


if __name__ == "__main__":
    sys.exit(main())
