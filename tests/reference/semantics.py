"""From an instruction to the step that the machine takes for it."""

from functools import lru_cache

from wavefence.isa import kinds, registers
from wavefence.isa import wait_fields as counters

from . import conservative, operations, steps
from .steps import Step

_SINGLE_WAITS = {
    "S_WAITCNT_VMCNT": counters.LOAD,
    "S_WAITCNT_LGKMCNT": counters.DS,
    "S_WAITCNT_EXPCNT": counters.EXP,
    "S_WAITCNT_VSCNT": counters.STORE,
    "S_WAIT_LOADCNT": counters.LOAD,
    "S_WAIT_DSCNT": counters.DS,
    "S_WAIT_EXPCNT": counters.EXP,
    "S_WAIT_STORECNT": counters.STORE,
    "S_WAIT_SAMPLECNT": counters.SAMPLE,
    "S_WAIT_BVHCNT": counters.BVH,
    "S_WAIT_KMCNT": counters.KM,
    "S_WAIT_XCNT": counters.X,
}
_PAIRED_WAITS = {"S_WAIT_LOADCNT_DSCNT": counters.LOAD, "S_WAIT_STORECNT_DSCNT": counters.STORE}
_ENDS_REPLAY = (
    "S_SENDMSG",
    "S_BARRIER_SIGNAL",
    "S_BARRIER_WAIT",
    "S_SETREG",
    "S_GETREG",
    "S_TRAP",
    "S_SET_VGPR_MSB",
)
_INVALIDATES = ("BUFFER_WBINVL1", "BUFFER_GL0_INV", "BUFFER_GL1_INV")
_NARROW_LOADS = ("LOAD_SHORT_D16", "LOAD_UBYTE_D16", "LOAD_SBYTE_D16", "U16_D16", "U8_D16", "I8_D16")
_NARROW_STORES = ("STORE_SHORT", "STORE_BYTE", "DS_WRITE_B16", "DS_WRITE_B8")
_SCHED_MODE = 26
_HARDWARE_TAKES_OVER = ((counters.VA_VDST, 0), (counters.VM_VSRC, 0))
_GS_DONE = _DEALLOC_VGPRS = 3  # the message's meaning changed with gfx11


def _counts(instruction, target):
    """The counts that it asks for, all-ones fields included."""
    name, value = instruction.opcode.name, instruction.operand("simm16").value
    if name == "S_WAITCNT" and target.generation < 12:
        return {counter: field.get(value) for counter, field in counters.waitcnt_fields(target).items()}
    if name in _SINGLE_WAITS:
        adds_a_register = instruction.reads & ~registers.NULL.units
        return {} if adds_a_register else {_SINGLE_WAITS[name]: value}
    if name in _PAIRED_WAITS:
        return {_PAIRED_WAITS[name]: value >> 8 & 63, counters.DS: value & 63}
    if name == "S_WAITCNT_DEPCTR":
        return {counters.VA_VDST: value >> 12 & 15, counters.VM_VSRC: value >> 2 & 7}
    if name in ("S_WAIT_IDLE", "S_WAITCNT"):  # RDNA4 manual: the old opcode ignores its operand
        return dict.fromkeys(range(counters.COUNTERS), 0)
    if instruction.kind & kinds.VINTERP:
        return {counters.EXP: instruction.operand("waitexp").value}
    if name == "S_BARRIER" and target.has("auto-waitcnt-before-barrier"):
        return dict.fromkeys(range(counters.COUNTERS), 0)
    return {}


def _waits(instruction, target):
    limits = counters.counter_limits(target)
    return tuple(each for each in _counts(instruction, target).items() if each[1] < limits[each[0]])


def _late_waits(instruction, target, hardware, parts):
    if instruction.kind & kinds.CALL:
        return tuple((counter, 0) for counter in range(counters.COUNTERS) if counter != counters.STORE)
    stalling = {part.queue.counter for part in parts} - {steps.ALU_READS}
    if not hardware.full_counters_stall:
        stalling -= {counters.VA_VDST, counters.VM_VSRC} if target.generation >= 12 else stalling
    limits = counters.counter_limits(target)
    return tuple((counter, limits[counter] - 1) for counter in stalling)


def _with_reads(waits):
    """Sources are read in order, so when any VALU finishes, all before it have read theirs."""
    return waits + tuple((steps.ALU_READS, count) for counter, count in waits if counter == counters.VA_VDST)


def _drains(instruction, target):
    kind, name = instruction.kind, instruction.opcode.name
    queues = set()
    if name == "S_BARRIER_WAIT":
        queues.add(operations.signal_queue(instruction.operand("simm16").value & 0xFFFF))
    if target.has("wait-xcnt"):
        ends_replay = kind & (kinds.BRANCH | kinds.CALL | kinds.RETURN) or name.startswith(_ENDS_REPLAY)
        if ends_replay or kind & kinds.SMEM:
            queues.add(operations.VECTOR_ADDRESSES)
        if ends_replay or operations.is_translated(instruction):
            queues.add(operations.SCALAR_ADDRESSES)
    return frozenset(queues)


def _registers(instruction):
    """What it reads and writes. Halves count as whole registers here; see `_other_half`."""
    code = instruction.opcode
    is_image_atomic = instruction.kind & kinds.IMAGE and instruction.kind & kinds.ATOMIC
    returns = not is_image_atomic or instruction.operand("cpol").value & 1
    reads = writes = 0
    for position, operand in enumerate(instruction.operands):
        register = operand.register
        if (
            not register.allocatable and register is not registers.SCC
        ) or register.units & registers.NULL.units:
            continue
        units = registers.whole_registers(register.units)
        is_tied = position < len(code.slots) and code.slots[position].tied_to >= 0
        if operand.is_def:
            writes |= units if returns else 0
        elif not (is_tied and "tied-source-not-read" in code.traits):
            reads |= units
    return reads, writes


def _other_half(instruction, target):
    """llvm#194477: a 16-bit load, and from gfx11 on a 16-bit store, moves no more than its own half."""
    name = instruction.opcode.name
    is_store = target.generation >= 11 and any(word in name for word in _NARROW_STORES)
    zeroes_the_rest = target.has("sramecc-support") and "-sramecc" not in target.mattr
    is_load = not zeroes_the_rest and any(word in name for word in _NARROW_LOADS)
    if name.startswith("FLAT") or not (is_store or is_load):
        return 0
    data = next(each for each in map(instruction.operand, ("vdst", "vdata", "data0")) if each.units).register
    is_high = "_D16_HI" in name or data.first & 1
    other = registers.half(data.file, data.index, not is_high).units
    return other & ~(instruction.operand("addr").units | instruction.operand("vaddr").units)


def _paths(instruction, target, hardware):
    paths = set()
    if not operations.may_reach_lds(instruction, target, hardware):
        paths.add(operations.return_path(instruction, target))
    if operations.is_valu(instruction):
        paths.add("ALU")
    return frozenset(paths - {""})


def _points(instruction, target):
    name = instruction.opcode.name
    points = set() if name.startswith("S_WAIT") else {steps.ANY_WORK}
    if name == "S_SETPC_B64_return":
        points.add(steps.RETURN)
    if name.startswith(_INVALIDATES):
        points.add(steps.INVALIDATE)
    if operations.is_always_gds(instruction):
        points.add(steps.GDS_SYNC)
    if name in ("S_SENDMSG", "S_SENDMSGHALT"):
        message = instruction.operand("simm16").value
        if target.generation < 11 and message & 15 == _GS_DONE:
            points.add(steps.GS_DONE)
        if target.generation >= 11 and message & 255 == _DEALLOC_VGPRS:
            points.add(steps.RELEASE)
    return frozenset(points)


def _mode_after(instruction, target, expert):
    if target.generation < 12 or not instruction.opcode.name.startswith("S_SETREG_IMM32"):
        return expert
    place = instruction.operand("simm16").value
    covers_the_mode = place & 0x7FF == _SCHED_MODE and place >> 11 >= 1
    return instruction.operand("imm").value & 3 == 2 if covers_the_mode else expert


@lru_cache(maxsize=1 << 14)
def step_of(instruction, target, hardware, expert):
    reads, writes = _registers(instruction)
    other_half = _other_half(instruction, target)
    parts = operations.Issue(instruction, target, hardware, reads, writes & ~other_half).parts(expert)
    stays_expert = _mode_after(instruction, target, expert)
    return Step(
        waits=_with_reads(
            _HARDWARE_TAKES_OVER if expert and not stays_expert else _waits(instruction, target)
        ),
        drains=_drains(instruction, target),
        frees=writes if target.has("wait-xcnt") and operations.is_translated(instruction) else 0,
        reads=reads,
        writes=writes,
        other_half=other_half,
        paths=_paths(instruction, target, hardware),
        points=_points(instruction, target),
        parts=parts,
        late_waits=_with_reads(_late_waits(instruction, target, hardware, parts)),
        expert=stays_expert,
    )


class Stretch:
    """A block, as it runs when entered in one scheduling mode."""

    def __init__(self):
        self.steps = []  # (line, step)
        self.successors = []


def stretches_of(function, hardware):
    """All that can be reached. The first stands for the caller, and leads to the entry."""
    start = Stretch()
    if not function.is_entry:
        start.steps.append((0, Step(parts=operations.left_by_caller(function.target))))
    caution = conservative.Caution(function) if hardware.cautious else None
    found = {}
    pending = [(start, block, False) for block in function.blocks[:1]]
    while pending:
        predecessor, block, expert = pending.pop()
        stretch = found.get((block, expert))
        if stretch is None:
            stretch = found[block, expert] = Stretch()
            for site in block.sites:
                step = step_of(site.instruction, function.target, hardware, expert)
                if caution:
                    step = caution.widened(step, site.instruction)
                stretch.steps.append((site.line or site.address, step))
                expert = step.expert
            pending += [(stretch, successor, expert) for successor in block.successors]
        predecessor.successors.append(stretch)
    return [start, *found.values()]
