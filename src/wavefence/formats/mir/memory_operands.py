"""Parses MIR's memory operands, the list after `::`, and respells hand-written ones as llc prints them."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.mir.ir_module import IrFunction
from wavefence.formats.mir.lexing import split_list, whole_number
from wavefence.ir.memory import CONSTANT, GDS, SCRATCH, UNKNOWN_SIZE, MemoryAccess

_ORDERING: Final = "unordered|monotonic|acquire|release|acq_rel|seq_cst"
_ACCESS: Final = re.compile(
    r"""\(\s* (?P<flags>(?:(?:volatile|non-temporal|dereferenceable|invariant|"[^"]*")\s*)*)
    (?P<load>load\s*)? (?P<store>store\s*)? (?:syncscope\s*\(\s*"(?P<scope>[^"]*)"\s*\)\s*)?"""
    rf"(?:(?P<ordering>{_ORDERING})\s*)? (?:(?P<failure>{_ORDERING})\s*)?"
    r"""(?P<size>\([^)]*\)|\d+|unknown-size) \s*
    (?:(?:from|into|on)\s+ (?P<place>`[^`]*`|(?:custom\s+|call-entry\s+)?(?:"[^"]*"|[^\s,()+"])+)
        (?:\s*(?P<sign>[-+])\s*(?P<offset>\d+))? \s*)?
    (?:,(?P<extras>.*))? \)$""",
    re.VERBOSE,
)
_EXTRA: Final = re.compile(r"\s*(!?[a-z.]+)\s+(!\{.*?\}|[^\s,]+)\s*(?:,|$)")
_IR_VALUE: Final = re.compile(r"(%ir\.[-\w$.]+)")
_TYPE: Final = re.compile(r"(?:<(\d+) x )?([sp])(\d+)>?")
_POINTER_BITS: Final = {2: 32, 3: 32, 5: 32, 6: 32, 7: 160, 8: 128, 9: 192}
_FLAG_ORDER: Final = (
    "volatile", "non-temporal", "dereferenceable", "invariant",
    "amdgpu-noclobber", "amdgpu-last-use", "amdgpu-cooperative", "amdgpu-thread-private",
)  # fmt: skip
_METADATA_ORDER: Final = ("tbaa", "alias.scope", "noalias", "noalias.addrspace", "range")


def _size_in_bytes(size: str) -> int:
    if size == "unknown-size":
        return UNKNOWN_SIZE
    if size.isdigit():
        return int(size)
    match = _TYPE.fullmatch(size[1:-1].strip())
    if match is None:
        raise InputError(f"unknown memory type {size}")
    bits = int(match[3]) if match[2] == "s" else _POINTER_BITS.get(int(match[3]), 64)
    return (bits * int(match[1] or 1) + 7) // 8


def _respelled_constant(constant: str) -> str:
    """LLVM reads `i32 addrspace(0)* null` and prints `ptr null`."""
    opaque = re.sub(r"^`(?:<[^>]*>|\[[^\]]*\]|\w+)( addrspace\(\d+\))? ?\*", r"`ptr\1", constant)
    return opaque.replace(" addrspace(0)", "")


def _implied_address_space(access: MemoryAccess, ir: IrFunction) -> int:
    if access.pseudo_value.startswith("custom"):
        return GDS if "GWS" in access.pseudo_value else access.address_space
    if access.pseudo_value:
        return SCRATCH if "stack" in access.pseudo_value.partition(".")[0] else CONSTANT
    return ir.address_space(access.value) if access.value else access.address_space


def _read_access(text: str, printed_by_llc: bool, ir: IrFunction) -> MemoryAccess:
    match = _ACCESS.match(text)
    if match is None or not (match["load"] or match["store"]):
        raise InputError(f"cannot read the memory operand {text}")
    access = MemoryAccess(text)
    flags, load, store, scope, ordering, failure, size, place, sign, offset, extras = match.groups("")
    access.flags = flags.replace('"', " ").split()
    access.loads, access.stores = bool(load), bool(store)
    access.scope, access.ordering, access.failure_ordering = scope, ordering, failure
    access.size = _size_in_bytes(size)
    if place.startswith(("%ir.", "@", "`")):
        access.value = place if printed_by_llc or place[0] != "`" else _respelled_constant(place)
    elif place != "unknown-address":
        access.pseudo_value = place
    access.offset = int(sign + offset) if offset else 0
    if not printed_by_llc:
        access.address_space = _implied_address_space(access, ir)
    alignment = 1 << (access.size - 1).bit_length() if access.size > 0 else 1
    for key, value in _EXTRA.findall(extras) if extras else []:
        if key == "addrspace":
            access.address_space = whole_number(value)
        elif key in ("align", "basealign"):
            alignment = whole_number(value)
        elif key[1:] in _METADATA_ORDER:
            access.metadata = access.metadata | {key[1:]: value}
        else:
            raise InputError(f"unknown '{key}' in a memory operand")
    access.alignment = min(alignment, access.offset & -access.offset) if access.offset else alignment
    if not printed_by_llc:
        access.text = _spell(access, f"(s{8 * access.size})" if size.isdigit() else size, alignment)
    return access


def _spell(access: MemoryAccess, size: str, base_alignment: int) -> str:
    words = [f'"{flag}"' if "amdgpu" in flag else flag for flag in _FLAG_ORDER if flag in access.flags]
    words += ["load"] * access.loads + ["store"] * access.stores
    words += [f'syncscope("{access.scope}")'] * bool(access.scope)
    words += [ordering for ordering in (access.ordering, access.failure_ordering) if ordering]
    words.append(size)
    place = access.value or access.pseudo_value or ("unknown-address" if access.offset else "")
    if place:
        words += ["on" if access.loads and access.stores else "from" if access.loads else "into", place]
    if access.offset:
        words += ["+" if access.offset > 0 else "-", str(abs(access.offset))]
    parts = [" ".join(words)]
    if access.size and access.alignment != access.size:
        parts.append(f"align {access.alignment}")
    if access.alignment != base_alignment:
        parts.append(f"basealign {base_alignment}")
    parts += [f"!{key} {access.metadata[key]}" for key in _METADATA_ORDER if key in access.metadata]
    if access.address_space:
        parts.append(f"addrspace {access.address_space}")
    return f"({', '.join(parts)})"


class AccessReader:
    """Reads each distinct memory operand once. Most that llc prints differ only in their pointer."""

    def __init__(self, printed_by_llc: bool, ir: IrFunction) -> None:
        self._printed_by_llc = printed_by_llc
        self._ir = ir
        self._accesses: dict[str, MemoryAccess] = {}
        self._by_shape: dict[str, MemoryAccess] = {}

    def read(self, text: str) -> list[MemoryAccess]:
        if '"' in text or "`" in text or not self._printed_by_llc:
            return [self._access(piece) for piece in split_list(text)]
        return [self._access(piece) for piece in text.strip().replace("), (", ")\n(").split("\n")]

    def _access(self, text: str) -> MemoryAccess:
        access = self._accesses.get(text)
        if access is None:
            try:
                access = self._accesses[text] = self._new_access(text)
            except ValueError:  # Python refuses a number of thousands of digits
                raise InputError("a number in this memory operand is too long") from None
        return access

    def _new_access(self, text: str) -> MemoryAccess:
        parts = _IR_VALUE.split(text) if self._printed_by_llc else []
        if len(parts) != 3:
            return _read_access(text, self._printed_by_llc, self._ir)
        shape = parts[0] + parts[2]
        like = self._by_shape.get(shape)
        if like is not None:
            return like.through(parts[1], text)
        access = _read_access(text, True, self._ir)
        if access.value == parts[1]:
            self._by_shape[shape] = access
        return access
