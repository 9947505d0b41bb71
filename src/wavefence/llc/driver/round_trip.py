"""Workarounds that let llc 22 parse its own late MIR back into the same code.

Source: what LLVM's MIRPrinter.cpp writes, compared with what MIRParser.cpp and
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
    """MIR refers to functions by name. Give unnamed globals the symbols that llc prints, and return those."""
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
    """The header fields that a run of llc drops or that we overwrite. `restore` puts them back."""
    return {key: function.get(key) for key in _UNREAD_FIELDS if function.get(key)}


def make_readable(text: FunctionText, code: Function) -> None:
    _renumber_scavenge_slot(text)
    if "mmra !" in text.body:
        # The parser rejects `mmra`, so spell it `heap-alloc-marker`, which AMDGPU ignores.
        text.body = re.sub(r"(pcsections !\d+, )?mmra (!\d+)", _as_heap_marker, text.body)
    if code.target.wave32:
        # The parser insists on the opcode's own $vcc, and narrows it again afterwards.
        lines = text.body.split("\n")
        text.body = "\n".join([_widen_vcc(line) if "$vcc_lo" in line else line for line in lines])


def _renumber_scavenge_slot(text: FunctionText) -> None:
    """The printer gives this slot's id, but the parser reads it as an index among the listed slots."""
    slot = re.search(r"%(fixed-)?stack\.(\d+)", text.get("scavengeFI"))
    if slot is None:
        return
    listed = re.search(rf"(?m)^{'fixedStack' if slot[1] else 'stack'}:.*\n((?: .*\n)*)", text.header)
    numbers = re.findall(r"\bid: *(\d+)", listed[1].replace("stack-id:", "")) if listed else []
    if slot[2] not in numbers:
        text.drop("scavengeFI")
    elif slot[1]:  # the parser creates fixed slots in reverse order
        text.set("scavengeFI", f"'%fixed-stack.{numbers[::-1].index(slot[2])}'")
    else:
        text.set("scavengeFI", f"'%stack.{numbers.index(slot[2])}'")


def _as_heap_marker(match: re.Match[str]) -> str:
    return f"heap-alloc-marker {match[2]}" + (", " + match[1].removesuffix(", ") if match[1] else "")


def restore(mir: MirText, unread: dict[str, dict[str, str]]) -> None:
    """Undo the workarounds in llc's output. `unread` has each function's `unread_fields`, in order."""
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
    """Keep the parser from verifying, which can fail because MIR does not list all reserved registers.

    It skips a function that is marked `failedISel`, and no late pass reads that mark.
    """
    for function in mir.functions:
        function.set("failedISel", "true")
