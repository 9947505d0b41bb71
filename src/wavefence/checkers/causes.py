"""Finds the findings of a function that one edit can repair.

A wait or a nop repairs a finding if it comes after the producer and dominates the instruction. The places
where that holds are an interval on a branch of the dominator tree, so this is greedy interval stabbing.
"""

from typing import Final

from wavefence.checkers.finding import Finding, Rule
from wavefence.graph.flow import dominators, reverse_post_order
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site

_REPAIRED_BY_WAITING: Final = ("wait-", "hazard-", "sgpr-", "vcc-", "lds-")
# These keep the cost linear. Past them, one cause may be reported as two.
_CAUSES_TRIED: Final = 4
_BLOCKS_SEARCHED: Final = 256

_Point = tuple[Block, int]  # just before the instruction at this position


class _Interval:
    """Where one edit repairs all these findings."""

    def __init__(self, finding: Finding, earliest: _Point, latest: _Point) -> None:
        self.findings = [finding]
        self.earliest = earliest
        self.latest = latest


class _Stabbing:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._tree = dominators(function)
        self._positions: dict[Block, dict[Site, int]] = {}

    def _position(self, block: Block, site: Site | None) -> int:
        """-1 if the site is not in the block."""
        if block not in self._positions:
            self._positions[block] = {each: index for index, each in enumerate(block.sites)}
        return -1 if site is None else self._positions[block].get(site, -1)

    def _dominates(self, upper: _Point, lower: _Point) -> bool:
        return upper[1] <= lower[1] if upper[0] is lower[0] else self._tree.dominates(upper[0], lower[0])

    def _interval_of(self, finding: Finding) -> _Interval | None:
        path = finding.path
        latest = path[-1], self._position(path[-1], finding.site)
        after_producer = path[0], self._position(path[0], finding.producer) + 1
        if latest[1] < 0 or not self._tree.reaches(path[-1]):
            return None
        if after_producer[1] and self._dominates(after_producer, latest):
            return _Interval(finding, after_producer, latest)
        earliest = latest  # the producer is in an earlier trip of a loop, or on one side of a branch
        for block in path[max(1, len(path) - _BLOCKS_SEARCHED) :]:
            if self._dominates((block, 0), earliest):
                earliest = block, 0
        return _Interval(finding, earliest, latest)

    def _join(self, cause: _Interval, new: _Interval) -> bool:
        """Narrow the cause to what it shares with the new interval, unless that is nothing."""
        point = cause.latest
        for _ in range(_BLOCKS_SEARCHED):
            if not self._dominates(cause.earliest, point) or not self._dominates(new.earliest, point):
                return False
            if self._dominates(point, new.latest):
                cause.latest = point
                if self._dominates(cause.earliest, new.earliest):
                    cause.earliest = new.earliest
                cause.findings += new.findings
                return True
            parent = self._function.blocks[self._tree.parent(point[0].index)]
            point = parent, len(parent.sites)
        return False

    def causes(self, findings: list[Finding]) -> list[list[Finding]]:
        in_block: dict[Block, list[_Interval]] = {}
        for finding in findings:
            interval = self._interval_of(finding)
            if interval is not None:
                in_block.setdefault(interval.latest[0], []).append(interval)
        by_rule: dict[Rule, list[_Interval]] = {}
        for block in reverse_post_order(self._function):
            for new in sorted(in_block.get(block, []), key=lambda each: each.latest[1]):
                causes = by_rule.setdefault(new.findings[0].rule, [])
                if not any(self._join(cause, new) for cause in reversed(causes[-_CAUSES_TRIED:])):
                    causes.append(new)
        return [cause.findings for causes in by_rule.values() for cause in causes]


def _is_in(function: Function, block: Block) -> bool:
    return block.index < len(function.blocks) and function.blocks[block.index] is block


def link_causes(function: Function, findings: list[Finding]) -> None:
    """Set `Finding.cause` on the findings that have a producer."""
    waits = [
        each
        for each in findings
        if each.producer is not None and each.path and each.rule.name.startswith(_REPAIRED_BY_WAITING)
    ]
    for code in [function, function.with_callees()] if function.calls.has_callees else [function]:
        own = [each for each in waits if each.cause is None and _is_in(code, each.path[-1])]
        for cause in _Stabbing(code).causes(own) if len(own) > 1 else []:
            for finding in cause if len(cause) > 1 else []:
                finding.cause = cause[0].site
    # What is left of the uses of one producer is repaired right after that producer.
    first_uses: dict[tuple[Rule, Site], Site] = {}
    for finding in findings:
        if finding.producer is not None and finding.cause is None:
            finding.cause = first_uses.setdefault((finding.rule, finding.producer), finding.site)
