"""Finds the code objects in offload bundles, plain or compressed, and in programs, libraries and zip files.

Source: Clang's "Clang Offload Bundler", the sections on the binary layout and on compression.
"""

import os
import re
import struct
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from wavefence.errors import InputError
from wavefence.formats.binary import elf, identify, wrappers
from wavefence.formats.binary.identify import BUNDLE_MAGIC, Handle, Route
from wavefence.formats.binary.sources import GIB, ByteSource, Inflated, InMemory, Window, map_file
from wavefence.formats.gpu_names import gpu_of_machine
from wavefence.formats.recognition import CODE_OBJECT_SUFFIXES, SOURCE_SUFFIXES, has_amdgpu_line

if TYPE_CHECKING:
    from wavefence.formats.binary.zips import Zip

DEEPEST_NESTING: Final = 8
MAX_CODE_OBJECTS: Final = 1 << 16
LARGEST_INFLATED_OBJECT: Final = 2 * GIB
MAX_UNZIPPED: Final = 64 * GIB  # of one file, at all depths
MAX_ZIPPED_SOURCES: Final = GIB
MAX_ZIP_MEMBERS: Final = 1 << 20
_MACHINE_FIELD: Final = 48  # of the ELF header
_LONGEST_ENTRY_NAME: Final = 4096
# After the magic, version and method: the sizes packed (not in version 1) and inflated, and a hash.
_COMPRESSED_HEADERS: Final = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_PADDING_STEP: Final = 4096
# Bitcode ends with a string table, which has its symbols, its sections and its triple in plain text.
_GPU_NAMES: Final = (b"amdgcn", b"amdgpu", b".hip_fatbin", b".llvm.offloading")
_OTHER_TRIPLE: Final = rb"-(?:pc|unknown|apple|nvidia|w64|none)-|-linux-"
_INFLATE: Final = (-1, -1)  # as a step of a route
_UNZIP: Final = -2


class _PastLimit(InputError):
    """It ends the search of the whole file, and not only that of one member."""


class _Member:
    def __init__(self, label: str, route: Route, problem: str = "", target: str = "") -> None:
        self.label = label  # empty if it is the whole file
        self.route = route
        self.problem = problem  # why this part of the file could not be read
        self.target = target
        self.is_source = False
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


class Follower:
    """Follows routes. It keeps the last one's zip files open, since one member may hold many code objects."""

    def __init__(self) -> None:
        self._file: object = None
        self._zips: dict[Route, Zip] = {}

    def follow(self, handle: Handle, content: bytes | None) -> ByteSource:
        """The code object at the end of a route. A compressed one is inflated into memory."""
        source = map_file(handle.path) if content is None else InMemory(content)
        route, zips = handle.route, {}
        for count, step in enumerate(route):
            if step[0] == _UNZIP:
                zips[route[:count]] = self._opened(handle, content, route[:count], source)
                self._zips.update(zips)
                source = zips[route[:count]].member(step[1])
            elif step == _INFLATE:
                source = _inflate(source)[0]
            else:
                source = Window(source, step[0], step[1], "the code object")
        self._zips = zips
        return _in_memory(source, route)

    def _opened(self, handle: Handle, content: bytes | None, route: Route, source: ByteSource) -> "Zip":
        from wavefence.formats.binary.zips import Zip

        status = os.stat(handle.path) if content is None else None
        file = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns) if status else content
        if file != self._file:
            self._file, self._zips = file, {}
        return self._zips.get(route) or Zip(source)


def _in_memory(source: ByteSource, route: Route) -> ByteSource:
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
        raise _PastLimit(f"its containers are nested more than the limit of {DEEPEST_NESTING} deep")


class _Search:
    """Walks through nested containers, and collects the code objects in `members`."""

    def __init__(self) -> None:
        self.members: list[_Member] = []
        self._entries = 0
        self._zip_members = 0
        self._unzipped = 0
        self._unzipped_sources = 0

    def file(self, source: ByteSource, route: Route, label: str, depth: int) -> None:
        """Searches a file or an archive's member. `label` names it if it is itself a code object."""
        _check_depth(depth)
        head = source.head(0, identify.HEAD_SIZE)
        if head.startswith(identify.ARCHIVE_MAGIC):
            for offset, size in wrappers.archive_members(source):
                member = Window(source, offset, size, "a member of the archive")
                self.file(member, route + ((offset, size),), "member", depth + 1)
        elif head.startswith(identify.ZIP_MAGICS):
            self._zip(source, route, depth)
        elif head.startswith(identify.THIN_MAGIC):
            raise InputError("a thin archive only lists other files, so it must be given by its own path")
        elif head.startswith(identify.ELF_MAGIC):
            if elf.is_for_gpu(source):
                machine = int.from_bytes(source.head(_MACHINE_FIELD, 1), "little")
                self.members.append(_Member(label, route, target=gpu_of_machine(machine)))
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
            self._name_members(first, name)

    def _name_members(self, first: int, file: str) -> None:
        for member in self.members[first:]:
            member.label = f"{file}:{member.label}" if member.label else file

    def _zip(self, source: ByteSource, route: Route, depth: int) -> None:
        """Only a member whose first bytes may be GPU code's is inflated. A damaged one spoils no other."""
        from wavefence.formats.binary.zips import Zip

        archive = Zip(source)
        self._zip_members += len(archive.names)
        for index, name in enumerate(archive.names):
            self._check_zip_limits()
            first, inside = len(self.members), route + ((_UNZIP, index),)
            try:
                if not name.startswith("__MACOSX/"):  # the Finder's attributes, under the names of the files
                    self._zip_member(archive, index, inside, depth)
            except _PastLimit:
                raise
            except InputError as error:
                self.members.append(_Member("", (), error.message))
            finally:
                self._name_members(first, name)

    def _zip_member(self, archive: "Zip", index: int, route: Route, depth: int) -> None:
        name, head = archive.names[index].lower(), archive.head(index, identify.HEAD_SIZE)
        is_binary = identify.is_binary(head)
        if not is_binary and name.endswith(CODE_OBJECT_SUFFIXES):
            raise InputError("this is named like a code object, but holds no AMD GPU code")
        if not is_binary and not name.endswith(SOURCE_SUFFIXES):
            return
        self._unzipped += archive.size_of(index)
        self._unzipped_sources += 0 if is_binary else archive.size_of(index)
        self._check_zip_limits()
        content = archive.member(index)
        if is_binary:
            self.file(content, route, "", depth + 1)
        elif has_amdgpu_line(content.fetch(0, content.size)):
            self.members.append(_Member("", route))
            self.members[-1].is_source = True

    def _check_zip_limits(self) -> None:
        if self._zip_members > MAX_ZIP_MEMBERS:
            raise _PastLimit(f"its zip files have more than the limit of {MAX_ZIP_MEMBERS:,} members")
        if self._unzipped > MAX_UNZIPPED:
            raise _PastLimit(f"its binaries unzip to more than the limit of {MAX_UNZIPPED // GIB} GiB")
        if self._unzipped_sources > MAX_ZIPPED_SOURCES:
            raise _PastLimit(f"its sources unzip to more than the limit of {MAX_ZIPPED_SOURCES // GIB} GiB")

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
            label = name[start + 1 :]
            self.members.append(_Member(label, route, target=label if start >= 0 else ""))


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
        repeats = Counter(labels)
        counts: dict[str, int] = {}
        for member in search.members:
            is_zipped = any(step[0] == _UNZIP for step in member.route)  # and so has a name of its own
            if member.label and (repeats[member.label] > 1 or not is_zipped):
                counts[member.label] = counts.get(member.label, 0) + 1
                member.label += f"#{counts[member.label]}"
    handles = []
    for member in search.members:
        name = f"{path}({member.label})" if member.label else path
        place = member.file or path, name, member.route
        handles.append(Handle(*place, member.problem, member.label != "", member.target, member.is_source))
    return handles
