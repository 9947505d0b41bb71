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
    "an atomic that becomes a compare-and-swap loop": """
        if (T < 4) s[T] = 0;
        B(0); __scoped_atomic_fetch_nand((local int *)s + T % 4, (int)x[T], __ATOMIC_RELAXED, 2); B(1);
        x[T] = s[0];""",
    "a sweep that breaks out": """
        local float r[256];
        for (int i = 0;; i++) {
            if (T > i) r[T] = s[T ^ 64] + x[i];
            B(0); if (i == n) break;
            if (T > i) s[T] = r[T];
            B(1);
        }
        x[T] = r[T];""",
    "a reduction that reads the group's size": """
        s[T] = x[T]; B(0);
        for (int h = SIZE / 2; h; h /= 2) { if (T < h) s[T] += s[T + h]; B(1); }
        x[T] = s[0];""",
    "buffers that the launch allocates": """
        a[T] = x[T]; B(0); b[T] = a[255 - T]; s[T] = x[256 + T]; B(1); x[T] = b[T ^ 64] + s[T ^ 64];""",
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
    for name in ("other", "__clang_ocl_kern_imp_of_no_kernel"):
        renamed = text.replace("__clang_ocl_kern_imp_k", name)
        assert [(each.function, each.rule) for each in faults(renamed, None)] == [(name, "race-undecided")]


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx1201"])
@pytest.mark.parametrize("version", [4, 5])
def test_the_code_reads_the_size_that_is_given(llvm, gpu, version):
    body = "s[T] = x[T]; x[T] = ((volatile local float *)s)[T ^ SIZE / 4];"
    text = compiled(llvm, body, -1, f"-mcpu={gpu}", f"-mcode-object-version={version}")
    assert faults(text, None, workgroup_size=64) == []
    assert [each.rule for each in faults(text, None, workgroup_size=256)] == ["race-raw"]
    (doubt,) = faults(text.replace("max_flat_workgroup_size: 256", "max_flat_workgroup_size: 1024"), None)
    assert "--workgroup-size" in doubt.message


def test_a_pointer_that_may_be_either_buffer_meets_both(llvm):
    body = "a[T] = x[T]; x[T] = ((volatile local float *)(x[T] > 0 ? a : b))[T ^ 64];"
    assert faults(compiled(llvm, body, -1), None)


def test_a_tile_loop_with_a_short_last_tile_is_quiet(llvm):
    body = """float sum = 0;
        for (int at = 0; at < n; at += 256) {
            if (at + T < n) s[T] = x[at + T];
            B(0);
            _Pragma("unroll 8") for (int j = 0; j < __builtin_elementwise_min(256, n - at); j++) sum += s[j];
            B(1);
        }
        x[T] = sum;"""
    assert faults(compiled(llvm, body, -1), None) == []
    assert faults(wavefence.fix(compiled(llvm, body, 0)).text, None) == []
    assert faults(compiled(llvm, body, 1), None)


@pytest.mark.parametrize(
    "body",
    [
        "float *local p; if (!T) p = s; B(1); p[T] = x[T]; B(0); x[T] = s[255 - T];",
        "float *volatile p = s; p[T] = x[T]; B(0); x[T] = s[255 - T];",
        "float *p = s; for (int i = 0; i < n; i++) { if (x[T + i]) p = x + i; p[T] = 1; } x[T] = s[255 - T];",
    ],
)
def test_a_generic_pointer_that_is_lost_may_lead_to_lds(llvm, body):
    assert faults(compiled(llvm, body, 0, "-cl-std=CL2.0"), None)


@pytest.mark.parametrize("gpu", ["gfx1201", "gfx1250"])
@pytest.mark.parametrize("end", ["n", "__builtin_elementwise_min(n, 1 << 20)"])
def test_the_group_s_id_and_a_clamped_size_may_bound_a_loop_and_its_lanes(llvm, gpu, end):
    body = f"""for (int at = __builtin_amdgcn_workgroup_id_x() * 256; at < {end}; at += 4096) {{
            if (at + T < {end}) s[T] = x[at + T];
            B(0);
            if (at + T < {end}) x[at + T] = s[255 - T];
            B(1);
        }}"""
    safe, racy = [compiled(llvm, body, drop, f"-mcpu={gpu}") for drop in (-1, 0)]
    assert faults(safe, None, select=["race"]) == []
    assert "race-raw" in {each.rule for each in faults(racy, None)}
