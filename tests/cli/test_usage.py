"""Arguments, help and the version."""

import re
import subprocess

import pytest
from command_line import END, FAULT, FAULTY, run, write

import wavefence

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("chek a.s", "unknown command 'chek'; did you mean 'check'?"),
        ("--verison", "did you mean '--version'?"),
        ("check", "PATH is missing"),
        ("check a.s --mcpu=gfx924", "unknown GPU 'gfx924'; did you mean 'gfx942'?"),
        ("check a.s --mcpu=GFX90A", "did you mean 'gfx90a'?"),
        ("check a.s --mcpu=gfx90a:xnack", "must end in + or -"),
        ("check a.s --select=wait-vmcn", "unknown rule 'wait-vmcn'; did you mean 'wait-vmcnt'?"),
        ("check a.s --ignore=wait_lgkmcnt", "did you mean 'wait-lgkmcnt'?"),
        ("check a.s --format=jsn", "did you mean 'json'?"),
        ("check a.s --strcit", "unknown option '--strcit'; did you mean '--strict'?"),
        ("check a.s --strict=no", "--strict takes no value"),
        ("check a.s --stri", "unknown option '--stri'; did you mean '--strict'?"),
        ("check a.s -m", "unknown option '-m'"),
        ("check a.s -j", "-j needs a value"),
        ("check a.s --jobs=x", "--jobs takes a whole number, not 'x'"),
        ("check a.s --mcpu", "--mcpu needs a value"),
        ("check a.s --baseline --strict", "--baseline needs a value"),
        ("check a.s -j -1", "-j takes a whole number, not '-1'"),
        ("check a.s --compat=llvm21", "--compat takes llvm22"),
        ("check a.s --defsym N", "--defsym takes NAME=NUMBER"),
        ("check a.s --defsym =1", "--defsym takes NAME=NUMBER"),
        ("fix a.s b.s", "takes one FILE"),
        ("fix a.s --in-place -o b.s", "only one of"),
        ("fix - --in-place", "--in-place needs a file"),
        ("explain a.s", "expected FILE:LINE or FILE:0xADDRESS"),
        ("explain a.s:0", "expected FILE:LINE or FILE:0xADDRESS"),
        ("rules vmcnt", "did you mean 'wait-vmcnt'?"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(words, complaint):
    write("a.s", FAULTY)
    status, out, err = run(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("wavefence: error: ")
    assert complaint in err


@pytest.mark.parametrize(
    "words",
    [
        "--mcpu gfx942 ./-a.s",
        "./-a.s -mcpu=gfx942 -j1",
        "-a.s -Ia=b -I -c -mcpu=gfx942 ./-a.s -defsym N=1",
        "-j 1 --jobs=1 -mcpu gfx942 --mattr -xnack -- -a.s",
    ],
)
def test_spellings(words):
    write("-a.s", FAULT + END)
    status, out, err = run("check", *words.split())
    assert (status, err) == (1, "")
    assert "-a.s:2: error" in out


def test_an_unknown_feature_is_ignored_with_a_warning_as_by_llvm():
    result = run("check", write("a.s", FAULTY), "--mattr=+xnak")
    assert (result.status, result.err) == (1, "wavefence: warning: ignoring the unknown feature '+xnak'\n")


@pytest.mark.parametrize("command", ["check", "fix", "explain", "rules", "llc"])
def test_help(command):
    assert f"\n  {command} " in run("--help").out
    result = run(command, "--help")
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith(f"usage: wavefence {command} ")
    assert run("help", command) == result


def test_no_command_is_bad_usage():
    assert run() == (2, "", run("--help").out)


def test_version_names_the_build_and_llvm(llvm, monkeypatch, workdir):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    ours, theirs = run("--version").out.splitlines()
    assert re.match(
        rf"wavefence {wavefence.__version__} \((compiled with mypyc|pure Python, not compiled);", ours
    )
    assert re.fullmatch(r"LLVM 22\.[\d.]+ in .+", theirs)
    monkeypatch.setenv("WAVEFENCE_LLVM", str(workdir))
    assert run("--version").out.endswith("LLVM not found\n")


def test_a_file_that_looks_like_an_option_is_checked():
    assert run("check", write("-j2.s", FAULTY), "-j2").status == 1


def test_fix_and_explain_take_the_number_of_processes():
    write("k.s", FAULTY)
    assert [run("fix", "-j2", "k.s").status, run("explain", "-j", "2", "k.s:3").status] == [0, 0]


def test_features_add_up_as_for_llvm_mc():
    assert (
        run("check", write("k.s", FAULTY), "--mattr=+one", "--mattr=+two").err.count("unknown feature") == 2
    )


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        (["check", "--mcpu=gfx940", "k.s"], "did you mean 'gfx942'?"),
        (["fix", "--output", "k.s"], "(see wavefence fix --help)"),
        (["--strict", "check", "k.s"], "must come after the command"),
    ],
)
def test_a_hint_does_not_mislead(words, ending):
    assert run(*words).err.rstrip().endswith(ending)


@pytest.mark.parametrize(("redirection", "status"), [("k.s >&-", 1), ("- <&-", 2)])
def test_a_closed_stream_is_no_crash(program, redirection, status):
    write("k.s", FAULTY)
    done = subprocess.run(f"'{program}' check {redirection}", shell=True, capture_output=True)
    assert (done.returncode, b"bug" in done.stderr) == (status, False)
