"""What an instruction does for a hand-over, by the memory model's tables."""

import re
from typing import Final

from wavefence.checkers.order.access import AGENT, CLUSTER, GLOBAL, SYSTEM, WORKGROUP
from wavefence.checkers.order.model import MemoryModel, with_policy
from wavefence.checkers.waits.accesses import is_dma
from wavefence.checkers.waits.instructions import WaitForms
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds, registers, wait_fields
from wavefence.isa.target import Target

# Bits of `Effect.roles`. Only global memory counts.
READS: Final = 1  # into a register or LDS
WRITES: Final = 2
WRITES_BACK: Final = 4
INVALIDATES: Final = 8
SIGNALS: Final = 16  # the two halves of a barrier
AWAITS: Final = 32
CALLS: Final = 64
SCALAR: Final = 128
ATOMIC: Final = 256
WORD: Final = 512  # an access that could be to a flag: an integer of at most 64 bits
COUNTS: Final = 1024  # an atomic that could draw a ticket
REPLACES: Final = 2048  # a store or a swap
INVALIDATES_SCALAR: Final = 4096

NO_COUNTER: Final = -1
_MEMORY: Final = kinds.VMEM | kinds.SMEM | kinds.TENSOR_CNT
_RELEVANT: Final = _MEMORY | kinds.SOPP | kinds.SOPK | kinds.SOP1 | kinds.CALL
_BARRIERS: Final = {"S_BARRIER": SIGNALS | AWAITS, "S_BARRIER_WAIT": AWAITS}
# Cache operations that do all that the tables' own do.
_STAND_INS: Final = {"BUFFER_WBINVL1": ["BUFFER_WBINVL1_VOL"], "GLOBAL_WBINV": ["GLOBAL_WB", "GLOBAL_INV"]}
_NO_FLAG: Final = r"_(PK|F16|F32|F64|BF16|FMIN|FMAX|FCMPSWAP|FORMAT|TR\d*|BLOCK)(_|$)"
_SCRATCH_RESOURCE: Final = registers.numbered(registers.SGPR, 0, 4)


class Effect:
    def __init__(self) -> None:
        self.roles = 0
        self.operation = ""  # its column in the tables: load, store or rmw
        # Several scopes may share one cache policy. Both are 0 for a policy that serves none.
        self.widest = 0
        self.narrowest = 0  # of a cache operation too; 0 for an access with no scope bits
        self.visible = 0  # of a write: the widest scope that sees it once complete, with no write-back
        self.invalidated = 0  # the bits of `Effects.invalidates` that it does
        self.counter = NO_COUNTER
        self.counts: list[int] = []  # what it lets stay in flight, if it waits
        self.address = 0  # register units
        self.base = 0  # those of them that hold the pointer
        self.value = 0  # the units that it writes to memory
        self.may_mark_flag = False  # whatever the instructions around it


NO_EFFECT: Final = Effect()


class Effects:
    """Those of one target, each worked out once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.model = MemoryModel(target)
        self.forms = WaitForms(target)
        self.store_counter = wait_fields.STORE if target.generation >= 10 else wait_fields.LOAD
        self.scopes = [WORKGROUP, *[CLUSTER] * int(target.has("clusters")), AGENT, SYSTEM]
        self._known: dict[Instruction, Effect] = {}
        self._invalidations: list[Instruction] = []
        self.invalidates = [0] * (SYSTEM + 1)  # for each scope, a bit for each operation that it needs
        for scope in self.scopes:
            for each in self.model.scopes[scope].invalidate:
                self.invalidates[scope] |= 1 << len(self._invalidations)
                self._invalidations.append(each)

    def of(self, instruction: Instruction) -> Effect:
        if not instruction.kind & _RELEVANT:
            return NO_EFFECT
        effect = self._known.get(instruction)
        if effect is None:
            is_memory = instruction.kind & _MEMORY != 0
            effect = self._memory(instruction) if is_memory else self._control(instruction)
            self._known[instruction] = effect
        return effect

    def release_waits(self, scope: int) -> bool:
        """Whether that scope can see a wave's stores out of order."""
        return self.model.scopes[scope].release_waits & GLOBAL != 0

    def has_invalidated(self, invalidated: int, scope: int) -> bool:
        return self.invalidates[scope] & ~invalidated == 0

    def write_back(self, scope: int) -> list[Instruction]:
        operations = self.model.scopes[scope].write_back
        if self._has_policy("store"):
            return operations
        return [each.with_value("cpol", 0) for each in operations]  # gfx90a's encoding has no such bits

    def drain(self, counter: int) -> list[Instruction]:
        return self.forms.instructions_for(wait_fields.wait_for_zero([counter]))

    def at_scope(self, instruction: Instruction, scope: int) -> Instruction:
        """The access with the cache policy of that scope."""
        effect = self.of(instruction)
        names = self.model.scopes[scope].policies[effect.operation]
        if effect.roles & SCALAR and self.target.generation < 10:
            names = "glc"
        return instruction.with_value("cpol", with_policy(instruction.operand("cpol").value, names))

    def _has_policy(self, operation: str) -> bool:
        return self.model.scopes[SYSTEM].policies[operation] != ""

    def _control(self, instruction: Instruction) -> Effect:
        name = instruction.opcode.name
        effect = Effect()
        effect.roles = SIGNALS if name.startswith("S_BARRIER_SIGNAL") else _BARRIERS.get(name, 0)
        effect.roles |= CALLS if instruction.kind & kinds.CALL else 0
        effect.counts = self.forms.counts_of(instruction) or []
        return effect if effect.roles or effect.counts else NO_EFFECT

    def _memory(self, instruction: Instruction) -> Effect:
        kind, name = instruction.kind, instruction.opcode.name
        effect = Effect()
        if name.startswith("S_DCACHE_INV"):
            effect.roles = INVALIDATES_SCALAR
        elif re.match(r"(BUFFER|GLOBAL)_(WB|INV|GL\d_INV)", name):
            self._cache_operation(instruction, effect)
        elif re.search("_(LOAD|STORE|ATOMIC|SAMPLE|GATHER4)", name):
            effect.counter = self._counter(instruction)
            if not kind & kinds.FLAT_SCRATCH and not name.startswith("S_SCRATCH"):
                self._access(instruction, effect)
        return effect

    def _counter(self, instruction: Instruction) -> int:
        kind = instruction.kind
        if kind & kinds.SMEM:
            return wait_fields.KM if self.target.generation >= 12 else wait_fields.DS
        if kind & (kinds.ASYNC_CNT | kinds.TENSOR_CNT):
            return wait_fields.ASYNC if kind & kinds.ASYNC_CNT else wait_fields.TENSOR
        returns = instruction.opcode.results > 0 or "_LOAD" in instruction.opcode.name
        return wait_fields.LOAD if returns else self.store_counter

    def _covers(self, instruction: Instruction, wanted: Instruction) -> bool:
        """Whether a cache operation does all that one in the tables does."""
        name = instruction.opcode.name
        if wanted.opcode.name != name and wanted.opcode.name not in _STAND_INS.get(name, []):
            return False
        # Among the bits that can be set here, a wider scope has the larger number.
        mask = with_policy(0, self.model.scopes[SYSTEM].policies["store"])
        return instruction.operand("cpol").value & mask >= wanted.operand("cpol").value & mask

    def _cache_operation(self, instruction: Instruction, effect: Effect) -> None:
        name = instruction.opcode.name
        if name in ("BUFFER_WBL2", "GLOBAL_WB", "GLOBAL_WBINV"):
            effect.counter = self.store_counter
        elif name in ("BUFFER_INV", "GLOBAL_INV"):
            effect.counter = wait_fields.LOAD
        for bit, wanted in enumerate(self._invalidations):
            if self._covers(instruction, wanted):
                effect.roles |= INVALIDATES
                effect.invalidated |= 1 << bit
        for scope in self.scopes:
            row = self.model.scopes[scope]
            if any(self._covers(instruction, wanted) for wanted in row.write_back):
                effect.roles |= WRITES_BACK
                effect.widest = scope
                effect.may_mark_flag = True
        # It shows the narrowest scope that asks for as much.
        shown: list[str] = []
        for scope in self.scopes:
            for wanted in self.model.scopes[scope].invalidate:
                if self._covers(instruction, wanted) and repr(wanted) not in shown:
                    shown.append(repr(wanted))
                    effect.narrowest = scope

    def _access(self, instruction: Instruction, effect: Effect) -> None:
        kind, name = instruction.kind, instruction.opcode.name
        if "_ATOMIC" in name:
            effect.operation = "rmw"
            effect.roles = ATOMIC | WRITES | (READS if instruction.opcode.results else 0)
            effect.roles |= COUNTS if re.search("_ATOMIC_(ADD|SUB|INC|DEC)", name) else 0
            effect.roles |= REPLACES if "_ATOMIC_SWAP" in name else 0
        else:
            effect.operation = "store" if "_STORE" in name else "load"
            effect.roles = WRITES | REPLACES if effect.operation == "store" else READS
        effect.roles |= SCALAR if kind & kinds.SMEM else 0
        for slot in ("vaddr", "saddr", "srsrc", "sbase", "soffset"):
            units = instruction.operand(slot).units
            effect.address |= units
            effect.base = units if units and slot != "soffset" else effect.base
        data = [each for each in map(instruction.operand, ("vdata", "vdata_in", "sdata")) if each.units]
        effect.value = data[0].units if data and effect.roles & WRITES else 0
        moved = effect.value if effect.operation == "store" else instruction.writes
        is_small = moved.bit_count() <= 4 or effect.operation == "rmw"
        if is_small and not (kind & kinds.IMAGE or is_dma(instruction) or re.search(_NO_FLAG, name)):
            effect.roles |= WORD
        self._set_scopes(instruction.operand("cpol").value, effect)
        if effect.roles & WORD and effect.roles & WRITES:
            draws_ticket = effect.roles & COUNTS != 0 and effect.roles & READS != 0
            effect.may_mark_flag = draws_ticket or (effect.roles & REPLACES != 0 and effect.narrowest > 0)

    def _set_scopes(self, policy: int, effect: Effect) -> None:
        rows, operation = self.model.scopes, effect.operation
        if effect.roles & SCALAR and self.target.generation < 10:  # `glc` passes the scalar cache
            passes = policy & 1 != 0 or operation == "rmw"
            effect.widest = effect.visible = SYSTEM if passes else 0
            effect.narrowest = AGENT if passes and operation != "rmw" else 0
            return
        for scope in self.scopes:
            names = rows[scope].policies[operation]
            if with_policy(policy, names) == policy:
                if names and names != rows[effect.widest].policies[operation]:
                    effect.narrowest = scope
                effect.widest = scope
        for scope in self.scopes:
            if not rows[scope].write_back or (self._has_policy(operation) and effect.widest >= scope):
                effect.visible = scope


class FunctionEffects:
    """`Effects` for one function, which tells its scratch from global memory."""

    def __init__(self, function: Function) -> None:
        self.common = function.context.get_for(Effects, function.target)
        descriptor = function.kernel.descriptor
        has_stack = not function.is_entry or (
            descriptor is not None
            and (descriptor.private_segment_fixed_size != 0 or descriptor.uses_dynamic_stack)
        )
        self._has_scratch_buffer = has_stack and not function.target.has("architected-flat-scratch")

    def of(self, instruction: Instruction) -> Effect:
        effect = self.common.of(instruction)
        if self._has_scratch_buffer and instruction.kind & kinds.MUBUF and effect.operation:
            is_spill = not instruction.operand("vaddr").units
            if is_spill or effect.base == _SCRATCH_RESOURCE.units:
                scratch = Effect()
                scratch.counter = effect.counter
                return scratch
        return effect
