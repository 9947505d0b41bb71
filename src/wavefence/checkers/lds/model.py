"""The run of one function's work-group. It is made once, for all who ask."""

from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.execution import Execution, TooComplexError
from wavefence.checkers.lds.footprints import Footprints
from wavefence.checkers.lds.launch import Launch
from wavefence.checkers.lds.layouts import Layouts
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.points import points_of
from wavefence.checkers.lds.scheduling import schedule_of
from wavefence.checkers.lds.search import run_waves
from wavefence.checkers.lds.slicing import Slice, Stated
from wavefence.checkers.lds.steps import GATHERED, RESTORED, Assignment, Jump, Point, Step
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.values.patterns import Patterns

_MOST_LAYOUTS: Final = 4_000
_MOST_VERDICTS: Final = 1_000
_KERNEL_BODY: Final = "__clang_ocl_kern_imp_"  # clang's callable copy of each OpenCL kernel


class Verdict:
    """What is known of some steps. It refers to no function."""

    def __init__(self) -> None:
        self.is_clean = False
        self.extents: dict[int, int] | None = None  # by the place of each access


def _identity(step: Step) -> object:
    """All that decides what a step does, some of which depends on instructions outside the slice."""
    if isinstance(step, Assignment) and (step.is_exposed or step.origin in (GATHERED, RESTORED)):
        return step.site.instruction, step.origin, step.is_exposed, tuple(step.keys)
    if isinstance(step, Point) and step.roles & uses.FIRST_GUESS:
        return step.site.instruction, step.roles
    if not isinstance(step, Jump):
        return step.site.instruction
    test = None if step.condition is None else step.site.instruction.opcode
    return test, tuple(step.targets), step.rejoin, step.guards_barrier


class _Shared:
    """What functions have in common. It is dropped when it has grown large."""

    def __init__(self) -> None:
        self.patterns = Patterns()
        self.layouts = Layouts()
        self.verdicts: dict[object, Verdict] = {}

    def trim(self) -> None:
        if len(self.verdicts) > _MOST_VERDICTS:
            self.verdicts = {}
        if self.layouts.size() + self.patterns.size() // 4 > _MOST_LAYOUTS:
            self.layouts.clear()
            self.patterns = Patterns()


class GroupRun:
    """`watched` are the stores whose data is wanted. Nothing runs until `execution` is asked for."""

    def __init__(
        self,
        function: Function,
        points: list[list[Point]],
        watched: set[Site],
        stated: list[Stated] | None = None,
    ) -> None:
        self.function = function
        self.points = points
        self.stated = stated or []  # the assumptions that it goes by
        self.launch = Launch(function, function.options.workgroup_size)
        self.roles = 0  # of all its instructions
        for each in points:
            for point in each:
                self.roles |= point.roles
        self.code = Slice(function, points, watched, self.stated)
        self.schedule = schedule_of(self.code)
        self._shared = function.context.get(_Shared)
        self._execution: Execution | None = None
        self._is_complete = True
        self._verdict: Verdict | None = None
        self.is_glance = False  # it is wanted only for how far its accesses reach
        self.is_probe = False  # it runs just two waves of a group whose size is not known
        self.is_coarse = False  # it settles loops early and forgets what branches said, to need few steps

    @property
    def can_conflict(self) -> bool:
        """A lone wave's accesses are in order, unless it copies."""
        return self.launch.waves > 1 or self.roles & uses.COPIES != 0

    @property
    def execution(self) -> Execution:
        if self._execution is None:
            self._shared.trim()
            machine = Machine(self.launch, self._shared.patterns)
            footprints = Footprints(machine, self._shared.layouts, self.roles & uses.SIGNALS != 0)
            self._execution = Execution(self.schedule, machine, footprints, self.is_glance)
            if self.is_coarse:
                self._execution.make_coarse()
            self.function.context.on_forget(self.function, self._execution.release)
            try:
                run_waves(self._execution)
            except TooComplexError:
                self._is_complete = False
        return self._execution

    @property
    def is_complete(self) -> bool:
        """False if it has too many paths to follow."""
        return bool(self.execution.nodes) and self._is_complete

    @property
    def verdict(self) -> Verdict:
        """Shared by all the functions that have these steps, as a kernel's variants often do."""
        if self._verdict is None:
            steps = tuple([_identity(step) for step in self.schedule.steps])
            key = (steps, self.launch.key(), self.roles)
            is_plain = not (self.function.indexed_sites or self.stated)
            self._verdict = self._shared.verdicts.setdefault(key, Verdict()) if is_plain else Verdict()
        return self._verdict

    def first(self, roles: int) -> Point:
        return next(point for each in self.points for point in each if point.roles & roles)


def is_part_of_kernel(function: Function) -> bool:
    """Whether its code is judged in some kernel, which calls it or has it inlined."""
    return not function.is_entry and (function.is_called or function.name.startswith(_KERNEL_BODY))


def _run(function: Function) -> GroupRun | None:
    whole = function.with_callees()
    whole.options = function.options
    points = points_of(whole, function.context.get_for(uses.LdsUses, function.target))
    if not points or is_part_of_kernel(function):
        return None
    run = GroupRun(whole, points, set())
    run.is_glance = not run.can_conflict
    if run.launch.has_ids and not run.launch.is_sized and len(run.schedule.loops) > 1:
        run.is_probe = True
        run.launch.keep_two_waves()
    return run


def group_run(function: Function) -> GroupRun | None:
    """None if there is nothing to judge. A function that a kernel calls is judged as a part of that.

    In MIR the memory operands tell which accesses meet, and the wait rules go by those.
    """
    return None if function.is_mir else function.context.get_for(_run, function)
