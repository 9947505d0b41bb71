"""A code object as a listing, decoded on demand: only the function being read, and whatever it jumps to."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Final

from wavefence.context import Context
from wavefence.formats.binary import elf
from wavefence.formats.binary.decoder import Decoder, decoder_for
from wavefence.formats.binary.layout import Layout, Region
from wavefence.formats.binary.lengths import PADDING
from wavefence.formats.listing.linear import (
    NOWHERE,
    STOP,
    FunctionSymbol,
    Listing,
    SourceOrigin,
    Stop,
    gap_at,
    with_same_text,
)
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import IMMEDIATE, symbol
from wavefence.isa import kinds

# Called with each site as it is read, and the name of its section. It may set `line` and `origin`.
Locator = Callable[[Site, str], None]

# What a linker or an assembler fills the space after a function with: zeros, s_nop and s_code_end.
_PADDING_WORDS: Final = frozenset([word.to_bytes(4, "little") for word in (0, 0xBF80_0000, 0xBF9F_0000)])
_BATCH_SIZE: Final = 1 << 20  # bytes of code for one run of llvm-mc
_BRANCH_RELOCATION: Final = 14
# How assembly spells what each R_AMDGPU relocation puts in a literal.
_VARIANTS: Final = {
    1: "@abs32@lo", 2: "@abs32@hi", 4: "@rel32", 5: "@rel64", 7: "@gotpcrel", 8: "@gotpcrel32@lo",
    9: "@gotpcrel32@hi", 10: "@rel32@lo", 11: "@rel32@hi", _BRANCH_RELOCATION: "",
}  # fmt: skip


class LinearSweep:
    """Instructions decoded one after another, which take consecutive positions in a listing.

    Offsets count from the region's start. After the last instruction comes a position for a stop.
    """

    def __init__(
        self, decoder: Decoder, region: Region, code: bytes, padded: bytes, span: range, first: int
    ) -> None:
        self.region = region
        self.code = code  # the whole region's
        self.padded = padded
        self.first = first
        self._offsets: list[int] = []  # of each chunk, and of the end
        self._positions: list[int] = []
        pieces = decoder.lengths.chunks(code, padded, span.start, span.stop)
        offset = span.start
        for piece in pieces:
            self._offsets.append(offset)
            offset += len(piece)
        self._offsets.append(min(offset, len(code)))
        self.chunks = decoder.decode(pieces)
        self.end = first
        for chunk in self.chunks:
            self._positions.append(self.end)
            self.end += len(chunk.sizes)
        self._positions.append(self.end)

    def offset_of(self, position: int) -> int:
        index = bisect_right(self._positions, position) - 1
        offset = self._offsets[index]
        for member in range(position - self._positions[index]):
            offset += self.chunks[index].sizes[member]
        return offset

    def position_at(self, offset: int) -> int:
        """NOWHERE if no instruction starts there."""
        index = bisect_right(self._offsets, offset) - 1
        reached, member = self._offsets[index], 0
        while reached < offset and index < len(self.chunks):
            reached += self.chunks[index].sizes[member]
            member += 1
        return self._positions[index] + member if reached == offset else NOWHERE

    def encoding_at(self, position: int) -> bytes:
        return self.code[self.offset_of(position) : self.offset_of(position + 1)]


def _is_all_padding(code: bytes) -> bool:
    for start in range(0, len(code), 4):
        if code[start : start + 4] not in _PADDING_WORDS:
            return False
    return True


def _end_of_code(region: Region, code: bytes) -> int:
    declared = (region.declared_size + 3) & ~3
    return declared if 0 < declared < len(code) and _is_all_padding(code[declared:]) else len(code)


def _relocated(instruction: Instruction, relocation: elf.Relocation, held: int) -> Instruction:
    """The instruction with a symbol in place of the number that the linker will overwrite."""
    target = relocation.symbol
    name = target.section.name if target.type == elf.SECTION and target.section else target.name
    is_branch = relocation.kind == _BRANCH_RELOCATION
    addend = relocation.addend if relocation.addend is not None else 0 if is_branch else held
    text = f'"{name}"{_VARIANTS.get(relocation.kind, "@abs")}{addend:+}'
    operands = instruction.operands.copy()
    for slot in ("simm16",) if is_branch else ("src2", "src1", "src0", "imm"):
        operand = instruction.operand(slot)
        if operand.kind == IMMEDIATE and (is_branch or (operand.value - held) & 0xFFFF_FFFF == 0):
            operands[instruction.opcode.positions[slot]] = symbol(text)
            break
    return with_same_text(instruction, operands)


class BinaryListing(Listing):
    """A `Listing` whose places are addresses. `enter` drops what was decoded for the last function."""

    def __init__(
        self, layout: Layout, context: Context, locator: Locator | None = None, decoder: Decoder | None = None
    ) -> None:
        super().__init__(layout.target, context)
        self._object = layout
        self._locator = locator
        self._own_decoder = decoder
        self._decoded_ahead: set[Region] = set()
        self._sweeps: list[LinearSweep] = []
        self._firsts: list[int] = []
        self._whole: dict[Region, LinearSweep] = {}
        self._resynced: dict[int, int] = {}  # positions by address, where a region's sweep has no boundary

    def _decoder(self) -> Decoder:
        return self._own_decoder or decoder_for(self.target, self.context)

    def finish(self) -> list[FunctionSymbol]:
        symbols = [self._object.symbols[address] for address in sorted(self._object.symbols)]
        return [each for each in symbols if each.name or not self._is_padding(each.place)]

    def _is_padding(self, address: int) -> bool:
        region = self._object.region_at(address)
        return region is None or _is_all_padding(self._bytes_of(region))

    def enter(self, symbol: FunctionSymbol) -> int:
        # Labels that may be functions share a region, which need not be decoded again for each.
        if symbol.target is not self.target or self._object.region_at(symbol.place) not in self._whole:
            self.target = symbol.target
            self.sites, self.stops = [], {}
            self._sweeps, self._firsts, self._whole, self._resynced = [], [], {}, {}
        return self.position_at(symbol.place)

    def machine_code(self, entry: int) -> bytes:
        if entry or len(self._sweeps) != 1 or self._locator is not None:
            return b""
        sweep = self._sweeps[0]
        is_relocated = bool(self._object.relocations.get(sweep.region.section.index))
        return b"" if is_relocated else sweep.code[: sweep.offset_of(sweep.end)]

    def extents(self) -> list[tuple[int, int]]:
        return self._object.extents()

    def place_of(self, position: int) -> int:
        return self.address_of(position)

    def step(self, place: int, position: int, end: int) -> tuple[int, int]:
        """Steps to the next instruction, or to a label inside this one, which is then really data."""
        following = self.address_of(min(position + 1, len(self.sites) - 1))
        for address in range(place + 4, following, 4):
            if address in self._object.labels:
                following = address
                break
        following = max(following, place + 4)
        return following, self.position_at(following) if following < end else NOWHERE

    def is_blank(self, start: int, end: int) -> bool:
        region = self._object.region_at(start)
        if region is None:
            return True
        content = self._object.file.content(region.section)
        return _is_all_padding(content.fetch(region.offset + start - region.address, (end - start) & ~3))

    def is_filler(self, place: int) -> bool:
        return self.is_blank(place, place + 4)

    def is_spelled_out(self, position: int) -> bool:
        origin = self.sites[position].origin
        return isinstance(origin, SourceOrigin) and not origin.is_directive

    def start_address(self, symbol: FunctionSymbol) -> int:
        return symbol.place

    def label_of(self, position: int) -> str:
        return self._object.labels.get(self.address_of(position), "")

    def symbol_at_address(self, address: int) -> FunctionSymbol | None:
        found = self._object.symbols.get(address)
        return None if found is None or found.is_tentative else found

    def label_address(self, label: str) -> int:
        address = self._object.addresses.get(label)
        return self.external_address(label) if address is None else address

    def pointer_at(self, address: int) -> int:
        return (
            self._object.pointer_at(address) if self._object.file.is_linked else super().pointer_at(address)
        )

    def address_of(self, position: int) -> int:
        sweep = self._sweeps[bisect_right(self._firsts, position) - 1]
        return sweep.region.address + sweep.offset_of(position)

    def position_at(self, address: int) -> int:
        region = self._object.region_at(address)
        if region is None:  # a branch may go to the very end of the code
            region = self._object.region_at(address - 4)
        if region is None or (address - region.address) % 4:
            return NOWHERE
        if region not in self._whole:
            self._whole[region] = self._sweep_whole(region)
        position = self._known_position(region, address - region.address)
        if position == NOWHERE:  # the sweep decoded data before it as a longer instruction
            return self._sweep_to_resync(self._whole[region], address - region.address).first
        return position

    def _known_position(self, region: Region, offset: int) -> int:
        position = self._whole[region].position_at(offset)
        return self._resynced.get(region.address + offset, NOWHERE) if position == NOWHERE else position

    def _bytes_of(self, region: Region) -> bytes:
        return self._object.file.content(region.section).fetch(region.offset, region.size & ~3)

    def _decode_ahead(self, region: Region) -> None:
        """This region and the next few in one request, so that the decoder then has them all at hand."""
        decoder, size = self._decoder(), 0
        pieces: list[bytes] = []
        for each in self._object.regions_from(region):
            if size > _BATCH_SIZE:
                break
            code = self._bytes_of(each)
            pieces += decoder.lengths.chunks(code, code + PADDING, 0, _end_of_code(each, code))
            size += len(code)
            self._decoded_ahead.add(each)
        decoder.decode(pieces)

    def _sweep_whole(self, region: Region) -> LinearSweep:
        if self._decoder().wants_batches and region not in self._decoded_ahead:
            self._decode_ahead(region)
        code = self._bytes_of(region)
        end = _end_of_code(region, code)
        sweep = LinearSweep(self._decoder(), region, code, code + PADDING, range(end), len(self.sites))
        self._add(sweep, NOWHERE)
        self.stops[sweep.end].next_function = self._object.function_after(region)
        return sweep

    def _sweep_to_resync(self, whole: LinearSweep, start: int) -> LinearSweep:
        """Decode from `start` until an instruction boundary of the whole region's sweep."""
        region, decoder = whole.region, self._decoder()
        position, end, resume = len(self.sites), start, NOWHERE
        while end < len(whole.code) and resume == NOWHERE:
            self._resynced[region.address + end] = position
            position += 1
            end += decoder.lengths.at(whole.padded, end)
            resume = self._known_position(region, end)
        span = range(start, min(end, len(whole.code)))
        sweep = LinearSweep(decoder, region, whole.code, whole.padded, span, len(self.sites))
        self._add(sweep, resume)
        return sweep

    def _add(self, sweep: LinearSweep, resume: int) -> None:
        self._sweeps.append(sweep)
        self._firsts.append(sweep.first)
        failed = self._add_sites(sweep)
        relocations = self._object.relocations.get(sweep.region.section.index)
        if relocations:
            self._relocate(sweep, relocations)
        if self._locator is not None:
            for site in self.sites[sweep.first :]:
                self._locator(site, sweep.region.section.name)
        for position in failed:
            problem = self._decoder().problem(sweep.encoding_at(position))
            self.stops[position] = Stop(gap_at(self.sites[position], problem), NOWHERE)
        self.add_stop(Stop(None, resume))

    def _add_sites(self, sweep: LinearSweep) -> list[int]:
        """Adds a site for each instruction, and returns the positions of those that did not decode."""
        sites = self.sites
        failed: list[int] = []
        address = sweep.region.section.address + sweep.region.offset + sweep.offset_of(sweep.first)
        for chunk in sweep.chunks:
            for index, instruction in enumerate(chunk.instructions):
                if instruction is STOP:
                    failed.append(len(sites))
                elif instruction.kind & kinds.MIMG and self.target.generation < 10:
                    self.has_open_addresses = True
                site = Site(instruction)
                site.address = address
                sites.append(site)
                address += chunk.sizes[index]
        return failed

    def _relocate(self, sweep: LinearSweep, relocations: dict[int, elf.Relocation]) -> None:
        position, offset = sweep.first, sweep.offset_of(sweep.first)
        for size in b"".join([chunk.sizes for chunk in sweep.chunks]):
            site = self.sites[position]
            for start in range(offset, offset + size, 4):
                relocation = relocations.get(sweep.region.offset + start)
                if relocation is not None and site.instruction is not STOP:
                    held = int.from_bytes(sweep.code[start : offset + size], "little", signed=True)
                    site.instruction = _relocated(site.instruction, relocation, held)
            position, offset = position + 1, offset + size
