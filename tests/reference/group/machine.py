"""Runs a work-group, and finds the pairs of accesses to one byte of LDS that can land in either order.

A pair counts if one of them writes and they are not both atomic. Within a wave, `ds` instructions land in
order and so does DMA before gfx1250, but neither is ordered with the other, and asynchronous copies are
ordered with nothing. A full counter is not taken to stall a wave.
"""

from collections import defaultdict
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from . import alu, schedules, wave
from .parser import parse
from .wave import ATOMIC, DS, READ, VMEM, WRITE, Access, Inputs

BETWEEN_WAVES = "between waves"
WITHIN_A_WAVE = "within a wave"
# Several waves write one place by one instruction:
DIFFERENT_VALUES = "one instruction, different values"
EQUAL_VALUES = "one instruction, equal values"
LOADED_VALUES = "one instruction, loaded values"


class Conflict(NamedTuple):
    kind: str
    lines: tuple
    waves: tuple
    byte: int
    inputs: Inputs

    @property
    def is_race(self):
        return self.kind not in (EQUAL_VALUES, LOADED_VALUES)

    def __str__(self):
        sides = [f"wave {wave} at line {line}" for wave, line in zip(self.waves, self.lines, strict=True)]
        return f"{self.kind}: {' and '.join(sides)}, byte {self.byte}, arguments {self.inputs.arguments}"


@lru_cache(maxsize=1 << 9)
def _values_by_byte(stored):
    """Lanes may write one byte too, and any of them may win."""
    addresses, lanes, width, parts = stored
    values = defaultdict(set)
    for lane, address in enumerate(alu.lanes_of(addresses).tolist()):
        for offset, vectors in parts if lanes >> lane & 1 else ():
            content = b"".join(vector[4 * lane : 4 * lane + 4] for vector in vectors)
            for byte in range(width):
                values[address + offset + byte].add(content[byte])
    return values


@lru_cache(maxsize=1 << 12)
def _differ(first, second, shared):
    ours, theirs = _values_by_byte(first), _values_by_byte(second)
    return any(ours[byte].isdisjoint(theirs[byte]) and shared >> byte & 1 for byte in ours.keys() & theirs)


def _kind(first, second, is_one_wave, shared):
    if is_one_wave:
        return WITHIN_A_WAVE
    if first.line != second.line:
        return BETWEEN_WAVES
    if first.stored is None or second.stored is None:
        return LOADED_VALUES
    return DIFFERENT_VALUES if _differ(first.stored, second.stored, shared) else EQUAL_VALUES


def unordered_pairs(traces):
    """Yields (wave, access, wave, access) for conflicting accesses that land in both orders."""
    by_wave = [[event for event in events if type(event) is Access] for events in traces]
    accesses = [(number, each) for number, own in enumerate(by_wave) for each in own]
    if not accesses:
        return
    kinds, queues = {READ: 0, ATOMIC: 1, WRITE: 2}, {DS: 1, VMEM: 2}
    rows = [
        (number, index, each.low, each.high, kinds[each.kind], queues.get(each.queue, 0))
        for number, own in enumerate(by_wave)
        for index, each in enumerate(own)
    ]
    waves, indexes, low, high, kind, queue = np.array(rows, dtype=np.int32).T
    # [a, b]: b can land before a, and starts below a's end. With its transpose, both orders and an overlap.
    overtakes = (indexes < np.array(schedules.horizons(traces))[:, waves]) & (low < high[:, None])
    a, b = np.nonzero(overtakes & overtakes.T)
    conflicts = (kind[a] != kind[b]) | (kind[a] == kinds[WRITE])
    are_in_order = (waves[a] == waves[b]) & (queue[a] == queue[b]) & (queue[a] != 0)
    kept = (a < b) & conflicts & ~are_in_order
    for first, second in zip(a[kept].tolist(), b[kept].tolist(), strict=True):
        if accesses[first][1].footprint & accesses[second][1].footprint:
            yield *accesses[first], *accesses[second]


class Machine:
    def __init__(self, text):
        self.kernel = parse(text)
        self.waves = -(-prod(self.kernel.size) // self.kernel.wave_size)
        self._steps = wave.decode(self.kernel)

    def traces(self, inputs):
        return [wave.events_of(self.kernel, self._steps, number, inputs) for number in range(self.waves)]

    def run(self, inputs):
        """One conflict for each kind and pair of lines. Raises `HangError` if the group cannot finish."""
        found = {}
        for one, first, other, second in unordered_pairs(self.traces(inputs)):
            shared = first.footprint & second.footprint
            key = _kind(first, second, one == other, shared), frozenset((first.line, second.line))
            if key not in found:
                byte = (shared & -shared).bit_length() - 1
                found[key] = Conflict(key[0], (first.line, second.line), (one, other), byte, inputs)
        return list(found.values())


def races(text, all_inputs):
    """The races of the first run that has any."""
    machine = Machine(text)
    for inputs in all_inputs:
        if found := [conflict for conflict in machine.run(inputs) if conflict.is_race]:
            return found
    return []
