"""The run of one function's work-group. It is made once, for all who ask."""

from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.execution import Execution, TooComplexError
from wavefence.checkers.lds.footprints import Footprints
from wavefence.checkers.lds.launch import Launch
from wavefence.checkers.lds.layouts import Layouts
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.scheduling import schedule_of
from wavefence.checkers.lds.slicing import Slice, points_of
from wavefence.checkers.lds.steps import Point
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.values.patterns import Patterns

_MOST_LAYOUTS: Final = 4_000


class _Shared:
    """What functions have in common. It is dropped when it has grown large."""

    def __init__(self) -> None:
        self.patterns = Patterns()
        self.layouts = Layouts()

    def trim(self) -> None:
        if self.layouts.size() + self.patterns.size() // 4 > _MOST_LAYOUTS:
            self.layouts.clear()
            self.patterns = Patterns()


class GroupRun:
    """`watched` are the stores whose data is wanted."""

    def __init__(self, function: Function, points: list[list[Point]], watched: set[Site]) -> None:
        self.function = function
        self.points = points
        self.launch = Launch(function, function.options.workgroup_size)
        self.roles = 0  # of all its instructions
        for each in points:
            for point in each:
                self.roles |= point.roles
        self.code = Slice(function, points, watched)
        shared = function.context.get(_Shared)
        shared.trim()
        machine = Machine(self.launch, shared.patterns)
        footprints = Footprints(machine, shared.layouts, self.roles & uses.SIGNALS != 0)
        self.execution = Execution(schedule_of(self.code), machine, footprints)
        self.is_complete = True  # False if it has too many paths to follow
        try:
            self.execution.run()
        except TooComplexError:
            self.is_complete = False

    def first(self, roles: int) -> Point:
        return next(point for each in self.points for point in each if point.roles & roles)


def _run(function: Function) -> GroupRun | None:
    whole = function.with_callees()
    whole.options = function.options
    points = points_of(whole, function.context.get_for(uses.LdsUses, function.target))
    if not points or (not function.is_entry and function.is_called):
        return None
    return GroupRun(whole, points, set())


def group_run(function: Function) -> GroupRun | None:
    """None if there is nothing to judge. A function that a kernel calls is judged as a part of that.

    In MIR the memory operands tell which accesses meet, and the wait rules go by those.
    """
    return None if function.is_mir else function.context.get_for(_run, function)
