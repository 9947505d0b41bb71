"""A `.S` file after Clang's C preprocessor, with every statement still on its own file's line.

The output is cut up again at its line markers, into one `Source` for each file, and an `#include` that
brought in code becomes an `.include`. So no later step needs to translate a line number.
"""

import os
import re
import tempfile
from typing import Final

from wavefence.errors import InputError, LlvmError
from wavefence.formats.assembly.directives import unescaped
from wavefence.formats.assembly.source import LARGEST_INCLUDE, MAX_INCLUDES, Source, sources_of
from wavefence.formats.assembly.target_id import find_target
from wavefence.formats.files import decode_text, encode_text, read_bytes
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import Target
from wavefence.llvm import signals
from wavefence.llvm.tools import Tool, complaint, find_tool

LONGEST_RUN: Final = 60.0  # seconds
MAX_MEMORY: Final = 1 << 30
_MAX_SKIPPED: Final = 1 << 24  # lines that markers may skip in all; `#line` can name any number
_MARKER: Final = r'# (\d{1,10}) "((?:[^"\\]|\\.)*)"((?: \d)*)\r?$'
_ERROR: Final = r"(?m)^(.*?):(\d+):\d+: (?:fatal )?error: (.*)"
_FLAGS: Final = ["-E", "-x", "assembler-with-cpp", "-w", "-nogpulib", "-fno-crash-diagnostics"]


class _File:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[str] = []
        self.headers: dict[int, Source] = {}

    def go_to(self, number: int) -> None:
        """Makes the next line this one, unless there is code on it already."""
        while self.lines and len(self.lines) >= number and not self.lines[-1].strip():
            self.lines.pop()
        self.lines += [""] * (number - 1 - len(self.lines))

    def include(self, header: "_File", number: int) -> None:
        source = header.source()
        if any(each.text or each.labels for each in source.statements()):
            self.go_to(number)
            self.lines.append('.include "header"')
            self.headers[len(self.lines)] = source

    def source(self) -> Source:
        source = Source(encode_text("\n".join(self.lines)), self.name)
        source.headers = self.headers
        return source


def _split(output: str, name: str) -> Source:
    open_files = [_File(name)]
    skipped = 0
    for line in output.split("\n"):
        marker = re.match(_MARKER, line) if line.startswith("# ") else None
        if marker is None:
            open_files[-1].lines.append(line)
            continue
        number = int(marker[1])
        if marker[3].startswith(" 1"):
            open_files.append(_File(os.path.normpath(unescaped(marker[2]))))
        header = open_files.pop() if marker[3].startswith(" 2") and len(open_files) > 1 else None
        skipped += max(number - len(open_files[-1].lines), 0)
        if skipped > _MAX_SKIPPED:
            raise InputError(f"its line markers skip more than {_MAX_SKIPPED:,} lines", name)
        if header is not None:
            open_files[-1].include(header, number - 1)
        open_files[-1].go_to(number)
    while len(open_files) > 1:  # the file's own markers need not be paired
        header = open_files.pop()
        open_files[-1].include(header, len(open_files[-1].lines) + 1)
    return open_files[0].source()


def _run(clang: Tool, source: Source, target: Target | None, options: ReadOptions) -> Source:
    with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
        copy, output = os.path.join(folder, "wavefence-source"), os.path.join(folder, "wavefence-output")
        with open(copy, "wb") as file:
            file.write(encode_text("\n".join(source.lines)))
        arguments = [*_FLAGS, "--target=amdgcn-amd-amdhsa", "-iquote" + (os.path.dirname(source.name) or ".")]
        if target is not None:
            arguments.append(f"-mcpu={target.gpu}")
            arguments += ["-mwavefrontsize64"] * (not target.wave32)
        arguments += [f"-I{each or '.'}" for each in options.include_folders]
        arguments += [f"-D{each}" for each in options.macros]
        result = clang.run_bounded([*arguments, "-o", output, copy], LONGEST_RUN, MAX_MEMORY, LARGEST_INCLUDE)
        if not result.status:
            return _split(decode_text(read_bytes(output), source.name), source.name)
    if target is not None and "invalid target ID" in result.stderr:
        raise LlvmError(f"{clang.path} does not know {target.gpu}, so a later Clang is needed")
    error = re.search(_ERROR, result.stderr)
    if error is None:
        raise LlvmError(f"clang failed: {complaint(result)}")
    hint = "; give its folder with -I" if error[3].endswith("file not found") else ""
    message = f"the C preprocessor stopped: {error[3]}{hint}"
    if error[1].startswith("<"):  # the command line
        raise InputError(message, source.name)
    raise InputError(message, source.name if error[1] == copy else os.path.normpath(error[1]), int(error[2]))


def _first_guess(source: Source, options: ReadOptions) -> Target | None:
    if options.mcpu:
        return find_target([Source(b"", source.name)], options)
    try:
        return find_target([source], options)
    except InputError:  # a macro may stand for the name, or `#if` may choose among several
        return None


def preprocessed(source: Source, options: ReadOptions) -> Source:
    """Raises InputError for a fault in the source, and LlvmError if Clang cannot do the job."""
    clang = find_tool("clang")
    guess = _first_guess(source, options)
    expanded = _run(clang, source, guess, options)
    sources = sources_of(expanded, options)
    if len(sources) > MAX_INCLUDES:
        raise InputError(f"a source may include at most {MAX_INCLUDES} files", source.name)
    target = find_target(sources, options)
    if target is not None and (guess is None or guess.gpu != target.gpu):  # for macros such as __gfx942__
        return _run(clang, source, target, options)
    return expanded
