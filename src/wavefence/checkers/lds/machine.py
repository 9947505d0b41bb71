"""Runs assignments for several waves at once, each with its own EXEC."""

from typing import Final

from wavefence.checkers.lds import steps
from wavefence.checkers.lds.arguments import load_offset
from wavefence.checkers.lds.launch import EXEC_KEY, InitialValues, Launch
from wavefence.checkers.lds.register_file import Value, guard_key
from wavefence.checkers.lds.state import State
from wavefence.checkers.lds.steps import Assignment
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import WORD, Formula
from wavefence.isa.registers import VECTOR_UNITS
from wavefence.values.lanes import LaneTerms, TruthTable, certain_bits, is_same_in_all_lanes, possible_bits
from wavefence.values.patterns import Patterns, trailing_zeros
from wavefence.values.terms import Term
from wavefence.values.truth_tables import TruthTables

_FIRST_VECTOR_KEY: Final = (VECTOR_UNITS & -VECTOR_UNITS).bit_length() >> 1


def _says_nothing(term: Term) -> bool:
    """Whether it is as good for the lanes that it was not written to."""
    return term is term.base and not term.is_uniform and not term.operands and term.upper_bound == WORD


def _is_scalar(term: Term) -> bool:
    return term.symbols != 0 and is_same_in_all_lanes(term)


def _is_all_or_none(masks: list[Term]) -> bool:
    first = masks[0]
    return (
        isinstance(first, TruthTable)
        and first.is_uniform
        and first is masks[-1]
        and first.rows.is_all_or_none
    )


def _half_of_mask(step: Assignment, key: int) -> int:
    """What a vector instruction writes to a scalar register is a mask of the active lanes. Otherwise -1."""
    instruction = step.site.instruction
    if key >= _FIRST_VECTOR_KEY or not instruction.kind & kinds.VALU or "LANE" in instruction.opcode.name:
        return -1
    for each in instruction.operands:
        if each.is_def and each.units & op.units_of(key):
            return key - each.register.key
    return 0


def _has_guards(key: int, state: State) -> bool:
    return key >= _FIRST_VECTOR_KEY and state.registers.get(guard_key(key, 0)) is not None


class Machine:
    def __init__(self, launch: Launch, patterns: Patterns, truth_tables: TruthTables) -> None:
        self.launch = launch
        self.terms = LaneTerms(launch.wave_size, patterns, truth_tables)
        self.initial = InitialValues(launch, self.terms)
        self.halves = launch.wave_size // 32
        self._uniform: list[Value | None] = []  # by the term's number
        self._values: dict[tuple[Term, ...], Value] = {}
        self._results: dict[tuple[int, Value, Value], Value] = {}
        self.arguments: dict[Term, Term] = {}  # what is loaded from constant memory, by its address
        self.gathered = 0  # the symbols for loaded data, of which several may stand for the same
        self.gathered_by: dict[int, Assignment] = {}  # by the bit of each of those
        self._names: dict[tuple[str, tuple[int, ...], int], int] = {}
        self.zero = self.same(self.terms.zero)
        self.ones = self.same(self.terms.ones)
        self.all_lanes = [self.value(self.initial.of(EXEC_KEY + half)) for half in range(self.halves)]

    def same(self, term: Term) -> Value:
        if term.number >= len(self._uniform):
            self._uniform += [None] * (term.number + 1)
        value = self._uniform[term.number]
        if value is None:
            value = self._uniform[term.number] = Value([term])
        return value

    def value(self, terms: list[Term]) -> Value:
        if terms.count(terms[0]) == len(terms):
            return self.same(terms[0])
        key = tuple(terms)
        value = self._values.get(key)
        if value is None:
            value = self._values[key] = Value(terms)
        return value

    def apply(self, operation: int, left: Value, right: Value) -> Value:
        count = max(len(left.terms), len(right.terms))
        if count == 1:
            return self.same(self.terms.apply(operation, left.terms[0], right.terms[0]))
        key = (operation, left, right)
        result = self._results.get(key)
        if result is None:
            if operation == op.BALLOT and all(
                each.base and not is_same_in_all_lanes(each) for each in left.terms
            ):
                # One atom for all waves lets them share the masks that follow from it.
                terms = [self.terms.apply(operation, self.terms.by_wave(left.terms), right.terms[0])]
            else:
                terms = [
                    self.terms.apply(operation, left.in_wave(at), right.in_wave(at)) for at in range(count)
                ]
            result = self._results[key] = self.value(terms)
        return result

    def blend(self, waves: int, chosen: Value, other: Value) -> Value:
        if chosen is other or waves == self.launch.all_waves:
            return chosen
        count = self.launch.waves
        return self.value([(chosen if waves >> wave & 1 else other).in_wave(wave) for wave in range(count)])

    def raw(self, key: int, state: State) -> Value:
        value = state.registers.get(key)
        if value is None:  # no path to here has set it
            value = self.same(self.terms.forgotten(self.terms.constant(key)))
            state.registers.set(key, value)
        return value

    def _read(self, key: int, state: State, lanes: list[Value] | None = None) -> Value:
        """A VGPR is known only in the waves in which it was written to these lanes, or else to the active."""
        value = self.raw(key, state)
        if not _has_guards(key, state):
            return value
        unwritten = self.zero
        for half in range(self.halves):
            outside = self.apply(op.XOR, self.raw(guard_key(key, half), state), self.ones)
            wanted = self.raw(EXEC_KEY + half, state) if lanes is None else lanes[half]
            unwritten = self.apply(op.OR, unwritten, self.apply(op.AND, wanted, outside))
        if unwritten is self.zero:
            return value
        terms = self.terms
        return self.value(
            [
                value.in_wave(wave)
                if unwritten.in_wave(wave) is terms.zero
                else terms.forgotten(value.in_wave(wave))
                for wave in range(self.launch.waves)
            ]
        )

    def evaluate(self, formula: Formula, state: State) -> Value:
        operation = formula.operation
        if operation == op.REGISTER:
            return self._read(formula.value, state)
        if operation == op.CONSTANT:
            return self.same(self.terms.constant(formula.value))
        if operation == op.LANE:
            return self.same(self.terms.lane)
        if operation == op.UNKNOWN:
            return self.same(self.terms.forgotten(self.terms.zero))
        first, second = self.evaluate(formula.operands[0], state), self.evaluate(formula.operands[1], state)
        if operation != op.SELECT:
            return self.apply(operation, first, second)
        third = self.evaluate(formula.operands[2], state)
        count = max(len(first.terms), len(second.terms), len(third.terms))
        select = self.terms.select
        return self.value(
            [select(first.in_wave(at), second.in_wave(at), third.in_wave(at)) for at in range(count)]
        )

    def _first_lane(self, wave: int, state: State) -> Term:
        for half in range(self.halves):
            mask = self.raw(EXEC_KEY + half, state).in_wave(wave)
            lowest = trailing_zeros(possible_bits(mask))
            if lowest < 32:
                is_on = certain_bits(mask) >> lowest & 1
                return self.terms.constant(32 * half + lowest) if is_on else self.terms.forgotten(mask)
        return self.terms.zero

    def _read_lane(self, step: Assignment, formula: Formula, state: State) -> Value:
        source, waves = formula.operands[0], range(self.launch.waves)
        if step.reads_first_lane:
            lanes = self.value([self._first_lane(wave, state) for wave in waves])
        else:
            lanes = self.evaluate(formula.operands[1], state)
        vector = self.evaluate(source, state)
        if source.operation == op.REGISTER and _has_guards(source.value, state):
            words: list[Term] = []
            for wave in waves:
                lane, word = lanes.in_wave(wave), self.raw(source.value, state).in_wave(wave)
                if step.reads_first_lane and lane.kind != op.CONSTANT:
                    word = vector.in_wave(wave)  # whichever lane it is, it is on
                elif not self._is_written(source.value, lane, wave, state):
                    word = self.terms.forgotten(word)
                words.append(word)
            vector = self.value(words)
        return self.apply(op.READ_LANE, vector, lanes)

    def _is_written(self, key: int, lane: Term, wave: int, state: State) -> bool:
        """Whether the term of a VGPR that has guards holds for this lane."""
        if lane.kind != op.CONSTANT:
            return False
        half, bit = divmod(lane.offset % self.launch.wave_size, 32)
        return certain_bits(self.raw(guard_key(key, half), state).in_wave(wave)) >> bit & 1 != 0

    def _name(self, step: Assignment, key: int) -> int:
        """The same number for the same word of the same operation, in whichever registers."""
        instruction = step.site.instruction
        result = instruction.operands[0].register.key if instruction.operands else 0
        constants = tuple([hash(each.text) ^ each.value for each in instruction.operands if not each.units])
        name = (instruction.opcode.name, constants, key - result)
        if step.origin == steps.LOADED_ONCE and instruction.opcode.name.startswith("S_LOAD_DWORD"):
            offset = load_offset(instruction, self.launch.function.target)
            name = ("S_LOAD_DWORD", (), offset + 4 * (key - result))
        return self._names.setdefault(name, len(self._names))

    def _fresh(self, place: int, key: int, state: State, is_uniform: bool) -> Term:
        symbol = self.terms.symbol(place, key, state.symbols, is_uniform)
        state.symbols |= symbol.symbols
        self.terms.unstable |= symbol.symbols
        return symbol

    def _loaded_word(self, address: Term, place: int, key: int, state: State, changes: bool) -> Term:
        """Loads from one address of constant memory give one symbol."""
        if changes or address.symbols & self.terms.unstable or not is_same_in_all_lanes(address):
            return self._fresh(place, key, state, is_same_in_all_lanes(address))
        if address not in self.arguments:
            self.arguments[address] = self.terms.new_symbol(True)
        return self.arguments[address]

    def _field(self, step: Assignment, key: int, state: State) -> Value | None:
        """The address from which this register is loaded, if the launch may say what is there."""
        arguments = self.launch.arguments
        if step.address is None or not (arguments.sizes or arguments.buffers):
            return None
        word = key - step.site.instruction.operands[0].register.key
        return self.apply(
            op.ADD, self.evaluate(step.address, state), self.same(self.terms.constant(4 * word))
        )

    def _unknown_result(self, step: Assignment, place: int, key: int, state: State, waves: int) -> Value:
        terms = self.terms
        if step.origin in (steps.UNTRACED, steps.EXCHANGED):
            symbol = self._fresh(place, key, state, False)
            terms.imprecise |= symbol.symbols if step.origin == steps.UNTRACED else 0
            return self.same(symbol)
        if step.origin == steps.ONE_LANE:
            old = self._read(key, state, self.all_lanes)
            lane, word = [self.evaluate(each, state) for each in step.sources[1:]]
            count = max(len(old.terms), len(lane.terms), len(word.terms))
            return self.value(
                [terms.with_lane(old.in_wave(at), lane.in_wave(at), word.in_wave(at)) for at in range(count)]
            )
        half = _half_of_mask(step, key) if step.origin == steps.COMPUTED else -1
        if half >= 0:  # both halves have one condition
            return self._lanes_where(self._opaque(step, key - half, state), half, state)
        result = self._opaque(step, key, state)
        if step.origin == steps.COMPUTED:
            return result
        results = result.terms
        words = dict.fromkeys(results, terms.zero)
        field = self._field(step, key, state)
        for address in words:
            # Waves that run a load at different times may see different data.
            is_alike = step.origin == steps.LOADED_ONCE or (waves == state.waves and len(words) == 1)
            seen = address if is_alike else terms.forgotten(address)
            loaded = self._loaded_word(seen, place, key, state, step.origin == steps.LOADED)
            if field is not None and len(field.terms) == 1:
                loaded = self.initial.argument(field.terms[0], loaded)
            words[address] = terms.apply(op.AND, loaded, terms.constant(step.upper_bound or -1))
        return self.value([words[address] for address in results])

    def _gathered(self, step: Assignment, place: int, state: State) -> list[Value]:
        """The words of a result that loaded data decides. Both halves of a lane mask have one condition."""
        results: list[Value] = []
        condition: Value | None = None
        for key in step.keys:
            half = _half_of_mask(step, key)
            if half < 0 or condition is None:
                symbol = self._fresh(place, key, state, False)
                self.gathered |= symbol.symbols
                self.gathered_by[symbol.symbols] = step
                word = self.same(
                    self.terms.apply(op.AND, symbol, self.terms.constant(step.upper_bound or -1))
                )
                condition = condition if half < 0 else word
            results.append(
                word if half < 0 or condition is None else self._lanes_where(condition, half, state)
            )
        return results

    def _lanes_where(self, condition: Value, half: int, state: State) -> Value:
        ballot = self.apply(op.BALLOT, condition, self.same(self.terms.constant(half)))
        return self.apply(op.AND, ballot, self.raw(EXEC_KEY + min(half, self.halves - 1), state))

    def _opaque(self, step: Assignment, key: int, state: State) -> Value:
        sources = [self.evaluate(each, state) for each in step.sources]
        count, name = max([len(each.terms) for each in sources], default=1), self._name(step, key)
        return self.value(
            [self.terms.opaque(name, [each.in_wave(at) for each in sources]) for at in range(count)]
        )

    def assign(self, step: Assignment, formulas: list[Formula], place: int, state: State, waves: int) -> None:
        results = self._gathered(step, place, state) if step.origin == steps.GATHERED else []
        for at in range(len(results), len(formulas)):
            formula = formulas[at]
            if not formula.is_known:
                results.append(self._unknown_result(step, place, step.keys[at], state, waves))
            elif step.reads_first_lane or formula.operation == op.READ_LANE:
                results.append(self._read_lane(step, formula, state))
            else:
                results.append(self.evaluate(formula, state))
            state.symbols |= results[-1].symbols
        for at, key in enumerate(step.keys):
            if step.is_masked and key >= _FIRST_VECTOR_KEY:
                active = [self.raw(EXEC_KEY + half, state) for half in range(self.halves)]
                self._write_lanes(key, results[at], active, state, waves)
            else:
                self._write(key, results[at], state, waves)

    def _write(self, key: int, value: Value, state: State, waves: int) -> None:
        """To all lanes."""
        if waves != self.launch.all_waves:
            value = self.blend(waves, value, state.registers.get(key) or value)
        state.registers.set(key, value)
        if _has_guards(key, state):
            old = [self.raw(guard_key(key, half), state) for half in range(self.halves)]
            self._set_guards(key, [self.blend(waves, self.ones, each) for each in old], state)

    def _set_guards(self, key: int, guards: list[Value], state: State) -> None:
        is_whole = guards.count(self.ones) == len(guards)
        for half, guard in enumerate(guards):
            state.registers.set(guard_key(key, half), None if is_whole else guard)

    def _write_lanes(self, key: int, value: Value, active: list[Value], state: State, waves: int) -> None:
        registers = state.registers
        if active == self.all_lanes or (
            self.zero not in active and all(_says_nothing(each) for each in value.terms)
        ):
            self._write(key, value, state, waves)
            return
        old = registers.get(key) or value
        unguarded = self.ones if registers.get(key) else self.zero
        guards = [registers.get(guard_key(key, half)) or unguarded for half in range(self.halves)]
        words: list[Term] = []
        new_guards: list[list[Term]] = [[] for _ in guards]
        is_alike = all(len(each.terms) == 1 for each in [value, old, *active, *guards, *self.all_lanes])
        for wave in range(1 if is_alike and waves == self.launch.all_waves else self.launch.waves):
            word, valid = old.in_wave(wave), [each.in_wave(wave) for each in guards]
            if waves >> wave & 1:
                word, valid = self._written(
                    value.in_wave(wave), [each.in_wave(wave) for each in active], word, valid
                )
            words.append(word)
            for half, mask in enumerate(valid):
                unlaunched = self.terms.apply(op.XOR, self.all_lanes[half].in_wave(wave), self.terms.ones)
                new_guards[half].append(self.terms.apply(op.OR, mask, unlaunched))
        registers.set(key, self.value(words))
        self._set_guards(key, [self.value(each) for each in new_guards], state)

    def _written(
        self, new: Term, active: list[Term], old: Term, valid: list[Term]
    ) -> tuple[Term, list[Term]]:
        """One wave's VGPR after a write, and the lanes for which that term holds."""
        terms = self.terms
        if active.count(terms.zero) == len(active):
            return old, valid
        if (
            _is_all_or_none(active)
            and valid.count(terms.ones) == len(valid)
            and is_same_in_all_lanes(new)
            and _is_scalar(old)
        ):
            # Scalar arithmetic in a VGPR, as in Tensile's divide, where EXEC stands for an `if`.
            return terms.select(active[0], new, old), valid
        is_known = all(mask.kind == op.CONSTANT for mask in active)
        if new is not old and not (is_known and new.base is old.base):
            return new, active
        word = terms.select(terms.apply(op.LANE_BIT, active[0], active[-1]), new, old)
        return word, [terms.apply(op.OR, valid[half], mask) for half, mask in enumerate(active)]
