"""`wavefence check`: what it prints, and what it exits with."""

import os
import subprocess

import pytest
from binary_files import assemble, bundle, function
from command_line import (
    CLEAN,
    END,
    FAULT,
    FAULTY,
    MACRO,
    NOT_UNDERSTOOD,
    TARGET,
    WARNED,
    found,
    json_report,
    run,
    write,
)
from support import mir

from wavefence.api.checking import Checker
from wavefence.formats import load

pytestmark = pytest.mark.usefixtures("workdir")


def test_text_shows_the_producer_the_wait_and_the_repair():
    load = "global_load_dword v{}, v[0:1], off\n"
    write(
        "a.s", TARGET + load.format(2) + load.format(4) + "s_waitcnt vmcnt(2)\nv_add_u32 v3, v2, v2\n" + END
    )
    assert run("check", "a.s") == (
        1,
        "a.s:5: error: v2 is read while its load may still be in flight "
        "(high risk: no distance makes it safe) [wait-vmcnt]\n"
        "  2 | global_load_dword v2, v[0:1], off     issued here; 1 younger load follows\n"
        "  4 | s_waitcnt vmcnt(2)                    lets 2 stay in flight\n"
        "  5 | v_add_u32 v3, v2, v2\n"
        "  fix: change line 4 to s_waitcnt vmcnt(1)\n"
        "1 error in 1 file (5 instructions)\n",
        "",
    )


def test_json_has_the_promised_keys():
    report = json_report(write("a.s", TARGET + function("gemm", FAULT + END)))
    (file,) = report["files"]
    (finding,) = file["findings"]
    assert report["version"] == 1
    assert file.items() >= {"path": "a.s", "mcpu": "gfx942", "instructions": 3, "unchecked": []}.items()
    promised = {
        "rule": "wait-vmcnt", "severity": "error", "function": "gemm", "file": "a.s", "line": 7,
        "address": None, "expanded_from": [], "producer": {"file": "a.s", "line": 6, "address": None},
        "message": "v2 is read while its load may still be in flight (high risk: no distance makes it safe)",
        "fix": "insert s_waitcnt vmcnt(0) before line 7",
    }  # fmt: skip
    assert {key: finding[key] for key in promised} == promised
    assert report["summary"]["findings"] == {"error": 1, "warning": 0, "note": 0}


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "html"])
@pytest.mark.parametrize(
    ("sources", "flags", "status"),
    [
        ([CLEAN], ["--strict"], 0),
        ([WARNED], [], 0),
        ([WARNED], ["--strict"], 1),
        ([CLEAN, FAULTY], [], 1),
        ([NOT_UNDERSTOOD, CLEAN], [], 3),
        ([NOT_UNDERSTOOD, FAULTY], [], 1),
        ([FAULTY, b"\0\1"], [], 2),
    ],
)
def test_exit_status(sources, flags, status, form):
    paths = [write(f"{number}.s", source) for number, source in enumerate(sources)]
    assert run("check", f"--format={form}", *flags, *paths).status == status


def test_code_that_was_not_understood_is_not_called_clean():
    out = run("check", write("a.s", NOT_UNDERSTOOD)).out
    assert out.startswith("a.s:2: not fully checked: ")
    assert out.endswith("; 1 not fully checked\n")
    assert run("check", "a.s", "--select=wait-vmcnt", "--write-baseline=known.json").status == 3
    assert [gap["line"] for gap in json_report("a.s")["files"][0]["unchecked"]] == [2]


def test_a_file_that_cannot_be_read_is_not_called_clean():
    assert run("check", "gone.s") == (
        2,
        "nothing was checked: 1 file could not be read\n",
        "gone.s: error: cannot read it: No such file or directory\n",
    )
    (file,) = json_report("gone.s")["files"]
    assert file["error"] == file["unchecked"][0]["reason"]


def test_standard_input_takes_text_and_binaries(llvm):
    assert run("check", "-", stdin=FAULTY.encode()).out.startswith("<stdin>:3: error: ")
    assert run("check", "-", stdin=assemble(function("f", FAULT + END))).out.startswith(
        "<stdin>:0x8: error: "
    )
    assert run("check", "-").status == 2


def test_the_gpu_comes_from_the_file_and_else_from_mcpu():
    assert json_report(write("named.s", FAULTY), "--mcpu=gfx90a")["files"][0]["mcpu"] == "gfx942"
    assert json_report(write("bare.s", FAULT + END), "--mcpu=gfx90a:xnack-")["files"][0]["mcpu"] == "gfx90a"
    result = run("check", "bare.s")
    assert result.status == 2
    assert "--mcpu" in result.err


def test_defsym_and_include_folders(llvm):
    write("parts/wait.inc", "s_waitcnt vmcnt(LEFT)\n")
    write("a.s", FAULTY.replace("v_add", '.include "wait.inc"\nv_add'))
    assert run("check", "a.s", "-Iparts", "--defsym=LEFT=0").status == 0
    (finding,) = json_report("a.s", "-I", "parts", "--defsym", "LEFT=0x1")["files"][0]["findings"]
    assert finding["line"] == 4
    assert finding["fix"] == f"change line 1 of {os.path.join('parts', 'wait.inc')} to s_waitcnt vmcnt(0)"


def test_a_finding_in_a_macro_names_the_call(llvm):
    (finding,) = json_report(write("a.s", MACRO))["files"][0]["findings"]
    assert (finding["line"], [call["line"] for call in finding["expanded_from"]]) == (3, [6])
    assert "  expanded from a.s:6\n" in run("check", "a.s").out


def test_each_code_object_has_an_entry_with_addresses(llvm):
    objects = {gpu: assemble(function("f", FAULT + END), gpu) for gpu in ("gfx90a", "gfx942")}
    files = json_report(write("fat.bin", bundle(objects)))["files"]
    assert [(file["path"], file["mcpu"]) for file in files] == [(f"fat.bin({gpu})", gpu) for gpu in objects]
    (finding,) = files[1]["findings"]
    assert (finding["line"], finding["address"], finding["producer"]["address"]) == (None, 8, 0)


def test_mir_is_checked_too():
    text = mir("""
        $vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec
        $vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec
        S_ENDPGM 0
    """)
    assert found(write("a.mir", text), "--mcpu=gfx942") == [("wait-vmcnt", 8)]


def test_compat_may_stand_on_either_side_of_the_command():
    write("a.s", TARGET + "buffer_store_dwordx4 v[0:3], off, s[0:3], s4\nv_mov_b32 v1, 0\n" + END)
    assert run("check", "--strict", "a.s").status == 1
    assert run("check", "--strict", "a.s", "--compat=llvm22").status == 0
    assert run("--compat", "llvm22", "check", "--strict", "a.s").status == 0


def test_a_source_past_the_limit_is_refused_unread():
    os.truncate(write("huge.s", FAULTY), load.LARGEST_SOURCE + 1)
    assert run("check", "huge.s").err == "huge.s: error: a source file or a stream may have at most 2 GiB\n"


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(load, "LARGEST_SOURCE", 1 << 21)
    assert "a stream may have at most" in run("check", "/dev/zero").err


def test_a_bug_of_ours_costs_one_file_and_no_traceback(monkeypatch):
    check = Checker.check
    monkeypatch.setattr(
        Checker, "check", lambda self, unit: 1 / 0 if unit.path == "a.s" else check(self, unit)
    )
    result = run("check", write("a.s", CLEAN), write("b.s", FAULTY))
    assert result.status == 2
    assert result.err.startswith("a.s: error: a bug in wavefence stopped this: ZeroDivisionError")
    assert "b.s:3: error" in result.out


def test_a_bug_outside_a_sweep_does_not_pass_for_a_finding(program):
    script = "from wavefence.cli import main; main._dispatch = lambda words: 1 / 0; main.run()"
    done = subprocess.run([program.with_name("python"), "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "a bug in wavefence stopped this: ZeroDivisionError" in done.stderr


def test_a_reader_that_leaves_gets_no_traceback(program):
    ours, theirs = os.pipe()
    os.close(ours)
    done = subprocess.run([program, "check", write("a.s", FAULTY)], stdout=theirs, stderr=subprocess.PIPE)
    os.close(theirs)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("caches", [False, True])
def test_a_small_check_imports_nothing_heavy(program, caches):
    write("pyproject.toml", "[project]\nname = 'other'\n")
    script = "import sys; from wavefence.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [program.with_name("python"), "-c", script, "check", "-j1", write("a.s", FAULTY)]
    command += [] if caches else ["--no-cache"]
    at_rest = subprocess.check_output([command[0], "-c", "import sys; print(*sys.modules)"], text=True)
    imported = set(subprocess.check_output(command, text=True).splitlines()[-1].split()) - set(
        at_rest.split()
    )
    heavy = "dataclasses difflib inspect json multiprocessing pathlib shutil subprocess tempfile tomllib"
    imported -= {"json"} if caches else set()  # the format of its entries
    assert "wavefence.checkers.registry" in imported
    assert imported.isdisjoint([*heavy.split(), "elftools", "wavefence.llc", "wavefence.checkers.catalog"])
    assert imported.isdisjoint(["wavefence.checkers.lds.model", "wavefence.checkers.kernel.check"])
