"""The state of a whole work-group: where its waves are, what their registers hold, and its barriers."""

from typing import Final

from wavefence.checkers.lds.barriers import Barriers
from wavefence.values import ranges
from wavefence.values.constraints import Facts
from wavefence.values.terms import ORDER, Term

# A VGPR that was written with some lanes off has two more entries, from this key on. They are the halves of
# the mask of the lanes for which its value holds.
GUARDS: Final = 1 << 20

# A place, and a bit for each wave that is there.
Cohort = tuple[int, int]


def guard_key(key: int, half: int) -> int:
    return GUARDS + 2 * key + half


def register_of(key: int) -> int:
    return key if key < GUARDS else key - GUARDS >> 1


class Value:
    """What one register holds in each wave. There is one object for each, so compare with `is`."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms  # just one, if it is the same in all
        self.symbols = 0
        for term in terms:
            self.symbols |= term.symbols

    def in_wave(self, wave: int) -> Term:
        return self.terms[wave if len(self.terms) > 1 else 0]


def _larger_operand(order: Term, known: ranges.Ranges) -> Term | None:
    """As unsigned words. Whatever the other one was, it is not 0."""
    if known == (2, 3, 4, 5):
        return order.operands[0]
    return order.operands[1] if known == (1, 2, 3, 4) else None


class State:
    def __init__(
        self, registers: dict[int, Value], facts: Facts, cohorts: tuple[Cohort, ...], barriers: Barriers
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
        for value in self.registers.values():
            if value.symbols:
                symbols |= value.symbols
        facts = {term: known for term, known in self.facts.items() if term.symbols & ~symbols == 0}
        for term, known in self.facts.items():
            larger = _larger_operand(term, known) if term.kind == ORDER and term not in facts else None
            if larger is not None and larger.base is larger and larger.symbols & ~symbols == 0:
                facts[larger] = ranges.intersection(facts.get(larger, ranges.EVERY), (1, ranges.END))
        self.facts = facts
        self.symbols = symbols
        self.forgotten &= symbols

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


def waves_in(waves: int) -> list[int]:
    return [wave for wave in range(waves.bit_length()) if waves >> wave & 1]
