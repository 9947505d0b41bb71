"""Sets of 32-bit words, as the sorted bounds of half-open ranges: (first, end, first, end, ...)."""

from bisect import bisect_right
from typing import Final

Ranges = tuple[int, ...]

END: Final = 1 << 32
EVERY: Final[Ranges] = (0, END)
NONE: Final[Ranges] = ()


def only(value: int) -> Ranges:
    return (value, value + 1)


def between(first: int, end: int) -> Ranges:
    return (first, end) if first < end else NONE


def holds(ranges: Ranges, value: int) -> bool:
    return bisect_right(ranges, value) & 1 == 1


def single(ranges: Ranges) -> int:
    """Its one member, or -1."""
    return ranges[0] if len(ranges) == 2 and ranges[0] + 1 == ranges[1] else -1


def complement(ranges: Ranges) -> Ranges:
    bounds = ranges[1:] if ranges and ranges[0] == 0 else (0, *ranges)
    return bounds[:-1] if bounds and bounds[-1] == END else (*bounds, END)


def intersection(left: Ranges, right: Ranges) -> Ranges:
    if len(left) == 2 and len(right) == 2:
        return between(max(left[0], right[0]), min(left[1], right[1]))
    bounds: list[int] = []
    mine = theirs = 0
    while mine < len(left) and theirs < len(right):
        first, end = max(left[mine], right[theirs]), min(left[mine + 1], right[theirs + 1])
        if first < end:
            bounds += [first, end]
        if left[mine + 1] == end:
            mine += 2
        else:
            theirs += 2
    return tuple(bounds)


def union(left: Ranges, right: Ranges) -> Ranges:
    if not left or not right:
        return left or right
    return complement(intersection(complement(left), complement(right)))


def moved(ranges: Ranges, distance: int) -> Ranges:
    """Each member plus the distance, wrapping round."""
    distance %= END
    if not distance:
        return ranges
    if len(ranges) == 2 and ranges[1] + distance <= END:
        return (ranges[0] + distance, ranges[1] + distance)
    result = NONE
    for at in range(0, len(ranges), 2):
        first, end = ranges[at] + distance, ranges[at + 1] + distance
        result = union(result, between(first, min(end, END)))
        result = union(result, between(max(first - END, 0), end - END))
    return result


def before_shift(ranges: Ranges, shift: int) -> Ranges:
    """The words that are members once they are shifted right."""
    return tuple([bound << shift for bound in intersection(ranges, (0, END >> shift))])


def after_shift(ranges: Ranges, shift: int) -> Ranges:
    result = NONE
    for at in range(0, len(ranges), 2):
        result = union(result, (ranges[at] >> shift, (ranges[at + 1] - 1 >> shift) + 1))
    return result


def rounded_out(ranges: Ranges, thresholds: list[int]) -> Ranges:
    """The least superset whose bounds are all among the sorted thresholds, which include 0 and END."""
    result = NONE
    for at in range(0, len(ranges), 2):
        first = thresholds[bisect_right(thresholds, ranges[at]) - 1]
        result = union(result, (first, thresholds[bisect_right(thresholds, ranges[at + 1] - 1)]))
    return result
