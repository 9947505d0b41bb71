"""The files that a source includes."""

import os
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.source import Source
from wavefence.formats.files import read_bytes
from wavefence.formats.program import ReadOptions

MOST_INCLUDES: Final = 1000
LARGEST_INCLUDE: Final = 1 << 28


def include_path(arguments: str, including: Source, options: ReadOptions) -> str:
    """As llvm-mc looks, and then beside the file that asks. Empty if there is no such file."""
    name = arguments.strip()[1:-1]
    for folder in ("", *options.include_folders, os.path.dirname(including.name)):
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            plain = os.path.normpath(path)  # which is another file if `..` follows a link
            return plain if os.path.realpath(plain) == os.path.realpath(path) else path
    return ""


def sources_of(source: Source, options: ReadOptions) -> list[Source]:
    """The file, then all that it may include."""
    sources = [source]
    seen: set[str] = set()
    for each in sources:
        for statement in each.statements_of(".include") + each.statements_of(".INCLUDE"):
            path = include_path(statement.split()[1], each, options)
            if not path or path in seen:
                continue
            seen.add(path)
            if len(seen) > MOST_INCLUDES or os.path.getsize(path) > LARGEST_INCLUDE:
                limits = f"{MOST_INCLUDES} files of up to {LARGEST_INCLUDE >> 20} MiB"
                raise InputError(f"a source may include at most {limits}", each.name, statement.line)
            sources.append(Source(read_bytes(path), path))
    return sources
