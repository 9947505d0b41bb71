"""How likely a missing wait or a hazard is to bite, apart from whether it breaks a rule.

The cycles are a lower bound from documented figures. What is made of them here is a judgement, and its
thresholds are fitted: docs/risk.md says to what.
"""

from typing import Final

from wavefence.checkers.finding import HIGH, LOW, MEDIUM, NOTE, RISKS, WARNING, Finding
from wavefence.checkers.hazards.check import HazardFinding
from wavefence.checkers.hazards.model import NO_CODE, WAIT_STATES, HazardViolation
from wavefence.checkers.hazards.timing import NO_PIPE, Stopwatch
from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.findings import WaitFinding
from wavefence.checkers.waits.state import RequiredWait
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import wait_fields as counters

_NEAR: Final = 256  # cycles; each missing LDS wait that AMD added to AITER had a use nearer than this
_FAR: Final = 512  # and each that it added where a full counter may have hidden the fault, nearer than this
_WRITE_BACK: Final = 16  # cycles from an MFMA's pass until what that pass made seems to be readable

_LDS: Final = events.LDS.bit | events.LDS_DIRECT.bit | events.LDS_SOURCES.bit
_ALU: Final = sum([each.bit for each in events.PIPELINES]) | events.ALU_SOURCES.bit
_PAGE_FAULT: Final = "it takes a page fault"
_TIMED: Final = ("hazard-", "lds-barrier", "lds-copy", "lds-dma", "lds-reuse")
_READS_RESULT: Final = ("hazard-mfma-read", "hazard-mfma-factor")


class _Verdict:
    def __init__(self, risk: str, reason: str, cycles: int | None) -> None:
        self.risk = risk
        self.reason = reason
        self.cycles = cycles


def _cycles(number: int) -> str:
    return f"{number:,} cycle{'' if number == 1 else 's'}"


def _judge_wait(need: RequiredWait, cycles: int | None) -> _Verdict:
    if need.counter == counters.X:
        return _Verdict(MEDIUM, _PAGE_FAULT, cycles)
    if cycles is None or need.event_bits & ~(_LDS | _ALU | events.SMEM.bit):
        return _Verdict(HIGH, "no distance makes it safe", cycles)
    if cycles < _NEAR:
        return _Verdict(HIGH, f"as few as {_cycles(cycles)} pass{'es' * (cycles == 1)}", cycles)
    passed = f"at least {_cycles(cycles)} pass"
    if need.event_bits & events.SMEM.bit:
        return _Verdict(MEDIUM, passed + ", which hides all but a cache miss", cycles)
    if cycles < _FAR:
        return _Verdict(MEDIUM, passed + ", which mostly hides it", cycles)
    return _Verdict(LOW, passed + ", which probably hides it", cycles)


class _Judge:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._stopwatch = Stopwatch(function)

    def _since_issue(self, site: Site, need: RequiredWait, producer: Site | None) -> int | None:
        """From any operation that the wait is for, since the one that a finding shows may not be the last."""
        function = self._function
        model = wait_model(function, function.target.generation >= 12, True)
        units = events.WRITES_LDS if need.units >> events.FIRST_SLOT_UNIT else need.units

        def is_producer(each: Site) -> bool:
            for issue in model.effect(each.instruction, function.mir.ir).issues:
                if issue.event.bit & need.event_bits and issue.units & units:
                    return True
            return each is producer

        return self._stopwatch.since(is_producer, site)

    def _wait(self, finding: WaitFinding) -> _Verdict:
        """The worst of all that the finding stands for."""
        verdicts = [
            _judge_wait(need, self._since_issue(site, need, finding.producer))
            for site, need in finding.awaited
        ]
        times = [each.cycles for each in verdicts if each.cycles is not None]
        worst = min(verdicts, key=lambda each: (RISKS.index(each.risk), each.cycles or 0))
        return _Verdict(worst.risk, worst.reason, min(times) if times else None)

    def _reads_in_order(self, mfma: Instruction, consumer: Site, cycles: int, enough: int) -> bool:
        """Whether the reads would be in time if an MFMA wrote its registers in order, evenly over its passes.

        The later reads count too: the checker takes the first as repaired, and so does not report them.
        """
        model, result = self._stopwatch.model, mfma.operands[0].register
        pending = [(block, position, cycles) for block, position in self._stopwatch.places(consumer)]
        seen: set[tuple[Block, int, int]] = set()
        while pending:
            state = pending.pop()
            block, position, now = state
            if now >= enough or state in seen:
                continue
            seen.add(state)
            if position == len(block.sites):
                pending += [(each, 0, now) for each in block.successors]
                continue
            instruction = block.sites[position].instruction
            used = (instruction.reads | instruction.writes) & result.units
            if used and not instruction.kind & NO_CODE:
                up_to_last = result.units & ((1 << used.bit_length()) - 1)
                written = model.pipe_cycles(mfma) * up_to_last.bit_count() // result.units.bit_count()
                if up_to_last == result.units or now < written + _WRITE_BACK:
                    return False
            pending.append((block, position + 1, now + model.issue_cycles(instruction)))
        return True

    def _hazard(self, finding: Finding, violation: HazardViolation, cycles: int | None) -> _Verdict:
        hazard, producer, model = violation.hazard, finding.producer, self._stopwatch.model
        if hazard.rule.name.startswith("hazard-replay-"):
            return _Verdict(MEDIUM, _PAGE_FAULT, cycles)
        if (
            hazard.rule.name in _READS_RESULT
            and hazard.clock is WAIT_STATES
            and producer is not None
            and cycles is not None
            and model.pipe(producer.instruction) != NO_PIPE
            and self._reads_in_order(
                producer.instruction, finding.site, cycles, (violation.needed + 1) * model.slot
            )
        ):
            reason = "it reads the result in register order, and early registers seem to be ready early"
            return _Verdict(MEDIUM, reason, cycles)
        return _Verdict(HIGH, "the hardware does not wait here", cycles)

    def rate(self, finding: Finding) -> None:
        if isinstance(finding, WaitFinding):
            verdict = self._wait(finding)
        else:
            producer = finding.producer
            cycles = None if producer is None else self._stopwatch.between(producer, finding.site)
            if not isinstance(finding, HazardFinding):
                finding.cycles = cycles
                return
            verdict = self._hazard(finding, finding.violation, cycles)
        finding.cycles = verdict.cycles
        if finding.severity == NOTE:
            return
        if finding.severity == WARNING and verdict.risk == HIGH:  # its message says what is undecided
            finding.risk = MEDIUM
            return
        finding.risk = verdict.risk
        finding.message += f" ({verdict.risk} risk: {verdict.reason})"


def rate(function: Function, findings: list[Finding]) -> None:
    """Give the findings about waits and hazards their cycles, and their risk with its reason."""
    judge = _Judge(function)
    for finding in findings:
        if isinstance(finding, WaitFinding) or finding.rule.name.startswith(_TIMED):
            judge.rate(finding)
