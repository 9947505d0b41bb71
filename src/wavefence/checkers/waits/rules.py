"""The rules about waits, as users see them."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.isa import wait_fields as counters
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import counter_name

_MANUALS: Final = 'AMD ISA manuals, "Data Dependency Resolution"'
_LLVM: Final = "LLVM 22, SIInsertWaitcnts.cpp"
_ALWAYS: Final = 99  # a generation later than any


def _from(first: int, last: int, name: str, summary: str, source: str) -> Rule:
    return Rule(name, lambda target: first <= target.generation <= last, summary, source)


def _with(feature: str, name: str, summary: str, source: str) -> Rule:
    return Rule(name, lambda target: target.has(feature), summary, source)


def _result(first: int, last: int, counter: str, operations: str) -> Rule:
    summary = f"A register that {operations} will write is not used until {counter} shows it done."
    return _from(first, last, "wait-" + counter, summary, _MANUALS)


_COUNTER_RULES: Final = [
    _result(6, 11, "vmcnt", "a vector memory access"),
    _result(6, 11, "lgkmcnt", "an LDS, GDS or flat access, a scalar load or a message"),
    _result(12, _ALWAYS, "loadcnt", "a vector load"),
    _result(12, _ALWAYS, "samplecnt", "an image sample"),
    _result(12, _ALWAYS, "bvhcnt", "a BVH instruction"),
    _result(12, _ALWAYS, "dscnt", "an LDS or flat access"),
    _result(12, _ALWAYS, "kmcnt", "a scalar load, a message or a barrier signal"),
    _from(
        6,
        _ALWAYS,
        "wait-expcnt",
        "What an export, a GDS access or a gfx6 store has yet to read, EXEC included, is not overwritten, "
        "and the result of an LDS-direct load is not used, until expcnt shows it done.",
        _MANUALS,
    ),
    _with(
        "wait-xcnt",
        "wait-xcnt",
        "The sources of a memory access are not overwritten while it can still be replayed.",
        _LLVM + "; llvm#188527, llvm#198823, llvm#213394",
    ),
    _from(
        12,
        _ALWAYS,
        "wait-va-vdst",
        "In expert scheduling mode, only a VALU instruction may use a VGPR that another has yet to write, "
        "or overwrite one that it has yet to read.",
        _LLVM + "; llvm#201619",
    ),
    _from(
        12,
        _ALWAYS,
        "wait-vm-vsrc",
        "In expert scheduling mode, a VGPR that a memory instruction has yet to read is not overwritten.",
        _LLVM,
    ),
]
_BY_NAME: Final = {rule.name: rule for rule in _COUNTER_RULES}

CALLEE_ENTRY: Final = _from(
    6,
    _ALWAYS,
    "wait-callee-entry",
    "A function waits for whatever its caller left in flight before it uses a register.",
    _LLVM + "; llvm#172453",
)
RETURN: Final = _from(
    6, _ALWAYS, "wait-return", "A function returns with all counters at zero but the store counter.", _LLVM
)
GS_DONE: Final = _from(6, 10, "wait-gs-done", "Vector memory is idle when GS_DONE is sent.", _LLVM)
INVALIDATE: Final = _from(
    6, 11, "wait-invalidate", "Loads are done before the vector cache is invalidated.", _LLVM
)
BARRIER: Final = Rule(
    "wait-barrier",
    lambda target: (
        target.generation < 12
        and not (target.has("back-off-barrier") or target.has("auto-waitcnt-before-barrier"))
    ),
    "All counters are zero at s_barrier, so that an exception can be handled there. "
    "Only `--compat=llvm22` checks this.",
    _LLVM,
)
GDS_ORDER: Final = _with(
    "gds",
    "wait-gds",
    "GWS and ordered-count instructions follow finished GDS accesses, and are waited for at once.",
    _LLVM,
)
VCCZ: Final = _from(
    6,
    9,
    "stale-vccz",
    "VCC is written whole before a branch on VCCZ, if only half of it was written, "
    "or on gfx6 and gfx7 if a scalar load was in flight since.",
    _LLVM,
)
SCALAR_WRITE_BACK: Final = _with(
    "scalar-stores",
    "scalar-write-back",
    "After a scalar store, the scalar cache is written back before the wave ends.",
    _LLVM,
)
REPLAYED_ATOMIC: Final = Rule(
    "replay-atomic",
    lambda target: target.has("wait-xcnt") and not target.has("llvm22-wait-rules"),
    "Older loads and stores cannot be replayed when an atomic issues, lest it run twice. "
    "A warning: it takes a page fault, and the manual does not ask for it.",
    "LLVM 22, SIMemoryLegalizer.cpp; llvm#168852, ROCm/rocm-libraries#10104",
)
REPLAY_BARRED: Final = Rule(
    "replay-idle",
    REPLAYED_ATOMIC.applies,
    "No access can be replayed at a scalar prefetch or an endless s_sleep. A warning: it takes a page fault.",
    "AMD's CDNA5 ISA manual, S_SLEEP and 8.5.1; ROCm/rocm-libraries#10104",
)
WRITE_BACK: Final = Rule(
    "wait-write-back",
    lambda target: (
        (target.has("gfx90a-insts") or target.generation >= 12) and not target.has("llvm22-wait-rules")
    ),
    "A cache write-back is done before an atomic or a store with a scope issues. A warning: it matters "
    "only if that access tells others that the data is ready.",
    'LLVM, AMDGPUUsage, "Memory Model"; llvm#135340, llvm#178316',
)
ASYNC_MARK: Final = Rule(
    "wait-asyncmark",
    lambda target: target.has("vmem-to-lds-load-insts") or target.has("gfx125x"),
    "In MIR, the copies that a WAIT_ASYNCMARK stands for are done before the next instruction.",
    "LLVM 23, SIInsertWaitcnts.cpp; llvm#180467",
)
RELEASE: Final = _from(
    11,
    _ALWAYS,
    "release-scratch",
    "VGPRs are not released while a store to scratch is in flight.",
    _LLVM + "; llvm#178401",
)
RELEASE_NOP: Final = Rule(
    "release-nop",
    lambda target: target.generation >= 11 and not target.has("gfx1250-insts"),
    "An s_nop comes before the message that releases the VGPRs. A warning: compilers add one to their "
    "own message, and the manuals do not ask for it.",
    _LLVM + "; ACO, aco_insert_waitcnt.cpp",
)
RELEASED_USE: Final = Rule(
    "release-use",
    lambda target: target.generation >= 11 and not target.has("llvm22-wait-rules"),
    "No VGPR is used after the message that releases them.",
    'AMD ISA manuals, "Send Message Types"',
)
ENTRY_SEQUENCE: Final = _with(
    "requires-initial-unclause-vmem",
    "entry-sequence",
    "A wave's first vector memory instruction is a global_wb or a prefetch from an SGPR address, and its "
    "first VALU instruction a v_nop beside that.",
    "llvm#208467, llvm#209517, llvm#210874, llvm#217215, ROCm/rocm-libraries#10776",
)

RULES: Final = [
    *_COUNTER_RULES,
    CALLEE_ENTRY,
    RETURN,
    GS_DONE,
    INVALIDATE,
    WRITE_BACK,
    BARRIER,
    GDS_ORDER,
    ASYNC_MARK,
    VCCZ,
    SCALAR_WRITE_BACK,
    REPLAYED_ATOMIC,
    REPLAY_BARRED,
    RELEASE,
]
SEQUENCE_RULES: Final = [RELEASE_NOP, RELEASED_USE, ENTRY_SEQUENCE]


def register_rule(counter: int, target: Target) -> Rule:
    """The rule that is broken when a register is used too early for this counter."""
    assert counter != counters.STORE, "stores guard no registers"
    return _BY_NAME["wait-" + counter_name(counter, target).replace("_", "-")]
