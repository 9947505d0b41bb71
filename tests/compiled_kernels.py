"""Small HIP programs with a known fault, and Clang to compile them."""

from pathlib import Path

from wavefence.llvm.tools import find_tool

HELPERS = """\
#define KERNEL __attribute__((global, amdgpu_flat_work_group_size(1, 64)))
#define DEVICE __attribute__((device, always_inline)) inline
DEVICE float fetch(const float *p) {
  float v;
  asm volatile("global_load_dword %0, %1, off" : "=v"(v) : "v"(p) : "memory");
  return v;
}
template <int N> DEVICE void await(float &v) { asm volatile("s_waitcnt vmcnt(%1)" : "+v"(v) : "n"(N)); }
DEVICE float square(float v) { return v * v; }
DEVICE float power(float v) { return square(v); }
"""
# The load on line 4 is read on line 6, through helpers.h's lines 10 and 9.
LOOSE_WAIT = """\
#include "lib/helpers.h"
namespace demo {
template <int N> KERNEL void scale(const float *a, float *b) {
  float x = fetch(a + __builtin_amdgcn_workitem_id_x());
  await<N>(x);
  *b = power(x);
}
template KERNEL void scale<0>(const float *, float *);
template KERNEL void scale<1>(const float *, float *);
}
"""


def hip(source, output, *flags, gpu="gfx942"):
    """Compiles for the device, in the working folder."""
    Path("lib").mkdir(exist_ok=True)
    Path("lib/helpers.h").write_text(HELPERS)
    Path("k.hip").write_text(source)
    common = ["-x", "hip", "-nogpulib", "-nogpuinc", "-O2", "--cuda-device-only", f"--offload-arch={gpu}"]
    find_tool("clang").output(
        [*common, "-S" if output.endswith(".s") else "-c", *flags, "k.hip", "-o", output]
    )
    return Path(output)
