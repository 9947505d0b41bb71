"""What a source or a code object declares about one kernel: its descriptor and its metadata.

The fields are named after LLVM's AMDGPUUsage, "Kernel Descriptor" and "Code Object V3 Metadata".
"""

from typing import Final, NamedTuple

# The SGPRs that each takes, in the order in which the enabled ones follow each other from s0.
USER_SGPRS: Final = {
    "private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2, "kernarg_segment_ptr": 2,
    "dispatch_id": 2, "flat_scratch_init": 2, "private_segment_size": 1,
    "grid_workgroup_count_x": 1, "grid_workgroup_count_y": 1, "grid_workgroup_count_z": 1,  # version 2 only
}  # fmt: skip
SYSTEM_SGPRS: Final = ("workgroup_id_x", "workgroup_id_y", "workgroup_id_z", "workgroup_info")


class KernelDescriptor(NamedTuple):
    """How the hardware sets a kernel's waves up. None stands for a number that the file does not give."""

    group_segment_fixed_size: int | None  # LDS, in bytes
    private_segment_fixed_size: int | None  # scratch, in bytes for each work-item
    kernarg_size: int | None  # in bytes; 0 leaves it unspecified
    uses_dynamic_stack: bool
    enables_private_segment: bool  # without architected flat scratch, this is one more system SGPR
    vgprs: int | None  # allocated, in whole granules; with an `accum_offset`, the AGPRs are among them
    accum_offset: int | None  # the VGPR that is a0, on gfx90a to gfx950
    sgprs: int | None  # allocated, with VCC and the other reserved ones; from gfx10 on a wave gets all
    next_free_vgpr: int | None  # before rounding, which only a source has
    next_free_sgpr: int | None
    user_sgprs: tuple[str, ...]  # those of `USER_SGPRS` that are enabled
    user_sgpr_count: int  # with the preloaded arguments
    kernarg_preload_length: int  # in dwords, which follow `user_sgprs`
    kernarg_preload_offset: int  # in dwords
    system_sgprs: tuple[str, ...]  # those of `SYSTEM_SGPRS` that are enabled; they follow the user SGPRs
    workitem_id_dimensions: int  # 1 to 3
    named_barrier_count: int  # as the directive has it
    wave_size: int
    workgroup_processor_mode: bool
    tg_split: bool
    # Settings of a source that have no value where they stand, and other statements among them, such as
    # `.if`. Unless this is empty, a flag above may be only the assembler's default.
    unevaluated: tuple[str, ...]

    def first_sgpr(self, user_sgpr: str) -> int | None:
        """Where one of `USER_SGPRS` starts, if it is enabled."""
        if user_sgpr not in self.user_sgprs:
            return None
        return sum([USER_SGPRS[name] for name in self.user_sgprs[: self.user_sgprs.index(user_sgpr)]])


class KernelArgument(NamedTuple):
    name: str
    offset: int | None  # in the kernarg segment
    size: int | None
    value_kind: str  # such as `global_buffer`, `by_value` or `hidden_block_count_x`
    address_space: str


class KernelMetadata(NamedTuple):
    """None stands for a key that is left out."""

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

    def argument_layout(self) -> object:
        """Hashable, and equal for arguments that differ only in their names and address spaces."""
        return tuple([(each.offset, each.size, each.value_kind) for each in self.args])

    def most_work_items(self) -> int:
        """The largest work-group that it may be launched with, or 0 if that is not declared."""
        most = self.max_flat_workgroup_size or 0
        if self.reqd_workgroup_size is None:
            return most
        x, y, z = self.reqd_workgroup_size
        return x * y * z or most  # 0, 0, 0 requires nothing


class DeclaredAt(NamedTuple):
    file: str  # empty for the file that was named
    line: int


class KernelInfo:
    """Empty for a function that is no kernel, and for MIR."""

    def __init__(self) -> None:
        self.descriptor: KernelDescriptor | None = None
        self.metadata: KernelMetadata | None = None
        # `descriptor.vgprs`, but unrounded where no assembler has seen the source; 0 if it is not known.
        self.reserved_vgprs = 0
        # Only sources have lines. A line in a macro may declare several kernels.
        self.descriptor_lines: dict[str, DeclaredAt] = {}  # by directive, less `.amdhsa_`: `next_free_vgpr`
        self.metadata_lines: dict[str, DeclaredAt] = {}  # by key: `.vgpr_count`

    def key(self) -> tuple[KernelDescriptor | None, KernelMetadata | None]:
        """Hashable, and equal for kernels that declare the same, whatever their names and lines."""
        return self.descriptor, None if self.metadata is None else self.metadata._replace(name="")

    @property
    def most_work_items(self) -> int:
        return 0 if self.metadata is None else self.metadata.most_work_items()
