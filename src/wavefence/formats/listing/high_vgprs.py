"""gfx1250 encodes 8 bits of a VGPR's number. Two more come from a mode, with a field for each operand.

Source: LLVM's AMDGPULowerVGPREncoding for the operands that
each field serves, for MODE's layout and for the rule that a call starts and ends with the mode at 0.
"""

from typing import Final

from wavefence.formats.listing.linear import gap_at, site_with, with_same_text
from wavefence.formats.listing.roles import SETS_HIGH_BITS, role_of
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.memo import memo
from wavefence.ir.operand import IMMEDIATE
from wavefence.isa import kinds, registers

# The operands that take their high bits from each field: src0, src1, src2 and the result.
_FIELDS: Final = (
    (kinds.VOPD, ("src0X src0Y", "vsrc1X vsrc1Y", "vsrc2X vsrc2Y", "vdstX vdstY")),
    (kinds.DS, ("addr", "data0", "data1", "vdst")),
    (kinds.FLAT, ("vaddr", "vdata", "", "vdst")),
    (kinds.BUFFER, ("vaddr", "", "", "vdata")),
    (kinds.VIMAGE, ("vaddr0", "vaddr1", "vaddr2", "vdata")),
    (kinds.VALU, ("src0", "src1", "src2", "vdst")),
)
_RESULT: Final = 3
# A mode is the four fields as `s_set_vgpr_msb` has them, and above those a mask of the bits not known.
_ALL_FIELDS: Final = 0xFF
_UNKNOWN_SHIFT: Final = 8
_MODE_REGISTER: Final = 1
_FIRST_MODE_BIT: Final = 12


def _slot_fields(instruction: Instruction) -> dict[int, int]:
    """The field of each operand that has one, by position."""
    code = instruction.opcode
    fields: dict[int, int] = {}
    for kind, names in _FIELDS:
        if instruction.kind & kind and not code.name.startswith("V_WMMA_LD_SCALE"):
            for field in range(4):
                fields.update(
                    {code.positions[name]: field for name in names[field].split() if name in code.positions}
                )
            break
    # The constant of v_fmamk takes the place of src1.
    first, _, second = code.name.partition("_X_")
    for half, name in ((first, "src1"), (first, "vsrc1X"), (second, "vsrc1Y")):
        if "FMAMK" in half and name in code.positions:
            fields[code.positions[name]] = 2
    for position, slot in enumerate(code.slots):
        if slot.tied_to in fields:
            fields[position] = fields[slot.tied_to]
    return fields


def _raised(instruction: Instruction, mode: int) -> Instruction | None:
    """The instruction with its true registers. None if the mode is not known well enough."""
    operands = instruction.operands.copy()
    for position, field in _slot_fields(instruction).items():
        register = operands[position].register if position < len(operands) else registers.NO_REGISTER
        if register.file != registers.VGPR:
            continue
        if mode >> _UNKNOWN_SHIFT >> 2 * field & 3:
            return None
        operands[position] = operands[position].with_register(
            registers.shifted(register, 256 * (mode >> 2 * field & 3))
        )
    return with_same_text(instruction, operands)


_by_mode: Final[dict[int, dict[Instruction, Instruction]]] = memo({})


def _from_mode_register(bits: int) -> int:
    """MODE has the result's field first."""
    bits = bits >> _FIRST_MODE_BIT & _ALL_FIELDS
    return bits >> 2 | (bits & 3) << 2 * _RESULT


class _Modes(Problem[list[int]]):
    def __init__(self, function: Function) -> None:
        self._ignores_setreg_range = function.target.has("setreg-vgpr-msb-fixup")

    def initial(self, block: Block) -> list[int]:
        return [0]

    def copy(self, state: list[int]) -> list[int]:
        return state.copy()

    def join(self, state: list[int], other: list[int]) -> bool:
        before = state[0]
        state[0] |= other[0] & ~_ALL_FIELDS | ((before ^ other[0]) & _ALL_FIELDS) << _UNKNOWN_SHIFT
        return state[0] != before

    def transfer(self, block: Block, state: list[int]) -> list[int] | None:
        for site in block.sites:
            if site.instruction.kind & kinds.SALU:
                state[0] = self.after(site.instruction, state[0])
        return state

    def after(self, instruction: Instruction, mode: int) -> int:
        if instruction.kind & kinds.CALL:
            return 0
        if role_of(instruction.opcode) != SETS_HIGH_BITS:
            return mode
        code = instruction.operand("simm16").value
        if instruction.opcode.name == "S_SET_VGPR_MSB":
            return code & _ALL_FIELDS
        if code & 63 != _MODE_REGISTER:
            return mode
        offset, size = code >> 6 & 31, (code >> 11 & 31) + 1
        written = _from_mode_register((1 << size) - 1 << offset)
        source = instruction.operand("imm")
        if source.kind != IMMEDIATE:
            return mode | written << _UNKNOWN_SHIFT
        if self._ignores_setreg_range:
            return _from_mode_register(source.value)
        kept = mode & ~(written | written << _UNKNOWN_SHIFT)
        return kept | _from_mode_register(source.value << offset) & written


def _without_vgprs(instruction: Instruction) -> Instruction:
    """It still counts and takes its time, but is not blamed for registers that it may not name."""
    return with_same_text(
        instruction,
        [
            each.with_register(registers.NO_REGISTER) if each.register.file == registers.VGPR else each
            for each in instruction.operands
        ],
    )


def _site_in_mode(site: Site, mode: int, unknown: list[Site]) -> Site:
    known = _by_mode.get(mode)
    if known is None:
        known = _by_mode[mode] = {}
    raised = known.get(site.instruction) or _raised(site.instruction, mode)
    if raised is None:
        unknown.append(site)
        return site_with(site, _without_vgprs(site.instruction))
    known[site.instruction] = raised
    return site_with(site, raised)


def name_high_vgprs(function: Function) -> None:
    problem = _Modes(function)
    unknown: list[Site] = []
    changed: dict[tuple[Site, int], Site] = {}  # shared by the copies of a subroutine
    for block, state in zip(function.blocks, solve(function, problem), strict=True):
        mode = state[0] if state else 0
        for position, site in enumerate(block.sites):
            if site.instruction.kind & kinds.SALU:
                mode = problem.after(site.instruction, mode)
            elif mode:
                key = (site, mode)
                if key not in changed:
                    changed[key] = _site_in_mode(site, mode, unknown)
                block.sites[position] = changed[key]
    if unknown:
        function.gaps.append(gap_at(unknown[0], "cannot tell the high bits of these VGPR numbers"))
