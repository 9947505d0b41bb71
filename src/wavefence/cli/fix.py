"""`wavefence fix`."""

import difflib
import os
import sys

from wavefence.api.fixing import fix_unit
from wavefence.cli.options import Parser, read_options
from wavefence.errors import InputError, UsageError
from wavefence.formats import files
from wavefence.formats.load import source_of, units_of


def _diff(before: bytes, after: bytes, path: str) -> bytes:
    name = os.fsencode(path)
    lines = difflib.diff_bytes(
        difflib.unified_diff, before.splitlines(True), after.splitlines(True), name, name
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def main(words: list[str]) -> int:
    parser = Parser("fix", "Repair what `check` finds, with as few changes as can be.")
    parser.add_argument("file", metavar="FILE", help="assembly or MIR, or - for standard input")
    parser.add_reading_options()
    parser.add_argument("--strict", action="store_true", help="repair warnings too")
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "-o", dest="output", metavar="OUT", help="write the result there; - is standard output"
    )
    output.add_argument("--in-place", action="store_true", help="replace FILE")
    output.add_argument("--diff", action="store_true", help="print the changes as a patch (the default)")
    arguments = parser.parse_args(words)
    if arguments.in_place and arguments.file == files.STANDARD_STREAM:
        raise UsageError("--in-place needs a file")
    units = units_of(arguments.file)
    if not units:
        raise InputError("this binary holds no AMD GPU code", arguments.file)
    result = fix_unit(units[0], read_options(arguments), arguments.strict)
    if arguments.output:
        files.write_bytes(arguments.output, result.content)
    elif not arguments.in_place:
        files.write_bytes(files.STANDARD_STREAM, _diff(source_of(units[0]), result.content, units[0].path))
    elif result.changes:
        files.write_bytes(arguments.file, result.content)
    for change in result.changes:
        rule = f" [{change.rule}]" if change.rule else ""
        print(f"{change.file}:{change.line}: {change.description}: {change.reason}{rule}", file=sys.stderr)
    return 0
