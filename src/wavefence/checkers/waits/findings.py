"""Turns the violations of a `WaitFlow` into findings, each with its message, producer and repair."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.checkers.waits import events, rules, sequences
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.flow import Violation, WaitFlow
from wavefence.checkers.waits.repairs import WaitRepairs
from wavefence.checkers.waits.state import RequiredWait, vccz_refresh
from wavefence.checkers.waits.trace import NearestBefore, PassedWait, Trace, Tracer
from wavefence.ir.edit import INSERT_BEFORE, Edit
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import PHYSICAL_UNITS, VCC, registers_in
from wavefence.isa.wait_fields import no_wait, tighten

_UNITS: Final = {kinds.SMEM: "scalar ", kinds.DS: "LDS "}
_ACTIONS: Final = {kinds.LOADS: "load", kinds.STORES: "store"}
_DRAIN_MESSAGES: Final = {
    rules.RETURN: "the function returns",
    rules.GS_DONE: "GS_DONE is sent",
    rules.INVALIDATE: "the cache is invalidated",
    rules.BARRIER: "the barrier is reached",
    rules.RELEASE: "the VGPRs are released",
    rules.REPLAYED_ATOMIC: "an atomic that must not be replayed issues",
    rules.REPLAY_BARRED: "an instruction that no replay may follow issues",
    rules.WRITE_BACK: "an access that may end a release issues",
    rules.GDS_ORDER: "this instruction issues",
    rules.ASYNC_MARK: "the code goes on past a WAIT_ASYNCMARK",
}


def noun_for(event: Event, instruction: Instruction) -> str:
    """What people call the operation that this instruction issued."""
    if event not in (events.VMEM, events.SMEM, events.LDS):
        return event.noun
    kind = instruction.kind
    # LLVM marks a plain ds_write as an atomic with no result.
    is_atomic = kind & kinds.ATOMIC and kind & kinds.LOADS and kind & kinds.STORES
    return _first_word(_UNITS, kind) + ("atomic" if is_atomic else _first_word(_ACTIONS, kind) or "operation")


def _first_word(words: dict[int, str], kind: int) -> str:
    return next((word for bits, word in words.items() if kind & bits), "")


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiouL" else f"a {noun}"


def _register_message(need: RequiredWait, consumer: Instruction, noun: str, guards_sources: bool) -> str:
    held = registers_in(need.units & PHYSICAL_UNITS)
    if not held or need.units & events.WRITES_LDS:
        return "LDS is accessed while a DMA to it may still be in flight"
    names = ", ".join([register.assembly_name() for register in held])
    verb, its, it = ("is", "its", "it") if len(held) == 1 else ("are", "their", "them")
    if guards_sources:
        return f"{names} {verb} overwritten while {_with_article(noun)} may still read {it}"
    action = "read" if consumer.reads & need.units else "overwritten"
    return f"{names} {verb} {action} while {its} {noun} may still be in flight"


def _producer_remark(need: RequiredWait, trace: Trace, event: Event) -> str:
    if not event.in_order:
        return "issued here; these return in any order"
    if need.drain is not None or not trace.younger:
        return "issued here"
    # Before gfx10 stores count too.
    are_loads = event is events.VMEM and not trace.kinds & kinds.STORES
    noun = event.noun if are_loads else "operation"
    return f"issued here; {trace.younger} younger {noun}{' follows' if trace.younger == 1 else 's follow'}"


def _wait_remark(wait: PassedWait, younger: int, in_order: bool) -> str:
    """A count must be read against the younger operations that come before the wait."""
    _, count, later = wait
    remark = f"lets {count} stay in flight"
    if not later or not in_order:
        return remark
    if later == younger:
        return remark + f", and comes before {'the younger one' if younger == 1 else 'all the younger ones'}"
    return remark + f", and comes after only {younger - later} of the younger ones"


class WaitFinding(Finding):
    def __init__(self, rule: Rule, severity: str, site: Site, message: str) -> None:
        super().__init__(rule, severity, site, message)
        self.awaited: list[tuple[Site, RequiredWait]] = []  # all that it stands for, at all of its places


class Reporter:
    def __init__(self, flow: WaitFlow, tracer: Tracer, waivers: Waivers) -> None:
        self._waivers = waivers
        self.findings: list[Finding] = []
        self._flow = flow
        self._tracer = tracer
        self._nearest: dict[Rule, NearestBefore] = {}
        self._repairs = WaitRepairs(flow)
        self._by_loose_wait: dict[tuple[Site | None, Rule], WaitFinding] = {}
        self._has_entry_finding = False

    def add(self, violation: Violation) -> None:
        if violation.rule is not None and not self._waivers.reports(violation.rule, violation.site):
            return
        if violation.rule is rules.CALLEE_ENTRY:
            self._add_callee_entry(violation)
        elif violation.rule is rules.VCCZ:
            self._add_stale_vccz(violation)
        elif violation.rule is rules.SCALAR_WRITE_BACK:
            message = "the wave ends while a scalar store may still be in the cache"
            finding = self._add_insertion(violation, rules.SCALAR_WRITE_BACK, message, build("S_DCACHE_WB"))
            self._set_producer(
                finding, self._last_before(violation, finding.rule, _is_scalar_store), "stored here"
            )
        else:
            self._add_needs(violation)

    def explain_stricter_repairs(self) -> None:
        """One edit mends all the places of a finding, so its count may be below that of the first."""
        for finding in self.findings:
            if isinstance(finding, WaitFinding) and finding.steps:
                first = min([need.count for site, need in finding.awaited if site is finding.site])
                least = min([need.count for _, need in finding.awaited])
                if least < first:
                    name = counters.counter_name(finding.awaited[0][1].counter, self._flow.function.target)
                    site, remark = finding.steps[-1]
                    finding.steps[-1] = (site, f"{remark}; a later use needs {name}({least})")

    def _add_insertion(self, violation: Violation, rule: Rule, message: str, remedy: Instruction) -> Finding:
        finding = Finding(rule, ERROR, violation.site, message)
        finding.edits = [Edit(INSERT_BEFORE, violation.site, [remedy])]
        self.findings.append(finding)
        return finding

    def _last_before(
        self, violation: Violation, rule: Rule, matches: Callable[[Instruction], bool]
    ) -> Site | None:
        """A rule must always come with the same test."""
        if rule not in self._nearest:
            self._nearest[rule] = NearestBefore(self._flow.function, matches)
        return self._nearest[rule].find(violation.block, violation.position)

    def _set_producer(self, finding: Finding, producer: Site | None, remark: str) -> None:
        finding.producer = producer
        if producer is not None:
            finding.steps.append((producer, remark))

    def _add_callee_entry(self, violation: Violation) -> None:
        if self._has_entry_finding:
            return
        self._has_entry_finding = True
        message = "the caller's operations may still be in flight: a function must wait for them on entry"
        finding = Finding(rules.CALLEE_ENTRY, ERROR, violation.site, message)
        entry = self._flow.function.blocks[0]
        block = entry if entry.sites else violation.block
        wait = counters.wait_for_zero(sequences.inherited_counters(self._flow.model))
        position = 0
        while position < len(block.sites) - 1:  # what the opening waits do needs no repair
            instruction = block.sites[position].instruction
            counts = self._flow.model.forms.counts_of(instruction)
            if counts is None or instruction.kind & kinds.VINTERP:
                break
            wait = [
                counters.NO_WAIT if has == 0 else wanted for has, wanted in zip(counts, wait, strict=True)
            ]
            position += 1
        finding.edits = self._repairs.edits_for(block, position, wait)
        self.findings.append(finding)

    def _add_stale_vccz(self, violation: Violation) -> None:
        finding = self._add_insertion(violation, rules.VCCZ, "VCCZ may not match VCC here", vccz_refresh())
        has_smem_bug = self._flow.function.target.generation < 8
        producer = self._last_before(
            violation, rules.VCCZ, _writes_vcc_or_is_smem if has_smem_bug else _writes_vcc
        )
        self._set_producer(finding, producer, "may leave VCCZ stale")
        for earlier in self.findings[-3:-1]:  # the wait that must come first is part of this repair
            if earlier.site is violation.site and earlier.rule is rules.VCCZ:
                finding.edits = earlier.edits + finding.edits
                self.findings.remove(earlier)

    def _add_needs(self, violation: Violation) -> None:
        strictest: dict[int | Rule, RequiredWait] = {}
        for need in sorted(violation.needs, key=lambda each: (each.is_saturated, each.count)):
            rule = need.rule(self._flow.model)
            if self._waivers.reports(rule, violation.site):
                strictest.setdefault(rule if self._waivers.lists_all else need.counter, need)
        position = self._repair_position(violation)
        wait = no_wait()
        added: list[WaitFinding] = []
        for need in strictest.values():
            if need.is_saturated:
                self._add_saturated(violation, need)
                continue
            tighten(wait, need.counter, need.count)
            loose = self._repairs.wait_to_lower(violation.block, position, need.counter)
            key = (loose, need.rule(self._flow.model))
            # All that one wait is too loose for make one finding.
            if loose is not None and key in self._by_loose_wait and not self._waivers.lists_all:
                self._by_loose_wait[key].add_place(violation.site)
                self._by_loose_wait[key].awaited += self._alike(violation, need)
                continue
            finding = self._by_loose_wait[key] = self._describe(violation, need)
            if self._flow.is_advisory(need) and self._is_repeat(finding):
                continue
            is_new = all(finding.producer is not each.producer for each in added)
            if is_new or finding.producer is None or self._waivers.lists_all:
                added.append(finding)
        edits = self._repairs.edits_for(violation.block, position, wait)
        for finding in added:
            finding.edits = edits
        self.findings += added

    def _alike(self, violation: Violation, need: RequiredWait) -> list[tuple[Site, RequiredWait]]:
        """The need, and the looser ones on its counter that its wait meets too."""
        looser = [each for each in violation.needs if each.counter == need.counter and not each.is_saturated]
        return [(violation.site, each) for each in (looser if need in looser else [need])]

    def _is_repeat(self, finding: Finding) -> bool:
        """Invalidates come in runs, and one wait serves them all."""
        last = self.findings[-1] if self.findings else None
        if last is None or self._waivers.lists_all:
            return False
        return last.rule is finding.rule and last.producer is finding.producer

    def _repair_position(self, violation: Violation) -> int:
        """Where the wait goes: before the s_nop that must come right before a release of the VGPRs."""
        releases = any(
            need.drain is not None and need.drain.rule is rules.RELEASE for need in violation.needs
        )
        follows_nop = (
            violation.position > 0
            and violation.block.sites[violation.position - 1].instruction.opcode.name == "S_NOP"
        )
        return violation.position - int(releases and follows_nop)

    def _add_saturated(self, violation: Violation, need: RequiredWait) -> None:
        target = self._flow.function.target
        # From gfx12 on the manuals promise that a full counter stalls issue, except for expert mode's.
        if target.generation < 12 or need.counter in (counters.VA_VDST, counters.VM_VSRC):
            finding = self._describe(violation, need)
            finding.severity = NOTE
            finding.message += f", unless a full {counters.counter_name(need.counter, target)} stalls issue"
            self.findings.append(finding)

    def _describe(self, violation: Violation, need: RequiredWait) -> WaitFinding:
        rule = need.rule(self._flow.model)
        trace = self._tracer.producer_of(violation.block, violation.position, need)
        event = trace.event if trace else None
        producer = trace.producer if trace else None
        noun = noun_for(event, producer.instruction) if event and producer else "store of another function"
        if rule is rules.WRITE_BACK:
            noun = "cache write-back"
        elif rule is rules.ASYNC_MARK:
            noun = "asynchronous copy before its mark"
        if rule in _DRAIN_MESSAGES or rule is rules.VCCZ:
            action = _DRAIN_MESSAGES.get(rule, "VCCZ is read")
            message = f"{action} while {_with_article(noun)} may still be in flight"
        elif need.drain is not None:
            message = f"EXEC is overwritten while {_with_article(noun)} may still read it"
        else:
            guards_sources = event is events.ALU_SOURCES or (
                events.SOURCE_COUNTERS >> need.counter & 1 != 0 and event is not events.LDS_DIRECT
            )
            message = _register_message(need, violation.site.instruction, noun, guards_sources)
        severity = WARNING if self._flow.is_advisory(need) else ERROR
        finding = WaitFinding(rule, severity, violation.site, message)
        finding.awaited = self._alike(violation, need)
        if trace is not None:
            finding.path = trace.path()
            self._set_producer(
                finding, producer, _producer_remark(need, trace, event) if event else "may leave stores"
            )
            if trace.last_wait is not None:
                in_order = event is not None and event.in_order and need.drain is None
                finding.steps.append(
                    (trace.last_wait[0], _wait_remark(trace.last_wait, trace.younger, in_order))
                )
        return finding


def _is_scalar_store(instruction: Instruction) -> bool:
    return instruction.kind & kinds.SCALAR_STORE != 0


def _writes_vcc(instruction: Instruction) -> bool:
    return instruction.writes & VCC.units != 0


def _writes_vcc_or_is_smem(instruction: Instruction) -> bool:
    return _writes_vcc(instruction) or instruction.kind & kinds.SMEM != 0
