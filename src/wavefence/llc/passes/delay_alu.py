"""`amdgpu-insert-delay-alu`: hints that let another wave run while this one waits for an ALU result.

A forward dataflow maps each register unit to the result that is in flight to it, and joins by the maximum
of each field. It is not monotone, since one pending result can retire others: see `LayoutWorklist`.
Sources: AMD's RDNA3 ISA manual, "ALU Instruction Software Scheduling"; LLVM's AMDGPUInsertDelayAlu.cpp.
"""

from dataclasses import dataclass
from typing import Final

from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.ir.operand import REGISTER, Operand
from wavefence.isa import kinds
from wavefence.isa.alu_pipes import NO_PIPE, TRANS_PIPE, VALU_PIPE, pipe_of
from wavefence.isa.delay_fields import (
    LONGEST_SKIP,
    SALU_CYCLE_0,
    TRANS_DEP_0,
    TRANS_REACH,
    VALU_REACH,
    pack_delay,
)
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS
from wavefence.llc.passes.base import require_allocated
from wavefence.llc.passes.layout_worklist import LayoutWorklist

_WAITS_FOR_VALU: Final = kinds.DS | kinds.EXPORT | kinds.FLAT | kinds.MIMG | kinds.BUFFER
_NO_CODE: Final = kinds.META | kinds.BUNDLE
_LONGEST_SALU: Final = 4  # in cycles. Calls count as SALU, and the scheduling model gives them far more
_NO_UNIT: Final = -1
_FP4: Final = 4  # among the formats of a WMMA


def _units(operand: Operand) -> range:
    return range(operand.register.first, operand.register.first + operand.register.count)


def _latencies(instruction: Instruction, target: Target) -> list[int]:
    """One for each result. The model leaves some out, and those take one cycle."""
    code = instruction.opcode
    known = target.latencies(code)
    if not known and "matrix_a_fmt" in code.positions:  # a WMMA takes twice as long with an 8-bit format
        formats = (instruction.operand("matrix_a_fmt").value, instruction.operand("matrix_b_fmt").value)
        if target.has("gfx125x-lowest-rate-wmma"):  # gfx1251 is fast only if A is FP4
            known = [16 if formats[0] == _FP4 else 32]
        else:
            known = [16 if min(formats) <= 1 else 8]
    return (known + [1] * code.results)[: code.results]


class _Timing:
    """The pipeline, operands and latencies of one instruction."""

    def __init__(self, instruction: Instruction, target: Target) -> None:
        code = instruction.opcode
        kind = instruction.kind
        operands = instruction.operands
        self.pipe = pipe_of(code, kind, target)
        self.cycles = operands[0].value + 1 if code.name == "S_NOP" else 1
        self.waits_for_all = (
            kind & _WAITS_FOR_VALU != 0
            or code.name in ("S_SENDMSG_RTN_B32", "S_SENDMSG_RTN_B64")
            or (code.name == "S_WAITCNT_DEPCTR" and DEPCTR_FIELDS["va_vdst"].get(operands[0].value) == 0)
        )
        self.waits_for_sgprs = kind & kinds.SMEM != 0 or (
            kind & kinds.SALU != 0 and any(operand.kind == REGISTER for operand in operands)
        )
        self.reads: list[int] = []  # register units, of explicit operands only
        self.writes: list[list[int]] = []  # for each result
        self.latencies: list[int] = []
        self.sgpr_written = _NO_UNIT
        if self.pipe == NO_PIPE:
            return
        # v_writelane's last operand is the register that it writes into, which it does not read.
        for operand in operands[code.results : len(code.slots) - int(code.name == "V_WRITELANE_B32")]:
            self.reads += _units(operand)
        self.writes = [list(_units(operand)) for operand in operands[: code.results]]
        self.latencies = _latencies(instruction, target)
        if kind & kinds.VALU and not self.waits_for_all:
            for operand in reversed(operands[: code.results]):
                if operand.register.count > 1 and not operand.register.is_vector:
                    self.sgpr_written = operand.register.first


def _timing_cache(target: Target) -> dict[Instruction, _Timing]:
    return {}


# A result that has not reached its register yet. After a join it may come from all three state.
#   VALU:   the cycle at which it is ready, and its instruction's number among the VALU instructions
#   TRANS:  the same two, and the number of VALU instructions before it
#   SALU:   the cycle at which it is ready
PendingResult = tuple[int, int, int, int, int, int]
InFlight = frozenset[tuple[int, PendingResult]]  # by register unit
_NO_VALU: Final = -VALU_REACH - 1
_NO_TRANS: Final = -TRANS_REACH - 1
_READY: Final[PendingResult] = (0, _NO_VALU, 0, _NO_TRANS, _NO_VALU, 0)


def _join(one: PendingResult, other: PendingResult) -> PendingResult:
    return (
        max(one[0], other[0]), max(one[1], other[1]), max(one[2], other[2]),
        max(one[3], other[3]), max(one[4], other[4]), max(one[5], other[5]),
    )  # fmt: skip


class _AluState:
    """The results in flight within a block. Their times are absolute, so a step need not age each one."""

    def __init__(
        self, target: Target, timings: dict[Instruction, _Timing], results: dict[int, PendingResult]
    ) -> None:
        self._target = target
        self._timings = timings
        self._results = results  # by register unit; ready ones are dropped lazily
        self._cycle = 0
        self._valus = 0
        self._transcendentals = 0
        self._last_sgpr = _NO_UNIT  # that a VALU wrote

    def in_flight(self) -> dict[int, PendingResult]:
        """The results that are not ready, with times relative to now."""
        found: dict[int, PendingResult] = {}
        for unit, result in self._results.items():
            rest = self._from_now(result)
            if rest != _READY:
                found[unit] = rest
        return found

    def _from_now(self, result: PendingResult) -> PendingResult:
        """Make its times relative. A part that is too far back for a hint to name counts as ready."""
        valu_ready, valu, trans_ready, trans, valus_before_trans, salu_ready = result
        valu_ready -= self._cycle
        valu -= self._valus
        if valu_ready <= 0 or valu <= _NO_VALU:
            valu_ready, valu = 0, _NO_VALU
        trans_ready -= self._cycle
        trans -= self._transcendentals
        valus_before_trans -= self._valus
        if trans_ready <= 0 or trans <= _NO_TRANS:
            trans_ready, trans, valus_before_trans = 0, _NO_TRANS, _NO_VALU
        return valu_ready, valu, trans_ready, trans, valus_before_trans, max(salu_ready - self._cycle, 0)

    def issue(self, instruction: Instruction) -> list[int]:
        """Run an instruction, and return the dependencies that s_delay_alu would give it: at most two."""
        timing = self._timings.get(instruction)
        if timing is None:
            timing = self._timings[instruction] = _Timing(instruction, self._target)
        if timing.waits_for_sgprs and self._last_sgpr != _NO_UNIT:
            self._wait_for_last_sgpr()
        if timing.waits_for_all:
            self._results.clear()
        awaited = self._consume(timing.reads)
        if timing.sgpr_written != _NO_UNIT:
            self._last_sgpr = timing.sgpr_written
        for position, units in enumerate(timing.writes):
            result = self._new_result(timing.pipe, timing.latencies[position])
            for unit in units:
                self._results[unit] = result
        self._cycle += timing.cycles
        if timing.pipe == VALU_PIPE:
            self._valus += 1
        elif timing.pipe == TRANS_PIPE:
            self._transcendentals += 1
        return _dependencies(awaited)

    def _consume(self, units: list[int]) -> PendingResult:
        """Once one instruction has waited for a result, no later one has to."""
        awaited = _READY
        last = _READY
        for unit in units:
            if unit in self._results:
                result = self._results.pop(unit)
                if result != last:
                    last = result
                    awaited = _join(awaited, self._from_now(result))
        return awaited

    def _wait_for_last_sgpr(self) -> None:
        """Scalar instructions wait for that write, and the VALU finishes its work in order."""
        awaited = self._from_now(self._results.get(self._last_sgpr, _READY))
        if awaited == _READY:
            return
        self._last_sgpr = _NO_UNIT
        for unit, result in list(self._results.items()):
            rest = self._from_now(result)
            if rest == _READY or (rest[0] and rest[1] <= awaited[1]):
                del self._results[unit]

    def _new_result(self, pipe: int, latency: int) -> PendingResult:
        if pipe == VALU_PIPE:
            return self._cycle + latency, self._valus, 0, _NO_TRANS, _NO_VALU, 0
        if pipe == TRANS_PIPE:
            return 0, _NO_VALU, self._cycle + latency, self._transcendentals, self._valus, 0
        return 0, _NO_VALU, 0, _NO_TRANS, _NO_VALU, self._cycle + min(latency, _LONGEST_SALU)


def _dependencies(awaited: PendingResult) -> list[int]:
    valu_ready, valu, trans_ready, trans, valus_before_trans, salu_cycles = awaited
    found: list[int] = []
    if trans_ready:
        found.append(TRANS_DEP_0 - trans)
    # A VALU that is older than the transcendental will be ready when that is.
    if valu_ready and valu >= valus_before_trans:
        found.append(-valu)
    if salu_cycles and len(found) < 2:
        found.append(SALU_CYCLE_0 + salu_cycles)
    return found


@dataclass(frozen=True)
class InsertDelayAlu:
    def run(self, function: Function) -> None:
        # At -O0 it is the pipeline that leaves this pass out: asked for by name, it runs.
        if not function.target.has("gfx11-insts") or "optnone" in function.mir.attributes:
            return
        require_allocated(function, "amdgpu-insert-delay-alu")
        built: dict[int, Instruction] = {}
        for block, hints in zip(function.blocks, _plan(function), strict=True):
            if hints:
                _insert(block, hints, built)


def _plan(function: Function) -> list[dict[int, int]]:
    """For each block, the immediate of each hint by the position that it goes before."""
    plans: list[dict[int, int]] = [{} for _ in function.blocks]
    nothing: InFlight = frozenset()
    outgoing = [nothing] * len(function.blocks)
    # How many edges bring each state, so that a block with many predecessors merges only distinct ones.
    arriving = [{nothing: len(block.predecessors)} for block in function.blocks]
    timings = function.context.get_for(_timing_cache, function.target)
    worklist = LayoutWorklist(function.blocks)
    while (block := worklist.take()) is not None:
        state = _AluState(function.target, timings, _merged(list(arriving[block.index])))
        plans[block.index] = _hints(block, state)
        if not block.successors:
            continue
        before = outgoing[block.index]
        after = frozenset(state.in_flight().items())
        if after != before and worklist.may_change(block):
            outgoing[block.index] = after
            for successor in block.successors:
                edges = arriving[successor.index]
                edges[after] = edges.get(after, 0) + 1
                edges[before] -= 1
                if not edges[before]:
                    del edges[before]
                worklist.add(successor)
    return plans


def _merged(states: list[InFlight]) -> dict[int, PendingResult]:
    merged: dict[int, PendingResult] = {}
    for state in states:
        for unit, result in state:
            merged[unit] = _join(merged[unit], result) if unit in merged else result
    return merged


def _hints(block: Block, state: _AluState) -> dict[int, int]:
    hints: dict[int, int] = {}
    last_hint = 0
    skip = LONGEST_SKIP  # instructions since the last hint; the maximum if that hint is full
    for position, site in enumerate(block.sites):
        instruction = site.instruction
        if instruction.kind & _NO_CODE:
            continue
        skip += 1
        if instruction.kind & kinds.RETURN and instruction.opcode.name == "SI_RETURN_TO_EPILOG":
            continue
        dependencies = state.issue(instruction)
        if not dependencies or site.bundled:
            continue
        if len(dependencies) == 2:
            hints[position] = pack_delay(dependencies[0], 0, dependencies[1])
            skip = LONGEST_SKIP
        elif skip <= LONGEST_SKIP:
            hints[last_hint] |= pack_delay(0, skip, dependencies[0])
            skip = LONGEST_SKIP
        else:
            hints[position] = dependencies[0]
            last_hint = position
            skip = 0
    return hints


def _insert(block: Block, hints: dict[int, int], built: dict[int, Instruction]) -> None:
    sites: list[Site] = []
    done = 0
    for position, immediate in hints.items():
        if immediate not in built:
            built[immediate] = build("S_DELAY_ALU", immediate)
        sites += block.sites[done:position]
        sites.append(Site(built[immediate]))
        done = position
    block.sites = sites + block.sites[done:]
