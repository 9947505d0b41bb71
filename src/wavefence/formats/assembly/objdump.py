"""A listing from `llvm-objdump -d`, turned line for line into assembly.

The instructions are read from their text. Their addresses only say where the branches lead, since the text
may assemble to fewer bytes than the binary had.
"""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.source import Source
from wavefence.formats.files import encode_text

_SYMBOL: Final = r"(?:[0-9a-f]{8,16} )?<(.+)>:$"
_INSTRUCTION: Final = r"(.*?)// ([0-9A-F]{12,16}):((?: [0-9A-F]{8})*)"
_BRANCH: Final = (
    r"(s_branch|s_cbranch_(?!join|g_fork)\w+|s_call_\w+|s_subvector_loop_\w+)(\s+(?:.*,\s*)?)(\S+)$"
)
_SECTION: Final = r"Disassembly of section (.*):$"
_NOT_CODE: Final = r"\.(?:ro?data|data|note|dyn|hash|gnu|comment|debug|got|bss|rel|sym|str|shstr|AMDGPU|llvm)"
_HEADING: Final = (
    r".*:\s+file format \S+$|[0-9a-f]{8,16}:\s+R_AMDGPU_|In archive |.*llvm-objdump.*: warning: "
)
_ENDINGS: Final = ("s_endpgm", "s_setpc", "s_set_pc", "s_branch", "s_code_end", "s_trap")


def _plain(line: str) -> str:
    """Without the colours of a terminal, or the no-break spaces of a web page."""
    return (re.sub(r"\x1b\[[\d;]*m", "", line) if "\x1b" in line else line).replace("\xa0", " ").strip()


class _Translation:
    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._lines = [""] * len(source.lines)
        self._section = 0  # each counts its addresses anew
        self._is_code = True
        self._starts: dict[str, int] = {}  # by the label of an address, the index of its line
        self._ends: dict[str, int] = {}
        self._wanted: dict[str, int] = {}  # the labels that branches name, each with one's index
        self._names: dict[str, int] = {}
        self._waiting: list[str] = []  # symbols that no code runs into, up to their first instruction
        self._functions: dict[str, str] = {}  # the label of the address of each such symbol
        self._runs_on = False
        self._end = 0
        self._zeros = -1  # the index of a `...`, until the next address tells how many it stands for
        for index, line in enumerate(source.lines):
            self._read(_plain(line), index)

    def _label(self, address: int) -> str:
        return f".L{self._section}_{address:x}"

    def _read(self, line: str, index: int) -> None:
        section = re.match(_SECTION, line)
        symbol = re.match(_SYMBOL, line)
        if section:
            self._section += 1
            self._is_code = not re.match(_NOT_CODE, section[1])
            self._runs_on, self._zeros = False, -1
            self._lines[index] = f'.section .text.{self._section},"ax"'
        elif not self._is_code or line.startswith(";"):
            return
        elif symbol:
            self._add_symbol(symbol[1], index)
        elif line == "...":
            self._zeros = index
        else:
            self._add_statement(line, index)

    def _add_symbol(self, name: str, index: int) -> None:
        self._names[name] = self._names.get(name, 0) + 1
        name += f"#{self._names[name]}" * (self._names[name] > 1)
        quoted = '"' + re.sub(r'["\\]', "_", name) + '"'
        self._lines[index] = quoted + ":"
        if not self._runs_on:
            self._waiting.append(quoted)

    def _add_statement(self, line: str, index: int) -> None:
        found = re.match(_INSTRUCTION, line) if "// " in line else None
        if found is None and (not line or re.match(_HEADING, line)):
            return
        text = found[1].strip() if found else line  # a line that was typed in has no address
        if not text.startswith("s_nop"):  # which pads between functions
            self._runs_on = not text.startswith(_ENDINGS)
        self._lines[index] = text
        if found is None:
            return
        address, words = int(found[2], 16), found[3].split()
        if self._zeros >= 0 and address > self._end and self._lines[self._zeros] == "":
            self._lines[self._zeros] = f".zero {address - self._end}"
        self._zeros, self._end = -1, address + 4 * len(words)
        self._starts[self._label(address)] = self._ends[self._label(self._end)] = index
        self._functions.update({name: self._label(address) for name in self._waiting[:1]})
        self._waiting = []
        branch = re.match(_BRANCH, text)
        if branch and words:
            offset = int(branch[3]) if re.fullmatch(r"-?\d{1,5}", branch[3]) else int(words[0], 16)
            label = self._label(address + 4 + 4 * ((offset + 0x8000) % 0x10000 - 0x8000))
            self._wanted[label] = index
            self._lines[index] = branch[1] + branch[2] + label

    def text(self) -> str:
        lines = self._lines + [""]
        for label, index in self._wanted.items():
            if label not in self._starts and label not in self._ends:
                problem = (
                    f"this branch leads to 0x{label.partition('_')[2]}, where the listing has no instruction"
                )
                raise InputError(problem, self._name, index + 1)
            at = self._starts[label] if label in self._starts else self._ends[label] + 1
            lines[at] = f"{label}: {lines[at]}"
        # A listing does not say which symbols are functions. These are reached by no branch.
        lines += [f".type {name},@function" for name, at in self._functions.items() if at not in self._wanted]
        return "\n".join(lines)


def as_assembly(listing: Source) -> Source:
    return Source(encode_text(_Translation(listing).text()), listing.name)
