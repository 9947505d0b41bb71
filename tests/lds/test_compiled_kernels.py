"""Ordinary OpenCL kernels. Each is quiet as it stands, and has an error once a `B(n)` is no barrier."""

import re
import subprocess

import pytest
from marked_kernels import faults

import wavefence

PRELUDE = """
#define T ((int)__builtin_amdgcn_workitem_id_x())
#define SIZE ((int)__builtin_amdgcn_workgroup_size_x())
#define FENCE(scope) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope)
#define B(n) (n == DROP ? FENCE("wavefront") : (FENCE("workgroup"), __builtin_amdgcn_s_barrier(), FENCE("workgroup")))
kernel void k(global float *x, int n, local float *a, local float *b) {
    local float s[256];
"""  # noqa: E501

KERNELS = {
    "a transpose": "s[T] = x[T]; B(0); x[T] = s[255 - T];",
}


def compiled(llvm, body, drop, *flags):
    command = [llvm / "clang", "-x", "cl", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-mcpu=gfx942"]
    command += [f"-DDROP={drop}", *flags, "-S", "-o", "-", "-"]
    source = PRELUDE + body + "}"
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", KERNELS)
def test_each_barrier_is_needed_and_no_more(llvm, name):
    assert faults(compiled(llvm, KERNELS[name], -1), None) == []
    for drop in re.findall(r"B\((\d)\)", KERNELS[name]):
        racy = compiled(llvm, KERNELS[name], drop)
        assert "error" in {each.severity for each in faults(racy, None)}
        assert faults(wavefence.fix(racy).text, None) == []


def test_only_clang_s_callable_copy_of_a_kernel_goes_unjudged(llvm):
    text = compiled(llvm, "a[T] = x[T]; x[T] = a[T ^ 1];", -1)
    assert faults(text, None) == []
    renamed = text.replace("__clang_ocl_kern_imp_k", "other")
    assert [(each.function, each.rule) for each in faults(renamed, None)] == [("other", "race-undecided")]
