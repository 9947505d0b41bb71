"""Copies of a source and its includes that make llvm-mc say where each byte of code came from.

A `.loc` goes before each statement that may make code, and at the start and the end of each macro
and file. So the line table becomes a trace of the expansion, and the code stays as it was.
"""

import os
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly import directives
from wavefence.formats.assembly.source import Source, Statement
from wavefence.formats.files import encode_text, read_bytes
from wavefence.formats.program import ReadOptions

DEEPEST_NESTING: Final = 100  # of macros, and of includes
MOST_STATEMENTS: Final = 4_000_000  # that macros and repeats may add
LARGEST_FILL: Final = 1 << 26
MOST_INCLUDES: Final = 1000
LARGEST_INCLUDE: Final = 1 << 28

# The first lines of the trace are events. Each later one is an index into `Shadow.places`.
ENTER: Final = 1
LEAVE: Final = 2
# Each section has a line table of its own. This counter of events orders their rows.
_CLOCK: Final = ".Lwavefence.clock"
_WORK: Final = ".Lwavefence.work"
_DEPTH: Final = ".Lwavefence.depth"
_MAKES_NO_CODE: Final = (
    directives.ASSIGNMENTS
    | directives.DECLARATIONS
    | directives.SECTION_CHANGES
    | frozenset([".if", ".else", ".elseif", ".endif", ".type", ".size", ".error", ".altmacro", ".noaltmacro"])
)


def _include_path(arguments: str, including: Source, options: ReadOptions) -> str:
    """As llvm-mc looks, and then beside the file that asks. Empty if there is no such file."""
    name = arguments.strip()[1:-1]
    for folder in ("", *options.include_folders, os.path.dirname(including.name)):
        if os.path.isfile(os.path.join(folder, name)):
            return os.path.normpath(os.path.join(folder, name))
    return ""


def sources_of(source: Source, options: ReadOptions) -> list[Source]:
    """The file, then all that it may include."""
    sources = [source]
    seen: set[str] = set()
    for each in sources:
        for statement in each.statements_of(".include") + each.statements_of(".INCLUDE"):
            path = _include_path(statement.split()[1], each, options)
            if not path or path in seen:
                continue
            seen.add(path)
            if len(seen) > MOST_INCLUDES or os.path.getsize(path) > LARGEST_INCLUDE:
                limits = f"{MOST_INCLUDES} files of up to {LARGEST_INCLUDE >> 20} MiB"
                raise InputError(f"a source may include at most {limits}", each.name, statement.line)
            sources.append(Source(read_bytes(path), path))
    return sources


class Place:
    def __init__(self, source: Source, statement: Statement) -> None:
        self.source = source
        self.statement = statement


def _mark(line: int) -> str:
    return f".loc 1 {line} 0 discriminator {_CLOCK}"


def _event(event: int) -> list[str]:
    return [f".set {_CLOCK}, {_CLOCK}+1", _mark(event)]


def _limit(condition: str, problem: str) -> list[str]:
    return [f".if {condition}", f'.error "{problem}"', ".end", ".endif"]


def _work(amount: str) -> list[str]:
    problem = f"macros and repeats may add at most {MOST_STATEMENTS} statements"
    return [f".set {_WORK}, {_WORK}+{amount}", *_limit(f"{_WORK} > {MOST_STATEMENTS}", problem)]


def _block_lengths(statements: list[Statement]) -> dict[int, int]:
    """How many statements each macro or repeat has, by its line."""
    lengths: dict[int, int] = {}
    opened: list[int] = []
    for at, statement in enumerate(statements):
        word = directives.canonical(statement.split()[0]) if statement.text.startswith(".") else ""
        if word in directives.EXPANDING_BLOCKS and word != ".if":
            opened.append(at)
        elif word in (".endm", ".endr") and opened:
            first = opened.pop()
            lengths[statements[first].line] = at - first
    return lengths


class Shadow:
    """The copies are written into a folder, and `main` is the one to assemble."""

    def __init__(self, sources: list[Source], options: ReadOptions, folder: str) -> None:
        self.places: dict[int, Place] = {}
        self._options = options
        self._paths = [os.path.join(folder, f"{number}.s") for number in range(len(sources))]
        self._path_of = {source.name: self._paths[number] for number, source in enumerate(sources) if number}
        self._lines: dict[str, list[int]] = {}  # for each line of a copy, that of its source
        self._names = {self._paths[number]: source.name for number, source in enumerate(sources)}
        self.main = self._paths[0]
        for source, path in zip(sources, self._paths, strict=True):
            self._write(source, path)

    def original(self, path: str, line: int) -> tuple[str, int]:
        """The place that a line of a copy stands for. Any other place stands for itself."""
        lines = self._lines.get(path)
        return (self._names[path], lines[min(line, len(lines)) - 1]) if lines else (path, line)

    def _write(self, source: Source, path: str) -> None:
        if path == self.main:
            copy, end = ['.file 1 "source"', *[f".set {name}, 0" for name in (_CLOCK, _WORK, _DEPTH)]], []
        else:
            too_deep = _limit(
                f"{_DEPTH} > {DEEPEST_NESTING}", f"includes may nest at most {DEEPEST_NESTING} deep"
            )
            copy = [f".set {_DEPTH}, {_DEPTH}+1", *too_deep, *_work(str(len(source.lines))), *_event(ENTER)]
            end = [f".set {_DEPTH}, {_DEPTH}-1", *_event(LEAVE)]
        lines = [1] * len(copy)
        statements = [each for each in source.statements() if each.text or each.labels]
        lengths = _block_lengths(statements)
        blocks: list[str] = []  # those that are open
        for statement in statements:
            copied = [f"{source.raw(statement)[: statement.labels_end]}"] if statement.labels else []
            copied += self._copy(source, statement, blocks, lengths.get(statement.line, 1))
            copy += copied
            lines += [statement.line] * sum([1 + each.count("\n") for each in copied])
        self._lines[path] = [*lines, len(source.lines)]
        with open(path, "wb") as file:
            file.write(encode_text("\n".join([*copy, *end, ""])))

    def _copy(self, source: Source, statement: Statement, blocks: list[str], length: int) -> list[str]:
        text = statement.text
        word, arguments = statement.split()
        word = directives.canonical(word)
        inside = blocks[-1] if blocks else ""
        if inside in directives.METADATA_BLOCKS or inside in directives.DESCRIPTOR_BLOCKS:
            if word.startswith(".end_amd"):
                blocks.pop()
            # What says nothing of the code is left out, since it may be newer than this LLVM.
            return [text] if inside in directives.DESCRIPTOR_BLOCKS and "instprefsize" not in text else []
        if word in directives.METADATA_BLOCKS or word in directives.DESCRIPTOR_BLOCKS:
            blocks.append(word)
            return [text] if word in directives.DESCRIPTOR_BLOCKS else []
        if (
            not text
            or word in directives.TARGET_IDS
            or word in directives.DEBUG_LINES
            or word.startswith(".cfi_")
        ):
            return []
        if word in _MAKES_NO_CODE:
            return [text]
        if word in directives.EXPANDING_BLOCKS or word in (".endm", ".endr", ".exitm"):
            return _copy_block_edge(word, arguments, text, blocks, length)
        number = len(self.places) + LEAVE + 1
        self.places[number] = Place(source, statement)
        if word == ".include":
            path = self._path_of.get(_include_path(arguments, source, self._options))
            text = f'.include "{_escaped(path)}"' if path else text
        count = arguments.partition(",")[0]
        if word in directives.FILLS and count and "-" not in count:  # a distance may have no value yet
            return [
                *_limit(f"({count}) > {LARGEST_FILL}", f"{word} may repeat at most {LARGEST_FILL} times"),
                _mark(number),
                text,
            ]
        return [_mark(number), text]


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace('"', '\\"')


def _copy_block_edge(word: str, arguments: str, text: str, blocks: list[str], length: int) -> list[str]:
    if word in directives.EXPANDING_BLOCKS:
        blocks.append(word)
        if word == ".macro":
            return [text, *_work(str(length)), *_event(ENTER)]
        return (
            [*_work(f"({arguments})*{length}"), text]
            if word.startswith(".rep")
            else [text, *_work(str(length))]
        )
    leaves_macro = blocks[-1:] == [".macro"]
    if word != ".exitm" and blocks:
        blocks.pop()
    return [*_event(LEAVE), text] if leaves_macro else [text]
