"""Damaged sources are read or refused, and never crash the reader or the fixer."""

import contextlib
import re

from assembly_sources import LOAD, USE, source
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wavefence

KERNEL = source(
    '.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack-" / .text / .globl k / .p2align 8 / .type k,@function',
    ".set r, 1+(2<<1) / n = r-4 / k: s_getpc_b64 s[4:5] / s_add_u32 s4, s4, f@rel32@lo+4",
    f"1: {LOAD} offset:8 glc ; load / s_waitcnt vmcnt(n) & lgkmcnt(0) /* wait */ / s_cbranch_vccz 1 / {USE}",
    "v_fma_f32 v[r], -|v1|, 0.5, s[r] clamp / s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s0 // mode",
    "v_mov_b32 v0, v1 quad_perm:[0,1,2,3] / s_cbranch_scc1 1b / s_endpgm / .fill 2, 4, 3212836864",
    ".rodata / .amdhsa_kernel k / .amdhsa_tg_split 0 / .end_amdhsa_kernel",
    ".amdgpu_metadata / .wavefront_size: 64 / .end_amdgpu_metadata",
)
PIECES = re.findall(r"\w+|\W", KERNEL)
ODD = [
    *"\"'\\#=:.,()[]{}|-@²é\r\t\0",
    "::",
    "/*",
    "*/",
    "1e999",
    "9" * 5000,
    "-1",
    ".if",
    ".macro",
    ".long",
    "",
]
damages = st.lists(
    st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(ODD) | st.sampled_from(PIECES), st.booleans()),
    min_size=1,
    max_size=3,
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(damages)
def test_a_damaged_source_is_refused_or_repaired(no_llvm, damage):
    pieces = PIECES.copy()
    for at, piece, is_added in damage:
        pieces[at] = piece + pieces[at] if is_added else piece
    content = None
    with contextlib.suppress(wavefence.InputError, wavefence.FixError):
        content = wavefence.fix("".join(pieces)).content
    assert content is None or wavefence.check(content).ok


def test_a_source_cut_off_anywhere_is_refused_or_read(no_llvm):
    outcomes = set()
    for end in range(len(PIECES) + 1):
        try:
            outcomes.add(wavefence.check("".join(PIECES[:end])).exit_status())
        except wavefence.InputError as error:
            outcomes.add(2)
            assert "\n" not in str(error)
    assert {0, 1, 2} <= outcomes
