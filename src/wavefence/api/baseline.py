"""Baselines: files of accepted findings, identified by their instructions' text so that lines may move."""

import json
import os
import sys
from collections import Counter
from typing import Any, Final, NamedTuple

from wavefence.checkers.assumptions.rules import USED
from wavefence.checkers.by_risk import check_at_risk, reaching_risk
from wavefence.checkers.finding import Finding, Keeps
from wavefence.checkers.registry import Skipped, every_fault
from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.program import Program
from wavefence.ir.function import Function
from wavefence.ir.instruction import Origin, Site
from wavefence.results import FileReport, identifying_texts

VERSION: Final = 1
_HEAD_SIZE: Final = 64
_EVERY_PLACE: Final = "every_place"  # set where each entry stands for one place, and none was left out
_ANY_SIZE: Final = sys.maxsize  # of an entry that does not say how many places it stands for

_Place = tuple[str, Origin | None, int, int]


class Entry(NamedTuple):
    function: str
    rule: str
    instruction: str
    producer: str


def _key(function: str, rule: str, texts: list[str]) -> Entry:
    """`texts` are those of a finding's steps."""
    return Entry(function, rule, *identifying_texts(texts))


def _place(finding: Finding, site: Site) -> _Place:
    """Keyed by the rule's group, since one finding may stand for places that break other rules of it."""
    return finding.rule.name.partition("-")[0], site.origin, site.line, site.address


class BaselineFilter:
    """What a baseline accepts in one program. Each entry is used up by the finding that it covers."""

    def __init__(self, program: Program, keeps: Keeps, baseline: "Baseline", file: str) -> None:
        self._program = program
        self._keeps = keeps
        self._accepts_all = baseline.is_new
        self._unused = Counter(baseline.counts.get(file, ()))
        self._group_sizes = baseline.group_sizes.get(file, {})
        self._functions = {key.function for key in self._unused}
        self._by_instructions: dict[Entry, list[Entry]] = {}
        for key in self._unused:
            self._by_instructions.setdefault(key._replace(rule=""), []).append(key)
        self.covered = 0

    def _key_of(self, finding: Finding, function: Function) -> Entry:
        sites = [site for site, _ in finding.steps[:1]] + [finding.site]
        return _key(function.name, finding.rule.name, [self._program.text_at(site) for site in sites])

    def _other_rules(self, key: Entry, site: Site) -> list[Entry]:
        """The entries for the same two instructions under another rule, which a newer version may choose.

        An entry whose rule is filtered out is unused for that reason, and stands for no other finding.
        """
        entries = [each for each in self._by_instructions.get(key._replace(rule=""), []) if each != key]
        if not entries:
            return []
        from wavefence.checkers.catalog import all_rules

        names = {each.rule for each in entries}
        left_out = {each.name for each in all_rules() if each.name in names and not self._keeps(each, site)}
        return [each for each in entries if each.rule not in left_out]

    def _consume(self, finding: Finding, function: Function, exact: bool, size: int = 0) -> Entry | None:
        """Use up an entry that names this finding, and may stand for `size` places."""
        own = self._key_of(finding, function)
        for key in [own] if exact else self._other_rules(own, finding.site):
            if self._unused[key] > 0 and size <= self._group_sizes.get(key, 0):
                self._unused[key] -= 1
                self.covered += 1
                return key
        return None

    def _covered_groups(self, function: Function, found: list[Finding], exact: bool) -> set[_Place]:
        """The places of each finding that an entry names by its first place, unless there are more now.

        If the entry stood for more places, the rest may now be further findings of the same cause.
        """
        places: set[_Place] = set()
        spare: Counter[tuple[str, Site]] = Counter()
        for finding in found:
            cause = finding.rule.name, finding.cause or finding.site
            key = self._consume(finding, function, exact, finding.count)
            if key is None and spare[cause] < finding.count:
                continue
            if key is None:
                spare[cause] -= finding.count
            elif self._group_sizes[key] != _ANY_SIZE:
                spare[cause] += self._group_sizes[key] - finding.count
            places.update(_place(finding, site) for site in [finding.site, *finding.also_at])
        return places

    def new_findings(
        self, function: Function, found: list[Finding], least_risk: str, skipped: Skipped
    ) -> list[Finding]:
        """The findings that the baseline does not list.

        `found` is the result without a baseline. Each finding there is taken as repaired and so may hide
        later ones, which is why the function is checked again.
        """
        if self._accepts_all:
            return reaching_risk(every_fault(function, self._keeps, skipped), least_risk)
        if function.name not in self._functions:
            return found
        faults = unknown = every_fault(function, self._keeps, skipped)
        for exact in (True, False):  # an entry goes to a finding of its own rule first
            left = {_place(each, each.site) for each in unknown}
            found = [each for each in found if exact or _place(each, each.site) in left]
            grouped = self._covered_groups(function, found, exact)
            unknown = [
                each
                for each in unknown
                if _place(each, each.site) not in grouped and self._consume(each, function, exact) is None
            ]
        new = {(each.rule.name, each.site) for each in unknown}
        if not new:
            return []
        waived = {(each.rule.name, each.site) for each in faults} - new
        return check_at_risk(
            function,
            lambda rule, site: (rule.name, site) not in waived and self._keeps(rule, site),
            least_risk,
            skipped,
        )


class Baseline:
    """Entries are counted, so one more of the same finding is new. Paths are relative to its folder."""

    def __init__(self, path: str, is_new: bool = False) -> None:
        self._path = path
        self.is_new = is_new  # it is being written, so a check lists all that it is to accept
        self.counts: dict[str, Counter[Entry]] = {}  # by file
        # A report, or a baseline without `every_place`, names a finding that stands for several places
        # by the first. These are how many places each such finding may have.
        self.group_sizes: dict[str, dict[Entry, int]] = {}
        self._added: Counter[tuple[str, Entry, str]] = Counter()

    def _stored_path(self, path: str) -> str:
        return os.path.relpath(path, os.path.dirname(os.path.abspath(self._path))).replace(os.sep, "/")

    def for_program(self, program: Program, keeps: Keeps) -> BaselineFilter:
        return BaselineFilter(program, keeps, self, self._stored_path(program.name))

    def key_for(self, name: str) -> object:
        """Plain data: all that it says about one program."""
        file = self._stored_path(name)
        return self.is_new, list(self.counts.get(file, Counter()).items()), self.group_sizes.get(file)

    def take_findings(self, report: FileReport) -> int:
        """Moves them here, and returns how many. The notes of the assumptions that it rests on stay."""
        file = self._stored_path(report.path)
        taken = [each for each in report.findings if each.rule != USED.name]
        for finding in taken:
            key = _key(finding.function, finding.rule, [step.text for step in finding.steps])
            self._added[file, key, finding.severity] += 1
        report.findings = [each for each in report.findings if each.rule == USED.name]
        return len(taken)

    def refuse_to_replace_other_files(self) -> None:
        """`--write-baseline *.s` would take the first source for the baseline's name."""
        is_other = os.path.isfile(self._path) and not self._path.endswith(".json")
        if is_other and files.read_bytes(self._path, _HEAD_SIZE).lstrip()[:1] not in (b"", b"{"):
            raise InputError("this is not a baseline, so --write-baseline will not replace it", self._path)

    def write(self) -> None:
        entries = [
            {"file": file, **key._asdict(), "severity": severity, "count": count}
            for (file, key, severity), count in sorted(self._added.items())
        ]
        text = json.dumps({"version": VERSION, _EVERY_PLACE: True, "findings": entries}, indent=1)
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
                self._add_entries(stored["findings"], stored.get(_EVERY_PLACE, False))
        except json.JSONDecodeError as error:
            raise InputError(
                f"this is not a baseline: {error.msg.lower()}", self._path, error.lineno
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError("this is not a baseline; make one with --write-baseline", self._path) from None

    def _accept(self, file: str, key: Entry, count: int, group_size: int) -> None:
        if key.rule == USED.name:  # a report lists the assumptions that it rests on
            return
        self.counts.setdefault(file, Counter())[key] += count
        sizes = self.group_sizes.setdefault(file, {})
        sizes[key] = max(group_size, sizes.get(key, 0))

    def _add_entries(self, entries: list[dict[str, Any]], has_every_place: bool) -> None:
        for number, entry in enumerate(entries, 1):
            wrong = [name for name in ("file", *Entry._fields) if not isinstance(entry.get(name), str)]
            if wrong or not isinstance(entry.get("count"), int):
                message = f"this is not a baseline: finding {number} has no proper '{[*wrong, 'count'][0]}'"
                raise InputError(message, self._path)
            key = _key(entry["function"], entry["rule"], [entry["producer"], entry["instruction"]])
            self._accept(entry["file"], key, entry["count"], 0 if has_every_place else _ANY_SIZE)

    def _add_json_report(self, entries: list[dict[str, Any]]) -> None:
        for entry in entries:
            file = self._stored_path(entry["path"])
            for each in entry["findings"]:
                key = _key(each["function"], each["rule"], [step["text"] for step in each["steps"]])
                self._accept(file, key, 1, int(each.get("count", 1)))
