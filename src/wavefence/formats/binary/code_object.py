"""One ELF code object as a `Program`."""

from collections.abc import Iterator
from typing import Final

from wavefence.context import Context
from wavefence.errors import FixError, InputError
from wavefence.formats.assembly.spelling import spell
from wavefence.formats.binary import elf
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.decoder import why_undecodable
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.reader import Handle
from wavefence.formats.binary.sources import Source
from wavefence.formats.binary.targets import file_target, gpu_of
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Instruction, Site

# What a bundle may hold in place of machine code, by its first bytes.
_NOT_YET_COMPILED: Final = {
    b"BC\xc0\xde": "LLVM bitcode",
    b"\xde\xc0\x17\x0b": "LLVM bitcode",
    b"\3\2\x23\7": "SPIR-V",
}


class CodeObject(Program):
    """Raises InputError if it is damaged. If it cannot be decoded, it has a gap and no functions."""

    def __init__(self, handle: Handle, source: Source, options: ReadOptions, context: Context) -> None:
        super().__init__(handle.name, "")
        self._context = context
        self._layout: Layout | None = None
        try:
            reason = self._read(source, options, handle.is_member)
        except InputError as error:
            raise error.at(handle.name) from None
        if reason:
            self.gaps.append(Gap(reason))

    def _read(self, source: Source, options: ReadOptions, is_member: bool) -> str:
        """Returns why its code cannot be checked, if so."""
        magic = source.head(0, 4)
        if magic in _NOT_YET_COMPILED:
            return f"this is {_NOT_YET_COMPILED[magic]}, not machine code"
        if magic != elf.MAGIC or not elf.is_for_gpu(source) or not elf.is_elf64(source):
            raise InputError("this is not a 64-bit ELF code object for an AMD GPU")
        file = elf.Elf(source)
        machine = file.flags & 0xFF
        self.gpu = gpu_of(file) or ("" if machine else options.mcpu)
        if not machine and not self.gpu:
            raise InputError("this code object does not name its GPU; give it with --mcpu")
        if not self.gpu:
            return f"it is for a GPU that wavefence does not know (EF_AMDGPU_MACH {machine:#x})"
        layout = Layout(file, file_target(file, self.gpu, options))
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

    def spell(self, instruction: Instruction, function: Function) -> str:
        return spell(instruction, function.target)

    def edited(self, edits: list[Edit]) -> Edited:
        raise FixError(f"{self.name} is a binary, which is checked but never patched; fix its source")
