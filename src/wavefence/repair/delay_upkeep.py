"""Keeps s_delay_alu hints true when instructions come and go around them.

A hint names its producers by how many VALU or transcendental instructions back they are, and its
second consumer by how many instructions of any kind lie before it. Source: AMD's RDNA3 ISA manual,
"ALU Instruction Software Scheduling".
"""

from typing import Final

from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa.alu_pipes import TRANS_PIPE, VALU_PIPE, pipe_of
from wavefence.isa.delay_fields import (
    LONGEST_SKIP,
    TRANS_DEP_0,
    TRANS_REACH,
    VALU_REACH,
    pack_delay,
    unpack_delay,
)

_NO_DEP: Final = 0
_NO_CODE: Final = kinds.META | kinds.BUNDLE
_LONGEST_LATENCY: Final = 64  # no result takes more cycles, so a producer further back is of no account
_LONGEST_CLAUSE: Final = 64
_GONE: Final = 1000  # a distance that no hint can hold

Place = tuple[Block, int]


def _is_hint(instruction: Instruction) -> bool:
    return instruction.opcode.name == "S_DELAY_ALU"


def _site_at(place: Place) -> Site:
    return place[0].sites[place[1]]


def _code(instructions: list[Instruction]) -> list[Instruction]:
    return [instruction for instruction in instructions if not instruction.kind & _NO_CODE]


class _Change:
    """What becomes of one site. An instruction that is rewritten in place still counts as there."""

    def __init__(self, site: Site, edits: list[Edit]) -> None:
        self.before = [new for edit in edits if edit.action == INSERT_BEFORE for new in edit.instructions]
        self.after = [new for edit in edits if edit.action == INSERT_AFTER for new in edit.instructions]
        self.kept = [site.instruction]
        self.is_replaced = False
        for edit in edits:
            if edit.action == REPLACE:
                self._replace(site, edit.instructions)

    def _replace(self, site: Site, instructions: list[Instruction]) -> None:
        self.is_replaced = True
        opcodes = [instruction.opcode for instruction in instructions]
        if site.instruction.opcode in opcodes:
            survivor = opcodes.index(site.instruction.opcode)
        else:
            survivor = max(len(instructions) - 1, 0)
        self.before = self.before + instructions[:survivor]
        self.kept = instructions[survivor : survivor + 1]
        self.after = instructions[survivor + 1 :] + self.after

    def edits(self, site: Site) -> list[Edit]:
        found = [Edit(INSERT_BEFORE, site, self.before)] if self.before else []
        if self.is_replaced:
            found.append(Edit(REPLACE, site, self.kept))
        return found + ([Edit(INSERT_AFTER, site, self.after)] if self.after else [])


class _HintUpkeep:
    def __init__(self, function: Function, edits: list[Edit]) -> None:
        self._function = function
        self._given: dict[Site, list[Edit]] = {}
        for edit in edits:
            self._given.setdefault(edit.site, []).append(edit)
        self._changes = {site: _Change(site, own) for site, own in self._given.items()}
        self._revised: dict[Site, _Change] = {}
        self._moves_valus = any(
            instruction.kind & kinds.VALU
            for edit in edits
            for instruction in edit.instructions + ([edit.site.instruction] if edit.action == REPLACE else [])
        )

    def edits(self) -> list[Edit]:
        found = [edit for site, own in self._given.items() if site not in self._revised for edit in own]
        return found + [edit for site, change in self._revised.items() for edit in change.edits(site)]

    def _change(self, site: Site) -> _Change:
        return self._changes.get(site) or _Change(site, [])

    def _revise(self, site: Site) -> _Change:
        change = self._changes[site] = self._revised[site] = self._change(site)
        return change

    def _following(self, block: Block, position: int, count: int) -> list[Place]:
        """The places after this one, up to its `count`th instruction or as far as control falls through."""
        places: list[Place] = []
        blocks = self._function.blocks
        while count:
            position += 1
            if position < len(block.sites):
                places.append((block, position))
                kind = block.sites[position].instruction.kind
                count = 0 if kind & kinds.NO_FALLTHROUGH else count - int(not kind & _NO_CODE)
            elif block.index + 1 < len(blocks) and blocks[block.index + 1] in block.successors:
                block, position = blocks[block.index + 1], -1
            else:
                break
        return places

    def _count(self, instructions: list[Instruction], pipe: int) -> int:
        return len(
            [each for each in instructions if pipe_of(each.opcode, each.kind, self._function.target) == pipe]
        )

    def _new_distance(self, consumer: Place, pipe: int, distance: int) -> int:
        """How far back the producer will be. Where paths join, the nearest counts, as it does for llc."""
        nearest = _GONE
        found = False
        passed = self._count(self._change(_site_at(consumer)).before, pipe)
        searches = [(consumer[0], consumer[1], distance, passed, _LONGEST_LATENCY)]
        seen: set[tuple[Block, int, int]] = set()
        for block, end, wanted, passed, lookback in searches:
            for site in reversed(block.sites[max(end - lookback, 0) : end]):
                change = self._change(site)
                wanted -= self._count([site.instruction], pipe)
                passed += self._count(change.after + change.kept, pipe)
                if not wanted:
                    found = True
                    nearest = min(nearest, passed if self._count(change.kept, pipe) else _GONE)
                    break
                passed += self._count(change.before, pipe)
            for earlier in block.predecessors if wanted and lookback > end else []:
                if (earlier, wanted, passed) not in seen:
                    seen.add((earlier, wanted, passed))
                    searches.append((earlier, len(earlier.sites), wanted, passed, lookback - end))
        return nearest if found else distance

    def _corrected(self, dependency: int, consumer: Place) -> int:
        if not self._change(_site_at(consumer)).kept:
            return _NO_DEP
        if not self._moves_valus or not _NO_DEP < dependency <= TRANS_DEP_0 + TRANS_REACH:
            return dependency
        if dependency <= VALU_REACH:
            distance = self._new_distance(consumer, VALU_PIPE, dependency)
            return distance if distance <= VALU_REACH else _NO_DEP
        distance = self._new_distance(consumer, TRANS_PIPE, dependency - TRANS_DEP_0)
        return TRANS_DEP_0 + distance if distance <= TRANS_REACH else _NO_DEP

    def _gap(self, hint: Site, places: list[Place]) -> list[Instruction]:
        """What will lie between a hint and the last of these places."""
        between = self._change(hint).after.copy()
        for place in places[:-1]:
            change = self._change(_site_at(place))
            between += change.before + change.kept + change.after
        return _code(between + self._change(_site_at(places[-1])).before)

    def _hoist_before_hint(self, hint: Site, places: list[Place]) -> None:
        """Move what would part a hint from its instruction to before the hint."""
        hoisted = self._revise(hint)
        hoisted.before = hoisted.before + hoisted.after
        hoisted.after = []
        for place in places[:-1]:
            change = self._revise(_site_at(place))
            hoisted.before += change.before + change.after
            change.before, change.after = [], []
        consumer = self._revise(_site_at(places[-1]))
        hoisted.before += consumer.before
        consumer.before = []

    def _split_off(self, dependency: int, consumer: Place) -> None:
        """Give a second consumer a hint of its own, unless that would lengthen a clause."""
        block, position = consumer
        for back, site in enumerate(reversed(block.sites[max(position - _LONGEST_CLAUSE, 0) : position])):
            if site.instruction.opcode.name == "S_CLAUSE" and back <= site.instruction.operands[0].value & 63:
                return
        self._revise(_site_at(consumer)).before.append(build("S_DELAY_ALU", dependency))

    def keep_true(self, block: Block, position: int) -> None:
        hint = block.sites[position]
        places = self._following(block, position, 1)
        if not places or self._change(hint).is_replaced:
            return
        old = unpack_delay(hint.instruction.operands[0].value)
        first, skip, second = old
        # What follows a label must stay after it, and a clause must not take in the hint. In those
        # cases the hint loses its dependency instead.
        inserted = [instruction.opcode.name for instruction in self._gap(hint, places)]
        if inserted and places[-1][0] is block and "S_CLAUSE" not in inserted:
            self._hoist_before_hint(hint, places)
        first = _NO_DEP if self._gap(hint, places) else self._corrected(first, places[-1])
        if second:
            skip, second = self._second(hint, self._following(block, position, skip + 1), skip, second)
        if (first, skip, second) == old:
            return
        if not first and not skip:
            first, second = second, _NO_DEP
        change = self._revise(hint)
        change.is_replaced = True
        immediate = pack_delay(first, skip, second)
        change.kept = [hint.instruction.with_value("simm16", immediate)] if immediate else []

    def _second(self, hint: Site, places: list[Place], skip: int, dependency: int) -> tuple[int, int]:
        spanned = _code([_site_at(place).instruction for place in places])
        if len(spanned) <= skip or any(map(_is_hint, spanned)):
            return skip, dependency  # it never takes effect: a later hint replaces what is left of this one
        dependency = self._corrected(dependency, places[-1])
        new_skip = len(self._gap(hint, places))
        if dependency and (new_skip <= LONGEST_SKIP or new_skip == skip):
            return new_skip, dependency
        if dependency:
            self._split_off(dependency, places[-1])
        return 0, _NO_DEP


def keep_delays_true(function: Function, edits: list[Edit]) -> list[Edit]:
    """The edits to make instead of these, so that each hint means what it meant, or is dropped."""
    if not edits or not function.target.has("gfx11-insts"):
        return edits
    upkeep = _HintUpkeep(function, edits)
    done: set[Site] = set()  # a subroutine's sites occur once for each call
    for block in function.blocks:
        for position, site in enumerate(block.sites):
            if _is_hint(site.instruction) and site not in done:
                done.add(site)
                upkeep.keep_true(block, position)
    return upkeep.edits()
