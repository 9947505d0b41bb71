"""The lanes that are on if every bounds check passes.

Kernels guard their accesses by comparing an index with a size that is an argument. Nothing rules out a launch
with large sizes, so the lanes that its first work-group runs can be the witnesses of a race.
"""

from typing import Final

from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.register_file import Value
from wavefence.checkers.lds.state import State
from wavefence.isa import arithmetic as op
from wavefence.values import ranges
from wavefence.values.constraints import Facts, values_of
from wavefence.values.lanes import Substitution
from wavefence.values.terms import Term

LARGE: Final = 1 << 12  # more than any group's work-items, and its square is still a word


def large_inputs(machine: Machine) -> dict[Term, int]:
    """For the arguments and the group's ids that have been read so far."""
    return dict.fromkeys(machine.arguments.values(), LARGE) | dict.fromkeys(machine.initial.group_ids, 0)


class FixedInputs:
    """A value for each of some inputs."""

    def __init__(self, machine: Machine, values: dict[Term, int]) -> None:
        self._machine = machine
        self._bindings = {symbol: machine.terms.constant(value) for symbol, value in values.items()}
        self._substitutions: dict[tuple[int, int], Substitution] = {}
        self._results: dict[tuple[Value, int], Value] = {}

    def _substitution(self, half: int, wave: int) -> Substitution:
        if (half, wave) not in self._substitutions:
            self._substitutions[half, wave] = Substitution(self._machine.terms, self._bindings, half, wave)
        return self._substitutions[half, wave]

    def satisfy(self, facts: Facts, half: int = 0) -> bool:
        """As far as they decide them."""
        for subject, known in facts.items():
            if not ranges.intersection(values_of(self._substitution(half, 0).of(subject), {}), known):
                return False
        return True

    def lanes_on(self, mask: Value, half: int) -> Value:
        """The mask itself, where they do not decide it."""
        machine = self._machine
        if (mask, half) not in self._results:
            words: list[Term] = []
            for wave in range(machine.launch.waves):
                word = mask.in_wave(wave)
                decided = (
                    word if word.symbols & machine.terms.unstable else self._substitution(half, wave).of(word)
                )
                words.append(decided if decided.kind == op.CONSTANT else word)
            self._results[mask, half] = machine.value(words)
        return self._results[mask, half]


class LargeLaunch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._count = 0
        self._inputs = FixedInputs(machine, {})

    def lanes_on(self, mask: Value, half: int, state: State) -> Value:
        """The mask itself, where that launch does not decide it or does not lead here."""
        machine = self._machine
        if not mask.symbols or mask.symbols & state.forgotten:
            return mask
        count = len(machine.arguments) + len(machine.initial.group_ids)
        if count != self._count:
            self._count, self._inputs = count, FixedInputs(machine, large_inputs(machine))
        return self._inputs.lanes_on(mask, half) if self._inputs.satisfy(state.facts, half) else mask
