"""Chooses the source line for each edit to code that came from macros, repeats or includes.

An edit goes into a macro's body if every expansion needs it, and otherwise at the call. Included files are
never changed.
"""

import re
from typing import Final

from wavefence.errors import FixError
from wavefence.formats.assembly import wait_edits
from wavefence.formats.assembly.assembled import Assembled
from wavefence.formats.assembly.directives import ALIGNMENTS, REPEATS
from wavefence.formats.assembly.offsets import relocate
from wavefence.formats.assembly.references import PlacedInstruction
from wavefence.formats.assembly.rewriting import Rewrite, Rewriter
from wavefence.formats.assembly.source import Source, Statement
from wavefence.formats.assembly.tracing import Emission, Execution
from wavefence.formats.listing.linear import encoded_size
from wavefence.formats.program import Edited, ReadOptions
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds, registers

_MAX_HOIST: Final = 1000  # instructions
_ONE_WORD: Final = r"(?i)\.(?:long|int|4byte)\s+\d\w*"
_FLOW: Final = kinds.BRANCH | kinds.CALL | kinds.RETURN | kinds.INDIRECT_BRANCH
_COUNTED: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.EXPORT | kinds.LDSDIR | kinds.LGKM_CNT


def has_own_statement(run: Execution) -> bool:
    """Whether the statement makes a single instruction: it is a mnemonic, or a `.long` of one word."""
    return not run.statement.directive or re.fullmatch(_ONE_WORD, run.statement.text) is not None


class _AssembledCode:
    """Every instruction that a source assembles to, reachable or not, except alignment padding."""

    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.placed: list[PlacedInstruction] = []
        self.origins: list[Emission] = []
        self._indexes: dict[tuple[str, int], int] = {}
        listing = assembled.listing()
        for symbol in listing.finish():
            entry = listing.enter(symbol)
            for position, site in enumerate(listing.sites):
                origin = site.origin
                if not isinstance(origin, Emission) or origin.run.statement.directive in ALIGNMENTS:
                    continue
                if self.index_of(site) < 0:
                    statements = [run.statement for run in origin.run.chain()]
                    lines = [each.line if each.source is source else 0 for each in statements]
                    placed = PlacedInstruction(site.instruction, listing.address_of(position), lines)
                    placed.has_second_entry = position == entry and symbol.preloads_arguments
                    placed.is_data = origin.run.statement.directive != ""
                    self._indexes[origin.section, origin.offset] = len(self.placed)
                    self.placed.append(placed)
                    self.origins.append(origin)

    def index_of(self, site: Site) -> int:
        origin = site.origin
        return self._indexes.get((origin.section, origin.offset), -1) if isinstance(origin, Emission) else -1


class _Candidate:
    """One way to make an edit: at one execution of a statement."""

    def __init__(self, run: Execution, action: int, old: Instruction, new: list[Instruction]) -> None:
        self.run = run
        self.statement = run.statement
        self.action = action
        self.old = old
        self.new = new
        self.outcome = ""  # the lines that the statement would become
        self.loses_parameter = False

    def key(self) -> tuple[Statement, int, str]:
        return self.statement, self.action, self.outcome


class _Placer:
    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.code = _AssembledCode(source, assembled)
        self._source = source
        self._target = assembled.target
        self._spans: dict[Execution, list[int]] = {}  # the first and last instruction of each run
        self._runs: dict[Statement, set[Execution]] = {}
        self._texts: dict[Statement, set[str]] = {}  # of the instructions that a statement makes itself
        for index, origin in enumerate(self.code.origins):
            self._texts.setdefault(origin.run.statement, set()).add(self.code.placed[index].instruction.text)
            for run in origin.run.chain():
                self._spans.setdefault(run, [index, index])[1] = index
                self._runs.setdefault(run.statement, set()).add(run)

    def place(self, edits: list[Edit]) -> dict[Edit, Edit | None]:
        """Maps each edit to the source edit that makes it, or to None if it is merged or left for later."""
        choices = [self._candidates(edit) for edit in edits]
        wanted: dict[tuple[Statement, int, str], set[Execution]] = {}
        for candidate in [candidate for candidates in choices for candidate in candidates]:
            wanted.setdefault(candidate.key(), set()).add(candidate.run)
        made: dict[tuple[Statement, int], Edit] = {}
        made_as: dict[Edit, Edit | None] = dict.fromkeys(edits)
        for edit, candidates in zip(edits, choices, strict=True):
            # An edit is exact if every execution of its statement wants it.
            exact = [
                each for each in candidates if len(wanted[each.key()]) == len(self._runs[each.statement])
            ]
            # Failing that, a wait or a nop may run where it is not needed, in as few places as possible.
            harmless = sorted(
                filter(self._is_harmless, candidates), key=lambda each: len(self._runs[each.statement])
            )
            usable = sorted(exact + harmless, key=lambda candidate: candidate.loses_parameter)
            if not usable and not _is_optional(edit):
                raise self._refusal(edit.site)
            for candidate in usable[:1]:
                first = made.get((candidate.statement, candidate.action))
                if first is None:
                    site = Site(candidate.old, candidate.statement.line)
                    new = Edit(candidate.action, site, candidate.new)
                    made_as[edit] = made[candidate.statement, candidate.action] = new
                elif wait_edits.are_waits_or_nops(first.instructions + candidate.new):
                    first.instructions = wait_edits.merged(first.instructions, candidate.new, self._target)
        return made_as

    def _is_harmless(self, candidate: _Candidate) -> bool:
        if candidate.action != REPLACE:
            return wait_edits.are_waits_or_nops(candidate.new)
        return self._is_stricter(candidate.old, candidate.new) and len(self._texts[candidate.statement]) == 1

    def _is_stricter(self, old: Instruction, new: list[Instruction]) -> bool:
        return wait_edits.are_waits_or_nops([old, *new]) and any(
            each.opcode is old.opcode and wait_edits.stricter(each, old, self._target) is each for each in new
        )

    def _refusal(self, site: Site) -> FixError:
        file = site.origin.file if site.origin else self._source.name
        if file != self._source.name:
            reason = f"it belongs inside this included file, and only {self._source.name} was named"
        else:
            reason = "it belongs inside this statement, or to only some of its expansions"
        return FixError(f"{file}:{site.line}: cannot make the repair: {reason}")

    def _candidates(self, edit: Edit) -> list[_Candidate]:
        """The ways to make an edit: at the instruction's own line, then at each enclosing call."""
        index = self.code.index_of(edit.site)
        if index < 0:
            return []
        if edit.action == REPLACE:
            candidates = self._replacements(edit, index)
        elif edit.action == INSERT_BEFORE:
            candidates = self._before(index, edit.instructions)
        else:
            candidates = self._after(index, edit.instructions)
        candidates = [candidate for candidate in candidates if candidate.statement.source is self._source]
        for candidate in candidates:
            trial = Rewrite(candidate.statement)
            trial.apply(candidate.action, candidate.old, candidate.new, self._target)
            candidate.outcome = "\n".join([*trial.before, trial.text, *trial.after])
            candidate.loses_parameter = trial.text.count("\\") < trial.statement.text.count("\\")
        return candidates

    def _replacements(self, edit: Edit, index: int) -> list[_Candidate]:
        """Replace the statement, or keep a wait or a nop and add the stricter one after it."""
        old, run = edit.site.instruction, self.code.origins[index].run
        is_whole = not run.statement.directive or encoded_size(old, self._target) == 4
        candidates = (
            [_Candidate(run, REPLACE, old, edit.instructions)] if is_whole and has_own_statement(run) else []
        )
        if self._is_stricter(old, edit.instructions):
            added = [wait_edits.addition(old, each, self._target) for each in edit.instructions]
            user = self.code.index_of(edit.needed_at) if edit.needed_at else -1
            candidates += self._before(user, added) if user > index else []
            candidates += self._after(index, added)
        return candidates

    def _after(self, index: int, new: list[Instruction]) -> list[_Candidate]:
        """Insert after each statement whose expansion ends here. After `.rept` would be inside it."""
        runs = [run for run in self.code.origins[index].run.chain() if run.statement.directive not in REPEATS]
        old = self.code.placed[index].instruction
        return [_Candidate(run, INSERT_AFTER, old, new) for run in runs if self._spans[run][1] == index]

    def _before(self, index: int, new: list[Instruction]) -> list[_Candidate]:
        origin = self.code.origins[index]
        candidates: list[_Candidate] = []
        for run in origin.run.chain():
            if run.first_label.get(origin.section, origin.offset + 1) <= origin.offset:
                break  # a jump to that label would miss it
            hoisted = self._hoisted(new, self._spans[run][0], index)
            if hoisted:
                candidates.append(
                    _Candidate(run, INSERT_BEFORE, self.code.placed[index].instruction, hoisted)
                )
        return candidates

    def _hoisted(self, new: list[Instruction], first: int, index: int) -> list[Instruction]:
        """`new`, adjusted to stand before `first`. Empty if the fault's producer may lie between."""
        if first == index:
            return new
        if not wait_edits.are_waits_or_nops(new) or index - first > _MAX_HOIST:
            return []
        on_counters = all(map(wait_edits.is_counter_wait, new))
        user = self.code.placed[index].instruction
        ignored = registers.EXEC.units | registers.MODE.units if on_counters else 0
        used = (user.reads | user.writes) & ~ignored
        passes_producers = False
        for at in range(index - 1, first - 1, -1):
            each = self.code.placed[at].instruction
            may_produce = each.kind & _COUNTED != 0 or not on_counters
            if each.kind & _FLOW or (
                may_produce and (not used or each.writes & used or each.reads & user.writes)
            ):
                return []
            passes_producers |= may_produce
        # The counts of a wait allowed for the operations that it now comes before.
        return (
            [wait_edits.drained(each, self._target) for each in new]
            if passes_producers and on_counters
            else new
        )


def _is_optional(edit: Edit) -> bool:
    """Whether the code is still right without this edit: it drops a wait, or changes a hint."""
    old = edit.site.instruction
    is_deleted_wait = wait_edits.are_waits_or_nops([old]) and not edit.instructions
    return edit.action == REPLACE and (is_deleted_wait or old.opcode.name == "S_DELAY_ALU")


def edit_expanded(source: Source, assembled: Assembled, edits: list[Edit], options: ReadOptions) -> Edited:
    placer = _Placer(source, assembled)
    made_as = placer.place(edits)
    rewriter = Rewriter(source)
    for edit in filter(None, made_as.values()):
        rewriter.at(edit.site.line).apply(
            edit.action, edit.site.instruction, edit.instructions, assembled.target
        )

    def lay_out(content: bytes) -> list[PlacedInstruction]:
        edited = Source(content, source.name)
        return _AssembledCode(edited, Assembled(edited, options, assembled.context)).placed

    result = relocate(rewriter, placer.code.placed, lay_out, assembled.target)
    result.made_as = made_as
    return result
