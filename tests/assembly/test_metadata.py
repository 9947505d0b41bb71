"""Kernel metadata, as YAML in a source and as MessagePack in an object."""

import pytest
from binary_files import assemble, kernel
from shared_context import CONTEXT

from wavefence.formats.load import Unit, open_unit, units_of
from wavefence.formats.metadata import Metadata
from wavefence.formats.program import ReadOptions
from wavefence.ir.kernel import KernelArgument, KernelMetadata

CODE = kernel("k", "s_endpgm")
BLOCK = """.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: !str k  // a comment
    .symbol: "k.kd"
    .args:
      - { .name: out, .offset: 0, .size: 010, .value_kind: global_buffer, .address_space: global }

    .kernarg_segment_size: 8 ; another
    .group_segment_fixed_size: 4096
    .private_segment_fixed_size: 16
    .kernarg_segment_align: 8
    .wavefront_size: 64
    .sgpr_count: 12
    .vgpr_count: 32
    .reqd_workgroup_size: [64, 2, 1]
    .max_flat_workgroup_size: SIZE
...
.end_amdgpu_metadata
"""
OUT = KernelArgument("out", 0, 8, "global_buffer", "global")
EXPECTED = KernelMetadata("k", 512, (64, 2, 1), 4096, 16, False, 8, 12, 32, None, 64, (OUT,))


def program_of(content):
    unit = Unit("k.s", content.encode()) if isinstance(content, str) else units_of("k.o", content)[0]
    return open_unit(unit, ReadOptions(mcpu="gfx900"), CONTEXT)


@pytest.mark.parametrize("form", ["flat", "macro", "condition", "object"])
def test_every_field_is_read(llvm, form):
    plain = BLOCK.replace("SIZE", "0x200")
    content = {
        "macro": CODE + ".macro describe n\n" + BLOCK.replace("SIZE", "\\n") + ".endm\ndescribe 512\n",
        "condition": f"{CODE}.if 1\n{plain}.else\n{BLOCK.replace('SIZE', '64')}.endif\n",
    }.get(form, CODE + plain)
    program = program_of(assemble(content, "gfx900") if form == "object" else content)
    (function,) = program.functions()
    assert (function.kernel.metadata, function.kernel.most_work_items, program.gaps) == (EXPECTED, 128, [])


@pytest.mark.parametrize("ending", ["", ".if 1\n.endif\n"])
@pytest.mark.parametrize(
    ("size", "line"), [("many", 1), ("-1", 1), ("[1]", 1), ("a: b", 18), ("[" * 9999, 18)]
)
def test_yaml_that_cannot_be_read_is_reported_with_its_line(llvm, ending, size, line):
    (gap,) = program_of(BLOCK.replace("SIZE", size) + CODE + ending).gaps
    assert gap.reason.startswith("cannot read the metadata") and gap.line == line


def test_a_damaged_note_is_reported(llvm):
    content = assemble(CODE + BLOCK.replace("SIZE", "512"), "gfx900")
    (gap,) = program_of(content.replace(b"\xa7.symbol", b"\xc1.symbol")).gaps
    assert gap.reason == "cannot read the metadata: it is not valid MessagePack"


def test_each_kernel_gets_its_own_size_and_may_borrow_by_an_alias():
    metadata = Metadata()
    kernels = "{.symbol: a.kd}, {.symbol: b.kd, KEY: &n 64}, {KEY: *n, .symbol: 'c.kd'}"
    metadata.add_yaml(f"amdhsa.kernels: [{kernels.replace('KEY', '.max_flat_workgroup_size')}]", 1)
    assert {name: each.most_work_items() for name, each in metadata.kernels.items()} == {
        "a": 0,
        "b": 64,
        "c": 64,
    }


def test_a_shader_s_wave_size_is_read():
    metadata = Metadata()
    metadata.add_yaml("amdpal.pipelines:\n  - .hardware_stages:\n      .cs: {.wavefront_size: 0x40}", 1)
    assert (metadata.wave_sizes, metadata.gaps) == ({64}, [])
