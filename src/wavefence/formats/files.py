"""Reading and writing whole files, with `-` for the standard streams."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterable
from typing import BinaryIO

from wavefence.errors import InputError

STANDARD_STREAM = "-"
_PIECE_SIZE = 1 << 20


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def _read_stream(stream: BinaryIO, limit: int) -> bytes:
    """In pieces, since `read(limit)` would take that much memory at once."""
    content = io.BytesIO()
    while not 0 <= limit <= content.tell() and (piece := stream.read(_PIECE_SIZE)):
        content.write(piece)
    return content.getvalue()


def read_bytes(path: str, limit: int = -1) -> bytes:
    try:
        if path == STANDARD_STREAM:
            return _read_stream(sys.stdin.buffer, limit)
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return file.read(min(limit, size)) if os.path.isfile(path) else _read_stream(file, limit)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", display_name(path)) from None
    except ValueError:
        raise InputError("no file can have this name", path) from None


def decode_text(content: bytes, name: str) -> str:
    """Bytes that are not UTF-8 survive the way back through `encode_text`."""
    if b"\0" in content:
        raise InputError("this is a binary file, not text", name)
    return content.decode("utf-8", "surrogateescape")


def wide_encoding(content: bytes) -> str:
    """The kind of UTF-16 that its byte-order mark names, if it has one."""
    return {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(content[:2], "")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def write_bytes(path: str, content: bytes) -> None:
    write_pieces(path, [content])


def write_pieces(path: str, content: Iterable[bytes]) -> None:
    """Write all of it or nothing. A file that is there keeps its mode and owner, and a link stays a link."""
    if path == STANDARD_STREAM:
        sys.stdout.buffer.writelines(content)
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null or a pipe
            with open(path, "wb") as device:
                device.writelines(content)
        else:
            _replace(os.path.realpath(path), content)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def _replace(path: str, content: Iterable[bytes]) -> None:
    draft = os.path.join(os.path.dirname(path), f".wavefence-{os.urandom(8).hex()}")
    old = os.stat(path) if os.path.exists(path) else None
    if old and not os.access(path, os.W_OK):  # renaming would get round that
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with open(draft, "xb") as file:
            if old:
                with contextlib.suppress(AttributeError, OSError):  # not everywhere, and not for everyone
                    os.chown(draft, old.st_uid, old.st_gid)
                os.chmod(draft, old.st_mode)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
