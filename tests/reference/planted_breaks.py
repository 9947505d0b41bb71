"""Plants one break at a time in a copy of the wait rules or the race check, and counts those caught.

    python -m tests.reference.planted_breaks [NAME...]

Each break meets the long run's programs for one family, or the work-group machine's, until
the first disagreement. Exits 1 if fewer than 95% are caught.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from .long_run import DISAGREES

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "wavefence"
LEAST_SHARE = 0.95
GROUP = "group"  # in the place of a family, for a break in the race check


class Break(NamedTuple):
    name: str
    file: str
    family: str
    old: str
    new: str

    def applied(self, package):
        """The file's text with the break in it."""
        text = (package / self.file).read_text()
        if text.count(self.old) != 1:
            raise LookupError(
                f"planted_breaks.toml: '{self.name}' needs `{self.old}` once in {self.file},"
                f" but it is there {text.count(self.old)} times"
            )
        return text.replace(self.old, self.new)


def all_breaks():
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [Break(name, file, *row) for file, rows in table.items() for name, row in rows.items()]


def run_with(package, family, most):
    command = [sys.executable, "-B", "-m"]
    if family == GROUP:
        command += ["tests.reference.group.long_run", str(most), "0", "--stop", "--most=0"]
    else:
        command += ["tests.reference.long_run", "--stop", f"--family={family}", f"--programs={most}"]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)


def programs_to_catch(planted, package, most):
    """How many programs it took, or None. `package` is a copy, and is left as it was."""
    path = package / planted.file
    intact = path.read_text()
    path.write_text(planted.applied(package))
    try:
        run = run_with(package, planted.family, most)
    finally:
        path.write_text(intact)
    if run.returncode not in (0, DISAGREES):
        print(f"'{planted.name}' crashes, which does not count as caught:\n{run.stderr}", file=sys.stderr)
        return None
    return re.search(r"([\d,]+) programs", run.stdout)[1] if run.returncode else None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these breaks")
    parser.add_argument("--programs", type=int, default=2000, help="give up on a break after this many")
    given = parser.parse_args(arguments)
    by_name = {each.name: each for each in all_breaks()}
    if unknown := set(given.names) - set(by_name):
        parser.error(f"no such break: {', '.join(sorted(unknown))}")
    breaks = [by_name[name] for name in given.names or by_name]
    caught = 0
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder) / "wavefence"
        shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("*.so", "*.pyd"))
        for each in breaks:  # so that a stale one fails before any time is spent
            each.applied(package)
        for family in dict.fromkeys(each.family for each in breaks):
            if run_with(package, family, given.programs).returncode:
                sys.exit(f"the long run fails for {family} with no break planted, so none could be told")
        for each in breaks:
            programs = programs_to_catch(each, package, given.programs)
            caught += programs is not None
            print(
                f"{each.name}: " + (f"caught within {programs} programs" if programs else "MISSED"),
                flush=True,
            )
    print(f"{caught} of {len(breaks)} caught")
    return int(caught < LEAST_SHARE * len(breaks))


if __name__ == "__main__":
    sys.exit(main())
