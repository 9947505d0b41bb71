"""Values as terms. Equal terms are one object, so compare with `is`.

Every term is a sum of three parts, each of which may be missing: a `base` that is not known, a
`table` with a known word for each work-item or each wave, and a constant `offset`.
"""

from typing import Final

from wavefence.ir.memo import memo
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import WORD, fold

# Kinds of term, besides the operations of `arithmetic`.
SYMBOL: Final = 32
TABLE: Final = 33
SUM: Final = 34
ORDER: Final = 35  # how two words compare, signed and unsigned; see `knowledge`

_COMMUTATIVE: Final = (op.ADD, op.MULTIPLY, op.AND, op.OR, op.XOR, op.EQUAL)
_COMPARISONS: Final = (op.EQUAL, op.BELOW, op.LESS)
_ID_BITS: Final = 10  # of each dimension of a packed work-item id
_DEEPEST: Final = 40


class Words:
    """A table's content. There is one object for each, since kernels compute much the same addresses."""

    def __init__(self, words: tuple[int, ...]) -> None:
        self.words = words
        self.most = max(words, default=0)
        self.is_uniform = len(set(words)) == 1


_NO_WORDS: Final = Words(())
_contents: Final[dict[tuple[int, ...], Words]] = memo({})
_tabulated: Final[dict[tuple[int, int, Words, int, Words, int], Words]] = memo({})


def _content(words: list[int]) -> Words:
    key = tuple(words)
    content = _contents.get(key)
    if content is None:
        content = _contents[key] = Words(key)
    return content


class Term:
    def __init__(self, kind: int, number: int) -> None:
        self.kind = kind
        self.number = number
        self.operands: list[Term] = []
        self.base: Term | None = None
        self.table: Term | None = None
        self.offset = 0
        self.content = _NO_WORDS  # of its table
        self.symbols = 0  # a bit for each that it mentions
        self.depth = 0
        self.most = WORD  # no value of it is larger
        self.zeros = 0  # how many of its low bits are surely 0
        self.is_per_lane = False  # whether its base comes from a mask of lanes
        self.is_shared = True  # whether its base is one value for the whole work-group, and for good


def _low_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if value else 32


class Terms:
    """Makes terms, in their simplest form. With no work-items it makes no tables."""

    def __init__(self, items: int, wave_size: int) -> None:
        self.waves = -(-items // wave_size)
        self.items = self.waves * wave_size
        self.wave_size = wave_size
        self._count = 0
        self._sums: dict[tuple[Term | None, Term | None, int], Term] = {}
        self._tables: dict[Words, Term] = {}
        self._results: dict[tuple[int, Term, Term], Term] = {}
        self._symbols: dict[tuple[int, int], list[Term]] = {}
        self._symbol_count = 0
        self.zero = self.constant(0)
        self.ones = self.constant(WORD)
        self.item = self.table(list(range(self.items))) if items else self.symbol(-1, 0, 0, False)
        self.lane = self.apply(op.AND, self.item, self.constant(wave_size - 1))

    def _new(self, kind: int) -> Term:
        self._count += 1
        return Term(kind, self._count)

    def constant(self, value: int) -> Term:
        return self.sum(None, None, value)

    def sum(self, base: Term | None, table: Term | None, offset: int) -> Term:
        offset &= WORD
        lone = base if table is None else table if base is None else None
        if lone is not None and not offset:
            return lone
        term = self._sums.get((base, table, offset))
        if term is None:
            term = self._new(op.CONSTANT if base is None and table is None else SUM)
            self._sums[base, table, offset] = term
            term.base, term.table, term.offset = base, table, offset
            term.content = table.content if table else _NO_WORDS
            term.most = min(offset + (base.most if base else 0) + (table.most if table else 0), WORD)
            term.zeros = min(_low_zeros(offset), base.zeros if base else 32, 0 if table else 32)
            if base is not None:
                term.symbols, term.depth = base.symbols, base.depth
                term.is_shared, term.is_per_lane = base.is_shared, base.is_per_lane
        return term

    def table(self, words: list[int]) -> Term:
        return self._table_of(_content(words))

    def _table_of(self, content: Words) -> Term:
        if content.is_uniform:
            return self.constant(content.most)
        term = self._tables.get(content)
        if term is None:
            term = self._tables[content] = self._new(TABLE)
            term.table, term.content, term.most = term, content, content.most
        return term

    def symbol(self, place: int, key: int, taken: int, is_shared: bool) -> Term:
        """An unknown word that a place puts in a register. It is none of the symbols that are taken."""
        made = self._symbols.setdefault((place, key), [])
        for term in made:
            if not term.symbols & taken:
                return term
        term = self._new(SYMBOL)
        term.base, term.symbols, term.is_shared = term, 1 << self._symbol_count, is_shared
        self._symbol_count += 1
        made.append(term)
        return term

    def words_of(self, term: Term, count: int) -> list[int]:
        """What a term adds to its base, for each work-item or each wave."""
        if term.table is None:
            return [term.offset] * count
        words = [word + term.offset & WORD for word in term.content.words]
        if len(words) > count:
            return words[:: self.wave_size]
        if len(words) == count:
            return words
        spread: list[int] = []
        for word in words:
            spread += [word] * self.wave_size
        return spread

    def select(self, condition: Term, chosen: Term, other: Term) -> Term:
        if condition.kind == op.CONSTANT or chosen is other:
            return chosen if condition.offset else other
        is_zero = self.apply(op.EQUAL, condition, self.zero)
        return self.apply(
            op.ADD, chosen, self.apply(op.MULTIPLY, is_zero, self.apply(op.SUBTRACT, other, chosen))
        )

    def apply(self, operation: int, left: Term, right: Term) -> Term:
        if operation < op.BALLOT and left.kind == op.CONSTANT and right.kind == op.CONSTANT:
            return self.constant(fold(operation, left.offset, right.offset))
        if operation in _COMMUTATIVE and (
            left.kind == op.CONSTANT or (right.kind != op.CONSTANT and left.number > right.number)
        ):
            left, right = right, left
        result = self._results.get((operation, left, right))
        if result is None:
            result = self._simplest(operation, left, right) or self._node(operation, left, right)
            self._results[operation, left, right] = result
        return result

    def _simplest(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation == ORDER:
            return None
        if operation >= op.BALLOT:
            return self._across_lanes(operation, left, right)
        if operation in (op.ADD, op.SUBTRACT):
            return self._linear(operation, left, right)
        if right.kind == op.CONSTANT:
            if operation == op.SHIFT_RIGHT and left is self.item and right.offset >= _ID_BITS:
                return self.symbol(-1, right.offset, 0, False)  # the y or z of the id
            simple = self._with_constant(operation, left, right.offset)
            if simple is not None:
                return simple
        if left.base is None and right.base is None:
            return self._tabulate(operation, left, right)
        if left is right and operation in (op.AND, op.OR):
            return left
        if left is right and operation in (op.XOR, op.EQUAL, op.BELOW, op.LESS):
            return self.constant(int(operation == op.EQUAL))
        if operation == op.AND and (self._is_inverse(left, right) or self._is_inverse(right, left)):
            return self.zero
        if operation == op.OR and right.kind == op.AND and left in right.operands:  # as EXEC is restored
            return left
        if operation in (op.OR, op.XOR) and (left.most >> right.zeros == 0 or right.most >> left.zeros == 0):
            return self.apply(op.ADD, left, right) if left.most > 1 or right.most > 1 else None
        return None

    def _is_inverse(self, term: Term, other: Term) -> bool:
        return term.kind == op.XOR and term.operands[0] is other and term.operands[1] is self.ones

    def _tabulate(self, operation: int, left: Term, right: Term) -> Term:
        key = (operation, self.wave_size, left.content, left.offset, right.content, right.offset)
        content = _tabulated.get(key)
        if content is None:
            count = max(len(left.content.words), len(right.content.words), 1)
            lefts, rights = self.words_of(left, count), self.words_of(right, count)
            content = _content([fold(operation, lefts[at], rights[at]) for at in range(count)])
            _tabulated[key] = content
        return self._table_of(content)

    def _linear(self, operation: int, left: Term, right: Term) -> Term | None:
        if left is left.base and right is right.base:
            return self.zero if operation == op.SUBTRACT and left is right else None
        total = self.sum(left.base, left.table, fold(operation, left.offset, right.offset))
        base, table, offset = total.base, total.table, total.offset
        if right.table is not None:
            known = self._tabulate(operation, table or self.zero, right.table)
            table, offset = known.table, offset + known.offset
        if right.base is not None and base is not None:
            base = self.apply(operation, base, right.base).base
        elif right.base is not None:
            base = right.base if operation == op.ADD else self.apply(op.MULTIPLY, right.base, self.ones)
        return self.sum(base, table, offset)

    def _with_constant(self, operation: int, left: Term, value: int) -> Term | None:
        if operation == op.SHIFT_LEFT:
            return self.apply(op.MULTIPLY, left, self.constant(1 << (value & 31)))
        if operation == op.MULTIPLY:
            return self._scaled(left, value)
        if operation == op.AND:
            span = (1 << left.most.bit_length()) - 1
            if value & span == span:
                return left
            if left.base is not None and value >> left.base.zeros == 0:
                return self.apply(op.AND, self.sum(None, left.table, left.offset), self.constant(value))
        elif operation in (op.OR, op.XOR, op.SHIFT_RIGHT, op.SHIFT_SIGNED) and value == 0:
            return left
        elif operation == op.OR and value == WORD:
            return self.ones
        elif operation == op.XOR and left.kind == op.XOR and left.operands[1].kind == op.CONSTANT:
            return self.apply(op.XOR, left.operands[0], self.constant(left.operands[1].offset ^ value))
        return None

    def _scaled(self, term: Term, factor: int) -> Term | None:
        if factor <= 1:
            return term if factor else self.zero
        if term.kind != SUM:
            return None
        by = self.constant(factor)
        known = self.apply(op.MULTIPLY, term.table or self.zero, by)
        base = None if term.base is None else self.apply(op.MULTIPLY, term.base, by)
        return self.sum(base, known.table, known.offset + term.offset * factor)

    def _across_lanes(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation == op.ACTIVE:
            return left if self.items and right.base is not None else self.apply(op.AND, left, right)
        if operation == op.ANY_LANE:
            if left is right and left.base is not None:
                return self.constant(1)
            return self.apply(op.XOR, self.apply(op.EQUAL, left, self.zero), self.constant(1))
        if operation == op.READ_LANE and left.table is None and left.is_shared:
            return left
        if operation == op.BALLOT and left.kind == op.CONSTANT:
            return self.ones if left.offset else self.zero
        if operation == op.LANE_BIT and left is right and (left is self.zero or left is self.ones):
            return self.constant(left.offset & 1)
        if left.base is not None or right.base is not None or not self.items:
            return None
        size = self.wave_size
        lefts, rights = self.words_of(left, self.items), self.words_of(right, self.items)
        if operation == op.LANE_BIT:
            return self.table([(lefts[at] | rights[at] << 32) >> at % size & 1 for at in range(self.items)])
        starts = range(0, self.items, size)
        if operation == op.READ_LANE:
            return self.table([lefts[start + rights[start] % size] for start in starts])
        first = 32 * right.offset
        return self.table([sum([lefts[start + first + at] << at for at in range(32)]) for start in starts])

    def _node(self, operation: int, left: Term, right: Term) -> Term:
        term = self._new(operation)
        term.base = term
        term.symbols = left.symbols | right.symbols
        term.depth = max(left.depth, right.depth) + 1
        if term.depth > _DEEPEST:  # a symbol of its own, so that no walk of a term runs deep
            term.kind, term.depth = SYMBOL, 0
        else:
            term.operands = [left, right]
        varies = left.table is not None or right.table is not None or operation >= op.BALLOT
        term.is_shared = left.is_shared and right.is_shared and not varies
        term.is_per_lane = operation == op.BALLOT or left.is_per_lane or right.is_per_lane
        term.most = _largest(operation, left, right)
        if operation == op.MULTIPLY:
            term.zeros = min(left.zeros + right.zeros, 32)
        elif operation == op.AND:
            term.zeros = max(left.zeros, right.zeros)
        return term


def _largest(operation: int, left: Term, right: Term) -> int:
    if operation in _COMPARISONS or operation == op.LANE_BIT:
        return 1
    if operation == op.AND:
        return min(left.most, right.most)
    if operation in (op.OR, op.XOR):
        return (1 << max(left.most, right.most).bit_length()) - 1
    if operation == op.SHIFT_RIGHT:
        return left.most >> (right.offset & 31) if right.kind == op.CONSTANT else left.most
    if operation == op.ADD:
        return min(left.most + right.most, WORD)
    if operation == op.MULTIPLY:
        return min(left.most * right.most, WORD)
    return left.most if operation == op.READ_LANE else WORD
