"""The expected sequences are those of AMDGPUUsage's "Memory Model"."""

import pytest
from support import mir, run_pass

from wavefence.cli.main import main

LOAD = "$vgpr0 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec"
STORE = "GLOBAL_STORE_DWORD $vgpr2_vgpr3, $vgpr0, 0, 0, implicit $exec"
ATOMIC = "GLOBAL_ATOMIC_ADD $vgpr2_vgpr3, $vgpr0, 0, 0, implicit $exec"
LDS_LOAD = "$vgpr0 = DS_READ_B32_gfx9 $vgpr1, 0, 0, implicit $exec"
ACQUIRE, RELEASE = 4, 5
SYSTEM, AGENT, WORKGROUP = 1, 2, 3  # in a file that names no scope


def legalized(body, gpu, *flags, ir=""):
    """Each instruction as its opcode and last immediate, which is a count or a cache policy."""
    short = []
    for line in run_pass("si-memory-legalizer", mir(body, ir=ir), gpu, *flags):
        words = line.partition(" ::")[0].rpartition(" = ")[2].replace(",", "").split()
        short.append(" ".join([words[0], *[word for word in words if word.isdigit()][-1:]]))
    return short


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ("gfx900", ["GLOBAL_LOAD_DWORD 1", "S_WAITCNT_soft 3952", "BUFFER_WBINVL1_VOL"]),
        ("gfx942", ["GLOBAL_LOAD_DWORD 16", "S_WAITCNT_soft 3952", "BUFFER_INV 16"]),
        ("gfx1030", ["GLOBAL_LOAD_DWORD 5", "S_WAITCNT_soft 16240", "BUFFER_GL1_INV", "BUFFER_GL0_INV"]),
        ("gfx1100", ["GLOBAL_LOAD_DWORD 1", "S_WAITCNT_soft 1015", "BUFFER_GL1_INV", "BUFFER_GL0_INV"]),
        ("gfx1200", ["GLOBAL_LOAD_DWORD 16", "S_WAIT_LOADCNT_soft 0", "GLOBAL_INV 16"]),
    ],
)
def test_an_acquiring_load_bypasses_waits_and_invalidates(gpu, expected):
    assert legalized(f'{LOAD} :: (load syncscope("agent") acquire (s32), addrspace 1)', gpu) == expected


def test_a_releasing_store_writes_back_and_waits_first():
    assert legalized(
        f'{STORE} :: (store syncscope("agent-one-as") release (s32), addrspace 1)', "gfx1250"
    ) == [
        "S_WAIT_LOADCNT_soft 0",
        "S_WAIT_STORECNT_soft 0",
        "GLOBAL_WB 16",
        "S_WAIT_LOADCNT_soft 0",
        "S_WAIT_STORECNT_soft 0",
        "S_WAIT_XCNT_soft 0",
        "GLOBAL_STORE_DWORD 16",
    ]


def test_a_failure_ordering_adds_its_steps():
    body = f'{ATOMIC} :: (load store syncscope("agent") monotonic acquire (s32), addrspace 1)'
    assert legalized(body, "gfx1200") == ["GLOBAL_ATOMIC_ADD 16", "S_WAIT_STORECNT_soft 0", "GLOBAL_INV 16"]


@pytest.mark.parametrize(("gpu", "policy"), [("gfx1200", 16), ("gfx1250", 8)])
def test_cluster_scope_is_agent_scope_without_clusters(gpu, policy):
    body = f'{LOAD} :: (load syncscope("cluster") monotonic (s32), addrspace 1)'
    assert legalized(body, gpu) == [f"GLOBAL_LOAD_DWORD {policy}"]


@pytest.mark.parametrize(("scope", "policy"), [("wavefront", 16), ("one-as", 24)])
def test_a_cooperative_atomic_has_at_least_device_scope(scope, policy):
    body = f'{LOAD} :: ("amdgpu-cooperative" load syncscope("{scope}") monotonic (s32), addrspace 1)'
    assert legalized(body, "gfx1250") == [f"GLOBAL_LOAD_DWORD {policy}"]


def test_lds_needs_a_wait_only_to_order_other_spaces():
    access = LDS_LOAD + ' :: (load syncscope("{}") acquire (s32), addrspace 3)'
    assert legalized(access.format("workgroup-one-as"), "gfx900") == ["DS_READ_B32_gfx9 0"]
    assert legalized(access.format("workgroup"), "gfx900") == ["DS_READ_B32_gfx9 0", "S_WAITCNT_soft 49279"]


def test_modes_change_workgroup_scope():
    fence = f"ATOMIC_FENCE {ACQUIRE}, {WORKGROUP}"
    assert legalized(fence, "gfx942") == ["S_WAITCNT_soft 49279"]
    assert legalized(fence, "gfx942", "-mattr=+tgsplit") == ["S_WAITCNT_soft 112", "BUFFER_INV 1"]
    assert legalized(fence, "gfx1200")[-1] == "GLOBAL_INV 8"
    assert legalized(fence, "gfx1200", "-mattr=+cumode") == ["S_WAIT_DSCNT_soft 0"]


def test_triple_and_option_change_the_invalidation():
    fence = f"ATOMIC_FENCE {ACQUIRE}, {AGENT}"
    assert legalized(fence, "gfx900", "-mtriple=amdgcn-amd-amdpal")[1:] == ["BUFFER_WBINVL1"]
    assert legalized(fence, "gfx900", "-amdgcn-skip-cache-invalidations")[1:] == []


def test_fences_number_scopes_in_the_order_of_the_file():
    ir = 'define void @f() {\n  fence syncscope("wavefront") acquire\n  ret void\n}'
    assert legalized(f"ATOMIC_FENCE {ACQUIRE}, 2", "gfx900", ir=ir) == []


def test_metadata_narrows_a_fence_and_an_unknown_space_is_a_warning(capsys):
    ir = """
        define void @f() { ret void }
        !0 = !{!"amdgpu-synchronize-as", !"local"}
        !1 = !{!"amdgpu-synchronize-as", !"image"}
        !2 = !{!0, !1}
    """
    assert legalized(f"ATOMIC_FENCE {RELEASE}, {SYSTEM}, mmra !2", "gfx1200", ir=ir) == [
        "S_WAIT_DSCNT_soft 0"
    ]
    warning = "in function f void (): unknown address space 'image'; expected one of 'global', 'local'"
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize(
    ("gpu", "flags", "policy"),
    [
        ("gfx900", "non-temporal", 3),
        ("gfx942", "volatile non-temporal", 17),
        ("gfx1100", "non-temporal", 6),
        ("gfx1200", "volatile non-temporal", 25),
        ("gfx1200", 'non-temporal "amdgpu-last-use"', 3),
    ],
)
def test_policies_of_plain_loads(gpu, flags, policy):
    assert legalized(f"{LOAD} :: ({flags} load (s32), addrspace 1)", gpu)[0] == f"GLOBAL_LOAD_DWORD {policy}"


def test_an_access_that_is_not_described_is_taken_to_be_the_strongest():
    expected = ["S_WAITCNT_soft 112", "GLOBAL_LOAD_DWORD 1", "S_WAITCNT_soft 112", "BUFFER_WBINVL1_VOL"]
    assert legalized(LOAD, "gfx900") == expected


def test_every_unsupported_access_of_a_file_is_reported(tmp_path, capsys):
    ir = """
        define i32 @f(ptr addrspace(1) byref(<2 x i32>) align 8 %p, <2 x half> inreg %h) { ret i32 0 }
        !0 = !DIFile(filename: "k.cl", directory: "")
        !1 = distinct !DISubprogram(name: "f", file: !0)
    """
    first = f"""
        {LOAD} :: (load syncscope("galaxy") acquire (s32), addrspace 1)
        {LOAD}, debug-location !DILocation(line: 7, column: 2, scope: !1) :: (load acquire (s32), addrspace 4)
    """
    path = tmp_path / "bad.mir"
    path.write_text(mir(first, ir=ir) + mir(f"ATOMIC_FENCE {ACQUIRE}, 99").replace("name: f", "name: g"))
    assert main(["llc", "-mcpu=gfx900", "-run-pass=si-memory-legalizer", str(path), "-o", "-"]) != 0
    printed = capsys.readouterr()
    in_f = "in function f i32 (ptr addrspace(1), <2 x half>)"
    assert printed.out == ""
    assert printed.err.splitlines() == [
        f"{path}:14: error: <unknown>:0:0: {in_f}: Unsupported non-inclusive atomic synchronization scope",
        f"{path}:15: error: k.cl:7:2: {in_f}: Unsupported atomic address space",
        f"{path}:23: error: <unknown>:0:0: in function g void (): Unsupported atomic synchronization scope",
    ]
