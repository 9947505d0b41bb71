"""Judges a consumer: searches on from the read of its flag for loads that may hit stale cache lines."""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, Finding, Waivers
from wavefence.checkers.order import effects, rules
from wavefence.checkers.order.access import SCOPE_NAMES
from wavefence.checkers.order.handovers import End, Handovers
from wavefence.checkers.order.walks import ENDED, State, Walk
from wavefence.ir.edit import INSERT_AFTER, Edit
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT

_DONE: Final = -1


def _reach(read: End) -> int:
    """Its data is: 0, what a ticket decides to load; 1, the first loads after a poll; 2, every load."""
    return 2 if read.is_stated else int(read.poll is not None)


class Acquire(Walk):
    """A state is the number of operations that are younger than the read, or _DONE; what has been invalidated
    since it was done; and the pointer, plus 1, through which the first data was loaded past the caches.
    """

    def __init__(self, read: End, found: Handovers, flag_reads: dict[Site, End], waivers: Waivers) -> None:
        super().__init__(read.place, backwards=False)
        self._read = read
        self._found = found
        self._flag_reads = flag_reads
        self._waivers = waivers
        self._common = found.known.common
        self._result = found.origins.result_bits.get(read.site, 0)
        self._findings: list[Finding] = []
        self._is_settled = False

    def findings(self) -> list[Finding]:
        """The nearest load, since one invalidate mends all, and any before it that are waived."""
        read = self._read
        if self._common.invalidates[read.scope] and (read.is_stated or not self._carries_data()):
            self.run((0, 0, 0))
        return self._findings

    def _carries_data(self) -> bool:
        """Whether the flag is the message: a word beside it is stored, or it goes into the next flag."""
        origins = self._found.origins
        if self._read.effect.operation == "load" and self._read.site.instruction.writes.bit_count() > 2:
            return self._result & origins.in_values != 0
        pointer = self._read.origins.pointer
        return any(each & pointer and values & self._result for each, values in origins.in_values_of.items())

    def step(self, site: Site, state: State) -> State:
        read, effect = self._read, self._found.known.of(site.instruction)
        if self._is_settled or site is read.site or effect.roles & effects.CALLS:
            return ENDED
        later = self._flag_reads.get(site)
        if later is not None and later.scope >= read.scope and _reach(later) >= _reach(read):
            return ENDED  # the loads from here on are judged for that flag
        younger, invalidated, pointer = self._age(site, state[0]), state[1], state[2]
        if younger == _DONE:
            invalidated |= effect.invalidated
            if self._common.has_invalidated(invalidated, read.scope):
                return ENDED
        origins = self._found.origins.accesses.get(site)
        is_load = effect.operation == "load" and not effect.roles & effects.SCALAR
        if origins is None or not is_load or later is not None:
            return younger, invalidated, pointer
        if not read.is_stated:
            # A consumer that loads past the caches does so for its data only.
            is_other_input = pointer != 0 and pointer != origins.pointer + 1
            if is_other_input or (read.poll is None and not origins.guard & self._result):
                return younger, invalidated, pointer
        if effect.widest >= read.scope:
            return younger, invalidated, 0 if read.is_stated else origins.pointer + 1
        self._report(site)
        return younger, invalidated, pointer

    def _age(self, site: Site, younger: int) -> int:
        """A use of the value counts as its wait, since the wait rules see to that."""
        read, effect = self._read, self._found.known.of(site.instruction)
        if younger == _DONE or site.instruction.reads & read.site.instruction.writes:
            return _DONE
        count = effect.counts[read.effect.counter] if effect.counts else NO_WAIT
        if count <= younger:
            return _DONE
        in_order = effect.counter == read.effect.counter and not read.effect.roles & effects.SCALAR
        return min(younger + int(in_order), self._common.forms.limits[read.effect.counter])

    def _report(self, load: Site) -> None:
        read = self._read
        scope = SCOPE_NAMES[read.scope]
        noun = "ticket" if read.poll is None and read.effect.roles & effects.COUNTS else "flag"
        message = f"this load may hit a stale cache line: no invalidate at {scope} scope follows the {noun}"
        finding = Finding(rules.ACQUIRE, ERROR if read.is_stated else WARNING, load, message)
        finding.producer, finding.path = read.site, self.trail.blocks()[::-1]
        finding.steps = [(read.site, f"the {noun} is read here")]
        finding.edits = [self._repair()]
        self._findings.append(finding)
        self._is_settled = not self._waivers.waives(rules.ACQUIRE, load)

    def _repair(self) -> Edit:
        """As the legalizer has it: the read, a wait for it, and the invalidate."""
        read, common = self._read, self._common
        invalidate = common.model.scopes[read.scope].invalidate
        for site in read.place.block.sites[read.place.position + 1 :]:
            effect = common.of(site.instruction)
            if effect.counts and effect.counts[read.effect.counter] == 0:
                return Edit(INSERT_AFTER, site, invalidate)
            if effect.operation:
                break
        return Edit(INSERT_AFTER, read.site, common.drain(read.effect.counter) + invalidate)
