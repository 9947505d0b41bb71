"""Findings for gfx12's SGPR hazards."""

from bisect import bisect_left
from typing import Final

from wavefence.checkers.finding import ERROR, NO_WAIVERS, WARNING, Finding, Keeps, Waivers
from wavefence.checkers.sgpr_hazards.flow import (
    NO_CULLING,
    Culling,
    SgprFlow,
    SgprWait,
    culls_at_boundaries,
    required_waits,
)
from wavefence.checkers.sgpr_hazards.rules import (
    ALL_SGPRS,
    HAZARDS,
    SGPR_NUMBERS,
    SgprEffect,
    SgprHazard,
    has_sgpr_hazards,
    register_numbered,
    wait_for,
)
from wavefence.graph.paths import shortest_path
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit, offsets_after_wait
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.isa import kinds
from wavefence.isa.target import Target

# A fact is one bit of the pending writes or, above those, of the SGPRs that a VALU has read.
_READ: Final = 2 * SGPR_NUMBERS

Position = tuple[Block, int]


def _generated_by(effect: SgprEffect) -> int:
    read = ALL_SGPRS if effect.is_call else 0
    if effect.is_valu:
        for access in effect.reads:
            read |= access.pair
    facts = read << _READ
    for access in effect.writes:
        facts |= access.writes
    return facts


class _Definitions:
    """Reaching definitions on demand: which instruction generated a dataflow fact. Results are cached."""

    def __init__(self, flow: SgprFlow) -> None:
        self._solved = flow
        self._generated: dict[Block, list[int]] = {}
        self._positions: dict[tuple[Block, int], list[int]] = {}
        # For a fact that holds on entry to a block: its definition, and the predecessor on the path.
        self._reaching: dict[tuple[Block, int], tuple[Position, Block] | None] = {}

    def _last_definition(self, block: Block, end: int, fact: int) -> int:
        positions = self._positions.get((block, fact))
        if positions is None:
            if block not in self._generated:
                self._generated[block] = [
                    _generated_by(effect) for effect in self._solved.effects[block.index]
                ]
            positions = [position for position, made in enumerate(self._generated[block]) if made >> fact & 1]
            self._positions[block, fact] = positions
        count = bisect_left(positions, end)
        return positions[count - 1] if count else -1

    def _holds_at_end(self, block: Block, fact: int) -> bool:
        facts = self._solved.pending_at_end[block.index] | self._solved.read_at_end[block.index] << _READ
        return facts >> fact & 1 == 1

    def origin(self, block: Block, end: int, fact: int) -> Position | None:
        """None if the fact comes from the function's caller."""
        position = self._last_definition(block, end, fact)
        if position >= 0:
            return block, position
        if (block, fact) not in self._reaching:
            self._search_back(block, fact)
        reaching = self._reaching[block, fact]
        return None if reaching is None else reaching[0]

    def _definition_at_end(self, block: Block, fact: int) -> Position | None:
        """Of a fact that leaves the block, if the block generates it or an earlier search found it."""
        if not self._holds_at_end(block, fact):
            return None
        position = self._last_definition(block, len(block.sites), fact)
        if position >= 0:
            return block, position
        reaching = self._reaching.get((block, fact))
        return None if reaching is None else reaching[0]

    def _search_back(self, start: Block, fact: int) -> None:
        crossed: dict[Block, Block] = {}
        path = shortest_path(
            start,
            lambda block: self._definition_at_end(block, fact) is not None,
            lambda block: self._holds_at_end(block, fact) and (block, fact) not in self._reaching,
            backwards=True,
            crossed=crossed,
        )
        origin = self._definition_at_end(path[-1], fact) if path else None
        if origin is None:
            for block in [start, *crossed]:
                self._reaching[block, fact] = None
            return
        for index in range(len(path) - 1):
            self._reaching[path[index], fact] = (origin, path[index + 1])

    def path(self, block: Block, end: int, fact: int) -> list[Block]:
        """The blocks from the fact's origin, which must have been asked for, to this one."""
        blocks = [block]
        while self._last_definition(block, end, fact) < 0:
            reaching = self._reaching[block, fact]
            assert reaching is not None
            block = reaching[1]
            end = len(block.sites)
            blocks.append(block)
        return blocks[::-1]


class _PendingWrite:
    """One pending write that an instruction meets."""

    def __init__(
        self, hazard: SgprHazard, writes: int, definitions: _Definitions, block: Block, position: int
    ) -> None:
        self.hazard = hazard
        self.fact = (writes & -writes).bit_length() - 1
        self.register = register_numbered(self.fact % SGPR_NUMBERS).assembly_name()
        origin = definitions.origin(block, position, self.fact)
        assert origin is not None  # a caller leaves no write pending
        self.producer = origin[0].sites[origin[1]]
        reader = definitions.origin(origin[0], origin[1] + 1, _READ + self.fact % SGPR_NUMBERS)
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


def _message(write: _PendingWrite, block: Block, position: int, exits: bool) -> str:
    described = f"the {write.hazard.writer}'s write"
    if not exits:
        return f"{write.register} is read while {described} to it may be pending ({write.hazard.field})"
    if position == len(block.sites):
        place = "in the code that follows this shader"
    else:
        kind = block.sites[position].instruction.kind
        place = "at this " + ("call" if kind & kinds.CALL else "return" if kind & kinds.RETURN else "jump")
    return f"{described} to {write.register} may still be pending {place} ({write.hazard.field})"


def _repair(block: Block, required: SgprWait, target: Target) -> list[Edit]:
    """Widen the nearest s_wait_alu that comes after the writes, or else add one."""
    for position in range(required.position - 1, required.after_last_write - 1, -1):
        site = block.sites[position]
        if site.instruction.opcode.name == "S_WAITCNT_DEPCTR":
            widened = wait_for(required.writes, target, site.instruction.operands[0].value)
            return [Edit(REPLACE, site, [site.instruction.with_value("simm16", widened)])]
    wait = build("S_WAITCNT_DEPCTR", wait_for(required.writes, target))
    if required.position == len(block.sites):
        return [Edit(INSERT_AFTER, block.sites[-1], [wait])]
    insertion = Edit(INSERT_BEFORE, block.sites[required.position], [wait])
    return [insertion] + offsets_after_wait(block.sites, required.position)


def _finding(
    writes: list[_PendingWrite], block: Block, position: int, flow: SgprFlow, definitions: _Definitions
) -> Finding:
    first, falls_off = writes[0], position == len(block.sites)
    message = _message(first, block, position, flow.effects[block.index][position].exits)
    severity = WARNING if falls_off else ERROR  # what follows a shader may not read it
    finding = Finding(first.hazard.rule, severity, block.sites[-1 if falls_off else position], message)
    finding.producer = first.producer
    finding.steps = [step for write in writes for step in write.steps()]
    finding.path = definitions.path(block, position, first.fact)
    return finding


def _writes_where(holds: Keeps, site: Site) -> int:
    return sum([hazard.writes for hazard in HAZARDS if holds(hazard.rule, site)])


def check_sgpr_hazards(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    """A write that is met on several branches gives one finding, which repairs them all."""
    if not has_sgpr_hazards(function.target):
        return []
    flow = required_waits(
        function,
        Culling(culls_at_boundaries(function), NO_CULLING),
        lambda site: _writes_where(waivers.waives, site),
    )
    definitions = _Definitions(flow)
    findings: list[Finding] = []
    by_producer: dict[tuple[Site, bool], Finding] = {}
    seen: set[Site] = set()  # a subroutine's sites occur once for each call
    for block in function.blocks:
        for required in flow.waits[block.index]:
            falls_off = required.position == len(block.sites)
            site = block.sites[-1 if falls_off else required.position]
            required.writes &= _writes_where(waivers.reports, site)
            if not required.writes or (site in seen and not falls_off):
                continue
            seen.add(site)
            writes = [
                _PendingWrite(hazard, required.writes & hazard.writes, definitions, block, required.position)
                for hazard in HAZARDS
                if required.writes & hazard.writes
            ]
            for group in [[write] for write in writes] if waivers.lists_all else [writes]:
                key = (group[0].producer, falls_off)
                if key in by_producer and not waivers.lists_all:
                    by_producer[key].add_place(site)
                else:
                    by_producer[key] = _finding(group, block, required.position, flow, definitions)
                    findings.append(by_producer[key])
                by_producer[key].edits += _repair(block, required, function.target)
    return findings
