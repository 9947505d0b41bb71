"""Which lane masks EXEC is known to lie within.

Compilers end a divergent region with `s_or exec, exec, saved`. If EXEC lies within the saved mask, that is a
plain move, and nothing that happened to EXEC in the region matters after it. And if EXEC lies within the
lanes to which a VGPR was last written, what its other lanes hold does not matter.
"""

import re
from bisect import bisect_left
from typing import Final

from wavefence.checkers.lds.parking import Parking
from wavefence.graph.dataflow import Problem, solve
from wavefence.graph.summaries import BlockSummary, summaries_of
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, EXEC_LO, SCALAR_UNITS, SCC, VECTOR_UNITS, Register, without
from wavefence.isa.target import Target
from wavefence.values.formulas import written_by

# The sources within which a result lies. `_FIRST` and `_SECOND` are bits, and `_EACH` has both.
_FIRST: Final = 1
_SECOND: Final = 2
_EACH: Final = 3
_UNION: Final = 4  # within the two together, and so within whatever holds both
_ACTIVE: Final = 5  # a comparison's, within EXEC
_BOUNDS: Final = {
    "MOV": _FIRST, "ANDN2": _FIRST, "ANDN1": _SECOND, "AND": _EACH, "OR": _UNION, "XOR": _UNION,
    "CSELECT": _UNION, "CMP": _ACTIVE,
}  # fmt: skip
_EVERY: Final = -1  # an empty mask lies within all registers

# For each register that holds a lane mask, the units of the registers that have all its lanes: saved copies
# of EXEC, and VGPRs that were last written in at least those. A saved copy lists itself, so that the masks
# that are made from it inherit it.
Within = dict[Register, int]


def _writes_one_lane(instruction: Instruction) -> bool:
    return instruction.kind & kinds.VALU != 0 and instruction.opcode.name.startswith("V_WRITELANE")


def _has_unusual_writes(block: Block) -> bool:
    for site in block.sites:
        instruction = site.instruction
        if _writes_one_lane(instruction) or written_by(instruction) != instruction.writes:
            return True
    return False


class _MaskOperations:
    def __init__(self, target: Target) -> None:
        self._pattern = rf"S_([A-Z0-9]+)(?:_SAVEEXEC)?_B{32 if target.wave32 else 64}"
        self._known: dict[Opcode, str] = {}

    def name(self, opcode: Opcode) -> str:
        """A key of `_BOUNDS`, or nothing."""
        if opcode not in self._known:
            found = re.fullmatch(self._pattern, opcode.name)
            name = found[1] if found and found[1] in _BOUNDS else ""
            self._known[opcode] = "CMP" if opcode.name.startswith("V_CMP") else name
        return self._known[opcode]


class _Masks:
    def __init__(self, within: Within, parking: Parking) -> None:
        self.within = within
        self.parking = parking


class Reconvergence(Problem[_Masks]):
    def __init__(self, function: Function) -> None:
        self._exec = EXEC_LO if function.target.wave32 else EXEC
        self._operations = function.context.get_for(_MaskOperations, function.target)
        self._scalars = without(SCALAR_UNITS, SCC.units)
        self._masks = self._find_masks(function)
        summaries = summaries_of(function)
        self._changes = [self._changes_in(block, summaries[block.index]) for block in function.blocks]
        # For each block, by the position of an instruction that sets EXEC: the key of the mask that it
        # restores, and the VGPRs that were last written in all the lanes that are then on.
        self.restores: list[dict[int, int]] = [{} for _ in function.blocks]
        self.covered: list[dict[int, int]] = [{} for _ in function.blocks]
        # Likewise, the keys of a shadow register that is set before an instruction, and of its source.
        self.shadows: list[dict[int, tuple[int, int]]] = [{} for _ in function.blocks]
        # For each block, the positions after which all lanes are on, and then no longer, in turn.
        self._full: list[list[int]] = [[] for _ in function.blocks]
        solve(function, self)

    def has_all_lanes(self, block: Block, position: int) -> bool:
        """Whether every lane of the launch is on at an instruction."""
        return bisect_left(self._full[block.index], position) % 2 == 1

    def initial(self, block: Block) -> _Masks:
        return _Masks({}, Parking(self._exec))

    def copy(self, state: _Masks) -> _Masks:
        return _Masks(state.within.copy(), state.parking.copy())

    def join(self, state: _Masks, other: _Masks) -> bool:
        shrank = state.parking.join(other.parking)
        for register, copies in list(state.within.items()):
            common = copies & other.within.get(register, 0)
            shrank |= common != copies
            state.within[register] = common
        return shrank

    def transfer(self, block: Block, state: _Masks) -> _Masks:
        within, parking = state.within, state.parking
        restores = self.restores[block.index] = {}
        covered = self.covered[block.index] = {}
        shadows = self.shadows[block.index] = {}
        full = self._full[block.index] = [-1] if parking.has_all_lanes else []
        for position, written in self._changes[block.index].items():
            self._note_vectors(written, within)
            if position == len(block.sites):
                break
            instruction = block.sites[position].instruction
            operation = self._operations.name(instruction.opcode)
            parking.restored = parking.shadow = -1
            if operation == "CMP":
                self._compare(instruction, state)
            elif operation:
                self._combine(instruction, operation, state)
            else:
                self._forget(written_by(instruction), within)
                parking.forget(written_by(instruction))
            if parking.restored >= 0:
                restores[position] = parking.restored
            if parking.shadow >= 0:
                shadows[position] = parking.shadow, parking.shadow_source
            if instruction.writes & self._exec.units:
                covered[position] = within.get(self._exec, 0)
            if parking.has_all_lanes != (len(full) % 2 == 1):
                full.append(position)
        return state

    def _find_masks(self, function: Function) -> int:
        """The registers that may hold lane masks which lead to EXEC."""
        moves = {
            site.instruction
            for block in function.blocks
            for site in block.sites
            if site.instruction.kind & (kinds.SOP1 | kinds.SOP2)
            and self._operations.name(site.instruction.opcode)
        }
        masks, before = self._exec.units, 0
        while masks != before:
            before = masks
            for each in moves:
                if each.writes & masks:
                    masks |= each.reads & self._scalars
        return masks

    def _changes_in(self, block: Block, whole: BlockSummary) -> dict[int, int]:
        """Where masks change, and the block's end, each with what was written since the last such place."""
        if not whole.writes & self._masks and not _has_unusual_writes(block):
            return {len(block.sites): whole.writes}
        changes: dict[int, int] = {}
        written = 0
        for position, site in enumerate(block.sites):
            instruction = site.instruction
            is_one_lane = _writes_one_lane(instruction)
            if is_one_lane or written_by(instruction) & self._masks:
                changes[position], written = written, 0
            if not is_one_lane and not instruction.kind & (kinds.SALU | kinds.SMEM):
                written |= instruction.writes
        changes[len(block.sites)] = written
        return changes

    def _note_vectors(self, written: int, state: Within) -> None:
        written &= VECTOR_UNITS
        if written:
            active = state.get(self._exec, 0) | written
            self._forget(written, state)
            state[self._exec] = active

    def _compare(self, instruction: Instruction, state: _Masks) -> None:
        active = state.within.get(self._exec, 0)
        for each in instruction.operands:
            if each.is_def and each.units & self._scalars:
                result = self._exec if each.units & self._exec.units else each.register
                self._write(result, active, state.within)
                state.parking.compare(result, self._is_mask(result))

    def _is_mask(self, register: Register) -> bool:
        return register.count == self._exec.count and register.units & self._masks == register.units

    def _forget(self, units: int, state: Within) -> None:
        for register, copies in list(state.items()):
            if register.units & units or not copies:
                del state[register]
            elif copies & units:
                state[register] = without(copies, units)

    def _write(self, register: Register, copies: int, state: Within) -> None:
        self._forget(register.units, state)
        if copies and self._is_mask(register):
            state[register] = without(copies, register.units)

    def _within(self, source: Operand, state: Within) -> int:
        if source.kind == IMMEDIATE:
            return 0 if source.value else _EVERY
        return state.get(source.register, 0)

    def _combine(self, instruction: Instruction, operation: str, masks: _Masks) -> None:
        state, parking, bounds = masks.within, masks.parking, _BOUNDS[operation]
        result, first = instruction.operands[0].register, instruction.operand("src0")
        second = instruction.operand("src1")
        active = state.get(self._exec, 0)
        saves = "SAVEEXEC" in instruction.opcode.name
        left, right = self._within(first, state), active if saves else self._within(second, state)
        if bounds == _UNION:
            copies = left & right
        else:
            copies = (left if bounds & _FIRST else 0) | (right if bounds & _SECOND else 0)
        saved = (second if first.register is self._exec else first).register
        is_restore = (
            operation == "OR"
            and self._exec in (first.register, second.register)
            and saved.count == result.count
            and active & saved.units == saved.units
        )
        if result.units & self._exec.units and (saves or result is not self._exec):
            parking.forget(self._exec.units)
        elif result is self._exec:
            parking.write_exec(operation, first, second, is_restore)
        elif saves:
            parking.save_exec(operation, result, first.register)
        else:
            parking.write_mask(operation, result, first, second, active)
        if result is not self._exec and not self._is_mask(result):  # its other writes are not looked at
            parking.forget(result.units)
        if not saves and (operation != "MOV" or first.register is not self._exec):
            self._write(result, copies, state)
            return
        self._write(result, active, state)
        if result is not self._exec and self._is_mask(result):
            state[result] = active | result.units
            is_narrower = not saves or bounds & _SECOND
            copies = copies | result.units if is_narrower else copies & ~result.units
        self._write(self._exec, copies, state)
