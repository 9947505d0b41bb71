"""Finds the comparisons whose outcome depends on the kernel's inputs.

A coarse run lets each of them go either way in each lane. That covers all that they can do, so it does not
matter to its verdict which ones are found, and one pass in the order of the code will do.
"""

from typing import Final

from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.registers import EXEC, SGPR_UNITS, TTMP, numbered, without

_GIVEN: Final = SGPR_UNITS | numbered(TTMP, 7).units | numbered(TTMP, 9).units  # pointers and the group's ids


def input_tests(function: Function) -> set[Site]:
    found: set[Site] = set()
    unknown = _GIVEN
    for block in function.blocks:
        for site in block.sites:
            instruction = site.instruction
            kind = instruction.kind
            if kind & (kinds.MAI | kinds.WMMA | kinds.SOPP):  # many, and of no account here
                continue
            if kind & kinds.LOADS:
                unknown |= instruction.writes
            elif not instruction.reads & unknown:
                unknown = without(unknown, instruction.writes)
            elif kind & kinds.SALU or instruction.opcode.name.startswith("V_CMP"):
                unknown |= without(instruction.writes, EXEC.units)
                if "_CMP" in instruction.opcode.name or kind & kinds.SOPC:
                    found.add(site)
            else:
                unknown |= instruction.writes
    return found
