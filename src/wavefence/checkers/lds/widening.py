"""One state that stands for several: where paths join, and for all the later trips of a loop."""

from typing import Final

from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.register_file import GUARDS, Value
from wavefence.checkers.lds.state import State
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
)
from wavefence.values.terms import COUNTER, ORDER, Term

_MOST_JOINT_ATOMS: Final = 8
_MOST_CASES: Final = 16
_SMALL_BOUND: Final = 1 << 12
_MOST_KEPT_ATOMS: Final = 2


class _Slot:
    """One register in two states, for some waves in which it holds the same."""

    def __init__(self, key: int, waves: list[int], mine: Term, theirs: Term) -> None:
        self.key = key
        self.waves = waves  # none for all
        self.mine = mine
        self.theirs = theirs
        self.merged = mine


def _is_mask(key: int, value: Value) -> bool:
    if key >= GUARDS or key - EXEC_KEY in (0, 1):
        return True
    return value.symbols != 0 and any(term.kind == TABLE and not term.is_uniform for term in value.terms)


def _alike_waves(values: list[Value]) -> list[list[int]]:
    """The sets of waves in which each of these values is one term."""
    varying = [each for each in values if len(each.terms) > 1]
    if not varying:
        return [[]]
    classes: dict[tuple[Term, ...], list[int]] = {}
    for wave in range(len(varying[0].terms)):
        classes.setdefault(tuple([each.terms[wave] for each in varying]), []).append(wave)
    return list(classes.values())


def _slot(key: int, waves: list[int], mine: Value, theirs: Value) -> _Slot:
    wave = waves[0] if waves else 0
    return _Slot(key, waves, mine.in_wave(wave), theirs.in_wave(wave))


class _Differences:
    """The registers in which two states differ, or that mention one of some symbols."""

    def __init__(self, machine: Machine, state: State, other: State, symbols: int) -> None:
        self.words: list[_Slot] = []
        # For each set of waves, the lane masks that differ, with those that share a condition with them.
        self.masks: list[list[_Slot]] = []
        masks: dict[int, tuple[Value, Value]] = {}
        for key in state.registers.keys_beside(other.registers):
            mine, theirs = state.registers.get(key), other.registers.get(key)
            is_new = mine is None
            if mine is None or theirs is None:
                unset = (
                    machine.ones
                    if key >= GUARDS
                    else machine.same(machine.terms.forgotten(machine.terms.zero))
                )
                mine, theirs = mine or unset, theirs or unset
            if _is_mask(key, mine) or _is_mask(key, theirs):
                masks[key] = (mine, theirs)
            elif mine is not theirs or mine.symbols & symbols or is_new:
                self.words += [_slot(key, waves, mine, theirs) for waves in _alike_waves([mine, theirs])]
        for waves in _alike_waves([value for pair in masks.values() for value in pair]):
            self._add_masks([_slot(key, waves, pair[0], pair[1]) for key, pair in masks.items()])

    def _add_masks(self, slots: list[_Slot]) -> None:
        changing = [each for each in slots if each.mine is not each.theirs]
        atoms = set(atoms_of([each.mine for each in changing] + [each.theirs for each in changing]))
        group: list[_Slot] = []
        for slot in slots:
            is_related = slot.mine is not slot.theirs or not atoms.isdisjoint(atoms_of([slot.mine]))
            (group if is_related else self.words).append(slot)
        if group:
            self.masks.append(group)


class Summary:
    """A state with free symbols. It covers each state that it becomes for some values of those."""

    def __init__(self, machine: Machine, state: State) -> None:
        self._machine = machine
        self._terms = machine.terms
        self.state = state
        self.counter: Term | None = None  # how many periods of a loop have passed
        self.rounds = 0  # how often it has been made more general
        self._free: set[Term] = set()
        self._bound = 0  # the bits of those and of the counter
        self._stand_ins: dict[tuple[Term | None, Term | None, int], Term] = {}
        self._is_divergent = False
        self._is_pinned = False

    def _differences(self, other: State) -> _Differences:
        differences = _Differences(self._machine, self.state, other, self._bound)
        self._terms.work += self.state.registers.count() + 2 * len(differences.words)
        return differences

    def _cases(self, words: list[Term]) -> set[tuple[int, ...]] | None:
        """The words that these masks can have together. None if there are too many."""
        masks = [self._terms.as_table(each) for each in words]
        atoms = atoms_of(masks)
        if len(atoms) > _MOST_JOINT_ATOMS:
            return None
        self._terms.work += len(masks) * (2 + (1 << len(atoms)) // 16)
        return set(zip(*[self._terms.words_over(mask, atoms) for mask in masks], strict=True))

    def _binding(self, slots: list[_Slot]) -> Substitution:
        terms = self._terms
        bound: dict[Term, Term] = {}
        if self.counter is not None:
            bound[self.counter] = terms.apply(op.ADD, self.counter, terms.one)
        for slot in slots if self._free else []:
            self._bind(slot.mine, slot.theirs, bound)
        return Substitution(terms, bound)

    def _bind(self, mine: Term, theirs: Term, bound: dict[Term, Term]) -> None:
        symbol = mine.base
        if isinstance(mine, Spills) and isinstance(theirs, Spills):
            for lane in mine.lanes.keys() & theirs.lanes.keys():
                self._bind(mine.lanes[lane], theirs.lanes[lane], bound)
        elif symbol is not None and symbol in self._free and symbol not in bound:
            value = self._terms.apply(op.SUBTRACT, theirs, self._terms.known_part(mine))
            if _can_be(symbol, value):
                bound[symbol] = value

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
        differences = self._differences(other)
        binding = self._binding(differences.words)
        return (
            all(self._matches(each.mine, each.theirs, binding) for each in differences.words)
            and all(self._covers_masks(slots) for slots in differences.masks)
            and len(self._kept_facts(other, binding)) == len(self.state.facts)
        )

    def _covers_masks(self, slots: list[_Slot]) -> bool:
        masks = [each.mine for each in slots]
        atoms = atoms_of(masks)
        # They may have nothing to do with each other, and say no more than which lanes may be on.
        unknown = [mask for mask in masks if mask.kind != op.CONSTANT]
        if len(atoms) == len(unknown) and self._free >= set(atoms) and all(map(_is_within_bounds, slots)):
            return True
        mine = self._cases(masks)
        theirs = None if mine is None else self._cases([each.theirs for each in slots])
        return mine is not None and theirs is not None and theirs <= mine

    def _symbol(self, is_uniform: bool, is_imprecise: bool = True) -> Term:
        terms = self._terms
        symbol = terms.new_symbol(is_uniform)
        terms.unstable |= symbol.symbols
        terms.imprecise |= symbol.symbols if is_imprecise else 0
        self._free.add(symbol)
        self._bound |= symbol.symbols
        return symbol

    def _merge_masks(self, groups: list[list[_Slot]]) -> None:
        """Between two arms each lane takes one. A loop names its conditions anew, or they pile up."""
        arm = self._symbol(False, False) if self._is_divergent and groups else None
        for slots in groups:
            if arm is None:
                self._merge_jointly(slots)
                continue
            for slot in slots:
                if slot.mine is not slot.theirs:
                    slot.merged = self._terms.either_mask(arm, slot.mine, slot.theirs)

    def _merge_jointly(self, slots: list[_Slot]) -> None:
        terms = self._terms
        is_imprecise = any((each.mine.symbols | each.theirs.symbols) & terms.imprecise for each in slots)
        mine, theirs = (
            self._cases([each.mine for each in slots]),
            self._cases([each.theirs for each in slots]),
        )
        cases = [] if mine is None or theirs is None else sorted(mine | theirs)
        if not 0 < len(cases) <= _MOST_CASES:
            for slot in slots:
                certain = certain_bits(slot.mine) & certain_bits(slot.theirs)
                possible = possible_bits(slot.mine) | possible_bits(slot.theirs)
                slot.merged = terms.table([self._symbol(False)], [certain, possible])
            return
        # Masks that do not change keep their conditions, and the others are stated in terms of those.
        fixed = {at: terms.as_table(each.mine) for at, each in enumerate(slots) if each.mine is each.theirs}
        if len(atoms_of(list(fixed.values()))) > _MOST_KEPT_ATOMS:
            fixed = {}
        kept = atoms_of(list(fixed.values()))
        columns = {at: terms.words_over(mask, kept) for at, mask in fixed.items()}
        choices = [
            [case for case in cases if all(case[at] == words[row] for at, words in columns.items())]
            for row in range(1 << len(kept))
        ]
        bits = (max([len(each) for each in choices]) - 1).bit_length()
        atoms = kept + [self._symbol(False, is_imprecise) for _ in range(bits)]
        rows = [each[min(choice, len(each) - 1)] for choice in range(1 << bits) for each in choices]
        for at, slot in enumerate(slots):
            if at not in fixed:
                slot.merged = terms.table(atoms, [row[at] for row in rows])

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

    def _rebuild(self, other: State, differences: _Differences, facts: Facts) -> None:
        machine, registers = self._machine, self.state.registers.copy()
        by_wave: dict[int, list[Term]] = {}
        for slot in differences.words + [each for slots in differences.masks for each in slots]:
            if not slot.waves:
                registers.set(slot.key, machine.same(slot.merged))
                continue
            if slot.key not in by_wave:
                by_wave[slot.key] = [slot.merged] * machine.launch.waves
            for wave in slot.waves:
                by_wave[slot.key][wave] = slot.merged
        for key, words in by_wave.items():
            registers.set(key, machine.value(words))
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
        wider._bound, wider._is_divergent = self._bound, is_divergent
        wider._absorb(other)
        if self._is_pinned:
            wider._take_facts(other)
        return wider

    def note_forgotten(self, other: State) -> None:
        for subject, known in other.facts.items():
            if self.state.facts.get(subject) != known:
                self.state.forgotten |= subject.symbols

    def _absorb(self, other: State) -> None:
        differences = self._differences(other)
        self._merge_masks(differences.masks)
        binding = self._binding(differences.words)
        for slot in differences.words:
            if not self._matches(slot.mine, slot.theirs, binding):
                slot.merged = self._either(slot.mine, slot.theirs)
        kept = self._kept_facts(other, binding)
        before = self.state
        self._rebuild(other, differences, kept)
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
        differences = self._differences(later)
        self._merge_masks(differences.masks)
        for slot in differences.words:
            if slot.mine is not slot.theirs:
                slot.merged = self._onward(counter, slot.mine, slot.theirs)
        self._bound |= counter.symbols
        self._rebuild(later, differences, later.facts)

    def _onward(self, counter: Term, old: Term, new: Term) -> Term:
        terms = self._terms
        if isinstance(old, Spills) and isinstance(new, Spills):
            return terms.spills(
                {at: self._onward(counter, old.lanes.get(at, each), each) for at, each in new.lanes.items()}
            )
        if old.base is not new.base or old.pattern is not new.pattern:
            return self._either(new, old)
        return terms.apply(
            op.ADD, new, terms.apply(op.MULTIPLY, counter, terms.constant(new.offset - old.offset))
        )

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


def _is_within_bounds(slot: _Slot) -> bool:
    mine, theirs = slot.mine, slot.theirs
    return not (certain_bits(mine) & ~certain_bits(theirs) or possible_bits(theirs) & ~possible_bits(mine))


def _can_be(symbol: Term, value: Term) -> bool:
    if symbol.is_uniform and (value.pattern is not None or not value.is_uniform):
        return False
    return value.upper_bound <= symbol.upper_bound and value.zeros >= symbol.zeros
