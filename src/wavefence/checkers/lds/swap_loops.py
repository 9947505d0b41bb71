"""Finds the reads that only give a compare-and-swap loop its first guess.

An atomic that the GPU lacks, such as an add of halves, becomes a plain read and such a loop. If another
wave's atomic makes the guess stale, the loop just goes round again.
"""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.steps import Point
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.registers import VECTOR_UNITS


def _is_move(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith(("V_MOV_B", "V_ACCVGPR_", "V_DUAL_MOV_B32_e32_X_MOV_B32"))


def _copies_after(instruction: Instruction, copies: int) -> int:
    written = instruction.writes & VECTOR_UNITS
    return copies | written if instruction.reads & copies and _is_move(instruction) else copies & ~written


def _is_first_guess(read: Point, swap: Point) -> bool:
    """Whether the swap gets its result, and nothing outside the loop can."""
    copies = read.site.instruction.writes & VECTOR_UNITS
    for site in read.block.sites[read.position + 1 :]:
        if site.instruction.reads & copies and not _is_move(site.instruction):
            return False
        copies = _copies_after(site.instruction, copies)
    kept, is_compared = copies, False
    for site in swap.block.sites:
        instruction = site.instruction
        if site is swap.site:
            is_compared = instruction.reads & copies != 0
        elif instruction.kind & kinds.STORES:
            return False
        copies, kept = _copies_after(instruction, copies), kept & ~instruction.writes
    return is_compared and not kept


def mark_first_guesses(points: list[list[Point]]) -> None:
    for swap in [each for block in points for each in block if each.roles & uses.ATOMIC]:
        loop, name = swap.block, swap.site.instruction.opcode.name
        if loop in loop.successors and ("CMPST" in name or "CMPSWAP" in name):
            for block in [each for each in loop.predecessors if each.successors == [loop]]:
                for read in points[block.index]:
                    if read.roles & ~uses.IS_FLAT == uses.READS and _is_first_guess(read, swap):
                        read.roles |= uses.FIRST_GUESS
