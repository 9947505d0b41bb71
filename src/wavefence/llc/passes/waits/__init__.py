"""`si-insert-waitcnts`: insert the waits that each instruction needs, and relax the soft ones."""

from dataclasses import dataclass

from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.instructions import is_soft
from wavefence.graph.cloning import edit_in_place
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.llc.passes.base import option, require_allocated
from wavefence.llc.passes.waits import boundaries
from wavefence.llc.passes.waits.placement import Placement


def _hard_waits(function: Function) -> set[Site]:
    """The waits that the program itself asked for."""
    sites = [site for block in function.blocks for site in block.sites]
    forms = wait_model(function).forms
    return {site for site in sites if forms.form_of(site.instruction) and not is_soft(site.instruction)}


def _tighten(function: Function, kept: set[Site]) -> None:
    from wavefence.repair.tighten import tighten

    moves = tighten(function, kept)
    function.mir.notes += [f"{function.name}: {move.summary(function)}: {move.reason}" for move in moves]
    edit_in_place(function, [move.edit for move in moves])


@dataclass(frozen=True)
class InsertWaits:
    force_zero: bool = option("amdgpu-waitcnt-forcezero", bool, False)
    force_zero_loads: bool = option("amdgpu-waitcnt-load-forcezero", bool, False)
    expert: bool | None = option("amdgpu-expert-scheduling-mode", bool, None)
    tighten: bool = option("tighten", bool, False)

    def run(self, function: Function) -> None:
        require_allocated(function, "si-insert-waitcnts")
        if not function.blocks:
            return
        asked = function.mir.attributes.get("amdgpu-expert-scheduling-mode") == "true"
        expert = function.target.generation >= 12 and (asked if self.expert is None else self.expert)
        model = wait_model(function, expert)
        written = _hard_waits(function) if self.tighten else set()
        if not function.is_entry:
            boundaries.wait_for_caller(function, model)
        placement = Placement(function, model, self.force_zero, self.force_zero_loads)
        placement.run()
        if self.tighten and not (expert or self.force_zero or self.force_zero_loads):
            _tighten(function, written)
        boundaries.write_back_scalar_cache(function)
        if expert:
            boundaries.switch_scheduling_mode(function, model)
        boundaries.release_vgprs(function, placement.ends_with_stores)
        boundaries.add_entry_sequence(function)
