"""Take hazard remedies out of llc's assembly in turn, and show the removals that `check` does not notice."""

import argparse
import random
import re
from collections import Counter
from pathlib import Path

from inputs import compiled_for

import wavefence

_GPUS = ["gfx803", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1100", "gfx1201", "gfx1250"]
_REMEDY = re.compile(r"^\t(?:s_nop|v_nop|s_waitcnt_depctr|s_wait_alu)\b.*\n", re.MULTILINE)
_REMEDIES_PER_FILE = 12


def _finding_count(text: str, gpu: str) -> int:
    return len(wavefence.check(text, gpu, compat="llvm22").findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="LLVM IR")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draw = random.Random(arguments.seed)
    total = Counter[bool]()
    for path in sorted(arguments.files):
        gpu = draw.choice(_GPUS)
        text = compiled_for(path, gpu).decode()
        remedies = list(_REMEDY.finditer(text))
        try:
            usual = _finding_count(text, gpu) if remedies else 0
        except wavefence.WavefenceError:
            continue
        for remedy in draw.sample(remedies, min(len(remedies), _REMEDIES_PER_FILE)):
            before, after = text[: remedy.start()], text[remedy.end() :]
            is_noticed = _finding_count(before + after, gpu) > usual
            total[is_noticed] += 1
            if not is_noticed:
                print(f"{path.name}, {gpu}: not noticed after '{before.splitlines()[-1].strip()}'")
    print(f"{total[True]} of {total.total()} removals noticed")


if __name__ == "__main__":
    main()
