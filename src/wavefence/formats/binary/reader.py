"""One ELF code object as a `Program`, for the GPU and the modes that its header names.

Source: LLVM's AMDGPUUsage, "ELF Code Object".
"""

from collections.abc import Iterator
from typing import Final

from wavefence.context import Context
from wavefence.errors import FixError, InputError
from wavefence.formats.binary import elf
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.containers import follow
from wavefence.formats.binary.decoder import why_undecodable
from wavefence.formats.binary.identify import BITCODE_MAGICS, ELF_MAGIC, Handle
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.sources import ByteSource, InMemory, map_file
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Site
from wavefence.isa.target import HSA_TRIPLE, Target, get_target

# What a bundle may hold in place of machine code, by its first bytes.
_NOT_YET_COMPILED: Final = {**dict.fromkeys(BITCODE_MAGICS, "LLVM bitcode"), b"\3\2\x23\7": "SPIR-V"}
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


def _gpu_of(file: elf.Elf) -> str:
    """Empty if the file names none that we know."""
    index = (file.flags & 0xFF) - _FIRST_MACHINE
    return f"gfx{_MACHINES[index]}" if 0 <= index < len(_MACHINES) and _MACHINES[index] != "-" else ""


def _header_features(file: elf.Elf) -> list[str]:
    if file.os_abi != _HSA or file.abi_version == 1:  # one bit, for "on or either"
        return [] if file.flags & 0x100 else ["-xnack"]
    if file.abi_version == 0:
        return [] if file.flags & 1 else ["-xnack"]
    settings = {"xnack": file.flags >> 8 & 3, "sramecc": file.flags >> 10 & 3}
    return [_SETTINGS[setting] + name for name, setting in settings.items() if setting in _SETTINGS]


def _file_target(file: elf.Elf, gpu: str, options: ReadOptions) -> Target:
    """The target of code that has no kernel descriptor. The header's features override `--mattr`."""
    features = [options.mattr] + _header_features(file)
    return get_target(
        gpu, ",".join(filter(None, features)), _TRIPLES.get(file.os_abi, "amdgcn--"), options.llvm_version
    )


class CodeObject(Program):
    """Raises InputError if it is damaged, and LlvmError if there is no LLVM to decode it.

    If its code is of a kind that cannot be decoded, it has a gap and no functions.
    """

    def __init__(
        self, handle: Handle, options: ReadOptions, context: Context, content: bytes | None = None
    ) -> None:
        super().__init__(handle.name, "")
        self._context = context
        self._layout: Layout | None = None
        if handle.problem:
            raise InputError(handle.problem, handle.name)
        try:
            source = follow(map_file(handle.path) if content is None else InMemory(content), handle.route)
            reason = self._read(source, options, handle.is_member)
        except InputError as error:
            raise error.at(handle.name) from None
        if reason:
            self.gaps.append(Gap(reason))

    def _read(self, source: ByteSource, options: ReadOptions, is_member: bool) -> str:
        """Returns why its code cannot be checked, if so."""
        magic = source.head(0, 4)
        if magic in _NOT_YET_COMPILED:
            return f"this is {_NOT_YET_COMPILED[magic]}, not machine code"
        if magic != ELF_MAGIC or not elf.is_for_gpu(source) or not elf.is_elf64(source):
            raise InputError("this is not a 64-bit ELF code object for an AMD GPU")
        file = elf.Elf(source)
        machine = file.flags & 0xFF
        self.gpu = _gpu_of(file) or ("" if machine else options.mcpu)
        if not machine and not self.gpu:
            raise InputError("this code object does not name its GPU; give it with --mcpu")
        if not self.gpu:
            return f"it is for a GPU that wavefence does not know (EF_AMDGPU_MACH {machine:#x})"
        layout = Layout(file, _file_target(file, self.gpu, options))
        self.gaps += layout.metadata.gaps
        # A library may have members that hold only data.
        if not is_member and not BinaryListing(layout, self._context).finish():
            return NO_INSTRUCTION
        reason = why_undecodable(layout.target, self._context) if layout.symbols else ""
        if not reason:
            self._layout = layout
        return reason

    def functions(self) -> Iterator[Function]:
        if self._layout is None:
            return iter([])
        return read_functions(BinaryListing(self._layout, self._context))

    def text_at(self, site: Site) -> str:
        return site.instruction.text

    def edited(self, edits: list[Edit]) -> Edited:
        raise FixError(f"{self.name} is a binary, which is checked but never patched; fix its source")
