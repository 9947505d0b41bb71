"""Everything about one instruction that bears on waits, worked out once for each distinct one.

Source: LLVM's SIInsertWaitcnts.cpp.
"""

from typing import Final

from wavefence.checkers.code_facts import CodeFacts, facts_of
from wavefence.checkers.finding import Rule
from wavefence.checkers.waits import accesses, events, issues, rules
from wavefence.checkers.waits.instructions import WaitForms
from wavefence.checkers.waits.issues import IssuedOperation
from wavefence.checkers.waits.setting import Setting
from wavefence.ir import memory
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.mir_info import IrView
from wavefence.ir.operand import DEF, IMPLICIT, UNDEF, Operand
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import EXEC, VCC, VCC_HI, VCC_LO, VECTOR_UNITS
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import WaitForm

# What else an instruction does, as bits of `Effect.roles`.
META: Final = 1
CALLS: Final = 1 << 1
RETURNS: Final = 1 << 2
ENDS_WAVE: Final = 1 << 3
AWAITS_BARRIER: Final = 1 << 4
ENDS_REPLAY: Final = 1 << 5  # the hardware lets xcnt run down first
RELEASES_VGPRS: Final = 1 << 6
SETS_SCHEDULING_MODE: Final = 1 << 7
READS_VCCZ: Final = 1 << 8
WRITES_VCC: Final = 1 << 9  # these three only where VCCZ can go stale
WRITES_HALF_VCC: Final = 1 << 10
SPOILS_VCCZ: Final = 1 << 11
STORES_SCALAR: Final = 1 << 12
WRITES_BACK_SCALAR: Final = 1 << 13
MAY_ALIAS: Final = 1 << 14  # its memory operands must be compared with those of other accesses
NEEDS_WAIT_AFTER: Final = 1 << 15
AWAITS_COPIES: Final = 1 << 16  # a stand-in for whatever wait pending LDS DMA, or an asyncmark, needs
RUNS_ONCE: Final = 1 << 17  # the replay of an older access must not take it along
BARS_REPLAY: Final = 1 << 18  # no older access may be replayed after it
PUBLISHES: Final = 1 << 19  # it may be the store that ends a release
MARKS_COPIES: Final = 1 << 20  # an asyncmark, which ends a group of asynchronous copies

DEALLOC_VGPRS: Final = 3  # the message's number from gfx11 on
SCHEDULING_MODE_REGISTER: Final = 26
_GS_DONE: Final = 3  # before gfx11

_ROLES: Final = {
    "SI_RETURN": RETURNS,
    "SI_RETURN_TO_EPILOG": RETURNS,
    "SI_WHOLE_WAVE_FUNC_RETURN": RETURNS,
    "S_SETPC_B64_return": RETURNS,
    "S_ENDPGM": ENDS_WAVE,
    "S_ENDPGM_SAVED": ENDS_WAVE,
    "S_BARRIER_WAIT": AWAITS_BARRIER,
    "S_CBRANCH_VCCZ": READS_VCCZ,
    "S_CBRANCH_VCCNZ": READS_VCCZ,
    "S_DCACHE_WB": WRITES_BACK_SCALAR,
    "S_WAITCNT_lds_direct": AWAITS_COPIES,
    "WAIT_ASYNCMARK": AWAITS_COPIES | META,
    "ASYNCMARK": MARKS_COPIES,
}
_INVALIDATES: Final = frozenset(
    {"BUFFER_WBINVL1", "BUFFER_WBINVL1_SC", "BUFFER_WBINVL1_VOL", "BUFFER_GL0_INV", "BUFFER_GL1_INV"}
)
_ARITHMETIC: Final = kinds.VALU | kinds.SOP2 | kinds.SOPC
_MORE_THAN_ARITHMETIC: Final = (
    kinds.ACCESSES_MEMORY | kinds.VMEM | kinds.DS | kinds.TENSOR_CNT | kinds.LDSDIR | kinds.VINTERP
    | kinds.EXPORT | kinds.BRANCH | kinds.CALL | kinds.META
)  # fmt: skip
_MESSAGES: Final = ("S_SENDMSG", "S_SENDMSGHALT")
# Besides branches and calls (llvm#198823, llvm#188527).
_ENDS_REPLAY: Final = (
    "S_BARRIER_SIGNAL", "S_BARRIER_WAIT", "S_SENDMSG", "S_SETREG", "S_GETREG", "S_TRAP", "S_SET_VGPR_MSB",
)  # fmt: skip
_READ_EXEC_LATE: Final = (
    events.EXPORT.bit
    | events.POSITION_EXPORT.bit
    | events.PARAMETER_EXPORT.bit
    | events.PRIMITIVE_EXPORT.bit
    | events.BLEND_EXPORT.bit
    | events.GDS_SOURCES.bit
)


class Drain:
    """A counter that must be at zero if any of these events is pending on it."""

    def __init__(self, rule: Rule, counter: int, event_bits: int) -> None:
        self.rule = rule
        self.counter = counter
        self.event_bits = event_bits


_NO_DRAINS: Final[list[Drain]] = []
_NO_ISSUES: Final[list[IssuedOperation]] = []


class Effect:
    """Sets of registers are bit masks of register units."""

    def __init__(self, kind: int, issued: list[IssuedOperation]) -> None:
        self.kind = kind
        self.issues = issued
        self.roles = 0
        self.drains = _NO_DRAINS
        # No result may be pending for `touches`, and no operation may have yet to read `writes`.
        self.touches = 0
        self.writes = 0
        # What a load must wait for if it returns in order with the pending ones: its result is exempt.
        self.touches_besides_result = 0
        self.spared_half = 0  # the part of `touches` that a 16-bit access does not move
        self.load_types = 0  # as `accesses.load_types` gives them
        self.counts: list[int] | None = None  # what it waits for, if anything
        self.form: WaitForm | None = None
        self.is_plain = False  # it has no effect but through `touches` and `writes`


class WaitModel:
    """Gives each instruction's effect under one setting, and keeps it."""

    def __init__(self, setting: Setting) -> None:
        target = setting.target
        self.setting = setting
        self.target = target
        self.forms = WaitForms(target)
        self.limits = self.forms.limits
        self.events_on = [events.events_on(counter, target) for counter in range(counters.COUNTERS)]
        self.events_of = [[event for event in events.EVENTS if bits & event.bit] for bits in self.events_on]
        self.scalar_counter = events.SMEM.counter(target)
        # What the calling convention has at zero between functions.
        self.abi_counters = [counters.LOAD, counters.DS, counters.EXP]
        if target.generation >= 12:
            self.abi_counters += [counters.SAMPLE, counters.BVH, counters.KM]
        if setting.expert:
            self.abi_counters += [counters.VA_VDST, counters.VM_VSRC]
        self.loads_keep_order = target.has("vmem-write-vgpr-in-order")
        self.quirks = setting.quirks
        self._checks_advisory = setting.code.is_legalized and rules.WRITE_BACK.applies(target)
        self._precise_memory = target.has("precise-memory")
        self.flags = EXEC.units | (VCC.units if target.generation < 10 else 0)  # writing these has a role
        self._effects: dict[Instruction, Effect] = {}

    def effect(self, instruction: Instruction, ir: IrView) -> Effect:
        effect = self._effects.get(instruction)
        if effect is not None:
            return effect
        if self.is_arithmetic(instruction) and not instruction.writes & self.flags:
            effect = Effect(instruction.kind, _NO_ISSUES)
            effect.writes = instruction.writes
            effect.touches = effect.touches_besides_result = instruction.reads | instruction.writes
            effect.is_plain = True
        else:
            effect = self.effect_as(instruction, instruction.kind, ir)
        self._effects[instruction] = effect
        return effect

    def is_arithmetic(self, instruction: Instruction) -> bool:
        """Most are. Unless it writes `flags`, its effect then follows from `reads` and `writes` alone."""
        return (
            instruction.kind & _ARITHMETIC != 0
            and not instruction.kind & _MORE_THAN_ARITHMETIC
            and not self.setting.expert
            and not (self.setting.halves_interfere and "16" in instruction.opcode.name)
        )

    def effect_as(self, instruction: Instruction, kind: int, ir: IrView) -> Effect:
        """The effect, given another kind. A bundle's header loads and stores if its members do."""
        effect = Effect(kind, issues.issues_of(instruction, self.setting, ir))
        roles = effect.roles = self._roles(instruction, kind)
        if kind & (kinds.SOPP | kinds.SOPK | kinds.VINTERP) or "WAIT" in instruction.opcode.name:
            effect.counts = self.forms.counts_of(instruction)
            effect.form = self.forms.form_of(instruction)
        if roles & CALLS:
            effect.touches = _call_addresses(instruction)  # the callee waits for the rest
        elif not roles & (META | RETURNS | ENDS_WAVE | AWAITS_BARRIER):
            self._add_registers(instruction, effect)
        if not roles & (META | CALLS):
            effect.drains = self._drains(instruction, roles)
        effect.is_plain = not (roles or effect.issues or effect.drains) and effect.counts is None
        return effect

    def _roles(self, instruction: Instruction, kind: int) -> int:
        if kind & kinds.META:
            return _ROLES.get(instruction.opcode.name, META)
        roles = CALLS if kind & kinds.CALL else 0
        if not kind & kinds.VALU:
            roles |= self._scalar_roles(instruction, kind)
        if self.target.generation < 10 and instruction.writes & VCC.units:
            written = [operand.register for operand in instruction.operands if operand.is_def]
            if VCC_LO in written or VCC_HI in written:
                roles |= WRITES_HALF_VCC
            elif VCC in written:
                roles |= WRITES_VCC
        for access in instruction.memory:
            if access.stores or kind & kinds.SMEM or access.address_space in (memory.LDS, memory.FLAT):
                roles |= MAY_ALIAS
        if (kind & kinds.ACCESSES_MEMORY and self._precise_memory) or (
            kind & kinds.DS and accesses.is_always_gds(instruction)
        ):
            roles |= NEEDS_WAIT_AFTER
        if kind & kinds.STORES and kind & kinds.VMEM and self._checks_advisory:
            if kind & kinds.ATOMIC and self.setting.replays:
                roles |= RUNS_ONCE
            if kind & kinds.ATOMIC or accesses.has_scope(instruction, self.target):
                roles |= 0 if accesses.is_dma(instruction) else PUBLISHES
        return roles

    def _scalar_roles(self, instruction: Instruction, kind: int) -> int:
        name = instruction.opcode.name
        generation = self.target.generation
        roles = _ROLES.get(name, 0)
        if roles == READS_VCCZ and (generation >= 10 or _reads_undefined_vcc(instruction)):
            roles = 0
        if kind & kinds.SMEM and generation < 8:
            roles |= SPOILS_VCCZ
        if kind & kinds.SCALAR_STORE:
            roles |= STORES_SCALAR
        if generation >= 11 and releases_vgprs(instruction):
            roles |= RELEASES_VGPRS
        if generation >= 12 and name.startswith("S_SETREG"):
            field = instruction.operand("simm16").value
            if field & 0x3F == SCHEDULING_MODE_REGISTER and field >> 6 & 0x1F < 2:
                roles |= SETS_SCHEDULING_MODE
        if self.setting.replays and (kind & (kinds.BRANCH | kinds.CALL) or name.startswith(_ENDS_REPLAY)):
            roles |= ENDS_REPLAY
        if self.setting.replays and self._checks_advisory and accesses.bars_replay(instruction):
            roles |= BARS_REPLAY
        return roles

    def _add_registers(self, instruction: Instruction, effect: Effect) -> None:
        reads = writes = 0
        accesses_memory = effect.kind & kinds.ACCESSES_MEMORY != 0
        skips_tied = accesses_memory and "tied-source-not-read" in instruction.opcode.traits
        for position, operand in enumerate(instruction.operands):
            if not operand.units or (accesses_memory and _only_for_liveness(operand)):
                continue
            units = self.setting.guarded(operand, effect.kind & kinds.VALU != 0)
            if operand.flags & DEF:
                writes = writes | units if writes else units
            elif not (skips_tied and _is_tied(instruction, position)):
                reads = reads | units if reads else units
        if accesses_memory and self.setting.drops_result(instruction):
            reads, writes = reads | writes, 0
        effect.writes = writes
        effect.touches = effect.touches_besides_result = reads | writes
        is_global = self.setting.flat_is_global and not (
            instruction.memory or self.quirks.unorders_generic_flat
        )
        if effect.kind & kinds.VMEM and (is_global or not accesses.is_generic_flat(instruction)):
            effect.load_types = accesses.load_types(instruction, self.target)
        if effect.kind & (kinds.VMEM | kinds.DS):
            effect.touches_besides_result = reads
            effect.spared_half = (
                0 if self.quirks.ignores_halves else accesses.spared_half(instruction, self.target)
            )
            if effect.spared_half and writes and effect.issues:
                effect.issues[0].units &= ~effect.spared_half
            if accesses.is_always_gds(instruction):
                effect.touches |= events.USES_GDS
                effect.touches_besides_result |= events.USES_GDS

    def _drains(self, instruction: Instruction, roles: int) -> list[Drain]:
        name = instruction.opcode.name
        if roles & RETURNS:
            return [self._drain(rules.RETURN, counter) for counter in self.abi_counters]
        if instruction.writes & EXEC.units:
            return [Drain(rules.register_rule(counters.EXP, self.target), counters.EXP, _READ_EXEC_LATE)]
        if instruction.kind & kinds.VALU:
            return _NO_DRAINS
        if name in _INVALIDATES:
            return [self._drain(rules.INVALIDATE, counters.LOAD)]
        if (
            name in _MESSAGES
            and self.target.generation < 11
            and instruction.operands[0].value & 15 == _GS_DONE
        ):
            return [self._drain(rules.GS_DONE, counters.LOAD)]
        if name == "S_BARRIER" and rules.BARRIER.applies(self.target):
            drained = self.abi_counters + [counters.STORE] * self.target.has("vscnt")
            return [self._drain(rules.BARRIER, counter) for counter in drained]
        if roles & READS_VCCZ and self.target.generation < 8:
            return [Drain(rules.VCCZ, counters.DS, events.SMEM.bit)]
        if roles & RELEASES_VGPRS:
            return [Drain(rules.RELEASE, counters.STORE, events.SCRATCH_STORE.bit)]
        return _NO_DRAINS

    def _drain(self, rule: Rule, counter: int) -> Drain:
        return Drain(rule, counter, self.events_on[counter] & ~events.INVALIDATE.bit)


def releases_vgprs(instruction: Instruction) -> bool:
    """Ask this from gfx11 on; before, the message is GS_DONE."""
    return instruction.opcode.name == "S_SENDMSG" and instruction.operands[0].value & 0xFF == DEALLOC_VGPRS


def _call_addresses(call: Instruction) -> int:
    """The registers that hold the callee's address and take the return address."""
    if call.opcode.name == "STATEPOINT":
        arguments = [operand for operand in call.operands if not operand.is_def]
        return arguments[3].units if len(arguments) > 3 else 0
    return call.operand("src0").units | call.operand("dst").units | call.operand("sdst").units


def _reads_undefined_vcc(instruction: Instruction) -> bool:
    return any(operand.units & VCC.units and operand.flags & UNDEF for operand in instruction.operands)


def _only_for_liveness(operand: Operand) -> bool:
    return operand.flags & IMPLICIT != 0 and operand.units & VECTOR_UNITS != 0


def _is_tied(instruction: Instruction, position: int) -> bool:
    slots = instruction.opcode.slots
    return position < len(slots) and slots[position].tied_to >= 0


class _Models:
    """A context's models, one for each setting."""

    def __init__(self) -> None:
        self.by_setting: dict[tuple[Target, CodeFacts, bool, bool, bool], WaitModel] = {}


def wait_model(function: Function, expert: bool = False, flat_is_global: bool = False) -> WaitModel:
    models = function.context.get(_Models).by_setting
    no_scratch = "amdgpu-no-flat-scratch-init" in function.mir.attributes
    key = (function.target, facts_of(function), expert, flat_is_global, no_scratch)
    model = models.get(key)
    if model is None:
        model = models[key] = WaitModel(Setting(*key))
    return model
