"""Registers that are named through an index in m0, and vector code that VSKIP turns off.

With a known index, an instruction gets its true registers. Otherwise it keeps its base register, and
gets an INDEXED operand for all those above it. Sources: the Vega manual, "VGPR Indexing" and the
entries for S_SETVSKIP and the MOVREL instructions; the RDNA manual for the `_2` forms.
"""

from typing import Final

from wavefence.code.dataflow import Problem, solve
from wavefence.code.function import Block, Function
from wavefence.code.instruction import Instruction, Site, build
from wavefence.code.operand import DEF, IMPLICIT, INDEXED, Operand
from wavefence.formats.listing.linear import NOWHERE, Listing, gap_at, site_with
from wavefence.formats.listing.roles import INDEXES, SKIPS_VECTORS, role_of
from wavefence.formats.listing.values import ADDRESS, UNKNOWN, Value, Values
from wavefence.isa import kinds, registers

# For each operand that m0 moves: the first bit and the width of its index.
_WHOLE: Final = (0, 32)
_BY_MNEMONIC: Final = {
    "MOVRELSD_2": {"src0": (0, 10), "vdst": (16, 10), "sdst": (16, 10)},
    "SWAPREL": {"src0": (0, 10), "vdst1": (0, 10), "vdst": (16, 10), "src1": (16, 10)},
    "MOVRELSD": {"src0": _WHOLE, "vdst": _WHOLE},
    "MOVRELS": {"src0": _WHOLE},
    "MOVRELD": {"vdst": _WHOLE, "sdst": _WHOLE},
}
_BY_MODE_BIT: Final = ("src0", "src1", "src2", "vdst")
_FILE_UNITS: Final = {
    registers.SGPR: registers.SGPR_UNITS,
    registers.AGPR: registers.AGPR_UNITS,
    registers.VGPR: registers.VGPR_UNITS,
}
_VECTOR_MEMORY: Final = kinds.VMEM | kinds.DS | kinds.EXPORT
# What VSKIP may be, as bits.
_RUNS: Final = 1
_SKIPS: Final = 2


def _constant(value: Value) -> int:
    return min(value) if len(value) == 1 and 0 <= min(value) < ADDRESS else UNKNOWN


class _State:
    def __init__(self, values: Values, modes: int, skipping: int) -> None:
        self.values = values
        self.modes = modes  # a bit for each value that the index mode may have; 0 is off
        self.skipping = skipping


class _Indexes(Problem[_State]):
    def __init__(self, listing: Listing) -> None:
        self._listing = listing

    def initial(self, block: Block) -> _State:
        return _State(Values({}), 1, _RUNS)

    def copy(self, state: _State) -> _State:
        return _State(state.values.copy(), state.modes, state.skipping)

    def join(self, state: _State, other: _State) -> bool:
        grows = other.modes & ~state.modes != 0 or other.skipping & ~state.skipping != 0
        state.modes |= other.modes
        state.skipping |= other.skipping
        return state.values.join(other.values, True) or grows

    def transfer(self, block: Block, state: _State) -> _State | None:
        for site in block.sites:
            self.step(site.instruction, state)
        return state

    def _source(self, instruction: Instruction, name: str, state: _State) -> Value:
        return state.values.of(instruction.operand(name), self._listing, NOWHERE)

    def step(self, instruction: Instruction, state: _State) -> None:
        name = instruction.opcode.name
        role = role_of(instruction.opcode)
        if role == SKIPS_VECTORS:
            bits = _constant(self._source(instruction, "src0", state))
            bit = _constant(self._source(instruction, "src1", state))
            if bits == 0 or (bits > 0 and bit >= 0):
                state.skipping = _SKIPS if bits >> (bit & 31) & 1 else _RUNS
            else:
                state.skipping = _RUNS | _SKIPS
        elif role == INDEXES and name.startswith("S_SET_GPR_IDX_"):
            if name.endswith(("ON", "IDX")):
                state.values.assign(registers.M0, self._source(instruction, "src0", state))
            if name.endswith(("ON", "OFF")):
                state.modes = 1 << (instruction.operand("src1").value & 15)
            elif name.endswith("MODE") and state.modes != 1:
                state.modes = state.modes & 1 | 1 << (instruction.operand("simm16").value & 15)
        elif instruction.kind & kinds.CALL:
            state.values.keep_only(0)
        else:
            state.values.step(instruction, self._listing, NOWHERE)


def _index_fields(instruction: Instruction, modes: int) -> dict[str, tuple[int, int]]:
    if role_of(instruction.opcode) == INDEXES:
        for mnemonic, fields in _BY_MNEMONIC.items():
            if mnemonic in instruction.opcode.name:
                return fields
    found: dict[str, tuple[int, int]] = {}
    if modes != 1 and instruction.kind & kinds.VALU and not instruction.kind & _VECTOR_MEMORY:
        for mode in range(16):
            for bit, name in enumerate(_BY_MODE_BIT):
                if modes >> mode & 1 and mode >> bit & 1 and instruction.operand(name).register.is_vector:
                    found[name] = (0, 8)
    return found


def _indexed(instruction: Instruction, fields: dict[str, tuple[int, int]], m0: int) -> Instruction:
    code = instruction.opcode
    operands = instruction.operands.copy()
    for name, (shift, width) in fields.items():
        operand = instruction.operand(name)
        register = operand.register
        if register.file not in _FILE_UNITS:
            continue
        if name in ("vdst", "sdst"):  # LLVM's opcodes list an indexed result as a source
            operand = operand.with_flags(operand.flags | DEF)
        if m0 == UNKNOWN:
            reach = _FILE_UNITS[register.file] & -(1 << register.first)
            operands.append(Operand(INDEXED, registers.NO_REGISTER, operand.flags | IMPLICIT, reach, ""))
        else:
            operand = operand.with_register(registers.shifted(register, m0 >> shift & (1 << width) - 1))
        operands[code.positions[name]] = operand
        for position, slot in enumerate(code.slots):
            if slot.tied_to == code.positions[name] and slot.name not in fields:
                operands[position] = operands[position].with_register(operand.register)
    changed = instruction.with_operands(operands)
    changed.text = instruction.text
    return changed


def _resolved(site: Site, state: _State) -> Site:
    instruction = site.instruction
    if state.skipping == _SKIPS and instruction.kind & (kinds.VALU | _VECTOR_MEMORY):
        skipped = build("S_NOP", 0)
        skipped.text = instruction.text
        return site_with(site, skipped)
    fields = _index_fields(instruction, state.modes)
    if not fields:
        return site
    has_one_mode = state.modes & state.modes - 1 == 0
    m0 = _constant(state.values.in_register(registers.M0)) if has_one_mode else UNKNOWN
    return site_with(site, _indexed(instruction, fields, m0))


def name_indexed_registers(function: Function, listing: Listing) -> None:
    problem = _Indexes(listing)
    is_reported = False
    for block, incoming in zip(function.blocks, solve(function, problem), strict=True):
        state = incoming or problem.initial(block)
        for position, site in enumerate(block.sites):
            # Skipping arithmetic only takes hazards away, but a skipped access changes the counts.
            if (
                state.skipping == _RUNS | _SKIPS
                and site.instruction.kind & _VECTOR_MEMORY
                and not is_reported
            ):
                is_reported = True
                function.gaps.append(
                    gap_at(site, "s_setvskip may skip this access; it is checked as if it runs")
                )
            block.sites[position] = _resolved(site, state)
            problem.step(site.instruction, state)
