"""The functions of a listing.

Code with no symbols is one kernel. A function symbol that is called, or that returns through
`s_setpc`, follows the calling convention; any other is an entry point.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

from wavefence.formats.listing import roles
from wavefence.formats.listing.blocks import BlockBuilder
from wavefence.formats.listing.coverage import Coverage, unreached_entries
from wavefence.formats.listing.linear import NOWHERE, FunctionSymbol, Listing
from wavefence.formats.listing.modes import (
    name_high_vgprs,
    name_indexed_registers,
    open_image_addresses,
    split_skipped_code,
)
from wavefence.formats.listing.walk import Walk
from wavefence.ir.function import Calls, Function

PRELOAD_ENTRY: Final = 256
_KERNEL_BODY: Final = "__clang_ocl_kern_imp_"  # before its name, in clang's callable copy of an OpenCL kernel


def _starts(walk: Walk) -> set[int]:
    return {start for context in walk.contexts for start in context.nodes}


def _is_reached(walk: Walk, position: int) -> bool:
    return any(start <= position <= walk.runs.end_of(start) for start in _starts(walk))


def _walk(
    listing: Listing, symbol: FunctionSymbol, coverage: Coverage | None = None, enters_functions: bool = False
) -> Walk:
    """Nothing can enter unreached code that has no name, so its walk stops at code that is covered."""
    boundary = coverage if symbol.is_unreached and not symbol.name else None
    walk = Walk(listing, symbol, [listing.enter(symbol)], boundary)
    walk.enters_functions = enters_functions
    walk.run()
    if symbol.preloads_arguments and not symbol.target.has("gfx1250-insts"):
        # Firmware that preloads skips the prologue. LLVM's leads to that second entry; Tensile's does not.
        body = listing.position_at(listing.address_of(walk.entry) + PRELOAD_ENTRY)
        if body != NOWHERE and not _is_reached(walk, body):
            walk = Walk(listing, symbol, [walk.entry, body])
            walk.enters_functions = enters_functions
            walk.run()
    return walk


class _CallGraph:
    """Which symbols are called or run into. It walks every function, so it is built only on demand."""

    def __init__(self, listing: Listing, symbols: list[FunctionSymbol]) -> None:
        self.called: set[FunctionSymbol] = set()
        self.absorbed: set[FunctionSymbol] = set()  # tentative symbols whose code another function runs
        self.callers: list[FunctionSymbol] = []
        tentative = [symbol for symbol in symbols if symbol.is_tentative]
        addresses = [listing.start_address(symbol) for symbol in tentative]
        for symbol in [each for each in symbols if not each.is_tentative] + tentative:
            if symbol in self.absorbed:
                continue
            walk = _walk(listing, symbol)
            self.called |= walk.called
            if walk.called:
                self.callers.append(symbol)
            for start in _starts(walk) if tentative else []:
                first = bisect_left(addresses, listing.address_of(start))
                last = bisect_right(addresses, listing.address_of(walk.runs.end_of(start)))
                self.absorbed.update([each for each in tentative[first:last] if each is not symbol])


class _File:
    """The calls between the functions of a listing, worked out on demand."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.symbols = listing.finish()
        self.kernels = {each.name for each in self.symbols if each.is_kernel}
        self._graph: _CallGraph | None = None
        self._entered: set[FunctionSymbol] | None = None

    def graph(self) -> _CallGraph:
        if self._graph is None:
            self._graph = _CallGraph(self.listing, self.symbols)
        return self._graph

    def entered(self) -> set[FunctionSymbol]:
        """The functions that are walked in place as part of some entry point."""
        if self._entered is None:
            self._entered = set()
            for symbol in self.graph().callers:
                if symbol.is_kernel or (symbol not in self.graph().called and self._never_returns(symbol)):
                    self._entered |= _walk(self.listing, symbol, enters_functions=True).entered
        return self._entered

    def _never_returns(self, symbol: FunctionSymbol) -> bool:
        function = BlockBuilder(_walk(self.listing, symbol)).build()
        function.release()
        return function.is_entry


class _Calls(Calls):
    def __init__(self, file: _File, symbol: FunctionSymbol, has_callees: bool) -> None:
        super().__init__()
        self.has_callees = has_callees
        self._file = file
        self._symbol = symbol
        self._is_built = False
        self._expanded: Function | None = None

    def expanded(self) -> Function | None:
        if self.has_callees and not self._is_built:
            walk = _walk(self._file.listing, self._symbol, enters_functions=True)
            self._expanded = _built(walk) if walk.entered else None
            self._is_built = True
        return self._expanded

    def is_called(self) -> bool:
        if self._symbol.is_kernel or len(self._file.symbols) == 1:
            return False
        self.was_asked = True
        name = self._symbol.name
        if name.startswith(_KERNEL_BODY) and name.removeprefix(_KERNEL_BODY) in self._file.kernels:
            return True
        return self._symbol in self._file.entered()

    def release(self) -> None:
        if self._expanded is not None:
            self._expanded.release()
        self._expanded, self._is_built = None, False


def _covered(listing: Listing, symbol: FunctionSymbol, coverage: Coverage) -> Walk:
    walk = _walk(listing, symbol, coverage)
    for start, end in walk.spans():
        coverage.add(start, end)
    return walk


def _built(walk: Walk) -> Function:
    listing, symbol = walk.listing, walk.symbol
    function = BlockBuilder(walk).build()
    walk.release()
    function.is_unreached = symbol.is_unreached
    function.kernel, function.machine_code = symbol.kernel, listing.machine_code(walk.entry)
    if walk.runs.modes & roles.SETS_HIGH_BITS and symbol.target.has("1024-addressable-vgprs"):
        name_high_vgprs(function)
    if walk.runs.modes & roles.INDEXES:
        name_indexed_registers(function)
    if listing.has_open_addresses:
        open_image_addresses(function)
    if walk.runs.modes & roles.SKIPS_VECTORS:
        split_skipped_code(function)
    return function


def _function(file: _File, symbol: FunctionSymbol, coverage: Coverage) -> Function:
    walk = _covered(file.listing, symbol, coverage)
    function = _built(walk)
    if len(file.symbols) > 1 and function.is_entry and not symbol.is_kernel:
        function.is_entry = symbol not in file.graph().called
    function.calls = _Calls(file, symbol, function.is_entry and bool(walk.called))
    return function


def _named_entries(
    listing: Listing, symbols: list[FunctionSymbol], coverage: Coverage
) -> list[FunctionSymbol]:
    """The labels that nothing reaches, not even from another such label further down."""
    trial = coverage.copy()
    named: list[FunctionSymbol] = []
    places: list[int] = []
    absorbed: set[FunctionSymbol] = set()
    for entry in unreached_entries(listing, symbols, trial):
        for start, end in _walk(listing, entry, trial).spans():
            trial.add(start, end)
            absorbed.update(named[bisect_left(places, start) : bisect_left(places, end)])
        if entry.name:
            named.append(entry)
            places.append(entry.place)
    return [entry for entry in named if entry not in absorbed]


def read_functions(listing: Listing) -> Iterator[Function]:
    """The functions with symbols, then the code that none of them runs.

    A conditional branch's first successor is its target.
    """
    file = _File(listing)
    symbols = file.symbols
    coverage = Coverage()
    for symbol in symbols:
        if len(symbols) > 1 and symbol.is_tentative and symbol in file.graph().absorbed:
            continue
        function = _function(file, symbol, coverage)
        if function.blocks[0].sites or len(function.blocks) > 1 or function.gaps:
            yield function
    for entry in _named_entries(listing, symbols, coverage):
        yield _built(_covered(listing, entry, coverage))
    for entry in unreached_entries(listing, symbols, coverage):
        yield _built(_covered(listing, entry, coverage))
