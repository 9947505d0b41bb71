"""Annotations for GitHub Actions. Source: GitHub's "Workflow commands for GitHub Actions"."""

from typing import Final

from wavefence.api.checking import Checked
from wavefence.checkers.finding import ERROR, NOTE, WARNING
from wavefence.report.terminal import Style, printable
from wavefence.report.text import finding_lines
from wavefence.report.writer import Totals, Writer, location
from wavefence.results import Place

_COMMANDS: Final = {ERROR: "error", WARNING: "warning", NOTE: "notice"}
_IN_MESSAGE: Final = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY: Final = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class GithubWriter(Writer):
    def add(self, checked: Checked) -> None:
        report = checked.report
        for finding in report.findings:
            details = finding_lines(finding, Style())[1:]
            self._annotate(finding.severity, finding, checked, finding.rule, finding.message, details)
        severity, title = (WARNING, "not fully checked") if report.error is None else (ERROR, "unreadable")
        for gap in report.unchecked:
            self._annotate(severity, gap, checked, title, gap.reason, [])

    def _annotate(
        self, severity: str, place: Place, checked: Checked, title: str, message: str, details: list[str]
    ) -> None:
        if place.line:
            properties = {"file": place.file, "line": str(place.line), "title": title}
        else:
            properties = {"file": checked.path, "title": title}
            message = f"{location(place)}: {message}"
        # Line ends have an escape of their own here, so the runner still finds such a file.
        listed = ",".join(
            f"{name}={printable(value.translate(_IN_PROPERTY))}" for name, value in properties.items()
        )
        text = "\n".join([printable(message), *details]).translate(_IN_MESSAGE)
        self.stream.write(f"::{_COMMANDS[severity]} {listed}::{text}\n")

    def finish(self, totals: Totals) -> None:
        self.stream.write(f"{totals}\n")
