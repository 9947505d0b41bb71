"""The report for code scanning services and editors. Source: OASIS, SARIF version 2.1.0."""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import Final, TextIO
from urllib.parse import quote

from wavefence import __version__
from wavefence.api.baseline import Key, key_of
from wavefence.api.checking import Checked
from wavefence.checkers.catalog import all_rules
from wavefence.report.writer import JsonList, Totals, Writer
from wavefence.results import Finding, Place, Step

_SCHEMA: Final = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, object]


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
    function: Json = {"logicalLocations": [{"name": finding.function, "kind": "function"}]}
    related = [_location(step, checked, f"{step.text}: {step.remark}") for step in finding.steps[:-1]]
    related += [_location(call, checked, "expanded from here") for call in finding.expanded_from]
    result: Json = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": finding.message + (f". Fix: {finding.fix}" if finding.fix else "")},
        "locations": [_location(finding, checked) | function],
        "relatedLocations": [each | {"id": number} for number, each in enumerate(related)],
        "occurrenceCount": finding.count,
    }
    if finding.path:
        way = [
            {"location": _location(place, checked, place.remark if isinstance(place, Step) else "")}
            for place in finding.path
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": way}]}]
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
        met: Counter[Key] = Counter()
        for finding in report.findings:
            key = key_of(finding, report.path)
            met[key] += 1
            digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
            identity: Json = {
                "ruleIndex": self._rules.setdefault(finding.rule, len(self._rules)),
                "partialFingerprints": {"wavefence/v1": f"{digest}:{met[key]}"},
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
