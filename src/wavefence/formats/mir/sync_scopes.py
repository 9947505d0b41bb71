"""Which sync scope the number in an ATOMIC_FENCE stands for.

MIR does not say. LLVM numbers scopes in the order in which it meets their names, so for a file that
was written by hand, that is their order in the file. In what llc printed, the numbers date from
the original IR, and passes have since moved or dropped some of the names. llc would read such a
file back with the wrong scopes; we hold the numbers against the fences that are still in the IR.
"""

import re
from typing import Final

from wavefence.formats.mir.lexing import without_comments

_BUILT_IN: Final = ["singlethread", ""]
# The back end adds those of these that the file has not named, in this order.
_OF_THE_TARGET: Final = [
    "agent", "workgroup", "wavefront", "cluster", "one-as", "agent-one-as", "workgroup-one-as",
    "wavefront-one-as", "singlethread-one-as", "cluster-one-as",
]  # fmt: skip
_WIDEST_FIRST: Final = [
    "", "one-as", "agent", "agent-one-as", "cluster", "cluster-one-as", "workgroup", "workgroup-one-as",
    "wavefront", "wavefront-one-as", "singlethread", "singlethread-one-as",
]  # fmt: skip
_ORDERINGS: Final = {"4": "acquire", "5": "release", "6": "acq_rel", "7": "seq_cst"}
_SCOPE: Final = r'syncscope\s*\(\s*"([^"]*)"'
_LINE: Final = (
    r'(?:define .*?@|name: +)(?P<function>"[^"]*"|[^\s(]*)'
    r"| +bb\.\d+(?:\.(?P<named>[^\s:]+)| \(%ir-block\.(?P<numbered>[^,)]+))?"
    r'| +(?P<label>"[^"]*"|[-\w$.]+):'
    r'| +fence (?:syncscope\("(?P<scope>[^"]*)"\) )?(?P<ordering>\w+)'
    r"| +(?:\S+ )?ATOMIC_FENCE (?P<ordering_number>\d+), (?P<number>\d+)"
)

_Fences = dict[str, dict[str, list[tuple[str, str]]]]  # by function and IR block: ordering and scope


def _may_matter(line: str) -> bool:
    """A quick test that lets through all but the instructions that are no fence."""
    if not line.startswith("    "):
        return True
    return "=" not in line and ("fence" in line or "FENCE" in line)


def _fences(lines: list[str]) -> tuple[_Fences, _Fences]:
    """The fences of the IR, and those of the MIR."""
    in_ir: _Fences = {}
    in_mir: _Fences = {}
    function = block = ""
    is_mir = False
    pattern = re.compile(_LINE)
    for line in lines:
        if not _may_matter(line):
            continue
        match = pattern.match(line[2:] if line.startswith("  define ") else line)
        if match is None:
            continue
        if match["function"] is not None:
            function, block, is_mir = match["function"].strip("\"'"), "", line.startswith("name:")
        elif match["ordering"]:
            fence = (match["ordering"], match["scope"] or "")
            in_ir.setdefault(function, {}).setdefault(block, []).append(fence)
        elif match["number"]:
            fence = (_ORDERINGS.get(match["ordering_number"], ""), match["number"])
            blocks = in_mir.setdefault(function, {})
            # An entry block without a name has no label in the IR, and a number in the MIR.
            is_unlabelled = block.isdigit() and block not in in_ir.get(function, {})
            blocks.setdefault("" if is_unlabelled else block, []).append(fence)
        elif not (is_mir and match["label"]):
            block = (match["label"] or match["named"] or match["numbered"] or "?").strip('"')
    return in_ir, in_mir


def _possible_names(lines: list[str]) -> dict[int, set[str]]:
    """For each number in use, the scopes that fit every fence that has it."""
    possible: dict[int, set[str]] = {}
    in_ir, in_mir = _fences(lines)
    for function, blocks in in_mir.items():
        originals = in_ir.get(function, {})
        everywhere = {fence for fences in originals.values() for fence in fences}
        for block, fences in blocks.items():
            own = originals.get(block, [])
            is_intact = [fence[0] for fence in own] == [fence[0] for fence in fences]
            for position, (ordering, number) in enumerate(fences):
                sources = {own[position]} if is_intact else everywhere
                names = {scope for other, scope in sources if other == ordering and scope not in _BUILT_IN}
                if names:
                    possible[int(number)] = possible.get(int(number), names) & names
    return possible


def _width_rank(name: str) -> int:
    return _WIDEST_FIRST.index(name) if name in _WIDEST_FIRST else -1


class SyncScopes:
    """The scopes of one file. Nothing is read until a fence asks."""

    def __init__(self, lines: list[str]) -> None:
        self.printed_by_llc = False
        self._lines = lines
        self._names: dict[int, str] = {}

    def name(self, number: int) -> str | None:
        if 0 <= number < len(_BUILT_IN):
            return _BUILT_IN[number]
        if not self._names:
            self._names = dict(enumerate(self._in_order_of_mention()))
            if self.printed_by_llc:
                self._correct()
        return self._names.get(number)

    def _in_order_of_mention(self) -> list[str]:
        names = _BUILT_IN.copy()
        for line in self._lines:
            if "syncscope" in line and not line.lstrip().startswith("#"):
                names += re.findall(_SCOPE, without_comments(line))
        return list(dict.fromkeys(names + _OF_THE_TARGET))

    def _correct(self) -> None:
        for number, names in _possible_names(self._lines).items():
            if names and self._names.get(number) not in names:
                self._names[number] = min(sorted(names), key=_width_rank)  # in doubt, the safest
