"""Recognises the two ends of hand-overs, and the scope of each."""

from typing import Final

from wavefence.checkers.order import effects
from wavefence.checkers.order.access import AGENT, CLUSTER, SYSTEM, WORKGROUP
from wavefence.checkers.order.effects import Effect, FunctionEffects
from wavefence.checkers.order.intent import stated_scope
from wavefence.checkers.order.origins import LANE, AccessOrigins, Origins
from wavefence.checkers.order.polls import Poll
from wavefence.checkers.order.walks import ENDED, Place, State, Walk
from wavefence.graph.paths import shortest_path
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds

_TICKET: Final = effects.READS | effects.COUNTS | effects.WORD
_FLAG: Final = effects.WRITES | effects.WORD


class End:
    """The write of a flag, or its read."""

    def __init__(self, place: Place, effect: Effect, origins: AccessOrigins) -> None:
        self.place = place
        self.site = place.site
        self.effect = effect
        self.origins = origins
        self.scope = 0
        self.reason = ""  # for that scope, as the end of a sentence
        self.witness: Site | None = None  # the instruction that shows it
        self.is_stated = False
        self.is_assumed = False  # no instruction shows the scope
        self.is_paired = False  # of a write: this function also reads the flag
        self.poll: Poll | None = None

    def widen(self, scope: int, reason: str, witness: Site | None = None) -> None:
        if scope > self.scope and not self.is_stated:
            self.scope, self.reason, self.witness = scope, reason, witness
            self.is_assumed = False

    def state(self, scope: int) -> None:
        if scope:
            self.scope, self.reason, self.witness, self.is_stated = scope, "its comment states", None, True


class _ReleaseBefore(Walk):
    """Looks for a release between a write and the access before it."""

    def __init__(self, start: Place, known: FunctionEffects) -> None:
        super().__init__(start, backwards=True)
        self._known = known
        self.write_back: Site | None = None
        self.is_full_fence = False  # an invalidate follows the write-back
        self.drain: Site | None = None  # a wait that has only stores to wait for
        self._wait: Site | None = None
        self.run((0, 0))

    def step(self, site: Site, state: State) -> State:
        effect = self._known.of(site.instruction)
        invalidated, waited = state[0], state[1]
        if effect.roles & effects.WRITES_BACK:
            self.write_back, self.is_full_fence = site, bool(invalidated)
            return ENDED
        if (
            effect.roles & (effects.READS | effects.WRITES | effects.CALLS)
            and not effect.roles & effects.SCALAR
        ):
            # Compilers also wait after each volatile store, and in the fence of a barrier.
            if waited and effect.operation == "store" and effect.narrowest != SYSTEM and not invalidated:
                self.drain = self._wait
            return ENDED
        if effect.counts and effect.counts[self._known.common.store_counter] == 0:
            self._wait, waited = site, 1
        return invalidated | effect.roles & effects.INVALIDATES, waited


class _AcquireAfter(Walk):
    """Looks for the invalidates between a read and the next access, and at that access."""

    def __init__(self, end: End, known: FunctionEffects, polls: dict[Site, Poll]) -> None:
        super().__init__(end.place, backwards=False)
        self._end = end
        self._known = known
        self._polls = polls
        self.invalidates = False
        self.run((0,))

    def step(self, site: Site, state: State) -> State:
        effect = self._known.of(site.instruction)
        if effect.roles & effects.INVALIDATES:
            self.invalidates = True
            self._end.widen(effect.narrowest, "the invalidate after it has", site)
        if not effect.operation or effect.roles & effects.SCALAR:
            return ENDED if effect.roles & (effects.CALLS | effects.WRITES_BACK) else state
        if effect.operation == "load" and site not in self._polls:
            self._end.widen(min(effect.narrowest, AGENT), "the load after it has at least", site)
        return ENDED


class Handovers:
    def __init__(self, function: Function, known: FunctionEffects, polls: dict[Site, Poll]) -> None:
        self.function = function
        self.known = known
        self.polls = polls
        work_items = function.kernel.most_work_items
        wave_size = 32 if function.target.wave32 else 64
        self.is_one_wave = 0 < work_items <= wave_size
        self.has_several_waves = work_items > wave_size  # neither, if the size is not declared
        places = [
            Place(block, position)
            for block in function.blocks
            for position, site in enumerate(block.sites)
            if known.of(site.instruction).operation
        ]
        followed = [each.site for each in places if each.site in polls or self._has(each.site, _TICKET)]
        self.origins = Origins(function, known, followed)
        places = [each for each in places if each.site in self.origins.accesses]
        self._guarded_loads = 0  # the origins of the conditions under which data is loaded
        for site, access in self.origins.accesses.items():
            if known.of(site.instruction).operation == "load" and not self._has(site, effects.SCALAR):
                self._guarded_loads |= access.guard
        self._unfenced: list[End] = []  # the reads that no invalidate follows
        self.reads = [end for end in map(self._read, places) if end is not None]
        self._reads_by_pointer: dict[int, list[End]] = {}
        for end in self.reads:
            self._reads_by_pointer.setdefault(end.origins.pointer, []).append(end)
        self.writes = [end for end in map(self._write, places) if end is not None]
        self._match_scopes()

    def _has(self, site: Site, roles: int) -> bool:
        return self.known.of(site.instruction).roles & roles == roles

    def _end(self, place: Place) -> End:
        end = End(place, self.known.of(place.site.instruction), self.origins.accesses[place.site])
        end.widen(end.effect.narrowest, "it has")
        return end

    def _assume_scope(self, end: End) -> None:
        """Waves of one group talk through LDS, so a flag in global memory is for other groups, if any."""
        function = self.function
        if self.is_one_wave:
            end.widen(AGENT, "a group of one wave needs")
        spans_groups = function.is_entry and (
            function.kernel.descriptor is None or self.origins.uses_group_id
        )
        scope = AGENT if spans_groups and end.scope != CLUSTER else WORKGROUP
        if scope > end.scope and not end.is_stated:
            end.widen(scope, "other work-groups need" if scope == AGENT else "other waves need")
            end.is_assumed = True

    def _read(self, place: Place) -> End | None:
        site = place.site
        stated = stated_scope(self.function, site, releases=False)
        result = self.origins.result_bits.get(site, 0)
        if not stated:
            is_index = self._has(site, effects.ATOMIC) and result & self.origins.in_addresses != 0
            if not result or is_index or not (site in self.polls or result & self._guarded_loads):
                return None
        end = self._end(place)
        end.poll = self.polls.get(site)
        end.state(stated)
        if not _AcquireAfter(end, self.known, self.polls).invalidates:
            self._unfenced.append(end)
        self._assume_scope(end)
        return end

    def reads_of(self, write: End) -> list[End]:
        """The reads that are taken to be of the same flag."""
        found: list[End] = []
        offset = write.site.instruction.operand("offset").value
        for read in self._reads_by_pointer.get(write.origins.pointer, []):
            same_offset = read.site.instruction.operand("offset").value == offset
            if read.site is write.site or (write.origins.pointer and same_offset):
                found.append(read)
        return found

    def _write(self, place: Place) -> End | None:
        stated = stated_scope(self.function, place.site, releases=True)
        if not stated and (not self._has(place.site, _FLAG) or place.site in self.polls):
            return None
        end = self._end(place)
        end.state(stated)
        origins, roles = end.origins, end.effect.roles
        is_uniform = not origins.address & LANE
        # Data differs from lane to lane, unless it is zeros that fill a buffer.
        has_flag_value = not origins.value & LANE and (is_uniform or origins.value != 0)
        reads = [each for each in self.reads_of(end) if has_flag_value or each.site is end.site]
        if not end.is_stated and any(self._resets(end, each) for each in reads):
            return None
        for read in reads:
            if not read.is_assumed:
                end.widen(
                    read.scope, "the read of the flag has", None if read.site is end.site else read.site
                )
        end.is_paired = bool(reads)
        is_flag = end.is_stated or end.is_paired
        if has_flag_value and roles & effects.REPLACES and end.effect.narrowest:
            is_generic = place.site.instruction.kind & (kinds.FLAT | kinds.FLAT_GLOBAL) == kinds.FLAT
            is_flag |= end.effect.narrowest >= AGENT or (is_uniform and not is_generic)
        if is_flag or has_flag_value or roles & effects.ATOMIC or end.effect.narrowest:
            is_flag |= self._follows_release(end, has_flag_value, is_flag)
        if not is_flag:
            return None
        self._assume_scope(end)
        return end

    def _resets(self, write: End, read: End) -> bool:
        """A consumer clears its flag or counter for the next use. Clearing a lock, though, is a release."""
        is_lock = read.poll is not None and read.effect.roles & effects.ATOMIC != 0
        if is_lock or write.origins.value or not write.effect.roles & effects.REPLACES:
            return False
        block = write.place.block
        if block is read.place.block:
            return write.place.position > read.place.position
        return bool(shortest_path(read.place.block, lambda each: each is block))

    def _follows_release(self, end: End, has_flag_value: bool, is_flag: bool) -> bool:
        before = _ReleaseBefore(end.place, self.known)
        is_plain = not end.effect.narrowest and not end.effect.roles & effects.ATOMIC
        if before.write_back is not None and (is_flag or not (is_plain and before.is_full_fence)):
            scope = self.known.of(before.write_back.instruction).widest
            if not is_flag and not has_flag_value:
                end.scope = min(end.scope, scope)
            end.widen(scope, "the write-back before it has", before.write_back)
            return True
        is_set = end.origins.value != 0 or end.effect.roles & effects.ATOMIC != 0
        if before.drain is None or not has_flag_value or not is_set or end.origins.address & LANE:
            return False
        if not self.known.common.release_waits(WORKGROUP):
            end.widen(AGENT, "the wait before it is needed only from", before.drain)
        return True

    def _match_scopes(self) -> None:
        for write in self.writes:
            for read in self.reads_of(write) if write.is_paired and not write.is_assumed else []:
                witness = write.witness if read.site is write.site else write.site
                read.widen(write.scope, "the release of the flag has", witness)
        # A kernel that signals another device and then waits is waiting for that device.
        for write in [each for each in self.writes if each.scope == SYSTEM][:1]:
            for read in self._unfenced:
                if read.poll is not None and read.scope == AGENT:
                    read.widen(SYSTEM, "the flag that this kernel writes has", write.site)
