"""The report for people."""

import io
from collections import Counter
from typing import Final, TextIO

from wavefence.checkers.finding import ERROR
from wavefence.report.terminal import Style, counted, printable
from wavefence.report.writer import Checked, Totals, Writer, location, position
from wavefence.results import FileReport, Finding, Place, Skipped, Step

MAX_SHOWN: Final = 50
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


def finding_lines(finding: Finding, style: Style) -> list[str]:
    where, severity = style(location(finding) + ":", "bold"), style(finding.severity + ":", finding.severity)
    lines = [f"{where} {severity} {style(finding.message, 'bold')} [{finding.rule}]"]
    lines += step_lines(finding.steps, finding.file, style)
    lines += [style(f"  expanded from {location(call)}") for call in finding.expanded_from]
    if finding.address is not None and finding.function:
        lines.append(style(f"  in {finding.function}"))
    if finding.fix:
        lines.append(f"  {style('fix:', 'good')} {style(finding.fix)}")
    return lines


def gap_line(where: str, reason: str, style: Style) -> str:
    return f"{style(where + ':', 'bold')} {style('not fully checked:', 'unchecked')} {style(reason)}"


def error_text(report: FileReport, style: Style) -> str:
    """The line for a file that could not be read."""
    where = style(location(report.unchecked[0]) + ":", "bold")
    return f"{where} {style('error:', 'error')} {style(report.error or '')}"


def _by_cause(findings: list[Finding]) -> list[list[Finding]]:
    """Group the expansions of one line of a macro, and the findings that have one producer."""
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in findings:
        cause = finding if finding.expanded_from or finding.producer is None else finding.producer
        groups.setdefault((finding.rule, finding.severity, location(cause)), []).append(finding)
    return list(groups.values())


def _others_line(group: list[Finding]) -> str:
    first, *others = group
    places = [each.expanded_from[-1] if each.expanded_from else each for each in others]
    named = list(dict.fromkeys(_label(place, first.file) for place in places))
    listed = ", ".join(named[:_MAX_PLACES_NAMED]) + (", ..." if len(named) > _MAX_PLACES_NAMED else "")
    more = counted(sum(each.count for each in group) - 1, "more place")
    return f"  the same cause shows in {more}{': ' if listed else ''}{listed}"


class TextWriter(Writer):
    """Past `max_shown` causes of one rule and severity, a file gets one line with its count. 0 shows all."""

    def __init__(self, stream: TextIO, style: Style, max_shown: int) -> None:
        super().__init__(stream)
        self._style = style
        self._max_shown = max_shown
        self._shown: Counter[tuple[str, str]] = Counter()
        self._found: Counter[tuple[str, str]] = Counter()
        self._is_capped = False

    def add(self, checked: Checked) -> None:
        if checked.report.error is None:
            lines = self._finding_lines(checked.report) + self._gap_lines(checked.report)
            self.stream.write("".join(line + "\n" for line in lines))

    def _finding_lines(self, report: FileReport) -> list[str]:
        lines: list[str] = []
        hidden: Counter[tuple[str, str]] = Counter()
        for group in _by_cause(report.findings) if self._max_shown else [[each] for each in report.findings]:
            kind = (group[0].severity, group[0].rule)
            self._found[kind] += len(group)
            self._shown[kind] += 1
            if self._max_shown and self._shown[kind] > self._max_shown:
                hidden[kind] += len(group)
                continue
            lines += finding_lines(group[0], self._style)
            if len(group) > 1 or group[0].count > 1:
                lines.append(self._style(_others_line(group)))
        for (severity, rule), count in hidden.items():
            self._is_capped = True
            where = self._style(report.path + ":", "bold")
            lines.append(f"{where} {self._style(counted(count, severity), severity)} not shown [{rule}]")
        return lines

    def _gap_lines(self, report: FileReport) -> list[str]:
        shown = report.unchecked[:_MAX_GAPS_PER_FILE] if self._max_shown else report.unchecked
        gaps = [(location(gap), gap.reason) for gap in shown]
        if len(shown) < len(report.unchecked):
            gaps.append((report.path, f"and {counted(len(report.unchecked) - len(shown), 'more place')}"))
        return [gap_line(where, reason, self._style) for where, reason in gaps]

    def finish(self, totals: Totals) -> None:
        if self._is_capped:
            self.stream.write("totals by rule (--max-findings=0 shows every finding):\n")
            for (severity, rule), count in self._found.most_common():
                self.stream.write(f"  {counted(count, severity):>16} [{rule}]\n")
        self.stream.write(self._style(str(totals), "error" if totals.findings[ERROR] else "bold") + "\n")


def as_text(files: list[FileReport], skipped: list[Skipped]) -> str:
    stream = io.StringIO()
    writer, totals = TextWriter(stream, Style(), MAX_SHOWN), Totals()
    for file in files:
        if file.error is not None:
            print(error_text(file, Style()), file=stream)
        writer.add(Checked(file.path, file))
        totals.add(file)
    totals.skipped = len(skipped)
    writer.finish(totals)
    return stream.getvalue().rstrip()
