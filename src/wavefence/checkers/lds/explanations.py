"""For `explain`: what a barrier keeps apart, and which bytes each wave's access touches."""

from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.analysis import Analysis
from wavefence.checkers.lds.events import Access
from wavefence.checkers.lds.layouts import byte_ranges
from wavefence.checkers.lds.model import GroupRun, Model, model_of
from wavefence.checkers.lds.phases import Conflict
from wavefence.checkers.lds.precision import EXACT
from wavefence.checkers.lds.race_findings import verb_of
from wavefence.checkers.lds.state import waves_in
from wavefence.checkers.lds.steps import Point
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site

_MAX_LISTED: Final = 4  # pairs of accesses, ranges of one wave, or footprints of one instruction

# A sentence, and the instructions that it is about, each with a remark.
Remark = tuple[str, list[tuple[Site, str]]]


def _conflicts(run: GroupRun) -> dict[tuple[Site, Site], Conflict]:
    analysis = Analysis(run)
    analysis.find_conflicts(lambda rule, site: False)
    return {
        (each.earlier.access.instruction.site, each.later.access.instruction.site): each
        for each in analysis.races
    }


def _other_halves(run: GroupRun, half: Point) -> set[Site]:
    """The waits that follow a signal, or the signals that lead to a wait."""
    is_forward = half.roles & uses.SIGNALS != 0
    found: set[Site] = set()
    pending: list[tuple[Block, int | None]] = [(half.block, half.position)]
    seen: set[Block] = set()
    for block, start in pending:
        ahead = [
            each
            for each in run.model.points[block.index]
            if each.roles & (uses.AWAITS if is_forward else uses.SIGNALS)
            and (start is None or (each.position >= start if is_forward else each.position <= start))
        ]
        if ahead:
            found.add(ahead[0 if is_forward else -1].site)
            continue
        new = [each for each in (block.successors if is_forward else block.predecessors) if each not in seen]
        seen.update(new)
        pending += [(each, None) for each in new]
    return found


def _of_barrier(run: GroupRun, point: Point) -> list[Remark]:
    """Whatever races only without it."""
    gone = _other_halves(run, point) | {point.site}
    points = [[each for each in block if each.site not in gone] for block in run.model.points]
    without = Model(run.function, points).run(EXACT)
    if not without.is_complete:
        return [("there are too many paths to tell what this barrier keeps apart", [])]
    known = _conflicts(run)
    new = [race for pair, race in _conflicts(without).items() if pair not in known]
    if not new:
        return [("this barrier separates no LDS accesses that would otherwise race", [])]
    new.sort(key=lambda race: not race.is_certain)
    remarks: list[Remark] = []
    for race in new[:_MAX_LISTED]:
        earlier, later = race.earlier, race.later
        sites = [
            (earlier.access.instruction.site, f"one wave {verb_of(earlier)}s LDS here"),
            (later.access.instruction.site, f"another {verb_of(later)}s the same bytes here"),
        ]
        remarks.append((f"this barrier {'keeps' if race.is_certain else 'may keep'} these apart", sites))
    more = len(new) - len(remarks)
    return remarks + [(f"and {more:,} more pair{'s' * (more > 1)}", [])] * (more > 0)


def _ranges_text(ranges: list[tuple[int, int]]) -> str:
    shown = ", ".join([f"{start:#x}-{end - 1:#x}" for start, end in ranges[:_MAX_LISTED]])
    if len(ranges) <= _MAX_LISTED:
        return shown
    return f"{shown} and {len(ranges) - _MAX_LISTED:,} more ranges, up to {ranges[-1][1] - 1:#x}"


def _of_access(access: Access) -> list[Remark]:
    footprint, extent = access.footprint, access.instruction.use.range
    is_relative = footprint.base is not None
    placed = [
        footprint.placed(access.waves, each, is_relative) for each in (extent.offsets if extent else [])
    ]
    roles = access.instruction.roles
    verb = "update" if roles & uses.ATOMIC else "write" if roles & uses.WRITES else "read"
    trip = f" on trip {access.node.trip}" if access.node.trip else ""
    remarks: list[Remark] = []
    for wave in waves_in(access.waves):
        ranges = byte_ranges(placed, wave)
        if ranges:
            is_certain = all(layout.certain[wave] == layout.possible[wave] for layout, _ in placed)
            action = f"{verb}s" if is_certain else f"may {verb} any of"
            where = " past an unknown base" if is_relative else ""
            remarks.append((f"wave {wave} {action} LDS bytes {_ranges_text(ranges)}{where}{trip}", []))
    return remarks or [(f"no lane accesses LDS{trip}", [])]


def explain_lds(function: Function, site: Site) -> list[Remark]:
    """Nothing if the instruction is neither a barrier nor an access to LDS."""
    roles = function.context.get_for(uses.LdsUses, function.target).of(site.instruction, function).roles
    is_barrier = roles & (uses.SIGNALS | uses.AWAITS) != 0
    if function.is_mir or not (is_barrier or roles & uses.ACCESSES):
        return []
    model = model_of(function)
    if model is None:
        is_alone = is_barrier and (function.is_entry or not function.is_called)
        return [("this barrier separates no LDS accesses: the function has none", [])] * is_alone
    run = GroupRun(model, EXACT)
    if not run.is_complete:
        return [("the function has too many paths to follow its waves", [])]
    if is_barrier:
        point = next((each for block in run.model.points for each in block if each.site is site), None)
        return _of_barrier(run, point) if point else []
    accesses = [each for each in run.execution.accesses if each.instruction.site is site]
    remarks = [remark for access in accesses[:_MAX_LISTED] for remark in _of_access(access)]
    if len(accesses) > _MAX_LISTED:
        remarks.append((f"and other bytes on {len(accesses) - _MAX_LISTED:,} more trips or paths", []))
    if remarks and not run.launch.is_sized:
        remarks.append(("the size of the work-group is not known; give it with --workgroup-size", []))
    return remarks
