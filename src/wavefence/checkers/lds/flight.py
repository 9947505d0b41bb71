"""Following accesses to LDS through the counters and over barriers.

Each write has a bit, and so has each read that may be in flight at a barrier or a copy. A state holds the
queues of what the wave has in flight, and what it had in flight at its last barrier. All waves run
the same code, so that is also what the other waves may not have finished. Whether addresses meet is
left to a subclass.
"""

from abc import abstractmethod
from typing import Final

from wavefence.checkers.lds import rules as lds
from wavefence.checkers.lds.footprints import Footprint
from wavefence.checkers.lds.rules import AWAITS, DS_QUEUE, FILLS, READS, SIGNALS, WRITES, LdsUse
from wavefence.checkers.waits.accesses import is_dma
from wavefence.checkers.waits.queues import Queues, empty_queues
from wavefence.graph.dataflow import Problem
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds

QUEUES: Final = len(lds.QUEUE_COUNTERS)
_MAY_BE_DMA: Final = kinds.MUBUF | kinds.FLAT | kinds.TENSOR_CNT


class Point:
    """An instruction that matters to LDS, in a block of the function or in a copy of one."""

    def __init__(self, block: Block, position: int, use: LdsUse) -> None:
        self.block = block  # of the function itself
        self.position = position
        self.use = use
        self.bit = 0  # if it is followed
        self.footprint: Footprint | None = None

    @property
    def site(self) -> Site:
        return self.block.sites[self.position]


def _can_race(function: Function) -> bool:
    """A quick test: there is DMA, or a barrier and a write."""
    writes = has_barrier = False
    for block in function.blocks:
        for site in block.sites:
            instruction = site.instruction
            kind = instruction.kind
            if kind & kinds.DS:
                writes = writes or kind & kinds.STORES != 0
            elif kind & kinds.SOPP:
                has_barrier = has_barrier or instruction.opcode.name.startswith("S_BARRIER")
            elif kind & _MAY_BE_DMA and is_dma(instruction):
                return True
        if writes and has_barrier:
            return True
    return False


def _late_reads(points: list[Point], limit: int) -> list[Point]:
    """A block's reads that may still be in flight at a barrier or a copy, or where the block ends."""
    reads: list[Point] = []
    room = limit
    for point in reversed(points):
        use = point.use
        if use.roles & SIGNALS or use.is_copy:
            room = limit
        if use.counts:
            room = min(room, use.counts[DS_QUEUE])
        elif room and DS_QUEUE in use.queues:
            room -= 1
            if use.roles == READS:
                reads.append(point)
    return reads


def bits_of_reads(points: list[Point]) -> int:
    bits = 0
    for point in points:
        if point.bit and point.use.roles == READS:
            bits |= point.bit
    return bits


def points_of(function: Function) -> list[list[Point]]:
    """For each block; or none at all, if nothing in the function can go wrong."""
    if not _can_race(function):
        return []
    uses = lds.lds_uses(function)
    points: list[list[Point]] = []
    bit = 1
    for block in function.blocks:
        found: list[Point] = []
        for position, site in enumerate(block.sites):
            use = uses.of(site.instruction, function) if site.instruction.kind & lds.RELEVANT else None
            if use is not None:
                found.append(Point(block, position, use))
                if use.roles & (WRITES | FILLS) or use.is_copy:
                    found[-1].bit = bit
                    bit <<= 1
        for read in (
            [] if function.target.has("llvm22-one-wave") else _late_reads(found, uses.limits[DS_QUEUE])
        ):
            read.bit = bit
            bit <<= 1
        points.append(found)
    return points


def _merge(mine: dict[Point, int], theirs: dict[Point, int]) -> dict[Point, int]:
    """The same object if nothing is new."""
    merged = mine
    for barrier, bits in theirs.items():
        known = mine.get(barrier, 0)
        if bits & known != bits:
            merged = {**merged, barrier: known | bits}
    return merged


class Pending:
    def __init__(self, queues: Queues, signalled: dict[Point, int], unpublished: dict[Point, int]) -> None:
        self.queues = queues
        # What was in flight at the last signal, and at the last one whose barrier has been passed.
        # These are replaced, never changed.
        self.signalled = signalled
        self.unpublished = unpublished

    def filling(self) -> int:
        units = self.queues.units
        return self.queues.watched ^ units[DS_QUEUE] if units[DS_QUEUE] else self.queues.watched

    def overtaken_by(self, copy: LdsUse, reads: int) -> int:
        """The `ds` accesses and the reads of other copies that a copy must not meet."""
        units = self.queues.units
        if not copy.roles & FILLS:
            return units[DS_QUEUE] & ~reads
        return (units[DS_QUEUE] | self.queues.watched & reads) & ~units[copy.queues[0]]

    def wait(self, counts: list[int]) -> None:
        for queue in range(QUEUES):
            if self.queues.units[queue]:
                self.queues.keep(queue, counts[queue])


class Flight(Problem[Pending]):
    def __init__(self, points: list[list[Point]], limits: list[int]) -> None:
        self.points = points
        self.leaving = [0] * len(points)  # what is in flight at the end of each block
        self._limits = limits

    @abstractmethod
    def access(self, block: Block, point: Point, state: Pending) -> None:
        """LDS is read or written while something is in flight or unpublished."""

    @abstractmethod
    def overwrite(self, point: Point, state: Pending) -> None:
        """LDS is written after a barrier at which something was in flight."""

    @abstractmethod
    def start_copy(self, block: Block, point: Point, state: Pending) -> None:
        """A copy to or from LDS starts while something is in flight."""

    def signal(self, block: Block, point: Point, state: Pending) -> None:
        state.signalled = {point: state.queues.watched} if state.queues.watched else {}

    def initial(self, block: Block) -> Pending:
        return Pending(empty_queues(QUEUES), {}, {})

    def copy(self, state: Pending) -> Pending:
        return Pending(state.queues.copy(), state.signalled, state.unpublished)

    def join(self, state: Pending, other: Pending) -> bool:
        signalled, unpublished = state.signalled, state.unpublished
        state.signalled = _merge(signalled, other.signalled)
        state.unpublished = _merge(unpublished, other.unpublished)
        grew = state.queues.join(other.queues)
        return grew or state.signalled is not signalled or state.unpublished is not unpublished

    def transfer(self, block: Block, state: Pending) -> Pending | None:
        queues = state.queues
        for point in self.points[block.index]:
            use = point.use
            roles = use.roles
            if queues.watched and use.counts:
                state.wait(use.counts)
            if roles & (READS | WRITES) and (state.filling() or state.unpublished):
                self.access(block, point, state)
            if roles & (WRITES | FILLS) and state.unpublished:
                self.overwrite(point, state)
            if use.is_copy and queues.watched:
                self.start_copy(block, point, state)
            if roles & SIGNALS:
                self.signal(block, point, state)
            if roles & AWAITS:
                state.unpublished, state.signalled = state.signalled, {}
            bit = point.bit
            for queue in use.queues:
                if bit or queues.units[queue]:
                    limit = self._limits[queue]
                    queues.push(queue, bit, limit)
                    queues.keep(queue, limit)  # a full counter stalls issue
                bit = 0
        self.leaving[block.index] = queues.watched
        return state


class Exposure(Flight):
    """Finds the accesses and writes whose addresses are worth working out."""

    def __init__(self, points: list[list[Point]], limits: list[int]) -> None:
        super().__init__(points, limits)
        self.accesses: set[Point] = set()
        self.exposed = 0
        self.reads = sum([bits_of_reads(each) for each in points])

    def _expose(self, point: Point, bits: int) -> None:
        if bits:
            self.accesses.add(point)
            self.exposed |= bits

    def access(self, block: Block, point: Point, state: Pending) -> None:
        self._expose(point, state.filling())
        if point.use.roles & READS:
            for unpublished in state.unpublished.values():
                self._expose(point, unpublished & ~self.reads)

    def start_copy(self, block: Block, point: Point, state: Pending) -> None:
        self._expose(point, state.overtaken_by(point.use, self.reads))

    def overwrite(self, point: Point, state: Pending) -> None:
        for unpublished in state.unpublished.values():
            self._expose(point, unpublished & self.reads)
