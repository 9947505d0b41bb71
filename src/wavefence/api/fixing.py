"""Repairing a source file in rounds: check, edit the text, read it again, until it is clean."""

from typing import Final

from wavefence.api.describing import describe_edit, describe_gap, place_of
from wavefence.api.results import Change, FixResult, is_fault
from wavefence.check.finding import Finding
from wavefence.check.run import findings_by_checker, repairs_for
from wavefence.code.edit import Edit
from wavefence.code.function import Function
from wavefence.errors import FixError, InputError, UncheckedError
from wavefence.formats.load import Unit, open_unit, source_of
from wavefence.formats.program import Program, ReadOptions

_MOST_ROUNDS: Final = 40


def _original_lines(original: bytes, current: bytes) -> list[int]:
    """For each line of the current text, counted from 1, the original line that it is or stands before."""
    from difflib import SequenceMatcher

    old, new = original.split(b"\n"), current.split(b"\n")
    lines = [0]
    for _, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [min(old_start + offset, max(old_end - 1, old_start)) + 1 for offset in range(end - start)]
    return lines


class Fixer:
    def __init__(self, unit: Unit, options: ReadOptions, strict: bool) -> None:
        if unit.handle is not None:
            raise InputError("binaries are checked, never patched: fix the source", unit.path)
        self.original = source_of(unit)
        self.content = self.original
        self.changes: list[Change] = []
        self._path = unit.path
        self._options = options
        self._strict = strict
        self._lines: list[int] = []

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
        self.content = program.edited(edits)
        self._lines = []

    def record(self, edit: Edit, function: Function, program: Program, rule: str, reason: str) -> None:
        file, line = place_of(edit.site, program).file, edit.site.line
        if self.content is not self.original and file == program.name:
            self._lines = self._lines or _original_lines(self.original, self.content)
            line = self._lines[line]
        self.changes.append(Change(file, line, rule, describe_edit(edit, function, program, line), reason))

    def _faults(self, function: Function) -> list[Finding]:
        """Those of the first checker that has any."""
        for findings in findings_by_checker(function):
            faults = [finding for finding in findings if is_fault(finding.severity, self._strict)]
            if faults:
                return faults
        return []

    def _edits(self, function: Function, program: Program) -> list[Edit]:
        faults = self._faults(function)
        edits = repairs_for(function, faults) if faults else []
        if faults and not edits:
            place = place_of(faults[0].site, program)
            raise FixError(f"{place.file}:{place.line}: there is no safe repair: {faults[0].message}")
        causes = {edit.site: finding for finding in reversed(faults) for edit in finding.edits}
        for edit in edits:
            cause = causes.get(edit.site)
            rule, reason = (cause.rule.name, cause.message) if cause else ("", "follows from another change")
            self.record(edit, function, program, rule, reason)
        return edits

    def repair(self) -> None:
        for _ in range(_MOST_ROUNDS):
            program, functions = self.read()
            edits = [edit for function in functions for edit in self._edits(function, program)]
            if not edits:
                return
            self.apply(program, edits)
        raise FixError(f"{self._path}: the repairs do not settle")

    def result(self) -> FixResult:
        return FixResult(self.content, sorted(self.changes, key=lambda change: (change.file, change.line)))


def fix_unit(unit: Unit, options: ReadOptions, strict: bool) -> FixResult:
    fixer = Fixer(unit, options, strict)
    fixer.repair()
    return fixer.result()
