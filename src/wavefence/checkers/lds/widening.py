"""One state that stands for several: where paths join, and for all the later trips of a loop."""

from typing import Final

from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.state import GUARDS, State, Value
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import WORD
from wavefence.values import ranges
from wavefence.values.constraints import Facts, values_of
from wavefence.values.lanes import (
    TABLE,
    Spills,
    Substitution,
    atoms_of,
    certain_bits,
    possible_bits,
    words_over,
)
from wavefence.values.terms import COUNTER, ORDER, Term

_MOST_JOINT_ATOMS: Final = 8
_MOST_CASES: Final = 16
_SMALL_BOUND: Final = 1 << 12
_MOST_KEPT_ATOMS: Final = 2

_Slot = tuple[int, int]  # a register's key and a wave


def _is_lane_mask(term: Term) -> bool:
    return term.kind == TABLE and not term.is_uniform


class Summary:
    """A state with free symbols. It covers each state that it becomes for some values of those."""

    def __init__(self, machine: Machine, state: State) -> None:
        self._machine = machine
        self._terms = machine.terms
        self.state = state
        self.counter: Term | None = None  # how many periods of a loop have passed
        self.rounds = 0  # how often it has been made more general
        self._free: set[Term] = set()
        self._stand_ins: dict[tuple[Term | None, Term | None, int], Term] = {}
        self._is_divergent = False
        self._is_pinned = False

    def _word(self, state: State, key: int, wave: int) -> Term:
        value = state.registers.get(key)
        if value is None:
            return self._terms.ones if key >= GUARDS else self._terms.forgotten(self._terms.zero)
        return value.in_wave(wave)

    def _keys(self, other: State) -> list[int]:
        return sorted(self.state.registers.keys() | other.registers.keys())

    def _waves(self, other: State, key: int) -> int:
        values = (self.state.registers.get(key), other.registers.get(key))
        is_alike = all(each is None or len(each.terms) == 1 for each in values)
        return 1 if is_alike and not self._holds_mask(other, key) else self._machine.launch.waves

    def _changing_masks(self, other: State) -> list[list[_Slot]]:
        """For each wave, the lane masks that differ, with those that share a condition with them."""
        groups: list[list[_Slot]] = []
        keys = [key for key in self._keys(other) if self._holds_mask(other, key)]
        for wave in range(self._machine.launch.waves if keys else 0):
            pairs = {key: [self._word(self.state, key, wave), self._word(other, key, wave)] for key in keys}
            changing = [key for key, (mine, theirs) in pairs.items() if mine is not theirs]
            atoms = set(atoms_of([word for key in changing for word in pairs[key]]))
            if changing:
                groups.append(
                    [
                        (key, wave)
                        for key in keys
                        if key in changing or atoms.intersection(atoms_of(pairs[key]))
                    ]
                )
        return groups

    def _holds_mask(self, other: State, key: int) -> bool:
        if key >= GUARDS or key - EXEC_KEY in (0, 1):
            return True
        values = [each.registers[key] for each in (self.state, other) if key in each.registers]
        return any(_is_lane_mask(term) for value in values if value.symbols for term in value.terms)

    def _cases(self, state: State, slots: list[_Slot]) -> set[tuple[int, ...]] | None:
        """The words that these masks can have together. None if there are too many."""
        masks = [self._terms.as_table(self._word(state, key, wave)) for key, wave in slots]
        atoms = atoms_of(masks)
        if len(atoms) > _MOST_JOINT_ATOMS:
            return None
        return set(zip(*[words_over(mask, atoms) for mask in masks], strict=True))

    def _binding(self, other: State, slots: set[_Slot]) -> Substitution:
        terms = self._terms
        bound: dict[Term, Term] = {}
        if self.counter is not None:
            bound[self.counter] = terms.apply(op.ADD, self.counter, terms.one)

        def bind(mine: Term, theirs: Term) -> None:
            symbol = mine.base
            if isinstance(mine, Spills) and isinstance(theirs, Spills):
                for lane in mine.lanes.keys() & theirs.lanes.keys():
                    bind(mine.lanes[lane], theirs.lanes[lane])
            elif symbol is not None and symbol in self._free and symbol not in bound:
                value = terms.apply(op.SUBTRACT, theirs, terms.known_part(mine))
                if _can_be(symbol, value):
                    bound[symbol] = value

        for key in self.state.registers if self._free else {}:
            for wave in range(self._waves(other, key)):
                if (key, wave) not in slots:
                    bind(self._word(self.state, key, wave), self._word(other, key, wave))
        return Substitution(terms, bound)

    def _matches(self, mine: Term, theirs: Term, binding: Substitution) -> bool:
        if mine in self._free and not mine.is_uniform:  # nothing is ever learnt of it, so it may be anything
            return _can_be(mine, theirs)
        if isinstance(mine, Spills) and isinstance(theirs, Spills):
            lanes = theirs.lanes
            return all(
                at in lanes and self._matches(each, lanes[at], binding) for at, each in mine.lanes.items()
            )
        return binding.of(mine) is theirs

    def _kept_facts(self, other: State, binding: Substitution) -> Facts:
        kept: Facts = {}
        for subject, known in self.state.facts.items():
            possible = values_of(binding.of(subject), other.facts)
            if ranges.intersection(possible, known) == possible:
                kept[subject] = known
        return kept

    def covers(self, other: State) -> bool:
        groups = self._changing_masks(other)
        masks = {slot for slots in groups for slot in slots}
        binding = self._binding(other, masks)
        for key in self._keys(other):
            for wave in range(self._waves(other, key)):
                mine, theirs = self._word(self.state, key, wave), self._word(other, key, wave)
                if (key, wave) not in masks and not self._matches(mine, theirs, binding):
                    return False
        if not all(self._covers_masks(other, slots) for slots in groups):
            return False
        return len(self._kept_facts(other, binding)) == len(self.state.facts)

    def _covers_masks(self, other: State, slots: list[_Slot]) -> bool:
        mine, theirs = self._cases(self.state, slots), self._cases(other, slots)
        if mine is not None and theirs is not None and theirs <= mine:
            return True
        masks = [self._word(self.state, key, wave) for key, wave in slots]
        atoms = atoms_of(masks)
        if len(atoms) != len([mask for mask in masks if mask.kind != op.CONSTANT]) or not self._free >= set(
            atoms
        ):
            return False
        # The masks have nothing to do with each other, and say no more than which lanes may be on.
        for mask, (key, wave) in zip(masks, slots, strict=True):
            word = self._word(other, key, wave)
            if certain_bits(mask) & ~certain_bits(word) or possible_bits(word) & ~possible_bits(mask):
                return False
        return True

    def _symbol(self, is_uniform: bool, is_imprecise: bool = True) -> Term:
        terms = self._terms
        symbol = terms.new_symbol(is_uniform)
        terms.unstable |= symbol.symbols
        terms.imprecise |= symbol.symbols if is_imprecise else 0
        self._free.add(symbol)
        return symbol

    def _merged_masks(self, other: State) -> dict[_Slot, Term]:
        """Between two arms each lane takes one. A loop names its conditions anew, or they pile up."""
        terms = self._terms
        words: dict[_Slot, Term] = {}
        arm = self._symbol(False, False) if self._is_divergent else None
        for slots in self._changing_masks(other):
            if arm is None:
                words.update(self._joint_masks(other, slots))
                continue
            for key, wave in slots:
                mine, theirs = self._word(self.state, key, wave), self._word(other, key, wave)
                if mine is not theirs:
                    words[key, wave] = terms.either_mask(arm, mine, theirs)
        return words

    def _joint_masks(self, other: State, slots: list[_Slot]) -> dict[_Slot, Term]:
        terms = self._terms
        pairs = [(self._word(self.state, key, wave), self._word(other, key, wave)) for key, wave in slots]
        is_imprecise = any((mine.symbols | theirs.symbols) & terms.imprecise for mine, theirs in pairs)
        mine, theirs = self._cases(self.state, slots), self._cases(other, slots)
        cases = [] if mine is None or theirs is None else sorted(mine | theirs)
        if not 0 < len(cases) <= _MOST_CASES:
            bounds = [
                [certain_bits(first) & certain_bits(second), possible_bits(first) | possible_bits(second)]
                for first, second in pairs
            ]
            return {slot: terms.table([self._symbol(False)], bounds[at]) for at, slot in enumerate(slots)}
        # Masks that do not change keep their conditions, and the others are stated in terms of those.
        fixed = {at: terms.as_table(first) for at, (first, second) in enumerate(pairs) if first is second}
        if len(atoms_of(list(fixed.values()))) > _MOST_KEPT_ATOMS:
            fixed = {}
        kept = atoms_of(list(fixed.values()))
        columns = {at: words_over(mask, kept) for at, mask in fixed.items()}
        choices = [
            [case for case in cases if all(case[at] == words[row] for at, words in columns.items())]
            for row in range(1 << len(kept))
        ]
        bits = (max([len(each) for each in choices]) - 1).bit_length()
        atoms = kept + [self._symbol(False, is_imprecise) for _ in range(bits)]
        rows = [each[min(choice, len(each) - 1)] for choice in range(1 << bits) for each in choices]
        return {
            slot: pairs[at][0] if at in fixed else terms.table(atoms, [row[at] for row in rows])
            for at, slot in enumerate(slots)
        }

    def _either(self, mine: Term, theirs: Term) -> Term:
        """Registers that differ alike get one symbol, and so keep their distances."""
        terms = self._terms
        if isinstance(mine, Spills) and isinstance(theirs, Spills):
            lanes = {at: (each, theirs.lanes[at]) for at, each in mine.lanes.items() if at in theirs.lanes}
            return terms.spills(
                {at: old if old is new else self._either(old, new) for at, (old, new) in lanes.items()}
            )
        is_uniform = mine.is_uniform and theirs.is_uniform and mine.pattern is theirs.pattern
        if not is_uniform or self._is_divergent:
            symbol = self._symbol(False)
            if mine not in self._free and self.rounds < 3:
                symbol.upper_bound = max(mine.upper_bound, theirs.upper_bound)
                symbol.zeros = min(mine.zeros, theirs.zeros)
            return symbol
        key = (mine.base, theirs.base, theirs.offset - mine.offset & WORD)
        if key not in self._stand_ins:
            self._stand_ins[key] = terms.sum(self._symbol(True), None, -mine.offset)
        return terms.apply(op.ADD, self._stand_ins[key], terms.known_part(mine))

    def _rebuilt(self, other: State, words: dict[_Slot, Term], facts: Facts) -> None:
        registers: dict[int, Value] = {}
        for key in self._keys(other):
            waves = range(self._waves(other, key))
            registers[key] = self._machine.value([words[key, wave] for wave in waves])
        state = State(registers, facts, other.cohorts, other.barriers)
        state.forgotten = self.state.forgotten | other.forgotten
        state.count_symbols()
        self.state = state
        self.rounds += 1
        self._stand_ins = {}

    def widened(self, other: State, is_divergent: bool = False) -> "Summary":
        """One that covers this state too. `is_divergent` says that each wave may be in either."""
        wider = Summary(self._machine, self.state)
        wider.counter, wider.rounds, wider._free = self.counter, self.rounds, self._free.copy()
        wider._is_divergent = is_divergent
        wider._absorb(other)
        if self._is_pinned:
            wider._take_facts(other)
        return wider

    def note_forgotten(self, other: State) -> None:
        for subject, known in other.facts.items():
            if self.state.facts.get(subject) != known:
                self.state.forgotten |= subject.symbols

    def _absorb(self, other: State) -> None:
        words = self._merged_masks(other)
        binding = self._binding(other, set(words))
        for key in self._keys(other):
            for wave in range(self._waves(other, key)):
                if (key, wave) not in words:
                    mine, theirs = self._word(self.state, key, wave), self._word(other, key, wave)
                    words[key, wave] = (
                        mine if self._matches(mine, theirs, binding) else self._either(mine, theirs)
                    )
        kept = self._kept_facts(other, binding)
        before = self.state
        self._rebuilt(other, words, kept)
        if self.counter is None:
            self.note_forgotten(before)
            self.note_forgotten(other)

    def extrapolate(self, later: State, is_guess: bool) -> None:
        """From this trip and one a period later, to that and all the trips that follow it at that distance.

        `is_guess` says that the loop's length was known, so that leaving it after any trip is imprecise.
        """
        terms = self._terms
        counter = self.counter = terms.new_symbol(True, COUNTER)
        terms.unstable |= counter.symbols
        terms.counters |= counter.symbols
        # Nor does the counter know of a small bound on the number of trips.
        narrowed = [
            known
            for subject, known in later.facts.items()
            if self.state.facts.get(subject) != known and subject.kind != ORDER
        ]
        is_guess = is_guess or any(known[-1] < _SMALL_BOUND and known[0] > 1 for known in narrowed)
        terms.imprecise |= counter.symbols if is_guess else 0

        def onward(old: Term, new: Term) -> Term:
            if isinstance(old, Spills) and isinstance(new, Spills):
                return terms.spills(
                    {at: onward(old.lanes.get(at, each), each) for at, each in new.lanes.items()}
                )
            if old.base is not new.base or old.pattern is not new.pattern:
                return self._either(new, old)
            return terms.apply(
                op.ADD, new, terms.apply(op.MULTIPLY, counter, terms.constant(new.offset - old.offset))
            )

        words = self._merged_masks(later)
        for key in self._keys(later):
            for wave in range(self._waves(later, key)):
                if (key, wave) not in words:
                    old, new = self._word(self.state, key, wave), self._word(later, key, wave)
                    words[key, wave] = new if old is new else onward(old, new)
        self._rebuilt(later, words, later.facts)

    def pin_counter(self) -> None:
        """Stand for the first of those trips only. What its branches tell is then said of the counter."""
        if self.counter is not None:
            self.state.facts = {**self.state.facts, self.counter: ranges.only(0)}
            self._is_pinned = True
            self.state.count_symbols()

    def _take_facts(self, later: State) -> None:
        """`later` is what a period has made of the pinned state. Waves that lag behind need its facts."""
        counter, terms = self.counter, self._terms
        if counter is not None:
            earlier = Substitution(terms, {counter: terms.apply(op.SUBTRACT, counter, terms.one)})
            facts = {subject: known for subject, known in later.facts.items() if subject is not counter}
            for subject, known in facts.items():
                restated = earlier.of(subject)
                if restated.base is not None and restated.pattern is None:
                    self.state.facts[restated.base] = ranges.moved(known, -restated.offset)
            self.state.count_symbols()


def _can_be(symbol: Term, value: Term) -> bool:
    if symbol.is_uniform and (value.pattern is not None or not value.is_uniform):
        return False
    return value.upper_bound <= symbol.upper_bound and value.zeros >= symbol.zeros
