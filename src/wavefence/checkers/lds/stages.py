"""Looking for clashes in three stages, each dearer and rarer than the last.

The first knows no addresses. The second has them, for the instructions that the first suspects. The
third also follows EXEC and the branches.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.lds.addresses import Addresses, looks_at
from wavefence.checkers.lds.clashes import Clash, Waives, graded_clashes, some_clashes
from wavefence.checkers.lds.flight import Exposure, Point, points_of
from wavefence.checkers.lds.judge import Judge
from wavefence.checkers.lds.rules import SYNCHRONIZES_OTHERWISE, lds_uses
from wavefence.graph.dataflow import solve
from wavefence.ir.function import Function
from wavefence.values.slices import Slice, Writes, branches_of
from wavefence.values.terms import Terms

_Search = Callable[[Judge, list[int], Waives], list[Clash]]

_USUAL_ITEMS: Final = 256  # the most that are considered where the size of the group is not stated
_DEFAULT_LIMIT: Final = 1024  # what compilers state when they were told nothing


def _suspects(function: Function, points: list[list[Point]], with_all_writes: bool) -> list[Point]:
    exposure = Exposure(points, lds_uses(function).limits)
    solve(function, exposure)
    if not exposure.accesses:
        return []
    bits = exposure.exposed | ~exposure.reads if with_all_writes else exposure.exposed
    return [point for each in points for point in each if point.bit & bits or point in exposure.accesses]


def _judged(
    search: _Search, addresses: Addresses, points: list[list[Point]], is_sized: bool, waives: Waives
) -> list[Clash]:
    judge = Judge(addresses, points, is_sized)
    clashes = search(judge, lds_uses(addresses.function).limits, waives)
    judge.graph.release()
    addresses.release()
    return clashes


def _doubted(clashes: list[Clash]) -> list[Clash]:
    for clash in clashes:
        clash.is_sure = False
    return clashes


def _handed_over(rough: list[Clash], found: list[Clash], addresses: Addresses) -> list[Clash]:
    """Where some waves write and only others read, no one wave's path shows the clash."""
    places = {clash.place.site for clash in found}
    left = [clash for clash in rough if clash.place is not clash.access and clash.place.site not in places]
    pairs = [(addresses.waves_at(clash.write), addresses.waves_at(clash.access)) for clash in left]
    return [clash for clash, waves in zip(left, pairs, strict=True) if all(waves) and not waves[0] & waves[1]]


def find_clashes(function: Function, waives: Waives) -> list[Clash]:
    points = points_of(function)
    is_sized = 0 < function.kernel.most_work_items < _DEFAULT_LIMIT
    suspects = _suspects(function, points, not is_sized) if points else []
    if not suspects:
        return []
    wave32 = function.target.wave32
    terms = Terms(function.kernel.most_work_items if is_sized else _USUAL_ITEMS, 32 if wave32 else 64)
    writes = Writes(function, exec_spoils_vectors=False)
    bare = Slice(writes, looks_at(suspects, wave32, False), {})
    addresses = Addresses(writes, terms, bare, {}, bare)
    rough = _judged(some_clashes, addresses, points, is_sized, waives)
    if not rough or addresses.overflowed:
        return _doubted(rough)
    branches = branches_of(function)
    addresses = Addresses(
        writes, terms, Slice(writes, looks_at(suspects, wave32, True), branches), branches, bare
    )
    if addresses.overflowed:
        return _doubted(rough)
    found = _judged(graded_clashes, addresses, points, is_sized, waives)
    if any(point.use.roles & SYNCHRONIZES_OTHERWISE for each in points for point in each):
        _doubted(found)
    elif addresses.is_vague:  # then some of the paths that were followed may be impossible
        _doubted([each for each in found if len(each.path) > 1 or each.access.block is not each.place.block])
    return found + _doubted(_handed_over(rough, found, addresses))
