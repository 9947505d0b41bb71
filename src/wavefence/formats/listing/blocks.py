"""Turns a walk into a function's blocks, and says what each jump and call turned out to be."""

from typing import Final

from wavefence.formats.listing import roles
from wavefence.formats.listing.call_contexts import CallContext, Exit, Node
from wavefence.formats.listing.linear import gap_at, site_with, with_same_text
from wavefence.formats.listing.walk import RETURN_ADDRESS, Walk
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import Operand
from wavefence.isa import kinds
from wavefence.isa.opcodes import opcode

_LEAVES: Final = kinds.TERMINATOR | kinds.NO_FALLTHROUGH
_FLOW: Final = kinds.BRANCH | kinds.INDIRECT_BRANCH | kinds.CALL | kinds.RETURN | _LEAVES
_IDLE_OPCODES: Final = ("S_NOP", "S_CODE_END", "S_ENDPGM")


def _with_flow(instruction: Instruction, flow: int) -> Instruction:
    changed = with_same_text(instruction, instruction.operands)
    changed.kind = instruction.kind & ~_FLOW | flow
    return changed


def _as_return(instruction: Instruction) -> Instruction:
    changed = instruction.with_opcode(opcode("S_SETPC_B64_return"))
    changed.text = instruction.text
    return changed


class BlockBuilder:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._listing = walk.listing
        self._function = Function(walk.symbol.name, walk.symbol.target, walk.listing.context)
        self._blocks: dict[Node, Block] = {}
        self._reached: dict[int, int] = {}  # the start and end of each block
        self._subroutine_calls: dict[Site, Site] = {}
        self._assumed: Site | None = None  # a jump or call that is taken to leave the function

    def build(self) -> Function:
        """`is_entry` comes out false if the function returns."""
        walk = self._walk
        orders = [self._layout_order(context) for context in walk.contexts]
        self._add_blocks(orders)
        exits: list[tuple[Block, Exit, int]] = []
        for nodes in orders:
            for index, node in enumerate(nodes):
                block = self._blocks[node]
                end = walk.runs.end_of(node.start)
                if index + 1 < len(nodes) and node.start < nodes[index + 1].start <= end:
                    self._fill(block, node.start, nodes[index + 1].start)
                    block.link(self._blocks[nodes[index + 1]])
                    continue
                self._fill(block, node.start, end if end in self._listing.stops else end + 1)
                way_out = node.context.exits[end]
                for successor in way_out.successors:
                    block.link(self._blocks[successor])
                exits.append((block, way_out, end))
        for block, way_out, end in exits:
            self._classify_exit(block, way_out, end)
        self._note_unreached()
        self._count_instructions()
        self._function.gaps = [walk.gaps[position] for position in sorted(walk.gaps)]
        return self._function

    def _add_blocks(self, orders: list[list[Node]]) -> None:
        """With several entries, an empty first block leads to each."""
        walk = self._walk
        fork = self._function.add_block() if len(walk.entries) > 1 else None
        for nodes in orders:
            for node in nodes:
                self._blocks[node] = self._function.add_block(self._listing.label_of(node.start))
        if fork is not None:
            for entry in walk.entries:
                fork.link(self._blocks[walk.contexts[0].nodes[entry]])

    def _layout_order(self, context: CallContext) -> list[Node]:
        starts = sorted(context.nodes)
        first = starts.index(self._walk.entry) if context.number == 0 else 0
        return [context.nodes[start] for start in starts[first:] + starts[:first]]

    def _fill(self, block: Block, start: int, end: int) -> None:
        block.sites = self._listing.sites[start:end]
        self._reached[start] = max(end, self._reached.get(start, 0))

    def _count_instructions(self) -> None:
        counted = 0
        for start, end in sorted(self._reached.items()):
            self._function.size += max(end - max(start, counted), 0)
            counted = max(counted, end)

    def _gap(self, position: int, reason: str) -> None:
        self._walk.gaps.setdefault(position, gap_at(self._listing.sites[position], reason))

    def _classify_exit(self, block: Block, way_out: Exit, end: int) -> None:
        role = roles.role_of(self._listing.sites[end].instruction.opcode)
        if role in (roles.CALL, roles.INDIRECT_CALL):
            self._classify_call(block, way_out, end)
        elif role == roles.FORK:
            self._gap(end, "forks and joins of the branch stack are not followed")
        elif way_out.is_lost:
            self._gap(end, "cannot tell which instruction this branch goes to")
        elif way_out.is_tail_call and len(way_out.successors) == 1:
            site = block.sites[-1]
            block.sites[-1] = site_with(site, _with_flow(site.instruction, kinds.CALL))
        elif way_out.to_unknown or way_out.to_function:
            self._classify_departure(block, way_out, end)

    def _classify_call(self, block: Block, way_out: Exit, end: int) -> None:
        site = block.sites[-1]
        leaves = way_out.to_function or way_out.to_unknown
        follows_convention = site.instruction.operand("sdst").register is RETURN_ADDRESS
        is_mixed = leaves and len(way_out.successors) > 1
        if way_out.is_lost or is_mixed or (way_out.to_unknown and not follows_convention):
            self._gap(end, "cannot tell where this call goes")
        elif way_out.to_unknown:
            self._assumed = site
        if not leaves:
            if site not in self._subroutine_calls:
                branch = _with_flow(site.instruction, kinds.BRANCH | _LEAVES)
                self._subroutine_calls[site] = site_with(site, branch)
            block.sites[-1] = self._subroutine_calls[site]

    def _classify_departure(self, block: Block, way_out: Exit, end: int) -> None:
        site = block.sites[-1]
        pointer = site.instruction.operand("src0")
        symbol = self._walk.symbol
        if symbol.is_unreached and self._returns_to_unknown_caller(way_out, pointer):
            return
        if symbol.is_kernel or not symbol.name or way_out.successors:
            self._gap(end, "cannot tell where this jump goes")
            return
        if not way_out.to_function and (
            pointer.register is RETURN_ADDRESS or not self._writes(pointer.units)
        ):
            block.sites[-1] = site_with(site, _as_return(site.instruction))
        elif way_out.to_function or self._opens_like_a_callee():
            block.sites[-1] = site_with(
                site, _with_flow(site.instruction, kinds.CALL | kinds.RETURN | _LEAVES)
            )
            if way_out.to_unknown:
                self._assumed = site
        else:
            self._gap(end, "cannot tell where this jump goes")
            return
        self._function.is_entry = False

    def _writes(self, units: int) -> bool:
        for block in self._function.blocks:
            for site in block.sites:
                if site.instruction.writes & units:
                    return True
        return False

    def _returns_to_unknown_caller(self, way_out: Exit, pointer: Operand) -> bool:
        """Whether unreached code ends as a subroutine that nothing calls would: by a plain return."""
        if way_out.successors:
            return False
        if pointer.register is RETURN_ADDRESS:  # with a name, it is a function of the calling convention
            return not self._walk.symbol.name
        return way_out.to_function or self._is_live_in(pointer.units)

    def _is_live_in(self, units: int) -> bool:
        """Whether these registers are read before anything writes them."""
        for block in self._function.blocks:
            for site in block.sites:
                if (site.instruction.reads | site.instruction.writes) & units:
                    return site.instruction.reads & units != 0
        return False

    def _opens_like_a_callee(self) -> bool:
        """By the calling convention, a function starts with a wait. A kernel needs none there."""
        return self._listing.sites[self._walk.entry].instruction.opcode.name.startswith("S_WAIT")

    def _note_unreached(self) -> None:
        """Report unreached code as a gap, if a jump or call to an unknown address might lead to it."""
        if self._assumed is None or self._walk.symbol.is_unreached:
            return
        sites = self._listing.sites
        position = self._walk.entry
        while position not in self._listing.stops:
            if self._reached.get(position, 0) > position:
                position = self._reached[position]
            elif sites[position].instruction.opcode.name in _IDLE_OPCODES:
                position += 1
            else:
                self._gap(position, "only a jump or call to an unknown address can reach this code")
                return
