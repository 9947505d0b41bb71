"""Where a repair goes in a source with macros.

It goes into a macro's body if every expansion needs it, and otherwise at the call. Only the file
that was named is changed.
"""

from typing import Final

from wavefence.code.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.code.instruction import Instruction, Site
from wavefence.errors import FixError
from wavefence.formats.assembly.assembling import Assembled, Emission, Run
from wavefence.formats.assembly.bit_fields import Fields
from wavefence.formats.assembly.flat_editing import apply_edit
from wavefence.formats.assembly.offsets import Laid, settle
from wavefence.formats.assembly.rewriting import Rewrite, Rewriter
from wavefence.formats.assembly.shadow import Place
from wavefence.formats.assembly.source import Source
from wavefence.formats.program import ReadOptions
from wavefence.isa import kinds, registers

_FLOW: Final = kinds.BRANCH | kinds.CALL | kinds.RETURN | kinds.INDIRECT_BRANCH
_COUNTED: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.EXPORT | kinds.LDSDIR | kinds.LGKM_CNT
_ALU_WAITS: Final = ("S_WAITCNT_DEPCTR",)


class _Code:
    """All that a source assembles to, whether or not anything reaches it."""

    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.laid: list[Laid] = []
        self.chains: list[list[Run]] = []
        self.index_of: dict[tuple[str, int], int] = {}
        listing = assembled.listing()
        for symbol in listing.finish():
            listing.enter(symbol)
            for position, site in enumerate(listing.sites):
                origin = site.origin
                if isinstance(origin, Emission) and (origin.section, origin.offset) not in self.index_of:
                    chain = origin.run.chain()
                    if chain[0].place.is_alignment:
                        continue  # padding, which comes and goes
                    lines = [run.place.statement.line if run.place.source is source else 0 for run in chain]
                    self.index_of[origin.section, origin.offset] = len(self.laid)
                    self.laid.append(Laid(site.instruction, listing.address_of(position), lines))
                    self.chains.append(chain)


def _is_wait(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith("S_WAIT")


def _is_filler(instruction: Instruction) -> bool:
    """Running one more of these, anywhere, does no harm."""
    return _is_wait(instruction) or instruction.opcode.name in ("S_NOP", "V_NOP_e32")


class _Spot:
    """One way to make an edit: at one run of a statement."""

    def __init__(self, run: Run, action: int, old: Instruction, new: list[Instruction]) -> None:
        self.run = run
        self.action = action
        self.old = old
        self.new = new
        self.outcome: list[str] = []  # the lines that the statement would become


class _Placer:
    def __init__(self, source: Source, assembled: Assembled) -> None:
        self.code = _Code(source, assembled)
        self.rewriter = Rewriter(source)
        self._source = source
        self._target = assembled.target
        self._spans: dict[Run, list[int]] = {}  # the first and last instruction of each run
        self._runs: dict[Place, set[Run]] = {}
        self._made: dict[tuple[Place, int], list[str]] = {}
        for index, chain in enumerate(self.code.chains):
            for run in chain:
                self._spans.setdefault(run, [index, index])[1] = index
                self._runs.setdefault(run.place, set()).add(run)

    def place(self, edits: list[Edit]) -> None:
        choices = [self._spots(edit) for edit in edits]
        wanted: dict[tuple[Place, int, str], set[Run]] = {}
        for spot in [spot for spots in choices for spot in spots]:
            wanted.setdefault((spot.run.place, spot.action, "\n".join(spot.outcome)), set()).add(spot.run)
        for edit, spots in zip(edits, choices, strict=True):
            exact = [
                spot
                for spot in spots
                if wanted[spot.run.place, spot.action, "\n".join(spot.outcome)] == self._runs[spot.run.place]
            ]
            # Failing that, a wait or a nop may run where it is not needed, in as few places as can be.
            harmless = [spot for spot in spots if spot.action != REPLACE and all(map(_is_filler, spot.new))]
            harmless.sort(key=lambda spot: len(self._runs[spot.run.place]))
            if exact or harmless:
                self._make((exact or harmless)[0])
            elif not _may_stay(edit):
                raise self._refusal(edit.site)

    def _refusal(self, site: Site) -> FixError:
        file = site.origin.file if site.origin else self._source.name
        if file != self._source.name:
            reason = f"it belongs inside this included file, and only {self._source.name} was named"
        else:
            reason = "it belongs inside this statement, or to only some of its expansions"
        return FixError(f"{file}:{site.line}: cannot make the repair: {reason}")

    def _make(self, spot: _Spot) -> None:
        """One change to a statement a round, since another run's may be enough."""
        if self._made.setdefault((spot.run.place, spot.action), spot.outcome) is spot.outcome:
            rewrite = self.rewriter.at(spot.run.place.statement.line)
            apply_edit(rewrite, spot.action, spot.old, spot.new, self._target)

    def _spots(self, edit: Edit) -> list[_Spot]:
        """From the instruction's own line outwards."""
        origin = edit.site.origin
        index = (
            self.code.index_of.get((origin.section, origin.offset), -1)
            if isinstance(origin, Emission)
            else -1
        )
        if index < 0:
            return []
        old, chain = edit.site.instruction, self.code.chains[index]
        spots: list[_Spot] = []
        if edit.action == REPLACE and not chain[0].place.statement.text.startswith("."):
            spots.append(_Spot(chain[0], REPLACE, old, edit.instructions))
        # A stricter wait or a longer nop does as well beside the old one as in its place.
        stands_beside = edit.instructions and _is_filler(old) and all(map(_is_filler, edit.instructions))
        for run in chain if edit.action != REPLACE or stands_beside else []:
            first, last = self._spans[run]
            if edit.action != INSERT_BEFORE and last == index:
                spots.append(_Spot(run, INSERT_AFTER, old, edit.instructions))
            elif edit.action != INSERT_AFTER:
                hoisted = self._hoisted(edit, first, index)
                if hoisted:
                    spots.append(_Spot(run, INSERT_BEFORE, old, hoisted))
        spots = [spot for spot in spots if spot.run.place.source is self._source]
        for spot in spots:
            trial = Rewrite(spot.run.place.statement)
            apply_edit(trial, spot.action, old, spot.new, self._target)
            spot.outcome = [*trial.before, trial.text, *trial.after]
        return spots

    def _hoisted(self, edit: Edit, first: int, index: int) -> list[Instruction]:
        """What does the edit's job from before `first`. Nothing, if its cause may lie in between."""
        if first == index:
            return edit.instructions
        if not all(map(_is_filler, edit.instructions)):
            return []
        skipped = [laid.instruction for laid in self.code.laid[first:index]]
        on_counters = all(_is_wait(each) and each.opcode.name not in _ALU_WAITS for each in edit.instructions)
        suspects = [each for each in skipped if each.kind & _COUNTED or not on_counters]
        user = edit.site.instruction
        ignored = registers.EXEC.units | registers.MODE.units if on_counters else 0
        used = (user.reads | user.writes) & ~ignored
        for each in skipped:
            if each.kind & _FLOW:
                return []
        for each in suspects:
            if not used or each.writes & used or each.reads & user.writes:
                return []
        if not suspects or not on_counters:
            return edit.instructions
        return [self._drained(each) for each in edit.instructions]  # its counts allowed for those skipped

    def _drained(self, wait: Instruction) -> Instruction:
        immediate = 0
        if wait.opcode.name == "S_WAITCNT":
            immediate = wait.operands[0].value
            for field in Fields("S_WAITCNT", self._target).by_name.values():
                if field.get(immediate) != field.limit:
                    immediate = field.put(immediate, 0)
        return wait.with_value("simm16", immediate)


def _may_stay(edit: Edit) -> bool:
    """Whether the code is still right without this edit: it drops a wait, or changes a hint."""
    old = edit.site.instruction
    is_spare = _is_filler(old) and not edit.instructions
    return edit.action == REPLACE and (is_spare or old.opcode.name == "S_DELAY_ALU")


def edit_expanded(source: Source, assembled: Assembled, edits: list[Edit], options: ReadOptions) -> bytes:
    placer = _Placer(source, assembled)
    placer.place(edits)

    def lay_out(content: bytes) -> list[Laid]:
        edited = Source(content, source.name)
        return _Code(edited, Assembled(edited, options)).laid

    return settle(placer.rewriter, placer.code.laid, lay_out)
