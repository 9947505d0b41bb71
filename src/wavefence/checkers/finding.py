"""What all checkers share: rules, findings, and the waivers that leave findings out."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.wave_access import WaveAccess
from wavefence.ir.edit import Edit
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa.target import Target


class Rule:
    def __init__(self, name: str, applies: Callable[[Target], bool], summary: str, source: str) -> None:
        self.name = name  # such as `wait-vmcnt`; users store it, so it never changes
        self.applies = applies
        self.summary = summary  # one sentence on what the hardware needs
        self.source = source  # where that is stated

    def __repr__(self) -> str:
        return f"<rule {self.name}>"


ERROR: Final = "error"
WARNING: Final = "warning"
NOTE: Final = "note"
SEVERITIES: Final = (ERROR, WARNING, NOTE)

# How likely a fault is to bite. Severity says only whether a rule is broken.
HIGH: Final = "high"
MEDIUM: Final = "medium"
LOW: Final = "low"
RISKS: Final = (HIGH, MEDIUM, LOW)
_BETWEEN_WAVES: Final = ("race-", "lds-", "barrier-")


def default_risk(rule: str, severity: str) -> str:
    """For a finding whose checker sets none. Between waves, no distance in the code hides a fault."""
    if severity == NOTE:
        return LOW
    if rule.endswith("-undecided"):
        return MEDIUM
    return HIGH if severity == ERROR or rule.startswith(_BETWEEN_WAVES) else MEDIUM


Keeps = Callable[[Rule, Site], bool]  # whether a finding of this rule is wanted at this instruction


class RaceWitness:
    """Two accesses that show a race."""

    def __init__(self, sides: list[tuple[Site, WaveAccess]], byte: int, trip: int | None = None) -> None:
        self.sides = sides
        self.byte = byte  # an LDS address that both touch
        self.trip = trip  # of the loop in which they meet, if they are in one


class Finding:
    def __init__(self, rule: Rule, severity: str, site: Site, message: str) -> None:
        self.rule = rule
        self.severity = severity
        self.site = site  # the instruction that breaks the rule
        self.message = message
        self.producer: Site | None = None
        # The instructions worth showing before `site`, in the order in which they run, each with
        # a remark such as "issued here; 1 younger load follows".
        self.steps: list[tuple[Site, str]] = []
        self.path: list[Block] = []  # from the producer's block to the site's
        self.edits: list[Edit] = []  # the least repair; none if we know of no safe one
        self.count = 1  # how many places this one finding stands for
        self.also_at: list[Site] = []  # the others
        self.risk = ""  # one of `RISKS`, or empty for the default; read it with `effective_risk`
        self.cycles: int | None = None  # a lower bound on the cycles from the producer to the site
        self.race: RaceWitness | None = None
        self.cause: Site | None = None  # of the first finding that one edit can repair along with this one

    def effective_risk(self) -> str:
        return self.risk or default_risk(self.rule.name, self.severity)

    def add_place(self, site: Site) -> None:
        self.count += 1
        self.also_at.append(site)

    def may_depend_on_branches(self) -> bool:
        """Whether its path from the producer crosses blocks, and so may be infeasible."""
        return self.severity != NOTE and len(self.path) > 1

    def __repr__(self) -> str:
        return f"<{self.severity} {self.rule.name} at {self.site}: {self.message}>"


class Waivers:
    """The findings that a filter leaves out.

    A checker goes on after a finding as if it had been repaired. Nobody will repair a waived one, so it
    covers just its own rule at its own instruction, and the later uses of its producer.

    With `lists_all`, every finding is waived and yet reported on its own, as a new baseline needs.
    """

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
