"""`wavefence fix`."""

import difflib
import os
import sys

from wavefence.api.fixing import fix_unit
from wavefence.api.selection import Selection
from wavefence.cli import options
from wavefence.cli.parser import Parser
from wavefence.cli.settings import apply_settings
from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.formats.load import required_units, source_of
from wavefence.report.terminal import printable


def _diff(before: bytes, after: bytes, path: str) -> bytes:
    name = os.fsencode(path)
    lines = difflib.diff_bytes(
        difflib.unified_diff, before.splitlines(True), after.splitlines(True), name, name
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _print_diff(diff: bytes) -> None:
    """A program gets the exact bytes, and a terminal no control characters."""
    if sys.stdout.isatty():
        for line in diff.splitlines():
            print(printable(line.decode("utf-8", "surrogateescape").expandtabs()))
    else:
        files.write_bytes(files.STANDARD_STREAM, diff)


def main(words: list[str]) -> int:
    parser = Parser("fix", "Repair what `check` finds, with as few changes as can be.")
    parser.add_argument("file", metavar="FILE", help="assembly or MIR, or - for standard input")
    options.add_reading_options(parser)
    options.add_selecting_options(parser)
    parser.add_argument("--strict", action="store_true", help="repair warnings too")
    parser.add_argument("--tighten", action="store_true", help="also make waits as late and loose as is safe")
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="write the result there; - is standard output"
    )
    parser.add_argument("--in-place", action="store_true", help="replace FILE")
    parser.add_argument("--diff", action="store_true", help="print the changes as a patch (the default)")
    arguments = parser.parse_args(words)
    apply_settings(arguments, [arguments.file])
    if (arguments.output is not None) + arguments.in_place + arguments.diff > 1:
        raise UsageError("give only one of -o, --in-place and --diff")
    if arguments.in_place and arguments.file == files.STANDARD_STREAM:
        raise UsageError("--in-place needs a file")
    selection = Selection(arguments.select, arguments.ignore)
    unit = required_units(arguments.file)[0]
    result = fix_unit(unit, options.read_options(arguments), arguments.strict, selection, arguments.tighten)
    if arguments.output:
        files.write_bytes(arguments.output, result.content)
    elif not arguments.in_place:
        _print_diff(_diff(source_of(unit), result.content, unit.path))
    elif result.changes:
        files.write_bytes(arguments.file, result.content)
    for change in result.changes:
        rule = f" [{change.rule}]" if change.rule else ""
        line = f"{change.file}:{change.line}: {change.description}: {change.reason}{rule}"
        print(printable(line), file=sys.stderr)
    return 0
