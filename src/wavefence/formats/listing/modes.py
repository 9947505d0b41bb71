"""Hardware modes that change what an instruction does: register indexing, high VGPR bits and VSKIP.

Each mode is propagated through the function, and the instructions under it are rewritten to what they
really do, so that no checker needs to know of modes.
"""

from bisect import bisect_left
from typing import Final

from wavefence.formats.listing.linear import gap_at, site_with, with_same_text
from wavefence.formats.listing.roles import INDEXES, SETS_HIGH_BITS, SKIPS_VECTORS, role_of
from wavefence.formats.listing.value_sets import UNKNOWN, ValueSets, nothing_known
from wavefence.graph.cloning import clone_blocks
from wavefence.graph.dataflow import Problem, solve
from wavefence.graph.flow import post_order
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.ir.operand import DEF, IMMEDIATE, IMPLICIT, INDEXED, Operand, use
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


class _IndexState:
    def __init__(self, values: ValueSets, modes: int) -> None:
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


class _Indexes(Problem[_IndexState]):
    def __init__(self, function: Function) -> None:
        self._context = function.context

    def initial(self, block: Block) -> _IndexState:
        return _IndexState(nothing_known(self._context), _OFF)

    def copy(self, state: _IndexState) -> _IndexState:
        return _IndexState(state.values.copy(), state.modes)

    def join(self, state: _IndexState, other: _IndexState) -> bool:
        grows = other.modes & ~state.modes != 0
        state.modes |= other.modes
        return state.values.join(other.values) or grows

    def transfer(self, block: Block, state: _IndexState) -> _IndexState | None:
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
            units = _FILE_UNITS[register.file] & -(1 << register.first)
            operands.append(Operand(INDEXED, registers.NO_REGISTER, operand.flags | IMPLICIT, units, ""))
        else:
            operand = operand.with_register(registers.shifted(register, m0 >> shift & (1 << width) - 1))
        operands[code.positions[name]] = operand
        for position, slot in enumerate(code.slots):
            if slot.tied_to == code.positions[name] and slot.name not in fields:
                operands[position] = operands[position].with_register(operand.register)
    return with_same_text(instruction, operands)


def name_indexed_registers(function: Function) -> None:
    """With a known index in m0, an instruction gets its true registers.

    Otherwise it keeps its base register, and gets an INDEXED operand for all those above it. Sources:
    the Vega manual, "VGPR Indexing" and the MOVREL instructions; the RDNA manual for the `_2` forms.
    """
    problem = _Indexes(function)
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
    units = (1 << 2 * more) - 1 << address.first + address.count
    operands = instruction.operands + [Operand(INDEXED, registers.NO_REGISTER, 0, units, "")]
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


def _with_high_bits(instruction: Instruction, mode: int) -> Instruction | None:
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


def _from_mode_register(bits: int) -> int:
    """MODE has the result's field first."""
    bits = bits >> _FIRST_MODE_BIT & _ALL_FIELDS
    return bits >> 2 | (bits & 3) << 2 * _RESULT


class _HighBits(Problem[list[int]]):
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


class _HighVgprCache:
    """Keeps one instruction for each encoding and mode, so that later analyses see each only once."""

    def __init__(self) -> None:
        self._by_mode: dict[int, dict[Instruction, Instruction]] = {}

    def site_in_mode(self, site: Site, mode: int, unknown: list[Site]) -> Site:
        known = self._by_mode.get(mode)
        if known is None:
            known = self._by_mode[mode] = {}
        renamed = known.get(site.instruction) or _with_high_bits(site.instruction, mode)
        if renamed is None:
            unknown.append(site)
            return site_with(site, _without_vgprs(site.instruction))
        known[site.instruction] = renamed
        return site_with(site, renamed)


def name_high_vgprs(function: Function) -> None:
    """gfx1250 encodes 8 bits of a VGPR's number. Two more come from a mode, with a field for each operand.

    Source: LLVM's AMDGPULowerVGPREncoding, for the operands that each field serves, for MODE's layout
    and for the rule that a call starts and ends with the mode at 0.
    """
    problem = _HighBits(function)
    cache = function.context.get(_HighVgprCache)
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
                    changed[key] = cache.site_in_mode(site, mode, unknown)
                block.sites[position] = changed[key]
    if unknown:
        function.gaps.append(gap_at(unknown[0], "cannot tell the high bits of these VGPR numbers"))


_VECTOR: Final = kinds.VALU | kinds.VMEM | kinds.DS | kinds.EXPORT | kinds.VINTRP
_NOP: Final = build("S_NOP", 0)


def _cut_at_vskip(block: Block, into: Function, settings: list[list[bool]]) -> None:
    """Add the block's pieces to a function, each ending at an `s_setvskip` or the block's end.

    `settings` gets, for each piece, what its last instruction may set VSKIP to.
    """
    piece = into.add_block(block.label)
    settings.append([])
    values = nothing_known(into.context)
    for site in block.sites:
        if settings[-1]:
            piece.link(into.add_block())
            piece = into.blocks[-1]
            settings.append([])
        piece.sites.append(site)
        instruction = site.instruction
        if role_of(instruction.opcode) == SKIPS_VECTORS:
            bits = values.constant(instruction.operand("src0"))
            bit = values.constant(instruction.operand("src1"))
            is_known = bits == 0 or UNKNOWN not in (bits, bit)
            settings[-1] = [bits >> (bit & 31) & 1 == 1] if is_known else [False, True]
        values.step(instruction)


def split_skipped_code(function: Function) -> None:
    """`s_setvskip` turns vector instructions off until the next one (the Vega manual, S_SETVSKIP).

    A skipped access moves no counter, so a wait that counts on it is too loose. Code that may be
    skipped therefore gets a second copy, in which an `s_nop` stands for each vector instruction.
    """
    cut = function.without_blocks()
    settings: list[list[bool]] = []
    starts = [0]
    for block in function.blocks:
        _cut_at_vskip(block, cut, settings)
        starts.append(len(cut.blocks))
    pieces, count = cut.blocks, len(cut.blocks)
    for block in function.blocks:
        for successor in block.successors:
            pieces[starts[block.index + 1] - 1].link(pieces[starts[successor.index]])
    # Node `index` is a piece that runs, and node `count + index` is that piece while VSKIP is set.
    edges = [
        [
            each.index + count * setting
            for each in piece.successors
            for setting in settings[piece.index] or [skips]
        ]
        for skips in (False, True)
        for piece in pieces
    ]
    reached = sorted(post_order(0, edges))
    places = {node: place for place, node in enumerate(reached)}
    function.release()
    originals = [pieces[node % count] for node in reached]
    copies = clone_blocks(function, originals, [[places[each] for each in edges[node]] for node in reached])
    for copy in copies[bisect_left(reached, count) :]:
        copy.sites = [
            site_with(site, _NOP) if site.instruction.kind & _VECTOR else site for site in copy.sites
        ]
    cut.release()
