"""The machine against cases whose answer the manuals give."""

import ast
from pathlib import Path

import pytest

from . import machine, run_files, starving
from .run_files import functions_in
from .steps import BEST_CASE, LATE_WRITE, LOST_SOURCE, RELEASE, RETURN, STALE_READ, WORST_CASE

LOAD = "global_load_dword v0, v[8:9], off"
OTHER = "global_load_dword v1, v[8:9], off"
STORE = "global_store_dword v[8:9], v2, off"
FLAT = "flat_load_dword v1, v[8:9]"
LDS = "ds_read_b32 v0, v8"
SCALAR = "s_load_dword s0, s[8:9], 0"
USE = "v_mov_b32 v7, v0"
EXPERT = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2"

CASES = [
    ("gfx900", [LOAD, USE], STALE_READ),
    ("gfx900", [LOAD, "v_mov_b32 v0, 0"], LATE_WRITE),
    ("gfx900", [LOAD, OTHER, "s_waitcnt vmcnt(1)", USE], None),
    ("gfx900", [LOAD, OTHER, "s_waitcnt vmcnt(2)", USE], STALE_READ),
    ("gfx900", [LOAD, STORE, "s_waitcnt vmcnt(1)", USE], None),
    ("gfx1010", [LOAD, STORE, "s_waitcnt vmcnt(1)", USE], STALE_READ),
    ("gfx900", [LOAD, FLAT, "s_waitcnt vmcnt(1)", USE], STALE_READ),
    ("gfx1010", [LOAD, FLAT, "s_waitcnt vmcnt(1)", USE], None),
    ("gfx900", [LOAD, LOAD], None),
    ("gfx1200", [LOAD, LOAD], LATE_WRITE),
    ("gfx1100", [LOAD, "s_waitcnt lgkmcnt(0)", USE], STALE_READ),
    ("gfx1200", [LOAD, "s_waitcnt lgkmcnt(0)", USE], None),
    ("gfx900", [LDS, LDS], None),
    ("gfx900", [LDS, SCALAR, "s_waitcnt lgkmcnt(1)", USE], STALE_READ),
    ("gfx900", [LDS, SCALAR, "ds_read_b32 v1, v8", "s_waitcnt lgkmcnt(1)", USE], None),
    (
        "gfx900",
        [SCALAR, "s_load_dword s1, s[8:9], 0", "s_waitcnt lgkmcnt(1)", "s_mov_b32 s2, s0"],
        STALE_READ,
    ),
    ("gfx900", [LOAD, "s_cbranch_scc0 skip", OTHER, "skip: s_waitcnt vmcnt(1)", USE], STALE_READ),
    ("gfx900", [f"again: {USE}", LOAD, "s_cbranch_scc0 again"], STALE_READ),
    ("gfx900", ["exp mrt0 v0, v0, v0, v0", "s_mov_b64 exec, 0"], LOST_SOURCE),
    ("gfx900", ["exp mrt0 v0, v0, v0, v0", USE], None),
    ("gfx600", ["buffer_store_dword v0, off, s[0:3], 0", "v_mov_b32 v0, 0"], LOST_SOURCE),
    ("gfx700", ["buffer_store_dword v0, off, s[0:3], 0", "v_mov_b32 v0, 0"], None),
    ("gfx1200", ["global_load_d16_hi_b16 v0, v[8:9], off", "v_mov_b16 v1.l, v2.l"], None),
    ("gfx1100", ["global_load_d16_hi_b16 v0, v[8:9], off", "v_mov_b16 v1.l, v0.l"], STALE_READ),
    (
        "gfx1030",
        [f"image_sample {data}, v8, s[0:7], s[8:11] dmask:1 dim:1D" for data in ("v0", "off")]
        + ["s_waitcnt vmcnt(1)", "v_mov_b32 v1, v0"],
        None,
    ),
    ("gfx1100", ["scratch_store_b32 off, v0, s0", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"], RELEASE),
    ("gfx1250", [STORE, "v_mov_b32 v8, 0"], LOST_SOURCE),
    ("gfx1250", [STORE, "s_branch next", "next: v_mov_b32 v8, 0"], None),
    ("gfx1250", [LOAD, "s_wait_loadcnt 0", "v_mov_b32 v8, 0"], None),
    ("gfx1200", [EXPERT, "v_mov_b32 v2, 0", STORE], STALE_READ),
    ("gfx1200", ["v_mov_b32 v2, 0", STORE], None),
]


def kinds_of_fault(explorer, gpu, lines, hardware=WORST_CASE):
    (function,) = functions_in("\n".join(lines) + "\n", gpu)
    return {fault.kind for fault in explorer.faults_of(function, hardware)}


@pytest.mark.parametrize("explorer", [machine, starving])
@pytest.mark.parametrize(("gpu", "lines", "expected"), CASES)
def test_known_answers(explorer, gpu, lines, expected):
    assert kinds_of_fault(explorer, gpu, [*lines, "s_endpgm"]) == ({expected} if expected else set())


def test_a_full_counter_proves_a_return_only_if_it_stalls():
    lines = [LDS, *["ds_write_b32 v8, v9"] * 15, USE, "s_endpgm"]
    assert kinds_of_fault(starving, "gfx900", lines, BEST_CASE) == set()
    assert kinds_of_fault(starving, "gfx900", lines, WORST_CASE) == {STALE_READ}
    assert kinds_of_fault(starving, "gfx900", lines[:1] + lines[2:], BEST_CASE) == {STALE_READ}


def test_a_late_waits_for_its_caller_and_for_itself():
    def callee(*body):
        return kinds_of_fault(starving, "gfx900", [".type f,@function", "f:", *body, "s_setpc_b64 s[30:31]"])

    assert callee("s_waitcnt 0", USE) == set()
    assert callee(USE, "s_waitcnt 0") == {STALE_READ, LOST_SOURCE}
    assert callee("s_waitcnt 0", LOAD) == {RETURN}


def test_the_command_names_each_fault(tmp_path, capsys):
    good, bad = tmp_path / "good.s", tmp_path / "bad.s"
    good.write_text(f"{LOAD}\ns_waitcnt vmcnt(0)\n{USE}\ns_endpgm\n")
    bad.write_text(f"{LOAD}\n{USE}\ns_endpgm\n")
    assert run_files.main(["--mcpu=gfx900", str(good)]) == 0
    assert run_files.main(["--mcpu=gfx900", str(good), str(bad)]) == 1
    assert f"{bad}:2: stale read: vmcnt from line 1" in capsys.readouterr().out
    assert run_files.main(["--mcpu=gfx900", str(tmp_path / "missing.s")]) == 3


@pytest.mark.parametrize("name", ["steps", "operations", "conservative", "semantics", "machine", "starving"])
def test_the_machine_shares_only_the_opcode_tables(name):
    tree = ast.parse(Path(__file__).with_name(name + ".py").read_text())
    modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    assert {module.split(".")[1] for module in modules if module.startswith("wavefence")} == {"isa"}
