"""The report for people."""

import io
from collections import Counter
from typing import Final, TextIO

from wavefence.checkers.finding import ERROR, RISKS, SEVERITIES
from wavefence.report.grouping import Cause, Group, Groups, cause_key, ranked_causes
from wavefence.report.terminal import Style, counted, printable
from wavefence.report.writer import Checked, Totals, Writer, location, position
from wavefence.results import FileReport, Finding, Place, Skipped, SourceLine, Step

MAX_CAUSES: Final = 50  # a run with more shows one example of each group
MAX_GROUPS: Final = 80  # that get a row and an example, which keeps any run under a thousand lines or so
_MAX_CAUSES_WITHOUT_TABLE: Final = 20
_MIN_PRUNED: Final = 2_000  # findings that are kept before it pays to drop some
_MAX_GAP_LINES: Final = 50
_MAX_FILES_NAMED: Final = 2
_MAX_CALLS_NAMED: Final = 4
_WIDEST_NAME: Final = 400
_MAX_GAPS_PER_FILE: Final = 10
_MAX_PLACES_NAMED: Final = 5
_WIDEST_COLUMN: Final = 72


def _label(place: Place, file: str) -> str:
    return position(place) if place.file == file else location(place)


def step_lines(steps: list[Step], file: str, style: Style, indent: str = "  ") -> list[str]:
    """Instructions in columns. Those that are not in `file` have their own file named."""
    labels = [printable(_label(step, file)) for step in steps]
    texts = [printable(step.text) for step in steps]
    label_width = max(map(len, labels), default=0)
    widths = [len(text) for text, step in zip(texts, steps, strict=True) if step.remark]
    text_width = min(max(widths, default=0), _WIDEST_COLUMN)
    lines = []
    for label, text, step in zip(labels, texts, steps, strict=True):
        code = f"{text:{text_width}}     {style(step.remark, 'dim')}" if step.remark else text
        lines.append(f"{indent}{style(f'{label:>{label_width}} |', 'dim')} {code}")
    return lines


def _source_text(source: SourceLine) -> str:
    """Of a long chain of inlined calls, the innermost and the outermost tell the most."""
    calls = [f"{each.file}:{each.line}" for each in source.inlined_from]
    if len(calls) > _MAX_CALLS_NAMED:
        calls[_MAX_CALLS_NAMED - 2 : -1] = ["..."]
    return f"{source.file}:{source.line}{', inlined from ' if calls else ''}{', '.join(calls)}"


def _origin_lines(finding: Finding) -> list[str]:
    lines = [f"expanded from {location(call)}" for call in finding.expanded_from]
    if finding.source is not None:
        lines.append(f"compiled from {_source_text(finding.source)}")
    shown = [finding.source]
    for place in [finding.producer, *finding.steps]:
        if place is not None and place.source is not None and place.source not in shown:
            shown.append(place.source)
            lines.append(f"{_label(place, finding.file)} is compiled from {_source_text(place.source)}")
    name = finding.demangled or finding.function
    if name and (finding.address is not None or name != finding.function):
        lines.append(f"in {name[:_WIDEST_NAME]}{'...' * (len(name) > _WIDEST_NAME)}")
    return lines


def finding_lines(finding: Finding, style: Style) -> list[str]:
    where, severity = style(location(finding) + ":", "bold"), style(finding.severity + ":", finding.severity)
    lines = [f"{where} {severity} {style(finding.message, 'bold')} [{finding.rule}]"]
    lines += step_lines(finding.steps, finding.file, style)
    lines += [style("  " + line) for line in _origin_lines(finding)]
    if finding.fix:
        lines.append(f"  {style('fix:', 'good')} {style(finding.fix)}")
    return lines


def gap_line(where: str, reason: str, style: Style) -> str:
    return f"{style(where + ':', 'bold')} {style('not fully checked:', 'unchecked')} {style(reason)}"


def error_text(report: FileReport, style: Style) -> str:
    """The line for a file that could not be read."""
    where = style(location(report.unchecked[0]) + ":", "bold")
    return f"{where} {style('error:', 'error')} {style(report.error or '')}"


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _cause_lines(example: Finding, cause: list[Finding], style: Style) -> list[str]:
    lines = finding_lines(example, style)
    others = [each.expanded_from[-1] if each.expanded_from else each for each in cause if each is not example]
    listed = _listed(list(dict.fromkeys(_label(each, example.file) for each in others)), _MAX_PLACES_NAMED)
    if more := sum(each.count for each in cause) - 1:
        lines.append(
            style(f"  the same cause shows in {counted(more, 'more place')}{listed and ': '}{listed}")
        )
    return lines


def _table_row(number: str, risk: str, groups: list[Group], name: str) -> list[str]:
    counts = [sum(group.severities[severity] for group in groups) for severity in SEVERITIES]
    counts.append(len({key for group in groups for key in group.causes}))
    counts.append(len({file for group in groups for file in group.files}))
    return [number, risk, *[f"{count:,}" if count else "-" for count in counts], name]


def _table_lines(groups: list[Group], style: Style) -> list[str]:
    """Each finding is counted in one row. A cause or a file may be in several."""
    rows = [["#", "risk", "errors", "warnings", "notes", "causes", "files", "group"]]
    rows += [_table_row(str(n), each.risk, [each], each.id) for n, each in enumerate(groups[:MAX_GROUPS], 1)]
    for risk in RISKS:
        if rest := [each for each in groups[MAX_GROUPS:] if each.risk == risk]:
            rows.append(_table_row("", risk, rest, counted(len(rest), "more group")))
    rows.append(_table_row("", "", groups, "in all"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[1], cells[-1] = row[1].ljust(widths[1]), row[-1]
        lines.append(style("  ".join(cells), "bold" if row is rows[0] or row is rows[-1] else ""))
    return lines


class TextWriter(Writer):
    """Every finding, in the order of the input, as it comes."""

    def __init__(self, stream: TextIO, style: Style) -> None:
        super().__init__(stream)
        self._style = style

    def _write(self, lines: list[str]) -> None:
        self.stream.write("".join(line + "\n" for line in lines))

    def add(self, checked: Checked) -> None:
        if checked.report.error is None:
            for finding in checked.report.findings:
                self._write(_cause_lines(finding, [finding], self._style))
            self._write(
                [gap_line(location(gap), gap.reason, self._style) for gap in checked.report.unchecked]
            )

    def finish(self, totals: Totals) -> None:
        self._write([self._style(str(totals), "error" if totals.findings[ERROR] else "bold")])


class RankedTextWriter(TextWriter):
    """Causes, the most serious first, which are known only at the end.

    It shows `max_shown` causes of each rule and severity. With None it shows all causes of a small run, and
    one for each group of a large run. Its memory grows by a key for each cause, and not by each finding.
    """

    def __init__(self, stream: TextIO, style: Style, max_shown: int | None) -> None:
        super().__init__(stream, style)
        self._max_shown = max_shown
        self._groups = Groups()
        self._findings: list[Finding] = []  # of the causes that may yet be shown
        self._prune_at = _MIN_PRUNED
        self._gap_lines: list[str] = []
        self._hidden_gaps: list[int] = []  # for each file that has no line

    def add(self, checked: Checked) -> None:
        report = checked.report
        if report.error is not None:
            return
        for finding in report.findings:
            self._groups.add(finding)
        self._findings += report.findings
        if len(self._findings) > self._prune_at:
            self._prune()
        if report.unchecked:
            self._add_gaps(report)

    def _capped_causes(self) -> list[Cause]:
        seen: Counter[tuple[str, str]] = Counter()
        causes = []
        for cause in ranked_causes(self._findings):
            kind = cause.example.rule, cause.example.severity
            seen[kind] += 1
            if seen[kind] <= (self._max_shown or MAX_CAUSES):
                causes.append(cause)
        return causes

    def _prune(self) -> None:
        keys = {cause_key(cause.example) for cause in self._capped_causes()}
        keys.update(cause_key(group.example) for group in self._groups.ranked())
        self._findings = [each for each in self._findings if cause_key(each) in keys]
        self._prune_at = 2 * len(self._findings) + _MIN_PRUNED

    def _add_gaps(self, report: FileReport) -> None:
        if len(self._gap_lines) >= _MAX_GAP_LINES:
            self._hidden_gaps.append(len(report.unchecked))
            return
        gaps = [(location(gap), gap.reason) for gap in report.unchecked[:_MAX_GAPS_PER_FILE]]
        if more := len(report.unchecked) - len(gaps):
            gaps.append((report.path, f"and {counted(more, 'more place')}"))
        self._gap_lines += [gap_line(where, reason, self._style) for where, reason in gaps]

    def _write_examples(self, groups: list[Group]) -> None:
        causes = {cause_key(cause.example): cause.findings for cause in ranked_causes(self._findings)}
        for number, group in enumerate(groups[:MAX_GROUPS], 1):
            example = group.example
            self._write([self._style(f"group {number}, {group.risk} risk: {group.id}", "bold")])
            self._write(_cause_lines(example, causes[cause_key(example)], self._style))
            if others := sorted(group.files - {example.file}):
                where = f"{counted(len(others), 'more file')}: {_listed(others, _MAX_FILES_NAMED)}"
                self._write([self._style(f"  the same pattern shows in {where}")])
            self._write([""])

    def finish(self, totals: Totals) -> None:
        groups, causes = self._groups.ranked(), self._capped_causes()
        count = len({key for group in groups for key in group.causes})
        shows_examples = self._max_shown is None and count > MAX_CAUSES
        shown = min(len(groups), MAX_GROUPS) if shows_examples else len(causes)
        is_capped = shows_examples or shown < count
        if is_capped or count > _MAX_CAUSES_WITHOUT_TABLE:
            self._write([*_table_lines(groups, self._style), ""])
        if shows_examples:
            self._write_examples(groups)
        else:
            for cause in causes:
                self._write(_cause_lines(cause.example, cause.findings, self._style))
        self._write(self._gap_lines)
        if self._hidden_gaps:
            places = counted(sum(self._hidden_gaps), "place")
            more = f"not fully checked: {places} in {counted(len(self._hidden_gaps), 'more file')}"
            self._write([self._style(more, "unchecked")])
        if is_capped:
            self._write([self._style(f"{place}: {text}") for place, text in self._groups.assumptions()])
            hint = "--select and --risk narrow the report, and --max-findings=0 shows every finding"
            self._write([f"{counted(shown, 'example')} of {counted(count, 'cause')} shown; {hint}"])
        super().finish(totals)


def text_writer(stream: TextIO, style: Style, max_shown: int | None = None) -> TextWriter:
    """`max_shown` is `--max-findings`."""
    return TextWriter(stream, style) if max_shown == 0 else RankedTextWriter(stream, style, max_shown)


def as_text(files: list[FileReport], skipped: list[Skipped]) -> str:
    stream = io.StringIO()
    writer, totals = text_writer(stream, Style()), Totals()
    for file in files:
        if file.error is not None:
            print(error_text(file, Style()), file=stream)
        writer.add(Checked(file.path, file))
        totals.add(file)
    totals.skipped = len(skipped)
    writer.finish(totals)
    return stream.getvalue().rstrip()
