"""The lanes that are on if every bounds check passes.

Kernels guard their accesses by comparing an index with a size that is an argument. Nothing rules out a launch
with large sizes, so the lanes that its first work-group runs can be the witnesses of a race.
"""

from typing import Final

from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.state import State, Value
from wavefence.isa import arithmetic as op
from wavefence.values import ranges
from wavefence.values.constraints import values_of
from wavefence.values.lanes import Substitution

_LARGE: Final = 1 << 12  # more than any group's work-items, and its square is still a word


class LargeLaunch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._inputs = -1
        self._substitutions: list[Substitution] = []

    def lanes_on(self, mask: Value, half: int, state: State) -> Value:
        """The mask itself, where that launch does not decide it or does not lead here."""
        machine = self._machine
        if not mask.symbols:
            return mask
        if self._inputs != len(machine.arguments) + len(machine.initial.group_ids):
            bindings = dict.fromkeys(machine.arguments.values(), machine.terms.constant(_LARGE))
            bindings.update(dict.fromkeys(machine.initial.group_ids, machine.terms.zero))
            self._inputs = len(bindings)
            self._substitutions = [Substitution(machine.terms, bindings, each) for each in range(2)]
        if mask.symbols & state.forgotten:
            return mask
        for subject, known in state.facts.items():
            if not ranges.intersection(values_of(self._substitutions[half].of(subject), {}), known):
                return mask
        words = [self._substitutions[half].of(term) for term in mask.terms]
        return machine.value(
            [new if new.kind == op.CONSTANT else old for new, old in zip(words, mask.terms, strict=True)]
        )
