"""Finds the instructions that access LDS, synchronise, or decide when an access has finished."""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.relevance import has_flat_lds
from wavefence.checkers.lds.steps import Point
from wavefence.checkers.lds.swap_loops import mark_first_guesses
from wavefence.checkers.lds.uses import LdsUse, LdsUses
from wavefence.graph.dataflow import solve_bits
from wavefence.graph.flow import successor_indexes
from wavefence.ir.function import Block, Function
from wavefence.ir.operand import IMMEDIATE, use
from wavefence.isa.registers import M0
from wavefence.values.formulas import word_of


def _can_matter(function: Function, roles: int, points: list[list[Point]]) -> bool:
    """Barriers alone can only lack their partners."""
    if roles & uses.ACCESSES:
        return True
    if function.target.generation < 12:
        return False
    pairs = ([point.roles for point in each if point.roles & uses.USES_BARRIER] for each in points)
    return any(each != [uses.SIGNALS, uses.AWAITS] * (len(each) // 2) for each in pairs)


def _points_at(block: Block, position: int, found: LdsUse, has_aperture: bool) -> list[Point]:
    roles = 0 if found.roles & uses.IS_FLAT and not has_aperture else found.roles
    if roles == uses.SIGNALS | uses.AWAITS:
        return [Point(block, position, found, uses.SIGNALS), Point(block, position, found, uses.AWAITS)]
    point = Point(block, position, found, roles)
    if roles & uses.USES_BARRIER:
        instruction = point.site.instruction
        numbers = [each for each in instruction.operands if each.kind == IMMEDIATE]
        point.formulas = [word_of(numbers[0] if numbers else use(M0)), word_of(use(M0))]
        del point.formulas[1 if numbers and not roles & uses.INITIALISES else 2 :]
    return [point]


def points_of(function: Function, known: LdsUses) -> list[list[Point]]:
    """For each block; or none at all, if nothing in the function can go wrong."""
    has_aperture = has_flat_lds(function)
    points: list[list[Point]] = []
    roles = 0
    for block in function.blocks:
        found: list[Point] = []
        for position, site in enumerate(block.sites):
            if site.instruction.kind & uses.RELEVANT:
                each = known.of(site.instruction, function)
                if each.matters:
                    found += _points_at(block, position, each, has_aperture)
                    roles |= found[-1].roles
        points.append(found)
    if not _can_matter(function, roles, points):
        return []
    if roles & uses.ATOMIC:
        mark_first_guesses(function, points)
    return _without_idle_counts(function, points)


def _without_idle_counts(function: Function, points: list[list[Point]]) -> list[list[Point]]:
    """A wait, or a place on a counter, matters only where an access may be in flight on that counter."""
    kept = points.copy()

    def in_flight_after(index: int, queues: int) -> int:
        found = kept[index] = []
        for point in points[index]:
            if point.roles or queues & point.use.bears_on:
                found.append(point)
                queues &= ~point.use.drains
                if point.roles & uses.ACCESSES:
                    queues |= 1 << point.use.queue
        return queues

    solve_bits(successor_indexes(function), list(range(len(points))), in_flight_after)
    return kept
