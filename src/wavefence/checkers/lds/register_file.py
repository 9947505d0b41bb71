"""What the registers hold in one state of a run.

A run copies, trims and compares these at every branch, so they are lists, with a slot for each register that
the run has used.
"""

from typing import Final

from wavefence.checkers.lds.steps import Liveness
from wavefence.values.terms import Term

# A VGPR that was written with some lanes off has two more entries, from this key on, which lies past those of
# all registers and shadows. They are the halves of the mask of the lanes for which its value holds.
GUARDS: Final = 1 << 11
_NO_SLOT: Final = -1


def guard_key(key: int, half: int) -> int:
    return GUARDS + 2 * key + half


def register_of(key: int) -> int:
    return key if key < GUARDS else key - GUARDS >> 1


class Value:
    """What one register holds in each wave. There is one object for each, so compare with `is`."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms  # just one, if it is the same in all
        self.digest = terms[0].number + terms[-1].number
        self.symbols = terms[0].symbols
        for term in terms:
            if term.symbols != self.symbols:
                self.symbols |= term.symbols

    def in_wave(self, wave: int) -> Term:
        return self.terms[wave if len(self.terms) > 1 else 0]


class _Slot:
    def __init__(self, key: int, index: int) -> None:
        self.key = key
        self.register = register_of(key)
        self.index = index


class Slots:
    """Those of one run."""

    def __init__(self) -> None:
        self.by_index: list[_Slot] = []
        self._by_key: list[_Slot | None] = []
        self._in_key_order: list[_Slot] = []

    def index_of(self, key: int) -> int:
        slot = self._by_key[key] if key < len(self._by_key) else None
        return _NO_SLOT if slot is None else slot.index

    def add(self, key: int) -> int:
        self._by_key += [None] * (key + 1 - len(self._by_key))
        slot = self._by_key[key] = _Slot(key, len(self.by_index))
        self.by_index.append(slot)
        return slot.index

    def in_key_order(self) -> list[_Slot]:
        if len(self._in_key_order) < len(self.by_index):
            self._in_key_order = sorted(self.by_index, key=lambda each: each.key)
        return self._in_key_order


class RegisterFile:
    def __init__(self, slots: Slots, values: list[Value | None]) -> None:
        self._slots = slots
        self.values = values  # by slot. It ends early if slots were added since it last grew

    def copy(self) -> "RegisterFile":
        return RegisterFile(self._slots, self.values.copy())

    def _at(self, index: int) -> Value | None:
        return self.values[index] if 0 <= index < len(self.values) else None

    def get(self, key: int) -> Value | None:
        return self._at(self._slots.index_of(key))

    def set(self, key: int, value: Value | None) -> None:
        index = self._slots.index_of(key)
        if value is None and self._at(index) is None:
            return
        if index == _NO_SLOT:
            index = self._slots.add(key)
        while len(self.values) <= index:
            self.values.append(None)
        self.values[index] = value

    def count(self) -> int:
        count = 0
        for value in self.values:
            if value is not None:
                count += 1
        return count

    def keys_by_wave(self) -> list[int]:
        """Those that hold another term in each wave."""
        slots = self._slots.by_index
        return [
            slots[at].key
            for at, value in enumerate(self.values)
            if value is not None and len(value.terms) > 1
        ]

    def keys_beside(self, other: "RegisterFile") -> list[int]:
        """In order, those in which the two differ, or hold something unknown."""
        keys: list[int] = []
        for slot in self._slots.in_key_order():
            mine = self._at(slot.index)
            if mine is not other._at(slot.index) or (mine is not None and mine.symbols):
                keys.append(slot.key)
        return keys

    def keep(self, live: Liveness) -> None:
        """Afterwards, equal files have equal lists."""
        values, end = self.values, 0
        for at, value in enumerate(values):
            if value is not None:
                if live.has(self._slots.by_index[at].register):
                    end = at + 1
                else:
                    values[at] = None
        if end < len(values):
            del values[end:]

    def digest(self) -> int:
        digest = 0
        for at, value in enumerate(self.values):
            if value is not None:
                digest += value.digest * (at + 1)
        return digest
