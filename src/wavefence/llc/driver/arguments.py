"""llc's command line, in all the spellings that LLVM's option parser takes."""

import os
from typing import Final

from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.isa.compat import VERSIONS

# Options whose value may be the next word. For any other, see `_is_a_value`.
_TAKE_A_VALUE: Final = frozenset({
    "o", "x", "I", "mtriple", "march", "mcpu", "mattr", "run-pass", "passes", "filetype", "compat",
    "start-before", "start-after", "stop-before", "stop-after",
    "print-before", "print-after", "filter-print-funcs",
    "amdgpu-hard-clause-length-limit", "amdgpu-mfma-padding-ratio", "amdgpu-snop-padding",
    "amdgpu-sgpr-hazard-mem-wait-cull-threshold",
})  # fmt: skip
# These add up when they are repeated.
_LISTS: Final = ("mattr", "run-pass", "print-before", "print-after", "filter-print-funcs")
_CHOICES: Final = {
    "compat": tuple(VERSIONS),
    "O": ("0", "1", "2", "3"),
    "x": ("ir", "mir"),
    "filetype": ("asm", "obj", "null"),
}
_INPUT_SUFFIXES: Final = (".ll", ".bc", ".mir")
_RESPONSE_FILE_DEPTH: Final = 20


class LlcFailure(Exception):
    """llc rejected the user's input or flags, and its message has been printed."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status > 0 else 128 - status


def _expanded(words: list[str], depth: int = 0) -> list[str]:
    """The words, with each `@FILE` replaced by the words in that file, if there is one."""
    result: list[str] = []
    for word in words:
        if not (word.startswith("@") and os.path.isfile(word[1:])):
            result.append(word)
            continue
        import shlex

        if depth == _RESPONSE_FILE_DEPTH:
            raise UsageError(f"{word} includes itself")
        try:
            inside = shlex.split(files.decode_text(files.read_bytes(word[1:]), word[1:]))
        except ValueError:
            raise UsageError(f"{word} has a quotation that is not closed") from None
        result += _expanded(inside, depth + 1)
    return result


def _is_a_value(word: str) -> bool:
    """After an option that only llc knows, whether this is its value, as in `-global-isel-abort 2`."""
    return not (word.startswith("-") or word.endswith(_INPUT_SUFFIXES) or os.path.exists(word))


class LlcArguments:
    def __init__(self, words: list[str]) -> None:
        self.options: dict[str, str] = {}  # by name without dashes; a bare flag's value is empty
        self.spellings: list[tuple[str, str]] = []  # each option's name, and one word that says it to llc
        self.positionals: list[str] = []
        remaining = _expanded(words)[::-1]
        while remaining:
            word = remaining.pop()
            if word == "--":
                self.positionals += remaining[::-1]
                break
            if word == "-" or not word.startswith("-"):
                self.positionals.append(word)
            else:
                self._add_option(word, remaining)
        for name, choices in _CHOICES.items():
            if self.options.get(name, choices[0]) not in choices:
                raise UsageError(f"-{name} takes {' or '.join(choices)}, not '{self.options[name]}'")

    def _add_option(self, word: str, remaining: list[str]) -> None:
        name, equals, value = word.lstrip("-").partition("=")
        if name[:1] == "O" and len(name) == 2:
            name, value = "O", name[1:]
        elif not equals and name in _TAKE_A_VALUE and not (remaining and remaining[-1]):
            raise UsageError(f"{word} needs a value")
        elif not equals and remaining and (name in _TAKE_A_VALUE or _is_a_value(remaining[-1])):
            value = remaining.pop()
            word = f"-{name}={value}"
        self.spellings.append((name, word))
        if name in _LISTS and name in self.options:
            value = f"{self.options[name]},{value}"
        self.options[name] = value

    def get(self, name: str) -> str:
        return self.options.get(name, "")

    def is_on(self, name: str) -> bool:
        return name in self.options and self.options[name].lower() not in ("0", "false")

    def is_off(self, name: str) -> bool:
        return name in self.options and not self.is_on(name)

    @property
    def input(self) -> str:
        if len(self.positionals) > 1:
            raise UsageError(f"llc takes one input, not {' and '.join(self.positionals)}")
        return self.positionals[0] if self.positionals else "-"

    @property
    def reads_mir(self) -> bool:
        return self.get("x") == "mir" or (not self.get("x") and self.input.endswith(".mir"))

    @property
    def filetype(self) -> str:
        return self.get("filetype") or "asm"

    @property
    def output(self) -> str:
        """`-o`, or else the name that llc gives its output."""
        if self.get("o") or self.input == files.STANDARD_STREAM:
            return self.get("o") or files.STANDARD_STREAM
        if self.filetype == "null":
            return files.STANDARD_STREAM
        stem, suffix = os.path.splitext(self.input)
        return (stem if suffix in _INPUT_SUFFIXES else self.input) + (
            ".o" if self.filetype == "obj" else ".s"
        )

    @property
    def level(self) -> int:
        return int(self.options.get("O", "2"))

    @property
    def llvm_version(self) -> int:
        return VERSIONS.get(self.get("compat"), 0)

    @property
    def triple(self) -> str:
        return self.get("mtriple") or self.get("march")
