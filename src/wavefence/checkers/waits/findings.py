"""Putting a fault into words, with its producer and its repair."""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding
from wavefence.checkers.rule import Rule
from wavefence.checkers.waits import events, sequences, vccz
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.flow import Fault, WaitFlow
from wavefence.checkers.waits.instructions import no_wait, tighten
from wavefence.checkers.waits.repairs import WaitRepairs
from wavefence.checkers.waits.state import Need
from wavefence.checkers.waits.trace import Trace, last_before, trace_back
from wavefence.checkers.waivers import Waivers
from wavefence.ir.edit import INSERT_BEFORE, Edit
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import PHYSICAL_UNITS, VCC, registers_in

_UNITS: Final = {kinds.SMEM: "scalar ", kinds.DS: "LDS "}
_ACTIONS: Final = {kinds.ATOMIC: "atomic", kinds.LOADS: "load", kinds.STORES: "store"}
_DRAIN_MESSAGES: Final = {
    catalog.RETURN: "the function returns",
    catalog.GS_DONE: "GS_DONE is sent",
    catalog.INVALIDATE: "the cache is invalidated",
    catalog.BARRIER: "the barrier is reached",
    catalog.RELEASE: "the VGPRs are released",
    catalog.REPLAYED_ATOMIC: "an atomic that must not be replayed issues",
    catalog.REPLAY_BARRED: "an instruction that no replay may follow issues",
    catalog.WRITE_BACK: "an access that may end a release issues",
    catalog.GDS_ORDER: "this instruction issues",
}


def noun_for(event: Event, instruction: Instruction) -> str:
    """What people call the operation that this instruction issued."""
    if event not in (events.VMEM, events.SMEM, events.LDS):
        return event.noun
    return _first_word(_UNITS, instruction.kind) + (_first_word(_ACTIONS, instruction.kind) or "operation")


def _first_word(words: dict[int, str], kind: int) -> str:
    return next((word for bits, word in words.items() if kind & bits), "")


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiouL" else f"a {noun}"


def _register_message(need: Need, consumer: Instruction, noun: str, guards_sources: bool) -> str:
    held = registers_in(need.units & PHYSICAL_UNITS)
    if not held or need.units & events.WRITES_LDS:
        return "LDS is accessed while a DMA to it may still be in flight"
    names = ", ".join([register.assembly_name() for register in held])
    verb, its, it = ("is", "its", "it") if len(held) == 1 else ("are", "their", "them")
    if guards_sources:
        return f"{names} {verb} overwritten while {_with_article(noun)} may still read {it}"
    action = "read" if consumer.reads & need.units else "overwritten"
    return f"{names} {verb} {action} while {its} {noun} may still be in flight"


def _producer_remark(need: Need, trace: Trace, event: Event) -> str:
    if not event.in_order:
        return "issued here; these return in any order"
    if need.drain is not None or not trace.younger:
        return "issued here"
    noun = event.noun if event is events.VMEM else "operation"
    return f"issued here; {trace.younger} younger {noun}{' follows' if trace.younger == 1 else 's follow'}"


class Reporter:
    def __init__(self, flow: WaitFlow, waivers: Waivers) -> None:
        self._waivers = waivers
        self.findings: list[Finding] = []
        self._flow = flow
        self._repairs = WaitRepairs(flow)
        self._by_loose_wait: dict[tuple[Site | None, Rule], Finding] = {}
        self._has_entry_finding = False

    def add(self, fault: Fault) -> None:
        if fault.rule is not None and not self._waivers.reports(fault.rule, fault.site):
            return
        if fault.rule is catalog.CALLEE_ENTRY:
            self._add_callee_entry(fault)
        elif fault.rule is catalog.VCCZ:
            self._add_stale_vccz(fault)
        elif fault.rule is catalog.SCALAR_WRITE_BACK:
            message = "the wave ends while a scalar store may still be in the cache"
            finding = self._add_insertion(fault, catalog.SCALAR_WRITE_BACK, message, build("S_DCACHE_WB"))
            self._blame(finding, last_before(fault.block, fault.position, _is_scalar_store), "stored here")
        else:
            self._add_needs(fault)

    def _add_insertion(self, fault: Fault, rule: Rule, message: str, remedy: Instruction) -> Finding:
        finding = Finding(rule, ERROR, fault.site, message)
        finding.edits = [Edit(INSERT_BEFORE, fault.site, [remedy])]
        self.findings.append(finding)
        return finding

    def _blame(self, finding: Finding, producer: Site | None, remark: str) -> None:
        finding.producer = producer
        if producer is not None:
            finding.steps.append((producer, remark))

    def _add_callee_entry(self, fault: Fault) -> None:
        if self._has_entry_finding:
            return
        self._has_entry_finding = True
        message = "the caller's operations may still be in flight: a function must wait for them on entry"
        finding = Finding(catalog.CALLEE_ENTRY, ERROR, fault.site, message)
        entry = self._flow.function.blocks[0]
        block = entry if entry.sites else fault.block
        wait = sequences.wait_for_zero(sequences.inherited_counters(self._flow.model))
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

    def _add_stale_vccz(self, fault: Fault) -> None:
        finding = self._add_insertion(fault, catalog.VCCZ, "VCCZ may not match VCC here", vccz.refresh())
        is_old = self._flow.function.target.generation < 8
        producer = last_before(
            fault.block,
            fault.position,
            lambda site: bool(
                site.instruction.writes & VCC.units or (is_old and site.instruction.kind & kinds.SMEM)
            ),
        )
        self._blame(finding, producer, "may leave VCCZ stale")
        for earlier in self.findings[-3:-1]:  # the wait that must come first is part of this repair
            if earlier.site is fault.site and earlier.rule is catalog.VCCZ:
                finding.edits = earlier.edits + finding.edits
                self.findings.remove(earlier)

    def _add_needs(self, fault: Fault) -> None:
        strictest: dict[int | Rule, Need] = {}
        for need in sorted(fault.needs, key=lambda each: (each.is_saturated, each.count)):
            rule = need.rule(self._flow.model)
            if self._waivers.reports(rule, fault.site):
                strictest.setdefault(rule if self._waivers.lists_all else need.counter, need)
        position = self._repair_position(fault)
        wait = no_wait()
        added: list[Finding] = []
        for need in strictest.values():
            if need.is_saturated:
                self._add_saturated(fault, need)
                continue
            tighten(wait, need.counter, need.count)
            loose = self._repairs.wait_to_lower(fault.block, position, need.counter)
            key = (loose, need.rule(self._flow.model))
            # One loose wait is one cause.
            if loose is not None and key in self._by_loose_wait and not self._waivers.lists_all:
                self._by_loose_wait[key].add_place(fault.site)
                continue
            finding = self._by_loose_wait[key] = self._describe(fault, need)
            if self._flow.is_doubtful(need) and self._is_repeat(finding):
                continue
            is_new = all(finding.producer is not each.producer for each in added)
            if is_new or finding.producer is None or self._waivers.lists_all:
                added.append(finding)
        edits = self._repairs.edits_for(fault.block, position, wait)
        for finding in added:
            finding.edits = edits
        self.findings += added

    def _is_repeat(self, finding: Finding) -> bool:
        """Invalidates come in runs, and one wait serves them all."""
        last = self.findings[-1] if self.findings else None
        if last is None or self._waivers.lists_all:
            return False
        return last.rule is finding.rule and last.producer is finding.producer

    def _repair_position(self, fault: Fault) -> int:
        """The s_nop before a release must stay there."""
        releases = any(need.drain is not None and need.drain.rule is catalog.RELEASE for need in fault.needs)
        follows_nop = (
            fault.position > 0 and fault.block.sites[fault.position - 1].instruction.opcode.name == "S_NOP"
        )
        return fault.position - int(releases and follows_nop)

    def _add_saturated(self, fault: Fault, need: Need) -> None:
        target = self._flow.function.target
        # The manuals promise it from gfx12 on, and say nothing of expert mode's counters.
        if target.generation < 12 or need.counter in (counters.VA_VDST, counters.VM_VSRC):
            finding = self._describe(fault, need)
            finding.severity = NOTE
            finding.message += f", unless a full {counters.counter_name(need.counter, target)} stalls issue"
            self.findings.append(finding)

    def _describe(self, fault: Fault, need: Need) -> Finding:
        rule = need.rule(self._flow.model)
        trace = trace_back(self._flow, fault.block, fault.position, need)
        event = trace.event if trace else None
        producer = trace.producer if trace else None
        noun = noun_for(event, producer.instruction) if event and producer else "store of another function"
        if rule is catalog.WRITE_BACK:
            noun = "cache write-back"
        if rule in _DRAIN_MESSAGES or rule is catalog.VCCZ:
            action = _DRAIN_MESSAGES.get(rule, "VCCZ is read")
            message = f"{action} while {_with_article(noun)} may still be in flight"
        elif need.drain is not None:
            message = f"EXEC is overwritten while {_with_article(noun)} may still read it"
        else:
            guards_sources = event is events.ALU_SOURCES or (
                events.SOURCE_COUNTERS >> need.counter & 1 != 0 and event is not events.LDS_DIRECT
            )
            message = _register_message(need, fault.site.instruction, noun, guards_sources)
        finding = Finding(rule, WARNING if self._flow.is_doubtful(need) else ERROR, fault.site, message)
        if trace is not None:
            finding.path = trace.path()
            self._blame(
                finding, producer, _producer_remark(need, trace, event) if event else "may leave stores"
            )
            if trace.last_wait is not None:
                finding.steps.append((trace.last_wait[0], f"lets {trace.last_wait[1]} stay in flight"))
        return finding


def _is_scalar_store(site: Site) -> bool:
    return site.instruction.kind & kinds.SCALAR_STORE != 0
