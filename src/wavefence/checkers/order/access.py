"""What an instruction asks of the memory model: its ordering, scope and address spaces."""

from typing import Final

from wavefence.errors import InputError
from wavefence.ir import memory
from wavefence.ir.instruction import Instruction
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds
from wavefence.isa.target import Target

# Sets of address spaces.
GLOBAL: Final = 1
LDS: Final = 2
SCRATCH: Final = 4
GDS: Final = 8
_OTHER: Final = 16  # such as constant memory, which has no atomics
ORDERED_SPACES: Final = GLOBAL | LDS | SCRATCH | GDS
_SPACES: Final = {
    memory.FLAT: GLOBAL | LDS | SCRATCH, memory.GLOBAL: GLOBAL, memory.LDS: LDS, memory.SCRATCH: SCRATCH,
    memory.GDS: GDS, 7: GLOBAL, 8: GLOBAL, 9: GLOBAL,  # the last three are buffer pointers
}  # fmt: skip
_FENCE_SPACES: Final = {"global": GLOBAL, "local": LDS}

SCOPE_NAMES: Final = ["singlethread", "wavefront", "workgroup", "cluster", "agent", "system"]
SINGLETHREAD: Final = 0
WORKGROUP: Final = 2
CLUSTER: Final = 3
AGENT: Final = 4
SYSTEM: Final = 5
_SCOPES: Final = {name: scope for scope, name in enumerate(SCOPE_NAMES[:SYSTEM] + [""])}

_ORDERINGS: Final = [
    "",
    "unordered",
    "monotonic",
    "",
    "acquire",
    "release",
    "acq_rel",
    "seq_cst",
]  # by number


class Access:
    """It starts as the safe guess for an instruction that has no memory operands."""

    def __init__(self) -> None:
        self.ordering = "seq_cst"  # empty if it is not atomic
        self.failure_ordering = "seq_cst"
        self.scope = SYSTEM
        self.spaces = ORDERED_SPACES  # those that it may touch
        self.ordered_spaces = ORDERED_SPACES  # those whose accesses it orders
        self.orders_across_spaces = True  # false for the `-one-as` scopes
        self.flags: list[str] = []  # as in `MemoryAccess.flags`
        self.warnings: list[str] = []

    def set_scope(self, name: str, target: Target) -> None:
        """Set the scope, as far as the memory that it touches can be seen."""
        scope = _width(name)
        if not self.spaces & (GLOBAL | _OTHER):
            scope = min(
                scope, AGENT if self.spaces & GDS else WORKGROUP if self.spaces & LDS else SINGLETHREAD
            )
        has_clusters = target.has("clusters") and target.generation >= 12
        self.scope = AGENT if scope == CLUSTER and not has_clusters else scope
        if _is_one_space(name):
            self.orders_across_spaces = False
            self.ordered_spaces = self.spaces & ORDERED_SPACES


def _is_one_space(scope: str) -> bool:
    return scope.endswith("one-as")


def _width(scope: str) -> int:
    """A sync scope's place in `SCOPE_NAMES`, or -1 if AMDGPU has no such scope."""
    if scope == "one-as":
        return SYSTEM
    return -1 if scope == "-one-as" else _SCOPES.get(scope.removesuffix("-one-as"), -1)


def _includes(scope: str, other: str) -> bool:
    return _width(scope) >= _width(other) and (_is_one_space(other) or not _is_one_space(scope))


def _joined(scope: str, other: str, target: Target) -> str:
    """The narrowest scope that includes both."""
    if _includes(scope, other):
        return scope
    if _includes(other, scope) or target.has("llvm22-last-scope"):
        return other
    return max(scope, other, key=_width).removesuffix("one-as").removesuffix("-")


def _stronger(ordering: str, other: str) -> str:
    if {ordering, other} == {"acquire", "release"}:
        return "acq_rel"
    return max(ordering, other, key=_ORDERINGS.index)


def memory_access(instruction: Instruction, target: Target) -> Access:
    """All of an instruction's memory operands in one. The errors are in llc's words."""
    access = Access()
    access.ordering = access.failure_ordering = ""
    access.spaces = 0
    scope = "singlethread" if target.has("llvm22-last-scope") else "singlethread-one-as"
    for operand in instruction.memory:
        access.spaces |= _SPACES.get(operand.address_space, _OTHER)
        access.flags += [flag for flag in operand.flags if flag != "non-temporal"]
        if operand.ordering:
            if _width(operand.scope) < 0:
                raise InputError("Unsupported non-inclusive atomic synchronization scope")
            scope = _joined(scope, operand.scope, target)
            access.ordering = _stronger(access.ordering, operand.ordering)
            access.failure_ordering = _stronger(access.failure_ordering, operand.failure_ordering)
    if all("non-temporal" in operand.flags for operand in instruction.memory):
        access.flags.append("non-temporal")
    # The buffer intrinsics give their atomics no ordering.
    if target.generation >= 12 and instruction.kind & kinds.BUFFER and instruction.kind & kinds.ATOMIC:
        access.ordering = access.ordering or "monotonic"
    if access.ordering:
        if not access.spaces & ORDERED_SPACES:
            raise InputError("Unsupported atomic address space")
        access.set_scope(scope, target)
    return access


def tag_values(instruction: Instruction, prefix: str, ir: IrView) -> list[str]:
    """The values of its `mmra` tags with this prefix. The note names one tag, or a list of tags."""
    operands = ir.metadata(instruction.note("mmra"))
    is_tag = bool(operands) and operands[0].startswith('!"')
    tags = [operands] if is_tag else [ir.metadata(each) for each in operands]
    return list(dict.fromkeys([tag[1][2:-1] for tag in tags if tag[:-1] == [f'!"{prefix}"']]))


def fence_access(fence: Instruction, target: Target, ir: IrView) -> Access:
    ordering = fence.operands[0].value
    scope = ir.fence_scope(fence.operands[1].value)
    if scope is None or _width(scope) < 0:
        raise InputError("Unsupported atomic synchronization scope")
    access = Access()
    access.ordering = _ORDERINGS[ordering] if 0 <= ordering < len(_ORDERINGS) else ""
    access.set_scope(scope, target)
    narrowed = 0
    for name in tag_values(fence, "amdgpu-synchronize-as", ir):
        narrowed |= _FENCE_SPACES.get(name, 0)
        if name not in _FENCE_SPACES:
            access.warnings.append(f"unknown address space '{name}'; expected one of 'global', 'local'")
    access.ordered_spaces = narrowed or ORDERED_SPACES
    return access
