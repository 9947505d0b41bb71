"""A simple estimate of the cycles that a wave spends at its waits. It is no measurement.

- Instructions issue as fast as `IssueModel` allows, and each kind of operation takes a fixed time from there.
- A wait costs the time until its count is reached. In a loop it costs at least its own issue.
- A loop runs 16 trips, counted to a depth of three, and every block of it runs on every trip.
- Where paths join, the slower one counts.
"""

from typing import Final

from wavefence.checkers.hazards.timing import NO_PIPE, PIPES, IssueModel
from wavefence.checkers.waits import effects
from wavefence.checkers.waits.effects import wait_model
from wavefence.graph.flow import Loop, innermost_loops, reverse_post_order
from wavefence.ir.function import Block, Function
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT

_TRIPS: Final = 16
_DEEPEST: Final = 3
_MOST_IN_FLIGHT: Final = 64
_LATENCIES: Final = {counters.DS: 64, counters.KM: 64, counters.EXP: 32, counters.X: 32}
_VMEM_LATENCY: Final = 400

# For each counter, the cycles until each of its operations is done, longest first.
Backlog = list[list[int]]


class Estimate:
    def __init__(self) -> None:
        self.waits = 0
        self.stall_cycles = 0
        self.has_loops = False
        self.in_loops: dict[Block, int] = {}  # the stall cycles of each block that is in a loop


def _depth(loop: Loop | None) -> int:
    depth = 0
    while loop is not None and depth < _DEEPEST:
        depth += 1
        loop = loop.parent
    return depth


def _slowest(backlogs: list[Backlog]) -> Backlog:
    joined: Backlog = [[] for _ in range(COUNTERS)]
    for backlog in backlogs:
        for counter, times in enumerate(backlog):
            if times:
                shorter, longer = sorted([joined[counter], times], key=len)
                joined[counter] = [max(pair) for pair in zip(shorter, longer, strict=False)] + longer[
                    len(shorter) :
                ]
    return joined


def _run_block(function: Function, block: Block, backlog: Backlog, in_loop: bool) -> tuple[int, Backlog]:
    """The cycles lost in one run of the block, and what is left in flight."""
    model = wait_model(function, flat_is_global=True)
    timing = IssueModel(function.target)
    pipe_free_at = [0] * PIPES
    now = lost = 0
    for site in block.sites:
        effect = model.effect(site.instruction, function.mir.ir)
        if effect.counts is not None and not effect.kind & kinds.VINTERP:
            ready = now + timing.slot * in_loop
            for counter, count in enumerate(effect.counts):
                if count != NO_WAIT and count < len(backlog[counter]):
                    ready = max(ready, backlog[counter][count])
            lost += ready - now
            now = ready
        elif not effect.kind & (kinds.META | kinds.BUNDLE):
            pipe = timing.pipe(site.instruction)
            if pipe != NO_PIPE:
                now = max(now, pipe_free_at[pipe])
                pipe_free_at[pipe] = now + timing.pipe_cycles(site.instruction)
            now += timing.issue_cycles(site.instruction)
            for issue in effect.issues:
                done = now + _LATENCIES.get(issue.counter, _VMEM_LATENCY)
                backlog[issue.counter] = [done, *backlog[issue.counter][:_MOST_IN_FLIGHT]]
            if effect.roles & effects.CALLS:
                backlog = _slowest([])
    return lost, [[done - now for done in times if done > now] for times in backlog]


def estimate(function: Function) -> Estimate:
    result = Estimate()
    if not function.blocks:
        return result
    model = wait_model(function, flat_is_global=True)
    loops = innermost_loops(function)
    order = reverse_post_order(function)
    rank = {block: position for position, block in enumerate(order)}
    left: dict[Block, Backlog] = {}
    # The first sweep is each loop's first trip. The second follows the back edges, for all later ones.
    for is_first_trip in (True, False):
        for block in order:
            sources = [each for each in block.predecessors if each in left]
            back = [each for each in sources if rank[each] >= rank[block]]
            depth = _depth(loops[block.index])
            backlog = _slowest([left[each] for each in back or sources])
            lost, left[block] = _run_block(function, block, backlog, depth > 0)
            if depth:
                lost *= _TRIPS ** (depth - 1) * (1 if is_first_trip else _TRIPS - 1)
                result.stall_cycles += lost
                result.in_loops[block] = result.in_loops.get(block, 0) + lost
                result.has_loops = True
            elif not is_first_trip:
                result.stall_cycles += lost
    sites = {site for block in order for site in block.sites}
    result.waits = sum(_is_counter_wait(model.effect(site.instruction, function.mir.ir)) for site in sites)
    return result


def _is_counter_wait(effect: effects.Effect) -> bool:
    return effect.form is not None and not effect.form.is_depctr
