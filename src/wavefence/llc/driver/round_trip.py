"""Repairs that let llc 22 read its own late MIR as the code that it was.

Source: what LLVM's MIRPrinter.cpp writes, held against what MIRParser.cpp and
GCNTargetMachine::parseMachineFunctionInfo restore.
"""

import re
from typing import Final

from wavefence.ir.function import Function
from wavefence.llc.driver.mir_text import FunctionText, MirText

_IMPLICIT_VCC_LO: Final = re.compile(r"(implicit(?:-def)? (?:[a-z]+ )*\$vcc)_lo\b")
_UNNAMED_OR_STRING: Final = re.compile(r'"[^"\n]*"|@(\d+)\b')
# A memory operand's metadata that llc printed as an address, for want of a number.
_UNNUMBERED_METADATA: Final = re.compile(r", ![\w.]+ <0x[0-9a-f]+>")
_UNREAD_FIELDS: Final = ("failedISel", "scratchReservedForDynamicVGPRs")


def name_unnamed_globals(mir: MirText, callees_first: bool) -> list[str]:
    """MIR finds a function by name. These get the symbols that llc would have printed, which are returned."""
    if all(function.name for function in mir.functions):
        return []
    spellings = mir.call_order() if callees_first else list(mir.emitted())
    unnamed = iter([spelling for spelling in spellings if spelling.isdigit()])
    symbols: dict[str, str] = {}

    def symbol(number: str) -> str:
        return symbols.setdefault(number, f"__unnamed_{len(symbols) + 1}")

    def renamed(match: re.Match[str]) -> str:
        return "@" + symbol(match[1]) if match[1] else match[0]

    for function in mir.functions:
        if not function.name:
            function.set("name", symbol(next(unnamed)))
        function.body = _UNNAMED_OR_STRING.sub(renamed, function.body)
    mir.ir = _UNNAMED_OR_STRING.sub(renamed, mir.ir)
    return list(symbols.values())


def drop_unnumbered_metadata(mir: MirText) -> None:
    for function in mir.functions:
        if "<0x" in function.body:
            function.body = _UNNUMBERED_METADATA.sub("", function.body)


def unread_fields(function: FunctionText) -> dict[str, str]:
    """The header fields that do not outlast a hand-off, to be put back after each."""
    return {key: function.get(key) for key in _UNREAD_FIELDS if function.get(key)}


def make_readable(text: FunctionText, code: Function) -> None:
    _renumber_scavenge_slot(text)
    if "mmra !" in text.body:
        # The parser knows no mmra, so it travels as a note that means nothing on this target.
        text.body = re.sub(r"(pcsections !\d+, )?mmra (!\d+)", _as_heap_marker, text.body)
    if code.target.wave32:
        # The parser insists on the opcode's own $vcc, and narrows it again afterwards.
        lines = text.body.split("\n")
        text.body = "\n".join([_widen_vcc(line) if "$vcc_lo" in line else line for line in lines])


def _renumber_scavenge_slot(text: FunctionText) -> None:
    """A long branch may spill to this slot. The parser takes its number for a place among the live ones."""
    slot = re.search(r"%(fixed-)?stack\.(\d+)", text.get("scavengeFI"))
    if slot is None:
        return
    listed = re.search(rf"(?m)^{'fixedStack' if slot[1] else 'stack'}:.*\n((?: .*\n)*)", text.header)
    numbers = re.findall(r"\bid: *(\d+)", listed[1].replace("stack-id:", "")) if listed else []
    if slot[2] not in numbers:
        text.drop("scavengeFI")
    elif slot[1]:  # these are made in reverse
        text.set("scavengeFI", f"'%fixed-stack.{numbers[::-1].index(slot[2])}'")
    else:
        text.set("scavengeFI", f"'%stack.{numbers.index(slot[2])}'")


def _as_heap_marker(match: re.Match[str]) -> str:
    return f"heap-alloc-marker {match[2]}" + (", " + match[1].removesuffix(", ") if match[1] else "")


def restore(mir: MirText, unread: dict[str, dict[str, str]]) -> None:
    """Undo the disguises in what llc gave back. `unread` has each function's `unread_fields`, in order."""
    mir.sort_functions(list(unread))
    for function in mir.functions:
        for key, value in unread.get(function.name, {}).items():
            function.set(key, value)
        if "heap-alloc-marker" in function.body:
            function.body = re.sub(
                r"heap-alloc-marker (!\d+)(?:, (pcsections !\d+))?", _as_mmra, function.body
            )


def _as_mmra(match: re.Match[str]) -> str:
    return (f"{match[2]}, " if match[2] else "") + f"mmra {match[1]}"


def _widen_vcc(line: str) -> str:
    return line if "INLINEASM" in line else _IMPLICIT_VCC_LO.sub(r"\1", line)


def skip_verifier(mir: MirText) -> None:
    """The parser verifies all that it reads, though it has forgotten some of the reserved registers.

    The one way to stop it is to claim that selection failed, which no late pass asks about.
    """
    for function in mir.functions:
        function.set("failedISel", "true")
