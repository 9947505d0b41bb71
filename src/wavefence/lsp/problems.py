"""What a check has to say about a document, placed on lines and in no protocol's terms."""

import operator
import os
from collections.abc import Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from wavefence.api.folders import includers
from wavefence.api.selection import FolderSettings
from wavefence.checkers.finding import ERROR, NOTE, WARNING
from wavefence.errors import InputError
from wavefence.lsp.snapshot import Snapshot, Sources
from wavefence.results import FileReport, Finding, Place

MAX_PROBLEMS: Final = 500  # for one document; more would only slow the editor down


class Line(NamedTuple):
    path: str  # without links
    number: int  # from 1


class Repairable(NamedTuple):
    """A finding that has a repair. It is known by its rule and its place, with the calls that led there."""

    rule: str
    places: tuple[Line, ...]
    description: str


class Problem(NamedTuple):
    line: Line
    severity: str
    message: str
    rule: str | None = None
    related: tuple[tuple[Line, str], ...] = ()
    repairable: Repairable | None = None


class Outcome(NamedTuple):
    problems: list[Problem]
    is_readable: bool = True
    included: frozenset[str] | None = None  # the files that it may include; None if that is not known
    parts: frozenset[str] = frozenset()  # those of them that are not to be checked on their own


def failed(path: str, message: str, line: int = 0) -> Outcome:
    return Outcome([Problem(Line(os.path.realpath(path), line or 1), ERROR, message)], is_readable=False)


class _Placer:
    def __init__(self, snapshot: Snapshot, sources: Sources) -> None:
        self._main = os.path.realpath(snapshot.path)
        self._sources = sources

    def _line(self, place: Place) -> Line:
        return Line(self._sources.real_path(place.file), place.line or 1)

    def _shown(self, problem: Problem, calls: list[Line]) -> Iterator[Problem]:
        """At its own line, and at the line of the document that leads there, as a macro's call does."""
        yield problem._replace(
            related=problem.related + tuple((each, "expanded from here") for each in calls)
        )
        outer = [each for each in (problem.line, *calls) if each.path == self._main] or [Line(self._main, 1)]
        if outer[-1] != problem.line:
            yield problem._replace(line=outer[-1], related=(*problem.related, (problem.line, "it is here")))

    def _of_finding(self, finding: Finding) -> Iterator[Problem]:
        line, calls = self._line(finding), [self._line(each) for each in finding.expanded_from]
        related = tuple((self._line(step), step.remark or step.text) for step in finding.steps[:-1])
        fix = self._sources.restored(finding.fix or "")
        message = self._sources.restored(finding.message) + (f"\nfix: {fix}" if fix else "")
        repairable = (
            Repairable(finding.rule, (line, *calls), fix) if fix and finding.severity != NOTE else None
        )
        return self._shown(Problem(line, finding.severity, message, finding.rule, related, repairable), calls)

    def problems(self, report: FileReport) -> list[Problem]:
        found: list[Problem] = []
        severity, prefix = (WARNING, "not fully checked: ") if report.error is None else (ERROR, "")
        for gap in report.unchecked:
            found += self._shown(
                Problem(self._line(gap), severity, prefix + self._sources.restored(gap.reason)), []
            )
        found += [each for finding in report.findings for each in self._of_finding(finding)]
        distinct: dict[tuple[Line, str | None, str], Problem] = {}
        for each in sorted(found, key=lambda each: (ERROR, WARNING, NOTE).index(each.severity)):
            distinct.setdefault((each.line, each.rule, each.message), each)
        problems = list(distinct.values())
        if len(problems) > MAX_PROBLEMS:
            rest = f"{len(problems) - MAX_PROBLEMS:,} more are not shown; `wavefence check` lists them all"
            problems[MAX_PROBLEMS:] = [Problem(Line(self._main, 1), problems[MAX_PROBLEMS].severity, rest)]
        return problems


def check(snapshot: Snapshot) -> Outcome:
    try:
        sources = Sources(snapshot)
    except InputError as error:
        elsewhere = error.file != snapshot.path
        return failed(
            snapshot.path, str(error) if elsewhere else error.message, 0 if elsewhere else error.line
        )
    included = frozenset(sources.included)
    if not sources.is_amdgpu:
        return Outcome([], included=included)
    with sources.as_unit() as unit:
        report = snapshot.checker.attempt(unit).report
    settings = FolderSettings(include=snapshot.checker.options.include_folders)
    parts = frozenset(includers([snapshot.path], included, lambda folder: settings) if included else ())
    return Outcome(_Placer(snapshot, sources).problems(report), report.error is None, included, parts)


def _same_lines(old: list[str], new: list[str]) -> int:
    """How many lines at their start are equal."""
    return sum(takewhile(bool, map(operator.eq, old, new)))


class _LineMap:
    """Follows lines over one edit: those before it stay, and those after it move."""

    def __init__(self, before: str, after: str) -> None:
        old, new = before.split("\n"), after.split("\n")
        self._same_at_start = _same_lines(old, new)
        start = self._same_at_start
        self._last_changed = len(old) - _same_lines(old[start:][::-1], new[start:][::-1])
        self._shift = len(new) - len(old)

    def moved(self, line: Line) -> Line | None:
        if line.number <= self._same_at_start:
            return line
        return Line(line.path, line.number + self._shift) if line.number > self._last_changed else None


def carried_over(problems: list[Problem], before: dict[str, str], after: dict[str, str]) -> list[Problem]:
    """The findings on lines that an edit left alone. They stay up while the new text cannot be read."""
    maps = {path: _LineMap(before[path], after[path]) for path in before.keys() & after.keys()}

    def moved(line: Line) -> Line | None:
        return maps[line.path].moved(line) if line.path in maps else line

    carried = []
    for problem in problems:
        if problem.rule and (line := moved(problem.line)):
            related = tuple((now, text) for then, text in problem.related if (now := moved(then)))
            # The text of the repair has line numbers, which no longer hold.
            carried.append(
                Problem(line, problem.severity, problem.message.split("\n")[0], problem.rule, related)
            )
    return carried
