"""How far into LDS each instruction certainly reaches."""

from wavefence.checkers.lds.model import group_run
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


def lds_extents(function: Function) -> dict[Site, int]:
    """The highest byte that each access certainly touches, on a path that nothing rules out."""
    run = group_run(function)
    highest: dict[Site, int] = {}
    for access in run.execution.accesses if run is not None else []:
        extent, site = access.instruction.use.range, access.instruction.site
        for offset in [] if extent is None or access.node.is_doubtful else extent.offsets:
            layout, start = access.footprint.placed(access.waves, offset, False)
            layout.fill()
            length = max([each.bit_length() for each in layout.certain])
            if length:
                highest[site] = max(highest.get(site, 0), start + layout.low + length - 1)
    return highest
