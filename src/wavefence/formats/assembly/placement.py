"""Where a repair goes in a source with macros.

It goes into a macro's body if every expansion needs it, and otherwise at the call. Only the file
that was named is changed.
"""

import re
from typing import Final

from wavefence.errors import FixError
from wavefence.formats.assembly import wait_edits
from wavefence.formats.assembly.assembled import Assembled
from wavefence.formats.assembly.instrumented import SourceStatement
from wavefence.formats.assembly.offsets import relocate
from wavefence.formats.assembly.references import PlacedInstruction
from wavefence.formats.assembly.rewriting import Rewrite, Rewriter
from wavefence.formats.assembly.source import Source
from wavefence.formats.assembly.tracing import Emission, Execution
from wavefence.formats.listing.linear import encoded_size
from wavefence.formats.program import Edited, ReadOptions
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds, registers

_FURTHEST_HOIST: Final = 1000  # instructions
_ONE_WORD: Final = r"(?i)\.(?:long|int|4byte)\s+\d\w*"
_FLOW: Final = kinds.BRANCH | kinds.CALL | kinds.RETURN | kinds.INDIRECT_BRANCH
_COUNTED: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.EXPORT | kinds.LDSDIR | kinds.LGKM_CNT


def has_own_statement(run: Execution) -> bool:
    """Whether a one-word instruction that this makes is all that it makes."""
    return not run.place.is_directive or re.fullmatch(_ONE_WORD, run.place.statement.text) is not None


class _AssembledCode:
    """All that a source assembles to, reached or not, but for alignment padding, which edits may change."""

    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.laid: list[PlacedInstruction] = []
        self.origins: list[Emission] = []
        self._indexes: dict[tuple[str, int], int] = {}
        listing = assembled.listing()
        for symbol in listing.finish():
            entry = listing.enter(symbol)
            for position, site in enumerate(listing.sites):
                origin = site.origin
                if (
                    isinstance(origin, Emission)
                    and not origin.run.place.is_alignment
                    and self.index_of(site) < 0
                ):
                    places = [run.place for run in origin.run.chain()]
                    lines = [place.statement.line if place.source is source else 0 for place in places]
                    laid = PlacedInstruction(site.instruction, listing.address_of(position), lines)
                    laid.has_second_entry = position == entry and symbol.preloads_arguments
                    laid.is_data = origin.run.place.is_directive
                    self._indexes[origin.section, origin.offset] = len(self.laid)
                    self.laid.append(laid)
                    self.origins.append(origin)

    def index_of(self, site: Site) -> int:
        origin = site.origin
        return self._indexes.get((origin.section, origin.offset), -1) if isinstance(origin, Emission) else -1


class _Candidate:
    """One way to make an edit: at one execution of a statement."""

    def __init__(self, run: Execution, action: int, old: Instruction, new: list[Instruction]) -> None:
        self.run = run
        self.action = action
        self.old = old
        self.new = new
        self.outcome = ""  # the lines that the statement would become
        self.loses_parameter = False

    def key(self) -> tuple[SourceStatement, int, str]:
        return self.run.place, self.action, self.outcome


class _Placer:
    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.code = _AssembledCode(source, assembled)
        self._source = source
        self._target = assembled.target
        self._spans: dict[Execution, list[int]] = {}  # the first and last instruction of each run
        self._runs: dict[SourceStatement, set[Execution]] = {}
        self._texts: dict[SourceStatement, set[str]] = {}  # of the instructions that a statement makes itself
        for index, origin in enumerate(self.code.origins):
            self._texts.setdefault(origin.run.place, set()).add(self.code.laid[index].instruction.text)
            for run in origin.run.chain():
                self._spans.setdefault(run, [index, index])[1] = index
                self._runs.setdefault(run.place, set()).add(run)

    def place(self, edits: list[Edit]) -> dict[Edit, Edit | None]:
        """For each edit, the edit to a source line that makes it. None if it is covered or put off."""
        choices = [self._candidates(edit) for edit in edits]
        wanted: dict[tuple[SourceStatement, int, str], set[Execution]] = {}
        for candidate in [candidate for candidates in choices for candidate in candidates]:
            wanted.setdefault(candidate.key(), set()).add(candidate.run)
        made: dict[tuple[SourceStatement, int], Edit] = {}
        placed: dict[Edit, Edit | None] = dict.fromkeys(edits)
        for edit, candidates in zip(edits, choices, strict=True):
            exact = [
                candidate
                for candidate in candidates
                if len(wanted[candidate.key()]) == len(self._runs[candidate.run.place])
            ]
            # Failing that, a wait or a nop may run where it is not needed, in as few places as can be.
            harmless = sorted(
                filter(self._is_harmless, candidates),
                key=lambda candidate: len(self._runs[candidate.run.place]),
            )
            usable = sorted(exact + harmless, key=lambda candidate: candidate.loses_parameter)
            if not usable and not _is_optional(edit):
                raise self._refusal(edit.site)
            for candidate in usable[:1]:
                first = made.get((candidate.run.place, candidate.action))
                if first is None:
                    site = Site(candidate.old, candidate.run.place.statement.line)
                    placed[edit] = made[candidate.run.place, candidate.action] = Edit(
                        candidate.action, site, candidate.new
                    )
                elif wait_edits.are_waits_or_nops(
                    first.instructions + candidate.new
                ):  # any other waits for the next round
                    first.instructions = wait_edits.merged(first.instructions, candidate.new, self._target)
        return placed

    def _is_harmless(self, candidate: _Candidate) -> bool:
        if candidate.action != REPLACE:
            return wait_edits.are_waits_or_nops(candidate.new)
        return self._is_stricter(candidate.old, candidate.new) and len(self._texts[candidate.run.place]) == 1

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
        """At the instruction's own line, then at each call around it."""
        index = self.code.index_of(edit.site)
        if index < 0:
            return []
        if edit.action == REPLACE:
            candidates = self._replacements(edit, index)
        elif edit.action == INSERT_BEFORE:
            candidates = self._before(index, edit.instructions)
        else:
            candidates = self._after(index, edit.instructions)
        candidates = [candidate for candidate in candidates if candidate.run.place.source is self._source]
        for candidate in candidates:
            trial = Rewrite(candidate.run.place.statement)
            trial.apply(candidate.action, candidate.old, candidate.new, self._target)
            candidate.outcome = "\n".join([*trial.before, trial.text, *trial.after])
            candidate.loses_parameter = trial.text.count("\\") < trial.statement.text.count("\\")
        return candidates

    def _replacements(self, edit: Edit, index: int) -> list[_Candidate]:
        """A stricter wait or a longer nop does as well after the old one as in its place."""
        old, run = edit.site.instruction, self.code.origins[index].run
        is_whole = not run.place.is_directive or encoded_size(old, self._target) == 4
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
        """A line after that of a repeat would be inside it."""
        runs = [run for run in self.code.origins[index].run.chain() if not run.place.is_repeat]
        old = self.code.laid[index].instruction
        return [_Candidate(run, INSERT_AFTER, old, new) for run in runs if self._spans[run][1] == index]

    def _before(self, index: int, new: list[Instruction]) -> list[_Candidate]:
        origin = self.code.origins[index]
        candidates: list[_Candidate] = []
        for run in origin.run.chain():
            if run.first_label.get(origin.section, origin.offset + 1) <= origin.offset:
                break  # a jump to that label would miss it
            hoisted = self._hoisted(new, self._spans[run][0], index)
            if hoisted:
                candidates.append(_Candidate(run, INSERT_BEFORE, self.code.laid[index].instruction, hoisted))
        return candidates

    def _hoisted(self, new: list[Instruction], first: int, index: int) -> list[Instruction]:
        """What has the effect of `new` from before `first`. None if the cause may lie between."""
        if first == index:
            return new
        if not wait_edits.are_waits_or_nops(new) or index - first > _FURTHEST_HOIST:
            return []
        on_counters = all(map(wait_edits.is_counter_wait, new))
        user = self.code.laid[index].instruction
        ignored = registers.EXEC.units | registers.MODE.units if on_counters else 0
        used = (user.reads | user.writes) & ~ignored
        has_suspects = False
        for at in range(index - 1, first - 1, -1):
            each = self.code.laid[at].instruction
            is_suspect = each.kind & _COUNTED != 0 or not on_counters
            if each.kind & _FLOW or (
                is_suspect and (not used or each.writes & used or each.reads & user.writes)
            ):
                return []
            has_suspects |= is_suspect
        # The counts of a wait allowed for the operations that it now comes before.
        return (
            [wait_edits.drained(each, self._target) for each in new] if has_suspects and on_counters else new
        )


def _is_optional(edit: Edit) -> bool:
    """Whether the code is still right without this edit: it drops a wait, or changes a hint."""
    old = edit.site.instruction
    is_spare = wait_edits.are_waits_or_nops([old]) and not edit.instructions
    return edit.action == REPLACE and (is_spare or old.opcode.name == "S_DELAY_ALU")


def edit_expanded(source: Source, assembled: Assembled, edits: list[Edit], options: ReadOptions) -> Edited:
    placer = _Placer(source, assembled)
    placed = placer.place(edits)
    rewriter = Rewriter(source)
    for edit in filter(None, placed.values()):
        rewriter.at(edit.site.line).apply(
            edit.action, edit.site.instruction, edit.instructions, assembled.target
        )

    def lay_out(content: bytes) -> list[PlacedInstruction]:
        edited = Source(content, source.name)
        return _AssembledCode(edited, Assembled(edited, options, assembled.context)).laid

    result = relocate(rewriter, placer.code.laid, lay_out, assembled.target)
    result.made_as = placed
    return result
