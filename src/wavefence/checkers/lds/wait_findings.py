"""The `lds-*` findings: a wait is missing at a barrier or a copy."""

from wavefence.checkers.finding import ERROR, WARNING, Finding, Rule, Waivers
from wavefence.checkers.lds import rules, uses
from wavefence.checkers.lds.layouts import OTHER_WAVE
from wavefence.checkers.lds.overlaps import ways_to_meet
from wavefence.checkers.lds.phases import Conflict, missing_wait_rule
from wavefence.checkers.lds.steps import Point
from wavefence.checkers.lds.witness import race_witness, witness_of
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.repairs import WaitRepairs
from wavefence.graph.paths import shortest_path
from wavefence.ir.edit import Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT, no_wait, tighten


def place_text(site: Site) -> str:
    return f"line {site.line}" if site.line else f"{site.address:#x}"


def path_between(first: Point, last: Point) -> list[Block]:
    if first.block is last.block and first.position <= last.position:
        return [last.block]
    return shortest_path(first.block, lambda block: block is last.block) or [last.block]


def wait_for(counts: list[int]) -> list[int]:
    wait = no_wait()
    for counter, count in zip(uses.QUEUE_COUNTERS, counts, strict=True):
        tighten(wait, counter, count)
    return wait


def _place(conflict: Conflict) -> Point:
    return conflict.place or conflict.later.access.instruction


def _rule(conflict: Conflict) -> Rule:
    return (
        missing_wait_rule(conflict.earlier, conflict.is_at_barrier)
        if conflict.is_certain
        else rules.LDS_UNDECIDED
    )


def _message(conflict: Conflict) -> str:
    earlier, later = conflict.earlier.roles, conflict.later.roles
    is_dma = earlier & uses.COPIES and earlier & uses.WRITES
    pending = "a DMA to LDS" if is_dma else "an LDS write" if earlier & uses.WRITES else "an LDS read"
    if conflict.is_at_barrier:
        verb = "read" if earlier & uses.WRITES and later & uses.READS else "overwrite"
        return (
            f"the barrier is reached while {pending} may still be in flight, and another wave "
            f"{verb + 's' if conflict.is_certain else 'may ' + verb} those bytes at "
            f"{place_text(conflict.later.access.instruction.site)}"
        )
    action = "read" if later & uses.READS else "written"
    which = "the same bytes" if conflict.is_certain else "what may be the same bytes"
    return f"LDS is {action} while {'a DMA to' if is_dma else pending + ' of'} {which} may still be in flight"


def describe_wait(conflict: Conflict) -> Finding:
    producer, place = conflict.earlier.access.instruction, _place(conflict)
    finding = Finding(
        _rule(conflict), ERROR if conflict.is_certain else WARNING, place.site, _message(conflict)
    )
    finding.producer = producer.site
    finding.path = path_between(producer, place)
    earlier, later = conflict.earlier, conflict.later
    if conflict.is_certain and conflict.is_at_barrier and ways_to_meet(earlier, later) & OTHER_WAVE:
        finding.race = race_witness(earlier, later, witness_of(earlier, later), True)
    younger = conflict.counts[producer.use.queue]
    follow = f"; {younger} younger operation{' follows' if younger == 1 else 's follow'}"
    finding.steps = [(producer.site, "issued here" + (follow if 0 < younger < NO_WAIT else ""))]
    return finding


def _one_finding(conflicts: list[Conflict], repairs: WaitRepairs) -> Finding:
    finding = describe_wait(conflicts[0])
    edits: list[Edit] = []
    for conflict in conflicts:
        place = _place(conflict)
        edits += repairs.edits_for(place.block, place.position, wait_for(conflict.counts))
        if conflict is not conflicts[0]:
            finding.add_place(place.site)
    finding.edits = list(dict.fromkeys(edits))
    return finding


def wait_findings(function: Function, conflicts: list[Conflict], waivers: Waivers) -> list[Finding]:
    wanted = [each for each in conflicts if waivers.reports(_rule(each), _place(each).site)]
    wanted.sort(key=lambda each: (_place(each).block.index, _place(each).position))
    if not wanted or waivers.lists_all:
        return [describe_wait(each) for each in wanted]
    causes: dict[object, list[Conflict]] = {}  # a barrier, or a run of accesses that break one rule
    for conflict in [each for each in wanted if each.is_certain]:
        place = _place(conflict)
        cause = place.site if conflict.is_at_barrier else (place.block, _rule(conflict))
        causes.setdefault(cause, []).append(conflict)
    flow = WaitFlow(function, flat_is_global=True)
    repairs = WaitRepairs(flow)
    findings = [_one_finding(each, repairs) for each in causes.values()]
    doubts = [each for each in wanted if not each.is_certain]
    # These have repairs of their own, lest they make an error's stricter.
    return findings + [_one_finding(doubts, WaitRepairs(flow))] if doubts else findings
