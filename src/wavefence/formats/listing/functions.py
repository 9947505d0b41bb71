"""The functions of a listing.

Code with no symbols is one kernel. A function symbol that is called, or that returns through
`s_setpc`, follows the calling convention; any other is an entry point.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

from wavefence.code.function import Function
from wavefence.formats.listing import roles
from wavefence.formats.listing.blocks import BlockBuilder
from wavefence.formats.listing.high_vgprs import name_high_vgprs
from wavefence.formats.listing.indexing import name_indexed_registers, open_image_addresses
from wavefence.formats.listing.linear import NOWHERE, FunctionSymbol, Listing
from wavefence.formats.listing.skipping import split_skipped_code
from wavefence.formats.listing.walk import Walk

PRELOAD_ENTRY: Final = 256


def _starts(walk: Walk) -> set[int]:
    return {start for context in walk.contexts for start in context.nodes}


def _is_reached(walk: Walk, position: int) -> bool:
    return any(start <= position <= walk.runs.end_of(start) for start in _starts(walk))


def _walk(listing: Listing, symbol: FunctionSymbol) -> Walk:
    walk = Walk(listing, symbol, [listing.enter(symbol)])
    walk.run()
    if symbol.preloads_arguments and not symbol.target.has("gfx1250-insts"):
        # Firmware that preloads skips the prologue. LLVM's leads to that second entry; Tensile's does not.
        body = listing.position_at(listing.address_of(walk.entry) + PRELOAD_ENTRY)
        if body != NOWHERE and not _is_reached(walk, body):
            walk = Walk(listing, symbol, [walk.entry, body])
            walk.run()
    return walk


class _Uses:
    """What the functions do with each other. This takes a walk of all, so it is seldom asked."""

    def __init__(self, listing: Listing, symbols: list[FunctionSymbol]) -> None:
        self.called: set[FunctionSymbol] = set()
        self.absorbed: set[FunctionSymbol] = set()  # tentative symbols whose code another function runs
        tentative = [symbol for symbol in symbols if symbol.is_tentative]
        addresses = [listing.start_address(symbol) for symbol in tentative]
        for symbol in [each for each in symbols if not each.is_tentative] + tentative:
            if symbol in self.absorbed:
                continue
            walk = _walk(listing, symbol)
            self.called |= walk.called
            for start in _starts(walk) if tentative else []:
                first = bisect_left(addresses, listing.address_of(start))
                last = bisect_right(addresses, listing.address_of(walk.runs.end_of(start)))
                self.absorbed.update([each for each in tentative[first:last] if each is not symbol])


def _function(listing: Listing, symbol: FunctionSymbol) -> Function:
    walk = _walk(listing, symbol)
    function = BlockBuilder(walk).build()
    function.most_work_items = symbol.most_work_items
    function.reserved_vgprs = symbol.reserved_vgprs
    if walk.runs.modes & roles.SETS_HIGH_BITS and symbol.target.has("1024-addressable-vgprs"):
        name_high_vgprs(function)
    if walk.runs.modes & roles.INDEXES:
        name_indexed_registers(function)
    if listing.has_open_addresses:
        open_image_addresses(function)
    if walk.runs.modes & roles.SKIPS_VECTORS:
        split_skipped_code(function)
    return function


def read_functions(listing: Listing) -> Iterator[Function]:
    """Blocks that nothing reaches are left out. A conditional branch's first successor is its target."""
    symbols = listing.finish()
    uses: _Uses | None = None
    for symbol in symbols:
        function = _function(listing, symbol)
        if len(symbols) > 1 and (symbol.is_tentative or (function.is_entry and not symbol.is_kernel)):
            uses = uses or _Uses(listing, symbols)
            if symbol in uses.absorbed:
                continue
            function.is_entry = function.is_entry and symbol not in uses.called
        if function.blocks[0].sites or len(function.blocks) > 1 or function.gaps:
            yield function
