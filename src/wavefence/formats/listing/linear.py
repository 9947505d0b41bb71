"""Code as it is laid out, before anything is known of its flow."""

from bisect import bisect_left
from typing import Final

from wavefence.code.function import Gap
from wavefence.code.instruction import Instruction, Site
from wavefence.code.operand import Operand
from wavefence.formats.listing.sizes import encoded_size
from wavefence.isa.opcodes import opcode
from wavefence.isa.target import Target

NOWHERE: Final = -1
# Symbols of other files get addresses from here on, where no code of ours is.
FIRST_EXTERNAL_ADDRESS: Final = 0x7000_0000
_EXTERNAL_SPACING: Final = 256

# Holds the place of a `Stop` among the sites, so that a label can be before it or after it.
STOP: Final = Instruction(opcode("S_CODE_END"), [])


class FunctionSymbol:
    """With no name, it stands for code that comes before any symbol."""

    def __init__(self, name: str, target: Target, place: int) -> None:
        self.name = name
        self.target = target
        self.place = place  # a position, or whatever the listing's `enter` makes one of
        self.is_kernel = False  # it has a kernel descriptor, so it is an entry point for certain
        self.is_tentative = not name  # it is a function only if no other runs its code
        self.most_work_items = 0  # in a work-group, if the file says
        self.reserved_vgprs = 0  # as in `Function`
        self.preloads_arguments = False  # the hardware may enter it 256 bytes in


class Stop:
    """A place where the next site does not simply follow."""

    def __init__(self, gap: Gap | None, resume: int) -> None:
        self.gap = gap
        self.resume = resume  # the position where flow goes on, or NOWHERE


class Listing:
    """Filled from top to bottom. A position is an index into `sites`.

    The sites are never changed. Where a function needs another instruction at one, it gets a new
    site with the same line, address and origin, so edits must go by those.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.sites: list[Site] = []
        self.stops: dict[int, Stop] = {}
        self.symbols: list[FunctionSymbol] = []
        self.labels: dict[str, int] = {}
        self.label_at: dict[int, str] = {}
        self.has_open_addresses = False  # image instructions that name only their first address register
        self._symbol_at: dict[int, FunctionSymbol] = {}
        self._run_start = 0
        self._alignments: dict[int, int] = {}
        self._addresses: list[int] = []
        self._externals: dict[str, int] = {}

    def add_label(self, name: str) -> None:
        self.labels[name] = len(self.sites)
        self.label_at.setdefault(len(self.sites), name)

    def add_function(self, name: str, target: Target) -> FunctionSymbol:
        """A label that is a function symbol. Code before it does not run on into it."""
        self.end_section()
        self.add_label(name)
        symbol = self._symbol_at[len(self.sites)] = FunctionSymbol(name, target, len(self.sites))
        self.symbols.append(symbol)
        return symbol

    def add_stop(self, stop: Stop) -> None:
        self.stops[len(self.sites)] = stop
        self.sites.append(Site(STOP))

    def align(self, boundary: int) -> None:
        """The next site starts at a multiple of this many bytes. Only numeric offsets care."""
        self._alignments[len(self.sites)] = max(boundary, self._alignments.get(len(self.sites), 1))

    def end_section(self) -> None:
        """The code so far does not run on into what is added next."""
        start = self._run_start
        if start == len(self.sites):
            return
        if start not in self._symbol_at:
            self.symbols.append(FunctionSymbol("", self.target, start))
        self.add_stop(Stop(None, NOWHERE))
        self._run_start = len(self.sites)

    # The rest is what the flow builder asks. A binary, which decodes on demand, has its own answers.

    def finish(self) -> list[FunctionSymbol]:
        """The symbols that have code, in order, and one for each place."""
        self.end_section()
        symbols = [each for each in self.symbols if self._symbol_at.get(each.place, each) is each]
        if len(self.sites) in self.label_at:
            self.add_stop(Stop(None, NOWHERE))
            self._run_start = len(self.sites)
        return sorted([each for each in symbols if each.place < len(self.sites)], key=lambda each: each.place)

    def enter(self, symbol: FunctionSymbol) -> int:
        """The position of a symbol's first site. Positions from before need not stay valid."""
        return symbol.place

    def start_address(self, symbol: FunctionSymbol) -> int:
        return self.address_of(symbol.place)

    def label_of(self, position: int) -> str:
        return self.label_at.get(position, "")

    def symbol_at_address(self, address: int) -> FunctionSymbol | None:
        """The function that starts there for certain."""
        found = self._symbol_at.get(self.position_at(address))
        return None if found is None or found.is_tentative else found

    def position_of(self, label: str) -> int:
        return self.labels.get(label, NOWHERE)

    def address_of(self, position: int) -> int:
        """Addresses order all of the listing's code; they need not be those that a user sees."""
        return self._layout()[position]

    def position_at(self, address: int) -> int:
        """The position of the site that starts at an address, or NOWHERE."""
        addresses = self._layout()
        position = bisect_left(addresses, address)
        return position if position < len(addresses) and addresses[position] == address else NOWHERE

    def label_address(self, label: str) -> int:
        position = self.position_of(label)
        return self.external_address(label) if position == NOWHERE else self.address_of(position)

    def external_address(self, name: str) -> int:
        number = self._externals.setdefault(name, len(self._externals))
        return FIRST_EXTERNAL_ADDRESS + _EXTERNAL_SPACING * number

    def _layout(self) -> list[int]:
        if len(self._addresses) != len(self.sites):
            self._addresses = []
            sizes: dict[Instruction, int] = {STOP: 4}
            address = 0
            for position, site in enumerate(self.sites):
                address += -address % self._alignments.get(position, 1)
                self._addresses.append(address)
                size = sizes.get(site.instruction, 0)
                if not size:
                    size = sizes[site.instruction] = encoded_size(site.instruction, self.target)
                address += size
        return self._addresses


def with_same_text(instruction: Instruction, operands: list[Operand]) -> Instruction:
    """An instruction with the operands that it really has, shown as it was written."""
    changed = instruction.with_operands(operands)
    changed.text = instruction.text
    return changed


def site_with(site: Site, instruction: Instruction) -> Site:
    """Another instruction in the same place."""
    changed = Site(instruction, site.line)
    changed.address = site.address
    changed.origin = site.origin
    return changed


def gap_at(site: Site, reason: str) -> Gap:
    return Gap(reason, site.line, site.address, site.origin.file if site.origin else "")
