"""The edits of `fix`, for all of a document or for one finding, as replacements of lines."""

from collections.abc import Sequence
from typing import NamedTuple

from wavefence.api.fixing import Fixer
from wavefence.formats import files
from wavefence.lsp.problems import Line, Repairable
from wavefence.lsp.snapshot import Snapshot, Sources


class Replacement(NamedTuple):
    """`text` takes the place of the lines from `start` up to `end`, counted from 0, with their line ends."""

    start: int
    end: int
    text: str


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

    def is_chosen(rule: str, places: Sequence[tuple[str, int]]) -> bool:
        lines = tuple(Line(sources.real_path(file), line) for file, line in places)
        return chosen is not None and (rule, lines) == (chosen.rule, chosen.places)

    checker, wanted = snapshot.checker, None if chosen is None else is_chosen
    with sources.as_unit() as unit:
        fixer = Fixer(unit, checker.options, strict or chosen is not None, checker.selection, wanted)
        fixer.run(tighten=False)
    return _replacements(fixer)
