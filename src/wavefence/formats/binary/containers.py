"""Finds the code objects in offload bundles, plain or compressed, and in programs and libraries.

Source: Clang's "Clang Offload Bundler", the sections on the binary layout and on compression.
"""

import struct
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary import elf
from wavefence.formats.binary.sources import GIB, Inflated, Memory, Source, Window

BUNDLE_MAGIC: Final = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC: Final = b"CCOB"
_ARCHIVE_MAGIC: Final = b"!<arch>\n"
_ARCHIVE_HEADER: Final = "16s32x10s2s"
_ARCHIVE_HEADER_SIZE: Final = 60
DEEPEST_NESTING: Final = 8
MOST_CODE_OBJECTS: Final = 1 << 16
LARGEST_INFLATED_OBJECT: Final = 2 * GIB
_LONGEST_ENTRY_NAME: Final = 4096
# After the magic, version and method: the sizes packed (not in version 1) and inflated, and a hash.
_COMPRESSED_HEADERS: Final = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_PADDING_STEP: Final = 4096

# The way to a code object: (offset, size) to take a part, and INFLATE.
Route = tuple[tuple[int, int], ...]
_INFLATE: Final = (-1, -1)


class Member:
    def __init__(self, label: str, route: Route, problem: str) -> None:
        self.label = label  # empty if it is the whole file
        self.route = route
        self.problem = problem  # why this part of the file could not be read


def _inflate(source: Source) -> tuple[Inflated, int]:
    """What a compressed bundle holds, and the size of its header."""
    version, method = struct.unpack("<4xHH", source.read(0, 8, "the compressed bundle's header"))
    layout = _COMPRESSED_HEADERS.get(version)
    if layout is None:
        raise InputError(f"version {version} of the compressed bundle format is not known")
    start = struct.calcsize(layout)
    sizes = struct.unpack(layout, source.read(0, start, "the compressed bundle's header"))
    end = max(sizes[0], start) if version > 1 else source.size
    return Inflated(Window(source, start, end - start, "the compressed bundle"), method, sizes[-1]), start


def follow(source: Source, route: Route) -> Source:
    """The code object at the end of a route, ready to be read in any order."""
    for step in route:
        source = (
            _inflate(source)[0] if step == _INFLATE else Window(source, step[0], step[1], "the code object")
        )
    if _INFLATE not in route:
        return source
    if source.size > LARGEST_INFLATED_OBJECT:
        raise InputError(f"it inflates to more than the limit of {LARGEST_INFLATED_OBJECT // GIB} GiB")
    return Memory(source.fetch(0, source.size))


def _skip_padding(source: Source, offset: int) -> int:
    while offset < source.size:
        piece = source.head(offset, _PADDING_STEP)
        rest = piece.lstrip(b"\0")
        offset += len(piece) - len(rest)
        if rest:
            break
    return offset


class _Search:
    def __init__(self) -> None:
        self.members: list[Member] = []
        self._entries = 0

    def file(self, source: Source) -> None:
        if source.head(0, len(_ARCHIVE_MAGIC)) == _ARCHIVE_MAGIC:
            self._archive(source)
        elif source.head(0, 4) == elf.MAGIC:
            self._object(source, (), "")
        else:
            self._bundles(source, (), 0)

    def _archive(self, source: Source) -> None:
        """A static library: each member has a header with its name and size, and is padded to be even."""
        offset = len(_ARCHIVE_MAGIC)
        while offset < source.size:
            name, digits, ending = struct.unpack(
                _ARCHIVE_HEADER, source.read(offset, _ARCHIVE_HEADER_SIZE, "a member's header")
            )
            if ending != b"`\n" or not digits.strip().isdigit():
                raise InputError("corrupt archive: a member's header has no size")
            offset, size = offset + _ARCHIVE_HEADER_SIZE, int(digits)
            # BSD's long names stand before the content.
            skipped = int(name[3:]) if name.startswith(b"#1/") and name[3:].strip().isdigit() else 0
            member = Window(source, offset + skipped, size - skipped, "a member of the archive")
            if member.head(0, 4) == elf.MAGIC:
                self._object(member, ((offset + skipped, member.size),), "member")
            offset += size + size % 2

    def _object(self, source: Source, route: Route, label: str) -> None:
        if elf.is_for_gpu(source):
            self.members.append(Member(label, route, ""))
        elif elf.is_elf64(source):
            host = elf.Elf(source)
            for section in host.sections:
                inside = route + ((section.offset, section.size),)
                if section.name == ".hip_fatbin" and section.size:
                    self._bundles(host.content(section), inside, 1)
                elif section.name.startswith(BUNDLE_MAGIC.decode()):  # an object built with -fgpu-rdc
                    self._entry(host.content(section), section.name[len(BUNDLE_MAGIC) :], inside, 1)

    def _bundles(self, source: Source, route: Route, depth: int) -> None:
        """A linker puts the bundles of all its inputs one after another."""
        offset = 0
        while offset < source.size:
            rest = source.size - offset
            size = self._bundle(
                Window(source, offset, rest, "a bundle"), route + ((offset, rest),), depth + 1
            )
            offset = _skip_padding(source, offset + size)

    def _bundle(self, source: Source, route: Route, depth: int) -> int:
        """Returns how many bytes it takes."""
        if depth > DEEPEST_NESTING:
            raise InputError(f"its bundles are nested more than the limit of {DEEPEST_NESTING} deep")
        head = source.head(0, len(BUNDLE_MAGIC))
        if head.startswith(COMPRESSED_MAGIC):
            inflated, header_size = _inflate(source)
            self._bundle(inflated, route + (_INFLATE,), depth + 1)
            return header_size + inflated.verify()
        if head != BUNDLE_MAGIC:
            raise InputError("cut off or corrupt: what should be an offload bundle does not start like one")
        entries, end = self._index(source)
        for offset, size, name in sorted(entries):
            if size:
                entry = Window(source, offset, size, f"the bundle's entry for {name}")
                self._entry(entry, name, route + ((offset, size),), depth)
                end = max(end, offset + size)
        return end

    def _index(self, source: Source) -> tuple[list[tuple[int, int, str]], int]:
        """Each entry's offset, size and name, and where this list of them ends."""
        count = int.from_bytes(source.read(len(BUNDLE_MAGIC), 8, "the bundle's header"), "little")
        self._entries += max(count, 1)
        if self._entries > MOST_CODE_OBJECTS:
            raise InputError(
                f"it is corrupt, or has more than the limit of {MOST_CODE_OBJECTS:,} bundle entries"
            )
        entries: list[tuple[int, int, str]] = []
        position = len(BUNDLE_MAGIC) + 8
        for _ in range(count):
            offset, size, length = struct.unpack("<QQQ", source.read(position, 24, "the bundle's header"))
            if not 0 < length <= _LONGEST_ENTRY_NAME:
                raise InputError(f"corrupt bundle: the name of an entry is {length:,} bytes long")
            name = source.read(position + 24, length, "the bundle's header").decode("utf-8", "replace")
            entries.append((offset, size, name))
            position += 24 + length
        end = position
        for offset, size, _ in sorted(entries):
            if size and offset < end:
                raise InputError("corrupt bundle: its entries overlap")
            end = offset + size if size else end
        return entries, position

    def _entry(self, source: Source, name: str, route: Route, depth: int) -> None:
        if source.head(0, len(BUNDLE_MAGIC)).startswith((BUNDLE_MAGIC, COMPRESSED_MAGIC)):
            self._bundle(source, route, depth + 1)
        elif not name.startswith("host-") and "-nvptx" not in name:
            start = name.find("-gfx")
            self.members.append(Member(name[start + 1 :], route, ""))


def find_members(source: Source) -> list[Member]:
    """Damage ends the list with a member that says so, which leaves those before it to be checked."""
    search = _Search()
    try:
        search.file(source)
    except InputError as error:
        search.members.append(Member("", (), error.message))
    labels = [member.label for member in search.members]
    if len(set(labels)) < len(labels):
        counts: dict[str, int] = {}
        for member in search.members:
            if member.label:
                counts[member.label] = counts.get(member.label, 0) + 1
                member.label += f"#{counts[member.label]}"
    return search.members
