"""Where the functions and labels of a code object are, from its symbols alone."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Final

from wavefence.errors import InputError
from wavefence.formats import descriptor
from wavefence.formats.binary import elf
from wavefence.formats.listing.coverage import Coverage
from wavefence.formats.listing.linear import FIRST_EXTERNAL_ADDRESS, NOWHERE, FunctionSymbol, is_private
from wavefence.formats.metadata import Metadata
from wavefence.isa.arithmetic import WORD
from wavefence.isa.target import Target

_NT_AMDGPU_METADATA: Final = 32


class Region:
    """The code from one function symbol to the next, or to the end of its section."""

    def __init__(self, section: elf.Section, offset: int, address: int) -> None:
        self.section = section
        self.offset = offset
        self.address = address
        self.size = 0
        self.declared_size = 0  # by its symbol, which hand-written code often leaves at 0


class Layout:
    """Gives each code section an address of its own, since all start at 0 in an unlinked object."""

    def __init__(self, file: elf.Elf, target: Target) -> None:
        self.file = file
        self.symbols: dict[int, FunctionSymbol] = {}
        self.addresses: dict[str, int] = {}  # of all symbols in code
        self.labels: dict[int, str] = {}
        self.descriptors: dict[int, descriptor.DescriptorSettings] = {}  # by the kernel's address
        self._bases: dict[elf.Section, int] = {}
        self._regions: dict[int, Region] = {}
        self._objects: list[tuple[int, int]] = []  # the ranges that symbols declare to be data
        self._headers: set[int] = set()  # regions that are not code, before version 2 kernels
        self._pointers: dict[int, int] | None = None
        self.metadata = Metadata()
        for note in file.notes(b"AMDGPU", _NT_AMDGPU_METADATA):
            self.metadata.add_messagepack(note)
        if target.has_two_wave_sizes and len(self.metadata.wave_sizes) == 1:
            target = target.with_wave_size(32 in self.metadata.wave_sizes)
        self.target = target
        self._place_sections()
        symbols = file.symbols()
        self.relocations = file.relocations(symbols, list(self._bases))
        self._add_symbols(symbols + self._unnamed_kernels(symbols))
        self._starts = sorted(self._regions)
        for start, following in zip(self._starts, self._starts[1:] + [FIRST_EXTERNAL_ADDRESS], strict=False):
            region = self._regions[start]
            region.size = min(following - start, region.section.size - region.offset)
            if start not in self.symbols and start not in self._headers:
                label = self.labels.get(start, "")
                self.symbols[start] = FunctionSymbol("" if label.startswith(".") else label, target, start)
                self.symbols[start].is_tentative = True
        self._share_wave_size()

    def _place_sections(self) -> None:
        end = 0
        sections = [section for section in self.file.sections if section.is_code]
        sections.sort(key=lambda section: section.address)
        for section in sections:
            base = section.address - sections[0].address if self.file.is_linked else end + -end % 256 + 256
            if base < end or base + section.size > FIRST_EXTERNAL_ADDRESS:
                raise InputError("corrupt ELF file: its code sections overlap, or span more than 1.75 GiB")
            self._bases[section] = base
            self._regions[base] = Region(section, 0, base)
            self.addresses[section.name] = base
            end = base + section.size

    def address_in(self, section: elf.Section, offset: int) -> int:
        return self._bases[section] + offset if section in self._bases else NOWHERE

    def pointer_at(self, address: int) -> int:
        """The address that the loader puts in an entry of the global offset table, or NOWHERE."""
        if self._pointers is None:
            start = min([section.address for section in self._bases])
            self._pointers = {
                entry - start & WORD: held - start for entry, held in self.file.table_entries().items()
            }
        return self._pointers.get(address, NOWHERE)

    def _descriptor_at(self, symbol: elf.Symbol) -> bytes:
        what = f"the kernel descriptor {symbol.name}"
        if symbol.section is None:
            raise InputError(f"corrupt ELF file: {what} is in no section")
        content = self.file.content(symbol.section)
        content.require(symbol.offset, descriptor.SIZE, what)
        return content.head(symbol.offset, descriptor.VERSION_2_SIZE)

    def _unnamed_kernels(self, symbols: list[elf.Symbol]) -> list[elf.Symbol]:
        """Symbols for the kernels of a stripped file, which keeps only those of their descriptors."""
        names = {symbol.name for symbol in symbols if symbol.section}
        kernels: list[elf.Symbol] = []
        for symbol in symbols if self.file.is_linked else []:
            if symbol.section and symbol.name.endswith(".kd") and symbol.name[:-3] not in names:
                entry = (
                    symbol.section.address
                    + symbol.offset
                    + descriptor.entry_offset(self._descriptor_at(symbol))
                )
                section = next((each for each in self._bases if 0 <= entry - each.address < each.size), None)
                if section is None:
                    raise InputError(
                        f"corrupt ELF file: the kernel descriptor {symbol.name} points to no code"
                    )
                kernels.append(
                    elf.Symbol(symbol.name[:-3], elf.FUNCTION, section, entry - section.address, 0)
                )
        return kernels

    def _add_symbols(self, symbols: list[elf.Symbol]) -> None:
        descriptors = {each.name[:-3]: each for each in symbols if each.name.endswith(".kd") and each.section}
        for symbol in symbols:
            section = symbol.section
            if section is None or not section.is_code or not symbol.name or symbol.offset == section.size:
                continue
            address = self._bases[section] + symbol.offset
            self.addresses[symbol.name] = address
            described_by = symbol if symbol.type == elf.HSA_KERNEL else descriptors.get(symbol.name)
            if described_by is not None or symbol.type == elf.FUNCTION:
                self._add_function(symbol, section, described_by)
            elif symbol.type == elf.OBJECT:
                self._objects.append((address + -address % 4, address + symbol.size + -symbol.size % 4))
            elif symbol.type == elf.UNTYPED and 0 <= symbol.offset < section.size and symbol.offset % 4 == 0:
                if is_private(self.labels.get(address, "")) and address not in self.symbols:
                    self.labels[address] = symbol.name
                self.labels.setdefault(address, symbol.name)
                if symbol.is_global and address not in self.symbols:
                    self.symbols[address] = FunctionSymbol(symbol.name, self.target, address)
                    self.symbols[address].is_tentative = address not in self._regions

    def _add_function(
        self, symbol: elf.Symbol, section: elf.Section, described_by: elf.Symbol | None
    ) -> None:
        content = self._descriptor_at(described_by) if described_by else b""
        header_size = descriptor.entry_offset(content) if described_by is symbol else 0
        offset = symbol.offset + header_size
        if not 0 <= symbol.offset <= offset < section.size or offset % 4:
            raise InputError(
                f"corrupt ELF file: the function {symbol.name} is unaligned or outside its section"
            )
        address = self._bases[section] + offset
        if header_size:
            self._regions[address - header_size] = Region(section, symbol.offset, address - header_size)
            self._headers.add(address - header_size)
        known = self.symbols.get(address)
        if known is not None and known.is_kernel:
            return
        function = FunctionSymbol(symbol.name, self.target, address)
        self.metadata.apply_to(function)
        if described_by is not None:
            function.is_kernel = True
            is_version_2 = not described_by.name.endswith(".kd")
            self.descriptors[address] = descriptor.decode_descriptor(content, is_version_2, self.target)
            self.descriptors[address].apply_to(function)
        self.symbols[address] = function
        self.labels[address] = symbol.name
        self._regions[address] = Region(section, offset, address)
        self._regions[address].declared_size = max(symbol.size - header_size, 0)

    def _share_wave_size(self) -> None:
        """Gives the kernels' wave size, if they agree, to the functions that have no descriptor."""
        sizes = {symbol.target.wave32 for symbol in self.symbols.values() if symbol.is_kernel}
        if len(sizes) == 1:
            target = self.target.with_wave_size(sizes.pop())
            for symbol in self.symbols.values():
                if not symbol.is_kernel:
                    symbol.target = target

    def extents(self) -> list[tuple[int, int]]:
        """The ranges of addresses that may hold code. None spans two regions."""
        data = Coverage()
        for start, end in self._objects:
            data.add(start & ~3, end & ~3)
        found: list[tuple[int, int]] = []
        for address in self._starts:
            last = address if address in self._headers else address + (self._regions[address].size & ~3)
            start = data.first_uncovered(address)
            while start < last:
                found.append((start, data.first_covered(start, last)))
                start = data.first_uncovered(found[-1][1])
        return found

    def regions_from(self, region: Region) -> Iterator[Region]:
        """This one, and the later ones that may hold code."""
        for index in range(bisect_right(self._starts, region.address) - 1, len(self._starts)):
            if self._starts[index] not in self._headers:
                yield self._regions[self._starts[index]]

    def function_after(self, region: Region) -> int:
        """The address of the function that a region falls through into, or NOWHERE if its size ends it."""
        end = region.address + region.size
        following = self._regions.get(end)
        is_adjacent = (
            following is not None and following.section is region.section and end not in self._headers
        )
        return end if is_adjacent and not 0 < region.declared_size <= region.size else NOWHERE

    def region_at(self, address: int) -> Region | None:
        index = bisect_right(self._starts, address) - 1
        region = self._regions[self._starts[index]] if index >= 0 else None
        return region if region is not None and address < region.address + region.size else None
