"""The result cache: one entry for each source file or code object, found by its content.

The key covers the content, the settings and the toolchain. A result that may depend on anything else,
such as another file or the working folder, is never stored.
"""

import json
import re
from hashlib import sha256
from typing import Any, Final

from wavefence import results
from wavefence.api import cache_store
from wavefence.api.session import current_session
from wavefence.api.toolchain import identify_toolchain
from wavefence.errors import InputError
from wavefence.formats.files import wide_encoding
from wavefence.formats.load import Unit, source_of
from wavefence.formats.program import ReadOptions
from wavefence.report.writer import Checked

_LARGEST_CODE_OBJECT: Final = 128 << 20  # a larger one stays mapped, and is not copied to be hashed
_RECORDS: Final[dict[str, type[results.Record]]] = {
    each.__name__: each
    for each in (
        results.FileReport,
        results.Finding,
        results.Place,
        results.Step,
        results.Race,
        results.RaceSide,
    )
}
_TYPE: Final = ""  # the key of a record's class
_LINE_MARKER: Final = rb"#[ \t]*(?:line[ \t]+)?\d+[ \t]+\x22"
_PASTED_DIRECTIVE: Final = rb"[\r\n:/][ \t]*(?:\.\w*)?\\"  # a macro's argument could make it `.include`


def _may_read_other_files(content: bytes, name: str, options: ReadOptions) -> bool:
    from wavefence.formats.assembly.source import PREPROCESSED_SUFFIXES

    if name.endswith(PREPROCESSED_SUFFIXES) or (options.macros and name.startswith("<")):
        return True
    text = content.lower()
    return bool(
        wide_encoding(content)
        or any(each in text for each in (b".include", b".incbin", b".altmacro"))
        or (b"wavefence:" in text and b".file" in text)  # comments are then looked for in that file too
        or re.search(_LINE_MARKER, text)
        or (b"\\" in text and re.search(_PASTED_DIRECTIVE, text))
    )


def _new_follower() -> Any:
    """Not the reader's own, which closes its zip files when it is given a code object in memory."""
    from wavefence.formats.binary.containers import Follower

    return Follower()


def _in_memory(unit: Unit, options: ReadOptions) -> Unit | None:
    """The unit with its own bytes as `content`. None if they are not all that it stands for."""
    handle = unit.handle
    if unit.problem or (handle is not None and handle.problem):
        return None
    if handle is None:
        content = source_of(unit)
        return None if _may_read_other_files(content, unit.path, options) else unit._replace(content=content)
    source = current_session().context.get(_new_follower).follow(handle, unit.content)
    if source.size > _LARGEST_CODE_OBJECT:
        return None
    return unit._replace(content=source.fetch(0, source.size), handle=handle._replace(route=()))


class Entry:
    """The place of one unit's result. Check `unit`, whose bytes are the ones that were hashed."""

    def __init__(self, folder: str, key: bytes, unit: Unit) -> None:
        self._folder = folder
        self._key = key
        self.unit = unit
        self._name = unit.name

    def _fields(self, record: results.Record) -> dict[str, object]:
        """The unit's own name is left out, since the same code may come again under another."""
        fields = {**vars(record), _TYPE: type(record).__name__}
        if fields.get("file") == self._name:
            fields["file"] = None
        return fields

    def _record(self, fields: dict[str, Any]) -> results.Record:
        record = object.__new__(_RECORDS[fields.pop(_TYPE)])
        if fields.get("file", "") is None:
            fields["file"] = self._name
        if "ranges" in fields:
            fields["ranges"] = list(map(tuple, fields["ranges"]))
        record.__dict__ = fields
        return record

    def read(self) -> Checked | None:
        content = cache_store.read(self._folder, self._key)
        if content is None:
            return None
        report, in_baseline, matched = json.loads(content, object_hook=self._record)
        report.path = self._name
        checked = Checked(self.unit.path, report)
        checked.in_baseline, checked.matched = in_baseline, matched
        return checked

    def write(self, checked: Checked) -> None:
        if checked.report.path == self._name:
            content = json.dumps([checked.report, checked.in_baseline, checked.matched], default=self._fields)
            cache_store.write(self._folder, self._key, content.encode())


class ResultCache:
    """For one run. It identifies the toolchain when first used, and so in the process that checks."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self.toolchain = b""

    def entry(self, unit: Unit, options: ReadOptions, settings: object) -> Entry | None:
        """`settings` is plain data: all else that the result depends on. None if it cannot be cached."""
        if self._folder is None:
            toolchain = identify_toolchain()
            self.toolchain = sha256(toolchain.encode()).digest()
            self._folder = cache_store.user_folder() if toolchain else ""
        try:
            loaded = _in_memory(unit, options) if self._folder else None
        except InputError:  # the check will report it
            return None
        if loaded is None:
            return None
        # A source's name says how to read it, and may show in messages.
        kind = unit.path if unit.handle is None else unit.handle.is_member
        key = sha256(self.toolchain + ascii((kind, vars(options), settings)).encode() + b"\0")
        key.update(loaded.content or b"")
        return Entry(self._folder, key.digest(), loaded)
