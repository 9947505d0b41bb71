"""Holds wavefence against the reference machine on many random programs. It needs LLVM's llvm-mc.

    python -m tests.reference.long_run --programs 100000

Prints each disagreement with its program, and exits 4 if there was one.
"""

import argparse
import random
import sys
import time
from collections import Counter
from itertools import count

from wavefence import FixError

from . import agreement
from .programs import random_program
from .three_formats import formats_agree
from .vocabulary import FAMILIES

BATCH_SIZE = 125
DISAGREES = 4  # an exit status that no crash has
ON_ALL = [agreement.check_agrees, agreement.fix_repairs]
ON_A_SHARE = [agreement.strict_fix_repairs, agreement.tighten_is_safe, formats_agree]


def batch_number(number, seed, size=BATCH_SIZE):
    """The families take turns, and so do the GPUs of each."""
    turn, family = divmod(number, len(FAMILIES))
    gpus = list(FAMILIES.values())[family]
    choices = random.Random(f"{seed}/{number}")
    return agreement.Batch([random_program(gpus[turn % len(gpus)], choices) for _ in range(size)])


def disagreements(batch, holds):
    try:
        problems = [f"{problem}\n{batch.listing(index)}" for index, problem in holds(batch)]
    except FixError as error:
        problems = [f"fix gives up: {error}"]
    return [f"{holds.__name__} on {batch.gpu}: {problem}" for problem in problems]


def _parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", choices=FAMILIES, help="take only this family's batches")
    parser.add_argument("--share", type=int, default=7, help="one batch in this many gets the costly checks")
    parser.add_argument("--stop", action="store_true", help="end at the first disagreement")
    return parser.parse_args(arguments)


def _run(given, totals):
    numbers = count(list(FAMILIES).index(given.family), len(FAMILIES)) if given.family else count()
    for number, start in zip(numbers, range(0, given.programs, BATCH_SIZE), strict=False):
        batch = batch_number(number, given.seed, min(BATCH_SIZE, given.programs - start))
        is_in_share = number // len(FAMILIES) % given.share == given.share - 1
        for holds in ON_ALL + ON_A_SHARE * is_in_share:
            found = disagreements(batch, holds)
            totals[f"programs through {holds.__name__}"] += len(batch.programs)
            totals["disagreements"] += len(found)
            for each in found:
                print(each, flush=True)
                if given.stop:
                    return
        faulty = [index for index in batch.indexes if batch.original.sure_faults(index)]
        totals["programs with a fault"] += len(faulty)
        totals["findings"] += sum(map(len, batch.findings.values()))
        totals["lines"] += batch.original.text.count("\n")


def main(arguments=None):
    totals = Counter()
    _run(_parse(arguments), totals)
    for what, total in sorted(totals.items()):
        print(f"{total:9,} {what}")
    print(f"{time.process_time():9,.0f} seconds of CPU")
    return DISAGREES if totals["disagreements"] else 0


if __name__ == "__main__":
    sys.exit(main())
