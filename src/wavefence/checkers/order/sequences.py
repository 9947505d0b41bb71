"""The code sequence for one instruction: the steps of its ordering, taken at its scope."""

from typing import Final

from wavefence.checkers.order import tables
from wavefence.checkers.order.access import (
    GDS,
    GLOBAL,
    LDS,
    SCRATCH,
    Access,
    fence_access,
    memory_access,
    tag_values,
)
from wavefence.checkers.order.model import (
    DATA_SHARE,
    IMAGE_QUERIES,
    LDS_BY_DMA,
    LDS_DMA,
    LOADS,
    STORES,
    VECTOR_MEMORY,
    MemoryModel,
    with_policy,
)
from wavefence.ir.instruction import Instruction
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds

_STEPS: Final = {row["ordering"]: row for row in tables.rows(tables.STEPS)}
_RELEASING: Final = ("release", "acq_rel", "seq_cst")
_POLICY_FLAGS: Final = ("volatile", "non-temporal", "amdgpu-last-use")
_SCOPE_FIELD: Final = tables.POLICY_FIELDS["sys"][0]


class Sequence:
    """What takes an instruction's place."""

    def __init__(self, instruction: Instruction | None) -> None:
        self.before: list[Instruction] = []
        self.instruction = instruction  # with its cache policy set; none for a fence
        self.after: list[Instruction] = []
        self.warnings: list[str] = []


def _steps(ordering: str, operation: str) -> str:
    return _STEPS[ordering][operation] if ordering else ""


class _Builder:
    def __init__(
        self, instruction: Instruction, access: Access, model: MemoryModel, ir: IrView, invalidates: bool
    ) -> None:
        may_opt_out = bool(instruction.notes) and model.target.has("llvm23-av-none")
        self._controls_caches = not may_opt_out or "none" not in tag_values(instruction, "amdgcn-av", ir)
        self._instruction = instruction
        self._access = access
        self._model = model
        self._row = model.scopes[access.scope]
        self._invalidates = invalidates and self._controls_caches
        self._policy = instruction.operand("cpol").value
        self._sequence = Sequence(instruction)

    def _wait(self, spaces: int, accesses: int, ordering: str) -> list[Instruction]:
        """Wait for these kinds of access to these spaces, as far as the scope needs it."""
        unordered = self._row.release_waits if ordering in _RELEASING else self._row.waits
        events = accesses if spaces & unordered & (GLOBAL | SCRATCH) else 0
        # All waves see LDS, and GDS, in one order. It can differ only from that of other spaces.
        if spaces & unordered & (LDS | GDS) and self._access.orders_across_spaces:
            events |= DATA_SHARE
        if spaces & LDS and unordered & LDS_BY_DMA:
            events |= LDS_DMA
        return self._model.waits(events)

    def _release(self) -> list[Instruction]:
        spaces = self._access.ordered_spaces
        write_back = self._row.write_back if spaces & GLOBAL and self._controls_caches else []
        return write_back + self._wait(spaces, VECTOR_MEMORY, "release")

    def _invalidate(self) -> list[Instruction]:
        return self._row.invalidate if self._invalidates and self._access.ordered_spaces & GLOBAL else []

    def _prevent_replay(self) -> None:
        if self._instruction.kind & kinds.VMEM:
            self._sequence.before += self._model.waits_before_single_access()

    def _finished(self) -> Sequence:
        old = self._instruction.operand("cpol")
        if old.kind and old.value != self._policy:
            self._sequence.instruction = self._instruction.with_value("cpol", self._policy)
        return self._sequence

    def fence(self) -> Sequence:
        access = self._access
        steps = _steps(access.ordering, "fence")
        sequence = Sequence(None)
        sequence.warnings = access.warnings
        if "wait" in steps:  # only for the atomic that the fence pairs with
            sequence.before += self._wait(access.ordered_spaces, LOADS | STORES, access.ordering)
        if "release" in steps:
            sequence.before += self._release()
        if "acquire" in steps:
            sequence.before += self._invalidate()
        return sequence

    def atomic(self, operation: str) -> Sequence:
        access, sequence = self._access, self._sequence
        steps = _steps(access.ordering, operation)
        if operation == "rmw":
            steps += " " + _steps(access.failure_ordering, "failure")
        if "policy" in steps and GLOBAL & (access.spaces if operation == "rmw" else access.ordered_spaces):
            self._policy = with_policy(self._policy, self._row.policies[operation])
        if operation != "rmw" and "amdgpu-cooperative" in access.flags:
            self._widen_to_device()
        if "wait" in steps:
            sequence.before += self._wait(access.ordered_spaces, VECTOR_MEMORY, access.ordering)
        if "release" in steps:
            sequence.before += self._release()
        if "acquire" in steps:
            returns = operation == "load" or self._instruction.kind & kinds.ATOMIC_RETURN != 0
            sequence.after += self._wait(access.spaces, LOADS if returns else STORES, access.ordering)
            sequence.after += self._invalidate()
        if operation != "load":
            self._prevent_replay()
        return self._finished()

    def _widen_to_device(self) -> None:
        """The lanes of a cooperative atomic act as one only at device scope or wider."""
        if self._model.target.has("gfx1250-insts"):
            self._policy = max(self._policy, with_policy(self._policy, "dev"))

    def non_atomic(self, operation: str, is_dma: bool) -> Sequence:
        flags, columns = self._access.flags, self._model.non_atomic
        is_volatile = "volatile" in flags
        has_scope_field = self._model.target.generation >= 12
        if "amdgpu-last-use" in flags and columns["last use"] and (is_dma or operation == "load"):
            self._policy = with_policy(self._policy, columns["last use"])
        elif "non-temporal" in flags and (has_scope_field or not is_volatile):
            self._policy = with_policy(self._policy, columns["nontemporal " + operation])
        if is_volatile:
            self._policy = with_policy(self._policy, columns["volatile " + operation])
            self._prevent_replay()
            if self._access.spaces & (GLOBAL | SCRATCH):  # nothing outside the program can see the others
                self._sequence.after += self._model.waits(
                    LOADS | IMAGE_QUERIES if operation == "load" else STORES
                )
        is_system_store = operation == "store" and not is_dma and self._policy & _SCOPE_FIELD == _SCOPE_FIELD
        if has_scope_field and is_system_store and self._instruction.operand("cpol").kind:
            self._sequence.before += self._model.waits_before_system_store()
        return self._finished()


def _is_ordinary(instruction: Instruction) -> bool:
    """Most accesses are known to ask for nothing, and this tells them quickly."""
    for access in instruction.memory:
        if access.ordering:
            return False
        for flag in access.flags:
            if flag in _POLICY_FLAGS:
                return False
    is_system_wide = instruction.operand("cpol").value & _SCOPE_FIELD == _SCOPE_FIELD
    return bool(instruction.memory) and not instruction.kind & kinds.ATOMIC and not is_system_wide


def code_sequence(
    instruction: Instruction, model: MemoryModel, ir: IrView, invalidates: bool
) -> Sequence | None:
    """None if the instruction is fine as it is. An InputError if the model has no place for it."""
    kind, target = instruction.kind, model.target
    if instruction.opcode.name == "ATOMIC_FENCE":
        return _Builder(instruction, fence_access(instruction, target, ir), model, ir, invalidates).fence()
    if not (kind & kinds.MAYBE_ATOMIC and kind & kinds.ACCESSES_MEMORY) or _is_ordinary(instruction):
        return None
    operation = "load" if not kind & kinds.STORES else "store" if not kind & kinds.LOADS else "rmw"
    is_dma = operation == "rmw" and kind & kinds.VALU != 0 and kind & (kinds.MUBUF | kinds.FLAT) != 0
    access = memory_access(instruction, target) if instruction.memory or is_dma else Access()
    builder = _Builder(instruction, access, model, ir, invalidates)
    if is_dma:  # it counts as its access to global memory
        from_lds = instruction.opcode.name == "BUFFER_STORE_LDS_DWORD"
        sequence = builder.non_atomic("store" if from_lds else "load", True)
    elif access.ordering:
        sequence = builder.atomic(operation)
    elif operation != "rmw":
        sequence = builder.non_atomic(operation, False)
    else:
        return None
    return sequence if sequence.before or sequence.after or sequence.instruction is not instruction else None
