"""A broken rule, with its cause and its repair."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.rule import Rule
from wavefence.ir.edit import Edit
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site

ERROR: Final = "error"
WARNING: Final = "warning"
NOTE: Final = "note"

Keeps = Callable[[Rule, Site], bool]  # whether a finding of this rule is wanted at this instruction


class Finding:
    def __init__(self, rule: Rule, severity: str, site: Site, message: str) -> None:
        self.rule = rule
        self.severity = severity
        self.site = site  # where the fault bites
        self.message = message
        self.producer: Site | None = None
        # The instructions worth showing before `site`, in the order in which they run, each with
        # a remark such as "issued here; 1 younger load follows".
        self.steps: list[tuple[Site, str]] = []
        self.path: list[Block] = []  # from the producer's block to the site's
        self.edits: list[Edit] = []  # the least repair; none if we know of no safe one
        self.count = 1  # how many places this one finding stands for
        self.also_at: list[Site] = []  # the others

    def add_place(self, site: Site) -> None:
        self.count += 1
        self.also_at.append(site)

    def may_depend_on_branches(self) -> bool:
        """Whether it is a fault with a producer, which some paths may lack."""
        return self.severity != NOTE and len(self.path) > 1

    def __repr__(self) -> str:
        return f"<{self.severity} {self.rule.name} at {self.site}: {self.message}>"
