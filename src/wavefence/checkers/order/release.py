"""Judges a publisher: searches back from its flag for stores that others may not see yet."""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.checkers.order import effects, rules
from wavefence.checkers.order.access import AGENT, SCOPE_NAMES, WORKGROUP
from wavefence.checkers.order.effects import Effect
from wavefence.checkers.order.handovers import End, Handovers
from wavefence.checkers.order.origins import FIRST_WAVE, LANE, WORK_ITEM
from wavefence.checkers.order.walks import ENDED, State, Walk
from wavefence.checkers.waits import rules as wait_rules
from wavefence.checkers.waits.accesses import has_scope
from wavefence.ir.edit import INSERT_BEFORE, Edit
from wavefence.ir.function import Block
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa.wait_fields import ASYNC, NO_WAIT, TENSOR, counter_name

# What lies between a point and the flag, as bits.
_AWAITED: Final = 1  # the second half of a barrier
_BARRIER: Final = 2
_WRITTEN_BACK: Final = 4
_LATE_WRITE_BACK: Final = 8  # one that only the flag's wave needs to run, after the barrier
_THROUGH: Final = 16  # data that is written through
_COPY_WAITS: Final = {ASYNC: 32, TENSOR: 64}  # a wait for all copies from LDS

# The faults, the gravest first.
_CACHED: Final = 0
_IN_FLIGHT: Final = 1
_AT_BARRIER: Final = 2
_NO_BARRIER: Final = 3
_ORDERED_BY_CACHE: Final = 4


class Release(Walk):
    """A state is those bits, and two counts: how many younger operations a store needs to be complete at the
    flag, and at the barrier before it.
    """

    def __init__(self, flag: End, found: Handovers, flags: dict[Site, End], waivers: Waivers) -> None:
        super().__init__(flag.place, backwards=True)
        self._flag = flag
        self._found = found
        self._flags = flags
        self._waivers = waivers
        self._common = found.known.common
        origins = flag.origins
        is_shared = not origins.address & LANE and (
            origins.guard & WORK_ITEM != 0 or flag.effect.roles & effects.REPLACES != 0
        )
        self._is_for_group = not found.is_one_wave and (is_shared or origins.guard & FIRST_WAVE != 0)
        self._polls = [] if flag.is_stated else [each.site for each in found.reads_of(flag) if each.poll]
        self._through_blocks: set[Block] = set()
        self._through_pointers: set[int] = set()
        self._faults: dict[int, Finding] = {}

    def findings(self) -> list[Finding]:
        """The gravest of each rule."""
        if self._common.release_waits(self._flag.scope):
            self.run((0, NO_WAIT, NO_WAIT))
        by_rule: dict[Rule, Finding] = {}
        for fault in sorted(self._faults):
            by_rule.setdefault(self._faults[fault].rule, self._faults[fault])
        return list(by_rule.values())

    def step(self, site: Site, state: State) -> State:
        effect = self._found.known.of(site.instruction)
        if effect is effects.NO_EFFECT:
            return state
        seen, own, group = state[0], state[1], state[2]
        if effect.roles & effects.CALLS or self._is_covered_by(site):
            return ENDED
        if effect.counts:
            count = effect.counts[self._common.store_counter]
            own, group = min(own, count), min(group, count)
            seen |= sum([bit for counter, bit in _COPY_WAITS.items() if effect.counts[counter] == 0])
        if effect.roles & (effects.SIGNALS | effects.AWAITS):
            seen, group = self._cross_barrier(effect, seen, group)
        if effect.roles & effects.WRITES_BACK and effect.widest >= self._flag.scope:
            if not seen & _WRITTEN_BACK and not self._is_awaited(site, seen, own, group):
                return ENDED
            seen |= _WRITTEN_BACK | (0 if seen & _BARRIER else _LATE_WRITE_BACK)
        elif self._is_data(site, effect):
            self._judge(site, effect, seen, own, group)
            if effect.narrowest >= AGENT and not self._flag.is_stated:
                seen |= _THROUGH
                self._through_blocks.add(self.trail.block)
                self._through_pointers.add(self._found.origins.accesses[site].pointer)
        if effect.counter == self._common.store_counter:
            own, group = _after_one_more(own), _after_one_more(group)
        is_released = own == 0 and (not self._is_for_group or (seen & _BARRIER != 0 and group == 0))
        if is_released and seen & _WRITTEN_BACK and not self._common.target.has("gfx1250-insts"):
            return ENDED  # only gfx1250 has stores on other counters
        return seen, own, group

    def _is_covered_by(self, site: Site) -> bool:
        """Whether the stores before this instruction are not for this flag to publish."""
        flag, earlier = self._flag, self._flags.get(site)
        if site in self._polls:  # a flag that is cleared after it was polled
            return True
        if earlier is None or earlier.scope < flag.scope or self._waivers.waives(rules.RELEASE, site):
            return False
        return _rank(earlier) >= _rank(flag)

    def _is_data(self, site: Site, effect: Effect) -> bool:
        if effect.roles & (effects.WRITES | effects.READS | effects.SCALAR) != effects.WRITES:
            return False
        earlier = self._flags.get(site)
        return site in self._found.origins.accesses and (
            earlier is None or _rank(earlier) < _rank(self._flag)
        )

    def _cross_barrier(self, effect: Effect, seen: int, group: int) -> tuple[int, int]:
        seen |= _AWAITED if effect.roles & effects.AWAITS else 0
        if not effect.roles & effects.SIGNALS or not seen & _AWAITED:
            return seen, group
        if seen & _BARRIER or not self._is_for_group:
            return seen, group
        return seen & ~sum(_COPY_WAITS.values()) | _BARRIER, NO_WAIT

    def _is_awaited(self, write_back: Site, seen: int, own: int, group: int) -> bool:
        """Reports it if it is not."""
        flag, counter = self._flag, self._common.store_counter
        if own:
            instruction = flag.site.instruction
            has_wait_rule = instruction.kind & kinds.VMEM and (
                flag.effect.roles & effects.ATOMIC or has_scope(instruction, self._common.target)
            )
            if flag.is_stated or not has_wait_rule or self._waivers.waives(wait_rules.WRITE_BACK, flag.site):
                self._report(_IN_FLIGHT, write_back, "the write-back", counter)
            return False
        guard = self._flag.origins.guard
        if seen & _BARRIER and group and guard & WORK_ITEM:
            self._report(_AT_BARRIER, write_back, "write-back", counter)
        return True

    def _judge(self, site: Site, effect: Effect, seen: int, own: int, group: int) -> None:
        flag, origins = self._flag, self._found.origins.accesses[site]
        if effect.counter in _COPY_WAITS:
            own = group = 0 if seen & _COPY_WAITS[effect.counter] else NO_WAIT
        if effect.visible < flag.scope and not seen & _WRITTEN_BACK:
            # A publisher that writes through does so for its data only, not for its other output.
            is_apart = self.trail.block not in self._through_blocks
            if seen & _THROUGH and is_apart and origins.pointer not in self._through_pointers:
                return
            self._report(_CACHED, site, "data", effect.counter)
        if not self._is_for_group or origins.guard & FIRST_WAVE:
            if own:
                self._report(_IN_FLIGHT, site, "the store of its data", effect.counter)
        elif seen & _BARRIER:
            # LLVM counts on a CU's cache to keep a write-back behind the stores of all its waves.
            is_ordered = seen & _LATE_WRITE_BACK and not self._common.release_waits(WORKGROUP)
            if group:
                fault = _ORDERED_BY_CACHE if is_ordered and not flag.is_stated else _AT_BARRIER
                self._report(fault, site, "store", effect.counter)
        else:
            if own:
                self._report(_IN_FLIGHT, site, "the store of its data", effect.counter)
            by_all_waves = origins.address & WORK_ITEM and not origins.guard & LANE
            if by_all_waves and flag.origins.guard & FIRST_WAVE and self._found.has_several_waves:
                self._report(_NO_BARRIER, site, "store", effect.counter)

    def _report(self, fault: int, site: Site, noun: str, counter: int) -> None:
        if fault in self._faults:
            return
        flag, common = self._flag, self._common
        scope, name = SCOPE_NAMES[flag.scope], counter_name(counter, common.target)
        wait = common.drain(counter)
        steps = [(site, f"not waited for on {name}")]
        added: list[Instruction] = []
        place = flag.site
        if fault == _CACHED:
            message = f"a flag is written at {scope} scope while its data may still be in a cache"
            steps = [(site, f"neither written through nor written back to {scope} scope")]
            added = wait if counter in _COPY_WAITS else []
            added = added + common.write_back(flag.scope) + common.drain(common.store_counter)
        elif fault == _IN_FLIGHT:
            message = f"a flag is written at {scope} scope while {noun} may still be in flight"
            added = wait
        elif fault == _NO_BARRIER:
            message = "one wave writes the flag, with no barrier after the stores of the other waves"
            steps = [(site, "each wave stores here")]
        else:
            message = f"one wave writes the flag while another wave's {noun} may still be in flight"
            if fault == _ORDERED_BY_CACHE:
                message += "; LLVM counts on the cache to keep the write-back behind it"
            place, added = self._last_barrier(), wait
            steps.append((place, "each wave must wait before this barrier"))
        severity = NOTE if fault == _ORDERED_BY_CACHE else ERROR if flag.is_stated else WARNING
        finding = Finding(rules.RELEASE if fault <= _IN_FLIGHT else rules.WAVES, severity, flag.site, message)
        finding.producer, finding.path, finding.steps = site, self.trail.blocks(), steps
        finding.edits = [Edit(INSERT_BEFORE, place, added)] if added else []
        self._faults[fault] = finding

    def _last_barrier(self) -> Site:
        """The signal of the last whole barrier on the path to the flag, which must have one."""
        blocks = self.trail.blocks()
        sites = [site for block in blocks[:-1] for site in block.sites] + blocks[-1].sites[
            : self.start.position
        ]
        for role in (effects.AWAITS, effects.SIGNALS):
            while not self._common.of(sites[-1].instruction).roles & role:
                sites.pop()
        return sites[-1]


def _after_one_more(count: int) -> int:
    return count if count in (0, NO_WAIT) else count - 1


def _rank(flag: End) -> int:
    """How sure it is to be a flag. To one that is surer, it may be data that is written through."""
    return 2 if flag.is_stated else int(flag.is_paired)
