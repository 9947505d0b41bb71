"""Random access to bytes with bounds checks: a mapped file, a part of one, or a compressed stream."""

import io
import mmap
import os
import stat
import struct
from abc import ABC, abstractmethod
from typing import Any, Final, Protocol

from wavefence.errors import InputError
from wavefence.formats.files import read_bytes

GIB: Final = 1 << 30
LARGEST_FILE: Final = 64 * GIB
LARGEST_INFLATED: Final = 16 * GIB
ZLIB: Final = 0
ZSTD: Final = 1
# Compressed bytes are fed in steps this small, since zstd can inflate one step to 32 MiB.
_FEED: Final = 1024


class ByteSource(ABC):
    def __init__(self, size: int) -> None:
        self.size = size

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise InputError(
                f"cut off or corrupt: {what} would end at byte {offset + size:,}, but there are {self.size:,}"
            )

    def read(self, offset: int, size: int, what: str) -> bytes:
        """Exactly these bytes. `what` names them in the error if they are not all there."""
        self.require(offset, size, what)
        return self.fetch(offset, size)

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def head(self, offset: int, size: int) -> bytes:
        """As many of these bytes as there are."""
        return self.fetch(offset, min(size, self.size - offset)) if offset < self.size else b""

    @abstractmethod
    def fetch(self, offset: int, size: int) -> bytes:
        """Bytes that are known to be within bounds."""


class InMemory(ByteSource):
    def __init__(self, content: bytes | mmap.mmap) -> None:
        super().__init__(len(content))
        self._content = content

    def fetch(self, offset: int, size: int) -> bytes:
        return self._content[offset : offset + size]


def map_file(path: str) -> ByteSource:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return InMemory(read_bytes(path))
        if status.st_size > LARGEST_FILE:
            raise InputError(f"it is larger than the limit of {LARGEST_FILE // GIB} GiB", path)
        with open(path, "rb") as file:
            return InMemory(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None


class Window(ByteSource):
    def __init__(self, whole: ByteSource, offset: int, size: int, what: str) -> None:
        whole.require(offset, size, what)
        super().__init__(size)
        self._whole = whole
        self._offset = offset

    def fetch(self, offset: int, size: int) -> bytes:
        return self._whole.fetch(self._offset + offset, size)


class Reader(io.RawIOBase):
    """A source as a file, for a library that wants one."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._source.size}[whence]
        if at < 0:
            raise OSError("it points before its own start")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        content = self._source.head(self._at, self._source.size if size < 0 else size)
        self._at += len(content)
        return content


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, /) -> bytes: ...


def _decompressor(method: int) -> tuple[_Decompressor, type[Exception]]:
    if method == ZLIB:
        import zlib

        return zlib.decompressobj(), zlib.error
    import zstandard

    # The bundler's window is as large as its input, so that one GPU's code can refer to another's.
    return zstandard.ZstdDecompressor(max_window_size=2 * GIB).decompressobj(), zstandard.ZstdError


class Inflated(ByteSource):
    """Only the piece last inflated is kept. Reading forwards is cheap; going back starts again."""

    def __init__(self, packed: ByteSource, method: int, size: int) -> None:
        if method not in (ZLIB, ZSTD):
            raise InputError(f"the bundle is compressed by an unknown method, {method}")
        if size > LARGEST_INFLATED:
            raise InputError(f"the bundle inflates to more than the limit of {LARGEST_INFLATED // GIB} GiB")
        super().__init__(size)
        self._packed = packed
        self._method = method
        self._stream, self._error = _decompressor(method)
        self._fed = 0
        self._piece = b""
        self._piece_start = 0

    def _advance(self) -> None:
        feed = self._packed.head(self._fed, _FEED)
        if self._stream.eof or not feed:
            raise InputError("cut off or corrupt: the compressed bundle ends early")
        self._fed += len(feed)
        self._piece_start += len(self._piece)
        try:
            self._piece = self._stream.decompress(feed)
        except self._error as error:
            if "not enough memory" in str(error):  # zstd's words
                raise MemoryError from None
            raise InputError(f"the compressed bundle is corrupt: {error}") from None
        if self._piece_start + len(self._piece) > self.size:
            raise InputError("the compressed bundle is corrupt: it inflates to more than its header says")

    def fetch(self, offset: int, size: int) -> bytes:
        if offset < self._piece_start:
            self._stream, self._error = _decompressor(self._method)
            self._fed, self._piece, self._piece_start = 0, b"", 0
        parts: list[bytes] = []
        while True:
            start = self._piece_start
            if start + len(self._piece) > offset:
                parts.append(self._piece[max(offset - start, 0) : offset + size - start])
            if start + len(self._piece) >= offset + size:
                return b"".join(parts)
            self._advance()

    def verify(self) -> int:
        """Inflate the rest, which checks the stream, and return how many bytes it takes packed."""
        while not self._stream.eof or self._piece_start + len(self._piece) < self.size:
            self._advance()
        return self._fed - len(self._stream.unused_data)
