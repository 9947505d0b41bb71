"""`wavefence check`."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from typing import TYPE_CHECKING, Final

from wavefence.api.checking import Checker, unmatched_patterns
from wavefence.api.sweeping import check_all, find_units
from wavefence.cli import options
from wavefence.cli.checkers import Checkers
from wavefence.cli.settings import Settings
from wavefence.lazy import load
from wavefence.report.progress import LogProgress
from wavefence.report.terminal import Progress, is_terminal, style_for
from wavefence.report.text import error_text, text_writer
from wavefence.report.writer import Checked, Totals, Writer
from wavefence.results import CLEAN, Skipped, worst_status

if TYPE_CHECKING:
    from wavefence.api.baseline import Baseline

_WRITERS: Final = {
    "json": ("report.writer", "JsonWriter"),
    "sarif": ("report.ci", "SarifWriter"),
    "github": ("report.ci", "GithubWriter"),
    "html": ("report.html", "HtmlWriter"),
}


def _parse(words: list[str]) -> Namespace:
    description = "Report missing waits, pipeline hazards, LDS races and other faults in AMD GPU code."
    parser = options.Parser(
        "check", description, "PATH", "a file, a folder, or - for standard input", nargs="+"
    )
    options.add_reading_options(parser)
    options.add_selecting_options(parser)
    options.add_filtering_options(parser)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--write-baseline", metavar="FILE", help="accept all findings, and list them in FILE")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="names or paths to skip in folders"
    )
    parser.add_argument(
        "--offload-arch", action="append", default=[], metavar="GPU", help="in binaries, only this GPU's code"
    )
    parser.add_argument("--raw", action="store_true", help="the files are bare machine code; needs --mcpu")
    parser.add_choice("--format", ["text", *_WRITERS], "the kind of report", default="text")
    parser.add_argument(
        "--max-findings",
        action=options.WholeNumber,
        metavar="N",
        help="how many causes of each rule the text shows; 0 for every finding, unranked",
    )
    options.add_colour_option(parser)
    arguments = parser.parse(words)
    arguments.exclude = [os.path.abspath(each) if "/" in each else each for each in arguments.exclude]
    return arguments


def _writer(arguments: Namespace) -> Writer:
    if arguments.format == "text":
        return text_writer(sys.stdout, style_for(sys.stdout, arguments.color), arguments.max_findings)
    writer: Writer = load(*_WRITERS[arguments.format])(sys.stdout)
    return writer


def _new_baseline(path: str | None) -> "Baseline | None":
    if not path:
        return None
    from wavefence.api.baseline import Baseline

    baseline = Baseline(path, is_new=True)
    baseline.refuse_to_replace_other_files()
    return baseline


class _Run:
    """Takes each unit's result to the report, the exit status and the baseline that is being written."""

    def __init__(self, arguments: Namespace, new_baseline: "Baseline | None") -> None:
        self._colour = arguments.color
        self._new_baseline = new_baseline
        self._writer = _writer(arguments)
        self._totals = Totals()
        self._mcpu_conflicts = options.McpuConflicts()
        self._status = CLEAN

    def add(self, checked: Checked, checker: Checker, strict: bool) -> None:
        report = checked.report
        self._totals.in_baseline += checked.in_baseline
        if self._new_baseline is not None:
            self._totals.in_baseline += self._new_baseline.take_findings(report)
        if report.error is not None:
            print(error_text(report, style_for(sys.stderr, self._colour)), file=sys.stderr)
        self._mcpu_conflicts.add(report.path, report.mcpu, checker.options.mcpu)
        self._writer.add(checked)
        sys.stdout.flush()
        self._totals.add(report)
        self._status = worst_status(self._status, report.exit_status(strict))

    def finish(self, skipped: list[Skipped]) -> int:
        self._totals.skipped = len(skipped)
        self._writer.skip(skipped)
        self._writer.finish(self._totals)
        sys.stdout.flush()
        self._mcpu_conflicts.warn()
        if self._new_baseline is not None:
            self._new_baseline.write()
        return self._status


def main(words: list[str]) -> int:
    given = _parse(words)
    settings = Settings(given)
    arguments = settings.shared_by(given.operands)  # for what concerns the whole run
    new_baseline = _new_baseline(arguments.write_baseline)
    checkers = Checkers(settings, new_baseline, arguments.format == "html")
    units, skipped = find_units(arguments.operands, checkers.settings_of, checkers.gpus_of, arguments.raw)
    plans = [checkers.for_unit(unit) for unit in units]
    tasks = [(checker, unit) for (checker, _), unit in zip(plans, units, strict=True)]
    run = _Run(arguments, new_baseline)
    # JSON and its like leave a line open, which the bar would wipe out.
    has_room = arguments.format in ("text", "github") or not sys.stdout.isatty()
    progress: Progress | LogProgress = LogProgress(sys.stderr, len(units))
    if is_terminal(sys.stderr):
        progress = Progress(sys.stderr, len(units) if has_room else 0)
    matched: set[str] = set()
    try:
        with closing(check_all(tasks, arguments.jobs or 0)) as results:
            progress.show(0)
            for index, checked in enumerate(results):
                if sys.stdout.isatty() or checked.report.error is not None:
                    progress.clear()
                run.add(checked, *plans[index])
                matched.update(checked.matched)
                progress.show(index + 1)
    finally:
        progress.clear()
    status = run.finish(skipped)
    options.warn(unmatched_patterns({checker.options for checker, _ in plans}, matched))
    return status
