"""Recognizes a missing early clobber in inline assembly.

A compiler may give an output the register of an input, unless the output is marked with `&`. If a load
writes that output and the same statement reads the input later, it looks like a missing wait. But the
code works only while the load is slow, and a wait would make the corruption certain.
"""

import re
from typing import Final

from wavefence.checkers.finding import Finding
from wavefence.formats.debug_lines import DebugLines
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.registers import PHYSICAL_UNITS, registers_in

_ADDRESSES: Final = ("vaddr", "saddr", "addr", "sbase", "srsrc", "rsrc", "soffset")
_SET_AT_LAUNCH: Final = r"s|v\[?[012]\b"  # SGPRs, and the work-item's IDs


def _is_address(instruction: Instruction, units: int) -> bool:
    return any(instruction.operand(name).units & units for name in _ADDRESSES)


def _is_input(before: list[Site], statement: list[Site], units: int) -> bool | None:
    """Whether these registers bring a value into the statement. None if the code does not tell.

    `statement` is its part up to the load, and `before` is the rest of the block before that.
    """
    for site in statement:
        if site.instruction.reads & units:
            return True
        if site.instruction.writes & units and site is not statement[-1]:
            return False
    for site in reversed(before):
        if site.instruction.writes & units:  # a compiler computes no value that nothing reads
            return True
        if site.instruction.reads & units:
            break
    return None


def _may_hold_a_value(function: Function, load: Site, units: int) -> bool:
    if not function.is_entry or re.match(_SET_AT_LAUNCH, registers_in(units)[0].assembly_name()):
        return True
    for block in function.blocks:
        for site in block.sites:
            if site is load:
                return False
            if site.instruction.writes & units:
                return True
    return False


def advice_for(found: Finding, function: Function, lines: DebugLines) -> str:
    """Empty if it is an ordinary missing wait."""
    load, use = found.producer, found.site
    units = 0 if load is None else load.instruction.writes & use.instruction.reads & PHYSICAL_UNITS
    key = lines.inline_statement(use, function) if units else None
    if load is None or key is None or lines.inline_statement(load, function) != key:
        return ""
    if (load.address, load.line) > (use.address, use.line):  # an earlier trip of a loop
        return ""
    sites = next((block.sites for block in function.blocks if load in block.sites), [load])
    start = end = sites.index(load)
    while start and lines.inline_statement(sites[start - 1], function) == key:
        start -= 1
    is_input = _is_input(sites[:start], sites[start : end + 1], units)
    if is_input is None and _is_address(use.instruction, units):
        is_input = True
    name = registers_in(units)[0].assembly_name()
    constraint = f'"=&{name[0] if name[0] in "va" and name[1] != "c" else "s"}"'
    if is_input and lines.marks_inline_assembly():
        return (
            f"{name} is an output and an input of one asm statement: mark the output {constraint}, "
            "since a wait would make the load overwrite the input every time"
        )
    if is_input or (
        is_input is None and lines.marks_inline_assembly() and _may_hold_a_value(function, load, units)
    ):
        return (
            f"if {name} is an input of the asm statement that loads it, mark the output {constraint}; "
            "if the loaded value is meant, add a wait to the statement"
        )
    return ""
