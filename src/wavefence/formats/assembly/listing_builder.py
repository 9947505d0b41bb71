"""Collects the code and labels of a flat file by section, and turns them into a `Listing`.

This is a second step because `.type`, `.globl` and a kernel's descriptor may all come after its label.
"""

import re
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError
from wavefence.formats.assembly import directives
from wavefence.formats.descriptor import DescriptorSettings
from wavefence.formats.listing.linear import NOWHERE, FunctionSymbol, Listing, Stop, with_same_text
from wavefence.formats.metadata import Metadata
from wavefence.ir.function import Gap
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import IMPLICIT
from wavefence.isa import kinds, registers
from wavefence.isa.target import Target

_LANE_MASKS: Final = (registers.VCC, registers.VCC_LO)
_EXECUTABLE: Final = r'^\s*"\w*x|#execinstr'  # among a section's flags


class Marker:
    """What stands between two instructions: a label, an alignment or a stop."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.label = ""
        self.line = 0  # of the label
        self.alignment = 0
        self.stop: Stop | None = None


class SourceSection:
    def __init__(self, is_code: bool) -> None:
        self.is_code = is_code
        self.sites: list[Site] = []
        self.markers: list[Marker] = []

    def add_marker(self) -> Marker:
        self.markers.append(Marker(len(self.sites)))
        return self.markers[-1]

    def add_stop(self, gap: Gap | None) -> None:
        """Control does not fall through to what is added next."""
        self.add_marker().stop = Stop(gap, NOWHERE)


class ListingBuilder:
    def __init__(self, target: Target, wave_sizes: dict[Instruction, int]) -> None:
        self.target = target
        self.sections: dict[str, SourceSection] = {}
        self.functions: set[str] = set()
        self.kernels: set[str] = set()
        self.descriptors: dict[str, DescriptorSettings] = {}
        self.sized: dict[str, int] = {}  # the line of each symbol's `.size`
        self.exported: set[str] = set()
        self.referenced: set[str] = set()
        self.metadata = Metadata()
        self._wave_sizes = wave_sizes
        self._other_wave: dict[Instruction, Instruction] = {}
        self.section = self._previous = self._section_named(".text", "")
        self._pushed: list[SourceSection] = []

    def _section_named(self, name: str, flags: str) -> SourceSection:
        if name not in self.sections:
            is_code = name.startswith((".text", ".hsatext")) or re.search(_EXECUTABLE, flags) is not None
            self.sections[name] = SourceSection(is_code)
        return self.sections[name]

    def change_section(self, directive: str, arguments: str) -> SourceSection:
        """Applies a section directive, and returns the new current section."""
        if directive == ".previous":
            section = self._previous
        elif directive == ".popsection":
            if not self._pushed:
                raise InputError(".popsection has no .pushsection")
            section = self._pushed.pop()
        elif directive in directives.NAMED_SECTIONS:
            section = self._section_named(directive, "")
        else:
            section = self._section_named(directives.first_name(arguments), arguments.partition(",")[2])
        if directive == ".pushsection":
            self._pushed.append(self.section)
        self._previous, self.section = self.section, section
        return section

    def listing(self, context: Context) -> Listing:
        listing = Listing(self.target, context)
        for section in self.sections.values():
            if section.sites or (section.is_code and section.markers):
                self._add_section(listing, section)
                listing.end_section()
        if self.target.has_two_wave_sizes:
            self._set_wave_sizes(listing)
        for symbol in listing.symbols:
            if symbol.name in self.kernels:
                symbol.is_kernel = True
                self.metadata.apply_to(symbol)
            if symbol.name in self.descriptors:
                self.descriptors[symbol.name].apply_to(symbol)
        return listing

    def _add_section(self, listing: Listing, section: SourceSection) -> None:
        start = len(listing.sites)
        added = 0
        function = ""
        for marker in section.markers:
            listing.sites += section.sites[added : marker.position]
            added = marker.position
            if marker.stop is not None:
                listing.add_stop(marker.stop)
            elif marker.alignment:
                listing.align(marker.alignment)
            elif marker.label in self.functions or marker.label in self.kernels:
                # Compilers let a function fall off its end where that is unreachable, or leads to an epilog.
                has_ended = self.sized.get(function, marker.line) < marker.line
                listing.add_function(marker.label, self.target, len(listing.sites) > start and not has_ended)
                function = marker.label
            else:
                self._add_label(listing, marker.label, len(listing.sites) == start)
        listing.sites += section.sites[added:]

    def _add_label(self, listing: Listing, name: str, is_first: bool) -> None:
        """A label with no `.type` may still start a function, if it is global or no code reaches it."""
        place = len(listing.sites)
        is_taken = len(listing.symbols) > 0 and listing.symbols[-1].place == place
        if is_taken or name.startswith(".L") or name[0].isdigit():
            listing.add_label(name)
        elif is_first:
            listing.add_function(name, self.target).is_tentative = name not in self.exported
        else:
            listing.add_label(name)
            last = listing.sites[-1].instruction
            is_cut_off = last.kind & (kinds.RETURN | kinds.INDIRECT_BRANCH) != 0 and last.text != ""
            if name in self.exported or (is_cut_off and name not in self.referenced):
                listing.symbols.append(FunctionSymbol(name, self.target, place))
                listing.symbols[-1].is_tentative = True

    def _set_wave_sizes(self, listing: Listing) -> None:
        """The first to tell a wave size wins: descriptor, `--mattr`, operands, the rest of the file."""
        symbols = sorted(listing.symbols, key=lambda symbol: symbol.place)
        ends = [symbol.place for symbol in symbols[1:]] + [len(listing.sites)]
        is_asked = "wavefrontsize" in self.target.mattr
        sizes: list[int] = []
        for symbol, end in zip(symbols, ends, strict=False):
            size = self.descriptors[symbol.name].wave_size() if symbol.name in self.descriptors else 0
            sizes.append(
                size or (0 if is_asked else self._implied_wave_size(listing.sites[symbol.place : end]))
            )
        known = set() if is_asked else {size for size in sizes if size} | self.metadata.wave_sizes
        usual = min(known) if len(known) == 1 else 32 if self.target.wave32 else 64
        for symbol, end, size in zip(symbols, ends, sizes, strict=False):
            symbol.target = self.target.with_wave_size((size or usual) == 32)
            if symbol.target is not self.target:
                for site in listing.sites[symbol.place : end]:
                    site.instruction = self._for_other_wave(site.instruction, symbol.target)

    def _implied_wave_size(self, sites: list[Site]) -> int:
        for site in sites:
            size = self._wave_sizes.get(site.instruction, 0)
            if size in (32, 64):
                return size
        return 0

    def _for_other_wave(self, instruction: Instruction, target: Target) -> Instruction:
        if not (instruction.reads | instruction.writes) & registers.VCC.units:
            return instruction
        changed = self._other_wave.get(instruction)
        if changed is None:
            operands = [
                each.with_register(target.vcc)
                if each.flags & IMPLICIT and each.register in _LANE_MASKS
                else each
                for each in instruction.operands
            ]
            changed = self._other_wave[instruction] = with_same_text(instruction, operands)
        return changed
