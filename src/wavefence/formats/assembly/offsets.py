"""Keeps branch offsets and PC-relative literals true under edits, and confirms that nothing else changed.

The edited text is read again and its instructions are paired with the old ones. Each reference must
then lead to the partner of what it led to; one that does not is moved, or the fix is refused.
"""

from collections.abc import Callable
from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.code.operand import IMMEDIATE, REGISTER, Operand
from wavefence.errors import FixError, InputError
from wavefence.formats.assembly.rewriting import ADDED_AFTER, ADDED_BEFORE, Rewriter, shifted
from wavefence.formats.listing import roles
from wavefence.isa import kinds
from wavefence.isa.constants import signed

_MOST_ROUNDS: Final = 5  # a moved literal may grow, and so move others
_WINDOW: Final = 64  # how far after s_getpc its offset is looked for
_ADDITIONS: Final = ("S_ADD_U32", "S_ADD_I32", "S_ADD_U64")
_SUBTRACTIONS: Final = ("S_SUB_U32", "S_SUB_I32", "S_SUB_U64")
_CONSTANT_MAKERS: Final = ("S_MOV_B32", "S_MOV_B64", "S_ADD_U32", "S_ADD_I32")
_BRANCHES: Final = (roles.BRANCH, roles.CONDITIONAL, roles.CALL)


class Laid:
    """An instruction at its address."""

    def __init__(self, instruction: Instruction, address: int, lines: list[int]) -> None:
        self.instruction = instruction
        self.address = address
        self.lines = lines  # its own, then those of the calls that led to it; 0 for one in another file
        self.values: dict[int, int] = {}  # by position: what its symbolic operands come to, where known

    def value(self, position: int) -> int | None:
        operand = self.instruction.operands[position]
        return operand.value if operand.kind == IMMEDIATE else self.values.get(position)


class _Reference:
    """An operand that says how far something is from the instruction after `base`."""

    def __init__(self, holder: int, position: int, base: int, scale: int) -> None:
        self.holder = holder
        self.position = position
        self.base = base
        self.scale = scale  # bytes for each unit of the operand; 0 if the linker fills it in
        self.other_position = -1  # of a second constant that is added to it

    def destination(self, code: list[Laid], base: int, holder: int) -> int | None:
        value = code[holder].value(self.position)
        more = 0 if self.other_position < 0 else code[holder].value(self.other_position)
        if value is None or more is None:
            return None
        is_jump = code[base].instruction.opcode.name == "S_ADD_PC_I64"
        after = code[base + 1].address if is_jump and base + 1 < len(code) else code[base].address + 4
        return after + self.scale * signed(value + more, 16 if self.scale == 4 else 32)


def has_references(instruction: Instruction) -> bool:
    """Whether it may need moving. A branch to a plain label needs none, but says so only by its text."""
    name = instruction.opcode.name
    if name in ("S_GETPC_B64", "S_ADD_PC_I64", "S_CBRANCH_I_FORK"):
        return True
    return roles.role_of(instruction.opcode) in _BRANCHES and "simm16" in instruction.opcode.positions


def _constants(instruction: Instruction) -> list[int]:
    positions = [instruction.opcode.positions.get(name, -1) for name in ("src0", "src1")]
    return [at for at in positions if at >= 0 and instruction.operands[at].kind != REGISTER]


def _is_linked(operand: Operand) -> bool:
    return "rel" in operand.text.partition("@")[2]


class _Refusal(Exception):
    def __init__(self, laid: Laid, reason: str) -> None:
        super().__init__(reason)
        self.line = max(laid.lines[-1], 0)


def _offset_added(code: list[Laid], base: int, at: int, made: dict[int, _Reference]) -> _Reference | None:
    """The constant that the instruction at `at` adds to the address. None if it is computed."""
    instruction = code[at].instruction
    for position in _constants(instruction):
        return _Reference(at, position, base, -1 if instruction.opcode.name in _SUBTRACTIONS else 1)
    for operand in instruction.operands[1:3]:
        if operand.register.first in made:
            reference = made[operand.register.first]
            if instruction.opcode.name in _SUBTRACTIONS:
                reference.scale = -reference.scale
            return reference
    return None


def _pc_references(code: list[Laid], base: int) -> list[_Reference] | None:
    """Those that go with one s_getpc. None if its address is added to something that is not followed."""
    pair = code[base].instruction.writes
    low = pair & -pair
    found: list[_Reference] = []
    made: dict[int, _Reference] = {}  # constants in registers
    for at in range(base + 1, min(base + _WINDOW, len(code))):
        instruction = code[at].instruction
        name, constants = instruction.opcode.name, _constants(instruction)
        linked = [position for position in constants if _is_linked(instruction.operands[position])]
        result = instruction.operand("sdst").register.first
        if linked:
            found.append(_Reference(at, linked[0], base, 0))
            low &= ~instruction.writes
        elif instruction.reads & low and (name in _ADDITIONS or name in _SUBTRACTIONS):
            reference = _offset_added(code, base, at, made)
            return [*found, reference] if reference else found or None
        elif name in _CONSTANT_MAKERS and not instruction.reads:
            made[result] = _Reference(at, constants[0], base, 1)
            made[result].other_position = constants[1] if len(constants) > 1 else -1
        elif name == "S_ABS_I32" and result in made:  # Tensile's long branch backwards, which then subtracts
            made[result].scale = -1
        elif instruction.kind & (kinds.NO_FALLTHROUGH | kinds.CALL) or name == "S_GETPC_B64":
            break
        elif instruction.kind & kinds.SALU and instruction.writes & instruction.operand("sdst").units:
            made.pop(result, None)
    return found


def _references(code: list[Laid], has_moved: bool) -> list[_Reference]:
    found: list[_Reference] = []
    for at, laid in enumerate(code):
        if not has_references(laid.instruction):
            continue
        positions = laid.instruction.opcode.positions
        if "simm16" in positions:
            found.append(_Reference(at, positions["simm16"], at, 4))
        elif "src0" in positions and laid.instruction.operand("src0").kind != REGISTER:
            found.append(_Reference(at, positions["src0"], at, 1))
        else:
            own = None if "src0" in positions else _pc_references(code, at)
            if own is None and has_moved:
                raise _Refusal(laid, "the address taken here gets a computed offset, which cannot be moved")
            found += own or []
    return found


class _Pairing:
    def __init__(self, old: list[Laid], new: list[Laid], rewriter: Rewriter) -> None:
        self.old = old
        self.new = new
        self.partners: dict[int, int] = {}
        # Where a jump to each old address should now land, and the first and last place that will do.
        self.landings: dict[int, list[int]] = {}
        self._rewriter = rewriter
        self._pair()

    def _origin(self, laid: Laid) -> int:
        return min([self._rewriter.old_lines[line] for line in laid.lines])

    def _pair(self) -> None:
        old, new, rewrites = self.old, self.new, self._rewriter.rewrites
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
            self.partners[index] = at
            for address in waiting:
                self.landings[address] = [new[each].address for each in (wanted, first, at)]
            waiting.clear()
            at += 1
        if any(self._origin(laid) >= 0 for laid in new[at:]):
            raise _Refusal(old[-1], "the edited text assembles to more instructions than were added")

    def has_moved(self) -> bool:
        return any(self.old[index].address != self.new[at].address for index, at in self.partners.items())

    def confirm(self, references: list[_Reference]) -> None:
        free = {reference.holder for reference in references}
        for index, at in self.partners.items():
            before, after = self.old[index], self.new[at]
            rewrite = self._rewriter.rewrites.get(before.lines[0])
            is_meant = index in free or (rewrite is not None and rewrite.text != rewrite.statement.text)
            if not is_meant and before.instruction.text != after.instruction.text:
                raise _Refusal(before, f"'{before.instruction.text}' would become '{after.instruction.text}'")

    def error_of(self, reference: _Reference) -> int:
        """What must be added to the operand."""
        old, new = self.old, self.new
        if reference.holder not in self.partners or reference.base not in self.partners:
            return 0
        holder, base = self.partners[reference.holder], self.partners[reference.base]
        if not reference.scale:  # its addend makes up for the distance from s_getpc
            drift = (
                new[holder].address
                - new[base].address
                - old[reference.holder].address
                + old[reference.base].address
            )
            return (
                drift
                - _addend(new[holder], reference.position)
                + _addend(old[reference.holder], reference.position)
            )
        before = reference.destination(old, reference.base, reference.holder)
        after = reference.destination(new, base, holder)
        if before is None or after is None:
            return 0
        if before not in self.landings:
            if self.has_moved() and after != before:
                raise _Refusal(
                    old[reference.holder], "this offset leads to no instruction, so it cannot be moved"
                )
            return 0
        wanted, first, last = self.landings[before]
        follows_label = new[holder].value(reference.position) != old[reference.holder].value(
            reference.position
        )
        return 0 if follows_label and first <= after <= last else (wanted - after) // reference.scale


def _addend(laid: Laid, position: int) -> int:
    from wavefence.formats.assembly.expressions import Scanner, Symbols

    text = laid.instruction.operands[position].text.partition("@")[2]
    return Scanner("0" + text.lstrip("@abcdefghijklmnopqrstuvwxyz2346"), Symbols()).expression()


def _move(pairing: _Pairing, references: list[_Reference], rewriter: Rewriter) -> bool:
    """Returns whether any statement had to change."""
    errors: dict[int, int] = {}
    for reference in references:
        laid = pairing.old[reference.holder]
        error, line = pairing.error_of(reference), laid.lines[0]
        if line in errors or not error:
            if line and errors.setdefault(line, error) != error:
                raise _Refusal(laid, "an offset would have to move by a different amount in each expansion")
            continue
        errors[line] = error
        text = shifted(rewriter.at(line).text, reference.position, error) if line else ""
        if not text:
            where = "is not written as an operand" if line else "is in an included file"
            raise _Refusal(laid, f"an offset would have to move, but it {where}")
        rewriter.at(line).text = text
    return any(errors.values())


def settle(rewriter: Rewriter, old: list[Laid], lay_out: Callable[[bytes], list[Laid]]) -> bytes:
    """The edited file. `lay_out` reads such a file. Raises FixError."""
    name = rewriter.source.name
    try:
        for _ in range(_MOST_ROUNDS):
            content = rewriter.content()
            pairing = _Pairing(old, lay_out(content), rewriter)
            references = _references(old, pairing.has_moved())
            if not _move(pairing, references, rewriter):
                pairing.confirm(references)
                return content
    except _Refusal as refusal:
        raise FixError(f"{name}:{refusal.line}: cannot make the repair: {refusal}") from None
    except InputError as error:
        raise FixError(f"{name}: the repaired text does not assemble ({error})") from None
    raise FixError(f"{name}: cannot make the repair: its offsets do not settle")
