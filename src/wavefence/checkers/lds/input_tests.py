"""Finds the comparisons whose outcome depends on the kernel's inputs.

A coarse run lets each of them go either way in each lane. That covers all that they can do, so it does not
matter to its verdict which ones are found, and one pass in the order of the code will do.
"""

from typing import Final

from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.registers import EXEC, SGPR_UNITS, TTMP, numbered

_GIVEN: Final = SGPR_UNITS | numbered(TTMP, 7).units | numbered(TTMP, 9).units  # pointers and the group's ids


def input_tests(function: Function) -> set[Site]:
    found: set[Site] = set()
    unknown, others = _GIVEN, ~EXEC.units
    for block in function.blocks:
        for site in block.sites:
            instruction = site.instruction
            if not instruction.writes:
                continue
            if instruction.kind & kinds.LOADS or instruction.reads & unknown:
                unknown |= instruction.writes & others
                if instruction.kind & kinds.SOPC or instruction.opcode.name.startswith(("V_CMP", "S_CMP")):
                    found.add(site)
            elif instruction.writes & unknown:
                unknown &= ~instruction.writes
    return found
