"""Which ALU results an instruction would stall on, by LLVM's model of the pipelines of gfx11 and later.

Sources: AMD's RDNA3 ISA manual, "ALU Instruction Software Scheduling"; LLVM's AMDGPUInsertDelayAlu.cpp.
"""

from typing import Final

from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.ir.operand import REGISTER, Operand
from wavefence.isa import kinds
from wavefence.isa.delay_fields import SALU_CYCLE_0, TRANS_DEP_0, TRANS_REACH, VALU_REACH
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS

# Pipelines.
NO_PIPE: Final = 0
VALU_PIPE: Final = 1
TRANS_PIPE: Final = 2
SALU_PIPE: Final = 3

_WAITS_FOR_VALU: Final = kinds.DS | kinds.EXPORT | kinds.FLAT | kinds.MIMG | kinds.BUFFER
_LONGEST_SALU: Final = 4  # calls are SALU instructions too, and the model gives them far more
_NO_UNIT: Final = -1


def pipe_of(instruction: Instruction, target: Target) -> int:
    kind = instruction.kind
    if kind & kinds.TRANS or ("wmma-xdl" in instruction.opcode.traits and target.has("gfx1250-insts")):
        return TRANS_PIPE
    if kind & kinds.VALU:
        return VALU_PIPE
    return SALU_PIPE if kind & kinds.SALU else NO_PIPE


def _units(operand: Operand) -> range:
    return range(operand.register.first, operand.register.first + operand.register.count)


def _latencies(instruction: Instruction, target: Target) -> list[int]:
    """One for each result. The model leaves some out, and those take one cycle."""
    code = instruction.opcode
    known = target.latencies(code)
    if not known and "matrix_a_fmt" in code.positions:  # a WMMA takes twice as long with an 8-bit format
        formats = (instruction.operand("matrix_a_fmt").value, instruction.operand("matrix_b_fmt").value)
        known = [16 if min(formats) <= 1 else 8]
    return (known + [1] * code.results)[: code.results]


class Timing:
    """What one instruction means to the model."""

    def __init__(self, instruction: Instruction, target: Target) -> None:
        code = instruction.opcode
        kind = instruction.kind
        operands = instruction.operands
        self.pipe = pipe_of(instruction, target)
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


_timings: Final[dict[Target, dict[Instruction, Timing]]] = memo({})

# A result on its way to a register. In turn: the cycle at which a VALU result is ready and the
# number of its instruction among the VALUs; the same for a transcendental result, and how many
# VALUs came before that; and the cycle at which an SALU result is ready. After a join it may be all
# three. Later is worse in every field, so the worst of two is the larger in each.
Result = tuple[int, int, int, int, int, int]
_NO_VALU: Final = -VALU_REACH - 1
_NO_TRANS: Final = -TRANS_REACH - 1
_LANDED: Final[Result] = (0, _NO_VALU, 0, _NO_TRANS, _NO_VALU, 0)


def worst(one: Result, other: Result) -> Result:
    return (
        max(one[0], other[0]), max(one[1], other[1]), max(one[2], other[2]),
        max(one[3], other[3]), max(one[4], other[4]), max(one[5], other[5]),
    )  # fmt: skip


class Pipelines:
    """The results in flight as a block runs. Time passes by counting, so no step visits them all."""

    def __init__(self, target: Target, results: dict[int, Result]) -> None:
        self._target = target
        self._timings = _timings.setdefault(target, {})
        self._results = results  # by register unit; those that have landed are dropped when met
        self._cycle = 0
        self._valus = 0
        self._transcendentals = 0
        self._last_sgpr = _NO_UNIT  # that a VALU wrote

    def in_flight(self) -> dict[int, Result]:
        """What is still on its way, counted from now."""
        found: dict[int, Result] = {}
        for unit, result in self._results.items():
            rest = self._from_now(result)
            if rest != _LANDED:
                found[unit] = rest
        return found

    def _from_now(self, result: Result) -> Result:
        """A part that is ready, or too far back for a hint to name, counts as landed."""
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
            timing = self._timings[instruction] = Timing(instruction, self._target)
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

    def _consume(self, units: list[int]) -> Result:
        """Once one instruction has waited for a result, no later one has to."""
        awaited = _LANDED
        last = _LANDED
        for unit in units:
            if unit in self._results:
                result = self._results.pop(unit)
                if result != last:
                    last = result
                    awaited = worst(awaited, self._from_now(result))
        return awaited

    def _wait_for_last_sgpr(self) -> None:
        """Scalar instructions wait for that write, and the VALU finishes its work in order."""
        awaited = self._from_now(self._results.get(self._last_sgpr, _LANDED))
        if awaited == _LANDED:
            return
        self._last_sgpr = _NO_UNIT
        for unit, result in list(self._results.items()):
            rest = self._from_now(result)
            if rest == _LANDED or (rest[0] and rest[1] <= awaited[1]):
                del self._results[unit]

    def _new_result(self, pipe: int, latency: int) -> Result:
        if pipe == VALU_PIPE:
            return self._cycle + latency, self._valus, 0, _NO_TRANS, _NO_VALU, 0
        if pipe == TRANS_PIPE:
            return 0, _NO_VALU, self._cycle + latency, self._transcendentals, self._valus, 0
        return 0, _NO_VALU, 0, _NO_TRANS, _NO_VALU, self._cycle + min(latency, _LONGEST_SALU)


def _dependencies(awaited: Result) -> list[int]:
    valu_ready, valu, trans_ready, trans, valus_before_trans, salu_cycles = awaited
    found: list[int] = []
    if trans_ready:
        found.append(TRANS_DEP_0 - trans)
    # A VALU that is older than the transcendental will have landed with it.
    if valu_ready and valu >= valus_before_trans:
        found.append(-valu)
    if salu_cycles and len(found) < 2:
        found.append(SALU_CYCLE_0 + salu_cycles)
    return found
