"""Queues of operations in flight: the lattice under every wait analysis.

An entry is the set of units that one operation guards. Its age is the number of entries after
it, which is the count that a wait may leave in flight and still retire it. Where paths join,
queues are laid over each other from the young end, so a unit keeps its youngest age on any path.
A queue has a largest age, where all older entries pile up; that makes the lattice finite.
"""

from typing import Final

_EMPTY: Final[list[int]] = []


class Queues:
    """A copy shares its queues with the original until either changes them."""

    def __init__(self, entries: list[list[int]], units: list[int], watched: int) -> None:
        self.entries = entries  # of each queue, oldest first
        self.units = units  # of each queue, all its entries together
        self.watched = watched  # of all queues
        self._owned = 0

    def copy(self) -> "Queues":
        self._owned = 0
        return Queues(self.entries.copy(), self.units.copy(), self.watched)

    def _own(self, queue: int) -> list[int]:
        if not self._owned >> queue & 1:
            self._owned |= 1 << queue
            self.entries[queue] = self.entries[queue].copy()
        return self.entries[queue]

    def length(self, queue: int) -> int:
        return len(self.entries[queue])

    def push(self, queue: int, units: int, largest_age: int) -> None:
        entries = self._own(queue)
        entries.append(units)
        if len(entries) > largest_age + 1:
            oldest = entries.pop(0)
            entries[0] |= oldest
        if units:
            self.units[queue] |= units
            self.watched |= units

    def age(self, queue: int, units: int) -> int:
        """The age of the youngest entry with any of these units. There must be one."""
        entries = self.entries[queue]
        position = len(entries) - 1
        while not entries[position] & units:
            position -= 1
        return len(entries) - 1 - position

    def keep(self, queue: int, count: int) -> None:
        """Retire all but the youngest `count` entries."""
        entries = self.entries[queue]
        if count == len(entries) - 1 and not entries[0]:  # as when a counter stays full
            self._own(queue).pop(0)
        elif count < len(entries):
            self.replace(queue, entries[len(entries) - count :])

    def release(self, queue: int, units: int, age: int) -> None:
        """The entries of this age and older stay in flight, but no longer guard these units."""
        entries = self.entries[queue]
        older = len(entries) - age
        self.replace(queue, [entry & ~units for entry in entries[:older]] + entries[older:])

    def replace(self, queue: int, entries: list[int]) -> None:
        self.entries[queue] = entries
        self._owned |= 1 << queue
        self.units[queue] = _union(entries)
        self.watched = _union(self.units)

    def join(self, other: "Queues") -> bool:
        """Merge the other in, and say whether any unit is now younger than it was."""
        grew = False
        for queue in range(len(self.entries)):
            theirs = other.entries[queue]
            if theirs and theirs is not self.entries[queue] and theirs != self.entries[queue]:
                grew |= self._join_queue(queue, theirs)
                self.units[queue] |= other.units[queue]
        self.watched |= other.watched
        return grew

    def _join_queue(self, queue: int, theirs: list[int]) -> bool:
        mine = self._own(queue)
        if len(mine) < len(theirs):
            mine[:0] = [0] * (len(theirs) - len(mine))
        grew = False
        younger = 0
        for age in range(1, len(theirs) + 1):
            entry, added = mine[-age], theirs[-age]
            if not grew:
                younger |= entry
                grew = added & younger != added
            if added != entry:
                mine[-age] = entry | added
        return grew


def empty_queues(count: int) -> Queues:
    return Queues([_EMPTY] * count, [0] * count, 0)


def _union(masks: list[int]) -> int:
    union = 0
    for mask in masks:
        if mask:
            union = union | mask if union else mask
    return union
