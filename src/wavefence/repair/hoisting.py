"""Keeping the waits that only a loop's first trip needs out of the loop."""

from wavefence.checkers.waits import events
from wavefence.checkers.waits.state import Need
from wavefence.graph.drafts import draft_of
from wavefence.graph.flow import Loop, innermost_loops
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.registers import PHYSICAL_UNITS
from wavefence.isa.wait_fields import NO_WAIT
from wavefence.repair.deferral import Deferral, Due


class Hoist:
    """A wait on the way into a loop."""

    def __init__(self, loop: Loop, action: int, site: Site, due: Due) -> None:
        self.loop = loop
        self.action = action
        self.site = site
        self.due = due


def _way_in(loop: Loop, function: Function) -> tuple[Block, int, Site] | None:
    """The one block that enters the loop, and how to put something on just that edge."""
    inside = set(loop.blocks)
    outside = [block for block in loop.header.predecessors if block not in inside]
    if len(outside) != 1 or not outside[0].sites:
        return None
    block = outside[0]
    branches = [site for site in block.sites if site.instruction.kind & kinds.TERMINATOR]
    if len(block.successors) == 1:
        return (block, INSERT_BEFORE, branches[0]) if branches else (block, INSERT_AFTER, block.sites[-1])
    falls_in = (
        loop.header.index == block.index + 1 and not block.sites[-1].instruction.kind & kinds.NO_FALLTHROUGH
    )
    return (block, INSERT_AFTER, block.sites[-1]) if falls_in and not function.is_mir else None


def _needs_from_outside(loop: Loop, entry: Block, deferral: Deferral) -> list[Need]:
    """What the loop waits for that was issued before it, and that it never issues itself."""
    issued = [0] * len(deferral.model.limits)
    for block in loop.blocks:
        for site in block.sites:
            for issue in deferral.model.effect(site.instruction, deferral.function.mir.ir).issues:
                issued[issue.counter] |= issue.units
    awaited = [0] * len(issued)
    for block in loop.blocks:
        for due in deferral.dues(block):
            for need in due.needs:
                is_debt = need.units & (events.OWED | events.OWED_VISIBLE) != 0
                # A debt on a counter that the loop leaves alone is one for all that came before it.
                awaited[need.counter] |= (
                    events.OPERATION if is_debt and not issued[need.counter] else need.units
                )
    pending = deferral.outgoing[entry]
    return [
        need
        for counter, units in enumerate(awaited)
        for need in pending.needs_for(counter, units & PHYSICAL_UNITS & ~issued[counter])
    ]


def _candidates(function: Function, deferral: Deferral) -> list[Hoist]:
    hoists: list[Hoist] = []
    for block, loop in zip(function.blocks, innermost_loops(function), strict=True):
        way_in = _way_in(loop, function) if loop is not None and loop.header is block else None
        if loop is not None and way_in is not None and way_in[0] in deferral.outgoing:
            entry, action, site = way_in
            needs = _needs_from_outside(loop, entry, deferral)
            if needs:
                hoists.append(Hoist(loop, action, site, Due(entry, site, needs)))
    return hoists


def _with_hoists(function: Function, hoists: list[Hoist], deferral: Deferral, movable: set[Site]) -> Deferral:
    forms = deferral.model.forms
    edits = [Edit(hoist.action, hoist.site, forms.instructions_for(hoist.due.wait)) for hoist in hoists]
    return Deferral(draft_of(function, edits), movable)


def _waits_by_site(deferral: Deferral) -> dict[Site | None, list[int]]:
    return {due.site: due.wait for block in deferral.function.blocks for due in deferral.dues(block)}


def _relieves(hoist: Hoist, counter: int, deferral: Deferral, after: dict[Site | None, list[int]]) -> bool:
    for block in hoist.loop.blocks:
        for due in deferral.dues(block):
            if due.wait[counter] < (after[due.site][counter] if due.site in after else NO_WAIT):
                return True
    return False


def first_trip_waits(
    function: Function, deferral: Deferral, movable: set[Site]
) -> tuple[list[Hoist], Deferral]:
    """The waits before loops that loosen or remove one inside, and what then falls due elsewhere."""
    hoists = _candidates(function, deferral)
    if not hoists:
        return [], deferral
    after = _waits_by_site(_with_hoists(function, hoists, deferral, movable))
    for hoist in hoists:
        needs = [need for need in hoist.due.needs if _relieves(hoist, need.counter, deferral, after)]
        hoist.due = Due(hoist.due.block, hoist.site, needs)
    hoists = [hoist for hoist in hoists if hoist.due.needs]
    return hoists, _with_hoists(function, hoists, deferral, movable) if hoists else deferral
