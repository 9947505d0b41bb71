"""Instrumented copies of a source and its includes, which make llvm-mc say where each byte came from.

A `.loc` goes before each statement that may make code, and at the start and the end of each macro, repeat and
file. The DWARF line table then becomes a trace of the expansion, which `tracing` reads, and the code itself
is unchanged. The copies also count their own expansion, so that a runaway macro ends in an error.
"""

import os
import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats import descriptor
from wavefence.formats.assembly import directives
from wavefence.formats.assembly.source import Source, Statement, include_path, macro_names
from wavefence.formats.expressions import symbol_names
from wavefence.formats.files import encode_text
from wavefence.formats.metadata import Metadata
from wavefence.formats.program import ReadOptions

DEEPEST_NESTING: Final = 100  # of macros and includes
MAX_STATEMENTS: Final = 2_000_000  # that macros, repeats and includes may add
_CALL_COST: Final = 10  # about the statements that we add to each call
_MAX_FILLED: Final = 16_000_000
_MAX_ITERATIONS: Final = 10 * MAX_STATEMENTS  # of nested repeats, if each inner one always ran

# Line numbers 1 to 3 in a `.loc` stand for these events. Any other is a key of `InstrumentedSources.traced`.
ENTER: Final = 1
LEAVE: Final = 2
LABEL: Final = 3
OWN_PREFIX: Final = ".Lwavefence."
# Each section has a line table of its own. This counter of events orders their rows.
_CLOCK: Final = OWN_PREFIX + "clock"
_WORK: Final = OWN_PREFIX + "work"
_DEPTH: Final = OWN_PREFIX + "depth"
_FILLED: Final = OWN_PREFIX + "filled"
_ITERATIONS: Final = OWN_PREFIX + "turns"
# llvm-mc reports a limit by its counter's name, in which `.altmacro` finds no parameter to replace.
LIMITS: Final = {
    _WORK: f"macros, repeats and includes may add at most {MAX_STATEMENTS:,} statements",
    _ITERATIONS: f"the counts of nested repeats may multiply to at most {_MAX_ITERATIONS:,}",
    _FILLED: f".fill may add at most {_MAX_FILLED:,} values",
    _DEPTH: f"macros and includes may nest at most {DEEPEST_NESTING} deep",
}
# A change of section is not here, since llvm-mc drops a `.loc` that is pending at one.
_MAKES_NO_CODE: Final = (
    directives.ASSIGNMENTS
    | directives.DECLARATIONS
    | frozenset([".if", ".else", ".elseif", ".endif", ".type", ".size", ".error", ".altmacro", ".noaltmacro"])
)
# Directives that do not affect the code are left out, since this LLVM may not know them.
_LEFT_OUT: Final = directives.DEBUG_LINES | frozenset([*directives.TARGET_IDS, ".prefalign"])
_LEFT_OUT_PREFIXES: Final = (".cfi_", ".hsa_code_object_", ".amdgpu_", ".end_amdgpu_")
_STILL_NEEDED: Final = (".amdgpu_hsa_kernel", ".amdgpu_lds")
METADATA_SECTION: Final = ".wavefence.metadata"
# For each `.amdhsa_kernel` block this has pairs of 64-bit numbers: 0 and the kernel's address, then the
# index of each setting's statement and its value. The index is negative if there is no value.
DESCRIPTOR_SECTION: Final = ".wavefence.descriptors"
_PARAMETER: Final = r"(?<![\w.$])[\w.$]*\\(?:[\w.$\\@]|\(\))*"  # with the name that it is part of
_NO_PARAMETER: Final = r'"|\\(?![A-Za-z_@+(])'


def _mark(line: int) -> str:
    return f".loc 1 {line} 0 discriminator {_CLOCK}"


def _event(event: int) -> list[str]:
    return [f".set {_CLOCK}, {_CLOCK}+1", _mark(event)]


def _count(counter: str, change: str, limit: int) -> list[str]:
    check = [f".if {counter} > {limit}", f'.error "{counter}"', ".end", ".endif"]
    return [f".set {counter}, {counter}{change}", *check]


def _work(amount: str) -> list[str]:
    return _count(_WORK, f"+{amount}", MAX_STATEMENTS)


def _entering(length: int) -> list[str]:
    """The prologue of a macro or an included file that has `length` statements."""
    return [*_count(_DEPTH, "+1", DEEPEST_NESTING), *_work(str(length + _CALL_COST)), *_event(ENTER)]


def _leaving() -> list[str]:
    return [f".set {_DEPTH}, {_DEPTH}-1", *_event(LEAVE)]


def _block_lengths(statements: list[Statement]) -> dict[int, int]:
    """How many statements each macro or repeat has, by its line."""
    lengths: dict[int, int] = {}
    opened: list[int] = []
    for at, statement in enumerate(statements):
        word = directives.canonical(statement.split()[0]) if statement.text.startswith(".") else ""
        if word == ".macro" or word in directives.REPEATS:
            opened.append(at)
        elif word in (".endm", ".endr") and opened:
            first = opened.pop()
            lengths[statements[first].line] = at - first
    return lengths


class InstrumentedSources:
    """The copies are written into a folder, and `main` is the one to assemble."""

    def __init__(
        self,
        sources: list[Source],
        options: ReadOptions,
        folder: str,
        added: dict[tuple[str, int], list[str]] | None = None,
    ) -> None:
        """`added` has more statements, by the file and line of the one that they go before."""
        self._added = added or {}
        self.traced: dict[int, Statement] = {}
        self.declared: set[str] = set(directives.LOADER_SYMBOLS)  # symbols that another file may define
        self._options = options
        paths = [os.path.join(folder, f"{number}.s") for number in range(len(sources))]
        headers = {each for source in sources for each in source.headers.values()}
        self._path_of = {
            source.name: paths[number]
            for number, source in enumerate(sources)
            if number and source not in headers
        }
        self._copy_of = dict(zip(sources, paths, strict=True))
        self._lines: dict[str, list[int]] = {}  # for each line of a copy, that of its source
        self._names = {paths[number]: source.name for number, source in enumerate(sources)}
        self.macros = macro_names(sources)
        self.settings: dict[int, Statement] = {}  # by their index in DESCRIPTOR_SECTION
        self._parameters: set[str] = set()  # may name a parameter of an open macro or repeat
        self._records: list[str] = []  # for the descriptor that is being copied
        self._blocks: list[str] = []  # for each open block: `.macro`, or the line to emit after `.endr`
        self._metadata_line = 0  # the last source line that the copy of a metadata block has
        self.main = paths[0]
        for source, path in zip(sources, paths, strict=True):
            self._write(source, path)

    def original(self, path: str, line: int) -> tuple[str, int]:
        """The file and line that a line of a copy came from. Any other path is returned as it is."""
        lines = self._lines.get(path)
        return (self._names[path], lines[min(line, len(lines)) - 1]) if lines else (path, line)

    def _write(self, source: Source, path: str) -> None:
        statements = [each for each in source.statements() if each.text or each.labels]
        if path == self.main:
            copy = [
                '.file 1 "source"',
                f".set {_ITERATIONS}, 1",
                *[f".set {each}, 0" for each in (_CLOCK, _WORK, _DEPTH, _FILLED)],
            ]
            # After a bad token in its last statement, llvm-mc may never stop looking for that one's end.
            end = [f".set {_DEPTH}, 0"] * 2
        else:
            copy, end = _entering(len(statements)), _leaving()
        lines = [1] * len(copy)
        lengths = _block_lengths(statements)
        self._blocks = []
        settings = ""  # the directive that opened them, while inside a block of settings
        opened_on = 0
        for statement in statements:
            written, arguments = statement.split()
            is_directive = written.startswith(".") and written not in self.macros
            word = statement.directive = directives.canonical(written) if is_directive else ""
            if settings not in directives.METADATA_BLOCKS:
                source.refuse_open_string(statement)
            if settings or word in directives.SETTINGS_BLOCKS:
                copied = [] if settings else [f"{label}:" for label in statement.labels]
                settings, opened_on = (settings, opened_on) if settings else (word, statement.line)
                statement.directive = settings
                if settings == directives.KERNEL_METADATA:
                    copied += self._copy_metadata(statement, word, opened_on)
                else:
                    copied += self._copy_settings(statement, word, settings)
                settings = "" if word.startswith(".end_amd") else settings
            else:
                copied = [line for label in statement.labels for line in (_mark(LABEL), f"{label}:")]
                copied += self._copy(statement, word, arguments, lengths)
            copied = self._added.get((source.name, statement.line), []) + copied
            copy += copied
            lines += [statement.line] * len(copied)
        if settings:
            raise InputError(f"this {settings} has no .end_{settings[1:]}", source.name, opened_on)
        self._lines[path] = [*lines, len(source.lines)]
        with open(path, "wb") as file:
            file.write(encode_text("\n".join([*copy, *end, ""])))

    def _marked(self, statement: Statement) -> str:
        number = len(self.traced) + LABEL + 1
        self.traced[number] = statement
        return _mark(number)

    def _copy_settings(self, statement: Statement, word: str, opener: str) -> list[str]:
        """A header's settings are copied in place, since the assembler takes no `.include` here."""
        header = statement.source.headers.get(statement.line)
        if header is not None:
            inner = [(each, directives.canonical(each.split()[0])) for each in header.by_line().values()]
            return [line for each, name in inner for line in self._copy_settings(each, name, opener)]
        copied = _copy_setting(statement.text, word, opener)
        if opener == ".amdhsa_kernel":
            copied += self._record_setting(statement, word, statement.split()[1])
        return copied

    def _record_setting(self, statement: Statement, word: str, arguments: str) -> list[str]:
        """Writes each setting's value to DESCRIPTOR_SECTION, after the block, where `.quad` is allowed."""
        if word == ".amdhsa_kernel":
            self._records = [f".quad 0, {arguments}"]
        elif word == ".end_amdhsa_kernel":
            return [f'.pushsection {DESCRIPTOR_SECTION},""', *self._records, ".popsection"]
        elif descriptor.setting_named(word):
            index = len(self.settings) + 1
            self.settings[index] = statement
            # Under `.altmacro` a parameter has no backslash, and `.ifdef` would refuse its value.
            names = symbol_names(re.sub(_PARAMETER, "0", arguments))
            names = [name for name in names if not self._blocks or name not in self._parameters]
            self._records.append(f".quad {-index}, 0")
            self._records += [f".ifdef {name}" for name in names]
            self._records += [f".quad {index}, {arguments}", *[".endif"] * len(names)]
        return []

    def _copy_metadata(self, statement: Statement, word: str, opened_on: int) -> list[str]:
        """Copies YAML as strings, so that llvm-mc expands conditions and parameters but validates none."""
        if statement.line == opened_on:
            self._metadata_line = statement.last + 1
            mark = self._marked(statement)
            return [mark, mark, f'.pushsection {METADATA_SECTION},""', f'.asciz "{len(self.traced) + LABEL}"']
        if word.startswith(".end_amd"):
            return [".byte 0", ".popsection"]
        text = statement.code.replace("\n", " ").rstrip()
        escaped = re.sub(
            _NO_PARAMETER if self._blocks else r'["\\]', lambda found: f"\\{ord(found[0]):03o}", text
        )
        skipped, self._metadata_line = statement.first - self._metadata_line, statement.first
        return [f".fill {skipped}, 1, 10", f'.ascii "{escaped}"']  # a line feed for each line, blank ones too

    def metadata(self, content: bytes) -> Metadata:
        """Parses the expanded YAML, given the content of METADATA_SECTION."""
        metadata = Metadata()
        parts = content.decode("utf-8", "replace").split("\0")
        for number, block in zip(parts[::2], parts[1::2], strict=False):
            statement = self.traced.get(int(number)) if number.isdecimal() else None
            if statement is None:
                metadata.add_gap("it has a null character")
            else:
                metadata.add_yaml(block, statement.line, statement.source.name)
        return metadata

    def _copy(self, statement: Statement, word: str, arguments: str, lengths: dict[int, int]) -> list[str]:
        """`word` is empty unless the statement is a directive."""
        text = statement.text
        if not word:  # llvm-mc quotes the comment in its errors, which give no line inside a macro
            return [self._marked(statement), f"{text};{len(self.traced) + LABEL}"] if text else []
        if word in directives.DECLARATIONS or word == ".type":
            self.declared.update(directives.names(arguments))
        if word in _LEFT_OUT or (word.startswith(_LEFT_OUT_PREFIXES) and word not in _STILL_NEEDED):
            return []
        if word in _MAKES_NO_CODE:
            return [text]
        if word == ".macro" or word.startswith(".irp"):
            outer = self._parameters if self._blocks else set()
            self._parameters = outer | set(re.findall(r"[\w.$]+", arguments))
        if word == ".macro":
            self._blocks.append(word)
            return [text, *_entering(lengths.get(statement.line, 1))]
        if word in directives.REPEATS:
            return self._open_repeat(statement, word, arguments, lengths.get(statement.line, 1))
        if word in (".endm", ".endr", ".exitm"):
            return self._close(word, text)
        if word == ".include":
            header = statement.source.headers.get(statement.line)
            if header is None:
                path = self._path_of.get(include_path(arguments, statement.source, self._options), "")
            else:
                path = self._copy_of[header]
            text = f'.include "{_escaped(path)}"' if path else text
        mark = self._marked(statement)
        count = arguments.partition(",")[0]
        if word == ".fill" and count and not symbol_names(count):  # a symbol may have no value yet
            return [*_count(_FILLED, f"+({count})", _MAX_FILLED), mark, text]
        # Padding makes no row by itself, but a second `.loc` makes one for the first.
        return [mark, mark, text]

    def _open_repeat(self, statement: Statement, word: str, arguments: str, length: int) -> list[str]:
        """All of a `.rept` is counted before it starts, so that a huge one is refused at once."""
        is_list = word.startswith(".irp")  # whose length a parameter may add to
        count = str(max(arguments.count(","), 1)) if is_list else f"({arguments})"
        outer = f"{_ITERATIONS}.{len(self.traced)}"
        self._blocks.append(f".set {_ITERATIONS}, {outer}")
        lines = [f".set {outer}, {_ITERATIONS}", *_count(_ITERATIONS, f"*{count}", _MAX_ITERATIONS)]
        lines += [self._marked(statement), *_event(ENTER), statement.text]
        return lines + _work(str(length)) if is_list else _work(f"{count}*{length}") + lines

    def _close(self, word: str, text: str) -> list[str]:
        if not self._blocks:
            return [text]
        block = self._blocks[-1] if word == ".exitm" else self._blocks.pop()
        if block == ".macro":
            return [*_leaving(), text]
        return [text] if word == ".exitm" else [text, block, *_event(LEAVE)]


def is_assembled(directive: str) -> bool:
    """Whether this `.amdhsa_` setting stays in the copy. llvm-mc could refuse others as too new or old."""
    is_required = "accum_offset" in directive or "user_sgpr_" in directive
    return is_required or directives.is_essential_setting(directive)


def _copy_setting(text: str, word: str, opener: str) -> list[str]:
    if word == ".amdhsa_next_free_sgpr":  # its limit depends on settings that are left out
        return [word + " 0"]
    is_left_out = word != opener and word.startswith(descriptor.PREFIX) and not is_assembled(word)
    return [] if is_left_out or opener in directives.METADATA_BLOCKS else [text]


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace('"', '\\"')
