"""Routines that are entered by plain branches, and that resume at an address left in registers.

MIOpen's loops note their place with `s_getpc` and branch to shared code, which jumps back. If all
who enter were merged, one's loads would seem to be in flight at another's place. So the code is
walked once for each value of the registers that decide such a jump, as long as they are live.
"""

from wavefence.formats.listing import roles
from wavefence.formats.listing.contexts import Context
from wavefence.formats.listing.linear import Listing
from wavefence.formats.listing.values import live_before, register_bit


def _choosing_jumps(listing: Listing, contexts: list[Context]) -> set[int]:
    return {
        position
        for context in contexts
        for position, way_out in context.exits.items()
        if len(way_out.successors) + int(way_out.is_lost) > 1
        and roles.role_of(listing.sites[position].instruction.opcode) == roles.JUMP
    }


class DecidingRegisters:
    def __init__(self, listing: Listing, runs: roles.Runs) -> None:
        self.live: dict[int, int] = {}  # a bit for each register, at the start of each block
        self._listing = listing
        self._runs = runs
        self._jumps: set[int] = set()
        self._successors: dict[int, set[int]] = {}  # by the position that ends a run

    def learn(self, contexts: list[Context]) -> bool:
        """Take in what a walk found, and say whether it must be made again."""
        self._jumps |= _choosing_jumps(self._listing, contexts)
        if not self._jumps:
            return False
        before = self.live.copy()
        for context in contexts:
            for start in context.nodes:
                self.live.setdefault(start, 0)
            for end, way_out in context.exits.items():
                self._successors.setdefault(end, set()).update([node.start for node in way_out.successors])
        for start in sorted(self.live):
            self._runs.cut_before(start)
        self._solve()
        return self.live != before

    def _solve(self) -> None:
        sources: dict[int, list[int]] = {start: [] for start in self.live}
        for start in self.live:
            for successor in self._successors_of(self._runs.end_of(start)):
                sources[successor].append(start)
        pending = sorted(self.live)
        while pending:
            start = pending.pop()
            registers = self._live_at(start)
            if registers != self.live[start]:
                self.live[start] = registers
                pending += sources[start]

    def _successors_of(self, end: int) -> set[int]:
        if roles.role_of(self._listing.sites[end].instruction.opcode) < roles.END:
            return {end + 1}
        return self._successors.get(end, set())

    def _live_at(self, start: int) -> int:
        sites = self._listing.sites
        position = self._runs.end_of(start)
        live = 0
        for successor in self._successors_of(position):
            live |= self.live[successor]
        if position in self._jumps:
            live |= register_bit(sites[position].instruction.operand("src0"))
        while live and position >= start:
            live = live_before(sites[position].instruction, live)
            position -= 1
        return live
