"""From a path or some bytes to programs. The content decides the format, not the name."""

import os
import re
from typing import Final, NamedTuple

from wavefence.context import Context
from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.binary.identify import HEAD_SIZE, Handle, is_binary
from wavefence.formats.program import Program, ReadOptions

LARGEST_SOURCE: Final = 2 << 30
_LFS_POINTER: Final = b"version https://git-lfs."
_MARK: Final = "wavefence:"


class Unit(NamedTuple):
    """One source file or code object, not read yet. It can be sent to another process."""

    path: str
    content: bytes | None = None  # if set, the path is only a name
    handle: Handle | None = None
    problem: str = ""  # if set, it stands for a path that is of no use, and opening it raises that
    archive: str = ""  # the zip file that a source is from

    @property
    def name(self) -> str:
        return self.path if self.handle is None else self.handle.name


def _read_whole(path: str) -> bytes:
    if not os.path.isfile(path) or os.path.getsize(path) <= LARGEST_SOURCE:
        content = files.read_bytes(path, LARGEST_SOURCE + 1)
        if len(content) <= LARGEST_SOURCE:
            return content
    message = f"a source file or a stream may have at most {LARGEST_SOURCE >> 30} GiB"
    raise InputError(message, files.display_name(path))


def units_of(path: str, content: bytes | None = None) -> list[Unit]:
    """One unit for a source, and one for each code object in a binary, which may have none."""
    if content is None and not os.path.isfile(path):  # a stream can be read only once
        content = _read_whole(path)
        path = files.display_name(path)
    if not is_binary(files.read_bytes(path, HEAD_SIZE) if content is None else content[:HEAD_SIZE]):
        return [Unit(path, content)]
    from wavefence.formats.binary.containers import Follower, find_code_objects

    try:
        follower, units = Follower(), []
        for handle in find_code_objects(path, content):
            if handle.is_source:
                text = follower.follow(handle, content)
                units.append(Unit(handle.name, text.fetch(0, text.size), archive=path))
            else:
                units.append(Unit(path, content, handle))
    except InputError as error:
        raise error.at(path) from None
    return units


def raw_unit(path: str, content: bytes | None = None) -> Unit:
    """A file of bare machine code."""
    from wavefence.formats.binary.raw import as_code_object

    name = files.display_name(path)
    try:
        code_object = as_code_object(_read_whole(path) if content is None else content)
    except InputError as error:
        raise error.at(name) from None
    return Unit(name, code_object, Handle(name, name, (), "", False))


def required_units(path: str, content: bytes | None = None) -> list[Unit]:
    """As `units_of`, but a binary without GPU code is an error. For a file that the user named."""
    units = units_of(path, content)
    if not units:
        raise InputError("this binary holds no AMD GPU code", files.display_name(path))
    return units


def source_of(unit: Unit) -> bytes:
    if unit.content is not None:
        return unit.content
    return _read_whole(unit.path)


def marked_lines(unit: Unit) -> dict[int, str]:
    """The lines that may have a `wavefence:` comment, by number."""
    content = source_of(unit)
    if _MARK.encode() not in content and not files.wide_encoding(content):
        return {}
    from wavefence.formats.assembly.source import Source

    return {number: line for number, line in enumerate(Source(content, unit.path).lines, 1) if _MARK in line}


def is_mir(content: bytes, name: str) -> bool:
    return name.endswith(".mir") or (
        b"\nbody:" in content and re.search(rb"\nbody:\s*\|", content) is not None
    )


def open_unit(unit: Unit, options: ReadOptions, context: Context | None = None) -> Program:
    """Units that share a context share its caches and its disassembler. None stands for a new one."""
    if unit.problem:
        raise InputError(unit.problem, unit.path)
    context = context or Context()
    if unit.handle is not None:
        from wavefence.formats.binary.reader import CodeObject

        return CodeObject(unit.handle, options, context, unit.content)
    content = source_of(unit)
    if content.startswith(_LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the file; fetch that with git lfs pull", unit.path)
    if is_mir(content, unit.path):
        from wavefence.formats.mir.program import MirProgram

        return MirProgram(files.decode_text(content, unit.path), unit.path, options, context)
    from wavefence.formats.assembly.reader import read_assembly

    try:
        return read_assembly(content, unit.path, options, context)
    except InputError:
        from wavefence.formats.recognition import uncompiled_language

        if problem := uncompiled_language(content, unit.path):
            raise InputError(problem, unit.path) from None
        raise
