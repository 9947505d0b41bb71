"""The least time that code takes to issue. Findings and the stall estimate of `--tighten` share this model.

It uses documented figures only, and leaves out all that can only add time, such as memory and other waves.

- Up to gfx9 a wave issues once in 4 cycles, and from gfx10 once a cycle (RDNA ISA manual, "New Features").
  There a control instruction or a wait may issue along with the next one, so it counts for nothing.
- An s_nop takes one issue slot for each of its wait states.
- An MFMA holds its pipe for 4 cycles a pass (CDNA3 ISA manual, "PASS"; `ReleaseAtCycles` in LLVM's
  SISchedule.td), and the next MFMA for that pipe stalls the wave until then.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Final

from wavefence.checkers.hazards.model import NO_CODE, wait_states
from wavefence.checkers.hazards.rules.common import cycles, is_mfma
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa.target import Target

_PASS_CYCLES: Final = 4
_HORIZON: Final = 1024  # issue slots; a search gives up there, so that a finding has a bounded cost
_SCANS_PER_INDEX: Final = 48  # an index of all sites costs about as much as so many scans for one

# LLVM has one pipe for XDL and SGEMM. Taking them apart can only lower a bound.
NO_PIPE: Final = -1
_XDL: Final = 0
_SGEMM: Final = 1
_DGEMM: Final = 2
PIPES: Final = 3
_LONGEST_HOLD: Final = 16 * _PASS_CYCLES


class IssueModel:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._is_gcn = target.generation < 10
        self._has_sgemm_pipe = target.has("gfx940-insts")
        self.slot = 4 if self._is_gcn else 1  # the cycles of one wait state

    def issue_cycles(self, instruction: Instruction) -> int:
        """From its issue to the earliest issue of the next instruction."""
        kind = instruction.kind
        if kind & (NO_CODE | kinds.INLINE_ASM):
            return 0
        if kind & (kinds.SOPP | kinds.SOPK):
            name = instruction.opcode.name
            if name == "S_NOP":
                return self.slot * wait_states(instruction, self._target)
            if not self._is_gcn and (kind & kinds.SOPP or name.startswith(("S_WAIT", "S_VERSION"))):
                return 0
        return self.slot

    def pipe(self, instruction: Instruction) -> int:
        code = instruction.opcode
        if not instruction.kind & kinds.MAI or not is_mfma(code):
            return NO_PIPE
        if "dgemm" in code.traits:
            return _DGEMM
        return _SGEMM if self._has_sgemm_pipe and "gfx940-xdl" not in code.traits else _XDL

    def pipe_cycles(self, mfma: Instruction) -> int:
        return _PASS_CYCLES * cycles(mfma, self._target)


class _Suffix:
    """The end of a path, read backwards: the least cycles from its first instruction to the consumer."""

    def __init__(self, block: Block, end: int, elapsed: int, from_mfma: list[int]) -> None:
        self.block = block
        self.end = end  # the block is still to be read backwards from here
        self.elapsed = elapsed
        self.from_mfma = from_mfma  # for each pipe, the same from the first MFMA on it

    def is_as_fast_as(self, other: "_Suffix") -> bool:
        """Whether no code before the two could make this one the slower."""
        if self.elapsed > other.elapsed:
            return False
        floor = other.elapsed - _LONGEST_HOLD  # an MFMA later than this holds nothing up
        return all(self.from_mfma[pipe] <= max(other.from_mfma[pipe], floor) for pipe in range(PIPES))


class Stopwatch:
    """Lower bounds on the time between the instructions of one function. Making one costs nothing."""

    def __init__(self, function: Function) -> None:
        self.model = IssueModel(function.target)
        self.horizon = _HORIZON * self.model.slot
        self._function = function
        self._found: dict[Site, list[tuple[Block, int]]] = {}
        self._index: dict[Site, int] = {}  # a block's index and a position, in one word
        self._more_places: dict[Site, list[int]] = {}

    def places(self, site: Site) -> list[tuple[Block, int]]:
        """A subroutine's sites occur once for each call."""
        if site not in self._found and len(self._found) < _SCANS_PER_INDEX:
            self._found[site] = [
                (block, position)
                for block in self._function.blocks
                for position, each in enumerate(block.sites)
                if each is site
            ]
        return self._found[site] if site in self._found else self._indexed_places(site)

    def _indexed_places(self, site: Site) -> list[tuple[Block, int]]:
        blocks = self._function.blocks
        if not self._index:
            for block in blocks:
                for position, each in enumerate(block.sites):
                    place = position * len(blocks) + block.index
                    if self._index.setdefault(each, place) != place:
                        self._more_places.setdefault(each, []).append(place)
        found = [self._index[site], *self._more_places.get(site, [])] if site in self._index else []
        return [(blocks[place % len(blocks)], place // len(blocks)) for place in found]

    def between(self, producer: Site, consumer: Site, horizon: int = 0) -> int | None:
        if not self.places(producer):
            return None
        return self.since(lambda site: site is producer, consumer, horizon)

    def since(self, is_producer: Callable[[Site], bool], consumer: Site, horizon: int = 0) -> int | None:
        """The fewest cycles, over all paths, from the issue of a producer until the consumer is next in line.

        It is at most the horizon, and None if no path comes from a producer. The consumer's own wait for
        a pipe does not count, since no manual says that it reads its operands only after that.
        """
        fewest = horizon or self.horizon
        is_bound = False
        suffixes = [_Suffix(block, end, 0, [-_LONGEST_HOLD] * PIPES) for block, end in self.places(consumer)]
        queue = [(0, number) for number in range(len(suffixes))]
        entered: dict[Block, list[_Suffix]] = {}
        while queue and queue[0][0] < fewest:
            suffix = suffixes[heappop(queue)[1]]
            if suffix.end == len(suffix.block.sites):
                rivals = entered.setdefault(suffix.block, [])
                if any(each.is_as_fast_as(suffix) for each in rivals):
                    continue
                rivals.append(suffix)
            longer = self._read_back(suffix, is_producer, fewest)
            if longer.end >= 0:
                fewest, is_bound = min(fewest, longer.elapsed), True
                continue
            for block in suffix.block.predecessors:
                heappush(queue, (longer.elapsed, len(suffixes)))
                suffixes.append(_Suffix(block, len(block.sites), longer.elapsed, longer.from_mfma))
        return fewest if is_bound else None

    def _read_back(self, suffix: _Suffix, is_producer: Callable[[Site], bool], limit: int) -> _Suffix:
        """Up to a producer or the limit. If it meets neither in the block, the result's `end` is -1."""
        model, sites = self.model, suffix.block.sites
        elapsed, from_mfma = suffix.elapsed, suffix.from_mfma.copy()
        for position in range(suffix.end - 1, -1, -1):
            site = sites[position]
            elapsed += model.issue_cycles(site.instruction)
            pipe = model.pipe(site.instruction)
            if pipe != NO_PIPE:
                elapsed = max(elapsed, from_mfma[pipe] + model.pipe_cycles(site.instruction))
                from_mfma[pipe] = elapsed
            if elapsed >= limit or is_producer(site):
                return _Suffix(suffix.block, position, elapsed, from_mfma)
        return _Suffix(suffix.block, -1, elapsed, from_mfma)
