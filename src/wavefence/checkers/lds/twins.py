"""A library has much the same machine code for each GPU of a family. Its work-group is modelled only once.

Two kernels are twins if they have the same bytes, flow and launch, and their GPUs differ in nothing that the
model asks about. Results are kept by position, so they refer to no function and outlive the other caches.
"""

import re
from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Finding, RaceWitness
from wavefence.ir.edit import Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.ir.kernel import KernelInfo
from wavefence.isa.target import Target

# Features that only add arithmetic, or concern registers, hazards or page faults. GPUs that differ in any
# other have no twins.
_NO_BEARING: Final = (
    r"(dot\d+|dl|mai|mad-mix|fma-mix)-insts|pk-fmac-f16-inst|half-rate-64-ops|atomic-.*-no-rtn-insts"
    r"|mfma-inline-literal-bug|user-sgpr-init16-bug|point-sample-accel|1536-physical-vgprs"
    r"|(sramecc|xnack)(-support)?"
)
_MOST_BYTES: Final = 8 << 20  # for the kernels that are remembered
_BYTES_PER_KERNEL: Final = 2048  # besides its code
_NOTHING: Final = build("S_NOP", 0)
_ADDRESS: Final = r"(?<!byte )0x[0-9a-f]+"  # in a message, of an instruction and not of LDS


class _Move:
    """Copies findings to other code."""

    def __init__(self, site: Callable[[Site], Site], block: Callable[[Block], Block], distance: int) -> None:
        self._site = site
        self._block = block
        self._distance = distance
        self._edits: dict[Edit, Edit] = {}  # findings with one repair share its edits

    def _optional(self, site: Site | None) -> Site | None:
        return None if site is None else self._site(site)

    def _edit(self, edit: Edit) -> Edit:
        if edit not in self._edits:
            self._edits[edit] = Edit(edit.action, self._site(edit.site), edit.instructions)
            self._edits[edit].needed_at = self._optional(edit.needed_at)
        return self._edits[edit]

    def of(self, old: Finding) -> Finding:
        message = re.sub(_ADDRESS, lambda found: hex(int(found[0], 16) + self._distance), old.message)
        new = Finding(old.rule, old.severity, self._site(old.site), message)
        new.producer, new.cause = self._optional(old.producer), self._optional(old.cause)
        new.steps = [(self._site(site), remark) for site, remark in old.steps]
        new.path = [self._block(block) for block in old.path]
        new.edits = [self._edit(edit) for edit in old.edits]
        new.count, new.also_at = old.count, [self._site(site) for site in old.also_at]
        new.risk, new.cycles = old.risk, old.cycles
        if old.race is not None:
            sides = [(self._site(site), access) for site, access in old.race.sides]
            new.race = RaceWitness(sides, old.race.byte, old.race.trip)
        return new


class _Results:
    """Its sites are stand-ins, whose `line` is a position among all sites."""

    def __init__(self) -> None:
        self.findings: list[Finding] | None = None
        self.start = 0  # the address of the kernel that their messages speak of
        self.extents: dict[int, dict[Site, int]] = {}  # by the size that was asked about


class _Known:
    def __init__(self) -> None:
        self._results: dict[tuple[bytes, object], _Results] = {}
        self._size = 0

    def results(self, code: bytes, rest: object) -> _Results:
        if (code, rest) not in self._results:
            self._results[code, rest] = _Results()
            self._size += len(code) + _BYTES_PER_KERNEL
        found = self._results[code, rest]
        while self._size > _MOST_BYTES:
            oldest = next(iter(self._results))
            self._size -= len(oldest[0]) + _BYTES_PER_KERNEL
            del self._results[oldest]
        return found


class Twins:
    """What is known of one function's twins."""

    def __init__(self, function: Function, results: _Results) -> None:
        self._blocks = function.blocks
        self._results = results
        self._start = function.blocks[0].sites[0].address
        self._sites: list[Site] = []
        self._positions: dict[Site, int] = {}

    def _all_sites(self) -> list[Site]:
        if not self._sites:
            self._sites = [site for block in self._blocks for site in block.sites]
        return self._sites

    def _stand_in(self, site: Site) -> Site:
        if not self._positions:
            self._positions = {each: position for position, each in enumerate(self._all_sites())}
        return Site(_NOTHING, self._positions[site])

    def _own(self, stand_in: Site) -> Site:
        return self._all_sites()[stand_in.line]

    def findings(self, check: Callable[[], list[Finding]]) -> list[Finding]:
        known = self._results.findings
        if known is not None:
            move = _Move(
                self._own, lambda block: self._blocks[block.index], self._start - self._results.start
            )
            return [move.of(each) for each in known]
        found = check()
        move = _Move(self._stand_in, lambda block: Block(block.index, ""), 0)
        self._results.findings, self._results.start = [move.of(each) for each in found], self._start
        return found

    def extents(self, size: int, measure: Callable[[], dict[Site, int]]) -> dict[Site, int]:
        known = self._results.extents.get(size)
        if known is not None:
            return {self._own(site): byte for site, byte in known.items()}
        found = measure()
        self._results.extents[size] = {self._stand_in(site): byte for site, byte in found.items()}
        return found


def _launched_as(kernel: KernelInfo) -> object:
    """Its descriptor and metadata, less its names and its counts of registers."""
    descriptor, metadata = kernel.descriptor, kernel.metadata
    if descriptor is not None:
        descriptor = descriptor._replace(vgprs=None, sgprs=None, accum_offset=None)
    if metadata is None:
        return descriptor
    layout = metadata.argument_layout()
    return descriptor, metadata._replace(name="", sgpr_count=0, vgpr_count=0, agpr_count=0, args=()), layout


def _flow(function: Function, start: int) -> tuple[int, ...]:
    numbers: list[int] = []
    for block in function.blocks:
        numbers += [len(block.sites), block.sites[0].address - start if block.sites else 0]
        numbers += [len(block.successors), *[each.index for each in block.successors]]
    return tuple(numbers)


def _family(target: Target) -> object:
    features = frozenset([each for each in target.features if not re.fullmatch(_NO_BEARING, each)])
    return features, target.version[0]


def _twins(function: Function) -> Twins | None:
    is_alone = function.is_entry and not (function.calls.has_callees or function.gaps)
    is_plain = not (function.indexed_sites or function.directives or function.options.assumptions)
    if not (function.machine_code and is_alone and is_plain and function.blocks[0].sites):
        return None
    family = function.context.get_for(_family, function.target)
    flow = _flow(function, function.blocks[0].sites[0].address)
    rest = (family, flow, _launched_as(function.kernel), function.options)
    return Twins(function, function.context.get_lasting(_Known).results(function.machine_code, rest))


def twins_of(function: Function) -> Twins | None:
    """None unless its bytes, flow and launch alone decide what its work-group does."""
    return function.context.get_for(_twins, function)
