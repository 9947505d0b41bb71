"""Sources of instructions, labels and symbols are read without LLVM."""

import pytest
from assembly_sources import LOAD, USE, WAIT, fault_lines, faults, functions, instructions, source

import wavefence

pytestmark = pytest.mark.usefixtures("no_llvm")
TWO_LOADS = f"{LOAD} / global_load_dword v3, v0, s[0:1]"


@pytest.mark.parametrize(
    "wait",
    [
        "s_waitcnt vmcnt({})",
        "s_waitcnt vmcnt({}) lgkmcnt(0)",
        "s_waitcnt lgkmcnt(0), vmcnt({})",
        "s_waitcnt vmcnt({})&expcnt(0) & lgkmcnt(0)",
        "s_waitcnt\tvmcnt ( {} )",
        "S_WAITCNT vmcnt({})",
        "s_waitcnt vmcnt_sat({})",
        "s_waitcnt vmcnt((N + {})*2/2-N)",
        "s_waitcnt 0xf7{}",
        "s_waitcnt 3952+{}",
        "s_waitcnt (15 << 8)|(7 << 4)|{}",
        "s_waitcnt /* vmcnt(0) */ vmcnt({}) // vmcnt(0)",
    ],
)
def test_each_spelling_of_a_wait_gives_its_count(wait):
    def lines(count):
        return fault_lines(f".set N, 3\n{source(TWO_LOADS)}{wait.format(count)}\n{USE}\ns_endpgm\n")

    assert (lines(1), lines(2)) == ([], [5])


@pytest.mark.parametrize(
    "comment",
    [
        f"; {WAIT}",
        f"// {WAIT}",
        f"# {WAIT}",
        f"/* {WAIT} */",
        f"/*\n{WAIT}\n*/",
        f"/*/\n{WAIT}\n*/",
        f"/* a */ /* b\n{WAIT} */ ; c",
        f"here: # {WAIT}",
        "; don't /* open",
        '// "open /*',
    ],
)
def test_comments_hide_code_and_nothing_else(comment):
    text = source(WAIT, LOAD, comment, USE, "s_endpgm")
    assert fault_lines(text) == [4 + comment.count("\n")]


def test_code_may_follow_a_block_comment():
    assert fault_lines(source(LOAD, f"/* a / b */ {USE} /* c */", "s_endpgm")) == [3]
    assert fault_lines(source(LOAD, f"/* a */ {WAIT} /* b */", USE, "s_endpgm")) == []


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1+2*3", 7),
        ("1+2<<3", 17),
        ("2+1|4", 7),
        ("-7/2", -3),
        ("-7%2", -1),
        ("0x1e+5", 35),
        ("0b101+017", 20),
        ("'a'-';'", 38),
        ("~0&0xff", 255),
        ("!0+!5", 1),
        ("2>1", -1),
        ("2<>2||1&&3", 1),
        ("-1>>60", 15),
        ("max(1,9,4)+or(1,2)", 12),
        ("10ULL", 10),
        (".amdgcn.gfx_generation_number", 9),
    ],
)
def test_expressions_follow_the_assembler(expression, value):
    move, _ = instructions(source(f"x = {expression}", "s_mov_b32 s0, x", "s_endpgm"), "gfx942")
    assert move.operand("src0").value == value


@pytest.mark.parametrize("assignment", [".set r, {}", ".equ r,{}", "r = {}", "r={}", ".SET r, {}"])
def test_a_symbol_has_the_value_of_its_last_assignment(assignment):
    use = "v_mov_b32 v2, v[r]"
    text = source(LOAD, assignment.format(5), use, assignment.format("r-4"), use, "s_endpgm")
    assert fault_lines(text) == [5]


def test_a_character_may_be_a_comma():
    assert instructions(source("s_mov_b32 s0, ','", "s_endpgm"), "gfx942")[0].operand("src0").value == 44


def test_a_symbol_in_a_modifier_changes_too():
    load = "ds_read_b32 v1, v0 offset:o"
    first, second, _ = instructions(source("o=4", load, "o=8", load, "s_endpgm"), "gfx942")
    assert (first.operand("offset").value, second.operand("offset").value) == (4, 8)


def test_defsym_defines_a_symbol():
    text = source(TWO_LOADS, "s_waitcnt vmcnt(N)", USE, "s_endpgm")
    assert (fault_lines(text, defsym={"N": 1}), fault_lines(text, defsym={"N": 2})) == ([], [4])


def test_symbols_that_wait_for_a_later_one_are_cheap_however_they_chain():
    chain = [f".set s{number + 1}x, max(s{number}x, s{number}x)" for number in range(400)]
    assert fault_lines(source(*chain, ".set s0x, 1", "s_endpgm")) == []


@pytest.mark.parametrize(
    ("label", "target"),
    [
        ("skip:", "skip"),
        (".LBB0_1:", ".LBB0_1"),
        ("a: $b.c :", "$b.c"),
        ('"a-b":', '"a-b"'),
        ("1:", "1f"),
        ("done:", "done"),
        (".set skip, .", "skip"),
        ("skip:", "alias"),
        ("skip:", "skip+zero"),
        ("", "1"),
    ],
)
def test_a_branch_skips_a_wait(label, target):
    head = ".set alias, skip / zero = 0"
    assert fault_lines(source(head, LOAD, f"s_cbranch_scc1 {target}", WAIT, label, USE, "s_endpgm")) == [7]


def test_a_numbered_label_is_the_nearest_one():
    loop = f"1: {USE} / {LOAD} / s_cbranch_scc1 1b"
    assert fault_lines(source("1: s_nop 0", "s_cbranch_scc0 1b", loop, "s_endpgm")) == [3]


@pytest.mark.parametrize(
    ("gpu", "load", "touching", "apart"),
    [
        (
            "gfx90a",
            "global_load_dwordx2 a[2:3], v0, s[0:1]",
            "v_accvgpr_read_b32 v9, acc3",
            "v_mov_b32 v9, v3",
        ),
        ("gfx900", "global_load_dwordx2 [v2,v3], v0, s[0:1]", "v_add_f32 v9, -|v3|, v0", "v_mov_b32 v9, v4"),
        ("gfx1100", "global_load_b32 v2, v0, s[0:1]", "v_mov_b16 v9.l, v2.h", "v_mov_b16 v9.l, v3.h"),
        (
            "gfx1100",
            "global_load_b32 v3, v0, s[0:1]",
            "v_dual_mov_b32 v8, v4 :: v_dual_mov_b32 v9, v3",
            "v_dual_mov_b32 v8, v4 :: v_dual_mov_b32 v9, v5",
        ),
        ("gfx600", "s_load_dwordx2 vcc, s[0:1], 0", "s_mov_b32 s9, vcc_hi", "s_mov_b32 s9, s0"),
    ],
)
def test_each_kind_of_register_is_told_from_its_neighbours(gpu, load, touching, apart):
    assert fault_lines(source(load, apart, touching, "s_endpgm"), gpu) == [3]


def test_s_set_vgpr_msb_names_other_registers():
    entry = "global_wb / v_nop"
    load = "s_set_vgpr_msb 0x40 / ds_load_b32 v1, v0 / s_set_vgpr_msb 0x4000"
    text = source(entry, load, USE, "s_set_vgpr_msb 1", USE, "s_endpgm")
    (fault,) = faults(text, "gfx1250")
    assert (fault.line, fault.message.split()[0]) == (8, "v257")


@pytest.mark.parametrize(
    ("naming", "gpu"),
    [
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"', "gfx90a"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx906+xnack+sram-ecc"', "gfx906"),
        ('.amdgcn_target "amdgpu9.42-amd-amdhsa-unknown-gfx942"', "gfx942"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx10-3-generic"', "gfx10-3-generic"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx941"', "gfx942"),
        ('.amd_amdgpu_isa "amdgcn-mesa-mesa3d--gfx1030"', "gfx1030"),
        ('.hsa_code_object_isa 8,0,3,"AMD","AMDGPU"', "gfx803"),
        (".amdgpu_metadata / amdhsa.target:   amdgcn-amd-amdhsa--gfx908 / .end_amdgpu_metadata", "gfx908"),
        ('/* / .amdgcn_target "amdgcn-amd-amdhsa--gfx900" / */ .amdgcn_target "amdgcn---gfx950"', "gfx950"),
    ],
)
def test_the_gpu_comes_from_the_file(naming, gpu):
    assert wavefence.check(source(naming, "s_endpgm")).files[0].mcpu == gpu


def test_descriptors_give_each_kernel_its_modes():
    def kernel(name, settings):
        descriptor = f".rodata / .amdhsa_kernel {name} / {settings} / .end_amdhsa_kernel"
        return f".text / {name}: / s_endpgm / {descriptor}"

    text = source(
        kernel("a", ".amdhsa_wavefront_size32 1 ; narrow / .amdhsa_workgroup_processor_mode 0"),
        kernel("b", ".amdhsa_wavefront_size32 2-2 / .amdhsa_inst_pref_size instprefsize(.Lend-b)"),
    )
    modes = [
        (each.name, each.target.wave32, each.target.has("cumode")) for each in functions(text, "gfx1100")
    ]
    assert modes == [("a", True, True), ("b", False, False)]


def test_operands_show_the_wave_size_where_nothing_says_it():
    (function,) = functions(source("v_cmp_eq_u32 vcc, v0, v1", "s_endpgm"), "gfx1030")
    assert not function.target.wave32


def test_data_and_padding_are_not_code():
    data = '.section .rodata,"a",@progbits / .long 1, 2 / .asciz "a;b/*" / .text'
    assert fault_lines(
        source(LOAD, data, USE, "s_endpgm", ".p2alignl 6, 3212836864", ".fill 9, 4, 3212836864")
    ) == [6]


@pytest.mark.parametrize(
    "statement",
    [
        ".macro m / .endm",
        ".rept 2 / s_nop 0 / .endr",
        ".if(1>=0) / .endif",
        '.include "a.inc"',
        ".long 0xbf800000",
    ],
)
def test_what_needs_llvm_is_never_clean_without_it(statement):
    text = source("s_nop 0", statement, "s_endpgm")
    (gap,) = wavefence.check(text, "gfx942").files[0].unchecked
    assert gap.line == 2
    assert "needs llvm-mc" in gap.reason
    with pytest.raises(wavefence.UncheckedError):
        wavefence.fix(text, "gfx942")


def test_without_llvm_faults_before_a_macro_are_found_and_none_is_made_up_after_it():
    macro = f".macro v_nop / {WAIT} / .endm"
    text = source(
        "v_nop", LOAD, USE, macro, "s_endpgm", ".type k,@function / k:", LOAD, "v_nop", USE, "s_endpgm"
    )
    assert [each.line for each in wavefence.check(text, "gfx942").files[0].findings] == [3]


def test_lines_for_the_c_preprocessor_are_not_taken_for_comments():
    (gap,) = wavefence.check(source("#ifdef X", "s_nop 0", "#endif", "s_endpgm"), "gfx942").files[0].unchecked
    assert (gap.line, "C preprocessor" in gap.reason) == (1, True)


def test_a_branch_may_go_to_a_name_that_is_set_later():
    text = source(LOAD, "s_cbranch_scc0 alias", WAIT, f"use: {USE}", "s_endpgm", ".set alias, use")
    assert fault_lines(text) == [4]


@pytest.mark.parametrize("statement", [".text 1", ".p2alignl 4, 0x7e040301"])
def test_directives_that_move_or_make_code_are_not_passed_over(statement):
    (gap,) = wavefence.check(source(LOAD, statement, "s_endpgm"), "gfx942").unchecked
    assert gap.line == 2


def test_an_error_says_that_the_preprocessor_has_not_run():
    with pytest.raises(wavefence.InputError, match=r"symbol 'X'.* \(on line 1, #define is for the C"):
        wavefence.check(source("#define X v1", "v_mov_b32 v2, X"), "gfx942")


def test_a_label_in_quotes_may_have_a_space():
    assert fault_lines(source(f'"a b": {USE}', LOAD, 's_cbranch_scc0 "a b"', "s_endpgm")) == [1]
