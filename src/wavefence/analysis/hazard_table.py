"""One GPU's hazard rows, numbered, and what each distinct instruction means to them as bit masks."""

from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.code.memo import memo
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target
from wavefence.rules.hazards.families import hazards_of
from wavefence.rules.hazards.row import CHECK, Hazard
from wavefence.rules.hazards.sides import Side, Test
from wavefence.rules.hazards.terms import NEVER, Clock, all_known_rules

_UNKNOWN: Final = -1
_NO_SIDE: Final = -1
_NULL_UNITS: Final = registers.named("sgpr_null64").units


class Row:
    """A hazard with its numbers in one table."""

    def __init__(self, hazard: Hazard, index: int, table: "Table") -> None:
        self.hazard = hazard
        self.index = index
        self.bit = 1 << index
        self.producer = table.number_side(hazard.producer)
        self.consumer = table.number_side(hazard.consumer)
        self.hidden_by = hazard.hidden_by or (hazard.also_hidden_by if table.is_lenient else None)
        self.hider = table.number_side(self.hidden_by)
        self.clock = table.number_clock(hazard.clock)
        self.is_lasting = hazard.clock is NEVER


class RowTest:
    """A test that one or more rows ask of every instruction."""

    def __init__(self, test: Test) -> None:
        self.test = test
        self.clears = 0
        self.marks = 0


class Parts:
    """The rows in which an opcode can take part."""

    def __init__(self, rows: list[Row], code: Opcode) -> None:
        self.producer_in: list[Row] = []
        self.consumer_in: list[Row] = []
        self.consumes = 0
        self.hides = 0
        for row in rows:
            hazard = row.hazard
            if hazard.producer is not None and hazard.producer.opcodes(code):
                self.producer_in.append(row)
            if hazard.consumer.opcodes(code):
                self.consumer_in.append(row)
                self.consumes |= row.bit
            if row.hidden_by is not None and row.hidden_by.opcodes(code):
                self.hides |= row.bit


class Facts:
    """Each mask has a bit for each row."""

    def __init__(self, instruction: Instruction, parts: Parts, table: "Table") -> None:
        self.instruction = instruction
        self.consumer_in = parts.consumer_in
        self.consumes = parts.consumes  # going by the opcode alone
        self.hides = parts.hides
        self._table = table
        self._units = [_UNKNOWN] * len(table.sides)
        self.producer_in: list[Row] = []
        self.produces = 0
        for row in parts.producer_in:
            if self.units(row.producer):
                self.producer_in.append(row)
                self.produces |= row.bit
        self.clears = 0
        self.marks = 0  # the rows that count it on the way from producer to consumer
        for each in table.tests:
            if each.test(instruction, table.target):
                self.clears |= each.clears
                self.marks |= each.marks
        self.ticks = [clock.ticks(instruction, table.target) for clock in table.clocks]

    def units(self, side: int) -> int:
        units = self._units[side]
        if units == _UNKNOWN:
            table = self._table
            units = table.sides[side].units_of(self.instruction, table.target)
            if table.is_for_check and units & _NULL_UNITS:
                units &= ~_NULL_UNITS  # it holds nothing, though LLVM takes it for a register
            self._units[side] = units
        return units


class Table:
    def __init__(self, target: Target, serves: int, extra: list[Hazard]) -> None:
        self.target = target
        self.is_for_check = serves == CHECK
        # Whether to accept every mitigation that some source accepts, and to weigh the doubts.
        self.is_lenient = self.is_for_check and all_known_rules(target)
        self.sides: list[Side] = []
        self.clocks: list[Clock] = []
        self.tests: list[RowTest] = []
        hazards = [hazard for hazard in hazards_of(target) + extra if hazard.serves & serves]
        self.rows = [Row(hazard, index, self) for index, hazard in enumerate(hazards)]
        for row in self.rows:
            self._add_tests(row)
        self._parts: dict[Opcode, Parts] = {}
        self._facts: dict[Instruction, Facts] = memo({})

    def number_side(self, side: Side | None) -> int:
        if side is None:
            return _NO_SIDE
        if side not in self.sides:
            self.sides.append(side)
        return self.sides.index(side)

    def number_clock(self, clock: Clock) -> int:
        if clock not in self.clocks:
            self.clocks.append(clock)
        return self.clocks.index(clock)

    def _add_tests(self, row: Row) -> None:
        hazard = row.hazard
        if hazard.cleared_by is not None:
            self._row_test(hazard.cleared_by).clears |= row.bit
        if hazard.also_cleared_by is not None and self.is_lenient:
            self._row_test(hazard.also_cleared_by).clears |= row.bit
        if hazard.between is not None:
            self._row_test(hazard.between.test).marks |= row.bit

    def _row_test(self, test: Test) -> RowTest:
        for each in self.tests:
            if each.test is test:
                return each
        self.tests.append(RowTest(test))
        return self.tests[-1]

    def facts(self, instruction: Instruction) -> Facts:
        facts = self._facts.get(instruction)
        if facts is None:
            code = instruction.opcode
            parts = self._parts.get(code)
            if parts is None:
                is_inert = code.kind & kinds.BUNDLE or (code.kind & kinds.META and self.is_lenient)
                parts = self._parts[code] = Parts([] if is_inert else self.rows, code)
            facts = self._facts[instruction] = Facts(instruction, parts, self)
        return facts


_tables: Final[dict[tuple[Target, int], Table]] = {}


def table_for(target: Target, serves: int) -> Table:
    table = _tables.get((target, serves))
    if table is None:
        table = _tables[target, serves] = Table(target, serves, [])
    return table
