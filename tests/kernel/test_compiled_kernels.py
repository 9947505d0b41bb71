"""What clang and llc make is quiet, and is flagged once something that it declares is taken away."""

import re
import subprocess

import pytest
from declared_kernels import GPUS, assembled, fixed, verdicts

SOURCE = """
kernel void k(global float *out, global float4 *in, int n, short step) {
    float4 sums[4] = {0};
    volatile float stack[8];
    int id = __builtin_amdgcn_workitem_id_x() + n * __builtin_amdgcn_workgroup_id_y();
    for (int i = 0; i < n && in[i].x != id; i += step)
        for (int j = 0; j < 4; j++) sums[j] += in[id + i * j] * in[j];
    stack[7] = sums[0].x;
    for (int j = 0; j < 4; j++) out[id + j] = sums[j].x * sums[j].y + sums[j].z * sums[j].w + stack[7];
}
"""
CALLER = """
define internal void @callee() noinline {
  call void asm sideeffect "v_mov_b32 v60, 0", "~{v60}"()
  ret void
}
define amdgpu_kernel void @k(ptr %p) {
  call void @callee()
  %old = atomicrmw add ptr %p, i64 1 monotonic
  ret void
}
"""


def output(command, text):
    return subprocess.run(
        [*command, "-o", "-", "-"], input=text, text=True, capture_output=True, check=True
    ).stdout


def compiled(llvm, gpu, level):
    command = [llvm / "clang", "-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-nogpulib"]
    return output([*command, level, "-S"], SOURCE)


def lowered(text, names, value):
    return re.sub(rf"(?m)^(\s*\.(?:amdhsa_)?(?:{names}):?\s+)\S.*", rf"\g<1>{value}", text)


def errors(source):
    return {rule for severity, rule in verdicts(source) if severity == "error"}


@pytest.mark.parametrize("gpu", GPUS)
def test_clang(llvm, gpu):
    text = compiled(llvm, gpu, "-O2")
    assert verdicts(text) == []
    few_vgprs = lowered(text, "next_free_vgpr|accum_offset|vgpr_count", 4)
    assert errors(few_vgprs) == {"vgpr-count"}
    assert verdicts(fixed(few_vgprs)) == []
    if gpu != "gfx700":
        assert verdicts(assembled(llvm, text, gpu)) == []
        assert errors(assembled(llvm, few_vgprs, gpu)) == {"vgpr-count"}
    assert errors(lowered(text, "next_free_sgpr", 1)) == ({"sgpr-count"} if len(gpu) == 6 else set())
    assert errors(lowered(text, "kernarg_size|kernarg_segment_size", 16)) == {"kernarg-size"}
    assert errors(lowered(text, "private_segment_fixed_size", 0)) == {"scratch"}
    assert errors(lowered(text, "system_sgpr_workgroup_id_[yz]", 0)) == {"undefined"}
    assert errors(text.replace("s_endpgm", "")) == {"end"}


@pytest.mark.parametrize("gpu", ["gfx900", "gfx942", "gfx1201"])
def test_unoptimized_code_is_quiet(llvm, gpu):
    assert verdicts(compiled(llvm, gpu, "-O0")) == []


@pytest.mark.parametrize("gpu", ["gfx803", "gfx90a", "gfx942", "gfx1100", "gfx1250"])
def test_the_registers_of_a_callee_count(llvm, gpu):
    text = output([llvm / "llc", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={gpu}"], CALLER)
    assert verdicts(text) == verdicts(assembled(llvm, text, gpu)) == []
    assert errors(lowered(text, "next_free_vgpr|accum_offset", 48)) == {"vgpr-count"}
