"""Blocks, long branches, subroutines and kinds of function. `s_nop N` marks places in these programs."""

import pytest
from binary_files import function, kernel

from wavefence.isa import kinds


def traces(code, longest=8):
    """The marks on each path from the entry to an exit, as strings of digits."""
    found, pending, seen = set(), [(code.blocks[0], "")], set()
    while pending:
        block, marks = pending.pop()
        instructions = [site.instruction for site in block.sites]
        marks += "".join(str(each.operands[0].value) for each in instructions if each.opcode.name == "S_NOP")
        if not block.successors:
            found.add(marks)
        elif len(marks) < longest and (block, marks) not in seen:
            seen.add((block, marks))
            pending += [(each, marks) for each in block.successors]
    return found


def flow_kinds(code, name):
    wanted = kinds.BRANCH | kinds.CALL | kinds.RETURN
    instructions = [site.instruction for block in code.blocks for site in block.sites]
    return {each.kind & wanted for each in instructions if each.opcode.name.startswith(name)}


def reasons(code):
    return [gap.reason for gap in code.gaps]


def llvm_address(pair, label):
    return f"""
        s_getpc_b64 s[{pair}:{pair + 1}]
        s_add_u32 s{pair}, s{pair}, {label}@rel32@lo+4
        s_addc_u32 s{pair + 1}, s{pair + 1}, {label}@rel32@hi+12
    """


def test_blocks_end_at_branches_and_start_at_their_targets(read):
    (code,) = read("s_nop 1\nunused: s_nop 2\nloop: s_nop 3\ns_cbranch_scc1 loop\ns_endpgm\ns_nop 9")
    assert [len(block.sites) for block in code.blocks] == [2, 2, 1]
    assert [[each.index for each in block.successors] for block in code.blocks] == [[1], [1, 2], []]
    assert (code.is_entry, code.gaps, code.blocks[1].label) == (True, [], "loop")


def test_a_branch_may_go_to_the_end_of_the_code(read):
    (code,) = read("s_cbranch_scc1 end\ns_nop 1\nend:")
    assert (traces(code), code.gaps) == ({"", "1"}, [])


def test_numeric_offsets_count_literals(read):
    skipped = (
        "v_mov_b32 v0, 0x1234\nv_mov_b32 v0, 1.0\nv_add_f16 v0, 0.5, v1\nv_madak_f32 v0, v1, v2, 3.0\ns_nop 1"
    )
    (code,) = read(f"s_cbranch_scc1 7\n{skipped}\ns_nop 2\ns_cbranch_scc0 65534\ns_endpgm")
    assert (traces(code, 3), code.gaps) == ({"2", "22", "12"}, [])


def test_a_branch_out_of_the_code_is_a_gap(read):
    assert reasons(read("s_branch 100\ns_endpgm")[0]) == ["cannot tell which instruction this branch goes to"]


TENSILE_OFFSET = "s_getpc_b64 s[4:5]\ns_add_i32 s6, far, 4\n"
TENSILE_ADD = "s_add_u32 s4, s4, s6\ns_addc_u32 s5, s5, 0\ns_setpc_b64 s[4:5]\n"
TENSILE_SUBTRACT = "s_abs_i32 s6, s6\ns_sub_u32 s4, s4, s6\ns_subb_u32 s5, s5, 0\ns_setpc_b64 s[4:5]\n"


def by_sign(test):
    return "gfx942", f"{TENSILE_OFFSET}{test} ahead\n{TENSILE_SUBTRACT}ahead: {TENSILE_ADD}"


LONG_BRANCHES = {
    "llvm": (
        "gfx900",
        """s_getpc_b64 s[4:5]
        .Lpost: s_add_u32 s4, s4, (far-.Lpost)&4294967295
        s_addc_u32 s5, s5, (far-.Lpost)>>32
        s_setpc_b64 s[4:5]""",
    ),
    "sign extended": (
        "gfx1201",
        """s_getpc_b64 vcc
        s_sext_i32_i16 vcc_hi, vcc_hi
        s_add_co_u32 vcc_lo, vcc_lo, far@rel32@lo+8
        s_add_co_ci_u32 vcc_hi, vcc_hi, far@rel32@hi+16
        s_setpc_b64 vcc""",
    ),
    "relative": ("gfx1250", "s_add_pc_i64 far-.Lpost\n.Lpost:"),
    "wide": ("gfx1250", "s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], far@rel64+4\ns_set_pc_i64 s[4:5]"),
    "tensile": by_sign("s_cmp_ge_i32 s6, 0\ns_cbranch_scc1"),
    "greater": by_sign("s_cmp_gt_i32 s6, -1\ns_cbranch_scc1"),
    "inverted": by_sign("s_cmpk_lt_i32 s6, 0\nv_mov_b32 v0, 0\ns_cbranch_scc0"),
    "sign bit": by_sign("s_lshr_b32 s7, s6, 31\ns_cbranch_scc0"),
    "arms that join": (
        "gfx942",
        f"""{TENSILE_OFFSET}s_bitcmp0_b32 s6, 31
        s_cbranch_scc1 ahead
        s_sub_i32 s6, 0, s6
        s_sub_u32 s4, s4, s6
        s_subb_u32 s5, s5, 0
        s_branch go
        ahead: s_add_u32 s4, s4, s6
        s_addc_u32 s5, s5, 0
        go: s_setpc_b64 s[4:5]""",
    ),
}


@pytest.mark.parametrize("idiom", LONG_BRANCHES)
@pytest.mark.parametrize(
    "layout",
    [
        "s_nop 1\n{}\ns_nop 9\nfar: s_nop 2\ns_endpgm",
        "s_branch start\ns_nop 9\nfar: s_nop 2\ns_endpgm\nstart: s_nop 1\n{}\ns_nop 9",
    ],
    ids=["ahead", "back"],
)
def test_long_branches_are_followed(read, idiom, layout):
    gpu, branch = LONG_BRANCHES[idiom]
    (code,) = read(layout.format(branch), gpu)
    assert (traces(code), code.gaps, code.is_entry) == ({"12"}, [], True)


def test_a_constant_branch_that_selects_no_target_keeps_both_edges(read):
    skip = "s_mov_b32 s0, 1\ns_cmp_eq_u32 s0, 1\ns_cbranch_scc1 on\ns_nop 1\non: s_setpc_b64 s[4:5]\n"
    (code,) = read(f"{llvm_address(4, 'far')}{skip}far: s_nop 2\ns_endpgm")
    assert (traces(code), code.gaps) == ({"12", "2"}, [])


def test_a_branch_that_stops_being_constant_has_its_target_first(read):
    (code,) = read(
        f"""{llvm_address(4, "near")}s_mov_b32 s0, 0
        again: s_cmp_eq_u32 s0, 1
        s_cbranch_scc1 leave
        s_mov_b32 s0, 1
        s_branch again
        leave: s_add_u32 s4, s4, 4
        s_setpc_b64 s[4:5]
        near: s_nop 1
        s_nop 2
        s_endpgm"""
    )
    (fork,) = [block for block in code.blocks if len(block.successors) == 2]
    assert (traces(code), code.gaps, fork.successors[0].label) == ({"2"}, [], "leave")


def test_a_jump_goes_to_each_address_that_may_be_chosen(read):
    choice = "s_cselect_b64 s[8:9], s[4:5], s[6:7]\ns_setpc_b64 s[8:9]\n"
    (code,) = read(f"{llvm_address(4, 'a')}{llvm_address(6, 'b')}{choice}a: s_nop 1\nb: s_nop 2\ns_endpgm")
    assert (traces(code), code.gaps) == ({"12", "2"}, [])


@pytest.mark.parametrize(
    "spoiler",
    ["s_add_u32 s4, s4, s0", "s_mov_b32 s5, s0", "s_load_dwordx2 s[4:5], s[0:1], 0", "s_or_b32 s4, s4, 4"],
)
def test_a_jump_that_cannot_be_worked_out_is_a_gap(read, spoiler):
    (code,) = read(
        function("f", f"{llvm_address(4, 'on')}{spoiler}\ns_setpc_b64 s[4:5]\non: s_nop 1\ns_endpgm")
    )
    assert len(code.gaps) == 1 and traces(code) == {""}


@pytest.mark.parametrize(
    "call", ["s_call_b64 s[8:9], sub", llvm_address(4, "sub") + "s_swappc_b64 s[8:9], s[4:5]"]
)
def test_a_subroutine_returns_to_its_own_caller(read, call):
    (code,) = read(f"s_nop 1\n{call}\ns_nop 2\n{call}\ns_nop 3\ns_endpgm\nsub: s_nop 7\ns_setpc_b64 s[8:9]")
    assert (traces(code), code.gaps, code.is_entry) == ({"17273"}, [], True)
    assert flow_kinds(code, ("S_CALL", "S_SWAPPC", "S_SETPC")) == {kinds.BRANCH}
    assert code.blocks[-1].sites == code.blocks[-2].sites


NESTED = """
    s_call_b64 s[8:9], outer
    s_call_b64 s[8:9], outer
    s_endpgm
    outer: s_nop 1
    s_call_b64 s[10:11], inner
    s_call_b64 s[10:11], inner
    s_setpc_b64 s[8:9]
    inner: s_nop 2
    s_setpc_b64 s[10:11]
"""


def test_subroutines_nest(read):
    assert traces(read(NESTED)[0]) == {"122122"}


def test_calls_that_multiply_past_the_limit_are_a_gap(read):
    levels = "".join(
        f"f{n}:\n"
        + f"s_call_b64 s[{2 * n + 2}:{2 * n + 3}], f{n + 1}\n" * 2
        + f"s_setpc_b64 s[{2 * n}:{2 * n + 1}]\n"
        for n in range(40)
    )
    (code,) = read(f"s_call_b64 s[0:1], f0\ns_endpgm\n{levels}f40: s_setpc_b64 s[80:81]")
    assert reasons(code) == ["too many subroutine calls to follow each apart"]


def test_recursion_ends(read):
    (code,) = read(
        "s_call_b64 s[8:9], f\ns_endpgm\nf: s_cbranch_scc0 out\ns_call_b64 s[8:9], f\nout: s_setpc_b64 s[8:9]"
    )
    assert len(code.blocks) < 12 and not code.gaps


def test_code_that_is_branched_to_resumes_where_it_was_entered(read):
    enter = "s_getpc_b64 s[4:5]\ns_branch shared\n"
    shared = "shared: s_nop 7\ns_add_u32 s6, s4, 4\ns_addc_u32 s7, s5, 0\ns_setpc_b64 s[6:7]"
    (code,) = read(f"s_nop 1\n{enter}s_nop 2\n{enter}s_nop 3\ns_endpgm\n{shared}")
    assert (traces(code), code.gaps) == ({"17273"}, [])


def test_subroutines_before_the_first_symbol_are_no_kernel(read):
    source = "sub: s_nop 7\ns_setpc_b64 s[8:9]\n" + kernel("k", "s_call_b64 s[8:9], sub\ns_nop 1\ns_endpgm")
    assert [(each.name, traces(each)) for each in read(source)] == [("k", {"71"})]


def test_functions_that_are_called_or_return_follow_the_convention(read):
    found = read(
        function("never_returns", "s_endpgm")
        + kernel("k", llvm_address(4, "never_returns") + "s_swappc_b64 s[30:31], s[4:5]\ns_nop 1\ns_endpgm")
        + function("returns", "v_readlane_b32 s30, v0, 0\ns_setpc_b64 s[30:31]")
        + function("tail", llvm_address(4, "elsewhere") + "s_setpc_b64 s[4:5]")
        + function("shader", "v_mov_b32 v0, 0")
    )
    assert [each.name for each in found if each.is_entry] == ["k", "shader"]
    assert not any(each.gaps for each in found)
    assert (flow_kinds(found[1], "S_SWAPPC"), traces(found[1])) == ({kinds.CALL}, {"1"})
    assert flow_kinds(found[2], "S_SETPC_B64_return") == {kinds.RETURN}
    assert flow_kinds(found[3], "S_SETPC") == {kinds.CALL | kinds.RETURN}


def test_a_jump_through_the_global_offset_table_is_a_tail_call(read):
    address = llvm_address(4, "elsewhere").replace("@rel32", "@gotpcrel32")
    (code,) = read(function("f", f"{address}s_load_dwordx2 s[4:5], s[4:5], 0\ns_setpc_b64 s[4:5]"), "gfx1030")
    assert (flow_kinds(code, "S_SETPC"), code.gaps) == ({kinds.CALL | kinds.RETURN}, [])


def test_a_kernel_has_nowhere_to_return_to(read):
    for source in ("s_setpc_b64 s[30:31]", kernel("k", "s_setpc_b64 s[30:31]")):
        assert reasons(read(source)[0]) == ["cannot tell where this jump goes"]


def test_a_call_through_a_pointer_is_understood_only_by_the_convention(read):
    assert not read("s_swappc_b64 s[30:31], s[4:5]\ns_endpgm\ns_nop 0")[0].gaps
    assert reasons(read("s_swappc_b64 s[8:9], s[4:5]\ns_endpgm")[0]) == ["cannot tell where this call goes"]
    (code,) = read("s_swappc_b64 s[30:31], s[4:5]\ns_endpgm\nv_mov_b32 v0, 0\ns_setpc_b64 s[30:31]")
    assert reasons(code) == ["only a jump or call to an unknown address can reach this code"]


@pytest.mark.parametrize(
    ("prologue", "paths"),
    [
        ("s_nop 1\ns_branch body", {"123"}),
        ("s_nop 1\ns_branch common", {"13", "23"}),
        ("s_endpgm", {"", "23"}),
    ],
)
def test_a_kernel_that_preloads_arguments_is_checked_from_both_entries(read, prologue, paths):
    settings = ("accum_offset 4", "user_sgpr_kernarg_segment_ptr 1", "user_sgpr_kernarg_preload_length 2")
    body = f"{prologue}\n.p2align 8\nbody: s_nop 2\ncommon: s_nop 3\ns_endpgm"
    assert traces(read(kernel("k", body, *settings), "gfx942")[0]) == paths
