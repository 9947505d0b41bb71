"""How far into LDS each instruction certainly reaches."""

from wavefence.checkers.lds.model import GroupRun, group_run
from wavefence.checkers.lds.steps import Step
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


def _extents(run: GroupRun) -> dict[int, int]:
    highest: dict[Step, int] = {}
    for access in run.execution.accesses:
        point = access.instruction
        for offset in [] if point.use.range is None or access.node.is_doubtful else point.use.range.offsets:
            layout, start = access.footprint.placed(access.waves, offset, False)
            layout.fill()
            length = max([each.bit_length() for each in layout.certain])
            if length:
                highest[point] = max(highest.get(point, 0), start + layout.low + length - 1)
    return {place: highest[step] for place, step in enumerate(run.schedule.steps) if step in highest}


def lds_extents(function: Function) -> dict[Site, int]:
    """The highest byte that each access certainly touches, on a path that nothing rules out."""
    run = group_run(function)
    if run is None:
        return {}
    if run.verdict.extents is None:
        run.verdict.extents = _extents(run)
    highest: dict[Site, int] = {}
    for place, byte in run.verdict.extents.items():
        site = run.schedule.steps[place].site
        highest[site] = max(highest.get(site, 0), byte)
    return highest
