"""A document at one moment, with the editor's unsaved text for the files that it includes."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

from wavefence.api.checking import Checker
from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.assembly.source import MAX_INCLUDES, PREPROCESSED_SUFFIXES, Source, include_path
from wavefence.formats.load import Unit, is_mir, source_of
from wavefence.formats.recognition import AMDGPU_LINE
from wavefence.llvm import signals

_CPP_INCLUDE: Final = re.compile(r'[ \t]*#[ \t]*include[ \t]*("[^"\0]+")')
_AMDGPU_MIR: Final = re.compile(r"amdgcn|\$[sva]gpr\d|\$exec|\b(?:[SV]|DS)_[A-Z]")


class Snapshot(NamedTuple):
    number: int  # no two snapshots have the same
    path: str
    texts: dict[str, str]  # of all open documents, by real path
    checker: Checker

    @property
    def text(self) -> str:
        return self.texts[os.path.realpath(self.path)]


def _includes(source: Source, snapshot: Snapshot) -> Iterator[tuple[int, str, str]]:
    """The line, the quoted name and the path of each `.include` or `#include` that names a file."""
    folders = os.path.dirname(source.name), *snapshot.checker.options.include_folders
    for number, line in enumerate(source.lines if snapshot.path.endswith(PREPROCESSED_SUFFIXES) else [], 1):
        if found := _CPP_INCLUDE.match(line):
            places = [os.path.join(folder, found[1][1:-1]) for folder in folders]
            for path in list(filter(os.path.isfile, places))[:1]:
                yield number, found[1], path
    with suppress(InputError):  # which the check will report
        for statement in source.statements_of(".include") + source.statements_of(".INCLUDE"):
            name = statement.split()[1].strip()
            if path := include_path(name, source, snapshot.checker.options):
                yield statement.line, name, path


class Sources:
    """A snapshot's files. Includes are read from disk, so if one is unsaved, all are copied."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._folder = ""  # the copies are under it, each at its own real path
        self._main = Source(files.encode_text(snapshot.text), snapshot.path)
        self.included: dict[str, Source] = {}  # by real path
        self._has_unsaved = False
        waiting = [self._main]
        while waiting and len(self.included) <= MAX_INCLUDES:
            for _, _, path in _includes(waiting.pop(), snapshot):
                real = os.path.realpath(path)
                if real not in self.included:
                    waiting.append(self.included.setdefault(real, self._read(path, real)))

    def _read(self, path: str, real: str) -> Source:
        saved, text = source_of(Unit(path)), self._snapshot.texts.get(real)
        content = saved if text is None else files.encode_text(text)
        self._has_unsaved |= content != saved
        return Source(content, path)

    @property
    def is_amdgpu(self) -> bool:
        """Editors have one file type for the assembly of every processor."""
        if is_mir(files.encode_text(self._main.text), self._main.name):
            return _AMDGPU_MIR.search(self._main.text) is not None
        return any(
            AMDGPU_LINE.search(files.encode_text(each.text)) for each in (self._main, *self.included.values())
        )

    def _redirected(self, source: Source) -> bytes:
        """Its text, line for line, with each include naming the copy."""
        lines = source.lines.copy()
        for number, name, path in _includes(source, self._snapshot):
            copy = f'"{self._folder}{os.path.realpath(path)}"'
            lines[number - 1] = lines[number - 1].replace(name, copy, 1)
        return source.encode(lines)

    @contextmanager
    def as_unit(self) -> Iterator[Unit]:
        """The unit can be read only inside the block."""
        if not self._has_unsaved:
            yield Unit(self._main.name, files.encode_text(self._snapshot.text))
            return
        with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
            self._folder = os.path.realpath(folder)
            for path, source in self.included.items():
                os.makedirs(os.path.dirname(self._folder + path), exist_ok=True)
                with open(self._folder + path, "wb") as copy:
                    copy.write(self._redirected(source))
            yield Unit(self._main.name, self._redirected(self._main))

    def restored(self, text: str) -> str:
        """A path or a message, with the user's files named in place of the copies."""
        return text.replace(self._folder, "") if self._folder else text

    def real_path(self, file: str) -> str:
        return os.path.realpath(self.restored(file))
