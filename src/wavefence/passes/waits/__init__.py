"""`si-insert-waitcnts`."""

from dataclasses import dataclass

from wavefence.code.dataflow import solve
from wavefence.code.function import Function
from wavefence.passes.base import Pass, option, require_allocated
from wavefence.passes.waits import boundaries, release
from wavefence.passes.waits.placement import Placement
from wavefence.rules.waits.effects import wait_model


@dataclass(frozen=True)
class InsertWaits(Pass):
    force_zero: bool = option("amdgpu-waitcnt-forcezero", bool, False)
    force_zero_loads: bool = option("amdgpu-waitcnt-load-forcezero", bool, False)
    expert: bool | None = option("amdgpu-expert-scheduling-mode", bool, None)

    def run(self, function: Function) -> None:
        require_allocated(function, "si-insert-waitcnts")
        if not function.blocks:
            return
        asked = function.attributes.get("amdgpu-expert-scheduling-mode") == "true"
        expert = function.target.generation >= 12 and (asked if self.expert is None else self.expert)
        model = wait_model(function, expert)
        if not function.is_entry:
            boundaries.wait_for_caller(function, model)
        placement = Placement(function, model, self.force_zero, self.force_zero_loads)
        solve(function, placement)
        boundaries.write_back_scalar_cache(function)
        if expert:
            boundaries.switch_scheduling_mode(function, model)
        release.release_vgprs(function, placement.ends_with_stores)
        boundaries.add_entry_sequence(function)
