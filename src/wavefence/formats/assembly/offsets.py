"""Adjusts branch offsets and PC-relative literals after edits, and verifies that nothing else changed.

The edited text is read again, and each old instruction is matched with its new one. An offset must then lead
to the match of its old target. One that does not is rewritten, or else the fix is refused.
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

_MAX_ROUNDS: Final = 5  # a moved literal may grow, and so move others
_BRANCH_RANGE: Final = range(-0x8000, 0x8000)

_Amounts = dict[tuple[int, int], int]  # by an operand's line and position


class _JumpTarget:
    """The new address for a jump to an old one. `addresses` also has those of the lines added there."""

    def __init__(self, wanted: int, first: int, last: int) -> None:
        self.wanted = wanted
        self.addresses = range(first, last + 1)


def _without_constants(instruction: Instruction) -> tuple[str, list[int]]:
    """The opcode and registers. Constants may change in an unedited statement that uses labels."""
    return instruction.opcode.name, [each.units for each in instruction.operands if each.kind == REGISTER]


class _Correspondence:
    """Matches the instructions before and after the edits. Raises EditRefused if they do not match."""

    def __init__(
        self, old: list[PlacedInstruction], new: list[PlacedInstruction], rewriter: Rewriter
    ) -> None:
        self.old = old
        self._new = new
        self._new_index: dict[int, int] = {}
        self._jump_targets: dict[int, _JumpTarget] = {}
        self._rewriter = rewriter
        self._pair()
        self._paired = list(self._new_index)

    def refusal(self, placed: PlacedInstruction, reason: str) -> EditRefused:
        return EditRefused(self._rewriter.source.name, next(filter(None, placed.lines), 0), reason)

    def _old_line(self, placed: PlacedInstruction) -> int:
        return min([self._rewriter.old_lines[line] for line in placed.lines])

    def _pair(self) -> None:
        old, new, rewrites = self.old, self._new, self._rewriter.rewrites
        at = 0
        old_addresses: list[int] = []
        for index, placed in enumerate(old):
            old_addresses.append(placed.address)
            if placed.lines[0] in rewrites and not rewrites[placed.lines[0]].text:
                continue
            first = at
            while at < len(new) and self._old_line(new[at]) == ADDED_AFTER:
                at += 1
            wanted = at
            while at < len(new) and self._old_line(new[at]) in (ADDED_BEFORE, ADDED_AFTER):
                at += 1
            if at == len(new) or [self._rewriter.old_lines[line] for line in new[at].lines] != placed.lines:
                raise self.refusal(placed, "the edited text assembles to other instructions from here on")
            self._new_index[index] = at
            for address in old_addresses:
                self._jump_targets[address] = _JumpTarget(
                    new[wanted].address, new[first].address, new[at].address
                )
            old_addresses.clear()
            at += 1
        if any(self._old_line(placed) >= 0 for placed in new[at:]):
            raise self.refusal(old[-1], "the edited text assembles to more instructions than were added")

    def _shift(self, index: int) -> int:
        return self._new[self._new_index[index]].address - self.old[index].address

    def has_moved(self) -> bool:
        """Whether any two instructions are further apart, or nearer, than they were."""
        return len({self._shift(index) for index in self._paired}) > 1

    def confirm(self) -> None:
        """Verifies that unedited instructions are unchanged, and that no second entry has moved."""
        for index, at in self._new_index.items():
            before, after = self.old[index], self._new[at]
            rewrite = self._rewriter.rewrites.get(before.lines[0])
            may_differ = before.is_data or (rewrite is not None and rewrite.text != rewrite.statement.text)
            is_same = _without_constants(before.instruction) == _without_constants(after.instruction)
            if not may_differ and not is_same:
                raise self.refusal(
                    before, f"'{before.instruction.text}' would become '{after.instruction.text}'"
                )
            second = self._jump_targets.get(before.address + PRELOAD_ENTRY)
            if not before.has_second_entry or second is None:
                continue
            if self._jump_targets[before.address].addresses[0] + PRELOAD_ENTRY not in second.addresses:
                reason = f"it would move this kernel's second entry, {PRELOAD_ENTRY} bytes in"
                refusal = self.refusal(before, reason)
                refusal.fixed_lines = self._prologue_lines()
                raise refusal

    def _prologue_lines(self) -> set[int]:
        lines: set[int] = set()
        prologue = range(0)
        for placed in self.old:
            if placed.has_second_entry:
                prologue = range(placed.address, placed.address + PRELOAD_ENTRY)
            if placed.address in prologue:
                lines.add(placed.lines[-1])
        return lines

    def confirm_accesses(self, reference: Reference) -> None:
        """Verifies that no edit falls between a PC-relative address and the bytes that are read from it."""
        start = reference.destination(self.old, reference.base, reference.holder)
        if start is None:
            return
        for user, reach in reference.accesses:
            first, last = [self._paired_at(start + each) for each in (min(reach.start, 0), max(reach[-1], 0))]
            if len({self._shift(index) for index in self._paired[first : last + 1]}) > 1:
                raise self.refusal(self.old[user], "this use of a PC-relative address would land elsewhere")

    def _paired_at(self, address: int) -> int:
        """The index in `_paired` of the last instruction at or before this address, or 0."""
        return max(bisect_right(self._paired, address, key=lambda index: self.old[index].address) - 1, 0)

    def correction(self, reference: Reference, added: int) -> int:
        """What to add to the operand so that it reaches its old target. Earlier rounds added `added`."""
        if reference.holder not in self._new_index or reference.base not in self._new_index:
            return 0
        holder, base = self._new_index[reference.holder], self._new_index[reference.base]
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
            raise self.refusal(was, "this offset leads to no instruction, so it cannot be moved")
        is_right = follows_label and after in jump_target.addresses
        amount = 0 if is_right else (jump_target.wanted - after) // reference.scale
        if reference.scale == BRANCH_SCALE and (now.value(position) or 0) + amount not in _BRANCH_RANGE:
            raise self.refusal(was, "this branch would no longer reach its target")
        return amount


def _move(
    pairs: _Correspondence, references: list[Reference], rewriter: Rewriter, added: _Amounts
) -> _Amounts:
    """Rewrites the offsets that are wrong, and returns what was added to each."""
    corrections: _Amounts = {}
    for reference in references:
        placed = pairs.old[reference.holder]
        line = placed.lines[0]
        operand = (line, reference.position)
        amount = pairs.correction(reference, added.get(operand, 0))
        is_first = operand not in corrections
        if corrections.setdefault(operand, amount) != amount and line:
            reason = "an offset would have to move by a different amount in each expansion"
            raise pairs.refusal(placed, reason)
        if amount and not line:
            raise pairs.refusal(placed, "an offset would have to move, but it is in an included file")
        if amount and is_first:
            rewrite = rewriter.at(line)
            rewrite.text = shifted(rewrite.text, placed.instruction, reference.position, amount)
            if not rewrite.text:
                reason = "an offset would have to move, but it is not written as an operand"
                raise pairs.refusal(placed, reason)
    return {operand: amount for operand, amount in corrections.items() if amount}


def relocate(
    rewriter: Rewriter,
    old: list[PlacedInstruction],
    lay_out: Callable[[bytes], list[PlacedInstruction]],
    target: Target,
) -> Edited:
    """The edited file with its offsets adjusted. `lay_out` reads such a file. Raises FixError."""
    name = rewriter.source.name
    references, computed = find_references(old, target)
    added: _Amounts = {}
    try:
        for _ in range(_MAX_ROUNDS):
            content = rewriter.content()
            pairs = _Correspondence(old, lay_out(content), rewriter)
            if computed and pairs.has_moved():
                reason = "the address taken here gets a computed offset, which cannot be moved"
                raise pairs.refusal(old[computed[0]], reason)
            corrections = _move(pairs, references, rewriter, added)
            added.update({operand: added.get(operand, 0) + amount for operand, amount in corrections.items()})
            if not corrections:
                pairs.confirm()
                for reference in references:
                    pairs.confirm_accesses(reference)
                edited = Edited(content, rewriter.old_lines)
                edited.moved_offsets = {line: rewriter.at(line).text for line, _ in added}
                return edited
    except InputError as error:
        raise FixError(f"{name}: the repaired text does not assemble ({error})") from None
    raise FixError(f"{name}: cannot make the repair: its offsets do not settle")
