"""Registers that an instruction uses without naming them, mostly through an index in m0.

With a known index, an instruction gets its true registers. Otherwise it keeps its base register, and
gets an INDEXED operand for all those above it. Sources: the Vega manual, "VGPR Indexing" and the
entries for the MOVREL instructions; the RDNA manual for the `_2` forms.
"""

from typing import Final

from wavefence.formats.listing.linear import site_with, with_same_text
from wavefence.formats.listing.roles import INDEXES, role_of
from wavefence.formats.listing.values import UNKNOWN, Values
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import DEF, IMPLICIT, INDEXED, Operand, use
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
_OFF: Final = 1  # the set that holds only mode 0
_M0: Final = use(registers.M0)


class _State:
    def __init__(self, values: Values, modes: int) -> None:
        self.values = values
        self.modes = modes  # a bit for each value that the index mode may have

    def step(self, instruction: Instruction) -> None:
        name = instruction.opcode.name
        if instruction.kind & kinds.CALL:
            self.values.keep_only(0)
        elif role_of(instruction.opcode) != INDEXES or not name.startswith("S_SET_GPR_IDX_"):
            self.values.step(instruction)
        elif name.endswith("_OFF"):
            self.modes = _OFF
        elif name.endswith("_MODE"):
            if self.modes != _OFF:
                self.modes = self.modes & _OFF | 1 << (instruction.operand("simm16").value & 15)
        else:
            self.values.assign(registers.M0, self.values.of(instruction.operand("src0")))
            if name.endswith("_ON"):
                self.modes = 1 << (instruction.operand("src1").value & 15)


class _Indexes(Problem[_State]):
    def initial(self, block: Block) -> _State:
        return _State(Values({}), _OFF)

    def copy(self, state: _State) -> _State:
        return _State(state.values.copy(), state.modes)

    def join(self, state: _State, other: _State) -> bool:
        grows = other.modes & ~state.modes != 0
        state.modes |= other.modes
        return state.values.join(other.values) or grows

    def transfer(self, block: Block, state: _State) -> _State | None:
        for site in block.sites:
            state.step(site.instruction)
        return state


def _index_fields(instruction: Instruction, modes: int) -> dict[str, tuple[int, int]] | None:
    if role_of(instruction.opcode) == INDEXES:
        for mnemonic, fields in _BY_MNEMONIC.items():
            if mnemonic in instruction.opcode.name:
                return fields
    if modes == _OFF or not instruction.kind & kinds.VALU or instruction.kind & kinds.VMEM:
        return None
    enabled = 0
    for mode in range(16):
        enabled |= mode if modes >> mode & 1 else 0
    names = [name for bit, name in enumerate(_BY_MODE_BIT) if enabled >> bit & 1]
    return {name: (0, 8) for name in names if instruction.operand(name).register.is_vector} or None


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
    return with_same_text(instruction, operands)


def name_indexed_registers(function: Function) -> None:
    problem = _Indexes()
    changed: dict[tuple[Site, int, int], Site] = {}  # shared by the copies of a subroutine
    for block, incoming in zip(function.blocks, solve(function, problem), strict=True):
        state = incoming or problem.initial(block)
        for position, site in enumerate(block.sites):
            fields = _index_fields(site.instruction, state.modes)
            if fields is not None:
                has_one_mode = state.modes & state.modes - 1 == 0
                m0 = state.values.constant(_M0) if has_one_mode else UNKNOWN
                key = (site, state.modes, m0)
                if key not in changed:
                    changed[key] = site_with(site, _indexed(site.instruction, fields, m0))
                    if m0 == UNKNOWN:
                        function.indexed_sites.append(changed[key])
                block.sites[position] = changed[key]
            state.step(site.instruction)


def _with_open_address(instruction: Instruction) -> Instruction:
    """A cube array has three more coordinates than a line, and its gradients take four more."""
    address = instruction.operand("vaddr").register
    name = instruction.opcode.name
    more = 7 if "_D_" in name or "_CD_" in name else 3
    reach = (1 << 2 * more) - 1 << address.first + address.count
    operands = instruction.operands + [Operand(INDEXED, registers.NO_REGISTER, 0, reach, "")]
    return with_same_text(instruction, operands)


def open_image_addresses(function: Function) -> None:
    """Before gfx10 only the image's descriptor says how long an address is, so disassembly cannot."""
    changed: dict[Site, Site] = {}
    for block in function.blocks:
        for position, site in enumerate(block.sites):
            if site.instruction.kind & kinds.MIMG:
                if site not in changed:
                    changed[site] = site_with(site, _with_open_address(site.instruction))
                block.sites[position] = changed[site]
    function.indexed_sites += changed.values()
