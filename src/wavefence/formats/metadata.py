"""Kernel metadata: YAML in a source, MessagePack in a code object's note.

Source: LLVM's AMDGPUUsage, "Code Object Metadata".
"""

import re
from typing import Any, Final

from wavefence.formats.listing.linear import FunctionSymbol
from wavefence.ir.function import Gap
from wavefence.ir.kernel import DeclaredAt, KernelArgument, KernelMetadata

_DEEPEST: Final = 64
_KERNEL_DEPTH: Final = 4  # the stream, the document, `amdhsa.kernels` and a kernel
_KEY_LINES: Final = object()  # under this key, a map at that depth has the line of each of its keys
_OCTAL: Final = r"0[0-7]+"


class _UnreadableError(Exception):
    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line  # within the text, counted from 1


def _parse_yaml(text: str) -> list[object]:
    """The documents of the text. As in LLVM's reader, scalars stay strings and tags are ignored.

    They are built from the parser's events, since `yaml.load` gives no lines for keys and has no limit on
    nesting.
    """
    import yaml

    stack: list[list[object]] = [[]]
    anchors: dict[str, object] = {}
    opened: list[str | None] = []  # the anchor of each open collection
    key_lines: dict[str, int] = {}
    scalar, alias, map_end = yaml.ScalarEvent, yaml.AliasEvent, yaml.MappingEndEvent
    starts, ends = (yaml.MappingStartEvent, yaml.SequenceStartEvent), (map_end, yaml.SequenceEndEvent)
    event: Any
    value: object
    try:
        for event in yaml.parse(text.encode("utf-8", "replace"), yaml.CBaseLoader):
            kind = type(event)
            if kind is scalar:
                value, anchor = event.value, event.anchor
                if len(stack) == _KERNEL_DEPTH and len(stack[-1]) % 2 == 0:
                    key_lines[event.value] = event.start_mark.line + 1
            elif kind in starts:
                if len(stack) > _DEEPEST:
                    raise _UnreadableError(f"it nests more than {_DEEPEST} deep", event.start_mark.line + 1)
                stack.append([])
                opened.append(event.anchor)
                continue
            elif kind in ends:
                items, anchor = stack.pop(), opened.pop()
                value = _paired(items) if kind is map_end else items
                if len(stack) + 1 == _KERNEL_DEPTH:
                    if isinstance(value, dict):
                        value[_KEY_LINES] = key_lines
                    key_lines = {}
            elif kind is alias:
                value, anchor = anchors.get(event.anchor, "*" + event.anchor), None
            else:
                continue
            if anchor is not None:
                anchors[anchor] = value
            stack[-1].append(value)
    except yaml.MarkedYAMLError as error:
        raise _UnreadableError(
            str(error.problem), error.problem_mark.line + 1 if error.problem_mark else 0
        ) from None
    except yaml.YAMLError as error:
        raise _UnreadableError(str(error).partition("\n")[0]) from None
    return stack[0]


def _paired(items: list[object]) -> dict[object, object]:
    return {items[at]: items[at + 1] for at in range(0, len(items), 2) if isinstance(items[at], str)}


def _number(value: object, key: str) -> int:
    number = -1
    if isinstance(value, int):
        number = value
    elif isinstance(value, str):
        try:
            number = int(value, 8 if value.startswith("0") and re.fullmatch(_OCTAL, value) else 0)
        except ValueError:
            number = -1
    if not 0 <= number < 1 << 64:
        raise _UnreadableError(f"{key} is not a count")
    return number


def _count(fields: dict[object, object], key: str) -> int | None:
    return _number(fields[key], key) if key in fields else None


def _text(fields: dict[object, object], key: str) -> str:
    value = fields.get(key)
    return value if isinstance(value, str) else ""


def _list(fields: dict[object, object], key: str) -> list[object]:
    value = fields.get(key) or []
    if not isinstance(value, list):
        raise _UnreadableError(f"{key} is not a list")
    return value


def _map(value: object, what: str) -> dict[object, object]:
    if not isinstance(value, dict):
        raise _UnreadableError(f"{what} is not a map")
    return value


def _argument(fields: dict[object, object]) -> KernelArgument:
    return KernelArgument(
        _text(fields, ".name"),
        _count(fields, ".offset"),
        _count(fields, ".size"),
        _text(fields, ".value_kind"),
        _text(fields, ".address_space"),
    )


def _required_size(fields: dict[object, object]) -> tuple[int, int, int] | None:
    key = ".reqd_workgroup_size"
    sizes = [_number(each, key) for each in _list(fields, key)]
    if len(sizes) not in (0, 3):
        raise _UnreadableError(f"{key} does not have three numbers")
    return (sizes[0], sizes[1], sizes[2]) if sizes else None


def _kernel(fields: dict[object, object], arguments: tuple[KernelArgument, ...]) -> KernelMetadata:
    name = _text(fields, ".symbol").removesuffix(".kd") or _text(fields, ".name")
    if not name:
        raise _UnreadableError("a kernel has no .symbol")
    return KernelMetadata(
        name,
        _count(fields, ".max_flat_workgroup_size"),
        _required_size(fields),
        _count(fields, ".group_segment_fixed_size"),
        _count(fields, ".private_segment_fixed_size"),
        fields.get(".uses_dynamic_stack") in (True, "true", "True", "TRUE"),
        _count(fields, ".kernarg_segment_size"),
        _count(fields, ".sgpr_count"),
        _count(fields, ".vgpr_count"),
        _count(fields, ".agpr_count"),
        _count(fields, ".wavefront_size"),
        arguments,
    )


class Metadata:
    """The metadata of one file. What cannot be read becomes a gap, since checks depend on its sizes."""

    def __init__(self) -> None:
        self.kernels: dict[str, KernelMetadata] = {}
        self._lines: dict[str, dict[str, DeclaredAt]] = {}  # by kernel and key
        self.wave_sizes: set[int] = set()  # of all kernels and shaders
        self.gaps: list[Gap] = []

    def add_yaml(self, text: str, line: int, file: str = "") -> None:
        """The text is what follows the `.amdgpu_metadata` on that line."""
        try:
            for document in _parse_yaml(text):
                self._add(document, line, file)
        except _UnreadableError as error:
            self.add_gap(str(error), line + error.line, file)

    def add_messagepack(self, content: bytes) -> None:
        import msgpack

        try:
            self._add(msgpack.unpackb(content, unicode_errors="replace", strict_map_key=False))
        except _UnreadableError as error:
            self.add_gap(str(error))
        except (ValueError, TypeError, msgpack.UnpackException):
            self.add_gap("it is not valid MessagePack")

    def apply_to(self, symbol: FunctionSymbol) -> None:
        symbol.kernel.metadata = self.kernels.get(symbol.name)
        symbol.kernel.metadata_lines = self._lines.get(symbol.name, {})

    def add_gap(self, problem: str, line: int = 0, file: str = "") -> None:
        self.gaps.append(Gap(f"cannot read the metadata: {problem}", line, file=file))

    def _add(self, document: object, line: int = 0, file: str = "") -> None:
        shared: dict[int, tuple[KernelArgument, ...]] = {}  # a YAML alias repeats a list at no cost
        top = _map(document or {}, "its top level")
        for pipeline in _list(top, "amdpal.pipelines"):
            stages = _map(_map(pipeline, "a pipeline").get(".hardware_stages") or {}, ".hardware_stages")
            for stage in stages.values():
                self._add_wave_size(_count(_map(stage or {}, "a stage"), ".wavefront_size"))
        for entry in _list(top, "amdhsa.kernels"):
            fields = _map(entry, "a kernel")
            key = id(fields.get(".args"))
            if key not in shared:
                shared[key] = tuple([_argument(_map(each, "an argument")) for each in _list(fields, ".args")])
            kernel = _kernel(fields, shared[key])
            self.kernels[kernel.name] = kernel
            lines = fields.get(_KEY_LINES)
            if isinstance(lines, dict):
                self._lines[kernel.name] = {name: DeclaredAt(file, line + at) for name, at in lines.items()}
            self._add_wave_size(kernel.wavefront_size)

    def _add_wave_size(self, size: int | None) -> None:
        if size:
            self.wave_sizes.add(size)
