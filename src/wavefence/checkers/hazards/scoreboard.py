"""A conservative scoreboard of the registers that recent producers may have left at risk.

It may report a risk that is not there, but never misses one, so it affects speed and not findings.
Sets of register units are long integers, which are slow. Here each 32-bit register has a cell
instead, and an operand is the list of its cells, so the common case takes only machine words.
"""

from typing import Final

from wavefence.checkers.hazards.model import Clock
from wavefence.isa.registers import Register

_EPOCH: Final = 20  # ticks between two checks for expired rows; few rows have a longer distance


class Cell:
    def __init__(self, number: int) -> None:
        self.units = 3 << 2 * number
        self.rows = 0  # a bit for each row that may be at risk
        self.since = 0  # the tick of the youngest producer
        self.until = 0  # the tick from which no row is at risk


class HazardBoard:
    """The cells for the rows that count in one clock. `now` only grows, so stale cells need no reset."""

    def __init__(self, clock: Clock, index: int) -> None:
        self.clock = clock
        self.index = index
        self.now = 0
        self.open_after: list[int] = [0]  # by a number of ticks, the rows whose distance is greater
        self.epoch_end = 0
        self._cells: dict[int, Cell] = {}
        self._by_register: dict[Register, list[Cell]] = {}

    def add_row(self, bit: int, distance: int) -> None:
        self.open_after += [0] * (distance + 1 - len(self.open_after))
        for ticks in range(distance):
            self.open_after[ticks] |= bit

    def expire_all(self) -> None:
        self.now += len(self.open_after)

    def begin_epoch(self) -> int:
        """Returns the rows whose distance fits in an epoch. They expire unless the last one posted them."""
        self.epoch_end = self.now + _EPOCH
        return self.open_after[0] & ~self.open_after[min(_EPOCH, len(self.open_after) - 1)]

    def rows_at_risk(self, cell: Cell) -> int:
        return cell.rows & self.open_after[self.now - cell.since] if cell.until > self.now else 0

    def _cell(self, number: int) -> Cell:
        cell = self._cells.get(number)
        if cell is None:
            cell = self._cells[number] = Cell(number)
        return cell

    def cells_of(self, register: Register) -> list[Cell]:
        cells = self._by_register.get(register)
        if cells is None:
            numbers = range(register.key, (register.first + register.count + 1) >> 1)
            cells = self._by_register[register] = [self._cell(number) for number in numbers]
        return cells

    def cells_in(self, units: int) -> list[Cell]:
        cells: list[Cell] = []
        while units:
            cells.append(self._cell(units.bit_length() - 1 >> 1))
            units &= ~cells[-1].units
        return cells


class RegisterAccess:
    """The cells of one operand, and the rows that the instruction produces and consumes through it."""

    def __init__(
        self, board: HazardBoard, cells: list[Cell], produces: int, consumes: int, window: int
    ) -> None:
        self.board = board
        self.cells = cells
        self.produces = produces
        self.consumes = consumes
        self.window = window  # the longest distance of the rows that it produces

    def post(self, rows: int, age: int) -> None:
        """Record that these rows had a producer `age` ticks ago."""
        board = self.board
        since = board.now - age
        for cell in self.cells:
            cell.rows = board.rows_at_risk(cell) | rows
            cell.since = max(cell.since, since)
            cell.until = max(cell.until, since + self.window)

    def at_risk(self) -> int:
        rows = 0
        for cell in self.cells:
            if cell.rows & self.consumes:
                rows |= self.board.rows_at_risk(cell)
        return rows & self.consumes

    def rule_out(self, rows: int, units: int) -> None:
        for cell in self.cells:
            if cell.rows & rows and cell.units & units == cell.units:
                cell.rows &= ~rows
