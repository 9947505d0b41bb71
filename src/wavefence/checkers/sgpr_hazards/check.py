"""Findings for gfx12's SGPR hazards."""

from bisect import bisect_left
from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, Finding, Keeps
from wavefence.checkers.sgpr_hazards.flow import (
    NEVER,
    Culling,
    Need,
    SgprHazards,
    culls_at_boundaries,
    exact_needs,
)
from wavefence.checkers.sgpr_hazards.rules import (
    ALL_SGPRS,
    HAZARDS,
    SGPR_NUMBERS,
    Hazard,
    Part,
    has_sgpr_hazards,
    register_numbered,
    wait_for,
)
from wavefence.checkers.waivers import NO_WAIVERS, Waivers
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.ir.pc_offsets import offsets_after_wait
from wavefence.isa import kinds
from wavefence.isa.target import Target

# A fact is one bit of the pending writes or, above those, of the SGPRs that a VALU has read.
_READ: Final = 2 * SGPR_NUMBERS

Place = tuple[Block, int]


def _facts_made_by(part: Part) -> int:
    read = ALL_SGPRS if part.is_call else 0
    if part.is_valu:
        for access in part.reads:
            read |= access.pair
    facts = read << _READ
    for access in part.writes:
        facts |= access.writes
    return facts


class _Tracer:
    """Finds the instruction that made a fact true. It keeps what it learns, to search nothing twice."""

    def __init__(self, solved: SgprHazards) -> None:
        self._solved = solved
        self._facts: dict[Block, list[int]] = {}
        self._makers: dict[tuple[Block, int], list[int]] = {}
        # For a fact that holds on entry to a block: where it was made, and the block that brought it.
        self._arrivals: dict[tuple[Block, int], tuple[Place, Block] | None] = {}

    def _last_maker(self, block: Block, end: int, fact: int) -> int:
        positions = self._makers.get((block, fact))
        if positions is None:
            if block not in self._facts:
                self._facts[block] = [_facts_made_by(part) for part in self._solved.parts[block.index]]
            positions = [position for position, made in enumerate(self._facts[block]) if made >> fact & 1]
            self._makers[block, fact] = positions
        count = bisect_left(positions, end)
        return positions[count - 1] if count else -1

    def _hands_on(self, block: Block, fact: int) -> bool:
        facts = self._solved.pending_at_end[block.index] | self._solved.read_at_end[block.index] << _READ
        return facts >> fact & 1 == 1

    def origin(self, block: Block, end: int, fact: int) -> Place | None:
        """None if the fact comes from the function's caller."""
        position = self._last_maker(block, end, fact)
        if position >= 0:
            return block, position
        if (block, fact) not in self._arrivals:
            self._search_back(block, fact)
        arrival = self._arrivals[block, fact]
        return None if arrival is None else arrival[0]

    def _search_back(self, start: Block, fact: int) -> None:
        onward: dict[Block, Block] = {}
        queue = [start]
        for block in queue:
            for earlier in block.predecessors:
                if not self._hands_on(earlier, fact):
                    continue
                position = self._last_maker(earlier, len(earlier.sites), fact)
                known = self._arrivals.get((earlier, fact))
                if position >= 0:
                    self._note_way((earlier, position), earlier, block, onward, fact)
                    return
                if known is not None:
                    self._note_way(known[0], earlier, block, onward, fact)
                    return
                if earlier is not start and earlier not in onward and (earlier, fact) not in self._arrivals:
                    onward[earlier] = block
                    queue.append(earlier)
        for block in queue:
            self._arrivals[block, fact] = None

    def _note_way(
        self, origin: Place, earlier: Block, block: Block, onward: dict[Block, Block], fact: int
    ) -> None:
        self._arrivals[block, fact] = (origin, earlier)
        while block in onward:
            self._arrivals[onward[block], fact] = (origin, block)
            block = onward[block]

    def path(self, block: Block, end: int, fact: int) -> list[Block]:
        """The blocks from the fact's origin, which must have been asked for, to this one."""
        blocks = [block]
        while self._last_maker(block, end, fact) < 0:
            arrival = self._arrivals[block, fact]
            assert arrival is not None
            block = arrival[1]
            end = len(block.sites)
            blocks.append(block)
        return blocks[::-1]


class _Cause:
    """One pending write that an instruction meets."""

    def __init__(self, hazard: Hazard, writes: int, tracer: _Tracer, block: Block, position: int) -> None:
        self.hazard = hazard
        self.fact = (writes & -writes).bit_length() - 1
        self.register = register_numbered(self.fact % SGPR_NUMBERS).assembly_name()
        origin = tracer.origin(block, position, self.fact)
        assert origin is not None  # a caller leaves no write pending
        self.producer = origin[0].sites[origin[1]]
        reader = tracer.origin(origin[0], origin[1] + 1, _READ + self.fact % SGPR_NUMBERS)
        self.reader = None if reader is None else reader[0].sites[reader[1]]

    def steps(self) -> list[tuple[Site, str]]:
        written = f"the {self.hazard.writer} writes {self.register}"
        if self.reader is None:
            return [(self.producer, f"{written}, which a VALU of the caller may have read")]
        if self.reader is self.producer:
            return [(self.producer, f"{written}, which a VALU has read")]
        if self.reader.instruction.kind & kinds.CALL:
            remark = f"a VALU of the callee may read {self.register}"
        else:
            remark = f"a VALU reads the pair that holds {self.register}"
        return [(self.reader, remark), (self.producer, written)]


def _message(cause: _Cause, block: Block, position: int, leaves: bool) -> str:
    write = f"the {cause.hazard.writer}'s write"
    if not leaves:
        return f"{cause.register} is read while {write} to it may be pending ({cause.hazard.field})"
    if position == len(block.sites):
        place = "in the code that follows this shader"
    else:
        kind = block.sites[position].instruction.kind
        place = "at this " + ("call" if kind & kinds.CALL else "return" if kind & kinds.RETURN else "jump")
    return f"{write} to {cause.register} may still be pending {place} ({cause.hazard.field})"


def _repair(block: Block, need: Need, target: Target) -> list[Edit]:
    """Widen the nearest s_wait_alu that comes after the writes, or else add one."""
    for position in range(need.position - 1, need.quiet_from - 1, -1):
        site = block.sites[position]
        if site.instruction.opcode.name == "S_WAITCNT_DEPCTR":
            widened = wait_for(need.writes, target, site.instruction.operands[0].value)
            return [Edit(REPLACE, site, [site.instruction.with_value("simm16", widened)])]
    wait = build("S_WAITCNT_DEPCTR", wait_for(need.writes, target))
    if need.position == len(block.sites):
        return [Edit(INSERT_AFTER, block.sites[-1], [wait])]
    insertion = Edit(INSERT_BEFORE, block.sites[need.position], [wait])
    return [insertion] + offsets_after_wait(block.sites, need.position)


def _finding(
    causes: list[_Cause], block: Block, position: int, solved: SgprHazards, tracer: _Tracer
) -> Finding:
    first, falls_off = causes[0], position == len(block.sites)
    message = _message(first, block, position, solved.parts[block.index][position].leaves)
    severity = WARNING if falls_off else ERROR  # what follows a shader may not read it
    finding = Finding(first.hazard.rule, severity, block.sites[-1 if falls_off else position], message)
    finding.producer = first.producer
    finding.steps = [step for cause in causes for step in cause.steps()]
    finding.path = tracer.path(block, position, first.fact)
    return finding


def _writes_where(holds: Keeps, site: Site) -> int:
    return sum([hazard.writes for hazard in HAZARDS if holds(hazard.rule, site)])


def check_sgpr_hazards(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    """A write that is met on several branches gives one finding, which repairs them all."""
    if not has_sgpr_hazards(function.target):
        return []
    solved = exact_needs(
        function,
        Culling(culls_at_boundaries(function), NEVER),
        lambda site: _writes_where(waivers.waives, site),
    )
    tracer = _Tracer(solved)
    findings: list[Finding] = []
    by_producer: dict[tuple[Site, bool], Finding] = {}
    seen: set[Site] = set()  # a subroutine's sites occur once for each call
    for block in function.blocks:
        for need in solved.needs[block.index]:
            falls_off = need.position == len(block.sites)
            site = block.sites[-1 if falls_off else need.position]
            need.writes &= _writes_where(waivers.reports, site)
            if not need.writes or (site in seen and not falls_off):
                continue
            seen.add(site)
            causes = [
                _Cause(hazard, need.writes & hazard.writes, tracer, block, need.position)
                for hazard in HAZARDS
                if need.writes & hazard.writes
            ]
            for group in [[cause] for cause in causes] if waivers.lists_all else [causes]:
                key = (group[0].producer, falls_off)
                if key in by_producer and not waivers.lists_all:
                    by_producer[key].add_place(site)
                else:
                    by_producer[key] = _finding(group, block, need.position, solved, tracer)
                    findings.append(by_producer[key])
                by_producer[key].edits += _repair(block, need, function.target)
    return findings
