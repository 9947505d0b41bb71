"""Names the symbols that a source expects from `--defsym`, which the assembler's error does not."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.directives import ASSIGNMENTS
from wavefence.formats.assembly.source import Source, sources_of
from wavefence.formats.expressions import symbol_names
from wavefence.formats.files import encode_text
from wavefence.formats.program import ReadOptions

_NOT_ABSOLUTE: Final = "expected absolute expression"  # llvm-mc's words
_NO_VALUE: Final = (_NOT_ABSOLUTE, "undefined symbol", "has no constant value")
_QUOTED: Final = r", in '(.{1,99})'$"  # the statement, with a macro's arguments in place
# Parameters of macros, modifiers such as `offset:`, and registers.
_NO_SYMBOL: Final = (
    r"[\w.$]*\\[\w.$\\()@]*|\b\w+\s*:(?![^\[]*\])|\b(?:[vsa]|ttmp)(?:\d+\b|(?=\[))"
    r"|\b(?:(?:vcc|exec)(?:_lo|_hi)?|m0|off|null|scc|offen|idxen|[gsd]lc|lds|sc[01]|nt)\b"
)
_MAX_NAMED: Final = 8


def _symbols_without_value(operands: str, sources: list[Source], options: ReadOptions) -> list[str]:
    """The symbols that nothing defines, among those that the operands use directly or through others."""
    values: dict[str, list[str]] = {name: [] for name, _ in options.symbols}
    for statement in [each for source in sources for each in source.statements()]:
        word, arguments = statement.split()
        name, _, expression = arguments.partition(",")
        values.update({label: [] for label in statement.labels})
        if word.lower() in ASSIGNMENTS:
            values.setdefault(name.strip(), []).append(expression)
        elif word.lower().startswith((".macro", ".irp")):  # under .altmacro, a parameter looks like a symbol
            values.update({each: [] for each in symbol_names(arguments) if each not in values})
    texts = [operands]
    seen: set[str] = set()
    missing: list[str] = []
    for text in texts:
        for name in symbol_names(re.sub(_NO_SYMBOL, "0", text)):
            if name not in seen and not name.startswith("."):
                seen.add(name)
                texts += values.get(name, [])
                missing += [name] * (name not in values)
    return missing


def with_missing_symbols(error: InputError, main: Source, options: ReadOptions) -> InputError:
    """The error as it is, unless it is about a value."""
    if not any(each in error.message for each in _NO_VALUE):
        return error
    sources = sources_of(main, options)
    quoted = re.search(_QUOTED, error.message)
    source = (
        Source(encode_text(quoted[1]), "")
        if quoted
        else {each.name: each for each in sources}.get(error.file)
    )
    statement = source.by_line().get(1 if quoted else error.line) if source else None
    missing = _symbols_without_value(statement.split()[1], sources, options) if statement else []
    named = re.match(r"undefined symbol '(.*)'$", error.message)
    if named and missing == [named[1]]:
        advice = f"if it is a number, give it with --defsym {named[1]}=N"
    elif missing:
        verb = "has" if len(missing) == 1 else "have"
        advice = f"{', '.join(missing[:_MAX_NAMED])} {verb} no value: add --defsym {missing[0]}=N"
    elif _NOT_ABSOLUTE in error.message:
        advice = "if a symbol has no value, give it with --defsym"
    else:
        return error
    return InputError(f"{error.message}; {advice}", error.file, error.line)
