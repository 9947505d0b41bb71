"""Puts beside a register's number the symbol by which the source names it."""

import re
from typing import Final

from wavefence.checkers.finding import Finding
from wavefence.formats.program import Program
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site

_OPERAND: Final = r"(?<![\w.$])(acc|ttmp|[vsa])(?:\d+\b|\s*\[[^\]]*\])"
_NUMBERED: Final = r"(?<![\w.$])(ttmp|[vsa])(?:(\d+)|\[(\d+)(?::(\d+))?\])(?!\w)(?:\.[lh]\b)?"

_Span = tuple[str, int, int]  # a register file, and the first and last number


def _span(match: re.Match[str]) -> _Span:
    first = int(match[2] or match[3])
    return match[1], first, int(match[4] or first)


def _symbols(site: Site, function: Function, program: Program) -> list[tuple[_Span, str]]:
    """The operands that are written with an expression. They pair off in order with the plain spelling's."""
    written = [each[0] for each in re.finditer(_OPERAND, program.text_at(site))]
    if all(re.fullmatch(r"\w+|\w+\[\d+(:\d+)?\]", each) for each in written):
        return []
    plain = [_span(each) for each in re.finditer(_NUMBERED, program.spell(site.instruction, function))]
    if [each[0] for each in written] != [span[0][0] for span in plain]:
        return []
    return [
        (span, text) for span, text in zip(plain, written, strict=True) if re.search(r"\[.*[^\d:\]]", text)
    ]


def message_with_symbols(finding: Finding, function: Function, program: Program) -> str:
    """`v13` becomes `v13 (v[acc+1])`, or `v13 (in v[acc:acc+3])`. The faulty line's spelling comes first."""
    if function.is_mir or not finding.site.line:
        return finding.message
    sites = [finding.site] if finding.producer is None else [finding.site, finding.producer]
    symbols = [each for site in sites for each in _symbols(site, function, program)]
    shown: set[_Span] = set()

    def with_symbol(match: re.Match[str]) -> str:
        file, first, last = named = _span(match)
        for span, text in [] if named in shown else symbols:
            if span[0] == file and span[1] <= first and last <= span[2]:
                shown.add(named)
                return f"{match[0]} ({'' if span == named else 'in '}{text})"
        return match[0]

    return re.sub(_NUMBERED, with_symbol, finding.message) if symbols else finding.message
