"""The state of a whole work-group: where its waves are, what their registers hold, and its barriers."""

from typing import Final

from wavefence.checkers.lds.barriers import Barriers
from wavefence.checkers.lds.register_file import RegisterFile
from wavefence.values import ranges
from wavefence.values.constraints import Facts
from wavefence.values.terms import ORDER, Term

_ODD: Final = 1_000_003  # it spreads places over the hashes

# A place, and a bit for each wave that is there.
Cohort = tuple[int, int]


def _larger_operand(order: Term, known: ranges.Ranges) -> Term | None:
    """As unsigned words. Whatever the other one was, it is not 0."""
    if known == (2, 3, 4, 5):
        return order.operands[0]
    return order.operands[1] if known == (1, 2, 3, 4) else None


class State:
    def __init__(
        self, registers: RegisterFile, facts: Facts, cohorts: tuple[Cohort, ...], barriers: Barriers
    ) -> None:
        self.registers = registers
        self.facts = facts
        self.cohorts = cohorts  # by place, of the waves that have not ended
        self.barriers = barriers
        self.symbols = 0  # at least those that it mentions
        self.forgotten = 0  # the symbols of which more was known on some path that leads here

    def copy(self) -> "State":
        copy = State(self.registers.copy(), self.facts, self.cohorts, self.barriers)
        copy.symbols, copy.forgotten = self.symbols, self.forgotten
        return copy

    def count_symbols(self) -> None:
        """Also drops the facts that no register has to do with."""
        symbols = 0
        for value in self.registers.values:
            if value is not None and value.symbols:
                symbols |= value.symbols
        self.symbols = symbols
        self.forgotten &= symbols
        facts = {term: known for term, known in self.facts.items() if term.symbols & symbols == term.symbols}
        for term, known in self.facts.items():
            larger = _larger_operand(term, known) if term.kind == ORDER and term not in facts else None
            if larger is not None and larger.base is larger and larger.symbols & ~symbols == 0:
                facts[larger] = ranges.intersection(facts.get(larger, ranges.EVERY), (1, ranges.END))
        self.facts = facts

    def forget_facts(self) -> None:
        for subject in self.facts:
            self.forgotten |= subject.symbols
        self.facts = {}

    @property
    def waves(self) -> int:
        return sum([waves for _, waves in self.cohorts])

    def move(self, waves: int, place: int | None) -> None:
        """None ends them."""
        if place is not None and len(self.cohorts) == 1 and self.cohorts[0][1] == waves:
            self.cohorts = ((place, waves),)
            return
        places = {each: there & ~waves for each, there in self.cohorts}
        if place is not None:
            places[place] = places.get(place, 0) | waves
        self.cohorts = tuple(sorted([(each, there) for each, there in places.items() if there]))


class Snapshot:
    """A trimmed state as it is now, to look up those that equal it."""

    def __init__(self, state: State) -> None:
        self._cohorts = state.cohorts
        self._barriers = state.barriers
        self._values = state.registers.values.copy()
        self._facts = state.facts
        self._hash = state.registers.digest() + sum([place for place, _ in state.cohorts]) * _ODD
        for term, known in state.facts.items():
            self._hash += term.number + sum(known)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Snapshot)
            and self._values == other._values
            and self._cohorts == other._cohorts
            and self._barriers == other._barriers
            and self._facts == other._facts
        )


def waves_in(waves: int) -> list[int]:
    return [wave for wave in range(waves.bit_length()) if waves >> wave & 1]
