"""Which code some function runs, and where the rest of it starts.

Invariant: each instruction of a listing is in a function's blocks, is padding, or is reported as a gap.
`unreached_entries` upholds it, since it moves on only past what is covered, padding or data.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from wavefence.formats.listing import roles
from wavefence.formats.listing.linear import FunctionSymbol, Listing, is_padding, is_private
from wavefence.isa.target import Target


class Coverage:
    """A set of places (see `Listing.place_of`), as ranges that neither touch nor overlap."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []

    def copy(self) -> "Coverage":
        copy = Coverage()
        copy._starts, copy._ends = self._starts.copy(), self._ends.copy()
        return copy

    def add(self, start: int, end: int) -> None:
        if start >= end:
            return
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < last:
            start, end = min(start, self._starts[first]), max(end, self._ends[last - 1])
        self._starts[first:last] = [start]
        self._ends[first:last] = [end]

    def first_covered(self, start: int, end: int) -> int:
        """The first place from `start` on that is in the set, or `end` if that comes sooner."""
        index = bisect_right(self._ends, start)
        return min(max(start, self._starts[index]), end) if index < len(self._starts) else end

    def first_uncovered(self, start: int) -> int:
        index = bisect_right(self._starts, start) - 1
        return max(start, self._ends[index]) if index >= 0 else start

    def has(self, place: int) -> bool:
        return self.first_uncovered(place) != place


def _is_data(listing: Listing, position: int, end: int, is_labelled: bool) -> bool:
    """Whether the bytes from here on, which nothing reaches, fail to read as straight code."""
    if listing.is_spelled_out(position):
        return False
    has_source = listing.sites[position].line > 0
    while listing.place_of(position) < end:
        stop = listing.stops.get(position)
        if stop is not None:
            return has_source or (stop.gap is not None and not is_labelled)
        is_transfer = roles.role_of(listing.sites[position].instruction.opcode) >= roles.END
        if is_transfer or listing.is_spelled_out(position):
            return False
        position += 1
    return has_source or (listing.place_of(position) > end and not is_labelled)


def _first_entry(listing: Listing, target: Target, start: int, end: int) -> FunctionSymbol | None:
    """The first code between two places, from the label that stands before it if there is one."""
    position = listing.enter(FunctionSymbol("", target, start))
    place, label, label_place = start, "", start
    is_in_data = False
    while place < end:
        here = listing.label_of(position)
        if here and not (label and is_private(here) and not is_private(label)):
            label, label_place, is_in_data = here, place, False
        stop = listing.stops.get(position)
        if stop is not None and stop.gap is None:
            label = ""
        elif not is_padding(listing.sites[position].instruction) and not listing.is_filler(place):
            is_in_data = is_in_data and not listing.is_spelled_out(position)
            is_in_data = is_in_data or _is_data(listing, position, end, not is_private(label))
            if not is_in_data:
                symbol = FunctionSymbol(
                    "" if is_private(label) else label, target, label_place if label else place
                )
                symbol.is_unreached = True
                return symbol
            label = ""
        place, position = listing.step(place, position, end)
    return None


def unreached_entries(
    listing: Listing, symbols: list[FunctionSymbol], coverage: Coverage
) -> Iterator[FunctionSymbol]:
    """An entry for each piece of code that is not covered. The caller covers each before it asks again."""
    places = [symbol.place for symbol in symbols]
    for first, last in listing.extents():
        start = coverage.first_uncovered(first)
        while start < last:
            end = coverage.first_covered(start, last)
            target = symbols[max(bisect_right(places, start) - 1, 0)].target if symbols else listing.target
            entry = None if listing.is_blank(start, end) else _first_entry(listing, target, start, end)
            if entry is not None:
                yield entry
                if not coverage.has(entry.place):
                    raise AssertionError(f"the code at place {entry.place} was neither analysed nor reported")
            start = coverage.first_uncovered(end if entry is None else entry.place)
