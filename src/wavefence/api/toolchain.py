"""Identifies the programs that make a result: this build of wavefence, its libraries, Python and LLVM.

A file is known by its path, size and times, since reading them all would take longer than most checks.
Every write or replacement moves a file's change time, which no program can set back.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from typing import Final

from wavefence.api.session import LOADED_AT
from wavefence.errors import LlvmError
from wavefence.llvm.tools import find_tool

_LIBRARIES: Final = ("elftools", "msgpack", "yaml")  # those that interpret a unit's bytes
_LOADER_PATHS: Final = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")

_Stamp = tuple[str, int, int, int]


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return path, -1, 0, 0
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files_under(folder: str) -> list[str]:
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name != "__pycache__":
                files += _files_under(entry.path) if entry.is_dir() else [entry.path]
    return files


@cache
def _build() -> list[_Stamp]:
    """Empty if the files on disk may not be the code that is running."""
    try:
        files = _files_under(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    except OSError:  # as in a zip file
        return []
    files += [spec.origin for spec in map(PathFinder.find_spec, _LIBRARIES) if spec and spec.origin]
    stamps = sorted(map(_stamp, files))
    return [] if any(changed > LOADED_AT for *_, changed in stamps) else stamps


def _library_files(library: str) -> list[str]:
    """The library, and whatever may lead the dynamic loader to another."""
    folders = [each for name in _LOADER_PATHS for each in os.environ.get(name, "").split(os.pathsep) if each]
    others = [os.path.join(each, os.path.basename(library)) for each in folders]
    return [library if os.path.isabs(library) else "/etc/ld.so.cache", *filter(os.path.exists, others)]


def _llvm() -> list[_Stamp]:
    files: list[str] = []
    for name in ("llvm-mc", "llvm-objdump", "llvm-cxxfilt"):
        if name == "llvm-objdump" and files:  # it only leads to the library where llvm-mc is missing
            continue
        with suppress(LlvmError):
            tool = find_tool(name)
            library = tool.shared_library()
            files += [os.path.realpath(tool.path), *(_library_files(library) if library else [])]
    return list(map(_stamp, files))


def identify_toolchain() -> str:
    """Empty if it cannot be told."""
    build = _build()
    return ascii((sys.version, build, _llvm())) if build else ""
