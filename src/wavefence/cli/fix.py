"""`wavefence fix`."""

import sys
from argparse import Namespace

from wavefence.api.checking import unmatched_patterns
from wavefence.api.fixing import Fixer
from wavefence.api.selection import Selection
from wavefence.cli import options
from wavefence.cli.settings import apply_settings
from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.formats.load import required_units
from wavefence.report.diff import for_reading, patch_lines
from wavefence.report.terminal import printable, style_for


def _parse(words: list[str]) -> Namespace:
    description = "Repair what `check` finds, with as few changes as can be."
    parser = options.Parser("fix", description, "FILE", "assembly or MIR, or - for standard input")
    options.add_reading_options(parser)
    options.add_selecting_options(parser)
    parser.add_argument("--strict", action="store_true", help="repair warnings too")
    parser.add_argument("--tighten", action="store_true", help="also make waits as late and loose as is safe")
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="write the result there; - is standard output"
    )
    parser.add_argument("--in-place", action="store_true", help="replace FILE")
    parser.add_argument("--diff", action="store_true", help="print the changes as a patch (the default)")
    options.add_colour_option(parser)
    arguments = parser.parse(words)
    if (arguments.output is not None) + arguments.in_place + arguments.diff > 1:
        raise UsageError("give only one of -o, --in-place and --diff")
    if arguments.output == "":
        raise UsageError("-o needs a file name")
    apply_settings(arguments, arguments.operands)
    return arguments


def _print_patch(lines: list[bytes], colour: str) -> None:
    if sys.stdout.isatty() or colour == "always":
        print(for_reading(lines, style_for(sys.stdout, colour)), end="", flush=True)
    else:
        files.write_bytes(files.STANDARD_STREAM, b"".join(lines))


def main(words: list[str]) -> int:
    arguments = _parse(words)
    selection, reading = Selection(arguments.select, arguments.ignore), options.read_options(arguments)
    if arguments.in_place and arguments.operands == [files.STANDARD_STREAM]:
        raise UsageError("--in-place needs a file")
    unit = required_units(arguments.operands[0])[0]
    fixer = Fixer(unit, reading, arguments.strict, selection)
    result = fixer.run(arguments.tighten)
    options.warn_of_mcpu_conflict(unit.path, fixer.gpu, reading.mcpu)
    options.warn(unmatched_patterns([reading], fixer.matched))
    if arguments.output:
        files.write_bytes(arguments.output, result.content)
    elif not arguments.in_place:
        patch = patch_lines(fixer.original, result.content, fixer.original_lines, unit.path)
        _print_patch(patch, arguments.color)
    elif result.changes:
        files.write_bytes(unit.path, result.content)
    for change in result.changes:
        rule = f" [{change.rule}]" if change.rule else ""
        line = f"{change.file}:{change.line}: {change.description}: {change.reason}{rule}"
        print(printable(line), file=sys.stderr)
    for number, note in fixer.notes():
        place = f"{unit.path}:{number}" if number else unit.path
        print(printable(f"{place}: note: {note}"), file=sys.stderr)
    return 0
