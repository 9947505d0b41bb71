"""The checker for missing waits.

It solves `WaitFlow` with flat addresses taken as global and indexed operands taken as written, which gives
the errors. Where either assumption mattered it solves again without, and what is new is a warning.
"""

from collections.abc import Callable

from wavefence.checkers.finding import ERROR, NO_WAIVERS, NOTE, WARNING, Finding, Waivers
from wavefence.checkers.waits.events import MARKS
from wavefence.checkers.waits.findings import Reporter
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.state import RequiredWait, WaitState
from wavefence.checkers.waits.trace import Tracer
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import INDEXED, REGISTER, Operand
from wavefence.isa import kinds
from wavefence.isa.registers import PHYSICAL_UNITS, registers_in


class _WaivedFlow(WaitFlow):
    """A waived wait is never added, so it retires nothing. Only its producer's registers are let go."""

    def __init__(self, function: Function, flat_is_global: bool, waivers: Waivers) -> None:
        super().__init__(function, flat_is_global)
        self.tracer = Tracer(self)
        self._waivers = waivers
        self._guarded: dict[int, set[int]] = {}
        # Tracing asks which blocks have been reached, and here it runs before the solver is done.
        self.incoming = [self.initial(function.blocks[0])] * len(function.blocks)

    def assume_repaired(self, block: Block, position: int, need: RequiredWait, counted: WaitState) -> None:
        if not self._waivers.waives(need.rule(self.model), block.sites[position]):
            super().assume_repaired(block, position, need, counted)
        elif need.drain is None and need.units & PHYSICAL_UNITS & ~MARKS:
            counted.release(need, self._units_of_producer(block, position, need) & ~MARKS)

    def _units_of_producer(self, block: Block, position: int, need: RequiredWait) -> int:
        """The producer's units, less those that another producer may guard on a joining path."""
        trace = self.tracer.producer_of(block, position, need)
        if trace is None or trace.producer is None:
            return 0
        units = self._units_issued(trace.producer, need.event_bits)
        if any(len(each.predecessors) > 1 for each in trace.path()[1:]):
            for other in self._all_guarded(need.event_bits):
                if not other & units & need.units & ~MARKS:
                    units &= ~other
        return units

    def _units_issued(self, site: Site, event_bits: int) -> int:
        units = 0
        for issue in self.expert_model.effect(site.instruction, self.function.mir.ir).issues:
            if issue.event.bit & event_bits:
                units |= issue.units
        return units

    def _all_guarded(self, event_bits: int) -> set[int]:
        if event_bits not in self._guarded:
            sites = [site for block in self.function.blocks for site in block.sites]
            self._guarded[event_bits] = {self._units_issued(site, event_bits) for site in sites}
        return self._guarded[event_bits]


def _widened(instruction: Instruction) -> Instruction:
    """The instruction as if it named every register that it may."""
    operands = [each for each in instruction.operands if each.kind != INDEXED]
    for each in instruction.operands:
        if each.kind == INDEXED:
            operands += [
                Operand(REGISTER, register, each.flags, 0, "") for register in registers_in(each.value)
            ]
    return instruction.with_operands(operands)


def _index_warnings(
    function: Function, sure: list[Finding], check: Callable[[Function], list[Finding]]
) -> list[Finding]:
    """Warnings for what `check` finds only once the indexed instructions are widened."""
    narrow: dict[Site, Instruction] = {site: site.instruction for site in function.indexed_sites}
    for site, instruction in narrow.items():
        site.instruction = _widened(instruction)
    found = check(function)
    for site, instruction in narrow.items():
        site.instruction = instruction
    sure_at = {finding.site for finding in sure if finding.severity == ERROR}
    warnings = [
        each for each in found if each.site in narrow and each.site not in sure_at and each.severity == ERROR
    ]
    for finding in warnings:
        finding.severity = WARNING
        is_image = finding.site.instruction.kind & kinds.MIMG != 0
        finding.message += f", if the {'image address' if is_image else 'index in m0'} reaches that far"
    return warnings


def _solved(function: Function, flat_is_global: bool, waivers: Waivers) -> tuple[WaitFlow, list[Finding]]:
    flow: WaitFlow
    if waivers.is_empty:
        flow = WaitFlow(function, flat_is_global)
        tracer = Tracer(flow)
    else:
        flow = _WaivedFlow(function, flat_is_global, waivers)
        tracer = flow.tracer
    reporter = Reporter(flow, tracer, waivers)
    for violation in flow.solve():
        reporter.add(violation)
    reporter.explain_stricter_repairs()
    return flow, reporter.findings


def _add_flat_warnings(function: Function, sure: list[Finding], waivers: Waivers) -> list[Finding]:
    """Add the violations that arise only if a flat address lies in LDS or scratch."""
    sure_at: dict[Site, Finding] = {finding.site: finding for finding in sure if finding.severity == ERROR}
    warnings: list[Finding] = []
    for finding in _solved(function, False, waivers)[1]:
        if finding.severity != ERROR:
            continue
        if finding.site not in sure_at:
            finding.severity = WARNING
            finding.message += ", if a flat address lies in LDS or scratch"
            warnings.append(finding)
        elif function.target.generation >= 9:  # it is repaired anyway, so do that for any address
            for same in [each for each in sure if each.site is finding.site]:
                same.edits = finding.edits
    if function.target.generation >= 9 or not warnings:
        return sure + warnings
    # These GPUs have no global instructions, so nearly every flat address is a global one.
    for warning in warnings:
        warning.severity = NOTE
    if waivers.lists_all:
        return sure + warnings
    warnings[0].also_at += [site for warning in warnings[1:] for site in [warning.site] + warning.also_at]
    warnings[0].count = len(warnings)
    return sure + warnings[:1]


def _check_named_registers(function: Function, waivers: Waivers) -> list[Finding]:
    flow, findings = _solved(function, True, waivers)
    return _add_flat_warnings(function, findings, waivers) if flow.met_unknown_flat else findings


def check_waits(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    findings = _check_named_registers(function, waivers)
    if function.indexed_sites:
        findings += _index_warnings(
            function, findings, lambda widened: _check_named_registers(widened, waivers)
        )
    return findings
