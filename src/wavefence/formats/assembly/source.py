"""The text of an assembly file: its encoding, its lines, its statements, and the files that it includes."""

import os
import re
from collections.abc import Iterator
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.directives import first_name
from wavefence.formats.files import decode_text, encode_text, read_bytes, wide_encoding
from wavefence.formats.program import ReadOptions
from wavefence.ir.function import Gap

_BYTE_ORDER_MARK: Final = "\ufeff"
# Patterns that many files never need are left for `re` to compile on first use.
_NOT_CODE: Final = r"""("(?:[^"\\]|\\.)*"|'(?:[^\\]|\\.)')|;|//|/\*|["]"""
_NAME: Final = r"""(?a)\s*((?:[\w.$@]|\\\(\)|\\\+?)+|"(?:[^"\\]|\\.)*")\s*"""  # with a macro's parameters
_LABEL: Final = _NAME + ":(?!:)"
_ASSIGNMENT: Final = _NAME + "=(?!=)"

MAX_INCLUDES: Final = 1000
LARGEST_INCLUDE: Final = 1 << 28

PREPROCESSED_SUFFIXES: Final = (".S", ".sx", ".S)")  # the last is a member of a zip file
_CPP_SPACE: Final = r"(?:[ \t]|/\*(?:[^*]|\*(?!/))*\*/)*"
_CPP_WORDS: Final = (
    r"(if|ifn?def|elif|elifn?def|else|endif|define|undef|include|include_next|import|embed|error)\b"
)
_CPP_DIRECTIVE: Final = f"{_CPP_SPACE}#{_CPP_SPACE}{_CPP_WORDS}"
# In any other file, `# if` and `# define` may well start a sentence.
_UNAMBIGUOUS_CPP_DIRECTIVE: Final = (
    rf"[ \t]*#(?:{_CPP_WORDS}|[ \t]+(ifn?def|endif|undef|include(?=[ \t]*[<\"]))\b)"
)


def before_comment(line: str) -> str:
    """A line's code, provided that this has no quote and no block comment in it."""
    end = line.find(";")
    code = line if end < 0 else line[:end]
    end = code.find("//") if "/" in code else -1
    return (code if end < 0 else code[:end]).strip()


class Statement:
    """One line, or several that a block comment joins. `start` and `end` are offsets into all of them."""

    def __init__(self, source: "Source", first: int, last: int, code: str) -> None:
        self.source = source
        self.first = first  # lines count from 1
        self.last = last
        self.code = code  # with its indent and its labels
        self.directive = ""  # its canonical name; only `InstrumentedSources`, which knows the macros, sets it
        self.has_open_string = False
        self.labels: list[str] = []
        start = 0
        found = re.match(_LABEL, code) if ":" in code else None
        while found:
            self.labels.append(found[1])
            start = found.end()
            found = found.re.match(code, start)
        self.text = code[start:].strip()  # comments inside it are blank
        if self.text.startswith("#"):  # a comment, but only in place of a statement
            self.text = ""
        self.start = code.index(self.text, start) if self.text else start
        self.line = first  # where its text starts
        if last > first:
            self.line += code.count("\n", 0, self.start)
            self.text = self.text.replace("\n", " ")

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def split(self) -> tuple[str, str]:
        """Its first word and the rest. `x = 1` comes back as `.set` and `x, 1`."""
        text = self.text
        found = re.match(_ASSIGNMENT, text) if "=" in text else None
        if found:
            return ".set", f"{found[1]},{text[found.end() :]}"
        parts = text.split(None, 1)
        if text.startswith(".") and not parts[0][1:].replace("_", "").isalnum():  # as in `.if(x)`
            found = re.match(r'\.\w+(?=[("!~-])', text)
            if found:
                return found[0], text[found.end() :]
        return (parts[0], parts[1]) if len(parts) > 1 else (text, "")


class Source:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.headers: dict[int, Source] = {}  # by line, what the C preprocessor has included there
        self._encoding = wide_encoding(content)
        text = self._decode(content)
        self._mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        self.text = text[len(self._mark) :]
        self._separator = "\r" if "\n" not in text and "\r" in text else "\n"
        self.lines = self.text.split(self._separator)  # each keeps the `\r` of a CRLF
        if self._separator == "\n" and "\r" in text:
            self._refuse_bare_returns()

    def _refuse_bare_returns(self) -> None:
        """A lone carriage return ends a comment for the assembler, so it could hide code from us."""
        found = re.search(r"\r[ \t]*[^\s]", self.text)
        if found:
            problem = "a carriage return with no line feed after it; give the file one kind of line end"
            raise InputError(problem, self.name, self.text.count("\n", 0, found.start()) + 1)

    def _decode(self, content: bytes) -> str:
        try:
            plain = content.decode(self._encoding).encode() if self._encoding else content
        except UnicodeDecodeError:
            raise InputError("this is a binary file, not text", self.name) from None
        return decode_text(plain, self.name)

    def encode(self, lines: list[str]) -> bytes:
        """Joins lines with this file's encoding, byte-order mark and line separator."""
        text = self._mark + self._separator.join(lines)
        return text.encode(self._encoding) if self._encoding else encode_text(text)

    def raw(self, statement: Statement) -> str:
        return "\n".join(self.lines[statement.first - 1 : statement.last])

    def statement(self, number: int) -> Statement:
        """The statement that starts on this line."""
        line = self.lines[number - 1]
        code = before_comment(line)
        if not code or code.startswith("#"):
            return Statement(self, number, number, "")
        if "/*" in code or '"' in code or "'" in code:
            return self._lex_statement(number)
        return Statement(self, number, number, line[: line.find(code) + len(code)])

    def _lex_statement(self, first: int) -> Statement:
        last = first
        line = self.lines[first - 1]
        parts: list[str] = []
        at = 0
        while True:
            found = re.compile(_NOT_CODE).search(line, at)
            if found is None or found[0] in (";", "//"):
                parts.append(line[at : found.start() if found else len(line)])
                return Statement(self, first, last, "".join(parts))
            if found[0] == '"':
                statement = Statement(self, first, last, "".join(parts) + line[at:])
                statement.has_open_string = statement.text != ""
                return statement
            if found[1]:
                parts.append(line[at : found.end()])
                at = found.end()
                continue
            parts.append(line[at : found.start()])
            at = found.start()
            opened_on = last
            close = line.find("*/", at + 2)
            while close < 0:
                if last == len(self.lines):
                    raise InputError("this comment is never closed", self.name, opened_on)
                parts.append(" " * (len(line) - at) + "\n")
                line, at = self.lines[last], 0
                last += 1
                close = line.find("*/")
            parts.append(" " * (close + 2 - at))
            at = close + 2

    def refuse_open_string(self, statement: Statement) -> None:
        """llvm-mc would read on past the line's end, and may then never stop."""
        if statement.has_open_string:
            raise InputError("this string is never closed", self.name, statement.last)

    def without_comments(self, first: int, count: int) -> str:
        """`count` lines from line `first`, with comments removed as llvm-mc does before it reads YAML."""
        text = "\n".join(self.lines[first - 1 : first - 1 + count])
        if ";" not in text and "/" not in text:
            return text
        return "\n".join([statement.code for statement in self.statements(first, first + count)])

    def statements(self, first: int = 1, end: int = 0) -> Iterator[Statement]:
        """Those that start on line `first` or later, and before line `end` if that is given."""
        number, end = first, end or len(self.lines) + 1
        while number < end:
            statement = self.statement(number)
            yield statement
            number = statement.last + 1

    def by_line(self) -> dict[int, Statement]:
        return {statement.line: statement for statement in self.statements() if statement.text}

    def statements_of(self, word: str) -> list[Statement]:
        """The statements that start with this word. It searches the text, to avoid parsing every line."""
        text = self.text
        candidates: list[Statement] = []
        number, counted = 1, 0
        at = text.find(word)
        while at >= 0:
            start = text.rfind(self._separator, 0, at) + 1
            if text.rfind("/*", counted, start) > text.rfind("*/", counted, start):
                candidates = list(self.statements())  # its line may start inside a comment
                break
            number += text.count(self._separator, counted, start)
            counted = start
            candidates.append(self.statement(number))
            at = text.find(word, start + len(self.lines[number - 1]))
        is_key = word.endswith(":")  # of metadata, which looks like a label
        return [
            each
            for each in candidates
            if (word[:-1] in each.labels if is_key else each.text.startswith(word))
        ]


def include_path(arguments: str, including: Source, options: ReadOptions) -> str:
    """Searches where llvm-mc does, and then beside the including file. Empty if there is no such file."""
    name = arguments.strip()[1:-1]
    for folder in ("", *options.include_folders, os.path.dirname(including.name)):
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            plain = os.path.normpath(path)  # which is another file if `..` follows a link
            return plain if os.path.realpath(plain) == os.path.realpath(path) else path
    return ""


def sources_of(source: Source, options: ReadOptions) -> list[Source]:
    """The file, then all that it may include."""
    sources = [source]
    seen: set[str] = set()
    for each in sources:
        sources += each.headers.values()
        for statement in each.statements_of(".include") + each.statements_of(".INCLUDE"):
            path = "" if statement.line in each.headers else include_path(statement.split()[1], each, options)
            if not path or path in seen:
                continue
            seen.add(path)
            if len(seen) > MAX_INCLUDES or os.path.getsize(path) > LARGEST_INCLUDE:
                limits = f"{MAX_INCLUDES} files of up to {LARGEST_INCLUDE >> 20} MiB"
                raise InputError(f"a source may include at most {limits}", each.name, statement.line)
            sources.append(Source(read_bytes(path), path))
    return sources


def macro_names(sources: list[Source]) -> set[str]:
    return {first_name(each.split()[1]) for source in sources for each in source.statements_of(".macro")}


def preprocessor_gaps(source: Source, remedy: str) -> list[Gap]:
    """A gap at the first line that is a comment to the assembler but a directive to the C preprocessor."""
    is_preprocessed = source.name.endswith(PREPROCESSED_SUFFIXES)
    pattern = _CPP_DIRECTIVE if is_preprocessed else _UNAMBIGUOUS_CPP_DIRECTIVE
    for number, line in enumerate(source.lines if is_preprocessed or "#" in source.text else [], 1):
        found = re.match(pattern, line) if "#" in line else None
        if found:
            return [Gap(f"#{found[1] or found[2]} is for the C preprocessor; {remedy}", number)]
        if is_preprocessed and line.endswith(("\\", "\\\r")):
            return [Gap(f"the C preprocessor joins the next line to this one; {remedy}", number)]
    return []
