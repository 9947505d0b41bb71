"""The state of the machine before one instruction, in words."""

from typing import Final, NamedTuple

from wavefence.api.describing import describe, describe_gap, place_of
from wavefence.api.wait_uses import uses_of_wait
from wavefence.checkers.hazards.sides import PIPELINE
from wavefence.checkers.hazards.terms import NEVER
from wavefence.checkers.hazards.windows import OpenWindow, open_windows
from wavefence.checkers.registry import check_function
from wavefence.checkers.sgpr_hazards import rules as sgpr_hazards
from wavefence.checkers.sgpr_hazards.flow import pending_before
from wavefence.checkers.waits.findings import noun_for
from wavefence.checkers.waits.operations import Operation, OperationFlow
from wavefence.formats.program import Program
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import registers_in
from wavefence.results import Step

# These are the program's business only in some modes, so they are named only when they hold something.
_RARE_COUNTERS: Final = (counters.VA_VDST, counters.VM_VSRC, counters.ASYNC, counters.TENSOR)
_MOST_OF_A_KIND: Final = 4


class Paragraph(NamedTuple):
    text: str
    steps: list[Step]


def _register_names(units: int) -> str:
    return ", ".join(register.assembly_name() for register in registers_in(units & ~PIPELINE))


def _window_remark(window: OpenWindow) -> str:
    clock, names = window.hazard.clock, _register_names(window.units)
    state = f"{window.length - window.passed} of {window.length} {clock.unit}s to go"
    if clock is NEVER or window.hazard.ended_by_nops:
        state = "open until something clears it"
    return f"{names}: {state}" if names else state


class Explanation:
    def __init__(self, program: Program, function: Function, block: Block, position: int) -> None:
        self._program = program
        self._function = function
        self._block = block
        self._position = position
        site = block.sites[position]
        found = check_function(function)
        self.instruction = self._step(site, "")
        self.function = function.name
        self.gpu = function.target.gpu
        calls = site.origin.expanded_from if site.origin else []
        self.expanded_from = [f"{file}:{line}" for file, line in calls]
        self.in_flight = self._counters()
        self.windows = self._windows() + self._sgpr_windows()
        self.wait_uses = [
            Paragraph(text, [self._step(each, remark) for each, remark in sites])
            for text, sites in uses_of_wait(function, block, position)
        ]
        self.findings = [describe(each, function, program) for each in found if each.site is site]
        self.unchecked = [describe_gap(gap, function, program) for gap in function.gaps + program.gaps]

    def _step(self, site: Site, remark: str) -> Step:
        return Step(place_of(site, self._program), self._program.text_at(site), remark)

    def _operation_step(self, operation: Operation, younger: int, limit: int) -> Step:
        name = counters.counter_name(operation.counter, self._function.target)
        noun = noun_for(operation.event, operation.site.instruction)
        if not operation.event.in_order:
            return self._step(operation.site, f"{noun}, in any order: done at {name}(0)")
        if younger >= limit:
            return self._step(operation.site, f"{noun}: done if a full counter stalls issue")
        return self._step(operation.site, f"{noun}: done at {name}({younger})")

    def _counter(self, counter: int, limit: int, pending: list[tuple[Operation, int]]) -> Paragraph:
        name = counters.counter_name(counter, self._function.target)
        past_limit = [each for each in pending if each[1] >= limit]
        hidden = set(past_limit[:-_MOST_OF_A_KIND])
        steps = [self._operation_step(*each, limit) for each in pending if each not in hidden]
        remark = f" ({len(hidden):,} older ones, past what it can count, are not shown)" if hidden else ""
        return Paragraph(f"{name}:{remark}" if steps else f"{name}: nothing", steps)

    def _counters(self) -> list[Paragraph]:
        flow = OperationFlow(self._function)
        flow.solve()
        in_flight = flow.in_flight(self._block, self._position)
        paragraphs = []
        for counter, limit in enumerate(flow.expert_model.limits):
            pending = [each for each in in_flight if each[0].counter == counter]
            if pending or (limit and counter not in _RARE_COUNTERS):
                paragraphs.append(self._counter(counter, limit, pending))
        return paragraphs

    def _rule_windows(self, windows: list[OpenWindow]) -> Paragraph:
        longest = {
            each.producer: each for each in sorted(windows, key=lambda each: each.length - each.passed)
        }
        youngest = sorted(longest.values(), key=lambda each: each.passed)[:_MOST_OF_A_KIND]
        rule, older = windows[0].hazard.rule, len(longest) - len(youngest)
        text = f"[{rule.name}] {rule.summary}" + (f" ({older:,} older ones are not shown)" if older else "")
        return Paragraph(text, [self._step(each.producer, _window_remark(each)) for each in youngest[::-1]])

    def _windows(self) -> list[Paragraph]:
        by_rule: dict[str, list[OpenWindow]] = {}
        idle: set[str] = set()
        for window in open_windows(self._function, self._block, self._position):
            if window.has_consumer:
                by_rule.setdefault(window.hazard.rule.name, []).append(window)
            else:
                idle.add(window.hazard.rule.name)
        paragraphs = [self._rule_windows(windows) for windows in by_rule.values()]
        names = ", ".join(sorted(idle - set(by_rule)))
        if names:
            paragraphs.append(Paragraph(f"open, but nothing in this function could hit them: {names}", []))
        return paragraphs

    def _sgpr_windows(self) -> list[Paragraph]:
        if not sgpr_hazards.has_sgpr_hazards(self._function.target):
            return []
        pending = pending_before(self._function, self._block, self._position)
        paragraphs = []
        for hazard in sgpr_hazards.HAZARDS:
            bits = [bit for bit in range(pending.bit_length()) if (pending & hazard.writes) >> bit & 1]
            units = sum(sgpr_hazards.register_numbered(bit % sgpr_hazards.SGPR_NUMBERS).units for bit in bits)
            if units:
                state = f"{_register_names(units)}: open until s_wait_alu {hazard.field}(0)"
                paragraphs.append(Paragraph(f"[{hazard.rule.name}] {state}", []))
        return paragraphs
