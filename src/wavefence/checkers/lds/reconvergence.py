"""Where EXEC is put back as it was saved.

Compilers end a divergent region with `s_or exec, exec, saved`. If EXEC is known to lie within the saved mask,
that is a plain move, and nothing that happened to EXEC in the region matters after it.
"""

import re
from typing import Final

from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, EXEC_LO, SCC, VECTOR_UNITS, Register
from wavefence.isa.target import Target
from wavefence.values.formulas import written_by

# The sources within which a result lies.
_NEITHER: Final = 0
_FIRST: Final = 1
_SECOND: Final = 2
_EACH: Final = 3
_UNION: Final = 4
_BOUNDS: Final = {
    "MOV": _FIRST, "ANDN2": _FIRST, "ANDN1": _SECOND, "AND": _EACH, "OR": _UNION, "XOR": _UNION,
    "CSELECT": _UNION,
}  # fmt: skip
_EVERY: Final = -1

# For each register that holds a lane mask: the copies of EXEC that have all its lanes, as register units.
Within = dict[Register, int]


class _MaskOperations:
    def __init__(self, target: Target) -> None:
        self._pattern = rf"S_([A-Z0-9]+)(?:_SAVEEXEC)?_B{32 if target.wave32 else 64}"
        self._known: dict[Opcode, int] = {}

    def bounds(self, opcode: Opcode) -> int:
        if opcode not in self._known:
            found = re.fullmatch(self._pattern, opcode.name)
            self._known[opcode] = _BOUNDS.get(found[1], _NEITHER) if found else _NEITHER
        return self._known[opcode]


class _Containment(Problem[Within]):
    def __init__(self, function: Function) -> None:
        self._exec = EXEC_LO if function.target.wave32 else EXEC
        self._operations = function.context.get_for(_MaskOperations, function.target)
        self._scalars = ~(VECTOR_UNITS | SCC.units)
        self._masks = self._exec.units  # the units of all registers that have been in a state
        self.restores: dict[Block, dict[int, Operand]] = {}

    def initial(self, block: Block) -> Within:
        return {}

    def copy(self, state: Within) -> Within:
        return state.copy()

    def join(self, state: Within, other: Within) -> bool:
        shrank = False
        for register, copies in list(state.items()):
            common = copies & other.get(register, 0)
            shrank |= common != copies
            state[register] = common
        return shrank

    def transfer(self, block: Block, state: Within) -> Within:
        restores = self.restores[block] = {}
        for position, site in enumerate(block.sites):
            instruction = site.instruction
            bounds = (
                self._operations.bounds(instruction.opcode) if instruction.kind & kinds.SALU else _NEITHER
            )
            if bounds:
                saved = self._combine(instruction, bounds, state)
                if saved is not None:
                    restores[position] = saved
            elif instruction.kind & kinds.VALU and instruction.opcode.name.startswith("V_CMP"):
                active = state.get(self._exec, 0)
                for each in instruction.operands:
                    if each.is_def and each.units & self._scalars:
                        register = self._exec if each.units & self._exec.units else each.register
                        self._write(register, active, state)
            elif written_by(instruction) & self._masks:
                self._forget(written_by(instruction), state)
        return state

    def _forget(self, units: int, state: Within) -> None:
        for register, copies in list(state.items()):
            if register.units & units or not copies:
                del state[register]
            elif copies & units:
                state[register] = copies & ~units

    def _write(self, register: Register, copies: int, state: Within) -> None:
        if register.units & self._masks:
            self._forget(register.units, state)
        if copies and register.count == self._exec.count:
            self._masks |= register.units
            state[register] = copies & ~register.units

    def _within(self, source: Operand, state: Within) -> int:
        if source.kind == IMMEDIATE:
            return 0 if source.value else _EVERY
        return state.get(source.register, 0)

    def _combine(self, instruction: Instruction, bounds: int, state: Within) -> Operand | None:
        """Returns the saved mask, if this restores EXEC from it."""
        result, first = instruction.operands[0].register, instruction.operand("src0")
        second = instruction.operand("src1")
        active = state.get(self._exec, 0)
        saves = "SAVEEXEC" in instruction.opcode.name
        left, right = self._within(first, state), active if saves else self._within(second, state)
        copies = left & right if bounds == _UNION else left * (bounds & _FIRST) | right * (bounds >> 1)
        if saves or (instruction.opcode.name.startswith("S_MOV") and first.register is self._exec):
            self._write(result, active, state)
            if result is not self._exec and result.count == self._exec.count:
                self._masks |= result.units
                state[result] = active | result.units
                is_narrower = not saves or bounds & _SECOND
                copies = copies | result.units if is_narrower else copies & ~result.units
            self._write(self._exec, copies, state)
            return None
        saved = second if first.register is self._exec else first
        is_restore = (
            result is self._exec
            and instruction.opcode.name.startswith("S_OR_")
            and self._exec in (first.register, second.register)
            and saved.register.count == result.count
            and active & saved.units == saved.units
        )
        self._write(result, copies, state)
        return saved if is_restore else None


def restores_of(function: Function) -> dict[Block, dict[int, Operand]]:
    """By its position, the saved mask of each instruction that restores EXEC."""
    containment = _Containment(function)
    solve(function, containment)
    return containment.restores
