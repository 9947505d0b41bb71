"""`-j`: several processes, which may die or be interrupted."""

import json
import os
import select
import signal
import subprocess

import pytest
from binary_files import assemble, bundle, function
from command_line import CLEAN, END, FAULT, FAULTY, MACRO, TARGET, json_report, on_terminal, run, write

from wavefence.api import sweeping
from wavefence.api.checking import Checker, failure

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def process_of_each(monkeypatch):
    """Runs `check`, and gives the process that had each unit."""
    monkeypatch.setattr(Checker, "check", lambda self, unit: failure(unit, str(os.getpid())))
    return lambda *words: [int(file["error"]) for file in json_report(*words)["files"]]


def pretend_assembler(monkeypatch, script):
    os.chmod(write("llvm/llvm-mc", f"#!/bin/sh\n{script}\n"), 0o755)
    monkeypatch.setenv("WAVEFENCE_LLVM", os.path.abspath("llvm"))


@pytest.mark.parametrize("form", ["text", "json", "sarif", "html"])
def test_the_output_is_that_of_one_process(form):
    for number in range(12):  # the first takes longest
        write(f"d/{number:02}.s", TARGET + FAULT * (60 if number == 0 else number % 3) + END)
    assert run("check", "d", "-j3", "--format", form) == run("check", "d", "-j1", "--format", form)


def test_one_library_is_shared_out_by_code_object(llvm, process_of_each):
    write(
        "fat.bin", bundle({gpu: assemble(function("f", END), gpu) for gpu in ("gfx90a", "gfx942", "gfx950")})
    )
    assert len(set(process_of_each("fat.bin", "-j3")) - {os.getpid()}) == 3


def test_all_cores_are_used_by_default_where_that_pays(process_of_each, monkeypatch):
    monkeypatch.setattr(sweeping, "_core_count", lambda: 3)
    paths = [write(f"{number}.s", CLEAN) for number in range(3)]
    assert set(process_of_each(*paths)) == {os.getpid()}
    write(paths[0], CLEAN + "\n" * 300_000)
    assert len(set(process_of_each(*paths))) == 3
    assert set(process_of_each(*paths, "-j1")) == {os.getpid()}


def test_a_worker_that_dies_costs_only_the_file_that_it_had(program, monkeypatch):
    pretend_assembler(monkeypatch, "kill -9 $PPID")
    paths = [write(f"{number:02}.s", MACRO if number in (1, 9) else FAULTY) for number in range(20)]
    done = subprocess.run([program, "check", "-j2", *paths], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    ending = "signal 9, as happens when there is not enough memory"
    assert done.stderr.splitlines() == [
        f"{path}: error: the process that was checking it died with {ending}" for path in ("01.s", "09.s")
    ]
    assert done.stdout.endswith("18 errors in 18 files (54 instructions); 2 more could not be read\n")


@pytest.mark.parametrize("words", ["check -j2 a.s b.s --write-baseline=out", "fix a.s -o out"])
def test_ctrl_c_leaves_no_process_no_file_and_no_traceback(words, program, workdir, monkeypatch):
    pretend_assembler(monkeypatch, f"echo > {workdir}/started; exec sleep 600")
    os.mkfifo("started")
    os.mkdir("scratch")
    monkeypatch.setenv("TMPDIR", str(workdir / "scratch"))
    write("a.s", MACRO)
    write("b.s", CLEAN)
    before = sorted(workdir.rglob("*"))
    with subprocess.Popen(
        [program, *words.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        (workdir / "started").read_text()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=120)[0] == b""  # which ends only once no worker holds the pipe
    assert process.returncode == 130
    assert sorted(workdir.rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "number", "send"),
    [
        ("check a.s", signal.SIGTERM, os.kill),
        ("check -j2 a.s b.s", signal.SIGTERM, os.kill),
        ("check -j2 a.s b.s", signal.SIGHUP, os.killpg),
        ("fix a.s -o out", signal.SIGHUP, os.kill),
    ],
)
def test_termination_leaves_no_process_and_no_file(words, number, send, program, workdir, monkeypatch):
    pretend_assembler(monkeypatch, f"exec > {workdir}/alive; echo; exec sleep 600")
    os.mkfifo("alive")
    os.mkdir("scratch")
    monkeypatch.setenv("TMPDIR", str(workdir / "scratch"))
    write("a.s", MACRO)
    write("b.s", CLEAN)
    before = sorted(workdir.rglob("*"))
    with (
        subprocess.Popen(
            [program, *words.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as process,
        open("alive", "rb", buffering=0) as alive,
    ):
        assert alive.read(1) == b"\n"
        send(process.pid, number)
        assert process.communicate(timeout=120)[0] == b""
        assert select.select([alive], [], [], 60)[0] and alive.read(1) == b""  # the assembler is gone
    assert process.returncode == -number
    assert sorted(workdir.rglob("*")) == before


@pytest.mark.parametrize(
    "script",
    [
        "echo 'LLVM ERROR: out of memory' >&2; exit 134",
        "kill -9 $$",
        "echo 'failed to map segment' >&2; exit 127",
    ],
)
def test_llvm_without_memory_is_not_taken_for_an_old_one(llvm, script, program, monkeypatch):
    write("k.co", assemble(function("f", END)))
    pretend_assembler(monkeypatch, script)
    done = subprocess.run([program, "check", "k.co"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "there is not enough memory" in done.stderr


def test_a_terminal_gets_a_progress_bar_that_is_gone_at_the_end(program):
    paths = [write(f"{number}.s", FAULTY) for number in range(3)]
    shown = on_terminal([program, "check", "-j2", *paths], NO_COLOR="1")
    assert "] 0/3" in shown
    remains = [line.rpartition("\r")[2].removeprefix("\x1b[K") for line in shown.split("\r\n")]
    assert "\n".join(remains) == run("check", *paths).out
    assert len(json.loads(on_terminal([program, "check", "--format=json", *paths]))["files"]) == 3
