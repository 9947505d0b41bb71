"""Holds wavefence's race check against the work-group machine on many random programs.

    PYTHONPATH=tests python -m reference.group.long_run 20000 0

Prints a table of outcomes, keeps the programs on which the two disagree, and exits 4 if there was one.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

from .agreement import CAUGHT, DISAGREEMENTS, OUTCOMES, compare, compare_fixed, shrink
from .dialect import GPUS
from .divergence import divergent_program
from .programs import random_program

DISAGREES = 4  # an exit status that no crash has
KINDS = {"idioms": random_program, "divergent": divergent_program}
FIXED, REFUSED = "fixed: ", "fix refuses"


def _parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("--gpu", choices=GPUS, help="take only this GPU's programs")
    parser.add_argument("--kind", choices=KINDS, help="take only this kind (default: COUNT of each)")
    parser.add_argument("--fix", action="store_true", help="also compare what fix makes of each caught race")
    parser.add_argument(
        "--keep", type=Path, help="the folder for kept programs (default: a new temporary one)"
    )
    parser.add_argument("--most", type=int, default=5, help="how many to shrink and keep of each outcome")
    parser.add_argument("--also", choices=OUTCOMES, action="append", default=[], help="keep this outcome too")
    parser.add_argument("--stop", action="store_true", help="end at the first disagreement")
    return parser.parse_args(arguments)


def _keep(given, name, program, judge, outcome):
    def keeps(smaller):
        comparison = judge(smaller)
        return comparison is not None and comparison.outcome == outcome

    given.keep = given.keep or Path(tempfile.mkdtemp(prefix="wavefence-races-"))
    given.keep.mkdir(parents=True, exist_ok=True)
    words = ["fixed"] * (judge is compare_fixed) + outcome.replace(",", "").split()
    path = given.keep / f"{'-'.join(words)}-{given.seed}-{name}-{program.dialect.gpu}.s"
    path.write_text(str(judge(shrink(program, keeps))))
    print(path, flush=True)


def _comparisons(given, program):
    first = compare(program)
    yield "", compare, first
    if given.fix and first.outcome == CAUGHT:
        yield FIXED, compare_fixed, compare_fixed(program)


def _run(given, table):
    for number, kind in product(range(given.count), [given.kind] if given.kind else KINDS):
        if given.gpu not in (None, GPUS[number % len(GPUS)]):
            continue
        program = KINDS[kind](number, given.seed)
        for prefix, judge, comparison in _comparisons(given, program):
            row = table.setdefault(prefix + comparison.outcome if comparison else REFUSED, Counter())
            row[program.dialect.gpu] += 1
            if (
                comparison
                and comparison.outcome in (*DISAGREEMENTS, *given.also)
                and row.total() <= given.most
            ):
                _keep(given, f"{kind}-{number}", program, judge, comparison.outcome)
            if comparison and comparison.disagrees and given.stop:
                return


def main(arguments=None):
    table = {outcome: Counter() for outcome in OUTCOMES}
    _run(_parse(arguments), table)
    print(f"{'':27}" + "".join(f"{heading:>8}" for heading in (*GPUS, "all")))
    for outcome, row in table.items():
        print(
            f"{outcome:27}" + "".join(f"{total:8,}" for total in (*(row[gpu] for gpu in GPUS), row.total()))
        )
    print(f"{sum(table[each].total() for each in OUTCOMES):,} programs, {time.process_time():,.0f} s of CPU")
    return DISAGREES if any(row for name, row in table.items() if name.endswith(DISAGREEMENTS)) else 0


if __name__ == "__main__":
    sys.exit(main())
