"""How far into LDS each instruction certainly reaches."""

from typing import Final

from wavefence.checkers.lds.model import GroupRun, model_of
from wavefence.checkers.lds.precision import COARSE, EXACT
from wavefence.checkers.lds.steps import Step
from wavefence.checkers.lds.twins import twins_of
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site

_DYNAMIC_ARGUMENTS: Final = ("dynamic_shared_pointer", "hidden_dynamic_lds_size")


def declared_lds(function: Function) -> int:
    """0 if it is not known, or if the kernel says that the launch adds to it."""
    descriptor, metadata = function.kernel.descriptor, function.kernel.metadata
    size = None if descriptor is None else descriptor.group_segment_fixed_size
    if size is None or metadata is None:
        return size or 0
    is_dynamic = any(each.value_kind in _DYNAMIC_ARGUMENTS for each in metadata.args)
    return 0 if is_dynamic else max(size, metadata.group_segment_fixed_size or 0)


def fits_one_wave_only(run: GroupRun) -> bool:
    """Whether the declared LDS holds the accesses of the first wave, but not those of the second."""
    size = declared_lds(run.function)
    return size > 0 and not _may_reach(run, 0b01, size) and _may_reach(run, 0b10, size)


def _extents(run: GroupRun) -> dict[int, int]:
    highest: dict[Step, int] = {}
    for access in run.execution.accesses:
        point = access.instruction
        for offset in [] if point.use.range is None or access.node.is_doubtful else point.use.range.offsets:
            layout, start = access.footprint.placed(access.waves & run.launch.sure_waves, offset, False)
            layout.fill()
            length = max([each.bit_length() for each in layout.certain])
            if length:
                highest[point] = max(highest.get(point, 0), start + layout.low + length - 1)
    return {place: highest[step] for place, step in enumerate(run.schedule.steps) if step in highest}


def _may_reach(run: GroupRun, waves: int, size: int) -> bool:
    """Whether some access at a known address may go beyond that size."""
    for access in run.execution.accesses:
        extent, footprint = access.instruction.use.range, access.footprint
        if extent is not None and not footprint.address.symbols:
            layout, start = footprint.placed(access.waves & waves, max(extent.offsets), False)
            if start + layout.end > size:
                return True
    return False


def _extents_past(function: Function, size: int) -> dict[Site, int]:
    model = model_of(function)
    if model is None:
        return {}
    is_probe = model.needs_probe()
    coarse = model.run(COARSE, is_probe)
    coarse.is_brief = not model.can_conflict
    if size < coarse.verdict.fits_in and not _may_reach(coarse, coarse.launch.sure_waves, size):
        coarse.verdict.fits_in = size
    if size >= coarse.verdict.fits_in:
        return {}
    run = model.run(EXACT, is_probe)
    run.is_brief = not model.can_conflict
    if run.verdict.extents is None:
        run.verdict.extents = _extents(run)
    highest: dict[Site, int] = {}
    for place, byte in run.verdict.extents.items():
        site = run.schedule.steps[place].site
        highest[site] = max(highest.get(site, 0), byte)
    return highest


def lds_extents(function: Function, size: int) -> dict[Site, int]:
    """The highest byte that each access certainly touches, on a path that nothing rules out.

    It may give nothing if all those lie below `size`.
    """
    twins = twins_of(function)
    if twins is None:
        return _extents_past(function, size)
    return twins.extents(size, lambda: _extents_past(function, size))
