"""Which files and findings are wanted: `--exclude`, `--select`, `--ignore`, `--risk` and ignore comments."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Final, NamedTuple

from wavefence.checkers.assumptions.rules import USED
from wavefence.checkers.finding import LOW, RISKS, Rule
from wavefence.checkers.registry import CHECKERS, Checker
from wavefence.errors import InputError, UsageError, did_you_mean
from wavefence.formats.load import Unit, marked_lines
from wavefence.ir.instruction import Site

_COMMENT: Final = r";|//|/\*|#"
_IGNORE: Final = r"\bwavefence:\s*ignore\b(?:\s*\[([^\]]*)\]?|([^;]*))"


class FolderSettings(NamedTuple):
    """The settings that decide which of a folder's files are checked."""

    exclude: Sequence[str] = ()
    include: Sequence[str] = ()  # folders for `.include`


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
        word = pattern.partition("-")[0]
        checkers = [each for each in CHECKERS if word in each.words] or CHECKERS  # the others stay unimported
        names = [rule.name for each in checkers for rule in each.rules()]
        exact = {pattern}.intersection(names)
        matching = exact or {name for name in names if _matches(name, pattern)}
        if not matching:
            names = [rule.name for each in CHECKERS for rule in each.rules()]
            raise UsageError(f"unknown rule '{pattern}'{did_you_mean(pattern, names)}")
        found |= matching
    return frozenset(found)


class Selection:
    """With nothing selected, every rule is."""

    def __init__(
        self, select: Iterable[str] = (), ignore: Iterable[str] = (), risk: str | None = None
    ) -> None:
        if risk not in (None, *RISKS):
            raise UsageError(
                f"risk takes high, medium or low, not '{risk}'{did_you_mean(str(risk), list(RISKS))}"
            )
        self.least_risk = risk or LOW
        self.selected, self.ignored = rules_matching(select), rules_matching(ignore)
        if self.selected:  # a report lists the assumptions that it rests on
            self.selected |= {USED.name}
        self.skipped = frozenset(each.entry for each in CHECKERS if not self._needs(each))

    def _needs(self, checker: Checker) -> bool:
        """Its rules are imported only if an option names some of them."""
        if any(name.partition("-")[0] in checker.words for name in self.selected or self.ignored):
            return any(self.has(rule.name) for rule in checker.rules())
        return not self.selected

    def key(self) -> object:
        """Plain data that differs between selections that differ."""
        return sorted(self.selected), sorted(self.ignored), self.least_risk

    def has(self, rule: str) -> bool:
        return rule not in self.ignored and (not self.selected or rule in self.selected)


EVERY_RULE: Final = Selection()


def _named_rules(rest: str) -> list[str]:
    """What follows a bare `ignore`: nothing, a reason, or names whose brackets were forgotten."""
    from wavefence.checkers.catalog import all_rules

    if re.match(r"-\w", rest):  # another word, such as `ignore-next`
        return []
    names = [rule.name for rule in all_rules()]
    groups = {name.partition("-")[0] for name in names}
    words = list(takewhile(lambda word: word.partition("-")[0] in groups, re.findall(r"[\w*?-]+", rest)))
    return words or ([] if rest.lstrip()[:1] in ("(", "=", "{", "<") else ["*"])


def _ignores_by_line(unit: Unit) -> dict[int, list[str]]:
    try:
        lines = marked_lines(unit)
    except InputError:  # a name that a `.file` or a line marker gave
        return {}
    ignores: dict[int, list[str]] = {}
    for number, line in lines.items():
        comment = re.search(_COMMENT, line)
        for ignore in re.finditer(_IGNORE, line[comment.end() :]) if comment else []:
            named = _named_rules(ignore[2]) if ignore[1] is None else _split([ignore[1]])
            ignores.setdefault(number, []).extend(named)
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

    def has_read_other_files(self) -> bool:
        return any(file != self._unit.path for file in self._ignores)

    def _patterns(self, file: str, line: int) -> list[str]:
        if file not in self._ignores:
            self._ignores[file] = _ignores_by_line(self._unit if file == self._unit.path else Unit(file))
        return self._ignores[file].get(line, [])
