"""Finds the findings of a function that one edit can repair.

A wait or a nop repairs each finding whose producer comes before it and whose instruction comes after it. So
this is interval stabbing: the first finding's instruction is the point, and later ones that span it join.
"""

from typing import Final

from wavefence.checkers.finding import Finding, Rule
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site

_REPAIRED_BY_WAITING: Final = ("wait-", "hazard-", "sgpr-", "vcc-", "lds-")


class _Stabbing:
    def __init__(self) -> None:
        self._positions: dict[Block, dict[Site, int]] = {}
        self._latest: dict[tuple[Rule, Block], tuple[int, Finding]] = {}  # the last point in each block

    def position(self, block: Block, site: Site | None) -> int:
        """-1 if the site is not in the block."""
        if block not in self._positions:
            self._positions[block] = {each: index for index, each in enumerate(block.sites)}
        return -1 if site is None else self._positions[block].get(site, -1)

    def _spanned(self, finding: Finding) -> Finding | None:
        """A point after the producer that every path to the finding passes."""
        for index in range(len(finding.path) - 1, -1, -1):
            block = finding.path[index]
            point = self._latest.get((finding.rule, block))
            if point is not None:
                return point[1] if index or 0 <= self.position(block, finding.producer) < point[0] else None
            if len(block.predecessors) != 1 or block.index == 0:
                break
        return None

    def add(self, finding: Finding) -> Finding | None:
        """Findings must come in the order of the code. Returns the one that this one joins, if any."""
        first = self._spanned(finding)
        if first is None:
            block = finding.path[-1]
            self._latest[finding.rule, block] = self.position(block, finding.site), finding
        return first


def link_causes(findings: list[Finding]) -> None:
    """Set `Finding.cause` on each finding that shares its cause with an earlier one."""
    if len(findings) < 2:
        return
    stabbing = _Stabbing()
    spans: list[tuple[int, int, int]] = []
    for number, finding in enumerate(findings):
        if (
            finding.producer is not None
            and finding.path
            and finding.rule.name.startswith(_REPAIRED_BY_WAITING)
        ):
            position = stabbing.position(finding.path[-1], finding.site)
            if position >= 0:
                spans.append((finding.path[-1].index, position, number))
    joined: set[Finding] = set()
    for _, _, number in sorted(spans):
        finding = findings[number]
        first = stabbing.add(finding)
        if first is not None:
            finding.cause = first.site
            joined.update([first, finding])
    # What is left of the uses of one producer is repaired right after that producer.
    first_uses: dict[tuple[Rule, Site], Site] = {}
    for finding in findings:
        if finding.producer is not None and finding not in joined:
            finding.cause = first_uses.setdefault((finding.rule, finding.producer), finding.site)
