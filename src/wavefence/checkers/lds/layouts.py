"""Sets of LDS bytes for each wave, as integers with a bit for each byte, and how two of them meet."""

import re
from typing import Final

from wavefence.values.patterns import Pattern

# How two accesses meet, as bits.
OWN_WAVE: Final = 1
OTHER_WAVE: Final = 2
MAYBE_OWN: Final = 4
MAYBE_OTHER: Final = 8

# What is known of one wave's bytes.
EXACT: Final = 0
SOMEWHERE: Final = 1  # the kernel's inputs choose among them
DOUBTFUL: Final = 2  # it may be that no input gives any of them

Repeats = tuple[tuple[int, int], ...]  # each has a stride and a count, and repeats all that comes before it
# One wave: its pattern, lane 0's offset, the lanes that may be on and that are, repeats, and a precision.
WaveRange = tuple[Pattern | None, int, int, int, Repeats, int]


def repeated(mask: int, repeats: Repeats) -> int:
    for stride, count in repeats:
        done = 1
        while done < count:
            more = min(done, count - done)
            mask |= mask << more * stride
            done += more
    return mask


def lane_starts(pattern: Pattern | None, lanes: int) -> list[int]:
    if pattern is None:
        return [0] if lanes else []
    return [delta for lane, delta in enumerate(pattern.deltas) if lanes >> lane & 1]


def _others(masks: list[int]) -> list[int]:
    """For each wave, the bytes of all the rest."""
    once = twice = 0
    for mask in masks:
        twice |= once & mask
        once |= mask
    return [once & ~mask | twice for mask in masks]


class Layout:
    """Bit 0 stands for the offset `low`. Many instructions share one, at addresses of their own."""

    def __init__(self, ranges: tuple[WaveRange, ...], width: int, shapes: "Layouts") -> None:
        self.ranges = ranges
        self.width = width
        self._shapes = shapes
        lows: list[int] = []
        ends: list[int] = []
        for pattern, offset, lanes, _, repeats, _ in ranges:
            if lanes:
                low, mask = shapes.shape(pattern, lanes, width)
                lows.append(offset + low)
                ends.append(
                    offset + low + mask.bit_length() + sum([step * (count - 1) for step, count in repeats])
                )
        self.low = min(lows, default=0)
        self.end = max(ends, default=0)
        self.possible: list[int] = []
        self.certain: list[int] = []
        self._together = 0
        self._others_possible: list[int] = []
        self._others_certain: list[int] = []
        self._meetings: dict[tuple[Layout, int], int] = {}

    def _bytes(self, wave: WaveRange, lanes: int) -> int:
        if not lanes:
            return 0
        low, mask = self._shapes.shape(wave[0], lanes, self.width)
        return repeated(mask, wave[4]) << wave[1] + low - self.low

    def fill(self) -> None:
        if not self.possible:
            self.possible = [self._bytes(wave, wave[2]) for wave in self.ranges]
            for at, wave in enumerate(self.ranges):
                self.certain.append(self.possible[at] if wave[3] == wave[2] else self._bytes(wave, wave[3]))
                self._together |= self.possible[at]

    def _fill_others(self) -> None:
        if not self._others_possible:
            self._others_possible = _others(self.possible)
            is_exact = self.certain == self.possible
            self._others_certain = self._others_possible if is_exact else _others(self.certain)

    def meets(self, other: "Layout", distance: int) -> int:
        """How the other meets this, if its offsets count from `distance` bytes further on."""
        if self.end <= other.low + distance or other.end + distance <= self.low:
            return 0
        ways = self._meetings.get((other, distance))
        if ways is None:
            self.fill()
            other.fill()
            shift = other.low + distance - self.low
            ways = 0
            if _moved(other._together, shift) & self._together:
                ways = self._ways_into(other, -shift) | other._ways_into(self, shift)
            self._meetings[other, distance] = ways
        return ways

    def _ways_into(self, other: "Layout", shift: int) -> int:
        """A range whose every byte is surely accessed by the other meets that, whichever byte is chosen."""
        other._fill_others()
        ways = 0
        is_any_certain = any(other.certain)
        for wave, possible in enumerate(self.possible):
            can_be_sure = is_any_certain and (self.certain[wave] != 0 or self.ranges[wave][5] == SOMEWHERE)
            if ways & MAYBE_OWN and ways & MAYBE_OTHER and not can_be_sure:
                continue
            moved = _moved(possible, shift)
            if not moved & other._together:
                continue
            certain = moved if self.certain[wave] is possible else _moved(self.certain[wave], shift)
            is_chosen = (
                can_be_sure
                and self.ranges[wave][5] == SOMEWHERE
                and (shift >= 0 or moved << -shift == possible)
            )
            if moved & other.possible[wave]:
                theirs = other.certain[wave]
                ways |= OWN_WAVE if certain & theirs or (is_chosen and moved & theirs == moved) else MAYBE_OWN
            if moved & other._others_possible[wave]:
                theirs = other._others_certain[wave]
                ways |= (
                    OTHER_WAVE if certain & theirs or (is_chosen and moved & theirs == moved) else MAYBE_OTHER
                )
        return ways


def byte_ranges(placed: list[tuple[Layout, int]], wave: int) -> list[tuple[int, int]]:
    """The bytes that a wave may touch in some layouts at their addresses, each run as its start and end."""
    low, mask = min([start + layout.low for layout, start in placed]), 0
    for layout, start in placed:
        layout.fill()
        mask |= layout.possible[wave] << start + layout.low - low
    return [(low + run.start(), low + run.end()) for run in re.finditer("1+", f"{mask:b}"[::-1])]


def _moved(mask: int, shift: int) -> int:
    return mask << shift if shift >= 0 else mask >> -shift


class Layouts:
    """Kernels have much the same layouts, so each is made, and held against each other, once."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[Pattern | None, int, int], tuple[int, int]] = {}
        self._layouts: dict[tuple[tuple[WaveRange, ...], int], Layout] = {}

    def size(self) -> int:
        return len(self._shapes) + len(self._layouts)

    def clear(self) -> None:
        """Layouts refer to each other, so otherwise it takes the cycle collector to free them."""
        for layout in self._layouts.values():
            layout._meetings = {}
        self._shapes, self._layouts = {}, {}

    def shape(self, pattern: Pattern | None, lanes: int, width: int) -> tuple[int, int]:
        """The lowest offset of some lanes, and their bytes from there on."""
        key = (pattern, lanes, width)
        shape = self._shapes.get(key)
        if shape is None:
            starts = lane_starts(pattern, lanes)
            low, mask, lane = min(starts), 0, (1 << width) - 1
            for start in starts:
                mask |= lane << start - low
            shape = self._shapes[key] = (low, mask)
        return shape

    def layout(self, ranges: list[WaveRange], width: int) -> Layout:
        key = (tuple(ranges), width)
        layout = self._layouts.get(key)
        if layout is None:
            layout = self._layouts[key] = Layout(key[0], width, self)
        return layout
