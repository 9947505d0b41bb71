"""Sources that LLVM must expand: each instruction keeps its own line and its calls."""

import pytest
from assembly_sources import LOAD, USE, WAIT, assemble, fault_lines, faults, functions, source

import wavefence

pytestmark = pytest.mark.usefixtures("llvm")


def places(text, gpu="gfx942"):
    """For each fault: its line, then those of its calls."""
    return [[each.line, *[call.line for call in each.expanded_from]] for each in faults(text, gpu)]


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (".macro m r / v_mov_b32 v2, \\r / .endm / m v5 / m r=v1", [3, 6]),
        (f".macro a / {USE} / .endm / .macro b / s_nop 0 / a / .endm / b", [3, 7, 9]),
        (f".macro m n / .if \\n / m (\\n-1) / .else / {USE} / .endif / .endm / m 2", [6, 4, 4, 9]),
        (f".macro m / .if 1 / .exitm / .endif / {WAIT} / .endm / m / {USE}", [9]),
        (f".macro m / .rept 2 / .exitm / .endr / {USE} / .endm / m", [6, 8]),
        (f".macro outer / .macro inner / {USE} / .endm / .endm / outer / inner", [4, 8]),
        (f".macro m / s_nop 0 / .endm / m / .rodata / .long 1 / .text / {USE}", [9]),
        (f".macro m / .text / {USE} / .endm / .rodata / m", [4, 7]),
        (f".MACRO .Use_it / {USE} / .endm / here: .Use_it ; comment", [3, 5]),
        (f".macro m / s_branch l\\@ / {WAIT} / l\\@: {USE} / .endm / m", [5, 7]),
        (f".macro v_mov_b32 a, b / v_or_b32 \\a, 0, \\b / .endm / {USE}", [3, 5]),
        (f".macro s_waitcnt a / s_nop 0 / .endm / {WAIT} / {USE}", [6]),
        (".altmacro / .macro m at / v_mov_b32 v2, v\\at / .endm / m %(3-2)", [4, 6]),
        ("i = 3 / .rept 3 / v_mov_b32 v9, v[i] / i = i - 1 / .endr", [4]),
        (".irp r, v5, v1 / s_nop 0 / v_mov_b32 v2, \\r / .endr", [4]),
        (".macro n a:vararg / v_add_f32 \\a, v1 / .endm / n v2, v3", [3, 5]),
        (".irpc r, 51 / v_mov_b32 v2, v\\r / .endr", [3]),
        (f".ifdef X / {WAIT} / .elseif(1>=2) / {WAIT} / .else / {USE} / .endif", [7]),
        (".long 0xbf800000 / .long 0x7e040301", [3]),
        (".long 0xd1410002 / .long 0x00000101", [2]),
        (f".long 0xbf8c0f71 / {USE}", [3]),
    ],
)
def test_a_fault_stands_at_its_own_line_with_its_calls(statements, expected):
    assert places(source(LOAD, statements, "s_endpgm")) == [expected]


def test_a_wait_in_a_macro_or_a_word_counts():
    assert places(source(f".macro w / {WAIT} / .endm", LOAD, "w", USE, "s_endpgm")) == []
    assert places(source(LOAD, ".long 0xbf8c0f70", USE, "s_endpgm")) == []


def test_padding_stands_at_its_own_line():
    (function,) = functions(source(".if 1 / .endif", USE, ".p2align 4", "s_endpgm"), "gfx942")
    assert [site.line for site in function.blocks[0].sites] == [3, 4, 4, 4, 5]


@pytest.mark.parametrize("head", ["", ".if 1 / .endif"])
def test_functions_are_the_same_with_and_without_the_assembler(head):
    called = "c: s_cbranch_scc1 tail / s_endpgm / tail: s_endpgm"
    private = ".type .Lf,@function / .Lf: s_setpc_b64 s[30:31]"
    text = source(head, "a: s_nop 0 / inner: s_endpgm", ".p2align 8 / b: s_endpgm", called, private)
    assert [each.name for each in functions(text, "gfx942")] == ["a", "b", "c", ".Lf"]


def test_includes_are_found_by_option_and_beside_the_file(folder):
    (folder / "inc").mkdir()
    (folder / "k").mkdir()
    (folder / "inc/a b.inc").write_text(source("; uses", '.include "load.inc"', f".macro m / {USE} / .endm"))
    (folder / "inc/load.inc").write_text(source(LOAD))
    (folder / "k/call.inc").write_text("\nm")
    (folder / "k/k.s").write_text(source('.include "a b.inc"', '.include "call.inc"', "s_endpgm"))
    (fault,) = faults(folder / "k/k.s", include=["inc"])
    assert (fault.file, fault.line) == ("inc/a b.inc", 4)
    assert (fault.producer.file, fault.producer.line) == ("inc/load.inc", 1)
    calls = [(each.file, each.line) for each in fault.expanded_from]
    assert calls == [(str(folder / "k/call.inc"), 2), (str(folder / "k/k.s"), 2)]


def test_an_include_may_name_the_gpu_or_be_named_by_a_parameter(folder):
    (folder / "gpu.inc").write_text(source('.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"'))
    (folder / "use.inc").write_text(source(USE))
    text = source('.include "gpu.inc"', LOAD, '.macro m f / .include "\\f" / .endm / m use.inc', "s_endpgm")
    assert fault_lines(text, None) == [4]


def test_the_assembler_is_asked_about_what_the_flat_reader_does_not_know():
    assert fault_lines(source(LOAD, "v_mov_b32 v2, v[.amdgcn.next_free_vgpr-2]", "s_endpgm")) == [2]
    with pytest.raises(wavefence.InputError, match="did you mean 'v_mov_b32'"):
        wavefence.check(source("v_mvo_b32 v0, v1"), "gfx942")


def test_defsym_chooses_an_arm():
    text = source(LOAD, f".if SAFE / {WAIT} / .endif", USE, "s_endpgm")
    assert (fault_lines(text, defsym={"SAFE": 1}), fault_lines(text, defsym={"SAFE": 0})) == ([], [5])


@pytest.mark.parametrize("encode", [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("latin-1"),
    lambda text: text.replace("v_mov_b32", "V_MOV_B32").rstrip().encode(),
])  # fmt: skip
def test_a_file_reads_the_same_however_it_was_saved(encode):
    assert places(encode(source(f".macro m ; größe / {USE} / .endm", LOAD, "m", "s_endpgm"))) == [[2, 5]]


def test_directives_newer_than_the_assembler_and_free_metadata_are_passed_over():
    head = '.amdgcn_target "amdgpu11.00-amd-amdhsa-unknown-gfx1100" / .file 1 "k.py" / .prefalign 4'
    code = f"k: / .loc 1 7 0 / .cfi_startproc / {LOAD} / .rept 1 / {USE} / .endr / s_endpgm"
    settings = ".amdhsa_next_free_vgpr 3 / .amdhsa_next_free_sgpr 2 / .amdhsa_wavefront_size32 0"
    settings += " / .amdhsa_user_sgpr_kernarg_segment_ptr 1"
    newer = ".amdhsa_inst_pref_size ((instprefsize(.Lend-k)<<4)&1008)>>4 / .amdhsa_not_yet_invented 1"
    metadata = (
        ".amdgpu_metadata / --- / custom: / - .size: 8 /   .size: 8 /   Type: [1] / .end_amdgpu_metadata"
    )
    text = source(
        head, code, f".rodata / .amdhsa_kernel k / {settings} / {newer} / .end_amdhsa_kernel", metadata
    )
    assert fault_lines(text, None) == [9]
    assert not functions(text, "")[0].target.wave32


@pytest.mark.parametrize("head", ["", ".if 1 / .endif"])
def test_the_size_of_a_group_comes_from_the_metadata(head):
    kernels = "amdhsa.kernels: / - .symbol: k.kd /   .max_flat_workgroup_size: 64"
    metadata = f".amdgpu_metadata / {kernels} / .end_amdgpu_metadata"
    descriptor = ".amdhsa_kernel k / .amdhsa_next_free_vgpr 1 / .amdhsa_next_free_sgpr 1 / .end_amdhsa_kernel"
    (function,) = functions(source(head, "k: s_endpgm / .rodata", descriptor, metadata), "gfx900")
    assert function.kernel.most_work_items == 64


def test_a_kernel_for_code_object_version_2_is_read():
    head = '.hsa_code_object_version 2,1 / .hsa_code_object_isa 9,0,0,"AMD","AMDGPU" / .amdgpu_hsa_kernel k'
    header = "k: / .amd_kernel_code_t / is_ptr64 = 1 / enable_sgpr_kernarg_segment_ptr = 1"
    header += " / user_sgpr_count = 2 / .end_amd_kernel_code_t"
    assert fault_lines(source(head, header, LOAD, f".if 1 / {USE} / .endif", "s_endpgm"), None) == [12]


@pytest.mark.parametrize(
    ("statement", "wave32"),
    [
        ("v_cndmask_b32 v0, v1, v2, vcc", False),
        ("v_cndmask_b32 v0, v1, v2, vcc_lo / v_mov_b16 v0.h, v1.l", True),
    ],
)
def test_the_modes_that_the_operands_need_are_found(statement, wave32):
    (function,) = functions(source(f".if 1 / {statement} / .endif", "s_endpgm"), "gfx1100")
    assert function.target.wave32 == wave32


def test_symbols_of_other_files_are_no_error():
    text = source(".if 1 / .extern a / s_mov_b32 s0, a / s_mov_b32 s1, b@abs32@lo / .endif", "s_endpgm")
    assert places(text) == []


@pytest.mark.parametrize("gpu", ["gfx942", "gfx700"])
def test_what_llvm_cannot_decode_is_not_clean(gpu):
    (gap,) = wavefence.check(source("s_nop 0", ".long 0xffffffff", "s_endpgm"), gpu).files[0].unchecked
    assert (gap.line, "cannot decode 0xffffffff" in gap.reason) == (2, True)


@pytest.mark.parametrize("gpu", ["gfx600", "gfx700"])
def test_a_gpu_with_no_disassembler_has_its_macros_checked_and_fixed(gpu):
    text = source(
        ".macro load r / buffer_load_dword \\r, v0, s[0:3], 0 offen / .endm / load v1 / s_cbranch_scc0 8",
        "v_madak_f32 v3, v4, v5, 0x1234 / s_setreg_imm32_b32 hwreg(1, 0, 2), 3 / s_mov_b32 s9, later",
        "v_interp_p1_f32 v6, v0, attr0.x / s_branch end / v_mov_b32 v2, v1 / end: s_endpgm",
        "later = 77",
    )
    assert places(text, gpu) == [[11]]
    assert wavefence.fix(text, gpu).text.split().count("s_waitcnt") == 1
    assert places(text.replace("v2, v1", "v2, v0"), gpu) == []


def test_a_kernel_may_use_every_sgpr_if_it_reserves_none():
    settings = ["next_free_vgpr 8", "next_free_sgpr 104", "reserve_vcc 0", "reserve_flat_scratch 0"]
    descriptor = [
        ".rodata / .amdhsa_kernel k",
        *[".amdhsa_" + each for each in settings],
        ".end_amdhsa_kernel",
    ]
    assert wavefence.check(source(".if 1 / k: s_endpgm / .endif", *descriptor), "gfx704").ok


def test_code_outside_an_executable_section_is_not_clean():
    table = ".macro v_table / .long 1 / .endm / .rodata / v_table"
    (gap,) = wavefence.check(source(table, LOAD, USE, "s_endpgm"), "gfx942").unchecked
    assert (gap.line, "not executable" in gap.reason) == (6, True)


def test_a_parameter_that_was_not_given_is_shown():
    with pytest.raises(wavefence.InputError, match=r":1: .* in '.if TILE > 4'; .* --defsym"):
        wavefence.check(source(".if TILE > 4 / .endif", "s_endpgm"), "gfx942")


def test_a_gpu_that_an_arm_may_not_name_gives_way_to_the_one_asked_for():
    named = '.amdgcn_target "amdgcn-amd-amdhsa--gfx900"'
    texts = [source(f".if 0 / {named} / .endif / s_endpgm"), source(f".if 0 / .endif / {named} / s_endpgm")]
    assert [wavefence.check(text, "gfx942").files[0].mcpu for text in texts] == ["gfx942", "gfx900"]


def test_a_first_label_names_its_function_in_a_binary_too(llvm):
    text = source("f:", LOAD, "s_setpc_b64 s[30:31]")
    forms = [text, text + ".if 1\n.endif\n", assemble(llvm, text, "gfx942")]
    found = [[(each.function, each.rule) for each in faults(form)] for form in forms]
    assert found == [[("f", "wait-callee-entry"), ("f", "wait-return")]] * 3
