"""The size of the work-group reaches the LDS rules from a binary's metadata too."""

import subprocess

import pytest
from marked_kernels import faults, kernel

import wavefence

SOURCE = """
kernel __attribute__((reqd_work_group_size(SIZE, 1, 1))) void pass_on(global int *out) {
    unsigned address = 4 * __builtin_amdgcn_workitem_id_x();
    int value;
    __asm volatile("ds_write_b32 %1, %1\\n s_barrier\\n ds_read_b32 %0, %1 offset:512\\n s_waitcnt lgkmcnt(0)"
                   : "=v"(value) : "v"(address));
    *out = value;
}
"""


@pytest.mark.parametrize("output", ["-S", "-c"])
@pytest.mark.parametrize(("size", "expected"), [(64, []), (128, []), (256, [("lds-barrier", "error")])])
def test_a_read_two_waves_on_needs_more_than_two_waves(llvm, output, size, expected):
    command = [llvm / "clang", "-x", "cl", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O2"]
    command += [f"-DSIZE={size}", output, "-o", "-", "-"]
    built = subprocess.run(command, input=SOURCE.encode(), capture_output=True, check=True).stdout
    found = [each for each in wavefence.check(built).findings if each.function == "pass_on"]
    assert [(each.rule, each.severity) for each in found] == expected


@pytest.mark.parametrize(("size", "expected"), [(0, []), (32, []), (64, ["lds-copy"])])
def test_a_copy_that_overtakes_only_the_second_wave_s_read_needs_a_second_wave(size, expected):
    body = """global_wb | v_nop | v_lshlrev_b32 v1, 2, v0 | v_or_b32 v2, 0x80, v1
        ds_load_b32 v3, v1 | global_load_async_to_lds_b32 v2, v1, s[4:5]"""
    assert [each.rule for each in faults(kernel(body, size), "gfx1250", ignore=["race"])] == expected
