"""One GPU's hazards as numbered rows, and each distinct instruction as bit masks of those rows.

Matchers run at the coarsest level that allows it: once for an opcode, once for a register in a class
of operand, and only then for an instruction. Exact register units are computed when a search asks.
A table holds scoreboards and caches, so it belongs to one context: get it from `table_for`.
"""

from typing import Final

from wavefence.checkers.hazards.model import (
    CHECK,
    NEVER,
    NO_OPERANDS,
    PASS,
    Clock,
    Hazard,
    Matcher,
    Predicate,
    all_known_rules,
    clobbered_by,
)
from wavefence.checkers.hazards.rules.families import hazards_of
from wavefence.checkers.hazards.scoreboard import HazardBoard, RegisterAccess
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import DEF, IMPLICIT, REGISTER, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import Register, without
from wavefence.isa.target import Target

_UNKNOWN: Final = -1
_NO_MATCHER: Final = -1
_NULL_UNITS: Final = registers.named("sgpr_null64").units
_NO_UNITS_YET: Final[list[int]] = []
_CLASSES_PER_POSITION: Final = 32  # room for an operand's register file and its DEF and IMPLICIT flags

# An operand's effect on one board: (board index, rows produced, rows consumed, longest produced distance).
BoardMasks = tuple[int, int, int, int]


class Matchers:
    """Those of one table, numbered. Nothing refers back to a table, so it is freed without the collector."""

    def __init__(self, target: Target, is_for_check: bool) -> None:
        self.known: list[Matcher] = []
        self._target = target
        self._is_for_check = is_for_check

    def index_of(self, matcher: Matcher | None) -> int:
        if matcher is None:
            return _NO_MATCHER
        if matcher not in self.known:
            self.known.append(matcher)
        return self.known.index(matcher)

    def units_of(self, index: int, instruction: Instruction) -> int:
        units = self.known[index].units_of(instruction, self._target)
        # The null register holds nothing, though LLVM takes it for a register.
        return without(units, _NULL_UNITS) if self._is_for_check else units


class HazardRow:
    """A hazard with its bit, and the indices of its matchers and clock, in one table."""

    def __init__(self, hazard: Hazard, index: int, table: "HazardTable") -> None:
        self.hazard = hazard
        self.index = index
        self.bit = 1 << index
        self.producer = table.matchers.index_of(hazard.producer)
        self.consumer = table.matchers.index_of(hazard.consumer)
        self.killed_by = hazard.killed_by or (hazard.also_killed_by if table.is_lenient else None)
        self.killer = table.matchers.index_of(self.killed_by)
        self.board = table.board_for(hazard.clock)
        self.board.add_row(self.bit, hazard.distance)
        self.clock = self.board.index
        self.is_lasting = hazard.clock is NEVER


class RowPredicate:
    """A predicate that rows share, and the rows that an instruction which passes it clears or counts for."""

    def __init__(self, test: Predicate) -> None:
        self.test = test
        self.clears = 0
        self.counted = 0


class RuleEndpoint:
    """An opcode as the producer or the consumer of one row."""

    def __init__(self, row: HazardRow, matcher: Matcher, window: int) -> None:
        self.row = row
        self.matcher = matcher
        self.window = window  # how many ticks the producer stays a risk; 0 for a consumer


def _board_masks(endpoints: list[RuleEndpoint]) -> tuple[BoardMasks, ...]:
    by_board: dict[int, BoardMasks] = {}
    for endpoint in endpoints:
        clock, bit = endpoint.row.clock, endpoint.row.bit
        _, produces, consumes, window = by_board.get(clock, (clock, 0, 0, 0))
        if endpoint.window:
            by_board[clock] = (clock, produces | bit, consumes, max(window, endpoint.window))
        else:
            by_board[clock] = (clock, produces, consumes | bit, window)
    return tuple(by_board.values())


class OperandClass:
    """Operands that produce and consume the same rows. They share their accesses for each register."""

    def __init__(self, masks: tuple[BoardMasks, ...], boards: list[HazardBoard]) -> None:
        self._masks = [(boards[clock], made, used, window) for clock, made, used, window in masks]
        self._by_register: dict[Register, list[RegisterAccess]] = {}
        self._by_units: dict[int, list[RegisterAccess]] = {}

    def accesses_of(self, register: Register) -> list[RegisterAccess]:
        accesses = self._by_register.get(register)
        if accesses is None:
            accesses = self._by_register[register] = [
                RegisterAccess(board, board.cells_of(register), produces, consumes, window)
                for board, produces, consumes, window in self._masks
            ]
        return accesses

    def accesses_in(self, units: int) -> list[RegisterAccess]:
        accesses = self._by_units.get(units)
        if accesses is None:
            accesses = self._by_units[units] = [
                RegisterAccess(board, board.cells_in(units), produces, consumes, window)
                for board, produces, consumes, window in self._masks
            ]
        return accesses


class OpcodeHazards:
    """The rows in which an opcode can take part."""

    def __init__(self, rows: list[HazardRow], code: Opcode, table: "HazardTable") -> None:
        self.consumer_in: list[HazardRow] = []
        self.produces = 0
        self.consumes = 0
        self.kills = 0
        self.usual_ticks: list[int] = []
        self._code = code
        self._classes: list[OperandClass | None] = [None] * (_CLASSES_PER_POSITION * (len(code.slots) + 1))
        endpoints: list[RuleEndpoint] = []
        for row in rows:
            producer, consumer = row.hazard.producer, row.hazard.consumer
            if producer is not None and producer.opcodes(code):
                endpoints.append(RuleEndpoint(row, producer, table.window_of(row.hazard, producer, code)))
                self.produces |= row.bit
            if consumer.opcodes(code):
                endpoints.append(RuleEndpoint(row, consumer, 0))
                self.consumer_in.append(row)
                self.consumes |= row.bit
            if row.killed_by is not None and row.killed_by.opcodes(code):
                self.kills |= row.bit
        self.conditional = [each for each in endpoints if each.window and each.matcher.when is not None]
        self._picking = [each for each in endpoints if each.matcher.pick is not None]
        self._by_role = [
            each for each in endpoints if each.matcher.pick is None and each.matcher.roles != NO_OPERANDS
        ]
        self._fixed: list[RegisterAccess] = []
        fixed = [each for each in endpoints if each.matcher.roles == NO_OPERANDS]
        for units in {each.matcher.units for each in fixed}:
            alike = [each for each in fixed if each.matcher.units == units]
            self._fixed += table.operand_class(alike).accesses_in(units)

    def accesses(self, instruction: Instruction, table: "HazardTable") -> list[RegisterAccess]:
        accesses = self._fixed.copy()
        for position, operand in enumerate(instruction.operands):
            if operand.kind == REGISTER:
                for access in self._class_of(operand, position, table).accesses_of(operand.register):
                    accesses.append(access)
        for endpoint in self._picking:
            units = endpoint.matcher.units_from(instruction)
            accesses += table.operand_class([endpoint]).accesses_in(units)
        if instruction.kind & kinds.CALL:
            writers = [each for each in self._by_role if each.matcher.takes_clobbers]
            accesses += table.operand_class(writers).accesses_in(clobbered_by(instruction))
        return accesses

    def _class_of(self, operand: Operand, position: int, table: "HazardTable") -> OperandClass:
        position = min(position, len(self._code.slots))
        file_and_role = operand.register.file * 4 + (operand.flags & (DEF | IMPLICIT))
        key = position * _CLASSES_PER_POSITION + file_and_role
        operand_class = self._classes[key]
        if operand_class is None:
            endpoints = [each for each in self._by_role if each.matcher.takes(self._code, position, operand)]
            operand_class = self._classes[key] = table.operand_class(endpoints)
        return operand_class


class HazardInfo:
    """One distinct instruction as masks of rows. `produces` and `consumes` are over-approximations."""

    def __init__(self, instruction: Instruction, by_opcode: OpcodeHazards, table: "HazardTable") -> None:
        target = table.target
        self.instruction = instruction
        self.consumer_in = by_opcode.consumer_in
        self.produces = by_opcode.produces
        self.consumes = by_opcode.consumes
        self.kills = by_opcode.kills
        self.accesses = by_opcode.accesses(instruction, table)
        self._matchers = table.matchers
        self._units = _NO_UNITS_YET
        for endpoint in by_opcode.conditional:
            when = endpoint.matcher.when
            if when is not None and not when(instruction, target):
                self.produces &= ~endpoint.row.bit
        self.clears = 0
        self.counted = 0  # the rows whose `between` counts it
        for each in table.tests:
            if each.test(instruction, target):
                self.clears |= each.clears
                self.counted |= each.counted
        self.ticks = [board.clock.ticks(instruction, target) for board in table.boards]
        if self.ticks == by_opcode.usual_ticks:
            self.ticks = by_opcode.usual_ticks  # one list for many stays in the processor's cache
        else:
            by_opcode.usual_ticks = self.ticks

    def units(self, matcher: int) -> int:
        if self._units is _NO_UNITS_YET:
            self._units = [_UNKNOWN] * len(self._matchers.known)
        units = self._units[matcher]
        if units < 0:
            units = self._units[matcher] = self._matchers.units_of(matcher, self.instruction)
        return units

    def produced_units(self, row: HazardRow) -> int:
        return self.units(row.producer) if self.produces & row.bit else 0


class HazardTable:
    def __init__(self, target: Target, used_by: int, extra: list[Hazard]) -> None:
        self.target = target
        self.is_for_check = used_by == CHECK
        # Whether to accept every mitigation that some source accepts, and to apply the severity overrides.
        self.is_lenient = self.is_for_check and all_known_rules(target)
        self.matchers = Matchers(target, self.is_for_check)
        self.boards: list[HazardBoard] = []
        self.tests: list[RowPredicate] = []
        hazards = [hazard for hazard in hazards_of(target) + extra if hazard.used_by & used_by]
        self.rows = [HazardRow(hazard, index, self) for index, hazard in enumerate(hazards)]
        self.distances = [hazard.distance for hazard in hazards]
        self.unconditional = sum([row.bit for row in self.rows if row.hazard.producer is None])
        for row in self.rows:
            self._add_tests(row)
        self._classes: dict[tuple[BoardMasks, ...], OperandClass] = {}
        self._by_opcode: dict[Opcode, OpcodeHazards] = {}
        self._infos: dict[Instruction, HazardInfo] = {}
        self._nops: dict[int, Instruction] = {}

    def board_for(self, clock: Clock) -> HazardBoard:
        for board in self.boards:
            if board.clock is clock:
                return board
        self.boards.append(HazardBoard(clock, len(self.boards)))
        return self.boards[-1]

    def _add_tests(self, row: HazardRow) -> None:
        hazard = row.hazard
        if hazard.cleared_by is not None:
            self._row_test(hazard.cleared_by).clears |= row.bit
        if hazard.also_cleared_by is not None and self.is_lenient:
            self._row_test(hazard.also_cleared_by).clears |= row.bit
        if hazard.between is not None:
            self._row_test(hazard.between.test).counted |= row.bit

    def _row_test(self, test: Predicate) -> RowPredicate:
        for each in self.tests:
            if each.test is test:
                return each
        self.tests.append(RowPredicate(test))
        return self.tests[-1]

    def window_of(self, hazard: Hazard, producer: Matcher, code: Opcode) -> int:
        window = producer.window
        if window is None or self.target.has("llvm22-first-path"):
            return hazard.distance  # LLVM's search can apply one producer's distance to another
        return min(max([window(code, member) for member in self.target.members]), hazard.distance)

    def operand_class(self, endpoints: list[RuleEndpoint]) -> OperandClass:
        masks = _board_masks(endpoints)
        operand_class = self._classes.get(masks)
        if operand_class is None:
            operand_class = self._classes[masks] = OperandClass(masks, self.boards)
        return operand_class

    def by_opcode(self, code: Opcode) -> OpcodeHazards:
        by_opcode = self._by_opcode.get(code)
        if by_opcode is None:
            is_ignored = code.kind & kinds.BUNDLE or (code.kind & kinds.META and self.is_lenient)
            by_opcode = self._by_opcode[code] = OpcodeHazards([] if is_ignored else self.rows, code, self)
        return by_opcode

    def info(self, instruction: Instruction) -> HazardInfo:
        info = self._infos.get(instruction)
        if info is None:
            info = HazardInfo(instruction, self.by_opcode(instruction.opcode), self)
            self._infos[instruction] = info
        return info

    def s_nops(self, wait_states: int, longest: int) -> list[Instruction]:
        """The fewest s_nops that give so many wait states. They are shared, so each is analysed once."""
        nops: list[Instruction] = []
        while wait_states > 0:
            count = min(wait_states, longest)
            if count not in self._nops:
                self._nops[count] = build("S_NOP", count - 1)
            nops.append(self._nops[count])
            wait_states -= count
        return nops


def _check_table(target: Target) -> HazardTable:
    return HazardTable(target, CHECK, [])


def _pass_table(target: Target) -> HazardTable:
    return HazardTable(target, PASS, [])


def table_for(function: Function, used_by: int) -> HazardTable:
    return function.context.get_for(_check_table if used_by == CHECK else _pass_table, function.target)
