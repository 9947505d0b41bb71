"""The edits of `fix`, for all of a document or for one finding, as replacements of lines."""

from typing import NamedTuple

from wavefence.api.fixing import Fixer
from wavefence.checkers.finding import Rule
from wavefence.formats import files
from wavefence.formats.load import Unit
from wavefence.ir.instruction import Site
from wavefence.lsp.problems import Line, Repairable
from wavefence.lsp.snapshot import Snapshot, Sources


class Replacement(NamedTuple):
    """`text` takes the place of the lines from `start` up to `end`, counted from 0, with their line ends."""

    start: int
    end: int
    text: str


class _OneFindingFixer(Fixer):
    """Treats every other finding as ignored. Those that its own edits cause are still repaired."""

    def __init__(self, unit: Unit, snapshot: Snapshot, sources: Sources, chosen: Repairable) -> None:
        super().__init__(unit, snapshot.checker.options, True, snapshot.checker.selection)
        self._sources = sources
        self._chosen = chosen

    def _keeps(self, rule: Rule, site: Site) -> bool:
        identity = self._identity(rule, site)
        if self.content is self.original:
            places = tuple(Line(self._sources.real_path(file), line) for file, line in identity[1:])
            if (rule.name, places) != (self._chosen.rule, self._chosen.places):
                self._suppressed.add(identity)
        return identity not in self._suppressed


def _with_ends(content: bytes) -> list[str]:
    *whole, last = files.decode_text(content, "").split("\n")
    return [line + "\n" for line in whole] + [last]


def _replacements(fixer: Fixer) -> list[Replacement]:
    old, new = _with_ends(fixer.original), _with_ends(fixer.content)
    now: list[list[str]] = [[] for _ in old]  # what stands in the place of each old line
    origins = fixer.original_lines[1:] or range(1, len(new) + 1)
    for origin, line in zip(origins, new, strict=True):
        now[origin - 1].append(line)
    replacements = []
    for index, (before, after) in enumerate(zip(old, now, strict=True)):
        if after[-1:] != [before]:
            replacements.append(Replacement(index, index + 1, "".join(after)))
        elif len(after) > 1:
            replacements.append(Replacement(index, index, "".join(after[:-1])))
    return replacements


def repair(snapshot: Snapshot, chosen: Repairable | None, strict: bool) -> list[Replacement]:
    """Raises WavefenceError where `fix` would refuse."""
    sources = Sources(snapshot)
    with sources.as_unit() as unit:
        if chosen is None:
            fixer = Fixer(unit, snapshot.checker.options, strict, snapshot.checker.selection)
        else:
            fixer = _OneFindingFixer(unit, snapshot, sources, chosen)
        fixer.run(tighten=False)
    return _replacements(fixer)
