"""Numeric offsets still lead where they led, or the fix is refused."""

import pytest
from assembly_sources import LOAD, USE, WAIT, fixed, source

import wavefence

GETPC = "s_getpc_b64 s[4:5]"
JUMP = "s_addc_u32 s5, s5, 0 / s_setpc_b64 s[4:5]"
FAULT = f"{LOAD} / WAIT / {USE}"  # 12 bytes, and then 16
AROUND = "s_cbranch_scc0 fault"


@pytest.fixture(params=["flat", "expanded"])
def head(request):
    request.getfixturevalue("no_llvm" if request.param == "flat" else "llvm")
    return "" if request.param == "flat" else ".if 1\n.endif\n"


@pytest.mark.parametrize(
    ("sketch", "old", "new"),
    [
        (f"s_cbranch_scc1 @ / {FAULT}", "3", "4"),
        (f"{FAULT} / s_cbranch_scc1 @", "-4", "-5"),
        (f"{FAULT} / s_cbranch_scc1 @ ; loop", "65532", "65531"),
        (f"{FAULT} / s_cbranch_scc1 @", "0xfffc", "0xfffb"),
        (f"s_cbranch_scc1 @ / s_mov_b32 s9, lit(1) / {FAULT}", "5", "6"),
        (f"n = 3 / s_cbranch_scc1 @ / {FAULT}", "n", "n+1"),
        (f"{FAULT} / s_cbranch_scc1 @ / s_nop 0", "1", "1"),
        (f"{LOAD} / s_cbranch_scc1 @ / s_nop 0 / WAIT / {USE}", "1", "1"),
        (f"s_cbranch_scc1 @ / {FAULT} / l: / .p2align 6", "l", "l"),
        (f"s_call_b64 s[4:5], @ / {FAULT} / s_endpgm / s_setpc_b64 s[4:5]", "4", "5"),
        (f"{AROUND} / {GETPC} / s_add_u32 s4, s4, @ / {JUMP} / fault: / {FAULT}", "24", "28"),
        (f"{AROUND} / {GETPC} / s_addk_i32 s4, @ / {JUMP} / fault: / {FAULT}", "24", "28"),
        (
            f"{AROUND} / {GETPC} / s_mov_b32 s6, @ / s_add_u32 s4, s4, s6 / {JUMP} / fault: / {FAULT}",
            "28",
            "32",
        ),
        (
            f"{AROUND} / s_getpc_b64 s[8:9] / s_mov_b64 s[4:5], s[8:9] / "
            f"s_add_u32 s4, s4, @ / {JUMP} / fault: / {FAULT}",
            "28",
            "32",
        ),
        (  # the constant no longer fits in the instruction, which moves the target once more
            f"{AROUND} / {GETPC} / s_add_u32 s4, s4, @ / {JUMP} / fault: / {FAULT}" + " / s_nop 0" * 10,
            "64",
            "72",
        ),
        (f"{AROUND} / {GETPC} / p: / s_add_u32 s4, s4, @ / {JUMP} / fault: / {FAULT} / l:", "l-p", "l-p"),
        (
            f"s_load_dword s6, s[0:1], 0 / {GETPC} / s_waitcnt lgkmcnt(0) / {FAULT} / s_add_u32 s4, s4, @",
            "table@rel32@lo+20",
            "table@rel32@lo+24",
        ),
        (f"{GETPC} / {FAULT} / s_add_u32 s4, s4, @ / {JUMP} / l:", "l@rel32@lo+16", "l@rel32@lo+20"),
        (f"{GETPC} / s_mov_b32 s4, s2 / s_add_u32 s4, s4, s3 / {FAULT}", "", ""),
    ],
)
def test_an_offset_moves_with_its_target(head, sketch, old, new):
    text = head + source(sketch, "s_endpgm")
    assert fixed(text.replace("WAIT\n", "").replace("@", old), "gfx900:xnack-") == text.replace(
        "WAIT", WAIT
    ).replace("@", new)


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (f"{GETPC} / s_add_u32 s4, s4, s2 / {LOAD} / {USE}", "computed offset"),
        (f"{GETPC} / s_load_dword s6, s[4:5], 0x40 / {LOAD} / {USE}", "computed offset"),
        (f"{GETPC} / s_add_u32 s4, s4, 0x1000 / {LOAD} / {USE}", "leads to no instruction"),
    ],
)
def test_an_offset_that_cannot_be_followed_is_refused(head, statements, reason):
    with pytest.raises(wavefence.FixError, match=reason):
        wavefence.fix(head + source(statements, "s_endpgm"), "gfx900:xnack-")


@pytest.mark.parametrize("target", ["far", "32767"])
def test_a_branch_is_not_pushed_out_of_range(no_llvm, target):
    filling = ["v_mov_b32 v9, 0x1234"] * ((32767 - 3) // 2)
    with pytest.raises(wavefence.FixError, match="no longer reach"):
        wavefence.fix(
            source(f"s_cbranch_scc1 {target}", LOAD, USE, *filling, "far: s_endpgm"), "gfx900:xnack-"
        )


def test_the_second_entry_of_a_preloading_kernel_stays(head):
    def kernel(padding):
        settings = (
            "user_sgpr_kernarg_preload_length 1",
            "next_free_vgpr 4",
            "next_free_sgpr 8",
            "accum_offset 4",
        )
        descriptor = [
            ".rodata",
            ".amdhsa_kernel k",
            *[f".amdhsa_{each}" for each in settings],
            ".end_amdhsa_kernel",
        ]
        return head + source(
            ".p2align 8 / k:", LOAD, USE, "s_branch body", *padding, "body: s_endpgm", *descriptor
        )

    assert WAIT in fixed(kernel([".p2align 8"]))
    with pytest.raises(wavefence.FixError, match="second entry"):
        wavefence.fix(kernel(["s_nop 0"] * 60), "gfx942")


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (f".long 0xbf800000, 0xbf850003 / {LOAD} / {USE}", "not written as an operand"),
        (
            f".macro skip / s_cbranch_scc1 3 / .endm / skip / {LOAD} / {USE} / skip" + " / s_nop 0" * 3,
            "different amount",
        ),
    ],
)
def test_an_offset_that_cannot_be_rewritten_is_refused(llvm, statements, reason):
    with pytest.raises(wavefence.FixError, match=reason):
        wavefence.fix(source(statements, "s_endpgm"), "gfx900:xnack-")


@pytest.mark.parametrize(
    ("sketch", "old", "new"),
    [
        (f".long @ / {FAULT}", "0xbf850003", "0xbf850004"),
        (f"{FAULT} / .long @ // back", "0xBF85FFFC", "0xBF85FFFB"),
        (f"{AROUND} / {GETPC} / .long 0x8004FF04, @ / {JUMP} / fault: / {FAULT}", "0x0000001C", "0x00000020"),
    ],
)
def test_an_offset_in_a_raw_word_moves_too(llvm, sketch, old, new):
    text = source(sketch, "s_endpgm")
    repaired = fixed(text.replace("WAIT\n", "").replace("@", old), "gfx900:xnack-")
    assert repaired == text.replace("WAIT", WAIT).replace("@", new)


def test_an_offset_in_an_included_file_is_refused(llvm, folder):
    (folder / "skip.inc").write_text("s_cbranch_scc1 3\n")
    with pytest.raises(wavefence.FixError, match=r":1: .* it is in an included file"):
        wavefence.fix(source('.include "skip.inc"', LOAD, USE, "s_endpgm"), "gfx900:xnack-")
