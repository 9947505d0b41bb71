"""Runs every function of some assembly files or code objects on the reference machine.

    python -m tests.reference.run_files [--mcpu GPU] [--worst-case] FILE...

Exits 0 without faults, 1 with some, and 3 if there were none but some code could not be run.
"""

import argparse
import sys

from wavefence.errors import WavefenceError
from wavefence.formats.load import Unit, open_unit, required_units
from wavefence.formats.program import ReadOptions
from wavefence.isa.wait_fields import VA_VDST, counter_name

from .starving import faults_of
from .steps import ALU_READS, BEST_CASE, WORST_CASE


def functions_in(text, gpu="", mattr=""):
    return list(open_unit(Unit("<source>", text.encode()), ReadOptions(gpu, mattr)).functions())


def faults_in(text, gpu="", hardware=BEST_CASE, mattr=""):
    """The faults in some assembly, all of which must be understood."""
    functions = functions_in(text, gpu, mattr)
    assert not [gap.reason for function in functions for gap in function.gaps]
    return {fault for function in functions for fault in faults_of(function, hardware)}


def _first_faults(faults):
    """A part that is late at one line is usually late at the next ones too."""
    first = {}
    for fault in sorted(faults):
        first.setdefault((fault.producer, fault.counter), fault)
    return first.values()


def _run_file(path, options, hardware, totals):
    for unit in required_units(path):
        program = open_unit(unit, options)
        for function in program.functions():
            faults = faults_of(function, hardware)
            totals["functions"] += 1
            totals["with faults"] += bool(faults)
            totals["not fully run"] += bool(function.gaps)
            for fault in _first_faults(faults):
                counter = counter_name(
                    VA_VDST if fault.counter == ALU_READS else fault.counter, function.target
                )
                source = f"line {fault.producer}" if fault.producer else "the caller"
                print(f"{unit.name}:{fault.line}: {fault.kind}: {counter} from {source}, in {function.name}")
        totals["not fully run"] += bool(program.gaps)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--mcpu", default="")
    parser.add_argument("--mattr", default="")
    parser.add_argument(
        "--worst-case",
        action="store_true",
        help="let flat addresses be in LDS or scratch, and counters overflow before gfx12",
    )
    given = parser.parse_args(arguments)
    totals = dict.fromkeys(["functions", "with faults", "not fully run", "files not read"], 0)
    for path in given.files:
        try:
            _run_file(
                path,
                ReadOptions(given.mcpu, given.mattr),
                WORST_CASE if given.worst_case else BEST_CASE,
                totals,
            )
        except WavefenceError as error:
            print(error, file=sys.stderr)
            totals["files not read"] += 1
    print(", ".join(f"{count} {what}" for what, count in totals.items()))
    return 1 if totals["with faults"] else 3 if totals["not fully run"] or totals["files not read"] else 0


if __name__ == "__main__":
    sys.exit(main())
