"""The LLVM IR at the top of a MIR file. Only what the passes ask about is ever parsed."""

import re
from typing import Final

from wavefence.formats.mir.lexing import masked, split_list, without_comments
from wavefence.formats.mir.sync_scopes import SyncScopes
from wavefence.ir.memory import FLAT, SCRATCH
from wavefence.ir.mir_info import IrView, SourcePosition

_NAME: Final = r'(?:[-\w$.]+|"[^"]*")'
_SIGNATURE: Final = re.compile(rf"(.*?)@({_NAME})\s*\((.*)", re.DOTALL)
_ATTRIBUTE: Final = re.compile(r'"([^"]*)"(?:\s*=\s*"([^"]*)")?|(#?\w+)(?:\([^)]*\))?')
_CONVENTION: Final = re.compile(r"\b(amdgpu_\w+|spir_\w+|fastcc|coldcc)\b")
_ADDRESS_SPACE: Final = r"addrspace\s*\(\s*(\d+)\s*\)"
_POINTER_TYPE: Final = rf"\bptr\b(?:\s+{_ADDRESS_SPACE})?|(?:{_ADDRESS_SPACE})?\s*\*"
# An instruction or, in brackets, a constant expression.
_DERIVED: Final = (
    r"(getelementptr|bitcast|addrspacecast)(?: (?:inbounds|nuw|nusw|inrange\([^)]*\)))* *(?:\((.*)\)$|(.*))"
)
_ELEMENT: Final = re.compile(
    r"getelementptr [^,(\"]*, ptr(?: addrspace\(\d+\))? %([-\w$.]+),"
)  # the usual case
_ALIAS: Final = r"((?:\w+(?:\(\w+\))? )*)alias (.*)"
_REPLACEABLE_LINKAGES: Final = ("weak", "linkonce")
_CALL: Final = rf"(?:\w+ )?call .*?[@%]({_NAME})\((.*)"
# Their result points into the object that their first argument does.
_FORWARDING_INTRINSICS: Final = (
    "llvm.amdgcn.make.buffer.rsrc", "llvm.ptrmask", "llvm.launder.invariant.group",
    "llvm.strip.invariant.group", "llvm.threadlocal.address",
)  # fmt: skip
_SIMPLE_TYPE: Final = (
    rf"\b(?:void|i\d+|half|bfloat|float|double|fp128|ptr(?: {_ADDRESS_SPACE})?)(?!\w)|%{_NAME}|\.\.\."
)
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
    """Turns `ptr addrspace(1) %out` into `%ir.out`, as a memory operand spells it."""
    match = re.search(rf"([%@])({_NAME})$", typed)
    if match is None:
        return f"`{typed}`"
    return ("%ir." if match[1] == "%" else "@") + match[2]


def _aliasee(definition: str) -> str:
    """The target of an alias. Empty if this global is no alias, or the linker may replace it."""
    match = re.match(_ALIAS, definition)
    if match is None or any(word in _REPLACEABLE_LINKAGES for word in match[1].split()):
        return ""
    operands = split_list(match[2])
    return _value_of(operands[1]) if len(operands) > 1 else ""


def _first_type(text: str) -> str:
    """The type among the attributes of a parameter or a result."""
    text = re.sub(r"\b(?!addrspace)\w+\((?:[^()]|\([^()]*\))*\)", "", text)
    match = re.search(rf"[<\[{{].*[>\]}}]|{_SIMPLE_TYPE}", text)
    return match[0] if match else "void"


def _field(node: str, name: str) -> str:
    """A field of a debug information node, such as the `line` of a `!DILocation(...)`."""
    match = re.search(rf'[( ]{name}: *(?:"([^"]*)"|([^,)]*))', node)
    return match[1] or match[2] or "" if match else ""


class IrModule:
    def __init__(self, lines: list[str], scopes: SyncScopes) -> None:
        self.scopes = scopes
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

    def parameters_of(self, name: str) -> list[str]:
        if name in self.functions:
            return split_list(self.functions[name].parameters)
        match = _SIGNATURE.match(self.declarations.get(name, ""))
        return split_list(match[3][: _closing_bracket(match[3])]) if match else []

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
        self._result = before_name
        self.parameters = after_name[:end]
        self._attributes = after_name[end + 1 :].partition("{")[0]
        self._body = body
        self._definitions: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._machine_nodes: dict[str, str] = {}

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

    def function_type(self) -> str:
        parameters = [_first_type(each) for each in split_list(self.parameters) if each]
        return f"{_first_type(self._result)} ({', '.join(parameters)})"

    def fence_scope(self, number: int) -> str | None:
        return self.module.scopes.name(number)

    def read_machine_metadata(self, header: str) -> None:
        """Take in the nodes that code generation made, which stand in the MIR function's header."""
        if "'!" in header:
            self._machine_nodes = dict(re.findall(r"'(!\d+) *= *([^']*)'", header))

    def _node(self, reference: str) -> str:
        """The text of a metadata node, which may be given by number or in place."""
        if not reference[1:].isdigit():
            return reference
        return self._machine_nodes.get(reference) or without_comments(self.module.nodes.get(reference, ""))

    def source_position(self, location: str) -> SourcePosition:
        node = self._node(location)
        file = self._node(_field(self._node(_field(node, "scope")), "file"))
        line, column = _field(node, "line"), _field(node, "column")
        return SourcePosition(
            _field(file, "filename"),
            int(line) if line.isdigit() else 0,
            int(column) if column.isdigit() else 0,
        )

    def metadata(self, node: str) -> list[str]:
        inside = self._node(node).partition("!{")[2].rpartition("}")[0]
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
        for parameter in split_list(self.parameters):
            name = _value_of(parameter).replace("%ir.", "%")
            if not name.startswith("%") or name[1:].isdigit():
                name = f"%{unnamed}"
                unnamed += 1
            self._definitions[name] = "argument " + parameter
        for line in self._body:
            if "ptr" in line or "*" in line or "alloca" in line:  # only pointers are asked about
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
            source = self._sources.get(value)
            if source is None:
                source = self._sources[value] = self._source_of(value)
            if not source:
                break
            value = source
        return value

    def _source_of(self, value: str) -> str:
        """The pointer that this one is directly derived from, or nothing."""
        text = self.definition(value)
        element = _ELEMENT.match(text)
        if element is not None:
            return "%ir." + element[1]
        if text.startswith("argument "):
            return ""
        if value.startswith("@"):
            return _aliasee(text)
        if text.startswith("phi "):
            incoming = re.findall(rf"\[ *(.*?), *%{_NAME} *\]", text)
            return (
                _value_of(f"{_first_type(text.partition('[')[0])} {incoming[0]}")
                if len(incoming) == 1
                else ""
            )
        match = re.match(_DERIVED, text)
        if match is None:
            return self._returned_argument(text)
        operands = split_list(match[2] or match[3])
        source = operands[0].rpartition(" to ")[0] if match[1].endswith("cast") else "".join(operands[1:2])
        return _value_of(source) if source and not source.startswith("<") else ""

    def _returned_argument(self, text: str) -> str:
        """The argument that a call is known to return, or nothing."""
        match = re.match(_CALL, text)
        if match is None:
            return ""
        callee = match[1].strip('"')
        arguments = split_list(match[2][: _closing_bracket(match[2])])
        if callee.startswith(_FORWARDING_INTRINSICS):
            return _value_of(arguments[0])
        for listed in (arguments, self.module.parameters_of(callee)):
            for position, item in enumerate(listed[: len(arguments)]):
                if "returned" in item.split():
                    return _value_of(arguments[position])
        return ""

    def is_distinct_object(self, value: str) -> bool:
        text = self.definition(value)
        if value.startswith("@"):
            return bool(text) and re.search(r"\balias\b", masked(text)) is None
        return text.startswith("alloca") or (text.startswith("argument") and " noalias " in text)
