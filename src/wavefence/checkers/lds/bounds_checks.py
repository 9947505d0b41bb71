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
from wavefence.values.terms import Term

_LARGE: Final = 1 << 12  # more than any group's work-items, and its square is still a word


class LargeLaunch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._inputs = -1
        self._bindings: dict[Term, Term] = {}
        self._substitutions: dict[tuple[int, int], Substitution] = {}
        self._results: dict[tuple[Value, int], Value] = {}

    def _substitution(self, half: int, wave: int) -> Substitution:
        if (half, wave) not in self._substitutions:
            self._substitutions[half, wave] = Substitution(self._machine.terms, self._bindings, half, wave)
        return self._substitutions[half, wave]

    def lanes_on(self, mask: Value, half: int, state: State) -> Value:
        """The mask itself, where that launch does not decide it or does not lead here."""
        machine = self._machine
        if not mask.symbols or mask.symbols & state.forgotten:
            return mask
        if self._inputs != len(machine.arguments) + len(machine.initial.group_ids):
            self._bindings = dict.fromkeys(machine.arguments.values(), machine.terms.constant(_LARGE))
            self._bindings.update(dict.fromkeys(machine.initial.group_ids, machine.terms.zero))
            self._inputs, self._substitutions, self._results = len(self._bindings), {}, {}
        for subject, known in state.facts.items():
            if not ranges.intersection(values_of(self._substitution(half, 0).of(subject), {}), known):
                return mask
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
