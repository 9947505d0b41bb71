"""The findings that a filter leaves out.

A checker goes on after a fault as if it had been repaired. Nobody will repair a waived one, so it covers
just its own rule at its own instruction, and the later uses of its producer. All else stays in flight.
"""

from typing import Final

from wavefence.checkers.finding import Keeps
from wavefence.checkers.rule import Rule
from wavefence.ir.instruction import Site


class Waivers:
    """With `lists_all`, every finding is waived and yet reported on its own, as a new baseline needs."""

    def __init__(self, keeps: Keeps | None = None, lists_all: bool = False) -> None:
        self._keeps = keeps
        self.lists_all = lists_all
        self.is_empty = keeps is None and not lists_all

    def reports(self, rule: Rule, site: Site) -> bool:
        keeps = self._keeps
        return keeps is None or keeps(rule, site)

    def waives(self, rule: Rule, site: Site) -> bool:
        return self.lists_all or not self.reports(rule, site)


NO_WAIVERS: Final = Waivers()
