"""The runs of one function's work-group. Each is made once, for all who ask."""

from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.execution import Execution, TooComplexError
from wavefence.checkers.lds.footprints import Footprints
from wavefence.checkers.lds.launch import Launch
from wavefence.checkers.lds.layouts import Layouts
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.points import points_of
from wavefence.checkers.lds.precision import COARSE, EXACT
from wavefence.checkers.lds.relevance import may_use_lds
from wavefence.checkers.lds.scheduling import schedule_of
from wavefence.checkers.lds.search import run_waves
from wavefence.checkers.lds.slicing import Slice, Stated
from wavefence.checkers.lds.steps import GATHERED, RESTORED, Assignment, Jump, Point, Schedule, Step
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa.arithmetic import WORD
from wavefence.values.patterns import Patterns
from wavefence.values.truth_tables import TruthTables

_MOST_LAYOUTS: Final = 4_000
_MOST_VERDICTS: Final = 1_000
_MOST_TRUTH_TABLES: Final = 30_000


class Verdict:
    """What is known of some steps. It refers to no function."""

    def __init__(self) -> None:
        self.is_clean = False
        self.fits_in = WORD  # a size of LDS within which all its known addresses lie
        self.extents: dict[int, int] | None = None  # by the place of each access


def _identity(step: Step) -> object:
    """All that decides what a step does, some of which depends on instructions outside the slice."""
    if isinstance(step, Assignment) and (step.is_exposed or step.origin in (GATHERED, RESTORED)):
        return (
            step.site.instruction,
            step.origin,
            step.is_exposed,
            step.reads,
            step.upper_bound,
            tuple(step.keys),
        )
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
        self.truth_tables = TruthTables()
        self.layouts = Layouts()
        self.verdicts: dict[object, Verdict] = {}

    def trim(self) -> None:
        if len(self.verdicts) > _MOST_VERDICTS:
            self.verdicts = {}
        if self.truth_tables.size() > _MOST_TRUTH_TABLES:
            self.truth_tables = TruthTables()
        if self.layouts.size() + self.patterns.size() // 4 > _MOST_LAYOUTS:
            self.layouts.clear()
            self.patterns = Patterns()


class Model:
    """A function with its callees, and its instructions that bear on LDS."""

    def __init__(self, function: Function, points: list[list[Point]]) -> None:
        self.function = function
        self.points = points
        self.launch = Launch(function, function.options.workgroup_size)
        self.roles = 0  # of all its instructions
        for each in points:
            for point in each:
                self.roles |= point.roles
        self._slices: dict[bool, tuple[Slice, Schedule]] = {}
        self._runs: dict[tuple[int, bool], GroupRun] = {}

    @property
    def can_conflict(self) -> bool:
        """A lone wave's accesses are in order, unless it copies."""
        return self.launch.waves > 1 or self.roles & uses.COPIES != 0

    def sliced(self, is_coarse: bool, watched: set[Site], stated: list[Stated]) -> tuple[Slice, Schedule]:
        found = None if watched or stated else self._slices.get(is_coarse)
        if found is None:
            code = Slice(self.function, self.points, watched, stated, is_coarse)
            found = code, schedule_of(code)
            if not (watched or stated):
                self._slices[is_coarse] = found
                if not code.leaves_out:
                    self._slices[False] = found
        return found

    def run(self, precision: int, is_probe: bool = False) -> "GroupRun":
        """Where the coarse slice leaves nothing out, the coarse run is the exact one."""
        if precision == COARSE and not self.sliced(True, set(), [])[0].leaves_out:
            precision = EXACT
        if (precision, is_probe) not in self._runs:
            self._runs[precision, is_probe] = GroupRun(self, precision, is_probe)
        return self._runs[precision, is_probe]

    def needs_probe(self) -> bool:
        """Whether to try two waves first. With several loops and no size, all waves cost far more."""
        launch = self.launch
        return launch.has_ids and not launch.is_sized and len(self.sliced(True, set(), [])[1].loops) > 1

    def first(self, roles: int) -> Point:
        return next(point for each in self.points for point in each if point.roles & roles)

    def release(self) -> None:
        self._runs = {}


class GroupRun:
    """Nothing runs until `execution` is asked for.

    A probe runs just two waves of a group whose size is not known. `watched` are the stores whose data is
    wanted, and `stated` the assumptions that it goes by.
    """

    def __init__(
        self,
        model: Model,
        precision: int,
        is_probe: bool = False,
        watched: set[Site] | None = None,
        stated: list[Stated] | None = None,
    ) -> None:
        self.model = model
        self.function = function = model.function
        self.roles = model.roles
        self.precision = precision
        self.is_probe = is_probe
        self.is_brief = False  # it has a small budget, since little is expected of it
        self.stated = stated or []
        self.launch = model.launch
        if is_probe:
            self.launch = Launch(function, function.options.workgroup_size)
            self.launch.keep_two_waves()
        self.code, self.schedule = model.sliced(precision == COARSE, watched or set(), self.stated)
        self._shared = function.context.get(_Shared)
        self._execution: Execution | None = None
        self._is_complete = True
        self._verdict: Verdict | None = None

    @property
    def execution(self) -> Execution:
        if self._execution is None:
            self._shared.trim()
            machine = Machine(self.launch, self._shared.patterns, self._shared.truth_tables)
            footprints = Footprints(machine, self._shared.layouts, self.roles & uses.SIGNALS != 0)
            self._execution = Execution(self.schedule, machine, footprints, self.precision, self.is_brief)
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
            key = (steps, self.launch.key(), self.roles, self.precision)
            is_plain = not (self.function.indexed_sites or self.stated)
            self._verdict = self._shared.verdicts.setdefault(key, Verdict()) if is_plain else Verdict()
        return self._verdict


def _model(function: Function) -> Model | None:
    if not may_use_lds(function):
        return None
    whole = function.with_callees()
    whole.options = function.options
    points = points_of(whole, function.context.get_for(uses.LdsUses, function.target))
    if not points or (not function.is_entry and function.is_called):
        return None
    model = Model(whole, points)
    function.context.on_forget(function, model.release)
    return model


def model_of(function: Function) -> Model | None:
    """None if there is nothing to judge. A function that a kernel calls is judged as a part of that.

    In MIR the memory operands tell which accesses meet, and the wait rules go by those.
    """
    return None if function.is_mir else function.context.get_for(_model, function)
