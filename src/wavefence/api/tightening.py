"""Which waits of a source `--tighten` may touch, and why it leaves the others."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.hazards.check import covered_by_time
from wavefence.formats.assembly.placement import has_own_statement
from wavefence.formats.assembly.tracing import Emission
from wavefence.formats.assembly.variants import Variants, outer_line
from wavefence.graph.cloning import draft_of
from wavefence.ir.edit import REPLACE
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.repair.borders import HAZARD_REACH, Border, opening_waits, waits_beside
from wavefence.repair.tighten import Move, Plan, counter_waits, plan_for

_EXPANDED: Final = "its line is in a macro, a repeat or an included file, or has several instructions"
_INTO_EXPANSION: Final = "it would have to move into a macro, a repeat, an included file or a line of words"
_PROLOGUE: Final = "the prologue of a kernel that preloads arguments must keep its size"
_SHARED: Final = "several functions run its line"
_VARYING: Final = "its count, or the code around it, may differ in another build"
_CALLED: Final = "it may be waiting for a caller's operations"
_WAIT_STATE: Final = "it is a wait state of a hazard that only the matrix pipe's timing would cover"


def _is_expanded(site: Site) -> bool:
    origin = site.origin
    return isinstance(origin, Emission) and (
        origin.run.caller is not None or not has_own_statement(origin.run)
    )


def _inner_sites(function: Function) -> set[Site]:
    """The sites before which no line can be inserted: in an expansion, or not the first of their line."""
    inner: set[Site] = set()
    first: dict[int, Emission] = {}
    sites = [site for block in function.blocks for site in block.sites]
    for site in sites:
        origin = site.origin
        if isinstance(origin, Emission) and (
            site.line not in first or origin.offset < first[site.line].offset
        ):
            first[site.line] = origin
    for site in sites:
        origin = site.origin
        if isinstance(origin, Emission) and (origin.run.caller or origin.offset != first[site.line].offset):
            inner.add(site)
    return inner


def _borders(function: Function, is_border: Callable[[Site], object], side: int = 0) -> list[Border]:
    """The places before these sites, or after them for a `side` of 1."""
    return [
        (block, position + side)
        for block in function.blocks
        for position, site in enumerate(block.sites)
        if is_border(site)
    ]


def _left_to_time(function: Function, plan: Plan) -> set[Site]:
    """The consumers of the hazards for which the plan would rely on time more than the code does."""
    if not plan.moves:
        return set()
    after = covered_by_time(draft_of(function, [move.edit for move in plan.moves]))
    before = covered_by_time(function) if after else {}
    return {pair[2] for pair, missing in after.items() if missing > before.get(pair, 0)}


class Planner:
    """`variants` is None for MIR, which has one build."""

    def __init__(self, variants: Variants | None, marked_lines: set[int], fixed_lines: set[int]) -> None:
        self._variants = variants
        self._marked_lines = marked_lines
        self._fixed_lines = fixed_lines

    def _is_same_in_every_build(self, site: Site) -> bool:
        return self._variants is None or not self._variants.varies(site)

    def _reason_to_keep(self, site: Site) -> str:
        if _is_expanded(site):
            return _EXPANDED
        if site.line in self._fixed_lines:
            return _PROLOGUE
        return _SHARED if self._variants and self._variants.is_shared(site) else ""

    def _kept(self, function: Function) -> dict[Site, str]:
        waits = counter_waits(function)
        kept: dict[Site, str] = {}
        variants = self._variants
        if variants is not None:
            entries = _borders(function, variants.may_be_called)
            kept |= dict.fromkeys(
                waits_beside(function, entries, 1, 0, self._is_same_in_every_build), _CALLED
            )
            if function.name and not variants.is_kernel(function):
                kept |= dict.fromkeys(opening_waits(function), _CALLED)
            borders = _borders(function, variants.before) + _borders(function, variants.after, 1)
            for step in (1, -1):
                kept |= dict.fromkeys(
                    waits_beside(function, borders, step, HAZARD_REACH, self._is_same_in_every_build),
                    _VARYING,
                )
        reasons = {site: self._reason_to_keep(site) or kept.get(site, "") for site in waits}
        return {site: reason for site, reason in reasons.items() if reason}

    def plan(self, function: Function) -> Plan:
        marked = {site for site in counter_waits(function) if site.line in self._marked_lines}
        kept = self._kept(function)
        inner = _inner_sites(function)

        def forbids_insertion(site: Site) -> bool:
            return site in inner or outer_line(site) in self._fixed_lines

        def misplaced(moves: list[Move]) -> set[Site]:
            return {
                move.edit.site
                for move in moves
                if move.edit.action != REPLACE and forbids_insertion(move.edit.site)
            }

        plan = first_plan = plan_for(function, marked.union(kept))
        exposed = _left_to_time(function, plan)
        if exposed:
            borders = _borders(function, exposed.__contains__)
            near = waits_beside(function, borders, -1, HAZARD_REACH, lambda site: True)
            kept = {site: _WAIT_STATE for site in counter_waits(function) if site in near} | kept
            plan = plan_for(function, marked.union(kept))
        # First keep only the waits that moved to a forbidden site. If others then do, keep all that could.
        for is_target in (misplaced(plan.moves).__contains__, forbids_insertion):
            if misplaced(plan.moves):
                held = waits_beside(
                    function, _borders(function, is_target), -1, 0, self._is_same_in_every_build
                )
                kept = {site: _INTO_EXPANSION for site in counter_waits(function) if site in held} | kept
                plan = plan_for(function, marked.union(kept))
        if misplaced(plan.moves):
            plan = Plan([], dict.fromkeys(counter_waits(function), _INTO_EXPANSION))
        elif plan is not first_plan and _left_to_time(function, plan):
            plan = Plan([], dict.fromkeys(counter_waits(function), _WAIT_STATE))
        plan.left = {site: reason for site, reason in (plan.left | kept).items() if site not in marked}
        return plan
