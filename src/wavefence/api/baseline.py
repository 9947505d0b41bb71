"""Findings that are known and accepted. They are told by what the code says, not by where it stands."""

import json
import os
from collections import Counter
from typing import Any, Final, NamedTuple

from wavefence.api.results import FileReport, Finding
from wavefence.errors import InputError
from wavefence.formats import files

VERSION: Final = 1
_HEAD_SIZE: Final = 64


class Key(NamedTuple):
    file: str
    function: str
    rule: str
    severity: str
    instruction: str
    producer: str


def _key(file: str, function: str, rule: str, severity: str, texts: list[str]) -> Key:
    """`texts` are those of a finding's steps."""
    producer = texts[0] if len(texts) > 1 else ""
    return Key(file, function, rule, severity, " ".join(texts[-1].split()), " ".join(producer.split()))


def key_of(finding: Finding, file: str) -> Key:
    texts = [step.text for step in finding.steps]
    return _key(file, finding.function, finding.rule, finding.severity, texts)


class Baseline:
    """It counts, so one more of the same finding is new. Paths are stored relative to its folder."""

    def __init__(self, path: str, is_new: bool = False) -> None:
        self._path = path
        self.is_new = is_new  # it is being written, so a check lists all that it is to accept
        self._known: Counter[Key] = Counter()

    def _stored_path(self, path: str) -> str:
        return os.path.relpath(path, os.path.dirname(os.path.abspath(self._path))).replace(os.sep, "/")

    def add(self, report: FileReport) -> None:
        file = self._stored_path(report.path)
        self._known.update(key_of(finding, file) for finding in report.findings)

    def remove_known(self, report: FileReport) -> int:
        """Take the known findings out of the report, and say how many there were."""
        file = self._stored_path(report.path)
        met: Counter[Key] = Counter()
        new = []
        for finding in report.findings:
            key = key_of(finding, file)
            met[key] += 1
            if met[key] > self._known[key]:
                new.append(finding)
        known = len(report.findings) - len(new)
        report.findings = new
        return known

    def refuse_to_replace_other_files(self) -> None:
        """`--write-baseline *.s` would take the first source for the baseline's name."""
        is_other = os.path.isfile(self._path) and not self._path.endswith(".json")
        if is_other and files.read_bytes(self._path, _HEAD_SIZE).lstrip()[:1] not in (b"", b"{"):
            raise InputError("this is not a baseline, so --write-baseline will not replace it", self._path)

    def write(self) -> None:
        entries = [{**key._asdict(), "count": count} for key, count in sorted(self._known.items())]
        text = json.dumps({"version": VERSION, "findings": entries}, indent=1)
        files.write_bytes(self._path, text.encode() + b"\n")

    def read(self) -> None:
        """A report from `--format=json` serves too."""
        if not os.path.exists(self._path):
            raise InputError("there is no such baseline; make it with --write-baseline", self._path)
        try:
            stored = json.loads(files.read_bytes(self._path))
            if stored["version"] > VERSION:
                message = f"this baseline is version {stored['version']}, and needs a newer wavefence"
                raise InputError(f"{message}; this one reads version {VERSION}", self._path)
            if "files" in stored:
                self._add_json_report(stored["files"])
            else:
                for entry in stored["findings"]:
                    self._known[Key(*[entry[name] for name in Key._fields])] += entry["count"]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError("this is not a baseline; make one with --write-baseline", self._path) from None

    def _add_json_report(self, entries: list[dict[str, Any]]) -> None:
        for entry in entries:
            file = self._stored_path(entry["path"])
            for each in entry["findings"]:
                texts = [step["text"] for step in each["steps"]]
                self._known[_key(file, each["function"], each["rule"], each["severity"], texts)] += 1
