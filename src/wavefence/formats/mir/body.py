"""Reading a function's body: blocks, their edges and live-ins, and bundles."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.mir.instructions import LineReader
from wavefence.formats.mir.lexing import masked, split_list, whole_number, without_comments
from wavefence.formats.mir.operands import read_register
from wavefence.ir import operand as op
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, bundle_kind
from wavefence.isa import kinds
from wavefence.isa.registers import VCC, VCC_HI, VCC_LO

_LABEL: Final = re.compile(r'bb\.(\d+)(\.(?:"[^"]*"|[-\w$.]+))?\s*(?:\((.*)\))?\s*:\s*(.*)')
_LABEL_ATTRIBUTES: Final = ("%ir-block", "machine-block", "ir-block", "landing", "inlineasm", "eh", "align")
_BRACE: Final = re.compile(r"!\{[^}]*\}|[{}]")
_PROBABILITY_ONE: Final = 1 << 31


class BlockHead:
    """A block's label, successors and live-ins, kept so that they can be printed again."""

    def __init__(self, number: int, label: str, line: int) -> None:
        self.number = number
        self.label = label
        self.line = line
        self.lists_successors = False
        self.successors: list[int] = []
        self.probabilities: list[int] = []
        self.live_ins: list[str] = []


def implied_successors(block: Block, next_number: int) -> list[int]:
    """The blocks that the instructions name, then the next one (-1 for none) if control falls through."""
    numbers: list[int] = []
    last = -1
    for position, site in enumerate(block.sites):
        instruction = site.instruction
        if site.bundled or instruction.opcode.name.startswith("DBG_"):
            continue
        last = position
        if not instruction.kind & (kinds.VALU | kinds.VMEM) and instruction.opcode.name != "PHI":
            numbers += [operand.value for operand in instruction.operands if operand.kind == op.BLOCK]
    if next_number >= 0 and (last < 0 or not bundle_kind(block.sites, last) & kinds.NO_FALLTHROUGH):
        numbers.append(next_number)
    return list(dict.fromkeys(numbers))


def _normalized(weights: list[int]) -> list[int]:
    total = sum(weights)
    if total == 0:
        return [(_PROBABILITY_ONE + len(weights) // 2) // len(weights) for _ in weights]
    return [(weight * _PROBABILITY_ONE + total // 2) // total for weight in weights]


def _attribute_rank(attribute: str) -> int:
    for rank, prefix in enumerate(_LABEL_ATTRIBUTES):
        if attribute.startswith(prefix):
            return rank
    return len(_LABEL_ATTRIBUTES)


def _with_attributes(label: str, text: str) -> str:
    attributes = sorted([" ".join(each.split()) for each in split_list(text)], key=_attribute_rank)
    attributes = [each for each in attributes if each != "align 1"]
    if attributes and re.fullmatch(r"%ir-block\.[-a-zA-Z$._][-\w$.]*", attributes[0]):
        label += attributes.pop(0).removeprefix("%ir-block")
    return f"{label} ({', '.join(attributes)})" if attributes else label


def _narrow_vcc(function: Function) -> None:
    """In wave32 llc reads an implicit $vcc as $vcc_lo, though not inside a bundle."""
    for block in function.blocks:
        for site in block.sites:
            instruction = site.instruction
            if site.bundled or instruction.kind & kinds.INLINE_ASM:
                continue
            if (instruction.reads | instruction.writes) & VCC_HI.units:
                site.instruction = instruction.with_operands(
                    [_narrowed(each) for each in instruction.operands]
                )


def _narrowed(operand: op.Operand) -> op.Operand:
    return operand.with_register(VCC_LO) if operand.register is VCC and operand.is_implicit else operand


def _live_in(item: str) -> tuple[int, str]:
    name, _, lanes = item.partition(":")
    register = read_register(name)
    if not lanes:
        return register.units, item
    mask = whole_number(lanes)  # there is one lane bit for each unit
    return register.units & mask << register.first, f"{name}:0x{mask:016X}"


class BodyReader:
    def __init__(self, function: Function, lines: LineReader) -> None:
        self.heads: list[BlockHead] = []
        self._function = function
        self._lines = lines
        self._instructions = lines.instructions
        self._sites: list[Site] = []
        self._in_bundle = False
        self._line = 0

    def read(self, lines: list[str], first_line: int) -> None:
        """Add the blocks in these lines to the function."""
        known = self._lines.known
        try:
            for position, line in enumerate(lines):
                text = line.strip()
                instruction = known.get(text)
                if instruction is None or not self.heads:
                    self._line = first_line + position
                    if not (self._instructions.printed_by_llc and self.heads and self._read_fast(text)):
                        self._read_line(text)
                else:
                    self._sites.append(Site(instruction, first_line + position, self._in_bundle))
            self._end_block()
            self._link()
        except InputError as error:
            raise error.at("", self._line) from None
        if self._function.target.wave32 and not self._instructions.printed_by_llc:
            _narrow_vcc(self._function)

    def _read_fast(self, text: str) -> bool:
        if text == "}" and self._in_bundle:
            self._in_bundle = False
            return True
        if not text or text.startswith(("bb.", "liveins:", "successors:")):
            return not text
        opens = text.endswith(" {") and not self._in_bundle
        text = text[:-2] if opens else text
        instruction = (self._lines.known.get(text) if opens else None) or self._lines.read_fast(text)
        if instruction is None:
            return False
        self._sites.append(Site(instruction, self._line, self._in_bundle))
        self._in_bundle |= opens
        self._lines.known[text] = instruction
        return True

    def _read_line(self, line: str) -> None:
        text = without_comments(line)
        is_plain = "{" not in text and "}" not in text
        if text.startswith("bb."):
            text = self._start_block(text)
            is_plain = False
        if not text or text.startswith("#"):
            return
        if not self.heads:
            raise InputError("expected a block label such as bb.0:")
        if text.startswith("liveins:"):
            self._read_live_ins(text[len("liveins:") :])
        elif text.startswith("successors:"):
            self._read_successors(text[len("successors:") :])
        elif is_plain:
            self._add(text)
            self._lines.known[line] = self._sites[-1].instruction
        else:
            self._read_with_braces(text)

    def _add(self, text: str) -> None:
        self._sites.append(Site(self._instructions.read(text), self._line, self._in_bundle))

    def _read_with_braces(self, text: str) -> None:
        start = 0
        for match in _BRACE.finditer(masked(text)):
            if match[0].startswith("!"):  # metadata, not a bundle
                continue
            before = text[start : match.start()].strip()
            start = match.end()
            opens = match[0] == "{"
            if opens == self._in_bundle:
                raise InputError("bundles cannot nest" if opens else "there is no bundle to close")
            if before or opens:
                self._add(before)
            self._in_bundle = opens
        if text[start:]:
            self._add(text[start:].strip())

    def _end_block(self) -> None:
        if self._in_bundle:
            raise InputError("a bundle is not closed")

    def _start_block(self, text: str) -> str:
        """Return what follows the label on its line."""
        self._end_block()
        match = _LABEL.fullmatch(text)
        if match is None:
            raise InputError(f"cannot read the block label '{text}'")
        number = self._instructions.numbering.block("bb." + match[1])
        label = f"bb.{number}{match[2] or ''}"
        if match[3]:
            label = _with_attributes(label, match[3])
        self.heads.append(BlockHead(number, label, self._line))
        self._sites = self._function.add_block(f"bb.{number}").sites
        return match[4]

    def _read_live_ins(self, text: str) -> None:
        block = self._function.blocks[-1]
        for item in text.replace(" ", "").split(",") if text else []:
            if item not in self._lines.live_ins:
                self._lines.live_ins[item] = _live_in(item)
            units, spelling = self._lines.live_ins[item]
            block.live_in |= units
            self.heads[-1].live_ins.append(spelling)

    def _read_successors(self, text: str) -> None:
        head = self.heads[-1]
        head.lists_successors = True
        for item in text.replace(" ", "").split(",") if text else []:
            reference, _, weight = item.partition("(")
            if not reference.startswith("%bb."):
                raise InputError(f"expected a block, not '{item}'")
            head.successors.append(self._instructions.numbering.block(reference))
            head.probabilities.append(whole_number(weight.rstrip(")")) if weight else 0)
            if not 0 <= head.probabilities[-1] < 2 * _PROBABILITY_ONE:
                raise InputError(f"the weight of {reference} does not fit in 32 bits")
        if not self._instructions.printed_by_llc or not any(head.probabilities):
            head.probabilities = _normalized(head.probabilities)

    def _link(self) -> None:
        blocks: dict[int, Block] = {}
        for head, block in zip(self.heads, self._function.blocks, strict=True):
            self._line = head.line
            if blocks.setdefault(head.number, block) is not block:
                raise InputError("two blocks have this number")
        for head, block in zip(self.heads, self._function.blocks, strict=True):
            self._line = head.line
            if not head.lists_successors:
                head.successors = implied_successors(block, number_after(self.heads, block))
                head.probabilities = [_PROBABILITY_ONE // len(head.successors) for _ in head.successors]
            for number in head.successors:
                if number not in blocks:
                    raise InputError(f"there is no block %bb.{number}")
                block.link(blocks[number])
            self._require_edges(block, head)

    def _require_edges(self, block: Block, head: BlockHead) -> None:
        """Refuses a branch to a block that is not a listed successor: analyses would miss that path."""
        for site in reversed(block.sites[-2:]):
            instruction = site.instruction
            if not instruction.opcode.name.startswith(("S_BRANCH", "S_CBRANCH")):
                return
            self._line = site.line
            for operand in instruction.operands:
                if operand.kind == op.BLOCK and operand.value not in head.successors:
                    raise InputError(f"{operand.text} is not among the block's successors")


def number_after(heads: list[BlockHead], block: Block) -> int:
    return heads[block.index + 1].number if block.index + 1 < len(heads) else -1
