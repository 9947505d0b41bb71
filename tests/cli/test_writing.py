"""What a file keeps when it is written, and patches for paths that `patch` would refuse."""

import os
import subprocess
from pathlib import Path

import pytest
from command_line import CLEAN, FAULTY, run, write

from wavefence.errors import InputError
from wavefence.formats import files

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize("content", [b"longer than before", b"s"])
def test_hard_links_stay(content):
    os.link(write("a.s", "before"), "b.s")
    files.write_bytes("a.s", content)
    assert Path("b.s").read_bytes() == content
    assert os.path.samefile("a.s", "b.s")
    assert sorted(os.listdir()) == ["a.s", "b.s"]


def test_a_linked_file_is_put_back_if_the_write_fails(monkeypatch):
    os.link(write("a.s", "before"), "b.s")
    troubles = [OSError(28, "No space")]

    def fail_once(_):
        if troubles:
            raise troubles.pop()

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(InputError, match="No space"):
        files.write_bytes("a.s", b"longer than before")
    assert Path("b.s").read_text() == "before"


def test_extended_attributes_stay():
    try:
        os.setxattr(write("a.s", FAULTY), "user.origin", b"generator")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    assert run("fix", "--in-place", "a.s").status == 0
    assert (Path("a.s").read_text(), os.getxattr("a.s", "user.origin")) == (CLEAN, b"generator")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_a_log_behind_standard_output_is_added_to(program, name):
    with open(write("log", "first\n"), "a") as log:
        subprocess.run([program, "fix", write("a.s", FAULTY), "-o", name], stdout=log, check=True)
    assert Path("log").read_text() == "first\n" + CLEAN


@pytest.mark.parametrize("name", ["{}/sub/a.s", "sub/../sub/a.s", "./sub/a.s", "link.s"])
def test_the_patch_applies_however_the_file_was_named(workdir, name):
    os.symlink(write("sub/a.s", FAULTY), "link.s")
    patch = run("fix", name.format(workdir)).out
    subprocess.run(["git", "apply", "-p0"], input=patch.encode(), check=True)
    assert Path("sub/a.s").read_text() == CLEAN
