"""Whether one launch serves both accesses of a conflict.

Each access is judged alone, with its bounds checks passing. But a branch may test the argument that a lane
mask tests: where `n` is 0, no lane is below `n`. So before such a conflict is an error, some values of those
inputs must lead to both accesses, and leave lanes on that meet.
"""

from itertools import islice, product
from typing import Final

from wavefence.checkers.lds.bounds_checks import LARGE, FixedInputs, large_inputs
from wavefence.checkers.lds.events import Access
from wavefence.checkers.lds.execution import Execution
from wavefence.checkers.lds.overlaps import Part, ways_to_meet
from wavefence.graph.flow import post_order
from wavefence.isa.arithmetic import WORD
from wavefence.values.constraints import Facts
from wavefence.values.terms import Term

_MOST_LAUNCHES: Final = 32  # that are tried for one set of inputs


class _Launch:
    """What runs with some inputs fixed."""

    def __init__(self, execution: Execution, inputs: FixedInputs) -> None:
        self._inputs = inputs
        nodes, conditions = execution.nodes, execution.conditions
        edges = [
            [each.index for each in node.successors if self._allows(conditions.get((node, each)))]
            for node in nodes
        ]
        self.events = {event for index in post_order(0, edges) for event in nodes[index].events}

    def _allows(self, ways: list[Facts] | None) -> bool:
        return ways is None or any(self._inputs.satisfy(each) for each in ways)

    def narrowed(self, part: Part) -> Part:
        """To the lanes that are on."""
        access, footprint = part.access, part.access.footprint
        if not footprint.width:
            return part
        low, high = [self._inputs.lanes_on(footprint.lanes[half], half) for half in range(2)]
        narrow = Access(access.instruction, footprint.with_lanes(low, high), access.node)
        return Part(narrow, part.member, part.waves, part.bit)


class CommonInputs:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._large = large_inputs(execution.machine)
        self._bounds: dict[Term, set[int]] | None = None  # of the ranges in which branches put each subject
        self._choices: dict[int, list[dict[Term, int]]] = {}  # by the symbols of two masks
        self._launches: dict[tuple[int, int], _Launch] = {}

    def _values_of(self, symbol: Term, bounds: dict[Term, set[int]]) -> list[int]:
        """Those worth trying: the large launch's, and both sides of each test, nearest to that first."""
        usual = self._large[symbol]
        tests = [each for subject, each in bounds.items() if subject.symbols & symbol.symbols]
        if not tests:
            return [usual]
        values = {bound - side & WORD for each in tests for bound in each for side in range(2)}
        return sorted(values | {usual, LARGE - 1}, key=lambda value: (abs(value - usual), value))

    def _choices_for(self, symbols: int) -> list[dict[Term, int]]:
        """None at all if no branch tests one of these."""
        if self._bounds is None:
            self._bounds = {}
            for ways in self._execution.conditions.values():
                for facts in ways:
                    for subject, known in facts.items():
                        self._bounds.setdefault(subject, set()).update(known)
        inputs = [each for each in self._large if each.symbols & symbols]
        values = [self._values_of(each, self._bounds) for each in inputs]
        if all(len(each) == 1 for each in values):
            return []
        # Each input gets its share of the tries.
        share = max(2, int(_MOST_LAUNCHES ** (1 / sum([len(each) > 1 for each in values]))))
        choices = islice(product(*[each[:share] for each in values]), _MOST_LAUNCHES)
        return [dict(zip(inputs, each, strict=True)) for each in choices]

    def may_be_lacking(self, earlier: Part, later: Part, ways: int) -> bool:
        """Whether none was found in which they meet in one of these ways."""
        symbols = 0
        for footprint in (earlier.access.footprint, later.access.footprint):
            if footprint.width:
                symbols |= footprint.lanes[0].symbols | footprint.lanes[1].symbols
        if not symbols:
            return False
        if symbols not in self._choices:
            self._choices[symbols] = self._choices_for(symbols)
        for number, values in enumerate(self._choices[symbols]):
            launch = self._launches.get((symbols, number))
            if launch is None:
                inputs = FixedInputs(self._execution.machine, values)
                launch = self._launches[symbols, number] = _Launch(self._execution, inputs)
            runs_both = earlier.access in launch.events and later.access in launch.events
            if runs_both and ways_to_meet(launch.narrowed(earlier), launch.narrowed(later)) & ways:
                return False
        return bool(self._choices[symbols])
