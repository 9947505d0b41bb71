"""`wavefence check`."""

import sys

from wavefence.api.checking import check_program
from wavefence.api.results import FileReport, Report
from wavefence.cli.main import error_line
from wavefence.cli.options import Parser, read_options
from wavefence.errors import WavefenceError
from wavefence.formats.load import open_unit, units_of
from wavefence.formats.program import ReadOptions
from wavefence.report import text


def _check_path(path: str, options: ReadOptions) -> list[FileReport]:
    try:
        return [check_program(open_unit(unit, options)) for unit in units_of(path)]
    except WavefenceError as error:
        print(error_line(error), file=sys.stderr)
        failed = FileReport(path, None)
        failed.error = str(error)
        return [failed]


def main(words: list[str]) -> int:
    parser = Parser("check", "Report missing waits, broken clauses and pipeline hazards.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, or - for standard input")
    parser.add_reading_options()
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    arguments = parser.parse_args(words)
    options = read_options(arguments)
    report = Report([file for path in arguments.paths for file in _check_path(path, options)])
    if arguments.format == "json":
        from wavefence.report.json_report import as_json

        print(as_json(report))
    else:
        sys.stdout.writelines(line + "\n" for file in report.files for line in text.file_lines(file))
    return report.exit_status(arguments.strict)
