"""What a code object says about its GPU, its functions and their addresses."""

import re
import struct
import subprocess

import pytest
from binary_files import assemble, function, functions, kernel, programs, texts

from wavefence.errors import FixError, InputError
from wavefence.formats.load import open_unit, units_of
from wavefence.formats.program import ReadOptions
from wavefence.ir.function import NO_INSTRUCTION
from wavefence.isa import kinds
from wavefence.isa.target import gpu_names, is_in_llvm22

CALLER = kernel(
    "caller",
    """
    s_getpc_b64 s[4:5]
    s_add_u32 s4, s4, callee@rel32@lo+4
    s_addc_u32 s5, s5, callee@rel32@hi+12
    s_swappc_b64 s[30:31], s[4:5]
    s_endpgm
    """,
)
CALLEE = function("callee", "s_waitcnt 0\ns_trap 2")


def linked(llvm, tmp_path, content, *flags):
    (tmp_path / "in.o").write_bytes(content)
    subprocess.run([llvm / "ld.lld", "-shared", *flags, "-o", "out.so", "in.o"], cwd=tmp_path, check=True)
    return (tmp_path / "out.so").read_bytes()


def with_machine(content, number):
    return content[:48] + bytes([number]) + content[49:]


def test_every_gpu_is_known_by_its_header(llvm, tmp_path):
    empty = assemble("")
    numbers = {programs(with_machine(empty, number))[0].gpu: number for number in range(1, 0x100)}
    assert set(numbers) == {"", *gpu_names()}
    paths = [tmp_path / gpu for gpu in gpu_names() if is_in_llvm22(gpu)]
    for path in paths:
        path.write_bytes(with_machine(empty, numbers[path.name]))
    headers = subprocess.check_output([llvm / "llvm-readelf", "-h", *paths], text=True)
    assert re.findall(r"Flags: .*?(gfx[\w-]+)", headers) == [path.name for path in paths]


@pytest.mark.parametrize(("mattr", "may_replay"), [("", True), ("+xnack", True), ("-xnack", False)])
def test_xnack_comes_from_the_header(mattr, may_replay):
    (code,) = functions(assemble("s_endpgm", "gfx90a", f"-mattr={mattr}"), mcpu="gfx1100")
    assert (code.target.gpu, code.target.may_replay) == ("gfx90a", may_replay)


def test_each_kernel_has_the_modes_of_its_descriptor():
    source = kernel("a", "s_endpgm", "workgroup_processor_mode 0") + kernel("b", "s_endpgm")
    assert [each.target.has("cumode") for each in functions(assemble(source, "gfx1100"))] == [True, False]
    source = kernel("a", "s_endpgm", "accum_offset 4", "tg_split 1") + kernel(
        "b", "s_endpgm", "accum_offset 4"
    )
    assert [each.target.has("tgsplit") for each in functions(assemble(source))] == [True, False]


@pytest.mark.parametrize(("size", "mask"), [(32, "vcc_lo"), (64, "vcc")])
def test_a_function_has_the_wave_size_of_the_kernels(size, mask):
    compare = f"v_cmp_eq_u32_e32 {mask}, v0, v1"
    source = kernel("k", f"{compare}\ns_endpgm") + function("f", f"{compare}\ns_setpc_b64 s[30:31]")
    found = functions(assemble(source, "gfx1030", f"-mattr=+wavefrontsize{size}"))
    assert [(each.target.wave32, texts(each)[0]) for each in found] == [(size == 32, compare)] * 2


@pytest.mark.parametrize("is_linked", [False, True])
def test_addresses_and_text_are_those_of_objdump(llvm, tmp_path, is_linked):
    content = assemble(CALLER + CALLEE, "gfx906")
    content = linked(llvm, tmp_path, content) if is_linked else content
    (tmp_path / "shown").write_bytes(content)
    shown = subprocess.check_output([llvm / "llvm-objdump", "-d", tmp_path / "shown"], text=True)
    expected = {int(address, 16): text for text, address in re.findall(r"\t(.*?) *// (\w+):", shown)}
    caller, callee = functions(content)
    sites = [site for each in (caller, callee) for block in each.blocks for site in block.sites]
    assert len(sites) == 7 and all(expected[site.address] == site.instruction.text for site in sites)
    assert (caller.is_entry, callee.is_entry, caller.gaps) == (True, False, [])


def test_a_call_finds_its_callee_in_another_section():
    source = CALLER + CALLEE.replace(".text", '.section .text.callee,"ax"')
    caller, callee = functions(assemble(source, "gfx906"))
    assert caller.blocks[0].sites[-1].instruction.kind & kinds.CALL
    assert (callee.is_entry, callee.blocks[0].sites[0].address) == (False, 0)


def test_a_stripped_function_is_checked_as_a_subroutine(llvm, tmp_path):
    callee = function("callee", "v_writelane_b32 v9, s30, 0\nv_readlane_b32 s30, v9, 0\ns_setpc_b64 s[30:31]")
    (code,) = functions(linked(llvm, tmp_path, assemble(callee + CALLER, "gfx906"), "--strip-all"))
    assert not code.gaps and sorted(texts(code))[-2:] == [
        "v_readlane_b32 s30, v9, 0",
        "v_writelane_b32 v9, s30, 0",
    ]


def test_a_kernel_is_found_by_its_descriptor_alone(llvm, tmp_path):
    source = kernel("a", "s_endpgm") + kernel("b", "s_nop 2\ns_endpgm")
    (tmp_path / "exports").write_text("{ global: *.kd; local: *; };")
    content = linked(llvm, tmp_path, assemble(source, "gfx906"), "--strip-all", "--version-script=exports")
    assert [(each.name, texts(each)[0]) for each in functions(content)] == [
        ("a", "s_endpgm"),
        ("b", "s_nop 2"),
    ]


def test_an_untyped_global_label_is_a_function_unless_code_runs_through_it():
    source = ".globl a, inside, b\na: s_nop 1\ninside: s_endpgm\nb: s_nop 2\ns_endpgm"
    assert [(each.name, len(texts(each))) for each in functions(assemble(source))] == [("a", 2), ("b", 2)]


def test_a_version_2_kernel_starts_after_its_header():
    header = ".fill 4, 4, 1\n.quad 256\n.fill 58, 4, 0\n"
    source = f".amdgpu_hsa_kernel k\nk:\n{header}s_nop 1\ns_endpgm"
    (code,) = functions(assemble(source, "gfx900", "-triple=amdgcn-mesa-mesa3d"))
    assert (code.name, texts(code), code.blocks[0].sites[0].address) == ("k", ["s_nop 1", "s_endpgm"], 256)


def test_padding_after_a_shader_that_falls_off_its_end_is_not_code():
    (code,) = functions(assemble(function("shader", "v_mov_b32 v0, 1") + ".fill 8, 4, 0"))
    assert (len(texts(code)), code.gaps) == (1, [])


def test_nothing_after_an_undecodable_word_is_read_but_what_a_branch_reaches():
    source = "s_cbranch_scc0 on\n.long 0xffffffff, 0\ns_nop 7\non: s_nop 1\ns_endpgm"
    (code,) = functions(assemble(source))
    assert texts(code)[1:] == ["s_nop 1", "s_endpgm"]
    assert [(gap.address, gap.reason) for gap in code.gaps] == [
        (4, "LLVM cannot decode 0xffffffff 0x00000000 for gfx942")
    ]


def test_data_that_is_branched_over_does_not_hide_the_code_after_it():
    first_half_of_an_instruction = ".long 0x7e0002ff"
    (code,) = functions(
        assemble(f"s_branch on\n{first_half_of_an_instruction}\non: s_nop 1\ns_nop 2\ns_endpgm")
    )
    assert not code.gaps and sorted(texts(code)) == ["s_branch 1", "s_endpgm", "s_nop 1", "s_nop 2"]


def test_an_instruction_cut_short_by_the_end_of_the_code_is_a_gap():
    (code,) = functions(assemble("s_nop 1\n.long 0x7e0002ff"))
    assert [gap.address for gap in code.gaps] == [4]


@pytest.mark.parametrize("gpu", ["gfx600", "gfx700"])
def test_gpus_that_llvm_cannot_decode_are_unchecked(gpu):
    (program,) = programs(assemble("s_endpgm", gpu))
    assert list(program.functions()) == [] and f"no disassembler for {gpu}" in program.gaps[0].reason


def test_an_unknown_gpu_is_unchecked_and_a_missing_one_is_asked_for():
    assert "does not know" in programs(with_machine(assemble("s_endpgm"), 0x7F))[0].gaps[0].reason
    with pytest.raises(InputError, match="--mcpu"):
        programs(with_machine(assemble("s_endpgm"), 0))
    assert programs(with_machine(assemble("s_endpgm"), 0), mcpu="gfx900")[0].gpu == "gfx900"


@pytest.mark.parametrize(
    ("offset", "layout", "value", "complaint"),
    [
        (40, "<Q", 0, "no section headers"),
        (40, "<Q", 1 << 63, "cut off or corrupt: the section headers"),
        (58, "<H", 3, "3 bytes each"),
        (60, "<H", 999, "cut off or corrupt: the section headers"),
        (62, "<H", 77, "refers to section 77"),
    ],
)
def test_a_corrupt_header_is_named(offset, layout, value, complaint):
    content = bytearray(assemble("s_endpgm"))
    struct.pack_into(layout, content, offset, value)
    with pytest.raises(InputError, match=rf"^test\.bin: .*{complaint}"):
        programs(bytes(content))


def test_a_binary_is_never_patched():
    with pytest.raises(FixError, match="never patched"):
        programs(assemble("s_endpgm"))[0].edited([])


def test_a_file_with_no_code_is_no_member_though_its_name_ends_in_a_bracket():
    (unit,) = units_of("kernel (1)", assemble(".data\n.long 1"))
    assert [gap.reason for gap in open_unit(unit, ReadOptions()).gaps] == [NO_INSTRUCTION]
