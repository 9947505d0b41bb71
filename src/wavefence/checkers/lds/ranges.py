"""The bytes of LDS that an instruction accesses, as formulas over its registers.

Sources: AMD's ISA manuals, "LDS Indexed and Atomic Access", "Memory Buffer Load to LDS" and, for CDNA5,
"Tensor DMA Descriptor".
"""

import re
from typing import Final

from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import ABSENT, immediate, use
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, Formula
from wavefence.isa.constants import signed
from wavefence.isa.registers import M0
from wavefence.isa.target import Target
from wavefence.values.formulas import parse, word_of

SCALE_OFFSET: Final = 1 << 11  # in a cache policy
_FLAT_WIDTHS: Final = {"BYTE": 1, "SHORT": 2, "DWORDX2": 8, "DWORDX3": 12, "DWORDX4": 16, "_X2": 8}

# The fields of a tensor descriptor. `g1w4` is word 4 of its group 1. A dimension of 0 is not used.
_ITERATES: Final = "g1w0 19 >> 1 &"
_GATHERS: Final = "g0w0 31 >>"
_ELEMENT_SHIFT: Final = "g1w0 16 >> 3 &"


def _dimension(field: str) -> str:
    return f"{field} {field} 1 ?"


_HIGHER_DIMENSIONS: Final = (
    f"{_dimension('g1w4 16 >>')} {_ITERATES} 1 {_dimension('g2w3 16 >>')} {_dimension('g3w2 16 >>')} * ? *"
)
_TILE_BYTES: Final = (
    f"g1w3 16 >> {_dimension('g1w4 0xffff &')} * rows 1 {_HIGHER_DIMENSIONS} ? * {_ELEMENT_SHIFT} <<"
)
_PAD_INTERVAL: Final = "8 g1w0 22 >> 7 & <<"
_PAD_BYTES: Final = "g1w0 20 >> 1 & g1w0 25 >> 1 + 4 * 0 ?"
_ITERATIONS: Final = f"{_ITERATES} g2w3 16 >> 1 + 1 ?"
_ITERATION_BYTES: Final = f"{_ITERATES} g2w1 {_ELEMENT_SHIFT} << 0 ?"


class AccessRange:
    """Each lane accesses `width` bytes at each of some offsets from an address."""

    def __init__(self, address: Formula, offsets: list[int], width: int) -> None:
        self.address = address
        self.offsets = offsets
        self.width = width
        self.unmasked: Formula | None = None  # the address, if all bits of m0 counted
        self.aperture: Formula | None = None  # the high word of a flat address
        # For a tensor copy, which ignores EXEC: its bytes, its padding's interval and size, the number of
        # iterations and their distance, and the descriptor's count, which is 0 if there is nothing to copy.
        self.tile: list[Formula] = []
        self.data: list[Formula] = []  # the words that a `ds` instruction stores, at each offset in turn


def lds_capacity(target: Target) -> int:
    """The most LDS that a work-group can have, in bytes."""
    if target.has("gfx125x"):
        return 320 << 10
    return 160 << 10 if target.has("gfx950-insts") else 64 << 10


def _from_m0(stride: int, offsets: list[int], width: int, target: Target) -> AccessRange:
    m0, mask = {"a": word_of(use(M0))}, (1 << (lds_capacity(target) - 1).bit_length()) - 1
    found = AccessRange(parse(f"a {mask} & lane {stride} * +", m0), offsets, width)
    found.unmasked = parse(f"a lane {stride} * +", m0)
    return found


def _ds_range(instruction: Instruction, target: Target) -> AccessRange:
    name = instruction.opcode.name
    bits = re.search(r"_[BUIF](\d+)", name)
    width = 4 if bits is None or "_PK_" in name else int(bits[1]) // 8
    if "offset0" in instruction.opcode.positions:
        step = 64 * width if "ST64" in name else width
        offsets = [step * instruction.operand(each).value for each in ("offset0", "offset1")]
    else:
        offsets = [instruction.operand("offset").value & 0xFFFF]
    if "ADDTID" in name or "APPEND" in name or "CONSUME" in name:
        found = _from_m0(4 if "ADDTID" in name else 0, offsets, width, target)
    else:
        found = AccessRange(word_of(instruction.operand("addr")), offsets, width)
    if name.startswith(("DS_WRITE", "DS_STORE")):
        row = f"a {16 * ('_HI' in name)} >> {(1 << 8 * min(width, 4)) - 1} &"
        found.data = [
            parse(row, {"a": word_of(instruction.operand(f"data{number}"), word)})
            for number in range(len(offsets))
            for word in range(max(width // 4, 1))
        ]
    return found


def _tensor_range(instruction: Instruction) -> AccessRange:
    groups = [each for each in instruction.operands[:4] if each.units] + [ABSENT] * 4
    words = {
        f"g{group}w{word}": word_of(groups[group], word) if groups[group].units else word_of(immediate(0))
        for group in range(4)
        for word in range(5)
    }
    # In gather mode the last two groups list rows, and so they are dimensions only if it is off.
    words["rows"] = parse(_GATHERS, words) if groups[2].units else word_of(immediate(0))
    pad_bytes = "0" if "STORE" in instruction.opcode.name else _PAD_BYTES
    found = AccessRange(words["g0w1"], [0], 1)
    rows = (_TILE_BYTES, _PAD_INTERVAL, pad_bytes, _ITERATIONS, _ITERATION_BYTES, "g0w0 3 &")
    found.tile = [parse(row, words) for row in rows]
    return found


def _dma_range(instruction: Instruction, target: Target) -> AccessRange:
    """The instruction's offset moves both ends of the copy."""
    name = instruction.opcode.name
    offsets = [signed(instruction.operand("offset").value, 32)]
    if instruction.kind & kinds.ASYNC_CNT:
        bits = re.search(r"_LDS_B(\d+)", name)
        address = word_of(instruction.operand("vdata" if "STORE" in name else "vdst"))
        return (
            AccessRange(address, offsets, int(bits[1]) // 8)
            if bits
            else AccessRange(NOT_FOLLOWED, offsets, 1)
        )
    width = 16 if "DWORDX4" in name else 12 if "DWORDX3" in name else 4
    return _from_m0(4 if width == 4 else 16, offsets, width, target)


def _flat_range(instruction: Instruction) -> AccessRange:
    name = instruction.opcode.name
    width = next((size for word, size in _FLAT_WIDTHS.items() if word in name), 4)
    pointer, base = instruction.operand("vaddr"), instruction.operand("saddr")
    address = word_of(pointer)
    if base.register.count > 2:
        scale = width if instruction.operand("cpol").value & SCALE_OFFSET else 1
        address, pointer = parse(f"a {scale} * b +", {"a": address, "b": word_of(base)}), base
    found = AccessRange(address, [signed(instruction.operand("offset").value, 32)], width)
    found.aperture = word_of(pointer, 1)
    return found


def access_range(instruction: Instruction, target: Target) -> AccessRange:
    if instruction.kind & kinds.TENSOR_CNT:
        return _tensor_range(instruction)
    if instruction.kind & kinds.DS:
        return _ds_range(instruction, target)
    return (
        _flat_range(instruction)
        if instruction.opcode.name.startswith("FLAT_")
        else _dma_range(instruction, target)
    )
