"""How long `wavefence lsp` takes to answer, as a client sees it. It exits 1 if diagnostics are too slow.

python benchmarks/editor.py [FILE] [--rounds N]

Without FILE, the kernel is examples/gemm.s with its loop unrolled to 5,000 lines.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from editor_client import Editor  # noqa: E402

_LINES = 5000
_LIMIT = 0.5  # seconds, from a change to its diagnostics


def _unrolled_gemm() -> str:
    """Each copy has offsets of its own, since equal instructions are read only once. The last is faulty."""
    head, body, tail = re.split(
        r"(?<=\.Lloop:\n)|(?<=\n)(?= +s_cbranch_scc1)", (ROOT / "examples/gemm.s").read_text()
    )
    right = body.replace("vmcnt(3)", "vmcnt(2)")
    count = -(-(_LINES - (head + body + tail).count("\n")) // body.count("\n"))
    copies = [
        right.replace("offset:64", f"offset:{8 * index}").replace("s10, 64", f"s10, {64 + index}")
        for index in range(count)
    ]
    return head + "".join(copies) + body + tail


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _quick_fix(editor: Editor, path: Path, line: int) -> str:
    return editor.applied(editor.actions(path, line)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    path = arguments.file or Path("unrolled.s")
    text = path.read_text() if arguments.file else _unrolled_gemm()
    lines = text.splitlines()
    waits = [number for number, line in enumerate(lines, 1) if line.lstrip().startswith("s_wait")]
    if not waits:
        parser.error(f"{path} has no line with a wait")
    middle = waits[len(waits) // 2]

    editor = Editor([sys.executable, "-m", "wavefence", "lsp"], resolves=True)
    times = {"first diagnostics": [_seconds(partial(editor.check, path, text))]}
    places = [each.range.start.line + 1 for each in editor.diagnostics(path)]
    faults = [line for line in places if editor.actions(path, line)]
    for index in range(arguments.rounds):
        changed = "\n".join([*lines[: middle - 1], f"s_nop {index % 8}", *lines[middle - 1 :]]) + "\n"
        actions = {
            "diagnostics after a change": partial(editor.check, path, changed),
            "hints, for 100 lines": partial(editor.hints, path, max(1, middle - 50), middle + 50),
            "hover on an instruction": partial(editor.hover, path, middle + 2),
            "hover on a wait": partial(editor.hover, path, middle + 1),
        }
        if faults:
            actions["quick fix"] = partial(_quick_fix, editor, path, faults[-1] + (faults[-1] >= middle))
        for name, action in actions.items():
            times.setdefault(name, []).append(_seconds(action))
    editor.quit()

    print(f"{path.name}, {len(lines):,} lines; seconds: median (least to most)")
    for name, each in times.items():
        print(f"  {name:28}{median(each):6.2f} ({min(each):.2f} to {max(each):.2f})")
    return int(median(times["diagnostics after a change"]) > _LIMIT)


if __name__ == "__main__":
    sys.exit(main())
