"""`wavefence check`."""

import os
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Final

from wavefence.api.checking import Checked, Checker
from wavefence.api.discovery import find_units
from wavefence.api.results import CLEAN, worst_status
from wavefence.api.selection import Selection
from wavefence.api.sweeping import check_all
from wavefence.cli import options
from wavefence.cli.parser import Parser
from wavefence.cli.settings import apply_settings
from wavefence.lazy import load
from wavefence.report.progress import Progress
from wavefence.report.terminal import style_for
from wavefence.report.text import MOST_SHOWN, TextWriter, error_text
from wavefence.report.writer import Totals, Writer

if TYPE_CHECKING:
    from wavefence.api.baseline import Baseline

_WRITERS: Final = {
    "json": ("report.json_report", "JsonWriter"),
    "sarif": ("report.sarif", "SarifWriter"),
    "github": ("report.github", "GithubWriter"),
    "html": ("report.html", "HtmlWriter"),
}


def _parse(words: list[str]) -> SimpleNamespace:
    description = "Report missing waits, broken clauses and pipeline hazards."
    parser = Parser("check", description, "PATH", "a file, a folder, or - for standard input", nargs="+")
    options.add_reading_options(parser)
    options.add_selecting_options(parser)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--baseline", metavar="FILE", help="leave out the findings that FILE lists")
    parser.add_argument("--write-baseline", metavar="FILE", help="accept all findings, and list them in FILE")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="names or paths to skip in folders"
    )
    parser.add_argument("--format", choices=["text", *_WRITERS], default="text", help="the kind of report")
    parser.add_argument(
        "--max-findings",
        type=int,
        metavar="N",
        help=f"how many of each rule the text shows in full (default: {MOST_SHOWN}; 0 for all)",
    )
    options.add_colour_option(parser)
    arguments = parser.parse_args(words)
    arguments.exclude = [os.path.abspath(each) if "/" in each else each for each in arguments.exclude]
    apply_settings(arguments, arguments.operands)
    return arguments


def _writer(arguments: SimpleNamespace) -> Writer:
    if arguments.format == "text":
        most_shown = MOST_SHOWN if arguments.max_findings is None else arguments.max_findings
        return TextWriter(sys.stdout, style_for(sys.stdout, arguments.color), most_shown)
    writer: Writer = load(*_WRITERS[arguments.format])(sys.stdout)
    return writer


def _baseline(arguments: SimpleNamespace) -> "Baseline | None":
    if not (arguments.write_baseline or arguments.baseline):
        return None
    from wavefence.api.baseline import Baseline

    baseline = Baseline(arguments.write_baseline or arguments.baseline, is_new=bool(arguments.write_baseline))
    if arguments.write_baseline:
        baseline.refuse_to_replace_other_files()
    else:
        baseline.read()
    return baseline


class _Run:
    """Takes each unit's result through the baseline to the report and the exit status."""

    def __init__(self, arguments: SimpleNamespace, baseline: "Baseline | None") -> None:
        self._arguments = arguments
        self._baseline = baseline
        self._writer = _writer(arguments)
        self._totals = Totals()
        self._status = CLEAN

    def add(self, checked: Checked) -> None:
        report = checked.report
        self._totals.in_baseline += checked.in_baseline
        if self._baseline is not None and self._baseline.is_new:
            self._baseline.add(report)
            self._totals.in_baseline += len(report.findings)
            report.findings = []
        if report.error is not None:
            print(error_text(report, style_for(sys.stderr, self._arguments.color)), file=sys.stderr)
        self._writer.add(checked)
        sys.stdout.flush()
        self._totals.add(report)
        self._status = worst_status(self._status, report.exit_status(self._arguments.strict))

    def finish(self) -> int:
        self._writer.finish(self._totals)
        if self._baseline is not None and self._arguments.write_baseline:
            self._baseline.write()
        return self._status


def main(words: list[str]) -> int:
    arguments = _parse(words)
    selection = Selection(arguments.select, arguments.ignore)
    reading, baseline = options.read_options(arguments), _baseline(arguments)
    checker = Checker(reading, selection, arguments.format == "html", baseline)
    run = _Run(arguments, baseline)
    units = find_units(arguments.operands, arguments.exclude)
    # JSON and its like leave a line open, which the bar would wipe out.
    has_room = arguments.format in ("text", "github") or not sys.stdout.isatty()
    progress = Progress(sys.stderr, len(units) if has_room else 0)
    results = check_all(checker, units, arguments.jobs or 0)
    try:
        progress.show(0)
        for done, checked in enumerate(results, 1):
            if sys.stdout.isatty() or checked.report.error is not None:
                progress.clear()
            run.add(checked)
            progress.show(done)
    finally:
        progress.clear()
        results.close()
    return run.finish()
