"""Without LLVM we read the instructions that LLVM makes of the same text, and write what it takes."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from assembly_sources import assemble, functions, instructions, source

from wavefence.formats.listing.linear import encoded_size
from wavefence.formats.syntax.spelling import spell
from wavefence.isa.registers import NULL

STATEMENTS = {
    "gfx803": """
        flat_atomic_add v0, v[2:3], v1 glc
        buffer_load_dword v1, v[2:3], s[4:7], s1 idxen offen offset:4095 slc
        ds_write2_b32 v1, v2, v3 offset0:4 offset1:8
        v_add_u32 v0, vcc, s1, v2
        v_mac_f32 v0, 0.5, v2
        v_madak_f32 v0, v1, v2, 0x1e+5
        v_mov_b32 v0, v1 quad_perm:[0,2,1,3] row_mask:0xa bound_ctrl:0
        v_add_f16 v0, v1, v2 dst_sel:WORD_1 src0_sel:BYTE_2
        v_interp_p1_f32 v0, v1, attr3.y
        image_sample v[0:2], v4, s[8:15], s[16:19] dmask:0x7
        exp mrt0 v0, v1, off, off done vm
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3
        s_sendmsg sendmsg(MSG_GS, GS_OP_EMIT, 1)""",
    "gfx942": """
        buffer_load_dword v1, s[4:7], 0 offen offset:16 sc1 lds
        global_load_lds_dword v[2:3], off
        global_atomic_add_f32 v0, v1, v2, s[0:1] sc0
        scratch_store_dwordx2 off, a[2:3], s3 offset:8
        v_mfma_f32_32x32x8f16 acc[0:15], v[0:1], v[2:3], acc[0:15] cbsz:1 abid:1
        v_accvgpr_write a3, 1
        v_pk_fma_f32 v[0:1], v[2:3], s[4:5], v[6:7] op_sel_hi:[1,0,1] neg_lo:[0,0,1]
        v_fma_f64 v[0:1], -|v[2:3]|, 1.0, neg(s[2:3]) clamp mul:2
        v_cmpx_lt_u32 s[2:3], 5, v0
        ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16)
        s_load_dwordx4 s[8:11], s[0:1], s2 offset:16
        s_mov_b32 m0, -17""",
    "gfx1030": """
        image_load v[0:3], [v4, v9, v6], s[0:7] dmask:0xf dim:SQ_RSRC_IMG_3D unorm
        v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo
        v_fma_f32 v0, 1234.5, s1, v2
        v_mov_b32 v0, v1 dpp8:[7,6,5,4,3,2,1,0]
        s_waitcnt_vscnt null, 3
        s_waitcnt_depctr depctr_vm_vsrc(0)""",
    "gfx1100": """
        v_dual_fmac_f32 v0, v1, v2 :: v_dual_mov_b32 v3, 0x1234
        v_add_f16 v0.h, v1.l, v2.h
        lds_param_load v1, attr2.z wait_vdst:3
        v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]
        s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(SALU_CYCLE_1)""",
    "gfx1250": """
        global_load_b128 v[0:3], v4, s[0:1] scale_offset th:TH_LOAD_NT scope:SCOPE_SYS
        global_atomic_add_u32 v0, v1, v2, s[0:1] th:TH_ATOMIC_RETURN
        tensor_load_to_lds s[0:3], s[4:11]
        s_wait_loadcnt_dscnt 0x102
        s_wait_alu depctr_va_vdst(0)
        s_mov_b64 s[0:1], 0x123456789
        v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v3""",
}


def facts(instruction):
    """LLVM decodes a scalar load's offset of 0 as the register `null`."""
    name = re.sub("_(IMM|SGPR)$", "", instruction.opcode.name)
    return name, instruction.reads & ~NULL.units, instruction.writes


@pytest.mark.parametrize("gpu", STATEMENTS)
def test_hand_written_spellings_are_read_sized_and_written_as_llvm_does(llvm, gpu):
    text = source(STATEMENTS[gpu], "s_endpgm")
    (flat,) = functions(text, gpu)
    binary = assemble(llvm, text, gpu)
    ours = instructions(text, gpu)
    theirs = functions(binary, gpu)[0].blocks[0].sites
    assert [facts(each) for each in ours] == [facts(site.instruction) for site in theirs]
    sizes = [after.address - site.address for site, after in pairwise(theirs)]
    assert [encoded_size(each, flat.target) for each in ours[:-1]] == sizes
    assert assemble(llvm, source(*[spell(each, flat.target) for each in ours]), gpu) == binary


@pytest.mark.parametrize("gpu", ["gfx803", "gfx90a", "gfx1030"])
@pytest.mark.parametrize("name", ["atomics", "calls", "long_branch"])
def test_compiler_output_has_the_same_flow_as_its_object(llvm, name, gpu):
    def flow(content):
        return [
            (function.name, function.is_entry, [facts(site.instruction) for site in block.sites])
            for function in functions(content, gpu)
            for block in function.blocks
        ]

    program = Path(__file__).parents[1] / "driver" / "ir" / f"{name}.ll"
    command = [llvm / "llc", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", program, "-o", "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert flow(text) == flow(assemble(llvm, text, gpu)) != []
