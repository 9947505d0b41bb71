"""Finds the accesses that go through a user SGPR's pointer, at a constant offset from it.

A state maps each SGPR that certainly holds one word of such a pointer to the constant that was added. The
join keeps what all paths agree on. Only copies and sums with a constant are followed, so an access through
any other address is not found. The walk stops where no register holds the word any more.
"""

from typing import Final

from wavefence.graph.dataflow import GraphProblem, solve_graph
from wavefence.graph.summaries import summaries_of
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import units_of
from wavefence.isa.constants import signed

_COPIES: Final = ("S_MOV_B32", "S_MOV_B64")
_SIGNS: Final = {
    "S_ADD_U32": 1,
    "S_ADD_I32": 1,
    "S_ADD_U64": 1,
    "S_SUB_U32": -1,
    "S_SUB_I32": -1,
    "S_SUB_U64": -1,
}
_MOVES: Final = ("S_MOV_B32", "S_MOVK_I32", "V_MOV_B32_e32", "V_MOV_B32_e64")
_LONGEST_LOOK_BACK: Final = 64


def key_of(operand: Operand, word: int = 0) -> int:
    """-1 if it has no such word."""
    return operand.register.key + word if operand.register.count > 2 * word else -1


def constant_before(block: Block, position: int, operand: Operand) -> int | None:
    """Its value, if it is a number or was set to one shortly before in the same block."""
    if not operand.units or operand.units & registers.NULL.units:
        return operand.value if operand.kind == IMMEDIATE or not operand.text else None
    for site in reversed(block.sites[max(position - _LONGEST_LOOK_BACK, 0) : position]):
        instruction = site.instruction
        if instruction.writes & operand.units:
            if instruction.opcode.name not in _MOVES or instruction.writes != operand.units:
                return None
            source = instruction.operands[1] if instruction.kind & kinds.SALU else instruction.operand("src0")
            bits = 16 if instruction.kind & kinds.SOPK else 32
            return signed(source.value, bits) if source.kind == IMMEDIATE else None
    return None


class Access:
    def __init__(self, block: Block, position: int, offset: int) -> None:
        self.block = block
        self.position = position
        self.site = block.sites[position]
        self.offset = offset  # that was added to the pointer


def _held(offsets: dict[int, int]) -> int:
    units = 0
    for key in offsets:
        units |= units_of(key)
    return units


def _results(block: Block, position: int, offsets: dict[int, int]) -> dict[int, int]:
    instruction: Instruction = block.sites[position].instruction
    name, result = instruction.opcode.name, instruction.operand("sdst")
    first, second = instruction.operand("src0"), instruction.operand("src1")
    if name in _COPIES:
        words = [word for word in range(2) if key_of(first, word) in offsets]
        return {key_of(result, word): offsets[key_of(first, word)] for word in words}
    if name == "S_ADDK_I32" and instruction.operand("simm16").kind == IMMEDIATE:
        return {key_of(result): offsets[key_of(result)] + signed(instruction.operand("simm16").value, 16)}
    sign = _SIGNS.get(name, 0)
    if sign > 0 and key_of(second) in offsets:
        first, second = second, first
    added = constant_before(block, position, second) if sign and key_of(first) in offsets else None
    return {} if added is None else {key_of(result): offsets[key_of(first)] + sign * signed(added, 32)}


class _Offsets(GraphProblem[dict[int, int]]):
    def __init__(self, function: Function, sgpr: int, word: int) -> None:
        self._blocks = function.blocks
        self._key = registers.numbered(registers.SGPR, sgpr + word).key
        self._word = word
        self._summaries = summaries_of(function)
        self.accesses: dict[int, list[Access]] = {}  # by block, as of its latest visit

    def initial(self, node: int) -> dict[int, int]:
        return {self._key: 0} if node == 0 else {}

    def copy(self, state: dict[int, int]) -> dict[int, int]:
        return state.copy()

    def join(self, state: dict[int, int], other: dict[int, int]) -> bool:
        lost = [key for key, offset in state.items() if other.get(key) != offset]
        for key in lost:
            del state[key]
        return len(lost) > 0

    def transfer(self, node: int, state: dict[int, int]) -> dict[int, int] | None:
        block = self._blocks[node]
        self.accesses.pop(node, None)
        held, whole = _held(state), self._summaries[node]
        if not (whole.reads & held or whole.writes & held or whole.kind & kinds.CALL):
            return state
        for position, site in enumerate(block.sites):
            if not held:
                break
            instruction = site.instruction
            results: dict[int, int] | None = None
            if instruction.kind & kinds.CALL:
                return {}
            if instruction.kind & (kinds.SOP1 | kinds.SOP2 | kinds.SOPK) and instruction.reads & held:
                results = _results(block, position, state)
            elif instruction.kind & (kinds.SMEM | kinds.VMEM) and instruction.reads & held:
                for slot in ("sbase", "saddr", "srsrc"):
                    offset = state.get(key_of(instruction.operand(slot), self._word))
                    if offset is not None:
                        self.accesses.setdefault(node, []).append(Access(block, position, offset))
            if results or instruction.writes & held:
                state = {
                    key: offset for key, offset in state.items() if not units_of(key) & instruction.writes
                }
                state.update(results or {})
                held = _held(state)
        return state


def accesses_through(
    function: Function, edges: list[list[int]], order: list[int], sgpr: int, word: int = 0
) -> list[Access]:
    """Those whose base has the same `word` as the pointer or resource that starts in `sgpr` at launch."""
    problem = _Offsets(function, sgpr, word)
    solve_graph(edges, order, [0], problem)
    return [access for index in sorted(problem.accesses) for access in problem.accesses[index]]
