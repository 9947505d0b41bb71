"""A file is written whole or not at all, and stays the file that it was."""

import os

import pytest
from assembly_sources import LOAD, USE, WAIT, source

from wavefence.cli.main import main

FAULTY = source(LOAD, USE, "s_endpgm")
REPAIRED = source(LOAD, WAIT, USE, "s_endpgm")


@pytest.fixture
def kernel(folder, no_llvm):
    (folder / "k.s").write_text(FAULTY)
    return folder / "k.s"


def fix(*words):
    return main(["fix", "--mcpu=gfx942", *words])


def test_the_mode_stays_and_a_link_stays_a_link(folder, kernel):
    kernel.chmod(0o640)
    (folder / "link.s").symlink_to("k.s")
    assert fix("--in-place", "link.s") == 0
    assert (kernel.read_text(), kernel.stat().st_mode & 0o777) == (REPAIRED, 0o640)
    assert (folder / "link.s").is_symlink()
    assert sorted(os.listdir()) == ["k.s", "link.s"]


def test_a_private_file_is_private_while_it_is_written(kernel, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode & 0o777))
    kernel.chmod(0o600)
    assert (fix("--in-place", "k.s"), modes) == (0, [0o600])


def test_a_file_that_may_not_be_written_is_not_replaced(kernel, monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write any
    assert (fix("--in-place", "k.s"), kernel.read_text()) == (2, FAULTY)
    assert "k.s: error: cannot write it: Permission denied" in capsys.readouterr().err


def test_correct_code_is_not_written_again(kernel):
    kernel.write_text(REPAIRED)
    before = kernel.stat()
    assert fix("--in-place", "k.s") == 0
    assert (kernel.stat().st_ino, kernel.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize(("trouble", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space"), 2)])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interrupted_write_leaves_only_the_old_file(kernel, monkeypatch, step, trouble, status):
    def fail(*_):
        raise trouble

    monkeypatch.setattr(os, step, fail)
    assert fix("--in-place", "k.s") == status
    assert (os.listdir(), kernel.read_text()) == (["k.s"], FAULTY)


@pytest.mark.parametrize("output", ["missing/out.s", "."])
def test_an_output_that_cannot_be_made_is_one_line(kernel, capsys, output):
    assert fix("k.s", "-o", output) == 2
    assert capsys.readouterr().err.startswith(f"{output}: error: cannot write it")


def test_a_pipe_is_written_and_not_replaced(folder, kernel):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert fix("k.s", "-o", "pipe") == 0
    assert os.read(reader, 1000).decode() == REPAIRED
    os.close(reader)
    assert (folder / "pipe").is_fifo()
