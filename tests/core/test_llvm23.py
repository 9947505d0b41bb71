"""LLVM 23's GPUs, MIR and rules. What is expected under `--compat=llvm23` is what llc 23.1.1 prints."""

import re

import pytest

import wavefence
from wavefence.context import Context
from wavefence.errors import LlvmError, UsageError
from wavefence.formats.binary.decoder import why_undecodable
from wavefence.formats.binary.lengths import Lengths
from wavefence.formats.syntax.parser import InstructionParser
from wavefence.isa.target import get_target, gpu_names, is_in_llvm22
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.compile import compile_input
from wavefence.llc.driver.run_passes import run_passes

NEW_GPUS = [
    "gfx11-7-generic", "gfx1154", "gfx1170", "gfx1171", "gfx1172", "gfx12-5-generic", "gfx1250-strict",
    "gfx13-generic", "gfx1310",
]  # fmt: skip
WAITS, HAZARDS, LEGALIZER = "si-insert-waitcnts", "post-RA-hazard-rec", "si-memory-legalizer"
EXEC = "implicit $exec"
MARK, NOP = "ASYNCMARK", "S_NOP 0"
DMA_MEMORY = ":: (load (s32), addrspace 1), (store (s32), addrspace 3)"
COPY = f"GLOBAL_LOAD_LDS_DWORD $vgpr0_vgpr1, 0, 0, 1, implicit $m0, {EXEC} {DMA_MEMORY}"
READ_LDS = f"$vgpr5 = DS_READ_B32_gfx9 $vgpr4, 0, 0, {EXEC} :: (load (s32), addrspace 3)"
ASYNC = "implicit-def $asynccnt, implicit $exec, implicit $asynccnt"
ASYNC_COPY = f"GLOBAL_LOAD_ASYNC_TO_LDS_B32 $vgpr90, $vgpr92_vgpr93, 0, 0, {ASYNC}"
READ_V0 = f"$vgpr80 = V_MOV_B32_e32 $vgpr0, {EXEC}"


def tuple_of(first, count, file="v"):
    return "$" + "_".join(f"{file}gpr{index}" for index in range(first, first + count))


DESCRIPTOR = f"{tuple_of(0, 4, 's')}, {tuple_of(4, 8, 's')}"
TENSOR = f"TENSOR_LOAD_TO_LDS_d2 {DESCRIPTOR}, 0, 0, {ASYNC.replace('async', 'tensor')}"
D, A, B = tuple_of(0, 8), tuple_of(8, 8), tuple_of(16, 8)
WMMA = f"early-clobber {D} = V_WMMA_F32_16X16X32_F16_w32_twoaddr {A}, {B}, 0, {D}, 0, 0, 0, 0, {EXEC}"
FP4_BY_FP8 = (
    f"early-clobber {D} = V_WMMA_F32_16X16X128_F8F6F4_f4_f8_w32_twoaddr {A}, {tuple_of(16, 16)}, 0, {D}, "
    f"4, 0, 0, 0, {EXEC}"
)


def mir(lines, attributes="", metadata=""):
    body = "".join(f"  {line}\n" for line in ["bb.0:", *lines])
    module = f"--- |\n  define amdgpu_kernel void @f() {attributes} {{ ret void }}\n  {metadata}\n...\n"
    return f"{module}---\nname: f\nmachineFunctionInfo: {{isEntryFunction: true}}\nbody: |\n{body}...\n"


def after(name, gpu, lines, *flags, **module):
    """The body after the pass, by default and then under `--compat=llvm23`."""
    bodies = []
    for compat in ([], ["--compat=llvm23"]):
        arguments = LlcArguments([f"-mcpu={gpu}", "-mtriple=amdgcn-amd-amdhsa", *flags, *compat])
        text = run_passes(mir(lines, **module), "a.mir", [name], arguments)
        bodies.append([line.strip() for line in text.partition("bb.0:\n")[2].splitlines()[:-1]])
    return bodies


def added_waits(gpu, lines, *flags):
    """Each body's waits, in one spelling."""
    numbers = {"3952": ".Vmcnt_0", "3953": ".Vmcnt_1", "3954": ".Vmcnt_2"}
    found = []
    for body in after(WAITS, gpu, lines, *flags):
        waits = [line.partition(",")[0].split() for line in body if line.startswith("S_WAIT")]
        found.append([f"{name} {numbers.get(count, count)}" for name, count in waits])
    return found


def rules(report):
    return [(each.rule, each.severity) for each in report.findings]


def test_the_new_gpus_are_those_that_llvm22_lacks():
    assert [gpu for gpu in gpu_names() if not is_in_llvm22(gpu)] == NEW_GPUS


@pytest.mark.parametrize("gpu", NEW_GPUS)
def test_a_new_gpu_is_checked_fully_and_fixed(gpu):
    text = "ds_load_b32 v2, v0\nv_add_nc_u32 v3, v2, v2\ns_endpgm\n"
    counter = "lgkmcnt" if gpu.startswith("gfx11") else "dscnt"
    assert rules(wavefence.check(text, gpu)) == [(f"wait-{counter}", "error")]
    report = wavefence.check(wavefence.fix(text, gpu).text, gpu)
    assert not report.findings and not report.unchecked


@pytest.mark.parametrize(
    ("gpu", "line", "opcode"),
    [
        ("gfx1170", "v_wmma_f32_16x16x16_f16 v[1:8], v[43:46], v[47:50], 0", "V_WMMA_F32_16X16X16_F16_w32"),
        ("gfx1251", "v_pk_add_f64 v[4:7], v[8:11], v[12:15]", "V_PK_ADD_F64"),
        ("gfx1250", "v_ashr_pk_i8_i32 v0.l, v4, v5, v6", "V_ASHR_PK_I8_I32_t16"),
        ("gfx1250", "s_sendmsg sendmsg(MSG_SAVEWAVE_HAS_TDM)", "S_SENDMSG"),
        ("gfx1310", "s_wait_bvhcnt 0x0", "S_WAIT_BVHCNT"),
    ],
)
def test_instructions_of_either_version_are_read(gpu, line, opcode):
    assert InstructionParser(get_target(gpu), Context()).parse(line).opcode.name.startswith(opcode)


@pytest.mark.parametrize(
    ("gpu", "field", "value"), [("gfx1100", "dont_wait_export_ready", 1), ("gfx1201", "export_ready", 2)]
)
def test_an_event_is_read_by_its_name(gpu, field, value):
    parser = InstructionParser(get_target(gpu), Context())
    assert parser.parse(f"s_wait_event {{ {field}: 1 }}").operands[0].value == value


@pytest.mark.parametrize(
    ("word", "length"), [(0xB9800000, 4), (0xBA800000, 8), (0x40000501, 12), (0x46000501, 4)]
)
def test_gfx13_has_other_opcodes_with_literals(word, length):
    assert Lengths(get_target("gfx1310")).at(word.to_bytes(4, "little") + bytes(16), 0) == length


def test_llvm22_reads_what_it_can_and_says_what_the_rest_needs(llvm, monkeypatch, tmp_path):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    needs = [gpu for gpu in NEW_GPUS if "LLVM 23" in why_undecodable(get_target(gpu), Context())]
    assert set(NEW_GPUS) - set(needs) == {"gfx1154", "gfx12-5-generic", "gfx1250-strict"}
    [gap] = wavefence.check(".rept 2\nv_nop\n.endr\ns_endpgm\n", "gfx1170").unchecked
    assert "LLVM 23" in gap.reason
    (tmp_path / "a.ll").write_text("define void @f() { ret void }")
    with pytest.raises(LlvmError, match="needs llc from LLVM 23"):
        compile_input(LlcArguments(["-mcpu=gfx1170", str(tmp_path / "a.ll")]))
    with pytest.raises(UsageError, match="gfx1250-strict"):
        compile_input(LlcArguments(["-mcpu=gfx1250-strict", str(tmp_path / "a.ll")]))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('define void @f() "target-cpu"="gfx1170" { ret void }', "needs llc from LLVM 23"),
        ('define void @f() "target-cpu"="gfx1250-strict" { ret void }', "neither llc 22 nor llc 23"),
        ('define void @f() "target-cpu"="gfx924" { ret void }', "unknown GPU 'gfx924'"),
        ('target triple = "amdgpu9.42-amd-amdhsa"', "needs llc from LLVM 23"),
    ],
)
def test_the_gpu_and_the_triple_in_the_ir_choose_the_llc(llvm, monkeypatch, tmp_path, text, problem):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    (tmp_path / "a.ll").write_text(text)
    with pytest.raises(wavefence.WavefenceError, match=problem):
        compile_input(LlcArguments([str(tmp_path / "a.ll")]))
    (tmp_path / "a.ll").write_text(f"; {text}\ndefine void @f() {{ ret void }}")
    assert b"s_setpc_b64" in compile_input(LlcArguments(["-mcpu=gfx942", str(tmp_path / "a.ll")]))


def test_a_clang_that_lacks_the_gpu_is_named(llvm, monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    [gap] = wavefence.check("#define N 1\ns_nop 1\ns_endpgm\n", "gfx1154", define=["M"]).unchecked
    assert gap.reason.endswith("does not know gfx1154, so a later Clang is needed")


@pytest.mark.parametrize(
    "line",
    [
        COPY,
        COPY.replace("0, 0, 1,", "0, 0,"),
        WMMA,
        WMMA.replace(f" {A}, {B}", f" 8, {A}, 8, {B}"),
        TENSOR,
        TENSOR.replace("_d2", "_D2"),
        'INLINEASM &"", sideeffect mayload attdialect, regdef:VGPR_32, implicit-def $vgpr1, imm, 4',
        'INLINEASM &"", 1 /* sideeffect attdialect */, 10 /* regdef */, implicit-def $vgpr1',
    ],
)
def test_mir_of_either_version_is_printed_as_it_came(line):
    assert after("si-post-ra-bundler", "gfx1250", [line]) == [[line]] * 2


@pytest.mark.parametrize(
    ("lines", "default", "llvm23"),
    [
        ([COPY, READ_LDS], [], []),
        ([COPY.replace("0, 0, 1,", "0, 0, 0,"), READ_LDS], [0], [0]),
        ([COPY, MARK, COPY, MARK, "WAIT_ASYNCMARK 1", READ_LDS], [1], [1]),
        ([COPY, MARK, COPY, COPY, "WAIT_ASYNCMARK 0", NOP], [2], [2]),
        ([COPY, MARK, "WAIT_ASYNCMARK 1", NOP], [], []),
        ([COPY, MARK, MARK, "WAIT_ASYNCMARK 0", READ_LDS], [0], []),
        (
            [
                COPY,
                MARK,
                "bb.1:",
                COPY,
                MARK,
                "WAIT_ASYNCMARK 1",
                "S_CBRANCH_SCC1 %bb.1, implicit $scc",
                "bb.2:",
            ],
            [1],
            [1],
        ),
    ],
)
def test_asyncmarks_become_counts(lines, default, llvm23):
    expected = [[f"S_WAITCNT .Vmcnt_{count}" for count in counts] for counts in (default, llvm23)]
    assert added_waits("gfx950", lines) == expected
    faults = rules(wavefence.check(mir([*lines, "S_ENDPGM 0"]), "gfx950"))
    assert any(rule in ("wait-asyncmark", "wait-vmcnt") for rule, _ in faults) == bool(default)
    assert rules(wavefence.check(mir([*after(WAITS, "gfx950", lines)[0], "S_ENDPGM 0"]), "gfx950")) == []


def test_an_asyncmark_covers_both_of_gfx1250s_counters():
    lines = [TENSOR, MARK, TENSOR, ASYNC_COPY, MARK, "WAIT_ASYNCMARK 1", NOP, "WAIT_ASYNCMARK 0", NOP]
    assert (
        added_waits("gfx1250", lines)
        == [["S_WAIT_TENSORCNT 1", "S_WAIT_ASYNCCNT 0", "S_WAIT_TENSORCNT 0"]] * 2
    )


def test_a_write_back_counts_on_vmcnt():
    lines = [f"BUFFER_WBL2 17, {EXEC}", "S_WAITCNT_soft .Vmcnt_0", NOP]
    assert added_waits("gfx942", lines) == [["S_WAITCNT .Vmcnt_0"]] * 2


def test_a_function_returns_only_after_its_write_back():
    lines = [f"BUFFER_WBL2 17, {EXEC}", "SI_RETURN"]
    assert added_waits("gfx942", lines) == [["S_WAITCNT .Vmcnt_0"]] * 2
    assert rules(wavefence.check(mir(lines), "gfx942")) == [("wait-return", "error")]


def test_only_llvm23_relies_on_a_branch_to_drain_xcnt():
    lines = [f"GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, {EXEC}", "S_BRANCH %bb.1", "bb.1:"]
    assert added_waits("gfx1250", [*lines, f"$vgpr0 = V_MOV_B32_e32 0, {EXEC}"]) == [["S_WAIT_XCNT 0"], []]


def test_only_llvm23_lets_loads_share_a_vgpr():
    lines = [f"$vgpr0_{half}16 = DS_READ_U8_t16 $vgpr1, 0, 0, {EXEC}" for half in ("lo", "hi")]
    assert [len(waits) for waits in added_waits("gfx1170", lines)] == [1, 0]


@pytest.mark.parametrize(("gpu", "count"), [("gfx1250", 2), ("gfx1251", 2), ("gfx12-5-generic", 1)])
def test_a_scaled_wmma_counts_twice_on_gfx1250(gpu, count):
    def scaled(first):
        result, a, b = tuple_of(first, 8), tuple_of(32, 8), tuple_of(40, 8)
        name = "V_WMMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_w32_twoaddr"
        scales = "$vgpr50, $vgpr51, 4, 4" + ", 0" * 8
        return f"early-clobber {result} = {name} {a}, {b}, 0, {result}, {scales}, {EXEC}"

    lines = [scaled(0), scaled(8), f"DS_WRITE_B32_gfx9 $vgpr60, $vgpr0, 0, 0, {EXEC}"]
    assert added_waits(gpu, lines, "-amdgpu-expert-scheduling-mode") == [
        [f"S_WAITCNT_DEPCTR {0x0F9F | count << 12}"],
        [f"S_WAITCNT_DEPCTR .VaVdst_{count}"],
    ]


@pytest.mark.parametrize(
    ("gpu", "lines", "default", "llvm23"),
    [
        ("gfx1250", [WMMA, f"$vgpr8 = V_EXP_F32_e32 0, implicit $mode, {EXEC}"], 4, 4),
        ("gfx1250", [WMMA, ASYNC_COPY, READ_V0], 4, 3),
        ("gfx1251", [WMMA, READ_V0], 8, 8),
        ("gfx12-5-generic", [WMMA, READ_V0], 8, 8),
        ("gfx1251", [FP4_BY_FP8, READ_V0], 16, 8),
        ("gfx1310", [f"$vgpr0 = V_EXP_F32_e32 0, implicit $mode, {EXEC}", READ_V0], 0, 0),
    ],
)
def test_v_nops_beside_a_wmma(gpu, lines, default, llvm23):
    assert [body.count(f"V_NOP_e32 {EXEC}") for body in after(HAZARDS, gpu, lines)] == [default, llvm23]


@pytest.mark.parametrize(("in_loop", "is_hoisted"), [([], True), ([WMMA], False)])
def test_llvm23_hoists_v_nops_out_of_a_loop_with_no_wmma(in_loop, is_hoisted):
    lines = [WMMA, "bb.1:", READ_V0, *in_loop, "S_CBRANCH_SCC1 %bb.1, implicit $scc", "bb.2:", "S_ENDPGM 0"]
    nop = f"V_NOP_e32 {EXEC}"
    found = [
        (body.count(nop), body.index(nop) < body.index("bb.1:")) for body in after(HAZARDS, "gfx1250", lines)
    ]
    assert found == [(4, False), (4, is_hoisted)]


def test_gfx942_has_the_hazards_that_llvm23_added():
    store = f"BUFFER_STORE_DWORDX4_OFFSET {tuple_of(4, 4)}, {tuple_of(0, 4, 's')}, $sgpr4, 0, 0, 0, {EXEC}"
    for body in after(HAZARDS, "gfx942", [store, f"$vgpr6 = V_MOV_B32_e32 0, {EXEC}"]):
        assert body[1] == NOP
    for body in after(HAZARDS, "gfx942", [f"$vgpr0_vgpr1 = V_ASHRREV_I64_e64 $vgpr7, $vgpr2_vgpr3, {EXEC}"]):
        assert body[0] == f"$vgpr0 = V_MOV_B32_e32 $vgpr7, {EXEC}"


def test_a_64_bit_transcendental_is_delayed_as_a_valu():
    lines = [f"$vgpr0_vgpr1 = V_RCP_F64_e32 $vgpr2_vgpr3, implicit $mode, {EXEC}", READ_V0]
    for body in after("amdgpu-insert-delay-alu", "gfx1100", lines):
        assert body[1] == "S_DELAY_ALU .id0_VALU_DEP_1"


def test_only_llvm23_marks_invariant_loads_non_volatile():
    load = "$sgpr0 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, {} :: (invariant load (s32), addrspace 4)"
    assert after(LEGALIZER, "gfx1250", [load.format(0)]) == [[load.format(0)], [load.format(32)]]


def test_only_llvm23_waits_on_xcnt_on_gfx13():
    atomic = f"GLOBAL_ATOMIC_ADD $vgpr0_vgpr1, $vgpr2, 0, 0, {EXEC} :: (load store monotonic (s32))"
    assert ["S_WAIT_XCNT_soft 0" in body for body in after(LEGALIZER, "gfx1310", [atomic])] == [False, True]


def test_only_llvm23_lets_a_fence_skip_the_caches():
    bodies = after(
        LEGALIZER, "gfx942", ["ATOMIC_FENCE 6, 1, mmra !0"], metadata='!0 = !{!"amdgcn-av", !"none"}'
    )
    assert [len([line for line in body if line.startswith("BUFFER_")]) for body in bodies] == [2, 0]


def test_an_attribute_asks_for_tgsplit():
    access = '(load syncscope("workgroup") acquire (s32))'
    load = f"$vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, {EXEC} :: {access}"
    for attributes, invalidates in (("", False), ('"amdgpu-tg-split"', True)):
        for body in after(LEGALIZER, "gfx942", [load], attributes=attributes):
            assert body[-1].startswith("BUFFER_INV 1") == invalidates


def test_two_scopes_on_one_access_are_joined():
    accesses = [
        f'(load syncscope("{scope}") acquire (s32), addrspace 1)' for scope in ("agent-one-as", "workgroup")
    ]
    load = f"$vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, {EXEC} :: {', '.join(accesses)}"
    assert [body[-1] for body in after(LEGALIZER, "gfx1201", [load])] == [f"GLOBAL_INV 16, {EXEC}"] * 2


@pytest.mark.parametrize(("gpu", "may_mix"), [("gfx1250", True), ("gfx1250-strict", False)])
def test_a_clause_on_gfx1250_strict_keeps_to_one_scope(gpu, may_mix):
    for policy, scope in ((0, ""), (16, " scope:SCOPE_DEV")):
        is_allowed = may_mix or not scope
        loads = [f"$vgpr{2 + at} = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, {at * policy}, {EXEC}" for at in (0, 1)]
        assert ("S_CLAUSE 1" in after("si-insert-hard-clauses", gpu, loads)[0]) == is_allowed
        text = (
            f"s_clause 1\nglobal_load_b32 v2, v[0:1], off\nglobal_load_b32 v3, v[0:1], off{scope}\ns_endpgm\n"
        )
        assert (("clause-class", "error") not in rules(wavefence.check(text, gpu))) == is_allowed


@pytest.mark.parametrize(("gpu", "severity"), [("gfx1250", "note"), ("gfx1250-strict", "error")])
def test_the_errata_of_the_first_stepping_are_certain_on_gfx1250_strict(gpu, severity):
    text = (
        "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7]\nv_nop\nv_mov_b32 v30, v0\ns_endpgm\n"
    )
    assert rules(wavefence.check(text, gpu)) == [("hazard-wmma-valu", severity)]


def test_the_spelling_of_waits_follows_the_file():
    lines = [f"$vgpr0 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, {EXEC}", READ_V0]
    arguments = LlcArguments(["-mcpu=gfx942"])
    for header, wait in (("", "3952"), ("frameInfo: {framePointerPolicy: none}\n", ".Vmcnt_0")):
        text = re.sub("(?m)^(?=body:)", header, mir(lines))
        assert f"S_WAITCNT {wait}\n" in run_passes(text, "a.mir", [WAITS], arguments)
