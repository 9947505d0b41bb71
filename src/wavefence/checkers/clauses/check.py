"""Checks each `s_clause` against the instructions that it covers.

A clause gets one finding at most. The repair ends it before its first violation, which changes only
how waves take turns, and never what they compute.
"""

from typing import Final

from wavefence.checkers.clauses import rules as clauses
from wavefence.checkers.clauses.rules import FORBIDDEN, INTERNAL, NO_CODE, WAIT, clause_class, is_class
from wavefence.checkers.finding import ERROR, NO_WAIVERS, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.ir.edit import REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.opcodes import opcode

_WORST_FIRST: Final = [ERROR, WARNING, NOTE]
# What LLVM's hazard pass puts into gfx10.1's clauses, even as their first member.
_HAZARD_REMEDIES: Final = ("S_NOP", "S_WAITCNT_DEPCTR", "S_WAITCNT_VSCNT")


def clause_starts(function: Function) -> list[tuple[Block, int]]:
    """Where each `s_clause` is. One in a subroutine is listed once, however many callers it has."""
    if not clauses.longest_clause(function.target):
        return []
    found: dict[Site, tuple[Block, int]] = {}
    s_clause = opcode("S_CLAUSE")
    for block in function.blocks:
        for position, site in enumerate(block.sites):
            if site.instruction.opcode is s_clause:
                found.setdefault(site, (block, position))
    return list(found.values())


def check_clauses(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    findings: list[Finding] = []
    for block, position in clause_starts(function):
        found = _Clause(function, block, position, waivers).findings()
        found = [each for each in found if waivers.reports(each.rule, each.site)]
        if waivers.lists_all:
            findings += found
        elif found:
            findings.append(min(found, key=lambda finding: _WORST_FIRST.index(finding.severity)))
    return findings


class _Clause:
    def __init__(self, function: Function, block: Block, position: int, waivers: Waivers) -> None:
        self._function = function
        self._waivers = waivers
        self._target = function.target
        self._block = block
        self._start = block.sites[position]
        self._length = clauses.clause_length(self._start.instruction)
        self._covered = clauses.covered_sites(block.sites, position, self._length)
        self._class = ""
        self._first: Site | None = None
        self._seen = 0  # members so far
        self._valid_length = 0  # how many of them a repaired clause keeps

    def findings(self) -> list[Finding]:
        """The findings up to the first error that is not waived."""
        findings: list[Finding] = []
        if self._length == 1:
            return [
                self._finding(
                    clauses.LENGTH_RULE, ERROR, self._start, "a clause needs 2 or more instructions"
                )
            ]
        limit = clauses.longest_clause(self._target)
        for site in self._covered:
            name = clause_class(site.instruction, self._target)
            if name == NO_CODE:
                continue
            if self._target.generation >= 12 and site.instruction.opcode.name == "S_TRAP":
                return findings  # it ends the clause
            if self._seen in (limit, clauses.LONGEST_DOCUMENTED):
                findings.append(self._too_long())
            finding = self._check_member(site, name)
            if finding is not None:
                findings.append(finding)
            if any(
                each.severity == ERROR and not self._waivers.waives(each.rule, each.site)
                for each in findings[-2:]
            ):
                return findings
            self._add(site, name)
        return findings + self._overrun() if self._seen < self._length else findings

    def _add(self, site: Site, name: str) -> None:
        self._seen += 1
        if is_class(name):
            self._valid_length = self._seen
            if self._first is None:
                self._first, self._class = site, name

    def _too_long(self) -> Finding:
        # The bug behind the lower limit is known only for the classes that compilers form.
        is_undecided = self._seen < clauses.LONGEST_DOCUMENTED and self._class in (clauses.VALU, clauses.LDS)
        message = f"this clause has {self._length} instructions, but {self._target.gpu} allows {self._seen}"
        return self._finding(clauses.LENGTH_RULE, WARNING if is_undecided else ERROR, self._start, message)

    def _check_member(self, site: Site, name: str) -> Finding | None:
        if is_class(name):
            if self._class in ("", name):
                return None
            message = f"a {self._class} clause runs on over an instruction of another class, {name}"
            return self._finding(clauses.CLASS_RULE, ERROR, site, message)
        severity, message = self._member_problem(site.instruction, name)
        return self._finding(clauses.MEMBER_RULE, severity, site, message) if severity else None

    def _member_problem(self, instruction: Instruction, name: str) -> tuple[str, str]:
        """The severity and the reason, if an instruction of no class may not stand here."""
        if name == FORBIDDEN:
            return ERROR, "this instruction may not be in a clause"
        span = clauses.break_span(self._start.instruction)
        opens_group = self._seen == 0 or (span > 0 and self._seen % span == 0)
        if name == INTERNAL and not opens_group:
            is_delay = self._class == clauses.VALU and instruction.opcode.name == "S_DELAY_ALU"
            return (WARNING, "s_delay_alu should not be in a VALU clause") if is_delay else ("", "")
        if self._target.version[:2] == (10, 1) and instruction.opcode.name in _HAZARD_REMEDIES:
            return NOTE, "this instruction may end its clause early"
        if opens_group:
            place = "a part of a clause" if self._seen else "a clause"
            return ERROR, f"{place} must open with an instruction that sets its class"
        if name == WAIT and self._target.generation >= 12:
            return NOTE, "a wait in a clause is allowed by the ISA manual, but not by LLVM"
        if self._target.generation == 11:
            return WARNING, "a wait in a clause is forbidden by LLVM and by one chapter of the ISA manual"
        return ERROR, "a wait may not be in a clause"

    def _overrun(self) -> list[Finding]:
        """The block ends first. It has no branch, since that would have been a forbidden member."""
        for successor in self._block.successors:
            label = successor.label or "a branch target"
            site = successor.sites[0] if successor.sites else self._start
            return [self._finding(clauses.EXTENT_RULE, ERROR, site, f"a clause runs on past {label}")]
        if self._function.gaps:
            return []  # the rest may be in code that was not understood
        message = f"this clause has {self._length} instructions, but the code ends after {self._seen}"
        return [self._finding(clauses.EXTENT_RULE, ERROR, self._start, message)]

    def _finding(self, rule: Rule, severity: str, site: Site, message: str) -> Finding:
        finding = Finding(rule, severity, site, message)
        if site is not self._start:
            finding.producer = self._start
            finding.path = [self._block] + (self._block.successors[:1] if rule is clauses.EXTENT_RULE else [])
            finding.steps = [(self._start, f"opens a clause of {self._length}")]
        if self._first is not None and rule is clauses.CLASS_RULE:
            finding.steps.append((self._first, "sets its class"))
        finding.edits = [
            Edit(REPLACE, self._start, clauses.resized(self._start.instruction, self._valid_length))
        ]
        return finding
