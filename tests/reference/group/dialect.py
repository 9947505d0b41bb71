"""How each GPU spells what the generator needs, and the descriptor and metadata round a kernel's code."""

import re
from math import prod

GPUS = ("gfx900", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250")
LDS_BYTES = 65536

_FILE = """\
.amdgcn_target "amdgcn-amd-amdhsa--{gpu}"
.text
.globl kernel
.p2align 8
.type kernel,@function
kernel:
{code}
.Lend:
.size kernel, .Lend-kernel
.rodata
.p2align 6
.amdhsa_kernel kernel
  .amdhsa_group_segment_fixed_size {lds}
  .amdhsa_kernarg_size 24
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_vgpr_workitem_id {last_dimension}
  .amdhsa_next_free_vgpr 48
  .amdhsa_next_free_sgpr 80
{extra}.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: kernel
    .symbol: kernel.kd
    .args:
      - {{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}
      - {{.offset: 8, .size: 4, .value_kind: by_value}}
      - {{.offset: 12, .size: 4, .value_kind: by_value}}
      - {{.offset: 16, .size: 4, .value_kind: by_value}}
      - {{.offset: 20, .size: 4, .value_kind: by_value}}
    .kernarg_segment_size: 24
    .kernarg_segment_align: 8
    .group_segment_fixed_size: {lds}
    .private_segment_fixed_size: 0
    .wavefront_size: {wave_size}
    .sgpr_count: 86
    .vgpr_count: 48
    .max_flat_workgroup_size: {items}
    .reqd_workgroup_size: {size}
...
.end_amdgpu_metadata
"""


class Dialect:
    def __init__(self, gpu, wave_size):
        self.gpu, self.wave_size = gpu, wave_size
        self.generation = int(gpu[3:-2])
        self.packs_ids = gpu not in ("gfx900", "gfx1030")
        self.has_async = gpu == "gfx1250"
        self.has_dma = self.generation <= 10 or self.has_async
        self.mattr = "+wavefrontsize64" if self.generation >= 10 and wave_size == 64 else None
        self.add, self.sub = (f"v_{op}_{'nc_' * (self.generation >= 10)}u32" for op in ("add", "sub"))
        self.vcc, self.exec = ("vcc", "exec") if wave_size == 64 else ("vcc_lo", "exec_lo")
        self.mask_type = f"b{wave_size}"

    def mask_register(self, number):
        return f"s[{number}:{number + 1}]" if self.wave_size == 64 else f"s{number}"

    def load(self, segment, dwords):
        if self.generation >= 11:
            return f"{segment}_load_b{32 * dwords}"
        return f"{segment}_load_dword" + f"x{dwords}" * (dwords > 1)

    def ds(self, writes, width, form=""):
        """`form` is "", "2", "2st64" or "_addtid"."""
        verb = "write" if writes else "read"
        if self.generation >= 11:
            verb = "store" if writes else "load"
            form = form.replace("2", "_2addr").replace("st64", "_stride64")
        return f"ds_{verb}{form}_{'b' if writes or width >= 4 else 'u'}{8 * width}"

    def wait(self, counter, count):
        """`counter` is "ds", "dma", "load" or "scalar"."""
        if self.generation < 12:
            return f"s_waitcnt {'lgkmcnt' if counter in ('ds', 'scalar') else 'vmcnt'}({count})"
        names = {"ds": "ds", "dma": "async" if self.has_async else "load", "load": "load", "scalar": "km"}
        return f"s_wait_{names[counter]}cnt {count}"

    def barrier(self):
        """The lines that arrive, and the lines that wait."""
        return (
            (["s_barrier_signal -1"], ["s_barrier_wait -1"]) if self.generation >= 12 else (["s_barrier"], [])
        )

    def _without_sgpr_hazards(self, lines):
        for line in lines:
            if self.gpu == "gfx1201" and re.match(
                r"v_.*, (s\d|vcc)|s_.*, s(17|2[89]|3\d)|s_cmp.* s(2[89]|3\d)", line
            ):
                yield "s_wait_alu 0xfffc"
            yield line

    def file(self, lines, size):
        lines = self._without_sgpr_hazards(lines)
        extra = ""
        if self.gpu in ("gfx90a", "gfx942", "gfx950"):
            extra = "  .amdhsa_accum_offset 48\n"
        elif self.generation >= 10:
            extra = f"  .amdhsa_wavefront_size32 {int(self.wave_size == 32)}\n"
        return _FILE.format(
            gpu=self.gpu,
            code="\n".join(line if line.endswith(":") else f"  {line}" for line in lines),
            lds=LDS_BYTES,
            last_dimension=2 if size[2] > 1 else int(size[1] > 1),
            extra=extra,
            wave_size=self.wave_size,
            items=prod(size),
            size=list(size),
        )
