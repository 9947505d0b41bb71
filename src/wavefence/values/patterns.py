"""Known values that differ from lane to lane.

A pattern gives each lane's distance from lane 0. The waves of a group, and the kernels of a library, mostly
have the same few patterns at other offsets, so each is worked out once.
"""

from wavefence.isa.arithmetic import WORD, fold
from wavefence.isa.constants import signed


def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if value else 32


class Pattern:
    """There is one object for each, so compare with `is`."""

    def __init__(self, deltas: tuple[int, ...]) -> None:
        self.deltas = deltas  # signed
        self.low = min(deltas)
        self.high = max(deltas)
        self.zeros = min([trailing_zeros(delta) for delta in deltas])

    def nonzero_lanes(self, offset: int, half: int) -> int:
        """One half of the mask of the lanes whose word is not 0, if lane 0 has this one."""
        mask = 0
        for bit in range(32):
            if offset + self.deltas[32 * half + bit] & WORD:
                mask |= 1 << bit
        return mask


# A known word in each lane: a pattern, or none if all lanes are alike, and the word in lane 0.
Known = tuple[Pattern | None, int]


def lane_words(pattern: Pattern | None, offset: int, lanes: int) -> list[int]:
    return [offset] * lanes if pattern is None else [offset + delta & WORD for delta in pattern.deltas]


class Patterns:
    def __init__(self) -> None:
        self._patterns: dict[tuple[int, ...], Pattern] = {}
        self._results: dict[tuple[int, Pattern | None, int, Pattern | None, int], Known] = {}

    def size(self) -> int:
        return len(self._patterns)

    def of(self, words: list[int]) -> Known:
        first = words[0]
        deltas = tuple([signed(word - first, 32) for word in words])
        if not any(deltas):
            return None, first
        pattern = self._patterns.get(deltas)
        if pattern is None:
            pattern = self._patterns[deltas] = Pattern(deltas)
        return pattern, first

    def apply(self, operation: int, left: Known, right: Known) -> Known:
        """Lane by lane."""
        key = (operation, left[0], left[1], right[0], right[1])
        result = self._results.get(key)
        if result is None:
            either = left[0] or right[0]
            lanes = 1 if either is None else len(either.deltas)
            lefts, rights = lane_words(left[0], left[1], lanes), lane_words(right[0], right[1], lanes)
            result = self._results[key] = self.of(
                [fold(operation, lefts[at], rights[at]) for at in range(lanes)]
            )
        return result
