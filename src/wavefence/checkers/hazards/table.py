"""One GPU's hazard rows, numbered, and what each distinct instruction means to them as bit masks.

The work is done at the coarsest level that allows it: once for an opcode, once for a register in a
given role, and only then for an instruction. Exact register units wait until a search asks for them.
"""

from typing import Final

from wavefence.checkers.hazards.board import Board, Touch
from wavefence.checkers.hazards.row import CHECK, Hazard
from wavefence.checkers.hazards.rules.families import hazards_of
from wavefence.checkers.hazards.sides import NO_OPERANDS, Side, Test, clobbered_by
from wavefence.checkers.hazards.terms import NEVER, Clock, all_known_rules
from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.ir.operand import DEF, IMPLICIT, REGISTER, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import Register
from wavefence.isa.target import Target

_UNKNOWN: Final = -1
_NO_SIDE: Final = -1
_NULL_UNITS: Final = registers.named("sgpr_null64").units
_NO_UNITS_YET: Final[list[int]] = []
_ROLES_PER_POSITION: Final = 32  # room for an operand's register file and its DEF and IMPLICIT flags

# The index of a board, the rows that are produced and consumed on it, and the reach of the former.
Share = tuple[int, int, int, int]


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
        self.board = table.board_for(hazard.clock)
        self.board.add_row(self.bit, hazard.distance)
        self.clock = self.board.index
        self.is_lasting = hazard.clock is NEVER


class RowTest:
    """A test that one or more rows ask of every instruction."""

    def __init__(self, test: Test) -> None:
        self.test = test
        self.clears = 0
        self.marks = 0


class Stake:
    """An opcode as the producer or the consumer of one row."""

    def __init__(self, row: Row, side: Side, reach: int) -> None:
        self.row = row
        self.side = side
        self.reach = reach  # 0 for a consumer


def _shares(stakes: list[Stake]) -> tuple[Share, ...]:
    by_board: dict[int, Share] = {}
    for stake in stakes:
        clock, bit = stake.row.clock, stake.row.bit
        _, produces, consumes, reach = by_board.get(clock, (clock, 0, 0, 0))
        if stake.reach:
            by_board[clock] = (clock, produces | bit, consumes, max(reach, stake.reach))
        else:
            by_board[clock] = (clock, produces, consumes | bit, reach)
    return tuple(by_board.values())


class Role:
    """What an operand means to the rows, whichever register it names. Many opcodes share one."""

    def __init__(self, shares: tuple[Share, ...], boards: list[Board]) -> None:
        self._shares = shares
        self._boards = boards
        self._by_register: dict[Register, list[Touch]] = {}
        self._by_units: dict[int, list[Touch]] = {}

    def touches_of(self, register: Register) -> list[Touch]:
        touches = self._by_register.get(register)
        if touches is None:
            touches = self._by_register[register] = [
                Touch(self._boards[clock], self._boards[clock].cells_of(register), produces, consumes, reach)
                for clock, produces, consumes, reach in self._shares
            ]
        return touches

    def touches_in(self, units: int) -> list[Touch]:
        touches = self._by_units.get(units)
        if touches is None:
            touches = self._by_units[units] = [
                Touch(self._boards[clock], self._boards[clock].cells_in(units), produces, consumes, reach)
                for clock, produces, consumes, reach in self._shares
            ]
        return touches


class Parts:
    """The rows in which an opcode can take part."""

    def __init__(self, rows: list[Row], code: Opcode, table: "Table") -> None:
        self.consumer_in: list[Row] = []
        self.produces = 0
        self.consumes = 0
        self.hides = 0
        self.usual_ticks: list[int] = []
        self._code = code
        self._table = table
        self._roles: list[Role | None] = [None] * (_ROLES_PER_POSITION * (len(code.slots) + 1))
        stakes: list[Stake] = []
        for row in rows:
            producer, consumer = row.hazard.producer, row.hazard.consumer
            if producer is not None and producer.opcodes(code):
                stakes.append(Stake(row, producer, table.reach_of(row.hazard, code)))
                self.produces |= row.bit
            if consumer.opcodes(code):
                stakes.append(Stake(row, consumer, 0))
                self.consumer_in.append(row)
                self.consumes |= row.bit
            if row.hidden_by is not None and row.hidden_by.opcodes(code):
                self.hides |= row.bit
        self.conditional = [each for each in stakes if each.reach and each.side.when is not None]
        self._picking = [each for each in stakes if each.side.pick is not None]
        self._by_role = [each for each in stakes if each.side.pick is None and each.side.roles != NO_OPERANDS]
        self._fixed: list[Touch] = []
        fixed = [each for each in stakes if each.side.roles == NO_OPERANDS]
        for units in {each.side.units for each in fixed}:
            self._fixed += table.role([each for each in fixed if each.side.units == units]).touches_in(units)

    def touches(self, instruction: Instruction) -> list[Touch]:
        touches = self._fixed.copy()
        for position, operand in enumerate(instruction.operands):
            if operand.kind == REGISTER:
                for touch in self._role_of(operand, position).touches_of(operand.register):
                    touches.append(touch)
        for stake in self._picking:
            touches += self._table.role([stake]).touches_in(stake.side.units_from(instruction))
        if instruction.kind & kinds.CALL:
            writers = [each for each in self._by_role if each.side.takes_clobbers]
            touches += self._table.role(writers).touches_in(clobbered_by(instruction))
        return touches

    def _role_of(self, operand: Operand, position: int) -> Role:
        position = min(position, len(self._code.slots))
        key = position * _ROLES_PER_POSITION + operand.register.file * 4 + (operand.flags & (DEF | IMPLICIT))
        role = self._roles[key]
        if role is None:
            stakes = [each for each in self._by_role if each.side.takes(self._code, position, operand)]
            role = self._roles[key] = self._table.role(stakes)
        return role


class Facts:
    """Each mask has a bit for each row. `produces` and `consumes` may have too many."""

    def __init__(self, instruction: Instruction, parts: Parts, table: "Table") -> None:
        target = table.target
        self.instruction = instruction
        self.consumer_in = parts.consumer_in
        self.produces = parts.produces
        self.consumes = parts.consumes
        self.hides = parts.hides
        self.touches = parts.touches(instruction)
        self.table = table
        self._units = _NO_UNITS_YET
        for stake in parts.conditional:
            when = stake.side.when
            if when is not None and not when(instruction, target):
                self.produces &= ~stake.row.bit
        self.clears = 0
        self.marks = 0  # the rows that count it on the way from producer to consumer
        for each in table.tests:
            if each.test(instruction, target):
                self.clears |= each.clears
                self.marks |= each.marks
        self.ticks = [board.clock.ticks(instruction, target) for board in table.boards]
        if self.ticks == parts.usual_ticks:
            self.ticks = parts.usual_ticks  # one list for many stays in the processor's cache
        else:
            parts.usual_ticks = self.ticks

    def units(self, side: int) -> int:
        table = self.table
        if self._units is _NO_UNITS_YET:
            self._units = [_UNKNOWN] * len(table.sides)
        units = self._units[side]
        if units < 0:
            units = table.sides[side].units_of(self.instruction, table.target)
            if table.is_for_check and units & _NULL_UNITS:
                units &= ~_NULL_UNITS  # it holds nothing, though LLVM takes it for a register
            self._units[side] = units
        return units

    def produced_units(self, row: Row) -> int:
        return self.units(row.producer) if self.produces & row.bit else 0


class Table:
    def __init__(self, target: Target, serves: int, extra: list[Hazard]) -> None:
        self.target = target
        self.is_for_check = serves == CHECK
        # Whether to accept every mitigation that some source accepts, and to weigh the doubts.
        self.is_lenient = self.is_for_check and all_known_rules(target)
        self.sides: list[Side] = []
        self.boards: list[Board] = []
        self.tests: list[RowTest] = []
        hazards = [hazard for hazard in hazards_of(target) + extra if hazard.serves & serves]
        self.rows = [Row(hazard, index, self) for index, hazard in enumerate(hazards)]
        self.distances = [hazard.distance for hazard in hazards]
        self.unconditional = sum([row.bit for row in self.rows if row.hazard.producer is None])
        for row in self.rows:
            self._add_tests(row)
        self._roles: dict[tuple[Share, ...], Role] = {}
        self._parts: dict[Opcode, Parts] = {}
        self._displaced: dict[Instruction, Facts] = memo({})  # from `hazard_memo`, by another table's

    def number_side(self, side: Side | None) -> int:
        if side is None:
            return _NO_SIDE
        if side not in self.sides:
            self.sides.append(side)
        return self.sides.index(side)

    def board_for(self, clock: Clock) -> Board:
        for board in self.boards:
            if board.clock is clock:
                return board
        self.boards.append(Board(clock, len(self.boards)))
        return self.boards[-1]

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

    def reach_of(self, hazard: Hazard, producer: Opcode) -> int:
        lasts = hazard.lasts
        if lasts is None or self.target.has("llvm22-first-path"):  # it may go by another producer's
            return hazard.distance
        return min(lasts(producer, self.target), hazard.distance)

    def role(self, stakes: list[Stake]) -> Role:
        shares = _shares(stakes)
        role = self._roles.get(shares)
        if role is None:
            role = self._roles[shares] = Role(shares, self.boards)
        return role

    def parts(self, code: Opcode) -> Parts:
        parts = self._parts.get(code)
        if parts is None:
            is_inert = code.kind & kinds.BUNDLE or (code.kind & kinds.META and self.is_lenient)
            parts = self._parts[code] = Parts([] if is_inert else self.rows, code, self)
        return parts

    def facts(self, instruction: Instruction) -> Facts:
        last = instruction.hazard_memo
        if isinstance(last, Facts):
            if last.table is self:
                return last
            last.table._displaced[instruction] = last
        facts = None if last is None else self._displaced.get(instruction)
        if facts is None:
            facts = Facts(instruction, self.parts(instruction.opcode), self)
        instruction.hazard_memo = facts
        return facts


_tables: Final[dict[tuple[Target, int], Table]] = {}


def table_for(target: Target, serves: int) -> Table:
    table = _tables.get((target, serves))
    if table is None:
        table = _tables[target, serves] = Table(target, serves, [])
    return table
