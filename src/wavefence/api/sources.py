"""Ties findings to the C++, OpenCL or Python that the code was compiled from. Clean code pays nothing."""

import os
import re
from typing import Final

from wavefence.api.selection import Filter
from wavefence.checkers import finding as internal
from wavefence.context import Context
from wavefence.errors import LlvmError
from wavefence.formats.debug_lines import DebugLines, Frame
from wavefence.formats.program import Program
from wavefence.ir.function import Function
from wavefence.ir.instruction import Origin, Site
from wavefence.results import Finding, Place, SourceLine

_MANGLED: Final = r"_Z[!-~]{1,16000}"


class Sources:
    """The source lines of one program, and the ignore comments on them."""

    def __init__(self, program: Program, selected: Filter) -> None:
        self._program = program
        self._filter = selected
        self._lines: DebugLines | None = None
        self.function: Function | None = None  # the one that is being checked

    @property
    def lines(self) -> DebugLines:
        if self._lines is None:
            self._lines = self._program.debug_lines()
        return self._lines

    def depends_on_other_files(self) -> bool:
        """Whether debug information was used, which leads to source files and the working folder."""
        has_lines = self._lines is not None and type(self._lines) is not DebugLines
        return has_lines or self._filter.has_read_other_files()

    def _frames(self, site: Site) -> list[Frame]:
        return [] if self.function is None else self.lines.frames(site, self.function)

    def is_ignored(self, rule: internal.Rule, site: Site) -> bool:
        """By a comment on its source line, or on a call that it was inlined through."""
        for frame in self._frames(site):
            if os.path.isfile(frame.file):  # debug information could name a device or a pipe
                place = Site(site.instruction, frame.line)
                place.origin = Origin(frame.file, [])
                if not self._filter.keeps(rule, place):
                    return True
        return False

    def keeps(self, rule: internal.Rule, site: Site) -> bool:
        return self._filter.keeps(rule, site) and not self.is_ignored(rule, site)

    def early_clobber(self, found: internal.Finding) -> str:
        """What to do, if the finding may be a missing early clobber. It then has no repair in the code."""
        if self.function is None or not found.rule.name.startswith("wait-"):
            return ""
        from wavefence.api.early_clobber import advice_for

        return advice_for(found, self.function, self.lines)

    def attach(self, found: internal.Finding, finding: Finding) -> Finding:
        """Completes the description of a finding, and returns it."""
        finding.fix = self.early_clobber(found) or finding.fix
        places: list[tuple[Place | None, Site | None]] = [
            (finding, found.site),
            (finding.producer, found.producer),
            *zip(finding.steps, [*[site for site, _ in found.steps], found.site], strict=False),
        ]
        if finding.race is not None and found.race is not None:
            places += [(a.place, b[0]) for a, b in zip(finding.race.sides, found.race.sides, strict=True)]
        for place, site in places:
            frames = [] if site is None else self._frames(site)
            if place is not None and frames:
                calls = [SourceLine(each.file, each.line) for each in frames[1:]]
                place.source = SourceLine(frames[0].file, frames[0].line, calls)
        return finding

    def __enter__(self) -> "Sources":
        return self

    def __exit__(self, *raised: object) -> None:
        if self._lines is not None:
            self._lines.close()


def readable_name(symbol: str, context: Context) -> str | None:
    """None if it is mangled, and LLVM is missing or fails."""
    if not re.fullmatch(_MANGLED, symbol):
        return symbol
    from wavefence.llvm.symbols import demangled

    try:
        return demangled(symbol, context)
    except LlvmError:
        return None


def demangle(findings: list[Finding], context: Context) -> bool:
    """Returns False if that fails. The names then stay as they are."""
    readable = {name: readable_name(name, context) for name in {each.function for each in findings}}
    for each in findings:
        each.demangled = readable[each.function] or each.function
    return None not in readable.values()
