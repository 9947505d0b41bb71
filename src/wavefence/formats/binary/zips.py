"""Wheels and other zip files. A member is never written to a file under its own name."""

import mmap
import shutil
import tempfile
import zipfile
import zlib
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary.sources import GIB, ByteSource, InMemory, Reader

LARGEST_MEMBER: Final = 16 * GIB
_LARGEST_IN_MEMORY: Final = 64 << 20
# zipfile inflates the other methods without a bound on memory.
_METHODS: Final = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# The last is what zipfile raises for an unknown version or flag in a header.
_DAMAGE: Final = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError)


class Zip:
    """Raises InputError. It keeps the member that was last asked for."""

    def __init__(self, source: ByteSource) -> None:
        try:
            self._file = zipfile.ZipFile(Reader(source))
        except _DAMAGE as error:
            raise InputError(f"this zip file is cut off or corrupt: {error}") from None
        self._members = [each for each in self._file.infolist() if each.file_size]
        self.names = [each.filename for each in self._members]
        self._last_index = -1
        self._last: ByteSource = InMemory(b"")

    def size_of(self, index: int) -> int:
        return self._members[index].file_size

    def _readable(self, index: int) -> zipfile.ZipInfo:
        if index >= len(self._members):
            raise InputError("the zip file has changed while it was being checked")
        member = self._members[index]
        if member.flag_bits & 1:
            raise InputError("it is encrypted; unzip it first")
        if member.compress_type not in _METHODS:
            raise InputError("it is compressed by another method than deflate; unzip it first")
        return member

    def head(self, index: int, size: int) -> bytes:
        try:
            with self._file.open(self._readable(index)) as stream:
                return stream.read(size)
        except _DAMAGE as error:
            raise InputError(f"cannot unzip it: {error}") from None

    def member(self, index: int) -> ByteSource:
        if index != self._last_index:
            try:
                self._last = self._inflated(self._readable(index))
            except _DAMAGE as error:
                raise InputError(f"cannot unzip it: {error}") from None
            self._last_index = index
        return self._last

    def _inflated(self, member: zipfile.ZipInfo) -> ByteSource:
        """zipfile stops at the size that the header states, and checks the CRC."""
        if member.file_size > LARGEST_MEMBER:
            raise InputError(f"it unzips to more than the limit of {LARGEST_MEMBER // GIB} GiB")
        with self._file.open(member) as stream:
            if member.file_size <= _LARGEST_IN_MEMORY:
                return InMemory(stream.read(member.file_size))
            with tempfile.TemporaryFile() as file:
                shutil.copyfileobj(stream, file)
                file.flush()
                return InMemory(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
