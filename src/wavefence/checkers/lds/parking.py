"""Divergent loops and `else` arms, which keep no copy of the mask that EXEC had before them.

Compilers park the lanes that have left a loop, or that wait for the other arm, in a register R. All through
the region, `exec | R` is that earlier mask, and `s_or exec, exec, R` ends the region. The model holds the
mask in a shadow register of R, which exists only in the model. The end of the region is then a move from the
shadow, so a region that has nothing to do with LDS need not be run.
"""

from typing import Final

from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa.registers import PHYSICAL_UNITS, SCC, Register, without

_FIRST_SHADOW: Final = PHYSICAL_UNITS.bit_length() >> 1  # the key after those of all real registers
# SCC never holds a mask, so its bit in a set of parked registers is free to say that all lanes are on.
_ALL_LANES: Final = SCC.units


def _shadow_of(register: Register) -> int:
    return _FIRST_SHADOW + register.key


def _narrow(known: dict[Register, int], other: dict[Register, int]) -> bool:
    """Keep only what holds in both. Return whether that is less."""
    shrank = False
    for register, parked in list(known.items()):
        theirs = other.get(register)
        if theirs is None:
            del known[register]
        else:
            known[register] = parked & theirs
        shrank |= theirs is None or parked & theirs != parked
    return shrank


class Parking:
    """What holds at one place, on all paths. Sets of registers are register units."""

    def __init__(self, exec_mask: Register) -> None:
        self._exec = exec_mask
        self._parked = _ALL_LANES  # each register R of which `exec | R` equals the shadow
        self._inside = 0  # the masks that lie within EXEC
        # What `_parked` goes back to when EXEC is restored: from a register's shadow, or from a saved copy.
        self._after_region: dict[Register, int] = {}
        self._after_restore: dict[Register, int] = {}
        # What the last instruction did, as register keys, or -1.
        self.restored = -1  # the register to whose value it set EXEC
        self.shadow = self.shadow_source = -1  # the shadow to set just before it, and from which register

    @property
    def has_all_lanes(self) -> bool:
        return self._parked & _ALL_LANES != 0

    def copy(self) -> "Parking":
        copy = Parking(self._exec)
        copy._parked, copy._inside = self._parked, self._inside
        copy._after_region, copy._after_restore = self._after_region.copy(), self._after_restore.copy()
        return copy

    def join(self, other: "Parking") -> bool:
        parked, inside = self._parked & other._parked, self._inside & other._inside
        shrank = parked != self._parked or inside != self._inside
        self._parked, self._inside = parked, inside
        shrank |= _narrow(self._after_region, other._after_region)
        return _narrow(self._after_restore, other._after_restore) or shrank

    def forget(self, units: int) -> None:
        gone = without(units, _ALL_LANES)
        sets_exec = units & self._exec.units != 0
        self._parked = 0 if sets_exec else without(self._parked, gone)
        self._inside = 0 if sets_exec else without(self._inside, gone)
        for known in (self._after_region, self._after_restore):
            for register, parked in list(known.items()) if known else []:
                if register.units & units:
                    del known[register]
                elif parked & gone:
                    known[register] = without(parked, gone)

    def compare(self, result: Register, is_mask: bool) -> None:
        self.forget(result.units)
        if is_mask and not result.units & self._exec.units:
            self._inside |= result.units

    def _is_parked(self, register: Register) -> bool:
        return self._parked & register.units == register.units and register in self._after_region

    def _is_inside(self, source: Operand) -> bool:
        if source.kind == IMMEDIATE:
            return not source.value
        register = source.register
        is_whole = register.count == self._exec.count and self._inside & register.units == register.units
        return is_whole or register is self._exec

    def _park(self, register: Register, source: int, after: int) -> None:
        """`source` is the key of what `exec | register` equals. `after` is parked when the region ends."""
        self.forget(register.units)
        self._parked |= register.units
        self._after_region[register] = after & ~register.units
        if source != _shadow_of(register):
            self.shadow, self.shadow_source = _shadow_of(register), source

    def _set_exec(self, parked: int) -> None:
        self._parked, self._inside = parked, 0

    def write_mask(
        self, operation: str, result: Register, first: Operand, second: Operand, saved: int
    ) -> None:
        """For a register other than EXEC. `saved` are the copies of EXEC that it lies within."""
        is_first_inside, is_second_inside = self._is_inside(first), self._is_inside(second)
        other = second.register if is_first_inside else first.register
        is_beside_exec = self._exec in (first.register, second.register)
        is_inside = is_first_inside and (operation in ("MOV", "AND", "ANDN2") or is_second_inside)
        is_inside = is_inside or (is_second_inside and operation in ("AND", "ANDN1"))
        parked = self._parked
        if operation == "MOV" and first.kind == IMMEDIATE and not first.value:
            self._park(result, self._exec.key, parked)
        elif operation == "MOV" and first.register is self._exec:
            self.forget(result.units)
            self._after_restore[result] = parked & ~result.units
        elif operation == "MOV" and self._is_parked(first.register):
            self._park(result, _shadow_of(first.register), self._after_region[first.register])
        elif operation == "OR" and is_first_inside and self._is_parked(second.register):
            self._park(result, _shadow_of(second.register), self._after_region[second.register])
        elif operation == "OR" and is_second_inside and self._is_parked(first.register):
            self._park(result, _shadow_of(first.register), self._after_region[first.register])
        elif operation == "XOR" and is_beside_exec and other in self._after_restore and saved & other.units:
            self._park(result, other.key, self._after_restore[other])
        else:
            self.forget(result.units)
        if is_inside:
            self._inside |= result.units

    def save_exec(self, operation: str, result: Register, source: Register) -> None:
        parked = self._parked
        if operation == "ANDN2" and self._is_parked(source):  # the `else` arm starts, and `then` is parked
            self._park(result, _shadow_of(source), self._after_region[source])
            self._set_exec(result.units)
            return
        is_rejoined = operation == "OR" and self._is_parked(source)
        self.restored = _shadow_of(source) if is_rejoined else -1
        self._set_exec(self._after_region[source] if is_rejoined else 0)
        self.forget(result.units)
        self._after_restore[result] = parked & ~result.units
        self._inside = result.units if operation == "OR" else 0

    def write_exec(self, operation: str, first: Operand, second: Operand, is_restore: bool) -> None:
        """`is_restore` says that EXEC lies within the saved mask that it is joined with."""
        source = second if first.register is self._exec else first
        mask = source.register
        is_beside_exec = self._exec in (first.register, second.register) and mask is not self._exec
        takes_out = is_beside_exec and operation == ("ANDN2" if source is second else "ANDN1")
        if operation == "MOV" and first.kind == IMMEDIATE:
            self._set_exec(_ALL_LANES if first.value == -1 else 0)
        elif operation == "MOV" or is_restore:
            self.restored = mask.key if is_restore else -1
            self._set_exec(self._after_restore.get(mask, 0))
        elif operation == "OR" and is_beside_exec and self._is_parked(mask):
            self.restored = _shadow_of(mask)
            self._set_exec(self._after_region[mask])
        elif takes_out and self._is_parked(mask):
            self._set_exec(mask.units)
        elif (
            (takes_out or (operation == "XOR" and is_beside_exec)) and mask.count and self._is_inside(source)
        ):
            self._park(mask, self._exec.key, self._parked)
            self._set_exec(mask.units)
        else:
            self._set_exec(0)
