"""Each rule, one short of enough and exactly enough, for `check`, its repair and the pass."""

import pytest
from hazard_cases import CASES, broken_rows, findings, kernel, verdicts

from wavefence.checkers.hazards.check import check_hazards
from wavefence.checkers.hazards.model import CHECK, PASS
from wavefence.checkers.hazards.rules.families import all_hazards
from wavefence.checkers.hazards.rules.one_instruction import no_remedy
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE
from wavefence.ir.instruction import Site
from wavefence.isa.opcodes import opcode
from wavefence.llc.passes.hazards import ResolveHazards

REPAIRABLE = {row for row in all_hazards() if row.remedy is not no_remedy}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rule}-{case.gpu}-{case.needed}")


def make_edits(function, edits):
    for edit in edits:
        for sites in [block.sites for block in function.blocks if edit.site in block.sites]:
            start = sites.index(edit.site) + (edit.action == INSERT_AFTER)
            end = start if edit.action in (INSERT_BEFORE, INSERT_AFTER) else start + 1
            sites[start:end] = [Site(instruction) for instruction in edit.instructions]


def test_no_rule_lacks_a_case():
    assert {"hazard-" + case.rule for case in CASES} == {row.rule.name for row in REPAIRABLE}


def test_no_row_lacks_a_case_unless_it_takes_inline_assembly():
    modes = [{}, {"llvm22": True}, {"llvm23": True}]
    programs = [kernel(case.text(0), case.gpu, **mode) for case in CASES for mode in modes]
    broken = {
        row for program in programs for used_by in (PASS, CHECK) for row in broken_rows(program, used_by)
    }
    for row in REPAIRABLE - broken:
        assert any(matcher.opcodes(opcode("INLINEASM")) for matcher in (row.producer, row.consumer)), row.rule


@each_case
def test_one_short_is_flagged_and_enough_is_clean(case):
    assert verdicts(case.text(case.needed - 1), case.gpu) == [(case.rule, case.severity)]
    assert verdicts(case.text(case.needed), case.gpu) == []


@each_case
def test_the_repair_is_enough(case):
    function = kernel(case.text(0), case.gpu)
    make_edits(function, check_hazards(function)[0].edits)
    assert check_hazards(function) == []


@each_case
def test_the_pass_leaves_no_error(case):
    function = kernel(case.text(0), case.gpu)
    ResolveHazards().run(function)
    assert [each for each in check_hazards(function) if each.severity == "error"] == []


@each_case
def test_the_scoreboard_keeps_a_producer_over_a_branch(case):
    """The producer lies after the consumer, so only the look back at a join can find it."""
    text = f"s_branch .L1 | .L2: | {case.second} | s_endpgm | .L1: | {case.first} | s_branch .L2"
    function = kernel(text, case.gpu)
    broken = {row.rule for row in broken_rows(function, CHECK) if row.at_risk_in is None}
    assert check_hazards(function) or not broken


def test_every_finding_names_its_source():
    for case in CASES:
        (finding,) = findings(case.text(0), case.gpu)
        assert finding.producer is None or finding.rule.source in finding.steps[0][1]
