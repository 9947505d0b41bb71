"""Which findings are wanted: `--select`, `--ignore`, and `wavefence: ignore[rule]` in a comment."""

import re
from collections.abc import Iterable
from typing import Final

from wavefence.code.instruction import Site
from wavefence.errors import InputError, UsageError, did_you_mean
from wavefence.formats.load import Unit, marked_lines
from wavefence.rules.rule import Rule

_IGNORE: Final = r"(?:;|//|/\*|#).*?\bwavefence:\s*ignore\b(?![-(=])(?:\s*\[([^\]]*)\]?)?"


def _matches(rule: str, pattern: str) -> bool:
    """A pattern is a name, a glob such as `wait-*`, or the words that names start with."""
    from fnmatch import fnmatchcase

    return fnmatchcase(rule, pattern) or rule.startswith(pattern + "-")


def _split(lists: Iterable[str]) -> list[str]:
    return [pattern for each in lists for pattern in each.replace(",", " ").split()]


def rules_matching(patterns: Iterable[str]) -> frozenset[str]:
    """Raises UsageError for a pattern that matches no rule."""
    found: set[str] = set()
    for pattern in _split(patterns):
        from wavefence.rules.catalog import all_rules

        names = [rule.name for rule in all_rules()]
        exact = {pattern}.intersection(names)
        matching = exact or {name for name in names if _matches(name, pattern)}
        if not matching:
            raise UsageError(f"unknown rule '{pattern}'{did_you_mean(pattern, names)}")
        found |= matching
    return frozenset(found)


class Selection:
    """With nothing selected, every rule is."""

    def __init__(self, select: Iterable[str] = (), ignore: Iterable[str] = ()) -> None:
        self._selected = rules_matching(select)
        self._ignored = rules_matching(ignore)

    def has(self, rule: str) -> bool:
        return rule not in self._ignored and (not self._selected or rule in self._selected)


EVERY_RULE: Final = Selection()


def _ignores_by_line(unit: Unit) -> dict[int, list[str]]:
    try:
        lines = marked_lines(unit)
    except InputError:  # a name that a `.file` or a line marker gave
        return {}
    ignores: dict[int, list[str]] = {}
    for number, line in lines.items():
        comment = re.search(_IGNORE, line)
        if comment:
            ignores[number] = ["*"] if comment[1] is None else _split([comment[1]])
    return ignores


class Filter:
    """The selection, and the comments of one unit and of the files that it includes."""

    def __init__(self, selection: Selection, unit: Unit) -> None:
        self._selection = selection
        self._unit = unit
        self._ignores: dict[str, dict[int, list[str]]] = {}

    def keeps(self, rule: Rule, site: Site) -> bool:
        if not self._selection.has(rule.name):
            return False
        if not site.line:
            return True
        origin = site.origin
        places = (
            [(origin.file, site.line), *origin.expanded_from] if origin else [(self._unit.path, site.line)]
        )
        patterns = [each for file, line in places for each in self._patterns(file, line)]
        return not any(_matches(rule.name, each) for each in patterns)

    def _patterns(self, file: str, line: int) -> list[str]:
        if file not in self._ignores:
            self._ignores[file] = _ignores_by_line(self._unit if file == self._unit.path else Unit(file))
        return self._ignores[file].get(line, [])
