"""A kernel's descriptor is the same from a flat source, from one with macros, and from llvm-mc's object."""

import random

import pytest
from assembly_sources import functions

from wavefence.ir.kernel import DeclaredAt
from wavefence.llvm.tools import find_tool

NEEDS_LLVM = ".if 1\n.endif\n"
FLAGS = """user_sgpr_dispatch_ptr user_sgpr_queue_ptr user_sgpr_kernarg_segment_ptr user_sgpr_dispatch_id
    user_sgpr_private_segment_size uses_dynamic_stack reserve_vcc system_sgpr_workgroup_id_x
    system_sgpr_workgroup_id_y system_sgpr_workgroup_id_z system_sgpr_workgroup_info"""
OLD = "user_sgpr_private_segment_buffer system_sgpr_private_segment_wavefront_offset"
FLAT_SCRATCH = OLD + " user_sgpr_flat_scratch_init reserve_flat_scratch"
GPU_FLAGS = {
    "gfx600": OLD,
    "gfx700": FLAT_SCRATCH,
    "gfx802": FLAT_SCRATCH,
    "gfx803": FLAT_SCRATCH,
    "gfx900": FLAT_SCRATCH,
    "gfx90a": FLAT_SCRATCH + " tg_split user_sgpr_kernarg_preload_length user_sgpr_kernarg_preload_offset",
    "gfx942": "enable_private_segment tg_split user_sgpr_kernarg_preload_length",
    "gfx1030": FLAT_SCRATCH + " wavefront_size32 workgroup_processor_mode",
    "gfx1201": "enable_private_segment wavefront_size32 workgroup_processor_mode",
    "gfx1250": "enable_private_segment named_barrier_count user_sgpr_kernarg_preload_length",
}


def assembled(text, gpu, triple="amdgcn-amd-amdhsa"):
    return find_tool("llvm-mc").output([f"-triple={triple}", f"-mcpu={gpu}", "-filetype=obj"], text.encode())


def kernel(name, settings):
    lines = "".join(f".amdhsa_{key} {value}\n" for key, value in settings.items())
    code = f".text\n.p2align 8\n.type {name},@function\n{name}:\ns_endpgm\n"
    return f"{code}.rodata\n.p2align 6\n.amdhsa_kernel {name}\n{lines}.end_amdhsa_kernel\n"


def random_settings(draw, gpu):
    optional = {name: draw.randrange(2) for name in f"{FLAGS} {GPU_FLAGS[gpu]}".split()}
    optional["system_vgpr_workitem_id"] = draw.randrange(3)
    for name in ("group_segment_fixed_size", "private_segment_fixed_size", "kernarg_size"):
        optional[name] = f"{draw.randrange(2, 999)}*4"
    settings = {name: value for name, value in optional.items() if draw.random() < 0.7}
    if "wavefront_size32" in optional:  # left out, it depends on how the assembler is run
        settings["wavefront_size32"] = optional["wavefront_size32"]
    settings.update(next_free_vgpr=draw.randrange(20, 200), next_free_sgpr=draw.randrange(80))
    return settings | ({"accum_offset": 4 * draw.randrange(1, 6)} if gpu in ("gfx90a", "gfx942") else {})


def kernels(content, gpu):
    return [function.kernel for function in functions(content, gpu)]


@pytest.mark.parametrize("gpu", GPU_FLAGS)
def test_all_three_readers_agree_with_llvm_mc(gpu):
    draw = random.Random(gpu)
    text = "".join(kernel(f"k{number}", random_settings(draw, gpu)) for number in range(30))
    flat, expanded = kernels(text, gpu), kernels(text + NEEDS_LLVM, gpu)
    assert len(flat) == 30
    assert [(each.key(), each.descriptor_lines) for each in flat] == [
        (each.key(), each.descriptor_lines) for each in expanded
    ]
    if gpu >= "gfx8" or len(gpu) > 6:  # older code cannot be disassembled
        rounded = [each.descriptor._replace(next_free_vgpr=None, next_free_sgpr=None) for each in flat]
        assert rounded == [each.descriptor for each in kernels(assembled(text, gpu), gpu)]


def test_values_and_defaults():
    settings = {"next_free_vgpr": 13, "next_free_sgpr": 11, "accum_offset": 8, "user_sgpr_dispatch_ptr": 1}
    settings |= {"user_sgpr_kernarg_segment_ptr": 1, "system_vgpr_workitem_id": 1}
    (info,) = kernels(kernel("k", settings), "gfx942")
    found = info.descriptor
    assert (found.vgprs, found.accum_offset, found.sgprs, found.group_segment_fixed_size) == (16, 8, 24, 0)
    assert (found.user_sgpr_count, found.first_sgpr("kernarg_segment_ptr")) == (4, 2)
    assert (found.system_sgprs, found.workitem_id_dimensions) == (("workgroup_id_x",), 2)
    assert info.descriptor_lines["next_free_sgpr"] == DeclaredAt("", 10)


@pytest.mark.parametrize("tail", ["", NEEDS_LLVM])
def test_a_setting_with_no_value_is_not_guessed(tail):
    settings = {"next_free_vgpr": 4, "next_free_sgpr": 4, "group_segment_fixed_size": "missing*4"}
    (info,) = kernels(kernel("k", settings) + tail, "gfx900")
    assert info.descriptor.group_segment_fixed_size is None
    assert info.descriptor.unevaluated == ("group_segment_fixed_size",)


def test_each_expansion_of_a_macro_has_its_own_values():
    settings = {"next_free_vgpr": "count", "next_free_sgpr": 4, "group_segment_fixed_size": "\\lds*count"}
    macro = ".macro make name, lds\n" + kernel("k_\\name", settings).replace("name:", "name\\():") + ".endm\n"
    found = kernels(macro + "count=3\nmake a, 100\ncount=5\nmake b, 1000\n", "gfx900")
    sizes = [(each.descriptor.next_free_vgpr, each.descriptor.group_segment_fixed_size) for each in found]
    assert sizes == [(3, 300), (5, 5000)]
    assert {each.descriptor_lines["next_free_vgpr"] for each in found} == {DeclaredAt("", 10)}


@pytest.mark.parametrize("name", ["k", "k.$1", '"k-1 x"', ".Lk"])
def test_a_parameter_with_no_backslash_and_any_name(name):
    settings = {"next_free_vgpr": "max(lds, 7)", "next_free_sgpr": 4, "group_segment_fixed_size": "lds*2"}
    (info,) = kernels(f".altmacro\n.macro make lds\n{kernel(name, settings)}.endm\nmake 100\n", "gfx900")
    assert (info.descriptor.next_free_vgpr, info.descriptor.group_segment_fixed_size) == (100, 200)


def test_a_version_2_header():
    fields = """granulated_workitem_vgpr_count=3 compute_pgm_rsrc1_sgprs=2 user_sgpr_count=6
        enable_sgpr_private_segment_buffer=1 enable_sgpr_kernarg_segment_ptr=1 enable_sgpr_workgroup_id_y=1
        enable_vgpr_workitem_id=2 workgroup_group_segment_byte_size=512 kernarg_segment_byte_size=24
        workitem_private_segment_byte_size=16 is_dynamic_callstack=1 is_ptr64=1"""
    header = "\n".join([".amd_kernel_code_t", *fields.split(), ".end_amd_kernel_code_t"])
    text = f".amdgpu_hsa_kernel k\nk:\n{header}\ns_endpgm\n"
    forms = [text, text + NEEDS_LLVM, assembled(text, "gfx900", "amdgcn-mesa-mesa3d")]
    (found,) = {kernels(form, "gfx900")[0].descriptor for form in forms}
    assert found[:4] == (512, 16, 24, True) and (found.vgprs, found.sgprs) == (16, 24)
    assert (found.first_sgpr("kernarg_segment_ptr"), found.system_sgprs) == (4, ("workgroup_id_y",))


@pytest.mark.parametrize("tail", ["", NEEDS_LLVM])
def test_metadata_keys_have_lines_and_equal_kernels_have_one_key(tail):
    text = "".join(kernel(name, {"next_free_vgpr": 4, "next_free_sgpr": 4}) for name in "abc")
    text += ".amdgpu_metadata\namdhsa.kernels:\n"
    for name, count in zip("abc", (4, 4, 5), strict=True):
        text += f"  - .symbol: {name}.kd\n\n    .args:\n      - .size: 4\n    .vgpr_count: {count}\n"
    first, second, third = kernels(text + ".end_amdgpu_metadata\n" + tail, "gfx900")
    assert len({first.key(), second.key()}) == 1 and first.key() != third.key()
    assert third.metadata_lines[".vgpr_count"] == DeclaredAt("", text.count("\n"))
    assert set(third.metadata_lines) == {".symbol", ".args", ".vgpr_count"}
