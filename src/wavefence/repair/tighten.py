"""`--tighten`: placing the waits that only protect registers as late and as loosely as is safe."""

from collections import Counter
from typing import Final

from wavefence.checkers.waits import effects
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.instructions import is_soft, no_wait
from wavefence.graph.drafts import draft_of
from wavefence.graph.flow import Loop, innermost_loops
from wavefence.ir.edit import REPLACE
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.repair.deferral import Deferral
from wavefence.repair.hoisting import first_trip_waits
from wavefence.repair.rewriting import Move, moves_for
from wavefence.repair.stalls import Estimate, estimate

_NOT_FOR_REGISTERS: Final = "it counts stores, or a caller's or other operations that cannot be followed"


class Plan:
    def __init__(self, moves: list[Move], left: dict[Site, str]) -> None:
        self.moves = moves
        self.left = left  # the waits that it may not touch, each with the reason


def counter_waits(function: Function) -> list[Site]:
    forms = wait_model(function, flat_is_global=True).forms
    sites = [site for block in function.blocks for site in block.sites]
    found = [(site, forms.form_of(site.instruction)) for site in sites]
    return [site for site, form in found if form and not (form.is_depctr or is_soft(site.instruction))]


def _obstacle(function: Function) -> str:
    """Why none of its waits may move, if that is so."""
    if function.target.has("precise-memory"):
        return "precise memory needs a wait after every access"
    model = wait_model(function, flat_is_global=True)
    sites = [site for block in function.blocks for site in block.sites]
    if any(
        model.effect(site.instruction, function.mir.ir).roles & effects.SETS_SCHEDULING_MODE for site in sites
    ):
        return "the waits of expert scheduling mode lean on the others"
    return ""


def _without_idle(function: Function, moves: list[Move]) -> list[Move]:
    """In a loop, a wait may fall due before it is known that another one does its job."""
    added = [move for move in moves if move.edit.action != REPLACE]
    if not added:
        return moves
    busy = {site.instruction for site in Deferral(_drafted(function, moves), set()).busy}
    idle = {move for move in added if busy.isdisjoint(move.edit.instructions)}
    return [move for move in moves if move not in idle]


def _drafted(function: Function, moves: list[Move]) -> Function:
    return draft_of(function, [move.edit for move in moves])


def _plan(function: Function, movable: set[Site], budget: int) -> tuple[Plan, Function]:
    """With waits before loops if that stays within the budget, and the function that it makes."""
    deferral = Deferral(function, movable)
    left = {site: _NOT_FOR_REGISTERS for site, counts in deferral.staying.items() if counts != no_wait()}
    hoisted, with_hoisted = first_trip_waits(function, deferral, movable)
    if hoisted:
        moves = _without_idle(function, moves_for(function, with_hoisted, hoisted))
        draft = _drafted(function, moves)
        if estimate(draft).stall_cycles <= budget:
            return Plan(moves, left), draft
    moves = _without_idle(function, moves_for(function, deferral, []))
    return Plan(moves, left), _drafted(function, moves)


def _in_losing_loops(function: Function, before: Estimate, after: Estimate) -> set[Site]:
    """The sites of the loops that would get more waits, which cost all that they save."""
    loops = zip(function.blocks, innermost_loops(function), strict=True)
    loop_of = {site: loop for block, loop in loops if loop is not None for site in block.sites}
    cycles, sizes = Counter[Loop](), Counter[Loop]()
    for sign, estimated in ((-1, before), (1, after)):
        for block, lost in estimated.in_loops.items():
            loop = next((loop_of[site] for site in block.sites if site in loop_of), None)
            if loop is not None:
                cycles[loop] += sign * lost
                sizes[loop] += sign * len(block.sites)
    return {site for site, loop in loop_of.items() if sizes[loop] > 0 and cycles[loop] >= 0}


def plan_for(function: Function, kept: set[Site]) -> Plan:
    """The changes to a function whose waits are right. They never raise its estimated stalls."""
    waits = {site for site in counter_waits(function) if site not in kept}
    obstacle = _obstacle(function)
    if obstacle or not waits:
        return Plan([], dict.fromkeys(waits, obstacle))
    before = estimate(function)
    plan, draft = _plan(function, waits, before.stall_cycles)
    if not plan.moves:
        return plan
    after = estimate(draft)
    losing = waits & _in_losing_loops(function, before, after)
    if losing:
        plan, draft = _plan(function, waits - losing, before.stall_cycles)
        plan.left |= dict.fromkeys(losing, "more waits in its loop would cost all that they save")
        after = estimate(draft)
    if after.stall_cycles > before.stall_cycles:
        return Plan([], dict.fromkeys(waits, "the changes to this function would raise its estimated stalls"))
    return plan


def tighten(function: Function, kept: set[Site]) -> list[Move]:
    return plan_for(function, kept).moves
