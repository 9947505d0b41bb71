"""Working out LDS addresses, for every work-item at once.

Only the instructions that feed the addresses in question are run. A block gets a copy for each set
of values with which it is entered, so the two trips of a double-buffered loop stay apart. A vector
instruction is taken to run in all lanes, and the work-group to be one row of work-items.
"""

from typing import Final

from wavefence.checkers.lds.flight import Point
from wavefence.checkers.lds.footprints import BEYOND_LDS, Footprint, Shape, shape_of
from wavefence.checkers.lds.rules import Reach, reach_of
from wavefence.ir.function import Block
from wavefence.ir.memo import memo
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import WORD, keys_in
from wavefence.isa.constants import signed
from wavefence.isa.registers import EXEC
from wavefence.values.feasible import FeasiblePaths
from wavefence.values.formulas import mask_words
from wavefence.values.partitioning import ExplodedNode, SymbolicState, changing_keys
from wavefence.values.slices import Branch, Slice, SliceStep, Writes
from wavefence.values.terms import Term, Terms, Words

_MOST_GROWTH: Final = 3
_MOST_TRIPS: Final = 8  # of a loop whose addresses do not repeat
_ITEM_ID: Final = registers.numbered(registers.VGPR, 0).first >> 1
_WAVE_ID: Final = registers.numbered(registers.TTMP, 8).first >> 1  # bits 25 to 29, from gfx12 on


def looks_at(points: list[Point], wave32: bool, with_lanes: bool) -> dict[Block, list[SliceStep]]:
    """Each look takes an address, and then either a tile's size or the lanes that run."""
    lanes = mask_words(EXEC, wave32) if with_lanes else []
    looks: dict[Block, list[SliceStep]] = {}
    for point in points:
        reach = reach_of(point.site.instruction)
        rest = lanes if reach.extent is None else [reach.extent]
        looks.setdefault(point.block, []).append(SliceStep(point.position, [], [reach.address] + rest))
    return looks


def _is_beyond_lds(term: Term) -> bool:
    return term.kind == op.CONSTANT and abs(signed(term.offset, 32)) >= BEYOND_LDS


_shapes: Final[dict[tuple[Words, tuple[int, ...], int, int], Shape]] = memo({})


def _shape(table: Term, lanes: list[int], width: int, terms: Terms) -> Shape:
    key = (table.content, tuple(lanes), width, terms.wave_size)
    if key not in _shapes:
        _shapes[key] = shape_of(terms.words_of(table, terms.items), lanes, terms.wave_size, width)
    return _shapes[key]


class Addresses(FeasiblePaths):
    def __init__(
        self, writes: Writes, terms: Terms, code: Slice, branches: dict[Block, Branch], bare: Slice
    ) -> None:
        """`bare` is the slice of the addresses alone."""
        super().__init__(writes.function, terms, code, branches)
        self.footprints: dict[ExplodedNode, dict[int, Footprint]] = {}  # by position
        self.widened_symbols = 0  # those that stand for all the later trips of a loop
        self._bare = bare
        self._switched: set[Term | None] = set()  # the tables of addresses that some lanes may not use
        self._shapes: dict[tuple[Term | None, int, Term, Term], Shape] = {}
        self._interned: dict[tuple[Reach, Term, Term, Term], Footprint] = {}
        self._repeated = self.blocks_in_loops()
        self.unfold(self._entry_state(), _MOST_GROWTH)

    def waves_at(self, point: Point) -> int:
        """A bit for each wave that runs the instruction."""
        waves = 0
        for copy in self.copies:
            waves |= copy.state.waves if copy.block is point.block else 0
        return waves

    def _entry_state(self) -> SymbolicState:
        terms, function = self.terms, self.function
        state = SymbolicState({}, {}, (1 << terms.waves) - 1)
        for key in keys_in(self.code.live_in[0]):
            is_scalar = op.units_of(key) & registers.SCALAR_UNITS != 0
            self.fresh(state, function.blocks[0], -1, key, is_scalar and function.is_entry)
        if function.is_entry:
            known = {_ITEM_ID: terms.item}
            items = min(function.kernel.most_work_items or terms.items, terms.items)
            running = terms.apply(op.BELOW, terms.item, terms.constant(items))
            for half in range(terms.wave_size // 32):
                known[(EXEC.first >> 1) + half] = terms.apply(op.BALLOT, running, terms.constant(half))
            if function.target.generation >= 12:
                known[_WAVE_ID] = terms.table([wave << 25 for wave in range(terms.waves)])
            state.values.update({key: term for key, term in known.items() if key in state.values})
        return state

    def gives_shared(self, block: Block, step: SliceStep) -> bool:
        instruction = block.sites[step.position].instruction
        is_fixed_load = instruction.kind & kinds.SMEM != 0 and instruction.opcode.name.endswith("_IMM")
        return is_fixed_load and not self._repeated[block.index]

    def named_for_good(self, block: Block) -> int:
        return self._bare.live_in[block.index]

    def widened(self, state: SymbolicState, visits: list[ExplodedNode]) -> SymbolicState:
        if len(visits) < _MOST_TRIPS:
            live = self._bare.live_in[visits[0].block.index]
            for key in changing_keys(state, visits):
                base = state.values[key].base
                if live >> 2 * key & 1 and (base is None or base.is_shared):
                    return state
            return super().widened(state, visits)
        wide = super().widened(state, visits)
        self.widened_symbols |= wide.symbols & ~state.symbols
        return wide

    def select(self, condition: Term, chosen: Term, other: Term) -> Term:
        """Compilers switch a lane off by giving it an address beyond LDS. It may be on, then."""
        if condition.kind == op.LANE_BIT and (_is_beyond_lds(chosen) or _is_beyond_lds(other)):
            address = other if _is_beyond_lds(chosen) else chosen
            self._switched.add(address.table)
            return address
        return super().select(condition, chosen, other)

    def look(self, step: SliceStep, state: SymbolicState, copy: ExplodedNode) -> None:
        block, terms = copy.block, self.terms
        reach = reach_of(block.sites[step.position].instruction)
        address = self.evaluate(step.formulas[0], state, block)
        low = self.evaluate(step.formulas[1], state, block) if len(step.formulas) > 1 else terms.ones
        high = self.evaluate(step.formulas[2], state, block) if len(step.formulas) > 2 else terms.ones
        key = (reach, address, low, high)
        footprint = self._interned.get(key)
        if footprint is None:
            footprint = self._interned[key] = self._footprint(reach, address, low, high)
        footprint.waves |= state.waves
        self.footprints.setdefault(copy, {})[step.position] = footprint

    def _footprint(self, reach: Reach, address: Term, low: Term, high: Term) -> Footprint:
        terms = self.terms
        table, offset = address.table, signed(address.offset, 32)
        if table is not None and abs(offset) >= BEYOND_LDS:
            whole = terms.table(terms.words_of(address, terms.items))
            table, offset = whole.table, whole.offset
        width, is_open = reach.width, False
        if reach.extent is not None:
            is_open = low.kind != op.CONSTANT or low.offset >= BEYOND_LDS
            width, low = width if is_open else low.offset, terms.constant(1)
            high = terms.zero
        key = (table, width, low, high)
        shape = self._shapes.get(key)
        if shape is None:
            lows, highs = self._most_lanes(low), self._most_lanes(high)
            lanes = [(lows[at] | highs[at] << 32) & (1 << terms.wave_size) - 1 for at in range(terms.waves)]
            shape = self._shapes[key] = _shape(table or terms.zero, lanes, width, terms)
        footprint = Footprint(address.base, shape, [offset + each for each in reach.offsets], is_open)
        footprint.is_masked = low.base is not None or high.base is not None or address.table in self._switched
        return footprint

    def _most_lanes(self, mask: Term) -> list[int]:
        """For each wave, the lanes that half of a mask may hold."""
        if mask.base is None:
            return self.terms.words_of(mask, self.terms.waves)
        if mask.kind != op.AND:
            return [WORD] * self.terms.waves
        lefts, rights = [self._most_lanes(each) for each in mask.operands]
        return [left & right for left, right in zip(lefts, rights, strict=True)]
