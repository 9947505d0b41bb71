"""Instruction lengths, and both ways of reaching LLVM's disassembler."""

import struct

import pytest
from binary_files import assemble, functions, texts

import wavefence
from wavefence.context import Context
from wavefence.errors import LlvmError
from wavefence.llvm import disassembler
from wavefence.llvm.tools import find_tool

# An instruction of each format and of each way in which one gets longer.
COMMON = """
    s_add_u32 s0, s1, 0x1234
    s_mov_b32 s0, 0x1234
    s_cmp_eq_u32 0x1234, s0
    s_movk_i32 s0, 0xff
    s_nop 255
    s_setreg_imm32_b32 hwreg(1, 0, 2), 3
    v_mov_b32 v0, 0x1234
    v_mov_b32 v0, v255
    v_fma_f32 v0, v1, v2, v3
    v_mov_b32_dpp v0, v1 row_shl:1
    ds_read_b32 v0, v1
    flat_load_dword v0, v[2:3]
    s_load_dword s0, s[0:1], 0xff
"""
RDNA = """
    v_fma_f32 v0, v1, v2, 0x1234
    v_fma_f32 v0, v1, 0x1234, v2
    v_pk_add_f16 v0, 0x1234, v1
    v_fmaak_f32 v0, v1, v2, 0x1234
    v_fmamk_f32 v0, v1, 0x1234, v2
    v_mov_b32_dpp v0, v1 dpp8:[0,1,2,3,4,5,6,7]
"""
DUAL = """
    v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v2
    v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, 0x1234
    v_dual_fmaak_f32 v0, v1, v2, 0x1234 :: v_dual_mov_b32 v1, v2
    v_fma_f32_e64_dpp v0, v1, v2, v3 row_shl:1
"""
SCATTERED = "image_sample v0, [v4, v9], s[0:7], s[8:11] dmask:1 dim:SQ_RSRC_IMG_2D\n"
SAMPLES = {
    "gfx803": """
        v_madmk_f32 v0, v1, 0x1234, v2
        v_interp_p1_f32 v0, v1, attr0.x
        v_mov_b32_sdwa v0, v1 dst_sel:BYTE_0
    """,
    "gfx950": """
        v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], v[0:3], v20, v21
    """,
    "gfx1010": RDNA + SCATTERED + """
        v_madak_f32 v0, v1, v2, 0x1234
        v_interp_p1_f32 v0, v1, attr0.x
    """,
    "gfx1150": RDNA + DUAL + SCATTERED + """
        lds_param_load v0, attr0.x
        s_fmaak_f32 s0, s1, s2, 0x1234
    """,
    "gfx1201": RDNA + DUAL + SCATTERED + """
        buffer_load_b32 v0, off, s[0:3], s4
        global_load_b32 v0, v1, s[0:1]
    """,
    "gfx1250": RDNA + DUAL + """
        s_mov_b64 s[0:1], 0x123456789
        v_mov_b64 v[0:1], 0x123456789
        v_fmaak_f64 v[0:1], v[2:3], v[4:5], 0x123456789
        v_dual_fma_f32 v0, v1, v2, v3 :: v_dual_mov_b32 v4, v6
        v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, v41
    """,
}  # fmt: skip
# LLVM 22 crashes on this tbuffer instruction, whose scalar offset is a literal that is not there.
CRASHING = bytes.fromhex("64347de9bc8d74ff")


@pytest.mark.parametrize("gpu", SAMPLES)
def test_every_length_of_instruction_is_read(gpu):
    lines = [line for line in f"{COMMON}{SAMPLES[gpu]}".splitlines() if line.strip()]
    (code,) = functions(assemble("\n".join(lines), gpu))
    assert (code.gaps, len(texts(code))) == ([], len(lines))


def test_halves_of_registers_are_named():
    (code,) = functions(assemble("v_add_f16 v0.h, v1.l, v2.h", "gfx1201", "-mattr=+real-true16"))
    assert code.blocks[0].sites[0].instruction.operand("vdst").register.assembly_name() == "v0.h"


def test_v_cmpx_from_an_older_llvm_is_read():
    (code,) = functions(assemble(".long 0xd4d40000, 0x00020300", "gfx1030"))
    assert texts(code) == ["v_cmpx_gt_u32_e64 v0, v1"]


@pytest.mark.parametrize("unused", [0x0402592D, 0x0202592D, 0x0002592D])
def test_v_wmma_scale_is_read_whatever_fills_its_unused_source(unused):
    (code,) = functions(assemble(f".long 0xcc350000, {unused}, 0xcc336000, 0x04023924", "gfx1250"))
    assert texts(code)[0].startswith(
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[36:43], v[28:35], v[0:7], v45"
    )


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("0xd0310000, 0, 0x7c7c0804", "tensor_load_to_lds s[4:7], s[8:15]"),
        ("0xd0314000, 0, 0x7c7c0804", "tensor_store_from_lds s[4:7], s[8:15]"),
        ("0xcc880064, 0x1a021108", "v_wmma_f32_32x16x128_f4 v[100:115], v[8:23], v[8:15], 0"),
        (
            "0xcc350000, 0x0202592d, 0xcc880064, 0x1a021108",
            "v_wmma_scale_f32_32x16x128_f4 v[100:115], v[8:23]",
        ),
    ],
)
def test_what_amd_s_own_assembler_leaves_empty_is_read(words, text):
    (code,) = functions(assemble(".long " + words, "gfx1250"))
    assert texts(code)[0].startswith(text)


def test_equal_encodings_are_one_instruction_across_files():
    (first,), (second,) = (functions(assemble(f"v_mov_b32 v0, v1\ns_nop {count}")) for count in (1, 2))
    assert first.blocks[0].sites[0].instruction is second.blocks[0].sites[0].instruction


@pytest.fixture(params=["library", "tool"])
def backend(request):
    tool = find_tool("llvm-mc")
    if request.param == "tool":
        yield disassembler.ToolDisassembler(tool)
    else:
        library = disassembler.LibraryDisassembler(tool.shared_library())
        yield library
        library.close()


def test_only_whole_instructions_get_text_and_a_crash_costs_one(backend):
    nop, last_nop, end = (struct.pack("<I", word) for word in (0xBF800001, 0xBF80FFFF, 0xBF810000))
    encodings = [nop, b"\xff" * 8, nop + end, nop + b"\xff" * 4, CRASHING, last_nop, end]
    assert backend.disassemble("gfx950", "", encodings) == [
        "s_nop 1",
        "",
        "",
        "",
        "",
        "s_nop 0xffff",
        "s_endpgm",
    ]


def test_a_gpu_that_llvm_lacks_is_noticed(backend):
    assert backend.knows("gfx1100") and not backend.knows("gfx9999")


def test_llvm_mc_stands_in_for_a_library_that_does_not_load(llvm, tmp_path, monkeypatch):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lib/libLLVM.so").write_text("not a library")
    (tmp_path / "bin/llvm-mc").write_text(f'#!/bin/sh\nexec {llvm}/llvm-mc "$@"\n')
    (tmp_path / "bin/llvm-mc").chmod(0o755)
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path / "bin"))
    assert isinstance(disassembler.find_disassembler(Context()), disassembler.ToolDisassembler)
    assert texts(functions(assemble("s_movk_i32 s9, 0x4321"))[0]) == ["s_movk_i32 s9, 0x4321"]


def test_llvm_mc_decodes_all_functions_of_an_object_in_one_run(llvm, tmp_path, monkeypatch):
    code = assemble(
        "".join(f".type f{n},@function\nf{n}:\ns_movk_i32 s9, {n}\ns_endpgm\n" for n in range(20))
    )
    (tmp_path / "llvm-mc").write_text(f'#!/bin/sh\necho >> {tmp_path}/runs\nexec {llvm}/llvm-mc "$@"\n')
    (tmp_path / "llvm-mc").chmod(0o755)
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path))
    assert wavefence.check(code).files[0].instructions == 40
    assert (tmp_path / "runs").read_text() == "\n" * 2  # the first asks whether it knows the GPU


def test_without_llvm_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path))
    with pytest.raises(LlvmError, match="install LLVM 22"):
        disassembler.find_disassembler(Context())


@pytest.mark.parametrize(("loaded", "severities"), [(4, ["error"]), (7, ["warning"]), (8, [])])
def test_an_image_address_may_be_longer_than_its_encoding_says(llvm, loaded, severities):
    source = f"ds_read_b32 v{loaded}, v0\nimage_load v0, v[4:7], s[0:7] dmask:1\ns_endpgm\n"
    report = wavefence.check(assemble(source, "gfx900"))
    assert [finding.severity for finding in report.findings] == severities
