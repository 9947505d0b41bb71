"""`--tighten`: placing the waits that only protect registers as late and as loosely as is safe.

`Deferral` says where waits fall due. Those that only a loop's first trip needs are hoisted out of it, the
result becomes the fewest edits of the old waits, and `stalls` decides whether that is a gain.
"""

from collections import Counter
from typing import Final

from wavefence.checkers.code_facts import facts_of
from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.instructions import WaitForms, is_soft
from wavefence.checkers.waits.state import RequiredWait
from wavefence.graph.cloning import draft_of
from wavefence.graph.flow import Loop, innermost_loops
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds, wait_fields
from wavefence.isa.registers import PHYSICAL_UNITS, registers_in
from wavefence.isa.wait_fields import NO_WAIT, counter_name, no_wait
from wavefence.repair.deferral import Deferral, DueWait
from wavefence.repair.stalls import Estimate, estimate


class _Hoist:
    """A wait on the way into a loop."""

    def __init__(self, loop: Loop, action: int, site: Site, due: DueWait) -> None:
        self.loop = loop
        self.action = action
        self.site = site
        self.due = due


def _entry_edge(loop: Loop, function: Function) -> tuple[Block, int, Site] | None:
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
    may_follow_branch = not facts_of(function).ends_blocks_with_terminators
    return (block, INSERT_AFTER, block.sites[-1]) if falls_in and may_follow_branch else None


def _needs_from_outside(loop: Loop, entry: Block, deferral: Deferral) -> list[RequiredWait]:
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
                is_owed = need.units & (events.OWED | events.OWED_VISIBLE) != 0
                # If the loop issues nothing on the counter, all that is owed comes from before it.
                awaited[need.counter] |= (
                    events.OPERATION if is_owed and not issued[need.counter] else need.units
                )
    pending = deferral.outgoing[entry]
    return [
        need
        for counter, units in enumerate(awaited)
        for need in pending.needs_for(counter, units & PHYSICAL_UNITS & ~issued[counter])
    ]


def _hoist_candidates(function: Function, deferral: Deferral) -> list[_Hoist]:
    hoists: list[_Hoist] = []
    for block, loop in zip(function.blocks, innermost_loops(function), strict=True):
        edge = _entry_edge(loop, function) if loop is not None and loop.header is block else None
        if loop is not None and edge is not None and edge[0] in deferral.outgoing:
            entry, action, site = edge
            needs = _needs_from_outside(loop, entry, deferral)
            if needs:
                hoists.append(_Hoist(loop, action, site, DueWait(entry, site, needs)))
    return hoists


def _with_hoists(
    function: Function, hoists: list[_Hoist], deferral: Deferral, movable: set[Site]
) -> Deferral:
    forms = deferral.model.forms
    edits = [Edit(hoist.action, hoist.site, forms.instructions_for(hoist.due.wait)) for hoist in hoists]
    return Deferral(draft_of(function, edits), movable)


def _waits_by_site(deferral: Deferral) -> dict[Site | None, list[int]]:
    return {due.site: due.wait for block in deferral.function.blocks for due in deferral.dues(block)}


def _relieves(hoist: _Hoist, counter: int, deferral: Deferral, after: dict[Site | None, list[int]]) -> bool:
    for block in hoist.loop.blocks:
        for due in deferral.dues(block):
            if due.wait[counter] < (after[due.site][counter] if due.site in after else NO_WAIT):
                return True
    return False


def _first_trip_waits(
    function: Function, deferral: Deferral, movable: set[Site]
) -> tuple[list[_Hoist], Deferral]:
    """The waits before loops that loosen or remove one inside, and what then falls due elsewhere."""
    hoists = _hoist_candidates(function, deferral)
    if not hoists:
        return [], deferral
    after = _waits_by_site(_with_hoists(function, hoists, deferral, movable))
    for hoist in hoists:
        needs = [need for need in hoist.due.needs if _relieves(hoist, need.counter, deferral, after)]
        hoist.due = DueWait(hoist.due.block, hoist.site, needs)
    hoists = [hoist for hoist in hoists if hoist.due.needs]
    return hoists, _with_hoists(function, hoists, deferral, movable) if hoists else deferral


class Move:
    def __init__(self, edit: Edit, reason: str) -> None:
        self.edit = edit
        self.reason = reason

    def summary(self, function: Function) -> str:
        """The change in terms of counts, for code that has no text yet."""
        forms = wait_model(function).forms

        def counts(instructions: list[Instruction]) -> str:
            wait = _combined([forms.counts_of(instruction) or no_wait() for instruction in instructions])
            named = [
                (counter_name(at, function.target), count)
                for at, count in enumerate(wait)
                if count != NO_WAIT
            ]
            return " ".join([f"{name}({count})" for name, count in named])

        site, new = self.edit.site, counts(self.edit.instructions)
        if self.edit.action == REPLACE:
            return (
                f"change {counts([site.instruction])} to {new}"
                if new
                else f"remove {counts([site.instruction])}"
            )
        side = "before" if self.edit.action == INSERT_BEFORE else "after"
        return f"insert {new} {side} {site.instruction.opcode.name}"


class _InsertionPoint:
    """A place for waits: the movable ones that stand there now, and what must be waited for there."""

    def __init__(self, action: int, site: Site) -> None:
        self.action = action
        self.site = site
        self.old: list[Site] = []
        self.needs: list[RequiredWait] = []
        self.is_before_loop = False

    def reason(self) -> str:
        if not self.needs:
            return "nothing needs that wait here"
        if self.is_before_loop:
            return "only the loop's first trip needs this"
        units = 0
        for need in self.needs:
            units |= need.units
        names = ", ".join([register.assembly_name() for register in registers_in(units & PHYSICAL_UNITS)])
        keeps_order = not names or units & (events.OWED | events.OWED_VISIBLE)
        reasons = [f"{names} must be free here"] * bool(names) + ["memory must keep its order here"] * bool(
            keeps_order
        )
        return ", and ".join(reasons)


def _insertion_points(function: Function, deferral: Deferral, hoists: list[_Hoist]) -> list[_InsertionPoint]:
    points: dict[tuple[int, Site], _InsertionPoint] = {}

    def point_at(action: int, site: Site) -> _InsertionPoint:
        return points.setdefault((action, site), _InsertionPoint(action, site))

    for block in function.blocks:
        run: list[Site] = []
        for site in block.sites:
            if site in deferral.staying:
                run.append(site)
            elif run and not site.instruction.kind & (kinds.META | kinds.BUNDLE):
                point_at(INSERT_BEFORE, site).old, run = run, []
        if run:
            point_at(INSERT_AFTER, block.sites[-1]).old = run
    for block in deferral.function.blocks:
        for due in deferral.dues(block):
            (
                point_at(INSERT_BEFORE, due.site) if due.site else point_at(INSERT_AFTER, block.sites[-1])
            ).needs += due.needs
    for hoist in hoists:
        point = point_at(hoist.action, hoist.site)
        point.needs += hoist.due.needs
        point.is_before_loop = True
    return list(points.values())


def _combined(waits: list[list[int]]) -> list[int]:
    return [min(counts) for counts in zip(no_wait(), *waits, strict=True)]


def _edits(point: _InsertionPoint, wanted: list[Instruction], forms: WaitForms) -> list[Edit]:
    """Keep a wait that is right, then change one of the same form, and only then remove or add."""
    edits: list[Edit] = []
    for site in point.old:
        same = next((each for each in wanted if each.opcode is site.instruction.opcode), None)
        if same is None:
            edits.append(Edit(REPLACE, site, []))
            continue
        wanted.remove(same)
        if forms.counts_of(same) != forms.counts_of(site.instruction):
            edits.append(
                Edit(REPLACE, site, [site.instruction.with_value("simm16", same.operand("simm16").value)])
            )
    removal = next((edit for edit in edits if not edit.instructions), None)
    if wanted and removal is not None:
        removal.instructions = wanted
    elif wanted:
        edits.append(
            Edit(point.action, point.site, [each.located_like(point.site.instruction) for each in wanted])
        )
    return edits


def _moves_for(function: Function, deferral: Deferral, hoists: list[_Hoist]) -> list[Move]:
    forms = deferral.model.forms
    moves: list[Move] = []
    for point in _insertion_points(function, deferral, hoists):
        wait = _combined([deferral.staying[site] for site in point.old])
        for need in point.needs:
            wait_fields.tighten(wait, need.counter, need.count)
        if wait != _combined([forms.counts_of(site.instruction) or no_wait() for site in point.old]):
            moves += [
                Move(edit, point.reason()) for edit in _edits(point, forms.instructions_for(wait), forms)
            ]
    return moves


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
    """Why none of its waits may move; empty if they may."""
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
    """Drop new waits that retire nothing: the solver may place one before it has seen a back edge."""
    added = [move for move in moves if move.edit.action != REPLACE]
    if not added:
        return moves
    busy = {site.instruction for site in Deferral(_drafted(function, moves), set()).busy}
    idle = {move for move in added if busy.isdisjoint(move.edit.instructions)}
    return [move for move in moves if move not in idle]


def _drafted(function: Function, moves: list[Move]) -> Function:
    return draft_of(function, [move.edit for move in moves])


def _plan(function: Function, movable: set[Site], budget: int) -> tuple[Plan, Function]:
    """A plan, and the function that it makes. It hoists waits if the stall cycles stay within the budget."""
    deferral = Deferral(function, movable)
    left = {site: _NOT_FOR_REGISTERS for site, counts in deferral.staying.items() if counts != no_wait()}
    hoisted, with_hoisted = _first_trip_waits(function, deferral, movable)
    if hoisted:
        moves = _without_idle(function, _moves_for(function, with_hoisted, hoisted))
        draft = _drafted(function, moves)
        if estimate(draft).stall_cycles <= budget:
            return Plan(moves, left), draft
    moves = _without_idle(function, _moves_for(function, deferral, []))
    return Plan(moves, left), _drafted(function, moves)


def _in_unprofitable_loops(function: Function, before: Estimate, after: Estimate) -> set[Site]:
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
    unprofitable = waits & _in_unprofitable_loops(function, before, after)
    if unprofitable:
        plan, draft = _plan(function, waits - unprofitable, before.stall_cycles)
        plan.left |= dict.fromkeys(unprofitable, "more waits in its loop would cost all that they save")
        after = estimate(draft)
    if after.stall_cycles > before.stall_cycles:
        return Plan([], dict.fromkeys(waits, "the changes to this function would raise its estimated stalls"))
    return plan


def tighten(function: Function, kept: set[Site]) -> list[Move]:
    return plan_for(function, kept).moves
