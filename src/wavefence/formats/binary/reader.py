"""One ELF code object as a `Program`, for the GPU and the modes that its header names.

Source: LLVM's AMDGPUUsage, "ELF Code Object".
"""

import struct
from collections.abc import Iterator
from typing import Final

from wavefence.context import Context
from wavefence.errors import FixError, InputError
from wavefence.formats.binary import elf
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.containers import Follower
from wavefence.formats.binary.decoder import why_undecodable
from wavefence.formats.binary.identify import BITCODE_MAGICS, ELF_MAGIC, Handle
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.sources import ByteSource
from wavefence.formats.debug_lines import DebugLines
from wavefence.formats.gpu_names import gpu_of_machine, version_2_target
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Site
from wavefence.isa.newer import relative_of
from wavefence.isa.target import HSA_TRIPLE, Target, get_target

# What a bundle may hold in place of machine code, by its first bytes.
_NOT_YET_COMPILED: Final = {**dict.fromkeys(BITCODE_MAGICS, "LLVM bitcode"), b"\3\2\x23\7": "SPIR-V"}
_HSA: Final = 64
_TRIPLES: Final = {_HSA: HSA_TRIPLE, 65: "amdgcn-amd-amdpal", 66: "amdgcn-mesa-mesa3d"}
_SETTINGS: Final = {2: "-", 3: "+"}  # 0 is unsupported and 1 is either
_NT_AMD_HSA_ISA_VERSION: Final = 3
_NT_AMDGPU_METADATA: Final = 32
_ISA_VERSION: Final = "<4xIII"


def _noted_target(file: elf.Elf) -> str:
    """The target ID in the note of code object version 2, whose header may name no GPU."""
    for note in file.notes(b"AMD", _NT_AMD_HSA_ISA_VERSION):
        if len(note) >= struct.calcsize(_ISA_VERSION):
            return version_2_target(*struct.unpack_from(_ISA_VERSION, note))
    return ""


def _newer_gpu(file: elf.Elf) -> str:
    """The GPU that the metadata names, if it is a later one of a family that we know."""
    import msgpack

    for note in file.notes(b"AMDGPU", _NT_AMDGPU_METADATA):
        try:
            target = msgpack.unpackb(note)["amdhsa.target"]
        except (ValueError, KeyError, TypeError, msgpack.UnpackException):
            continue
        gpu = str(target).split("-", 4)[-1].partition(":")[0]
        if relative_of(gpu):
            return gpu
    return ""


def _header_features(file: elf.Elf) -> list[str]:
    if file.os_abi != _HSA or file.abi_version == 1:  # one bit, for "on or either"
        return [] if file.flags & 0x100 else ["-xnack"]
    if file.abi_version == 0:
        return [] if file.flags & 1 or "xnack+" in _noted_target(file) else ["-xnack"]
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
            source = context.get(Follower).follow(handle, content)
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
        if machine:
            self.gpu = gpu_of_machine(machine) or _newer_gpu(file)
        else:
            self.gpu = _noted_target(file).partition(":")[0] or options.mcpu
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
            self.note_target(layout.target)
        return reason

    def functions(self) -> Iterator[Function]:
        if self._layout is None:
            return iter([])
        return read_functions(BinaryListing(self._layout, self._context))

    def text_at(self, site: Site) -> str:
        return site.instruction.text

    def debug_lines(self) -> DebugLines:
        if self._layout is None or self._layout.file.named(".debug_line") is None:
            return DebugLines()
        from wavefence.formats.binary.dwarf import DwarfLines

        return DwarfLines(self._layout)

    def edited(self, edits: list[Edit]) -> Edited:
        raise FixError(f"{self.name} is a binary, which is checked but never patched; fix its source")
