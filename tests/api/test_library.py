"""`wavefence.check`, `fix` and `run_passes`."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import pytest
from binary_files import assemble, bundle, function
from command_line import (
    CLEAN,
    END,
    FAULT,
    FAULTY,
    NOT_UNDERSTOOD,
    TARGET,
    TWO_RULES,
    WARNED,
    json_report,
    run,
    write,
)
from support import body_lines, mir

import wavefence

pytestmark = pytest.mark.usefixtures("workdir")

MIR = mir("""
    $vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec
    $vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec
    S_ENDPGM 0
""")


def test_the_package_has_what_it_exports_and_is_typed():
    assert all(callable(getattr(wavefence, name)) and name in dir(wavefence) for name in wavefence.__all__)
    assert not hasattr(wavefence, "Checker")
    assert files("wavefence").joinpath("py.typed").is_file()


def test_a_findings_attributes_are_the_jsons_keys():
    report = wavefence.check(Path(write("a.s", TWO_RULES)))
    assert json.loads(json.dumps(report.files, default=vars)) == json_report("a.s")["files"]
    assert (report.findings[0].line, report.findings[0].producer.line) == (3, 2)
    assert str(report) + "\n" == run("check", "a.s").out


def test_sources_of_each_kind(llvm):
    binary = assemble(function("f", FAULT + END))
    for source in (
        FAULTY,
        FAULTY.encode(),
        Path(write("d/a.s", FAULTY)),
        Path("d"),
        binary,
        bytearray(binary),
    ):
        assert [finding.rule for finding in wavefence.check(source).findings] == ["wait-vmcnt"]
    assert wavefence.check(binary).findings[0].address == 8
    assert len(wavefence.check(bundle({"gfx942:xnack+": binary, "gfx942:xnack-": binary})).files) == 2
    assert not wavefence.check(MIR, mcpu="gfx942").ok


@pytest.mark.parametrize(
    ("source", "ok", "strict_status"),
    [(CLEAN, True, 0), (WARNED, True, 1), (FAULTY, False, 1), (NOT_UNDERSTOOD, False, 3)],
)
def test_ok_means_all_checked_and_no_error(source, ok, strict_status):
    report = wavefence.check(source)
    assert (report.ok, report.exit_status(strict=True)) == (ok, strict_status)
    assert bool(report.unchecked) == (source == NOT_UNDERSTOOD)


def test_options(llvm):
    write("wavefence.toml", 'ignore = ["wait"]')  # settings are the command line's alone
    write("parts/wait.inc", "s_waitcnt vmcnt(LEFT)\n")
    source = FAULTY.replace("v_add", '.include "wait.inc"\nv_add')
    assert wavefence.check(source, include=[Path("parts")], defsym={"LEFT": 0}).ok
    assert not wavefence.check(source, include="parts", defsym={"LEFT": 1}).ok
    assert [finding.line for finding in wavefence.check(TWO_RULES, ignore="wait").findings] == [5]
    assert [finding.line for finding in wavefence.check(TWO_RULES, select=["wait"]).findings] == [3]


def test_fix_returns_the_text_and_its_changes_and_writes_nothing():
    result = wavefence.fix(Path(write("a.s", FAULTY)))
    assert (result.text, result.content, Path("a.s").read_text()) == (CLEAN, CLEAN.encode(), FAULTY)
    assert [(each.file, each.line, each.rule) for each in result.changes] == [("a.s", 3, "wait-vmcnt")]
    assert wavefence.fix(CLEAN).changes == wavefence.fix(WARNED).changes == []
    assert wavefence.fix(WARNED, strict=True).changes


def test_fix_can_tighten():
    source = TARGET + "global_load_dword v4, v[0:1], off\n" + FAULT + END
    source = source.replace("v_add_u32 v3, v2, v2", "s_waitcnt vmcnt(0)\nv_add_u32 v3, v4, v4")
    assert wavefence.fix(source).text == source
    assert wavefence.fix(source, tighten=True).text == source.replace("vmcnt(0)", "vmcnt(1)")


def test_passes_run_on_mir_as_llc_runs_them():
    text = wavefence.run_passes(MIR, ["si-insert-waitcnts"], mcpu="gfx942")
    assert "S_WAITCNT 3952" in body_lines(text)
    words = ("llc", "-mcpu=gfx942", "-run-pass=si-insert-waitcnts", "-o", "-", write("a.mir", MIR))
    assert text == run(*words).out == wavefence.run_passes(Path("a.mir"), "si-insert-waitcnts", "gfx942")
    forced = wavefence.run_passes(MIR, ["si-insert-waitcnts"], "gfx942", flags=["-amdgpu-waitcnt-forcezero"])
    assert "S_WAITCNT 0" in body_lines(forced)


@pytest.mark.parametrize(
    ("call", "kind", "complaint"),
    [
        (lambda: wavefence.check(FAULT), "InputError", "does not name its GPU"),
        (lambda: wavefence.check(b"\0"), "InputError", "binary file"),
        (lambda: wavefence.check("\ud800"), "InputError", "not text"),
        (lambda: wavefence.check(Path("gone.s")), "InputError", "gone.s: cannot read it"),
        (lambda: wavefence.check(Path("-")), "InputError", "cannot read it"),
        (lambda: wavefence.check(write("a.s", FAULTY)), "UsageError", "pathlib.Path"),
        (lambda: wavefence.check(FAULT, mcpu="gfx924"), "UsageError", "did you mean 'gfx942'"),
        (lambda: wavefence.check(FAULTY, select=["wait-vmcn"]), "UsageError", "did you mean 'wait-vmcnt'"),
        (lambda: wavefence.fix(NOT_UNDERSTOOD), "UncheckedError", "<source>:2: not fully checked"),
        (lambda: wavefence.fix(Path()), "InputError", "cannot read it"),
        (lambda: wavefence.run_passes(MIR, ["si-insert-waitcnt"]), "UsageError", "did you mean"),
        (lambda: wavefence.run_passes(mir("BOGUS"), [], "gfx942"), "InputError", "BOGUS"),
        (lambda: wavefence.run_passes(MIR, [], flags=["a.mir"]), "UsageError", "not a flag"),
    ],
)
def test_errors_are_ours_and_can_be_pickled(call, kind, complaint):
    with pytest.raises(getattr(wavefence, kind), match=complaint) as raised:
        call()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, wavefence.WavefenceError)
    assert (type(copy), str(copy)) == (type(raised.value), str(raised.value))


def test_a_binary_needs_llvm(llvm, workdir, monkeypatch):
    binary = assemble(function("f", "s_nop 11\n" + END), "gfx1034")
    monkeypatch.setenv("WAVEFENCE_LLVM", str(workdir))
    with pytest.raises(wavefence.LlvmError, match="install LLVM"):
        wavefence.check(binary)


def test_wrong_calls_are_type_errors():
    with pytest.raises(TypeError, match="must be str, bytes or a Path"):
        wavefence.check([FAULTY])
    with pytest.raises(TypeError, match="did you mean 'mcpu'"):
        wavefence.check(FAULTY, cpu="gfx942")


def test_results_can_be_pickled_and_compared():
    for result in (wavefence.check(TWO_RULES), wavefence.check(NOT_UNDERSTOOD), wavefence.fix(FAULTY)):
        assert pickle.loads(pickle.dumps(result)) == result
    assert wavefence.check(FAULTY) != wavefence.check(CLEAN)


def test_threads_may_share_it():
    sources = [TARGET + FAULT.replace("v2", f"v{number}") + END for number in range(4, 40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wavefence.check, sources)) == list(map(wavefence.check, sources))


def test_options_may_be_none_or_lists():
    options = {"mattr": ["-xnack"], "include": None, "select": None, "defsym": {"N": False}}
    assert wavefence.check(CLEAN.replace("vmcnt(0)", "vmcnt(N)"), **options).ok
    with pytest.raises(wavefence.UsageError, match="names and integers"):
        wavefence.check(CLEAN, defsym={"N": "0"})


def test_the_text_of_a_repair_is_decoded_as_its_source_was():
    assert wavefence.fix(FAULTY.encode("utf-16")).text == "\ufeff" + CLEAN
