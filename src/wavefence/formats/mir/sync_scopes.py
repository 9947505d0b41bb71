"""Which sync scope the number in an ATOMIC_FENCE stands for.

MIR does not say. LLVM numbers scopes in the order in which it meets their names, so for a file that
was written by hand, that is their order in the file. In what llc printed, the numbers date from
the original IR, and passes have since moved or dropped some of the names. llc would read such a
file back with the wrong scopes; we match the numbers with the fences that are still in the IR.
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
_IR_LINE: Final = (
    r'  define .*?@(?P<function>"[^"]*"|[^\s(]*)'
    r'| +(?P<label>"[^"]*"|[-\w$.]+):'
    r'| +fence (?:syncscope\("(?P<scope>[^"]*)"\) )?(?P<ordering>\w+)'
)
_FUNCTION: Final = r"name: +(.*)"
_BLOCK: Final = r"  bb\.\d+(?:\.([^\s:]+)| \(%ir-block\.([^,)]+))?"
_FENCE: Final = r"ATOMIC_FENCE (\d+), (\d+)"

_Fences = dict[str, dict[str, list[tuple[str, str]]]]  # by function and IR block: ordering and scope


def _ir_fences(lines: list[str]) -> _Fences:
    fences: _Fences = {}
    function = block = ""
    pattern = re.compile(_IR_LINE)
    for line in lines:
        is_other_instruction = line.startswith("    ") and not line.startswith("    fence")
        match = None if is_other_instruction else pattern.match(line)
        if match is None:
            continue
        if match["function"] is not None:
            function, block = match["function"].strip('"'), ""
        elif match["ordering"]:
            fence = (match["ordering"], match["scope"] or "")
            fences.setdefault(function, {}).setdefault(block, []).append(fence)
        else:
            block = match["label"].strip('"')
    return fences


def _last_line(pattern: str, opening: str, text: str, start: int, end: int) -> re.Match[str] | None:
    position = text.rfind("\n" + opening, start, end)
    return None if position < 0 else re.compile(pattern).match(text, position + 1)


def _mir_fences(text: str, in_ir: _Fences) -> _Fences:
    fences: _Fences = {}
    function = block = ""
    start = 0
    for match in re.finditer(_FENCE, text):
        named = _last_line(_FUNCTION, "name:", text, start, match.start())
        labelled = _last_line(_BLOCK, "  bb.", text, start, match.start())
        start = match.end()
        function = named[1].strip("\"'") if named else function
        block = (labelled[1] or labelled[2] or "?").strip('"') if labelled else block
        # An entry block without a name has no label in the IR, and a number in the MIR.
        is_unlabelled = block.isdigit() and block not in in_ir.get(function, {})
        fence = (_ORDERINGS.get(match[1], ""), match[2])
        fences.setdefault(function, {}).setdefault("" if is_unlabelled else block, []).append(fence)
    return fences


def _possible_names(text: str, ir_lines: list[str]) -> dict[int, set[str]]:
    """For each number in use, the scopes that fit every fence that has it."""
    possible: dict[int, set[str]] = {}
    in_ir = _ir_fences(ir_lines)
    for function, blocks in _mir_fences(text, in_ir).items():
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

    def __init__(self, text: str) -> None:
        self.printed_by_llc = False
        self.ir_lines: list[str] = []
        self._text = text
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
        text = self._text
        for match in re.finditer(_SCOPE, text):
            if match[1] not in names:
                line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
                if not line.lstrip().startswith("#") and without_comments(line).endswith(match[0]):
                    names.append(match[1])
        return list(dict.fromkeys(names + _OF_THE_TARGET))

    def _correct(self) -> None:
        for number, names in _possible_names(self._text, self.ir_lines).items():
            if names and self._names.get(number) not in names:
                self._names[number] = min(sorted(names), key=_width_rank)  # the widest is safe
