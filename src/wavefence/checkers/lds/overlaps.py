"""Which accesses share a byte that one of them writes. Each pair is worked out once, when it is asked for."""

from itertools import pairwise
from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.events import Access
from wavefence.checkers.lds.execution import Execution
from wavefence.checkers.lds.footprints import Placed
from wavefence.checkers.lds.layouts import MAYBE_OTHER, MAYBE_OWN, OWN_WAVE
from wavefence.checkers.lds.state import waves_in
from wavefence.checkers.lds.steps import Point
from wavefence.isa.arithmetic import WORD
from wavefence.isa.registers import without

_PAGE_BITS: Final = 9
_WAYS: Final = 4
_STATIC: Final = -1  # the LDS that the kernel declares


class Part:
    """An access by one class of waves."""

    def __init__(self, access: Access, member: int, waves: int, bit: int) -> None:
        extent = access.instruction.use.range
        self.access = access
        self.member = member
        self.waves = waves
        self.bit = bit
        self.roles = access.instruction.roles
        self.offsets = extent.offsets if extent is not None else []
        self.bytes = [access.footprint.placed(waves, offset, False) for offset in self.offsets]
        self.buffer = 0  # its allocation, if that is known. An access is taken to stay within its own
        self.near = 0  # the parts that it may conflict with, as far as has been worked out
        self.judged = 0
        self.met: list[int] = []  # for each way, the parts that meet it so

    def bytes_beside(self, other: "Part") -> list[Placed]:
        footprint = self.access.footprint
        if footprint.base is None or footprint.base is not other.access.footprint.base:
            return self.bytes
        return [footprint.placed(self.waves, offset, True) for offset in self.offsets]

    def pages(self) -> list[range]:
        return [
            range(max(start + layout.low, 0) >> _PAGE_BITS, (start + layout.end - 1 >> _PAGE_BITS) + 1)
            for layout, start in self.bytes
        ]


def ways_to_meet(first: Part, second: Part) -> int:
    if first.buffer != second.buffer and first.buffer and second.buffer:
        return 0
    ways = 0
    for layout, start in first.bytes_beside(second):
        for other, other_start in second.bytes_beside(first):
            ways |= layout.meets(other, other_start - start)
    return ways & ~(OWN_WAVE | MAYBE_OWN) if ways & MAYBE_OWN and _share_out_lanes(first, second) else ways


def _share_out_lanes(first: Part, second: Part) -> bool:
    """Whether each lane has bytes of its own, and makes just one of the two accesses.

    So a masked DMA and the store that fills its gaps with zeros do not meet.
    """
    mine, theirs = first.access.footprint, second.access.footprint
    if len(first.bytes) > 1 or len(second.bytes) > 1 or not 0 < mine.width == theirs.width:
        return False
    for wave in waves_in(first.waves & second.waves):
        address, other = mine.switched(wave)[0], theirs.switched(wave)[0]
        distance = address.offset + first.offsets[0] - other.offset - second.offsets[0] & WORD
        pattern = address.pattern
        if pattern is None or pattern is not other.pattern or distance or not mine.excludes(theirs, wave):
            return False
        if address.base is not other.base or address.base is not mine.base:
            return False
        if any(later - earlier < mine.width for earlier, later in pairwise(sorted(pattern.deltas))):
            return False
    return True


def _classes(execution: Execution) -> list[int]:
    classes = [execution.machine.launch.all_waves]
    for waves in {event.waves for node in execution.nodes for event in node.events}:
        classes = [part for each in classes for part in (each & waves, each & ~waves) if part]
    return sorted(classes)


class Overlaps:
    def __init__(self, execution: Execution) -> None:
        self.classes = _classes(execution)  # the waves of each
        self.bits_of_class = [0] * len(self.classes)
        self.bits_of_point: dict[Point, int] = {}
        self.parts: list[list[Part]] = []  # by the number of the access
        self.by_bit: list[Part] = []
        self.copies = 0  # the bits of those that copy
        self.has_doubts = False  # whether some answer so far was a maybe
        for access in execution.accesses:
            self.parts.append([])
            for member, waves in enumerate(self.classes):
                if waves & access.waves:
                    part = Part(access, member, waves, 1 << len(self.by_bit))
                    self.parts[-1].append(part)
                    self.by_bit.append(part)
                    self.bits_of_class[member] |= part.bit
                    self.bits_of_point[access.instruction] = (
                        self.bits_of_point.get(access.instruction, 0) | part.bit
                    )
        if execution.machine.initial.buffers:
            self._find_buffers(execution.machine.launch.arguments.static_size)
        self._find_neighbours()

    def _find_buffers(self, static_size: int) -> None:
        for part in self.by_bit:
            is_static = all(start + layout.end <= static_size for layout, start in part.bytes)
            part.buffer = _STATIC if is_static else part.access.footprint.buffer()

    def _find_neighbours(self) -> None:
        by_pages: dict[tuple[int, int], int] = {}
        spans = [[(each.start, each.stop) for each in part.pages()] for part in self.by_bit]
        writes = atomics = 0
        for part, own in zip(self.by_bit, spans, strict=True):
            for span in own:
                by_pages[span] = by_pages.get(span, 0) | part.bit
            if part.roles & uses.WRITES:
                writes |= part.bit
            if part.roles & uses.COPIES:
                self.copies |= part.bit
            if part.roles & (uses.ATOMIC | uses.FIRST_GUESS):
                atomics |= part.bit
        pages = [0] * max([end for _, end in by_pages], default=0)
        for (first, end), bits in by_pages.items():
            for page in range(first, end):
                pages[page] |= bits
        near: dict[tuple[int, int], int] = {}
        for first, end in by_pages:
            bits = 0
            for page in range(first, end):
                bits |= pages[page]
            near[first, end] = bits
        for part, own in zip(self.by_bit, spans, strict=True):
            for span in own:
                part.near |= near[span]
            if part.bit & atomics:
                part.near = without(part.near, atomics)
            if not part.roles & uses.WRITES:
                part.near &= writes

    def part_at(self, bits: int) -> Part:
        """The last of these."""
        return self.by_bit[bits.bit_length() - 1]

    def parts_in(self, bits: int) -> list[Part]:
        found: list[Part] = []
        while bits:
            found.append(self.part_at(bits))
            bits ^= found[-1].bit
        return found

    def meeting(self, part: Part, candidates: int, ways: int) -> int:
        """Those of the candidates that meet it in any of these ways."""
        new = without(candidates, part.judged)
        if new:
            part.judged |= new
            for other in self.parts_in(new):
                found = ways_to_meet(other, part)
                if found:
                    self._note(part, other, found)
                    new ^= other.bit
            part.near = without(part.near, new)
        met = 0
        for way, bits in enumerate(part.met):
            if ways >> way & 1:
                met |= bits
        return met & candidates if met else 0

    def _note(self, part: Part, other: Part, ways: int) -> None:
        self.has_doubts |= ways & (MAYBE_OWN | MAYBE_OTHER) != 0
        part.met = part.met or [0] * _WAYS
        for way in range(_WAYS):
            if ways >> way & 1:
                part.met[way] |= other.bit
