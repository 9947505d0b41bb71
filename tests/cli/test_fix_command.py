"""Where `wavefence fix` puts its result, and when it writes nothing."""

import os
import subprocess
from pathlib import Path

import pytest
from binary_files import assemble, function
from command_line import CLEAN, END, FAULT, FAULTY, NOT_UNDERSTOOD, TARGET, WARNED, run, write

pytestmark = pytest.mark.usefixtures("workdir")


def test_the_default_is_a_patch_and_a_list_of_changes():
    status, out, err = run("fix", write("a.s", FAULTY))
    assert (status, Path("a.s").read_text()) == (0, FAULTY)
    assert out.startswith("--- a.s\n+++ a.s\n")
    assert err.startswith("a.s:3: insert s_waitcnt vmcnt(0) before line 3: ")
    assert run("fix", "a.s", "--diff").out == out


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.s", FAULTY.encode().rstrip()),
        ("two words.s", FAULTY.encode().replace(b"\n", b" ; caf\xe9\r\n")),
        ('odd\x1b\n"\\.s', FAULTY.encode()),
    ],
)
def test_the_patch_applies(name, source):
    patch = run("fix", write(name, source)).out.encode("utf-8", "surrogateescape")
    expected = run("fix", name, "-o", "-").out.encode("utf-8", "surrogateescape")
    assert b"\x1b" not in patch
    subprocess.run(["git", "apply", "-p0", "--whitespace=nowarn"], input=patch, check=True)
    assert Path(name).read_bytes() == expected != source


def test_the_patch_for_unrolled_code_has_only_the_changes():
    source = TARGET + (FAULT + "v_mov_b32 v4, v5\n" * 8) * 30 + "s_waitcnt vmcnt(0)\n" + END
    patch = run("fix", write("a.s", source), "--tighten").out
    changed = [line for line in patch.splitlines()[2:] if line[0] in "+-"]
    assert changed[:30] == ["+s_waitcnt vmcnt(0)"] * 30
    subprocess.run(["git", "apply", "-p0"], input=patch, text=True, check=True)
    assert Path("a.s").read_text() == run("fix", "-", "-o-", "--tighten", stdin=source.encode()).out


def test_streams_and_files():
    assert run("fix", "-", "-o", "-", stdin=FAULTY.encode()).out == CLEAN
    assert run("fix", write("a.s", FAULTY), "-o", "b.s").out == ""
    assert (Path("a.s").read_text(), Path("b.s").read_text()) == (FAULTY, CLEAN)


def test_in_place_keeps_the_mode_and_the_link():
    os.chmod(write("a.s", FAULTY), 0o640)
    os.symlink("a.s", "link.s")
    assert run("fix", "link.s", "--in-place").status == 0
    assert (Path("a.s").read_text(), os.stat("a.s").st_mode & 0o777) == (CLEAN, 0o640)
    assert (sorted(os.listdir()), os.path.islink("link.s")) == (["a.s", "link.s"], True)


def test_clean_code_is_not_touched():
    before = os.stat(write("a.s", CLEAN))
    assert run("fix", "a.s") == run("fix", "a.s", "--in-place") == (0, "", "")
    assert os.stat("a.s").st_ino == before.st_ino


def test_warnings_are_repaired_only_under_strict():
    assert run("fix", write("a.s", WARNED)).out == ""
    assert "+s_nop 0\n" in run("fix", "a.s", "--strict").out


def test_nothing_is_written_for_what_was_not_understood_or_is_binary(llvm):
    assert run("fix", write("a.s", NOT_UNDERSTOOD), "-o", "out").status == 3
    assert run("fix", write("a.co", assemble(function("f", FAULT + END))), "-o", "out").status == 2
    assert not os.path.exists("out")


def test_an_output_that_cannot_be_written():
    result = run("fix", write("a.s", FAULTY), "-o", "gone/b.s")
    assert (result.status, result.err) == (2, "gone/b.s: error: cannot write it: No such file or directory\n")


def test_an_interrupted_write_leaves_the_old_file(monkeypatch):
    def interrupt(source, destination):
        raise KeyboardInterrupt

    write("a.s", FAULTY)
    monkeypatch.setattr(os, "replace", interrupt)
    assert run("fix", "a.s", "--in-place").status == 130
    assert (os.listdir(), Path("a.s").read_text()) == (["a.s"], FAULTY)
