"""The hazard windows that are open at one instruction, whether or not anything falls into them."""

from wavefence.checkers.hazards.row import CHECK, Hazard
from wavefence.checkers.hazards.table import Facts, Row, Table, table_for
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site


class OpenWindow:
    def __init__(self, hazard: Hazard, producer: Site, units: int, passed: int) -> None:
        self.hazard = hazard
        self.producer = producer
        self.units = units  # those still at risk
        self.passed = passed  # ticks of the hazard's clock, on the shortest path
        self.length = hazard.distance  # the most that a consumer needs
        self.has_consumer = False  # anywhere in the function


def _recent_producers(table: Table, row: Row, block: Block, position: int) -> list[OpenWindow]:
    found: dict[Site, OpenWindow] = {}
    # For each block, the units that have been looked for from its end, by the ticks until there.
    searched: dict[tuple[Block, int], int] = {}
    walks = [(block, position, 0, -1)]
    for earlier, end, ticks, wanted in walks:
        for site in reversed(earlier.sites[:end]):
            facts = table.facts(site.instruction)
            units = facts.produced_units(row) & wanted
            if units and (site not in found or ticks < found[site].passed):
                found[site] = OpenWindow(row.hazard, site, units, ticks)
            wanted &= ~(units | (facts.units(row.hider) if facts.hides & row.bit else 0))
            ticks += facts.ticks[row.clock]
            if facts.clears & row.bit or ticks >= row.hazard.distance:
                break
        else:
            for predecessor in earlier.predecessors:
                done = searched.get((predecessor, ticks), 0)
                if wanted & ~done:
                    searched[predecessor, ticks] = done | wanted
                    walks.append((predecessor, len(predecessor.sites), ticks, wanted & ~done))
    return list(found.values())


def _measure(window: OpenWindow, row: Row, consumers: list[Facts], table: Table) -> None:
    """Where the distance depends on the pair, go by the consumers that the function has."""
    producer, meets, needs = window.producer.instruction, row.hazard.meets, row.hazard.needs
    met = [each.instruction for each in consumers if each.units(row.consumer) & window.units]
    met = [each for each in met if meets is None or meets(producer, each)]
    window.has_consumer = bool(met)
    if needs is not None and met:
        window.length = max([needs(producer, each, table.target) for each in met])


def open_windows(function: Function, block: Block, position: int) -> list[OpenWindow]:
    """A window with no fixed length counts only if the function has an instruction that could fall in it.

    Hazards that take more than two instructions have no window.
    """
    table = table_for(function.target, CHECK)
    distinct = dict.fromkeys([site.instruction for each in function.blocks for site in each.sites])
    every_facts = [table.facts(instruction) for instruction in distinct]
    windows: list[OpenWindow] = []
    for row in table.rows:
        hazard = row.hazard
        if hazard.producer is None or hazard.pattern is not None or hazard.between is not None:
            continue
        consumers = [facts for facts in every_facts if facts.consumes & row.bit]
        is_fixed = not row.is_lasting and hazard.needs is None and hazard.meets is None
        for window in _recent_producers(table, row, block, position):
            _measure(window, row, consumers, table)
            if window.passed < window.length and (window.has_consumer or is_fixed):
                windows.append(window)
    return windows
