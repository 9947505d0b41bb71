"""What a kernel's arguments and its dispatch packet say about the launch.

Source: LLVM's AMDGPUUsage, "Code Object V5 Metadata", and HSA's kernel dispatch packet.
"""

from typing import Final

from wavefence.checkers.lds.ranges import SCALE_OFFSET
from wavefence.ir.instruction import Instruction
from wavefence.ir.kernel import KernelInfo
from wavefence.isa.arithmetic import Formula
from wavefence.isa.constants import signed
from wavefence.isa.registers import SGPR, numbered
from wavefence.isa.target import Target
from wavefence.values.formulas import parse, word_of

_HIDDEN_SIZES: Final = ("hidden_group_size_x", "hidden_group_size_y", "hidden_group_size_z")
_PACKET_SIZES: Final = (4, 6, 8)
_FIRST_SGPR: Final = numbered(SGPR, 0).key

# The key of the SGPR that points to a block of constant memory at the start, and an offset into that.
Field = tuple[int, int]


class Arguments:
    def __init__(self, kernel: KernelInfo) -> None:
        self.sizes: dict[Field, int] = {}  # each has 16 bits: the size of the group in this dimension
        self.buffers: list[Field] = []  # the addresses of LDS that the launch allocates, as for `__local`
        self.static_size = 0  # those lie beyond this
        descriptor, metadata = kernel.descriptor, kernel.metadata
        if descriptor is None:
            return
        packet, segment = descriptor.first_sgpr("dispatch_ptr"), descriptor.first_sgpr("kernarg_segment_ptr")
        if packet is not None:
            self.sizes = {(_FIRST_SGPR + packet, offset): at for at, offset in enumerate(_PACKET_SIZES)}
        if segment is None or metadata is None:
            return
        for each in metadata.args:
            if each.offset is not None and each.value_kind in _HIDDEN_SIZES:
                self.sizes[_FIRST_SGPR + segment, each.offset] = _HIDDEN_SIZES.index(each.value_kind)
            elif each.offset is not None and each.value_kind == "dynamic_shared_pointer":
                self.buffers.append((_FIRST_SGPR + segment, each.offset))
                self.static_size = descriptor.group_segment_fixed_size or 0

    def key(self) -> object:
        return tuple(self.sizes.items()), tuple(self.buffers), self.static_size


def load_offset(instruction: Instruction, target: Target) -> int:
    """In bytes."""
    unit = target.scalar_offset_unit if instruction.opcode.name.startswith("S_LOAD") else 1
    return signed(instruction.operand("offset").value, 32) * unit


def load_address(instruction: Instruction, target: Target) -> Formula | None:
    """The low word, for a scalar or global load of whole words or of 16 unsigned bits."""
    name = instruction.opcode.name
    is_plain = "D16" not in name and any(
        each in name for each in ("_LOAD_DWORD", "_LOAD_USHORT", "_LOAD_U16")
    )
    if not is_plain or "ADDTID" in name or instruction.operand("cpol").value & SCALE_OFFSET:
        return None
    if name.startswith("S_LOAD") and not instruction.operand("soffset").units:
        parts = [instruction.operand("sbase")]
    elif name.startswith("GLOBAL_LOAD"):
        parts = [each for each in (instruction.operand("saddr"), instruction.operand("vaddr")) if each.units]
    else:
        return None
    address = parse(str(load_offset(instruction, target)), {})
    for part in parts:
        address = parse("a b +", {"a": word_of(part), "b": address})
    return address if address.is_known else None
