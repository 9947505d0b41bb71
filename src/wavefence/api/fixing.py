"""Repairing a source file in rounds: check, edit the text, read it again, until it is clean."""

import re
from collections import Counter
from typing import Final

from wavefence.api.describing import describe_edit, describe_gap, place_of
from wavefence.api.results import Change, FixResult, is_fault
from wavefence.api.selection import Filter, Selection
from wavefence.check.finding import WARNING, Finding
from wavefence.check.run import check_function, findings_by_checker, repairs_for, with_upkeep
from wavefence.code.edit import Edit
from wavefence.code.function import Function
from wavefence.code.instruction import Site
from wavefence.errors import FixError, InputError, UncheckedError
from wavefence.formats.load import Unit, marked_lines, open_unit, source_of
from wavefence.formats.program import Edited, Program, ReadOptions

_MOST_ROUNDS: Final = 40
_MOST_TIGHTENINGS: Final = 4
_KEEP: Final = r"\bwavefence:\s*keep\b"

_Cause = tuple[str, str]  # a rule and a reason
_UPKEEP: Final = ("", "s_clause and s_delay_alu must stay true")
_MOVED: Final = "its offset must lead where it led"


def _original_lines(old_lines: list[int], earlier: list[int]) -> list[int]:
    """For each line of an edited text, the line of the user's file that it is, or stands before."""
    lines = old_lines.copy()
    following = max(old_lines)
    for number in reversed(range(1, len(lines))):
        following = old_lines[number] if old_lines[number] > 0 else following
        lines[number] = earlier[following] if earlier else following
    return lines


class Fixer:
    def __init__(self, unit: Unit, options: ReadOptions, strict: bool, selection: Selection) -> None:
        if unit.handle is not None:
            raise InputError("binaries are checked, never patched: fix the source", unit.path)
        self.original = source_of(unit)
        self.content = self.original
        self.changes: list[Change] = []
        self._causes: dict[Edit, tuple[Function, _Cause]] = {}  # of the edits that are planned
        self._path = unit.path
        self._options = options
        self._strict = strict
        self._strict_rules: set[str] = set()  # those whose warnings tightening has added to
        self._selection = selection
        self._filter = Filter(selection, Unit(self._path, self.content))
        self.original_lines: list[int] = []  # see `_original_lines`; empty until the first edit

    def read(self) -> tuple[Program, list[Function]]:
        """The current text, all of which must be understood."""
        try:
            program = open_unit(Unit(self._path, self.content), self._options)
            functions = list(program.functions())
        except InputError as error:
            if self.content is self.original:
                raise
            raise FixError(f"the repaired text cannot be read back ({error})") from None
        gaps = [gap for function in functions for gap in function.gaps] + program.gaps
        if gaps:
            gap = describe_gap(gaps[0], None, program)
            raise UncheckedError(f"not fully checked, so not fixed: {gap.reason}", gap.file, gap.line or 0)
        return program, functions

    def apply(self, program: Program, edits: list[Edit]) -> None:
        edited = program.edited(edits)
        self._record(edits, edited, program)
        self.content = edited.content
        self._filter = Filter(self._selection, Unit(self._path, self.content))
        self.original_lines = _original_lines(edited.old_lines, self.original_lines)

    def _original_line(self, line: int) -> int:
        return self.original_lines[line] if self.original_lines else line

    def _record(self, edits: list[Edit], edited: Edited, program: Program) -> None:
        for edit in edits:
            function, (rule, reason) = self._causes.pop(edit)
            made = edited.made_as.get(edit, edit)
            if made is not None:
                line = self._original_line(made.site.line)
                description = describe_edit(made, function, program, line)
                self.changes.append(Change(program.name, line, rule, description, reason))
        for moved, text in edited.moved_offsets.items():
            line = self._original_line(moved)
            self.changes.append(Change(program.name, line, "", f"change line {line} to {text}", _MOVED))

    def _planned(self, causes: dict[Edit, _Cause], function: Function) -> list[Edit]:
        """These edits with all that follows from them."""
        edits = with_upkeep(function, list(causes)) if causes else []
        # Upkeep may move an edit to another site, or make it part of another.
        by_instruction = {each: cause for edit, cause in causes.items() for each in edit.instructions}
        for edit in edits:
            inherited = [by_instruction[each] for each in edit.instructions if each in by_instruction]
            self._causes[edit] = function, causes.get(edit) or next(iter(inherited), _UPKEEP)
        return edits

    def _is_fault(self, finding: Finding) -> bool:
        strict = self._strict or finding.rule.name in self._strict_rules
        return is_fault(finding.severity, strict) and self._filter.keeps(finding.rule, finding.site)

    def _repairs(self, function: Function, program: Program) -> list[Edit]:
        """For the faults of the first checker that has any."""
        by_checker = (list(filter(self._is_fault, findings)) for findings in findings_by_checker(function))
        faults = next(filter(None, by_checker), [])
        edits = repairs_for(faults)
        if faults and not edits:
            place = place_of(faults[0].site, program)
            raise FixError(f"{place.file}:{place.line}: there is no safe repair: {faults[0].message}")
        for fault in reversed(faults):
            for edit in fault.edits:
                edit.needed_at = fault.site
        causes = {edit: (each.rule.name, each.message) for each in reversed(faults) for edit in each.edits}
        return self._planned({edit: causes[edit] for edit in edits}, function)

    def repair(self) -> tuple[Program, list[Function]]:
        for _ in range(_MOST_ROUNDS):
            program, functions = self.read()
            edits = [edit for function in functions for edit in self._repairs(function, program)]
            if not edits:
                return program, functions
            self.apply(program, edits)
        raise FixError(f"{self._path}: the repairs do not settle")

    def _moves(self, function: Function, kept_lines: set[int]) -> list[Edit]:
        from wavefence.passes.tighten import tighten

        sites = [site for block in function.blocks for site in block.sites]
        kept = {site for site in sites if site.line in kept_lines or _is_expanded(site)}
        moves = tighten(function, kept)
        # One line of a macro stands for many places, each with counts of its own.
        if any(_is_expanded(move.edit.site) for move in moves):
            return []
        return self._planned({move.edit: ("tighten", move.reason) for move in moves}, function)

    def tighten(self, program: Program, functions: list[Function]) -> None:
        """Tighten code that is clean, and mend the hazards that the old waits had covered."""
        for _ in range(_MOST_TIGHTENINGS):
            lines = marked_lines(Unit(self._path, self.content))
            kept_lines = {number for number, line in lines.items() if re.search(_KEEP, line)}
            edits = [edit for function in functions for edit in self._moves(function, kept_lines)]
            if not edits:
                return
            doubts = _warnings(functions)
            self.apply(program, edits)
            self._strict_rules.update(_warnings(self.read()[1]) - doubts)
            program, functions = self.repair()

    def run(self, tighten: bool) -> FixResult:
        program, functions = self.repair()
        if tighten:
            self.tighten(program, functions)
        return FixResult(self.content, sorted(self.changes, key=lambda change: (change.file, change.line)))


def _is_expanded(site: Site) -> bool:
    return site.origin is not None and site.origin.is_shared


def _warnings(functions: list[Function]) -> Counter[str]:
    findings = [finding for function in functions for finding in check_function(function)]
    return Counter(finding.rule.name for finding in findings if finding.severity == WARNING)
