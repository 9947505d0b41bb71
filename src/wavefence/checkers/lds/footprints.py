"""From the terms for an access's address and EXEC to the bytes that each wave touches."""

from math import gcd
from typing import Final

from wavefence.checkers.lds.layouts import DOUBTFUL, EXACT, SOMEWHERE, Layout, Layouts, Repeats, WaveRange
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.ranges import lds_capacity
from wavefence.checkers.lds.register_file import Value
from wavefence.checkers.lds.state import waves_in
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import SIGN
from wavefence.isa.constants import signed
from wavefence.values.lanes import BEYOND_LDS, SWITCHED, TruthTable, certain_bits, possible_bits
from wavefence.values.terms import COUNTER, SUM, SYMBOL, Term

_IDLE: Final[WaveRange] = (None, 0, 0, 0, (), EXACT)
_ENDLESS: Final = -1  # the extent of a value that may also be negative

# A layout, and the address from which its offsets count.
Placed = tuple[Layout, int]


def _spread(base: Term) -> tuple[int, int]:
    """An unknown is a multiple of a stride, from 0 up to an extent."""
    stride, extent = 1 << min(base.zeros, 31), base.upper_bound if base.upper_bound < SIGN else _ENDLESS
    if base.kind == COUNTER:
        return 1, SIGN
    if isinstance(base, TruthTable) and base.is_uniform:
        return gcd(*base.rows.words), extent
    if base.kind == SUM and base.base is not None and base.pattern is None and base.offset < SIGN:
        inner = _spread(base.base)
        return gcd(inner[0], base.offset), inner[1] if inner[1] == _ENDLESS else inner[1] + base.offset
    if base.kind == op.MULTIPLY and base.operands[1].kind == op.CONSTANT:
        inner, factor = _spread(base.operands[0]), signed(base.operands[1].offset, 32)
        if inner[1] != _ENDLESS:  # otherwise the product may wrap, and only its low zeros are known
            return inner[0] * abs(factor), inner[1] * factor if factor > 0 else _ENDLESS
    if base.kind == op.ADD:
        left, right = _spread(base.operands[0]), _spread(base.operands[1])
        if _ENDLESS not in (left[1], right[1]):
            return gcd(left[0], right[0]), left[1] + right[1]
    return stride, extent


def _adds(term: Term, symbol: int) -> bool:
    """Whether it is a symbol plus something else."""
    base = term.base
    if base is not None and base.kind == op.ADD:
        inner = [each for each in base.operands if each.symbols & symbol]
        return len(inner) == 1 and _adds(inner[0], symbol)
    return base is not None and base.kind == SYMBOL and base.symbols == symbol


class Footprint:
    """Where some waves access LDS, before the instruction's own offsets."""

    def __init__(
        self, maker: "Footprints", address: Value, lanes: list[Value], width: int, waves: int
    ) -> None:
        self._maker = maker
        self.address = address
        self.lanes = lanes  # the halves of EXEC, twice: in any launch and in a large one. Or a tile's fields
        self.width = width  # 0 for a tensor
        self.waves = waves
        self.is_certain = True  # whether it goes to LDS at all
        # An unknown that is one value for the whole work-group and for good. Footprints with the same one
        # are compared exactly.
        self.base: Term | None = None
        bases = {address.in_wave(wave).base for wave in waves_in(waves)}
        base = bases.pop()
        if base is not None and not bases and base.is_uniform and not base.symbols & maker.terms.unstable:
            self.base = base
        self._placed: dict[tuple[int, bool], Placed] = {}

    def with_lanes(self, low: Value, high: Value) -> "Footprint":
        return self._maker.of_lanes(self.address, (low, high, low, high), self.width, self.waves)

    def unknowns(self) -> list[str]:
        words = [self.address.in_wave(wave) for wave in waves_in(self.waves)]
        found = ["address"] if any(word.base is not None for word in words) or not self.is_certain else []
        if any(each.in_wave(wave).base for each in self.lanes for wave in waves_in(self.waves)):
            found.append("lanes" if self.width else "tile")
        return found

    def buffer(self) -> int:
        """The symbol of the argument that points to the LDS in which it lies, or 0."""
        maker = self._maker
        pointer = self.address.symbols & maker.initial.buffers
        if pointer.bit_count() != 1 or self.address.symbols & maker.terms.imprecise:
            return 0
        return pointer * all(_adds(self.address.in_wave(wave), pointer) for wave in waves_in(self.waves))

    def switched(self, wave: int) -> tuple[Term, Term | None]:
        """The address where it lies in LDS, and the condition that sends it beyond in the other lanes."""
        address, terms = self.address.in_wave(wave), self._maker.terms
        base = address.base
        if base is None or base.kind != SWITCHED:
            return address, None
        return terms.apply(op.ADD, base.operands[0], terms.known_part(address)), base.operands[1]

    def excludes(self, other: "Footprint", wave: int) -> bool:
        """Whether no lane can access LDS in both."""
        terms = self._maker.terms
        first, second = self.switched(wave)[1], other.switched(wave)[1]
        if (
            first
            and second
            and any(terms.apply(op.EQUAL, a, terms.zero) is b for a, b in [(first, second), (second, first)])
        ):
            return True
        pairs = zip(self.lanes[:2], other.lanes[:2], strict=True)
        return all(
            terms.apply(op.AND, mine.in_wave(wave), theirs.in_wave(wave)) is terms.zero
            for mine, theirs in pairs
        )

    def placed(self, waves: int, offset: int, from_base: bool) -> Placed:
        """The bytes of some of its waves. What starts outside LDS is not accessed."""
        placed = self._placed.get((waves, from_base))
        if placed is None:
            placed = self._placed[waves, from_base] = self._maker.place(self, waves, from_base, None)
        layout, start = placed[0], placed[1] + offset
        if from_base or (start + layout.low >= 0 and start + layout.end <= self._maker.capacity):
            return layout, start
        return self._maker.place(self, waves, False, offset)


class Footprints:
    def __init__(self, machine: Machine, layouts: Layouts, has_barrier: bool) -> None:
        self.terms = machine.terms
        self.launch = machine.launch
        self.initial = machine.initial
        self.capacity = lds_capacity(machine.launch.function.target)
        self._layouts = layouts
        self._implied_waves = 2 if has_barrier else 1
        self._known: dict[tuple[Value, tuple[Value, ...], int, int], Footprint] = {}
        self._tiles: dict[tuple[Value, tuple[Value, ...], int], Footprint] = {}

    def of_lanes(self, address: Value, lanes: tuple[Value, ...], width: int, waves: int) -> Footprint:
        key = (address, lanes, width, waves)
        footprint = self._known.get(key)
        if footprint is None:
            footprint = self._known[key] = Footprint(self, address, list(lanes), width, waves)
        return footprint

    def of_tile(self, address: Value, fields: list[Value], waves: int) -> Footprint:
        key = (address, tuple(fields), waves)
        if key not in self._tiles:
            self._tiles[key] = Footprint(self, address, fields, 0, waves)
        return self._tiles[key]

    def release(self) -> None:
        self._known, self._tiles = {}, {}

    def is_past_free_base(self, address: Term) -> bool:
        return (
            address.base is not None and address.base.upper_bound >= SIGN and address.offset < self.capacity
        )

    def _certain_waves(self, footprint: Footprint) -> int:
        """With no known size of the group, code implies its first wave, and at a barrier a second."""
        if self.launch.is_sized:
            return footprint.waves
        return sum([1 << wave for wave in waves_in(footprint.waves)[: self._implied_waves]])

    def place(self, footprint: Footprint, waves: int, from_base: bool, offset: int | None) -> Placed:
        """With an offset, the lanes that it takes out of LDS are off."""
        certain = self._certain_waves(footprint) if footprint.is_certain else 0
        ranges: list[WaveRange] = []
        origin: int | None = None
        for wave in range(self.launch.waves):
            found = self._range(footprint, wave, from_base, offset) if waves >> wave & 1 else _IDLE
            pattern, start, possible, sure, repeats, precision = found
            if not possible:
                ranges.append(_IDLE)
                continue
            origin = start if origin is None else origin
            if not certain >> wave & 1:
                sure, precision = 0, DOUBTFUL
            ranges.append((pattern, start - origin, possible, sure, repeats, precision))
        return self._layouts.layout(ranges, footprint.width or 1), origin or 0

    def _range(self, footprint: Footprint, wave: int, from_base: bool, offset: int | None) -> WaveRange:
        terms = self.terms
        address, masks = footprint.address.in_wave(wave), [each.in_wave(wave) for each in footprint.lanes]
        repeats: Repeats = ()
        if footprint.width:
            possible = possible_bits(masks[0]) | possible_bits(masks[1]) << 32
            sure = certain_bits(masks[2]) | certain_bits(masks[3]) << 32
            is_decided = masks[:2] != masks[2:] and not masks[2].symbols | masks[3].symbols
            doubts = -1 if is_decided and sure != possible else masks[0].symbols | masks[1].symbols
        else:
            possible = int(masks[-1] is not terms.zero and masks[0] is not terms.zero)
            is_known = all(field.kind == op.CONSTANT for field in masks[:-1])
            repeats = self._tile([field.offset for field in masks]) if is_known else ((1, self.capacity),)
            sure, doubts = (
                possible * (is_known and masks[-1].base is None),
                masks[-1].symbols if is_known else -1,
            )
        while address.base is not None and address.base.kind == SWITCHED:
            doubts |= address.base.operands[1].symbols
            address, sure = terms.apply(op.ADD, address.base.operands[0], terms.known_part(address)), 0
        pattern, start, base = address.pattern, signed(address.offset, 32) + (offset or 0), address.base
        if base is not None and not from_base:
            stride, extent = _spread(base)
            if pattern is not None and pattern.high - pattern.low > BEYOND_LDS:
                stride, extent = gcd(stride, 1 << min(pattern.zeros, 31)), _ENDLESS
                pattern = None
            highest = pattern.high if pattern is not None else 0
            if extent == _ENDLESS or abs(start) > BEYOND_LDS:
                start, extent = (start + highest) % stride - highest - stride * (stride < BEYOND_LDS), SIGN
            lowest = start + (pattern.low if pattern is not None else 0)
            count = min(extent, max(self.capacity - lowest, 0)) // stride + 1
            repeats, sure = (*repeats, (stride, count)), 0
            possible *= lowest < self.capacity
        elif possible:
            low, end = (-BEYOND_LDS, BEYOND_LDS) if offset is None else (0, self.capacity)
            if pattern is None:
                possible *= low <= start < end
            elif start + pattern.low < low or start + pattern.high >= end:
                deltas = [signed(start + delta, 32) - start for delta in pattern.deltas]
                possible &= sum(
                    [1 << lane for lane, delta in enumerate(deltas) if low <= start + delta < end]
                )
                if possible and abs(start) > BEYOND_LDS:  # lane 0 is off, so count from one that is on
                    first = deltas[(possible & -possible).bit_length() - 1]
                    kept = [delta - first if possible >> lane & 1 else 0 for lane, delta in enumerate(deltas)]
                    pattern, start = terms.patterns.of(kept)[0], start + first
        precision = EXACT if sure == possible else DOUBTFUL if doubts & terms.imprecise else SOMEWHERE
        return pattern, start, possible, sure & possible, repeats, precision

    def _tile(self, fields: list[int]) -> Repeats:
        size, interval, padding, iterations, distance = min(fields[0], self.capacity), *fields[1:5]
        repeats: Repeats = ((1, size),)
        if padding and size > interval:
            repeats = ((1, interval), (interval + padding, -(-size // interval)))
        if iterations > 1 and 0 < distance < self.capacity:
            repeats += ((distance, min(iterations, self.capacity // distance + 1)),)
        return repeats
