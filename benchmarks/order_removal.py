"""Compile message passing for each GPU and scope, which must be quiet. Then take away in turn each wait,
cache operation and scope bit that the memory model needs, and count the removals that `check` notices.

Run it from the repository's root.
"""

import argparse
import sys
from collections import Counter
from itertools import product
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from tests.message_passing import SCOPES, SHAPES, TARGETS, compiled, faults, removals, with_comments


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="list the removals that are not noticed")
    arguments = parser.parse_args()
    total, inferred, stated = Counter[str](), Counter[str](), Counter[str]()
    programs = list(product(SHAPES, TARGETS, SCOPES))
    noisy = 0
    for shape, (gpu, mattr), scope in programs:
        name = f"{shape}, {gpu}{mattr}, {scope}"
        text = compiled(shape, gpu, mattr, scope)
        findings = faults(text) + faults(with_comments(text, scope))
        if findings:
            noisy += 1
            print(f"{name}: not quiet: {findings[0].message} [{findings[0].rule}]", flush=True)
            continue
        for kind, what, mutant in removals(text, gpu):
            rows = ["all", f"kind: {kind}", f"scope: {scope}", f"shape: {shape}"]
            total.update(rows)
            for how, source, noticed in (
                ("inferred", mutant, inferred),
                ("stated", with_comments(mutant, scope), stated),
            ):
                if faults(source):
                    noticed.update(rows)
                elif arguments.verbose:
                    print(f"{name}, {how}: not noticed without {what}", flush=True)
    print(f"{len(programs) - noisy} of {len(programs)} programs are quiet")
    print(f"{'':30}{'removals':>9}{'noticed':>15}{'with comments':>15}")
    for row, count in sorted(total.items()):
        shares = [f"{each[row]:8,} {each[row] / count:6.1%}" for each in (inferred, stated)]
        print(f"{row:30}{count:9,}{''.join(shares)}")
    return int(noisy > 0 or inferred["all"] < 0.9 * total["all"])


if __name__ == "__main__":
    sys.exit(main())
