"""Finds the reads that only give a compare-and-swap loop its first guess.

An atomic that the GPU lacks, such as an add of halves, becomes a plain read and such a loop. If another
wave's atomic makes the guess stale, the loop just goes round again.
"""

import re
from typing import Final

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.steps import Point
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, keys_in
from wavefence.isa.registers import VECTOR_UNITS
from wavefence.values.formulas import SemanticsCache

_SWAP: Final = re.compile("CMPST|CMPSWAP")
_EQUALITY: Final = re.compile("V_CMPX?_(EQ|NE)_[IU](32|64)")


class _Flow:
    """Where a value goes in straight-line code. Sets of registers are register units."""

    def __init__(self, semantics: SemanticsCache, units: int) -> None:
        self._semantics = semantics
        self.copies = units
        self.dependents = units  # the copies, and all that is computed from them

    def overwrite(self, units: int) -> None:
        self.copies &= ~units
        self.dependents &= ~units

    def follow(self, instruction: Instruction) -> None:
        copies = dependents = 0
        for key in keys_in(instruction.writes) if instruction.reads & self.dependents else []:
            formula = self._semantics.of(instruction).results.get(key, NOT_FOLLOWED)
            if formula.operation == op.REGISTER and formula.reads & self.copies:
                copies |= op.units_of(key)
            if not formula.is_known or formula.reads & self.dependents:
                dependents |= op.units_of(key)
        self.overwrite(instruction.writes)
        self.copies |= copies
        self.dependents |= dependents


def _expected(swap: Instruction) -> int:
    """The registers that it compares with memory."""
    name = swap.opcode.name
    if name.startswith("DS_"):
        return swap.operand("data1" if "CMPSTORE" in name else "data0").units
    both = swap.operand("vdata").units
    return both & both << both.bit_count() // 2


def _copies_at_end(read: Point, semantics: SemanticsCache) -> int:
    """Of its result, at the end of its block. 0 if that is put to any other use on the way."""
    guess = _Flow(semantics, read.site.instruction.writes & VECTOR_UNITS)
    for site in read.block.sites[read.position + 1 :]:
        instruction = site.instruction
        if instruction.reads & guess.copies and not instruction.kind & kinds.VALU:
            return 0
        guess.follow(instruction)
        if guess.dependents != guess.copies:
            return 0
    return guess.copies


def _is_first_guess(read: Point, swap: Point, semantics: SemanticsCache) -> bool:
    """Whether the swap expects its result, the loop tests if that was right, and a retry forgets it."""
    expected = _expected(swap.site.instruction)
    guess = _Flow(semantics, _copies_at_end(read, semantics))
    found, success = _Flow(semantics, 0), _Flow(semantics, 0)
    carried, written = guess.copies, 0  # the registers whose values come from before a trip, and the others
    for site in swap.block.sites:
        instruction, reads = site.instruction, site.instruction.reads
        carried |= reads & ~written
        written |= instruction.writes
        if site is swap.site:
            if expected & ~guess.copies:
                return False
            guess.overwrite(instruction.writes)
            found = _Flow(semantics, instruction.writes & VECTOR_UNITS)
        elif instruction.kind & kinds.STORES:
            return False
        elif reads & guess.copies and reads & found.copies and _EQUALITY.match(instruction.opcode.name):
            guess.overwrite(instruction.writes)
            success = _Flow(semantics, instruction.writes)
        else:
            for each in (guess, found, success):
                each.follow(instruction)
    is_whole = expected.bit_count() == (read.site.instruction.writes & VECTOR_UNITS).bit_count()
    is_tested = swap.block.sites[-1].instruction.reads & success.dependents != 0
    return is_whole and is_tested and not guess.dependents & carried


def mark_first_guesses(function: Function, points: list[list[Point]]) -> None:
    semantics = function.context.get_for(SemanticsCache, function.target)
    for swap in [each for block in points for each in block if each.roles & uses.ATOMIC]:
        loop = swap.block
        if loop in loop.successors and _SWAP.search(swap.site.instruction.opcode.name):
            for block in [each for each in loop.predecessors if each.successors == [loop]]:
                for read in points[block.index]:
                    if read.roles & ~uses.IS_FLAT == uses.READS and _is_first_guess(read, swap, semantics):
                        read.roles |= uses.FIRST_GUESS
