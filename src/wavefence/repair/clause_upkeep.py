"""Keeps clauses true while `fix` adds and removes instructions.

What is to go before a clause's first member goes before its `s_clause`, which is the same to every
wait and hazard. Further in, an `s_nop` lengthens the clause and anything else splits it.
"""

from wavefence.checkers.clauses import rules as clauses
from wavefence.checkers.clauses.check import clause_starts
from wavefence.checkers.clauses.rules import INTERNAL, NO_CODE, clause_class, is_class
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.target import Target


def keep_clauses_true(function: Function, edits: list[Edit]) -> list[Edit]:
    """The edits to make instead. Those that need no change come back as they are, and first.

    Insertions at one place must be made in the order of the list. An `s_clause` that goes was also
    a wait state, so hazards must be checked again.
    """
    pending = _PendingEdits(edits)
    for block, position in clause_starts(function) if edits else []:
        _ClauseUpkeep(function.target, pending, block.sites[position]).adjust(block.sites, position)
    return [edit for edit in edits if edit not in pending.withdrawn] + pending.added


class _PendingEdits:
    def __init__(self, edits: list[Edit]) -> None:
        self.withdrawn: set[Edit] = set()
        self.added: list[Edit] = []
        self._by_site: dict[Site, list[Edit]] = {}
        for edit in edits:
            self._by_site.setdefault(edit.site, []).append(edit)

    def at(self, site: Site, action: int) -> list[Edit]:
        return [edit for edit in self._by_site.get(site, []) if edit.action == action]

    def inserted(self, site: Site, action: int) -> list[Instruction]:
        return [instruction for edit in self.at(site, action) for instruction in edit.instructions]

    def in_place_of(self, site: Site) -> list[Instruction]:
        replacements = self.at(site, REPLACE)
        return replacements[-1].instructions if replacements else [site.instruction]


class _Part:
    """A run of members that can be one clause."""

    def __init__(self, first: Site, name: str) -> None:
        self.first = first
        self.name = name
        self.length = 1
        self.trailing = 0  # instructions that count only if another member follows them


class _ClauseUpkeep:
    def __init__(self, target: Target, pending: _PendingEdits, start: Site) -> None:
        self._target = target
        self._pending = pending
        self._start = start
        self._parts: list[_Part] = []
        self._open: _Part | None = None

    def adjust(self, sites: list[Site], position: int) -> None:
        replacement = self._pending.in_place_of(self._start)
        if len(replacement) != 1 or replacement[0].opcode is not self._start.instruction.opcode:
            return
        clause = replacement[0]
        covered = clauses.covered_sites(sites, position, clauses.clause_length(clause))
        if not covered:
            return
        self._hoist(self._pending.at(self._start, INSERT_AFTER) + self._pending.at(covered[0], INSERT_BEFORE))
        if self._is_disturbed(covered):
            self._divide(covered, clauses.break_span(clause) > 0)
            self._rewrite_headers(clause, covered[0])

    def _hoist(self, edits: list[Edit]) -> None:
        self._pending.withdrawn.update(edits)
        self._pending.added += [Edit(INSERT_BEFORE, self._start, edit.instructions) for edit in edits]

    def _between(self, covered: list[Site], position: int) -> list[Instruction]:
        """What is to be inserted between this site and the one before it."""
        if position == 0:
            return []
        after_last = self._pending.inserted(covered[position - 1], INSERT_AFTER)
        return after_last + self._pending.inserted(covered[position], INSERT_BEFORE)

    def _is_disturbed(self, covered: list[Site]) -> bool:
        for position, site in enumerate(covered):
            classes = [clause_class(each, self._target) for each in self._pending.in_place_of(site)]
            if self._between(covered, position) or classes != [clause_class(site.instruction, self._target)]:
                return True
        return False

    def _divide(self, covered: list[Site], has_breaks: bool) -> None:
        for position, site in enumerate(covered):
            own = self._pending.in_place_of(site)
            for instruction in self._between(covered, position):
                self._pass_over(instruction, has_breaks)
            name = clause_class(own[0], self._target) if len(own) == 1 else ""
            if name and is_class(name):
                self._add_member(site, name)
            else:
                for instruction in own:
                    self._pass_over(instruction, has_breaks)

    def _add_member(self, site: Site, name: str) -> None:
        part = self._open
        if part and part.name == name and part.length + part.trailing < clauses.longest_clause(self._target):
            part.length += part.trailing + 1
            part.trailing = 0
        else:
            self._open = _Part(site, name)
            self._parts.append(self._open)

    def _pass_over(self, instruction: Instruction, has_breaks: bool) -> None:
        """Take in an instruction that neither opens nor ends a part."""
        name = clause_class(instruction, self._target)
        if self._open is None or name == NO_CODE:
            return
        # An internal instruction may not come first after a break, and `s_delay_alu` never among VALUs.
        is_misplaced_delay = self._open.name == clauses.VALU and instruction.opcode.name == "S_DELAY_ALU"
        if name == self._open.name or (name == INTERNAL and not has_breaks and not is_misplaced_delay):
            self._open.trailing += 1
        else:
            self._open = None

    def _rewrite_headers(self, clause: Instruction, first: Site) -> None:
        """The old `s_clause` serves the part that starts right after it. The others get their own."""
        own_length = 0
        for part in self._parts:
            if part.first is first:
                own_length = part.length
            elif part.length > 1:
                self._pending.added.append(
                    Edit(INSERT_BEFORE, part.first, clauses.resized(clause, part.length))
                )
        if own_length != clauses.clause_length(clause):
            self._pending.withdrawn.update(self._pending.at(self._start, REPLACE))
            self._pending.added.append(Edit(REPLACE, self._start, clauses.resized(clause, own_length)))
