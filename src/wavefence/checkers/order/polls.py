"""Finds polls: loops that read one address again and again, until its value lets them leave."""

from typing import Final

from wavefence.checkers.order import effects
from wavefence.checkers.order.effects import FunctionEffects
from wavefence.graph.dataflow import solve_bits
from wavefence.graph.flow import post_order, successor_indexes
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa.registers import EXEC, MODE

_LONGEST_LOOP: Final = 200  # instructions; a longer loop does work, and does not spin
_READS_MEMORY: Final = kinds.VMEM | kinds.SMEM
_IMPLICIT: Final = EXEC.units | MODE.units


class Poll:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.has_other_exit = False  # such as a time-out
        self.invalidated_before = 0  # `Effect.invalidated` of the loop, from its start to the read
        self.invalidated = 0  # of the whole loop
        self.invalidates_scalar = False


def _sources(instruction: Instruction) -> int:
    return instruction.reads if instruction.kind & kinds.SALU else instruction.reads & ~_IMPLICIT


def _body(header: Block, latch: Block) -> list[Block]:
    """The blocks of one back edge's loop; none if it is too long, or has a second entry."""
    body = [header] if latch is header else [header, latch]
    size = len(header.sites)
    position = 1
    while position < len(body) and size <= _LONGEST_LOOP:
        block = body[position]
        if block.index == 0:
            return []
        size += len(block.sites) + 1
        body += [each for each in dict.fromkeys(block.predecessors) if each not in body]
        position += 1
    return body if size <= _LONGEST_LOOP else []


class _Loop:
    def __init__(self, body: list[Block], known: FunctionEffects) -> None:
        """The body is in reverse post order."""
        self._body = body
        self._known = known
        self._sites = [site for block in body for site in block.sites]
        self._exits = [
            block.sites[-1]
            for block in body
            if block.sites and any(each not in body for each in block.successors)
        ]
        self._varying: dict[Site, int] = {}  # the sources of each that may differ from trip to trip
        self._read = self._sites[0]
        self._users: set[Site] = set()  # those that work on the value read, and on nothing else that varies

    def _find_varying(self) -> None:
        written = 0
        for site in self._sites:
            written |= site.instruction.writes
        at_end: dict[Block, int] = {}
        for block in self._body:
            varying = 0
            for each in block.predecessors:
                varying |= at_end.get(each, written)
            for site in block.sites:
                instruction = site.instruction
                sources = self._varying[site] = _sources(instruction) & varying
                picks_lane = written & EXEC.units and instruction.opcode.name == "V_READFIRSTLANE_B32"
                if sources or picks_lane or instruction.kind & (_READS_MEMORY | kinds.DS):
                    varying |= instruction.writes
                elif instruction.kind & kinds.SALU and instruction.opcode.name.startswith(
                    ("S_GET", "S_SEND")
                ):
                    varying |= instruction.writes  # clocks
                else:
                    varying &= ~instruction.writes
            at_end[block] = varying

    def _follow_value(self, index: int, units: int) -> int:
        for site in self._body[index].sites:
            instruction = site.instruction
            is_used = _sources(instruction) & units != 0 and not instruction.kind & _READS_MEMORY
            if is_used and self._varying[site] & ~units and _is_arithmetic(instruction):
                is_used = False  # such as a bound that is loaded again, and compared with an index
            if is_used:
                self._users.add(site)
            if is_used or site is self._read:
                units |= instruction.writes
            else:
                units &= ~instruction.writes
        return units

    def _decides_exit(self, read: Site) -> bool:
        self._read, self._users = read, set()
        body = self._body
        edges = [[body.index(each) for each in block.successors if each in body] for block in body]
        solve_bits(edges, list(range(len(body))), self._follow_value)
        return any(site in self._users for site in self._exits)

    def _poll(self, read: Site) -> Poll | None:
        poll = Poll(read)
        poll.has_other_exit = not self._users.issuperset(self._exits)
        roles = 0
        sleeps = False
        for site in self._sites:
            instruction = site.instruction
            effect = self._known.of(instruction)
            if site is read:
                poll.invalidated_before = poll.invalidated
                continue
            roles |= effect.roles
            poll.invalidated |= effect.invalidated
            sleeps |= instruction.opcode.name.startswith("S_SLEEP")
            if self._varying[site] and site not in self._users and _is_arithmetic(instruction):
                poll.has_other_exit = True
        poll.invalidates_scalar = roles & effects.INVALIDATES_SCALAR != 0
        own = self._known.of(read.instruction)
        if own.narrowest or own.roles & effects.ATOMIC or sleeps:
            return poll
        # A plain load in a loop that does anything else is a value that the compiler did not keep.
        is_idle = not roles & (effects.WRITES | effects.CALLS | effects.SIGNALS)
        return poll if is_idle and (not poll.has_other_exit or roles & effects.INVALIDATES) else None

    def polls(self) -> list[Poll]:
        wanted = effects.READS | effects.WORD
        reads = [
            site
            for site in self._sites
            if site.instruction.kind & _READS_MEMORY
            and self._known.of(site.instruction).roles & wanted == wanted
        ]
        if not reads:
            return []
        self._find_varying()
        found: list[Poll] = []
        for site in reads:
            effect = self._known.of(site.instruction)
            if not self._varying[site] & (effect.address | effect.value) and self._decides_exit(site):
                poll = self._poll(site)
                found += [] if poll is None else [poll]
        return found


def _is_arithmetic(instruction: Instruction) -> bool:
    """As against the logic that gathers lane masks."""
    name = instruction.opcode.name
    return "_CMP" in name or "_ADD" in name or "_SUB" in name


def _may_loop(function: Function) -> bool:
    for block in function.blocks:
        for successor in block.successors:
            if successor.index <= block.index:
                return True
    return False


def find_polls(function: Function, known: FunctionEffects) -> dict[Site, Poll]:
    """Each back edge is a loop of its own here, since a poll may share its header with an outer loop."""
    if not _may_loop(function):
        return {}
    order = post_order(0, successor_indexes(function))
    rank = [0] * len(function.blocks)
    for position, index in enumerate(order):
        rank[index] = position
    polls: dict[Site, Poll] = {}
    for index in order:
        latch = function.blocks[index]
        for header in latch.successors:
            body = _body(header, latch) if rank[header.index] >= rank[index] else []
            if any(block.sites for block in body):
                body.sort(key=lambda block: -rank[block.index])
                for poll in _Loop(body, known).polls():
                    polls.setdefault(poll.site, poll)
    return polls
