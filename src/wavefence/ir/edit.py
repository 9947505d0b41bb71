"""Changes to code, stated apart from any format so that each can apply them to its own text."""

import re
from typing import Final

from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.kernel import DeclaredAt
from wavefence.ir.operand import SYMBOL, Operand, symbol
from wavefence.isa import kinds

INSERT_BEFORE: Final = 0  # after any label, so that every path to the site runs it
INSERT_AFTER: Final = 1
REPLACE: Final = 2  # with no instructions, this deletes


class Edit:
    def __init__(self, action: int, site: Site, instructions: list[Instruction]) -> None:
        self.action = action
        self.site = site
        self.instructions = instructions
        # For a wait that is lowered: where it is needed, should its own line be one that cannot change.
        self.needed_at: Site | None = None


class RaiseNumber:
    """A larger count or size in a kernel's descriptor or metadata."""

    def __init__(self, name: str, at: DeclaredAt | None, old: int, new: int) -> None:
        self.name = name  # a directive such as `.amdhsa_next_free_vgpr`, or a key such as `.vgpr_count`
        self.at = at  # None if no line states it
        self.old = old
        self.new = new


_WAIT_BYTES: Final = 4
_GLOBAL: Final = r'((?:target-flags\([^)]*\) )?@(?:"[^"]*"|[-\w$.]+))(?: ([-+]) (\d{1,20}))?'


def offsets_after_wait(sites: list[Site], position: int) -> list[Edit]:
    """The replacements that a new wait just before this position calls for.

    In MIR, the addresses in an s_getpc bundle count from the s_getpc, so a wait among them moves them.
    """
    start = position
    while sites[start].bundled:
        start -= 1
    if sites[start].instruction.kind & kinds.BUNDLE:
        start += 1
    if start >= position or sites[start].instruction.opcode.name != "S_GETPC_B64":
        return []
    edits: list[Edit] = []
    while position < len(sites) and sites[position].bundled:
        instruction = sites[position].instruction
        operands = [_moved(operand) for operand in instruction.operands]
        if operands != instruction.operands:
            edits.append(Edit(REPLACE, sites[position], [instruction.with_operands(operands)]))
        position += 1
    return edits


def _moved(operand: Operand) -> Operand:
    match = re.fullmatch(_GLOBAL, operand.text) if operand.kind == SYMBOL else None
    if match is None:
        return operand
    offset = (int(match[2] + match[3]) if match[2] else 0) + _WAIT_BYTES
    return symbol(f"{match[1]} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else match[1])
