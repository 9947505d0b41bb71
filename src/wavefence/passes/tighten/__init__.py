"""`--tighten`: placing the waits that only protect registers as late and as loosely as is safe."""

from wavefence.analysis.stalls import estimate
from wavefence.analysis.waits.deferral import Deferral
from wavefence.code.drafts import draft_of
from wavefence.code.function import Function
from wavefence.code.instruction import Site
from wavefence.passes.tighten.hoisting import first_trip_waits
from wavefence.passes.tighten.rewriting import Move, moves_for
from wavefence.rules.waits import effects
from wavefence.rules.waits.effects import wait_model
from wavefence.rules.waits.instructions import is_soft


def _movable_waits(function: Function, kept: set[Site]) -> set[Site]:
    """None where every access must be waited for, or where other waits lean on these."""
    if function.target.has("precise-memory"):
        return set()
    model = wait_model(function, flat_is_global=True)
    movable: set[Site] = set()
    for block in function.blocks:
        for site in block.sites:
            effect = model.effect(site.instruction, function.ir)
            if effect.roles & effects.SETS_SCHEDULING_MODE:
                return set()
            form = effect.form
            if form is not None and not (form.is_depctr or is_soft(site.instruction) or site in kept):
                movable.add(site)
    return movable


def tighten(function: Function, kept: set[Site]) -> list[Move]:
    """The changes to a function whose waits are right. They never raise its estimated stalls."""
    movable = _movable_waits(function, kept)
    if not movable:
        return []
    deferral = Deferral(function, movable)
    plans = [moves_for(function, deferral, [])]
    hoisted, with_hoisted = first_trip_waits(function, deferral, movable)
    if hoisted:
        plans.insert(0, moves_for(function, with_hoisted, hoisted))
    budget = estimate(function).stall_cycles
    for moves in plans:
        if not moves or estimate(draft_of(function, [move.edit for move in moves])).stall_cycles <= budget:
            return moves
    return []
