"""What the compiler knew about a memory access. Assembly and binaries have none of this."""

from typing import Final

# Address spaces (AMDGPUUsage, "Address Spaces").
FLAT: Final = 0
GLOBAL: Final = 1
GDS: Final = 2
LDS: Final = 3
CONSTANT: Final = 4
SCRATCH: Final = 5

UNKNOWN_SIZE: Final = -1
_NO_FLAGS: Final[list[str]] = []
_NO_METADATA: Final[dict[str, str]] = {}


class MemoryAccess:
    """A MIR memory operand. It is shared between instructions and never changes once read."""

    def __init__(self, text: str) -> None:
        self.text = text  # as llc prints it
        self.loads = False
        self.stores = False
        self.flags = _NO_FLAGS  # volatile, non-temporal, invariant, amdgpu-last-use, ...
        self.scope = ""  # the sync scope; empty is the system's
        self.ordering = ""  # empty if not atomic
        self.failure_ordering = ""
        self.size = UNKNOWN_SIZE  # in bytes
        self.value = ""  # the IR pointer, such as `%ir.out`, `@table` or a constant in backquotes
        self.pseudo_value = ""  # or else the compiler's own place, such as `%stack.0` or `got`
        self.offset = 0
        self.alignment = 1  # in bytes, with the offset applied
        self.address_space = FLAT
        self.metadata = _NO_METADATA  # such as "alias.scope": "!3"

    def through(self, value: str, text: str) -> "MemoryAccess":
        """The same access through another IR pointer."""
        other = MemoryAccess(text)
        other.loads, other.stores, other.flags = self.loads, self.stores, self.flags
        other.scope, other.ordering, other.failure_ordering = self.scope, self.ordering, self.failure_ordering
        other.size, other.offset, other.alignment = self.size, self.offset, self.alignment
        other.value, other.address_space, other.metadata = value, self.address_space, self.metadata
        return other

    def is_like(self, other: "MemoryAccess") -> bool:
        """Whether LLVM counts the two as one: all but their atomicity and their types must agree."""
        return self is other or (
            self.offset == other.offset
            and self.value == other.value
            and self.pseudo_value == other.pseudo_value
            and self.size == other.size
            and self.alignment == other.alignment
            and self.address_space == other.address_space
            and self.loads == other.loads
            and self.stores == other.stores
            and sorted(self.flags) == sorted(other.flags)
            and self.metadata == other.metadata
        )
