"""Check llc's assembly, take some waits out in turn, and count the removals that `check` notices.

The reference machine decides whether a wait was needed. Run it from the repository's root.
"""

import argparse
import random
import re
import sys
from collections import Counter
from pathlib import Path

from inputs import COMPARED_GPUS, compiled_for

import wavefence

sys.path.append(str(Path(__file__).parent.parent))

from tests.reference.run_files import faults_in

_WAIT = re.compile(r"^\ts_wait(?:cnt|_\w+cnt)\b.*\n", re.MULTILINE)
_WAITS_PER_FILE = 3


def _verdict(text: str, gpu: str) -> str:
    report = wavefence.check(text, gpu, compat="llvm22", select=["wait", "release", "stale-vccz"])
    if report.unchecked:
        return "whose removal leaves the file not fully checked"
    is_needed = bool(faults_in(text, gpu))
    is_noticed = any(finding.severity != "note" for finding in report.findings)
    return f"{'needed' if is_needed else 'not needed'}, {'noticed' if is_noticed else 'not noticed'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="LLVM IR")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draw = random.Random(arguments.seed)
    total = Counter[str]()
    for path in sorted(arguments.files):
        gpu = draw.choice(COMPARED_GPUS)
        text = compiled_for(path, gpu).decode()
        try:
            report = wavefence.check(text, gpu, compat="llvm22")
        except wavefence.WavefenceError:
            total["files that llc or we refuse"] += 1
            continue
        total.update({"files": 1, "files not fully checked": bool(report.unchecked)})
        total.update(f"{each.severity}s [{each.rule}]" for each in report.findings)
        waits = list(_WAIT.finditer(text))
        for wait in draw.sample(waits, min(len(waits), _WAITS_PER_FILE)) if not report.unchecked else []:
            verdict = _verdict(text[: wait.start()] + text[wait.end() :], gpu)
            total[f"waits {verdict}"] += 1
            if verdict == "needed, not noticed":
                line = text.count("\n", 0, wait.start()) + 1
                print(f"{path.name}, {gpu}: not noticed without line {line}, {wait[0].strip()!r}", flush=True)
    for name, count in sorted(total.items()):
        print(f"{count:8,} {name}")
    return int(total["waits needed, not noticed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
