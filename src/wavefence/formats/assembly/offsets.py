"""Keeps branch offsets and PC-relative literals true under edits, and confirms that nothing else changed.

The edited text is read again and its instructions are paired with the old ones. Each reference must
then lead to the partner of what it led to; one that does not is moved, or the fix is refused.
"""

from bisect import bisect_right
from collections.abc import Callable
from typing import Final

from wavefence.errors import FixError, InputError
from wavefence.formats.assembly.references import BRANCH_SCALE, PlacedInstruction, Reference, find_references
from wavefence.formats.assembly.rewriting import ADDED_AFTER, ADDED_BEFORE, Rewriter, shifted
from wavefence.formats.listing.functions import PRELOAD_ENTRY
from wavefence.formats.program import Edited, EditRefused
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import REGISTER
from wavefence.isa.target import Target

_MOST_ROUNDS: Final = 5  # a moved literal may grow, and so move others
_BRANCH_RANGE: Final = range(-0x8000, 0x8000)

_Amounts = dict[tuple[int, int], int]  # by an operand's line and position


class _Refusal(Exception):
    def __init__(self, laid: PlacedInstruction, reason: str) -> None:
        super().__init__(reason)
        self.line = next(filter(None, laid.lines), 0)
        self.fixed_lines: set[int] = set()


class _JumpTarget:
    """Where a jump to an old address should now go. Among the lines added there, any will do."""

    def __init__(self, wanted: int, first: int, last: int) -> None:
        self.wanted = wanted
        self.addresses = range(first, last + 1)


def _without_constants(instruction: Instruction) -> tuple[str, list[int]]:
    """All that must stay of an unchanged statement, whose numbers the assembler may take from labels."""
    return instruction.opcode.name, [each.units for each in instruction.operands if each.kind == REGISTER]


class _Pairing:
    def __init__(
        self, old: list[PlacedInstruction], new: list[PlacedInstruction], rewriter: Rewriter
    ) -> None:
        self.old = old
        self._new = new
        self._partners: dict[int, int] = {}
        self._jump_targets: dict[int, _JumpTarget] = {}
        self._rewriter = rewriter
        self._pair()
        self._paired = list(self._partners)

    def _origin(self, laid: PlacedInstruction) -> int:
        return min([self._rewriter.old_lines[line] for line in laid.lines])

    def _pair(self) -> None:
        old, new, rewrites = self.old, self._new, self._rewriter.rewrites
        at = 0
        waiting: list[int] = []
        for index, laid in enumerate(old):
            waiting.append(laid.address)
            if laid.lines[0] in rewrites and not rewrites[laid.lines[0]].text:
                continue
            first = at
            while at < len(new) and self._origin(new[at]) == ADDED_AFTER:
                at += 1
            wanted = at
            while at < len(new) and self._origin(new[at]) in (ADDED_BEFORE, ADDED_AFTER):
                at += 1
            if at == len(new) or [self._rewriter.old_lines[line] for line in new[at].lines] != laid.lines:
                raise _Refusal(laid, "the edited text assembles to other instructions from here on")
            self._partners[index] = at
            for address in waiting:
                self._jump_targets[address] = _JumpTarget(
                    new[wanted].address, new[first].address, new[at].address
                )
            waiting.clear()
            at += 1
        if any(self._origin(laid) >= 0 for laid in new[at:]):
            raise _Refusal(old[-1], "the edited text assembles to more instructions than were added")

    def _shift(self, index: int) -> int:
        return self._new[self._partners[index]].address - self.old[index].address

    def has_moved(self) -> bool:
        """Whether any two instructions are further apart, or nearer, than they were."""
        return len({self._shift(index) for index in self._paired}) > 1

    def confirm(self) -> None:
        for index, at in self._partners.items():
            before, after = self.old[index], self._new[at]
            rewrite = self._rewriter.rewrites.get(before.lines[0])
            may_differ = before.is_data or (rewrite is not None and rewrite.text != rewrite.statement.text)
            is_same = _without_constants(before.instruction) == _without_constants(after.instruction)
            if not may_differ and not is_same:
                raise _Refusal(before, f"'{before.instruction.text}' would become '{after.instruction.text}'")
            second = (
                self._jump_targets.get(before.address + PRELOAD_ENTRY) if before.has_second_entry else None
            )
            if (
                second
                and self._jump_targets[before.address].addresses[0] + PRELOAD_ENTRY not in second.addresses
            ):
                refusal = _Refusal(
                    before, f"it would move this kernel's second entry, {PRELOAD_ENTRY} bytes in"
                )
                refusal.fixed_lines = self._prologue_lines()
                raise refusal

    def _prologue_lines(self) -> set[int]:
        lines: set[int] = set()
        prologue = range(0)
        for laid in self.old:
            prologue = (
                range(laid.address, laid.address + PRELOAD_ENTRY) if laid.has_second_entry else prologue
            )
            if laid.address in prologue:
                lines.add(laid.lines[-1])
        return lines

    def confirm_accesses(self, reference: Reference) -> None:
        """What is read at a further offset from an address must stay as far from it."""
        start = reference.destination(self.old, reference.base, reference.holder)
        if start is None:
            return
        for user, reach in reference.accesses:
            first, last = [self._paired_at(start + each) for each in (min(reach.start, 0), max(reach[-1], 0))]
            if len({self._shift(index) for index in self._paired[first : last + 1]}) > 1:
                raise _Refusal(self.old[user], "this use of a PC-relative address would land elsewhere")

    def _paired_at(self, address: int) -> int:
        """The position in `_paired` of the last instruction that starts no later, or of the first."""
        return max(bisect_right(self._paired, address, key=lambda index: self.old[index].address) - 1, 0)

    def error_of(self, reference: Reference, added: int) -> int:
        """What must be added to the operand, besides what has been already."""
        if reference.holder not in self._partners or reference.base not in self._partners:
            return 0
        holder, base = self._partners[reference.holder], self._partners[reference.base]
        was, now, position = self.old[reference.holder], self._new[holder], reference.position
        if not reference.scale:  # its addend makes up for the distance from s_getpc
            return self._shift(reference.holder) - self._shift(reference.base) - added
        before = reference.destination(self.old, reference.base, reference.holder)
        after = reference.destination(self._new, base, holder)
        if before is None or after is None:
            return 0
        follows_label = now.value(position) != was.value(position)
        jump_target = self._jump_targets.get(before)
        if jump_target is None:  # it leads to padding, to data or past the end
            if follows_label or after - before == self._shift(self._paired[self._paired_at(before)]):
                return 0
            raise _Refusal(was, "this offset leads to no instruction, so it cannot be moved")
        error = (
            0
            if follows_label and after in jump_target.addresses
            else (jump_target.wanted - after) // reference.scale
        )
        if reference.scale == BRANCH_SCALE and (now.value(position) or 0) + error not in _BRANCH_RANGE:
            raise _Refusal(was, "this branch would no longer reach its target")
        return error


def _move(pairing: _Pairing, references: list[Reference], rewriter: Rewriter, added: _Amounts) -> _Amounts:
    """Returns what had to be added this time."""
    errors: _Amounts = {}
    for reference in references:
        laid = pairing.old[reference.holder]
        line = laid.lines[0]
        operand = (line, reference.position)
        error = pairing.error_of(reference, added.get(operand, 0))
        is_first = operand not in errors
        if errors.setdefault(operand, error) != error and line:
            raise _Refusal(laid, "an offset would have to move by a different amount in each expansion")
        if error and not line:
            raise _Refusal(laid, "an offset would have to move, but it is in an included file")
        if error and is_first:
            rewrite = rewriter.at(line)
            rewrite.text = shifted(rewrite.text, laid.instruction, reference.position, error)
            if not rewrite.text:
                raise _Refusal(laid, "an offset would have to move, but it is not written as an operand")
    return {operand: error for operand, error in errors.items() if error}


def relocate(
    rewriter: Rewriter,
    old: list[PlacedInstruction],
    lay_out: Callable[[bytes], list[PlacedInstruction]],
    target: Target,
) -> Edited:
    """`lay_out` reads an edited file. Raises FixError."""
    name = rewriter.source.name
    references, computed = find_references(old, target)
    added: _Amounts = {}
    try:
        for _ in range(_MOST_ROUNDS):
            content = rewriter.content()
            pairing = _Pairing(old, lay_out(content), rewriter)
            if computed and pairing.has_moved():
                reason = "the address taken here gets a computed offset, which cannot be moved"
                raise _Refusal(old[computed[0]], reason)
            errors = _move(pairing, references, rewriter, added)
            added.update({operand: added.get(operand, 0) + error for operand, error in errors.items()})
            if not errors:
                pairing.confirm()
                for reference in references:
                    pairing.confirm_accesses(reference)
                edited = Edited(content, rewriter.old_lines)
                edited.moved_offsets = {line: rewriter.at(line).text for line, _ in added}
                return edited
    except _Refusal as refusal:
        refused = EditRefused(name, refusal.line, str(refusal))
        refused.fixed_lines = refusal.fixed_lines
        raise refused from None
    except InputError as error:
        raise FixError(f"{name}: the repaired text does not assemble ({error})") from None
    raise FixError(f"{name}: cannot make the repair: its offsets do not settle")
