"""The YAML before a function's body: its settings, and the numbering that it shares with the body.

llc renumbers blocks, stack objects and virtual registers when it reads a file. What llc itself printed
keeps its numbers. A YAML library would take longer over a header than we take over the whole function.
"""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.mir.lexing import whole_number, without_comments
from wavefence.ir.mir_info import MirInfo
from wavefence.isa import registers

_STACK_REFERENCE: Final = r"%(stack|fixed-stack)\.(\d+)[-\w$.]*"
_IN_HEADER: Final = r"%(?:(stack|fixed-stack|bb)\.)?([0-9]{1,40})[-\w$.]*"
_VIRTUAL: Final = r"(?<![\w.])(%(?!bb\.|stack\.|fixed-stack\.|ir[.-]|subreg\.|const\.|jump-table\.)[-\w$]+)"
_KEY: Final = re.compile(r"(?<![\w-])([\w-]+):")
_SET_ASIDE: Final = (
    "scratchRSrcReg", "frameOffsetReg", "stackPtrOffsetReg", "longBranchReservedReg", "sgprForEXECCopy",
    "vgprForAGPRCopy", "wwmReservedRegs",
)  # fmt: skip


class _Entry:
    """A key and what follows it on its line, up to the next key. With no key, it continues a list."""

    def __init__(self, key: str, text: str, is_nested: bool) -> None:
        self.key = key
        self.value = text.partition(",")[0].partition("}")[0].strip().strip("'\"")
        is_alignment = key == "maxAlignment" or (key == "alignment" and is_nested)
        self.alignment = int(self.value[:40]) if is_alignment and self.value.isdecimal() else 0
        self.units = 0
        for name in re.findall(r"\$(\w+)", text) if "$" in text else []:
            register = registers.find_register(name)
            self.units |= register.units if register is not None else 0


class HeaderReader:
    """Reads the headers of one file. Nearly all lines repeat between functions, so each is cached."""

    def __init__(self) -> None:
        self._entries: dict[str, list[_Entry]] = {}  # by line

    def _entries_of(self, line: str) -> list[_Entry]:
        entries = self._entries.get(line)
        if entries is None:
            parts: list[str] = _KEY.split(line.partition(" #")[0])
            entries = self._entries[line] = [_Entry("", parts[0], True)] if "$" in parts[0] else []
            for at in range(1, len(parts), 2):
                entries.append(_Entry(parts[at], parts[at + 1], at > 1 or parts[0] != ""))
        return entries

    def read(self, header: str) -> MirInfo:
        info = MirInfo()
        info.header = header
        settings = info.settings
        units: dict[str, int] = {}  # by key
        key = ""
        for line in header.split("\n"):
            for entry in self._entries_of(line):
                if entry.key:
                    key = entry.key
                    if key not in settings:
                        settings[key] = entry.value
                if entry.units:
                    units[key] = units.get(key, 0) | entry.units
                if entry.alignment > info.max_alignment:
                    info.max_alignment = entry.alignment
        info.has_machine_function_info = "machineFunctionInfo" in settings
        for key in _SET_ASIDE:
            info.set_aside |= units.get(key, 0)
        info.vgpr_for_agpr_copy = units.get("vgprForAGPRCopy", 0)
        info.saved_in_frame = units.get("callee-saved-register", 0)
        if "calleeSavedRegisters" in settings:
            info.callee_saved = units.get("calleeSavedRegisters", 0)
        return info


def _section(header: str, key: str) -> str:
    section = re.search(rf"^{key}:.*?(?=^\w|\Z)", header, re.MULTILINE | re.DOTALL)
    return section[0] if section else ""


def _listed(header: str, key: str) -> list[dict[str, str]]:
    """The entries of one of the header's lists, such as `stack`, in block style or in flow style."""
    pieces = re.split(r"^[ \t]*-\s|[\[,]\s*\{", _section(header, key), flags=re.MULTILINE)
    return [dict(re.findall(r"([\w-]+):[ \t]*['\"]?([^\s,'\"}]*)", entry)) for entry in pieces[1:]]


def _with_ids(header: str, key: str, backwards: bool) -> str:
    """The header with the entries of one list numbered in turn."""
    section = _section(header, key)
    pieces = re.split(r"(?<![\w-])(id:[ \t]*)\d+", section)
    count = len(pieces) // 2
    for index in range(count):
        pieces[2 * index + 1] += str(count - 1 - index if backwards else index)
    return header.replace(section, "".join(pieces), 1)


class Numbering:
    """The identity numbering, for functions that llc printed."""

    def block(self, reference: str) -> int:
        return whole_number(reference.split(".")[1])

    def stack_names(self, text: str) -> str:
        return text

    def register_name(self, name: str) -> str:
        return name

    def register_class(self, name: str) -> str:
        return ""

    def is_defined(self, name: str) -> bool:
        return True

    def header(self, text: str) -> str:
        return text


class Renumbering(Numbering):
    """Numbers the blocks, stack objects and virtual registers of a hand-written function as llc does."""

    def __init__(self, header: str, body: list[str]) -> None:
        lines = [without_comments(line) for line in body]
        labels = [re.match(r"bb\.([0-9]{1,40})", line) for line in lines if line.startswith("bb.")]
        self._blocks = {int(label[1]): index for index, label in enumerate(labels) if label}
        self._stack: dict[tuple[str, str], str] = {}
        for index, entry in enumerate(_listed(header, "stack")):
            name = entry.get("name", "")
            self._stack["stack", entry.get("id", "")] = f"%stack.{index}{'.' if name else ''}{name}"
        for index, entry in enumerate(reversed(_listed(header, "fixedStack"))):
            self._stack["fixed-stack", entry.get("id", "")] = f"%fixed-stack.{index}"
        self._classes = {
            f"%{entry.get('id')}": entry.get("class", "") for entry in _listed(header, "registers")
        }
        self._numbers = {name: index for index, name in enumerate(self._classes)}
        self._defined: set[str] = set()
        for line in lines:
            if "%" in line:
                self._scan_registers(line)

    def _scan_registers(self, line: str) -> None:
        results_end = line.find("=")
        for match in re.finditer(_VIRTUAL + r"(?:\.\w+)?(?:\s*:\s*(\w+))?", line):
            self._numbers.setdefault(match[1], len(self._numbers))
            if match[2]:
                self._classes[match[1]] = match[2]
            if match.start() < results_end or re.search(r"\bdef [a-z -]*$", line[: match.start()]):
                self._defined.add(match[1])

    def block(self, reference: str) -> int:
        number = super().block(reference)
        if number not in self._blocks:
            raise InputError(f"there is no block {reference}")
        return self._blocks[number]

    def _stack_name(self, match: re.Match[str]) -> str:
        if (match[1], match[2]) not in self._stack:
            raise InputError(f"there is no stack object {match[0]}")
        return self._stack[match[1], match[2]]

    def stack_names(self, text: str) -> str:
        return re.sub(_STACK_REFERENCE, self._stack_name, text) if "stack." in text else text

    def register_name(self, name: str) -> str:
        return f"%{self._numbers.setdefault(name, len(self._numbers))}" if name[1:].isdigit() else name

    def register_class(self, name: str) -> str:
        return self._classes.get(name, "")

    def is_defined(self, name: str) -> bool:
        return name in self._defined

    def header(self, text: str) -> str:
        """The header with the same new numbers as the body."""
        for key in ("stack", "fixedStack", "registers"):
            text = _with_ids(text, key, key == "fixedStack")
        return re.sub(_IN_HEADER, self._header_reference, text) if "%" in text else text

    def _header_reference(self, match: re.Match[str]) -> str:
        """Renumbers a reference. A dangling one is kept, since llc itself prints a stale `scavengeFI`."""
        sort, number = match.groups("")
        if not sort:
            return self.register_name(match[0])
        if sort == "bb":
            return f"%bb.{self._blocks.get(int(number), int(number))}"
        return self._stack.get((sort, number), match[0])
