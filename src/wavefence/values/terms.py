"""What a register of one wave holds, as a symbolic term. Equal terms are one object, so compare with `is`.

Every term is a sum of three parts, each of which may be missing: a `base` that is not known, a known
`pattern` over the lanes, and a constant `offset`.
"""

from typing import Final

from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import SIGN, WORD, fold
from wavefence.values.patterns import Pattern, Patterns, lane_words, trailing_zeros

# Kinds of term, besides the operations of `arithmetic`.
SYMBOL: Final = 32
SUM: Final = 33
ORDER: Final = 34  # how two words compare, signed and unsigned; see `knowledge`
OPAQUE: Final = 35  # an uninterpreted function of its operands
COUNTER: Final = 36  # a symbol that counts a loop's trips. It is taken not to wrap, however it is scaled

_COMMUTATIVE: Final = (op.ADD, op.MULTIPLY, op.AND, op.OR, op.XOR, op.EQUAL)
_COMPARISONS: Final = (op.EQUAL, op.BELOW, op.LESS)
_DEEPEST: Final = 40


class Term:
    def __init__(self, kind: int, number: int) -> None:
        self.kind = kind
        self.number = number
        self.operands: list[Term] = []
        self._base: Term | None = None  # of a sum
        self.pattern: Pattern | None = None
        self.offset = 0
        self.symbols = 0  # a bit for each that it mentions
        self.depth = 0
        self.upper_bound = WORD
        self.zeros = 0  # how many of its low bits are surely 0
        self.is_uniform = True  # whether its base is one value in all lanes of all waves that hold it

    @property
    def base(self) -> "Term | None":
        """Not an attribute, since a term that referred to itself would wait for the cycle collector."""
        return self._base if self.kind in (SUM, op.CONSTANT) else self


def _as_product(term: Term) -> tuple[Term, int]:
    """A base as something times a constant."""
    if term.kind == op.MULTIPLY and term.operands[1].kind == op.CONSTANT:
        return term.operands[0], term.operands[1].offset
    return term, 1


def _rises(term: Term) -> bool:
    """Whether it is a loop's counter that goes up from a constant."""
    counter, step = _as_product(term.base or term)
    return counter.kind == COUNTER and max(step, term.offset) < SIGN and term.pattern is None


class Terms:
    """Makes terms, in their simplest form. Here a lane's number is unknown; see `LaneTerms`."""

    def __init__(self, wave_size: int, patterns: Patterns) -> None:
        self.wave_size = wave_size
        self.patterns = patterns
        self._count = 0
        self._constants: dict[int, Term] = {}
        self._sums: dict[tuple[Term | None, Pattern | None, int], Term] = {}
        self._results: dict[tuple[int, Term, Term], Term] = {}
        self._symbols: dict[tuple[int, int], list[Term]] = {}
        self._symbol_count = 0
        self.zero = self.constant(0)
        self.one = self.constant(1)
        self.ones = self.constant(WORD)
        self.lane = self.apply(op.AND, self.symbol(-1, 0, 0, False), self.constant(wave_size - 1))

    def next_number(self) -> int:
        self._count += 1
        return self._count

    def constant(self, value: int) -> Term:
        value &= WORD
        term = self._constants.get(value)
        if term is None:
            term = self._constants[value] = Term(op.CONSTANT, self.next_number())
            term.offset = term.upper_bound = value
            term.zeros = trailing_zeros(value)
        return term

    def sum(self, base: Term | None, pattern: Pattern | None, offset: int) -> Term:
        offset &= WORD
        if pattern is None and (base is None or not offset):
            return self.constant(offset) if base is None else base
        term = self._sums.get((base, pattern, offset))
        if term is None:
            term = self._sums[base, pattern, offset] = Term(SUM, self.next_number())
            term._base, term.pattern, term.offset = base, pattern, offset
            largest, zeros = offset, trailing_zeros(offset)
            if pattern is not None:
                largest = WORD if offset + pattern.low < 0 else offset + pattern.high
                zeros = min(zeros, pattern.zeros)
            if base is not None:
                largest, zeros = largest + base.upper_bound, min(zeros, base.zeros)
                term.symbols, term.depth, term.is_uniform = base.symbols, base.depth, base.is_uniform
            term.upper_bound, term.zeros = min(largest, WORD), zeros
        return term

    def known_part(self, term: Term) -> Term:
        return self.sum(None, term.pattern, term.offset)

    def new_symbol(self, is_uniform: bool, kind: int = SYMBOL) -> Term:
        term = Term(kind, self.next_number())
        term.symbols, term.is_uniform = 1 << self._symbol_count, is_uniform
        self._symbol_count += 1
        return term

    def symbol(self, place: int, key: int, taken: int, is_uniform: bool) -> Term:
        """An unknown word that a place puts in a register. It is none of the symbols that are taken."""
        made = self._symbols.setdefault((place, 2 * key + is_uniform), [])
        for term in made:
            if not term.symbols & taken:
                return term
        made.append(self.new_symbol(is_uniform))
        return made[-1]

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
            result = self.simplest(operation, left, right) or self.node(operation, left, right)
            self._results[operation, left, right] = result
        return result

    def simplest(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation >= SYMBOL:
            return None
        if operation >= op.BALLOT:
            return self.across_lanes(operation, left, right)
        if operation in (op.ADD, op.SUBTRACT):
            return self._linear(operation, left, right)
        if left.base is None and right.base is None:
            known = self.patterns.apply(operation, (left.pattern, left.offset), (right.pattern, right.offset))
            return self.sum(None, known[0], known[1])
        simple = self._with_constant(operation, left, right.offset) if right.kind == op.CONSTANT else None
        return simple or self._by_identity(operation, left, right)

    def _by_identity(self, operation: int, left: Term, right: Term) -> Term | None:
        if left is right and operation in (op.AND, op.OR):
            return left
        if left is right and operation in (op.XOR, op.EQUAL, op.BELOW, op.LESS):
            return self.constant(int(operation == op.EQUAL))
        if operation == op.AND and (self._is_inverse(left, right) or self._is_inverse(right, left)):
            return self.zero
        if operation == op.OR and right.kind == op.AND and left in right.operands:  # as EXEC is restored
            return left
        if operation == op.BELOW and left.base is right.base and _rises(left) and _rises(right):
            return self.constant(int(left.offset < right.offset))  # as in the carry of a 64-bit counter
        share_no_bit = left.upper_bound >> right.zeros == 0 or right.upper_bound >> left.zeros == 0
        if operation in (op.OR, op.XOR) and share_no_bit and max(left.upper_bound, right.upper_bound) > 1:
            return self.apply(op.ADD, left, right)
        return None

    def _is_inverse(self, term: Term, other: Term) -> bool:
        return term.kind == op.XOR and term.operands[0] is other and term.operands[1] is self.ones

    def _linear(self, operation: int, left: Term, right: Term) -> Term | None:
        if left is left.base and right is right.base:
            (first, times), (second, more) = _as_product(left), _as_product(right)
            if first is second and (first.kind == COUNTER or (left is right and operation == op.SUBTRACT)):
                return self.apply(op.MULTIPLY, first, self.constant(fold(operation, times, more)))
            return None
        base, pattern = left.base, left.pattern
        if right.pattern is not None:
            pattern = self.patterns.apply(operation, (pattern, 0), (right.pattern, 0))[0]
        if right.base is not None and base is not None:
            base = self.apply(operation, base, right.base).base
        elif right.base is not None:
            base = right.base if operation == op.ADD else self.apply(op.MULTIPLY, right.base, self.ones)
        return self.sum(base, pattern, fold(operation, left.offset, right.offset))

    def _with_constant(self, operation: int, left: Term, value: int) -> Term | None:
        if operation == op.SHIFT_LEFT:
            return self.apply(op.MULTIPLY, left, self.constant(1 << (value & 31)))
        if operation == op.MULTIPLY:
            return self._scaled(left, value)
        if operation == op.AND:
            return self._masked(left, value)
        if operation in (op.OR, op.XOR, op.SHIFT_RIGHT, op.SHIFT_SIGNED) and value == 0:
            return left
        if operation == op.SHIFT_RIGHT:
            return self._shifted(left, value & 31)
        if operation == op.OR and value == WORD:
            return self.ones
        if operation == op.XOR and left.kind == op.XOR and left.operands[1].kind == op.CONSTANT:
            return self.apply(op.XOR, left.operands[0], self.constant(left.operands[1].offset ^ value))
        return None

    def _masked(self, term: Term, mask: int) -> Term | None:
        span = (1 << term.upper_bound.bit_length()) - 1
        if mask & span == span:
            return term
        base = term.base
        if base is not None and (mask >> base.zeros == 0 or self._stays_below(term, trailing_zeros(mask))):
            return self.apply(op.AND, self.known_part(term), self.constant(mask))
        return None

    def _stays_below(self, term: Term, bit: int) -> bool:
        """Whether adding the base to the rest changes nothing from this bit up."""
        if term.base is None or term.base.upper_bound >> bit:
            return False
        words = lane_words(term.pattern, term.offset, self.wave_size)
        return max([word & (1 << bit) - 1 for word in words]) + term.base.upper_bound < 1 << bit

    def _shifted(self, term: Term, shift: int) -> Term | None:
        if self._stays_below(term, shift):
            return self.apply(op.SHIFT_RIGHT, self.known_part(term), self.constant(shift))
        if (
            term.kind != op.MULTIPLY_HIGH
            or term.operands[1].kind != op.CONSTANT
            or not term.operands[1].offset
        ):
            return self._quotient(term, 1 << shift)
        # Compilers divide by a constant by multiplying with its reciprocal.
        scale, reciprocal = 1 << 32 + shift, term.operands[1].offset
        divisor = (scale + reciprocal // 2) // reciprocal
        is_exact = 0 <= reciprocal * divisor - scale <= 1 << shift
        return self._quotient(term.operands[0], divisor) if is_exact else None

    def _quotient(self, term: Term, divisor: int) -> Term | None:
        """Of a rising counter whose step is a multiple of the divisor."""
        counter, step = _as_product(term.base or term)
        if not _rises(term) or step % divisor:
            return None
        return self.sum(
            self.apply(op.MULTIPLY, counter, self.constant(step // divisor)), None, term.offset // divisor
        )

    def _scaled(self, term: Term, factor: int) -> Term | None:
        if factor <= 1:
            return term if factor else self.zero
        if term.kind != SUM:
            counter, step = _as_product(term)
            is_scaled_counter = counter.kind == COUNTER and step > 1
            return (
                self.apply(op.MULTIPLY, counter, self.constant(step * factor)) if is_scaled_counter else None
            )
        by = self.constant(factor)
        known = self.apply(op.MULTIPLY, self.known_part(term), by)
        return (
            known if term.base is None else self.apply(op.ADD, self.apply(op.MULTIPLY, term.base, by), known)
        )

    def across_lanes(self, operation: int, left: Term, right: Term) -> Term | None:
        if operation == op.ACTIVE:
            return self.apply(op.AND, left, right)
        if operation == op.ANY_LANE:
            if left is right and left.base is not None:
                return self.one
            return self.apply(op.XOR, self.apply(op.EQUAL, left, self.zero), self.one)
        if operation == op.READ_LANE and left.pattern is None and left.is_uniform:
            return left
        if operation == op.BALLOT and left.kind == op.CONSTANT:
            return self.ones if left.offset else self.zero
        if operation == op.LANE_BIT and left is right and (left is self.zero or left is self.ones):
            return self.constant(left.offset & 1)
        return None

    def node(self, operation: int, left: Term, right: Term) -> Term:
        term = Term(operation, self.next_number())
        term.symbols = left.symbols | right.symbols
        term.depth = max(left.depth, right.depth) + 1
        if term.depth > _DEEPEST:  # a symbol of its own, so that no walk of a term runs deep
            term.kind, term.depth = SYMBOL, 0
        else:
            term.operands = [left, right]
        varies = left.pattern is not None or right.pattern is not None or op.BALLOT <= operation < SYMBOL
        term.is_uniform = left.is_uniform and right.is_uniform and not varies
        term.upper_bound = _upper_bound(operation, left, right)
        if operation == op.MULTIPLY:
            term.zeros = min(left.zeros + right.zeros, 32)
        elif operation == op.AND:
            term.zeros = max(left.zeros, right.zeros)
        elif operation in (op.ADD, op.SUBTRACT, op.OR, op.XOR):
            term.zeros = min(left.zeros, right.zeros)
        return term


def _upper_bound(operation: int, left: Term, right: Term) -> int:
    first, second = left.upper_bound, right.upper_bound
    if operation in _COMPARISONS or operation == op.LANE_BIT:
        return 1
    if operation == op.AND:
        return min(first, second)
    if operation in (op.OR, op.XOR):
        return (1 << max(first, second).bit_length()) - 1
    if operation == op.SHIFT_RIGHT:
        return first >> (right.offset & 31) if right.kind == op.CONSTANT else first
    if operation == op.ADD:
        return min(first + second, WORD)
    if operation == op.MULTIPLY:
        return min(first * second, WORD)
    return first if operation == op.READ_LANE else WORD
