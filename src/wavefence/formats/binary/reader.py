"""Telling binaries from text, and getting at their code objects. Importing this costs next to nothing."""

from typing import Final, NamedTuple

from wavefence.errors import InputError
from wavefence.formats.program import Program, ReadOptions

HEAD_SIZE: Final = 24  # how much of a file `is_binary` needs
_MAGICS: Final = (b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"!<arch>\n")


def is_binary(head: bytes) -> bool:
    """Whether a file that starts so is ELF, an offload bundle or a static library."""
    return head.startswith(_MAGICS) or (head.startswith(b"CCOB") and head[5:6] == b"\0")


class Handle(NamedTuple):
    """Where one code object is. It is small and can be pickled, to be opened in another process."""

    path: str
    name: str  # the path, and in a container the target too: `librocrand.so(gfx90a:xnack-)`
    route: tuple[tuple[int, int], ...]
    problem: str  # if set, it stands for a damaged part of the file, and opening it raises that


def find_code_objects(path: str, content: bytes | None = None) -> list[Handle]:
    """No handles if the file holds no AMD GPU code. Given its content, the path is only a name."""
    from wavefence.formats.binary.containers import find_members
    from wavefence.formats.binary.sources import Memory, map_file

    members = find_members(map_file(path) if content is None else Memory(content))
    return [
        Handle(path, f"{path}({each.label})" if each.label else path, each.route, each.problem)
        for each in members
    ]


def open_code_object(handle: Handle, options: ReadOptions, content: bytes | None = None) -> Program:
    """Raises InputError if it is damaged, and LlvmError if there is no LLVM to decode it."""
    from wavefence.formats.binary.code_object import CodeObject
    from wavefence.formats.binary.containers import follow
    from wavefence.formats.binary.sources import Memory, map_file

    if handle.problem:
        raise InputError(handle.problem, handle.name)
    try:
        source = follow(map_file(handle.path) if content is None else Memory(content), handle.route)
    except InputError as error:
        raise error.at(handle.name) from None
    return CodeObject(handle.name, source, options)
