"""Repairing a source file in rounds: check, edit the text, read it again, until it is clean."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final

from wavefence.api.directives import DirectiveReader
from wavefence.api.selection import Filter, Selection
from wavefence.api.session import current_session
from wavefence.api.sources import Sources
from wavefence.checkers.finding import WARNING, Finding, Rule
from wavefence.checkers.kernel.findings import DeclarationFinding
from wavefence.checkers.registry import findings_by_checker
from wavefence.errors import FixError, InputError, UncheckedError
from wavefence.formats.load import Unit, marked_lines, open_unit, source_of
from wavefence.formats.program import Edited, EditRefused, Program, ReadOptions
from wavefence.ir.edit import REPLACE, Edit, RaiseNumber
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.repair.edits import repairs_for, with_upkeep
from wavefence.report.describing import describe_edit, describe_gap, place_of
from wavefence.results import Change, FixResult, is_fault

if TYPE_CHECKING:
    from wavefence.formats.assembly.variants import Variants

_MAX_ROUNDS: Final = 40
_MAX_TIGHTENINGS: Final = 5
_MAX_LISTED: Final = 8  # lines, in one note
_KEEP: Final = r"\bwavefence:\s*keep\b"

_Cause = tuple[str, str]  # a rule and a reason
_Identity = tuple[str, *tuple[tuple[str, int], ...]]  # a rule, and a place and its calls before any edit
Wanted = Callable[[str, Sequence[tuple[str, int]]], bool]  # takes those two
_UPKEEP_CAUSE: Final = ("", "s_clause and s_delay_alu must stay true")
_OFFSET_REASON: Final = "its offset must lead where it led"


def _original_lines(old_lines: list[int], earlier: list[int]) -> list[int]:
    """For each line of an edited text, the line of the user's file that it is, or stands before."""
    lines = old_lines.copy()
    following = max(old_lines)
    for number in reversed(range(1, len(lines))):
        following = old_lines[number] if old_lines[number] > 0 else following
        lines[number] = earlier[following] if earlier else following
    return lines


class Fixer:
    """Holds the current text, and maps its lines back to the user's file for everything that is reported."""

    def __init__(
        self,
        unit: Unit,
        options: ReadOptions,
        strict: bool,
        selection: Selection,
        wanted: Wanted | None = None,
    ) -> None:
        """With `wanted`, the other findings of the source count as ignored. Those that edits cause do not."""
        if unit.handle is not None:
            raise InputError("binaries are checked, never patched: fix the source", unit.path)
        if unit.archive:
            raise InputError(
                "a zip file is checked, never patched: fix the files that went into it", unit.archive
            )
        self.original = source_of(unit)
        self.content = self.original
        self.changes: list[Change] = []
        self.gpu = ""  # of the source, once it is read
        self.matched: set[str] = set()  # likewise, the patterns of `assume` that fit one of its kernels
        self._causes: dict[Edit, tuple[Function, _Cause]] = {}  # of the edits that are planned
        self._raises: dict[RaiseNumber, _Cause] = {}  # likewise
        self._path = unit.path
        self._options = options
        self._context = current_session().start_unit(is_text=True)
        self._strict = strict
        self._suppressed: set[_Identity] = set()  # the source's own findings that the filter hides
        self._warnings: list[Finding] = []  # of the latest check
        self._old_warnings: set[_Identity] | None = None  # those from before tightening, once it starts
        self._known_variants: Variants | None = None  # of the current text
        self._notes: list[tuple[int, str]] = []
        self._untightened: dict[str, set[int]] = {}  # by reason, the lines of the waits that tightening left
        self._selection = selection
        self._wanted = wanted
        self._filter = Filter(selection, Unit(self._path, self.content))
        self._source_lines: Sources | None = None  # of the text that is being checked
        self.original_lines: list[int] = []  # see `_original_lines`; empty until the first edit

    def read(self) -> tuple[Program, list[Function]]:
        """The current text, all of which must be understood."""
        try:
            program = open_unit(Unit(self._path, self.content), self._options, self._context)
            functions = list(program.functions())
            directives = DirectiveReader(Unit(self._path, self.content), program, self._options.checks)
            for function in functions:
                directives.attach(function)
            self.gpu, self.matched = program.gpu, directives.matched
        except InputError as error:
            if self.content is self.original:
                raise
            raise FixError(f"the repaired text cannot be read back ({error})") from None
        for function in functions:
            current_session().count_work(function)
        gaps = [gap for function in functions for gap in function.gaps] + program.gaps
        if gaps:
            gap = describe_gap(gaps[0], None, program)
            raise UncheckedError(f"not fully checked, so not fixed: {gap.reason}", gap.file, gap.line or 0)
        return program, functions

    def apply(self, program: Program, edits: list[Edit]) -> None:
        edited = program.edited(edits)
        made = [edited.made_as.get(edit, edit) for edit in edits]
        resized = [
            each.site.line for each in made if each and (each.action, len(each.instructions)) != (REPLACE, 1)
        ]
        variants = self._known_variants
        line = variants.broken_offset(resized, list(edited.moved_offsets)) if variants and resized else 0
        if line:
            raise EditRefused(self._path, line, "this offset would be wrong in another build; use a label")
        self._record(edits, edited, program)
        self._set_text(edited.content, _original_lines(edited.old_lines, self.original_lines))

    def _raise_numbers(self) -> None:
        from wavefence.formats.assembly.declarations import with_raised_numbers
        from wavefence.formats.assembly.source import Source

        raises, self._raises = self._raises, {}
        content, made = with_raised_numbers(Source(self.content, self._path), list(raises))
        for line, each in made:
            line, (rule, reason) = self._original_line(line), raises[each]
            description = f"raise {each.name} on line {line} from {each.old} to {each.new}"
            self.changes.append(Change(self._path, line, rule, description, reason))
        self._set_text(content, self.original_lines)

    def _set_text(self, content: bytes, original_lines: list[int]) -> None:
        self.content = content
        self.original_lines = original_lines
        self._filter = Filter(self._selection, Unit(self._path, content))
        self._known_variants = None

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
            self.changes.append(
                Change(program.name, line, "", f"change line {line} to {text}", _OFFSET_REASON)
            )

    def _with_upkeep(self, causes: dict[Edit, _Cause], function: Function) -> list[Edit]:
        """These edits, and those that keep `s_clause` and `s_delay_alu` true. Records the cause of each."""
        edits = with_upkeep(function, list(causes)) if causes else []
        # Upkeep may move an edit to another site, or make it part of another.
        by_instruction = {each: cause for edit, cause in causes.items() for each in edit.instructions}
        for edit in edits:
            inherited = [by_instruction[each] for each in edit.instructions if each in by_instruction]
            self._causes[edit] = function, causes.get(edit) or next(iter(inherited), _UPKEEP_CAUSE)
        return edits

    def _identity(self, rule: Rule, site: Site) -> _Identity:
        origin = site.origin
        places = [(origin.file, site.line), *origin.expanded_from] if origin else [(self._path, site.line)]
        return rule.name, *[
            (file, self._original_line(line) if file == self._path else line) for file, line in places
        ]

    def _keeps(self, rule: Rule, site: Site) -> bool:
        """The filter hides only findings of the original text, and never one that an edit has caused."""
        if self._wanted is None and (self._source_lines or self._filter).keeps(rule, site):
            return True
        identity = self._identity(rule, site)
        if self.content is self.original and not (self._wanted and self._wanted(rule.name, identity[1:])):
            self._suppressed.add(identity)
        return identity not in self._suppressed

    def _is_fault(self, finding: Finding) -> bool:
        if finding.severity != WARNING or self._strict or self._old_warnings is None:
            return is_fault(finding.severity, self._strict)
        return self._identity(finding.rule, finding.site) not in self._old_warnings

    def _variants(self, functions: list[Function]) -> "Variants | None":
        from wavefence.formats.assembly.source import Source
        from wavefence.formats.assembly.variants import Variants

        if self._known_variants is None and not any(function.is_mir for function in functions):
            self._known_variants = Variants(Source(self.content, self._path), self._options, functions)
        return self._known_variants

    def _make_portable(self, faults: list[Finding], function: Function, variants: "Variants") -> None:
        """Make their edits hold for every build of a conditional source, or note that they may not."""
        from wavefence.formats.assembly.variants import outer_line, ported
        from wavefence.formats.assembly.wait_edits import is_wait

        crosses_variant: dict[Edit, bool] = {}
        for fault in faults:
            line = variants.between(fault.producer, fault.path, fault.site) if fault.producer else 0
            for edit in fault.edits:
                crosses_variant[edit] = crosses_variant.get(edit, False) or line != 0
            if line and not all(is_wait(each) for edit in fault.edits for each in edit.instructions):
                text = f"other builds may need more than this repair: see line {self._original_line(line)}"
                self._notes.append((self._original_line(outer_line(fault.site)), text))
        made = {
            edit: ported(edit, variants.statement_of(edit.site), crosses, function.target)
            for edit, crosses in crosses_variant.items()
        }
        for fault in faults:
            fault.edits = [made[edit] for edit in fault.edits]

    def _repairs(
        self, function: Function, program: Program, functions: list[Function], sources: Sources
    ) -> list[Edit]:
        """The edits for the first checker that has faults, since they may also mend those of later ones."""
        sources.function = function
        by_checker = findings_by_checker(function, self._keeps)
        self._warnings += [each for findings in by_checker for each in findings if each.severity == WARNING]
        faults = next(filter(None, (list(filter(self._is_fault, findings)) for findings in by_checker)), [])
        if not faults:
            return []
        for fault in faults:
            if advice := program.why_read_only or sources.early_clobber(fault):
                place = place_of(fault.site, program)
                raise FixError(
                    f"{place.file}:{place.line}: there is no safe repair: {fault.message}; {advice}"
                )
        raises = {
            each: (fault.rule.name, fault.message)
            for fault in faults
            if isinstance(fault, DeclarationFinding)
            for each in fault.raises
        }
        if raises:
            self._raises.update(raises)
            return []
        for fault in reversed(faults):
            for edit in fault.edits:
                edit.needed_at = fault.site
        variants = self._variants(functions)
        if variants is not None:
            self._make_portable(faults, function, variants)
        edits = repairs_for(faults)
        if not edits:
            place = place_of(faults[0].site, program)
            raise FixError(f"{place.file}:{place.line}: there is no safe repair: {faults[0].message}")
        causes = {edit: (each.rule.name, each.message) for each in reversed(faults) for edit in each.edits}
        return self._with_upkeep({edit: causes[edit] for edit in edits}, function)

    def _round_of_repairs(self, program: Program, functions: list[Function], sources: Sources) -> list[Edit]:
        """Kernels may ask for the same edit in a callee. All but the first are asked again next round."""
        edits: list[Edit] = []
        callers_lines: set[int] = set()
        for function in functions:
            own = self._repairs(function, program, functions, sources)
            lines = {edit.site.line for edit in own if function.calls.has_callees}
            edits += own if callers_lines.isdisjoint(lines) else []
            callers_lines |= lines
        return edits

    def repair(self) -> tuple[Program, list[Function]]:
        for _ in range(_MAX_ROUNDS):
            program, functions = self.read()
            self._warnings = []
            with Sources(program, self._filter) as sources:
                self._source_lines = sources
                edits = self._round_of_repairs(program, functions, sources)
            if self._raises:  # the edits of other functions are planned again in the next round
                self._causes.clear()
                self._raise_numbers()
            elif edits:
                self.apply(program, edits)
            else:
                return program, functions
        raise FixError(f"{self._path}: the repairs do not settle")

    def _tightening_edits(self, functions: list[Function], fixed_lines: set[int]) -> list[Edit]:
        """`fixed_lines`, counted in the user's file, are those whose code must keep its size."""
        from wavefence.api.tightening import Planner
        from wavefence.formats.assembly.variants import outer_line

        lines = marked_lines(Unit(self._path, self.content))
        marked = {number for number, line in lines.items() if re.search(_KEEP, line)}
        now_fixed = {now for now, then in enumerate(self.original_lines) if then in fixed_lines}
        planner = Planner(
            self._variants(functions), marked, now_fixed if self.original_lines else fixed_lines
        )
        edits: list[Edit] = []
        self._untightened = {}
        for function in functions:
            plan = planner.plan(function)
            edits += self._with_upkeep({move.edit: ("tighten", move.reason) for move in plan.moves}, function)
            for site, reason in plan.left.items():
                self._untightened.setdefault(reason, set()).add(self._original_line(outer_line(site)))
        return edits

    def tighten(self, program: Program, functions: list[Function]) -> None:
        """Tighten code that is clean, and mend the hazards that the old waits had covered.

        A round that cannot be finished is taken back, since the code was right without it.
        """
        self._old_warnings = {self._identity(each.rule, each.site) for each in self._warnings}
        fixed_lines: set[int] = set()
        for _ in range(_MAX_TIGHTENINGS):
            edits = self._tightening_edits(functions, fixed_lines)
            if not edits:
                return
            before = self.content, self.original_lines, self._warnings, len(self.changes), len(self._notes)
            try:
                self.apply(program, edits)
                program, functions = self.repair()
            except FixError as error:
                refused = error if isinstance(error, EditRefused) else EditRefused(self._path, 0, str(error))
                more = {self._original_line(line) for line in refused.fixed_lines} - fixed_lines
                line = self._original_line(refused.line) if refused.line else 0
                self._set_text(before[0], before[1])
                self._warnings = before[2]
                del self.changes[before[3] :], self._notes[before[4] :]
                if not more:
                    self._notes.append((line, f"left the waits as they are: {refused.reason}"))
                    return
                fixed_lines |= more

    def run(self, tighten: bool) -> FixResult:
        program, functions = self.repair()
        if tighten and program.why_read_only:
            raise FixError(f"{self._path}: cannot tighten its waits: {program.why_read_only}")
        if tighten:
            self.tighten(program, functions)
        return FixResult(self.content, sorted(self.changes, key=lambda change: (change.file, change.line)))

    def notes(self) -> list[tuple[int, str]]:
        """After `run`: what was left undone, each with a line of the user's file, or 0."""
        notes = set(self._notes)
        for reason, lines in self._untightened.items():
            first, *others = sorted(lines)
            listed = ", ".join(map(str, others[:_MAX_LISTED])) + ", ..." * (len(others) > _MAX_LISTED)
            more = (
                f"; likewise on {len(others)} more line{'s' * (len(others) > 1)} ({listed})" if others else ""
            )
            notes.add((first, f"left this wait alone: {reason}{more}"))
        count = sum(each.count for each in self._warnings if self._filter.keeps(each.rule, each.site))
        warnings = (
            f"left {count} warning{'s' * (count > 1)}; --strict repairs {'them' if count > 1 else 'it'}"
        )
        return sorted(notes) + [(0, warnings)] * (count > 0)
