"""`-D`, `--raw`, `--offload-arch`, and progress in a log."""

import itertools
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from binary_files import assemble, bundle, function
from command_line import END, FAULT, FAULTY, TARGET, found, json_report, run, write

import wavefence
from wavefence.errors import InputError, UsageError
from wavefence.report import progress

pytestmark = pytest.mark.usefixtures("workdir", "llvm")
LOAD, USE = FAULT.splitlines(keepends=True)
CHOICE = f"{TARGET}{LOAD}#if SAFE\ns_waitcnt vmcnt(0)\n#endif\n{USE}{END}"
# global_load_dword v2, v[0:1], off; v_add_u32 v3, v2, v2; s_endpgm
RAW = struct.pack("<4I", 0xDC508000, 0x027F0000, 0x68060502, 0xBF810000)


@pytest.mark.parametrize(
    ("words", "status"),
    [("", 1), ("-DSAFE", 0), ("-D SAFE", 0), ("-DSAFE=0", 1), ("-D SAFE=1==1", 0), ("-D 1=2", 2)],
)
def test_macros_from_the_command_line(words, status):
    assert run("check", write("k.S", CHOICE), *words.split()).status == status
    assert not words or run("check", "-", *words.split(), stdin=CHOICE.encode()).status == status


def test_a_macro_needs_no_directive_in_the_file():
    write("k.S", TARGET + LOAD + "v_add_u32 v3, R, R\n" + END)
    assert (found("k.S", "-DR=v2"), run("check", "k.S", "-DR=v7").status) == ([("wait-vmcnt", 3)], 0)


def test_macros_from_the_settings_and_the_api():
    write("wavefence.toml", 'define = ["SAFE"]')
    assert [run("check", write("k.S", CHOICE), *words).status for words in ([], ["-DSAFE=0"])] == [0, 1]
    defines = [{"SAFE": 1}, {"SAFE": True}, ["SAFE"], "SAFE=1", {"SAFE": 0}]
    assert [wavefence.check(CHOICE, define=each).ok for each in defines] == [True] * 4 + [False]


def test_bare_code_has_its_offsets_for_addresses():
    (finding,) = wavefence.check(RAW, "gfx942", raw=True).findings
    assert (finding.rule, finding.address, finding.producer.address) == ("wait-vmcnt", 8, 0)
    assert wavefence.sweep([write("k.bin", RAW)], "gfx942", raw=True).exit_status() == 1
    assert run("check", "--raw", "--mcpu=gfx942", "k.bin").out.startswith("k.bin:0x8: error")
    assert run("check", "--raw", "--mcpu=gfx942", "-", stdin=RAW).out.startswith("<stdin>:0x8: error")


@pytest.mark.parametrize("code", [b"", bytes(64), b"\xff" * 16, RAW[:4]])
def test_what_is_no_code_is_not_clean(code):
    assert wavefence.check(code, "gfx942", raw=True).exit_status() == 3


def test_misuses_of_raw_are_named():
    for code, mcpu, words in [
        (RAW, None, "--mcpu"),
        (RAW[1:], "gfx942", "4-byte"),
        (assemble(END), "gfx942", "leave out"),
    ]:
        with pytest.raises(InputError, match=words):
            wavefence.check(code, mcpu, raw=True)
    with pytest.raises(UsageError, match="not a str"):
        wavefence.check(FAULTY, raw=True)
    assert "--raw takes files" in run("check", "--raw", ".").err


def code_for(target):
    return assemble(function("k", FAULT + END), target.partition(":")[0], "--amdhsa-code-object-version=6")


def library():
    targets = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx9-4-generic"]
    return bundle({each: code_for(each) for each in targets})


def checked(*words):
    return [each["path"] for each in json_report(*words)["files"]]


@pytest.mark.parametrize(
    ("asked", "targets"),
    [
        ("gfx90a", ["gfx90a:xnack+", "gfx90a:xnack-"]),
        ("gfx90a:xnack-", ["gfx90a:xnack-"]),
        ("gfx942:xnack-", ["gfx942", "gfx9-4-generic"]),
        ("gfx950,gfx90a:xnack+", ["gfx90a:xnack+", "gfx9-4-generic"]),
    ],
)
def test_only_the_code_that_the_gpu_can_run_is_checked(asked, targets):
    assert checked(write("lib.so", library()), "--offload-arch", asked) == [
        f"lib.so({each})" for each in targets
    ]
    assert len(wavefence.check(library(), offload_arch=asked).files) == len(targets)


def test_other_gpus_files_are_skipped_but_no_source_and_not_everything():
    write("d/a.co", code_for("gfx90a"))
    assert run("check", "d", "--offload-arch=gfx942").status == 2
    with pytest.raises(InputError, match="no code for gfx942, only for gfx90a"):
        wavefence.check(code_for("gfx90a"), offload_arch="gfx942")
    write("d/b.co", code_for("gfx908"))
    write("d/c.s", FAULTY)
    report = wavefence.check(Path("d"), offload_arch=["gfx908"])
    assert [each.path for each in report.files + report.skipped] == ["d/b.co", "d/c.s", "d/a.co"]


def test_the_command_lines_gpu_overrides_the_settings():
    write("wavefence.toml", 'offload-arch = "gfx950"')
    assert checked(write("lib.so", library())) == ["lib.so(gfx9-4-generic)"]
    assert checked("lib.so", "--offload-arch=gfx90a:xnack-") == ["lib.so(gfx90a:xnack-)"]
    assert "did you mean" in run("check", "lib.so", "--offload-arch=gfx94").err


def test_a_log_gets_a_line_now_and_then(monkeypatch):
    paths = [write(f"{number}.s", FAULTY) for number in range(6)]
    quick = run("check", *paths)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count(0, 12).__next__))
    slow = run("check", *paths)
    assert (quick.err, slow.out) == ("", quick.out)
    assert slow.err.splitlines() == [
        "wavefence: checked 2 of 6 files, about 72 s left",
        "wavefence: checked 5 of 6 files, about 14 s left",
    ]
