"""Sorts findings into causes and groups, and ranks them, for the reports that people read.

A cause is the findings that one edit can repair. A group is the findings of one pattern and one risk.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Final

from wavefence.checkers.assumptions.rules import EFFECT, USED
from wavefence.checkers.finding import RISKS, SEVERITIES
from wavefence.report.patterns import rule_family
from wavefence.report.terminal import counted
from wavefence.report.writer import location
from wavefence.results import Finding

# Within one risk and severity: what no timing hides, then the slowest producers.
_BETWEEN_WAVES: Final = ("race-", "barrier-", "lds-")
_ORDER: Final = (
    _BETWEEN_WAVES,
    ("wait-vmcnt", "wait-loadcnt", "wait-samplecnt", "wait-bvhcnt"),
    ("kernel-", "order-"),
    ("wait-",),
)

Rank = tuple[int, int, int]


def rank(finding: Finding) -> Rank:
    """The most serious finding sorts first."""
    kind = next((index for index, rules in enumerate(_ORDER) if finding.rule.startswith(rules)), len(_ORDER))
    return RISKS.index(finding.risk), SEVERITIES.index(finding.severity), kind


def _is_better_example(finding: Finding, other: Finding) -> bool:
    """Of two that rank alike, the one with less time since its producer is likelier to bite."""
    if rank(finding) != rank(other):
        return rank(finding) < rank(other)
    return finding.cycles is not None and other.cycles is not None and finding.cycles < other.cycles


def cause_key(finding: Finding) -> Hashable:
    """Equal for the findings of one cause. Compiled code is repaired in its source, for all GPUs at once."""
    rule, source = rule_family(finding.rule), finding.source
    if rule.startswith("assumption-"):  # one load may bring in the arguments of several
        return rule, location(finding), finding.function, finding.message
    if source is None:
        place = finding.cause or finding
        # The sections of an object file all start at 0, so an address alone does not tell functions apart.
        return rule, place.file, place.line, place.address, "" if place.line else finding.function
    lines = [source]
    if rule.startswith(_BETWEEN_WAVES):  # every barrier of a program may come from one line of a header
        producer = finding.producer.source if finding.producer else None
        lines += [producer] if producer else source.inlined_from
    return rule, tuple((each.file, each.line) for each in lines)


class Cause:
    """Findings that one edit can repair."""

    def __init__(self, first: Finding) -> None:
        self.example = first  # the first of the most serious
        self.findings = [first]

    def add(self, finding: Finding) -> None:
        self.findings.append(finding)
        if rank(finding) < rank(self.example):
            self.example = finding


def ranked_causes(findings: Iterable[Finding]) -> list[Cause]:
    """The most serious first, and otherwise in the order of the findings."""
    causes: dict[Hashable, Cause] = {}
    for finding in findings:
        key = cause_key(finding)
        if key in causes:
            causes[key].add(finding)
        else:
            causes[key] = Cause(finding)
    return sorted(causes.values(), key=lambda cause: rank(cause.example))


class Group:
    """The findings that share `Finding.group` and a risk. It keeps their counts, and one example."""

    def __init__(self, first: Finding) -> None:
        self.id = first.group
        self.risk = first.risk
        self.example = first
        self.severities: Counter[str] = Counter()
        self.causes: set[Hashable] = set()
        self.files: set[str] = set()

    def add(self, finding: Finding) -> None:
        self.severities[finding.severity] += 1
        self.causes.add(cause_key(finding))
        self.files.add(finding.file)
        if _is_better_example(finding, self.example):
            self.example = finding


class Groups:
    """Takes findings one at a time, so that a sweep need not keep them. Each is in exactly one group."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._groups: dict[tuple[str, str], Group] = {}
        self._assumed: dict[str, dict[tuple[str, str], str]] = {}  # by message and kernel, the first place
        for finding in findings:
            self.add(finding)

    def add(self, finding: Finding) -> None:
        key = finding.group, finding.risk
        if key not in self._groups:
            self._groups[key] = Group(finding)
        self._groups[key].add(finding)
        if finding.rule == USED.name:
            places = self._assumed.setdefault(finding.message.removesuffix(EFFECT), {})
            places.setdefault((finding.file, finding.function), location(finding))

    def assumptions(self) -> list[tuple[str, str]]:
        """Each assumption that was used, once: its first place, and what it says."""
        listed = []
        for text, places in self._assumed.items():
            first, *others = places.values()
            listed.append(
                (first, f"{text}, here and in {counted(len(others), 'more kernel')}" if others else text)
            )
        return listed

    def ranked(self) -> list[Group]:
        """The most serious first. Of those that rank alike, the one in the most files leads."""
        return sorted(self._groups.values(), key=lambda each: (rank(each.example), -len(each.files), each.id))
