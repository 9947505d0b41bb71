"""For `explain`: the hazard windows that are open at one instruction, even if no consumer falls in them."""

from wavefence.checkers.hazards.model import CHECK, Hazard
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable, table_for
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site


class OpenWindow:
    def __init__(self, hazard: Hazard, producer: Site, units: int, passed: int) -> None:
        self.hazard = hazard
        self.producer = producer
        self.units = units  # those still at risk
        self.passed = passed  # ticks of the hazard's clock, on the shortest path
        self.length = hazard.distance  # the longest distance that a consumer needs
        self.has_consumer = False  # anywhere in the function


def _recent_producers(table: HazardTable, row: HazardRow, block: Block, position: int) -> list[OpenWindow]:
    found: dict[Site, OpenWindow] = {}
    # For each block, the units that have been looked for from its end, by the ticks until there.
    searched: dict[tuple[Block, int], int] = {}
    states = [(block, position, 0, -1)]
    for earlier, end, ticks, wanted in states:
        for site in reversed(earlier.sites[:end]):
            info = table.info(site.instruction)
            units = info.produced_units(row) & wanted
            if units and (site not in found or ticks < found[site].passed):
                found[site] = OpenWindow(row.hazard, site, units, ticks)
            wanted &= ~(units | (info.units(row.killer) if info.kills & row.bit else 0))
            ticks += info.ticks[row.clock]
            if info.clears & row.bit or ticks >= row.hazard.distance:
                break
        else:
            for predecessor in earlier.predecessors:
                done = searched.get((predecessor, ticks), 0)
                if wanted & ~done:
                    searched[predecessor, ticks] = done | wanted
                    states.append((predecessor, len(predecessor.sites), ticks, wanted & ~done))
    return list(found.values())


def _measure(window: OpenWindow, row: HazardRow, consumers: list[HazardInfo], table: HazardTable) -> None:
    """Where the distance depends on the pair, go by the consumers that the function has."""
    producer, condition = window.producer.instruction, row.hazard.condition
    met = [each.instruction for each in consumers if each.units(row.consumer) & window.units]
    met = [each for each in met if condition is None or condition(producer, each)]
    window.has_consumer = bool(met)
    if met:
        window.length = max([row.hazard.needed_between(producer, each, table.target) for each in met])


def open_windows(function: Function, block: Block, position: int) -> list[OpenWindow]:
    """A window with no fixed length counts only if the function has an instruction that could fall in it.

    Hazards that take more than two instructions have no window.
    """
    table = table_for(function, CHECK)
    distinct = dict.fromkeys([site.instruction for each in function.blocks for site in each.sites])
    infos = [table.info(instruction) for instruction in distinct]
    windows: list[OpenWindow] = []
    for row in table.rows:
        hazard = row.hazard
        if hazard.producer is None or hazard.pattern is not None or hazard.between is not None:
            continue
        consumers = [info for info in infos if info.consumes & row.bit]
        is_fixed = not row.is_lasting and hazard.distance_for is None and hazard.condition is None
        for window in _recent_producers(table, row, block, position):
            _measure(window, row, consumers, table)
            if window.passed < window.length and (window.has_consumer or is_fixed):
                windows.append(window)
    return windows
