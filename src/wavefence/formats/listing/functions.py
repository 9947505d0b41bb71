"""The functions of a listing.

Code with no symbols is one kernel. A function symbol that is called, or that returns through
`s_setpc`, follows the calling convention; any other is an entry point.
"""

from collections.abc import Iterator
from typing import Final

from wavefence.code.function import Function
from wavefence.formats.listing import roles
from wavefence.formats.listing.blocks import BlockBuilder
from wavefence.formats.listing.high_vgprs import name_high_vgprs
from wavefence.formats.listing.indexing import name_indexed_registers
from wavefence.formats.listing.linear import NOWHERE, FunctionSymbol, Listing
from wavefence.formats.listing.walk import Walk

_PRELOAD_ENTRY: Final = 256


def _is_reached(walk: Walk, position: int) -> bool:
    for context in walk.contexts:
        for start in context.nodes:
            if start <= position <= walk.runs.end_of(start):
                return True
    return False


def _walk(listing: Listing, symbol: FunctionSymbol) -> Walk:
    walk = Walk(listing, symbol, listing.enter(symbol))
    walk.run()
    if symbol.preloads_arguments:
        # The prologue is for firmware that does not preload. It goes on to the kernel, or ends.
        body = listing.position_at(listing.address_of(walk.entry) + _PRELOAD_ENTRY)
        if body != NOWHERE and not _is_reached(walk, body):
            walk = Walk(listing, symbol, body)
            walk.run()
    return walk


class _Uses:
    """What the functions do with each other. This takes a walk of all, so it is seldom asked."""

    def __init__(self, listing: Listing, symbols: list[FunctionSymbol]) -> None:
        self.called: set[FunctionSymbol] = set()
        self.entered: set[int] = set()  # the addresses that named functions branch to
        for symbol in symbols:
            walk = _walk(listing, symbol)
            self.called |= walk.called
            if symbol.name:
                for context in walk.contexts:
                    self.entered.update([listing.address_of(start) for start in context.nodes])


def read_functions(listing: Listing) -> Iterator[Function]:
    """Blocks that nothing reaches are left out. A conditional branch's first successor is its target."""
    symbols = listing.finish()
    uses: _Uses | None = None
    for symbol in symbols:
        walk = _walk(listing, symbol)
        address = 0 if symbol.name or len(symbols) == 1 else listing.address_of(walk.entry)
        function = BlockBuilder(walk).build()
        if walk.runs.modes & roles.SETS_HIGH_BITS and symbol.target.has("1024-addressable-vgprs"):
            name_high_vgprs(function)
        if walk.runs.modes & (roles.INDEXES | roles.SKIPS_VECTORS):
            name_indexed_registers(function, listing)
        if function.is_entry and not symbol.is_kernel and len(symbols) > 1:
            uses = uses or _Uses(listing, symbols)
            if not symbol.name and address in uses.entered:
                continue  # subroutines, which are checked where they are called
            function.is_entry = symbol not in uses.called
        if function.blocks[0].sites or len(function.blocks) > 1 or function.gaps:
            yield function
