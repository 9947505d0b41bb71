"""One function as the HTML report shows it: rows of code, and beside them a lane for each counter."""

import os
from heapq import heappop, heappush
from typing import NamedTuple

from wavefence.checkers import finding as internal
from wavefence.checkers.waits.operations import OperationFlow, Span
from wavefence.formats.program import Program
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Origin, Site
from wavefence.isa.wait_fields import counter_name
from wavefence.report.describing import place_of, shown_blocks
from wavefence.results import Finding

_Position = tuple[Origin | None, int, int]


class Bar(NamedTuple):
    """An operation in flight over some rows."""

    first: int
    last: int
    track: int  # its column in the lane
    issuer: int  # a row
    is_issued: bool  # at `first`; if not, a branch brings it there
    is_retired: bool  # at `last`


class Links(NamedTuple):
    """The rows of a finding's steps, of the blocks that its path enters, and of the two sides of a race."""

    finding: Finding
    steps: list[int]
    path: list[int]
    sides: list[int]


def _position(site: Site) -> _Position:
    return site.origin, site.line, site.address


def _on_tracks(bars: list[Bar], tracks: int) -> list[Bar]:
    """Each bar takes the first free track. Those beyond the counter's capacity share one more."""
    placed = []
    free = list(range(tracks))
    taken: list[tuple[int, int]] = []
    for bar in bars:
        while taken and taken[0][0] < bar.first:
            heappush(free, heappop(taken)[1])
        track = heappop(free) if free else tracks
        if track < tracks:
            heappush(taken, (bar.last, track))
        placed.append(bar._replace(track=track))
    return placed


class _Layout:
    """Rows for labels and instructions."""

    def __init__(self, function: Function, program: Program) -> None:
        self.places: list[str] = []  # empty for a label
        self.texts: list[str] = []
        self.block_rows: dict[Block, int] = {}
        self.rows: list[int] = []  # of each instruction, in layout order
        self.site_rows: dict[Site, int] = {}
        self._place_rows: dict[_Position, int] = {}  # for the sites of another walk of the same code
        for block in function.blocks:
            self.block_rows[block] = len(self.texts)
            if block.label:
                self.places.append("")
                self.texts.append(block.label + ":")
            for site in block.sites:
                self.rows.append(len(self.texts))
                self.site_rows.setdefault(site, len(self.texts))
                self._place_rows.setdefault(_position(site), len(self.texts))
                place = place_of(site, program)
                prefix = "" if place.file == program.name else os.path.basename(place.file) + ":"
                self.places.append(f"{prefix}{place.line}" if place.line else f"{site.address:#x}")
                self.texts.append(program.text_at(site))

    def bar(self, span: Span) -> Bar:
        first, last = [self.rows[min(each, len(self.rows) - 1)] for each in (span.first, span.last)]
        issuer = first if span.is_issued else self.site_rows[span.operation.site]
        if not span.is_issued and first and not self.places[first - 1]:
            first -= 1  # it comes in at the label
        return Bar(first, last, 0, issuer, span.is_issued, span.is_retired)

    def _row_of(self, site: Site) -> int:
        """-1 for what is not code, such as a line of the descriptor."""
        return self.site_rows.get(site, self._place_rows.get(_position(site), -1))

    def links(self, found: internal.Finding, finding: Finding) -> Links:
        steps = [self._row_of(site) for site, _ in [*found.steps, (found.site, "")]]
        first, last = shown_blocks(found.path)
        starts = [self.block_rows.get(block, self._row_of(block.sites[0])) for block in first + last]
        sides = [self._row_of(site) for site, _ in found.race.sides] if found.race else []
        return Links(finding, steps, starts, sides)


def _code_to_draw(function: Function, found: list[internal.Finding]) -> Function:
    """A kernel is drawn with its callees in place if a finding has an instruction in one of them."""
    if not found or not function.calls.has_callees:
        return function
    whole = function.with_callees()
    own, reached = [
        {_position(site) for block in each.blocks for site in block.sites} for each in (function, whole)
    ]
    named = {_position(site) for each in found for site, _ in [*each.steps, (each.site, "")]}
    return whole if named & reached - own else function


def _lanes(function: Function, layout: _Layout) -> dict[str, list[Bar]]:
    flow = OperationFlow(function)
    flow.solve()
    by_counter: dict[int, list[Bar]] = {}
    for span in flow.spans():
        by_counter.setdefault(span.operation.counter, []).append(layout.bar(span))
    return {
        counter_name(counter, function.target): _on_tracks(bars, flow.expert_model.limits[counter])
        for counter, bars in sorted(by_counter.items())
    }


class Drawing:
    """`findings` are those of `found`, described."""

    def __init__(
        self, function: Function, program: Program, found: list[internal.Finding], findings: list[Finding]
    ) -> None:
        function = _code_to_draw(function, found)
        layout = _Layout(function, program)
        self.function = function.name
        self.places = layout.places
        self.texts = layout.texts
        self.lanes = _lanes(function, layout) if function.blocks else {}
        self.links = list(map(layout.links, found, findings))
