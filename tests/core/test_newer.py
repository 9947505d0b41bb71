"""GPUs, instructions and MIR from after LLVM 23 are checked as far as they can be, and never called clean."""

import pytest

import wavefence
from wavefence.cli.main import main
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.isa.newer import relative_of

FAULT = "global_load_b32 v2, v[0:1], off\nv_add_nc_u32 v3, v2, v2\n"
NEW = "v_pk_sub_f64 v[4:7], v[8:11], v[12:15]\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def rules(report):
    return [each.rule for each in report.findings if each.rule.startswith("wait-")]


def reasons(report):
    return [each.reason for each in report.unchecked]


def mir(*lines, triple=""):
    module = f'--- |\n  target triple = "{triple}"\n  define amdgpu_kernel void @f() {{ ret void }}\n...\n'
    head = "---\nname: f\nmachineFunctionInfo: {isEntryFunction: true}\nbody: |\n  bb.0:\n"
    return (module if triple else "") + head + "".join(f"    {line}\n" for line in lines) + "...\n"


@pytest.mark.parametrize(
    ("gpu", "relative"),
    [
        ("gfx1155", "gfx1154"), ("gfx1180", "gfx1172"), ("gfx1202", "gfx1201"), ("gfx1260", "gfx1251"),
        ("gfx951", "gfx950"), ("gfx1311", "gfx1310"), ("gfx1310", ""),
        ("gfx942", ""), ("gfx924", ""), ("gfx990", ""), ("gfx1120", ""), ("gfx1400", ""), ("gfx12500", ""),
    ],
)  # fmt: skip
def test_a_later_gpu_has_a_relative_and_a_typo_has_none(gpu, relative):
    assert relative_of(gpu) == relative


@pytest.mark.parametrize("gpu", ["gfx1173", "gfx1311", "gfx1202"])
def test_a_newer_gpu_is_checked_but_never_clean_or_fixed(folder, gpu):
    assert len(rules(wavefence.check(FAULT + "s_endpgm\n", gpu))) == 1
    (folder / "a.s").write_text("s_endpgm\n")
    (folder / "a.mir").write_text(mir("S_ENDPGM 0"))
    assert main(["check", f"--mcpu={gpu}", "a.s"]) == 3
    assert main(["check", f"--mcpu={gpu}", "a.mir"]) == 3
    assert main(["fix", f"--mcpu={gpu}", "a.s", "-o", "b.s"]) != 0
    assert main(["llc", f"-mcpu={gpu}", "-run-pass=si-insert-waitcnts", "a.mir", "-o", "b.s"]) != 0
    assert not (folder / "b.s").exists()


@pytest.mark.parametrize(
    "text",
    [
        FAULT + NEW + "s_endpgm\n",
        NEW + FAULT + "s_endpgm\n",
        FAULT + "s_endpgm\n" + NEW,
        FAULT + ".rept 2\n" + NEW + ".endr\ns_endpgm\n",
    ],
)
def test_the_code_round_a_newer_instruction_is_checked(text):
    report = wavefence.check(text, "gfx1251")
    assert len(rules(report)) == 1
    assert reasons(report)


@pytest.mark.parametrize("gpu", ["gfx1251", "gfx1173"])
def test_a_typo_keeps_its_hint(gpu):
    with pytest.raises(wavefence.InputError, match="did you mean 'v_mov_b32'"):
        wavefence.check(NEW + "v_mvo_b32 v0, v1\n", gpu)


@pytest.mark.parametrize(
    ("gpu", "wait", "immediate"),
    [
        ("gfx942", "S_WAITCNT .Vmcnt_0", 0x0F70),
        ("gfx942", "S_WAITCNT_soft .Vmcnt_17_Lgkmcnt_0", 0x4071),
        ("gfx942", "S_WAITCNT .AllOff", 0xCF7F),
        ("gfx1100", "S_WAITCNT .Vmcnt_0", 0x03F7),
        ("gfx1200", "S_WAIT_LOADCNT_DSCNT .Loadcnt_1_Dscnt_2", 0x0102),
        ("gfx1200", "S_WAITCNT_DEPCTR .VaVdst_0_SaSdst_0", 0x0F9E),
    ],
)
def test_named_waits_are_read_and_printed(gpu, wait, immediate):
    file = read_mir(mir(wait), "a.mir", MirOptions(gpu))
    assert file.functions[0].code.blocks[0].sites[0].instruction.operands[0].value == immediate
    assert wait in write_mir(file)


@pytest.mark.parametrize("wait", [".Vmcnt_64", ".Loadcnt_0", ".Vmcnt_", ".Vmcnt_x"])
def test_a_bad_named_wait_is_refused(wait):
    with pytest.raises(wavefence.InputError):
        read_mir(mir("S_WAITCNT " + wait), "a.mir", MirOptions("gfx942"))


@pytest.mark.parametrize("command", [["fix"], ["llc", "-run-pass=si-insert-waitcnts"]])
def test_a_new_triple_names_the_gpu_and_the_spelling(folder, command):
    load = "$vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec"
    use = "$vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec"
    (folder / "a.mir").write_text(mir(load, use, "S_ENDPGM 0", triple="amdgpu9.42-amd-amdhsa"))
    assert main([*command, "a.mir", "-o", "b.mir"]) == 0
    assert "S_WAITCNT .Vmcnt_0\n" in (folder / "b.mir").read_text()


def test_newer_mir_is_a_gap_that_no_pass_rewrites(folder):
    (folder / "a.mir").write_text(mir("S_WAIT_RAYCNT 0", "S_ENDPGM 0"))
    assert main(["check", "--mcpu=gfx942", "a.mir"]) == 3
    assert main(["llc", "-mcpu=gfx942", "-run-pass=si-insert-waitcnts", "a.mir", "-o", "b.mir"]) != 0


@pytest.mark.parametrize("flags", [[], ["--compat=llvm22"], ["--compat=llvm23"]])
def test_gfx1250_waits_before_a_write_back_and_after_an_invalidation(folder, flags):
    (folder / "a.mir").write_text(mir("ATOMIC_FENCE 6, 1", "S_ENDPGM 0"))
    command = ["llc", "-mcpu=gfx1250", "-run-pass=si-memory-legalizer", *flags, "a.mir", "-o", "b.mir"]
    assert main(command) == 0
    text = (folder / "b.mir").read_text()
    assert ("S_WAIT_STORECNT_soft 0" in text.partition("GLOBAL_WB")[0]) == (flags != ["--compat=llvm22"])
    assert ("S_WAIT_LOADCNT_soft 0" in text.partition("GLOBAL_INV")[2]) == (flags != ["--compat=llvm22"])
