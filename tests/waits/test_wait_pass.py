"""What wait insertion adds besides waits, and where its default is safer than LLVM 22."""

import pytest
from support import mir, run_pass

from wavefence import InputError

PASS = "si-insert-waitcnts"
COMPAT = "--compat=llvm22"
END = "S_ENDPGM 0"
ENTRY_SEQUENCE = ["GLOBAL_WB 0, implicit $exec", "V_NOP_e32 implicit $exec"]
RELEASE = "S_SENDMSG 3, implicit $exec, implicit $m0"
MANY_VGPRS = "$vgpr200 = V_MOV_B32_e32 0, implicit $exec"
GLOBAL_STORE = "GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec"
SCRATCH_STORE = "SCRATCH_STORE_DWORD $vgpr0, $vgpr2, 0, 0, implicit $exec, implicit $flat_scr"
FLAT_STORE = "FLAT_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec, implicit $flat_scr"


def after_pass(lines, gpu, *flags, **options):
    return run_pass(PASS, mir("\n".join(lines), **options), gpu, *flags)


def test_gfx1250_kernels_open_with_the_entry_sequence():
    assert after_pass([END], "gfx1250") == [*ENTRY_SEQUENCE, END]


def test_the_entry_sequence_is_added_once():
    assert after_pass([*ENTRY_SEQUENCE, END], "gfx1250") == [*ENTRY_SEQUENCE, END]


@pytest.mark.parametrize(
    ("gpu", "flags"),
    [("gfx1201", []), ("gfx1250", [COMPAT]), ("gfx1250", ["-mattr=-requires-initial-unclause-vmem"])],
)
def test_the_entry_sequence_can_be_off(gpu, flags):
    assert after_pass([END], gpu, *flags) == [END]


def test_a_called_function_has_no_entry_sequence():
    assert not set(ENTRY_SEQUENCE) & set(after_pass(["SI_RETURN"], "gfx1250", entry=False))


@pytest.mark.parametrize(
    ("gpu", "ending"), [("gfx1030", []), ("gfx1100", ["S_NOP 0", RELEASE]), ("gfx1250", [RELEASE])]
)
def test_vgprs_are_released_while_stores_drain(gpu, ending):
    body = after_pass([MANY_VGPRS, GLOBAL_STORE, END], gpu)
    assert body[body.index(GLOBAL_STORE) + 1 :] == [*ending, END]


@pytest.mark.parametrize(
    ("lines", "flags", "releases"),
    [
        ([MANY_VGPRS, FLAT_STORE + " :: (store (s32), addrspace 1)"], [], True),
        ([MANY_VGPRS, FLAT_STORE], [], False),
        ([MANY_VGPRS, SCRATCH_STORE, GLOBAL_STORE], [], False),
        ([MANY_VGPRS, GLOBAL_STORE], ["-O0"], False),
        ([MANY_VGPRS], [], False),
        ([GLOBAL_STORE], [], False),
    ],
)
def test_when_vgprs_are_released(lines, flags, releases):
    assert (RELEASE in after_pass([*lines, END], "gfx1100", *flags)) == releases


def test_a_scratch_store_on_a_back_edge_stops_the_release():
    loop = ["bb.0:", MANY_VGPRS, GLOBAL_STORE, "bb.1:", "S_CBRANCH_SCC1 %bb.3, implicit $scc"]
    loop += ["bb.2:", SCRATCH_STORE, "S_BRANCH %bb.1", "bb.3:", END]
    assert RELEASE not in after_pass(loop, "gfx1100")
    assert RELEASE in after_pass(loop, "gfx1100", COMPAT)


LDS_WRITE = "DS_WRITE_B32_gfx9 $vgpr0, $vgpr2, 0, 0, implicit $exec"
DMA = "GLOBAL_LOAD_LDS_DWORD $vgpr0_vgpr1, 0, 0, implicit $m0, implicit $exec"


@pytest.mark.parametrize(
    ("gpu", "access", "soft", "hard"),
    [
        ("gfx942", LDS_WRITE, "S_WAITCNT_soft 112", "S_WAITCNT 49279"),
        ("gfx942", GLOBAL_STORE, "S_WAITCNT_soft 112", "S_WAITCNT 3952"),
        ("gfx942", DMA, "S_WAITCNT_lds_direct", "S_WAITCNT 3952"),
        ("gfx1100", GLOBAL_STORE, "S_WAITCNT_VSCNT_soft $sgpr_null, 0", "S_WAITCNT_VSCNT $sgpr_null, 0"),
        ("gfx1201", LDS_WRITE, "S_WAIT_DSCNT_soft 0", "S_WAIT_DSCNT 0"),
        ("gfx1201", GLOBAL_STORE, "S_WAIT_STORECNT_soft 0", "S_WAIT_STORECNT 0"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("after_fence", [[], ["bb.2:"]])
def test_a_fence_waits_for_what_comes_over_a_back_edge(gpu, access, soft, hard, after_fence):
    def waits(access, *flags):
        loop = [
            "bb.0:",
            "bb.1:",
            soft,
            *after_fence,
            access,
            "S_CBRANCH_SCC1 %bb.1, implicit $scc",
            "bb.3:",
            END,
        ]
        return [line for line in after_pass(loop, gpu, *flags) if line.startswith("S_WAIT")]

    assert waits(access) == [hard]
    assert waits(access, COMPAT) == []
    assert waits("S_NOP 0") == []


def test_a_fence_that_the_first_trip_needs_in_part_gains_the_rest():
    loop = ["bb.0:", GLOBAL_STORE, "bb.1:", "S_WAITCNT_soft 112", LDS_WRITE]
    loop += ["S_CBRANCH_SCC1 %bb.1, implicit $scc", "bb.2:", END]
    assert [line for line in after_pass(loop, "gfx942") if "WAIT" in line] == ["S_WAITCNT 112"]


def test_dynamic_vgprs_are_always_given_back():
    ir = 'define amdgpu_cs void @f() "amdgpu-dynamic-vgpr-block-size"="16" { ret void }'
    assert after_pass([END], "gfx1200", ir=ir) == ["S_ALLOC_VGPR 0, implicit-def $scc", END]
    assert after_pass([END], "gfx1200", "-O0", ir=ir) == [END]


def test_virtual_registers_are_refused_with_their_line():
    with pytest.raises(InputError, match="%0 is virtual") as caught:
        after_pass(["%0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec", END], "gfx900")
    assert caught.value.line == 7
