"""The GPU and modes that a code object names in its header and its kernel descriptors.

Source: LLVM's AMDGPUUsage, "ELF Code Object" and "Kernel Descriptor".
"""

import struct
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary.elf import Elf, Symbol
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import HSA_TRIPLE, Target, get_target

_FIRST_MACHINE: Final = 0x20
# By EF_AMDGPU_MACH, eight a row. gfx940 and gfx941 (0x40, 0x4b) were early steppings of gfx942.
_MACHINES: Final = """
    600   601   700   701   702   703   704   -
    801   802   803   810   900   902   904   906
    908   909   90c   1010  1011  1012  1030  1031
    1032  1033  602   705   805   1035  1034  90a
    942   1100  1013  1150  1103  1036  1101  1102
    1200  1250  1151  942   942   -     1201  950
    -     9-generic 10-1-generic 10-3-generic 11-generic 1152 - -
    1153  12-generic 1251 -  -    -     -     9-4-generic
""".split()  # noqa: SIM905
_HSA: Final = 64
_TRIPLES: Final = {_HSA: HSA_TRIPLE, 65: "amdgcn-amd-amdpal", 66: "amdgcn-mesa-mesa3d"}
_SETTINGS: Final = {2: "-", 3: "+"}  # 0 is unsupported and 1 is either


def gpu_of(elf: Elf) -> str:
    """Empty if the file names none that we know."""
    index = (elf.flags & 0xFF) - _FIRST_MACHINE
    return f"gfx{_MACHINES[index]}" if 0 <= index < len(_MACHINES) and _MACHINES[index] != "-" else ""


def _header_features(elf: Elf) -> list[str]:
    if elf.os_abi != _HSA or elf.abi_version == 1:  # one bit, for "on or either"
        return [] if elf.flags & 0x100 else ["-xnack"]
    if elf.abi_version == 0:
        return [] if elf.flags & 1 else ["-xnack"]
    settings = {"xnack": elf.flags >> 8 & 3, "sramecc": elf.flags >> 10 & 3}
    return [_SETTINGS[setting] + name for name, setting in settings.items() if setting in _SETTINGS]


def file_target(elf: Elf, gpu: str, options: ReadOptions) -> Target:
    """For code that has no kernel descriptor. What the file says comes after `--mattr`, so it wins."""
    features = [options.mattr] + _header_features(elf)
    return get_target(
        gpu, ",".join(filter(None, features)), _TRIPLES.get(elf.os_abi, "amdgcn--"), options.llvm_version
    )


class Descriptor:
    """A kernel descriptor, or the header of a version 2 kernel, which has the same fields."""

    def __init__(self, elf: Elf, symbol: Symbol, target: Target) -> None:
        if symbol.section is None:
            raise InputError(f"corrupt ELF file: the kernel descriptor {symbol.name} is in no section")
        content = elf.content(symbol.section).read(symbol.offset, 64, f"the kernel descriptor {symbol.name}")
        entry_offset, resources3, resources1, properties, preload = struct.unpack("<16xq20xII4xHH4x", content)
        self.entry_offset: int = entry_offset
        is_current = symbol.name.endswith(".kd")
        self.preloads_arguments: bool = is_current and preload & 0x7F != 0 and target.has("kernarg-preload")
        block = 16 if target.has("gfx1250-insts") else 8  # no rule asks on GPUs with other sizes
        self.reserved_vgprs: int = block * ((resources1 & 63) + 1)
        target = target.with_wave_size(properties >> 10 & 1 == 1)
        if target.has_two_wave_sizes and target.has("cumode") == (resources1 >> 29 & 1 == 1):
            target = target.with_features("-cumode" if target.has("cumode") else "+cumode")
        if is_current and target.has("gfx90a-insts") and resources3 >> 16 & 1:
            target = target.with_features("+tgsplit")
        self.target = target
