"""Whether an access meets a write, given their addresses and what is known of the work-group."""

from typing import Final

from wavefence.checkers.lds.addresses import Addresses
from wavefence.checkers.lds.flight import Point, bits_of_reads
from wavefence.checkers.lds.footprints import (
    MAYBE,
    MAYBE_OTHER,
    OTHER_WAVE,
    OWN_WAVE,
    Footprint,
    doubted,
    meeting,
)
from wavefence.checkers.lds.rules import FILLS, READS, SIGNALS, WRITES

_ALL_WAVES: Final = -1


def _lowest_bits(bits: int, count: int) -> int:
    rest = bits
    for _ in range(count):
        rest &= rest - 1
    return bits ^ rest


class Judge:
    """Holds the function's copies as a graph, with the points of each."""

    def __init__(self, addresses: Addresses, points: list[list[Point]], is_sized: bool) -> None:
        graph, copies = addresses.as_function()
        self.graph = graph
        self.originals = [copy.block for copy in copies]
        self.writes: list[Point] = []  # and the reads that are followed, by the number of their bit
        self.has_doubts = False  # whether some answer so far was a maybe
        self._is_sized = is_sized
        self._judges_barriers = not graph.target.has("llvm22-one-wave")
        self._bits: dict[tuple[Point, Footprint], int] = {}
        self._widened = addresses.widened_symbols
        # An instruction whose address was followed on a loop's first trips is judged by those.
        self._followed = {
            (copy.block.index, position)
            for copy, footprints in (addresses.footprints.items() if self._widened else [])
            for position, footprint in footprints.items()
            if not self._is_widened(footprint)
        }
        self.points = [
            self._placed(points[copy.block.index], addresses.footprints.get(copy, {})) for copy in copies
        ]
        self.reads = bits_of_reads(self.writes)

    def _is_widened(self, footprint: Footprint) -> bool:
        return footprint.base is not None and footprint.base.symbols & self._widened != 0

    def _placed(self, points: list[Point], footprints: dict[int, Footprint]) -> list[Point]:
        placed: list[Point] = []
        for point in points:
            if not point.use.roles:
                placed.append(point)
                continue
            footprint = footprints.get(point.position)
            if footprint is None and not point.bit and not point.use.roles & SIGNALS:
                placed.append(point)
                continue
            own = Point(point.block, point.position, point.use)
            placed.append(own)
            if footprint is None or (
                self._is_widened(footprint) and (point.block.index, point.position) in self._followed
            ):
                continue
            own.footprint = footprint
            if point.bit:
                own.bit = self._bits.setdefault((point, footprint), 1 << len(self.writes))
                if len(self._bits) > len(self.writes):
                    self.writes.append(own)
        return placed

    def writes_met(self, access: Footprint, candidates: int, ways: int) -> int:
        """Those of some writes that meet the access in any of some ways."""
        new = candidates & ~access.judged
        access.judged |= new
        while new:
            number = new.bit_length() - 1
            bit = 1 << number
            new ^= bit
            found = self._ways(self.writes[number], access)
            self.has_doubts |= found & MAYBE != 0
            for way in range(4 if found else 0):
                if found >> way & 1:
                    access.met[way] |= bit
        met = 0
        for way in range(4):
            if ways >> way & 1:
                met |= access.met[way]
        return met & candidates

    def _ways(self, write: Point, access: Footprint) -> int:
        written = write.footprint
        if written is None or not written.may_meet(access):
            return 0
        if write.use.roles == READS:
            return self._ways_to_overwrite(written, access)
        ways = MAYBE
        if written.is_comparable(access):
            ways = ways if written.is_open or access.is_open else 0
            if self._is_sized:
                ways |= meeting(written, access, _ALL_WAVES)
            else:
                ways |= self._ways_in_any_group(written, access, write.use.roles & WRITES != 0)
        if written.is_masked and (access.is_masked or write.use.roles & FILLS):
            ways = doubted(ways)
        return ways if self._judges_barriers else ways & OWN_WAVE

    def _ways_to_overwrite(self, read: Footprint, write: Footprint) -> int:
        if not read.is_comparable(write):
            return MAYBE_OTHER
        if read.is_masked or write.is_masked:
            return 0
        pair = _lowest_bits(read.waves, 2) | _lowest_bits(write.waves, 2)
        ways = meeting(read, write, _ALL_WAVES if self._is_sized else pair)
        if ways & OWN_WAVE and not self._is_sized:
            return ways & OTHER_WAVE | meeting(read, write, _lowest_bits(read.waves & write.waves, 1))
        return ways

    def _ways_in_any_group(self, write: Footprint, access: Footprint, is_plain_write: bool) -> int:
        """There is one wave, and if it meets others at a barrier there are two. More are only
        suspected where two would leave the access with bytes that nothing writes."""
        ways = meeting(write, access, _lowest_bits(write.waves & access.waves, 1)) & OWN_WAVE
        pair = _lowest_bits(write.waves, 2) | _lowest_bits(access.waves, 2)
        if meeting(write, access, pair) & OTHER_WAVE:
            return ways | OTHER_WAVE
        if ways and is_plain_write:  # in a group of several rows, other waves have the same ids in x
            return ways | MAYBE_OTHER
        if meeting(write, access, _ALL_WAVES) & OTHER_WAVE and not self._is_written(access, pair):
            return ways | MAYBE_OTHER
        return ways

    def _is_written(self, access: Footprint, waves: int) -> bool:
        for write in self.writes:
            written = write.footprint
            if written is None or write.bit & self.reads:
                continue
            if written.is_comparable(access) and meeting(written, access, waves):
                return True
        return False
