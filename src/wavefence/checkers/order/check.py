"""The entry of the `order-*` rules, and those on the flag's own accesses."""

from wavefence.checkers.finding import ERROR, NO_WAIVERS, WARNING, Finding, Waivers
from wavefence.checkers.order import effects, rules
from wavefence.checkers.order.access import AGENT, SCOPE_NAMES, WORKGROUP
from wavefence.checkers.order.acquire import Acquire
from wavefence.checkers.order.effects import FunctionEffects
from wavefence.checkers.order.handovers import End, Handovers
from wavefence.checkers.order.polls import find_polls
from wavefence.checkers.order.release import Release
from wavefence.checkers.waits.accesses import is_generic_flat
from wavefence.ir.edit import REPLACE, Edit
from wavefence.ir.function import Function
from wavefence.isa import kinds


def _may_write_flag(function: Function, known: FunctionEffects) -> bool:
    """One quick scan, which spares most functions the rest. A wait for a store may also mark a flag."""
    counter = known.common.store_counter
    follows_store = follows_wait = False
    for block in function.blocks:
        for site in block.sites:
            kind = site.instruction.kind
            if kind & kinds.ACCESSES_MEMORY == kinds.LOADS:
                if kind & kinds.VMEM:
                    follows_store = follows_wait = False
            elif kind & (kinds.VMEM | kinds.SMEM):
                effect = known.of(site.instruction)
                if effect.may_mark_flag or (follows_wait and effect.roles & effects.WORD):
                    return True
                if effect.operation:
                    follows_store, follows_wait = effect.operation == "store", False
            elif follows_store and kind & (kinds.SOPP | kinds.SOPK):
                counts = known.of(site.instruction).counts
                follows_wait |= len(counts) > 0 and counts[counter] == 0
    return False


def check_order(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    if function.is_mir or not rules.applies(function.target):
        return []
    known = FunctionEffects(function)
    polls = find_polls(function, known)
    if not (polls or function.directives or _may_write_flag(function, known)):
        return []
    found = Handovers(function, known, polls)
    flags = {end.site: end for end in found.writes}
    flag_reads = {end.site: end for end in found.reads}
    findings: list[Finding] = []
    for end in found.writes:
        findings += Release(end, found, flags, waivers).findings()
    for end in found.writes + found.reads:
        findings += _check_scope(end, found)
    for end in found.reads:
        findings += Acquire(end, found, flag_reads, waivers).findings()
    return findings


def _is_refreshed(end: End, found: Handovers, invalidated: int) -> bool:
    """Whether those invalidates in a poll's loop make it miss the caches."""
    if end.poll is not None and end.effect.roles & effects.SCALAR:
        return end.poll.invalidates_scalar
    return invalidated != 0 and found.known.common.has_invalidated(invalidated, end.scope)


def _is_endless(end: End, found: Handovers) -> bool:
    """Of a poll that stays in a cache: whether nothing in the code could end it."""
    if end.poll is None or end.poll.has_other_exit or is_generic_flat(end.site.instruction):
        return False
    if not end.is_assumed:
        return end.scope >= AGENT
    # The scope is a guess, but only a wave that shares the cache could end it, and none writes there.
    writes = [
        access
        for site, access in found.origins.accesses.items()
        if found.known.of(site.instruction).roles & effects.WRITES
    ]
    pointer = end.origins.pointer
    is_written = any(each.pointer & pointer or not each.pointer or not pointer for each in writes)
    return not end.effect.narrowest and not is_written and found.function.is_entry


def _check_scope(end: End, found: Handovers) -> list[Finding]:
    effect, poll = end.effect, end.poll
    if effect.widest >= end.scope or (
        poll is not None and _is_refreshed(end, found, poll.invalidated_before)
    ):
        return []
    own = f"{SCOPE_NAMES[effect.narrowest]} scope" if effect.narrowest >= WORKGROUP else "no scope"
    wanted = f"{end.reason} {SCOPE_NAMES[end.scope]} scope"
    severity = ERROR if end.is_stated else WARNING
    is_cached = effect.operation == "load" and effect.widest < AGENT
    if poll is not None and is_cached and not _is_refreshed(end, found, poll.invalidated):
        message = f"this poll may hit a stale cache line for ever: it has {own}, but {wanted}"
        finding = Finding(rules.POLL, ERROR if _is_endless(end, found) else severity, end.site, message)
    else:
        verb = "written" if effect.roles & effects.WRITES else "read"
        finding = Finding(rules.SCOPE, severity, end.site, f"this flag is {verb} with {own}, but {wanted}")
    if end.witness is not None:
        finding.steps = [(end.witness, f"shows {SCOPE_NAMES[end.scope]} scope")]
    finding.edits = [Edit(REPLACE, end.site, [found.known.common.at_scope(end.site.instruction, end.scope)])]
    return [finding]
