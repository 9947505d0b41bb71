"""The reports for CI services: GitHub's annotations, and SARIF for code scanning and editors.

Sources: GitHub's "Workflow commands for GitHub Actions"; OASIS, SARIF version 2.1.0.
"""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import Final, TextIO
from urllib.parse import quote

from wavefence import __version__
from wavefence.checkers.catalog import all_rules
from wavefence.checkers.finding import ERROR, NOTE, WARNING
from wavefence.report.terminal import Style, printable
from wavefence.report.text import finding_lines
from wavefence.report.writer import Checked, JsonList, Totals, Writer, location
from wavefence.results import Finding, Place, Step, identifying_texts

_COMMANDS: Final = {ERROR: "error", WARNING: "warning", NOTE: "notice"}
_IN_MESSAGE: Final = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY: Final = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_SCHEMA: Final = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, object]


def _is_in_project(path: str) -> bool:
    """A virtual environment may lie in the working folder too."""
    return not os.path.isabs(path) and "site-packages" not in Path(path).parts


def _in_source(place: Place) -> Place | None:
    """The author's own line: the innermost one in the working folder, and not one in a library's header."""
    if place.source is None:
        return None
    lines = [place.source, *place.source.inlined_from]
    own = next((each for each in lines if _is_in_project(each.file)), lines[0])
    return Place(own.file, own.line)


class GithubWriter(Writer):
    def add(self, checked: Checked) -> None:
        report = checked.report
        for finding in report.findings:
            details = finding_lines(finding, Style())[1:]
            source = _in_source(finding)
            message = finding.message if source is None else f"{finding.message} (at {location(finding)})"
            self._annotate(finding.severity, source or finding, checked, finding.rule, message, details)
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


def _uri(path: str) -> str:
    if os.path.isabs(path):
        return Path(path).as_uri()
    return quote(os.fsencode(os.path.normpath(path).replace(os.sep, "/")))


def _location(place: Place, checked: Checked, message: str = "") -> Json:
    physical: Json = {"artifactLocation": {"uri": _uri(place.file if place.line else checked.path)}}
    if place.line:
        physical["region"] = {"startLine": place.line}
    elif place.address is not None:
        physical["address"] = {"absoluteAddress": place.address, "name": place.file}
    return {"physicalLocation": physical} | ({"message": {"text": message}} if message else {})


def _result(finding: Finding, checked: Checked) -> Json:
    names = {"name": finding.demangled, "kind": "function"}
    names |= {"decoratedName": finding.function} if finding.demangled != finding.function else {}
    function: Json = {"logicalLocations": [names]}
    related = [
        _location(_in_source(step) or step, checked, f"{step.text}: {step.remark}")
        for step in finding.steps[:-1]
    ]
    if finding.source is not None:
        chain = [finding.source, *finding.source.inlined_from] if finding.source.inlined_from else []
        related += [
            _location(Place(each.file, each.line), checked, "inlined from here" if depth else "written here")
            for depth, each in enumerate(chain)
        ]
        related.append(_location(finding, checked, "the instruction that it was compiled to"))
    related += [_location(call, checked, "expanded from here") for call in finding.expanded_from]
    result: Json = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": finding.message + (f". Fix: {finding.fix}" if finding.fix else "")},
        "locations": [_location(_in_source(finding) or finding, checked) | function],
        "relatedLocations": [each | {"id": number} for number, each in enumerate(related)],
        "occurrenceCount": finding.count,
    }
    if finding.path:
        flow = [
            {"location": _location(place, checked, place.remark if isinstance(place, Step) else "")}
            for place in finding.path
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": flow}]}]
    return result


class SarifWriter(Writer):
    """The results come first, so that they need not be kept until the rules that they name are known."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._results = JsonList(stream)
        self._rules: dict[str, int] = {}
        self._notifications: list[Json] = []
        stream.write(f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": [{{"results": [')

    def add(self, checked: Checked) -> None:
        report = checked.report
        occurrences: Counter[tuple[str, ...]] = Counter()
        for finding in report.findings:
            texts = identifying_texts([step.text for step in finding.steps])
            key = (report.path, finding.function, finding.rule, finding.severity, *texts)
            occurrences[key] += 1
            digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
            identity: Json = {
                "ruleIndex": self._rules.setdefault(finding.rule, len(self._rules)),
                "partialFingerprints": {"wavefence/v1": f"{digest}:{occurrences[key]}"},
            }
            self._results.append(_result(finding, checked) | identity)
        level, prefix = ("warning", "not fully checked: ") if report.error is None else ("error", "")
        self._notifications += [
            {"level": level, "message": {"text": prefix + gap.reason}, "locations": [_location(gap, checked)]}
            for gap in report.unchecked
        ]

    def finish(self, totals: Totals) -> None:
        known = {rule.name: rule for rule in all_rules()}
        rules = [
            {
                "id": name,
                "shortDescription": {"text": known[name].summary},
                "fullDescription": {"text": f"{known[name].summary} Source: {known[name].source}."},
                "help": {"text": f"{known[name].summary} Source: {known[name].source}."},
            }
            for name in self._rules
        ]
        tool = {"driver": {"name": "wavefence", "version": __version__, "rules": rules}}
        run = {
            "executionSuccessful": not totals.unreadable,
            "toolExecutionNotifications": self._notifications,
        }
        self.stream.write(f'\n], "tool": {json.dumps(tool)}, "invocations": [{json.dumps(run)}]}}]}}\n')
