"""The LLVM IR at the top of a MIR file. Only what the passes ask about is ever parsed."""

import re
from typing import Final

from wavefence.code.ir import IrView
from wavefence.code.memory import FLAT, SCRATCH
from wavefence.formats.mir.lexing import masked, split_list, without_comments

_NAME: Final = r'(?:[-\w$.]+|"[^"]*")'
_SIGNATURE: Final = re.compile(rf"(.*?)@({_NAME})\s*\((.*)", re.DOTALL)
_ATTRIBUTE: Final = re.compile(r'"([^"]*)"(?:\s*=\s*"([^"]*)")?|(#?\w+)(?:\([^)]*\))?')
_CONVENTION: Final = re.compile(r"\b(amdgpu_\w+|spir_\w+|fastcc|coldcc)\b")
_ADDRESS_SPACE: Final = r"addrspace\s*\(\s*(\d+)\s*\)"
_POINTER_TYPE: Final = rf"\bptr\b(?:\s+{_ADDRESS_SPACE})?|(?:{_ADDRESS_SPACE})?\s*\*"
_DERIVED: Final = r"(getelementptr|bitcast|addrspacecast|alias)\b[\w ]*?(\(.*\)$| .*)"
_LOOKUP_DEPTH: Final = 10  # as far as LLVM's getUnderlyingObject looks


def _closing_bracket(text: str) -> int:
    """The position of the bracket that closes one which opened just before the text."""
    depth = 1
    for match in re.finditer(r"[()]", masked(text)):
        depth += 1 if match[0] == "(" else -1
        if depth == 0:
            return match.start()
    return len(text)


def _space_of_first_pointer(text: str) -> int:
    match = re.search(_POINTER_TYPE, masked(text))
    return int(match[1] or match[2] or FLAT) if match else FLAT


def _value_of(typed: str) -> str:
    """From `ptr addrspace(1) %out` to the spelling that memory operands use."""
    match = re.search(rf"([%@])({_NAME})$", typed)
    if match is None:
        return f"`{typed}`"
    return ("%ir." if match[1] == "%" else "@") + match[2]


class IrModule:
    def __init__(self, lines: list[str]) -> None:
        self.triple = ""
        self.functions: dict[str, IrFunction] = {}  # those with a body
        self.declarations: dict[str, str] = {}
        self.globals: dict[str, str] = {}
        self.nodes: dict[str, str] = {}
        self.attribute_groups: dict[str, str] = {}
        position = 0
        while position < len(lines):
            line = lines[position].strip()
            position += 1
            if line.startswith("define "):
                position = self._read_function(lines, position, without_comments(line))
            elif line.startswith("declare "):
                self.declarations[line.partition("@")[2].partition("(")[0].strip('"')] = line
            else:
                name, _, value = line.partition("=")
                self._read_definition(name.strip(), value.strip())

    def _read_definition(self, name: str, value: str) -> None:
        if name.startswith("!"):
            self.nodes[name] = value
        elif name.startswith("@"):
            self.globals[name] = value
        elif name.startswith("attributes "):
            self.attribute_groups[name.split()[-1]] = value
        elif name == "target triple":
            self.triple = without_comments(value).strip('"')

    def _read_function(self, lines: list[str], position: int, signature: str) -> int:
        while (
            position < len(lines) and "{" not in signature.rpartition(")")[2] and not signature.endswith("}")
        ):
            signature += " " + without_comments(lines[position])
            position += 1
        start = position
        if not signature.endswith("}"):
            while position < len(lines) and not _ends_function(lines[position]):
                position += 1
            position += 1
        match = _SIGNATURE.match(signature)
        if match:
            self.functions[match[2].strip('"')] = IrFunction(self, match[1], match[3], lines[start:position])
        return position


def _ends_function(line: str) -> bool:
    return "}" in line and line.count("}") > line.count("{") and without_comments(line).endswith("}")


class IrFunction(IrView):
    def __init__(self, module: IrModule, before_name: str, after_name: str, body: list[str]) -> None:
        self.module = module
        self.is_emitted = "available_externally" not in before_name
        convention = _CONVENTION.search(before_name)
        self.calling_convention = convention[1] if convention else ""
        end = _closing_bracket(after_name)
        self._parameters = after_name[:end]
        self._attributes = after_name[end + 1 :].partition("{")[0]
        self._body = body
        self._definitions: dict[str, str] = {}

    def attributes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        texts = [self._attributes]
        while texts:
            for key, value, word in _ATTRIBUTE.findall(texts.pop()):
                if word.startswith("#"):
                    texts.append(self.module.attribute_groups.get(word, "").replace("#", ""))
                else:
                    found[key or word] = value
        return found

    def metadata(self, node: str) -> list[str]:
        text = node if node.startswith("!{") else without_comments(self.module.nodes.get(node, ""))
        inside = text.partition("!{")[2].rpartition("}")[0]
        return split_list(inside) if inside.strip() else []

    def definition(self, value: str) -> str:
        """The text that defines a value. An argument's is `argument` and then its type."""
        if value.startswith("`"):
            return re.sub(rf"^ptr( {_ADDRESS_SPACE})? ", "", value.strip("`"))
        if value.startswith("@"):
            return without_comments(self.module.globals.get(value, ""))
        if not self._definitions:
            self._index_definitions()
        return without_comments(self._definitions.get("%" + value.removeprefix("%ir."), ""))

    def _index_definitions(self) -> None:
        unnamed = 0
        for parameter in split_list(self._parameters):
            name = _value_of(parameter).replace("%ir.", "%")
            if not name.startswith("%") or name[1:].isdigit():
                name = f"%{unnamed}"
                unnamed += 1
            self._definitions[name] = "argument " + parameter
        for line in self._body:
            name, _, text = line.partition("=")
            self._definitions[name.strip()] = text

    def address_space(self, value: str) -> int:
        if value.startswith("`"):
            return _space_of_first_pointer(value.strip("`"))
        text = self.definition(value)
        if value.startswith("@") or text.startswith("alloca"):
            match = re.search(_ADDRESS_SPACE, text.rpartition(",")[2] if text.startswith("alloca") else text)
            return int(match[1]) if match else SCRATCH if text.startswith("alloca") else FLAT
        if text.startswith("getelementptr"):
            return _space_of_first_pointer(",".join(split_list(text)[1:]))
        if text.startswith(("bitcast", "addrspacecast", "inttoptr")):
            return _space_of_first_pointer(text.rpartition(" to ")[2])
        return _space_of_first_pointer(text)

    def underlying_object(self, value: str) -> str:
        for _ in range(_LOOKUP_DEPTH):
            source = self._source_of(value)
            if not source:
                break
            value = source
        return value

    def _source_of(self, value: str) -> str:
        """The pointer that this one is directly derived from, or nothing."""
        text = self.definition(value)
        match = re.search(_DERIVED, text) if value.startswith("@") else re.match(_DERIVED, text)
        if match is None:
            return ""
        inside = match[2]
        operands = split_list(inside[1:-1] if inside.startswith("(") else inside)
        if match[1].endswith("cast"):
            return _value_of(operands[0].rpartition(" to ")[0])
        return _value_of(operands[1]) if len(operands) > 1 else ""

    def is_distinct_object(self, value: str) -> bool:
        text = self.definition(value)
        if value.startswith("@"):
            return bool(text) and re.search(r"\balias\b", masked(text)) is None
        return text.startswith("alloca") or (text.startswith("argument") and " noalias " in text)
