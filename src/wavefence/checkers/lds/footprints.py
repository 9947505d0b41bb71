"""The bytes of LDS that each wave touches with one instruction, and whether two such sets meet."""

from typing import Final

from wavefence.isa.constants import signed
from wavefence.values.terms import Term

BEYOND_LDS: Final = 1 << 20  # kernels switch a lane off by sending it out here

# How a write and an access may meet, as bits.
OWN_WAVE: Final = 1
OTHER_WAVE: Final = 2
MAYBE_OWN: Final = 4
MAYBE_OTHER: Final = 8
MAYBE: Final = MAYBE_OWN | MAYBE_OTHER


def doubted(ways: int) -> int:
    return (ways | ways << 2) & MAYBE


class Shape:
    """Bytes relative to some address. Many instructions share one, with offsets of their own."""

    def __init__(self, starts: list[list[int]], width: int) -> None:
        """`starts` has, for each wave, the first byte of each lane that runs."""
        self._starts = starts
        self._width = width
        self._masks: list[int] = []
        self.low = min([min(wave) for wave in starts if wave], default=0)
        self.end = max([max(wave) + width for wave in starts if wave], default=0)

    def masks(self) -> list[int]:
        """For each wave a bit for each byte from `low` on; and last, those of all waves."""
        if not self._masks:
            lane = (1 << self._width) - 1
            together = 0
            for wave in self._starts:
                mask = 0
                for start in wave:
                    mask |= lane << start - self.low
                self._masks.append(mask)
                together |= mask
            self._masks.append(together)
        return self._masks


def shape_of(words: list[int], lanes: list[int], wave_size: int, width: int) -> Shape:
    """`words` has an address for each work-item, and `lanes` a mask for each wave."""
    starts: list[list[int]] = []
    for wave, mask in enumerate(lanes):
        active = words[wave * wave_size : (wave + 1) * wave_size]
        if mask != (1 << wave_size) - 1:
            active = [word for lane, word in enumerate(active) if mask >> lane & 1]
        if active and max(active) >= BEYOND_LDS:
            active = [signed(word, 32) for word in active if abs(signed(word, 32)) < BEYOND_LDS]
        starts.append(active)
    return Shape(starts, width)


class Footprint:
    """A shape at some offsets from a base. With no base, these are the very addresses."""

    def __init__(self, base: Term | None, shape: Shape, offsets: list[int], is_open: bool) -> None:
        self.base = base
        self.shape = shape
        self.offsets = offsets
        self.is_open = is_open  # whether it may go on past its shape
        self.is_masked = False  # whether it is unknown which of its lanes run
        self.waves = 0  # a bit for each that gets here
        is_anywhere = base is not None and base.most >= BEYOND_LDS
        self.low = -BEYOND_LDS if is_anywhere else shape.low + min(offsets)
        slack = BEYOND_LDS if is_anywhere or is_open else 0 if base is None else base.most
        self.end = shape.end + max(offsets) + slack
        # What is known of it as an access: the writes that it was held against, and those that
        # meet it in each of the four ways.
        self.judged = 0
        self.met = [0, 0, 0, 0]

    def may_meet(self, other: "Footprint") -> bool:
        return self.low < other.end and other.low < self.end

    def is_comparable(self, other: "Footprint") -> bool:
        return self.base is other.base and (self.base is None or self.base.is_shared)


def _overlap(mine: int, theirs: int, distance: int) -> bool:
    """`theirs` starts `distance` bytes further on."""
    return (mine >> distance & theirs if distance >= 0 else theirs >> -distance & mine) != 0


def meeting(write: Footprint, access: Footprint, waves: int) -> int:
    """How two comparable footprints meet, among some waves."""
    ways = 0
    for write_offset in write.offsets:
        for offset in access.offsets:
            distance = access.shape.low + offset - write.shape.low - write_offset
            if write.shape.low - write.shape.end < -distance < access.shape.end - access.shape.low:
                ways |= _meeting_at(write, access, distance, waves)
    return ways


def _meeting_at(write: Footprint, access: Footprint, distance: int, waves: int) -> int:
    written, used = write.shape.masks(), access.shape.masks()
    if not _overlap(written[-1], used[-1], distance):
        return 0
    ways = 0
    for writer in range(len(written) - 1):
        if (write.waves & waves) >> writer & 1:
            for user in range(len(used) - 1):
                way = OWN_WAVE if user == writer else OTHER_WAVE
                if (access.waves & waves) >> user & 1 and not ways & way:
                    ways |= way if _overlap(written[writer], used[user], distance) else 0
    return ways
