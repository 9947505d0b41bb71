"""What a file's metadata declares about one kernel.

The fields are named after the keys in LLVM's AMDGPUUsage, "Code Object V3 Metadata". None stands for a key
that is left out.
"""

from typing import NamedTuple


class KernelArgument(NamedTuple):
    name: str
    offset: int | None  # in the kernarg segment
    size: int | None
    value_kind: str  # such as `global_buffer`, `by_value` or `hidden_block_count_x`
    address_space: str


class KernelMetadata(NamedTuple):
    name: str  # of the symbol for its code
    max_flat_workgroup_size: int | None
    reqd_workgroup_size: tuple[int, int, int] | None
    group_segment_fixed_size: int | None  # LDS, in bytes
    private_segment_fixed_size: int | None  # scratch, in bytes for each work-item
    uses_dynamic_stack: bool
    kernarg_segment_size: int | None
    sgpr_count: int | None
    vgpr_count: int | None
    agpr_count: int | None
    wavefront_size: int | None
    args: tuple[KernelArgument, ...]

    def most_work_items(self) -> int:
        """The largest work-group that it may be launched with, or 0 if that is not declared."""
        most = self.max_flat_workgroup_size or 0
        if self.reqd_workgroup_size is None:
            return most
        x, y, z = self.reqd_workgroup_size
        return x * y * z or most  # 0, 0, 0 requires nothing


class KernelInfo:
    """What a source or a code object declares about a kernel."""

    def __init__(self) -> None:
        self.metadata: KernelMetadata | None = None
        self.reserved_vgprs = 0  # by its descriptor, if any; exact on gfx90a to gfx950 and gfx1250

    @property
    def most_work_items(self) -> int:
        return 0 if self.metadata is None else self.metadata.most_work_items()
