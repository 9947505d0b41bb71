"""Finds the code objects in offload bundles, plain or compressed, and in programs and libraries.

Source: Clang's "Clang Offload Bundler", the sections on the binary layout and on compression.
"""

import os
import re
import struct
from collections.abc import Iterable
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary import elf, identify, wrappers
from wavefence.formats.binary.identify import BUNDLE_MAGIC, Handle, Route
from wavefence.formats.binary.sources import GIB, ByteSource, Inflated, InMemory, Window, map_file

DEEPEST_NESTING: Final = 8
MAX_CODE_OBJECTS: Final = 1 << 16
LARGEST_INFLATED_OBJECT: Final = 2 * GIB
_LONGEST_ENTRY_NAME: Final = 4096
# After the magic, version and method: the sizes packed (not in version 1) and inflated, and a hash.
_COMPRESSED_HEADERS: Final = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_PADDING_STEP: Final = 4096
# Bitcode ends with a string table, which has its symbols, its sections and its triple in plain text.
_GPU_NAMES: Final = (b"amdgcn", b"amdgpu", b".hip_fatbin", b".llvm.offloading")
_OTHER_TRIPLE: Final = rb"-(?:pc|unknown|apple|nvidia|w64|none)-|-linux-"
_INFLATE: Final = (-1, -1)  # as a step of a route


class _Member:
    def __init__(self, label: str, route: Route, problem: str = "") -> None:
        self.label = label  # empty if it is the whole file
        self.route = route
        self.problem = problem  # why this part of the file could not be read
        self.file = ""  # where the route starts, if a thin archive leads to another file


def _inflate(source: ByteSource) -> tuple[Inflated, int]:
    """What a compressed bundle holds, and the size of its header."""
    version, method = source.unpack("<4xHH", 0, "the compressed bundle's header")
    layout = _COMPRESSED_HEADERS.get(version)
    if layout is None:
        raise InputError(f"version {version} of the compressed bundle format is not known")
    start = struct.calcsize(layout)
    sizes = source.unpack(layout, 0, "the compressed bundle's header")
    end = max(sizes[0], start) if version > 1 else source.size
    return Inflated(Window(source, start, end - start, "the compressed bundle"), method, sizes[-1]), start


def follow(source: ByteSource, route: Route) -> ByteSource:
    """The code object at the end of a route. A compressed one is inflated into memory."""
    for step in route:
        source = (
            _inflate(source)[0] if step == _INFLATE else Window(source, step[0], step[1], "the code object")
        )
    if _INFLATE not in route:
        return source
    if source.size > LARGEST_INFLATED_OBJECT:
        raise InputError(f"it inflates to more than the limit of {LARGEST_INFLATED_OBJECT // GIB} GiB")
    return InMemory(source.fetch(0, source.size))


def _skip_padding(source: ByteSource, offset: int) -> int:
    while offset < source.size:
        piece = source.head(offset, _PADDING_STEP)
        rest = piece.lstrip(b"\0\n")  # Darwin's archives pad with newlines
        offset += len(piece) - len(rest)
        if rest:
            break
    return offset


def _may_be_for_gpu(bitcode: ByteSource) -> bool:
    content = bitcode.fetch(0, bitcode.size)
    return any(name in content for name in _GPU_NAMES) or not re.search(_OTHER_TRIPLE, content)


def _check_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise InputError(f"its bundles are nested more than the limit of {DEEPEST_NESTING} deep")


class _Search:
    """Walks through nested containers, and collects the code objects in `members`."""

    def __init__(self) -> None:
        self.members: list[_Member] = []
        self._entries = 0

    def file(self, source: ByteSource, route: Route, label: str, depth: int) -> None:
        """Searches a file or an archive's member. `label` names it if it is itself a code object."""
        _check_depth(depth)
        head = source.head(0, identify.HEAD_SIZE)
        if head.startswith(identify.ARCHIVE_MAGIC):
            for offset, size in wrappers.archive_members(source):
                member = Window(source, offset, size, "a member of the archive")
                self.file(member, route + ((offset, size),), "member", depth + 1)
        elif head.startswith(identify.THIN_MAGIC):
            raise InputError("a thin archive only lists other files, so it must be given by its own path")
        elif head.startswith(identify.ELF_MAGIC):
            if elf.is_for_gpu(source):
                self.members.append(_Member(label, route))
            elif elf.is_elf64(source):
                self._host(source, elf.Elf(source).sections, route)
        elif head.startswith(identify.BITCODE_MAGICS):
            if _may_be_for_gpu(source):
                self.members.append(_Member(label, route))
        elif identify.is_coff(head):
            self._host(source, wrappers.coff_sections(source), route)
        elif identify.is_bundle(head) or not depth:
            self._bundles(source, route, depth)

    def thin_archive(self, source: ByteSource, folder: str) -> None:
        for name in dict.fromkeys(wrappers.thin_members(source)):
            path, first = os.path.join(folder, name), len(self.members)
            try:
                if not os.path.isfile(path):
                    raise InputError("the thin archive lists this file, but it is not there")
                self.file(map_file(path), (), "", 1)
            except InputError as error:
                self.members.append(_Member("", (), error.message))
            for member in self.members[first:]:
                member.file = path
                member.label = f"{name}:{member.label}" if member.label else name

    def _host(
        self, source: ByteSource, sections: Iterable[elf.Section | wrappers.CoffSection], route: Route
    ) -> None:
        for section in sections:
            is_entry = section.name.startswith(BUNDLE_MAGIC.decode())  # of an object built with -fgpu-rdc
            if section.size and (is_entry or section.name.startswith((".hip_fatbin", ".llvm.offloading"))):
                content = Window(source, section.offset, section.size, f"section {section.name}")
                inside = route + ((section.offset, section.size),)
                if is_entry:
                    self._entry(content, section.name[len(BUNDLE_MAGIC) :], inside, 1)
                else:
                    self._bundles(content, inside, 1)

    def _bundles(self, source: ByteSource, route: Route, depth: int) -> None:
        """Searches consecutive bundles: a linker concatenates those of all its inputs."""
        offset = 0
        while offset < source.size:
            rest = source.size - offset
            size = self._bundle(
                Window(source, offset, rest, "a bundle"), route + ((offset, rest),), depth + 1
            )
            offset = _skip_padding(source, offset + size)

    def _bundle(self, source: ByteSource, route: Route, depth: int) -> int:
        """Search the bundle that the source starts with, and return its size."""
        _check_depth(depth)
        head = source.head(0, len(BUNDLE_MAGIC))
        if head.startswith(identify.OFFLOAD_MAGIC):
            return self._offload_binary(source, route, depth)
        if head.startswith(identify.COMPRESSED_MAGIC):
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

    def _offload_binary(self, source: ByteSource, route: Route, depth: int) -> int:
        self._count(1)
        image, size = wrappers.read_offload_binary(source)
        if image.size and (not image.triple or "amd" in image.triple):
            content = Window(source, image.offset, image.size, "the offload binary's image")
            name = f"{image.triple}-{image.arch}"
            self._entry(content, name, route + ((image.offset, image.size),), depth)
        return size

    def _count(self, entries: int) -> None:
        self._entries += entries
        if self._entries > MAX_CODE_OBJECTS:
            raise InputError(
                f"it is corrupt, or has more than the limit of {MAX_CODE_OBJECTS:,} bundle entries"
            )

    def _index(self, source: ByteSource) -> tuple[list[tuple[int, int, str]], int]:
        """Each entry's offset, size and name, and where this list of them ends."""
        count = int.from_bytes(source.read(len(BUNDLE_MAGIC), 8, "the bundle's header"), "little")
        self._count(max(count, 1))
        entries: list[tuple[int, int, str]] = []
        position = len(BUNDLE_MAGIC) + 8
        for _ in range(count):
            offset, size, length = source.unpack("<QQQ", position, "the bundle's header")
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

    def _entry(self, source: ByteSource, name: str, route: Route, depth: int) -> None:
        if identify.is_bundle(source.head(0, identify.HEAD_SIZE)):
            self._bundle(source, route, depth + 1)
        elif not name.startswith("host-") and "-nvptx" not in name:
            start = name.find("-gfx")
            self.members.append(_Member(name[start + 1 :], route))


def find_code_objects(path: str, content: bytes | None = None) -> list[Handle]:
    """A handle for each AMD GPU code object in the file. If `content` is given, the path is only a name.

    Where the file is damaged, the last handle says so, and those before it can still be checked.
    """
    source = map_file(path) if content is None else InMemory(content)
    search = _Search()
    try:
        if content is None and source.head(0, identify.HEAD_SIZE).startswith(identify.THIN_MAGIC):
            search.thin_archive(source, os.path.dirname(os.path.realpath(path)))
        else:
            search.file(source, (), "", 0)
    except InputError as error:
        search.members.append(_Member("", (), error.message))
    labels = [member.label for member in search.members]
    if len(set(labels)) < len(labels):
        counts: dict[str, int] = {}
        for member in search.members:
            if member.label:
                counts[member.label] = counts.get(member.label, 0) + 1
                member.label += f"#{counts[member.label]}"
    handles = []
    for member in search.members:
        name = f"{path}({member.label})" if member.label else path
        handles.append(Handle(member.file or path, name, member.route, member.problem, member.label != ""))
    return handles
