"""The SGPR hazards in assembly, through the command line."""

import json

import pytest

from wavefence.cli.main import main

ARMED = ["v_mov_b32 v0, s0", "s_mov_b32 s0, 1"]
READ = "v_mov_b32 v1, s0"
WAIT = "s_wait_alu depctr_sa_sdst(0)"
FUNCTION = [".type f,@function", "f:"]


@pytest.fixture
def source(tmp_path):
    def write(*lines):
        path = tmp_path / "kernel.s"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    return write


def found(path, capsys):
    main(["check", "--mcpu=gfx1201", "--format=json", str(path)])
    (file,) = json.loads(capsys.readouterr().out)["files"]
    assert file["unchecked"] == []
    return [(each["rule"], each["severity"], each["line"]) for each in file["findings"]]


def fixed(path, *options):
    assert main(["fix", "--mcpu=gfx1201", "--in-place", *options, str(path)]) == 0
    return [line.strip() for line in path.read_text().splitlines()]


def test_a_missing_wait_is_found_and_added(source, capsys):
    path = source(*ARMED, READ, "s_endpgm")
    assert found(path, capsys) == [("sgpr-salu-write", "error", 3)]
    assert fixed(path) == [*ARMED, WAIT, READ, "s_endpgm"]


def test_the_wait_goes_before_the_hint_of_its_instruction(source):
    hint = "s_delay_alu instid0(SALU_CYCLE_1)"
    assert fixed(source(*ARMED, hint, READ, "s_endpgm")) == [*ARMED, WAIT, hint, READ, "s_endpgm"]


def test_a_write_may_stay_pending_into_a_subroutine(source, capsys):
    lines = [*ARMED, "s_call_b64 s[8:9], .Lsub", "s_endpgm", ".Lsub:", "s_nop 0", "s_setpc_b64 s[8:9]"]
    assert found(source(*lines), capsys) == []
    lines[-2] = READ
    assert found(source(*lines), capsys) == [("sgpr-salu-write", "error", 6)]


def test_a_write_that_is_pending_where_a_shader_falls_off_is_a_warning(source, capsys):
    path = source(*FUNCTION, *ARMED)
    assert found(path, capsys) == [("sgpr-salu-write", "warning", 4)]
    assert fixed(path, "--strict") == [*FUNCTION, *ARMED, WAIT]


def test_a_fragment_without_a_symbol_may_end_anywhere(source, capsys):
    assert found(source(*ARMED), capsys) == []
