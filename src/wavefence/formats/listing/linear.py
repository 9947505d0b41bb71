"""A listing: code in layout order with its labels and addresses, before its control flow is known."""

import re
from bisect import bisect_left
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError
from wavefence.formats.expressions import END, Scanner, Symbols, is_name
from wavefence.ir.function import Gap
from wavefence.ir.instruction import Instruction, Origin, Site
from wavefence.ir.kernel import KernelInfo
from wavefence.ir.operand import IMMEDIATE, SYMBOL, Operand
from wavefence.isa import kinds
from wavefence.isa.arithmetic import WORD
from wavefence.isa.constants import inline_real, signed
from wavefence.isa.opcodes import opcode
from wavefence.isa.syntax import syntax_of
from wavefence.isa.target import Target

NOWHERE: Final = -1
# Symbols of other files get addresses from here on, where no code of ours is.
FIRST_EXTERNAL_ADDRESS: Final = 0x7000_0000
_EXTERNAL_SPACING: Final = 256
_RELATIVE: Final = r"((gotpc)?rel(32|64)?(@lo)?)?"  # what may follow a label's `@`

# Holds the place of a `Stop` among the sites, so that a label can be before it or after it.
STOP: Final = Instruction(opcode("S_CODE_END"), [])


def is_padding(instruction: Instruction) -> bool:
    return instruction.opcode.name in ("S_NOP", "S_CODE_END")


def is_private(label: str) -> bool:
    """Whether it is no label at all, or one that the assembler leaves out of an object."""
    return not label or label.startswith(".L")


class FunctionSymbol:
    """With no name, it stands for code that comes before any symbol."""

    def __init__(self, name: str, target: Target, place: int) -> None:
        self.name = name
        self.target = target
        self.place = place  # a position, or whatever the listing's `enter` makes one of
        self.is_kernel = False  # it has a kernel descriptor, so it is an entry point for certain
        self.is_tentative = not name  # it is a function only if no other runs its code
        self.is_unreached = False  # it is no symbol, but the start of code that no function runs
        self.kernel = KernelInfo()
        self.preloads_arguments = False  # the hardware may enter it 256 bytes in


class SourceOrigin(Origin):
    """The origin of bytes that were assembled from a source."""

    def __init__(self, file: str, expanded_from: list[tuple[str, int]], is_directive: bool) -> None:
        super().__init__(file, expanded_from)
        self.is_directive = is_directive


class Stop:
    """A place where the next site does not simply follow."""

    def __init__(self, gap: Gap | None, resume: int) -> None:
        self.gap = gap
        self.resume = resume  # the position where flow goes on, or NOWHERE
        self.next_function = NOWHERE  # the address of one that flow runs on into, if it is not decoded yet


class Listing:
    """Filled from top to bottom. A position is an index into `sites`.

    A place also identifies a site, but stays valid when a binary decodes another function.

    The sites are never changed. Where a function needs another instruction at one, it gets a new
    site with the same line, address and origin, so edits must go by those.
    """

    def __init__(self, target: Target, context: Context) -> None:
        self.target = target
        self.context = context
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
        self._pointers: dict[int, int] = {}

    def add_label(self, name: str) -> None:
        self.labels[name] = len(self.sites)
        known = self.label_at.get(len(self.sites))
        if known is None or (is_private(known) and not is_private(name)):
            self.label_at[len(self.sites)] = name

    def add_function(self, name: str, target: Target, is_run_into: bool = False) -> FunctionSymbol:
        """A label that is a function symbol."""
        self.end_section(is_run_into)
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

    def end_section(self, runs_on: bool = False) -> None:
        """What is added next belongs to another function."""
        start = self._run_start
        if start == len(self.sites):
            return
        if start not in self._symbol_at:
            self.symbols.append(FunctionSymbol("", self.target, start))
        self.add_stop(Stop(None, len(self.sites) + 1 if runs_on else NOWHERE))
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

    def machine_code(self, entry: int) -> bytes:
        """The bytes of the function that was entered last, if it is one piece of a binary from there on."""
        return b""

    def extents(self) -> list[tuple[int, int]]:
        """The ranges of places that hold code, in order."""
        return [(0, len(self.sites))]

    def place_of(self, position: int) -> int:
        """Like a symbol's place, this stays valid after `enter`."""
        return position

    def step(self, place: int, position: int, end: int) -> tuple[int, int]:
        """The place of the next site, and its position if that place is before `end`."""
        return place + 1, position + 1

    def is_blank(self, start: int, end: int) -> bool:
        """Whether these places can be seen to hold no code without decoding them."""
        return end == start + 1 and start in self.stops

    def is_filler(self, place: int) -> bool:
        """Whether the bytes here are padding, whatever they decode as."""
        return False

    def is_spelled_out(self, position: int) -> bool:
        """Whether the source has a mnemonic here, so that this is certainly no data."""
        return True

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

    def pointer_at(self, address: int) -> int:
        """The address in an entry of the global offset table, or NOWHERE."""
        return self._pointers.get(address, NOWHERE)

    def table_entry(self, label: str) -> int:
        """An address that stands for a label's entry in the global offset table, which a linker makes."""
        entry = self.external_address(label + "@got")
        self._pointers[entry] = self.label_address(label)
        return entry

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


def _literal_size(operand: Operand, number_type: str, target: Target) -> int:
    may_be_wide = number_type.endswith("64") and target.has("64-bit-literals")
    if operand.kind == SYMBOL:
        return 8 if may_be_wide else 4
    value = operand.value
    short = signed(value, 16) if number_type in ("i16", "f16", "bf16") and value >> 16 == 0 else value
    if operand.kind != IMMEDIATE or -16 <= short <= 64 or inline_real(value, number_type, target):
        return 0
    is_wide = value & 0xFFFF_FFFF != 0 if number_type == "f64" else not 0 <= value < 1 << 31
    return 8 if may_be_wide and is_wide else 4


def encoded_size(instruction: Instruction, target: Target) -> int:
    """How many bytes an instruction of assembly text will take."""
    code = instruction.opcode
    form = syntax_of(target).forms_of(code)[0]
    size = form.template.size
    if code.kind & kinds.MIMG:  # after the first address, four fit in each further word
        return 8 + 4 * ((len([name for name in code.positions if name.startswith("vaddr")]) + 2) // 4)
    literal = 8 if "lit64(" in instruction.text else 4 if "lit(" in instruction.text else 0
    for place in form.template.places:
        if place.number_type and not place.bits:  # v_fmamk and its kin, whose size has the one literal
            return size
        if place.number_type:
            operand = instruction.operands[place.position]
            literal = max(literal, _literal_size(operand, place.number_type, target))
    return size + literal


def label_sum(text: str, listing: Listing, position: int) -> int:
    """The low half of a sum of labels and numbers, as the assembler would encode it here; or NOWHERE."""
    here = listing.address_of(position)
    symbols = Symbols()
    scanner = Scanner(re.sub(r"&(4294967295|0x[fF]{8})$", "", text), symbols)
    for lexeme in scanner.lexemes:
        if is_name(lexeme):
            name, _, variant = lexeme.partition("@")
            variant = variant.lower()
            if not re.fullmatch(_RELATIVE, variant):
                return NOWHERE
            name = name.strip('"')
            if variant.startswith("got"):
                symbols.values[lexeme] = listing.table_entry(name)
            else:
                symbols.values[lexeme] = here if name == "." else listing.label_address(name)
        elif lexeme not in ("+", "-", "(", ")", END) and not lexeme[0].isdigit():
            return NOWHERE
    try:
        total = scanner.expression()
        scanner.expect(END)
    except InputError:
        return NOWHERE
    # Moving every label by one byte moves the sum by the number of labels that do not cancel.
    symbols.values = {name: address + 1 for name, address in symbols.values.items()}
    scanner.at = 0
    labels = scanner.expression() - total
    # What is not a difference of labels is relative to the literal's own address.
    return (total - labels * (here + 4)) & WORD if scanner.is_known and labels in (0, 1) else NOWHERE
