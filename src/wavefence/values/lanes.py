"""Terms for a wave whose lanes are told apart.

A mask that depends on unknown comparisons is kept as a truth table over them, so that EXEC comes out exact
when the arms of a divergent branch are put together again.
"""

from typing import Final

from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import WORD
from wavefence.isa.constants import signed
from wavefence.values.patterns import Patterns, lane_words
from wavefence.values.terms import OPAQUE, SUM, Term, Terms
from wavefence.values.truth_tables import Reduced, Rows, TruthTables

TABLE: Final = 40
SWITCHED: Final = (
    41  # its first operand in the lanes where the second is not 0, and else an address beyond LDS
)
SPILLS: Final = 42
BY_WAVE: Final = 43
CHOICE: Final = 44  # a select. Its first operand pairs the condition with what is chosen if that holds

BEYOND_LDS: Final = 1 << 20
MOST_ATOMS: Final = 6
_BITWISE: Final = (op.AND, op.OR, op.XOR)


class TruthTable(Term):
    """A word for each way in which some conditions, its atoms, may turn out.

    Each lane takes its own bit from the word that its own outcomes choose. If all atoms are uniform, then all
    lanes choose alike, and the table may hold any constants.
    """

    def __init__(self, number: int, atoms: list[Term], rows: Rows) -> None:
        super().__init__(TABLE, number)
        self.atoms = atoms  # by their numbers
        self.rows = rows
        self.upper_bound = rows.possible_bits
        self.zeros = (self.upper_bound & -self.upper_bound).bit_length() - 1
        for atom in atoms:
            self.symbols |= atom.symbols
            self.is_uniform &= is_same_in_all_lanes(atom)


class Spills(Term):
    """A VGPR whose lanes hold scalar registers."""

    def __init__(self, number: int, lanes: dict[int, Term]) -> None:
        super().__init__(SPILLS, number)
        self.lanes = lanes
        self.is_uniform = False
        for term in lanes.values():
            self.symbols |= term.symbols


class ByWave(Term):
    """A condition on lanes that is another term in each wave."""

    def __init__(self, number: int, terms: list[Term]) -> None:
        super().__init__(BY_WAVE, number)
        self.terms = terms
        self.is_uniform = False
        for term in terms:
            self.symbols |= term.symbols


def is_same_in_all_lanes(term: Term) -> bool:
    return term.is_uniform and term.pattern is None


def possible_bits(mask: Term) -> int:
    if mask.kind in (op.CONSTANT, TABLE):
        return mask.upper_bound
    if mask.kind == op.AND:
        return possible_bits(mask.operands[0]) & possible_bits(mask.operands[1])
    return (1 << mask.upper_bound.bit_length()) - 1


def certain_bits(mask: Term) -> int:
    if isinstance(mask, TruthTable):
        return mask.rows.certain_bits
    return mask.offset if mask.kind == op.CONSTANT else 0


def _selection(mask: Term, atoms: list[Term]) -> int:
    """A bit for each of these atoms that a constant or a table has. They include its own, in their order."""
    selection = own = 0
    if isinstance(mask, TruthTable):
        for position, atom in enumerate(atoms):
            if own < len(mask.atoms) and mask.atoms[own] is atom:
                selection |= 1 << position
                own += 1
    return selection


def atoms_of(masks: list[Term]) -> list[Term]:
    """By their numbers."""
    atoms: list[Term] = []
    for mask in masks:
        if isinstance(mask, TruthTable) and not atoms:
            atoms = mask.atoms.copy()
        elif isinstance(mask, TruthTable):
            at = 0
            for atom in mask.atoms:
                while at < len(atoms) and atoms[at].number < atom.number:
                    at += 1
                if at == len(atoms) or atoms[at] is not atom:
                    atoms.insert(at, atom)
    return atoms


def _is_listed(term: Term) -> bool:
    """Whether it is one of a few constants, and the same in all lanes."""
    return term.kind in (op.CONSTANT, TABLE) and term.is_uniform


def _is_beyond_lds(term: Term) -> bool:
    return term.kind == op.CONSTANT and not 0 <= signed(term.offset, 32) < BEYOND_LDS


class LaneTerms(Terms):
    def __init__(self, wave_size: int, patterns: Patterns, truth_tables: TruthTables) -> None:
        super().__init__(wave_size, patterns)
        self._truth_tables = truth_tables
        self.work = 0  # in units of about one instruction
        self._tables: dict[tuple[tuple[Term, ...], Rows], Term] = {}
        self._spills: dict[frozenset[tuple[int, Term]], Term] = {}
        self._by_wave: dict[tuple[Term, ...], Term] = {}
        self.lane = self.known(list(range(wave_size)))
        # The symbols that stand for what the analysis lost track of, and not for an input of the kernel.
        self.imprecise = 0
        self.counters = 0  # those that count the trips of a loop
        self.unstable = 0  # those that may stand for another value each time that their code runs
        self._lost = self.approximation(True)
        self._lost_in_lanes = self.approximation(False)
        self.unstable = 0

    def known(self, words: list[int]) -> Term:
        pattern, offset = self.patterns.of(words)
        return self.sum(None, pattern, offset)

    def by_wave(self, conditions: list[Term]) -> Term:
        key = tuple(conditions)
        if key not in self._by_wave:
            if all(self._is_negation(each) for each in conditions):
                positive = self.by_wave([each.operands[0] for each in conditions])
                self._by_wave[key] = self.apply(op.XOR, positive, self.one)
            else:
                self._by_wave[key] = ByWave(self.next_number(), conditions)
                self._by_wave[key].upper_bound = max([each.upper_bound for each in conditions])
        return self._by_wave[key]

    def _is_negation(self, condition: Term) -> bool:
        return condition.kind == op.XOR and condition.operands[1] is self.one and condition.upper_bound == 1

    def approximation(self, is_uniform: bool) -> Term:
        symbol = self.new_symbol(is_uniform)
        self.imprecise |= symbol.symbols
        self.unstable |= symbol.symbols
        return symbol

    def forgotten(self, term: Term) -> Term:
        """Something that may differ from this in any lane."""
        return self.apply(OPAQUE, self._lost_in_lanes, term)

    def opaque(self, name: int, sources: list[Term]) -> Term:
        """The result of an operation whose meaning is not followed."""
        result = self.constant(name)
        for source in sources:
            result = self.apply(OPAQUE, result, source)
        return result if result.symbols else self.apply(OPAQUE, result, self._lost)

    def table(self, atoms: list[Term], words: list[int]) -> Term:
        return self._table_over(atoms, self._truth_tables.reduced(words))

    def _table_over(self, atoms: list[Term], reduced: Reduced) -> Term:
        self.work += 1 + (1 << len(atoms)) // 16
        rows, kept = reduced.rows, reduced.kept
        if not kept:
            return self.constant(rows.possible_bits)
        if kept != (1 << len(atoms)) - 1:
            atoms = [atom for position, atom in enumerate(atoms) if kept >> position & 1]
        key = (tuple(atoms), rows)
        table = self._tables.get(key)
        if table is None:
            table = self._tables[key] = TruthTable(self.next_number(), atoms, rows)
        return table

    def _rows_of(self, mask: Term) -> Rows:
        return mask.rows if isinstance(mask, TruthTable) else self._truth_tables.constant(mask.offset)

    def words_over(self, mask: Term, atoms: list[Term]) -> list[int]:
        """The words of a constant or a table over these atoms, which include its own in their order."""
        return self._truth_tables.spread(self._rows_of(mask), _selection(mask, atoms), len(atoms))

    def as_table(self, mask: Term) -> Term:
        """Any other unknown word is an atom of its own, which each lane takes a bit of."""
        return mask if mask.kind in (op.CONSTANT, TABLE) else self._as_one_atom(mask)

    def given(self, table: TruthTable, holds: bool) -> Term:
        """The table once its first atom is decided."""
        return self.table(table.atoms[1:], table.rows.words[int(holds) :: 2])

    def _combined(self, operation: int, left: Term, right: Term) -> Term:
        atoms = atoms_of([left, right])
        while len(atoms) > MOST_ATOMS:
            if operation not in _BITWISE or (left.is_uniform and right.is_uniform):
                return self.node(operation, left, right)
            if len(atoms_of([left])) > len(atoms_of([right])):
                left = self._as_one_atom(left)
            else:
                right = self._as_one_atom(right)
            atoms = atoms_of([left, right])
        mine, theirs = _selection(left, atoms), _selection(right, atoms)
        rows = self._truth_tables.combined(operation, self._rows_of(left), mine, self._rows_of(right), theirs)
        return self._table_over(atoms, rows)

    def _as_one_atom(self, mask: Term) -> Term:
        return self.table([self.apply(op.LANE_BIT, mask, mask)], [certain_bits(mask), possible_bits(mask)])

    def either_mask(self, choice: Term, first: Term, second: Term) -> Term:
        """`choice` is a symbol that is newer than all atoms."""
        masks = [self.as_table(first), self.as_table(second)]
        atoms = atoms_of(masks)
        if len(atoms) >= MOST_ATOMS:
            bounds = [
                certain_bits(first) & certain_bits(second),
                possible_bits(first) | possible_bits(second),
            ]
            return self.table([self.forgotten(self.apply(OPAQUE, first, second))], bounds)
        return self.table(
            [*atoms, choice], self.words_over(masks[0], atoms) + self.words_over(masks[1], atoms)
        )

    def simplest(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation < op.BALLOT and TABLE in (left.kind, right.kind):
            are_tables = left.kind in (op.CONSTANT, TABLE) and right.kind in (op.CONSTANT, TABLE)
            are_uniform = left.is_uniform and right.is_uniform
            if are_tables and are_uniform:
                return self._combined(operation, left, right)
            if operation in _BITWISE and not are_uniform and left.pattern is None and right.pattern is None:
                return self._combined(operation, self.as_table(left), self.as_table(right))
            if operation == op.EQUAL and right is self.zero and certain_bits(left):
                return self.zero
        return super().simplest(operation, left, right)

    def select(self, condition: Term, chosen: Term, other: Term) -> Term:
        if condition.kind == op.CONSTANT or chosen is other:
            return chosen if condition.offset else other
        if condition.base is None:
            return self._blend(lane_words(condition.pattern, condition.offset, self.wave_size), chosen, other)
        if _is_listed(chosen) and _is_listed(other) and is_same_in_all_lanes(condition):
            tables = [self._as_flags(condition), chosen, other]
            atoms = atoms_of(tables)
            if len(atoms) <= MOST_ATOMS:
                flags, firsts, seconds = [self.words_over(each, atoms) for each in tables]
                return self.table(
                    atoms, [firsts[at] if flag else seconds[at] for at, flag in enumerate(flags)]
                )
        if _is_beyond_lds(chosen) != _is_beyond_lds(other) and not is_same_in_all_lanes(condition):
            return self._switched(condition, chosen, other)
        either = self.apply(CHOICE, self.apply(OPAQUE, condition, chosen), other)
        either.upper_bound = max(chosen.upper_bound, other.upper_bound)
        if condition.kind == op.BELOW and condition.operands == [chosen, other]:  # the smaller of the two
            either.upper_bound = min(chosen.upper_bound, other.upper_bound)
        either.zeros = min(chosen.zeros, other.zeros)
        return either

    def _switched(self, condition: Term, chosen: Term, other: Term) -> Term:
        if _is_beyond_lds(chosen):
            return self.apply(SWITCHED, other, self.apply(op.EQUAL, condition, self.zero))
        return self.apply(SWITCHED, chosen, condition)

    def _as_flags(self, condition: Term) -> Term:
        return condition if condition.kind == TABLE else self.table([condition], [0, 1])

    def _blend(self, flags: list[int], chosen: Term, other: Term) -> Term:
        if all(flags):
            return chosen
        firsts, seconds = self._lanes_of(chosen), self._lanes_of(other)
        if chosen.base is other.base:
            known = self.known([firsts[at] if flag else seconds[at] for at, flag in enumerate(flags)])
            return self.sum(chosen.base, known.pattern, known.offset)
        if _is_beyond_lds(chosen) or _is_beyond_lds(other):
            return self._switched(self.known(flags), chosen, other)
        return super().select(self.known(flags), chosen, other)

    def _lanes_of(self, term: Term) -> list[int]:
        return lane_words(term.pattern, term.offset, self.wave_size)

    def lanes_where(self, known: Term, half: int) -> int:
        """One half of the mask of the lanes in which a known term is not 0."""
        if 32 * half >= self.wave_size:
            return 0
        if known.pattern is None:
            return WORD if known.offset else 0
        return known.pattern.nonzero_lanes(known.offset, half)

    def across_lanes(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation == op.BALLOT:
            return self._ballot(left, right.offset)
        if operation == op.LANE_BIT:
            return self._lane_bit(left, right)
        if operation == op.READ_LANE and right.kind == op.CONSTANT:
            lane = right.offset % self.wave_size
            if isinstance(left, Spills):
                return left.lanes.get(lane)
            if left.is_uniform:
                return self.sum(left.base, None, self._lanes_of(left)[lane])
        return super().across_lanes(operation, left, right)

    def _ballot(self, condition: Term, half: int) -> Term:
        if condition.base is None:
            return self.constant(self.lanes_where(condition, half))
        if self._is_negation(condition):
            return self.apply(op.XOR, self._ballot(condition.operands[0], half), self.ones)
        if is_same_in_all_lanes(condition):
            return self.select(condition, self.ones, self.zero)
        return self.table([condition], [0, WORD])

    def _lane_bit(self, low: Term, high: Term) -> Term | None:
        if low.kind == high.kind == op.CONSTANT:
            mask = low.offset | high.offset << 32
            return self.known([mask >> lane & 1 for lane in range(self.wave_size)])
        if low is high and isinstance(low, TruthTable) and low.is_uniform and low.rows.is_all_or_none:
            return self.table(low.atoms, [word & 1 for word in low.rows.words])
        return None

    def with_lane(self, old: Term, lane: Term, word: Term) -> Term:
        """A VGPR after a write to one lane."""
        if lane.kind != op.CONSTANT:
            return self.forgotten(self.apply(OPAQUE, old, word))
        number = lane.offset % self.wave_size
        if old.base is None and word.base is None:
            return self._blend([int(at == number) for at in range(self.wave_size)], word, old)
        if isinstance(old, Spills):
            return self.spills({**old.lanes, number: word})
        known = [] if old.base is not None else self._lanes_of(old)
        return self.spills({**{at: self.constant(each) for at, each in enumerate(known)}, number: word})

    def spills(self, lanes: dict[int, Term]) -> Term:
        key = frozenset(lanes.items())
        if key not in self._spills:
            self._spills[key] = Spills(self.next_number(), lanes)
        return self._spills[key]


class Substitution:
    """Terms with some symbols replaced."""

    def __init__(self, terms: LaneTerms, bindings: dict[Term, Term], half: int = 0, wave: int = -1) -> None:
        self.half = half  # of a wave's lanes, for which the masks stand
        self._wave = wave  # -1 for all
        self._terms = terms
        self._done: dict[Term, Term] = dict(bindings)
        self._symbols = 0
        for symbol in bindings:
            self._symbols |= symbol.symbols

    def of(self, term: Term) -> Term:
        if not term.symbols & self._symbols:
            return term
        result = self._done.get(term)
        if result is None:
            result = self._done[term] = self._rebuilt(term)
        return result

    def _rebuilt(self, term: Term) -> Term:
        terms = self._terms
        if term.kind == SUM and term.base is not None:
            return terms.apply(op.ADD, self.of(term.base), terms.known_part(term))
        if isinstance(term, Spills):
            return terms.spills({lane: self.of(word) for lane, word in term.lanes.items()})
        if isinstance(term, TruthTable):
            return self._table(term)
        if isinstance(term, ByWave):
            if self._wave >= 0:
                return self.of(term.terms[self._wave])
            return terms.by_wave([self.of(each) for each in term.terms])
        if term.kind == CHOICE and term.operands[0].operands:
            condition, chosen = term.operands[0].operands
            return terms.select(self.of(condition), self.of(chosen), self.of(term.operands[1]))
        if term.operands:
            return terms.apply(term.kind, self.of(term.operands[0]), self.of(term.operands[1]))
        return terms.forgotten(term)

    def _table(self, table: TruthTable) -> Term:
        terms = self._terms
        atoms = [self.of(atom) for atom in table.atoms]
        if any(atom.base is not None for atom in atoms):
            return terms.table(atoms, table.rows.words) if len(atoms) == 1 else terms.forgotten(table)
        words = table.rows.words
        for atom in atoms:  # each lane takes its bit from the rows that agree with it
            on = terms.lanes_where(atom, self.half)
            words = [words[at + 1] & on | words[at] & ~on for at in range(0, len(words), 2)]
        return terms.constant(words[0] if 32 * self.half < terms.wave_size else 0)
