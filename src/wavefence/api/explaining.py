"""`explain`: finding the instruction at a line or address, and describing the machine state before it."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Final, NamedTuple

from wavefence.api.directives import DirectiveReader
from wavefence.api.selection import EVERY_RULE, Filter
from wavefence.api.session import current_session
from wavefence.api.sources import Sources, demangle, readable_name
from wavefence.api.wait_uses import uses_of_wait
from wavefence.checkers.hazards.model import NEVER, PIPELINE
from wavefence.checkers.hazards.windows import OpenWindow, open_windows
from wavefence.checkers.lds.explanations import explain_lds
from wavefence.checkers.registry import check_function
from wavefence.checkers.sgpr_hazards import rules as sgpr_hazards
from wavefence.checkers.sgpr_hazards.flow import pending_before
from wavefence.checkers.waits.findings import noun_for
from wavefence.checkers.waits.operations import Operation, OperationFlow
from wavefence.context import Context
from wavefence.errors import InputError, UncheckedError, UsageError
from wavefence.formats.load import Unit, open_unit, required_units
from wavefence.formats.program import Program, ReadOptions
from wavefence.ir.function import Block, Function, Gap
from wavefence.ir.instruction import Site
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import registers_in
from wavefence.report.describing import describe, describe_gap, place_of
from wavefence.results import Step

# Programs wait on these counters only in some modes, so they are shown only when they are not empty.
_RARE_COUNTERS: Final = (counters.VA_VDST, counters.VM_VSRC, counters.ASYNC, counters.TENSOR)
_MAX_OF_A_KIND: Final = 4


class Occurrence(NamedTuple):
    program: Program
    function: Function
    block: Block
    position: int


class _Search:
    """Lists the instructions of programs, and records their gaps to explain a failed search."""

    def __init__(self) -> None:
        self._gaps: list[Gap] = []

    def occurrences(self, program: Program) -> Iterator[tuple[Site, Occurrence]]:
        for function in program.functions():
            self._gaps += function.gaps
            for block in function.blocks:
                for position, site in enumerate(block.sites):
                    yield site, Occurrence(program, function, block, position)
        self._gaps += program.gaps

    def failure(self, where: str, file: str, line: int = 0) -> InputError:
        if self._gaps:
            return UncheckedError(
                f"no instruction that was understood {where}: {self._gaps[0].reason}", file, line
            )
        return InputError(f"no instruction that can be reached {where}", file, line)


def _at_line(program: Program, file: str, line: int) -> list[Occurrence]:
    """A macro's call stands for its first instruction, and a label or comment for the next one."""
    real_path = cache(os.path.realpath)
    written: dict[int, list[Occurrence]] = {}
    called: dict[int, list[Occurrence]] = {}
    search = _Search()
    for site, occurrence in search.occurrences(program):
        if real_path(site.origin.file if site.origin else program.name) == real_path(file):
            written.setdefault(site.line, []).append(occurrence)
        for caller, call in site.origin.expanded_from if site.origin else []:
            if real_path(caller) == real_path(file):
                called.setdefault(call, [occurrence])
    by_line = called | written
    nearest = min((each for each in by_line if each >= line), default=0)
    if not nearest:
        raise search.failure("is at or after this line", file, line)
    return by_line[nearest]


def _with_directives(found: list[Occurrence], unit: Unit, options: ReadOptions) -> list[Occurrence]:
    for program, function in {(each.program, each.function) for each in found}:
        DirectiveReader(unit, program, options.checks).attach(function)
    return found


def _at_address(units: list[Unit], options: ReadOptions, context: Context, address: int) -> list[Occurrence]:
    found: list[Occurrence] = []
    search = _Search()
    for unit in units:
        program = open_unit(unit, options, context)
        if len(units) == 1 or options.mcpu in ("", program.gpu):
            own = [each for site, each in search.occurrences(program) if site.address == address]
            found += _with_directives(own, unit, options)
    if not found:
        raise search.failure(f"starts at {address:#x}", units[0].path)
    return found


class InstructionLocator:
    """A parsed `FILE:LINE` or `FILE:0xADDRESS`.

    FILE may be a code object in a container, as `check` names it, or a file that `includer` includes.
    """

    def __init__(self, text: str, includer: str | None) -> None:
        parts = re.fullmatch(r"(.+):(?:0[xX]([0-9a-fA-F]+)|0*([1-9][0-9]{0,17})):?", text, re.DOTALL)
        if parts is None:
            raise UsageError(f"expected FILE:LINE or FILE:0xADDRESS, not '{text}'")
        self._name = includer or parts[1]
        self._included = parts[1] if includer else None
        self._is_address = parts[2] is not None
        self._number = int(parts[2], 16) if self._is_address else int(parts[3])
        is_member = self._name.endswith(")") and not os.path.exists(self._name)
        self.path = self._name.rpartition("(")[0] if is_member else self._name

    def occurrences(self, options: ReadOptions) -> list[Occurrence]:
        """A line of a macro or a subroutine has several, and so may an address in a library."""
        units = [unit for unit in required_units(self.path) if self._name in (self.path, unit.name)]
        if not units:
            raise InputError("there is no such code object", self._name)
        context = current_session().start_unit(is_text=not self._is_address)
        if units[0].handle is None:
            if self._is_address:
                raise InputError("a source file takes a line, not an address", units[0].path)
            program = open_unit(units[0], options, context)
            found = _at_line(program, self._included or program.name, self._number)
            return _with_directives(found, units[0], options)
        if not self._is_address:
            raise InputError("a binary takes an address, as in 0x100", units[0].path)
        return _at_address(units, options, context, self._number)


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
        self.function = readable_name(function.name, function.context) or function.name
        self.gpu = function.target.gpu
        calls = site.origin.expanded_from if site.origin else []
        self.expanded_from = [f"{file}:{line}" for file, line in calls]
        self.in_flight = self._counters()
        self.windows = self._windows() + self._sgpr_windows()
        self.wait_uses = self._paragraphs(uses_of_wait(function, block, position))
        self.between_waves = self._paragraphs(explain_lds(function, site))
        with Sources(program, Filter(EVERY_RULE, Unit(program.name, b""))) as sources:
            sources.function = function
            own = [each for each in found if site in (each.site, *each.also_at)]
            self.findings = [sources.attach(each, describe(each, function, program)) for each in own]
        demangle(self.findings, function.context)
        self.unchecked = [describe_gap(gap, function, program) for gap in function.gaps + program.gaps]

    def _step(self, site: Site, remark: str) -> Step:
        return Step(place_of(site, self._program), self._program.text_at(site), remark)

    def _paragraphs(self, remarks: list[tuple[str, list[tuple[Site, str]]]]) -> list[Paragraph]:
        return [Paragraph(text, [self._step(*each) for each in sites]) for text, sites in remarks]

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
        hidden = set(past_limit[:-_MAX_OF_A_KIND])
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
        youngest = sorted(longest.values(), key=lambda each: each.passed)[:_MAX_OF_A_KIND]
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
