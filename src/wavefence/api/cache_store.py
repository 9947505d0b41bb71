"""A folder of entries, bounded in size, that any number of processes may share without a lock.

An entry appears by a rename, and carries a checksum of its key and its content. So whatever happens to the
folder, a read gives what was written for that key, or nothing.
"""

import os
import re
import zlib
from contextlib import suppress
from hashlib import sha256
from typing import Final

# Each shard is bounded on its own, so a write looks at only a small part of the cache.
SHARDS: Final = 64
SHARD_SIZE = 4 << 20
_BLOCK_SIZE: Final = 4096  # the least that a file takes on disk
_CHECKSUM_SIZE: Final = 32
_OUR_NAMES: Final = r"[0-9a-f]{64}(?:\.[0-9a-f]{16})?"


def user_folder() -> str:
    """As the XDG Base Directory Specification has it. Empty if the user has no home."""
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser(os.path.join("~", ".cache"))):
        if os.path.isabs(base):
            return os.path.join(base, "wavefence")
    return ""


def _path(folder: str, key: bytes) -> str:
    return os.path.join(folder, f"{key[0] % SHARDS:02x}", key.hex())


def read(folder: str, key: bytes) -> bytes | None:
    path = _path(folder, key)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            checksum, packed = file.read(_CHECKSUM_SIZE), file.read(SHARD_SIZE)
        if checksum != sha256(key + packed).digest():
            return None
        with suppress(OSError):  # a read-only cache still serves
            os.utime(path)
        return zlib.decompress(packed)
    except (OSError, zlib.error):
        return None


def _trim(shard: str) -> None:
    """Removes the entries that were least recently used, along with what killed writers left."""
    files = []
    for name in filter(re.compile(_OUR_NAMES).fullmatch, os.listdir(shard)):
        with suppress(OSError):  # another process has removed it
            status = os.lstat(os.path.join(shard, name))
            files.append((status.st_mtime_ns, -(-status.st_size // _BLOCK_SIZE) * _BLOCK_SIZE, name))
    total = 0
    for _, size, name in sorted(files, reverse=True):
        total += max(size, _BLOCK_SIZE)
        if total > SHARD_SIZE:
            with suppress(OSError):
                os.unlink(os.path.join(shard, name))


def write(folder: str, key: bytes, content: bytes) -> None:
    """Does nothing if the folder cannot be written, or the entry would take most of its shard."""
    packed = zlib.compress(content, 1)
    if len(packed) > SHARD_SIZE // 2:
        return
    path = _path(folder, key)
    shard, temporary = os.path.dirname(path), f"{path}.{os.urandom(8).hex()}"
    try:
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)  # entries quote the user's code
            os.makedirs(shard, exist_ok=True)
            with open(temporary, "xb") as file:
                file.write(sha256(key + packed).digest() + packed)
            os.replace(temporary, path)
            _trim(shard)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
