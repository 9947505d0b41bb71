"""The value that an expression has at some line of a source. A symbol may be set again further down."""

import re
import struct
import tempfile
from bisect import bisect_left
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.directives import ASSIGNMENTS, SETTINGS_BLOCKS, canonical
from wavefence.formats.assembly.flat import predefined_symbols
from wavefence.formats.assembly.source import Source, sources_of
from wavefence.formats.expressions import END, Scanner, Symbols, symbol_names
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import Target

_SECTION: Final = ".wavefence.values"


def _value(expression: str, symbols: Symbols) -> int | None:
    scanner = Scanner(expression, symbols)
    try:
        value = scanner.integer()
        scanner.expect(END)
    except InputError:
        return None
    return value


def evaluate_flat(
    source: Source, target: Target, options: ReadOptions, expressions: list[tuple[int, str]]
) -> list[set[int | None]]:
    """The expressions are in the order of their lines."""
    symbols = predefined_symbols(target, options)
    values: list[set[int | None]] = []
    statements = [each for each in source.statements() if each.text and each.last < expressions[-1][0]]
    statements.reverse()
    in_settings = False  # where `name = value` sets no symbol
    for line, expression in expressions:
        while statements and statements[-1].last < line:
            word, arguments = statements.pop().split()
            word = canonical(word)
            in_settings = word in SETTINGS_BLOCKS or (in_settings and not word.startswith(".end_amd"))
            if word in ASSIGNMENTS and not in_settings:
                name, _, definition = arguments.partition(",")
                symbols.define(name.strip(), definition)
        values.append({_value(expression, symbols)})
    return values


def _probe(number: int, expression: str) -> list[str]:
    """Writes three words: the number, whether there is a value, and that value."""
    names = symbol_names(re.sub(r"[\w.$]*\\[\w.$\\()@]*", "0", expression))  # without a macro's parameters
    lines = [
        f'.pushsection {_SECTION},""',
        f".set {_SECTION}.known, 0",
        *[f".ifdef {each}" for each in names],
    ]
    lines += [f".if ({expression}) || 1", f".quad {number}, 1, {expression}", f".set {_SECTION}.known, 1"]
    lines += [".endif"] * (len(names) + 1)
    return lines + [f".ifeq {_SECTION}.known", f".quad {number}, 0, 0", ".endif", ".popsection"]


def evaluate_expanded(
    source: Source, target: Target, options: ReadOptions, file: str, expressions: list[tuple[int, str]]
) -> list[set[int | None]]:
    """llvm-mc assembles the source again, and writes each value to a section as it passes the line."""
    from wavefence.formats.assembly.instrumented import InstrumentedSources
    from wavefence.formats.assembly.llvm_mc import Assembler
    from wavefence.formats.binary.elf import Elf
    from wavefence.formats.binary.sources import InMemory
    from wavefence.llvm import signals

    sources = sources_of(source, options)
    own = next((each for each in sources if each.name == file), None)
    statements = [] if own is None else [each for each in own.statements() if each.text or each.labels]
    added: dict[tuple[str, int], list[str]] = {}
    for number, (line, expression) in enumerate(expressions):
        at = bisect_left(statements, line, key=lambda each: each.last)
        for statement in statements[at : at + 1]:
            added.setdefault((file, statement.line), []).extend(_probe(number, expression))
    with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
        copies = InstrumentedSources(sources, options, folder, added)
        try:
            elf = Elf(InMemory(Assembler(sources, options, copies).assemble(target)[1]))
        except InputError as error:  # it assembled without the expressions
            problem = f"an assumption here has a register without a number: {error.message}"
            raise InputError(problem, error.file, error.line) from None
    values: list[set[int | None]] = [set() for _ in expressions]
    section = elf.named(_SECTION)
    for number, is_known, value in struct.iter_unpack("<3q", elf.bytes_of(section) if section else b""):
        values[number].add(value if is_known else None)
    return values
