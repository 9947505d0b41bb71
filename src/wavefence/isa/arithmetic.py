"""Operations on 32-bit words, and expressions made of them over registers."""

from typing import Final

from wavefence.isa.constants import signed

WORD: Final = 0xFFFF_FFFF
SIGN: Final = 0x8000_0000
_KEYS_IN_A_WORD: Final = 30

# Leaves.
CONSTANT: Final = 0
REGISTER: Final = 1
UNKNOWN: Final = 2
LANE: Final = 3  # the lane's number in its wave
# These combine two words. A comparison gives 0 or 1.
ADD: Final = 4
SUBTRACT: Final = 5
MULTIPLY: Final = 6
MULTIPLY_HIGH: Final = 7
SHIFT_LEFT: Final = 8
SHIFT_RIGHT: Final = 9
SHIFT_SIGNED: Final = 10
AND: Final = 11
OR: Final = 12
XOR: Final = 13
EQUAL: Final = 14
BELOW: Final = 15  # unsigned
LESS: Final = 16  # signed
COUNT_BELOW: Final = 17  # how many bits of the first word lie below the position that the second gives
REVERSE: Final = 18  # the first word's bits in the opposite order
# These work across the lanes of a wave.
BALLOT: Final = 19  # one half of the mask of lanes in which the first is not 0
ACTIVE: Final = 20  # the same half of such a mask and of EXEC
LANE_BIT: Final = 21  # the lane's own bit of a mask, given as two halves
READ_LANE: Final = 22
ANY_LANE: Final = 23  # whether a mask is not 0. One that is a copy of the second, EXEC, never is
# The second operand if the first is not 0, or else the third.
SELECT: Final = 24


def fold(operation: int, left: int, right: int) -> int:
    """One of the operations that combine two words."""
    if operation == ADD:
        return left + right & WORD
    if operation == AND:
        return left & right
    if operation == SHIFT_LEFT:
        return left << (right & 31) & WORD
    if operation == SHIFT_RIGHT:
        return left >> (right & 31)
    if operation == MULTIPLY:
        return left * right & WORD
    if operation == OR:
        return left | right
    if operation == XOR:
        return left ^ right
    if operation == SUBTRACT:
        return left - right & WORD
    if operation == SHIFT_SIGNED:
        return signed(left, 32) >> (right & 31) & WORD
    if operation == MULTIPLY_HIGH:
        return left * right >> 32
    if operation == COUNT_BELOW:
        return 0 if right >= SIGN else (left & (1 << min(right, 32)) - 1).bit_count()
    if operation == REVERSE:
        return int(f"{left:032b}"[::-1], 2)
    if operation == EQUAL:
        return int(left == right)
    return int(left < right if operation == BELOW else left ^ SIGN < right ^ SIGN)


def units_of(key: int) -> int:
    """A 32-bit register's key is half the number of its first unit."""
    return 3 << 2 * key


def keys_in(units: int) -> list[int]:
    """Highest first. It takes off a machine word at a time, since each step on a long integer is slow."""
    keys: list[int] = []
    while units:
        first = max(units.bit_length() - _KEYS_IN_A_WORD * 2 + 1 >> 1, 0)
        word = units >> 2 * first
        units = units ^ word << 2 * first if first else 0
        while word:
            key = word.bit_length() - 1 >> 1
            keys.append(first + key)
            word &= (1 << 2 * key) - 1
    return keys


class Formula:
    def __init__(self, operation: int, value: int, operands: list["Formula"]) -> None:
        self.operation = operation
        self.value = value  # a constant, or a register's key
        self.operands = operands
        self.reads: int = units_of(value) if operation == REGISTER else 0
        self.is_known: bool = operation != UNKNOWN
        for operand in operands:
            if operand.reads:  # a long integer is shared where it can be
                self.reads = self.reads | operand.reads if self.reads else operand.reads
            self.is_known &= operand.is_known


NOT_FOLLOWED: Final = Formula(UNKNOWN, 0, [])
