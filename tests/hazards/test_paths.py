"""The search against a plain walk over every path of random control flow."""

import pytest
from hazard_cases import BUFFER_LOAD, LANE, findings, kernel
from hypothesis import given
from hypothesis import strategies as st

from wavefence.checkers.hazards.check import check_hazards
from wavefence.checkers.hazards.model import CHECK
from wavefence.checkers.hazards.table import table_for
from wavefence.context import Context
from wavefence.llc.passes.hazards import ResolveHazards

BLOCKS = 5


def programs(*lines):
    ends = [f"s_cbranch_scc1 .L{each}" for each in range(BLOCKS)] + [f"s_branch .L{BLOCKS - 1}", "s_nop 0"]
    block = st.tuples(st.lists(st.sampled_from(lines), max_size=3), st.sampled_from(ends))
    return st.lists(block, min_size=BLOCKS, max_size=BLOCKS).map(
        lambda blocks: " | ".join(
            line for index, (body, end) in enumerate(blocks) for line in (f".L{index}:", *body, end)
        )
    )


def sites_at_fault(function, producer, consumer, is_safe_after):
    """Follow every path on from each producer; `is_safe_after` gets an instruction and the wait states."""
    found, seen = set(), set()
    stack = [
        (block, position + 1, 0)
        for block in function.blocks
        for position, site in enumerate(block.sites)
        if site.instruction.opcode.name.startswith(producer)
    ]
    while stack:
        state = block, position, waited = stack.pop()
        if state in seen:
            continue
        seen.add(state)
        if position == len(block.sites):
            stack += [(successor, 0, waited) for successor in block.successors]
            continue
        instruction = block.sites[position].instruction
        if instruction.opcode.name.startswith(consumer):
            found.add(block.sites[position])
        waited += 1 + (instruction.operands[0].value if instruction.opcode.name == "S_NOP" else 0)
        if not is_safe_after(instruction, waited):
            stack.append((block, position + 1, min(waited, 5)))
    return found


def agree(text, gpu, *rule):
    function = kernel(text, gpu)
    faulty = sites_at_fault(function, *rule)
    reported = {finding.site for finding in check_hazards(function)}
    assert reported <= faulty
    assert bool(reported) == bool(faulty)
    ResolveHazards().run(function)
    assert not sites_at_fault(function, *rule)


@given(programs(LANE, BUFFER_LOAD, "s_nop 1", "s_mov_b32 s9, 0"))
def test_a_hazard_with_a_distance(text):
    agree(text, "gfx803", "V_READFIRSTLANE", "BUFFER_LOAD", lambda instruction, waited: waited >= 5)


@pytest.mark.parametrize("blocks", [1, 300])
def test_a_producer_is_found_however_far_back_it_lies(blocks):
    """Beyond what the look back at a join covers, the search must stand in for the scoreboard."""
    way = " | ".join(f"s_cbranch_scc1 .L{each} | s_mov_b32 s9, 0 | .L{each}:" for each in range(blocks))
    loop = f".L: | s_mov_b32 s5, 0 | s_mov_b32 s4, 0 | v_nop | {BUFFER_LOAD} | {way} | s_cbranch_scc0 .L"
    assert [finding.site.line for finding in findings(loop, "gfx1010,-xnack")] == [3]


def test_ruling_out_half_a_register_leaves_the_other_half_at_risk():
    text = "v_rcp_f16 v1.h, v0.l | v_mov_b16 v2.l, v1.l | v_mov_b16 v2.l, v1.h"
    assert [finding.site.line for finding in findings(text, "gfx1100,+real-true16")] == [3]


@given(programs(BUFFER_LOAD, "s_mov_b32 s4, 0", "v_nop", "s_nop 1"))
def test_a_hazard_that_lasts(text):
    def is_safe_after(instruction, waited):
        return instruction.opcode.name in ("V_NOP_e32", "S_WAITCNT_DEPCTR")

    agree(text, "gfx1010,-xnack", "BUFFER_LOAD", "S_MOV_B32", is_safe_after)


@pytest.mark.parametrize("between", ["s_nop 0", "s_cbranch_scc1 .L{0} | .L{0}:"])
def test_a_window_stays_open_over_any_number_of_parameter_loads(between):
    load = "lds_param_load v1, attr0.x wait_vdst:{}"
    harmless = [f"{load.format(1)} | {between.format(number)}" for number in range(40)]
    start = " | ".join(["v_mov_b32 v2, v1", "v_mov_b32 v3, v4", *harmless])
    assert not check_hazards(kernel(start, "gfx1100"))
    (finding,) = check_hazards(kernel(f"{start} | {load.format(2)}", "gfx1100"))
    assert finding.site.instruction.operand("waitvdst").value == 2
    assert finding.producer.instruction.opcode.name.startswith("V_MOV")


def test_a_long_loop_is_searched_from_its_true_end():
    body = " | ".join([BUFFER_LOAD, *["s_mov_b32 s9, 0"] * 3000, LANE])
    (finding,) = check_hazards(kernel(f".L0: | {body} | s_cbranch_scc1 .L0", "gfx900"))
    assert finding.site.line < finding.producer.line


def test_each_finding_far_from_its_producer_has_its_own_whole_path():
    skips = [f"s_cbranch_scc1 .L{number} | s_mov_b32 s8, 0 | .L{number}:" for number in range(150)]
    function = kernel(" | ".join(["buffer_load_dword v1, off, s[8:11], 0", *skips]), "gfx1010")
    paths = [[block.index for block in finding.path] for finding in check_hazards(function)]
    assert paths == [[*range(0, 2 * number + 1, 2), 2 * number + 1] for number in range(150)]


def test_each_context_has_its_own_scoreboards():
    function = kernel(f"{LANE} | {BUFFER_LOAD}", "gfx900")
    tables = []
    for _ in range(2):
        function.context = Context()
        assert len(check_hazards(function)) == 1
        tables.append(table_for(function, CHECK))
    assert table_for(function, CHECK) is tables[1]
    assert set(tables[0].boards).isdisjoint(tables[1].boards)
