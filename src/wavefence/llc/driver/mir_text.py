"""A MIR file as text, split into the IR module and each function's header and body, for textual edits."""

import re
from typing import Final

from wavefence.ir.function import Function

_DOCUMENT: Final = re.compile(r"---(?<![^\n]---)")  # a search for `^---` is many times slower
NAME: Final = r'(?:"[^"]*"|[-\w$.]+)'  # of an IR global, after its `@`
_DEFINITION: Final = re.compile(rf"^  define .*?@({NAME})\(.*\n(?:.*\n)*?  }}\n", re.MULTILINE)


def ir_name(spelling: str) -> str:
    """Unquote and unescape the name that follows an `@` in IR."""
    raw = re.sub(rb"\\([0-9A-Fa-f]{2}|\\)", _unescape, spelling.strip('"').encode("utf-8", "surrogateescape"))
    return raw.decode("utf-8", "surrogateescape")


def _unescape(match: re.Match[bytes]) -> bytes:
    return match[1] if match[1] == b"\\" else bytes.fromhex(match[1].decode())


def _yaml_name(spelling: str) -> str:
    if spelling.startswith("'"):
        return spelling[1:-1].replace("''", "'")
    if spelling.startswith('"'):
        return spelling[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    return spelling


class FunctionText:
    def __init__(self, document: str) -> None:
        header, keyword, body = document.partition("\nbody:")
        self.header = header + "\n"
        self.body = keyword[1:] + body

    @property
    def name(self) -> str:
        spelling = self.get("name")
        return _yaml_name(spelling if spelling.endswith(("'", '"')) else spelling.partition(" #")[0].rstrip())

    def get(self, key: str) -> str:
        """The rest of the header's first line that starts with this key."""
        match = re.search(rf"\n *{key}: *(.*)", self.header)
        return match[1].strip() if match else ""

    def number(self, key: str) -> int:
        return int(self.get(key)) if self.get(key).isdigit() else 0

    def set(self, key: str, value: object) -> None:
        """Change a key's value. A key that is absent stays absent."""
        self.header = re.sub(
            rf"(?m)^( *{key}: *).*", lambda match: f"{match[1]}{value}", self.header, count=1
        )

    def drop(self, key: str) -> None:
        """Take out a key, and all that is indented below it."""
        self.header = re.sub(rf"(?m)^( *){key}:.*\n(\1 .*\n)*", "", self.header, count=1)


class MirText:
    def __init__(self, text: str) -> None:
        documents = ["---" + each for each in _DOCUMENT.split(text)[1:]]
        self.ir = documents.pop(0) if documents and documents[0].startswith("--- |") else ""
        self.functions = [FunctionText(each) for each in documents]

    def __str__(self) -> str:
        return self.ir + "".join([each.header + each.body for each in self.functions])

    @property
    def triple(self) -> str:
        match = re.search(r'^\s*target triple *= *"(.*)"', self.ir, re.MULTILINE)
        return match[1] if match else ""

    @property
    def metadata(self) -> str:
        """The end of the IR, where llc prints the metadata nodes."""
        return self.ir.partition("\n  !")[2]

    def paired(self, code: dict[str, Function]) -> list[tuple[FunctionText, Function]]:
        return [(each, code[each.name]) for each in self.functions]

    def definitions(self) -> dict[str, str]:
        """The IR of each function that has a body, by name."""
        return {ir_name(match[1]): match[0] for match in _DEFINITION.finditer(self.ir)}

    def emitted(self) -> dict[str, str]:
        """The IR of each function that gets code, by its name as IR spells it."""
        found = {match[1]: match[0] for match in _DEFINITION.finditer(self.ir)}
        return {name: ir for name, ir in found.items() if not ir.startswith("  define available_externally")}

    def call_order(self) -> list[str]:
        """The keys of `emitted`, callees first, as LLVM walks its call graph."""
        bodies = self.emitted()
        address_taken = set(re.findall(rf"@({NAME})(?![-\w$.(])", self.ir))
        local = {name for name, ir in bodies.items() if re.match(r"  define (internal|private) ", ir)}
        roots = [name for name in bodies if name not in local or name in address_taken]
        pending = [(name, False) for name in reversed(roots + list(bodies))]
        seen: set[str] = set()
        order: list[str] = []
        while pending:
            name, is_finished = pending.pop()
            if is_finished:
                order.append(name)
            elif name in bodies and name not in seen:
                seen.add(name)
                callees = re.findall(rf"\bcall .*?@({NAME})\(", bodies[name])
                pending += [(name, True)] + [(callee, False) for callee in reversed(callees)]
        return order

    def hide_definitions_without_code(self) -> None:
        """Keep llc from compiling the IR functions that have no machine function."""
        names = {each.name for each in self.functions}

        def hidden(match: re.Match[str]) -> str:
            if ir_name(match[1]) in names:
                return match[0]
            signature, _, body = match[0].partition("\n")
            signature = re.sub(r"define (internal|private) ", "define available_externally ", signature)
            return re.sub(r" comdat(\([^)]*\))?(?= )", "", signature) + "\n" + body

        self.ir = _DEFINITION.sub(hidden, self.ir)

    def declare(self, name: str, rest: str) -> None:
        """Add a global to the IR."""
        spelling = "".join([f"\\{byte:02X}" for byte in name.encode("utf-8", "surrogateescape")])
        self.ir = self.ir.replace("\n  define ", f'\n  @"{spelling}" = {rest}\n  define ', 1)

    def sort_functions(self, names: list[str]) -> None:
        rank = {name: position for position, name in enumerate(names)}
        self.functions.sort(key=lambda each: rank.get(each.name, len(rank)))

    def sort_definitions(self) -> None:
        """Put the IR's functions in the order of the machine functions."""
        definitions = self.definitions()
        names = dict.fromkeys([each.name for each in self.functions if each.name in definitions])
        ordered = iter([definitions[name] for name in names])
        self.ir = _DEFINITION.sub(
            lambda match: next(ordered) if ir_name(match[1]) in names else match[0], self.ir
        )
