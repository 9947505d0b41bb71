"""Reading and writing whole files, with `-` for the standard streams."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterable
from typing import BinaryIO

from wavefence.errors import InputError
from wavefence.llvm import signals

STANDARD_STREAM = "-"
_PIECE_SIZE = 1 << 20
_MAX_LINKS = 40


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def _read_stream(stream: BinaryIO, limit: int) -> bytes:
    """Reads in pieces, since `read(limit)` would allocate that much memory at once."""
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
    """Decodes UTF-8 so that `encode_text` restores any invalid bytes."""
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
    """Write all of it or nothing. A file that is there keeps its mode, owner, attributes and links."""
    if path == STANDARD_STREAM:
        sys.stdout.buffer.writelines(content)
        sys.stdout.buffer.flush()
        return
    try:
        descriptor = _descriptor_named(path)
        if descriptor is not None:  # opening it anew would empty a file that the shell appends to
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.writelines(content)
        elif os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null or a pipe
            with open(path, "wb") as device:
                device.writelines(content)
        else:
            with signals.unwinding():
                _replace(os.path.realpath(path), content)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def _descriptor_named(path: str) -> int | None:
    """The open file that a path such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) in ("/dev/fd", os.path.realpath("/proc/self/fd")):
            return int(name) if os.path.lexists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _attributes(path: str) -> dict[str, bytes]:
    """A file's extended attributes, which include its access control lists."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # not every file system has them
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return {}


def _copy_attributes(temporary: str, path: str) -> bool:
    """Copies the file's owner, mode and attributes. Returns whether a rename would then lose nothing."""
    old, attributes = os.stat(path), _attributes(path)
    with contextlib.suppress(AttributeError, OSError):  # not everywhere, and not for everyone
        os.chown(temporary, old.st_uid, old.st_gid)
    os.chmod(temporary, old.st_mode)
    if sys.platform == "linux":
        for name, value in attributes.items():
            with contextlib.suppress(OSError):
                os.setxattr(temporary, name, value)
    new = os.stat(temporary)
    has_owner = (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid)
    return old.st_nlink == 1 and has_owner and _attributes(temporary) == attributes


def _overwrite(path: str, content: bytes) -> None:
    """Writes in place, where a rename would lose links or attributes. A failure restores the content."""

    def put(data: bytes) -> None:
        with open(path, "r+b") as file:
            file.write(data)
            file.truncate()
            file.flush()
            os.fsync(file.fileno())

    old = read_bytes(path)
    with signals.deferred():
        try:
            put(content)
        except BaseException:
            put(old)
            raise


def _replace(path: str, content: Iterable[bytes]) -> None:
    temporary = os.path.join(os.path.dirname(path), f".wavefence-{os.urandom(8).hex()}")
    exists = os.path.exists(path)
    if exists and not os.access(path, os.W_OK):  # renaming would get round that
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with open(temporary, "xb") as file:
            if exists and not _copy_attributes(temporary, path):
                _overwrite(path, b"".join(content))
                return
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
