"""The source lines of a compiler's assembly, from `.file` and `.loc`.

`.loc` has only the innermost line. Newer LLVM lists the inlined calls in a comment after it. Otherwise
they are only in the `.debug_info` that the file spells out, which must be assembled to be read.
"""

import os
import re
from bisect import bisect_right
from typing import TYPE_CHECKING, Final

from wavefence.errors import InputError, LlvmError
from wavefence.formats.assembly.directives import unescaped
from wavefence.formats.assembly.source import Source
from wavefence.formats.debug_lines import DebugLines, Frame, known_frames
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa.target import Target

if TYPE_CHECKING:
    from wavefence.formats.binary.dwarf import DwarfReader
    from wavefence.formats.binary.elf import Symbol

_STRING: Final = r'"((?:[^"\\]|\\.)*)"'
_FILE: Final = rf"\s*\.file\s+(\d{{1,9}})\s+{_STRING}(?:\s+{_STRING})?"
_LOC: Final = r"\s*\.loc\s+(\d{1,9})\s+(\d{1,9})(?:\s+(\d{1,9}))?"
_CALL: Final = r"(.*):(\d{1,9}):(\d{1,9})|(.*):(\d{1,9})"
_END_OF_FUNCTION: Final = r"\s*(?:\.size\s|\.Lfunc_end\d+:)"
_INLINE_ASSEMBLY: Final = r"\s*;+\s*#ASM(START|END)\b"
# What moves no code, and may be newer than the installed LLVM, as Triton's directives are.
_NEEDLESS: Final = (
    r"(?m)^[ \t]*\.(?:(amdhsa_kernel|amdgpu_metadata)\b(?s:.*?)(?:\.end_\1|\Z)"
    r"|amdgcn_target|amd_amdgpu_isa|amdhsa_code_object_version|prefalign|cfi_|amdgpu_(?!lds)|end_amdgpu_).*"
)
_LABEL: Final = ".Lwavefence.loc."


class LocLines(DebugLines):
    def __init__(self, source: Source, target: Target) -> None:
        self._source = source
        self._target = target
        self._paths: dict[int, str] = {}  # by file number
        self._folder = ""  # the compiler's working folder, which DWARF 5 has with file 0
        self._changes: list[int] = []  # the lines at which a `.loc` comes into force or ends
        self._borders: list[int] = []  # the lines of `#ASMSTART` and `#ASMEND`, in turn
        self._known: dict[int, list[Frame]] = {0: []}
        self._dwarf: DwarfReader | None = None
        self._labels: dict[str, Symbol] | None = None
        text = source.text
        self._has_calls_in_dwarf = ".debug_info" in text and (
            "DW_TAG_inlined_subroutine" in text or "DW_TAG_" not in text
        )
        self._has_calls_in_comments = "@[" in text
        for number, line in enumerate(source.lines, 1):
            if "." in line or "#" in line:
                self._index(line, number)

    def _index(self, line: str, number: int) -> None:
        if (".loc" in line and re.match(_LOC, line)) or re.match(_END_OF_FUNCTION, line):
            self._changes.append(number)
        elif ".file" in line:
            file = re.match(_FILE, line)
            if file:
                folder, name = ("", file[2]) if file[3] is None else (unescaped(file[2]), file[3])
                self._paths[int(file[1])] = os.path.join(folder, unescaped(name))
                if file[1] == "0":
                    self._folder = folder if os.path.isabs(folder) else ""
        elif "#ASM" in line:
            border = re.match(_INLINE_ASSEMBLY, line)
            if border and (border[1] == "END") == (len(self._borders) % 2 == 1):
                self._borders.append(number)

    def _line_of(self, site: Site) -> int:
        """In this file: for the body of a macro or an include, that of the outermost call."""
        origin = site.origin
        return origin.expanded_from[-1][1] if origin is not None and origin.expanded_from else site.line

    def _path(self, number: int) -> str:
        path = self._paths.get(number, "")
        return os.path.join(self._folder, path) if path else ""

    def frames(self, site: Site, function: Function) -> list[Frame]:
        index = bisect_right(self._changes, self._line_of(site))
        number = self._changes[index - 1] if index else 0
        if number not in self._known:
            self._known[number] = self._read(number)
        return self._known[number]

    def _read(self, number: int) -> list[Frame]:
        line = self._source.lines[number - 1]
        loc = re.match(_LOC, line)
        if loc is None:
            return []
        own = known_frames([(self._path(int(loc[1])), int(loc[2]), int(loc[3] or 0))])
        # The comment on line 0 has no calls.
        calls = self._calls_in_comment(line) if own and self._has_calls_in_comments else None
        if calls is None:
            calls = self._assembled_frames(number)[len(own) :] if self._has_calls_in_dwarf else []
        return own + calls

    def _calls_in_comment(self, line: str) -> list[Frame] | None:
        """As in `a.h:6:3 @[ b.hip:11:9 ]`. None if a name fits several files."""
        calls: list[tuple[str, int, int]] = []
        for part in line.split("@[")[1:]:
            call = re.match(_CALL, part.strip())
            if call is None:
                return None
            name = os.path.normpath(call[1] or call[4] or "")
            paths = {os.path.normpath(self._path(number)) for number in self._paths}
            fitting = [each for each in paths if each == name or each.endswith(os.sep + name)]
            if len(fitting) > 1:
                return None
            calls.append((fitting[0] if fitting else name, int(call[2] or call[5]), int(call[3] or 0)))
        return known_frames(calls)

    def _assembled_frames(self, number: int) -> list[Frame]:
        if self._labels is None:
            try:
                self._labels = self._assemble()
            except (InputError, LlvmError):  # the innermost line is still known
                self._labels = {}
        label = self._labels.get(f"{_LABEL}{number}")
        if label is None or self._dwarf is None:
            return []
        return self._dwarf.frames(label.section, label.offset)

    def _assemble(self) -> "dict[str, Symbol]":
        """Assembles the file with a label at each `.loc`, and returns the labels."""
        from wavefence.formats.assembly.llvm_mc import assemble_with_debug_info
        from wavefence.formats.binary.dwarf import DwarfReader
        from wavefence.formats.binary.elf import Elf
        from wavefence.formats.binary.sources import InMemory

        lines = re.sub(
            _NEEDLESS, lambda found: "\n" * found[0].count("\n"), "\n".join(self._source.lines)
        ).split("\n")
        for number in self._changes:
            lines[number - 1] = f"{_LABEL}{number}: {lines[number - 1]}"
        file = Elf(InMemory(assemble_with_debug_info("\n".join(lines), self._target)))
        self._dwarf = DwarfReader(file)
        return {each.name: each for each in file.symbols()}

    def marks_inline_assembly(self) -> bool:
        return True

    def inline_statement(self, site: Site, function: Function) -> object:
        index = bisect_right(self._borders, self._line_of(site))
        return index if index % 2 else None

    def close(self) -> None:
        if self._dwarf is not None:
            self._dwarf.close()
